//! Textures and samplers in kernels, and copies between textures and buffers.

use std::sync::LazyLock;

use command_graph::wgpu::{self, TextureFormat as Format, TextureUsages as Usages};
use command_graph::{Buffer, CommandGraph, Device, ErrorKind, If, Kernel, Sampler, Shader};
use command_graph::{Texture, TextureCopy, Update};

use crate::harness::{
    TestResult, assert_holds, graph_of, launch, on_every_device, refused, run, skip,
};
use crate::user::{User, on_shared_devices};

const KERNEL_USAGES: Usages = Usages::TEXTURE_BINDING.union(Usages::STORAGE_BINDING);

fn kernel(entry: &str) -> Kernel {
    static SHADER: LazyLock<Shader> =
        LazyLock::new(|| Shader::wgsl(include_str!("shaders/textures.wgsl")).expect("valid WGSL"));
    SHADER.kernel(entry).expect("textures.wgsl has this entry point")
}

fn from_to(entry: &str, src: &Texture, dst: &Texture) -> Kernel {
    kernel(entry).over(dst.size()).texture("src", src).texture("dst", dst)
}

fn described(size: [u32; 3], format: Format, usage: Usages) -> wgpu::TextureDescriptor<'static> {
    wgpu::TextureDescriptor {
        label: Some("picture"),
        size: wgpu::Extent3d { width: size[0], height: size[1], depth_or_array_layers: size[2] },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
        texture_binding_view_dimension: None,
    }
}

fn fill(device: &Device, texture: &Texture, bytes: &[u8]) -> TestResult {
    device.queue().add(TextureCopy::from_buffer(&device.buffer_from(bytes)?, texture))?;
    Ok(())
}

/// An `Rgba8Unorm` texture whose texels are these greys.
fn greys(device: &Device, size: [u32; 2], greys: &[u8]) -> TestResult<Texture> {
    let texture = device.texture(size, Format::Rgba8Unorm)?;
    fill(device, &texture, &Vec::from_iter(greys.iter().flat_map(|&grey| [grey; 4])))?;
    Ok(texture)
}

fn contents(device: &Device, texture: &Texture) -> TestResult<Buffer<u8>> {
    let texel = texture.format().block_copy_size(None).ok_or("no size")?;
    let bytes = device.buffer((texture.size().iter().product::<u32>() * texel) as usize)?;
    device.queue().add(TextureCopy::to_buffer(texture, &bytes))?;
    Ok(bytes)
}

#[track_caller]
fn assert_near(buffer: &Buffer<f32>, expected: &[f32], tolerance: f32) {
    let found = buffer.read().wait().expect("the read succeeds");
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

#[test]
fn kernels_on_one_texture_run_in_order_and_others_side_by_side() {
    on_every_device(|device| {
        let mut graph = CommandGraph::new(device);
        let mut results = Vec::new();
        for _ in 0..2 {
            let new = || device.texture([301, 203], Format::Rgba8Unorm);
            let (a, b) = (new()?, new()?);
            for _ in 0..5 {
                graph.add(from_to("brighten", &a, &b))?;
                graph.add(from_to("brighten", &b, &a))?;
            }
            results.push(a);
        }
        assert_eq!(graph.finalize()?.plan().barriers(), 9);
        run(&graph, 3)?;
        for result in results {
            assert_holds(&contents(device, &result)?, &[30; 301 * 203 * 4]);
        }
        Ok(())
    });
}

#[test]
fn a_strict_graph_names_the_texture_that_two_nodes_conflict_over() {
    on_every_device(|device| {
        let (a, b) = (greys(device, [1, 1], &[0])?, greys(device, [1, 1], &[0])?.labeled("glow"));
        let mut graph = CommandGraph::strict(device);
        graph.add(from_to("brighten", &a, &b))?;
        graph.add(TextureCopy::to_buffer(&b, &device.buffer::<u32>(1)?))?;
        assert_eq!(refused(graph.finalize(), &["texture `glow`"]).kind(), ErrorKind::Unordered);
        Ok(())
    });
}

#[test]
fn samplers_filter_and_wrap_and_can_be_updated() {
    on_every_device(|device| {
        let (ramp, out) = (greys(device, [2, 1], &[0, 255])?, device.buffer::<f32>(3)?);
        let points = device.buffer_from(&[[0.375f32, 0.5], [1.25, 0.5], [1.75, 0.5]])?;
        let probe = kernel("probe").over(3).bind("points", &points).bind("out", &out);
        let mut graph = CommandGraph::new(device);
        let node = graph.add(probe.texture("src", &ramp).sampler("how", Sampler::nearest()))?;
        let graph = graph.finalize()?;
        for (sampler, expected) in [
            (Sampler::nearest(), [0.0, 1.0, 1.0]),
            (Sampler::linear(), [0.25, 1.0, 1.0]),
            (Sampler::nearest().repeat(), [0.0, 0.0, 1.0]),
            (Sampler::linear().mirror(), [0.25, 1.0, 0.0]),
        ] {
            graph.update(&Update::new().sampler(node, "how", sampler))?;
            graph.submit().wait()?;
            assert_near(&out, &expected, 0.01);
        }
        graph.update(&Update::new().texture(node, "src", &greys(device, [1, 1], &[51])?))?;
        graph.submit().wait()?;
        assert_near(&out, &[0.2; 3], 0.01);
        Ok(())
    });
}

#[test]
fn a_mip_chain_is_built_level_by_level() {
    on_every_device(|device| {
        let descriptor = described([4, 4, 1], Format::Rgba8Unorm, KERNEL_USAGES);
        let chain =
            device.texture_with(&wgpu::TextureDescriptor { mip_level_count: 3, ..descriptor })?;
        fill(device, &chain, &Vec::from_iter((0..64).map(|byte| byte / 4 % 4 * 40)))?;
        let out = device.buffer::<f32>(5)?;
        let halve = |level| -> TestResult<Kernel> {
            let kernel = from_to("halve", &chain.level(level)?, &chain.level(level + 1)?);
            Ok(kernel.sampler("how", Sampler::linear()))
        };
        let survey = kernel("survey").over(1).texture("src", &chain).bind("out", &out);
        run(
            &graph_of(device, [halve(0)?, halve(1)?, survey.sampler("how", Sampler::nearest())])?,
            1,
        )?;
        assert_near(&out, &[3.0, 2.0, 60.0, 80.0, 80.0], 1.0);

        refused(chain.level(3), &["3 mip levels"]);
        let add = |kernel| CommandGraph::new(device).add(kernel);
        refused(add(from_to("brighten", &chain.level(0)?, &chain)), &["`dst`", "`level`"]);
        refused(
            add(from_to("brighten", &chain, &chain.level(1)?)),
            &["`src` and `dst`", "level 1"],
        );
        Ok(())
    });
}

#[test]
fn read_write_textures_and_cubes() {
    on_every_device(|device| {
        let counts = device.texture([3, 2], Format::R32Uint)?;
        launch(device, kernel("count").over([3, 2]).texture("counts", &counts), 4)?;
        assert_holds(&contents(device, &counts)?.cast::<u32>()?, &[0, 4, 8, 0, 4, 8]);

        let sky = device.texture_with(&described([1, 1, 6], Format::Rgba8Unorm, KERNEL_USAGES))?;
        fill(device, &sky, &Vec::from_iter((0..24).map(|byte| byte / 4 * 10)))?;
        let out = device.buffer::<f32>(1)?;
        let look = kernel("look_down").over(1).texture("sky", &sky).bind("out", &out);
        launch(device, look.sampler("how", Sampler::nearest()), 1)?;
        assert_near(&out, &[30.0], 0.1);
        Ok(())
    });
}

/// Bytes of every value but those that make a float NaN, infinite or subnormal, or an snorm -128.
fn pattern(format: Format, len: usize) -> Vec<u8> {
    let name = format!("{format:?}");
    let byte = |index: usize| match (index * 37 + 11) as u8 {
        byte if name.contains("Float") && index % 2 == 1 => byte & 0xb7 | 0x10,
        0x80 if name.contains("Snorm") => 0x81,
        byte => byte,
    };
    (0..len).map(byte).collect()
}

/// Fills and reads `texture` with wgpu's own commands, to show that ours agree on the layout.
fn check_copies(user: &User, device: &Device, texture: &wgpu::Texture) -> TestResult {
    let (format, size, ours) = (texture.format(), texture.size(), device.import_texture(texture)?);
    let row = size.width * format.block_copy_size(None).ok_or("no size")?;
    let mut bytes = pattern(format, (row * size.height * size.depth_or_array_layers) as usize);
    let layout = wgpu::TexelCopyBufferLayout {
        offset: 0,
        bytes_per_row: Some(row),
        rows_per_image: Some(size.height),
    };
    user.queue.write_texture(texture.as_image_copy(), &bytes, layout, size);
    assert_eq!(contents(device, &ours)?.read().wait()?, bytes, "reading {format:?}");
    if texture.usage().contains(Usages::STORAGE_BINDING) {
        bytes.rotate_left(row as usize);
        fill(device, &ours, &bytes)?;
        assert_eq!(contents(device, &ours)?.read().wait()?, bytes, "writing {format:?}");
    }
    Ok(())
}

#[test]
fn copies_keep_the_bytes_of_each_format() {
    use Format as F;
    on_shared_devices(|user, device| {
        let stored = [F::Rgba8Unorm, F::Rgba8Snorm, F::Rgba8Sint, F::Rgba16Uint, F::Rgba16Float];
        let stored = stored.into_iter().chain([F::R32Float, F::Rg32Sint, F::Rgba32Float]);
        let sampled = [F::R8Unorm, F::Rg8Sint, F::R16Float, F::Bgra8Unorm, F::Bgra8UnormSrgb];
        let sampled = sampled.map(|format| (format, Usages::TEXTURE_BINDING));
        for (format, usage) in stored.map(|format| (format, KERNEL_USAGES)).chain(sampled) {
            let descriptor = described([19, 14, 1], format, usage | Usages::COPY_DST);
            check_copies(user, device, &user.device.create_texture(&descriptor))?;
        }
        use wgpu::TextureDimension::{D1, D2, D3};
        for (dimension, size) in [(D1, [37, 1, 1]), (D2, [5, 3, 4]), (D3, [5, 3, 4])] {
            let descriptor = described(size, F::Rgba8Uint, KERNEL_USAGES | Usages::COPY_DST);
            let descriptor = wgpu::TextureDescriptor { dimension, ..descriptor };
            check_copies(user, device, &user.device.create_texture(&descriptor))?;
        }
        Ok(())
    });
}

#[test]
fn copies_take_regions_and_stand_in_branches() {
    on_every_device(|device| {
        let texture = device.texture([3, 2, 2], Format::R32Uint)?;
        let (values, flag) = (device.buffer_from(&[9u32, 1, 2, 3, 4])?, device.buffer::<u32>(1)?);
        let mut body = CommandGraph::new(device);
        body.add(
            TextureCopy::from_buffer(&values.slice(1..)?, &texture).region([1, 0, 1], [2, 2, 1]),
        )?;
        let mut graph = CommandGraph::new(device);
        graph.add(If::new(&flag, &body))?;
        run(&graph, 1)?;
        assert_holds(&contents(device, &texture)?, &[0; 48]);
        drop(flag.write(&[1]));
        run(&graph, 1)?;
        let expected = [0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 3, 4];
        assert_holds(&contents(device, &texture)?.cast::<u32>()?, &expected);

        let Ok(narrow) = device.texture([3, 2], Format::R8Uint) else {
            skip("one-byte texels", "the adapter cannot store to them");
            return Ok(());
        };
        let bytes = device.buffer_from(&[1u8, 2, 3, 4, 5, 6, 7, 8])?;
        let mut graph = CommandGraph::new(device);
        graph.add(TextureCopy::from_buffer(&bytes.slice(1..7)?, &narrow))?;
        graph.add(TextureCopy::to_buffer(&narrow, &bytes.slice(3..5)?).region([1, 1], [2, 1]))?;
        run(&graph, 1)?;
        assert_holds(&bytes, &[1, 2, 3, 6, 7, 6, 7, 8]);
        Ok(())
    });
}

fn clear(user: &User, texture: &wgpu::Texture, value: f32, store: wgpu::StoreOp) {
    let view = &texture.create_view(&Default::default());
    let grey = f64::from(value);
    let load = wgpu::LoadOp::Clear(wgpu::Color { r: grey, g: grey, b: grey, a: grey });
    let ops = wgpu::Operations { load, store };
    let color = [Some(wgpu::RenderPassColorAttachment {
        view,
        depth_slice: None,
        resolve_target: None,
        ops,
    })];
    let mut pass = wgpu::RenderPassDescriptor::default();
    if texture.format().has_depth_aspect() {
        let depth_ops = Some(wgpu::Operations { load: wgpu::LoadOp::Clear(value), store });
        pass.depth_stencil_attachment =
            Some(wgpu::RenderPassDepthStencilAttachment { view, depth_ops, stencil_ops: None });
    } else {
        pass.color_attachments = &color;
    }
    user.submit(|encoder| drop(encoder.begin_render_pass(&pass)));
}

#[test]
fn graphs_and_render_passes_take_turns_on_a_texture() {
    on_shared_devices(|user, device| {
        let usage = KERNEL_USAGES | Usages::RENDER_ATTACHMENT | Usages::COPY_SRC;
        let descriptor = described([64, 1, 1], Format::Rgba8Unorm, usage);
        let theirs = user.device.create_texture(&descriptor);
        let ours = device.texture_with(&descriptor)?;
        let graph =
            graph_of(device, [from_to("brighten", &device.import_texture(&theirs)?, &ours)])?;
        let executable = graph.finalize()?;
        let copy = device.shared_buffer::<u32>(64, wgpu::BufferUsages::empty())?;
        for grey in [10u8, 20, 30] {
            clear(user, &theirs, f32::from(grey) / 255.0, wgpu::StoreOp::Store);
            // After this wgpu would zero the texture at its next use, whatever a graph wrote.
            clear(user, ours.as_wgpu()?, 1.0, wgpu::StoreOp::Discard);
            drop(executable.submit());
            let (from, to) = (ours.as_wgpu()?, copy.as_wgpu()?);
            let into =
                wgpu::TexelCopyBufferInfo { buffer: to.buffer(), layout: Default::default() };
            user.submit(|encoder| {
                encoder.copy_texture_to_buffer(from.as_image_copy(), into, from.size())
            });
            assert_eq!(user.words(&user.snapshot(to))?, [u32::from_le_bytes([grey + 1; 4]); 64]);
        }
        theirs.destroy();
        refused(executable.submit().wait(), &["destroyed"]);
        refused(graph.finalize(), &["destroyed"]);
        refused(device.import_texture(&theirs), &["destroyed"]);
        Ok(())
    });
}

#[test]
fn a_kernel_reads_their_depth_buffer() {
    on_shared_devices(|user, device| {
        let usage = Usages::RENDER_ATTACHMENT | Usages::TEXTURE_BINDING;
        let theirs = user.device.create_texture(&described([2, 2, 1], Format::Depth32Float, usage));
        let (depth, out) = (device.import_texture(&theirs)?, device.buffer::<f32>(1)?);
        clear(user, &theirs, 0.25, wgpu::StoreOp::Store);
        launch(device, kernel("fathom").over(1).texture("depth", &depth).bind("out", &out), 1)?;
        assert_holds(&out, &[0.25]);
        assert_holds(&contents(device, &depth)?.cast::<f32>()?, &[0.25; 4]);
        Ok(())
    });
}

#[test]
fn mistakes_are_refused_by_name() {
    on_shared_devices(|user, device| {
        let (good, out) = (greys(device, [1, 1], &[0])?, device.buffer::<f32>(4)?);
        let made = |format, usage| device.texture_with(&described([4, 4, 1], format, usage));
        let add = |kernel| CommandGraph::new(device).add(kernel);
        let brighten = |src: &Texture, dst: &Texture| add(from_to("brighten", src, dst));
        let integers = device.texture([1, 1], Format::R32Uint)?;
        refused(brighten(&integers, &good), &["`src`", "texture_2d<f32>", "R32Uint"]);
        refused(brighten(&good, &integers), &["`dst`", "rgba8unorm", "r32uint"]);
        refused(brighten(&device.texture(4, Format::Rgba8Unorm)?, &good), &["`src`", "D1"]);
        refused(brighten(&good, &good), &["`src` and `dst`"]);
        let sampled = made(Format::Rgba8Unorm, Usages::TEXTURE_BINDING)?;
        refused(brighten(&good, &sampled), &["`picture`", "STORAGE_BINDING"]);
        refused(
            brighten(&made(Format::Rgba8Unorm, Usages::STORAGE_BINDING)?, &good),
            &["TEXTURE_BINDING"],
        );

        let probe =
            kernel("probe").over(1).bind("points", &out).bind("out", &out).texture("src", &good);
        refused(add(probe.clone()), &["`how`", "not bound"]);
        let probe = probe.sampler("how", Sampler::linear());
        refused(add(probe.clone().arg("how", 1u32)), &["`how`", "sampler"]);
        refused(add(probe.clone().bind("src", &out)), &["`src`", "texture"]);
        refused(add(probe.clone().texture("out", &good)), &["`out`", "no texture"]);
        if !user.device.features().contains(wgpu::Features::FLOAT32_FILTERABLE) {
            let floats = device.texture([1, 1], Format::R32Float)?;
            refused(add(probe.texture("src", &floats)), &["`how`", "nearest"]);
        }

        let copy = |copy| CommandGraph::new(device).add(copy);
        refused(copy(TextureCopy::to_buffer(&good, &out)), &["4 bytes", "16"]);
        refused(
            copy(TextureCopy::to_buffer(&sampled, &out).region([3, 3], [2, 2])),
            &["[3, 3, 0]"],
        );
        refused(
            copy(TextureCopy::from_buffer(&out, &sampled).region([0, 0], [2, 2])),
            &["STORAGE_BINDING"],
        );
        let packed = made(Format::Rgb10a2Unorm, Usages::TEXTURE_BINDING)?;
        refused(copy(TextureCopy::to_buffer(&packed, &out)), &["packed"]);
        refused(made(Format::Rgba8Unorm, Usages::COPY_DST), &["TEXTURE_BINDING"]);
        refused(device.texture([0, 4], Format::Rgba8Unorm), &["zero"]);
        refused(device.texture([1 << 20, 4], Format::Rgba8Unorm), &["1048576"]);
        refused(device.texture([4, 4], Format::Rgba8UnormSrgb), &["STORAGE_BINDING"]);
        Ok(())
    });
}

#[test]
fn a_texture_of_another_device_is_refused() {
    on_every_device(|own| {
        let (user, stranger) = (User::open(false), User::open(false));
        let device = user.share(own)?;
        let texture =
            stranger.device.create_texture(&described([1, 1, 1], Format::R32Uint, KERNEL_USAGES));
        assert_eq!(refused(device.import_texture(&texture), &[]).kind(), ErrorKind::Foreign);
        let private = own.texture([1, 1], Format::R32Uint)?;
        refused(private.as_wgpu(), &["from_wgpu"]);
        let count = kernel("count").over(1).texture("counts", &private);
        refused(CommandGraph::new(&device).add(count), &["another device"]);
        Ok(())
    });
}
