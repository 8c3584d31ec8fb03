use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::SUBSTEPS;
use crate::{Checker, Problem, Size, compare};

// Every factor here and in `Particle::born` is a power of two, so products are exact. A device that
// fuses multiplies and adds then rounds as the CPU does, and both agree on who hits a wall.
const TIME_STEP: f32 = 1.0 / 64.0;
const GRAVITY: f32 = 2.0;
const BOUNCE: f32 = 0.5;
const LONGEST_LIFE: u32 = 128;

/// A point in the unit square, with y upwards.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Particle {
    /// Where it is.
    pub position: [f32; 2],
    /// How far it goes in a second.
    pub velocity: [f32; 2],
    /// Its number in order of birth.
    pub id: u32,
    /// Substeps left.
    pub life: u32,
}

/// A fountain that has been playing for a while, so that births and deaths balance.
#[derive(Debug)]
pub struct Fountain {
    /// Room for as many particles as can ever be alive; the living come first.
    pub slots: Vec<Particle>,
    /// How many are alive at the start. Their ids count from zero.
    pub alive: u32,
    /// How many are born in each substep.
    pub births: u32,
}

impl Particle {
    fn born(id: u32) -> Self {
        let [across, up, life] = [0, 1, 2].map(|draw| hash(id.wrapping_mul(3).wrapping_add(draw)));
        let half = |bits: u32| (bits >> 8) as f32 / (1 << 25) as f32;
        Self {
            position: [0.125, 0.0],
            velocity: [0.25 + half(across), 1.375 + half(up)],
            id,
            life: LONGEST_LIFE - 31 + (life >> 27),
        }
    }

    /// The particle some substeps on, if it lives that long.
    fn aged(mut self, substeps: u32) -> Option<Self> {
        self.life = self.life.checked_sub(substeps).filter(|&life| life > 0)?;
        for _ in 0..substeps {
            self.velocity[1] -= GRAVITY * TIME_STEP;
            for (position, velocity) in self.position.iter_mut().zip(&mut self.velocity) {
                *position += *velocity * TIME_STEP;
                if !(0.0..=1.0).contains(position) {
                    *position = 2.0 * position.clamp(0.0, 1.0) - *position;
                    *velocity *= -BOUNCE;
                }
            }
        }
        Some(self)
    }
}

fn hash(seed: u32) -> u32 {
    let mixed = (seed ^ (seed >> 16)).wrapping_mul(0x9e37_79b1);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// Who is left of those born during `substeps`, with ids from `first_id` on.
fn newcomers(first_id: u32, births: u32, substeps: u32) -> impl ParallelIterator<Item = Particle> {
    let recent = (substeps.saturating_sub(LONGEST_LIFE)..substeps).into_par_iter();
    recent.flat_map_iter(move |substep| {
        let first_id = first_id.wrapping_add(substep.wrapping_mul(births));
        (0..births)
            .filter_map(move |n| Particle::born(first_id.wrapping_add(n)).aged(substeps - substep))
    })
}

impl Problem for Fountain {
    type Output = Vec<Particle>;

    fn generate(size: Size) -> Self {
        let capacity = size.pick(4 << 10, 4 << 20);
        let births = capacity / LONGEST_LIFE;
        let mut slots: Vec<_> = newcomers(1 << 30, births, LONGEST_LIFE).collect();
        slots.iter_mut().zip(0..).for_each(|(particle, id)| particle.id = id);
        let alive = slots.len() as u32;
        slots.resize(capacity as usize, Particle::zeroed());
        Self { slots, alive, births }
    }

    fn checker(&self, runs: u32) -> Checker<Vec<Particle>> {
        let substeps = runs * SUBSTEPS;
        let elders = self.slots.par_iter().filter_map(|particle| particle.aged(substeps));
        let expected = by_id(elders.chain(newcomers(self.alive, self.births, substeps)).collect());
        // Compaction leaves the particles in any order.
        Box::new(move |actual| {
            compare("particles", &by_id(actual.clone()), &expected, Particle::eq)
        })
    }
}

fn by_id(mut particles: Vec<Particle>) -> Vec<Particle> {
    particles.par_sort_unstable_by_key(|particle| particle.id);
    particles
}
