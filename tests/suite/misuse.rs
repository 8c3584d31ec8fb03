//! Each mistake in a command is refused at `add`, names the node, and changes nothing.

use command_graph::{
    BufferCopy, CommandGraph, Empty, Fill, If, Param, Shader, Switch, Upload, While,
};

use crate::harness::{Config, assert_each, on_every_device, refused_at, run};
use crate::kernels::launch_kernel;
use crate::ops::{LEN, add, bare, onto, zeros};

/// Adds each command under a label, expects the refusal to mention the given words, and checks that
/// the graph is left empty.
macro_rules! assert_refused {
    ($device:expr, $($command:expr => $mentions:expr),+ $(,)?) => {{
        let mut graph = CommandGraph::new($device);
        $(
            println!("{}", stringify!($command));
            refused_at(graph.add($command.label("culprit")), "culprit", &$mentions);
        )+
        assert_eq!(graph.nodes(), []);
    }};
}

#[test]
fn bad_bindings() {
    on_every_device(|device| {
        let [y] = zeros(device);
        assert_refused!(device,
            onto("add_scaled", &y).arg("k", 1) => ["`x`"],
            onto("add", &y) => ["`k`"],
            add(&y, 1).bind("why", &y) => ["why"],
            add(&y, 1).bind("y", &device.buffer::<f32>(LEN)?) => ["`y`", "f32", "i32"],
            add(&y, 1).bind("y", &device.buffer::<u64>(LEN)?) => ["`y`", "u64", "i32"],
            add(&y, 1).bind("y", &y.cast::<u8>()?.slice(1..9)?) => ["`y`"],
            onto("add", &y).arg("k", 1f32) => ["`k`", "f32", "i32"],
            onto("add", &y).arg("k", [1, 2]) => ["`k`"],
            onto("add", &y).param("k", &Param::new(1u32)) => ["`k`", "u32", "i32"],
            onto("add", &y).bind("k", &y.slice(0..0)?) => ["`k`"],
            bare::<i32>("add").range(64, 64).arg("k", 1).arg("y", [0; 64]) => ["`y`"],
        );
        Ok(())
    });
}

#[test]
fn three_floats_do_not_pass_for_a_padded_vector() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "@group(0) @binding(0) var<storage, read_write> points: array<vec3f>;
             @compute @workgroup_size(1) fn main() { points[0].x = 1.0; }",
        )?;
        let packed = device.buffer::<[f32; 3]>(4)?;
        assert_refused!(device, shader.kernel("main")?.range(1, 1).bind("points", &packed) => ["points", "12", "16"]);
        Ok(())
    });
}

#[test]
fn bad_launches() {
    on_every_device(|device| {
        let ([y], out) = (zeros(device), device.buffer::<u32>(8)?);
        let sized = launch_kernel("coordinates")?.arg("extent", [1u32, 1]).bind("out", &out);
        let (widest, most) = (device.limits().group_size[0], device.limits().group_invocations);
        assert_refused!(device,
            bare::<i32>("add").bind("y", &y).arg("k", 1) => ["range"],
            add(&y, 1).range(100, 64) => ["100", "64"],
            add(&y, 1).range(1024, 32) => ["32", "64"],
            sized.clone().range(8, 0) => ["0"],
            sized.clone().range(2 * widest, 2 * widest) => [&*(2 * widest).to_string()],
            sized.clone().range([widest, 4], [widest, 4]) => [&*most.to_string()],
            sized.over(8) => ["group"],
            launch_kernel("with_barrier")?.over(5).bind("out", &out) => ["barrier"],
            add(&y, 1).indirect(&out) => ["8"],
            add(&y, 1).constant("NOTHING", 1u32) => ["NOTHING"],
        );
        Ok(())
    });
}

#[test]
fn bad_overrides() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "override COUNT: u32; @group(0) @binding(0) var<storage, read_write> out: u32;
             @compute @workgroup_size(1) fn main() { out = COUNT; }",
        )?;
        let kernel = shader.kernel("main")?.range(1, 1).bind("out", &device.buffer::<u32>(1)?);
        assert_refused!(device,
            kernel.clone() => ["COUNT"],
            kernel.clone().constant("COUNT", -1) => ["COUNT"],
            kernel.constant("COUNT", f32::NAN) => ["COUNT"],
        );
        Ok(())
    });
}

#[test]
fn bad_copies() {
    on_every_device(|device| {
        let [a, b] = zeros(device);
        assert_refused!(device,
            BufferCopy::new(&a.slice(0..10)?, &b.slice(0..11)?) => ["10", "11"],
            BufferCopy::new(&a.slice(0..10)?, &a.slice(9..19)?) => ["overlap"],
            BufferCopy::new(&a, &b).region_2d([32, 33], 32, 32) => ["1024"],
            BufferCopy::new(&a, &b).region_2d([32, 2], 32, 16) => ["16"],
            BufferCopy::new(&a, &b).region_3d([8, 8, 17], [8, 64], [8, 64]) => ["1024"],
            BufferCopy::new(&a, &b).region_2d([1, 3], usize::MAX, 1) => [],
            Upload::new(&a).data(&[1, 2, 3]) => ["3", "1024"],
        );
        Ok(())
    });
}

#[test]
fn conditions_are_one_word() {
    on_every_device(|device| {
        let (body, two, none) =
            (CommandGraph::new(device), device.buffer::<u32>(2)?, device.buffer::<u32>(0)?);
        assert_refused!(device,
            If::new(&two, &body) => ["2"],
            Switch::new(&none).case(&body) => ["0"],
            While::new(&two, 1, &body) => ["2"],
        );
        Ok(())
    });
}

#[test]
fn foreign_handles() {
    on_every_device(|device| {
        let other_device = Config::of(device).builder().build_blocking()?;
        let ([ours], [theirs]) = (zeros(device), zeros(&other_device));
        let mut their_graph = CommandGraph::new(&other_device);
        their_graph.add(add(&theirs, 1))?;
        let node_of_another_graph = CommandGraph::new(device).add(Empty::new())?;
        assert_refused!(device,
            add(&theirs, 1) => ["device"],
            Fill::new(&theirs, 1) => ["device"],
            BufferCopy::new(&ours, &theirs) => ["device"],
            command_graph::Subgraph::new(&their_graph) => ["device"],
            add(&ours, 1).after(node_of_another_graph) => ["graph"],
        );
        run(&their_graph, 1)?;
        assert_each(&theirs, |_| 1);
        Ok(())
    });
}

#[test]
fn a_node_with_no_label_is_named_by_its_number_and_entry_point() {
    on_every_device(|device| {
        let [y] = zeros(device);
        let mut graph = CommandGraph::new(device);
        graph.add(Empty::new())?;
        refused_at(graph.add(onto("add_index", &y)), "add_index", &["node 1"]);
        Ok(())
    });
}

#[test]
fn structs_with_tails_may_share_bytes_only_from_one_start() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "struct List { count: u32, items: array<u32> }
             @group(0) @binding(0) var<storage, read> x: List;
             @group(0) @binding(1) var<storage, read_write> y: List;
             @compute @workgroup_size(1) fn main() { y.items[0] = x.items[0]; }",
        )?;
        let all = device.buffer::<u32>(256)?;
        let kernel = shader.kernel("main")?.over(1).bind("y", &all);
        CommandGraph::new(device).add(kernel.clone().bind("x", &all))?;
        assert_refused!(device, kernel.bind("x", &all.slice(64..)?) => ["`x`", "`y`", "same bytes"]);
        Ok(())
    });
}
