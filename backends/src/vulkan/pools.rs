//! The pools that a segment is allocated from.

use ash::vk;

use super::Context;

/// What one command buffer is allocated from.
#[derive(Debug, Default)]
pub(super) struct Pools {
    commands: vk::CommandPool,
    pub buffer: vk::CommandBuffer,
    pub descriptors: vk::DescriptorPool,
    /// The sets, the buffers, and the textures or samplers of each type, that `descriptors` has room for.
    room: [u32; 3],
}

impl Pools {
    /// # Safety
    /// The command buffer must not be pending.
    pub unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: by the caller's promise; null handles are allowed.
        unsafe {
            device.destroy_command_pool(self.commands, None);
            device.destroy_descriptor_pool(self.descriptors, None);
        }
    }

    /// Makes the pools empty, with room for `needed`.
    ///
    /// # Safety
    /// The command buffer must not be pending.
    pub unsafe fn prepare(
        &mut self,
        context: &Context,
        needed: [u32; 3],
    ) -> ash::prelude::VkResult<()> {
        let device = &context.raw;
        // SAFETY: `&mut self` is the external synchronisation that pools need.
        unsafe {
            if self.commands == vk::CommandPool::null() {
                let info = vk::CommandPoolCreateInfo::default().queue_family_index(context.family);
                self.commands = device.create_command_pool(&info, None)?;
            }
            device.reset_command_pool(self.commands, vk::CommandPoolResetFlags::empty())?;
            if self.buffer == vk::CommandBuffer::null() {
                let level = match context.link.is_shared {
                    true => vk::CommandBufferLevel::SECONDARY,
                    false => vk::CommandBufferLevel::PRIMARY,
                };
                let info = vk::CommandBufferAllocateInfo::default()
                    .command_pool(self.commands)
                    .level(level);
                self.buffer = device.allocate_command_buffers(&info.command_buffer_count(1))?[0];
            }
            if needed[0] == 0 {
                return Ok(());
            }
            if needed.iter().zip(&self.room).all(|(needed, room)| needed <= room) {
                return device.reset_descriptor_pool(self.descriptors, Default::default());
            }
            device.destroy_descriptor_pool(std::mem::take(&mut self.descriptors), None);
            self.room = [0; 3];
            let room = needed.map(|count| count.max(16).next_power_of_two());
            use vk::DescriptorType as T;
            let handles = [T::SAMPLED_IMAGE, T::STORAGE_IMAGE, T::SAMPLER].map(|ty| (ty, room[2]));
            let sizes = [(T::STORAGE_BUFFER, room[1])].into_iter().chain(handles);
            let sizes = Vec::from_iter(
                sizes.map(|(ty, descriptor_count)| vk::DescriptorPoolSize { ty, descriptor_count }),
            );
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(room[0]).pool_sizes(&sizes);
            self.descriptors = device.create_descriptor_pool(&info, None)?;
            self.room = room;
        }
        Ok(())
    }
}
