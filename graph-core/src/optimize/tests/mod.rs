//! Each check that keeps the optimiser legal, with a case that it allows and a near miss.
//!
//! These need no device. The suite's generated graphs test the code that comes of it.

mod fusion;
mod one_group;
mod proofs;
mod relays;
mod shapes;
mod tiles;
mod transients;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::buffer::{Element, Home, Value, View};
use crate::call::Call;
use crate::command::{Argument, Command, KernelCommand, KernelSetting, Launch, Subgraph};
use crate::graph::{Graph, NodeId, NodeSpec};
use crate::plan::{Mapping, Op, Plan, Seat};
use crate::shader::Shader;
use crate::target::Target;
use crate::{Shared, unique_id};

/// Too many lanes for one group to take over.
const WIDE: u32 = 1 << 18;

/// Any variable whose name starts with `x` or `y` is bound to the buffer of that letter.
const VARIABLES: [(&str, &str); 12] = [
    ("x", "read> x: array<u32>"),
    ("x_signed", "read> x_signed: array<i32>"),
    ("x_triples", "read> x_triples: array<vec3u>"),
    ("y", "read_write> y: array<u32>"),
    ("y_again", "read> y_again: array<u32>"),
    ("y_atomic", "read_write> y_atomic: array<atomic<u32>>"),
    ("y_block", "read_write> y_block: Block"),
    ("y_coherent", "read_write> y_coherent: array<u32>"),
    ("y_pairs", "read_write> y_pairs: array<vec2u>"),
    ("y_short", "read_write> y_short: array<u32, 3>"),
    ("y_triples", "read_write> y_triples: array<vec3u>"),
    ("y_tailed", "read_write> y_tailed: Tailed"),
];

/// A kernel in the making. Its body can use `i`, `id`, `lane`, `group`, `tile` and `k`.
#[derive(Clone)]
struct Kernel(KernelCommand);

fn kernel(body: &str) -> Kernel {
    grouped("64", body)
}

fn grouped(size: &str, body: &str) -> Kernel {
    let mut source = "struct Tailed { head: u32, items: array<u32> }
        struct Block { items: array<u32> }
        var<workgroup> tile: array<u32, 64>;
        var<workgroup> ticket: atomic<u32>;
        var<workgroup> heap: array<u32, 3000>;
        var<workgroup> pile: array<u32, 3001>;
        @group(1) @binding(0) var<uniform> k: u32;"
        .to_owned();
    for (binding, (name, declaration)) in VARIABLES.iter().enumerate() {
        source += if name.ends_with("coherent") { "@coherent " } else { "" };
        source += &format!("@group(0) @binding({binding}) var<storage, {declaration};");
    }
    source += &format!("@compute @workgroup_size({size}) fn main(");
    for (name, builtin) in [
        ("lane", "@builtin(local_invocation_index) lane: u32,"),
        ("group", "@builtin(workgroup_id) group: vec3u,"),
    ] {
        let mut words = body.split(|c: char| !c.is_alphanumeric());
        source += if words.any(|word| word == name) { builtin } else { "" };
    }
    source += &format!("@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; {body} }}");
    let entry = Shader::wgsl(&source, "test").and_then(|shader| shader.entry("main"));
    Kernel(KernelCommand::new(entry.unwrap_or_else(|error| panic!("{error}")))).over(WIDE).k(0)
}

impl Kernel {
    fn with(&self, setting: KernelSetting) -> Self {
        let mut kernel = self.clone();
        kernel.0.set(setting);
        kernel
    }

    fn over(&self, width: u32) -> Self {
        self.over_box([width, 1, 1])
    }

    fn over_box(&self, size: [u32; 3]) -> Self {
        self.with(KernelSetting::Launch(Launch::Over(size)))
    }

    fn indirect(&self) -> Self {
        self.with(KernelSetting::Launch(Launch::Indirect(buffer(1))))
    }

    fn k(&self, k: u32) -> Self {
        self.with(KernelSetting::Argument("k".into(), Argument::Value(Value::of(k))))
    }

    fn on(&self, x: &View, y: &View) -> KernelCommand {
        let bind = |kernel: Self, (name, _): (&str, _)| {
            let bytes = if name.starts_with('x') { x } else { y }.clone();
            let argument = Argument::Buffer(bytes.retyped(Element::of::<u8>()));
            kernel.with(KernelSetting::Argument(name.into(), argument))
        };
        VARIABLES.into_iter().fold(self.clone(), bind).0
    }
}

/// One launch of `body` on buffers of 4,096 words.
pub(super) fn call_of(body: &str, size: [u32; 3]) -> Call {
    let command = kernel(body).over_box(size).on(&buffer(4096), &buffer(4096));
    Call::new(&command, &Target::typical()).expect("a valid launch").expect("some invocations")
}

/// A user's buffer. Small ones share an allocation.
fn buffer(words: u32) -> View {
    static POOLED: AtomicU64 = AtomicU64::new(0);
    let size = u64::from(words) * 4;
    let (allocation, offset) = match words <= 1024 {
        true => (0, POOLED.fetch_add(size.next_multiple_of(256), Relaxed)),
        false => (unique_id(), 0),
    };
    let home = Home::Device { device: 0, allocation, offset, lease: Shared(Arc::new(())) };
    View::new(home, size, Element::of::<u32>())
}

fn words(view: &View, start: u32, count: u32) -> View {
    view.part(u64::from(start) * 4..u64::from(start + count) * 4)
}

struct Sketch(Graph);

impl Sketch {
    fn new() -> Self {
        Self::for_target(|_| {})
    }

    fn for_target(adjust: impl FnOnce(&mut Target)) -> Self {
        let mut target = Target { id: 0, ..Target::typical() };
        adjust(&mut target);
        Self(Graph::new(target.into(), false))
    }

    fn transient(&mut self, words: u32) -> View {
        self.0.transient(Element::of::<u32>(), words as usize).unwrap()
    }

    fn add_after(&mut self, command: Command, after: &[NodeId]) -> NodeId {
        self.0.add(NodeSpec { command, label: None, after: after.into() }).unwrap()
    }

    fn run(&mut self, kernel: &Kernel, x: &View, y: &View) -> NodeId {
        self.add_after(Command::Kernel(kernel.on(x, y)), &[])
    }

    fn body(self) -> Subgraph {
        Subgraph { graph: Shared::new(self.0), inputs: Vec::new(), params: Vec::new() }
    }

    fn run_if(&mut self, kernel: &Kernel, x: &View, y: &View) {
        let mut body = Self::new();
        body.run(kernel, x, y);
        self.branch(body);
    }

    fn branch(&mut self, body: Self) {
        let (kind, arms) = (crate::command::NodeKind::If, vec![None, Some(body.body())]);
        self.add_after(Command::Branch { kind, selector: buffer(1), arms }, &[]);
    }

    fn plan(&self) -> Plan {
        crate::compile::plan(&self.0, true).unwrap()
    }

    /// Each kernel reads what the one before it wrote.
    fn chain(mut self, kernels: &[&Kernel]) -> Plan {
        let buffers = Vec::from_iter((0..=kernels.len()).map(|_| buffer(WIDE)));
        for (kernel, ends) in kernels.iter().zip(buffers.windows(2)) {
            self.run(kernel, &ends[0], &ends[1]);
        }
        self.plan()
    }
}

fn ops(plan: &Plan) -> impl Iterator<Item = &Op> {
    plan.segments.iter().flat_map(|segment| &segment.ops)
}

/// How the last node of a plan is joined to those before it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Joint {
    Apart,
    InLane,
    Barrier,
    /// Some of what it follows is done by each group for itself.
    Folded,
    Collapsed,
}

fn joint(plan: &Plan) -> Joint {
    let last = Some(plan.origins.len() as u32 - 1);
    let is_serial = |seat: &Seat| matches!(seat.mapping, Mapping::Serial { .. });
    let is_last = |seat: &Seat| seat.origin == last && &*seat.kernel == "main";
    match ops(plan).map(|op| &*op.seats).find(|seats| seats.last().is_some_and(is_last)) {
        None | Some([] | [_]) => Joint::Apart,
        Some([.., seat]) if is_serial(seat) => Joint::Collapsed,
        Some(seats) if seats.iter().any(is_serial) => Joint::Folded,
        Some([.., seat]) if seat.barrier_before => Joint::Barrier,
        Some(_) => Joint::InLane,
    }
}

fn joint_of(first: &Kernel, second: &Kernel) -> Joint {
    joint(&Sketch::new().chain(&[first, second]))
}

fn copy() -> Kernel {
    kernel("y[i] = x[i];")
}
