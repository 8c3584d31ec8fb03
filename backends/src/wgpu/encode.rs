//! A segment as a list of wgpu commands whose pipelines and bind groups are already built.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use command_graph_core::Result;
use command_graph_core::plan::{Dispatch, Groups, Op, OpWork, Segment, Window};
use command_graph_core::texture::HandleSlot;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Context;
use super::memory::{Buffer, Staging};
use super::pipeline::Pipeline;
use super::timer::Timer;
use crate::{Resources, Texture, Uses, downcast, label};

/// Inside a pass wgpu puts a barrier before each dispatch that touches a written buffer, and
/// before a pass just one. But a pass is dear, so a level up to this wide joins the last.
const NARROW_LEVEL: usize = 2;

/// About how many operations are kept encoded for one segment.
const STOCKED_OPS: usize = 1024;

#[derive(Debug)]
pub(super) struct Encoded {
    context: Arc<Context>,
    commands: Vec<Command>,
    /// With this, each operation is one command.
    timer: Option<Timer>,
    pub uploads: Vec<Arc<Staging>>,
    pub downloads: Vec<Arc<Staging>>,
    pub discardable: Vec<Arc<Texture>>,
    pub stock: Mutex<Vec<wgpu::CommandBuffer>>,
    pub full_stock: usize,
    pub is_ordered: AtomicBool,
}

#[derive(Debug)]
enum Command {
    Pass(Vec<Launch>),
    Copy { src: Place, dst: Place, size: u64, label: Option<String> },
}

type Place = (wgpu::Buffer, u64);

#[derive(Debug)]
struct Launch {
    pipeline: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    record: SmallVec<u32, 6>,
    groups: Counts,
    label: Option<String>,
}

#[derive(Debug)]
enum Counts {
    Direct([u32; 3]),
    Indirect(Place),
}

type BindGroups<'s> = FxHashMap<(usize, &'s [Window]), wgpu::BindGroup>;

fn locate(window: &Window, resources: &dyn Resources) -> Result<Place> {
    let (allocation, base) = resources.memory(window.memory)?;
    Ok((downcast::<Buffer>(allocation.clone())?.raw.clone(), base + window.offset))
}

impl Encoded {
    pub fn new(
        context: &Arc<Context>,
        segment: &Segment,
        resources: &dyn Resources,
        uses: Uses,
    ) -> Result<Self> {
        let mut encoded = Self {
            context: context.clone(),
            commands: Vec::new(),
            timer: None,
            uploads: Vec::new(),
            downloads: Vec::new(),
            discardable: Vec::new(),
            stock: Mutex::default(),
            full_stock: match uses {
                Uses::Once => 0,
                Uses::Many => (STOCKED_OPS / segment.ops.len().max(1)).clamp(2, 16),
            },
            is_ordered: AtomicBool::new(false),
        };
        if let Some(memory) = resources.timestamps() {
            let memory = encoded.downloads.push_mut(downcast(memory.clone())?);
            encoded.timer = Some(Timer::new(context, segment.ops.len(), memory.outbox()?)?);
        }
        context.catching("making bind groups", || encoded.add_all(segment, resources))??;
        Ok(encoded)
    }

    fn add_all(&mut self, segment: &Segment, resources: &dyn Resources) -> Result<()> {
        let mut bind_groups = BindGroups::default();
        let is_timed = self.timer.is_some();
        for level in segment.ops.chunk_by(|_, next| !is_timed && !next.barrier_before) {
            let mut launches = Vec::new();
            for op in level {
                let label = self.label(op, resources);
                match &op.work {
                    OpWork::Launch(dispatches) => {
                        for dispatch in dispatches {
                            let launch = self.launch(dispatch, resources, &mut bind_groups)?;
                            launches.push(Launch { label: label.clone(), ..launch });
                        }
                    }
                    OpWork::Upload { port, window } => {
                        let port = self.uploads.push_mut(downcast(resources.port(*port)?.clone())?);
                        let (src, dst) = ((port.inbox()?.clone(), 0), locate(window, resources)?);
                        self.commands.push(Command::Copy { src, dst, size: window.size, label });
                    }
                    OpWork::Download { port, window } => {
                        let port =
                            self.downloads.push_mut(downcast(resources.port(*port)?.clone())?);
                        let (src, dst) = (locate(window, resources)?, (port.outbox()?.clone(), 0));
                        self.commands.push(Command::Copy { src, dst, size: window.size, label });
                    }
                }
            }
            match self.commands.last_mut() {
                Some(Command::Pass(pass)) if !is_timed && launches.len() <= NARROW_LEVEL => {
                    pass.extend(launches)
                }
                _ if level.iter().all(|op| op.work.port().is_some()) => {}
                _ => self.commands.push(Command::Pass(launches)),
            }
        }
        Ok(())
    }

    fn label(&self, op: &Op, resources: &dyn Resources) -> Option<String> {
        self.context.has_labels.then(|| label(op, resources))
    }

    fn launch<'s>(
        &mut self,
        dispatch: &'s Dispatch,
        resources: &dyn Resources,
        known: &mut BindGroups<'s>,
    ) -> Result<Launch> {
        let pipeline = downcast::<Pipeline>(resources.pipeline(dispatch.shape).clone())?;
        let key = (dispatch.shape, &*dispatch.windows);
        // Samplers are not in the key.
        if !known.contains_key(&key) || !pipeline.handles.is_empty() {
            known.insert(key, self.bind_group(&pipeline, &dispatch.windows, resources)?);
        }
        let groups = match &dispatch.groups {
            Groups::Direct(groups) => Counts::Direct(*groups),
            Groups::Indirect(window) => Counts::Indirect(locate(window, resources)?),
        };
        Ok(Launch {
            bindings: known[&key].clone(),
            pipeline,
            record: dispatch.record.clone(),
            groups,
            label: None,
        })
    }

    fn bind_group(
        &mut self,
        pipeline: &Pipeline,
        windows: &[Window],
        resources: &dyn Resources,
    ) -> Result<wgpu::BindGroup> {
        enum Held {
            Buffer(Place, u64),
            View(wgpu::TextureView),
            Sampler(wgpu::Sampler),
        }

        let images = pipeline.handles.iter().filter_map(HandleSlot::image).count();
        let (buffers, mut textures) = windows.split_at(windows.len() - images);
        let buffer = |window| Ok(Held::Buffer(locate(window, resources)?, window.size));
        let mut held = buffers.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        for &slot in &pipeline.handles {
            match slot {
                HandleSlot::Sampler(sampler) => {
                    held.push(Held::Sampler(self.context.sampler(sampler)?))
                }
                HandleSlot::Texture { image, .. } => {
                    let Some(window) = textures.split_off_first() else { break };
                    let (texture, view) = Texture::locate(window, image, resources)?;
                    if texture.is_discardable()
                        && !self.discardable.iter().any(|known| Arc::ptr_eq(known, &texture))
                    {
                        self.discardable.push(texture);
                    }
                    held.push(Held::View(view));
                }
            }
        }
        let entries = (0..).zip(&held).map(|(binding, held)| {
            let resource = match held {
                Held::Buffer((buffer, offset), size) => {
                    let (offset, size) = (*offset, NonZeroU64::new(*size));
                    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
                }
                Held::View(view) => wgpu::BindingResource::TextureView(view),
                Held::Sampler(sampler) => wgpu::BindingResource::Sampler(sampler),
            };
            wgpu::BindGroupEntry { binding, resource }
        });
        let (layout, entries) = (&pipeline.layout, &Vec::from_iter(entries));
        Ok(self.context.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries,
        }))
    }

    /// Encodes the segment `times` over into one command buffer.
    pub fn finish(&self, times: usize) -> Result<wgpu::CommandBuffer> {
        self.context.catching("encoding", || {
            let mut encoder = self.context.device.create_command_encoder(&Default::default());
            match &*self.commands {
                commands if let Some(timer) = &self.timer => {
                    for (op, command) in commands.iter().enumerate() {
                        command.encode(&mut encoder, Some(timer.around(op)));
                    }
                    timer.resolve(&mut encoder);
                }
                [Command::Pass(launches)] if launches.len() <= NARROW_LEVEL => {
                    encode_pass(&mut encoder, None, std::iter::repeat_n(launches, times).flatten());
                }
                commands => {
                    for command in std::iter::repeat_n(commands, times).flatten() {
                        command.encode(&mut encoder, None);
                    }
                }
            }
            encoder.finish()
        })
    }
}

type Stamps<'a> = Option<wgpu::ComputePassTimestampWrites<'a>>;

impl Command {
    fn encode(&self, encoder: &mut wgpu::CommandEncoder, stamps: Stamps<'_>) {
        match self {
            Self::Pass(launches) => encode_pass(encoder, stamps, launches.iter()),
            Self::Copy { src, dst, size, label } => {
                // Many devices have timestamps only at the ends of passes.
                let (mut before, mut after) = (stamps.clone(), stamps);
                if let (Some(before), Some(after)) = (&mut before, &mut after) {
                    before.end_of_pass_write_index = None;
                    after.beginning_of_pass_write_index = None;
                }
                let stamp = |encoder: &mut _, stamps: Stamps<'_>| {
                    if stamps.is_some() {
                        encode_pass(encoder, stamps, std::iter::empty());
                    }
                };
                stamp(encoder, before);
                label.as_ref().inspect(|label| encoder.push_debug_group(label));
                encoder.copy_buffer_to_buffer(&src.0, src.1, &dst.0, dst.1, *size);
                label.as_ref().inspect(|_| encoder.pop_debug_group());
                stamp(encoder, after);
            }
        }
    }
}

fn encode_pass<'a>(
    encoder: &mut wgpu::CommandEncoder,
    timestamp_writes: Stamps<'_>,
    launches: impl Iterator<Item = &'a Launch>,
) {
    let mut pass =
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    for launch in launches {
        launch.label.as_ref().inspect(|label| pass.push_debug_group(label));
        // wgpu itself skips a pipeline or bind group that is set already.
        pass.set_pipeline(&launch.pipeline.raw);
        pass.set_bind_group(0, &launch.bindings, &[]);
        if !launch.record.is_empty() {
            pass.set_immediates(0, bytemuck::cast_slice(&launch.record));
        }
        match &launch.groups {
            Counts::Direct([x, y, z]) => pass.dispatch_workgroups(*x, *y, *z),
            Counts::Indirect((buffer, offset)) => {
                pass.dispatch_workgroups_indirect(buffer, *offset)
            }
        }
        launch.label.as_ref().inspect(|_| pass.pop_debug_group());
    }
}
