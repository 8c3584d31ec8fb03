//! Images and samplers in GLSL and SPIR-V.

use command_graph::wgpu::{self, TextureFormat as Format, TextureUsages as Usages};
use command_graph::{
    CommandGraph, Device, ErrorKind, Sampler, Shader, Texture, TextureCopy, Update,
};

use crate::harness::spirv::{create_glsl, load_in_each_language};
use crate::harness::{TestResult, assert_holds, launch, on_every_device, refused, skip};

/// A texture of 2 x 2 texels in each of `layer_count` layers. Texel `n` has `10 * n + c` in channel `c`.
fn create_numbered_texture(device: &Device, layer_count: u32) -> TestResult<Texture> {
    let texture = device.texture_with(&describe_texture(
        layer_count,
        Format::Rgba8Unorm,
        Usages::TEXTURE_BINDING,
    ))?;
    let bytes = Vec::from_iter((0..16 * layer_count as u8).map(|index| index / 4 * 10 + index % 4));
    device.queue().add(TextureCopy::from_buffer(&device.buffer_from(&bytes)?, &texture))?;
    Ok(texture)
}

fn describe_texture(
    layer_count: u32,
    format: Format,
    usage: Usages,
) -> wgpu::TextureDescriptor<'static> {
    wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: 2, height: 2, depth_or_array_layers: layer_count },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: usage | Usages::STORAGE_BINDING,
        view_formats: &[],
        texture_binding_view_dimension: None,
    }
}

#[test]
fn textures_are_sampled_fetched_and_queried() {
    let cases = [
        ("to_byte(texture(combined, vec2(0.75, 0.25)).g)", 11),
        ("to_byte(textureLod(combined, vec2(0.25, 0.75), 0.0).b)", 22),
        ("to_byte(textureGrad(combined, vec2(0.75), vec2(0.0), vec2(0.0)).r)", 30),
        ("to_byte(textureLodOffset(combined, vec2(0.25), 0.0, ivec2(1, 0)).r)", 10),
        ("to_byte(textureProjLod(combined, vec3(1.0, 3.0, 4.0), 0.0).r)", 20),
        ("to_byte(textureGather(combined, vec2(0.5), 1).y)", 31),
        ("to_byte(texelFetchOffset(combined, ivec2(1, 0), 0, ivec2(-1, 1)).a)", 23),
        ("to_byte(sample_center(combined))", 30),
        ("to_byte(textureLod(sampler2DArray(layers, linear), vec3(0.5, 0.5, 1.6), 0.0).r)", 95),
        ("to_byte(textureLod(sampler2DArray(layers, linear), vec3(0.5, 0.5, -3.0), 0.0).r)", 15),
        ("to_byte(texelFetch(fetched, ivec3(1, 1, 1), 0).r)", 70),
        (
            "textureSize(fetched, 0).z * 100 + textureSize(combined, 0).x * 10 + textureQueryLevels(combined)",
            321,
        ),
        ("to_byte(imageLoad(stored, ivec3(0, 1, 2)).g) + 1000 * imageSize(stored).z", 3101),
    ];
    let declarations = "layout(binding = 1) uniform sampler2D combined;
        layout(binding = 2) uniform texture2DArray layers;
        layout(binding = 3) uniform sampler linear;
        layout(binding = 4) uniform sampler2DArray fetched;
        layout(binding = 5, rgba8) uniform image2DArray stored;
        uint to_byte(float value) { return uint(value * 255.0 + 0.5); }
        float sample_center(sampler2D image) { return textureLod(image, vec2(0.6), 0.0).r; }";
    let body =
        String::from_iter(cases.iter().map(|(expression, _)| format!("data[i++] = {expression};")));
    let shaders = load_in_each_language(&create_glsl(declarations, &body)).expect("it loads");
    on_every_device(move |device| {
        let (flat, layered) =
            (create_numbered_texture(device, 1)?, create_numbered_texture(device, 3)?);
        for shader in &shaders {
            let data = device.buffer::<u32>(cases.len())?;
            let kernel =
                shader.kernel("main")?.over(1).bind("data", &data).texture("combined", &flat);
            let kernel =
                ["layers", "fetched"].iter().fold(kernel, |it, name| it.texture(name, &layered));
            let kernel = kernel
                .texture("stored", &create_numbered_texture(device, 3)?)
                .sampler("linear", Sampler::linear());
            refused(
                CommandGraph::new(device).add(kernel.clone()),
                &["`combined_sampler` is not bound"],
            );
            launch(device, kernel.sampler("combined_sampler", Sampler::nearest()), 1)?;
            assert_holds(&data, &cases.map(|(_, expected)| expected));
        }
        Ok(())
    });
}

#[test]
fn an_image_without_a_format_takes_that_of_its_texture() {
    let declarations = "#extension GL_EXT_shader_image_load_formatted : require
        layout(binding = 1) uniform image2D source;
        layout(binding = 2) writeonly uniform image2D target;";
    let body = "ivec2 at = ivec2(gl_GlobalInvocationID.xy); imageStore(target, at, imageLoad(source, at.yx).gggg * 255.0);";
    let shaders = load_in_each_language(&create_glsl(declarations, body)).expect("it loads");
    on_every_device(move |device| {
        let source = create_numbered_texture(device, 1)?;
        let [narrow, wide, integer] = [Format::R32Float, Format::Rgba32Float, Format::R32Uint]
            .map(|it| device.texture([2, 2], it));
        let (narrow, wide, integer) = (narrow?, wide?, integer?);
        for shader in &shaders {
            let mut graph = CommandGraph::new(device);
            let kernel = shader.kernel("main")?.over([2, 2]).texture("source", &source);
            let error = refused(
                graph.add(kernel.clone().texture("target", &integer)),
                &["`target`", "r32uint"],
            );
            assert_eq!(error.kind(), ErrorKind::Type);
            let node = graph.add(kernel.texture("target", &narrow))?;
            let executable = graph.finalize()?;
            for (target, channel_count) in [(&narrow, 1), (&wide, 4)] {
                executable.update(&Update::new().texture(node, "target", target))?;
                executable.submit().wait()?;
                let texels = device.buffer::<f32>(4 * channel_count)?;
                device.queue().add(TextureCopy::to_buffer(target, &texels))?;
                let rounded =
                    texels.read().wait()?.into_iter().step_by(channel_count).map(f32::round);
                assert_eq!(Vec::from_iter(rounded), [1.0, 21.0, 11.0, 31.0]);
            }
        }
        Ok(())
    });
}

#[test]
fn image_atomics_accumulate() {
    let declarations =
        "layout(local_size_x = 64) in; layout(binding = 1, r32ui) uniform uimage2D counts;";
    let body = "imageAtomicAdd(counts, ivec2(i % 2u, 0), i); imageAtomicMax(counts, ivec2(1), i);";
    let shader = Shader::glsl(&create_glsl(declarations, body)).expect("it compiles");
    on_every_device(move |device| {
        let Ok(counts) = device.texture_with(&describe_texture(
            1,
            Format::R32Uint,
            Usages::STORAGE_ATOMIC | Usages::TEXTURE_BINDING,
        )) else {
            skip("image atomics", "the adapter lacks them");
            return Ok(());
        };
        launch(device, shader.kernel("main")?.over(64).texture("counts", &counts), 1)?;
        let texels = device.buffer::<u32>(4)?;
        device.queue().add(TextureCopy::to_buffer(&counts, &texels))?;
        assert_holds(&texels, &[992, 1024, 0, 63]);
        Ok(())
    });
}
