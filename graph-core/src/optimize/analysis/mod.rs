//! The access analysis: where each invocation of a launch reads and writes.
//!
//! It follows an index through `let`s, variables, helper functions, loops and guards, as an affine
//! function of the invocation's ids plus a bounded remainder. What it cannot prove comes out as
//! "anywhere, by anyone", which never fuses.

mod code_size;
mod evaluate;
mod interpret;
mod lanes;
mod record;
mod trace;
mod value;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use lanes::{Affine, Axis, Lanes, Pattern, Sharing, Span};
pub(crate) use trace::Streak;
pub(crate) use value::Varies;

use crate::Shared;
use crate::call::{Call, divide};
use crate::command::Argument;
use crate::compile::program::Proofs;
use crate::shader::{Kernel, isolated};
use crate::target::Target;
use code_size::CodeSize;
use interpret::{Interpreter, State};
use record::Recorder;
use trace::Trace;
use value::{Root, Value, Where};

/// Summaries remembered for each kernel.
const CACHED_SUMMARIES: usize = 4096;
/// About the most bands that are kept of one variable.
const MAX_BANDS: usize = 32;
/// The work that one plan may spend on telling launches apart by their sizes and arguments.
const PLAN_PATIENCE: u64 = 5_000_000;

/// What one launch of a kernel does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub variables: Vec<Usage>,
    pub proofs: Proofs,
    /// How far it varies whether an invocation reaches a barrier.
    pub barrier_control: Varies,
    pub has_atomics: bool,
    pub uses_subgroups: bool,
    /// Whether only what the kernel itself writes keeps some loop short.
    pub has_unsteady_loop: bool,
    /// Whether it uses `workgroupUniformLoad`, whose result is unsteady yet alike in a whole group.
    loads_uniformly: bool,
    /// The most loop iterations of one invocation, if that is known.
    pub iterations: Option<u64>,
    pub code_size: CodeSize,
    /// About how many of each an invocation executes.
    pub operations: u64,
    pub accesses: u64,
    pub local_accesses: u64,
    pub barriers: u64,
    /// Sixteenths of an operation that the average lane sits out. A local access counts double.
    pub skipped: u64,
    /// Each access, where only a piece of the launch was analysed.
    sightings: Option<Vec<trace::Sighting>>,
    /// What it took to find all this out.
    work: u64,
}

/// The use of one variable. Patterns count its elements.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub reads: Option<Pattern>,
    pub writes: Option<Pattern>,
    /// The same accesses, with those that lie far apart told apart: the planes of a picture, or
    /// the passes of a loop that strides by the whole launch.
    pub bands: Vec<Band>,
    /// Whether every element is sure to be written.
    pub is_covered: bool,
    /// Whether no element is written twice.
    pub is_written_once: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Band {
    pub pattern: Pattern,
    pub writes: bool,
}

impl Usage {
    fn add(&mut self, pattern: Pattern, writes: bool) {
        let all = if writes { &mut self.writes } else { &mut self.reads };
        *all = Some(all.map_or(pattern, |all| all.hull(&pattern)));

        let is_full = self.bands.len() >= MAX_BANDS;
        let is_near = |known: &Pattern| {
            // Where every group touches the same places, there is nothing to tell them apart by.
            let is_shared = known.at.group == [0; 3] && pattern.at.group == [0; 3];
            is_full || is_shared || known.range().meet(pattern.range()).is_some()
        };
        match self.bands.iter_mut().find(|band| band.writes == writes && is_near(&band.pattern)) {
            Some(band) => band.pattern = band.pattern.hull(&pattern),
            None => self.bands.push(Band { pattern, writes }),
        }
    }
}

impl Summary {
    /// The most loop iterations as a driver with a cap counts them. It executes untaken branches
    /// masked, so each iteration may cost one more for every loop in the code.
    pub fn max_counted_iterations(&self) -> Option<u64> {
        let iterations = self.iterations?;
        Some(iterations.saturating_add((iterations + 1).saturating_mul(self.code_size.loops)))
    }

    fn count_iterations(&mut self, more: Option<u64>) {
        self.iterations = self.iterations.zip(more).map(|(a, b)| a + b);
    }

    fn effort(&self) -> [u64; 5] {
        [self.operations, self.accesses, self.local_accesses, self.barriers, self.skipped]
    }

    fn set_effort(&mut self, effort: [u64; 5]) {
        [self.operations, self.accesses, self.local_accesses, self.barriers, self.skipped] = effort;
    }

    /// Counts all effort since `before` `times` over.
    fn repeat_effort(&mut self, before: [u64; 5], times: u64) {
        const PLENTY: u64 = 1 << 40;
        let now = self.effort();
        self.set_effort(std::array::from_fn(|i| {
            before[i] + (now[i] - before[i]).saturating_mul(times).min(PLENTY)
        }));
    }

    /// Whether knowing the arguments could tell nothing more.
    fn is_complete(&self) -> bool {
        let patterns =
            self.variables.iter().flat_map(|usage| usage.reads.iter().chain(&usage.writes));
        self.iterations.is_some()
            && self.proofs.in_range == u64::MAX
            && patterns.clone().all(|p| p.at.rest.width() == 0)
    }
}

/// All that a summary depends on, besides the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Question {
    extent: Extent,
    lens: SmallVec<u64, 4>,
    is_aliased: SmallVec<bool, 8>,
    /// For each variable, its value, if that is to be used. Empty if none is.
    values: Vec<Option<crate::buffer::Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Extent {
    Invocations([u32; 3]),
    /// An indirect launch may run any number of these.
    GroupsAtMost([u32; 3]),
}

/// `None` where the analysis gave up.
type Answer = Option<Arc<Summary>>;

/// A kernel's memory of its summaries.
#[derive(Debug, Default)]
pub(crate) struct Summaries {
    answers: Mutex<FxHashMap<Question, Answer>>,
    traces: Mutex<trace::Traces>,
    code_size: OnceLock<CodeSize>,
}

fn get_code_size(kernel: &Kernel) -> CodeSize {
    *kernel.summaries.code_size.get_or_init(|| CodeSize::from_kernel(kernel))
}

/// Answers for one plan. They never depend on what an earlier plan left in a cache.
pub(crate) struct Analyst<'t> {
    target: &'t Target,
    answers: FxHashMap<(Shared<Kernel>, Question), Answer>,
    work: u64,
    traces: FxHashMap<(Shared<Kernel>, Question), Option<Trace>>,
    traced_lanes: u64,
}

impl<'t> Analyst<'t> {
    pub fn new(target: &'t Target) -> Self {
        Self {
            target,
            answers: FxHashMap::default(),
            work: 0,
            traces: FxHashMap::default(),
            traced_lanes: 0,
        }
    }

    fn question(&self, call: &Call, with_values: bool) -> Question {
        let is_aliased = |(_, argument): (_, &Argument)| {
            argument.view().is_some_and(|view| {
                call.accesses().any(|other| other.writes && other.view.overlaps(view))
            })
        };
        let value = |index: usize| match &call.arguments[index] {
            Argument::Value(value)
                if call.is_inline(index) && call.kernel.variables[index].layout.has_integers() =>
            {
                Some(value.clone())
            }
            _ => None,
        };
        Question {
            extent: match call.invocations() {
                Some(size) => Extent::Invocations(size),
                None => Extent::GroupsAtMost(call.group_limit(&self.target.limits)),
            },
            lens: call
                .bindings()
                .map(|(variable, argument)| variable.layout.count(argument.size()))
                .collect(),
            is_aliased: call.bindings().map(is_aliased).collect(),
            values: (0..if with_values { call.kernel.variables.len() } else { 0 })
                .map(value)
                .collect(),
        }
    }

    pub fn summary(&mut self, call: &Call) -> Answer {
        let general = self.ask(&call.kernel, self.question(call, false));
        if general.as_ref().is_some_and(|summary| summary.is_complete()) {
            return general;
        }
        let question = self.question(call, true);
        if question.values.iter().all(Option::is_none) {
            general
        } else {
            self.ask(&call.kernel, question).or(general)
        }
    }

    /// As [`Summary::max_counted_iterations`]. A kernel without loops needs no analysis.
    pub fn get_max_counted_iterations(&mut self, call: &Call) -> Option<u64> {
        let kernel = &call.kernel;
        let code_size = match kernel.is_shallow() || kernel.summaries.code_size.get().is_some() {
            true => get_code_size(kernel),
            false => isolated(|| Ok(get_code_size(kernel))).ok()?,
        };
        if code_size.loops == 0 { Some(0) } else { self.summary(call)?.max_counted_iterations() }
    }

    fn ask(&mut self, kernel: &Shared<Kernel>, question: Question) -> Answer {
        let key = (kernel.clone(), question);
        if let Some(answer) = self.answers.get(&key) {
            return answer.clone();
        }
        if self.work > PLAN_PATIENCE {
            return None;
        }
        let cached = kernel.summaries.answers.lock().get(&key.1).cloned();
        let answer = cached.unwrap_or_else(|| {
            let answer = match kernel.is_shallow() {
                true => analyze(kernel, &key.1, None),
                false => isolated(|| Ok(analyze(kernel, &key.1, None))).ok().flatten(),
            };
            let mut cache = kernel.summaries.answers.lock();
            if cache.len() >= CACHED_SUMMARIES {
                cache.clear();
            }
            cache.entry(key.1.clone()).or_insert(answer).clone()
        });
        self.work += answer.as_ref().map_or(interpret::EXHAUSTION, |summary| summary.work);
        self.answers.insert(key, answer.clone());
        answer
    }
}

/// With `only`, analyses just those invocations.
fn analyze(kernel: &Kernel, question: &Question, only: Option<Lanes>) -> Answer {
    let (module, group) = (&kernel.module, kernel.group);
    let (counts, groups) = match question.extent {
        Extent::Invocations(size) => (size.map(i64::from), Some(divide(size, group))),
        Extent::GroupsAtMost(groups) => {
            (std::array::from_fn(|axis| i64::from(groups[axis]) * i64::from(group[axis])), None)
        }
    };
    let launch = only.unwrap_or_else(|| Lanes::of(group, counts.map(Span::below)));
    let mut interpreter = Interpreter {
        kernel,
        launch,
        lens: &question.lens,
        is_aliased: &question.is_aliased,
        given: vec![None; kernel.variables.len()],
        roots: Vec::new(),
        recorder: Recorder::new(kernel, launch, &question.lens),

        state: State {
            at: Where { lanes: Some(launch), is_exact: groups.is_some() },
            cells: Vec::new(),
        },
        control: Varies::Never,
        guess: None,
        work: 0,
    };
    interpreter.recorder.summary.sightings = only.map(|_| Vec::new());
    for (handle, global) in module.global_variables.iter() {
        let root = if let Some(index) = kernel.variables.iter().position(|v| v.handle == handle) {
            let value = question.values.get(index).and_then(Option::as_ref);
            interpreter.given[index] = value.map(|value| interpreter.decode(global.ty, value, 0));
            Root::Variable(index)
        } else if let Some(index) = kernel.locals.iter().position(|local| local.handle == handle) {
            Root::Local(index)
        } else if global.space == naga::AddressSpace::Private {
            let value = interpreter.initial(&module.global_expressions, global.init, global.ty);
            interpreter.state.cells.push(value);
            Root::Cell(interpreter.state.cells.len() - 1)
        } else {
            return None;
        };
        interpreter.roots.push(root);
    }

    let arguments = kernel.entry().0.arguments.iter();
    let arguments: Vec<Value> =
        arguments.map(|a| interpreter.builtin(&a.binding, a.ty, groups)).collect();
    interpreter.call(kernel.entry(), arguments);
    let (work, is_exhausted) = (interpreter.work, interpreter.is_exhausted());
    let mut summary =
        Summary { work, code_size: get_code_size(kernel), ..interpreter.recorder.finish() };
    summary.uses_subgroups |= kernel.builtins.iter().any(|builtin| {
        use naga::BuiltIn::{NumSubgroups, SubgroupId, SubgroupInvocationId, SubgroupSize};
        matches!(builtin, NumSubgroups | SubgroupId | SubgroupInvocationId | SubgroupSize)
    });
    (!is_exhausted).then(|| Arc::new(summary))
}
