//! The layer and the checker do notice a broken plan. Lavapipe's results never would.

use command_graph::plan::Plan;
use command_graph::{Backend, CommandGraph, Device};

use crate::checker::{Access, Claim, check, check_account};
use crate::harness::{TestResult, graph_of, on_every_device, run, skip, witness};
use crate::host_tasks::host_add;
use crate::ops::{add, reverse, zeros};

/// Too large for one group to do it all, and with no relay, so that the barrier stays.
fn writer_then_reader(device: &Device) -> TestResult<CommandGraph> {
    let [a, b, c] = [(); 3].map(|()| device.buffer::<i32>(1 << 18));
    let b = b?;
    let mut graph = CommandGraph::planned_for(device, |target| target.meetings = None);
    graph.add(reverse(&b, &a?).label("writer"))?;
    graph.add(reverse(&c?, &b).label("reader"))?;
    Ok(graph)
}

#[test]
fn a_dropped_barrier_is_caught_by_the_checker_and_by_the_layer() {
    on_every_device(|device| {
        let graph = writer_then_reader(device)?;
        witness::sabotage_next_plan();
        run(&graph, 1)?;
        let testimony = witness::take();
        assert!(
            matches!(&*testimony.plan_faults, [fault] if fault.contains("writer") && fault.contains("reader")),
            "{testimony:?}"
        );
        // wgpu adds barriers of its own, so there the layer has nothing to see.
        if device.backend() == Backend::Vulkan {
            if std::env::var_os("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC").is_some() {
                assert!(
                    witness::layer_is_loaded(),
                    "the layer is configured, but it is not loaded or not heard"
                );
                let complaints = testimony.complaints();
                assert!(
                    complaints.iter().any(|said| said.contains("SYNC-HAZARD-READ-AFTER-WRITE")),
                    "{complaints:?}"
                );
                // The layer learns of labels as a GPU debugger does.
                assert!(
                    complaints.iter().any(|said| said.contains("node 0 `writer`")),
                    "{complaints:?}"
                );
            } else {
                skip(
                    "the layer's half",
                    "no layer that sees hazards between kernels; scripts/test sets one up",
                );
            }
        }
        Ok(())
    });
}

#[test]
fn a_dropped_edge_between_steps_is_caught() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = graph_of(device, [add(&x, 1)])?;
        graph.add(host_add(&x, 1))?;
        let mut plan = Plan::clone(&graph.finalize()?.plan());
        plan.steps.last_mut().ok_or("no steps")?.after.clear();
        assert!(check(&plan).faults.iter().any(|fault| fault.contains("no path")));
        Ok(())
    });
}

#[test]
fn a_plan_that_hides_an_access_or_reverses_a_conflict_is_caught() {
    on_every_device(|device| {
        let sound = writer_then_reader(device)?.finalize()?.plan();
        let claim = |origin, writes| Claim {
            origin,
            accesses: vec![Access { memory: 0, bytes: 0..4, writes }],
            after: vec![],
        };
        let account = [claim(0, true), claim(1, false)];
        assert_eq!(check_account(&sound, &account), [""; 0]);

        let mut secretive = Plan::clone(&sound);
        secretive.segments[0].ops[1].touches.clear();
        secretive.segments[0].ops[1].barrier_before = false;
        assert!(
            check(&secretive).faults.iter().any(|fault| fault.contains("claims to touch none"))
        );
        assert_eq!(check_account(&secretive, &account).len(), 1);

        let mut reversed = Plan::clone(&sound);
        reversed.segments[0].ops.reverse();
        reversed.segments[0].ops.iter_mut().for_each(|op| op.barrier_before ^= true);
        assert_eq!(check_account(&reversed, &account).len(), 1);
        Ok(())
    });
}
