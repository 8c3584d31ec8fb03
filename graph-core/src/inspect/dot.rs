//! A graph in Graphviz's DOT language, as it was recorded: loops are not unrolled, and a graph that
//! `finalize` would refuse can still be drawn.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::{Edge, Edges, End, Footprint};
use crate::buffer::{Home, View};
use crate::command::{Command, NodeKind, Subgraph};
use crate::graph::{Graph, Node};

const PREAMBLE: &str = r##"digraph {
compound=true; fontname="sans-serif"; fontsize=11; labeljust=l; ranksep=0.3;
label="solid: explicit edge\ldashed: inferred from a conflict\l";
node [shape=box, style="rounded,filled", fillcolor=white, fontname="sans-serif", fontsize=11];
edge [fontname="sans-serif", fontsize=9, fontcolor="#1f5fa8"];
"##;

/// Graphviz refuses very long strings, and nobody could read them.
const LINE_CHARS: usize = 160;
/// The most buffers that are named on one edge.
const EDGE_BUFFERS: usize = 3;

impl Graph {
    pub fn to_dot(&self) -> String {
        let mut drawing = Drawing(PREAMBLE.to_owned());
        drawing.graph(self, "n", &Inputs::default());
        drawing.0 + "}\n"
    }
}

/// What is bound to each input, by its id.
#[derive(Clone, Default)]
struct Inputs(FxHashMap<u64, View>);

impl Inputs {
    fn resolve(&self, view: &View) -> View {
        match self.0.get(&view.storage.id) {
            Some(bound) => bound.part(view.bytes()),
            None => view.clone(),
        }
    }

    fn inside(&self, body: &Subgraph) -> Self {
        let mut inner = self.clone();
        for (name, view) in &body.inputs {
            inner.0.extend(body.graph.find_input(name).map(|i| (i.storage.id, self.resolve(view))));
        }
        inner
    }
}

/// Where edges meet what has been drawn for a node.
struct Anchor {
    id: String,
    is_cluster: bool,
}

impl Anchor {
    /// Edges cannot end at a cluster, so each has a hidden point on its `in` side and its `out`.
    fn at(&self, side: &str) -> String {
        if self.is_cluster { format!("{}_{side}", self.id) } else { self.id.clone() }
    }
}

struct Drawing(String);

impl Drawing {
    fn line(&mut self, text: String) {
        self.0.extend([&text, "\n"]);
    }

    /// Draws the nodes and edges of `graph`, with ids that start with `prefix`. Returns what it
    /// touches, the ids that no edge leads to, and those that none leads from.
    fn graph(
        &mut self,
        graph: &Graph,
        prefix: &str,
        inputs: &Inputs,
    ) -> (Footprint, [Vec<String>; 2]) {
        let (anchors, footprints): (Vec<_>, Vec<_>) = (0..graph.nodes().len())
            .map(|index| self.node(graph, index, format!("{prefix}{index}"), inputs))
            .unzip();
        let Edges { by_ends, junctions } = Edges::new(graph, &footprints);
        let junctions: Vec<_> = (0..junctions)
            .map(|index| Anchor { id: format!("{prefix}j{index}"), is_cluster: false })
            .collect();
        for Anchor { id, .. } in &junctions {
            self.line(format!("{id} [shape=point, color=\"#1f5fa8\"];"));
        }
        let anchor = |end| match end {
            End::Node(index) => &anchors[index],
            End::Junction(index) => &junctions[index],
        };
        for (&(from, to), edge) in &by_ends {
            self.edge(anchor(from), anchor(to), edge, matches!(to, End::Node(_)));
        }
        let (tails, heads): (BTreeSet<_>, BTreeSet<_>) = by_ends.into_keys().unzip();
        let loose = [(heads, "in"), (tails, "out")].map(|(linked, side)| {
            let ends = (0..anchors.len()).map(End::Node).filter(|end| !linked.contains(end));
            ends.map(|end| anchor(end).at(side)).collect()
        });
        (footprints.concat(), loose)
    }

    fn edge(&mut self, from: &Anchor, to: &Anchor, edge: &Edge, ends_at_node: bool) {
        let mut attributes = vec![match edge.is_explicit {
            true => "style=solid".to_owned(),
            false => "style=dashed, color=\"#1f5fa8\"".to_owned(),
        }];
        if !ends_at_node {
            attributes.push("arrowhead=none".to_owned());
        } else if !edge.buffers.is_empty() {
            let mut names: Vec<_> =
                edge.buffers.iter().take(EDGE_BUFFERS).map(|b| b.to_string()).collect();
            let more = edge.buffers.len() - names.len();
            names.extend((more > 0).then(|| format!("and {more} more")));
            attributes.push(format!("label={}", quoted(&names)));
        }
        for (anchor, end) in [(from, "ltail"), (to, "lhead")] {
            attributes.extend(anchor.is_cluster.then(|| format!("{end}=cluster_{}", anchor.id)));
        }
        self.line(format!("{} -> {} [{}];", from.at("out"), to.at("in"), attributes.join(", ")));
    }

    fn node(
        &mut self,
        graph: &Graph,
        index: usize,
        id: String,
        inputs: &Inputs,
    ) -> (Anchor, Footprint) {
        let node = graph.node(index);
        let mut footprint = footprint(node, inputs);
        let mut lines = vec![graph.name(index).to_string()];
        lines.extend(details(node, inputs));
        let bodies = bodies(&node.command);
        let Some(bodies) = bodies else {
            let colour = match node.command.kind() {
                NodeKind::Kernel => "#e3f0ff",
                NodeKind::HostTask | NodeKind::Upload | NodeKind::Download => "#fff1d6",
                _ => "white",
            };
            self.line(format!("{id} [label={}, fillcolor=\"{colour}\"];", quoted(&lines)));
            return (Anchor { id, is_cluster: false }, footprint);
        };

        self.open_cluster(&id, &lines);
        for side in ["in", "out"] {
            self.line(format!("{id}_{side} [shape=point, style=invis];"));
        }
        let mut hidden = Vec::new();
        for (arm, (title, body)) in bodies.into_iter().enumerate() {
            let prefix = format!("{id}_{arm}_");
            title.as_ref().inspect(|title| self.open_cluster(&prefix, std::slice::from_ref(title)));
            let (inner, [first, last]) = self.graph(&body.graph, &prefix, &inputs.inside(body));
            title.inspect(|_| self.line("}".to_owned()));
            // Each use of a graph has transients of its own.
            let is_own = |view: &View| match view.storage.home {
                Home::Transient { graph } => graph == body.graph.id(),
                _ => false,
            };
            footprint.extend(inner.into_iter().filter(|(view, _)| !is_own(view)));
            hidden.extend(first.iter().map(|first| format!("{id}_in -> {first} [style=invis];")));
            hidden.extend(last.iter().map(|last| format!("{last} -> {id}_out [style=invis];")));
        }
        hidden.into_iter().for_each(|edge| self.line(edge));
        self.line("}".to_owned());
        let mut seen = FxHashSet::default();
        footprint.retain(|(view, writes)| seen.insert((view.storage.id, view.bytes(), *writes)));
        (Anchor { id, is_cluster: true }, footprint)
    }

    fn open_cluster(&mut self, id: &str, lines: &[String]) {
        self.line(format!(
            "subgraph cluster_{id} {{ style=rounded; color=gray50; label={};",
            quoted(lines)
        ));
    }
}

/// What the node itself touches, apart from the graphs inside it.
fn footprint(node: &Node, inputs: &Inputs) -> Footprint {
    let accesses = node.calls.iter().flat_map(|call| call.accesses());
    let mut views: Vec<_> = accesses.map(|access| (access.view, access.writes)).collect();
    match &node.command {
        Command::Upload { dst, .. } => views.push((dst, true)),
        Command::Download { src: view }
        | Command::Branch { selector: view, .. }
        | Command::While { flag: view, .. } => views.push((view, false)),
        Command::Host { buffers, .. } => views.extend(buffers.iter().map(|b| (&b.view, b.writes))),
        _ => {}
    }
    views.into_iter().map(|(view, writes)| (inputs.resolve(view), writes)).collect()
}

/// The lines under a node's name.
fn details(node: &Node, inputs: &Inputs) -> Vec<String> {
    let name = |view| inputs.resolve(view);
    let line = match &node.command {
        Command::Kernel(kernel) => {
            let entry = &kernel.entry.name;
            let Some(call) = node.calls.first() else {
                return vec![format!("{entry}: no invocations")];
            };
            let size = |[x, y, z]: [u32; 3]| format!("{x}x{y}x{z}");
            let groups = call.groups().map_or("indirect".to_owned(), size);
            return vec![
                format!("{entry}: {groups} groups of {}", size(call.kernel.group)),
                format!("local memory: {} bytes", call.kernel.local_bytes()),
            ];
        }
        Command::Empty | Command::Subgraph(_) => return Vec::new(),
        Command::Host { .. } => "on the host".to_owned(),
        Command::Copy { src, dst, .. } => format!("copy {} to {}", name(src), name(dst)),
        Command::TextureCopy(copy) => {
            let (texture, buffer) = (&copy.texture, &copy.buffer);
            let (src, dst) = if copy.to_buffer { (texture, buffer) } else { (buffer, texture) };
            format!("copy {} to {}", name(src), name(dst))
        }
        Command::Fill { dst, .. } => format!("fill {}", name(dst)),
        Command::Upload { dst, .. } => format!("upload to {}", name(dst)),
        Command::Download { src } => format!("download {}", name(src)),
        Command::Branch { kind, selector, .. } => format!("{kind} {}", name(selector)),
        Command::While { flag, cap, .. } => format!("while {}, at most {cap} passes", name(flag)),
        Command::Repeat { count, .. } => format!("repeat {count} times"),
    };
    vec![line]
}

/// The graphs inside a command that can hold any. The arms of a branch have titles.
fn bodies(command: &Command) -> Option<Vec<(Option<String>, &Subgraph)>> {
    match command {
        Command::Subgraph(body) | Command::While { body, .. } | Command::Repeat { body, .. } => {
            Some(vec![(None, body)])
        }
        Command::Branch { kind, arms, .. } => {
            let title = |arm: usize| match (kind, arm + 1 == arms.len()) {
                (NodeKind::If, true) => "then".to_owned(),
                (NodeKind::If, false) | (_, true) => "otherwise".to_owned(),
                (_, false) => format!("case {arm}"),
            };
            let arms = arms.iter().enumerate();
            Some(arms.filter_map(|(arm, body)| Some((Some(title(arm)), body.as_ref()?))).collect())
        }
        _ => None,
    }
}

/// A DOT string that shows `lines` letter for letter. Names come with control characters escaped.
fn quoted(lines: &[String]) -> String {
    let escaped = |line: &String| {
        let mut text: String = line.chars().take(LINE_CHARS).collect();
        text.extend((text.len() < line.len()).then_some('…'));
        // Graphviz expands HTML entities even in plain strings.
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", lines.iter().map(escaped).collect::<Vec<_>>().join("\\n"))
}
