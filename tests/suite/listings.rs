//! Plans as text.

use command_graph::{CommandGraph, Device, Empty, HostTask, Repeat, Subgraph, While};

use crate::control_flow::countdown;
use crate::harness::{TestResult, graph_of, on_every_device};
use crate::ops::{LEN, add, assign, reverse, sum, words, zeros};
use crate::profiles::AWKWARD;

/// Calls `check` where the plan has one dispatch for each kernel. Elsewhere the optimiser decides
/// what the text is, and it only has to account for every barrier.
fn listing_of(record: fn(&Device) -> TestResult<CommandGraph>, check: fn(&str)) {
    on_every_device(move |device| {
        let plan = record(device)?.finalize()?.plan();
        let text = plan.to_string();
        let barriers = text.lines().filter(|line| line.trim() == "barrier").count();
        assert!(plan.steps.len() > 1 || barriers == plan.barriers(), "{text}");
        if !device.optimizes() {
            check(&text);
        }
        Ok(())
    });
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

#[test]
fn each_barrier_names_the_buffer_or_the_edge_that_forces_it() {
    listing_of(
        |device| {
            let [a, b, c, d] = zeros(device);
            let (a, b) = (a.labeled("a"), b.labeled("b"));
            let mut graph = graph_of(device, [add(&a, 1), add(&c, 1), reverse(&b, &a)])?;
            let last = graph.add(assign(&a, 0))?;
            let join = graph.add(Empty::new().after(last))?;
            graph.add(add(&d, 1).label("late").after(join))?;
            Ok(graph)
        },
        |text| {
            let expected = "\
step 0, on the device
  level 0
    dispatch 16x1x1: node 0 `add`
    dispatch 16x1x1: node 1 `add`
  barrier
    buffer `a`: node 0 `add` writes it, then node 2 `reverse` reads it
  level 1
    dispatch 16x1x1: node 2 `reverse`
  barrier
    buffer `a`: node 2 `reverse` reads it, then node 3 `assign` writes it
  level 2
    dispatch 16x1x1: node 3 `assign`
  barrier
    explicit edge: node 3 `assign` comes before node 5 `late`
  level 3
    dispatch 16x1x1: node 5 `late`
";
            assert!(text.starts_with("dispatches: 5, barriers: 3,"), "{text}");
            assert_eq!(text.split_once('\n').map(|(_, steps)| steps), Some(expected));
        },
    );
}

#[test]
fn disjoint_slices_are_not_blamed() {
    listing_of(
        |device| {
            let [whole] = zeros(device);
            let mut graph = CommandGraph::new(device);
            let first = graph.add(add(&whole.slice(..512)?, 1))?;
            graph.add(add(&whole.slice(512..)?, 1).after(first))?;
            Ok(graph)
        },
        |text| assert_has(text, &["barrier\n    explicit edge: node 0"]),
    );
}

#[test]
fn transients_go_by_their_labels_and_shared_memory_is_told() {
    listing_of(
        |device| {
            let [a, b, c] = zeros(device);
            let mut graph = CommandGraph::new(device);
            let early = graph.transient::<i32>(LEN)?.labeled("early");
            let late = graph.transient::<i32>(LEN)?.labeled("late");
            for kernel in
                [reverse(&early, &a), reverse(&b, &early), reverse(&late, &b), reverse(&c, &late)]
            {
                graph.add(kernel)?;
            }
            Ok(graph)
        },
        |text| {
            assert_has(
                text,
                &[
                    "transient `early`: node 0 `reverse` writes it, then node 1 `reverse` reads it",
                    "shared memory: node 1 `reverse` reads transient `early`, then the library's",
                    "writes transient `late` in its place",
                ],
            );
        },
    );
}

#[test]
fn steps_loops_and_nesting_are_shown() {
    listing_of(
        |device| {
            let [left, done] = words(device, [0, 0]);
            let mut graph = CommandGraph::new(device);
            graph.add(HostTask::blocking(left.writing(), |_| Ok(())).label("ask"))?;
            graph.add(While::new(&left, 1200, &countdown(device, &left, &done)?).label("solve"))?;
            let inner = graph_of(device, [add(&done, 1)])?;
            graph.add(Subgraph::new(&inner).label("tail"))?;
            Ok(graph)
        },
        |text| {
            assert_has(
                text,
                &[
                    "download 4 bytes: node 0 `ask`",
                    "on the host, after step 1: node 0 `ask`",
                    "these levels run 12 times over",
                    "loop of up to 100 rounds, until node 1 `solve` ends\n    level 0",
                    "node 2 `tail` / node 0 `add`",
                ],
            );
        },
    );
}

#[test]
fn a_wide_barrier_names_a_few_buffers_unless_all_are_asked_for() {
    on_every_device(|device| {
        let (inputs, outputs) = (zeros::<8>(device), zeros::<4>(device));
        let mut graph = graph_of(device, inputs.each_ref().map(|input| add(input, 1)))?;
        for (output, pair) in outputs.iter().zip(inputs.chunks(2)) {
            graph.add(sum(output, &pair[0], &pair[1]))?;
        }
        let plan = graph.finalize()?.plan();
        if !device.optimizes() {
            assert_has(&plan.to_string(), &["and 5 more buffers"]);
            assert_eq!(format!("{plan:#}").matches("writes it, then").count(), 8);
        }
        assert_has(&format!("{plan:#}"), &["node 0 `add`", "node 7 `add`", "node 11 `sum`"]);
        Ok(())
    });
}

#[test]
fn a_long_plan_is_listed_in_full() {
    listing_of(
        |device| {
            let [count] = words(device, [0]);
            let mut graph = CommandGraph::new(device);
            graph
                .add(Repeat::new(10_240, &graph_of(device, [add(&count.labeled("count"), 1)])?))?;
            Ok(graph)
        },
        |text| {
            assert_has(text, &["loop of 10 rounds"]);
            assert_eq!(text.matches("buffer `count`").count(), 1023);
        },
    );
}

#[test]
fn labels_stay_on_their_lines() {
    listing_of(
        |device| {
            let a = device.buffer::<i32>(LEN)?.labeled(AWKWARD);
            graph_of(device, [add(&a, 1).label(AWKWARD), add(&a, 1)])
        },
        |text| {
            assert_eq!(text.matches(&AWKWARD.escape_debug().to_string()).count(), 3, "{text}");
            assert_eq!(text.lines().count(), 8, "{text}");
        },
    );
}
