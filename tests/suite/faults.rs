//! Out-of-memory and device loss, injected at each call of the back end.

use command_graph::{
    Buffer, CommandGraph, Device, Download, ErrorKind, Param, Result, Update, Upload, While,
};

use crate::harness::stand_in::{self, Call, Controls, Fault};
use crate::harness::{TestResult, assert_each, graph_of, on_every_device, refused};
use crate::host_tasks::host_add;
use crate::ops::{LEN, add, add_param, zeros};

const CALLS: [Call; 6] =
    [Call::Allocate, Call::Compile, Call::Encode, Call::Submit, Call::Wait, Call::Map];

/// Makes every kind of call, and awaits few of them. If it succeeds, every result was right.
fn everything(device: &Device) -> Result<()> {
    let (x, left) = (device.buffer::<i32>(64)?, device.buffer_from(&[0u32])?);
    let (step, mut body) = (Param::new(1), CommandGraph::new(device));
    body.add(add(&left, u32::MAX))?;
    body.add(add(&x, 100))?;
    let mut graph = CommandGraph::new(device);
    graph.add(Upload::new(&left).data(&[3u32]))?;
    let stepper = graph.add(add_param(&x, &step))?;
    graph.add(host_add(&x, 10))?;
    let looped = graph.add(While::new(&left, 1000, &body))?;
    let download = graph.add(Download::new(&x))?;
    let executable = graph.finalize()?;

    drop(x.write(&[5; 64]));
    let first = executable.submit();
    executable.set(&step, 2)?;
    let second = executable.profile();
    // Every run is awaited even if this fails, so that none is left to meet the next fault.
    let updated = executable.update(&Update::new().enable(stepper, false));
    let (third, read) = (executable.submit(), x.read());
    let (first, second, third, read) = (first.wait(), second.wait(), third.wait(), read.wait());
    updated?;
    let (first, _, third, read) = (first?, second?, third?, read?);
    assert_eq!(first.download::<i32>(download)?, [316; 64]);
    assert_eq!(third.passes(looped)?.count, 3);
    assert_eq!(read, [938; 64]);
    Ok(())
}

/// Runs [`everything`] with `fault` set, and says whether that struck.
fn suffer(device: &Device, controls: &Controls, fault: Fault) -> bool {
    controls.dials().fault = Some(fault);
    let result = everything(device);
    let has_struck = controls.dials().fault.take().is_none();
    match result {
        Err(error) => assert!(
            error.kind() == fault.kind && error.to_string().contains("injected"),
            "{fault:?} gave {error:?}"
        ),
        // Waiting is tried again, and the last rounds of a loop that has ended are not missed.
        Ok(()) => assert!(!has_struck || fault.call == Call::Wait, "{fault:?} went unnoticed"),
    }
    has_struck
}

#[test]
fn out_of_memory_at_any_call_is_reported_and_leaves_the_device_usable() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        // Compiling comes first, while the device's cache is empty.
        for call in [Call::Compile].into_iter().chain(CALLS) {
            let fault = |skip| Fault { call, skip, kind: ErrorKind::OutOfMemory };
            let struck = (0..).take_while(|&skip| suffer(&device, &controls, fault(skip)));
            assert!(struck.count() > 0 || call == Call::Compile, "{call:?} was never made");
            everything(&device)?;
        }
        drop(device);
        controls.assert_all_freed();
        Ok(())
    });
}

#[test]
fn device_loss_at_any_call_ends_every_future_and_leaks_nothing() {
    on_every_device(|like| {
        // Each loss takes a new device, so by default only some places are tried.
        let stride = if std::env::var_os("COMMAND_GRAPH_EVERY_FAULT").is_some() { 1 } else { 5 };
        for call in CALLS {
            for skip in (0..).step_by(stride) {
                let (device, controls) = stand_in::open(like, |_| ())?;
                let fault = Fault { call, skip, kind: ErrorKind::DeviceLost };
                if !suffer(&device, &controls, fault) {
                    assert!(skip > 0, "{call:?} was never made");
                    break;
                }
                assert_eq!(refused(everything(&device), &[]).kind(), ErrorKind::DeviceLost);
                drop(device);
                controls.assert_all_freed();
            }
        }
        Ok(())
    });
}

/// Fills every slot, so that later calls have to wait until `holds` is cleared.
pub fn jam(device: &Device, controls: &Controls) -> TestResult {
    let filler = device.buffer::<u32>(1)?;
    controls.dials().holds = true;
    (0..70).for_each(|_| drop(filler.write(&[0])));
    Ok(())
}

/// Frees the slots, and fails the submit that follows the `skip` after the jam's own.
fn release(controls: &Controls, skip: usize) {
    let mut dials = controls.dials();
    dials.holds = false;
    dials.fault = Some(Fault { call: Call::Submit, skip, kind: ErrorKind::OutOfMemory });
}

#[test]
fn of_coalesced_submits_just_those_that_did_not_run_fail() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        let [x] = zeros(&device);
        let executable = graph_of(&device, [add(&x, 1)])?.finalize()?;
        executable.submit().wait()?;
        jam(&device, &controls)?;
        let runs = Vec::from_iter((0..400).map(|_| executable.submit()));
        release(&controls, 10);
        let ran = runs.into_iter().rev().filter_map(|run| run.wait().ok()).count() as i32;
        assert!(0 < ran && ran < 400, "{ran} ran");
        assert_each(&x, |_| 1 + ran);
        Ok(())
    });
}

#[test]
fn a_queued_call_that_fails_is_reported_by_the_first_read_of_its_buffer() {
    type Attempt = fn(&Device) -> Result<Buffer<i32>>;
    let attempts: [Attempt; 3] = [
        |device| device.buffer(LEN).inspect(|x| drop(x.write(&[1; LEN]))),
        |device| device.buffer_from(&[1; LEN]),
        |device| device.buffer(LEN).and_then(|x| device.queue().add(add(&x, 1)).map(|_| x)),
    ];
    on_every_device(move |like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        for attempt in attempts {
            jam(&device, &controls)?;
            let buffers: Vec<_> = (0..40).map(|_| attempt(&device)).collect::<Result<_>>()?;
            release(&controls, 25);
            let errors = Vec::from_iter(buffers.iter().filter_map(|x| x.read().wait().err()));
            let [error] = <[_; 1]>::try_from(errors).expect("one buffer is affected");
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            assert!(error.call_took_effect() && error.to_string().contains("injected"), "{error}");
            buffers.iter().try_for_each(|buffer| buffer.read().wait().map(drop))?;
        }
        Ok(())
    });
}

#[test]
fn a_buffer_that_could_not_be_zeroed_is_not_handed_out() {
    on_every_device(|like| {
        let (device, controls) = stand_in::open(like, |_| ())?;
        release(&controls, 0);
        refused(device.buffer::<u32>(64), &["injected"]);
        Ok(())
    });
}
