//! Records a segment into a command buffer that can be submitted any number of times.

use std::ffi::CString;
use std::sync::Arc;

use ash::vk;
use command_graph_core::Result;
use command_graph_core::plan::{Dispatch, Groups, Memory, Op, OpWork, Segment, Window};
use command_graph_core::texture::HandleSlot;
use rustc_hash::FxHashMap;

use super::barrier::{Scope, barrier};
use super::context::Context;
use super::descriptors::{Target, write_each};
use super::failed;
use super::memory::Lease;
use super::pipeline::Pipeline;
use super::pools::Pools;
use super::shared::Guests;
use super::timer::Timer;
use crate::{Resources, Texture, Usage, downcast, label};

/// Pools are dear to make, so this many are kept for reuse, unless they have grown large.
const SPARE_POOLS: usize = 96;
const SPARE_POOL_OPS: usize = 4096;

#[derive(Debug)]
pub(super) struct Encoded {
    context: Arc<Context>,
    pools: Pools,
    is_small: bool,
    timer: Option<Timer>,
    pipelines: FxHashMap<usize, Arc<Pipeline>>,
    memories: FxHashMap<Memory, (Arc<Lease>, u64)>,
    /// What the host must keep away from while this runs.
    pub host_visible: Vec<Arc<Lease>>,
    pub guests: Guests,
    /// What the barrier ahead of this must cover.
    pub scope: Scope,
    /// Whether it has copy commands, or kernels that reach the host's memory.
    pub transfers: bool,
}

impl Encoded {
    pub fn new(
        context: &Arc<Context>,
        segment: &Segment,
        resources: &dyn Resources,
    ) -> Result<Self> {
        let timer = resources.timestamps().map(|_| Timer::new(context, segment.ops.len()));
        let mut encoded = Self {
            timer: timer.transpose()?,
            context: context.clone(),
            pools: context.spare_pools.lock().pop().unwrap_or_default(),
            is_small: segment.ops.iter().map(|op| op.work.dispatches().len().max(1)).sum::<usize>()
                <= SPARE_POOL_OPS,
            pipelines: FxHashMap::default(),
            memories: FxHashMap::default(),
            host_visible: Vec::new(),
            guests: Guests::default(),
            scope: Scope::of(&segment.ops),
            transfers: resources.timestamps().is_some() || segment.uses_ports(),
        };
        let sets = encoded.descriptor_sets(segment, resources)?;
        encoded.record(segment, resources, &mut sets.into_iter())?;
        Ok(encoded)
    }

    pub fn raw(&self) -> vk::CommandBuffer {
        self.pools.buffer
    }

    fn locate(
        &mut self,
        window: &Window,
        resources: &dyn Resources,
    ) -> Result<vk::DescriptorBufferInfo> {
        if !self.memories.contains_key(&window.memory) {
            let (allocation, base) = resources.memory(window.memory)?;
            let lease = downcast::<Lease>(allocation.clone())?;
            self.host_visible.extend((lease.usage != Usage::Storage).then(|| lease.clone()));
            self.guests.buffers.extend(lease.imported().map(|_| lease.clone()));
            self.memories.insert(window.memory, (lease, base));
        }
        let (lease, base) = &self.memories[&window.memory];
        Ok(vk::DescriptorBufferInfo {
            buffer: lease.raw(),
            offset: base + window.offset,
            range: window.size,
        })
    }

    fn port(&mut self, port: usize, resources: &dyn Resources) -> Result<vk::Buffer> {
        Ok(self.host_visible.push_mut(downcast(resources.port(port)?.clone())?).raw())
    }

    /// The set for each dispatch, in order. Dispatches with the same windows share one.
    fn descriptor_sets(
        &mut self,
        segment: &Segment,
        resources: &dyn Resources,
    ) -> Result<Vec<vk::DescriptorSet>> {
        let mut known = FxHashMap::<(vk::DescriptorSetLayout, &[Window]), usize>::default();
        // The sets that refer to resources of wgpu's, which are written a binding at a time.
        let (mut apart, mut handles) = (Vec::new(), 0);
        let (mut set_of, mut layouts, mut spans, mut infos) = (vec![], vec![], vec![], vec![]);
        for Dispatch { shape, windows, .. } in
            segment.ops.iter().flat_map(|op| op.work.dispatches())
        {
            if !self.pipelines.contains_key(shape) {
                self.pipelines.insert(*shape, downcast(resources.pipeline(*shape).clone())?);
            }
            let pipeline = &self.pipelines[shape];
            let set = *known.entry((pipeline.layout.set, windows)).or_insert(layouts.len());
            set_of.push(set);
            if set < layouts.len() {
                continue;
            }
            layouts.push(pipeline.layout.set);
            let (start, own_handles) = (infos.len(), pipeline.handles.len());
            let images = pipeline.handles.iter().filter_map(HandleSlot::image).count();
            for window in &windows[..windows.len() - images] {
                infos.push(self.locate(window, resources)?);
            }
            let is_imported =
                |window: &Window| self.memories[&window.memory].0.imported().is_some();
            if own_handles > 0
                || (!self.guests.buffers.is_empty() && windows.iter().any(is_imported))
            {
                let pipeline = self.pipelines[shape].clone();
                apart.push((set, self.targets(&pipeline, windows, &infos[start..], resources)?));
                handles += own_handles;
                spans.push(0..0);
            } else {
                spans.push(start..infos.len());
            }
        }
        let needed = [layouts.len(), infos.len(), handles].map(|count| count as u32);
        // SAFETY: spare pools come from segments that were dropped, and so had finished.
        unsafe { self.pools.prepare(&self.context, needed) }.map_err(failed("making pools"))?;
        if layouts.is_empty() {
            return Ok(Vec::new());
        }

        let device = &self.context.raw;
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.pools.descriptors);
        // SAFETY: the pool is ours alone, and has room.
        let sets = unsafe { device.allocate_descriptor_sets(&info.set_layouts(&layouts)) }
            .map_err(failed("making descriptor sets"))?;
        // A write runs on into the following bindings, since all are alike.
        let write = |(&set, span): (_, std::ops::Range<usize>)| {
            vk::WriteDescriptorSet::default()
                .dst_set(set)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .buffer_info(&infos[span])
        };
        let writes: Vec<_> =
            sets.iter().zip(spans).filter(|(_, span)| !span.is_empty()).map(write).collect();
        // SAFETY: the sets are new, and the planner's windows are aligned and within their buffers.
        unsafe { device.update_descriptor_sets(&writes, &[]) };
        for (set, targets) in apart {
            // SAFETY: as above, and the targets follow the set's layout.
            unsafe { write_each(device, sets[set], &targets) }?;
        }
        Ok(set_of.into_iter().map(|set| sets[set]).collect())
    }

    /// What each binding of a set refers to, given its buffers' `infos`.
    fn targets(
        &mut self,
        pipeline: &Pipeline,
        windows: &[Window],
        infos: &[vk::DescriptorBufferInfo],
        resources: &dyn Resources,
    ) -> Result<Vec<Target>> {
        let buffer = |(window, &info): (&Window, _)| {
            Target::Buffer(self.memories[&window.memory].0.clone(), info)
        };
        let mut targets = Vec::from_iter(windows.iter().zip(infos).map(buffer));
        let mut textures = windows[infos.len()..].iter();
        for slot in &pipeline.handles {
            targets.push(match slot.image().and_then(|image| Some((image, textures.next()?))) {
                Some((image, window)) => {
                    let found = Texture::locate(window, image, resources)?;
                    Target::Texture(image, self.guests.textures.push_mut(found).1.clone())
                }
                None => Target::Sampler,
            });
        }
        Ok(targets)
    }

    fn record(
        &mut self,
        segment: &Segment,
        resources: &dyn Resources,
        sets: &mut impl Iterator<Item = vk::DescriptorSet>,
    ) -> Result<()> {
        let (context, commands) = (self.context.clone(), self.raw());
        let device = &context.raw;
        // SAFETY: the buffer is recording whenever this is called.
        let barrier = |from, to| unsafe { barrier(device, commands, from, to) };
        // On a shared device this is a secondary buffer, and the primary has the outer barriers.
        let is_primary = !context.link.is_shared;
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
            .inheritance_info(&inheritance);
        // SAFETY: the pool was reset, and is ours alone.
        unsafe { device.begin_command_buffer(commands, &info) }.map_err(failed("recording"))?;

        if is_primary {
            barrier(Scope::DEVICE, self.scope);
        }
        let mut so_far = None;
        let mut bound = Bound::default();
        // SAFETY: the buffer is recording.
        self.timer.as_ref().inspect(|timer| unsafe { timer.reset(commands) });
        let (is_timed, mut queries) = (self.timer.is_some(), (0..).step_by(2));
        for level in segment.ops.chunk_by(|_, next| !is_timed && !next.barrier_before) {
            let scope = Scope::of(level);
            so_far.inspect(|&so_far| barrier(so_far, scope));
            so_far = Some(so_far.map_or(scope, |so_far: Scope| so_far.and(scope)));
            for op in level {
                let start = queries.next().unwrap_or_default();
                self.stamp(start);
                self.labelled(op, resources, |this| this.op(op, sets, &mut bound, resources))?;
                self.stamp(start + 1);
            }
        }
        if let Some((timer, memory)) = self.timer.as_ref().zip(resources.timestamps()) {
            let memory = self.host_visible.push_mut(downcast(memory.clone())?);
            // SAFETY: each operation was stamped twice, and the memory was allocated for that.
            unsafe { timer.resolve(commands, memory.raw()) };
        }
        if is_primary && (is_timed || segment.fills_ports()) {
            barrier(Scope::COMPUTE.and(Scope::TRANSFER), Scope::HOST);
        }
        // SAFETY: the buffer is recording.
        unsafe { device.end_command_buffer(commands) }.map_err(failed("recording"))
    }

    fn stamp(&self, query: u32) {
        // SAFETY: only `record` calls this, with each query once.
        self.timer.as_ref().inspect(|timer| unsafe { timer.stamp(self.raw(), query) });
    }

    /// Has GPU debuggers show what `record` records under the operation's name.
    fn labelled(
        &mut self,
        op: &Op,
        resources: &dyn Resources,
        record: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(labels) = &self.context.labels {
            let name = CString::new(label(op, resources)).unwrap_or_default();
            let label = vk::DebugUtilsLabelEXT::default().label_name(&name);
            // SAFETY: the buffer is recording, and the instance has the extension.
            unsafe { labels.cmd_begin_debug_utils_label(self.raw(), &label) };
        }
        let recorded = record(self);
        if let Some(labels) = &self.context.labels {
            // SAFETY: this ends the label that was begun above.
            unsafe { labels.cmd_end_debug_utils_label(self.raw()) };
        }
        recorded
    }

    fn op(
        &mut self,
        op: &Op,
        sets: &mut impl Iterator<Item = vk::DescriptorSet>,
        bound: &mut Bound,
        resources: &dyn Resources,
    ) -> Result<()> {
        match op.work {
            OpWork::Launch(ref dispatches) => {
                for (dispatch, set) in dispatches.iter().zip(sets) {
                    self.dispatch(dispatch, set, bound, resources)?;
                }
            }
            OpWork::Upload { port, window } | OpWork::Download { port, window } => {
                let host = (self.port(port, resources)?, 0);
                let gpu = self.locate(&window, resources).map(|info| (info.buffer, info.offset))?;
                let (src, dst) = if matches!(op.work, OpWork::Upload { .. }) {
                    (host, gpu)
                } else {
                    (gpu, host)
                };
                let region =
                    vk::BufferCopy { src_offset: src.1, dst_offset: dst.1, size: window.size };
                // SAFETY: the window is not empty, and the port was allocated to its size.
                let copy = || unsafe {
                    self.context.raw.cmd_copy_buffer(self.raw(), src.0, dst.0, &[region])
                };
                self.memories[&window.memory].0.holding(copy)?;
            }
        }
        Ok(())
    }

    fn dispatch(
        &mut self,
        dispatch: &Dispatch,
        set: vk::DescriptorSet,
        bound: &mut Bound,
        resources: &dyn Resources,
    ) -> Result<()> {
        let counts = match &dispatch.groups {
            Groups::Indirect(window) => self.locate(window, resources)?,
            Groups::Direct(_) => Default::default(),
        };
        let (device, commands) = (&self.context.raw, self.raw());
        let pipeline = &self.pipelines[&dispatch.shape];
        let (point, layout) = (vk::PipelineBindPoint::COMPUTE, pipeline.layout.pipeline);
        // SAFETY: the buffer is recording; the set and the record were made for this pipeline's
        // shape; direct counts are within the limits, and a kernel has checked indirect ones.
        unsafe {
            if std::mem::replace(&mut bound.pipeline, pipeline.raw) != pipeline.raw {
                device.cmd_bind_pipeline(commands, point, pipeline.raw);
            }
            if std::mem::replace(&mut bound.set, set) != set {
                device.cmd_bind_descriptor_sets(commands, point, layout, 0, &[set], &[]);
            }
            if !dispatch.record.is_empty() {
                let record = bytemuck::cast_slice(&dispatch.record);
                device.cmd_push_constants(
                    commands,
                    layout,
                    vk::ShaderStageFlags::COMPUTE,
                    0,
                    record,
                );
            }
            match dispatch.groups {
                Groups::Direct([x, y, z]) => device.cmd_dispatch(commands, x, y, z),
                Groups::Indirect(_) => {
                    device.cmd_dispatch_indirect(commands, counts.buffer, counts.offset)
                }
            }
        }
        Ok(())
    }
}

impl Drop for Encoded {
    fn drop(&mut self) {
        let pools = std::mem::take(&mut self.pools);
        let mut spare = self.context.spare_pools.lock();
        if self.is_small && spare.len() < SPARE_POOLS {
            spare.push(pools);
        } else {
            // SAFETY: a fence holds this until the device has finished with it.
            unsafe { pools.destroy(&self.context.raw) };
        }
    }
}

#[derive(Default)]
struct Bound {
    pipeline: vk::Pipeline,
    set: vk::DescriptorSet,
}
