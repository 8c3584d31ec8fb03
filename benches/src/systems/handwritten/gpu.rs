//! A wgpu device: buffers, encoding and waiting.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use bytemuck::Pod;
use wgpu::BufferUsages as Usage;
use wgpu::util::DeviceExt;

use super::Dispatch;
use crate::trial::timed;

/// How to encode and to wait. Which is fastest depends on the work, so each row tries them.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    pub pass_per_level: bool,
    /// Submit long work in pieces, so that the GPU starts while the rest is being encoded.
    pub in_pieces: bool,
    pub blocking: bool,
}

const STEPS_PER_PIECE: usize = 100;

impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let passes = if self.pass_per_level { "a pass per level" } else { "one pass" };
        let pieces = if self.in_pieces { ", in pieces" } else { "" };
        write!(f, "{passes}{pieces}, {}", if self.blocking { "blocking" } else { "polling" })
    }
}

/// One command. A level is a list of steps that do not depend on each other.
#[derive(Clone)]
pub enum Step {
    Dispatch(Dispatch),
    /// Copies the whole of `from` to the start of `to`.
    Copy {
        from: wgpu::Buffer,
        to: wgpu::Buffer,
    },
    Clear(wgpu::Buffer),
}

/// What a bind group is made of, so that equal ones are made once.
pub(super) type BindingKey = Vec<(wgpu::BindGroupLayoutEntry, wgpu::Buffer)>;

#[derive(Clone)]
pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub adapter: String,
    pub(super) style: Style,
    retired: Arc<Mutex<Vec<wgpu::CommandEncoder>>>,
    pub(super) bind_groups: RefCell<HashMap<BindingKey, wgpu::BindGroup>>,
    /// Time spent on pipelines and bind groups: the nearest thing here to `finalize`.
    pub(super) setup_us: Cell<f64>,
}

impl Gpu {
    pub async fn open() -> Result<Self> {
        let mut settings = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        // The rows' own kernels write the counts, so the checking dispatch can go.
        settings.flags.remove(wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL);
        let instance = wgpu::Instance::new(settings);
        let options = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::from_env()
                .unwrap_or(wgpu::PowerPreference::HighPerformance),
            ..Default::default()
        };
        let adapter = match wgpu::util::initialize_adapter_from_env(&instance, None).await {
            Ok(named) => named,
            Err(_) => instance.request_adapter(&options).await?,
        };
        let wanted = wgpu::Features::IMMEDIATES | wgpu::Features::SUBGROUP;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await?;
        Ok(Self {
            device,
            queue,
            adapter: adapter.get_info().name,
            style: Style::default(),
            retired: Arc::default(),
            bind_groups: RefCell::default(),
            setup_us: Cell::default(),
        })
    }

    const ANY_USE: Usage = Usage::STORAGE
        .union(Usage::UNIFORM)
        .union(Usage::INDIRECT)
        .union(Usage::COPY_SRC)
        .union(Usage::COPY_DST);

    /// A zeroed buffer of `len` elements, for any use but mapping.
    pub fn buffer<T: Pod>(&self, len: usize) -> wgpu::Buffer {
        self.allocate((len * size_of::<T>()) as u64, Self::ANY_USE)
    }

    pub fn buffer_from<T: Pod>(&self, data: &[T]) -> wgpu::Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(data),
            usage: Self::ANY_USE,
        })
    }

    /// Queues a write that lands before the next submit's commands.
    pub fn write<T: Pod>(&self, buffer: &wgpu::Buffer, data: &[T]) {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(data));
    }

    pub fn readback(&self, bytes: u64) -> Readback {
        Readback(self.allocate(bytes, Usage::MAP_READ | Usage::COPY_DST))
    }

    fn allocate(&self, size: u64, usage: Usage) -> wgpu::Buffer {
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    /// Encodes `levels` in order, and submits them.
    pub fn submit<'a>(&self, levels: impl IntoIterator<Item = &'a Vec<Step>>) {
        let piece = if self.style.in_pieces { STEPS_PER_PIECE } else { usize::MAX };
        let steps = levels.into_iter().flat_map(|level| level.iter().enumerate());
        let mut steps = steps.peekable();
        while steps.peek().is_some() {
            self.queue.submit([self.encode(steps.by_ref().take(piece))]);
        }
    }

    /// Each step comes with its place in its level.
    fn encode<'a>(&self, steps: impl Iterator<Item = (usize, &'a Step)>) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut open_pass = None;
        for (place, step) in steps {
            if (place == 0 && self.style.pass_per_level) || !matches!(step, Step::Dispatch(_)) {
                open_pass = None;
            }
            match step {
                Step::Dispatch(dispatch) => dispatch.encode(open_pass.get_or_insert_with(|| {
                    encoder.begin_compute_pass(&Default::default()).forget_lifetime()
                })),
                Step::Copy { from, to } => encoder.copy_buffer_to_buffer(from, 0, to, 0, None),
                Step::Clear(buffer) => encoder.clear_buffer(buffer, 0, None),
            }
        }
        drop(open_pass);
        encoder.finish()
    }

    /// Waits for everything submitted so far.
    pub fn wait(&self) -> Result<()> {
        if self.style.blocking {
            self.device.poll(wgpu::PollType::wait_indefinitely())?;
        } else {
            while !self.device.poll(wgpu::PollType::Poll)?.is_queue_empty() {}
        }
        Ok(())
    }

    /// Takes wgpu's used command pools out of circulation. One that has held thousands of passes
    /// stays slow to reset, which would charge one row or style for the work of another.
    pub(super) fn retire_command_pools(&self) {
        let encoders = (0..64).map(|_| self.device.create_command_encoder(&Default::default()));
        self.retired.lock().unwrap_or_else(PoisonError::into_inner).extend(encoders);
    }

    /// The contents of `buffers`, laid end to end. For checks: it allocates on each call.
    pub fn read_all(&self, buffers: &[wgpu::Buffer]) -> Result<Vec<u8>> {
        let readback = self.readback(buffers.iter().map(wgpu::Buffer::size).sum());
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut offset = 0;
        for buffer in buffers {
            encoder.copy_buffer_to_buffer(buffer, 0, &readback.0, offset, buffer.size());
            offset += buffer.size();
        }
        self.queue.submit([encoder.finish()]);
        readback.view(self, <[u8]>::to_vec)
    }

    pub(super) fn as_setup<T>(&self, work: impl FnOnce() -> T) -> T {
        let (result, micros) = timed(work);
        self.setup_us.set(self.setup_us.get() + micros);
        result
    }
}

/// Host-visible memory that a round copies its result into.
pub struct Readback(wgpu::Buffer);

impl Readback {
    pub fn copy_from(&self, source: &wgpu::Buffer) -> Step {
        Step::Copy { from: source.clone(), to: self.0.clone() }
    }

    /// Waits for everything submitted, and shows the bytes to `look` without copying them.
    pub fn view<T>(&self, gpu: &Gpu, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        // A failed mapping comes back from `get_mapped_range`.
        self.0.map_async(wgpu::MapMode::Read, .., drop);
        gpu.wait()?;
        let result = look(&self.0.get_mapped_range(..)?);
        self.0.unmap();
        Ok(result)
    }
}
