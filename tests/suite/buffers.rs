//! Buffers, slices, and reads and writes from the host.

use std::task::{Context, Waker};

use crate::harness::{assert_each, assert_holds, graph_of, launch, on_every_device, refused};
use crate::ops::{LEN, add, add_scaled, assign, ramp, zeros};

#[test]
fn new_buffers_are_zero_even_in_reused_memory() {
    on_every_device(|device| {
        for len in [1, 1000, 1 << 20] {
            for _ in 0..3 {
                let buffer = device.buffer::<i32>(len)?;
                launch(device, add(&buffer, 77), 1)?;
                assert_each(&buffer, |_| 77);
            }
            assert_each(&device.buffer::<i32>(len)?, |_| 0);
        }
        Ok(())
    });
}

#[test]
fn slices_and_casts_are_views_of_one_memory() {
    on_every_device(|device| {
        let words = device.buffer_from(&[0u32; 4])?.labeled("words");
        let bytes = words.slice(1..4)?.cast::<u8>()?;
        assert_eq!(bytes.len(), 12);
        bytes.slice(2..9)?.slice(1..4)?.write(&[0xAA, 0xBB, 0xCC]).wait()?;
        assert_holds(&words, &[0, 0xAA00_0000, 0xCCBB, 0]);
        assert_holds(&bytes.slice(3..6)?, &[0xAA, 0xBB, 0xCC]);
        Ok(())
    });
}

#[test]
fn odd_and_empty_lengths_round_trip() {
    on_every_device(|device| {
        for len in [0, 1, 2, 3, 5, 255] {
            let data = Vec::from_iter((1..=255u8).take(len));
            let buffer = device.buffer_from(&data)?;
            assert_eq!((buffer.len(), buffer.is_empty()), (len, len == 0));
            assert_holds(&buffer, &data);
            buffer.write(&vec![9; len]).wait()?;
            assert_each(&buffer, |_| 9);
        }
        Ok(())
    });
}

#[test]
fn impossible_buffers_are_refused() {
    on_every_device(|device| {
        let x = ramp(device, 0)?;
        refused(x.slice(1000..1025), &["1025", "1024"]);
        refused(x.slice(std::ops::Range { start: 9, end: 3 }), &["9", "3"]);
        refused(x.slice(0..usize::MAX), &["1024"]);
        refused(x.slice(0..3)?.cast::<u64>(), &["12"]);
        refused(x.write(&[1, 2, 3]).wait(), &["3", "1024"]);
        refused(device.buffer::<u64>(usize::MAX), &[]);
        let limit = device.limits().buffer_bytes;
        refused(device.buffer::<u8>(limit.saturating_add(1) as usize), &[&limit.to_string()]);
        assert_each(&x, |i| i);
        Ok(())
    });
}

/// wgpu#1650: writes meant to fall between runs all landed first.
#[test]
fn writes_runs_and_reads_keep_call_order() {
    on_every_device(|device| {
        let [input, total] = zeros(device);
        let executable = graph_of(device, [add_scaled(&total, 1, &input)])?.finalize()?;
        let reads = Vec::from_iter((1..=100).map(|step| {
            drop(input.write(&[step; LEN]));
            drop(executable.submit());
            (step, total.read())
        }));
        for (step, read) in reads.into_iter().rev() {
            assert_eq!(read.wait()?, [step * (step + 1) / 2; LEN]);
        }
        Ok(())
    });
}

/// wgpu#8471: a read dropped halfway left its buffer mapped.
#[test]
fn a_read_dropped_halfway_leaves_the_buffer_usable() {
    on_every_device(|device| {
        let [x] = zeros(device);
        for round in 1..=5 {
            let _ = Box::pin(x.read()).as_mut().poll(&mut Context::from_waker(Waker::noop()));
            launch(device, assign(&x, round), 1)?;
            assert_each(&x, |_| round);
        }
        Ok(())
    });
}
