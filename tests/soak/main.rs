//! Long and large runs, which are no part of CI. See `scripts/soak --help`.

mod endurance;
mod scale;

use std::process::ExitCode;

use clap::Parser;
use command_graph::{Device, Shader};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Checks that time and memory stay flat over many runs, and near-linear over large graphs.
#[derive(Parser)]
enum Task {
    /// Replays, floods and rebuilds, and fails if memory or the time of a round grows.
    Endurance(endurance::Sizes),
    /// Records and finalizes large graphs of several shapes, and prints what that took.
    Scale(scale::Sizes),
}

/// A shader whose entry point `add` adds `amount` to each element of `y`.
fn adder(amount: u32) -> Result<Shader> {
    Ok(Shader::wgsl(&format!(
        "@group(0) @binding(0) var<storage, read_write> y: array<u32>;
         @group(0) @binding(1) var<storage, read> x: array<u32>;
         @compute @workgroup_size(64)
         fn add(@builtin(global_invocation_id) id: vec3u) {{ y[id.x] += {amount}u; }}
         @compute @workgroup_size(64)
         fn gather(@builtin(global_invocation_id) id: vec3u) {{
             y[id.x] += x[arrayLength(&x) - 1u - id.x];
         }}"
    ))?)
}

fn resident_megabytes() -> f64 {
    memory_stats::memory_stats().map_or(f64::NAN, |stats| stats.physical_mem as f64 / 1e6)
}

fn run(task: Task) -> Result {
    let runtime = tokio::runtime::Runtime::new()?;
    let (_entered, device) = (runtime.enter(), Device::builder().build_blocking()?);
    println!("{device:?}, optimiser {}", if device.optimizes() { "on" } else { "off" });
    match task {
        Task::Endurance(sizes) => endurance::run(&device, &sizes),
        Task::Scale(sizes) => scale::run(&device, &sizes),
    }
}

fn main() -> ExitCode {
    run(Task::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
