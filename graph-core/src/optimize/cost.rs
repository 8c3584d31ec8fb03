//! Guesses at running times, in nanoseconds, from the target's [`Costs`].
//!
//! One group runs on one core. It is held up either by its own longest chain of waits, or by the
//! rate at which the core issues its lanes' instructions.

use super::analysis::Summary;
use super::member::Member;
use crate::call::{Call, volume};
use crate::shader::Form;
use crate::target::{Costs, InstructionCosts, Target};

/// A meeting of the groups of a relay.
pub(super) const MEETING: u64 = 1_000;
/// The first read after a barrier, which no core has in its cache.
const FIRST_READ: u64 = 250;
/// A read of the host's memory.
const BUS_READ: u64 = 1_000;
const LANES_PER_CORE: u64 = 128;
/// The lanes that one core holds at a time.
const RESIDENT_LANES: u64 = 1024;

/// What a meeting saves over the dispatch that it replaces.
pub(super) fn estimate_relay_gain(target: &Target) -> u64 {
    target.costs.dispatch_ns.saturating_sub(MEETING)
}

/// The cost of one invocation's instructions, with each buffer access counted `access_factor` times.
fn sum_instruction_costs(summary: &Summary, costs: &InstructionCosts, access_factor: u64) -> u64 {
    summary.operations * costs.operation
        + summary.accesses * costs.buffer_access * access_factor
        + summary.local_accesses * costs.local_access
        + summary.barriers * costs.barrier
}

fn latency(summary: &Summary, costs: &Costs) -> u64 {
    // A loop of unknown length reads nothing ahead, and little of what it reads was just written.
    let access_factor = if summary.iterations.is_some() { 1 } else { 4 };
    sum_instruction_costs(summary, &costs.latency_ns, access_factor)
}

/// The longest that one lane of `member` waits.
fn delay(member: &Member, target: &Target) -> u64 {
    let reads_host = member.call.accesses().any(|access| access.view.is_port() && !access.writes);
    latency(&member.summary, &target.costs) + if reads_host { BUS_READ } else { 0 }
}

/// The time in which one core issues the instructions of `lanes` lanes.
fn issue(member: &Member, lanes: u64, target: &Target) -> u64 {
    // A wide element is moved a word at a time, and each of those moves is spread out.
    let words = member
        .call
        .kernel
        .variables
        .iter()
        .filter(|v| v.layout.form != Form::Whole)
        .map(|v| u64::from(v.layout.stride / 4));
    let (summary, words) = (&member.summary, words.max().unwrap_or(1).clamp(1, 8));
    let costs = &target.costs.issue_ns;
    let instructions = sum_instruction_costs(summary, costs, words);
    let instructions =
        instructions.saturating_sub(summary.skipped.saturating_mul(costs.operation) / 16);
    instructions.saturating_mul(lanes.next_multiple_of(32)) / (LANES_PER_CORE * 2)
}

fn cores(target: &Target) -> u64 {
    u64::from(target.lanes).div_ceil(LANES_PER_CORE / 2)
}

/// For the watchdog's sake: a loop of unknown length counts as long.
pub(super) fn weight(call: &Call, summary: &Summary) -> u64 {
    let counted = latency(summary, &Costs::GPU) / 2 + 1;
    if summary.iterations.is_some() { counted } else { counted.max(call.kernel.weight) }
}

/// The groups that a member launches. An indirect launch is taken to span its longest array.
pub(super) fn groups(member: &Member) -> u64 {
    let call = &member.call;
    call.groups().map(volume).unwrap_or_else(|| {
        let longest = call
            .bindings()
            .map(|(variable, argument)| variable.layout.count(argument.size()))
            .max();
        longest.unwrap_or(1).div_ceil(call.kernel.group_invocations().into())
    })
}

pub(super) fn lanes(member: &Member) -> u64 {
    groups(member).saturating_mul(member.call.kernel.group_invocations().into())
}

/// The time in which the whole device issues the instructions of `member`.
pub(super) fn estimate_issue_ns(member: &Member, target: &Target) -> u64 {
    let groups_per_core = groups(member).div_ceil(cores(target));
    let lanes_per_core =
        groups_per_core.saturating_mul(member.call.kernel.group_invocations().into());
    issue(member, lanes_per_core.min(1 << 32), target)
}

/// A dispatch that runs `members` one after another, spread over the whole device.
pub(super) fn spread<'a>(members: impl Iterator<Item = &'a Member>, target: &Target) -> u64 {
    let time = |member: &Member| {
        // An indirect dispatch stalls the device's front end.
        let start = if member.groups().is_none() { target.costs.dispatch_ns / 2 } else { 0 };
        delay(member, target).max(estimate_issue_ns(member, target)).saturating_add(start)
    };
    members.map(time).fold(FIRST_READ, u64::saturating_add)
}

/// `abreast` groups of `member`, side by side on one core.
fn round(member: &Member, abreast: u32, target: &Target) -> u64 {
    let lanes = abreast * member.call.kernel.group_invocations();
    delay(member, target).max(issue(member, lanes.into(), target))
}

/// `abreast` groups of each of `members`, on a core of their own.
pub(super) fn hosted<'a>(
    members: impl Iterator<Item = &'a Member>,
    abreast: u32,
    target: &Target,
) -> u64 {
    members.map(|member| round(member, abreast, target)).fold(FIRST_READ, u64::saturating_add)
}

/// One group running all of a member's groups, `abreast` at a time.
pub(super) fn serial(member: &Member, abreast: u32, target: &Target) -> u64 {
    const STAGE: u64 = 40;
    let round = round(member, abreast, target);
    groups(member).div_ceil(abreast.into()).saturating_mul(round + STAGE).saturating_add(STAGE)
}

/// The time that is lost if each of `lanes` lanes' groups runs `member` for itself.
pub(super) fn repeating(member: &Member, lanes: u64, target: &Target) -> u64 {
    let per_core = lanes.div_ceil(cores(target)).min(1 << 32);
    let waves = per_core.div_ceil(RESIDENT_LANES);
    let once = delay(member, target) + FIRST_READ;
    (waves - 1).saturating_mul(once).max(issue(member, per_core, target).saturating_sub(once))
}

/// The groups that stand in for an indirect launch: enough to fill the device, and few idle.
pub(super) fn striding_groups(member: &Member, target: &Target) -> u32 {
    groups(member).clamp(cores(target), 32 * cores(target)) as u32
}

/// One group of `size` lanes running its share of a step of a stencil. If its lanes' homes are
/// listed, most lanes only find that theirs is elsewhere.
pub(super) fn tiled(member: &Member, is_listed: bool, size: u32, target: &Target) -> u64 {
    const PLACING: u64 = 30;
    let rounds = if is_listed { lanes(member).div_ceil(size.into()) } else { 1 };
    let busy = if is_listed { 64 } else { size.into() };
    rounds * (delay(member, target).max(issue(member, busy, target)) + PLACING)
}

/// `dispatches` of `groups` groups, each of which does `work` in all.
pub(super) fn tiles(groups: u64, dispatches: u64, work: u64, target: &Target) -> u64 {
    dispatches * (target.costs.dispatch_ns + 2 * FIRST_READ) + groups.div_ceil(cores(target)) * work
}
