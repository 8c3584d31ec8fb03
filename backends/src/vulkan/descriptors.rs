//! Layouts, and the descriptors of textures and imported buffers.

use std::sync::Arc;

use ash::vk;
use command_graph_core::Result;
use command_graph_core::lower::Shape;
use command_graph_core::texture::{HandleSlot, Image, Sampler, Wrap};
use rustc_hash::FxHashMap;
use wgpu::hal::api::Vulkan;

use super::memory::Lease;
use super::shared::destroyed;
use super::{Context, failed};

/// The layout of all pipelines with the same bindings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub set: vk::DescriptorSetLayout,
    pub pipeline: vk::PipelineLayout,
}

#[derive(Default)]
pub(super) struct Layouts {
    /// By the number of buffers, and the bindings after them.
    layouts: FxHashMap<(usize, Vec<HandleSlot>), Layout>,
    /// Layouts hold these as immutable samplers, so no set has to be given one.
    samplers: FxHashMap<Sampler, vk::Sampler>,
}

impl Layouts {
    pub fn get(&mut self, context: &Context, shape: &Shape) -> Result<Layout> {
        let key = (shape.bindings().len(), shape.handles().to_vec());
        if let Some(&layout) = self.layouts.get(&key) {
            return Ok(layout);
        }
        let device = &context.raw;
        let mut bindings = vec![(vk::DescriptorType::STORAGE_BUFFER, None); key.0];
        for &slot in shape.handles() {
            bindings.push(match slot {
                HandleSlot::Texture { image, .. } => (descriptor_type(image), None),
                HandleSlot::Sampler(sampler) => {
                    (vk::DescriptorType::SAMPLER, Some(self.sampler(device, sampler)?))
                }
            });
        }
        let entries = (0..).zip(&bindings).map(|(index, (ty, sampler))| {
            let entry = vk::DescriptorSetLayoutBinding::default()
                .binding(index)
                .descriptor_type(*ty)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE);
            if sampler.is_some() { entry.immutable_samplers(sampler.as_slice()) } else { entry }
        });
        let entries = Vec::from_iter(entries);
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&entries);
        // SAFETY: the counts have been checked against the device's limits.
        let sets = [unsafe { device.create_descriptor_set_layout(&info, None) }
            .map_err(failed("making a layout"))?];

        // One range for all, so that a descriptor set stays bound across changes of pipeline.
        let size = context.info.target.immediate_words * 4;
        let ranges =
            [vk::PushConstantRange { stage_flags: vk::ShaderStageFlags::COMPUTE, offset: 0, size }];
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&sets)
            .push_constant_ranges(&ranges[..usize::from(size > 0)]);
        // SAFETY: the range is within the limit. On failure nothing else has the set layout.
        let pipeline = unsafe {
            (device.create_pipeline_layout(&info, None))
                .inspect_err(|_| device.destroy_descriptor_set_layout(sets[0], None))
        };
        let layout =
            Layout { set: sets[0], pipeline: pipeline.map_err(failed("making a layout"))? };
        self.layouts.insert(key, layout);
        Ok(layout)
    }

    fn sampler(&mut self, device: &ash::Device, sampler: Sampler) -> Result<vk::Sampler> {
        if let Some(&raw) = self.samplers.get(&sampler) {
            return Ok(raw);
        }
        let (filter, between_levels) = match sampler.is_linear() {
            true => (vk::Filter::LINEAR, vk::SamplerMipmapMode::LINEAR),
            false => (vk::Filter::NEAREST, vk::SamplerMipmapMode::NEAREST),
        };
        let wrap = match sampler.wrap() {
            Wrap::Clamp => vk::SamplerAddressMode::CLAMP_TO_EDGE,
            Wrap::Repeat => vk::SamplerAddressMode::REPEAT,
            Wrap::Mirror => vk::SamplerAddressMode::MIRRORED_REPEAT,
        };
        let info = vk::SamplerCreateInfo::default()
            .mag_filter(filter)
            .min_filter(filter)
            .mipmap_mode(between_levels)
            .address_mode_u(wrap)
            .address_mode_v(wrap)
            .address_mode_w(wrap)
            .max_lod(vk::LOD_CLAMP_NONE);
        // SAFETY: none of these settings needs a feature.
        let raw =
            unsafe { device.create_sampler(&info, None) }.map_err(failed("making a sampler"))?;
        Ok(*self.samplers.entry(sampler).or_insert(raw))
    }

    /// # Safety
    /// Nothing may use the layouts any more.
    pub unsafe fn destroy(&mut self, device: &ash::Device) {
        // SAFETY: by the caller's promise.
        unsafe {
            for (_, layout) in self.layouts.drain() {
                device.destroy_pipeline_layout(layout.pipeline, None);
                device.destroy_descriptor_set_layout(layout.set, None);
            }
            self.samplers.drain().for_each(|(_, sampler)| device.destroy_sampler(sampler, None));
        }
    }
}

fn descriptor_type(image: Image) -> vk::DescriptorType {
    match image.class {
        naga::ImageClass::Storage { .. } => vk::DescriptorType::STORAGE_IMAGE,
        _ => vk::DescriptorType::SAMPLED_IMAGE,
    }
}

/// What one binding refers to.
pub(super) enum Target {
    Buffer(Arc<Lease>, vk::DescriptorBufferInfo),
    Texture(Image, wgpu::TextureView),
    Sampler,
}

/// Writes one binding at a time, since wgpu holds off the destruction of one resource at a time.
///
/// # Safety
/// `set` must be unused so far, and `targets` must be valid for its layout.
pub(super) unsafe fn write_each(
    device: &ash::Device,
    set: vk::DescriptorSet,
    targets: &[Target],
) -> Result<()> {
    // SAFETY: by the caller's promise, and each call is made while its resource is held.
    let update =
        |write: vk::WriteDescriptorSet<'_>| unsafe { device.update_descriptor_sets(&[write], &[]) };
    for (binding, target) in (0..).zip(targets) {
        let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding);
        match target {
            Target::Sampler => {}
            Target::Buffer(lease, info) => {
                let write = write.descriptor_type(vk::DescriptorType::STORAGE_BUFFER);
                lease.holding(|| update(write.buffer_info(&[*info])))?;
            }
            Target::Texture(image, view) => {
                // As `Texture::transition` leaves it.
                let layout = match view.texture().format().is_depth_stencil_format() {
                    true => vk::ImageLayout::DEPTH_STENCIL_READ_ONLY_OPTIMAL,
                    false => vk::ImageLayout::GENERAL,
                };
                // SAFETY: the handle is not destroyed, and is used while the guard lives.
                let held =
                    unsafe { view.as_hal::<Vulkan>() }.ok_or_else(|| destroyed("texture"))?;
                // SAFETY: as above.
                let info =
                    vk::DescriptorImageInfo::default().image_view(unsafe { held.raw_handle() });
                update(
                    write
                        .descriptor_type(descriptor_type(*image))
                        .image_info(&[info.image_layout(layout)]),
                );
            }
        }
    }
    Ok(())
}
