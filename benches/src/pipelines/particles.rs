use anyhow::Result;
use bytemuck::{bytes_of, cast_slice};
use command_graph_examples::particles::{Fountain, Particle, Particles, SUBSTEPS, WGSL};

use super::{Packed, Twins, covering};
use crate::systems::handwritten::{Fixed, Gpu, Handwritten, Module};
use crate::systems::peer::Job;

impl Twins for Particles {
    #[rustfmt::skip] // One step a line.
    fn handwritten(fountain: &Fountain, gpu: &Gpu) -> Result<Box<dyn Handwritten>> {
        let [emit, take_census, integrate, collide, compact] = Module::new(gpu, WGSL, &["births"])?
            .kernels(gpu, ["emit", "take_census", "integrate", "collide", "compact"])?;
        let [particles, moved] = [(); 2].map(|()| gpu.buffer_from(&fountain.slots));
        let [survivors, population, next_id] = [(); 3].map(|()| gpu.buffer_from(&[fountain.alive]));
        let groups = gpu.buffer::<u32>(3);
        let state = [
            ("particles", &particles), ("moved", &moved), ("survivors", &survivors), ("kept", &survivors),
            ("population", &population), ("next_id", &next_id), ("groups", &groups),
        ];
        let substep = [
            emit.bind(gpu, &state)?.groups(covering(fountain.births, 32)),
            take_census.bind(gpu, &state)?.immediate(fountain.births).groups([1; 3]),
            integrate.bind(gpu, &state)?.indirect(&groups),
            collide.bind(gpu, &state)?.indirect(&groups),
            compact.bind(gpu, &state)?.indirect(&groups),
        ];
        let levels = (0..SUBSTEPS).flat_map(|_| substep.clone()).map(|step| vec![step]).collect();
        Ok(Box::new(Fixed { levels, outputs: vec![survivors, particles] }))
    }

    fn cuda(fountain: &Fountain) -> Job<'_> {
        Job::new("particles")
            .array("slots", &fountain.slots)
            .value("alive", fountain.alive)
            .value("births", fountain.births)
            .value("substeps", SUBSTEPS)
    }

    fn pack(particles: Vec<Particle>) -> Vec<u8> {
        [bytes_of(&(particles.len() as u32)), cast_slice(&particles)].concat()
    }

    fn unpack(_: &Fountain, packed: &mut Packed<'_>) -> Result<Vec<Particle>> {
        let alive = packed.take::<u32>(1)?[0];
        packed.take(alive as usize)
    }
}
