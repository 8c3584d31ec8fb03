//! Turns regions into the plan's steps and segments, with a barrier between levels.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::hazards::Dependencies;
use super::memory::Placement;
use super::program::Program;
use super::regions::{Content, Region};
use super::task::{Task, Work};
use crate::Result;
use crate::buffer::{Home, View};
use crate::inspect::Order;
use crate::lower::Binder;
use crate::plan::{Action, Loop, Op, OpWork, Plan, Port, PortRole, Probe, SUBMIT_COST, Segment};
use crate::plan::{Step, StepWork, Touch};
use crate::target::Target;

/// A segment with a transfer is encoded again for each set of host memory, so beyond this many
/// operations the transfers get segments of their own.
const OPS_BESIDE_TRANSFERS: usize = 128;

/// A short loop body is unrolled to about this many levels, to spread the cost of a submit.
const LEVELS_PER_ROUND: u64 = 24;

pub(super) fn schedule(
    regions: Vec<Region>,
    placement: &Placement,
    target: &Target,
    plan: &mut Plan,
) -> Result<()> {
    let binder = Binder::new(target, placement);
    let mut scheduler = Scheduler { target, placement, binder, plan, seen: FxHashSet::default() };
    for Region { after, content } in regions {
        let work = match content {
            Content::Host(step) => StepWork::Host(step),
            content => StepWork::Device(scheduler.actions(content)?),
        };
        scheduler.plan.steps.push(Step { after, work });
    }
    scheduler.binder.finish(scheduler.plan);
    Ok(())
}

struct Scheduler<'a> {
    target: &'a Target,
    placement: &'a Placement,
    binder: Binder<'a>,
    plan: &'a mut Plan,
    /// The ids of the plan's buffers and transients.
    seen: FxHashSet<u64>,
}

impl Scheduler<'_> {
    fn actions(&mut self, content: Content) -> Result<Vec<Action>> {
        let (regions, mut rounds, live, origin) = match content {
            Content::Tasks(tasks) => return self.segments(&tasks),
            Content::Loop { body, rounds, live, origin } => (body, rounds, live, origin),
            Content::Host(_) => refuse!(Internal, "a host task was left inside a loop"),
        };
        // The optimiser may have put a loop into the one dispatch already.
        let is_looped = match &*regions {
            [Region { content: Content::Tasks(tasks), .. }] => {
                tasks.iter().filter_map(Task::program).any(Program::is_while)
            }
            _ => false,
        };
        let mut body = Vec::new();
        for region in regions {
            body.extend(self.actions(region.content)?);
        }
        // Passes beyond the end of such a loop do nothing, so a round may overshoot.
        if let ([Action::Segment(only)], Some(_), false) = (&*body, &live, is_looped) {
            rounds = rounds.div_ceil(unroll(&mut self.plan.segments[*only], rounds));
        }
        if rounds == 1 {
            return Ok(body);
        }
        let probes = match live {
            Some(live) => Some([self.probe(&live, origin)?, self.probe(&live, origin)?]),
            None => None,
        };
        Ok(vec![Action::Loop(Loop { body, rounds, probes })])
    }

    fn probe(&mut self, live: &View, origin: u32) -> Result<Probe> {
        let probe = Probe { segment: self.plan.segments.len(), port: self.plan.ports.len() };
        self.plan.ports.push(Port::for_view(live, PortRole::Internal, origin));
        self.segments(&[Task::new(Work::Download { port: probe.port, view: live.clone() })])?;
        Ok(probe)
    }

    fn segments(&mut self, tasks: &[Task]) -> Result<Vec<Action>> {
        let dependencies =
            Dependencies::in_memory(tasks, |storage| self.placement.identity(storage));
        let levels = dependencies.levels(tasks);
        let mut order: Vec<_> = (0..tasks.len()).collect();
        order.retain(|&index| !matches!(tasks[index].work, Work::Join));
        let uses_port = Vec::from_iter(tasks.iter().map(Task::uses_port));
        order.sort_by_key(|&index| (levels[index], !uses_port[index]));

        let first = self.plan.segments.len();
        let transfers_apart = order.len() > OPS_BESIDE_TRANSFERS;
        let mut previous: Option<usize> = None;
        let mut segment = Segment { ops: Vec::with_capacity(order.len()), cost: 0 };
        for index in order {
            let program = tasks[index].program();
            let cost = program.map_or(0, |program| program.cost(self.target));
            if let Some(before) = previous {
                let switches = uses_port[before] != uses_port[index];
                if (transfers_apart && switches) || segment.cost.saturating_add(cost) > SUBMIT_COST
                {
                    self.close(std::mem::take(&mut segment));
                    previous = None;
                }
            }
            let barrier_before = previous.is_some_and(|before| levels[before] != levels[index]);
            let vertex = dependencies.vertex_of(index) as u32;
            segment.ops.push(self.op(&tasks[index], barrier_before, vertex)?);
            segment.cost = segment.cost.saturating_add(cost);
            previous = Some(index);
        }
        self.close(segment);
        let segments = first..self.plan.segments.len();
        if !segments.is_empty() {
            self.plan.orders.push(Order { segments: segments.clone(), dependencies });
        }
        Ok(segments.map(Action::Segment).collect())
    }

    fn close(&mut self, mut segment: Segment) {
        if segment.ops.is_empty() {
            return;
        }
        // Fewer changes of pipeline. The sort is stable, and transfers have no shape.
        let shape = |op: &Op| op.work.dispatches().first().map(|dispatch| dispatch.shape);
        for level in segment.ops.chunk_by_mut(|_, next| !next.barrier_before) {
            if !level.is_sorted_by_key(shape) {
                let barrier = std::mem::take(&mut level[0].barrier_before);
                level.sort_by_cached_key(shape);
                level[0].barrier_before = barrier;
            }
        }
        segment.ops.shrink_to_fit();
        self.plan.segments.push(segment);
    }

    fn op(&mut self, task: &Task, barrier_before: bool, vertex: u32) -> Result<Op> {
        let work = match task.work {
            Work::Dispatch(ref program) => {
                OpWork::Launch(self.binder.bind(program).map_err(|e| {
                    task.origins.first().map_or(e.clone(), |&origin| e.at(self.plan.name(origin)))
                })?)
            }
            Work::Upload { port, ref view } => {
                OpWork::Upload { port, window: self.placement.window(view) }
            }
            Work::Download { port, ref view } => {
                OpWork::Download { port, window: self.placement.window(view) }
            }
            _ => refuse!(Internal, "a region holds a task that is no operation"),
        };
        let mut touches = SmallVec::<Touch, 1>::new();
        task.for_each_access(&mut |access| {
            let storage = &access.view.storage;
            if self.seen.insert(storage.id) {
                match storage.home {
                    Home::Device { .. } => self.plan.buffers.push(storage.clone()),
                    Home::Port(_) => {}
                    _ => self.plan.transients.push(storage.clone()),
                }
            }
            let window = self.placement.window(access.view);
            let touch = Touch { window, writes: access.writes, buffer: storage.id };
            if touches.last() != Some(&touch) {
                touches.push(touch);
            }
        });
        touches.sort_unstable();
        touches.dedup();
        touches.shrink_to_fit();
        Ok(Op {
            barrier_before,
            work,
            origins: task.origins.clone(),
            unfused: task.program().and_then(|program| program.unfused.clone()),
            seats: task.program().map(|program| program.seats.clone()).unwrap_or_default(),
            touches,
            vertex,
        })
    }
}

/// Repeats a loop's body within its segment, at most `most` times, and returns how often.
fn unroll(segment: &mut Segment, most: u64) -> u64 {
    let wanted = LEVELS_PER_ROUND.div_ceil(segment.levels().count() as u64);
    let times = wanted.min(most).min(SUBMIT_COST / segment.cost.max(1)).max(1);
    let length = segment.ops.len();
    for pass in 1..times as usize {
        segment.ops.extend_from_within(..length);
        segment.ops[pass * length].barrier_before = true;
    }
    segment.cost *= times;
    times
}
