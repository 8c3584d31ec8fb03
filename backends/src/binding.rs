//! The bindings of a shape, in wgpu's terms.

use command_graph_core::lower::Shape;
use command_graph_core::texture::{HandleSlot, Image};
use command_graph_core::{Result, refuse};
use naga::{ImageClass, ImageDimension, ScalarKind, StorageAccess};
use wgpu::{BindingType, StorageTextureAccess, TextureSampleType, TextureViewDimension};

pub(crate) fn of_buffer(writable: bool) -> BindingType {
    BindingType::Buffer {
        ty: wgpu::BufferBindingType::Storage { read_only: !writable },
        has_dynamic_offset: false,
        min_binding_size: None,
    }
}

pub(crate) fn of_handle(slot: HandleSlot) -> BindingType {
    use wgpu::SamplerBindingType::{Filtering, NonFiltering};
    let (image, filterable) = match slot {
        HandleSlot::Sampler(sampler) => {
            return BindingType::Sampler(if sampler.is_linear() {
                Filtering
            } else {
                NonFiltering
            });
        }
        HandleSlot::Texture { image, filterable } => (image, filterable),
    };
    let view_dimension = view_dimension(image);
    let sample_type = match image.class {
        ImageClass::Storage { format, access } => {
            let access = match access {
                StorageAccess::LOAD => StorageTextureAccess::ReadOnly,
                StorageAccess::STORE => StorageTextureAccess::WriteOnly,
                _ if access.contains(StorageAccess::ATOMIC) => StorageTextureAccess::Atomic,
                _ => StorageTextureAccess::ReadWrite,
            };
            let format = wgpu_naga_bridge::map_storage_format_from_naga(format);
            return BindingType::StorageTexture { access, format, view_dimension };
        }
        ImageClass::Depth { .. } => TextureSampleType::Depth,
        ImageClass::Sampled { kind: ScalarKind::Uint, .. } => TextureSampleType::Uint,
        ImageClass::Sampled { kind: ScalarKind::Sint, .. } => TextureSampleType::Sint,
        _ => TextureSampleType::Float { filterable },
    };
    BindingType::Texture {
        sample_type,
        view_dimension,
        multisampled: image.class.is_multisampled(),
    }
}

pub(crate) fn view_dimension(image: Image) -> TextureViewDimension {
    match (image.dimension, image.arrayed) {
        (ImageDimension::D1, _) => TextureViewDimension::D1,
        (ImageDimension::D2, false) => TextureViewDimension::D2,
        (ImageDimension::D2, true) => TextureViewDimension::D2Array,
        (ImageDimension::D3, _) => TextureViewDimension::D3,
        (ImageDimension::Cube, false) => TextureViewDimension::Cube,
        (ImageDimension::Cube, true) => TextureViewDimension::CubeArray,
    }
}

/// A layout whose bindings are numbered from zero.
pub(crate) fn layout(device: &wgpu::Device, types: &[BindingType]) -> wgpu::BindGroupLayout {
    let visibility = wgpu::ShaderStages::COMPUTE;
    let entry =
        |(binding, &ty)| wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None };
    let entries = &Vec::from_iter((0..).zip(types).map(entry));
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}

/// Refuses more textures or samplers than the device binds. The planner counts the buffers.
pub(crate) fn check_limits(shape: &Shape, limits: &wgpu::Limits) -> Result<()> {
    let mut counts = [
        (0, limits.max_sampled_textures_per_shader_stage, "sampled textures"),
        (0, limits.max_storage_textures_per_shader_stage, "storage textures"),
        (0, limits.max_samplers_per_shader_stage, "samplers"),
    ];
    for &slot in shape.handles() {
        let class = match of_handle(slot) {
            BindingType::Texture { .. } => 0,
            BindingType::StorageTexture { .. } => 1,
            _ => 2,
        };
        counts[class].0 += 1;
    }
    if let Some((count, limit, noun)) = counts.into_iter().find(|(count, limit, _)| count > limit) {
        refuse!(Limit, "the kernel needs {count} {noun}, but the device binds at most {limit}");
    }
    Ok(())
}
