//! Seeded random graphs, changed between unawaited submits, against a CPU reference and the checker.
//!
//! `COMMAND_GRAPH_SEEDS` says how many to run, and `COMMAND_GRAPH_FIRST_SEED` where to start.

mod account;
mod generate;
mod model;
mod record;
mod reference;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use command_graph::{Device, ErrorKind, Executable, NodeId, Outcome, Update};
use generate::{CONTROL, Generator};
use model::{Graph, Op, PARAMS, upload_data};
use record::Recorder;
use reference::{Machine, Report};

use crate::checker::check_account;
use crate::harness::{TestResult, on_every_device, witness};

const DEFAULT_SEEDS: u64 = 150;
const ROUNDS: usize = 5;

pub fn seeds() -> Range<u64> {
    crate::harness::seeds(DEFAULT_SEEDS)
}

/// One graph twice over: as a model with its reference, and on the device.
struct Trial {
    generator: Generator,
    model: Graph,
    machine: Machine,
    recorder: Recorder,
    executable: Executable,
    ids: Vec<NodeId>,
}

/// Something submitted, which when called waits for it and compares it with the reference.
type Check = Box<dyn FnOnce() -> TestResult>;

impl Trial {
    fn new(device: &Device, seed: u64) -> TestResult<Self> {
        let mut generator = Generator::new(seed);
        let model = generator.root();
        let memories = Vec::from_iter(
            generator.kept.clone().into_iter().map(|memory| generator.contents(memory)),
        );
        let machine = Machine { memories, params: std::array::from_fn(|_| generator.rng.u32(..)) };
        let mut recorder = Recorder::new(device, &machine.memories, machine.params)?;
        let graph = recorder.root(&model)?;
        Ok(Self {
            generator,
            model,
            machine,
            recorder,
            executable: graph.finalize()?,
            ids: graph.nodes(),
        })
    }

    fn run(&mut self) -> TestResult {
        let mut checks = Vec::new();
        for round in 0..ROUNDS {
            if round > 0 {
                self.change()?;
            }
            let plan = self.executable.plan();
            if let Some(fault) = check_account(&plan, &account::account(&self.model, &plan)).pop() {
                return Err(format!("round {round}: {fault}").into());
            }
            checks.push(self.submit(round)?);
            // A read may make the next run wait, so most rounds go without.
            if round == ROUNDS - 1 || self.generator.rng.u32(..3) == 0 {
                checks.extend(
                    (0..self.machine.memories.len()).map(|memory| self.read(memory, round)),
                );
            }
        }
        checks.into_iter().try_for_each(|check| check())
    }

    fn submit(&mut self, round: usize) -> TestResult<Check> {
        let times = self.generator.rng.u64(1..=3);
        let mut as_run = self.model.clone();
        let submission = if times == 1 {
            let mut run = self.executable.run()?;
            for (node, &id) in
                as_run.nodes.iter_mut().zip(&self.ids).filter(|(node, _)| node.enabled)
            {
                if let Op::Upload { dst, first } = &mut node.op {
                    *first = self.generator.rng.u32(..);
                    run.upload(id, &upload_data(*first, dst.len))?;
                }
            }
            run.submit()
        } else {
            self.executable.submit_n(times)
        };
        let expected = (0..times).fold(BTreeMap::new(), |earlier, _| {
            let mut reports = self.machine.run(&as_run);
            for (node, report) in &mut reports {
                if let Report::Passes { hit_cap, .. } = report {
                    *hit_cap |=
                        matches!(earlier.get(node), Some(Report::Passes { hit_cap: true, .. }));
                }
            }
            reports
        });
        let ids = self.ids.clone();
        Ok(Box::new(move || {
            let outcome = submission.wait()?;
            for (index, expected) in expected {
                if report(&outcome, ids[index], &expected)? != expected {
                    return Err(format!(
                        "round {round}: node {index} does not report {expected:?}"
                    )
                    .into());
                }
            }
            Ok(())
        }))
    }

    fn read(&self, memory: usize, round: usize) -> Check {
        let (read, expected) =
            (self.recorder.buffers[&memory].read(), self.machine.memories[memory].clone());
        Box::new(move || {
            match read
                .wait()?
                .iter()
                .zip(&expected)
                .enumerate()
                .find(|(_, (found, expected))| found != expected)
            {
                Some((i, (found, expected))) => Err(format!(
                    "round {round}: word {i} of memory {memory} is {found}, not {expected}"
                )
                .into()),
                None => Ok(()),
            }
        })
    }

    fn change(&mut self) -> TestResult {
        let rng = &mut self.generator.rng;
        let (index, memory) =
            (rng.usize(..self.model.nodes.len()), rng.usize(..self.machine.memories.len()));
        let (param, value) = (rng.usize(..PARAMS), rng.u32(..));
        match self.executable.set(&self.recorder.params[param], value) {
            Ok(()) => self.machine.params[param] = value,
            // No node happens to read it.
            Err(error) if error.kind() == ErrorKind::Foreign => {}
            Err(error) => return Err(error.into()),
        }
        match rng.u32(..7) {
            0 => {
                self.machine.memories[memory] =
                    self.generator.contents(self.generator.kept[memory]);
                drop(self.recorder.buffers[&memory].write(&self.machine.memories[memory]));
            }
            1 | 2 => {
                self.model.nodes[index].enabled ^= true;
                self.executable.update(
                    &Update::new().enable(self.ids[index], self.model.nodes[index].enabled),
                )?;
            }
            3 | 4 => self.replace(index)?,
            5 => self.swap(memory)?,
            _ => self.record_again()?,
        }
        Ok(())
    }

    fn replace(&mut self, index: usize) -> TestResult {
        let like = match self.model.nodes[index].op {
            Op::Kernel { entry, .. } if self.generator.rng.bool() => Some(entry),
            _ => None,
        };
        let new = self.generator.replacement(&self.model, like);
        let node = &mut self.model.nodes[index];
        let old = std::mem::replace(&mut node.op, new);
        Ok(self.executable.update(&self.recorder.change(self.ids[index], &old, node)?)?)
    }

    /// Swaps `memory` with a buffer of its length that some node uses, if there is one. To the model
    /// that is the same as if their contents had changed places.
    fn swap(&mut self, memory: usize) -> TestResult {
        let kept = &self.generator.kept;
        let mut used =
            self.model.nodes.iter().flat_map(|node| node.op.accesses()).map(|(used, ..)| used);
        let fits = |&other: &usize| {
            other != memory && kept.get(other).is_some_and(|other| other.len == kept[memory].len)
        };
        if let Some(other) = used.find(fits).filter(|_| kept[memory] != CONTROL)
            && let [Some(a), Some(b)] = self.recorder.buffers.get_disjoint_mut([&memory, &other])
        {
            self.executable.update(&Update::new().swap(a, b))?;
            std::mem::swap(a, b);
            self.machine.memories.swap(memory, other);
        }
        Ok(())
    }

    /// Updates from a new recording, in which every node is enabled and the kernels differ.
    fn record_again(&mut self) -> TestResult {
        for index in 0..self.model.nodes.len() {
            self.model.nodes[index].enabled = true;
            if let Op::Kernel { entry, .. } = self.model.nodes[index].op {
                self.model.nodes[index].op = self.generator.replacement(&self.model, Some(entry));
            }
        }
        let graph = self.recorder.root(&self.model)?;
        self.ids = graph.nodes();
        Ok(self.executable.update_from(&graph)?)
    }
}

fn report(outcome: &Outcome, node: NodeId, like: &Report) -> TestResult<Report> {
    Ok(match like {
        Report::Download(_) => Report::Download(outcome.download::<u32>(node)?.to_vec()),
        Report::Passes { .. } => {
            let passes = outcome.passes(node)?;
            Report::Passes { count: passes.count, hit_cap: passes.hit_cap }
        }
    })
}

/// Tries one in `thinning` of the seeds.
pub fn try_seeds(device: &Device, thinning: usize) -> TestResult {
    let failures = seeds().step_by(thinning).filter_map(|seed| {
        let trial = catch_unwind(AssertUnwindSafe(|| Trial::new(device, seed)?.run()));
        // Taken for each seed, so that false sharing in one graph excuses nothing in another.
        let complaint = witness::take().complaints().into_iter().next();
        let error = trial.unwrap_or_else(|_| Err("panicked".into())).err();
        Some(format!("seed {seed}: {}", complaint.or(error.map(|error| error.to_string()))?))
    });
    let failures = Vec::from_iter(failures.take(5));
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

#[test]
fn graphs_match_the_reference() {
    on_every_device(|device| try_seeds(device, 1));
}

#[test]
fn the_default_seeds_hold_every_kind_of_node() {
    fn survey(graph: &Graph, kinds: &mut BTreeSet<String>) {
        for node in &graph.nodes {
            let text = match node.op {
                Op::Kernel { entry, .. } => format!("{entry:?}"),
                ref op => format!("{op:?}"),
            };
            kinds.extend(text.split([' ', '(']).next().map(str::to_owned));
            node.op.bodies().iter().for_each(|body| survey(&body.graph, kinds));
        }
    }
    let mut kinds = BTreeSet::new();
    (0..DEFAULT_SEEDS).for_each(|seed| survey(&Generator::new(seed).root(), &mut kinds));
    assert_eq!(kinds.len(), 9 + 14, "nine kernels and fourteen other kinds were due: {kinds:?}");
}
