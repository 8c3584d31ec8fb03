//! `tracing` spans, which also show what is and is not compiled.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use command_graph::{CommandGraph, Param, Shader};
use parking_lot::Mutex;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};

use crate::harness::{TestResult, assert_each, on_every_device};
use crate::ops::zeros;

static LISTENING: AtomicBool = AtomicBool::new(false);
static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// It is global because pipelines are compiled on other threads.
struct SpanNames;

impl Subscriber for SpanNames {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        LISTENING.load(SeqCst) && metadata.target().starts_with("command_graph")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        NAMES.lock().push(span.metadata().name());
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// How many `finalize`, `compile` and `submit` spans `work` opens.
fn count_spans(work: impl FnOnce() -> TestResult) -> TestResult<[usize; 3]> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        tracing::subscriber::set_global_default(SpanNames).expect("the only subscriber")
    });
    LISTENING.store(true, SeqCst);
    let result = work();
    LISTENING.store(false, SeqCst);
    let names = std::mem::take(&mut *NAMES.lock());
    result.map(|()| {
        ["finalize", "compile", "submit"]
            .map(|wanted| names.iter().filter(|&&name| name == wanted).count())
    })
}

#[test]
fn each_distinct_pipeline_is_compiled_once_and_replay_compiles_nothing() {
    on_every_device(|device| {
        // Text that no cache has seen.
        static SALT: AtomicU32 = AtomicU32::new(0);
        let shader = Shader::wgsl(&format!(
            "override STEP: i32; const SALT = {};
             @group(0) @binding(0) var<storage, read_write> y: array<i32>;
             @group(0) @binding(1) var<uniform> k: i32;
             @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{ y[id.x] += k * STEP; }}",
            SALT.fetch_add(1, SeqCst)
        ))?;
        let (buffers, k) = (zeros::<6>(device), Param::new(0));
        let mut graph = CommandGraph::new(device);
        for (y, step) in buffers.iter().zip([1, 2, 1, 2, 1, 2]) {
            graph.add(
                shader
                    .kernel("main")?
                    .range(1024, 64)
                    .constant("STEP", step)
                    .bind("y", y)
                    .param("k", &k),
            )?;
        }
        let finalize = || Ok(graph.finalize().map(drop)?);

        let [finalizes, compiles, submits] = count_spans(finalize)?;
        assert_eq!((finalizes, submits), (1, 0));
        assert!(
            compiles == 2 || (device.optimizes() && compiles == 1),
            "{compiles} pipelines for two kernels"
        );
        assert_eq!(count_spans(finalize)?, [1, 0, 0], "the pipelines were warm");

        let executable = graph.finalize()?;
        let replay = || {
            for value in 1..=3 {
                executable.set(&k, value)?;
                executable.submit().wait()?;
            }
            Ok(())
        };
        assert_eq!(count_spans(replay)?, [0, 0, 3]);
        assert_each(&buffers[5], |_| 12);
        Ok(())
    });
}
