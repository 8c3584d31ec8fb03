//! Pipelines and bind groups, made once from the WGSL that command-graph runs.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow, ensure};
use bytemuck::Pod;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, StorageAccess};

use super::gpu::BindingKey;
use super::{Gpu, Step};

pub struct Module {
    ir: naga::Module,
    info: ModuleInfo,
    compiled: wgpu::ShaderModule,
}

impl Module {
    /// Compiles `source`, with the variables named in `immediates` turned into immediates (push
    /// constants), wgpu's cheapest way to pass a value. An entry point may use one of them.
    pub fn new(gpu: &Gpu, source: &str, immediates: &[&str]) -> Result<Self> {
        let mut ir =
            naga::front::wgsl::parse_str(source).map_err(|e| anyhow!(e.emit_to_string(source)))?;
        for (_, variable) in ir.global_variables.iter_mut() {
            if variable.name.as_deref().is_some_and(|name| immediates.contains(&name)) {
                variable.space = AddressSpace::Immediate;
                variable.binding = None;
            }
        }
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&ir)?;
        let compiled = gpu.device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Naga(Cow::Owned(ir.clone())),
        });
        Ok(Self { ir, info, compiled })
    }

    /// The pipeline of one entry point, whose resources must all be in group 0.
    pub fn kernel(&self, gpu: &Gpu, entry: &str, constants: &[(&str, f64)]) -> Result<Kernel> {
        let index = self.ir.entry_points.iter().position(|point| point.name == entry);
        let uses = self.info.get_entry_point(index.with_context(|| format!("no `{entry}`"))?);
        let mut resources = Vec::new();
        let mut immediate_size = 0;
        for (handle, variable) in self.ir.global_variables.iter() {
            if uses[handle].is_empty() {
                continue;
            }
            if variable.space == AddressSpace::Immediate {
                immediate_size = self.ir.types[variable.ty].inner.size(self.ir.to_ctx());
            }
            if let (Some(name), Some(binding)) = (&variable.name, &variable.binding) {
                ensure!(binding.group == 0, "`{name}` is not in group 0");
                resources.push((name.clone(), layout_entry(binding.binding, variable.space)));
            }
        }
        Ok(gpu.as_setup(|| {
            let entries = Vec::from_iter(resources.iter().map(|(_, entry)| *entry));
            let layout = gpu.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            });
            let whole = gpu.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&layout)],
                immediate_size,
            });
            let pipeline = gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(entry),
                layout: Some(&whole),
                module: &self.compiled,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants,
                    ..Default::default()
                },
                cache: None,
            });
            Kernel { pipeline, layout, resources }
        }))
    }
}

fn layout_entry(binding: u32, space: AddressSpace) -> wgpu::BindGroupLayoutEntry {
    let ty = match space {
        AddressSpace::Storage { access } => {
            wgpu::BufferBindingType::Storage { read_only: !access.contains(StorageAccess::STORE) }
        }
        _ => wgpu::BufferBindingType::Uniform,
    };
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    }
}

pub struct Kernel {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    resources: Vec<(String, wgpu::BindGroupLayoutEntry)>,
}

impl Kernel {
    /// Binds buffers by variable name. Names that the entry point does not use are ignored.
    pub fn bind(&self, gpu: &Gpu, buffers: &[(&str, &wgpu::Buffer)]) -> Result<Dispatch> {
        let key = self.resources.iter().map(|(name, entry)| {
            let found = buffers.iter().find(|(given, _)| given == name);
            let (_, buffer) = found.with_context(|| format!("`{name}` is not bound"))?;
            Ok((*entry, wgpu::Buffer::clone(buffer)))
        });
        let key = key.collect::<Result<BindingKey>>()?;
        let mut cache = gpu.bind_groups.borrow_mut();
        let bind_group = cache.entry(key).or_insert_with_key(|key| {
            let entries = Vec::from_iter(key.iter().map(|(entry, buffer)| wgpu::BindGroupEntry {
                binding: entry.binding,
                resource: buffer.as_entire_binding(),
            }));
            let descriptor =
                wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries };
            gpu.as_setup(|| gpu.device.create_bind_group(&descriptor))
        });
        Ok(Dispatch {
            pipeline: self.pipeline.clone(),
            bind_group: bind_group.clone(),
            immediate: Vec::new(),
            groups: Groups::Direct([1; 3]),
        })
    }
}

#[derive(Clone)]
enum Groups {
    Direct([u32; 3]),
    Indirect(wgpu::Buffer),
}

/// A kernel with its bindings. [`Self::groups`] or [`Self::indirect`] makes it a step.
#[derive(Clone)]
pub struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    immediate: Vec<u8>,
    groups: Groups,
}

impl Dispatch {
    pub fn immediate(self, value: impl Pod) -> Self {
        Self { immediate: bytemuck::bytes_of(&value).to_vec(), ..self }
    }

    pub fn groups(self, counts: [u32; 3]) -> Step {
        Step::Dispatch(Self { groups: Groups::Direct(counts), ..self })
    }

    pub fn indirect(self, counts: &wgpu::Buffer) -> Step {
        Step::Dispatch(Self { groups: Groups::Indirect(counts.clone()), ..self })
    }

    /// wgpu itself drops a pipeline or a bind group that is already set.
    pub(super) fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        if !self.immediate.is_empty() {
            pass.set_immediates(0, &self.immediate);
        }
        match &self.groups {
            Groups::Direct([x, y, z]) => pass.dispatch_workgroups(*x, *y, *z),
            Groups::Indirect(counts) => pass.dispatch_workgroups_indirect(counts, 0),
        }
    }
}
