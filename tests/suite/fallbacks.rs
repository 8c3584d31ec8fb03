//! Devices that have less than this one: the paths that phones and older drivers take.

use std::sync::Arc;

use command_graph::{CommandGraph, Device, ErrorKind, Feature, Fill, Shader};
use command_graph_core::target::{Capabilities, Target};

use crate::harness::{TestResult, assert_each, launch, on_every_device, refused_at, run, stand_in};
use crate::ops::{add_index, sum, zeros};
use crate::random::try_seeds;

fn weakened(like: &Device, weaken: fn(&mut Target)) -> TestResult<Device> {
    Ok(stand_in::open(like, move |info| weaken(Arc::make_mut(&mut info.target)))?.0)
}

/// Runs some of the random graphs on a device that `weaken` has been at.
fn random_graphs_on(weaken: fn(&mut Target)) {
    on_every_device(move |like| try_seeds(&weakened(like, weaken)?, 10));
}

#[test]
fn with_no_immediates_and_an_alignment_of_256() {
    random_graphs_on(|target| (target.immediate_words, target.binding_alignment) = (0, 256));
}

#[test]
fn with_four_bindings_two_immediate_words_and_no_pooling() {
    random_graphs_on(|target| {
        (target.limits.bindings, target.immediate_words, target.pools_memory) = (4, 2, false);
    });
}

#[test]
fn with_the_least_groups_and_local_memory_of_webgpu_and_no_optional_features() {
    random_graphs_on(|target| {
        let limits = &mut target.limits;
        (limits.group_size, limits.group_invocations) = ([256, 256, 64], 256);
        (limits.local_memory, limits.subgroup_sizes) = (16 << 10, None);
        target.capabilities = Capabilities::empty();
    });
}

#[test]
fn launches_are_split_where_groups_and_bindings_are_small() {
    on_every_device(|like| {
        let device = weakened(like, |target| {
            (target.limits.groups, target.limits.binding_bytes) = ([3; 3], 1 << 14);
            (target.limits.group_size, target.limits.group_invocations) = ([128, 128, 64], 128);
        })?;
        let (large, [a, b, c]) = (device.buffer::<i32>(30_001)?, zeros(&device));
        let mut graph = CommandGraph::new(&device);
        graph.add(Fill::new(&large, 7))?;
        graph.add(add_index(&a, 1))?;
        graph.add(add_index(&b, 2))?;
        graph.add(sum(&c, &a, &b))?;
        refused_at(graph.add(add_index(&large, 1).label("wide")), "wide", &["16384"]);
        run(&graph, 2)?;
        assert_each(&large, |_| 7);
        assert_each(&c, |i| 6 * i);
        Ok(())
    });
}

#[test]
fn what_a_weak_device_cannot_run_is_refused_by_name() {
    on_every_device(|like| {
        let device = weakened(like, |target| {
            (target.capabilities, target.limits.bindings) = (Capabilities::empty(), 2);
        })?;
        assert!(!device.supports(Feature::I64));
        let shader = Shader::wgsl(
            "@group(0) @binding(0) var<storage, read_write> y: array<i32>;
             @compute @workgroup_size(1) fn wide() { y[0] = i32(i64(y[1]) >> 1u); }",
        )?;
        let ([a, b, c], mut graph) = (zeros(&device), CommandGraph::new(&device));
        let wide = shader.kernel("wide")?.over(1).bind("y", &a);
        assert_eq!(refused_at(graph.add(wide), "wide", &[]).kind(), ErrorKind::Unsupported);
        let error = launch(&device, sum(&c, &a, &b), 1).expect_err("three buffers are too many");
        assert!(error.to_string().contains("at most 2"), "{error}");
        Ok(())
    });
}
