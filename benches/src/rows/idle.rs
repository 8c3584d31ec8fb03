//! A graph that takes about a second, to show how much CPU time waiting for it takes.

use anyhow::Result;
use command_graph::{Buffer, CommandGraph, Device, Executable, Outcome, Param, Shader};

use super::random_words;
use super::shape::{CELLS, LANES};
use crate::check;
use crate::row::Workload;
use crate::systems::ours::{self, Replay};
use crate::systems::peer::Job;
use crate::trial::{Trial, timed};

/// Enough that no kernel's loop nears the 65,535 turns at which old lavapipe ends it.
const NODES: u32 = 200;
/// Turns of each kernel's loop: few while the CPU must follow, more to gauge the device's speed.
const CHECKED_TURNS: u32 = 16;
const GAUGING_TURNS: u32 = 4000;

pub struct Idle {
    input: Vec<u32>,
}

impl Idle {
    pub fn new() -> Self {
        Self { input: random_words(5, CELLS) }
    }
}

impl Workload for Idle {
    fn check(&self, output: &[u8]) -> Result<()> {
        let turn = |x: u32, _| (x ^ (x >> 15)).wrapping_mul(747_796_405).wrapping_add(1);
        let expected = self.input.iter().map(|&x| (0..NODES * CHECKED_TURNS).fold(x, turn));
        check::exact(&Vec::from_iter(expected), output)
    }

    fn ours(&self, device: &Device) -> Result<Option<Box<dyn Trial + '_>>> {
        let (data, turns) = (device.buffer_from(&self.input)?, Param::new(CHECKED_TURNS));
        let churn = Shader::wgsl(include_str!("idle.wgsl"))?
            .kernel("churn")?
            .range(CELLS as u32, LANES)
            .bind("data", &data)
            .param("turns", &turns);
        let mut graph = CommandGraph::new(device);
        for _ in 0..NODES {
            graph.add(churn.clone())?;
        }
        ours::replay(&graph, Stretched { buffers: [data], turns })
    }

    fn cuda(&self) -> Option<Job<'_>> {
        let job = Job::new("idle").array("input", &self.input).value("nodes", NODES);
        Some(job.value("checked_turns", CHECKED_TURNS).value("gauging_turns", GAUGING_TURNS))
    }
}

struct Stretched {
    buffers: [Buffer<u32>; 1],
    turns: Param<u32>,
}

impl Replay for Stretched {
    fn output(&self, _: &Outcome) -> Result<Vec<u8>> {
        ours::read_all(&self.buffers)
    }

    fn adjust(&mut self, graph: &Executable) -> Result<()> {
        graph.set(&self.turns, GAUGING_TURNS)?;
        let (outcome, micros) = timed(|| graph.submit().wait());
        outcome?;
        Ok(graph.set(&self.turns, (f64::from(GAUGING_TURNS) * 1e6 / micros) as u32)?)
    }
}
