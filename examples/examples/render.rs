//! A wgpu program whose own render pass draws, off screen, what a graph computes each frame: a
//! vertex buffer and a texture. Nothing is copied between the two, and nothing waits.

use anyhow::{Result, ensure};
use command_graph::{CommandGraph, Device, Param, Shader, TextureCopy, wgpu};

const SOURCE: &str = include_str!("render.wgsl");
const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;
const SIDE: u32 = 256;
const FRAMES: u32 = 100;

#[tokio::main]
async fn main() -> Result<()> {
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = instance.request_adapter(&Default::default()).await?;
    let (gpu, queue) = adapter.request_device(&Device::wgpu_descriptor(&adapter)).await?;

    let device = Device::from_wgpu(&gpu, &queue)?;
    println!("{}, {} back end", device.name(), device.backend());
    let corners = device.shared_buffer::<[f32; 2]>(4, wgpu::BufferUsages::VERTEX)?;
    let canvas = device.texture([SIDE / 2; 2], FORMAT)?;
    let (shader, frame) = (Shader::wgsl(SOURCE)?, Param::new(0u32));
    let mut graph = CommandGraph::new(&device);
    graph.add(shader.kernel("place")?.over(4).bind("corners", &corners).param("frame", &frame))?;
    let paint = shader.kernel("paint")?.over(canvas.size());
    graph.add(paint.texture("canvas", &canvas).param("frame", &frame))?;
    let graph = graph.finalize()?;

    let renderer = Renderer::new(&gpu, canvas.as_wgpu()?);
    for number in 1..=FRAMES {
        graph.set(&frame, number)?;
        drop(graph.submit());
        queue.submit([renderer.draw(&gpu, corners.as_wgpu()?)]);
    }

    let pixels = device.buffer::<[u8; 4]>((SIDE * SIDE) as usize)?;
    device
        .queue()
        .add(TextureCopy::to_buffer(&device.import_texture(&renderer.target)?, &pixels))?;
    check(&pixels.read().await?)?;
    println!("drew {FRAMES} frames, and all {SIDE}x{SIDE} pixels of the last are right");
    Ok(())
}

fn check(pixels: &[[u8; 4]]) -> Result<()> {
    for (index, &found) in (0..).zip(pixels) {
        let (column, row) = (index % SIDE, index / SIDE);
        let (x, y) = (column.wrapping_sub(FRAMES), row.wrapping_sub(SIDE / 4));
        let expected = match x.max(y) < SIDE / 2 {
            true => [2 * x, 2 * y, (x ^ y) + FRAMES, 255].map(|channel| channel as u8),
            false => [0; 4],
        };
        ensure!(found == expected, "pixel ({column}, {row}) is {found:?}, not {expected:?}");
    }
    Ok(())
}

/// Plain wgpu, which knows nothing of graphs.
struct Renderer {
    pipeline: wgpu::RenderPipeline,
    bindings: wgpu::BindGroup,
    target: wgpu::Texture,
}

impl Renderer {
    fn new(gpu: &wgpu::Device, painted: &wgpu::Texture) -> Self {
        let source = wgpu::ShaderSource::Wgsl(SOURCE.into());
        let module =
            &gpu.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let pipeline = gpu.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: None,
            layout: None,
            vertex: wgpu::VertexState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                buffers: &[Some(wgpu::VertexBufferLayout {
                    array_stride: 8,
                    step_mode: wgpu::VertexStepMode::Vertex,
                    attributes: &wgpu::vertex_attr_array![0 => Float32x2],
                })],
            },
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: Default::default(),
                targets: &[Some(FORMAT.into())],
            }),
            primitive: wgpu::PrimitiveState {
                topology: wgpu::PrimitiveTopology::TriangleStrip,
                ..Default::default()
            },
            depth_stencil: None,
            multisample: Default::default(),
            multiview_mask: None,
            cache: None,
        });
        let view = painted.create_view(&Default::default());
        let resource = wgpu::BindingResource::TextureView(&view);
        let bindings = gpu.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource }],
        });
        let target = gpu.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width: SIDE, height: SIDE, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::TEXTURE_BINDING,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        Self { pipeline, bindings, target }
    }

    fn draw(&self, gpu: &wgpu::Device, corners: wgpu::BufferSlice<'_>) -> wgpu::CommandBuffer {
        let mut encoder = gpu.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(wgpu::RenderPassColorAttachment {
                view: &self.target.create_view(&Default::default()),
                depth_slice: None,
                resolve_target: None,
                ops: Default::default(),
            })],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.set_vertex_buffer(0, corners);
        pass.draw(0..4, 0..1);
        drop(pass);
        encoder.finish()
    }
}

#[test]
fn the_picture_is_right() -> Result<()> {
    main()
}
