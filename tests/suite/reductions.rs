//! The 35 reductions through local memory: 128 invocations in groups of `W`, each summing its lanes.

use command_graph::{Device, Feature, Shader};

use crate::harness::{TestResult, assert_holds, can_run, launch, on_every_device};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    I32,
    I64,
    U16,
    F16,
    F32,
    F64,
    Bool,
    /// WGSL has no 8-bit type, so an `i32` wraps by hand.
    I8,
}
use Type::{Bool, F16, F32, F64, I8, I32, I64, U16};

impl Type {
    fn prelude(self) -> &'static str {
        match self {
            I32 | I8 => "alias T = i32;",
            I64 => "alias T = i64;",
            U16 => "enable wgpu_int16; alias T = u16;",
            F16 => "enable f16; alias T = f16;",
            F32 => "alias T = f32;",
            F64 => "enable wgpu_f64; alias T = f64;",
            Bool => "alias T = bool;",
        }
    }

    fn plus(self) -> &'static str {
        match self {
            Bool => "a || b",
            I8 => "((a + b) << 24u) >> 24u",
            _ => "a + b",
        }
    }

    fn needs(self) -> Option<Feature> {
        match self {
            I64 => Some(Feature::I64),
            U16 => Some(Feature::I16),
            F16 => Some(Feature::F16),
            F64 => Some(Feature::F64),
            _ => None,
        }
    }
}

/// The parts of a shader that differ between the cases.
struct Shape {
    name: &'static str,
    declarations: &'static str,
    /// Run by each lane. `lane_value` is the lane's number as a `T`, by way of a buffer.
    store: &'static str,
    /// Run by each lane, between barriers.
    reduce: &'static str,
    result: &'static str,
}

const INLINE: Shape = Shape {
    name: "inline",
    declarations: "override N: u32; var<workgroup> mem: array<T, N>;",
    store: "mem[lane] = lane_value;",
    reduce: "if lane == 0u { total = T(); for (var i = 0u; i < W; i++) { total = plus(total, mem[i]); } }",
    result: "total",
};

const HELPER: Shape = Shape {
    name: "helper",
    declarations: "override N: u32; var<workgroup> mem: array<T, N>;
        fn sum(count: u32) { for (var i = 0u; i < count; i++) { total = plus(total, mem[i]); } }",
    reduce: "if lane == 0u { total = T(); sum(W); }",
    ..INLINE
};

const ARRAY: Shape = Shape {
    name: "array",
    declarations: "var<workgroup> mem: array<T, 128>;",
    store: "mem[lane] = lane_value / T(128);",
    ..INLINE
};

/// WGSL's vectors end at four parts, so eight are two of them.
const VECTOR: Shape = Shape {
    name: "vector",
    declarations: "var<workgroup> halves: array<vec4<T>, 2>;",
    // Writing one part of a vector may write them all, so the lanes take turns.
    store: "for (var turn = 0u; turn < 8u; turn++) {
                if turn == lane { halves[lane / 4u][lane % 4u] = lane_value / T(8); }
                workgroupBarrier();
            }",
    reduce: "if lane == 0u { for (var i = 0u; i < 8u; i++) { total += halves[i / 4u][i % 4u]; } }",
    ..INLINE
};

const ATOMIC: Shape = Shape {
    name: "atomic",
    declarations: "override N: u32; var<workgroup> mem: array<T, N>; var<workgroup> cell: atomic<T>;",
    reduce: "atomicAdd(&cell, mem[lane]);",
    result: "atomicLoad(&cell)",
    ..INLINE
};

/// Floats have no local atomics; `Bits` is the unsigned type of the same size.
const COMPARE_EXCHANGE: Shape = Shape {
    name: "compare-exchange",
    declarations: "override N: u32; var<workgroup> mem: array<T, N>; var<workgroup> cell: atomic<Bits>;",
    reduce: "loop {
                 let old = atomicLoad(&cell);
                 if atomicCompareExchangeWeak(&cell, old, bitcast<Bits>(bitcast<T>(old) + mem[lane])).exchanged { break; }
             }",
    result: "bitcast<T>(atomicLoad(&cell))",
    ..INLINE
};

const STRUCT: Shape = Shape {
    name: "struct",
    declarations: "struct S { val: T } override N: u32; var<workgroup> mem: array<S, N>;",
    store: "mem[lane] = S(lane_value);",
    reduce: "if lane == 0u { for (var i = 0u; i < W; i++) { total += mem[i].val; } }",
    ..INLINE
};

const UNION: Shape = Shape {
    name: "union",
    declarations: "override N: u32; var<workgroup> mem: array<u32, N>;",
    store: "mem[lane] = select(bitcast<u32>(f32(lane_value)), bitcast<u32>(lane_value), lane % 2u == 1u);",
    reduce: "if lane == 0u {
                 for (var i = 0u; i < W; i++) {
                     total += select(i32(bitcast<f32>(mem[i])), bitcast<i32>(mem[i]), i % 2u == 1u);
                 }
             }",
    ..INLINE
};

fn reduce(device: &Device, shape: &Shape, element: Type, width: u32, expected: f32) -> TestResult {
    let Shape { name, declarations, store, reduce, result } = shape;
    let wide = matches!(element, I64 | F64);
    let wide_atomic = wide && declarations.contains("atomic");
    let needs = element
        .needs()
        .into_iter()
        .chain(wide_atomic.then_some([Feature::I64, Feature::AtomicI64]).into_iter().flatten());
    let case = format!("{name}, {element:?}, W = {width}");
    if !can_run(device, &case, &Vec::from_iter(needs)) {
        return Ok(());
    }
    println!("{case}");

    let (prelude, plus) = (element.prelude(), element.plus());
    let bits = if wide_atomic { "u64" } else { "u32" };
    let shader = Shader::wgsl(&format!(
        "{prelude}
         alias Bits = {bits};
         @group(0) @binding(0) var<storage, read> input: array<u32>;
         @group(0) @binding(1) var<storage, read_write> out: array<f32>;
         override W: u32;
         var<workgroup> total: T;
         {declarations}
         fn plus(a: T, b: T) -> T {{ return {plus}; }}
         @compute @workgroup_size(W)
         fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {{
             let lane_value = T(input[lane]);
             {store}
             workgroupBarrier();
             {reduce}
             workgroupBarrier();
             out[id.x] = f32({result});
         }}"
    ))?;
    let (input, out) =
        (device.buffer_from(&Vec::from_iter(0..width))?, device.buffer_from(&[-1f32; 128])?);
    let kernel = shader.kernel("main")?.range(128, width).bind("input", &input).bind("out", &out);
    launch(
        device,
        if declarations.contains("override N") { kernel.local("mem", width) } else { kernel },
        1,
    )?;
    assert_holds(&out, &[expected; 128]);
    Ok(())
}

fn check(shape: &'static Shape, cases: &'static [(Type, u32, f32)]) {
    on_every_device(move |device| {
        cases.iter().try_for_each(|&(element, width, expected)| {
            reduce(device, shape, element, width, expected)
        })
    });
}

#[test]
fn in_a_helper_function() {
    check(
        &HELPER,
        &[
            (I32, 128, 8128.0),
            (U16, 128, 8128.0),
            (F16, 128, 8096.0),
            (F64, 128, 8128.0),
            (F32, 128, 8128.0),
            (I32, 2, 1.0),
            (F32, 2, 1.0),
        ],
    );
}

#[test]
fn inline() {
    check(
        &INLINE,
        &[
            (I32, 128, 8128.0),
            (F32, 128, 8128.0),
            (F16, 128, 8096.0),
            (I32, 64, 2016.0),
            (F64, 64, 2016.0),
            (I8, 64, -32.0),
            (I32, 32, 496.0),
            (Bool, 32, 1.0),
            (I8, 32, -16.0),
            (I32, 1, 0.0),
            (F32, 1, 0.0),
        ],
    );
}

#[test]
fn of_a_fixed_array() {
    check(&ARRAY, &[(F32, 128, 63.5), (F64, 128, 63.5), (F16, 128, 63.25)]);
}

#[test]
fn of_a_vector() {
    check(&VECTOR, &[(F32, 8, 3.5), (F64, 8, 3.5), (F16, 8, 3.5)]);
}

#[test]
fn by_atomics() {
    check(&ATOMIC, &[(I32, 8, 28.0), (I64, 8, 28.0)]);
    check(&COMPARE_EXCHANGE, &[(F32, 8, 28.0), (F64, 8, 28.0)]);
}

#[test]
fn of_structs() {
    check(&STRUCT, &[(I32, 4, 6.0), (F32, 4, 6.0), (F64, 4, 6.0)]);
}

#[test]
fn of_unions() {
    check(&UNION, &[(I32, 128, 8128.0), (I32, 64, 2016.0), (I32, 1, 0.0), (I32, 2, 1.0)]);
}
