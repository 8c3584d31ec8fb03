//! Graphs in Graphviz's DOT language.

use command_graph::{
    CommandGraph, Download, Empty, Fill, HostTask, If, Repeat, Shader, Subgraph, Switch, Upload,
    While,
};

use crate::harness::{graph_of, on_every_device};
use crate::listings::assert_has;
use crate::ops::{LEN, add, reverse, words, zeros};
use crate::profiles::AWKWARD;

/// The edges that are seen: `=>` if explicit and `->` if inferred, then the label if any.
fn edges(graph: &CommandGraph) -> Vec<String> {
    let edge = |line: &str| {
        let (ends, attributes) = line.split_once(" [style=")?;
        let arrow = if attributes.starts_with("solid") { "=>" } else { "->" };
        let label = attributes.split("label=\"").nth(1).and_then(|rest| rest.split('"').next());
        let text = format!("{} {}", ends.replace("->", arrow), label.unwrap_or_default());
        (!attributes.starts_with("invis")).then(|| text.trim_end().to_owned())
    };
    graph.to_dot().lines().filter(|line| line.contains(" -> ")).filter_map(edge).collect()
}

#[test]
fn explicit_and_inferred_edges_are_told_apart() {
    on_every_device(|device| {
        let [a, b, c] = zeros(device);
        let (a, b) = (a.labeled("a"), b.labeled("b"));
        // `finalize` would refuse this one, which is when a drawing helps most.
        let mut graph = CommandGraph::strict(device);
        let upload = graph.add(Upload::new(&a))?;
        let kernel = graph.add(reverse(&b, &a))?;
        graph.add(Download::new(&a))?;
        graph.add(HostTask::blocking(b.reading(), |_| Ok(())).after(kernel))?;
        graph.add(Fill::new(&c.slice(..8)?, 1).after(upload))?;
        graph.add(Fill::new(&c.slice(8..)?, 1))?;
        let expected =
            ["n0 -> n1 buffer `a`", "n0 -> n2 buffer `a`", "n0 => n4", "n1 => n3 buffer `b`"];
        assert_eq!(edges(&graph), expected);
        Ok(())
    });
}

#[test]
fn an_edge_against_recording_order_turns_conflicts_round() {
    on_every_device(|device| {
        let a = device.buffer::<i32>(LEN)?.labeled("a");
        let mut graph = graph_of(device, [add(&a, 1), add(&a, 2)])?;
        let join = graph.add(Empty::new().after(graph.nodes()[1]))?;
        graph.make_edge(join, graph.nodes()[0])?;
        assert_eq!(edges(&graph), ["n1 -> n0 buffer `a`", "n1 => n2", "n2 => n0"]);
        Ok(())
    });
}

#[test]
fn a_subgraph_conflicts_by_what_is_bound_to_it_and_never_by_its_transients() {
    on_every_device(|device| {
        let mut inner = CommandGraph::new(device);
        let (input, scratch) = (inner.input::<i32>("io", 512)?, inner.transient::<i32>(512)?);
        inner.add(reverse(&scratch.labeled("scratch"), &input))?;
        inner.add(add(&input, 1))?;
        assert_eq!(edges(&inner), ["n0 -> n1 input `io`"]);

        let a = device.buffer::<i32>(LEN)?.labeled("a");
        let mut graph = CommandGraph::new(device);
        graph.add(Subgraph::new(&inner).bind("io", &a.slice(..512)?))?;
        graph.add(Subgraph::new(&inner).bind("io", &a.slice(512..)?))?;
        graph.add(Download::new(&a.slice(600..700)?))?;
        let expected = [
            "n0_0_0 -> n0_0_1 buffer `a`",
            "n1_0_0 -> n1_0_1 buffer `a`",
            "n1_out -> n2 buffer `a`",
        ];
        assert_eq!(edges(&graph), expected);
        Ok(())
    });
}

#[test]
fn branches_and_loops_are_clusters_that_hold_their_bodies_once() {
    on_every_device(|device| {
        let [flag, count] = words(device, [0, 0]);
        let (flag, count) = (flag.labeled("flag"), count.labeled("count"));
        let body = |label| graph_of(device, [add(&count, 1).label(label)]);
        let mut graph = graph_of(device, [add(&flag, 1)])?;
        graph.add(If::new(&flag, &body("yes")?).otherwise(&body("no")?))?;
        graph.add(Switch::new(&flag).case(&body("zero")?).otherwise(&body("rest")?))?;
        graph.add(While::new(&flag, 9, &body("again")?))?;
        graph.add(Repeat::new(1000, &body("often")?))?;
        let dot = graph.to_dot();
        assert_eq!(dot.matches("subgraph cluster_").count(), 8, "{dot}");
        assert_eq!(dot.matches("`often`").count(), 1, "{dot}");
        assert_has(
            &dot,
            &[
                "while buffer `flag`, at most 9 passes",
                "repeat 1000 times",
                "ltail=cluster_n3, lhead=cluster_n4",
            ],
        );
        for (title, label) in
            [("then", "yes"), ("otherwise", "no"), ("case 0", "zero"), ("otherwise", "rest")]
        {
            let before =
                dot.lines().take_while(|line| !line.contains(&format!("`{label}`"))).last();
            assert!(before.is_some_and(|line| line.ends_with(&format!("\"{title}\";"))), "{dot}");
        }
        assert!(edges(&graph).contains(&"n0 -> n3_in buffer `flag`".to_owned()), "{dot}");
        Ok(())
    });
}

#[test]
fn a_kernel_shows_its_launch_and_local_memory() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "override N: u32;
             var<workgroup> tile: array<u32, N>;
             @compute @workgroup_size(32) fn stage() { tile[0] = 1u; }",
        )?;
        let dot =
            graph_of(device, [shader.kernel("stage")?.range(96, 32).local("tile", 100)])?.to_dot();
        assert_has(&dot, &[r"stage: 3x1x1 groups of 32x1x1\nlocal memory: 400 bytes"]);
        Ok(())
    });
}

#[test]
fn many_readers_after_many_writers_meet_at_one_point() {
    on_every_device(|device| {
        let [a] = zeros(device);
        let mut graph = CommandGraph::new(device);
        for index in 0..LEN {
            graph.add(Upload::new(&a.slice(index..=index)?))?;
        }
        graph.add(Download::new(&a))?;
        assert_eq!(edges(&graph).len(), LEN);
        for _ in 1..LEN {
            graph.add(Download::new(&a))?;
        }
        assert_eq!(edges(&graph).len(), 2 * LEN);
        Ok(())
    });
}

#[test]
fn labels_stay_text_on_nodes_edges_and_clusters() {
    on_every_device(|device| {
        let a = device.buffer::<i32>(LEN)?.labeled(AWKWARD);
        let inner = graph_of(device, [add(&a, 1).label(AWKWARD)])?;
        let mut graph = graph_of(device, [add(&a, 1).label("é".repeat(20_000))])?;
        graph.add(Subgraph::new(&inner).label(AWKWARD))?;
        let dot = graph.to_dot();
        let escaped = r#"`a \\\"b\\\" \\\\N\\n<i>&amp;amp;</i>\\0{|}\\u{1b}[0m é\\\\`"#;
        assert_eq!(dot.matches(escaped).count(), 3, "{dot}");
        assert!(dot.len() < 2000 && dot.contains("é…"), "{dot}");
        Ok(())
    });
}
