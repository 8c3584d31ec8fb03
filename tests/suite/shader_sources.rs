//! Shaders from files and in other languages, and the Rust types that their variables take.

use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use command_graph::{CommandGraph, Device, ErrorKind, Shader, naga};

use crate::harness::{TestResult, assert_each, assert_holds, launch, on_every_device, refused};
use crate::user::on_shared_devices;

const WGSL: &str = "// Größe
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@compute @workgroup_size(1)
fn main() { out[0] = 42u; }
";
const GLSL: &str = include_str!("shaders/scale.comp");
const SPIRV: &[u8] = include_bytes!("shaders/scale.spv");

fn from_file(name: &str, bytes: impl AsRef<[u8]>) -> command_graph::Result<Shader> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let path = directory.path().join(name);
    std::fs::write(&path, bytes).expect("a temporary file");
    Shader::from_file(path)
}

fn assert_gives_42(device: &Device, shader: &Shader) -> TestResult {
    let out = device.buffer::<u32>(1)?;
    launch(device, shader.kernel("main")?.over(1).bind("out", &out), 1)?;
    assert_holds(&out, &[42]);
    Ok(())
}

#[test]
fn files_load_as_editors_save_them() {
    on_every_device(|device| {
        let utf16 = format!("\u{feff}{WGSL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = WGSL.chars().map(|letter| letter as u8).collect();
        for bytes in [WGSL.into(), WGSL.replace('\n', "\r").into_bytes(), utf16, latin1] {
            assert_gives_42(device, &from_file("answer.WGSL", &bytes)?)?;
        }
        Ok(())
    });
}

#[test]
fn a_mistake_in_a_file_shows_the_file_the_line_and_the_source() {
    for ending in ["\n", "\r\n", "\r"] {
        let misspelt = WGSL.replace("42u", "forty_two").replace('\n', ending);
        refused(from_file("bad.wgsl", misspelt), &["bad.wgsl:4:", "out[0] = forty_two;"]);
    }
    refused(from_file("bad.wgsl", WGSL.replace("read_write", "read")), &["bad.wgsl:4:", "42u"]);
    let misspelt = GLSL.replace("= data[index]", "= date[index]");
    refused(from_file("bad.comp", misspelt), &["bad.comp:14:", "date[index]"]);
    refused(from_file("huge.wgsl", vec![b' '; 5 << 20]), &["huge.wgsl", "limit"]);
    refused(Shader::from_file(PathBuf::from("no").join("such.wgsl")), &["such.wgsl"]);
}

#[test]
fn glsl_and_spirv_bind_by_name_and_keep_their_barriers() {
    on_shared_devices(|_, device| {
        let names = ["data", "Line", "more"];
        let big_endian =
            Vec::from_iter(SPIRV.chunks(4).flat_map(|word| word.iter().rev().copied()));
        let windows_text = format!("\u{feff}// Größe\n{GLSL}").replace('\n', "\r\n");
        let latin1 =
            Vec::from_iter(format!("{GLSL}/* Größe */").chars().map(|letter| letter as u8));
        for (shader, [data_name, line, push]) in [
            (Shader::glsl(GLSL)?, names),
            (from_file("scale.comp", GLSL)?, names),
            (from_file("scale.glsl", windows_text)?, names),
            (from_file("scale.comp", latin1)?, names),
            (Shader::spirv(SPIRV)?, names),
            (Shader::spirv(&big_endian)?, names),
            (Shader::spirv(include_bytes!("shaders/scale_debug.spv"))?, names),
            (from_file("scale.spv", SPIRV)?, names),
            (Shader::spirv(include_bytes!("shaders/scale_stripped.spv"))?, ["0.0", "1.3", "push"]),
        ] {
            let data = device.buffer_from(&Vec::from_iter(0..128u32))?;
            let kernel = shader.kernel("main")?.range(128, 64).bind(data_name, &data);
            launch(device, kernel.arg(line, [100u32, 2]).arg(push, 10u32), 1)?;
            assert_each(&data, |index| (index as u32 ^ 63) * 100 + 2 + 10 + 128);
        }
        Ok(())
    });
}

#[test]
fn a_writeonly_buffer_is_taken() {
    on_every_device(|device| {
        let text = "#version 450
            layout(local_size_x = 1) in;
            layout(binding = 0) writeonly buffer Out { uint answer; } out_;
            void main() { out_.answer = 42; }";
        let out = device.buffer::<u32>(1)?;
        launch(device, Shader::glsl(text)?.kernel("main")?.over(1).bind("out_", &out), 1)?;
        assert_holds(&out, &[42]);
        Ok(())
    });
}

#[test]
fn arrays_in_blocks_or_stored_whole_may_lie_anywhere() {
    on_every_device(|device| {
        let shader = Shader::wgsl(
            "struct Block { items: array<u32> }
             @group(0) @binding(0) var<storage, read_write> block: Block;
             @group(0) @binding(1) var<storage, read_write> short: array<u32, 3>;
             @compute @workgroup_size(1) fn main() {
                 let items = &block.items;
                 short = array(7u, 8u, 9u);
                 if (*items)[0] == 0u { short = array(short[2], short[0], arrayLength(items)); }
                 for (var at = 0u; at < 5u; at++) { block.items[at] = at + 1u; }
             }",
        )?;
        let all = device.buffer::<u32>(8)?;
        let kernel = shader.kernel("main")?.over(1).bind("block", &all.slice(1..3)?);
        launch(device, kernel.bind("short", &all.slice(5..)?), 1)?;
        assert_holds(&all, &[0, 1, 2, 0, 0, 9, 7, 2]);
        Ok(())
    });
}

#[test]
fn a_naga_module_is_checked_and_runs() {
    on_every_device(|device| {
        let mut module = naga::front::wgsl::parse_str(WGSL)?;
        assert_gives_42(device, &Shader::naga(module.clone())?)?;
        let is_array = |ty: &naga::Type| matches!(ty.inner, naga::TypeInner::Array { .. });
        let (array, ty) = module.types.iter().find(|(_, ty)| is_array(ty)).expect("`out`'s type");
        let (mut overlapping, mut ty) = (module.clone(), ty.clone());
        if let naga::TypeInner::Array { stride, .. } = &mut ty.inner {
            *stride = 0;
        }
        overlapping.types.replace(array, ty);
        refused(Shader::naga(overlapping), &["4 bytes", "stride of 0"]);
        module.global_variables.clear();
        refused(Shader::naga(module), &["invalid"]);
        Ok(())
    });
}

/// Records a kernel whose variable `v` is a `wgsl_type`, and is given `len` elements of `T`.
fn bind<T: Pod>(device: &Device, wgsl_type: &str, len: usize) -> command_graph::Result<()> {
    let shader = Shader::wgsl(&format!(
        "struct Body {{ mass: f32, position: vec3f }}
         struct Block {{ points: array<vec3f> }}
         struct Counted {{ count: u32, points: array<vec3f> }}
         @group(0) @binding(0) var<storage> v: {wgsl_type};
         @compute @workgroup_size(1) fn main() {{ _ = &v; }}"
    ))?;
    let kernel = shader.kernel("main")?.over(1).bind("v", &device.buffer::<T>(len)?);
    CommandGraph::new(device).add(kernel).map(drop)
}

#[test]
fn a_rust_type_that_does_not_match_is_refused_with_both_layouts() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Body {
        mass: f32,
        position: [f32; 3],
    }

    on_every_device(|device| {
        for holder in ["array<vec3f>", "array<vec3f, 3>", "Block", "Counted"] {
            let mentions = ["`v`", "vec3<f32>", "stride 16", "[f32; 3]", "12 bytes"];
            assert_eq!(
                refused(bind::<[f32; 3]>(device, holder, 4), &mentions).kind(),
                ErrorKind::Type
            );
            bind::<[f32; 4]>(device, holder, 4)?;
        }
        refused(bind::<f32>(device, "array<vec3f>", 12), &["stride 16", "4 bytes"]);
        refused(bind::<f32>(device, "Block", 12), &["stride 16", "4 bytes"]);
        let mentions = ["stride 32", "`position: vec3<f32>` at 16", "Body` (16 bytes)"];
        refused(bind::<Body>(device, "array<Body>", 4), &mentions);
        refused(bind::<[[f32; 3]; 3]>(device, "array<mat3x3f>", 4), &["stride 48", "36 bytes"]);
        bind::<[[f32; 4]; 3]>(device, "array<mat3x3f>", 4)?;

        refused(bind::<i32>(device, "array<f32>", 4), &["f32", "i32", "scalar"]);
        refused(bind::<[[u32; 4]; 4]>(device, "mat4x4f", 1), &["mat4x4<f32>", "u32", "scalar"]);
        bind::<u32>(device, "Counted", 12)?;
        Ok(())
    });
}
