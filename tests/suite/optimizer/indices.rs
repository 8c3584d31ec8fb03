//! The analysis drops a bounds check that it proves needless. Here every check is needed, by one.

use command_graph::{Device, Shader};

use crate::harness::{TestResult, launch, on_every_device};

const LANES: u32 = 40;

/// Statements that set `e`, a `u32`, in ways that the generator does not.
const INDICES: [&str; 16] = [
    "e = u32(i / 4);",
    "e = u32(i % 7);",
    "e = u32(i >> 2u);",
    "e = u32(abs(i));",
    "e = u32(clamp(i, i / 2, 3) + clamp(-i, -5, 6));",
    "e = (id.x + 0xfffffff0u) % 24u;",
    "e = id.x * 0x80000001u - (id.x << 31u);",
    "e = (id.x ^ 12u) | (lane & 5u);",
    "e = id.x / (lane % 3u) + id.x % (lane % 2u);",
    "e = select(id.xx, vec2(lane, 50u), vec2(i < 0, 3 < i)).yx[0];",
    "var pair = array(id.x, 70u); pair[lane % 2u] = 80u; e = pair[0];",
    "e = id.x; double_if_odd(&e);",
    "kept = lane; count_twice(); e = kept;",
    "switch i { case -20, 19: { e = 9u; } case 0: { if lane > 0u { break; } e = 99u; } default: {} }",
    "loop { if e == 3u { continue; } e++; continuing { e += 2u; break if e > id.x; } }",
    "for (var step = i; step <= 3; step += 5) { if step == -2 { break; } e += 2u; }",
];

fn check(device: &Device, index: &str) -> TestResult {
    let shader = Shader::wgsl(&format!(
        "@group(0) @binding(0) var<storage, read_write> marks: array<u32>;
         @group(0) @binding(1) var<uniform> first: u32;
         var<private> kept = 1u;
         fn count_twice() {{ kept++; if kept > 4u {{ return; }} kept++; }}
         fn double_if_odd(value: ptr<function, u32>) {{ *value <<= *value % 2u; }}
         fn index(id: vec3u, lane: u32) -> u32 {{
             let i = i32(id.x) - 20;
             var e: u32;
             {index}
             return e;
         }}
         struct Ids {{
             @builtin(global_invocation_id) id: vec3u,
             @builtin(local_invocation_index) lane: u32,
         }}
         @compute @workgroup_size(16) fn list(ids: Ids) {{ marks[ids.id.x] = index(ids.id, ids.lane); }}
         @compute @workgroup_size(16) fn mark(ids: Ids) {{ marks[index(ids.id, ids.lane) - first] = 1u; }}"
    ))?;
    let listed = device.buffer::<u32>(LANES as usize)?;
    launch(device, shader.kernel("list")?.over(LANES).bind("marks", &listed), 1)?;
    let mut values = listed.cast::<i32>()?.read().wait()?;
    values.sort_unstable();
    let (least, span) = (values[0], values[values.len() - 1].abs_diff(values[0]) as usize);

    // First the greatest index lies just beyond the slice, and then the least just before it.
    for first in [least, least + 1] {
        let whole = device.buffer::<u32>(span + 2)?;
        let kernel = shader.kernel("mark")?.over(LANES).arg("first", first.cast_unsigned());
        launch(device, kernel.bind("marks", &whole.slice(1..span + 1)?), 1)?;
        let is_due =
            |at: usize| (1..=span).contains(&at) && values.contains(&(first + at as i32 - 1));
        let due = Vec::from_iter((0..span + 2).map(|at| u32::from(is_due(at))));
        assert_eq!(whole.read().wait()?, due, "from {first} on, by `{index}`");
    }
    Ok(())
}

#[test]
fn an_index_that_strays_by_one_is_still_checked() {
    on_every_device(|device| {
        INDICES.iter().filter(|_| device.optimizes()).try_for_each(|index| check(device, index))
    });
}
