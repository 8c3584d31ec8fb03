//! Seeded sequences of calls, most of them senseless. None may panic, give an internal error, make a
//! plan that the checker or the layer objects to, or touch memory that it was not given.

use std::panic::{AssertUnwindSafe, catch_unwind};

use command_graph::plan::{Action, Plan, StepWork};
use command_graph::{
    Buffer, BufferCopy, Command, CommandGraph, Device, Download, Empty, ErrorKind, Executable,
    Fill, HostTask, If, Kernel, NodeId, Param, Repeat, Result, Subgraph, Submission, Switch,
    Update, Upload, While,
};
use fastrand::Rng;

use crate::harness::{assert_each, on_every_device, witness};
use crate::ops::{bare, onto};
use crate::random::seeds;

const CALLS_PER_SEED: usize = 120;
const SIZES: [usize; 12] =
    [0, 1, 1, 1, 2, 3, 64, 64, 65, u32::MAX as usize, usize::MAX / 4 + 1, usize::MAX];
const COUNTS: [u32; 8] = [0, 1, 2, 3, 64, 65, 65_536, u32::MAX];
const NAMES: [&str; 8] = ["x", "x", "y", "z", "k", "", "\"<a>\n\0", "é\u{202e}"];
const ENTRIES: [&str; 5] = ["assign", "add", "add_scaled", "sum", "reverse"];
/// Plans that would take longer than about this many nanoseconds are made, but not run.
const MOST_COST: u64 = 50_000_000;

struct Fuzzer {
    rng: Rng,
    device: Device,
    buffers: Vec<Buffer<u32>>,
    /// Never written, so that no launch is both within the limit and endless.
    counts: Buffer<u32>,
    params: Vec<Param<u32>>,
    graphs: Vec<CommandGraph>,
    nodes: Vec<NodeId>,
    executables: Vec<Executable>,
    runs: Vec<Submission>,
}

/// Where a command goes.
enum Sink {
    Graph(usize),
    Replacement(usize, NodeId),
    Queue,
}

/// Favours the newest.
fn index_of<T>(rng: &Rng, items: &[T]) -> usize {
    let mut rng = rng.clone();
    rng.usize(..items.len()).max(rng.usize(..items.len()))
}

macro_rules! pick {
    ($self:ident.$list:ident) => {{
        let index = index_of(&$self.rng.fork(), &$self.$list);
        &$self.$list[index]
    }};
}

fn cost(plan: &Plan, actions: &[Action]) -> u64 {
    let each = actions.iter().map(|action| match action {
        Action::Segment(index) => plan.segments[*index].cost.saturating_add(100_000),
        Action::Loop(inner) => cost(plan, &inner.body).saturating_mul(inner.rounds),
    });
    each.fold(0, u64::saturating_add)
}

fn is_quick(plan: &Plan) -> bool {
    plan.steps.iter().all(|step| match &step.work {
        StepWork::Device(actions) => cost(plan, actions) < MOST_COST,
        StepWork::Host(_) => true,
    })
}

impl Fuzzer {
    fn new(device: &Device, seed: u64) -> Result<Self> {
        let mut graph = CommandGraph::new(device);
        Ok(Self {
            rng: Rng::with_seed(seed),
            device: device.clone(),
            buffers: vec![device.buffer(64)?, device.buffer_from(&[1; 64])?],
            counts: device.buffer_from(&[0, 1, 2, 1, u32::MAX])?,
            params: vec![Param::new(1)],
            nodes: vec![graph.add(Empty::new())?],
            executables: vec![graph.finalize()?],
            graphs: vec![graph],
            runs: Vec::new(),
        })
    }

    fn any<T: Copy>(&mut self, of: &[T]) -> T {
        of[self.rng.usize(..of.len())]
    }

    fn buffer(&mut self) -> Buffer<u32> {
        pick!(self.buffers).clone()
    }

    fn word(&mut self) -> Result<Buffer<u32>> {
        self.buffer().slice(..self.any(&[1, 1, 1, 1, 1, 0, 2]))
    }

    /// Any bytes of a buffer, at any alignment.
    fn bytes(&mut self, len: usize) -> Result<Buffer<u8>> {
        let start = self.rng.usize(..6);
        self.buffer().cast::<u8>()?.slice(start..start + len)
    }

    fn kernel(&mut self) -> Result<Kernel> {
        let (entry, name, count) = (self.any(&ENTRIES), self.any(&NAMES), self.any(&COUNTS));
        let kernel = onto(entry, &self.buffer()).bind("x", &self.buffer());
        let kernel = kernel.bind("z", &self.buffer()).arg("k", 1u32).label(name);
        Ok(match self.rng.u32(..20) {
            0 => kernel.over([count, self.any(&COUNTS[..6]), self.any(&[0, 1, 1, 3])]),
            1 => kernel.range(count, self.any(&COUNTS)),
            2 => kernel.indirect(&self.counts.slice(self.rng.usize(..5)..self.rng.usize(..=5))?),
            3 => kernel.bind(name, &self.bytes(64)?),
            4 => kernel.arg(name, [0u8; 7]),
            5 => kernel.constant(name, f64::NAN).local(name, count).for_overwrite(name),
            6 | 7 => kernel.param("k", pick!(self.params)),
            8 => kernel.bind("k", &self.buffer()),
            9 => kernel.arg("x", [7u32; 100]),
            10 | 11 => kernel.after(*pick!(self.nodes)),
            12 => bare::<f32>(entry).over(count).bind("y", &self.buffer()),
            _ => kernel,
        })
    }

    fn body(&mut self) -> Subgraph {
        let body = Subgraph::new(pick!(self.graphs));
        let (inner, outer) = (pick!(self.params).clone(), pick!(self.params).clone());
        match self.rng.u32(..8) {
            0 | 1 => body.bind("x", &self.buffer()),
            2 => body.arg(&inner, 3),
            3 => body.param(&inner, &outer),
            _ => body,
        }
    }

    fn send(&mut self, sink: Sink, command: impl Command) -> Result<()> {
        match sink {
            Sink::Graph(index) => {
                let graph = &mut self.graphs[index];
                let before = graph.nodes().len();
                let added = graph.add(command);
                assert_eq!(graph.nodes().len(), before + usize::from(added.is_ok()));
                self.nodes.push(added?);
                Ok(())
            }
            Sink::Replacement(index, node) => {
                self.executables[index].update(&Update::new().replace(node, command))
            }
            Sink::Queue => {
                let mut queue = self.device.queue();
                queue.add(command)?;
                self.runs.push(queue.finish());
                Ok(())
            }
        }
    }

    fn command(&mut self, sink: Sink) -> Result<()> {
        macro_rules! send {
            ($command:expr) => {{
                let command = $command;
                self.send(sink, command)
            }};
        }
        let (len, count) = (self.rng.usize(..10), self.any(&[0, 1, 2, 2, 3, 40, u32::MAX]));
        // A queue runs at once, so it gets none of those that may be endless.
        match self.rng.u32(..if matches!(sink, Sink::Queue) { 7 } else { 18 }) {
            0 => send!(Fill::new(&self.bytes(len)?, 9)),
            1 => send!(BufferCopy::new(&self.bytes(len)?, &self.bytes(len)?)),
            2 => {
                let [a, b, c, d, e, f, g] = [(); 7].map(|()| self.any(&SIZES));
                let copy = BufferCopy::new(&self.buffer(), &self.buffer());
                send!(copy.region_3d([a, b, c], [d, e], [f, g]))
            }
            3 => send!(Upload::new(&self.bytes(len)?).data(&vec![3u8; self.any(&[len, len, 4])])),
            4 => send!(Download::new(&self.bytes(len)?)),
            5 => {
                let buffers = (self.bytes(len)?.writing(), vec![self.buffer().reading(); len % 3]);
                send!(HostTask::blocking(buffers, move |(mut bytes, _)| {
                    bytes.fill(1);
                    if len == 9 { Err("on purpose".into()) } else { Ok(()) }
                }))
            }
            6 => send!(Upload::new(&self.buffer())),
            7 => send!(self.body()),
            8 => send!(If::new(&self.word()?, self.body())),
            9 => send!(Switch::new(&self.word()?).case(self.body()).otherwise(self.body())),
            10 => send!(While::new(&self.word()?, count, self.body())),
            11 => send!(Repeat::new(count, self.body())),
            _ => send!(self.kernel()?),
        }
    }

    fn update(&mut self) -> Update {
        let (node, name, count) = (*pick!(self.nodes), self.any(&NAMES), self.any(&COUNTS));
        match self.rng.u32(..6) {
            0 => Update::new().bind(node, name, &self.buffer()),
            1 => Update::new().over(node, count).arg(node, name, count),
            2 => Update::new().rebind(&self.buffer(), &self.buffer()),
            3 => Update::new().swap(&self.buffer(), &self.buffer()),
            _ => Update::new().enable(node, self.rng.bool()),
        }
    }

    fn submit(&mut self, executable: &Executable) -> Result<()> {
        let plan = executable.plan();
        assert!(!plan.to_string().contains('\0'));
        if !is_quick(&plan) {
            return Ok(());
        }
        let run = match self.rng.u32(..6) {
            0 => return executable.profile().wait().map(|profile| drop(profile.to_string())),
            1 => executable.submit_n(self.any(&[0, 2, 17])),
            2 => {
                let mut run = executable.run()?;
                _ = run.upload(*pick!(self.nodes), &[1u32; 64]);
                _ = executable.update(&Update::new().enable(*pick!(self.nodes), false));
                run.submit()
            }
            _ => executable.submit(),
        };
        self.runs.push(run);
        Ok(())
    }

    fn call(&mut self) -> Result<()> {
        let graph = index_of(&self.rng.fork(), &self.graphs);
        let chosen = index_of(&self.rng.fork(), &self.executables);
        let (executable, node) = (self.executables[chosen].clone(), *pick!(self.nodes));
        let (size, name) = (self.any(&SIZES), self.any(&NAMES));
        // Gigabytes are within the limits of some devices.
        let len = if size == u32::MAX as usize { 128 } else { size };
        match self.rng.u32(..44) {
            0 => self.buffers.push(self.device.buffer(len)?.labeled(name)),
            1 => {
                let slice = self.buffer().slice(self.any(&SIZES[..6])..size)?;
                self.buffers.push(slice);
            }
            2 => self.buffers.push(self.graphs[graph].transient(len)?),
            3 if self.rng.bool() => self.buffers.push(self.graphs[graph].input(name, len)?),
            3 => self.params.push(self.graphs[graph].pass()),
            4..=6 => self.graphs.push(CommandGraph::new(&self.device)),
            7 => self.graphs.push(CommandGraph::strict(&self.device)),
            8 | 9 => self.graphs[graph].make_edge(node, *pick!(self.nodes))?,
            10..=13 => self.executables.push(self.graphs[graph].finalize()?),
            14..=17 => self.submit(&executable)?,
            18 | 19 => executable.update(&self.update())?,
            20 => executable.update_from(&self.graphs[graph])?,
            21 => executable.set(pick!(self.params), 2)?,
            22 => self.command(Sink::Replacement(chosen, node))?,
            23 => self.command(Sink::Queue)?,
            24 => self.buffer().write(&vec![1; len % 100]).wait()?,
            25 => drop(self.bytes(size % 10)?.read().wait()?),
            26 => assert!(self.graphs[graph].to_dot().ends_with("}\n")),
            27 if let Some(run) = self.runs.pop() => {
                let outcome = run.wait()?;
                _ = (
                    outcome.download::<u8>(node),
                    outcome.download::<u64>(node),
                    outcome.passes(node),
                );
            }
            28 if self.buffers.len() > 1 => drop(self.buffers.pop()),
            _ => self.command(Sink::Graph(graph))?,
        }
        Ok(())
    }

    /// Returns how many calls were accepted.
    fn run(mut self) -> usize {
        let is_accepted = |result: Result<()>| {
            let result = result.inspect_err(|e| assert_ne!(e.kind(), ErrorKind::Internal, "{e}"));
            result.is_ok()
        };
        let accepted = (0..CALLS_PER_SEED).filter(|_| is_accepted(self.call())).count();
        self.runs.into_iter().for_each(|run| _ = is_accepted(run.wait().map(drop)));
        is_accepted(self.counts.read().wait().map(drop));
        accepted
    }
}

#[test]
fn no_sequence_of_calls_panics() {
    on_every_device(|device| {
        let (mut accepted, mut calls) = (0, 0);
        for seed in seeds().step_by(5) {
            let before = device.buffer_from(&[77u32; 64])?;
            let fuzzer = Fuzzer::new(device, seed)?;
            let after = device.buffer_from(&[77u32; 64])?;
            let ended = catch_unwind(AssertUnwindSafe(|| fuzzer.run()));
            accepted += ended.map_err(|_| format!("seed {seed} panicked"))?;
            calls += CALLS_PER_SEED;
            if let Some(complaint) = witness::take().complaints().first() {
                return Err(format!("seed {seed}: {complaint}").into());
            }
            [before, after].iter().for_each(|canary| assert_each(canary, |_| 77));
        }
        assert!(accepted > calls / 4 && accepted < calls, "{accepted} of {calls} were accepted");
        Ok(())
    });
}
