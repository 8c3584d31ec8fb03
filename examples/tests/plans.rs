//! The dispatches and barriers of each small pipeline, planned as for a large GPU: without relays,
//! and with them.

use anyhow::Result;
use command_graph::plan::Plan;
use command_graph::{CommandGraph, Device};
use command_graph_core::target::{Meetings, Target};
use command_graph_examples::cg::ConjugateGradient;
use command_graph_examples::image::Filter;
use command_graph_examples::particles::Particles;
use command_graph_examples::sort::RadixSort;
use command_graph_examples::train::Trainer;
use command_graph_examples::wave::Wave;
use command_graph_examples::{Pipeline, Problem, Size};

fn counts<P: Pipeline>(device: &Device) -> Result<[[usize; 2]; 2]> {
    let count = |meetings| {
        plan_of::<P>(device, Size::Small, meetings).map(|plan| [plan.dispatches(), plan.barriers()])
    };
    Ok([count(None)?, count(Some(Meetings::of(132)))?])
}

fn plan_of<P: Pipeline>(device: &Device, size: Size, meetings: Option<Meetings>) -> Result<Plan> {
    let mut graph = CommandGraph::planned_for(device, |target| {
        // These describe the buffers, which the real device has made.
        let Target { id, binding_alignment, pools_memory, .. } = *target;
        *target = Target { id, binding_alignment, pools_memory, meetings, ..Target::typical() };
    });
    P::record(device, &mut graph, &P::Problem::generate(size))?;
    Ok(graph.plan()?)
}

#[test]
fn a_thousand_steps_of_a_large_wave_need_few_shaders() -> Result<()> {
    let device = Device::builder().optimize(true).build_blocking()?;
    let plan = plan_of::<Wave>(&device, Size::Large, Some(Meetings::of(132)))?;
    assert!(plan.shapes.len() <= 8, "{} shaders", plan.shapes.len());
    Ok(())
}

#[test]
fn each_pipeline_keeps_its_dispatches_and_barriers() -> Result<()> {
    let device = Device::builder().optimize(true).build_blocking()?;
    let found = [
        ("cg", counts::<ConjugateGradient>(&device)?),
        ("wave", counts::<Wave>(&device)?),
        ("sort", counts::<RadixSort>(&device)?),
        ("image", counts::<Filter>(&device)?),
        ("train", counts::<Trainer>(&device)?),
        ("particles", counts::<Particles>(&device)?),
    ];
    let pinned = [
        ("cg", [[6, 5], [2, 4]]),
        ("wave", [[200, 199], [5, 4]]),
        ("sort", [[16, 15], [1, 0]]),
        ("image", [[7, 4], [2, 1]]),
        ("train", [[18, 7], [1, 0]]),
        ("particles", [[30, 29], [1, 0]]),
    ];
    assert_eq!(found, pinned);
    Ok(())
}
