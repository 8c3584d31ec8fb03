//! The heap stays flat over replays, and in proportion to the graph.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;

use command_graph::{Buffer, CommandGraph, Device, Download, Empty, ErrorKind, Kernel, Param};
use command_graph::{Shader, Update, Upload, While};
use parking_lot::{Mutex, RwLock};

use crate::control_flow::countdown;
use crate::faults::jam;
use crate::harness::heap::measure;
use crate::harness::stand_in::{self, Call, Fault, eventually};
use crate::harness::{Config, TestResult, assert_each, assert_holds, graph_of, launch};
use crate::harness::{on_every_device, refused};
use crate::ops::{add, add_param, words};

#[test]
fn replays_do_not_grow_the_heap() {
    on_every_device(|device| {
        let (x, step) = (device.buffer::<u32>(64)?, Param::new(0));
        let executable = graph_of(device, [add_param(&x, &step)])?.finalize()?;
        let replay = || {
            for value in 0..500 {
                executable.set(&step, value % 2)?;
                executable.submit().wait()?;
            }
            Ok(())
        };
        replay()?;
        // A pool may still grow once, but a leak of even one small block a replay grows every round.
        let rounds = [measure(replay)?, measure(replay)?, measure(replay)?];
        assert!(rounds.iter().any(|growth| growth.at_end < 500 * 8), "{rounds:?}");
        assert_each(&x, |_| 1000);
        Ok(())
    });
}

#[test]
fn unawaited_submits_use_flat_memory() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let x = device.buffer::<u32>(64)?;
        let executable = graph_of(&device, [add(&x, 1)])?.finalize()?;
        // With nothing finishing, the heap does not depend on how fast the device is.
        let flood = || {
            (0..4_000).for_each(|_| drop(executable.submit()));
            Ok(())
        };
        controls.dials().holds = true;
        let floods = [measure(flood)?, measure(flood)?, measure(flood)?];
        controls.dials().holds = false;
        // The first fills the slots. After that, even eight bytes for each submit would show.
        assert!(floods.iter().any(|growth| growth.at_peak < 8 * 4_000), "{floods:?}");
        assert_each(&x, |_| 12_000);
        Ok(())
    });
}

/// A kernel of a shader that is new, though its text is not.
fn new_kernel(x: &Buffer<u32>) -> TestResult<Kernel> {
    let text = "@group(0) @binding(0) var<storage, read_write> y: u32;
                @compute @workgroup_size(1) fn main() { y += 1u; }";
    Ok(Shader::wgsl(text)?.kernel("main")?.over(1).bind("y", x))
}

#[test]
fn a_pipeline_is_kept_for_just_as_long_as_its_shader() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let x = device.buffer::<u32>(1)?;
        let kept = new_kernel(&x)?;
        launch(&device, kept.clone(), 1)?;
        let before = controls.alive();
        for _ in 0..30 {
            // The optimiser makes one pipeline of the kernel that is kept and those that go.
            graph_of(&device, [kept.clone(), new_kernel(&x)?, new_kernel(&x)?])?.finalize()?;
        }
        eventually("only the last round's pipelines are left", || controls.alive() <= before + 2);
        controls.dials().fault =
            Some(Fault { call: Call::Compile, skip: 0, kind: ErrorKind::OutOfMemory });
        launch(&device, kept, 1)
    });
}

#[test]
fn kernels_that_are_kept_fill_the_cache_and_no_more() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let (x, mut kept) = (device.buffer::<u32>(1)?, Vec::new());
        for _ in 0..540 {
            graph_of(&device, [kept.push_mut(new_kernel(&x)?).clone()])?.finalize()?;
        }
        eventually("512 pipelines and little else are left", || controls.alive() < 520);
        Ok(())
    });
}

#[test]
fn graphs_that_never_run_leave_nothing_behind() {
    on_every_device(|device| {
        let graph = graph_of(device, [add_param(&device.buffer::<u32>(64)?, &Param::new(0))])?;
        let round = || Ok((0..300).try_for_each(|_| graph.finalize().map(drop))?);
        round()?;
        let rounds = [measure(round)?, measure(round)?, measure(round)?];
        assert!(rounds.iter().any(|growth| growth.at_end < 300 * 200), "{rounds:?}");
        Ok(())
    });
}

#[test]
fn ever_new_forms_have_their_batches_built_one_at_a_time() {
    on_every_device(|like| {
        let (gate, builders) = (Arc::new(RwLock::new(())), Arc::new(Mutex::new(HashSet::new())));
        let (held, seen) = (gate.clone(), builders.clone());
        let hook = move |_: &mut _| {
            if thread::current().name() == Some("command-graph-batch") {
                seen.lock().insert(thread::current().id());
                drop(held.read());
            }
        };
        let device = Config::of(like).builder().plan_hook(hook).build_blocking()?;
        let x = device.buffer::<u32>(64)?;
        let graph = graph_of(&device, [add(&x, 0)])?;
        let (executable, closed) = (graph.finalize()?, gate.write());
        for amount in 1..=10u32 {
            executable.update(&Update::new().arg(graph.nodes()[0], "k", amount))?;
            drop(executable.submit_n(16));
        }
        drop((closed, executable));
        assert_eq!(builders.lock().len(), 1);
        assert_each(&x, |_| 16 * 55);
        Ok(())
    });
}

/// An eighth of what calls may hold while they wait, and again while they are in flight.
const EIGHTH: usize = 128 << 20;

#[test]
fn large_downloads_wait_for_those_in_flight() {
    on_every_device(|like| {
        // The optimiser has no part in this, and a gibibyte is slow to touch.
        if like.optimizes() {
            return Ok(());
        }
        let (device, controls) = stand_in::open(like, |_| ())?;
        let mut graph = CommandGraph::new(&device);
        graph.add(Download::new(&device.buffer::<u8>(EIGHTH)?))?;
        let executable = graph.finalize()?;
        let before = controls.dials().allocations;
        controls.dials().holds = true;
        let runs = Vec::from_iter((0..9).map(|_| executable.submit()));
        let allocations = controls.dials().allocations - before;
        controls.dials().holds = false;
        assert_eq!(allocations, 8);
        Ok(runs.into_iter().try_for_each(|run| run.wait().map(drop))?)
    });
}

#[test]
fn the_data_of_eager_uploads_counts_against_what_may_wait() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let (x, mut queue) = (device.buffer::<u8>(EIGHTH)?, device.queue());
        let upload = Upload::new(&x).data(&vec![0u8; EIGHTH]);
        jam(&device, &controls)?;
        let added = Vec::from_iter((0..9).map(|_| queue.add(upload.clone())));
        controls.lose_device();
        assert_eq!(added.iter().filter(|added| added.is_ok()).count(), 8);
        assert_eq!(refused(added[8].clone(), &["await"]).kind(), ErrorKind::Limit);
        Ok(())
    });
}

#[test]
fn a_loop_takes_no_memory_for_its_cap() {
    on_every_device(|device| {
        let [left, done] = words(device, [0, 0]);
        let with_cap = |cap| {
            measure(|| {
                let mut graph = CommandGraph::new(device);
                graph.add(While::new(&left, cap, &countdown(device, &left, &done)?))?;
                drop(left.write(&[10]));
                graph.finalize()?.submit().wait()?;
                Ok(())
            })
        };
        with_cap(1000)?;
        // How far wgpu's encoding thread gets ahead varies, and shows in the peak.
        let low = [with_cap(1000)?, with_cap(1000)?, with_cap(1000)?].map(|growth| growth.at_peak);
        let high = [with_cap(100_000_000)?, with_cap(100_000_000)?, with_cap(100_000_000)?]
            .map(|growth| growth.at_peak);
        assert!(
            high.into_iter().min() < low.into_iter().max().map(|low| 2 * low + (1 << 20)),
            "{low:?} for a low cap, {high:?} for a high one"
        );
        assert_holds(&done, &[70]);
        Ok(())
    });
}

/// Layers of two nodes, each behind an empty node that waits for the whole layer before.
fn build_with_barriers(device: &Device, layers: u32) -> TestResult {
    let counters = words(device, [0, 0]);
    let mut graph = CommandGraph::strict(device);
    let mut barrier = graph.add(Empty::new())?;
    for _ in 0..layers {
        let left = graph.add(add(&counters[0], 1).after(barrier))?;
        let right = graph.add(add(&counters[1], 1).after(barrier))?;
        barrier = graph.add(Empty::new().after(left).after(right))?;
    }
    graph.finalize()?.submit().wait()?;
    counters.iter().for_each(|counter| assert_holds(counter, &[layers]));
    Ok(())
}

/// intel/llvm#11915: each graph-wide barrier made building exponentially slower. There are 2^1000
/// paths here, so a builder that walks them never ends.
#[test]
fn graph_wide_barriers_cost_in_proportion() {
    on_every_device(|device| {
        build_with_barriers(device, 10)?;
        let (small, large) = (
            measure(|| build_with_barriers(device, 250))?,
            measure(|| build_with_barriers(device, 1000))?,
        );
        assert!(large.at_peak < 8 * small.at_peak, "{small:?} for 250 layers, {large:?} for 1,000");
        Ok(())
    });
}
