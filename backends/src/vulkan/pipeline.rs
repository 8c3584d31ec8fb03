//! Compute pipelines, from naga's SPIR-V.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk;
use command_graph_core::lower::{ENTRY_POINT, Lowered, Shape};
use command_graph_core::texture::HandleSlot;
use command_graph_core::{Result, error};
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};

use super::context::Context;
use super::descriptors::Layout;
use super::{NVIDIA, failed, rewrite};
use crate::binding::check_limits;

#[derive(Debug)]
pub(super) struct Pipeline {
    context: Arc<Context>,
    pub raw: vk::Pipeline,
    pub layout: Layout,
    pub handles: Vec<HandleSlot>,
}

impl Pipeline {
    pub fn new(context: &Arc<Context>, shape: &Shape, shader: &Lowered) -> Result<Self> {
        let mut words = spirv(context, shape, shader)?;
        if context.info.adapter.vendor == NVIDIA {
            words = rewrite::narrow_barriers(&words)?;
        }
        if shape.is_relay() {
            words = rewrite::for_relay(&words, |binding| shape.is_aliased(binding))?;
        }
        check_limits(shape, &context.link.device.limits())?;
        let layout = context.layouts.lock().get(context, shape)?;
        let entry = CString::new(ENTRY_POINT).unwrap_or_default();
        let info = vk::ShaderModuleCreateInfo::default().code(&words);
        // SAFETY: naga wrote the code from a valid module, for capabilities that the device has.
        let module = unsafe { context.raw.create_shader_module(&info, None) }
            .map_err(failed("loading a shader"))?;

        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(&entry);
        if context.info.target.limits.subgroup_sizes.is_some() {
            // As wgpu does, so that `subgroup_size` tells the truth.
            stage.flags |= vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE;
        }
        let mut info =
            vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout.pipeline);
        let mut robustness = vk::PipelineRobustnessCreateInfoEXT::default()
            .storage_buffers(vk::PipelineRobustnessBufferBehaviorEXT::DISABLED);
        if context.has_pipeline_robustness {
            // Lowering has bounded every access, and the driver's checks would repeat that.
            info = info.push_next(&mut robustness);
        }
        // SAFETY: the layout covers the shader's bindings and push constants, the group and its
        // local memory were checked against the limits, and a pipeline does not need its module.
        let created = unsafe {
            let created =
                context.raw.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            context.raw.destroy_shader_module(module, None);
            created
        };
        let raw = created.map_err(|(_, result)| failed("compiling a kernel")(result))?[0];
        Ok(Self { context: context.clone(), raw, layout, handles: shape.handles().to_vec() })
    }
}

/// naga's defaults are unchecked. These options match wgpu-hal's, less what lowering has done.
fn spirv(context: &Context, shape: &Shape, shader: &Lowered) -> Result<Vec<u32>> {
    use spv::Capability as C;
    let binding = |binding| {
        let info = spv::BindingInfo {
            descriptor_set: 0,
            binding,
            binding_array_size: None,
            external_texture: false,
        };
        (naga::ResourceBinding { group: 0, binding }, info)
    };
    // Validation has refused what the device lacks. The list keeps naga from reaching for the
    // optional instructions that it can do without, such as packed dot products.
    let capabilities = [
        C::Shader,
        C::Matrix,
        C::Sampled1D,
        C::Image1D,
        C::SampledCubeArray,
        C::ImageQuery,
        C::StorageImageExtendedFormats,
        C::StorageImageWriteWithoutFormat,
        C::Int64ImageEXT,
        C::Float16,
        C::Float64,
        C::Int16,
        C::Int64,
        C::Int64Atomics,
        C::AtomicFloat32AddEXT,
        C::GroupNonUniform,
        C::GroupNonUniformVote,
        C::GroupNonUniformArithmetic,
        C::GroupNonUniformBallot,
        C::GroupNonUniformShuffle,
        C::GroupNonUniformShuffleRelative,
        C::GroupNonUniformQuad,
    ];
    let options = spv::Options {
        lang_version: match vk::api_version_minor(context.api_version) {
            0 => (1, 0),
            1 => (1, 3),
            2 => (1, 5),
            _ => (1, 6),
        },
        flags: spv::WriterFlags::empty(),
        fake_missing_bindings: false,
        binding_map: (0..(shape.bindings().len() + shape.handles().len()) as u32)
            .map(binding)
            .collect(),
        capabilities: Some(capabilities.into_iter().collect()),
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: BoundsCheckPolicy::Unchecked,
            // With `Restrict`, naga 31 writes invalid SPIR-V for unsigned coordinates.
            image_load: BoundsCheckPolicy::ReadZeroSkipWrite,
            binding_array: BoundsCheckPolicy::Unchecked,
        },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: !shape.loops_end(),
        emit_int_div_checks: true,
        use_storage_input_output_16: false,
        ..Default::default()
    };
    let entry = spv::PipelineOptions {
        shader_stage: naga::ShaderStage::Compute,
        entry_point: ENTRY_POINT.to_owned(),
    };
    spv::write_vec(&shader.module, &shader.info, &options, Some(&entry)).map_err(|error| {
        error!(Unsupported, "`{}` cannot be written as SPIR-V: {error}", shape.name())
    })
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: a command buffer that uses the pipeline holds it.
        unsafe { self.context.raw.destroy_pipeline(self.raw, None) };
    }
}
