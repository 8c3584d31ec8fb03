//! Finds what a leg's groups can fetch into their cores' caches, all at once, before they start.
//!
//! A leg has a core to itself and starts with an empty cache, so a kernel that reads in a loop, or
//! after a barrier, waits for one miss after another. Fetched together, they cost little over one.

use rustc_hash::FxHashSet;

use crate::compile::program::Fetch;
use crate::optimize::analysis::{Affine, Pattern, Span};
use crate::optimize::cluster::Seat;
use crate::shader::Form;

/// A cache fills in pieces of this size.
const SECTOR_BYTES: u32 = 32;
/// About what a core can fetch in the time of one miss, and the most of that for one variable.
const MAX_BYTES: u64 = 32 << 10;
const MAX_VARIABLE_BYTES: u64 = 16 << 10;
/// A cluster with no more accesses than this has no chain of misses to shorten.
const FEW_ACCESSES: u64 = 3;

/// The fetches for clusters like `instances[0]`, in groups of `group` that run `abreast`. Each comes
/// with the buffers that anything in its level writes: to read those at random would be a race.
pub(in crate::optimize) fn fetches(
    instances: &[(&[Seat], &FxHashSet<u64>)],
    group: [u32; 3],
    abreast: u32,
) -> Vec<(Fetch, u32)> {
    let seats = instances[0].0;
    let (mut fetches, mut known, mut bytes) = (Vec::new(), FxHashSet::default(), 0);
    if seats.iter().map(|seat| seat.member.summary.accesses).sum::<u64>() <= FEW_ACCESSES {
        return fetches;
    }
    for (stage, Seat { member, mapping, .. }) in seats.iter().enumerate() {
        for (variable, (declared, argument)) in member.call.bindings().enumerate() {
            let (layout, reads) = (&declared.layout, member.summary.variables[variable].reads);
            let Some(reads) = reads.filter(|_| !matches!(layout.form, Form::Tail { .. })) else {
                continue;
            };
            let uses = instances
                .iter()
                .map(|(seats, written)| (&seats[stage].member.call.arguments[variable], written));
            let is_steady = uses.clone().all(|(argument, written)| {
                argument.view().is_none_or(|v| !v.is_port() && !written.contains(&v.storage.id))
            });
            let len = uses.map(|(argument, _)| layout.count(argument.size())).min().unwrap_or(0);
            let (steps, own) = share_of_group(&member.seen_from(&reads, *mapping, group), len);
            let size = (own.width() as u64 + 1).saturating_mul(layout.stride.into());
            let fits =
                size <= MAX_VARIABLE_BYTES && (bytes + size) * u64::from(abreast) <= MAX_BYTES;
            if is_steady && len > 0 && fits && known.insert((argument, steps, own)) {
                bytes += size;
                let step = (SECTOR_BYTES / layout.stride).max(1);
                let fetch = Fetch {
                    stage,
                    variable,
                    shifts: steps.map(|shift| shift as u32),
                    step,
                    count: (own.width() as u32).div_ceil(step) + 1,
                    len: len as u32,
                };
                fetches.push((fetch, own.lo as u32));
            }
        }
    }
    fetches
}

/// How far a group's elements move with each of its ids, and those of the first group.
fn share_of_group(Pattern { at, lanes }: &Pattern, len: u64) -> ([i64; 3], Span) {
    let Affine { local, group, rest } = *at;
    let own = (0..3).fold(rest, |own, axis| own.plus(lanes.0[axis].local.times(local[axis])));
    if own.width() as u64 >= len { ([0; 3], Span::below(len as i64)) } else { (group, own) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::program::{Mapping, Program};
    use crate::compile::task::{Task, Work};
    use crate::optimize::analysis::Analyst;
    use crate::optimize::member::survey;
    use crate::optimize::tests::call_of;
    use crate::target::Target;

    /// Each fetch's first element, the step of that from group to group, and its sectors.
    fn fetched(body: &str) -> Vec<[u32; 3]> {
        let (call, target) = (call_of(body, [1024, 1, 1]), Target::typical());
        let written = call.accesses().filter(|a| a.writes).map(|a| a.view.storage.id).collect();
        let mut tasks = [Task::new(Work::Dispatch(Program::new(call.into())))];
        let member = survey(&mut tasks, &mut Analyst::new(&target), &target).remove(0).unwrap();
        let seats = [Seat { member, mapping: Mapping::Direct, barrier_before: false }];
        let all = fetches(&[(&seats, &written)], [64, 1, 1], 1);
        Vec::from_iter(all.iter().map(|(fetch, first)| [*first, fetch.shifts[0], fetch.count]))
    }

    #[test]
    fn a_group_fetches_its_own_share_of_what_nothing_writes() {
        let looped = |read| format!("for (var n = 0u; n < 4u; n++) {{ y[i] += {read}; }}");
        assert_eq!(fetched(&looped("x[4u * i + n]")), [[0, 256, 33]]);
        assert_eq!(fetched(&looped("y_again[4u * i + n]")), [[0; 3]; 0]);
        assert_eq!(fetched("y[i] = x[i];"), [[0; 3]; 0]);
    }
}
