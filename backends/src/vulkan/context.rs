//! The device, and the Vulkan objects that are shared or recycled across it.

use std::fmt;
use std::sync::Arc;

use ash::vk;
use command_graph_core::{Result, error};
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};
use parking_lot::Mutex;
use wgpu::hal::api::Vulkan;

use super::descriptors::Layouts;
use super::open::{Extras, open};
use super::pools::Pools;
use crate::adapter::{cannot_open, target, wants_labels};
use crate::{BackendKind, Info, Link};

const GUARANTEED_PUSH_BYTES: u32 = 128;

pub(super) struct Context {
    pub info: Info,
    pub raw: ash::Device,
    /// Needs the link's lock, and is not for a shared device.
    pub queue: vk::Queue,
    pub family: u32,
    pub api_version: u32,
    /// Whether a pipeline can opt out of the driver's own bounds checks.
    pub has_pipeline_robustness: bool,
    /// Present if operations get labels for GPU debuggers.
    pub labels: Option<ash::ext::debug_utils::Device>,
    pub allocator: Mutex<Allocator>,
    pub spare_fences: Mutex<Vec<vk::Fence>>,
    pub spare_pools: Mutex<Vec<Pools>>,
    pub layouts: Mutex<Layouts>,
    /// Last, so that the device goes after the allocator.
    pub link: Arc<Link>,
}

impl Context {
    pub fn new(adapter: &wgpu::Adapter, shared: Option<Arc<Link>>) -> Result<Self> {
        let not_vulkan = || error!(NoAdapter, "the adapter is not a Vulkan one");
        // SAFETY: the adapter is only queried and opened, never destroyed.
        let hal = unsafe { adapter.as_hal::<Vulkan>() }.ok_or_else(not_vulkan)?;
        let (instance, physical) =
            (hal.shared_instance().raw_instance(), hal.raw_physical_device());
        let properties = hal.physical_device_capabilities().properties();
        let api_version = properties.api_version.min(hal.shared_instance().instance_api_version());

        let (link, extras) = match shared {
            Some(link) => (link, Extras::default()),
            None => open(adapter, &hal, api_version)?,
        };

        // SAFETY: the handles are copied, and the link keeps them valid.
        let hal_device = unsafe { link.device.as_hal::<Vulkan>() }.ok_or_else(not_vulkan)?;
        let raw = hal_device.raw_device().clone();
        let (raw_queue, family) = (hal_device.raw_queue(), hal_device.queue_family_index());
        drop(hal_device);
        let has_labels = hal.shared_instance().extensions().contains(&ash::ext::debug_utils::NAME);
        let labels = (has_labels && wants_labels())
            .then(|| ash::ext::debug_utils::Device::new(instance, &raw));
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.clone(),
            device: raw.clone(),
            physical_device: physical,
            debug_settings: Default::default(),
            buffer_device_address: false,
            allocation_sizes: AllocationSizes::new(64 << 20, 16 << 20)
                .with_max_device_memblock_size(256 << 20)
                .with_max_host_memblock_size(256 << 20),
        });

        let mut target = target(&link);
        // Our pipelines are not wgpu's, so these hold whatever the device was opened with.
        target.immediate_words = GUARANTEED_PUSH_BYTES / 4;
        let limits = adapter.limits();
        target.limits.bindings =
            limits.max_storage_buffers_per_shader_stage.min(limits.max_bindings_per_bind_group);
        (target.pools_memory, target.binds_ports) = (true, true);
        target.meetings = extras.meetings;
        target.limits.groups = properties.limits.max_compute_work_group_count;
        Ok(Self {
            info: Info::new(BackendKind::Vulkan, &link, target),
            raw,
            queue: raw_queue,
            family,
            api_version,
            has_pipeline_robustness: extras.has_pipeline_robustness,
            labels,
            allocator: Mutex::new(allocator.map_err(cannot_open)?),
            spare_fences: Mutex::default(),
            spare_pools: Mutex::default(),
            layouts: Mutex::default(),
            link,
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: whatever could use these holds the context, so all of that is gone.
        unsafe {
            self.spare_fences
                .get_mut()
                .drain(..)
                .for_each(|fence| self.raw.destroy_fence(fence, None));
            self.spare_pools.get_mut().drain(..).for_each(|pools| pools.destroy(&self.raw));
            self.layouts.get_mut().destroy(&self.raw);
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}
