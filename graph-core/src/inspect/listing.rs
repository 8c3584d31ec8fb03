//! A plan as text: its steps, loops and levels, and the reason for each barrier.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::barrier::{Side, conflicts};
use super::names::NAMED;
use crate::buffer::Storage;
use crate::plan::{Action, Groups, Loop, Op, OpWork, Plan, Seat, StepWork};

/// The most conflicts that are given for one barrier, unless all are asked for.
const CONFLICTS: usize = 3;

/// Lists what runs, in order. `{:#}` names every node of a dispatch and every buffer behind a
/// barrier, where `{}` names a few. The text is for people, and may change.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let storages = self.buffers.iter().chain(&self.transients);
        let buffers = storages.map(|storage| (storage.id, &**storage)).collect();
        Listing { plan: self, buffers, waits_for: waits_for(self), out: f, depth: 0 }.all()
    }
}

/// For each operation that waits for any, by its segment and vertex: one of the latest of those.
fn waits_for(plan: &Plan) -> FxHashMap<(usize, u32), &Op> {
    let mut found = FxHashMap::default();
    for order in &plan.orders {
        let mut ops = vec![None; order.dependencies.vertices().len()];
        order.ops(plan).for_each(|(_, _, op)| ops[op.vertex as usize] = Some(op));
        let chains = order.chains(|vertex| ops[vertex].map(|_| 1));
        found.extend(order.ops(plan).filter_map(|(segment, _, op)| {
            Some(((segment, op.vertex), ops[chains[op.vertex as usize].previous?]?))
        }));
    }
    found
}

struct Listing<'p, 'f, 'w> {
    plan: &'p Plan,
    buffers: FxHashMap<u64, &'p Storage>,
    waits_for: FxHashMap<(usize, u32), &'p Op>,
    out: &'f mut fmt::Formatter<'w>,
    depth: usize,
}

impl<'p> Listing<'p, '_, '_> {
    fn line(&mut self, text: impl fmt::Display) -> fmt::Result {
        writeln!(self.out, "{:indent$}{text}", "", indent = 2 * self.depth)
    }

    fn indented(&mut self, write: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        self.depth += 1;
        write(self)?;
        self.depth -= 1;
        Ok(())
    }

    fn all(&mut self) -> fmt::Result {
        let plan = self.plan;
        self.line(format_args!(
            "dispatches: {}, barriers: {}, pipelines: {}, transient bytes: {}",
            plan.dispatches(),
            plan.barriers(),
            plan.shapes.len(),
            plan.transient_bytes
        ))?;
        for (index, step) in plan.steps.iter().enumerate() {
            let after: String =
                step.after.iter().map(|step| format!(", after step {step}")).collect();
            match &step.work {
                StepWork::Host(host) => {
                    self.line(format_args!(
                        "step {index}, on the host{after}: {}",
                        plan.name(host.origin)
                    ))?;
                }
                StepWork::Device(actions) => {
                    let idle = if actions.is_empty() { ": nothing" } else { "" };
                    self.line(format_args!("step {index}, on the device{after}{idle}"))?;
                    self.indented(|this| this.actions(actions))?;
                }
            }
        }
        Ok(())
    }

    fn actions(&mut self, actions: &'p [Action]) -> fmt::Result {
        let (mut previous, mut number) = (None, 0);
        for action in actions {
            let segment = match action {
                Action::Segment(segment) => *segment,
                Action::Loop(inner) => {
                    self.resent(inner)?;
                    previous = None;
                    continue;
                }
            };
            // A short loop body is repeated within its segment, and is listed once.
            let whole = &self.plan.segments[segment];
            let passes = whole.ops.iter().filter(|op| op.vertex == whole.ops[0].vertex).count();
            let levels = whole.levels().count() / passes.max(1);
            for (index, level) in whole.levels().take(levels).enumerate() {
                if let Some(earlier) = previous.replace(level) {
                    self.barrier(earlier, level, (index > 0).then_some(segment))?;
                }
                self.line(format_args!("level {number}"))?;
                self.indented(|this| level.iter().try_for_each(|op| this.op(op)))?;
                number += 1;
            }
            if passes > 1 {
                self.line(format_args!(
                    "(these levels run {passes} times over, with a barrier between)"
                ))?;
            }
        }
        Ok(())
    }

    fn resent(&mut self, Loop { body, rounds, probes }: &'p Loop) -> fmt::Result {
        match probes {
            Some([probe, _]) => {
                let name = self.plan.name(self.plan.ports[probe.port].origin);
                self.line(format_args!("loop of up to {rounds} rounds, until {name} ends"))?;
            }
            None => self.line(format_args!("loop of {rounds} rounds"))?,
        }
        self.indented(|this| this.actions(body))
    }

    fn op(&mut self, op: &Op) -> fmt::Result {
        let work = match &op.work {
            OpWork::Upload { window, .. } => format!("upload {} bytes", window.size),
            OpWork::Download { window, .. } => format!("download {} bytes", window.size),
            OpWork::Launch(pieces) => {
                match (pieces.len(), pieces.first().map(|piece| piece.groups)) {
                    (1, Some(Groups::Direct([x, y, z]))) => format!("dispatch {x}x{y}x{z}"),
                    (1, _) => "dispatch indirect".to_owned(),
                    (count, _) => format!("dispatch in {count} pieces"),
                }
            }
        };
        let most = if self.out.alternate() { usize::MAX } else { NAMED };
        let Some(last) = op.seats.last().and_then(|seat| seat.leg.as_ref()) else {
            return self.line(format_args!("{work}: {}", self.plan.describe_up_to(most, op)));
        };
        self.line(format_args!("{work}: a relay of {} levels", last.level + 1))?;
        self.indented(|this| this.legs(&op.seats, most))
    }

    /// Lists a relay's levels, leaving out those whose nodes have been listed.
    fn legs(&mut self, seats: &[Seat], most: usize) -> fmt::Result {
        let level = |seat: &Seat| seat.leg.as_ref().map(|leg| leg.level);
        let mut listed = FxHashSet::default();
        for (index, seats) in seats.chunk_by(|a, b| level(a) == level(b)).enumerate() {
            let origins = Vec::from_iter(seats.iter().filter_map(|seat| seat.origin));
            let paths = self.plan.paths(&origins).into_iter().map(|(path, _)| path);
            if !listed.insert(Vec::from_iter(paths)) {
                continue;
            }
            if listed.len() > most.saturating_mul(NAMED) {
                return self.line("and so on");
            }
            let why = seats.iter().find_map(|seat| seat.leg.as_ref()?.unfused.as_ref());
            match why {
                _ if index == 0 => {}
                Some(why) => self.line(format_args!("meeting, not fused: {why}"))?,
                None => self.line("meeting")?,
            }
            let own = || format!("the library's `{}`", seats[0].kernel);
            self.line(self.plan.names_up_to(most, &origins).unwrap_or_else(own))?;
        }
        Ok(())
    }

    /// `within` is the segment that holds both levels, if one does.
    fn barrier(&mut self, earlier: &[Op], later: &'p [Op], within: Option<usize>) -> fmt::Result {
        let conflicts = conflicts(earlier, later);
        let most = if self.out.alternate() { usize::MAX } else { CONFLICTS };
        let mut reasons: Vec<_> =
            conflicts.iter().take(most).map(|&pair| self.conflict(pair)).collect();
        if conflicts.len() > most {
            reasons.push(format!("and {} more buffers", conflicts.len() - most));
        } else if conflicts.is_empty() {
            reasons.push(self.without_conflict(later, within));
        }
        let unfused = later.iter().filter_map(|op| op.unfused.as_ref()).take(most);
        reasons.extend(unfused.map(|why| format!("not fused: {why}")));
        reasons.dedup();
        self.line("barrier")?;
        self.indented(|this| reasons.iter().try_for_each(|reason| this.line(reason)))
    }

    fn conflict(&self, sides: [Side<'_>; 2]) -> String {
        let [(first, did, old), (second, does, new)] = sides.map(|Side { op, touch }| {
            let verb = if touch.writes { "writes" } else { "reads" };
            (self.plan.describe(op), verb, self.buffers[&touch.buffer])
        });
        if old.id == new.id {
            format!("{new}: {first} {did} it, then {second} {does} it")
        } else {
            format!("shared memory: {first} {did} {old}, then {second} {does} {new} in its place")
        }
    }

    fn without_conflict(&self, later: &'p [Op], within: Option<usize>) -> String {
        let edge = |op: &'p Op| Some([*self.waits_for.get(&(within?, op.vertex))?, op]);
        match later.iter().find_map(edge).map(|ops| ops.map(|op| self.plan.describe(op))) {
            Some([from, to]) => format!("explicit edge: {from} comes before {to}"),
            None => "a new command buffer begins".to_owned(),
        }
    }
}
