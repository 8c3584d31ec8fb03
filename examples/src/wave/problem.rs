use std::f32::consts::TAU;

use rayon::prelude::*;

use crate::{Checker, Problem, Size, compare, noise};

const STEPS: u32 = 1000;
/// Time steps in one swing of the source.
const PERIOD: f32 = 24.0;

/// A square grid with a slow, round lens between a source and a probe.
#[derive(Debug)]
pub struct Medium {
    /// Cells along an edge.
    pub side: u32,
    /// The speed of waves in each cell, in cells a step.
    pub speed: Vec<f32>,
    /// The field at rest before the first step.
    pub initial: Vec<f32>,
    /// What the source adds at each step.
    pub signal: Vec<f32>,
    /// The source's cell.
    pub source: u32,
    /// The probe's cell.
    pub probe: u32,
}

/// What a simulation leaves.
#[derive(Debug)]
pub struct Recording {
    /// Every cell after the last step.
    pub field: Vec<f32>,
    /// The probe's cell after every step.
    pub trace: Vec<f32>,
}

impl Problem for Medium {
    type Output = Recording;

    fn generate(size: Size) -> Self {
        let side: u32 = size.pick(128, 2048);
        // Source, lens and probe sit within the distance that a wave covers in one run.
        let unit = side.min(640) / 8;
        let middle = side / 2;
        let speed = Vec::from_iter((0..side * side).map(|cell| {
            let (dx, dy) = ((cell % side).abs_diff(4 * unit), (cell / side).abs_diff(middle));
            if 2 * (dx * dx + dy * dy) < 3 * unit * unit { 0.4 } else { 0.6 }
        }));
        Self {
            side,
            initial: noise(&mut fastrand::Rng::with_seed(2), speed.len(), 0.01),
            speed,
            signal: (0..STEPS).map(|time| (TAU * time as f32 / PERIOD).sin()).collect(),
            source: middle * side + unit,
            probe: middle * side + 6 * unit,
        }
    }

    fn checker(&self, _runs: u32) -> Checker<Recording> {
        let expected = self.simulate();
        let close = |a: &f32, b: &f32| (a - b).abs() <= 5e-4;
        Box::new(move |actual| {
            compare("field", &actual.field, &expected.field, close)?;
            compare("trace", &actual.trace, &expected.trace, close)
        })
    }
}

impl Medium {
    fn simulate(&self) -> Recording {
        let (mut current, mut field) = (self.initial.clone(), self.initial.clone());
        let mut trace = Vec::new();
        for push in &self.signal {
            self.propagate(&current, &mut field);
            self.absorb(&current, &mut field);
            field[self.source as usize] += push;
            std::mem::swap(&mut current, &mut field);
            trace.push(current[self.probe as usize]);
        }
        Recording { field: current, trace }
    }

    fn propagate(&self, current: &[f32], field: &mut [f32]) {
        let side = self.side as usize;
        let inner_rows = field[side..side * (side - 1)].par_chunks_mut(side).with_min_len(32);
        inner_rows.enumerate().for_each(|(y, next)| {
            let [above, row, below] = [0, 1, 2].map(|dy| &current[(y + dy) * side..][..side]);
            let speed = &self.speed[(y + 1) * side..][..side];
            for x in 1..side - 1 {
                let curvature = row[x - 1] + row[x + 1] + above[x] + below[x] - 4.0 * row[x];
                next[x] = 2.0 * row[x] - next[x] + speed[x] * speed[x] * curvature;
            }
        });
    }

    fn absorb(&self, current: &[f32], field: &mut [f32]) {
        let side = self.side as usize;
        for along in 1..side - 1 {
            for (edge, inner) in [(0, 1), (side - 1, side - 2)] {
                let in_row = (edge * side + along, inner * side + along);
                let in_column = (along * side + edge, along * side + inner);
                for (edge, inner) in [in_row, in_column] {
                    let mur = (self.speed[edge] - 1.0) / (self.speed[edge] + 1.0);
                    field[edge] = current[inner] + mur * (field[inner] - current[edge]);
                }
            }
        }
    }
}
