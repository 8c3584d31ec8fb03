//! A graph owns what it uses, so any handle may be dropped at any moment.

use std::sync::Arc;

use command_graph::CommandGraph;
use tokio::sync::Semaphore;

use crate::harness::{Config, assert_each, graph_of, on_every_device};
use crate::host_tasks::gated;
use crate::ops::{LEN, add, add_scaled, ramp, zeros};

#[test]
fn a_held_up_run_completes_with_every_handle_gone() {
    on_every_device(|device| {
        let ([out], gate) = (zeros(device), Arc::new(Semaphore::new(0)));
        {
            let mut graph = CommandGraph::new(device);
            let held = graph.add(gated(&gate))?;
            graph.add(add_scaled(&out, 2, &ramp(device, 1)?).after(held))?;
            drop(graph.finalize()?.submit());
        }
        // If the input's memory had been freed, this would be likely to get it.
        let newcomer = device.buffer_from(&[-1; LEN])?;
        gate.add_permits(1);
        assert_each(&out, |i| 2 * (i + 1));
        assert_each(&newcomer, |_| -1);
        Ok(())
    });
}

#[test]
fn a_read_outlives_its_device() {
    on_every_device(|shared| {
        let read = {
            let device = Config::of(shared).builder().build_blocking()?;
            let [x] = zeros(&device);
            drop(graph_of(&device, [add(&x, 1)])?.finalize()?.submit_n(200));
            x.read()
        };
        assert_eq!(read.wait()?, [200; LEN]);
        Ok(())
    });
}

#[test]
fn a_run_dropped_unsubmitted_does_nothing() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let executable = graph_of(device, [add(&x, 1)])?.finalize()?;
        for _ in 0..200 {
            drop(executable.run()?);
        }
        executable.submit().wait()?;
        assert_each(&x, |_| 1);
        Ok(())
    });
}
