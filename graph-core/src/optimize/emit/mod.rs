//! Turns clusters back into tasks.

mod relay;
mod tiles;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::cluster::{Cluster, Seat};
use super::collapse::Pass;
use super::cost;
use super::driver_limits::estimate_compile_ns;
use super::level::{Item, Level};
use super::member::Member;
use super::merge::{Forms, MIN_MERGED, Outline, most_instances};
use super::registers::Registers;
use super::roll::{assemble, roll};
use super::temporaries::Users;

use crate::Shared;
use crate::command::Argument;
use crate::compile::memory::Transients;
use crate::compile::program::{DriverUsage, Mapping, Part, Program, Stage};
use crate::compile::task::{Task, TaskIds, Work};
use crate::plan::{SUBMIT_COST, Unfused};
use crate::shader::Kernel;
use crate::target::Target;

/// The most stages in all the distinct shaders that the optimiser makes for one plan.
const MAX_NEW_STAGES: usize = 512;

/// The seats of one instance of a program.
#[derive(Clone)]
struct Instance<'c> {
    seats: &'c [Seat],
    registers: Registers,
}

/// Clusters of one level that can be merged.
struct Batch<'c> {
    outline: Outline,
    instances: Vec<Instance<'c>>,
    why: &'c Option<Unfused>,
}

pub(super) struct Emitter<'a> {
    target: &'a Target,
    transients: &'a Transients,
    forms: Forms,
    /// Hashes of the shaders so far. A collision only lets one more be compiled.
    shaders: FxHashSet<u64>,
    stages: usize,
    /// The kernels that the plan would compile without the optimiser.
    kernels: FxHashSet<Shared<Kernel>>,
    /// The compile time that is left for fused shaders, where the target has such costs.
    compile_budget_ns: u64,
}

/// The tasks so far, and what is needed to add to them.
struct Output<'a> {
    old: &'a [Task],
    users: &'a Users,
    tasks: Vec<Task>,
    /// What the current level follows, and the tasks that end it.
    after: TaskIds,
    ends: TaskIds,
}

impl Output<'_> {
    /// Adds tasks that run one after another.
    fn chain(&mut self, tasks: impl IntoIterator<Item = Task>) {
        let mut after = self.after.clone();
        for task in tasks {
            // Zeroing is left free, to move to wherever its memory becomes free.
            if task.is_zeroing() {
                self.tasks.push(Task { after: TaskIds::new(), ..task });
            } else {
                let id = self.tasks.len() as u32;
                self.tasks.push(Task {
                    after: std::mem::replace(&mut after, [id].into_iter().collect()),
                    ..task
                });
            }
        }
        self.ends.extend(after);
    }
}

impl<'a> Emitter<'a> {
    pub fn new(target: &'a Target, transients: &'a Transients) -> Self {
        Self {
            target,
            transients,
            forms: Forms::default(),
            shaders: FxHashSet::default(),
            stages: 0,
            kernels: FxHashSet::default(),
            compile_budget_ns: target.costs.compile.map_or(0, |costs| costs.max_extra_plan_ns),
        }
    }

    /// Lets fused shaders take as long to compile as the kernel of `member` would alone.
    pub fn extend_compile_budget(&mut self, member: &Member) {
        if let Some(costs) = &self.target.costs.compile
            && self.kernels.insert(member.call.kernel.clone())
        {
            // A kernel that is too large to fuse saves nothing.
            let code_ns = estimate_compile_ns(member, costs).min(costs.max_shader_ns);
            self.compile_budget_ns += costs.shader_ns + code_ns;
        }
    }

    /// Explicit edges were kept by the levels, so a join after each level stands for them all.
    pub fn tasks(&mut self, levels: &[Level], old: &[Task], users: &Users) -> Vec<Task> {
        let mut output =
            Output { old, users, tasks: Vec::new(), after: TaskIds::new(), ends: TaskIds::new() };
        for level in levels {
            self.level(level, &mut output);
            output.after = std::mem::take(&mut output.ends);
            if output.after.len() > 1 {
                let after = std::mem::replace(
                    &mut output.after,
                    [output.tasks.len() as u32].into_iter().collect(),
                );
                output.tasks.push(Task { after, ..Task::new(Work::Join) });
            }
        }
        output.tasks
    }

    fn level(&mut self, level: &Level, output: &mut Output<'_>) {
        let mut batches: Vec<Batch<'_>> = Vec::new();
        let mut batch_of = FxHashMap::<Outline, usize>::default();
        for item in level {
            let cluster = match item {
                Item::Task(task) => {
                    output.chain([output.old[*task].clone()]);
                    continue;
                }
                Item::Ready(task) => {
                    output.chain([Task::clone(task)]);
                    continue;
                }
                Item::Cluster(cluster) => cluster,
            };
            let Cluster { seats, group, unfused: why, .. } = cluster;
            let is_alone =
                is_as_recorded(seats) && (level.len() < MIN_MERGED || seats[0].member.is_zeroing);
            let Some(groups) = cluster.groups.filter(|_| !is_alone) else {
                output.chain(unfused(seats, why.clone(), output.old));
                continue;
            };
            let (outline, instance) = self.outline(seats, *group, groups, output.users);
            let most = most_instances(cluster, groups, self.target);
            match batch_of.get(&outline).filter(|&&batch| batches[batch].instances.len() < most) {
                Some(&batch) => batches[batch].instances.push(instance),
                None => {
                    batch_of.insert(outline.clone(), batches.len());
                    batches.push(Batch { outline, instances: vec![instance], why });
                }
            }
        }
        batches.iter().for_each(|batch| self.batch(batch, output));
    }

    fn batch(&mut self, Batch { outline, instances, why }: &Batch<'_>, output: &mut Output<'_>) {
        if instances.len() >= MIN_MERGED
            && let Some(parts) = self.parts(outline, instances)
            && let Some(program) =
                self.afford(program(outline, instances.len(), parts, (*why).clone()))
        {
            return output.chain([task(program, instances, output.old)]);
        }
        for instance in instances {
            output.chain(self.dispatches(outline, instance, (*why).clone(), output));
        }
    }

    fn outline<'c>(
        &mut self,
        seats: &'c [Seat],
        group: [u32; 3],
        groups: [u32; 3],
        users: &Users,
    ) -> (Outline, Instance<'c>) {
        let registers = Registers::find(seats, group, users);
        let forms = seats
            .iter()
            .map(|seat| self.forms.of(seat, &registers, self.transients, false))
            .collect();
        (
            Outline { group, groups, forms, registers: registers.list.clone() },
            Instance { seats, registers },
        )
    }

    /// The dispatches that run one instance, in order.
    fn dispatches(
        &mut self,
        outline: &Outline,
        instance: &Instance<'_>,
        why: Option<Unfused>,
        output: &Output<'_>,
    ) -> Vec<Task> {
        let (seats, alone) = (instance.seats, std::slice::from_ref(instance));
        if is_as_recorded(seats) {
            return unfused(seats, why, output.old).collect();
        }
        if let Some(parts) = self.parts(outline, alone) {
            return match self.afford(program(outline, 1, parts, why)) {
                Some(program) => vec![task(program, alone, output.old)],
                None => unfused(seats, Some(Unfused::CompileTime), output.old).collect(),
            };
        }
        if seats.len() == 1 {
            return unfused(seats, Some(Unfused::TooLarge), output.old).collect();
        }
        let (first, second) = seats.split_at(seats.len() / 2);
        let mut tasks = Vec::new();
        for (seats, why) in [(first, why), (second, Some(Unfused::TooLarge))] {
            let (outline, half) = self.outline(seats, outline.group, outline.groups, output.users);
            tasks.extend(self.dispatches(&outline, &half, why, output));
        }
        tasks
    }

    /// `None` if there would be too many stages for one shader, or too much for the driver.
    fn parts(&mut self, outline: &Outline, instances: &[Instance<'_>]) -> Option<Vec<Part>> {
        let Instance { seats, registers } = &instances[0];
        let target = self.target;
        let strict = || {
            seats.iter().map(|seat| self.forms.of(seat, registers, self.transients, true)).collect()
        };
        let stage = |places: &[usize]| {
            let Seat { member, mapping, barrier_before } = &seats[places[0]];
            let rows = instances
                .iter()
                .flat_map(|instance| places.iter().map(|&place| &instance.seats[place].member));
            let stage = Part::Stage(Stage {
                calls: rows.clone().map(|member| member.call.clone()).collect(),
                mapping: *mapping,
                proofs: member.summary.proofs,
                registers: registers.of(&seats[places[0]]),
                driver_usage: rows
                    .clone()
                    .map(|member| DriverUsage::from_member(member, *mapping, target))
                    .fold(DriverUsage::default(), DriverUsage::max),
                weight: rows
                    .map(|member| cost::weight(&member.call, &member.summary))
                    .max()
                    .unwrap_or(1),
            });
            Some(barrier_before.then_some(Part::Barrier).into_iter().chain([stage]).collect())
        };
        let parts = assemble(roll(&outline.forms, strict)?, stage)?;
        let has_too_many_cases = |part: &Part| matches!(part, Part::Choice { arms, .. } if arms.len() > target.costs.max_switch_cases);
        let is_within_limits = DriverUsage::from_parts(&parts, target).is_within_limits(target);
        (is_within_limits && !parts.iter().any(has_too_many_cases)).then_some(parts)
    }

    /// `None` once the plan has as much new code as it may.
    fn afford(&mut self, program: Program) -> Option<Program> {
        let mut stages = Vec::new();
        program.for_each_stage(|stage, times| {
            let call = &stage.calls[0];
            let baked =
                (0..call.kernel.variables.len()).filter(|&variable| stage.is_baked(variable));
            let baked: Vec<_> = baked.map(|variable| &call.arguments[variable]).collect();
            // A relay has its sizes built in.
            let sizes = program.relay.as_ref().map(|_| {
                (call.invocations(), Vec::from_iter(call.arguments.iter().map(Argument::size)))
            });
            // These change the code too, which matters only where each shader is costly.
            let details = self.target.costs.compile.map(|_| {
                let extent = call.invocations().filter(|_| stage.mapping != Mapping::Direct);
                (program.group, extent, stage.proofs, &stage.registers, &program.registers)
            });
            stages.push((&call.kernel, stage.mapping, times, baked, sizes, details));
        });
        let legs = Vec::from_iter(program.legs().into_iter().map(|leg| {
            let fetches = Vec::from_iter(leg.fetches.iter().map(|(fetch, _)| fetch));
            (program.group, leg.abreast, fetches)
        }));
        let shader = FxBuildHasher.hash_one((&stages, program.instances, legs));
        if !self.shaders.contains(&shader) {
            let compile_ns = self.target.costs.compile.map_or(0, |costs| {
                costs.shader_ns + DriverUsage::from_parts(&program.parts, self.target).compile_ns
            });
            let stage_count = Some(self.stages + stages.len()).filter(|&n| n <= MAX_NEW_STAGES)?;
            self.compile_budget_ns = self.compile_budget_ns.checked_sub(compile_ns)?;
            self.stages = stage_count;
            self.shaders.insert(shader);
        }
        Some(program)
    }

    /// One dispatch that runs many passes of a `while`, by which it divides the loop's rounds.
    pub fn looped(
        &mut self,
        pass: &Cluster,
        old: &[Task],
        users: &Users,
        Pass { live, rounds }: Pass<'_>,
    ) -> Option<Task> {
        let (outline, instance) = self.outline(&pass.seats, pass.group, [1; 3], users);
        let instances = [instance];
        // Every lane must have read `live` before the pass can end the loop.
        let mut parts = vec![Part::Barrier];
        parts.extend(self.parts(&outline, &instances)?);
        parts.push(Part::Barrier);

        let max_count =
            DriverUsage::from_parts(&parts, self.target).get_max_trip_count(self.target);
        (max_count > 0).then_some(())?;
        let count = passes_per_dispatch(pass.budget().cost, *rounds).min(max_count);
        let repeat = Part::Repeat { count: count as u32, live: Some(live.clone()), parts };
        let program = self.afford(program(&outline, 1, vec![repeat], None))?;
        *rounds = rounds.div_ceil(count);
        Some(task(program, &instances, old))
    }
}

/// How many of a loop's `rounds` one dispatch may run, if each has this `cost`.
fn passes_per_dispatch(cost: u64, rounds: u64) -> u64 {
    (SUBMIT_COST / 2 / cost.max(100)).min(rounds).max(1)
}

fn program(
    outline: &Outline,
    instances: usize,
    parts: Vec<Part>,
    unfused: Option<Unfused>,
) -> Program {
    Program {
        parts: parts.into(),
        group: outline.group,
        groups: Some(outline.groups),
        instances: instances as u32,
        registers: outline.registers.clone(),
        tiling: None,
        relay: None,
        is_zeroing: false,
        loop_cap_status: None,
        unfused,
        seats: Box::default(),
    }
}

fn task<'c>(
    program: Program,
    instances: impl IntoIterator<Item = &'c Instance<'c>> + Clone,
    old: &[Task],
) -> Task {
    let seats = instances.clone().into_iter().flat_map(|instance| instance.seats);
    let origins = seats.flat_map(|seat| old[seat.member.task].origins.iter().copied()).collect();
    let seats = (0..).zip(instances).flat_map(|(instance, Instance { seats, .. })| {
        seats.iter().map(move |seat| crate::plan::Seat {
            origin: old[seat.member.task].origins.first().copied(),
            kernel: seat.member.call.kernel.name.clone(),
            instance,
            mapping: seat.mapping,
            barrier_before: seat.barrier_before,
            leg: None,
        })
    });
    Task { origins, ..Task::new(Work::Dispatch(Program { seats: seats.collect(), ..program })) }
}

/// Whether the seats are one call that runs as its own task would.
fn is_as_recorded(seats: &[Seat]) -> bool {
    matches!(seats, [only] if only.mapping != Mapping::Strided)
}

/// The tasks that the seats were made from.
fn unfused<'a>(
    seats: &'a [Seat],
    why: Option<Unfused>,
    old: &'a [Task],
) -> impl Iterator<Item = Task> + 'a {
    seats.iter().map(move |seat| {
        let mut task = old[seat.member.task].clone();
        if let Work::Dispatch(program) = &mut task.work {
            program.unfused = why.clone();
            // A collapsed stretch may have given the call other transients.
            if let [Part::Stage(stage)] = &mut *program.parts {
                // Zeroing a transient for reuse must stay where it is, after the earlier use.
                program.is_zeroing &= stage.calls[0] == seat.member.call;
                stage.calls[0] = seat.member.call.clone();
            }
        }
        task
    })
}
