//! Arrays of other types than the generator's, through each pass that handles their elements.

use command_graph::plan::{Mapping, Plan, Seat};
use command_graph::{Buffer, Device, Feature, Kernel, Shader};

use super::record::graph_for_large_gpu;
use crate::harness::{TestResult, assert_holds, can_run, launch, on_every_device};

struct Element {
    ty: &'static str,
    stride: usize,
    needs: &'static [Feature],
    /// An element, from `x: u32`.
    make: &'static str,
    /// A `u32`, from the element `e`.
    digest: &'static str,
    /// The path to a scalar in an element. `j` counts to 7, so an index strays, and then the write
    /// must be dropped wherever the element is kept.
    part: &'static str,
}

const fn element(ty: &'static str, stride: usize, code: [&'static str; 3]) -> Element {
    Element { ty, stride, needs: &[], make: code[0], digest: code[1], part: code[2] }
}

const ELEMENTS: [Element; 7] = [
    element("vec2i", 8, ["vec2(i32(x), -3)", "u32(e.x * e.y)", "[j]"]),
    element("vec3u", 16, ["vec3(x, x * 3u, 5u)", "e.x + e.y * e.z", "[j]"]),
    element("array<u32, 3>", 12, ["array(x, x * 3u, 5u)", "e[0] + e[1] * e[2]", "[j]"]),
    element(
        "mat2x2f",
        16,
        ["mat2x2f(f32(x % 99u), 1, 2, 3)", "u32(e[0].x + e[1].y)", "[j][j / 2u]"],
    ),
    element("Padded", 16, ["Padded(x, vec2(x, 7u))", "e.head + e.pair.x * e.pair.y", ".pair[j]"]),
    element(
        "Nested",
        16,
        ["Nested(array(array(x, 1u), array(2u, x)))", "e.rows[1][1]", ".rows[j][1]"],
    ),
    Element {
        needs: &[Feature::F16],
        ..element("vec2h", 4, ["vec2(f16(x % 99u), 1)", "u32(e.x + e.y)", "[j]"])
    },
];

struct Pipeline {
    pass: &'static str,
    cells: u32,
    steps: usize,
    /// The cell that a step reads beside its own, `i`.
    other: &'static str,
    /// Whether the pass has had its way with an array that has no padding.
    has_fired: fn(&Plan) -> bool,
}

const PIPELINES: [Pipeline; 4] = [
    Pipeline {
        pass: "registers",
        cells: 256,
        steps: 2,
        other: "i",
        has_fired: |plan| plan.shapes[0].structure().registers == 2,
    },
    Pipeline {
        pass: "fuse with a barrier",
        cells: 256,
        steps: 2,
        other: "i ^ 63u",
        has_fired: |plan| any_seat(plan, |seat| seat.barrier_before),
    },
    Pipeline {
        pass: "collapse",
        cells: 256,
        steps: 10,
        other: "255u - i",
        has_fired: |plan| any_seat(plan, |seat| matches!(seat.mapping, Mapping::Serial { .. })),
    },
    Pipeline {
        pass: "tile",
        cells: 4096,
        steps: 20,
        other: "(i + 1u) % 4096u",
        has_fired: |plan| any_seat(plan, |seat| matches!(seat.mapping, Mapping::Tiled { .. })),
    },
];

fn any_seat(plan: &Plan, test: fn(&Seat) -> bool) -> bool {
    plan.segments.iter().flat_map(|segment| &segment.ops).flat_map(|op| &op.seats).any(test)
}

fn step(element: &Element, other: &str) -> TestResult<Kernel> {
    let Element { ty, make, digest, part, .. } = element;
    let enable = if element.needs.is_empty() { "" } else { "enable f16;" };
    let shader = Shader::wgsl(&format!(
        "{enable}
         struct Padded {{ head: u32, pair: vec2u }}
         struct Nested {{ rows: array<array<u32, 2>, 2> }}
         @group(0) @binding(0) var<storage> src: array<{ty}>;
         @group(0) @binding(1) var<storage, read_write> dst: array<{ty}>;
         fn digest(e: {ty}) -> u32 {{ return {digest}; }}
         @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
             let i = id.x;
             let j = i % 8u;
             let x = i + digest(src[i]) + 3u * digest(src[{other}]);
             dst[i] = {make};
             dst[i]{part} = 9;
         }}"
    ))?;
    Ok(shader.kernel("main")?)
}

/// Compares the steps as one graph with the same steps, each in a graph of its own.
fn compare(device: &Device, element: &Element, pipeline: &Pipeline) -> TestResult {
    let kernel = step(element, pipeline.other)?.over(pipeline.cells);
    let array = || device.buffer::<u8>(pipeline.cells as usize * element.stride);
    let (apart, joined) = ([array()?, array()?], [array()?, array()?]);
    let bound = |arrays: &[Buffer<u8>; 2], step: usize| {
        kernel.clone().bind("src", &arrays[step % 2]).bind("dst", &arrays[1 - step % 2])
    };
    let mut graph = graph_for_large_gpu(device);
    for step in 0..pipeline.steps {
        launch(device, bound(&apart, step), 1)?;
        graph.add(bound(&joined, step))?;
    }
    let executable = graph.finalize()?;
    executable.submit().wait()?;
    let is_dense = !matches!(element.ty, "vec3u" | "Padded");
    assert!(!is_dense || (pipeline.has_fired)(&executable.plan()), "{}", executable.plan());
    for (apart, joined) in apart.iter().zip(&joined) {
        assert_holds(joined, &apart.read().wait()?);
    }
    Ok(())
}

#[test]
fn each_type_comes_through_each_pass() {
    on_every_device(|device| {
        for element in ELEMENTS.iter().filter(|_| device.optimizes()) {
            for pipeline in PIPELINES.iter().filter(|_| can_run(device, element.ty, element.needs))
            {
                println!("`{}` through {}", element.ty, pipeline.pass);
                compare(device, element, pipeline)?;
            }
        }
        Ok(())
    });
}
