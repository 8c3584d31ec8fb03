//! Compute pipelines, from lowered naga modules.

use std::borrow::Cow;

use command_graph_core::lower::{ENTRY_POINT, Lowered, Shape};
use command_graph_core::texture::HandleSlot;
use command_graph_core::{Result, refuse};
use naga::{Barrier, Statement};

use super::Context;
use crate::binding::check_limits;

#[derive(Debug)]
pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub handles: Vec<HandleSlot>,
}

impl Pipeline {
    pub fn new(context: &Context, shape: &Shape, shader: Lowered) -> Result<Self> {
        let (device, name) = (&context.device, shape.name());
        check_limits(shape, &device.limits())?;
        check_memory_barriers(&shader.module, device.adapter_info().backend, &name)?;
        let layout = context.layout(shape)?;
        let raw = context.catching(&format!("compiling `{name}`"), || {
            let source = wgpu::ShaderSource::Naga(Cow::Owned(shader.module));
            let module = device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&name), source });
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: shape.record_bytes(),
            });
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&name),
                layout: Some(&layout),
                module: &module,
                entry_point: Some(ENTRY_POINT),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            })
        })?;
        Ok(Self { raw, layout, handles: shape.handles().to_vec() })
    }
}

/// naga writes a memory barrier for Metal as `threadgroup_barrier`, which orders memory only within
/// a workgroup, and which every invocation of the workgroup must reach.
fn check_memory_barriers(module: &naga::Module, api: wgpu::Backend, name: &str) -> Result<()> {
    let mut is_fence = |statement: &Statement| matches!(statement, Statement::MemoryBarrier(flags) if *flags != Barrier::SUB_GROUP | Barrier::WORK_GROUP);
    // Lowering imports every kernel as a function.
    let mut functions = module.functions.iter().map(|(_, function)| function);
    if api == wgpu::Backend::Metal
        && functions.any(|it| naga::proc::any_statement(&it.body, &mut is_fence))
    {
        refuse!(
            Unsupported,
            "`{name}` has a memory barrier with device scope or without a control barrier, which \
             Metal cannot run; use `groupMemoryBarrier(); barrier();` within a workgroup, and a \
             second kernel to pass data between workgroups"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_metal_rejects_a_device_scope_fence() {
        let create_module = |statement| {
            let mut module = naga::Module::default();
            let body = naga::Block::from_vec(vec![statement]);
            module
                .functions
                .append(naga::Function { body, ..Default::default() }, naga::Span::UNDEFINED);
            module
        };
        let fence = create_module(Statement::MemoryBarrier(Barrier::STORAGE));
        let error = check_memory_barriers(&fence, wgpu::Backend::Metal, "scan").unwrap_err();
        assert!(error.to_string().contains("`scan` has a memory barrier with device scope"));
        assert!(check_memory_barriers(&fence, wgpu::Backend::Vulkan, "scan").is_ok());
        let barrier = create_module(Statement::ControlBarrier(Barrier::STORAGE));
        assert!(check_memory_barriers(&barrier, wgpu::Backend::Metal, "scan").is_ok());
    }
}
