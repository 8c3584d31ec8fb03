//! One system's side of one row, and the loop that times it.

use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

/// What it took to make the work replayable.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Setup {
    /// With warm pipelines.
    pub finalize_us: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalize_cold_us: Option<f64>,
    /// The most that the Rust heap grew during a warm `finalize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalize_heap_bytes: Option<i64>,
    /// The growth of the resident set over a `finalize`, which includes the driver's memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalize_resident_bytes: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatches: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub barriers: Option<usize>,
    /// For a rival that tries several ways, the one that was fastest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

/// Timings of consecutive rounds.
#[derive(Debug, Default, Deserialize)]
pub struct Samples {
    pub round_us: Vec<f64>,
    pub submit_us: Vec<f64>,
    /// The CPU time of the whole process over all these rounds.
    pub cpu_us: f64,
}

impl Samples {
    pub fn append(&mut self, mut other: Self) {
        self.round_us.append(&mut other.round_us);
        self.submit_us.append(&mut other.submit_us);
        self.cpu_us += other.cpu_us;
    }
}

/// Work that is ready to be checked and timed, in this process or in a peer.
pub trait Trial {
    /// Runs the first `rounds` rounds and returns their result.
    fn first_rounds(&mut self, runtime: &Runtime, rounds: u32) -> Result<Vec<u8>>;

    /// Called once, between the check and the timing.
    fn tune(&mut self, runtime: &Runtime, budget: Duration) -> Result<()>;

    /// Runs rounds until `budget` is spent, and at least one.
    fn sample(&mut self, runtime: &Runtime, budget: Duration) -> Result<Samples>;

    fn setup(&self) -> Setup;
}

/// A round trip in this process. Every `Round` is a [`Trial`].
pub trait Round {
    /// What `submit` hands to `wait`.
    type Pending;

    /// Runs before each round, off the clock.
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn submit(&mut self) -> Result<Self::Pending>;

    async fn wait(&mut self, pending: Self::Pending) -> Result<()>;

    fn output(&mut self) -> Result<Vec<u8>>;

    /// See [`Trial::tune`].
    fn adjust(&mut self, _runtime: &Runtime, _budget: Duration) -> Result<()> {
        Ok(())
    }

    fn setup(&self) -> Setup;
}

impl<R: Round> Trial for R {
    fn first_rounds(&mut self, runtime: &Runtime, rounds: u32) -> Result<Vec<u8>> {
        for _ in 0..rounds {
            self.sample(runtime, Duration::ZERO)?;
        }
        self.output()
    }

    fn tune(&mut self, runtime: &Runtime, budget: Duration) -> Result<()> {
        self.adjust(runtime, budget)
    }

    fn sample(&mut self, runtime: &Runtime, budget: Duration) -> Result<Samples> {
        runtime.block_on(async {
            let mut samples = Samples::default();
            let cpu = ProcessTime::try_now()?;
            let deadline = Instant::now() + budget;
            loop {
                self.reset()?;
                let start = Instant::now();
                let pending = self.submit()?;
                let submitted = Instant::now();
                self.wait(pending).await?;
                let end = Instant::now();
                samples.submit_us.push(micros(submitted - start));
                samples.round_us.push(micros(end - start));
                if end >= deadline {
                    break;
                }
            }
            samples.cpu_us = micros(cpu.try_elapsed()?);
            Ok(samples)
        })
    }

    fn setup(&self) -> Setup {
        Round::setup(self)
    }
}

pub fn micros(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e3
}

/// Runs `work` and returns its result with the microseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    let result = work();
    (result, micros(start.elapsed()))
}

/// The smallest value that at least `share` of `values` do not exceed; NaN if there are none.
pub fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub fn median(values: &[f64]) -> f64 {
    percentile(values, 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let values = Vec::from_iter((1..=200).rev().map(f64::from));
        assert_eq!(median(&values), 100.0);
        assert_eq!(percentile(&values, 0.99), 198.0);
        assert_eq!(percentile(&[7.0], 0.99), 7.0);
    }
}
