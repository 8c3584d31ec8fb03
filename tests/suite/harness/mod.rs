//! Runs a case on every configuration, and fails it for what the layer or the checker saw.
//!
//! Cases run one at a time. The layer reports from any thread, and the allocator counts for all of
//! them, so only then is it certain whose message or memory it is.

mod assertions;
pub mod heap;
pub mod spirv;
pub mod stand_in;
pub mod witness;

use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{env, fmt, thread};

use command_graph::{Backend, CommandGraph, Device, DeviceBuilder, Feature};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

pub use assertions::{assert_each, assert_holds, refused, refused_at};

pub type TestResult<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Turns a hang into a failure. No test asserts on speed, so it is far above any honest run.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    backend: Backend,
    optimize: bool,
}

impl Config {
    /// All four, less those that the library's own variables rule out.
    pub fn selected() -> Vec<Self> {
        let backend = env::var("COMMAND_GRAPH_BACKEND").ok();
        let optimize = env::var("COMMAND_GRAPH_OPTIMIZE").ok().map(|value| value != "0");
        let configs: Vec<_> = [Backend::Vulkan, Backend::Wgpu]
            .into_iter()
            .filter(|&each| match &backend {
                Some(name) => *name == each.to_string(),
                None => each == Backend::Wgpu || !cfg!(target_vendor = "apple"),
            })
            .flat_map(|backend| [false, true].map(|optimize| Self { backend, optimize }))
            .filter(|config| optimize.is_none_or(|wanted| wanted == config.optimize))
            .collect();
        assert!(!configs.is_empty(), "COMMAND_GRAPH_BACKEND={backend:?} names no back end");
        configs
    }

    pub fn builder(self) -> DeviceBuilder {
        Device::builder().backend(self.backend).optimize(self.optimize).plan_hook(witness::see_plan)
    }

    pub fn can_relay(self) -> bool {
        self.optimize && self.backend == Backend::Vulkan
    }

    pub fn of(device: &Device) -> Self {
        Self { backend: device.backend(), optimize: device.optimizes() }
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, optimiser {}", self.backend, if self.optimize { "on" } else { "off" })
    }
}

/// Opening a device takes longer than most cases, so they are kept while another case waits. The
/// lock is also the cases' turn.
static DEVICES: Mutex<Vec<Device>> = Mutex::new(Vec::new());
static WAITING_CASES: AtomicUsize = AtomicUsize::new(0);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a tokio runtime"));

/// Runs `case` once for each configuration, within reach of a tokio runtime.
pub fn on_every_device(case: impl Fn(&Device) -> TestResult + Send + Sync + 'static) {
    run_everywhere(Arc::new(move |device| {
        let _runtime = RUNTIME.enter();
        case(device)
    }));
}

/// As [`on_every_device`], for a case that brings its own runtime or must do without.
pub fn without_runtime(case: impl Fn(&Device) -> TestResult + Send + Sync + 'static) {
    run_everywhere(Arc::new(case));
}

type Case = Arc<dyn Fn(&Device) -> TestResult + Send + Sync>;

fn run_everywhere(case: Case) {
    WAITING_CASES.fetch_add(1, SeqCst);
    let mut devices = DEVICES.lock();
    WAITING_CASES.fetch_sub(1, SeqCst);
    witness::listen();
    let mut failures = Vec::new();
    for config in Config::selected() {
        let device = match devices.iter().position(|device| Config::of(device) == config) {
            Some(kept) => devices.swap_remove(kept),
            None => open(config),
        };
        let result = run_with_deadline(&case, &device);
        let complaints = witness::take().complaints();
        match result {
            Ok(()) => devices.push(device),
            Err(failure) => {
                // It may be stuck, which would fail the cases that follow or hang its own drop.
                std::mem::forget(device);
                failures.push(format!("[{config}] {failure}"));
            }
        }
        failures
            .extend(complaints.iter().take(5).map(|complaint| format!("[{config}] {complaint}")));
    }
    if WAITING_CASES.load(SeqCst) == 0 {
        // This case may be the last, and the layer frees its state at exit, under any open device.
        devices.clear();
        failures.extend(witness::take().complaints());
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn open(config: Config) -> Device {
    let device =
        config.builder().build_blocking().unwrap_or_else(|error| panic!("[{config}] {error}"));
    assert_eq!(Config::of(&device), config, "the device is not the one asked for");
    let layer = if witness::layer_is_loaded() { "with" } else { "WITHOUT" };
    announce(&format!(
        "opened {} ({}) for {config}, {layer} the validation layer",
        device.name(),
        device.driver()
    ));
    device
}

fn run_with_deadline(case: &Case, device: &Device) -> TestResult {
    let (case, device) = (case.clone(), device.clone());
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().name(test_name()).spawn(move || {
        // The empty run drains the queue, so that late messages fall to this case and not the next.
        let result = case(&device).and_then(|()| run(&CommandGraph::new(&device), 1));
        drop((case, device));
        sender.send(result)
    })?;
    let mut progress = witness::plans_seen();
    loop {
        match receiver.recv_timeout(PATIENCE) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err("panicked".into()),
            Err(RecvTimeoutError::Timeout) if witness::plans_seen() > progress => {
                progress = witness::plans_seen()
            }
            Err(RecvTimeoutError::Timeout) => {
                return Err(format!("hung: no progress in {PATIENCE:?}").into());
            }
        }
    }
}

fn test_name() -> String {
    thread::current().name().unwrap_or("a test").to_owned()
}

/// Prints each line once, past the test runner's capture, so that it shows when the test passes.
fn announce(line: &str) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut said = SAID.lock();
    if !said.iter().any(|earlier| earlier == line) {
        said.push(line.to_owned());
        writeln!(std::io::stderr(), "{line}").expect("stderr is open");
    }
}

/// The seeds that the environment asks for, or else the first `count`.
pub fn seeds(count: u64) -> Range<u64> {
    let number = |name, default| match env::var(name) {
        Ok(text) => text.parse().unwrap_or_else(|_| panic!("{name}={text} is not a number")),
        Err(_) => default,
    };
    let first = number("COMMAND_GRAPH_FIRST_SEED", 0);
    first..first + number("COMMAND_GRAPH_SEEDS", count)
}

pub fn skip(what: &str, why: &str) {
    announce(&format!("SKIPPED {} ({what}): {why}", test_name()));
}

/// Whether the device has all that `what` needs. If not, says by name that it is skipped.
pub fn can_run(device: &Device, what: &str, needs: &[Feature]) -> bool {
    let missing = needs.iter().find(|&&feature| !device.supports(feature));
    missing.inspect(|feature| skip(what, &format!("the adapter lacks {feature:?}"))).is_none()
}

/// Finalizes `graph`, submits it `times` with no wait between, and waits for every run.
pub fn run(graph: &CommandGraph, times: usize) -> TestResult {
    let executable = graph.finalize()?;
    let runs: Vec<_> = (0..times).map(|_| executable.submit()).collect();
    for run in runs {
        run.wait()?;
    }
    Ok(())
}

/// Runs one kernel as a graph of its own.
pub fn launch(device: &Device, kernel: command_graph::Kernel, times: usize) -> TestResult {
    run(&graph_of(device, [kernel])?, times)
}

pub fn graph_of<const N: usize>(
    device: &Device,
    kernels: [command_graph::Kernel; N],
) -> TestResult<CommandGraph> {
    let mut graph = CommandGraph::new(device);
    for kernel in kernels {
        graph.add(kernel)?;
    }
    Ok(graph)
}
