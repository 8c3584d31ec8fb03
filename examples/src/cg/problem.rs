use anyhow::ensure;
use sprs::{CsMatI, TriMatI};

use super::TOLERANCE;
use crate::{Checker, Problem, Size, noise};

/// `A x = b`, with `A` symmetric, positive definite and in compressed sparse rows.
#[derive(Clone, Debug)]
pub struct LinearSystem {
    /// Where each row begins in `columns` and `values`, and where the last one ends.
    pub row_starts: Vec<u32>,
    /// The column of each stored entry.
    pub columns: Vec<u32>,
    /// The value of each stored entry.
    pub values: Vec<f32>,
    /// The right-hand side.
    pub b: Vec<f32>,
}

/// What the solver found.
#[derive(Debug)]
pub struct Solution {
    /// The unknowns.
    pub x: Vec<f32>,
    /// The iterations it took.
    pub passes: u64,
}

impl LinearSystem {
    /// The system whose solution is a seeded random vector.
    pub(super) fn with_matrix(matrix: CsMatI<f32, u32>) -> Self {
        let solution = noise(&mut fastrand::Rng::with_seed(1), matrix.rows(), 1.0);
        let (row_starts, columns, values) = matrix.into_raw_storage();
        let mut system = Self { row_starts, columns, values, b: Vec::new() };
        system.b = system.times(&solution).map(|sum| sum as f32).collect();
        system
    }

    /// `|b - A x| / |b|`, in double precision.
    pub fn relative_residual(&self, x: &[f32]) -> f64 {
        let b = || self.b.iter().copied().map(f64::from);
        let residual: f64 = b().zip(self.times(x)).map(|(b, ax)| (b - ax).powi(2)).sum();
        (residual / b().map(|b| b * b).sum::<f64>()).sqrt()
    }

    fn times(&self, x: &[f32]) -> impl Iterator<Item = f64> {
        let term = |k: u32| {
            f64::from(self.values[k as usize]) * f64::from(x[self.columns[k as usize] as usize])
        };
        self.row_starts.windows(2).map(move |row| (row[0]..row[1]).map(term).sum())
    }
}

impl Problem for LinearSystem {
    type Output = Solution;

    /// The five-point Poisson matrix of a square grid.
    fn generate(size: Size) -> Self {
        let side = size.pick(64, 1024);
        let cells = side * side;
        let mut matrix = TriMatI::<f32, u32>::new((cells, cells));
        for cell in 0..cells {
            matrix.add_triplet(cell, cell, 4.0);
            let left = (cell % side > 0).then(|| cell - 1);
            for neighbour in [left, cell.checked_sub(side)].into_iter().flatten() {
                matrix.add_triplet(cell, neighbour, -1.0);
                matrix.add_triplet(neighbour, cell, -1.0);
            }
        }
        Self::with_matrix(matrix.to_csr())
    }

    fn checker(&self, _runs: u32) -> Checker<Solution> {
        let system = self.clone();
        Box::new(move |Solution { x, passes }| {
            ensure!(
                x.len() == system.b.len(),
                "x has {} elements, not {}",
                x.len(),
                system.b.len()
            );
            let residual = system.relative_residual(x);
            // In single precision the solver's running residual drifts a little from the true one.
            ensure!(
                residual <= 2.0 * f64::from(TOLERANCE),
                "the residual is {residual:.1e} after {passes} passes, not under {TOLERANCE:e}; \
                 the matrix must be positive definite and fit for single precision"
            );
            Ok(())
        })
    }
}
