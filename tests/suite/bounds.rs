//! A kernel that indexes out of range never touches a neighbour, however memory is pooled.

use command_graph::{Buffer, CommandGraph, Kernel, Shader};

use crate::harness::{TestResult, assert_each, assert_holds, launch, on_every_device, run};

/// Near misses, and indices that wrap round when they are scaled to bytes or added to a base.
const STRAYS: &str = "
    @group(0) @binding(0) var<storage, read_write> own: array<u32>;
    @group(0) @binding(1) var<storage, read_write> cells: array<atomic<u32>>;
    @group(0) @binding(2) var<storage, read_write> seen: array<u32>;
    struct Tailed { head: u32, tail: array<vec2u> }
    @group(0) @binding(3) var<storage, read_write> tailed: Tailed;

    fn stray(lane: u32, len: u32) -> u32 {
        let step = lane / 4u;
        return array(len + step, 0xFFFFFFFFu - step, 0x40000000u + step, 0x80000000u - step)[lane % 4u];
    }
    @compute @workgroup_size(64) fn store(@builtin(global_invocation_id) id: vec3u) {
        own[stray(id.x, arrayLength(&own))] = 0xBADu;
    }
    @compute @workgroup_size(64) fn store_signed(@builtin(global_invocation_id) id: vec3u) {
        own[-1 - i32(id.x)] = 0xBADu;
    }
    @compute @workgroup_size(64) fn bump(@builtin(global_invocation_id) id: vec3u) {
        atomicAdd(&cells[stray(id.x, arrayLength(&cells))], 1u);
    }
    @compute @workgroup_size(64) fn store_in_tail(@builtin(global_invocation_id) id: vec3u) {
        tailed.tail[stray(id.x, arrayLength(&tailed.tail))].y = 0xBADu;
    }
    @compute @workgroup_size(64) fn load(@builtin(global_invocation_id) id: vec3u) {
        seen[id.x] = own[stray(id.x, arrayLength(&own))];
    }
    @compute @workgroup_size(1) fn measure() {
        seen[0] = arrayLength(&own);
        seen[1] = arrayLength(&tailed.tail);
    }";

const OWN: u32 = 7;
const NEIGHBOUR: u32 = 0x600D;

fn stray_writers(shader: &Shader, own: &Buffer<u32>) -> TestResult<Vec<Kernel>> {
    [("store", "own"), ("store_signed", "own"), ("bump", "cells"), ("store_in_tail", "tailed")]
        .into_iter()
        .map(|(entry, variable)| {
            let kernel = shader.kernel(entry)?.range(1024, 64);
            Ok(kernel.bind(variable, &own.cast::<u8>()?))
        })
        .collect()
}

#[test]
fn stray_accesses_stay_inside_a_slice() {
    on_every_device(|device| {
        let shader = Shader::wgsl(STRAYS)?;
        // A struct with a runtime-sized tail can start only where a descriptor can.
        for (range, writers) in [(64..128, 4), (64..74, 4), (6..16, 3)] {
            let contents =
                Vec::from_iter((0..512).map(|i| if range.contains(&i) { OWN } else { NEIGHBOUR }));
            let (whole, seen) = (device.buffer_from(&contents)?, device.buffer::<u32>(1024)?);
            let own = whole.slice(range)?;
            for writer in stray_writers(&shader, &own)?.into_iter().take(writers) {
                launch(device, writer, 1)?;
                assert_holds(&whole, &contents);
            }
            launch(
                device,
                shader.kernel("load")?.range(1024, 64).bind("own", &own).bind("seen", &seen),
                1,
            )?;
            assert_each(&seen, |_| OWN);
        }
        Ok(())
    });
}

#[test]
fn stray_writes_stay_out_of_other_small_buffers_and_transients() {
    on_every_device(|device| {
        let shader = Shader::wgsl(STRAYS)?;
        let mut graph = CommandGraph::new(device);
        let mut buffers = Vec::new();
        // Like nodes side by side, which an optimiser may serve with one dispatch.
        for _ in 0..6 {
            let (kept, transient) = (device.buffer_from(&[OWN; 10])?, graph.transient::<u32>(10)?);
            for writer in
                [stray_writers(&shader, &kept)?, stray_writers(&shader, &transient)?].concat()
            {
                graph.add(writer)?;
            }
            buffers.push((kept, transient));
        }
        for (kept, transient) in &buffers {
            graph.add(crate::ops::add_scaled(kept, 1, transient))?;
        }
        run(&graph, 2)?;
        buffers.iter().for_each(|(kept, _)| assert_each(kept, |_| OWN));
        Ok(())
    });
}

#[test]
fn array_length_is_that_of_the_slice() {
    on_every_device(|device| {
        let (whole, seen) = (device.buffer::<u32>(512)?, device.buffer::<u32>(2)?);
        let kernel = Shader::wgsl(STRAYS)?.kernel("measure")?.range(1, 1).bind("seen", &seen);
        launch(
            device,
            kernel
                .bind("own", &whole.slice(3..40)?)
                .bind("tailed", &whole.slice(64..76)?.cast::<u8>()?),
            1,
        )?;
        assert_holds(&seen, &[37, 5]);
        Ok(())
    });
}

#[test]
fn a_compare_exchange_loop_ends_out_of_range() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "@group(0) @binding(0) var<storage, read_write> cells: array<atomic<u32>>;
             @group(0) @binding(1) var<storage, read_write> tries: array<u32>;
             @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
                 let cell = &cells[id.x + 1u];
                 while tries[id.x] < 100u {
                     tries[id.x]++;
                     let old = atomicLoad(cell);
                     if atomicCompareExchangeWeak(cell, old, old + 1u).old_value == old { break; }
                 }
             }",
        )?;
        let (cells, tries) = (device.buffer_from(&[OWN])?, device.buffer::<u32>(8)?);
        let kernel = shader.kernel("main")?.over(8).bind("cells", &cells).bind("tries", &tries);
        launch(device, kernel, 1)?;
        assert_holds(&cells, &[OWN]);
        assert_each(&tries, |_| 1);
        Ok(())
    });
}
