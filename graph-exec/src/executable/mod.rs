//! A finalized graph: a series of versions, of which one is current.

mod batches;
mod forms;
mod run;

use std::sync::{Arc, Weak};

use bytemuck::Pod;
use command_graph_backends::{Uses, check_not_in_callback};
use command_graph_core::buffer::Value;
use command_graph_core::graph::Graph;
use command_graph_core::plan::Plan;
use parking_lot::Mutex;
use tokio::runtime::Handle;

pub use run::Run;

use crate::lease::{DropListener, Lease};
use crate::profile::Recorder;
use crate::scheduler::Request;
use crate::staged::Staged;
use crate::version::{Owner, Version};
use crate::{CommandGraph, Device, NodeId, Param, Pending, Profile, Result, Submission, Update};
use batches::BatchBuilder;
use forms::{Forms, Share};

/// A graph that is ready to replay. Clones share it.
///
/// Submits, updates, and reads and writes of its buffers take effect in call order, with no need
/// to await between them. It never overlaps itself, and it owns all that it uses.
#[derive(Clone, Debug)]
pub struct Executable(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    /// Never held while the device is called, so that a callback of wgpu's may take it.
    forms: Mutex<Forms>,
    /// Held from when a run takes its form and its values until it has joined the queue.
    submitting: Mutex<()>,
    /// Held through an update, so that submits need not wait while it compiles.
    updating: Mutex<()>,
    builder: BatchBuilder,
    owner: Owner,
    runtime: Option<Handle>,
    device: Device,
}

impl DropListener for Inner {
    fn release_abandoned_resources(&self) {
        let evicted = self.forms.lock().evict_abandoned();
        drop(evicted);
    }
}

impl Executable {
    pub(crate) fn new(device: &Device, graph: Arc<Graph>, runtime: Option<Handle>) -> Result<Self> {
        let owner = Owner { stream: Arc::default(), first_graph: graph.id(), uses: Uses::Many };
        let (forms, submitting, updating, builder) = Default::default();
        let executable = Self(Arc::new(Inner {
            forms,
            submitting,
            updating,
            builder,
            owner,
            runtime,
            device: device.clone(),
        }));
        executable.enter(graph, None)?;
        Ok(executable)
    }

    /// Makes `graph` the current form, planning it unless it has been seen.
    fn enter(&self, graph: Arc<Graph>, update: Option<&Update>) -> Result<()> {
        let Inner { forms, device, owner, .. } = &*self.0;
        let known = forms.lock().find(&graph);
        let version = match known {
            Some(version) => version,
            None => {
                let _span = tracing::info_span!("finalize", nodes = graph.nodes().len()).entered();
                Version::new(device, &graph, owner.clone(), device.optimizes())?
            }
        };
        let evicted = forms.lock().enter(graph, version, update);
        drop(evicted);
        let (listener, resources) =
            (Arc::downgrade(&self.0), forms.lock().list_varying_resources());
        let listener: Weak<dyn DropListener> = listener;
        for lease in resources.iter().filter_map(|resource| Lease::of(resource)) {
            lease.add_drop_listener(&listener);
        }
        // After the listeners are in place, so that no drop is missed.
        self.0.release_abandoned_resources();
        Ok(())
    }

    fn version(&self) -> Arc<Version> {
        self.0.forms.lock().current().0.single.version.clone()
    }

    fn graph(&self) -> Arc<Graph> {
        self.0.forms.lock().current().0.graph.clone()
    }

    /// Queues a run now. The future need not be awaited. Dropping it cancels nothing, and loses no
    /// failure: see [`Pending`].
    pub fn submit(&self) -> Submission {
        self.submit_n(1)
    }

    /// Queues `count` runs, one after another. The future ends with the last.
    ///
    /// For a small graph, the first long batch also starts compiling a form that holds many runs
    /// at once, in the background. Later batches use it.
    pub fn submit_n(&self, count: u64) -> Submission {
        self.queue(count, None, &[], false)
    }

    /// Starts a run that has uploads or parameters of its own to be given.
    pub fn run(&self) -> Result<Run> {
        Run::new(self)
    }

    /// Queues a run, as [`submit`](Self::submit) does, and times each of its nodes.
    ///
    /// The run is encoded anew, with timestamps; other runs pay nothing for that. On a device that
    /// [has none](Device::can_profile), it fails and runs nothing.
    pub fn profile(&self) -> Pending<Profile> {
        self.queue(1, None, &[], true).then(Profile::new)
    }

    /// Only a single run can be `staged`, have values of its `own` or be timed.
    fn queue(
        &self,
        count: u64,
        staged: Option<Staged>,
        own: &[(u64, Value)],
        is_timed: bool,
    ) -> Submission {
        self.try_queue(count, staged, own, is_timed).unwrap_or_else(|error| {
            Submission::from_rejection(&self.0.device, error, self.version().accesses())
        })
    }

    fn try_queue(
        &self,
        count: u64,
        staged: Option<Staged>,
        own: &[(u64, Value)],
        is_timed: bool,
    ) -> Result<Submission> {
        check_not_in_callback()?;
        let _span = tracing::debug_span!("submit", runs = count).entered();
        let Inner { device, forms, submitting, builder, runtime, .. } = &*self.0;
        let turn = submitting.lock();
        let mut forms = forms.lock();
        let (form, values) = forms.current();
        form.prepare_batches(count, |graph, single| builder.start(device, graph, single));
        let (version, shares) = (form.single.version.clone(), form.divide(count, values, own));
        drop(forms);

        let mut frame = Staged::seal(staged, &version)?;
        let recorder = is_timed.then(|| Recorder::new(&version)).transpose()?;
        let mut submission = Submission::for_runs(&version, recorder.clone());
        let requests = shares.into_iter().map(|Share { version, params, runs }| Request {
            runtime: version.runtime(runtime.as_ref()),
            frame: frame.take(),
            recorder: recorder.clone(),
            version,
            params,
            runs,
        });
        if count > 0 {
            submission.join(device, device.0.scheduler.enqueue(requests, turn)?);
        }
        Ok(submission)
    }

    /// Sets a parameter for all later runs. It plans and encodes nothing.
    ///
    /// Where several threads submit, use [`Run::set`], since another's call may come between this
    /// and your submit.
    pub fn set<T: Pod>(&self, param: &Param<T>, value: T) -> Result<()> {
        self.0.forms.lock().set(&param.raw, Value::of(value))
    }

    /// Changes the graph for all later runs, without waiting for those in flight.
    ///
    /// This plans again and may compile. The last eight forms are kept, so an update that has been
    /// made before, from the same form, costs next to nothing.
    pub fn update(&self, update: &Update) -> Result<()> {
        check_not_in_callback()?;
        let _updating = self.0.updating.lock();
        if self.0.forms.lock().follow(update) {
            self.0.release_abandoned_resources();
            return Ok(());
        }
        let (graph, first) = (self.graph(), self.0.owner.first_graph);
        let alias =
            |node: NodeId| if node.graph() == first { graph.id().node(node.index()) } else { node };
        self.enter(Arc::new(graph.edited(&update.0, alias)?), Some(update))
    }

    /// Takes every command from `graph`, which must have the same kinds of node and the same
    /// edges. Node ids from the graph that was finalized stay valid, beside those of `graph`.
    pub fn update_from(&self, graph: &CommandGraph) -> Result<()> {
        check_not_in_callback()?;
        let _updating = self.0.updating.lock();
        self.graph().check_same_shape(&graph.snapshot())?;
        self.enter(graph.snapshot(), None)
    }

    /// The device memory that the executable holds for transients, after sharing. That includes
    /// what its cached forms and batches of runs hold beyond the current plan's.
    pub fn transient_bytes(&self) -> u64 {
        let version = self.version();
        let plan_bytes: u64 = version.plan.blocks.iter().sum();
        version.plan.transient_bytes + self.0.owner.stream.blocks.count_held_bytes() - plan_bytes
    }

    /// What the next run will do. Print it to see its levels, and what forces each barrier.
    pub fn plan(&self) -> Arc<Plan> {
        self.version().plan.clone()
    }
}
