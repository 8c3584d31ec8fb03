//! Every pipeline at its small size, on both back ends, with the optimiser on and off.

use anyhow::{Context, Result};
use command_graph::{Backend, CommandGraph, Device};
use command_graph_examples::cg::{ConjugateGradient, LinearSystem};
use command_graph_examples::image::{Filter, Video};
use command_graph_examples::particles::{Fountain, Particles};
use command_graph_examples::sort::{Pairs, RadixSort};
use command_graph_examples::train::{Task, Trainer};
use command_graph_examples::wave::{Medium, Wave};
use command_graph_examples::{Output, Pipeline, Problem, Size};

/// Checks the output of `runs` runs, queued with no wait between them. Then lets `spoil` change that
/// output, to show that the check can fail.
async fn agrees<P: Pipeline>(
    problem: P::Problem,
    runs: u32,
    spoil: fn(&mut Output<P>),
) -> Result<()> {
    let check = problem.checker(runs);
    for backend in [Backend::Vulkan, Backend::Wgpu] {
        if backend == Backend::Vulkan && cfg!(target_vendor = "apple") {
            continue;
        }
        for optimize in [true, false] {
            let device = Device::builder().backend(backend).optimize(optimize).build().await?;
            let mut graph = CommandGraph::new(&device);
            let pipeline = P::record(&device, &mut graph, &problem)?;
            let executable = graph.finalize()?;
            for run in 0..runs - 1 {
                drop(pipeline.submit(&executable, run)?);
            }
            let outcome = pipeline.submit(&executable, runs - 1)?.await?;
            let mut output = pipeline.output(&outcome).await?;
            check(&output).with_context(|| format!("on {backend}, optimiser {optimize}"))?;
            spoil(&mut output);
            assert!(check(&output).is_err(), "the check passed a wrong output");
        }
    }
    Ok(())
}

#[tokio::test]
async fn cg() -> Result<()> {
    let system = LinearSystem::generate(Size::Small);
    agrees::<ConjugateGradient>(system, 2, |solution| solution.x[100] += 0.01).await
}

#[tokio::test]
async fn cg_on_a_file_in_huge_units() -> Result<()> {
    let file = "%%MatrixMarket matrix coordinate real symmetric\n3 3 4\n1 1 4e30\n2 1 -1e30\n2 2 3e30\n3 3 2\n";
    let system = LinearSystem::from_matrix_market(file.as_bytes())?;
    agrees::<ConjugateGradient>(system, 1, |solution| solution.x[2] = f32::NAN).await
}

#[tokio::test]
async fn wave() -> Result<()> {
    agrees::<Wave>(Medium::generate(Size::Small), 2, |recording| recording.trace[999] += 0.001)
        .await
}

#[tokio::test]
async fn sort() -> Result<()> {
    agrees::<RadixSort>(Pairs::generate(Size::Small), 2, |pairs| pairs.values.swap(7, 8)).await
}

#[tokio::test]
async fn sort_keeps_equal_keys_in_order_in_a_ragged_tile() -> Result<()> {
    let keys = Vec::from_iter((0..2500u32).map(|i| (i % 7).wrapping_mul(0x9e37_79b1)));
    let pairs = Pairs { values: (0..2500).collect(), keys };
    agrees::<RadixSort>(pairs, 1, |pairs| pairs.values.swap(7, 8)).await
}

#[tokio::test]
async fn image() -> Result<()> {
    agrees::<Filter>(Video::generate(Size::Small), 2, |picture| picture[500] ^= 8).await
}

#[tokio::test]
async fn image_with_ragged_tiles() -> Result<()> {
    let frame = Video::generate(Size::Small).frame(0)[..37 * 21].to_vec();
    let video = Video { size: [37, 21], frames: [frame].into() };
    agrees::<Filter>(video, 1, |picture| picture[37 * 21 - 1] ^= 8).await
}

#[tokio::test]
async fn train() -> Result<()> {
    agrees::<Trainer>(Task::generate(Size::Small), 3, |model| model.layers[0].bias[0] += 0.003)
        .await
}

/// Long enough for particles born on the device to hit the walls and die.
#[tokio::test]
async fn particles() -> Result<()> {
    agrees::<Particles>(Fountain::generate(Size::Small), 14, |particles| particles[0].life += 1)
        .await
}
