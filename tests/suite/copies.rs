//! Copy and fill nodes.

use std::fmt::Debug;

use command_graph::bytemuck::Pod;
use command_graph::{BufferCopy, CommandGraph, Device, Fill, f16};

use crate::harness::{TestResult, assert_each, assert_holds, on_every_device, run};
use crate::ops::{abc, add, ramp, zeros};

#[test]
fn copies_between_kernels() {
    on_every_device(|device| {
        let [a, b, c] = abc(device)?;
        let mut graph = CommandGraph::new(device);
        graph.add(BufferCopy::new(&b, &a))?;
        graph.add(add(&a, 7))?;
        graph.add(add(&b, 7))?;
        graph.add(BufferCopy::new(&a, &b))?;
        graph.add(add(&b, 7))?;
        graph.add(BufferCopy::new(&b, &c))?;
        run(&graph, 5)?;
        assert_each(&a, |i| i + 73);
        assert_each(&b, |i| i + 80);
        assert_each(&c, |i| i + 80);
        Ok(())
    });
}

#[test]
fn byte_copies_at_every_alignment() {
    on_every_device(|device| {
        let bytes = Vec::from_iter(1..=64u8);
        let (src, dst) = (device.buffer_from(&bytes)?, device.buffer_from(&[0xEEu8; 1024])?);
        let mut expected = [0xEE; 1024];
        let mut graph = CommandGraph::new(device);
        // Laid end to end, so that neighbours share words and must not undo each other.
        let mut to = 1;
        for from in 0..4 {
            for len in [1, 2, 3, 4, 5, 8, 11, 33] {
                graph.add(BufferCopy::new(
                    &src.slice(from..from + len)?,
                    &dst.slice(to..to + len)?,
                ))?;
                expected[to..to + len].copy_from_slice(&bytes[from..from + len]);
                to += len;
            }
        }
        run(&graph, 1)?;
        assert_holds(&dst, &expected);
        Ok(())
    });
}

#[test]
fn a_copy_within_one_buffer() {
    on_every_device(|device| {
        let x = ramp(device, 0)?;
        let mut graph = CommandGraph::new(device);
        graph.add(BufferCopy::new(&x.slice(3..103)?, &x.slice(103..203)?))?;
        run(&graph, 1)?;
        assert_each(&x, |i| if (103..203).contains(&i) { i - 100 } else { i });
        Ok(())
    });
}

fn strided_copy<T: Pod + From<u8> + PartialEq + Debug + Send + Sync>(
    device: &Device,
    depth: usize,
) -> TestResult {
    let source = Vec::from_iter((1..=250).map(T::from));
    let mut expected = [T::from(255); 200];
    let (src, dst) = (device.buffer_from(&source)?, device.buffer_from(&expected)?);
    let copy = BufferCopy::new(&src.slice(2..250)?, &dst.slice(1..200)?);
    let mut graph = CommandGraph::new(device);
    graph.add(if depth == 1 {
        copy.region_2d([5, 3], 11, 7)
    } else {
        copy.region_3d([5, 3, depth], [11, 50], [7, 29])
    })?;
    run(&graph, 1)?;
    for (plane, row) in (0..depth).flat_map(|plane| (0..3).map(move |row| (plane, row))) {
        expected[1 + 29 * plane + 7 * row..][..5]
            .copy_from_slice(&source[2 + 50 * plane + 11 * row..][..5]);
    }
    assert_holds(&dst, &expected);
    Ok(())
}

#[test]
fn strided_copies_leave_the_gaps_alone() {
    on_every_device(|device| {
        for depth in [1, 4] {
            strided_copy::<u32>(device, depth)?;
            strided_copy::<u64>(device, depth)?;
            strided_copy::<u16>(device, depth)?;
            strided_copy::<u8>(device, depth)?;
        }
        Ok(())
    });
}

fn fill<T: Pod + PartialEq + Debug + Send + Sync>(device: &Device, pattern: T) -> TestResult {
    let mut sentinel = T::zeroed();
    bytemuck::bytes_of_mut(&mut sentinel).fill(0x5A);
    for (start, len) in [(0, 10), (1, 10), (3, 10), (2, 1), (5, 0), (7, 1001)] {
        let mut expected = vec![sentinel; start + len + 5];
        let buffer = device.buffer_from(&expected)?;
        let mut graph = CommandGraph::new(device);
        graph.add(Fill::new(&buffer.slice(start..start + len)?, pattern))?;
        run(&graph, 1)?;
        expected[start..start + len].fill(pattern);
        assert_holds(&buffer, &expected);
    }
    Ok(())
}

#[test]
fn fills_write_their_pattern_and_no_byte_beyond() {
    on_every_device(|device| {
        fill(device, 3.25f32)?;
        fill(device, 0x0123_4567_89AB_CDEFu64)?;
        fill(device, 0xDEAD_BEEFu32)?;
        fill(device, 0u32)?;
        fill(device, 0xBEEFu16)?;
        fill(device, 0xC3u8)?;
        fill(device, f16::from_f32(1.5))?;
        fill(device, [1u8, 2, 3])?;
        fill(device, [1u32, 2, 3, 4, 5])
    });
}

#[test]
fn neighbouring_byte_fills_do_not_undo_each_other() {
    on_every_device(|device| {
        let bytes = device.buffer::<u8>(96)?;
        let mut graph = CommandGraph::new(device);
        for piece in 0..32 {
            graph.add(Fill::new(&bytes.slice(3 * piece..3 * piece + 3)?, piece as u8 + 1))?;
        }
        run(&graph, 1)?;
        assert_each(&bytes, |i| i as u8 / 3 + 1);
        Ok(())
    });
}

/// intel/llvm#11940: a fill ran while recording and never on replay.
#[test]
fn a_fill_runs_on_every_replay_and_never_while_recording() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        graph.capture().add(Fill::new(&x, 7))?;
        graph.add(add(&x, 1))?;
        let executable = graph.finalize()?;
        assert_each(&x, |_| 0);
        for _ in 0..2 {
            executable.submit().wait()?;
            assert_each(&x, |_| 8);
        }
        Ok(())
    });
}
