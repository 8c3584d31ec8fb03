//! Runs one row on every system: sets up, checks, and then times them by turns.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::runtime::Runtime;

use crate::memory;
use crate::report::Record;
use crate::row::{Row, Workload};
use crate::systems::{Opened, System};
use crate::trial::{Samples, Trial, median, micros, percentile};

/// Each system's time is split into this many turns, so that drift falls on all alike.
const TURNS: u32 = 3;
/// A system whose rounds have taken this many budgets gets no further turn.
const OVERRUN: u32 = 6;

pub struct Bench {
    pub systems: Vec<(System, Opened)>,
    pub runtime: Runtime,
    /// The time for one system's rounds in one row.
    pub budget: Duration,
}

impl Bench {
    /// A result for each system that has a form of `work`. One that fails spoils no other.
    pub fn measure(&self, row: &Row, work: &dyn Workload) -> Vec<(System, Result<Record>)> {
        let mut entrants = Vec::new();
        for (system, opened) in self.systems.iter().filter(|(s, _)| row.includes(*s)) {
            if let Some(trial) = contained(|| self.checked_trial(opened, work)).transpose() {
                entrants.push((*system, opened, trial.map(|trial| (trial, Samples::default()))));
            }
        }
        for _ in 0..TURNS {
            for (_, _, state) in &mut entrants {
                if let Ok((trial, samples)) = state
                    && let Err(error) = contained(|| self.take_turn(&mut **trial, samples))
                {
                    *state = Err(error);
                }
            }
        }
        // Every trial lives to the end: the memory of a dropped one is freed on other threads,
        // where it would count as another's heap shrinking.
        let mut finished = Vec::new();
        let finish = |(system, opened, state): (System, &Opened, Result<_>)| {
            let record = state.and_then(|(mut trial, samples): (Box<dyn Trial>, _)| {
                let mut record = summarize(row, system, opened, &*trial, &samples);
                if row.watches_heap && !system.is_peer() {
                    record.heap_bytes_per_round = Some(self.heap_per_round(&mut *trial)?);
                }
                finished.push(trial);
                Ok(record)
            });
            (system, record)
        };
        entrants.into_iter().map(finish).collect()
    }

    fn checked_trial<'a>(
        &self,
        opened: &'a Opened,
        work: &'a dyn Workload,
    ) -> Result<Option<Box<dyn Trial + 'a>>> {
        // Graphs are made inside the runtime, as they are in a user's async code.
        let prepared = self.runtime.block_on(async { opened.prepare(work) });
        let Some(mut trial) = prepared? else { return Ok(None) };
        let output = trial.first_rounds(&self.runtime, work.checked_rounds())?;
        work.check(&output).context("wrong result")?;
        trial.tune(&self.runtime, self.budget)?;
        Ok(Some(trial))
    }

    fn take_turn(&self, trial: &mut dyn Trial, samples: &mut Samples) -> Result<()> {
        if samples.round_us.iter().sum::<f64>() > micros(self.budget * OVERRUN) {
            return Ok(());
        }
        // The first rounds pay for the switch from another system, which a long round hides.
        let turn = self.budget / TURNS;
        let warm_up = trial.sample(&self.runtime, turn / 8)?;
        let is_long = median(&warm_up.round_us) > micros(self.budget);
        samples.append(if is_long { warm_up } else { trial.sample(&self.runtime, turn)? });
        Ok(())
    }

    fn heap_per_round(&self, trial: &mut dyn Trial) -> Result<f64> {
        trial.sample(&self.runtime, self.budget / TURNS)?;
        // The samples are dropped while counting is still on, so they cancel out.
        let (rounds, heap) = memory::count_heap(|| {
            trial.sample(&self.runtime, self.budget * 4).map(|samples| samples.round_us.len())
        });
        Ok(heap.net as f64 / rounds? as f64)
    }
}

fn summarize(
    row: &Row,
    system: System,
    opened: &Opened,
    trial: &dyn Trial,
    samples: &Samples,
) -> Record {
    let (name, optimized) = system.fields();
    let rounds = samples.round_us.len();
    Record {
        row: row.name.to_owned(),
        system: name.to_owned(),
        optimized,
        adapter: opened.adapter().to_owned(),
        round_us: median(&samples.round_us),
        p99_us: percentile(&samples.round_us, 0.99),
        submit_us: median(&samples.submit_us),
        cpu_us: samples.cpu_us / rounds as f64,
        rounds,
        heap_bytes_per_round: None,
        setup: trial.setup(),
    }
}

/// Turns a panic, which is how wgpu reports misuse, into one system's failure in one row.
fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("it panicked")))
}
