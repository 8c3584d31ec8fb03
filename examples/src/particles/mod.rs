//! A fountain in a box. Only the device knows how many particles there are, so it sizes the
//! launches itself.

mod problem;

use command_graph::{Buffer, CommandGraph, Device, Outcome, Repeat, Result, Shader};
pub use problem::{Fountain, Particle};

use crate::Pipeline;

/// The kernels.
pub const WGSL: &str = include_str!("kernels.wgsl");
/// Substeps in one frame.
pub const SUBSTEPS: u32 = 10;

/// One run advances the particles by a frame.
#[derive(Debug)]
pub struct Particles {
    particles: Buffer<Particle>,
    survivors: Buffer<u32>,
}

impl Pipeline for Particles {
    type Problem = Fountain;

    #[rustfmt::skip] // One step a line.
    fn record(device: &Device, graph: &mut CommandGraph, fountain: &Fountain) -> Result<Self> {
        let particles = device.buffer_from(&fountain.slots)?;
        let moved = device.buffer::<Particle>(particles.len())?;
        let survivors = device.buffer_from(&[fountain.alive])?;
        let next_id = device.buffer_from(&[fountain.alive])?;
        let population = device.buffer::<u32>(1)?;
        let groups = device.buffer::<u32>(3)?;
        let shader = Shader::wgsl(WGSL)?.bind("particles", &particles).bind("moved", &moved)
            .bind("survivors", &survivors).bind("next_id", &next_id).bind("population", &population);

        let mut substep = CommandGraph::new(device);
        substep.add(shader.kernel("emit")?.over(fountain.births))?;
        substep.add(shader.kernel("take_census")?.over(1).arg("births", fountain.births).bind("groups", &groups))?;
        substep.add(shader.kernel("integrate")?.indirect(&groups))?;
        substep.add(shader.kernel("collide")?.indirect(&groups))?;
        substep.add(shader.kernel("compact")?.indirect(&groups).bind("kept", &survivors))?;

        graph.add(Repeat::new(SUBSTEPS, &substep))?;
        Ok(Self { particles, survivors })
    }

    async fn output(&self, _: &Outcome) -> Result<Vec<Particle>> {
        let alive = self.survivors.read().await?[0] as usize;
        self.particles.slice(0..alive)?.read().await
    }
}
