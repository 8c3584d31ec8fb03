//! Seeded kernels and graphs, made to tempt the optimiser, against a CPU reference.
//!
//! `COMMAND_GRAPH_SEEDS` says how many to run, and `COMMAND_GRAPH_FIRST_SEED` where to start. A seed
//! that fails when it is run alone prints its kernels and its graph.

mod elements;
mod graphs;
mod hard_cases;
mod indices;
mod kernels;
mod legality;
mod model;
mod passes;
mod record;
mod reference;
mod stencils;
mod syntax;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use command_graph::{Device, ErrorKind, Feature, Shader};
use model::Model;
use parking_lot::Mutex;
use record::Recording;
use reference::Reference;

use crate::harness::{TestResult, seeds, without_runtime};

const DEFAULT_SEEDS: u64 = 320;
/// How many cases each core has in memory at once.
const BATCH: usize = 32;

pub struct Case {
    seed: u64,
    model: Model,
    shaders: Vec<Shader>,
    reference: Reference,
}

impl Case {
    fn new(seed: u64, device: &Device) -> Self {
        let model = graphs::generate(seed, device.supports(Feature::Subgroups));
        let shader = |kernel| {
            Shader::wgsl(&format!("{kernel}{}", include_str!("../shaders/helpers.wgsl")))
                .unwrap_or_else(|error| panic!("{error}"))
        };
        let shaders = model.kernels.iter().map(shader).collect();
        Self { seed, shaders, reference: Reference::of(&model), model }
    }

    fn label(&self, node: usize) -> String {
        format!("node {node} of seed {}", self.seed)
    }

    fn print(&self) {
        for (index, kernel) in self.model.kernels.iter().enumerate() {
            println!("// Kernel {index}\n{kernel}");
        }
        self.model.root.nodes.iter().for_each(|node| println!("{node:?}"));
        println!("Left out: {:?}", self.reference.struck);
    }
}

/// Runs `trial` on all cores, for each seed and configuration. A seed's case is made only once.
fn for_each_case(trial: impl Fn(&Device, &Case) -> TestResult + Send + Sync + 'static) {
    let (seeds, trial) = (Vec::from_iter(seeds(DEFAULT_SEEDS)), Arc::new(trial));
    let is_alone = seeds.len() == 1;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for batch in seeds.chunks(BATCH * cores) {
        let cases = Vec::from_iter(batch.iter().map(|&seed| (seed, OnceLock::new())));
        let trial = trial.clone();
        without_runtime(move |device| {
            let (next, failures) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
            let work = || {
                while let Some((seed, case)) = cases.get(next.fetch_add(1, Relaxed)) {
                    let run = || trial(device, case.get_or_init(|| Case::new(*seed, device)));
                    let result = catch_unwind(AssertUnwindSafe(run));
                    if let Err(error) = result.unwrap_or_else(|_| Err("panicked".into())) {
                        case.get().filter(|_| is_alone).inspect(|case| case.print());
                        failures.lock().push(format!("seed {seed}: {error}"));
                    }
                }
            };
            std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
            let failures = failures.into_inner();
            if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
        });
    }
}

#[test]
fn results_match_the_reference() {
    for_each_case(|device, case| {
        let Recording { graph, buffers, param } = Recording::new(device, case)?;
        let executable = graph.finalize()?;
        for value in case.model.runs {
            match executable.set(&param, value) {
                Err(error) if error.kind() != ErrorKind::Foreign => return Err(error.into()),
                // Or no node happens to read it.
                _ => executable.submit().wait()?,
            };
        }
        let kept = case.model.memories.iter().enumerate().filter(|(_, kept)| !kept.is_transient);
        for (memory, _) in kept {
            let (found, due) = (buffers[&memory].read().wait()?, &case.reference.memories[memory]);
            if found != *due {
                let wrong = Vec::from_iter((0..due.len()).filter(|&i| found[i] != due[i]));
                let (count, first) = (wrong.len(), &wrong[..wrong.len().min(8)]);
                return Err(format!("{count} words of memory {memory} are wrong: {first:?}").into());
            }
        }
        Ok(())
    });
}

#[test]
fn plans_are_legal_and_use_every_pass() {
    let tally = Arc::new(Mutex::new((0, BTreeMap::from(passes::PASSES.map(|pass| (pass, 0))))));
    let counted = tally.clone();
    for_each_case(move |device, case| {
        if device.optimizes() {
            let plan = Recording::new(device, case)?.graph.plan()?;
            legality::check(case, &plan)?;
            let fired = passes::fired(case, &plan);
            let (plans, counts) = &mut *counted.lock();
            *plans += 1;
            fired.into_iter().for_each(|pass| *counts.entry(pass).or_default() += 1);
        }
        Ok(())
    });
    let (plans, counts) = &*tally.lock();
    println!("Of {plans} plans: {counts:?}");
    // A few seeds say nothing about shares.
    if *plans >= DEFAULT_SEEDS {
        let can_relay = crate::harness::Config::selected().iter().any(|c| c.can_relay());
        let mut due = counts.iter().filter(|&(&pass, _)| pass != "relay" || can_relay);
        assert!(due.all(|(_, count)| count * 50 >= *plans), "a pass fired in under 2%");
    }
}
