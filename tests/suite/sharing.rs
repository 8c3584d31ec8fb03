//! Graphs on the user's own wgpu device, and on several devices at once.

use std::sync::{Arc, mpsc};

use command_graph::wgpu::util::{BufferInitDescriptor, DeviceExt};
use command_graph::wgpu::{self, BufferUsages};
use command_graph::{Backend, BufferCopy, Shader, Upload, While};
use command_graph::{CommandGraph, Device, Download, ErrorKind, HostTask, Param, Repeat};
use tokio::sync::Semaphore;

use crate::faults::jam;
use crate::harness::stand_in;
use crate::harness::{Config, PATIENCE, RUNTIME, TestResult, assert_holds, graph_of, launch};
use crate::harness::{on_every_device, refused, run};
use crate::host_tasks::gated;
use crate::ops::{add, add_param, times};
use crate::user::{ALL_USAGES, User, on_shared_devices};

#[test]
fn work_on_one_buffer_interleaves_with_no_waits() {
    on_shared_devices(|user, device| {
        let theirs = user.buffer(256, ALL_USAGES);
        let data = device.import_buffer::<u32>(&theirs)?;
        let amount = Param::new(0u32);
        let graph = graph_of(device, [times(&data, 2), add_param(&data, &amount)])?.finalize()?;
        let mut snapshots = Vec::new();
        for round in 0..150u32 {
            user.queue.write_buffer(&theirs, 0, bytemuck::cast_slice(&[round; 64]));
            graph.set(&amount, round)?;
            drop(graph.submit());
            snapshots.push(user.snapshot(theirs.slice(..)));
        }
        for (round, snapshot) in (0..).zip(&snapshots) {
            assert_eq!(user.words(snapshot)?, [3 * round; 64]);
        }
        Ok(())
    });
}

#[test]
fn their_next_submit_sees_runs_that_would_have_waited_for_a_slot() {
    on_shared_devices(|user, device| {
        let shared = device.shared_buffer::<u32>(64, BufferUsages::VERTEX)?;
        let private = device.buffer::<u32>(64)?;
        let mut counting = graph_of(device, [add(&private, 1)])?;
        // A download keeps each run to a submit of its own.
        counting.add(Download::new(&private))?;
        let mut publishing = CommandGraph::new(device);
        publishing.add(BufferCopy::new(&private, &shared))?;
        let (counting, publishing) = (counting.finalize()?, publishing.finalize()?);

        drop((counting.submit_n(1200), publishing.submit()));
        assert_eq!(user.words(&user.snapshot(shared.as_wgpu()?))?, [1200; 64]);

        let mut repeated = CommandGraph::new(device);
        repeated.add(Repeat::new(9000, &graph_of(device, [add(&shared, 1)])?))?;
        drop(repeated.finalize()?.submit());
        assert_eq!(user.words(&user.snapshot(shared.slice(8..10)?.as_wgpu()?))?, [10_200; 2]);
        Ok(())
    });
}

#[test]
fn a_host_task_blocks_no_call_and_shows_after_await() {
    on_shared_devices(|user, device| {
        let data = device.shared_buffer::<u32>(64, BufferUsages::empty())?;
        let other = device.shared_buffer::<u32>(64, BufferUsages::empty())?;
        let gate = Arc::new(Semaphore::new(0));
        let mut held = CommandGraph::new(device);
        let opened = held.add(gated(&gate))?;
        held.add(add(&data, 1).after(opened))?;
        let flag = device.buffer_from(&[1u32])?;
        held.add(While::new(&flag, 100, &graph_of(device, [add(&data, 1)])?))?;
        let plain = graph_of(device, [times(&data, 2)])?.finalize()?;

        let (first, behind) = (held.finalize()?.submit(), plain.submit());
        drop(graph_of(device, [add(&other, 7)])?.finalize()?.submit());
        assert_eq!(user.words(&user.snapshot(other.as_wgpu()?))?, [7; 64]);
        gate.add_permits(1);
        first.wait()?;
        drop((behind, plain.submit()));
        assert_eq!(user.words(&user.snapshot(data.as_wgpu()?))?, [404; 64]);
        Ok(())
    });
}

#[test]
fn a_later_pass_sees_every_iteration_of_a_while_with_no_wait() {
    on_shared_devices(|user, device| {
        let data = device.shared_buffer::<u32>(64, BufferUsages::empty())?;
        let remaining = device.buffer_from(&[300u32])?;
        let body = graph_of(device, [add(&data, 1), add(&remaining, u32::MAX)])?;
        let mut graph = CommandGraph::new(device);
        graph.add(While::new(&remaining, 1_000_000, &body))?;
        drop(graph.finalize()?.submit());
        assert_eq!(user.words(&user.snapshot(data.as_wgpu()?))?, [300; 64]);
        Ok(())
    });
}

#[test]
fn lazy_zeroing_and_pending_data_are_respected() {
    on_shared_devices(|user, device| {
        let untouched = user.buffer(256, ALL_USAGES);
        let contents = bytemuck::cast_slice(&[5u32; 64]);
        let descriptor = BufferInitDescriptor { label: None, contents, usage: ALL_USAGES };
        let filled = user.device.create_buffer_init(&descriptor);
        for (buffer, expected) in [(untouched, 1), (filled, 6)] {
            launch(device, add(&device.import_buffer::<u32>(&buffer)?, 1), 1)?;
            assert_eq!(user.words(&user.snapshot(buffer.slice(..)))?, [expected; 64]);
        }
        Ok(())
    });
}

#[test]
fn transfers_work_with_or_without_copy_usages() {
    on_shared_devices(|user, device| {
        for usage in [BufferUsages::STORAGE, ALL_USAGES] {
            let data = device.import_buffer::<u32>(&user.buffer(12, usage))?;
            let mut graph = CommandGraph::new(device);
            graph.add(Upload::new(&data).data(&[1u32, 2, 3]))?;
            graph.add(HostTask::blocking(data.writing(), |mut values| {
                values.reverse();
                Ok(())
            }))?;
            run(&graph, 2)?;
            data.cast::<u8>()?.slice(5..6)?.write(&[1]).wait()?;
            assert_holds(&data, &[3, 258, 1]);
        }
        let data = device.shared_buffer::<u32>(3, BufferUsages::empty())?;
        drop(data.write(&[4, 5, 6]));
        assert_eq!(user.words(&user.snapshot(data.as_wgpu()?))?, [4, 5, 6]);
        Ok(())
    });
}

#[test]
fn profiles_work_if_their_device_has_timestamps() {
    on_shared_devices(|user, device| {
        let data = device.shared_buffer::<u32>(64, BufferUsages::empty())?;
        let profile = graph_of(device, [add(&data, 1)])?.finalize()?.profile();
        if !user.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            refused(profile.wait(), &["TIMESTAMP_QUERY"]);
            return Ok(());
        }
        assert_eq!(user.words(&user.snapshot(data.as_wgpu()?))?, [1; 64]);
        assert_eq!(profile.wait()?.entries().len(), 1);
        Ok(())
    });
}

#[test]
fn two_imports_of_one_buffer_conflict() {
    on_shared_devices(|_, device| {
        let first = device.shared_buffer::<u32>(64, BufferUsages::empty())?;
        let second = device.import_buffer::<u32>(first.as_wgpu()?.buffer())?;
        let mut strict = CommandGraph::strict(device);
        strict.add(add(&first, 1))?;
        strict.add(times(&second, 3))?;
        assert_eq!(refused(strict.finalize(), &[]).kind(), ErrorKind::Unordered);
        run(&graph_of(device, [add(&first, 1), times(&second, 3)])?, 2)?;
        assert_holds(&first, &[12; 64]);
        Ok(())
    });
}

#[test]
fn threads_of_theirs_and_ours_submit_at_once() {
    on_shared_devices(|user, device| {
        let work = || -> TestResult {
            let data = device.shared_buffer::<u32>(64, BufferUsages::empty())?;
            let graph = graph_of(device, [add(&data, 1)])?.finalize()?;
            for count in 1..=25 {
                drop(graph.submit());
                assert_eq!(user.words(&user.snapshot(data.as_wgpu()?))?, [count; 64]);
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = [(); 4].map(|()| scope.spawn(work));
            threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
        })
    });
}

#[test]
fn a_kernel_may_use_every_binding_of_a_device_without_immediates() {
    on_shared_devices(|_, device| {
        let declare = |i| format!("@group(0) @binding({i}) var<storage> v{i}: array<u32>;");
        let shader = Shader::wgsl(&format!(
            "{} @group(0) @binding(0) var<storage, read_write> out: array<u32>;
             @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {{
                 out[id.x] = v1[0] + v2[0] + v3[0] + v4[0] + v5[0] + v6[0] + v7[id.x];
             }}",
            String::from_iter((1..8).map(declare))
        ))?;
        let out = device.buffer::<u32>(4)?;
        let mut kernel = shader.kernel("main")?.over(3).bind("out", &out);
        for i in 1..8u32 {
            kernel = kernel.bind(&format!("v{i}"), &device.buffer_from(&[i, 10, 20, 30])?);
        }
        launch(device, kernel, 1)?;
        assert_holds(&out, &[28, 31, 41, 0]);
        Ok(())
    });
}

#[test]
fn unusable_buffers_are_errors_that_never_reach_their_handler() {
    on_every_device(|own| {
        let (user, stranger) = (User::open(false), User::open(false));
        let (device, their_errors) = (user.share(own)?, user.listen_for_errors());
        let import = |buffer: &wgpu::Buffer| device.import_buffer::<u32>(buffer);
        let foreign = refused(import(&stranger.buffer(16, ALL_USAGES)), &["another device"]);
        assert_eq!(foreign.kind(), ErrorKind::Foreign);
        refused(Device::from_wgpu(&user.device, &stranger.queue), &["queue"]);
        refused(import(&user.buffer(16, BufferUsages::UNIFORM)), &["STORAGE"]);
        refused(import(&user.buffer(6, ALL_USAGES)), &["6 bytes"]);
        refused(device.import_buffer::<[u32; 3]>(&user.buffer(16, ALL_USAGES)), &["16 bytes"]);
        refused(device.shared_buffer::<u32>(4, BufferUsages::MAP_READ), &["MAP"]);
        refused(own.import_buffer::<u32>(&user.buffer(16, ALL_USAGES)), &["from_wgpu"]);
        refused(device.buffer::<u32>(4)?.as_wgpu(), &["shared_buffer"]);

        let shader = Shader::wgsl(
            "@group(0) @binding(0) var<storage, read_write> v: vec3u;
             @compute @workgroup_size(1) fn main() { v.x = 1u; }",
        )?;
        let unpadded =
            shader.kernel("main")?.over(1).bind("v", &import(&user.buffer(12, ALL_USAGES))?);
        refused(CommandGraph::new(&device).add(unpadded), &["16 bytes"]);

        let theirs = user.buffer(256, ALL_USAGES);
        let data = import(&theirs)?;
        let graph = graph_of(&device, [add(&data, 1)])?;
        let executable = graph.finalize()?;
        let in_flight = executable.submit_n(10);
        theirs.destroy();
        in_flight.wait()?;
        refused(executable.submit().wait(), &["destroyed"]);
        refused(graph.finalize(), &["destroyed"]);
        refused(data.read().wait(), &["destroyed"]);
        refused(import(&theirs), &["destroyed"]);

        assert_holds(&device.buffer_from(&[1u32])?, &[1]);
        assert_eq!(Vec::from_iter(their_errors.try_iter()), [""; 0]);
        user.buffer(16, BufferUsages::empty());
        assert_eq!(their_errors.try_iter().count(), 1, "their handler is still theirs");
        Ok(())
    });
}

#[test]
fn a_lost_device_fails_our_runs_and_calls_their_callback() {
    on_every_device(|own| {
        let user = User::open(true);
        let (sender, lost) = mpsc::channel();
        user.device.set_device_lost_callback(move |reason, _| _ = sender.send(reason));
        let device = user.share(own)?;
        let graph = graph_of(&device, [add(&device.buffer::<u32>(64)?, 1)])?.finalize()?;
        drop(graph.submit_n(10));
        user.device.destroy();
        assert_eq!(refused(graph.submit().wait(), &[]).kind(), ErrorKind::DeviceLost);
        user.device.poll(wgpu::PollType::wait_indefinitely())?;
        assert_eq!(lost.recv_timeout(PATIENCE)?, wgpu::DeviceLostReason::Destroyed);
        Ok(())
    });
}

#[test]
fn a_call_from_their_callback_is_refused_and_not_deadlocked() {
    on_every_device(|own| {
        let user = User::open(true);
        let device = user.share(own)?;
        let graph = graph_of(&device, [add(&device.buffer::<u32>(64)?, 1)])?.finalize()?;
        graph.submit().wait()?;
        let (sender, answer) = mpsc::channel();
        let inner = graph.clone();
        // The user never polls, so it is one of our submits or polls that runs the callback.
        let copy = user.buffer(16, BufferUsages::MAP_READ);
        let call = move |_| _ = sender.send((inner.plan().dispatches(), inner.submit().wait()));
        copy.map_async(wgpu::MapMode::Read, .., call);
        graph.submit().wait()?;
        let (dispatches, submitted) = answer.recv_timeout(PATIENCE)?;
        assert_eq!(dispatches, 1, "what queues nothing is answered");
        assert_eq!(refused(submitted, &["callback"]).kind(), ErrorKind::Deadlock);
        Ok(())
    });
}

#[test]
fn a_callback_of_theirs_that_panics_in_our_submit_fails_that_run_alone() {
    on_every_device(|own| {
        let user = User::open(true);
        let device = user.share(own)?;
        let data = device.buffer::<u32>(64)?;
        let graph = graph_of(&device, [add(&data, 1)])?.finalize()?;
        graph.submit().wait()?;
        // Nothing is in flight, so nothing polls before the next submit.
        let copy = user.buffer(16, BufferUsages::MAP_READ);
        copy.map_async(wgpu::MapMode::Read, .., |_| panic!("on purpose"));
        refused(graph.submit().wait(), &["callback", "on purpose"]);
        graph.submit().wait()?;
        assert_holds(&data, &[3; 64]);
        Ok(())
    });
}

#[test]
fn a_callback_of_theirs_that_panics_in_our_poll_harms_no_run() {
    on_every_device(|own| {
        let user = User::open(true);
        let (device, controls) = stand_in::share(own, &user)?;
        let data = device.buffer::<u32>(64)?;
        let mut graph = graph_of(&device, [add(&data, 1)])?;
        let download = graph.add(Download::new(&data))?;
        let executable = graph.finalize()?;
        let set_trap = || {
            let copy = user.buffer(16, BufferUsages::MAP_READ);
            copy.map_async(wgpu::MapMode::Read, .., |_| panic!("on purpose"));
        };
        // This springs in the poll that sees the run end, unless the device's thread is first.
        for count in 1..=4 {
            controls.dials().holds = true;
            let run = executable.submit();
            set_trap();
            controls.dials().holds = false;
            assert_eq!(run.wait()?.download::<u32>(download)?, [count; 64]);
        }
        // And this in the poll that maps a download.
        if device.backend() == Backend::Wgpu {
            let run = executable.submit();
            assert_holds(&data, &[5; 64]);
            set_trap();
            assert_eq!(run.wait()?.download::<u32>(download)?, [5; 64]);
        }
        Ok(())
    });
}

#[test]
fn a_submit_that_blocks_holds_up_no_other_run() {
    on_every_device(|own| {
        let (device, controls) = stand_in::share(own, &User::open(true))?;
        let (mut long, mut other) = (CommandGraph::new(&device), CommandGraph::new(&device));
        long.add(Download::new(&device.shared_buffer::<u32>(1, BufferUsages::empty())?))?;
        // The long submit finds room for the task, and can itself return only once that has run.
        let freeing = controls.clone();
        other.add(HostTask::blocking((), move |()| {
            freeing.dials().holds = false;
            Ok(())
        }))?;
        jam(&device, &controls)?;
        let other = other.finalize()?.submit();
        long.finalize()?.submit_n(1030).wait()?;
        assert!(other.wait().is_ok());
        Ok(())
    });
}

#[test]
fn one_runtime_drives_an_executable_on_every_adapter() {
    on_every_device(|own| {
        RUNTIME.block_on(async {
            let mut adapters = Device::adapters().await?;
            assert_eq!(adapters[0].get_info().name, own.name(), "the fastest comes first");
            adapters.retain(|adapter| {
                own.backend() == Backend::Wgpu
                    || adapter.get_info().backend == wgpu::Backend::Vulkan
            });
            let mut runs = Vec::new();
            // Twice over, so that a machine with one adapter has two devices too.
            for (amount, adapter) in (1u32..).zip(adapters.iter().chain(&adapters)) {
                let device = Config::of(own).builder().adapter(adapter).build().await?;
                assert_eq!(device.name(), adapter.get_info().name);
                let data = device.buffer::<u32>(64)?;
                refused(CommandGraph::new(own).add(add(&data, 1)), &["another device"]);
                let run = graph_of(&device, [add(&data, amount)])?.finalize()?.submit_n(10);
                runs.push((amount, data, tokio::spawn(run)));
            }
            for (amount, data, run) in runs {
                run.await??;
                assert_eq!(data.read().await?, [10 * amount; 64]);
            }
            Ok(())
        })
    });
}
