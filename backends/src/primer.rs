//! Has wgpu initialise a resource now.
//!
//! wgpu zeroes memory lazily, at the first use that it sees, which would erase what raw commands
//! had written. A dispatch of no groups counts as such a use. It also has wgpu check the resource.

use command_graph_core::{ErrorKind, Result, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Link, binding};

/// A pipeline that does nothing, for each type of binding.
pub(crate) type Primers =
    Mutex<FxHashMap<wgpu::BindingType, (wgpu::BindGroupLayout, wgpu::ComputePipeline)>>;

#[derive(Debug)]
pub(crate) struct Primer {
    pipeline: wgpu::ComputePipeline,
    groups: Vec<wgpu::BindGroup>,
}

impl Primer {
    /// `parts` are all of one resource.
    pub fn new<'a>(
        link: &Link,
        ty: wgpu::BindingType,
        parts: impl Iterator<Item = wgpu::BindingResource<'a>>,
    ) -> Result<Self> {
        let known = link.primers.lock().get(&ty).cloned();
        let build = || link.catching("importing a resource", || idle_pipeline(&link.device, ty));
        let built = known.map_or_else(build, Ok)?;
        let (layout, pipeline) = link.primers.lock().entry(ty).or_insert(built).clone();
        let group = |resource| {
            let entries = &[wgpu::BindGroupEntry { binding: 0, resource }];
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &layout, entries };
            link.device.create_bind_group(&descriptor)
        };
        let groups = link.catching("importing a resource", || parts.map(group).collect())?;
        Ok(Self { pipeline, groups })
    }

    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for group in &self.groups {
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(0, 0, 0);
        }
    }
}

/// Fails for a buffer that is destroyed, mapped or from another device.
pub(crate) fn prime_buffer(link: &Link, buffer: &wgpu::Buffer) -> Result<()> {
    let step = link.device.limits().max_storage_buffer_binding_size.clamp(256, 1 << 30) / 256 * 256;
    let part = |offset| {
        let size = std::num::NonZeroU64::new(step.min(buffer.size() - offset));
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
    };
    let parts = (0..buffer.size()).step_by(step as usize).map(part);
    let primer = Primer::new(link, binding::of_buffer(false), parts).map_err(|error| {
        // Only wgpu's message tells, since a buffer does not say which device it is from.
        match error.kind() == ErrorKind::Binding && error.to_string().contains("doesn't match") {
            true => error!(Foreign, "the buffer belongs to another device"),
            false => error,
        }
    })?;
    let encode = || {
        let mut encoder = link.device.create_command_encoder(&Default::default());
        primer.encode(&mut encoder);
        Ok([encoder.finish()])
    };
    link.submit(encode).map(drop)
}

fn idle_pipeline(
    device: &wgpu::Device,
    ty: wgpu::BindingType,
) -> (wgpu::BindGroupLayout, wgpu::ComputePipeline) {
    let group = binding::layout(device, &[ty]);
    let source = wgpu::ShaderSource::Wgsl("@compute @workgroup_size(1) fn main() {}".into());
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(&group)],
        immediate_size: 0,
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some("command-graph: initialise"),
        layout: Some(&layout),
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    (group, pipeline)
}
