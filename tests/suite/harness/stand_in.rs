//! A back end around the real one. It can claim to be weaker, fail any call, hold submits back, and
//! tell what is still alive.

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use command_graph::{Device, DeviceBuilder, Error, ErrorKind, Result, wgpu};
use command_graph_backends::{
    Allocation, Backend, Fence, Handle, Info, Link, Mapped, Resources, Usage, Uses,
};
use command_graph_core::lower::{Lowered, Shape};
use command_graph_core::plan::{Memory, Op, Segment};
use parking_lot::{Mutex, MutexGuard};

use super::{Config, PATIENCE, TestResult};
use crate::user::User;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Allocate,
    Compile,
    Encode,
    Submit,
    Wait,
    Map,
}

/// Fails one call, after letting `skip` of its kind pass. A device that is lost stays lost.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub call: Call,
    pub skip: usize,
    pub kind: ErrorKind,
}

#[derive(Debug, Default)]
pub struct Dials {
    /// Taken when it strikes.
    pub fault: Option<Fault>,
    /// While this is set, no submit is seen to finish.
    pub holds: bool,
    /// How often memory has been asked for.
    pub allocations: usize,
    /// Each allocation, and its size.
    allocated: Vec<(Weak<dyn Allocation>, u64)>,
    is_lost: bool,
    made: Vec<Weak<dyn Any + Send + Sync>>,
}

/// The test's end of a stand-in.
#[derive(Clone, Debug, Default)]
pub struct Controls(Arc<Mutex<Dials>>);

impl Controls {
    pub fn dials(&self) -> MutexGuard<'_, Dials> {
        self.0.lock()
    }

    /// How many of the back end and the things that it has made are left.
    pub fn alive(&self) -> usize {
        self.dials().made.iter().filter(|made| made.strong_count() > 0).count()
    }

    /// The bytes of the allocations that are alive.
    pub fn count_allocated_bytes(&self) -> u64 {
        let allocated = &mut self.dials().allocated;
        allocated.retain(|(allocation, _)| allocation.strong_count() > 0);
        allocated.iter().map(|(_, size)| size).sum()
    }

    /// Waits until the back end, and all that it has made, is gone.
    pub fn assert_all_freed(&self) {
        eventually("everything is freed", || self.alive() == 0);
    }

    /// Ends what is queued without running it.
    pub fn lose_device(&self) {
        let mut dials = self.dials();
        (dials.is_lost, dials.holds) = (true, false);
    }

    fn pass(&self, call: Call) -> Result<()> {
        let mut dials = self.dials();
        dials.allocations += usize::from(call == Call::Allocate);
        let fault = dials.fault.take_if(|fault| {
            fault.call == call && fault.skip.checked_sub(1).map(|left| fault.skip = left).is_none()
        });
        dials.is_lost |= fault.is_some_and(|fault| fault.kind == ErrorKind::DeviceLost);
        let kind = dials.is_lost.then_some(ErrorKind::DeviceLost).or(fault.map(|fault| fault.kind));
        kind.map_or(Ok(()), |kind| Err(Error::new(kind, format!("injected at {call:?}"))))
    }

    fn track(&self, made: Handle) -> Handle {
        self.dials().made.push(Arc::downgrade(&made));
        made
    }

    fn wrap<T: ?Sized + Send + Sync + 'static>(&self, real: Arc<T>) -> Arc<Wrapped<T>> {
        let wrapped = Arc::new(Wrapped { real, controls: self.clone() });
        self.track(wrapped.clone());
        wrapped
    }
}

/// Waits for what another thread is bound to do.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE / 2, "never came true: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A new device that is configured `like` this one, and says of itself what `weaken` leaves.
pub fn open(
    like: &Device,
    weaken: impl Fn(&mut Info) + Send + Sync + 'static,
) -> TestResult<(Device, Controls)> {
    build(Config::of(like).builder(), weaken)
}

/// A new device that is configured `like` this one, on the user's own.
pub fn share(like: &Device, user: &User) -> TestResult<(Device, Controls)> {
    build(Config::of(like).builder().share(&user.device, &user.queue), |_| ())
}

fn build(
    builder: DeviceBuilder,
    weaken: impl Fn(&mut Info) + Send + Sync + 'static,
) -> TestResult<(Device, Controls)> {
    let controls = Controls::default();
    let shared = controls.clone();
    let builder = builder.backend_hook(move |real| {
        let Info { kind, ref adapter, ref target, tick } = *real.info();
        let mut info = Info { kind, adapter: adapter.clone(), target: target.clone(), tick };
        weaken(&mut info);
        let stand_in = Arc::new(StandIn { real, info, controls: shared.clone() });
        shared.track(stand_in.clone());
        stand_in
    });
    Ok((builder.build_blocking()?, controls))
}

#[derive(Debug)]
struct StandIn {
    real: Arc<dyn Backend>,
    info: Info,
    controls: Controls,
}

impl Backend for StandIn {
    fn info(&self) -> &Info {
        &self.info
    }

    fn link(&self) -> &Arc<Link> {
        self.real.link()
    }

    fn import(&self, buffer: &wgpu::Buffer) -> Result<Arc<dyn Allocation>> {
        self.real.import(buffer)
    }

    fn allocate(&self, size: u64, usage: Usage) -> Result<Arc<dyn Allocation>> {
        self.controls.pass(Call::Allocate)?;
        let real = self.real.allocate(size, usage)?;
        // Encoded segments hold the real allocation, and not its wrapper.
        self.controls.dials().allocated.push((Arc::downgrade(&real), size));
        Ok(self.controls.wrap(real))
    }

    fn compile(&self, shape: &Shape, shader: Lowered) -> Result<Handle> {
        self.controls.pass(Call::Compile)?;
        Ok(self.controls.track(self.real.compile(shape, shader)?))
    }

    fn encode(&self, segment: &Segment, resources: &dyn Resources, uses: Uses) -> Result<Handle> {
        self.controls.pass(Call::Encode)?;
        Ok(self.controls.track(self.real.encode(segment, &Unwrapped(resources), uses)?))
    }

    fn submit(&self, batch: &[Handle]) -> Result<Arc<dyn Fence>> {
        self.controls.pass(Call::Submit)?;
        Ok(self.controls.wrap(self.real.submit(batch)?))
    }
}

#[derive(Debug)]
struct Wrapped<T: ?Sized> {
    real: Arc<T>,
    controls: Controls,
}

impl Allocation for Wrapped<dyn Allocation> {
    fn place(&self) -> (u64, u64) {
        self.real.place()
    }

    fn map(self: Arc<Self>) -> Result<Mapped> {
        self.controls.pass(Call::Map)?;
        self.real.clone().map()
    }

    fn try_write(&self, bytes: &[u8]) -> bool {
        self.real.try_write(bytes)
    }
}

impl Fence for Wrapped<dyn Fence> {
    fn wait(&self, timeout: Duration) -> Result<bool> {
        if self.controls.dials().holds {
            std::thread::sleep(timeout.min(Duration::from_millis(1)));
            return Ok(false);
        }
        // Only the wait that ends a submit counts, so that a fault's place does not hang on timing.
        let has_finished = self.real.wait(timeout)?;
        if has_finished && timeout.is_zero() {
            self.controls.pass(Call::Wait)?;
        }
        Ok(has_finished)
    }
}

/// Shows the real back end its own allocations.
struct Unwrapped<'a>(&'a dyn Resources);

fn real(allocation: &Arc<dyn Allocation>) -> &Arc<dyn Allocation> {
    let wrapped = (&**allocation as &dyn Any).downcast_ref::<Wrapped<dyn Allocation>>();
    wrapped.map_or(allocation, |wrapped| &wrapped.real)
}

impl Resources for Unwrapped<'_> {
    fn pipeline(&self, shape: usize) -> &Handle {
        self.0.pipeline(shape)
    }

    fn memory(&self, memory: Memory) -> Result<(&Arc<dyn Allocation>, u64)> {
        self.0.memory(memory).map(|(allocation, base)| (real(allocation), base))
    }

    fn port(&self, port: usize) -> Result<&Arc<dyn Allocation>> {
        self.0.port(port).map(real)
    }

    fn label(&self, op: &Op) -> String {
        self.0.label(op)
    }

    fn timestamps(&self) -> Option<&Arc<dyn Allocation>> {
        self.0.timestamps().map(real)
    }
}
