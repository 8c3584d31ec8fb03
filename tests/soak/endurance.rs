//! The same work again and again, in ten stretches that are compared.

use std::collections::VecDeque;
use std::time::Instant;

use command_graph::{Buffer, CommandGraph, Device, Download, Executable};

use crate::{Result, adder, resident_megabytes};

const STRETCHES: u32 = 10;
/// Caches and pools fill during these.
const WARMING_STRETCHES: usize = 3;
const MOST_GROWTH_MEGABYTES: f64 = 5.0;
const MOST_SLOWDOWN: f64 = 2.0;

#[derive(clap::Args)]
pub struct Sizes {
    /// Replays, of which each is awaited.
    #[arg(long, default_value_t = 10_000_000)]
    replays: u32,
    /// How many of those are submitted ahead of the one that is awaited.
    #[arg(long, default_value_t = 1024)]
    ahead: usize,
    /// Replays whose futures are dropped.
    #[arg(long, default_value_t = 1_000_000)]
    unawaited: u32,
    /// Rounds of build, finalize, run and drop, each with a new kernel.
    #[arg(long, default_value_t = 10_000)]
    rebuilds: u32,
}

/// Has `work` do `rounds` in all, and says whether time and memory stayed flat.
fn is_flat(name: &str, rounds: u32, mut work: impl FnMut(u32) -> Result) -> Result<bool> {
    let each = rounds / STRETCHES;
    if each == 0 {
        return Ok(true);
    }
    let (mut micros, mut megabytes) = (Vec::new(), Vec::new());
    for _ in 0..STRETCHES {
        let start = Instant::now();
        work(each)?;
        micros.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(each));
        megabytes.push(resident_megabytes());
    }
    // The middle of three, so that no one stretch decides anything: an allocator that gives memory
    // back makes a dip, just as another process makes a peak.
    let middle = |values: &[f64]| {
        let mut three = values[..3].to_vec();
        three.sort_by(f64::total_cmp);
        three[1]
    };
    let ends = |values: &[f64]| {
        (middle(&values[WARMING_STRETCHES - 1..]), middle(&values[values.len() - 3..]))
    };
    let (time, memory) = (ends(&micros), ends(&megabytes));
    let (slowdown, growth) = (time.1 / time.0, memory.1 - memory.0);
    println!("{name}: {rounds} rounds, {growth:+.1} MB, {slowdown:.2} times as slow");
    println!("  µs a round:  {micros:.1?}\n  resident MB: {megabytes:.1?}");
    Ok(growth < MOST_GROWTH_MEGABYTES && slowdown < MOST_SLOWDOWN)
}

fn counter(device: &Device) -> Result<(Executable, Buffer<u32>)> {
    let (count, mut graph) = (device.buffer(64)?, CommandGraph::new(device));
    graph.add(adder(1)?.kernel("add")?.over(64).bind("y", &count))?;
    Ok((graph.finalize()?, count))
}

fn check(found: &[u32], expected: u32) -> Result {
    match found.iter().find(|&&value| value != expected) {
        Some(value) => Err(format!("a count is {value}, not {expected}").into()),
        None => Ok(()),
    }
}

/// Keeps `ahead` futures, or with `None` drops them all.
fn replays(device: &Device, ahead: Option<usize>) -> Result<impl FnMut(u32) -> Result + use<>> {
    let ((executable, count), mut total) = (counter(device)?, 0);
    Ok(move |rounds| {
        let mut futures = VecDeque::new();
        for _ in 0..rounds {
            let run = executable.submit();
            if let Some(ahead) = ahead {
                futures.push_back(run);
                futures
                    .drain(..futures.len().saturating_sub(ahead))
                    .try_for_each(|run| run.wait().map(drop))?;
            }
        }
        futures.into_iter().try_for_each(|run| run.wait().map(drop))?;
        total += rounds;
        check(&count.read().wait()?, total)
    })
}

fn rebuild(device: &Device, amount: u32) -> Result {
    let (mut graph, y) = (CommandGraph::new(device), device.buffer::<u32>(64)?);
    let (shader, scratch) = (adder(amount)?, graph.transient::<u32>(64)?);
    graph.add(shader.kernel("add")?.over(64).bind("y", &scratch))?;
    graph.add(command_graph::BufferCopy::new(&scratch, &y))?;
    let download = graph.add(Download::new(&y))?;
    check(graph.finalize()?.submit().wait()?.download(download)?, amount)
}

pub fn run(device: &Device, sizes: &Sizes) -> Result {
    let mut amounts = 1..;
    let verdicts = [
        is_flat("awaited", sizes.replays, replays(device, Some(sizes.ahead))?)?,
        is_flat("unawaited", sizes.unawaited, replays(device, None)?)?,
        is_flat("rebuilt", sizes.rebuilds, |rounds| {
            amounts.by_ref().take(rounds as usize).try_for_each(|amount| rebuild(device, amount))
        })?,
    ];
    if verdicts.contains(&false) { Err("time or memory grew".into()) } else { Ok(()) }
}
