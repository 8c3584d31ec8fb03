//! Judges a plan by the reference's account of what each invocation touches.
//!
//! A software device runs groups nearly in order, so right results prove little about them. Here
//! two nodes of one dispatch may share a word only within a lane, within a group across a barrier,
//! or across a meeting.

use std::collections::{BTreeMap, HashMap};

use command_graph::plan::{Groups, Mapping, Op, Plan, Seat};

use super::Case;
use super::reference::{Event, Touch, locate};
use super::syntax::ENTRY;
use crate::checker::{self, Access, Claim};

pub fn check(case: &Case, plan: &Plan) -> Result<(), String> {
    let events = with_origins(case, plan);
    let claims = Vec::from_iter(events.iter().map(|(&origin, event)| claim(origin, event)));
    let faults = [checker::check(plan).faults, checker::check_account(plan, &claims)].concat();
    if let Some(fault) = faults.into_iter().next() {
        return Err(fault);
    }
    let mut ops = plan.segments.iter().flat_map(|segment| &segment.ops);
    ops.try_for_each(|op| check_dispatch(plan, op, &events))
}

/// The events by origin, which is in running order. A loop that is not unrolled has one pass.
pub fn with_origins<'c>(case: &'c Case, plan: &Plan) -> BTreeMap<u32, &'c Event> {
    let mut uses = HashMap::<_, Vec<u32>>::new();
    for (index, origin) in (0..).zip(&plan.origins) {
        let label = origin.name.title.as_deref().expect("every node of a model has a label");
        uses.entry((origin.parent, label.to_owned())).or_default().push(index);
    }
    let origin = |event: &Event| {
        event.path.iter().try_fold(None, |parent, &(label, turn)| {
            uses[&(parent, case.label(label))].get(turn as usize).copied().map(Some)
        })?
    };
    case.reference.events.iter().filter_map(|event| Some((origin(event)?, event))).collect()
}

fn claim(origin: u32, event: &Event) -> Claim {
    let mut accesses: Vec<Access<usize>> = Vec::new();
    for &Touch { memory, word, writes, .. } in &event.touches {
        let (start, end) = (u64::from(word) * 4, u64::from(word) * 4 + 4);
        match accesses.iter_mut().rfind(|known| known.memory == memory && known.writes == writes) {
            Some(Access { bytes, .. }) => *bytes = bytes.start.min(start)..bytes.end.max(end),
            None => accesses.push(Access { memory, bytes: start..end, writes }),
        }
    }
    Claim { origin, accesses, after: Vec::new() }
}

/// Where and when a dispatch touches a word.
#[derive(Clone, Copy, Debug)]
struct Visit {
    origin: u32,
    seat: usize,
    meetings: u32,
    barriers: usize,
    instance: u32,
    /// `None` if every group does it.
    group: Option<u32>,
    lane: u32,
    writes: bool,
}

impl Visit {
    fn is_sure_to_precede(&self, later: &Self) -> bool {
        if self.seat == later.seat {
            return self.group.is_some();
        }
        if self.meetings != later.meetings {
            return self.meetings < later.meetings;
        }
        let has_barrier = self.barriers < later.barriers;
        let is_ordered = match self.group {
            Some(_) => self.group == later.group && (has_barrier || self.lane == later.lane),
            // Each group sees its own write or an equal one, but another may still be behind.
            None => has_barrier && !later.writes,
        };
        is_ordered && self.instance == later.instance && self.seat < later.seat
    }
}

/// The visits to a word that a later one may conflict with: its last write, and the reads since.
#[derive(Default)]
struct History {
    write: Option<Visit>,
    reads: Vec<Visit>,
}

fn check_dispatch(plan: &Plan, op: &Op, events: &BTreeMap<u32, &Event>) -> Result<(), String> {
    let ([dispatch], [.., last]) = (op.work.dispatches(), &*op.seats) else { return Ok(()) };
    let Groups::Direct(groups) = dispatch.groups else { return Err("an indirect fusion".into()) };
    let own_group = plan.shapes[dispatch.shape].structure().group;
    let own_groups = [groups[0], groups[1], groups[2] / (last.instance + 1)];

    let (mut seated, mut barriers) = (BTreeMap::new(), 0);
    for (index, seat) in op.seats.iter().enumerate() {
        barriers += usize::from(seat.barrier_before);
        let origin = seat.origin.filter(|at| &*seat.kernel == ENTRY && events.contains_key(at));
        seated.extend(origin.map(|origin| (origin, (index, barriers, seat))));
    }
    let mut histories = BTreeMap::<usize, Vec<History>>::new();
    for (origin, (seat, barriers, &Seat { instance, mapping, ref leg, .. })) in seated {
        let (meetings, [width, height, _], groups) = leg
            .as_ref()
            .map_or((0, own_group, own_groups), |leg| (leg.level, leg.group, leg.groups));
        let (group, size) = ([width, height], [groups[0] * width, groups[1] * height]);
        let event = events[&origin];
        for &Touch { memory, word, invocation, writes } in &event.touches {
            let global = [invocation % event.size[0], invocation / event.size[0]];
            let spread = |global| {
                let (group, lane) = locate(global, size, group);
                (Some(group), lane)
            };
            let (group, lane) = match mapping {
                Mapping::Direct => spread(global),
                Mapping::Flattened([row, ..]) => spread([invocation % row, invocation / row]),
                Mapping::Strided => {
                    let (own, lane) = locate(global, event.size, event.group);
                    (Some(own % groups[0]), lane)
                }
                // Each group works on a copy, so only the results can tell.
                Mapping::Tiled { .. } => return Ok(()),
                Mapping::Serial { abreast } => {
                    let (own, lane) = locate(global, event.size, event.group);
                    let first = own % abreast * event.group[0] * event.group[1];
                    ((groups == [1; 3]).then_some(0), first + lane)
                }
            };
            let visit = Visit { origin, seat, meetings, barriers, instance, group, lane, writes };
            let words = histories.entry(memory).or_default();
            words.resize_with(words.len().max(word as usize + 1), History::default);
            let History { write, reads } = &mut words[word as usize];
            let mut rivals = write.iter().chain(if writes { &reads[..] } else { &[] });
            if let Some(rival) = rivals.find(|rival| !rival.is_sure_to_precede(&visit)) {
                let [first, second] = [rival.origin, origin].map(|origin| plan.name(origin));
                return Err(format!(
                    "{first} and {second} race for word {word} of memory {memory}: \
                     {rival:?}, {visit:?}"
                ));
            }
            if writes {
                *write = Some(visit);
                reads.clear();
            } else {
                reads.push(visit);
            }
        }
    }
    Ok(())
}
