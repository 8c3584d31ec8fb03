//! Plain wgpu, as a careful user would write it: pipelines and bind groups are made once, and
//! commands are encoded for each round, since wgpu cannot submit a command buffer twice.

mod gpu;
mod kernel;

use std::time::Duration;

use anyhow::Result;
use tokio::runtime::Runtime;

pub use gpu::{Gpu, Readback, Step};
pub use kernel::{Dispatch, Kernel, Module};

use crate::trial::{Round, Setup, Trial, median, micros};
use gpu::Style;

/// A row's work on plain wgpu.
pub trait Handwritten {
    /// Runs before each round, off the clock, and must have finished when it returns.
    fn reset(&mut self, _gpu: &Gpu) -> Result<()> {
        Ok(())
    }

    fn submit(&mut self, gpu: &Gpu) -> Result<()>;

    /// Ends the round. A loop that the host must drive goes on here.
    fn wait(&mut self, gpu: &Gpu) -> Result<()> {
        gpu.wait()
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>>;
}

/// The same steps each round, whose result is `outputs` laid end to end.
pub struct Fixed {
    pub levels: Vec<Vec<Step>>,
    pub outputs: Vec<wgpu::Buffer>,
}

impl Handwritten for Fixed {
    fn submit(&mut self, gpu: &Gpu) -> Result<()> {
        gpu.submit(&self.levels);
        Ok(())
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        gpu.read_all(&self.outputs)
    }
}

/// Makes a trial of `work`, which was built on `gpu`.
pub fn trial<'a>(gpu: Gpu, work: Box<dyn Handwritten + 'a>) -> Box<dyn Trial + 'a> {
    gpu.retire_command_pools();
    Box::new(Tuned { gpu, work })
}

struct Tuned<'a> {
    gpu: Gpu,
    work: Box<dyn Handwritten + 'a>,
}

impl Round for Tuned<'_> {
    type Pending = ();

    fn reset(&mut self) -> Result<()> {
        self.work.reset(&self.gpu)
    }

    fn submit(&mut self) -> Result<()> {
        self.work.submit(&self.gpu)
    }

    async fn wait(&mut self, (): ()) -> Result<()> {
        self.work.wait(&self.gpu)
    }

    fn output(&mut self) -> Result<Vec<u8>> {
        self.work.output(&self.gpu)
    }

    /// Tries each choice of style in turn, and keeps those that help.
    fn adjust(&mut self, runtime: &Runtime, budget: Duration) -> Result<()> {
        // A pass per level comes last, since it is what slows the command pools.
        const CHOICES: [fn(Style) -> Style; 4] = [
            |style| style,
            |style| Style { in_pieces: true, ..style },
            |style| Style { blocking: true, ..style },
            |style| Style { pass_per_level: true, ..style },
        ];
        let (mut best, mut best_us) = (Style::default(), f64::INFINITY);
        for choose in CHOICES {
            self.gpu.style = choose(best);
            let mut round_us = median(&self.sample(runtime, budget / 8)?.round_us);
            // The first round in a style also grows wgpu's pools, which shows unless it is long.
            if round_us < micros(budget) {
                round_us = round_us.min(median(&self.sample(runtime, budget / 8)?.round_us));
            }
            if round_us < best_us {
                (best, best_us) = (self.gpu.style, round_us);
            }
        }
        self.gpu.style = best;
        self.gpu.retire_command_pools();
        Ok(())
    }

    fn setup(&self) -> Setup {
        Setup {
            finalize_us: self.gpu.setup_us.get(),
            variant: Some(self.gpu.style.to_string()),
            ..Setup::default()
        }
    }
}
