//! Chooses an adapter, and opens a back end on it.

use std::sync::Arc;

use command_graph_core::target::{Costs, Limits, Target};
use command_graph_core::{Result, error, refuse, unique_id};
use futures_lite::future::block_on;
use wgpu::{Backends, DeviceType, Features};

use crate::{Backend, BackendKind, Info, Link};

/// Every feature that a compute kernel can use.
const COMPUTE_FEATURES: Features = Features::IMMEDIATES
    .union(Features::SHADER_F16)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_I16)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::MEMORY_DECORATION_COHERENT)
    .union(Features::MEMORY_DECORATION_VOLATILE)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER)
    .union(Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)
    .union(Features::TEXTURE_FORMAT_16BIT_NORM)
    .union(Features::TEXTURE_ATOMIC)
    .union(Features::BGRA8UNORM_STORAGE)
    .union(Features::FLOAT32_FILTERABLE);

/// Where a back end gets its device.
#[derive(Clone, Debug, Default)]
pub enum Source {
    /// The first of [`adapters`].
    #[default]
    Fastest,
    Adapter(wgpu::Adapter),
    Shared(wgpu::Device, wgpu::Queue),
}

/// Every compute feature and limit that `adapter` has.
pub fn descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    wgpu::DeviceDescriptor {
        label: Some("command-graph"),
        required_features: adapter.features() & (COMPUTE_FEATURES | Features::TIMESTAMP_QUERY),
        required_limits: adapter.limits(),
        ..Default::default()
    }
}

/// Opens the back end that is asked for, or else the best that the device has.
pub fn open(source: Source, wanted: Option<BackendKind>) -> Result<Arc<dyn Backend>> {
    let (adapter, shared) = match source {
        Source::Fastest => (adapters(wanted)?.swap_remove(0), None),
        Source::Adapter(adapter) => (adapter, None),
        Source::Shared(device, queue) => {
            let link = Link::new(device, queue, true)?;
            (link.adapter(), Some(link))
        }
    };
    let wgpu::AdapterInfo { name, backend, .. } = adapter.get_info();
    let limits = shared.as_ref().map_or_else(|| adapter.limits(), |link| link.device.limits());
    if !computes(&adapter) || limits.max_compute_invocations_per_workgroup == 0 {
        refuse!(
            NoAdapter,
            "{name}, or the limits that it was opened with, allow no compute shaders"
        );
    }
    #[cfg(vulkan)]
    if wanted != Some(BackendKind::Wgpu) && backend == wgpu::Backend::Vulkan {
        return Ok(Arc::new(crate::vulkan::VulkanBackend::open(&adapter, shared)?));
    }
    if wanted == Some(BackendKind::Vulkan) {
        refuse!(NoAdapter, "the `vulkan` back end cannot run on {name}, which uses {backend}");
    }
    let own = || {
        let opened = block_on(adapter.request_device(&descriptor(&adapter)));
        opened.map_err(cannot_open).and_then(|(device, queue)| Link::new(device, queue, false))
    };
    Ok(Arc::new(crate::wgpu::WgpuBackend::new(shared.map_or_else(own, Ok)?)?))
}

fn computes(adapter: &wgpu::Adapter) -> bool {
    adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
}

/// Leaves each GPU under the first API that lists it. One API may list several of a model.
fn without_doubles(adapters: &[wgpu::Adapter]) -> Vec<wgpu::Adapter> {
    let infos = Vec::from_iter(adapters.iter().map(wgpu::Adapter::get_info));
    let is_first = |info: &wgpu::AdapterInfo| {
        let mut alike = infos.iter().filter(|i| (i.vendor, i.device) == (info.vendor, info.device));
        alike.next().is_some_and(|first| first.backend == info.backend)
    };
    adapters.iter().zip(&infos).filter(|(_, info)| is_first(info)).map(|(a, _)| a.clone()).collect()
}

pub(crate) fn cannot_open(error: impl std::fmt::Display) -> command_graph_core::Error {
    error!(NoAdapter, "the adapter could not be opened: {error}")
}

/// The adapters that wgpu's `WGPU_*` variables allow, the fastest first. There is at least one.
pub fn adapters(wanted: Option<BackendKind>) -> Result<Vec<wgpu::Adapter>> {
    let name = std::env::var("WGPU_ADAPTER_NAME").ok().map(|name| name.to_lowercase());
    let saves_power = wgpu::PowerPreference::from_env() == Some(wgpu::PowerPreference::LowPower);
    let rank = |adapter: &wgpu::Adapter| {
        let info = adapter.get_info();
        let class = match info.device_type {
            DeviceType::DiscreteGpu => u8::from(saves_power),
            DeviceType::IntegratedGpu => u8::from(!saves_power),
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        };
        (class, info.backend != wgpu::Backend::Vulkan)
    };
    let is_allowed = |adapter: &wgpu::Adapter| {
        computes(adapter)
            && name
                .as_ref()
                .is_none_or(|name| adapter.get_info().name.to_lowercase().contains(name))
    };

    let tiers: &[Backends] = match wanted {
        Some(BackendKind::Vulkan) => &[Backends::VULKAN],
        // Starting GL is slow and noisy, so it is a last resort.
        _ => &[Backends::PRIMARY, Backends::SECONDARY],
    };
    let mut seen = Vec::new();
    for &tier in tiers {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        descriptor.backends &= tier;
        // Our own kernel checks indirect counts. DX12 needs wgpu's too, for `num_workgroups`.
        if !cfg!(windows) {
            descriptor.flags -= wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL;
        }
        let mut adapters = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(tier));
        seen.extend(adapters.iter().map(|adapter| adapter.get_info().name));
        adapters.retain(is_allowed);
        adapters.sort_by_key(rank);
        if !adapters.is_empty() {
            return Ok(without_doubles(&adapters));
        }
    }
    if let (Some(name), false) = (name, seen.is_empty()) {
        refuse!(NoAdapter, "WGPU_ADAPTER_NAME is {name:?}, which matches none of {seen:?}");
    }
    refuse!(
        NoAdapter,
        "no {}adapter that can run compute shaders was found. Install your GPU's driver and the \
         Vulkan loader or, to run on the CPU, Mesa's lavapipe (Debian and Ubuntu: `apt install \
         mesa-vulkan-drivers libvulkan1`), and check WGPU_BACKEND if it is set",
        if wanted == Some(BackendKind::Vulkan) { "Vulkan " } else { "" }
    )
}

/// The target that a wgpu device is when it is driven through wgpu's own commands.
pub(crate) fn target(link: &Link) -> Target {
    let (device, downlevel) = (&link.device, link.core.downlevel());
    let (adapter, limits, features) = (device.adapter_info(), device.limits(), device.features());
    let has = |feature| features.contains(feature);
    Target {
        id: unique_id(),
        limits: Limits {
            local_memory: limits.max_compute_workgroup_storage_size,
            group_size: [
                limits.max_compute_workgroup_size_x,
                limits.max_compute_workgroup_size_y,
                limits.max_compute_workgroup_size_z,
            ],
            group_invocations: limits.max_compute_invocations_per_workgroup,
            groups: [limits.max_compute_workgroups_per_dimension; 3],
            subgroup_sizes: has(Features::SUBGROUP)
                .then_some(adapter.subgroup_min_size..=adapter.subgroup_max_size),
            buffer_bytes: limits.max_buffer_size / 16 * 16,
            binding_bytes: limits.max_storage_buffer_binding_size.min(u32::MAX.into()) / 16 * 16,
            bindings: (limits.max_storage_buffers_per_shader_stage)
                .min(limits.max_bindings_per_bind_group),
        },
        capabilities: wgpu_naga_bridge::features_to_naga_capabilities(features, downlevel.flags),
        binding_alignment: limits.min_storage_buffer_offset_alignment.max(16).into(),
        immediate_words: if has(Features::IMMEDIATES) {
            limits.max_immediate_size.min(128) / 4
        } else {
            0
        },
        pools_memory: false,
        binds_ports: false,
        loop_cap: get_loop_cap(&adapter.name, &adapter.driver_info),
        lanes: match adapter.device_type {
            DeviceType::DiscreteGpu => 8192,
            DeviceType::Cpu => {
                64 * std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
            }
            _ => 512,
        },
        costs: if adapter.device_type == DeviceType::Cpu { Costs::CPU } else { Costs::GPU },
        transient_budget_bytes: Target::TRANSIENT_BUDGET_BYTES,
        meetings: None,
    }
}

/// llvmpipe's `LP_MAX_TGSI_LOOP_ITERATIONS`. Mesa 22.3 enforces it and 26.2 does not. Assuming it
/// for the versions between costs only speed.
fn get_loop_cap(adapter_name: &str, driver_info: &str) -> Option<u32> {
    let version = driver_info.split_once("Mesa ").map_or("", |(_, rest)| rest);
    let version = Vec::from_iter(version.split('.').map_while(|part| part.parse::<u32>().ok()));
    (adapter_name.contains("llvmpipe") && *version < [26, 2][..]).then_some(65_535)
}

/// Whether operations get labels for GPU debuggers: in debug builds, or as `WGPU_DEBUG` says.
pub(crate) fn wants_labels() -> bool {
    use wgpu::InstanceFlags as F;
    F::from_env_or_default() & (F::DEBUG | F::DISCARD_HAL_LABELS) == F::DEBUG
}

impl Info {
    pub(crate) fn new(kind: BackendKind, link: &Link, target: Target) -> Self {
        let Link { device, queue, .. } = link;
        let has_timestamps = device.features().contains(Features::TIMESTAMP_QUERY);
        let tick = has_timestamps.then(|| queue.get_timestamp_period().into());
        Self { kind, adapter: device.adapter_info(), target: Arc::new(target), tick }
    }
}

#[cfg(test)]
mod tests {
    use super::get_loop_cap;

    #[test]
    fn llvmpipe_has_a_loop_cap_unless_its_version_is_known_to_have_none() {
        for (driver_info, has_cap) in [
            ("Mesa 22.3.6 (LLVM 15.0.6)", true),
            ("4.5 (Core Profile) Mesa 26.1.0-1", true),
            ("unknown", true),
            ("Mesa 26.2.3 (LLVM 22.1.0)", false),
            ("Mesa 27.0.0-devel", false),
        ] {
            assert_eq!(get_loop_cap("llvmpipe", driver_info).is_some(), has_cap, "{driver_info}");
        }
        assert_eq!(get_loop_cap("AMD Radeon", "Mesa 22.3.6"), None);
    }
}
