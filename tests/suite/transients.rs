//! Buffers that the graph owns.

use command_graph::{Buffer, CommandGraph, Device, Fill};

use crate::harness::{TestResult, assert_each, on_every_device, refused, refused_at, run};
use crate::ops::{LEN, add, add_scaled, assign, ramp, reverse, zeros};

/// `x = 3 * x`, by way of two temporaries that are alive together.
fn triple_through_temporaries(graph: &mut CommandGraph, x: &Buffer<i32>) -> TestResult {
    let (first, second) = (graph.transient::<i32>(LEN)?, graph.transient::<i32>(LEN)?);
    graph.add(reverse(&first, x))?;
    graph.add(reverse(&second, &first))?;
    graph.add(add_scaled(x, 2, &second))?;
    Ok(())
}

fn tripled_twice(device: &Device, x: &Buffer<i32>) -> TestResult<CommandGraph> {
    let mut graph = CommandGraph::new(device);
    triple_through_temporaries(&mut graph, x)?;
    triple_through_temporaries(&mut graph, x)?;
    Ok(graph)
}

#[test]
fn four_temporaries_fit_in_the_memory_of_two() {
    on_every_device(|device| {
        let x = ramp(device, 1)?;
        let graph = tripled_twice(device, &x)?;
        let (bytes, two) = (graph.finalize()?.transient_bytes(), 2 * 4 * LEN as u64);
        assert!(bytes == two || (device.optimizes() && bytes < two), "{bytes} bytes");
        run(&graph, 5)?;
        assert_each(&x, |i| (i + 1) * 9i32.pow(5));
        Ok(())
    });
}

#[test]
fn a_transient_never_shows_old_bytes() {
    on_every_device(|device| {
        let [total] = zeros(device);
        let mut graph = CommandGraph::new(device);
        // Each stage depends on the last through `total`, so all may take the same memory in turn.
        for written in [LEN, 100, 0, 1000] {
            let transient = graph.transient::<i32>(LEN)?;
            graph.add(add_scaled(&transient.slice(0..written)?, 0, &total))?;
            graph.add(add_scaled(&total, 1, &transient))?;
            graph.add(Fill::new(&transient, 0xBAD))?;
            graph.add(add_scaled(&total, 0, &transient))?;
            graph.add(add(&total, 1))?;
        }
        run(&graph, 3)?;
        assert_each(&total, |_| 12);
        Ok(())
    });
}

#[test]
fn what_a_short_launch_leaves_unwritten_is_zero() {
    on_every_device(|device| {
        let [total] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let transient = graph.transient::<i32>(LEN)?;
        graph.add(assign(&transient, 1).range(512, 64))?;
        graph.add(add_scaled(&total, 1, &transient))?;
        graph.add(assign(&transient, 0xBAD))?;
        graph.add(add_scaled(&total, 0, &transient))?;
        run(&graph, 3)?;
        assert_each(&total, |i| if i < 512 { 3 } else { 0 });
        Ok(())
    });
}

/// pytorch#193402: dropping one graph broke another that shared scratch memory.
#[test]
fn dropping_one_executable_leaves_the_others_their_memory() {
    on_every_device(|device| {
        let x = ramp(device, 1)?;
        let graph = tripled_twice(device, &x)?;
        let (dropped, kept) = (graph.finalize()?, graph.finalize()?);
        drop((dropped.submit(), kept.submit()));
        drop((dropped, graph));
        let newcomers = [ramp(device, 5)?, ramp(device, 5)?];
        kept.submit().wait()?;
        assert_each(&x, |i| (i + 1) * 729);
        newcomers.iter().for_each(|newcomer| assert_each(newcomer, |i| i + 5));
        Ok(())
    });
}

#[test]
fn a_transient_cannot_be_used_outside_its_graph() {
    on_every_device(|device| {
        let transient = CommandGraph::new(device).transient::<i32>(4)?;
        refused(transient.read().wait(), &["transient"]);
        refused(transient.write(&[0; 4]).wait(), &["transient"]);
        let mut other = CommandGraph::new(device);
        let result =
            other.add(add(&transient, 1).label("trespasser")).and_then(|_| other.finalize());
        refused_at(result, "trespasser", &["transient"]);
        Ok(())
    });
}
