//! Opens a device of our own, with features that wgpu would not ask for.

use std::sync::Arc;

use ash::vk;
use command_graph_core::Result;
use command_graph_core::target::Meetings;
use wgpu::hal::vulkan::{Adapter, CreateDeviceCallbackArgs};

use crate::Link;
use crate::adapter::cannot_open;

/// What a shared device cannot be known to have.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extras {
    pub has_pipeline_robustness: bool,
    pub meetings: Option<Meetings>,
}

impl Extras {
    fn of(hal: &Adapter, api_version: u32) -> Self {
        if api_version < vk::API_VERSION_1_1 {
            return Self::default();
        }
        let has = |name| hal.physical_device_capabilities().supports_extension(name);
        let mut robustness = vk::PhysicalDevicePipelineRobustnessFeaturesEXT::default();
        let mut model = vk::PhysicalDeviceVulkanMemoryModelFeatures::default();
        let mut cores = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        let mut features = vk::PhysicalDeviceFeatures2::default();
        let mut properties = vk::PhysicalDeviceProperties2::default();
        if has(ash::ext::pipeline_robustness::NAME) {
            features = features.push_next(&mut robustness);
        }
        if api_version >= vk::API_VERSION_1_2 {
            features = features.push_next(&mut model);
        }
        if has(ash::nv::shader_sm_builtins::NAME) {
            properties = properties.push_next(&mut cores);
        }
        let (instance, physical) =
            (hal.shared_instance().raw_instance(), hal.raw_physical_device());
        // SAFETY: the calls are core in 1.1, and the device knows the chained structures.
        unsafe {
            instance.get_physical_device_features2(physical, &mut features);
            instance.get_physical_device_properties2(physical, &mut properties);
        }
        let has_model = model.vulkan_memory_model & model.vulkan_memory_model_device_scope;
        Self {
            has_pipeline_robustness: robustness.pipeline_robustness == vk::TRUE,
            // Each of NVIDIA's cores holds a group of any size. Other drivers give no such count.
            meetings: (has_model == vk::TRUE).then(|| Meetings::of(cores.shader_sm_count.max(1))),
        }
    }
}

pub(super) fn open(
    adapter: &wgpu::Adapter,
    hal: &Adapter,
    api_version: u32,
) -> Result<(Arc<Link>, Extras)> {
    let (descriptor, extras) = (&crate::descriptor(adapter), Extras::of(hal, api_version));
    let wgpu::DeviceDescriptor { required_features, required_limits, memory_hints, .. } =
        descriptor;
    let robustness =
        &mut vk::PhysicalDevicePipelineRobustnessFeaturesEXT::default().pipeline_robustness(true);
    let extend = Box::new(move |args: CreateDeviceCallbackArgs<'_, '_, '_>| {
        if extras.meetings.is_some() {
            // wgpu-hal chains the memory model's features itself, and sets them for this feature
            // only. Without its extension among those enabled, that sets nothing else.
            let features = *required_features | wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
            *args.device_features = hal.physical_device_features(args.extensions, features);
        }
        if extras.has_pipeline_robustness {
            args.extensions.push(ash::ext::pipeline_robustness::NAME);
            robustness.p_next = args.create_info.p_next.cast_mut();
            args.create_info.p_next = std::ptr::from_mut(robustness).cast();
        }
    });
    // SAFETY: the features and limits are the adapter's own, the callback only adds what it has,
    // and the structure that it chains outlives the call.
    let opened = unsafe {
        hal.open_with_callback(*required_features, required_limits, memory_hints, Some(extend))
    };
    // SAFETY: the device was just opened on this adapter with this descriptor.
    let (device, queue) =
        unsafe { adapter.create_device_from_hal(opened.map_err(cannot_open)?, descriptor) }
            .map_err(cannot_open)?;
    Ok((Link::new(device, queue, false)?, extras))
}
