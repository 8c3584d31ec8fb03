//! Collects what the validation layer and the plan checker have to say.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use command_graph::plan::Plan;
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::checker;

#[derive(Debug, Default)]
pub struct Testimony {
    pub layer_messages: Vec<String>,
    pub plan_faults: Vec<String>,
    has_false_sharing: bool,
}

impl Testimony {
    /// All that should fail a test. The layer judges by descriptor windows, so where the checker
    /// found those to overlap harmlessly, what it says of hazards around a dispatch proves nothing.
    pub fn complaints(mut self) -> Vec<String> {
        if self.has_false_sharing {
            self.layer_messages.retain(|message| {
                !(message.contains("SYNC-HAZARD") && message.contains("vkCmdDispatch"))
            });
        }
        [self.plan_faults, self.layer_messages].concat()
    }
}

static TESTIMONY: Mutex<Option<Testimony>> = Mutex::new(None);
static PLANS_SEEN: AtomicUsize = AtomicUsize::new(0);
static LAYER_LOADED: AtomicBool = AtomicBool::new(false);
static DROP_BARRIER: AtomicBool = AtomicBool::new(false);

/// Everything since the last call.
pub fn take() -> Testimony {
    TESTIMONY.lock().take().unwrap_or_default()
}

pub fn plans_seen() -> usize {
    PLANS_SEEN.load(SeqCst)
}

pub fn layer_is_loaded() -> bool {
    LAYER_LOADED.load(SeqCst)
}

/// The next plan to be built loses its first barrier before anyone else sees it.
pub fn sabotage_next_plan() {
    DROP_BARRIER.store(true, SeqCst);
}

pub fn see_plan(plan: &mut Plan) {
    if DROP_BARRIER.swap(false, SeqCst) {
        let mut ops = plan.segments.iter_mut().flat_map(|segment| &mut segment.ops);
        ops.find(|op| op.barrier_before).expect("a barrier to drop").barrier_before = false;
    }
    let verdict = checker::check(plan);
    let mut testimony = TESTIMONY.lock();
    let testimony = testimony.get_or_insert_default();
    testimony.plan_faults.extend(verdict.faults);
    testimony.has_false_sharing |= verdict.has_false_sharing;
    PLANS_SEEN.fetch_add(1, SeqCst);
}

/// wgpu passes messages on to `log` if its instance has the debug flag, which is the default in a
/// debug build and otherwise takes `WGPU_DEBUG=1`. It asks for no more than the log's level at the
/// time, and the loader's list of layers comes at `Debug`.
pub fn listen() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&Messenger).expect("the only logger");
        log::set_max_level(LevelFilter::Debug);
    });
}

struct Messenger;

impl Log for Messenger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "wgpu_hal::vulkan::instance"
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        // It opens with the message's types. The loader's own remarks are of type GENERAL alone.
        let message = record.args().to_string();
        let types = message.split(" [").next().unwrap_or_default();
        // Opening any device on NVIDIA's driver draws this, about a function that we never ask for.
        let is_about_video = message.contains("WARNING-vkGetDeviceProcAddr-device")
            && message.contains("vkGetPhysicalDeviceVideo");
        if record.level() <= Level::Warn
            && !is_about_video
            && matches!(types, "VALIDATION" | "PERFORMANCE" | "VALIDATION | PERFORMANCE")
        {
            TESTIMONY.lock().get_or_insert_default().layer_messages.push(message);
        } else if message.contains("Inserted device layer")
            && message.contains("VK_LAYER_KHRONOS_validation")
        {
            LAYER_LOADED.store(true, SeqCst);
        }
    }

    fn flush(&self) {}
}
