//! Seeded sequences of calls with injected failures and dropped futures, against an exact model.
//!
//! The model predicts each awaited result: the data if the call depends on no unobserved failure,
//! and otherwise an error that quotes every such failure.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use command_graph::{
    Buffer, CommandGraph, Device, ErrorKind, Executable, HostTask, NodeId, Param, Pending, Result,
    Upload,
};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::harness::stand_in::{self, Call, Controls, Fault};
use crate::harness::{TestResult, on_every_device, seeds};
use crate::ops::{add_scaled, bare, onto};

const BUFFER_COUNT: usize = 3;
const SLICE_COUNT: usize = 2 * BUFFER_COUNT;
const SLICE_LENGTH: usize = 64;
const CALLS_PER_SEED: usize = 80;

/// An executable that reads the slice `source` and writes the slice `target`.
struct Operation {
    kind: OperationKind,
    executable: Executable,
    source: usize,
    target: usize,
}

enum OperationKind {
    /// `target += source`
    Kernel,
    /// A host task does `source += 7` or fails as the queue says, and then `target += source`.
    HostTask(Arc<Mutex<VecDeque<Option<String>>>>),
    /// `target += source`, in as many workgroups as the parameter says.
    Indirect(Param<u32>),
    /// Uploads to `source`, and then `target += source`.
    Upload(NodeId),
}

impl Operation {
    fn new(
        device: &Device,
        slices: &[Buffer<i32>],
        index: usize,
        rng: &mut Rng,
    ) -> TestResult<Self> {
        let source = rng.usize(..SLICE_COUNT);
        let target = (source + rng.usize(1..SLICE_COUNT)) % SLICE_COUNT;
        let mut graph = CommandGraph::new(device);
        let mut kernel = add_scaled(&slices[target], 1, &slices[source]);
        let kind = match index % 4 {
            0 => OperationKind::Kernel,
            1 => {
                let errors = Arc::<Mutex<VecDeque<Option<String>>>>::default();
                let task_errors = errors.clone();
                graph.add(HostTask::blocking(slices[source].writing(), move |mut values| {
                    values.iter_mut().for_each(|value| *value = value.wrapping_add(7));
                    task_errors.lock().pop_front().flatten().map_or(Ok(()), |text| Err(text.into()))
                }))?;
                OperationKind::HostTask(errors)
            }
            2 => {
                let (counts, group_count) = (graph.transient::<u32>(1)?, Param::new(1));
                graph.add(onto("assign", &counts).param("k", &group_count))?;
                kernel = bare::<i32>("add_scaled").indirect(&counts).arg("k", 1);
                kernel = kernel.bind("y", &slices[target]).bind("x", &slices[source]);
                OperationKind::Indirect(group_count)
            }
            _ => OperationKind::Upload(graph.add(Upload::new(&slices[source]))?),
        };
        graph.add(kernel)?;
        Ok(Self { kind, executable: graph.finalize()?, source, target })
    }
}

/// A call that may be awaited later, and what the model says of it.
struct OpenCall {
    wait: Box<dyn FnOnce() -> Result<Option<Vec<i32>>>>,
    /// Indices into `Model::failure_texts`.
    dependencies: BTreeSet<usize>,
    own_failure: Option<usize>,
    expected_value: Option<i32>,
}

/// How a call ends.
enum Ending {
    Success,
    /// It fails while it runs, with a message that contains this text.
    Failure(String),
    /// It is rejected before it is queued.
    Rejection(String),
}

struct Model<'a> {
    rng: Rng,
    controls: &'a Controls,
    max_group_count: u32,
    slices: Vec<Buffer<i32>>,
    /// A slice of each buffer that no call writes.
    sentinels: Vec<Buffer<i32>>,
    values: [i32; SLICE_COUNT],
    /// The failures on each slice, and then on each operation's executable.
    marks: Vec<BTreeSet<usize>>,
    failure_texts: Vec<String>,
    observed: BTreeSet<usize>,
    open_calls: Vec<OpenCall>,
    /// The awaited calls that succeeded, and those that reported only other calls' failures.
    result_counts: [usize; 2],
}

impl Model<'_> {
    /// Waits for all earlier calls, and observes no failure.
    fn wait_until_idle(&self) -> TestResult {
        self.sentinels.iter().try_for_each(|sentinel| Ok(sentinel.read().wait().map(drop)?))
    }

    /// Makes the next submit fail, if `should_fail`. Returns how the call that makes it will end.
    fn inject_fault(&self, should_fail: bool) -> TestResult<Ending> {
        if !should_fail {
            return Ok(Ending::Success);
        }
        self.wait_until_idle()?;
        let fault = Fault { call: Call::Submit, skip: 0, kind: ErrorKind::OutOfMemory };
        self.controls.dials().fault = Some(fault);
        Ok(Ending::Rejection("injected".to_owned()))
    }

    /// Updates the marks for a call, and returns it without its expected value.
    fn record_call<T: 'static>(
        &mut self,
        future: Pending<T>,
        to_values: fn(T) -> Option<Vec<i32>>,
        [inputs, outputs]: [&[usize]; 2],
        ending: Ending,
    ) -> OpenCall {
        let accessed = inputs.iter().chain(outputs);
        let mut dependencies = BTreeSet::from_iter(accessed.flat_map(|&i| self.marks[i].clone()));
        let mut propagated = match ending {
            Ending::Rejection(_) => BTreeSet::new(),
            _ => dependencies.clone(),
        };
        let mut own_failure = None;
        if let Ending::Failure(text) | Ending::Rejection(text) = ending {
            own_failure = Some(self.failure_texts.len());
            self.failure_texts.push(text);
        }
        dependencies.extend(own_failure);
        propagated.extend(own_failure);
        outputs.iter().for_each(|&index| self.marks[index].extend(&propagated));
        let wait = Box::new(move || future.wait().map(to_values));
        OpenCall { wait, dependencies, own_failure, expected_value: None }
    }

    fn write_slice(&mut self, should_fail: bool) -> TestResult<OpenCall> {
        let (index, value) = (self.rng.usize(..SLICE_COUNT), self.rng.i32(..));
        let has_wrong_length = should_fail && self.rng.bool();
        let length = if has_wrong_length { 100 + self.failure_texts.len() } else { SLICE_LENGTH };
        let ending = match has_wrong_length {
            true => Ending::Rejection(format!("given {length}")),
            false => self.inject_fault(should_fail)?,
        };
        if !should_fail {
            self.values[index] = value;
        }
        let future = self.slices[index].write(&vec![value; length]);
        Ok(self.record_call(future, |()| None, [&[], &[index]], ending))
    }

    fn read_slice(&mut self) -> OpenCall {
        let index = self.rng.usize(..SLICE_COUNT);
        let call =
            self.record_call(self.slices[index].read(), Some, [&[index], &[]], Ending::Success);
        OpenCall { expected_value: Some(self.values[index]), ..call }
    }

    fn submit_run(
        &mut self,
        index: usize,
        operation: &Operation,
        should_fail: bool,
    ) -> TestResult<OpenCall> {
        let &Operation { ref kind, ref executable, source, target } = operation;
        let (mut run, mut new_source) = (executable.run()?, None);
        let mut ending = Ending::Success;
        match kind {
            OperationKind::Kernel => ending = self.inject_fault(should_fail)?,
            OperationKind::HostTask(errors) => {
                let text =
                    should_fail.then(|| format!("task error <{}>", self.failure_texts.len()));
                errors.lock().push_back(text.clone());
                ending = text.map_or(ending, Ending::Failure);
                new_source = Some(self.values[source].wrapping_add(7));
            }
            OperationKind::Indirect(group_count) if should_fail => {
                let count = self.max_group_count + 1 + self.failure_texts.len() as u32;
                run.set(group_count, count)?;
                ending = Ending::Failure(format!("[{count}, 1, 1]"));
            }
            OperationKind::Indirect(_) => {}
            OperationKind::Upload(node) => {
                let value = *new_source.insert(self.rng.i32(..));
                match should_fail {
                    true => ending = Ending::Rejection("no data to upload".to_owned()),
                    false => run.upload(*node, &[value; SLICE_LENGTH])?,
                }
            }
        }
        if !should_fail {
            self.values[source] = new_source.unwrap_or(self.values[source]);
            self.values[target] = self.values[target].wrapping_add(self.values[source]);
        }
        let mut outputs = vec![target, SLICE_COUNT + index];
        outputs.extend(new_source.map(|_| source));
        Ok(self.record_call(run.submit(), |_| None, [&[source], &outputs], ending))
    }

    fn await_call(&mut self, call: OpenCall) {
        let mut expected = Vec::from_iter(call.dependencies.difference(&self.observed).copied());
        expected.extend(call.own_failure);
        let texts = Vec::from_iter(expected.iter().map(|&index| &self.failure_texts[index]));
        match (call.wait)() {
            Ok(values) => {
                assert!(texts.is_empty(), "a call succeeded in spite of {texts:?}");
                assert_eq!(values, call.expected_value.map(|value| vec![value; SLICE_LENGTH]));
                self.result_counts[0] += 1;
            }
            Err(error) => {
                let quotes_all = texts.iter().all(|text| error.to_string().contains(*text));
                assert!(!texts.is_empty() && quotes_all, "expected {texts:?}, got: {error}");
                assert_eq!(error.call_took_effect(), call.own_failure.is_none(), "{error}");
                self.result_counts[1] += usize::from(error.call_took_effect());
            }
        }
        self.observed.extend(expected);
    }

    fn make_random_call(&mut self, operations: &[Operation]) -> TestResult {
        let (should_fail, keeps_future) = (self.rng.u32(..7) == 0, self.rng.bool());
        if should_fail && keeps_future {
            // A rejected call reports only the earlier failures that have happened by then.
            self.wait_until_idle()?;
        }
        let call = match self.rng.usize(..operations.len() + 5).checked_sub(5) {
            Some(index) => self.submit_run(index, &operations[index], should_fail)?,
            None if self.rng.u32(..3) == 0 => self.write_slice(should_fail)?,
            None => self.read_slice(),
        };
        self.open_calls.extend(keeps_future.then_some(call));
        while !self.open_calls.is_empty() && self.rng.u32(..3) == 0 {
            let call = self.open_calls.swap_remove(self.rng.usize(..self.open_calls.len()));
            self.await_call(call);
        }
        Ok(())
    }
}

/// Returns the model's `result_counts`.
fn check_seed(device: &Device, controls: &Controls, seed: u64) -> TestResult<[usize; 2]> {
    let (mut rng, mut slices, mut sentinels) = (Rng::with_seed(seed), Vec::new(), Vec::new());
    for _ in 0..BUFFER_COUNT {
        let buffer = device.buffer::<i32>(3 * SLICE_LENGTH)?;
        slices.push(buffer.slice(..SLICE_LENGTH)?);
        slices.push(buffer.slice(SLICE_LENGTH..2 * SLICE_LENGTH)?);
        sentinels.push(buffer.slice(2 * SLICE_LENGTH..)?);
    }
    let operations = (0..5).map(|index| Operation::new(device, &slices, index, &mut rng));
    let operations = operations.collect::<TestResult<Vec<_>>>()?;
    let mut model = Model {
        rng,
        controls,
        max_group_count: device.limits().groups[0],
        slices,
        sentinels,
        values: [0; SLICE_COUNT],
        marks: vec![BTreeSet::new(); SLICE_COUNT + operations.len()],
        failure_texts: Vec::new(),
        observed: BTreeSet::new(),
        open_calls: Vec::new(),
        result_counts: [0; 2],
    };
    (0..CALLS_PER_SEED).try_for_each(|_| model.make_random_call(&operations))?;
    while let Some(call) = model.open_calls.pop() {
        model.await_call(call);
    }
    model.wait_until_idle()?;
    Ok(model.result_counts)
}

#[test]
fn every_awaited_result_matches_the_model() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let (mut success_count, mut propagated_count) = (0, 0);
        for seed in seeds(40) {
            let check = std::panic::AssertUnwindSafe(|| check_seed(&device, &controls, seed));
            let result = std::panic::catch_unwind(check).unwrap_or_else(|_| Err("panicked".into()));
            let [successes, propagated] =
                result.map_err(|error| format!("seed {seed}: {error}"))?;
            (success_count, propagated_count) =
                (success_count + successes, propagated_count + propagated);
        }
        assert!(
            success_count > 0 && propagated_count > 0,
            "the calls cover only one kind of result"
        );
        Ok(())
    });
}
