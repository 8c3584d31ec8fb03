//! Branches and loops that the device decides.

use command_graph::plan::SUBMIT_COST;
use command_graph::{
    Buffer, BufferCopy, CommandGraph, Device, Download, Fill, HostTask, If, NodeId, Outcome,
    Repeat, Subgraph, Switch, Upload, While,
};

use crate::harness::{
    TestResult, assert_each, assert_holds, graph_of, on_every_device, refused, run,
};
use crate::ops::{LEN, abc, add, add_scaled, append, assign, bare, onto, words, zeros};

const MINUS_ONE: u32 = u32::MAX;

/// A body that counts `left` down and `done` up.
pub fn countdown(
    device: &Device,
    left: &Buffer<u32>,
    done: &Buffer<u32>,
) -> TestResult<CommandGraph> {
    graph_of(device, [add(left, MINUS_ONE), add(done, 1)])
}

fn passes(outcome: &Outcome, node: NodeId) -> TestResult<(u64, bool)> {
    let passes = outcome.passes(node)?;
    Ok((passes.count, passes.hit_cap))
}

#[test]
fn a_branch_does_nothing_when_untaken_and_everything_when_taken() {
    on_every_device(|device| {
        for taken in [0, 1] {
            let ([a, b, c], [flag, groups]) = (abc(device)?, words(device, [1 - taken, 16]));
            let mut body = CommandGraph::new(device);
            body.add(Fill::new(&a, -1))?;
            body.add(BufferCopy::new(&a, &b))?;
            body.add(add(&c, 1))?;
            body.add(bare::<i32>("add").indirect(&groups).bind("y", &c).arg("k", 10))?;
            let mut graph = graph_of(device, [assign(&flag, taken)])?;
            graph.add(If::new(&flag, &body))?;
            run(&graph, 5)?;
            assert_each(&a, |i| if taken == 1 { -1 } else { i + 1 });
            assert_each(&b, |i| if taken == 1 { -1 } else { i + 10 });
            assert_each(&c, |i| i + 1000 + 55 * taken as i32);
        }
        Ok(())
    });
}

#[test]
fn a_condition_is_read_once_even_if_the_branch_changes_it() {
    on_every_device(|device| {
        let [flag, trace] = words(device, [7, 0]);
        let then = graph_of(device, [assign(&flag, 0), append(&trace, 1)])?;
        let otherwise = graph_of(device, [assign(&flag, 1), append(&trace, 2)])?;
        let mut graph = CommandGraph::new(device);
        graph.add(If::new(&flag, &then).otherwise(&otherwise))?;
        run(&graph, 5)?;
        assert_holds(&trace, &[12121]);
        Ok(())
    });
}

#[test]
fn a_switch_takes_one_case_or_the_default_or_none() {
    on_every_device(|device| {
        for (has_default, expected) in [(true, 312_999), (false, 312)] {
            let [selector, trace] = words(device, [0, 0]);
            let body = |digit| graph_of(device, [append(&trace, digit)]);
            let switch = Switch::new(&selector).case(&body(1)?).case(&body(2)?).case(&body(3)?);
            let mut graph = CommandGraph::new(device);
            graph.add(if has_default { switch.otherwise(&body(9)?) } else { switch })?;
            let executable = graph.finalize()?;
            for value in [2, 0, 1, 3, 4, u32::MAX] {
                drop((selector.write(&[value]), executable.submit()));
            }
            assert_holds(&trace, &[expected]);
        }
        Ok(())
    });
}

#[test]
fn a_while_reports_its_passes_and_whether_the_cap_stopped_it() {
    on_every_device(|device| {
        let [left, done] = words(device, [0, 0]);
        let mut graph = CommandGraph::new(device);
        let node = graph.add(While::new(&left, 300, &countdown(device, &left, &done)?))?;
        let executable = graph.finalize()?;
        let runs = [0, 1, 10, 299, 300, 301, 5000, 2].map(|wanted| {
            drop((left.write(&[wanted]), done.write(&[0])));
            (wanted, executable.submit(), done.read())
        });
        for (wanted, run, done) in runs {
            assert_eq!(
                passes(&run.wait()?, node)?,
                (wanted.min(300).into(), wanted > 300),
                "{wanted} wanted"
            );
            assert_eq!(done.wait()?, [wanted.min(300)]);
        }
        Ok(())
    });
}

#[test]
fn caps_of_nothing_and_of_everything() {
    on_every_device(|device| {
        for (cap, expected) in [(0, (0, true)), (100_000, (10, false)), (u32::MAX, (10, false))] {
            let [left, done] = words(device, [10, 0]);
            let mut graph = CommandGraph::new(device);
            let node = graph.add(While::new(&left, cap, &countdown(device, &left, &done)?))?;
            graph.add(append(&done, 7))?;
            assert_eq!(passes(&graph.finalize()?.submit().wait()?, node)?, expected);
            assert_holds(&done, &[10 * expected.0 as u32 + 7]);
        }
        Ok(())
    });
}

#[test]
fn kernels_see_the_pass_number() {
    on_every_device(|device| {
        let [always, total, trace] = words(device, [1, 0, 0]);
        let numbered = |entry, y: &Buffer<u32>| -> TestResult<CommandGraph> {
            let mut body = CommandGraph::new(device);
            let pass = body.pass();
            body.add(onto(entry, y).param("k", &pass))?;
            Ok(body)
        };
        let mut graph = CommandGraph::new(device);
        for count in [0, 1, 101, 9001] {
            graph.add(Repeat::new(count, &numbered("add", &total)?))?;
        }
        graph.add(While::new(&always, 4, &numbered("append", &trace)?))?;
        run(&graph, 2)?;
        assert_holds(&total, &[100 * 101 + 9000 * 9001]);
        assert_holds(&trace, &[123_0123]);
        Ok(())
    });
}

#[test]
fn transients_of_a_body_start_afresh_and_those_around_it_carry_on() {
    on_every_device(|device| {
        let [out] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let carried = graph.transient::<i32>(LEN)?;
        let mut body = CommandGraph::new(device);
        let fresh = body.transient::<i32>(LEN)?;
        body.add(add(&fresh, 1))?;
        body.add(add_scaled(&carried, 1, &fresh))?;
        graph.add(Repeat::new(5, &body))?;
        graph.add(add_scaled(&out, 1, &carried))?;
        run(&graph, 2)?;
        assert_each(&out, |_| 10);
        Ok(())
    });
}

#[test]
fn loops_and_branches_nest() {
    on_every_device(|device| {
        let [outer_left, inner_left, inner_done, odd, trace] = words(device, [3, 0, 0, 1, 0]);
        let mut repeated = CommandGraph::new(device);
        repeated.add(Repeat::new(2, &graph_of(device, [append(&trace, 1)])?))?;
        repeated.add(assign(&odd, 0))?;

        let mut inner = countdown(device, &inner_left, &inner_done)?;
        inner.add(
            If::new(&odd, &repeated)
                .otherwise(&graph_of(device, [append(&trace, 2), assign(&odd, 1)])?),
        )?;

        let mut outer = CommandGraph::new(device);
        outer.add(BufferCopy::new(&outer_left, &inner_left))?;
        outer.add(While::new(&inner_left, 100, &inner))?;
        outer.add(add(&outer_left, MINUS_ONE))?;

        let mut graph = CommandGraph::new(device);
        let node = graph.add(While::new(&outer_left, 100, &outer))?;
        assert_eq!(passes(&graph.finalize()?.submit().wait()?, node)?, (3, false));
        assert_holds(&inner_done, &[3 + 2 + 1]);
        assert_holds(&trace, &[112_112_112]);
        Ok(())
    });
}

#[test]
fn loops_inside_an_untaken_branch_do_not_run() {
    on_every_device(|device| {
        let [flag, left, done] = words(device, [0, 4, 0]);
        let mut body = CommandGraph::new(device);
        body.add(While::new(&left, 1000, &countdown(device, &left, &done)?))?;
        body.add(Repeat::new(100, &graph_of(device, [add(&done, 10)])?))?;
        let mut graph = CommandGraph::new(device);
        graph.add(If::new(&flag, &body))?;
        graph.add(assign(&flag, 1))?;
        let executable = graph.finalize()?;
        for expected in [0, 1004] {
            drop(executable.submit());
            assert_holds(&done, &[expected]);
        }
        Ok(())
    });
}

#[test]
fn a_body_may_be_empty_or_have_inputs() {
    on_every_device(|device| {
        let [always, x] = words(device, [1, 0]);
        let mut body = CommandGraph::new(device);
        let input = body.input::<u32>("input", 1)?;
        body.add(add(&input, 2))?;
        let mut graph = CommandGraph::new(device);
        graph.add(Repeat::new(3, Subgraph::new(&body).bind("input", &x)))?;
        graph.add(If::new(&always, &CommandGraph::new(device)))?;
        let idle = graph.add(While::new(&always, 5, &CommandGraph::new(device)))?;
        assert_eq!(passes(&graph.finalize()?.submit().wait()?, idle)?, (5, true));
        assert_holds(&x, &[6]);
        Ok(())
    });
}

#[test]
fn host_work_in_a_body_is_refused_by_name() {
    on_every_device(|device| {
        let [flag] = words(device, [1]);
        let mut bodies = [(); 4].map(|()| CommandGraph::new(device));
        bodies[0].add(HostTask::blocking((), |()| Ok(())).label("intruder"))?;
        bodies[1].add(Upload::new(&flag).label("intruder"))?;
        bodies[2].add(Download::new(&flag).label("intruder"))?;
        let nested = Subgraph::new(&bodies[0]);
        bodies[3].add(nested)?;
        for body in &bodies {
            let mut graphs = [(); 3].map(|()| CommandGraph::new(device));
            let added = [
                graphs[0].add(While::new(&flag, 3, body)),
                graphs[1].add(Repeat::new(3, body)),
                graphs[2].add(If::new(&flag, body)),
            ];
            for (added, graph) in added.into_iter().zip(&graphs) {
                refused(added.and_then(|_| graph.finalize()), &["intruder"]);
            }
        }
        Ok(())
    });
}

#[test]
fn unrolling_never_makes_a_submit_too_long_for_a_watchdog() {
    on_every_device(|device| {
        let large = device.buffer::<i32>(1 << 22)?;
        let mut graph = CommandGraph::new(device);
        graph.add(Repeat::new(1_000_000, &graph_of(device, [add(&large, 1)])?))?;
        let plan = graph.finalize()?.plan();
        assert!(plan.dispatches() < 20_000, "{} dispatches are encoded", plan.dispatches());
        for segment in &plan.segments {
            assert!(
                segment.cost <= SUBMIT_COST || segment.ops.len() == 1,
                "a segment costs {}",
                segment.cost
            );
        }
        Ok(())
    });
}
