//! Runs small work in one group, where a barrier costs nanoseconds and no access pattern matters.

use super::cluster::Cluster;
use super::level::{Item, Level, clusters, members};
use super::member::Member;
use super::temporaries::{Users, recycle};
use super::{cost, relay};
use crate::buffer::View;
use crate::compile::program::Mapping;
use crate::target::Target;

/// No larger launch is considered, whatever the cost model says of it.
const MAX_LANES: u64 = 64 << 10;

/// One pass of a `while`: the word that says whether it runs, and how often it may.
pub(super) struct Pass<'a> {
    pub live: &'a View,
    pub rounds: &'a mut u64,
}

pub(super) fn group_size(target: &Target) -> u32 {
    target.limits.group_invocations.min(target.limits.group_size[0]).min(1024)
}

/// How many of a member's groups run at once.
fn abreast(member: &Member, target: &Target) -> Option<u32> {
    let size = member.call.kernel.group_invocations();
    // Other kernels of the stretch need local memory too.
    let by_memory = (u64::from(target.limits.local_memory) / 3).checked_div(member.local_bytes());
    let most = cost::groups(member)
        .min(by_memory.unwrap_or(u64::MAX).max(1))
        .min((group_size(target) / size).into());
    // A subgroup runs in lockstep, so a lane that spins would hold up the group that it waits for.
    let subgroup = target.limits.subgroup_sizes.as_ref().map_or(128, |sizes| *sizes.end());
    let most = if member.may_wait() && !size.is_multiple_of(subgroup) { most.min(1) } else { most };
    (most > 0 && member.can_run_abreast() && cost::lanes(member) <= MAX_LANES)
        .then_some(most as u32)
}

/// What it takes to wait for the level before, outside a collapsed stretch.
fn wait(level: &Level, target: &Target) -> u64 {
    if relay::suits(level, target) { cost::MEETING } else { target.costs.dispatch_ns }
}

/// The time that a level saves inside a collapsed stretch, which may be negative.
pub(super) fn gain(level: &Level, target: &Target) -> Option<i64> {
    let max_serial_ns = 20 * target.costs.dispatch_ns;
    let (mut spread, mut serial) = (0, 0u64);
    for cluster in clusters(level) {
        let cluster = cluster?;
        for member in cluster.members() {
            serial = serial.saturating_add(cost::serial(member, abreast(member, target)?, target));
            if serial > max_serial_ns && !cluster.is_one_group() {
                return None;
            }
        }
        spread = cost::spread(cluster.members(), target).max(spread);
    }
    Some((wait(level, target) + spread.min(1 << 40)) as i64 - serial.min(1 << 41) as i64)
}

/// Seats `members` in as few one-group clusters as will hold them, in order.
fn seat<'m>(
    members: impl Iterator<Item = &'m Member> + Clone,
    users: &Users,
    target: &Target,
) -> Option<Vec<Cluster>> {
    let lanes =
        |member: &Member| Some(abreast(member, target)? * member.call.kernel.group_invocations());
    let empty = Cluster::empty([members.clone().filter_map(lanes).max()?, 1, 1], [1; 3]);
    let mut clusters = vec![empty.clone()];
    for member in &recycle(members, users) {
        let mapping = Mapping::Serial { abreast: abreast(member, target)? };
        if clusters.last_mut()?.admit(member, mapping, target).is_err() {
            clusters.push_mut(empty.clone()).admit(member, mapping, target).ok()?;
        }
    }
    Some(clusters)
}

/// Collapses each stretch of levels that gains by it.
pub(super) fn collapse(mut levels: Vec<Level>, users: &Users, target: &Target) -> Vec<Level> {
    if levels.len() < 2 {
        return levels;
    }
    let gains: Vec<_> = levels.iter().map(|level| gain(level, target)).collect();
    let mut collapsed = Vec::with_capacity(levels.len());
    let mut start = 0;
    while start < levels.len() {
        // Goes on through a loss for as long as that is cheaper than starting afresh after it.
        let (mut total, mut best) = (0, (0, start + 1));
        for (index, gain) in gains.iter().enumerate().skip(start) {
            total += gain.unwrap_or(i64::MIN / 2);
            if total <= 0 || total < best.0 - target.costs.dispatch_ns as i64 {
                break;
            }
            best = best.max((total, index + 1));
        }
        let (saved, end) = best;
        let wait = wait(&levels[start], target) as i64;
        let pays = |count: usize, loss| saved > count as i64 * (wait * 5 / 4) + loss;
        let gains = |all: &Vec<Cluster>| {
            let sides = [collapsed.last(), levels.get(end)].into_iter().flatten();
            let torn = sides.filter(|side| relay::is_torn(side, &all[0], target)).count() as u64;
            all.len() < end - start
                && pays(all.len(), (torn * cost::estimate_relay_gain(target)) as i64)
        };
        let is_hopeful = end - start > 1 && pays(1, 0);
        let seated = is_hopeful.then(|| seat(members(&levels[start..end]), users, target));
        let (seated, stretch) = (seated.flatten().filter(gains), &mut levels[start..end]);
        match seated {
            Some(mut all) => {
                all[0].unfused =
                    clusters(&stretch[0]).flatten().find_map(|cluster| cluster.unfused.clone());
                collapsed.extend(all.into_iter().map(|cluster| vec![Item::Cluster(cluster)]));
            }
            None => collapsed.extend(stretch.iter_mut().map(std::mem::take)),
        }
        start = end;
    }
    collapsed
}

/// One cluster for a whole pass of a `while`, if that pays. It runs only while the loop is `live`.
pub(super) fn whole_loop(
    levels: &[Level],
    live: &View,
    users: &Users,
    target: &Target,
) -> Option<Cluster> {
    let saved: i64 = levels.iter().map(|level| gain(level, target)).sum::<Option<_>>()?;
    let members: Vec<_> = members(levels).map(|member| member.unguarded(live)).collect();
    // A relay can hold the loop too.
    let can_relay = levels.iter().all(|level| relay::suits(level, target));
    let resending = if can_relay { 0 } else { target.costs.host_loop_iteration_ns as i64 };
    let [whole] =
        seat(members.iter(), users, target).filter(|_| saved + resending > 0)?.try_into().ok()?;
    Some(whole)
}
