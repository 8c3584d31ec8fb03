//! Graphs as nodes of other graphs.

use command_graph::{CommandGraph, Device, Param, Subgraph, Update};

use crate::harness::{
    TestResult, assert_each, graph_of, on_every_device, refused, refused_at, run,
};
use crate::ops::{LEN, abc, add, add_param, add_scaled, append, assign, onto, sum, times, zeros};

/// Appends `digit` to its input `x`.
fn appender(device: &Device, digit: &Param<i32>) -> TestResult<CommandGraph> {
    let mut child = CommandGraph::new(device);
    let x = child.input::<i32>("x", LEN)?;
    child.add(onto("append", &x).param("k", digit).label("digit"))?;
    Ok(child)
}

#[test]
fn child_graph() {
    on_every_device(|device| {
        let ([a, b, c], [out, nothing]) = (abc(device)?, zeros(device));
        let child = graph_of(device, [sum(&c, &a, &b), add(&c, -7)])?;
        let mut parent = graph_of(device, [add(&a, 7), add(&b, 7)])?;
        parent.add(Subgraph::new(&child))?;
        parent.add(sum(&out, &c, &nothing))?;
        parent.add(add(&out, 7))?;
        run(&parent, 5)?;
        assert_each(&c, |i| 2 * i + 74);
        assert_each(&out, |i| 2 * i + 81);
        Ok(())
    });
}

#[test]
fn one_child_twice() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let child = graph_of(device, [times(&x, 2), add(&x, 1)])?;
        let mut parent = graph_of(device, [assign(&x, 1)])?;
        parent.add(Subgraph::new(&child))?;
        parent.add(times(&x, -1))?;
        parent.add(Subgraph::new(&child))?;
        run(&parent, 1)?;
        assert_each(&x, |_| -5);
        Ok(())
    });
}

#[test]
fn inputs_and_parameters_are_bound_for_each_use_in_each_parent() {
    on_every_device(|device| {
        let ([a, b], digit, outer) = (zeros(device), Param::new(1), Param::new(0));
        let child = appender(device, &digit)?;
        let mut first = CommandGraph::new(device);
        first.add(Subgraph::new(&child).bind("x", &a))?;
        first.add(Subgraph::new(&child).bind("x", &b).arg(&digit, 2))?;
        first.add(Subgraph::new(&child).bind("x", &a).param(&digit, &outer))?;
        let mut second = CommandGraph::new(device);
        second.add(Subgraph::new(&child).bind("x", &b).arg(&digit, 9))?;

        let executable = first.finalize()?;
        executable.set(&outer, 3)?;
        drop(executable.submit());
        run(&second, 1)?;
        executable.set(&digit, 4)?;
        drop(executable.submit());
        assert_each(&a, |_| 1343);
        assert_each(&b, |_| 292);
        Ok(())
    });
}

#[test]
fn inputs_and_parameters_pass_through_nested_uses() {
    on_every_device(|device| {
        let (inner_digit, middle_digit) = (Param::new(0), Param::new(0));
        let inner = appender(device, &inner_digit)?;
        let mut middle = CommandGraph::new(device);
        let both = middle.input::<i32>("both", 2 * LEN)?;
        middle.add(
            Subgraph::new(&inner)
                .bind("x", &both.slice(LEN..2 * LEN)?)
                .param(&inner_digit, &middle_digit),
        )?;
        middle.add(append(&both, 1))?;

        let whole = device.buffer::<i32>(2 * LEN + 3)?;
        let mut outer = CommandGraph::new(device);
        outer.add(
            Subgraph::new(&middle)
                .bind("both", &whole.slice(3..2 * LEN + 3)?)
                .arg(&middle_digit, 7),
        )?;
        run(&outer, 1)?;
        assert_each(&whole, |i| match i {
            ..3 => 0,
            3..1027 => 1,
            _ => 71,
        });
        Ok(())
    });
}

#[test]
fn each_use_has_transients_of_its_own() {
    on_every_device(|device| {
        let ([total], step) = (zeros(device), Param::new(0));
        let mut child = CommandGraph::new(device);
        let scratch = child.transient::<i32>(LEN)?;
        child.add(add_param(&scratch, &step))?;
        child.add(add_scaled(&total, 1, &scratch))?;
        let mut parent = CommandGraph::new(device);
        parent.add(Subgraph::new(&child).arg(&step, 1))?;
        parent.add(Subgraph::new(&child).arg(&step, 10))?;
        run(&parent, 2)?;
        assert_each(&total, |_| 22);
        Ok(())
    });
}

#[test]
fn a_parent_is_unaffected_by_later_changes_to_its_child() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut child = graph_of(device, [append(&x, 1), append(&x, 2)])?;
        let mut parent = CommandGraph::new(device);
        parent.add(Subgraph::new(&child))?;
        let nodes = child.nodes();
        child.make_edge(nodes[1], nodes[0])?;
        child.add(append(&x, 3))?;
        run(&parent, 1)?;
        run(&child, 1)?;
        assert_each(&x, |_| 12_213);
        Ok(())
    });
}

#[test]
fn edges_and_updates_apply_to_the_whole_child() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        let mut parent = CommandGraph::new(device);
        let child =
            parent.add(Subgraph::new(&graph_of(device, [append(&a, 2), append(&a, 3)])?))?;
        let first = parent.add(append(&a, 1))?;
        parent.make_edge(first, child)?;
        let executable = parent.finalize()?;
        for update in [
            Update::new(),
            Update::new().enable(child, false),
            Update::new().enable(child, true).rebind(&a, &b),
        ] {
            executable.update(&update)?;
            drop(executable.submit());
        }
        assert_each(&a, |_| 1231);
        assert_each(&b, |_| 123);
        Ok(())
    });
}

#[test]
fn misbound_inputs_are_named() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let child = appender(device, &Param::new(1))?;
        let usage = || Subgraph::new(&child).label("stage");
        let mut parent = CommandGraph::new(device);
        refused_at(parent.add(usage()), "stage", &["`x`"]);
        refused_at(parent.add(usage().bind("x", &x).bind("ex", &x)), "stage", &["`ex`"]);
        refused_at(
            parent.add(usage().bind("x", &x.slice(0..10)?)),
            "stage",
            &["`x`", "10", "1024"],
        );
        refused_at(
            parent.add(usage().bind("x", &x.cast::<f32>()?)),
            "stage",
            &["`x`", "f32", "i32"],
        );
        refused(child.finalize(), &["`x`"]);
        Ok(())
    });
}

#[test]
fn labels_nest() {
    on_every_device(|device| {
        let mut graph = CommandGraph::new(device);
        graph
            .add(command_graph::HostTask::blocking((), |()| Err("no luck".into())).label("leaf"))?;
        for label in ["branch", "trunk"] {
            let child = std::mem::replace(&mut graph, CommandGraph::new(device));
            graph.add(Subgraph::new(&child).label(label))?;
        }
        let message =
            refused_at(graph.finalize()?.submit().wait(), "leaf", &["trunk", "branch"]).to_string();
        assert!(
            message.find("trunk") < message.find("branch")
                && message.find("branch") < message.find("leaf"),
            "{message}"
        );
        Ok(())
    });
}
