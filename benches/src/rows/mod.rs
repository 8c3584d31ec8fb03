//! Every row, in the order of the table.

mod bandwidth;
mod eager;
mod finalize;
mod frame;
mod host_task;
mod idle;
mod looping;
mod replayed;
mod shape;
mod transfer;
mod update;

use crate::pipelines;
use crate::row::Row;
use crate::systems::System;
use bandwidth::Bandwidth;
use eager::Eager;
use finalize::Finalize;
use frame::Frame;
use host_task::HostStep;
use idle::Idle;
use looping::Loop;
use replayed::{Replayed, SharedPair};
use shape::{CELLS, Shape};
use transfer::Transfer;
use update::{Swapped, Valued};

const WORDS_IN_256_MIB: usize = 64 << 20;
/// Left out of the slowest rows, none of which is about what the optimiser gains.
const UNOPTIMIZED: &[System] = &[System::VulkanUnoptimized, System::WgpuUnoptimized];
/// Left out of the baselines of rows that they have no form of.
const WGPU_RIVALS: &[System] = &[System::HandwrittenWgpu, System::Cubecl];

pub fn all() -> Vec<Row> {
    let shapes = [
        Row::new("pair", || Replayed::once(Shape::chain(2))).also_shared(),
        Row::new("pair-x1000", || Replayed::batch(Shape::chain(2), 1000)),
        Row::new("chain-100", || Replayed::once(Shape::chain(100))),
        Row::new("chain-1000", || Replayed::once(Shape::chain(1000))).also_shared(),
        Row::new("chain-mixed", || Replayed::once(Shape::mixed(200))),
        Row::new("wide-1000", || Replayed::once(Shape::layers(1000, 1))).also_shared(),
        Row::new("layers-32x32", || Replayed::once(Shape::layers(32, 32))).also_shared(),
        Row::new("stencil-small", || Replayed::once(Shape::stencil(CELLS, 1000))).also_shared(),
        Row::new("stencil-large", || Replayed::once(Shape::stencil(131_072, 1000))).large(),
        Row::new("loop", || Loop::new(1000, 100_000)),
        Row::new("bandwidth", || Bandwidth::new(WORDS_IN_256_MIB)).without(UNOPTIMIZED).large(),
    ];
    let features = [
        Row::new("param-2", || Valued::changing(2)),
        Row::new("param-2-base", || Valued::steady(2)),
        Row::new("param-1000", || Valued::changing(1000)),
        Row::new("param-1000-base", || Valued::steady(1000)),
        Row::new("swap-2", || Swapped::new(2)),
        Row::new("swap-2-base", || Replayed::once(Shape::stencil(CELLS, 2))).without(WGPU_RIVALS),
        Row::new("swap-1000", || Swapped::new(1000)),
        Row::new("swap-1000-base", || Replayed::once(Shape::stencil(CELLS, 1000)))
            .without(WGPU_RIVALS),
        Row::new("frame", Frame::new),
        Row::new("transfer", || Transfer::new(WORDS_IN_256_MIB)).without(UNOPTIMIZED).large(),
        Row::new("eager", Eager::new),
        Row::new("pair-shared-buffer", SharedPair::new).also_shared(),
        Row::new("host-task", HostStep::new),
        Row::new("host-task-base", || Replayed::once(Shape::chain(2))).without(WGPU_RIVALS),
        Row::new("while-10", || Loop::new(10, 100_000)),
        Row::new("while-10-cap-100", || Loop::new(10, 100)),
        Row::new("finalize-1000", || Finalize::new(1000)),
        Row::new("finalize-100k", || Finalize::new(100_000)).without(UNOPTIMIZED).large(),
        Row::new("idle-wait", Idle::new).without(UNOPTIMIZED),
        Row::new("heap", || Replayed::once(Shape::chain(2)))
            .watching_heap()
            .without(&[System::CudaGraphs, System::Cubecl]),
    ];
    shapes.into_iter().chain(pipelines::rows()).chain(features).collect()
}

fn random_words(seed: u64, len: usize) -> Vec<u32> {
    let mut words = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(bytemuck::cast_slice_mut(&mut words));
    words
}
