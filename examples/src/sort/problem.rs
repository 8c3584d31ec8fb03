use rayon::prelude::*;

use crate::{Checker, Problem, Size, compare};

/// Keys, each with the value at the same index.
#[derive(Debug)]
pub struct Pairs {
    /// What the pairs are sorted by.
    pub keys: Vec<u32>,
    /// What travels with each key.
    pub values: Vec<u32>,
}

impl Problem for Pairs {
    type Output = Self;

    fn generate(size: Size) -> Self {
        let len = size.pick(16 << 10, 16 << 20);
        let mut rng = fastrand::Rng::with_seed(3);
        Self { keys: (0..len).map(|_| rng.u32(..)).collect(), values: (0..len).collect() }
    }

    fn checker(&self, _runs: u32) -> Checker<Self> {
        let mut pairs = Vec::from_iter(self.keys.iter().copied().zip(self.values.iter().copied()));
        pairs.par_sort_by_key(|&(key, _)| key);
        let (keys, values): (Vec<u32>, Vec<u32>) = pairs.into_iter().unzip();
        Box::new(move |actual| {
            compare("keys", &actual.keys, &keys, u32::eq)?;
            compare("values", &actual.values, &values, u32::eq)
        })
    }
}
