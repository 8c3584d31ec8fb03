//! Runs host tasks on tokio, and reports how each ended, whatever becomes of it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use command_graph_core::plan::{HostStep, Plan, StepWork};
use command_graph_core::{error, refuse};
use futures_lite::FutureExt;
use futures_lite::future::{block_on, poll_fn};

use super::Scheduler;
use super::effects::Effects;
use super::lanes::LaneKey;
use super::wait::Wait;
use crate::command::{Lent, TaskBody};
use crate::frame::Frame;
use crate::profile::Recorder;
use crate::version::Version;
use crate::{Error, HostResult, Result};

thread_local! {
    /// The scheduler and lane of the host task whose code this thread is running.
    static CURRENT: Cell<Option<(*const Scheduler, LaneKey)>> = const { Cell::new(None) };
}

/// The lane of the host task of `scheduler` whose code this thread is running.
pub(super) fn get_current_task_lane(scheduler: &Arc<Scheduler>) -> Option<LaneKey> {
    CURRENT.get().filter(|(owner, _)| *owner == Arc::as_ptr(scheduler)).map(|(_, lane)| lane)
}

fn get_host_step(plan: &Plan, step: usize) -> Option<&HostStep> {
    match &plan.steps[step].work {
        StepWork::Host(step) => Some(step),
        StepWork::Device(_) => None,
    }
}

/// The node name of `step`, if it is an async host task.
pub(super) fn get_async_task_name(plan: &Plan, step: usize) -> Option<String> {
    let HostStep { task, origin, .. } = get_host_step(plan, step)?;
    matches!(task.downcast_ref(), Some(TaskBody::Async(_))).then(|| plan.name(*origin))
}

/// A host task that is to be started.
pub(super) struct Launch {
    pub version: Arc<Version>,
    pub frame: Option<Arc<Frame>>,
    pub step: usize,
    pub lane: LaneKey,
    /// Done once the device has finished all that the task follows.
    pub inputs: Wait,
    pub runtime: Option<tokio::runtime::Handle>,
    pub recorder: Option<Arc<Recorder>>,
}

impl Launch {
    pub fn spawn(mut self, scheduler: &Arc<Scheduler>) {
        let runtime = self.runtime.take();
        let result = Err(match runtime {
            Some(_) => {
                error!(HostTask, "the task's tokio runtime shut down before it had finished")
            }
            None => error!(
                HostTask,
                "the task has no tokio runtime; submit or finalize from inside one"
            ),
        });
        let task =
            Running { launch: self, scheduler: scheduler.clone(), witness: Arc::default(), result };
        match (runtime, task.body()) {
            (Some(runtime), Some(TaskBody::Async(_))) => drop(runtime.spawn(task.run())),
            (Some(runtime), _) => drop(runtime.spawn_blocking(|| block_on(task.run()))),
            (None, _) => {}
        }
    }
}

/// Reports `result` when it is dropped.
struct Running {
    launch: Launch,
    scheduler: Arc<Scheduler>,
    /// Shared with the slices that the task was lent.
    witness: Arc<()>,
    result: Result<()>,
}

impl Running {
    fn step(&self) -> Option<&HostStep> {
        get_host_step(&self.launch.version.plan, self.launch.step)
    }

    fn body(&self) -> Option<&TaskBody> {
        self.step()?.task.downcast_ref()
    }

    async fn run(mut self) {
        self.result = self.attempt().await;
    }

    async fn attempt(&mut self) -> Result<()> {
        poll_fn(|context| self.launch.inputs.poll(&self.scheduler, context)).await?;
        self.launch.inputs.get_report().result?;
        let lent = self.lend()?;
        let timing = self.launch.recorder.as_ref().map(|recorder| (recorder, recorder.now()));
        let ended = match self.body() {
            Some(TaskBody::Blocking(call)) => self.as_task(|| call(lent))?,
            Some(TaskBody::Async(call)) => {
                let mut job = self.as_task(|| call(lent))??;
                poll_fn(|context| self.as_task(|| job.poll(context))?.map(Ok::<HostResult, Error>))
                    .await?
            }
            None => refuse!(Internal, "a host step has no task"),
        };
        timing.inspect(|(recorder, start)| recorder.host_task_ended(self.launch.step, *start));
        ended.map_err(|cause| error!(HostTask, "the task failed: {cause}").caused_by(cause))?;
        if Arc::strong_count(&self.witness) > 1 {
            refuse!(
                HostTask,
                "the task kept one of its slices after it ended; keep a copy instead"
            );
        }
        Ok(())
    }

    fn lend(&self) -> Result<Lent> {
        let mut payloads = Vec::new();
        if let Some((step, frame)) = self.step().zip(self.launch.frame.as_ref()) {
            step.status_ports.iter().try_for_each(|&port| frame.check_status_port(port))?;
            for &port in &step.ports {
                payloads.push_mut(frame.map(port)?).witness = Some(self.witness.clone());
            }
        }
        Ok(payloads.into_iter())
    }

    /// Calls the user's code.
    fn as_task<T>(&self, code: impl FnOnce() -> T) -> Result<T> {
        let outer = CURRENT.replace(Some((Arc::as_ptr(&self.scheduler), self.launch.lane)));
        let result = catch_unwind(AssertUnwindSafe(code));
        CURRENT.set(outer);
        result.map_err(|panic| {
            error!(HostTask, "the task panicked: {}", Error::panic_message(&*panic))
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Launch { version, step, lane, .. } = &self.launch;
        let name = |error: Error| {
            self.step().map_or(error.clone(), |step| error.at(version.plan.name(step.origin)))
        };
        let result = self.result.clone().map_err(name);
        let mut effects = Effects::new(&self.scheduler);
        let mut state = self.scheduler.state.lock();
        if let Some(progress) = state.lanes.current(*lane).and_then(|job| job.progress.as_mut()) {
            progress.finish(version, *step, result.clone());
        }
        // After a failure, what comes next could be this again, and so on down a long batch.
        if result.is_ok() {
            state.pump(&mut effects);
        }
        if std::mem::take(&mut state.is_asleep) || result.is_err() {
            state.has_sleeper = true;
            self.scheduler.alarm.notify_one();
        }
    }
}
