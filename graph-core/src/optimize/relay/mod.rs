//! Runs several levels in one dispatch, whose groups meet between one level and the next.
//!
//! A meeting costs half of what a barrier between dispatches does, and allows any access pattern.
//! It suits levels that are too wide for one group, yet fit into one group on each core. Each
//! cluster becomes a leg of the relay, and the relay's groups share the cluster's groups out.

pub(super) mod seating;
pub(super) mod warm;
mod zeroing;

use rustc_hash::FxHashSet;

use super::budget::Budget;
use super::cluster::{Cluster, Seat};
use super::emit::Emitter;
use super::level::{Item, Level, clusters};
use super::temporaries::Users;
use crate::Shared;
use crate::compile::program::{Mapping, NEAR_TABLE_BYTES};
use crate::compile::task::Task;
use crate::shader::Kernel;
use crate::target::Target;
use seating::{Seating, most_groups, widths};
pub(super) use zeroing::put_off_zeroing;

/// What a relay itself may take of the local memory: its table, and the outcome of a meeting.
pub(super) const OWN_LOCAL_BYTES: u32 = NEAR_TABLE_BYTES + 16;

/// Whether a level can run in a relay, and is faster there than behind a barrier.
pub(super) fn suits(level: &Level, target: &Target) -> bool {
    most_groups(target).is_some()
        && widths(clusters(level).flatten(), target)
            .any(|lanes| Seating::of(clusters(level), lanes, target).is_some())
}

/// Whether `level` could run in a relay, but not in one with `cluster`.
pub(super) fn is_torn(level: &Level, cluster: &Cluster, target: &Target) -> bool {
    let suits_both = |lanes| {
        Seating::of(clusters(level), lanes, target).is_some()
            && Seating::of([Some(cluster)].into_iter(), lanes, target).is_some()
    };
    suits(level, target)
        && !widths(clusters(level).flatten().chain([cluster]), target).any(suits_both)
}

/// Levels that fit into one relay.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch<'l> {
    pub levels: &'l [Level],
    /// The size of the relay's groups.
    pub lanes: u32,
    pub budget: Budget,
}

impl<'l> Stretch<'l> {
    /// The longest at the start of `levels`, if that is not empty.
    pub fn longest(levels: &'l [Level], target: &Target) -> Option<Self> {
        /// How far ahead to look for the sizes that the relay's groups might have.
        const SAMPLE: usize = 16;
        let mut room = target.clone();
        room.limits.local_memory = target.limits.local_memory.saturating_sub(OWN_LOCAL_BYTES);
        let sample = levels.iter().take(SAMPLE).flat_map(clusters).flatten();
        let each = widths(sample, target).filter_map(|lanes| {
            let (mut ledger, mut rounds) = (Ledger::default(), 0);
            let mut fits = |level: &Level| {
                let seating = Seating::of(clusters(level), lanes, target)?;
                ledger.admit(level, seating, &room)?;
                rounds += seating.rounds;
                Some(ledger.budget)
            };
            let (last, budget) = levels.iter().map_while(&mut fits).enumerate().last()?;
            Some((Self { levels: &levels[..=last], lanes, budget }, rounds))
        });
        let rank = |(stretch, rounds): &(Self, u64)| (levels.len() - stretch.levels.len(), *rounds);
        each.min_by_key(rank).map(|(stretch, _)| stretch)
    }
}

/// What the levels so far take of a relay. Descriptors are counted later, once those are rolled.
#[derive(Default)]
struct Ledger {
    budget: Budget,
    /// Each kernel, the copies of its local memory, and which of its arrays take none.
    code: FxHashSet<(Shared<Kernel>, u32, u64)>,
}

impl Ledger {
    /// After a refusal the ledger is of no more use.
    fn admit(&mut self, level: &Level, seating: Seating, target: &Target) -> Option<()> {
        for cluster in clusters(level).flatten() {
            let groups_abreast = seating.abreast(cluster);
            for Seat { member, mapping, .. } in &cluster.seats {
                let abreast = match *mapping {
                    Mapping::Serial { abreast } => abreast,
                    _ => groups_abreast,
                };
                let code =
                    (member.call.kernel.clone(), abreast, member.summary.proofs.lane_private);
                // Its cost is reckoned as if one group were left to do it all.
                let (alone, is_new_code) = (Mapping::Serial { abreast }, self.code.insert(code));
                let budget = self.budget.with_work(member, alone, is_new_code, [1; 3], target);
                self.budget = budget.ok()?;
            }
        }
        Some(())
    }
}

/// Makes a relay of each stretch of levels that gains by it.
pub(super) fn relay(
    mut levels: Vec<Level>,
    old: &[Task],
    users: &Users,
    emitter: &mut Emitter<'_>,
    target: &Target,
) -> Vec<Level> {
    if most_groups(target).is_none() || levels.len() < 2 {
        return levels;
    }
    put_off_zeroing(&mut levels, old);
    let (mut outcomes, mut start) = (Vec::with_capacity(levels.len()), 0);
    while let Some(first) = levels.get(start) {
        match suits(first, target).then(|| Stretch::longest(&levels[start..], target)).flatten() {
            Some(stretch) => {
                halve_to_fit(stretch, &mut |part| emitter.relay(part, old, users), &mut outcomes);
                start += stretch.levels.len();
            }
            None => {
                outcomes.push(None);
                start += 1;
            }
        }
    }
    let mut levels = levels.into_iter();
    let level = |outcome| match outcome {
        Some((count, task)) => levels.nth(count - 1).map(|_| vec![Item::Ready(Box::new(task))]),
        None => levels.next(),
    };
    outcomes.into_iter().filter_map(level).collect()
}

/// Adds each relay that `emit` makes of `stretch` or its parts, after its number of levels, and
/// `None` for each level that is left as it is.
fn halve_to_fit(
    stretch: Stretch<'_>,
    emit: &mut impl FnMut(Stretch<'_>) -> Option<Task>,
    outcomes: &mut Vec<Option<(usize, Task)>>,
) {
    let count = stretch.levels.len();
    if count == 1 {
        outcomes.push(None);
    } else if let Some(task) = emit(stretch) {
        outcomes.push(Some((count, task)));
    } else {
        for levels in <[_; 2]>::from(stretch.levels.split_at(count / 2)) {
            halve_to_fit(Stretch { levels, ..stretch }, emit, outcomes);
        }
    }
}
