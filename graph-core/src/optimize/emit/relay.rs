//! Turns a stretch of levels into one relay.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Batch, Emitter, passes_per_dispatch, program, task};
use crate::call::{Access, volume};
use crate::command::Name;
use crate::compile::program::{Leg, MAX_RELAY_BINDINGS, Part, Program, Relay, Tiling};
use crate::compile::task::{Task, Work};
use crate::optimize::cluster::Cluster;
use crate::optimize::collapse::Pass;
use crate::optimize::cost;
use crate::optimize::level::{Level, clusters, members};
use crate::optimize::member::Member;
use crate::optimize::merge::Outline;
use crate::optimize::relay::seating::{Seating, most_groups};
use crate::optimize::relay::{Stretch, warm};
use crate::optimize::roll::{MAX_STAGES, assemble, roll_levels};
use crate::optimize::temporaries::Users;
use crate::plan;

/// Nanoseconds of work that are far less than a group's patience at the first meeting.
const BRIEF: u64 = 20_000;

/// The clusters of one leg, and how many of their groups run abreast.
pub(super) struct Party<'c> {
    pub batch: Batch<'c>,
    pub abreast: u32,
    pub tiling: Option<&'c Tiling>,
}

impl Party<'_> {
    /// The relay's groups that it takes.
    fn hosts(&self) -> u64 {
        let Batch { outline, instances, .. } = &self.batch;
        volume(outline.groups).div_ceil(self.abreast.into()) * instances.len() as u64
    }
}

impl Emitter<'_> {
    /// `None` if it would have too much code or too many bindings, or cannot be afforded.
    pub fn relay(&mut self, stretch: Stretch<'_>, old: &[Task], users: &Users) -> Option<Task> {
        // The first meeting tells whether all groups have started, so no long work may precede it.
        let is_short = |cluster: &Cluster| cost::hosted(cluster.members(), 1, self.target) < BRIEF;
        let is_brief = members(&stretch.levels[..1]).all(Member::is_bounded)
            && clusters(&stretch.levels[0]).flatten().all(is_short);
        self.relay_within(stretch, old, users, !is_brief, |parts| parts)
    }

    /// One relay that runs many passes of a `while`, by which it divides the loop's rounds.
    pub fn looped_relay(
        &mut self,
        stretch: Stretch<'_>,
        old: &[Task],
        users: &Users,
        Pass { live, rounds }: Pass<'_>,
    ) -> Option<Task> {
        let count = passes_per_dispatch(stretch.budget.cost, *rounds);
        let ends_loop = accesses(stretch.levels.last()?)
            .any(|access| access.writes && access.view.overlaps(live));
        // All groups must read the same `live`, so a meeting lies on each side of that read.
        let task = self.relay_within(stretch, old, users, true, |mut parts| {
            parts.extend(ends_loop.then_some(Part::Meeting));
            vec![Part::Repeat { count: count as u32, live: Some(live.clone()), parts }]
        })?;
        *rounds = rounds.div_ceil(count);
        Some(task)
    }

    fn relay_within(
        &mut self,
        Stretch { levels, lanes, .. }: Stretch<'_>,
        old: &[Task],
        users: &Users,
        calls_roll: bool,
        surround: impl FnOnce(Vec<Part>) -> Vec<Part>,
    ) -> Option<Task> {
        let parties = levels.iter().map(|level| self.parties(level, lanes, users));
        let parties: Vec<_> = parties.collect::<Option<_>>()?;
        let relay = Relay { calls_roll, spans: spans(levels, users) };
        self.relay_of(&parties, lanes, relay, old, surround)
    }

    /// `parties` has those of each level.
    pub(super) fn relay_of(
        &mut self,
        parties: &[Vec<Party<'_>>],
        lanes: u32,
        relay: Relay,
        old: &[Task],
        surround: impl FnOnce(Vec<Part>) -> Vec<Part>,
    ) -> Option<Task> {
        let hosts =
            parties.iter().map(|level| level.iter().map(Party::hosts).sum::<u64>()).max()?;
        let groups = hosts.min(most_groups(self.target)?.into()) as u32;
        let parts = assemble(roll_levels(&forms_of(parties))?, |places| {
            self.legs(&Vec::from_iter(places.iter().map(|&place| &*parties[place])), groups)
        })?;
        let outline = Outline::bare([lanes, 1, 1], [groups, 1, 1]);
        let why = parties[0].iter().find_map(|party| party.batch.why.clone());
        let relay = Some(Box::new(relay));
        let program = Program { relay, ..program(&outline, 1, surround(parts), why) };
        let program = self.afford(Some(program).filter(|program| self.fits(program))?)?;

        let instances = parties.iter().flatten().flat_map(|party| &party.batch.instances);
        let mut task = task(program, instances, old);
        if let Work::Dispatch(program) = &mut task.work {
            program.seats.iter_mut().zip(legs_of_seats(parties)).for_each(|(s, leg)| s.leg = leg);
        }
        Some(task)
    }

    fn fits(&self, relay: &Program) -> bool {
        let (mut stages, mut views) = (0, FxHashSet::default());
        // One descriptor serves all of a stage's rows, and all stages that see the same bytes as the
        // same type. A parameter or a large value has no bytes yet, so each is taken to need one.
        let mut values = 0;
        relay.for_each_stage(|stage, _| {
            stages += 1;
            let call = &stage.calls[0];
            let mut see =
                |id, offset, signature: &Name| views.insert((id, offset, signature.clone()));
            call.steering().for_each(|word| _ = see(word.storage.id, word.offset, &"u32".into()));
            for (index, (variable, argument)) in call.bindings().enumerate() {
                match argument.view() {
                    Some(view) => _ = see(view.storage.id, view.offset, &variable.layout.signature),
                    None => values += usize::from(!call.is_inline(index)),
                }
            }
        });
        // Three are kept back: for the table, the meetings and a loop's state.
        let room = MAX_RELAY_BINDINGS.min(self.target.limits.bindings);
        stages <= MAX_STAGES && views.len() + values + 3 <= room as usize
    }

    /// Clusters of one outline share a leg, however few they are.
    fn parties<'c>(
        &mut self,
        level: &'c Level,
        lanes: u32,
        users: &Users,
    ) -> Option<Vec<Party<'c>>> {
        let seating = Seating::of(clusters(level), lanes, self.target)?;
        let mut parties: Vec<Party<'_>> = Vec::new();
        for cluster in clusters(level).flatten() {
            let (outline, instance) =
                self.outline(&cluster.seats, cluster.group, cluster.groups?, users);
            let abreast = seating.abreast(cluster);
            match parties.iter_mut().find(|p| (&p.batch.outline, p.abreast) == (&outline, abreast))
            {
                Some(party) => party.batch.instances.push(instance),
                None => {
                    let batch = Batch { outline, instances: vec![instance], why: &cluster.unfused };
                    parties.push(Party { batch, abreast, tiling: None });
                }
            }
            (parties.len() <= MAX_STAGES).then_some(())?;
        }
        Some(parties)
    }

    /// The code that runs any one of `alike` levels on `groups` groups, after a meeting.
    fn legs(&mut self, alike: &[&[Party<'_>]], groups: u32) -> Option<Vec<Part>> {
        let (mut parts, mut taken) = (vec![Part::Meeting], 0);
        let written = Vec::from_iter(alike.iter().map(|level| written_in(level)));
        for (index, party) in alike[0].iter().enumerate() {
            let Party { batch: Batch { outline, instances: side_by_side, .. }, abreast, tiling } =
                party;
            let rows = alike.iter().zip(&written).flat_map(|(level, written)| {
                level[index].batch.instances.iter().map(move |instance| (instance, written))
            });
            let instances = Vec::from_iter(rows.clone().map(|(instance, _)| instance.clone()));
            let inner = self.parts(outline, &instances)?;
            // A fetch names its stage by the place of its seat.
            let is_unrolled =
                inner.iter().all(|part| matches!(part, Part::Stage(_) | Part::Barrier));
            let rows = Vec::from_iter(rows.map(|(instance, written)| (instance.seats, written)));
            let fetches = is_unrolled.then(|| warm::fetches(&rows, outline.group, *abreast));
            let tiling = tiling.cloned().map(Box::new);
            parts.push(Part::Leg(Box::new(Leg {
                program: Program { tiling, ..program(outline, instances.len(), inner, None) },
                width: side_by_side.len() as u32,
                abreast: *abreast,
                first: (taken % u64::from(groups)) as u32,
                fetches: fetches.unwrap_or_default(),
            })));
            taken += party.hosts();
        }
        Some(parts)
    }
}

fn accesses(level: &Level) -> impl Iterator<Item = Access<'_>> {
    members(std::slice::from_ref(level)).flat_map(|member| member.call.accesses())
}

/// Numbers the levels, so that those of one number can share their code.
#[expect(clippy::mutable_key_type, reason = "buffers and kernels hash by identity")]
pub(super) fn forms_of(levels: &[Vec<Party<'_>>]) -> Vec<u32> {
    let mut known = FxHashMap::<Vec<_>, u32>::default();
    Vec::from_iter(levels.iter().map(|level| {
        let form = level.iter().map(|Party { batch, abreast, tiling }| {
            (&batch.outline, batch.instances.len(), abreast, tiling)
        });
        let next = known.len() as u32;
        *known.entry(form.collect()).or_insert(next)
    }))
}

fn written_in(level: &[Party<'_>]) -> FxHashSet<u64> {
    let instances = level.iter().flat_map(|party| &party.batch.instances);
    let accesses =
        instances.flat_map(|each| each.seats).flat_map(|seat| seat.member.call.accesses());
    accesses.filter(|access| access.writes).map(|access| access.view.storage.id).collect()
}

/// The first and the last level that uses each transient.
fn spans(levels: &[Level], users: &Users) -> FxHashMap<u64, [u32; 2]> {
    let mut spans = FxHashMap::default();
    for (index, level) in (0..).zip(levels) {
        let buffers = accesses(level).map(|access| access.view.storage.id);
        for transient in buffers.filter(|&buffer| users.of(buffer).is_some()) {
            spans.entry(transient).or_insert([index; 2])[1] = index;
        }
    }
    spans
}

/// One for each seat of each instance, in order.
fn legs_of_seats(levels: &[Vec<Party<'_>>]) -> impl Iterator<Item = Option<Arc<plan::Leg>>> {
    let parties = (0..).zip(levels).flat_map(|(level, all)| all.iter().map(move |p| (level, p)));
    parties.flat_map(|(level, Party { batch: Batch { outline, instances, why }, .. })| {
        let (group, groups, unfused) = (outline.group, outline.groups, (*why).clone());
        let leg = Arc::new(plan::Leg { level, group, groups, unfused });
        std::iter::repeat_n(Some(leg), instances.len() * outline.forms.len())
    })
}
