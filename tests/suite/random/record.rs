//! Records a model through the public API.

use std::collections::HashMap;
use std::sync::LazyLock;

use command_graph::{
    Buffer, BufferCopy, Command, CommandGraph, Device, Download, Empty, Fill, HostTask, If, Kernel,
    NodeId, Param, Repeat, Shader, Subgraph, Switch, Update, Upload, While,
};

use super::model::{Body, Entry, Graph, Node, Op, PARAMS, Place, Value, host_work, upload_data};
use crate::harness::TestResult;

static SHADER: LazyLock<Shader> = LazyLock::new(|| {
    Shader::wgsl(include_str!("../shaders/random.wgsl")).expect("random.wgsl is valid")
});

/// Where a command goes: into a graph, or into an update that puts it in the place of a node.
trait Sink {
    type Output;
    fn put(self, command: impl Command) -> TestResult<Self::Output>;
}

impl Sink for &mut CommandGraph {
    type Output = NodeId;
    fn put(self, command: impl Command) -> TestResult<NodeId> {
        Ok(self.add(command)?)
    }
}

impl Sink for NodeId {
    type Output = Update;
    fn put(self, command: impl Command) -> TestResult<Update> {
        Ok(Update::new().replace(self, command))
    }
}

pub struct Recorder {
    device: Device,
    /// By the number of the memory.
    pub buffers: HashMap<usize, Buffer<u32>>,
    pub params: [Param<u32>; PARAMS],
    /// The pass numbers of the loops that are being recorded, innermost last.
    passes: Vec<Param<u32>>,
    /// By id, so that a child used twice is one graph.
    children: HashMap<usize, CommandGraph>,
}

impl Recorder {
    pub fn new(device: &Device, kept: &[Vec<u32>], params: [u32; PARAMS]) -> TestResult<Self> {
        let buffers =
            kept.iter().enumerate().map(|(memory, words)| Ok((memory, device.buffer_from(words)?)));
        Ok(Self {
            device: device.clone(),
            buffers: buffers.collect::<TestResult<_>>()?,
            params: params.map(Param::new),
            passes: Vec::new(),
            children: HashMap::new(),
        })
    }

    pub fn root(&mut self, model: &Graph) -> TestResult<CommandGraph> {
        self.children.clear();
        self.graph(model, false)
    }

    fn graph(&mut self, model: &Graph, is_loop: bool) -> TestResult<CommandGraph> {
        let mut graph = CommandGraph::new(&self.device);
        for transient in &model.transients {
            self.buffers.insert(transient.memory, graph.transient(transient.len)?);
        }
        for (index, input) in model.inputs.iter().enumerate() {
            self.buffers.insert(input.memory, graph.input(&format!("input {index}"), input.len)?);
        }
        self.passes.extend(is_loop.then(|| graph.pass()));
        let ids = model
            .nodes
            .iter()
            .map(|node| self.command(node, &mut graph))
            .collect::<TestResult<Vec<_>>>()?;
        self.passes.pop_if(|_| is_loop);
        for (node, &id) in model.nodes.iter().zip(&ids) {
            node.after.iter().try_for_each(|&before| graph.make_edge(ids[before], id))?;
        }
        Ok(graph)
    }

    fn body(&mut self, body: &Body, is_loop: bool) -> TestResult<Subgraph> {
        // One with no inputs uses the memory of the recording that it stands in, so it cannot be shared.
        if body.arguments.is_empty() || !self.children.contains_key(&body.graph.id) {
            let child = self.graph(&body.graph, is_loop)?;
            self.children.insert(body.graph.id, child);
        }
        let mut usage = Subgraph::new(&self.children[&body.graph.id]);
        for (index, &argument) in body.arguments.iter().enumerate() {
            usage = usage.bind(&format!("input {index}"), &self.slice(argument)?);
        }
        Ok(match body.first_param {
            None => usage,
            Some(Value::Fixed(value)) => usage.arg(&self.params[0], value),
            Some(value) => usage.param(&self.params[0], self.param(value)),
        })
    }

    fn slice(&self, place: Place) -> TestResult<Buffer<u32>> {
        Ok(self.buffers[&place.memory].slice(place.words())?)
    }

    fn param(&self, value: Value) -> &Param<u32> {
        match value {
            Value::Param(index) => &self.params[index],
            _ => self.passes.last().expect("a pass number is used only in a loop"),
        }
    }

    fn kernel(&self, entry: Entry, y: Place, k: Value) -> TestResult<Kernel> {
        let kernel = SHADER.kernel(&format!("{entry:?}"))?.bind(output(entry), &self.slice(y)?);
        Ok(match k {
            Value::Fixed(value) => kernel.arg("k", value),
            _ => kernel.param("k", self.param(k)),
        })
    }

    fn command<S: Sink>(&mut self, node: &Node, sink: S) -> TestResult<S::Output> {
        macro_rules! put {
            ($command:expr) => {
                sink.put($command.label(&node.label))
            };
        }
        match node.op {
            Op::Empty => put!(Empty::new()),
            Op::Kernel { entry, y, x, k } => {
                let kernel = self.kernel(entry, y, k)?.over(invocations(entry, y, x));
                put!(kernel.bind("x", &self.slice(x.unwrap_or(y))?))
            }
            Op::Indirect { y, groups, k } => {
                put!(self.kernel(Entry::Step, y, k)?.indirect(&self.slice(groups)?))
            }
            Op::Copy { src, dst } => put!(BufferCopy::new(&self.slice(src)?, &self.slice(dst)?)),
            Op::CopyRows { src, dst, width } => {
                let copy = BufferCopy::new(&self.slice(src)?, &self.slice(dst)?);
                put!(copy.region_2d([width, 2], src.len - width, dst.len - width))
            }
            Op::Fill { dst, value } => put!(Fill::new(&self.slice(dst)?, value)),
            Op::FillBytes { dst, value } => {
                put!(Fill::new(&self.slice(dst)?.cast()?.slice(1..4 * dst.len - 1)?, value))
            }
            Op::Upload { dst, first } => {
                put!(Upload::new(&self.slice(dst)?).data(&upload_data(first, dst.len)))
            }
            Op::Download { src } => put!(Download::new(&self.slice(src)?)),
            Op::Host { src, dst, is_async } => {
                put!(host_task(&self.slice(src)?, &self.slice(dst)?, is_async))
            }
            Op::Subgraph(ref body) => put!(self.body(body, false)?),
            Op::If { flag, ref then, ref otherwise } => {
                let branch = If::new(&self.slice(flag)?, self.body(then, false)?);
                match otherwise {
                    Some(body) => put!(branch.otherwise(self.body(body, false)?)),
                    None => put!(branch),
                }
            }
            Op::Switch { selector, ref cases, ref otherwise } => {
                let mut switch = Switch::new(&self.slice(selector)?);
                for case in cases {
                    switch = switch.case(self.body(case, false)?);
                }
                match otherwise {
                    Some(body) => put!(switch.otherwise(self.body(body, false)?)),
                    None => put!(switch),
                }
            }
            Op::While { flag, cap, ref body } => {
                put!(While::new(&self.slice(flag)?, cap, self.body(body, true)?))
            }
            Op::Repeat { count, ref body } => put!(Repeat::new(count, self.body(body, true)?)),
        }
    }

    /// Turns node `id`, which was `old`, into `new`: setting by setting where that can be done.
    pub fn change(&mut self, id: NodeId, old: &Op, new: &Node) -> TestResult<Update> {
        match (old, &new.op) {
            (&Op::Kernel { entry: was, .. }, &Op::Kernel { entry, y, x, k: Value::Fixed(k) })
                if was == entry =>
            {
                Ok(Update::new()
                    .bind(id, output(entry), &self.slice(y)?)
                    .bind(id, "x", &self.slice(x.unwrap_or(y))?)
                    .arg(id, "k", k)
                    .over(id, invocations(entry, y, x)))
            }
            _ => self.command(new, id),
        }
    }
}

fn output(entry: Entry) -> &'static str {
    if entry == Entry::Scatter { "bins" } else { "y" }
}

fn invocations(entry: Entry, y: Place, x: Option<Place>) -> u32 {
    let count = match (entry, x) {
        (Entry::Scatter, Some(x)) => x.len,
        (Entry::Rotate, _) => y.len.next_multiple_of(64),
        _ => y.len,
    };
    count as u32
}

fn host_task(src: &Buffer<u32>, dst: &Buffer<u32>, is_async: bool) -> HostTask {
    let declared = (src.reading(), dst.writing());
    if is_async {
        HostTask::future(declared, |(src, mut dst)| async move {
            tokio::task::yield_now().await;
            host_work(&src, &mut dst);
            Ok(())
        })
    } else {
        HostTask::blocking(declared, |(src, mut dst)| {
            host_work(&src, &mut dst);
            Ok(())
        })
    }
}
