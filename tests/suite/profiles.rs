//! Per-node times. The cases check what is counted and where it goes, and set no bound on speed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use command_graph::{
    Activity, CommandGraph, Download, Empty, ErrorKind, Executable, HostTask, If, Profile, Repeat,
    Subgraph, Update, Upload, While,
};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::control_flow::countdown;
use crate::harness::stand_in;
use crate::harness::{
    Config, TestResult, assert_each, assert_holds, graph_of, on_every_device, refused,
};
use crate::host_tasks::gated;
use crate::ops::{abc, add, add_param, append, assign, reverse, words, zeros};

/// Text that DOT, JSON, a terminal or a C string would each take for something else.
pub const AWKWARD: &str = "a \"b\" \\N\n<i>&amp;</i>\0{|}\u{1b}[0m é\\";

/// Profiles a run, and checks what holds for every profile.
fn profile(executable: &Executable) -> TestResult<Profile> {
    let start = Instant::now();
    let profile = executable.profile().wait()?;
    assert!(profile.gpu_time() <= profile.elapsed(), "{profile}");
    assert!(profile.critical_time() <= profile.elapsed(), "{profile}");
    assert!(profile.elapsed() <= start.elapsed(), "the run outlasted its call: {profile}");

    let mut free_at = std::collections::HashMap::new();
    let spans = spans(&profile)?;
    for span in &spans {
        let [start, length] = ["ts", "dur"].map(|key| span[key].as_f64().expect("a time"));
        let free = free_at.insert(span["tid"].as_u64(), start + length).unwrap_or(0.0);
        assert!(start >= free - 1e-4, "{span} overlaps the span before it, which ends at {free}");
    }
    assert_eq!(spans.len() as u64, profile.entries().iter().map(|entry| entry.count).sum::<u64>());
    Ok(profile)
}

fn spans(profile: &Profile) -> TestResult<Vec<Value>> {
    let trace: Value = serde_json::from_str(&profile.to_chrome_trace())?;
    let events = trace["traceEvents"].as_array().ok_or("the trace has no events")?;
    Ok(events.iter().filter(|event| event["ph"] == "X").cloned().collect())
}

#[test]
fn time_goes_to_the_node_that_took_it_on_every_replay() {
    on_every_device(|device| {
        let ([small], large) = (zeros(device), device.buffer::<i32>(1 << 23)?);
        let mut graph = CommandGraph::new(device);
        let [heavy, light] = [graph.add(add(&large, 1))?, graph.add(add(&small, 1))?];
        let idle = graph.add(Empty::new())?;
        let executable = graph.finalize()?;
        // Noise only adds time, so the least of several is what the node takes.
        let mut least = [Duration::MAX; 2];
        for _ in 0..6 {
            let profile = profile(&executable)?;
            let times = [profile.node(heavy)?, profile.node(light)?];
            assert!(times[0].gpu > Duration::ZERO, "{profile}");
            assert_eq!(times.map(|time| time.launches), [1, 1]);
            assert_eq!(profile.node(idle)?, Default::default());
            assert_eq!(profile.critical_time(), times[0].gpu.max(times[1].gpu));
            least = [0, 1].map(|node| least[node].min(times[node].gpu));
        }
        assert!(least[0] > least[1], "{least:?}");
        assert_each(&small, |_| 6);
        Ok(())
    });
}

#[test]
fn profiled_runs_take_effect_in_call_order_awaited_or_not() {
    on_every_device(|device| {
        let ([trace], digit) = (words(device, [0]), command_graph::Param::new(0u32));
        let gate = Arc::new(Semaphore::new(0));
        let mut graph = graph_of(device, [append(&trace, 0), add_param(&trace, &digit)])?;
        let executable = graph.finalize()?;
        // All that follows has to queue behind this run, where like calls are coalesced.
        graph.add(gated(&gate))?;
        let held = graph.finalize()?.submit();

        executable.set(&digit, 1)?;
        drop(executable.submit());
        let first = executable.profile();
        drop(executable.profile());
        drop(executable.submit());
        executable.set(&digit, 2)?;
        let second = executable.profile();
        let read = trace.read();
        gate.add_permits(1);
        held.wait()?;
        for profile in [second.wait()?, first.wait()?] {
            assert!(profile.entries().iter().all(|entry| entry.count == 1), "{profile}");
            assert_eq!(profile.node(graph.nodes()[0])?.launches, 1);
        }
        assert_eq!(read.wait()?, [11112]);
        Ok(())
    });
}

/// Enough elements that no kernel does their upload or download.
const BULK: usize = 1 << 18;

#[test]
fn a_run_with_uploads_is_timed_and_keeps_its_downloads() {
    on_every_device(|device| {
        let a = device.buffer::<i32>(BULK)?;
        let mut graph = CommandGraph::new(device);
        let upload = graph.add(Upload::new(&a))?;
        let step = graph.add(add(&a, 1))?;
        let download = graph.add(Download::new(&a))?;
        let executable = graph.finalize()?;
        refused(executable.profile().wait(), &["no data to upload"]);
        for value in 0..3 {
            let mut run = executable.run()?;
            run.upload(upload, &vec![value; BULK])?;
            let profile = run.profile().wait()?;
            assert!(profile.outcome().download::<i32>(download)? == vec![value + 1; BULK]);
            let path = profile.critical_path().map(|entry| (entry.nodes[0], entry.activity));
            let (transfer, dispatch) = (Activity::Transfer, Activity::Dispatch);
            assert_eq!(
                Vec::from_iter(path),
                [(upload, transfer), (step, dispatch), (download, transfer)]
            );
        }
        Ok(())
    });
}

#[test]
fn skipped_arms_and_disabled_nodes_leave_the_times_sane() {
    on_every_device(|device| {
        let ([a, b, c], [flag]) = (abc(device)?, words(device, [0]));
        let (then, otherwise) = (graph_of(device, [add(&a, 1)])?, graph_of(device, [add(&b, 1)])?);
        let mut graph = CommandGraph::new(device);
        let branch = graph.add(If::new(&flag, &then).otherwise(&otherwise))?;
        let last = graph.add(reverse(&c, &a))?;
        let executable = graph.finalize()?;
        for taken in [0, 1, 0, 0] {
            drop(flag.write(&[taken]));
            let profile = profile(&executable)?;
            let whole = profile.node(branch)?;
            assert!(whole.gpu > Duration::ZERO, "{profile}");
            for arm in [&then, &otherwise] {
                assert!(profile.node(arm.nodes()[0])?.gpu <= whole.gpu, "{profile}");
            }
        }
        assert_each(&a, |i| i + 2);
        assert_each(&b, |i| i + 13);
        executable.update(&Update::new().enable(last, false))?;
        assert_eq!(profile(&executable)?.node(last)?, Default::default());
        Ok(())
    });
}

#[test]
fn a_loop_counts_every_pass() {
    on_every_device(|device| {
        let [left, done] = words(device, [0, 0]);
        let body = countdown(device, &left, &done)?;
        let mut graph = graph_of(device, [assign(&left, 300)])?;
        let node = graph.add(While::new(&left, 1_000_000, &body))?;
        let executable = graph.finalize()?;
        for _ in 0..2 {
            let profile = profile(&executable)?;
            assert_eq!(profile.outcome().passes(node)?.count, 300);
            let (whole, inner) = (profile.node(node)?, profile.node(body.nodes()[0])?);
            assert!(Duration::ZERO < inner.gpu && inner.gpu <= whole.gpu, "{profile}");
            assert!(device.optimizes() || (300..1000).contains(&inner.launches), "{profile}");
        }
        assert_holds(&done, &[600]);
        Ok(())
    });
}

/// Longer than one set of wgpu's queries, and than the times that may be unread at once.
#[test]
fn a_long_repeat_is_timed_in_full() {
    on_every_device(|device| {
        for count in [2100, 10_000] {
            let [done] = words(device, [0]);
            let body = graph_of(device, [add(&done, 1)])?;
            let mut graph = CommandGraph::new(device);
            graph.add(Repeat::new(count, &body))?;
            let profile = profile(&graph.finalize()?)?;
            let launches = profile.node(body.nodes()[0])?.launches;
            assert!(launches == u64::from(count) || device.optimizes(), "{profile}");
            assert!(profile.entries().len() <= 2, "passes are not summed up: {profile}");
            assert_holds(&done, &[count]);
        }
        Ok(())
    });
}

#[test]
fn host_tasks_lie_between_the_work_around_them() {
    const NAP: Duration = Duration::from_millis(20);
    on_every_device(|device| {
        let a = device.buffer::<i32>(BULK)?;
        let mut graph = graph_of(device, [add(&a, 1).label("before")])?;
        let nap = |_| {
            std::thread::sleep(NAP);
            Ok(())
        };
        let task = graph.add(HostTask::blocking(a.writing(), nap).label("nap"))?;
        graph.add(add(&a, 1).label("after"))?;
        let profile = profile(&graph.finalize()?)?;
        let time = profile.node(task)?;
        assert!(time.host >= NAP && time.critical >= NAP && time.launches == 2, "{profile}");
        let order = spans(&profile)?.into_iter().map(|span| span["cat"].clone());
        assert_eq!(Vec::from_iter(order), ["dispatch", "transfer", "host", "transfer", "dispatch"]);

        graph.add(HostTask::blocking((), |()| Err("no luck".into())))?;
        refused(graph.finalize()?.profile().wait(), &["no luck"]);
        Ok(())
    });
}

#[test]
fn nodes_that_share_a_dispatch_are_said_to() {
    on_every_device(|device| {
        // Does what the optimiser does to origins, whatever it would decide here.
        let merging = Config::of(device).builder().optimize(false).plan_hook(|plan| {
            plan.segments[0].ops[0].origins.extend((plan.origins.len() == 4).then_some(2));
        });
        let device = &merging.build_blocking()?;
        let mut inner = graph_of(device, [add(&device.buffer::<i32>(1 << 20)?, 1)])?;
        inner.add(Empty::new().label("passenger"))?;
        let mut graph = CommandGraph::new(device);
        let outer = graph.add(Subgraph::new(&inner))?;
        graph.add(Empty::new())?;

        let profile = profile(&graph.finalize()?)?;
        assert_eq!(profile.entries()[0].nodes, inner.nodes());
        assert!(profile.to_string().contains("`passenger` (2 nodes share this dispatch)"));
        for node in inner.nodes() {
            let time = profile.node(node)?;
            assert_eq!([time.gpu, time.shared], [profile.gpu_time(); 2]);
        }
        let time = profile.node(outer)?;
        assert_eq!([time.gpu, time.shared], [profile.gpu_time(), Duration::ZERO]);
        Ok(())
    });
}

#[test]
fn node_ids_of_either_graph_work_after_an_update_and_others_are_refused() {
    on_every_device(|device| {
        let [a] = zeros(device);
        let [first, second, other] = [1, 2, 3].map(|k| graph_of(device, [add(&a, k)]));
        let (first, second) = (first?, second?);
        let executable = first.finalize()?;
        executable.update_from(&second)?;
        let profile = profile(&executable)?;
        assert_eq!(profile.node(first.nodes()[0])?.launches, 1);
        assert_eq!(profile.node(first.nodes()[0])?, profile.node(second.nodes()[0])?);
        refused(profile.node(other?.nodes()[0]), &["node 0", "not a node of this run"]);
        Ok(())
    });
}

#[test]
fn an_empty_graph_has_an_empty_profile() {
    on_every_device(|device| {
        let profile = profile(&CommandGraph::new(device).finalize()?)?;
        assert!(profile.entries().is_empty() && profile.elapsed().is_zero(), "{profile}");
        assert!(profile.to_string().contains("critical path: 0.0ns"), "{profile}");
        Ok(())
    });
}

/// In a debug build, or under `scripts/test`, the label also goes to the driver.
#[test]
fn a_label_stays_text_in_the_table_and_the_trace() {
    on_every_device(|device| {
        let [a] = zeros(device);
        let profile = profile(&graph_of(device, [add(&a, 1).label(AWKWARD)])?.finalize()?)?;
        let name = format!("node 0 `{}`", AWKWARD.escape_debug());
        assert_eq!(spans(&profile)?[0]["name"], name);
        let table = profile.to_string();
        assert_eq!(table.lines().filter(|line| line.ends_with(&name)).count(), 2, "{table}");
        assert!(!table.contains(['\0', '\u{1b}']));
        Ok(())
    });
}

#[test]
fn a_device_with_no_timestamps_refuses_and_runs_nothing() {
    on_every_device(|device| {
        assert!(device.can_profile());
        let device = &stand_in::open(device, |info| info.tick = None)?.0;
        assert!(!device.can_profile());
        let [a] = zeros(device);
        let executable = graph_of(device, [add(&a, 1)])?.finalize()?;
        let error = refused(executable.profile().wait(), &[device.name(), "no timestamp queries"]);
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        executable.submit().wait()?;
        assert_each(&a, |_| 1);
        Ok(())
    });
}
