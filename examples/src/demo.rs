//! What the example programs share: running a pipeline with progress, timing and a check.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use command_graph::{CommandGraph, Device};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{Output, Pipeline, Problem};

/// Runs `P` on the default device `runs` times, and returns its output once the CPU agrees.
pub async fn run<P: Pipeline>(problem: &P::Problem, runs: u32) -> Result<Output<P>> {
    let device = Device::new().await?;
    println!("{}, {} back end", device.name(), device.backend());

    let start = Instant::now();
    let mut graph = CommandGraph::new(&device);
    let pipeline = P::record(&device, &mut graph, problem)?;
    let executable = graph.finalize_async().await?;
    println!("recorded and finalized in {:.1?}", start.elapsed());

    let bar = progress("run {pos}/{len} {wide_bar}", runs)?;
    let mut outcome = None;
    for run in 0..runs {
        outcome = Some(pipeline.submit(&executable, run)?.await?);
        bar.inc(1);
    }
    let elapsed = bar.elapsed();
    drop(bar);
    let output = pipeline.output(&outcome.context("at least one run is needed")?).await?;
    println!("ran {runs} × {:.1?}", elapsed / runs);

    let bar = progress("checking on the CPU", 1)?;
    problem.checker(runs)(&output)?;
    drop(bar);
    println!("checked on the CPU");
    Ok(output)
}

/// A status line that keeps ticking through one long step, and vanishes when dropped.
fn progress(template: &str, steps: u32) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {{elapsed}} {template}"))?;
    let bar = ProgressBar::new(steps.into()).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// Writes `picture` as a PNG and says where.
pub fn save(picture: &image::RgbaImage, path: &Path) -> Result<()> {
    picture
        .save_with_format(path, image::ImageFormat::Png)
        .with_context(|| format!("cannot write {}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}
