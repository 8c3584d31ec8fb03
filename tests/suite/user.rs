//! A wgpu program of the user's, whose device the library is to share.

use std::sync::{Arc, LazyLock, mpsc};

use command_graph::Device;
use command_graph::wgpu::{self, BufferUsages};

use crate::harness::{Config, RUNTIME, TestResult, on_every_device};

pub const ALL_USAGES: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

pub struct User {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
}

/// Runs `case` for each configuration, on a device with wgpu's defaults and on one with all that
/// the library asks for. wgpu's default handler panics, so an error that reaches it fails the case.
pub fn on_shared_devices(case: impl Fn(&User, &Device) -> TestResult + Send + Sync + 'static) {
    static USERS: LazyLock<[User; 2]> = LazyLock::new(|| [false, true].map(User::open));
    on_every_device(move |own| USERS.iter().try_for_each(|user| case(user, &user.share(own)?)));
}

impl User {
    pub fn open(asks_for_all: bool) -> Self {
        let open = async || {
            let adapter = Device::adapters().await.expect("an adapter").remove(0);
            let wishes = asks_for_all.then(|| Device::wgpu_descriptor(&adapter));
            adapter.request_device(&wishes.unwrap_or_default()).await.expect("a device")
        };
        let (device, queue) = RUNTIME.block_on(open());
        Self { device, queue }
    }

    /// This device, configured as `like` is.
    pub fn share(&self, like: &Device) -> TestResult<Device> {
        let device =
            Config::of(like).builder().share(&self.device, &self.queue).build_blocking()?;
        assert_eq!(Config::of(&device), Config::of(like));
        Ok(device)
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        let label = Some("theirs");
        let descriptor = wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    pub fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()]);
    }

    /// Submits a copy of `slice` now, for [`Self::words`] to read later.
    pub fn snapshot(&self, slice: wgpu::BufferSlice<'_>) -> wgpu::Buffer {
        let copy = self.buffer(slice.size(), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        self.submit(|encoder| {
            encoder.copy_buffer_to_buffer(slice.buffer(), slice.offset(), &copy, 0, slice.size());
        });
        copy
    }

    pub fn words(&self, snapshot: &wgpu::Buffer) -> TestResult<Vec<u32>> {
        let (sender, receiver) = mpsc::channel();
        snapshot.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        receiver.recv()??;
        Ok(bytemuck::pod_collect_to_vec(&snapshot.get_mapped_range(..)?))
    }

    /// Makes the device's handler pass on the errors that reach it.
    pub fn listen_for_errors(&self) -> mpsc::Receiver<String> {
        let (sender, receiver) = mpsc::channel();
        self.device.on_uncaptured_error(Arc::new(move |error| _ = sender.send(error.to_string())));
        receiver
    }
}
