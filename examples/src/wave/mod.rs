//! The 2-D wave equation with a source, an absorbing edge and a probe: four kernels a time step.

mod problem;

use command_graph::{Buffer, BufferCopy, CommandGraph, Device, Outcome, Result, Shader};
pub use problem::{Medium, Recording};

use crate::Pipeline;

/// The kernels.
pub const WGSL: &str = include_str!("kernels.wgsl");

/// One run simulates every time step, starting from the initial field.
#[derive(Debug)]
pub struct Wave {
    field: Buffer<f32>,
    trace: Buffer<f32>,
}

impl Pipeline for Wave {
    type Problem = Medium;

    #[rustfmt::skip] // One step a line.
    fn record(device: &Device, graph: &mut CommandGraph, medium: &Medium) -> Result<Self> {
        let side = medium.side;
        let speed = device.buffer_from(&medium.speed)?;
        let initial = device.buffer_from(&medium.initial)?;
        let signal = device.buffer_from(&medium.signal)?;
        let trace = device.buffer::<f32>(signal.len())?;
        let mut current = device.buffer::<f32>(initial.len())?;
        let mut field = device.buffer::<f32>(initial.len())?;
        let shader = Shader::wgsl(WGSL)?.arg("side", side).bind("speed", &speed).bind("signal", &signal).bind("trace", &trace);

        graph.add(BufferCopy::new(&initial, &current))?;
        graph.add(BufferCopy::new(&initial, &field))?;
        for time in 0..signal.len() as u32 {
            let step = shader.clone().arg("time", time).bind("current", &current).bind("field", &field);
            graph.add(step.kernel("propagate")?.over([side, side]))?;
            graph.add(step.kernel("absorb")?.over([side, 4]))?;
            graph.add(step.kernel("inject")?.over(1).arg("cell", medium.source))?;
            graph.add(step.kernel("probe")?.over(1).arg("cell", medium.probe).bind("current", &field))?;
            std::mem::swap(&mut current, &mut field);
        }
        Ok(Self { field: current, trace })
    }

    async fn output(&self, _: &Outcome) -> Result<Recording> {
        Ok(Recording { field: self.field.read().await?, trace: self.trace.read().await? })
    }
}
