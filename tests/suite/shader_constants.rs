//! Specialization constants, set as WGSL's overrides are.

use command_graph::{CommandGraph, ErrorKind, Kernel, Shader, Update};

use crate::harness::spirv::{create_glsl, load_in_each_language};
use crate::harness::{TestResult, assert_each, assert_holds, launch, on_every_device, refused};

fn load_sized_shaders() -> [Shader; 3] {
    let declarations = "layout(local_size_x_id = 0, local_size_y_id = 1) in;
        layout(constant_id = 2) const int HALF = 1;
        layout(constant_id = 3) const uint BIAS = 5;
        shared uvec2 pairs[2 * HALF];
        shared uint row[gl_WorkGroupSize.x + 1];";
    let body = "uint local = gl_LocalInvocationID.x;
        row[local + 1] = local;
        pairs[pairs.length() - 1].y = BIAS;
        barrier();
        data[i] = row[gl_WorkGroupSize.x - local] + 100 * pairs.length() + 10000 * pairs[pairs.length() - 1].y;";
    load_in_each_language(&create_glsl(declarations, body)).expect("it loads")
}

/// What the sized shader stores at `index`.
fn compute_expected(index: i32, group_size: u32, pair_count: u32, bias: u32) -> u32 {
    group_size - 1 - index as u32 % group_size + 100 * pair_count + 10_000 * bias
}

#[test]
fn constants_are_set_by_name_by_id_or_by_the_size_that_they_give() {
    let shaders = load_sized_shaders();
    on_every_device(move |device| {
        type Setting = fn(Kernel) -> Kernel;
        let cases: [(Setting, [u32; 3]); 7] = [
            (|kernel| kernel.over(16), [1, 2, 5]),
            (
                |kernel| kernel.over(16).constant("0", 8).constant("HALF", 3).constant("3", 7),
                [8, 6, 7],
            ),
            (
                |kernel| kernel.over(16).constant("BIAS", 1).constant("3", 2).constant("BIAS", 3),
                [1, 2, 3],
            ),
            (|kernel| kernel.range(16, 4), [4, 2, 5]),
            (|kernel| kernel.cover(16).group(16).local("pairs", 10), [16, 10, 5]),
            (|kernel| kernel.over(16).scratch("pairs", 32), [1, 4, 5]),
            (|kernel| kernel.over(16).local("row", 9), [8, 2, 5]),
        ];
        for shader in &shaders {
            for (apply_setting, [group_size, pair_count, bias]) in cases {
                let data = device.buffer::<u32>(16)?;
                launch(device, apply_setting(shader.kernel("main")?).bind("data", &data), 1)?;
                assert_each(&data, |index| compute_expected(index, group_size, pair_count, bias));
            }
        }
        Ok(())
    });
}

#[test]
fn an_update_changes_constants_and_sizes() {
    let [shader, ..] = load_sized_shaders();
    on_every_device(move |device| {
        let (data, mut graph) = (device.buffer::<u32>(16)?, CommandGraph::new(device));
        let node = graph
            .add(shader.kernel("main")?.range(16, 2).constant("BIAS", 1).bind("data", &data))?;
        let executable = graph.finalize()?;
        for (update, [group_size, pair_count, bias]) in [
            (Update::new().constant(node, "3", 9), [2, 2, 9]),
            (Update::new().range(node, 16, 8).local(node, "pairs", 12), [8, 12, 9]),
            (Update::new().constant(node, "BIAS", 4).scratch(node, "pairs", 64), [8, 8, 4]),
        ] {
            executable.update(&update)?;
            executable.submit().wait()?;
            assert_each(&data, |index| compute_expected(index, group_size, pair_count, bias));
        }
        Ok(())
    });
}

#[test]
fn a_setting_that_cannot_hold_is_rejected() {
    let [shader, ..] = load_sized_shaders();
    on_every_device(move |device| {
        let kernel = shader.kernel("main")?.cover(16).bind("data", &device.buffer::<u32>(16)?);
        let cases: [(Kernel, ErrorKind, &[&str]); 8] = [
            (kernel.clone().constant("BAIS", 1), ErrorKind::Binding, &["`BAIS`", "`BIAS`", "`3`"]),
            (kernel.clone().constant("BIAS", -1), ErrorKind::Type, &["`BIAS`", "u32", "-1"]),
            (kernel.clone().constant("HALF", 1.5), ErrorKind::Type, &["`HALF`", "i32", "1.5"]),
            (kernel.clone().constant("HALF", 0), ErrorKind::Range, &["length of 0", "`constant`"]),
            (kernel.clone().constant("0", 0), ErrorKind::Range, &["no invocations"]),
            (kernel.clone().constant("HALF", 1 << 20), ErrorKind::LocalMemory, &["`pairs`"]),
            (
                kernel.clone().local("pairs", 7),
                ErrorKind::LocalMemory,
                &["7 elements", "gives it 8"],
            ),
            (kernel.constant("0", 4).group(8), ErrorKind::Range, &["[8, 1, 1]", "[4, 1, 1]"]),
        ];
        for (kernel, kind, mentions) in cases {
            assert_eq!(
                refused(CommandGraph::new(device).add(kernel), mentions).kind(),
                kind,
                "{mentions:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn code_that_a_constant_disables_needs_no_bindings_and_no_support() -> TestResult {
    let declarations = "#extension GL_ARB_shader_clock : require
        layout(constant_id = 0) const int A = 0;
        layout(constant_id = 1) const int B = 0;
        layout(binding = 1) buffer Extra { uint extra; };";
    let body = "uint values[2] = uint[](i, 1u);
        if (A == 0) { data[0] = extra + clock2x32ARB().x; }
        else if (data[0] != 0u) { data[0] = values[B] + i / uint(B + 1) + (i << B) + uint(A / B); }
        else { data[0] = 7u; }";
    let shader = Shader::glsl(&create_glsl(declarations, body))?;
    on_every_device(move |device| {
        let data = device.buffer::<u32>(1)?;
        let kernel = shader.kernel("main")?.over(1).bind("data", &data);
        refused(CommandGraph::new(device).add(kernel.clone()), &["OpReadClockKHR"]);
        // The branch that does not run indexes, divides and shifts out of range.
        launch(device, kernel.constant("A", i32::MIN).constant("B", -1), 1)?;
        assert_holds(&data, &[7]);
        Ok(())
    });
    Ok(())
}
