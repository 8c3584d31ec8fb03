//! The critical path, with times that the test makes up.

use command_graph_core::buffer::{Element, Value, View};
use command_graph_core::command::{Command, Subgraph};
use command_graph_core::graph::{Graph, NodeId, NodeSpec};
use command_graph_core::inspect::{Place, critical_path};
use command_graph_core::plan::StepWork;
use command_graph_core::target::Target;
use command_graph_core::{Result, Shared, compile};

/// Adds a node that takes `time`, which is also its label.
fn add(graph: &mut Graph, time: u64, command: Command, after: &[NodeId]) -> Result<NodeId> {
    graph.add(NodeSpec { command, label: Some(time.to_string().into()), after: after.into() })
}

fn fill(dst: &View) -> Command {
    Command::Fill { dst: dst.clone(), pattern: Value::of(1u32) }
}

fn graph_and_buffers() -> Result<(Graph, [View; 3])> {
    let mut graph = Graph::new(Target::typical().into(), false);
    let [a, b, c] = [(); 3].map(|()| graph.transient(Element::of::<u32>(), 64));
    Ok((graph, [a?, b?, c?]))
}

/// The times of the labelled nodes on the path.
fn path(graph: &Graph) -> Result<Vec<u64>> {
    let plan = compile::plan(graph, false)?;
    let time = |place| {
        let origin = match place {
            Place::Op { segment, op } => *plan.segments[segment].ops[op].origins.first()?,
            Place::Host { step } => match &plan.steps[step].work {
                StepWork::Host(host) => host.origin,
                StepWork::Device(_) => panic!("step {step} is not on the host"),
            },
        };
        plan.origins[origin as usize].name.title.as_ref()?.parse().ok()
    };
    let path = critical_path(&plan, |place| time(place).unwrap_or(0));
    Ok(path.into_iter().filter_map(time).collect())
}

#[test]
fn the_path_follows_dependencies_and_not_the_dearest_of_each_level() -> Result<()> {
    let (mut graph, [a, b, _]) = graph_and_buffers()?;
    for (time, buffer) in [(50, &a), (1, &a), (2, &b), (40, &b), (3, &b)] {
        add(&mut graph, time, fill(buffer), &[])?;
    }
    assert_eq!(path(&graph)?, [50, 1]);
    Ok(())
}

#[test]
fn the_path_follows_explicit_edges_through_empty_nodes() -> Result<()> {
    let (mut graph, [a, b, c]) = graph_and_buffers()?;
    let first = [add(&mut graph, 7, fill(&a), &[])?, add(&mut graph, 9, fill(&b), &[])?];
    let join = add(&mut graph, 0, Command::Empty, &first)?;
    add(&mut graph, 4, fill(&c), &[join])?;
    add(&mut graph, 5, fill(&a), &[])?;
    assert_eq!(path(&graph)?, [9, 4]);
    Ok(())
}

#[test]
fn the_path_takes_a_host_task_only_if_that_is_slower_than_the_way_round() -> Result<()> {
    for (time, expected) in [(30, [30, 2]), (10, [20, 2])] {
        let (mut graph, [a, ..]) = graph_and_buffers()?;
        let task = Command::Host { task: Shared(std::sync::Arc::new(())), buffers: Vec::new() };
        let task = add(&mut graph, time, task, &[])?;
        add(&mut graph, 20, fill(&a), &[])?;
        add(&mut graph, 2, fill(&a), &[task])?;
        assert_eq!(path(&graph)?, expected);
    }
    Ok(())
}

#[test]
fn the_path_runs_through_each_copy_of_a_loop_body() -> Result<()> {
    let target = std::sync::Arc::new(Target::typical());
    let (mut graph, mut body) = (Graph::new(target.clone(), false), Graph::new(target, false));
    let [flag, beside] = [(); 2].map(|()| graph.transient(Element::of::<u32>(), 1));
    let flag = flag?;
    add(&mut body, 6, fill(&flag), &[])?;
    add(&mut body, 5, fill(&beside?), &[])?;
    let body = Subgraph { graph: Shared::new(body), inputs: Vec::new(), params: Vec::new() };
    graph.add(Command::While { flag: flag.clone(), cap: 1000, body }.into())?;
    add(&mut graph, 1, fill(&flag), &[])?;
    let path = path(&graph)?;
    assert!(
        matches!(&*path, [passes @ .., 1] if passes.len() > 1 && passes.iter().all(|&t| t == 6)),
        "{path:?}"
    );
    Ok(())
}
