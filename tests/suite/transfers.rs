//! Upload and download nodes.

use command_graph::{CommandGraph, Device, Download, Executable, NodeId, Update, Upload};

use crate::harness::{TestResult, assert_holds, on_every_device, refused_at};
use crate::ops::{LEN, add, times, zeros};

/// A frame goes in, is doubled and incremented, and comes out.
fn frame_graph(device: &Device) -> TestResult<(Executable, NodeId, NodeId)> {
    let [x] = zeros(device);
    let mut graph = CommandGraph::new(device);
    let upload = graph.add(Upload::new(&x).label("frame in"))?;
    graph.add(times(&x, 2))?;
    graph.add(add(&x, 1))?;
    let download = graph.add(Download::new(&x).label("frame out"))?;
    Ok((graph.finalize()?, upload, download))
}

#[test]
fn each_run_in_flight_keeps_its_own_frame() {
    on_every_device(|device| {
        let (executable, upload, download) = frame_graph(device)?;
        let mut runs = Vec::new();
        for frame in 0..150 {
            let mut run = executable.run()?;
            if frame % 2 == 0 {
                run.upload(upload, &[frame; LEN])?;
            } else {
                run.upload_mut::<i32>(upload)?.fill(frame);
            }
            runs.push(run.submit());
        }
        // All outcomes are held at once, so none may borrow memory that a later run needs.
        let outcomes = runs.into_iter().map(|run| run.wait()).collect::<Result<Vec<_>, _>>()?;
        for (frame, outcome) in (0..).zip(&outcomes) {
            assert_eq!(outcome.download::<i32>(download)?, [2 * frame + 1; LEN]);
        }
        Ok(())
    });
}

#[test]
fn a_node_of_the_wrong_kind_is_named_by_its_label() {
    on_every_device(|device| {
        let (executable, upload, download) = frame_graph(device)?;
        let mut run = executable.run()?;
        refused_at(run.upload(download, &[0; LEN]), "frame out", &["not an enabled upload"]);
        run.upload(upload, &[0; LEN])?;
        let outcome = run.submit().wait()?;
        refused_at(outcome.download::<i32>(upload), "frame in", &["not a download"]);
        refused_at(outcome.passes(download), "frame out", &["not a `while`"]);

        executable.update(&Update::new().enable(upload, false).enable(download, false))?;
        refused_at(executable.run()?.upload(upload, &[0; LEN]), "frame in", &[]);
        refused_at(executable.submit().wait()?.download::<i32>(download), "frame out", &[]);
        Ok(())
    });
}

#[test]
fn a_run_that_supplies_nothing_uploads_the_recorded_data() {
    on_every_device(|device| {
        let bytes = device.buffer_from(&[9u8; 8])?;
        let mut graph = CommandGraph::new(device);
        let upload = graph.add(Upload::new(&bytes.slice(1..4)?).data(&[1u8, 2, 3]))?;
        let download = graph.add(Download::new(&bytes.slice(2..7)?))?;
        let executable = graph.finalize()?;
        assert_holds(&bytes, &[9; 8]);

        let mut run = executable.run()?;
        run.upload(upload, &[4u8, 5, 6])?;
        assert_eq!(run.submit().wait()?.download::<u8>(download)?, [5, 6, 9, 9, 9]);
        assert_eq!(executable.submit().wait()?.download::<u8>(download)?, [2, 3, 9, 9, 9]);
        assert_holds(&bytes, &[9, 1, 2, 3, 9, 9, 9, 9]);
        Ok(())
    });
}

#[test]
fn given_data_outlasts_updates_that_keep_its_size() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let filling = |len| {
            let mut graph = CommandGraph::new(device);
            graph.add(Upload::new(&x.slice(..len)?).data(&vec![-1; len]).label("frame in"))?;
            TestResult::Ok(graph)
        };
        let first = filling(LEN)?;
        let (executable, upload) = (first.finalize()?, first.nodes()[0]);
        for (value, len) in [(1, LEN), (2, LEN), (3, LEN / 2)] {
            let mut run = executable.run()?;
            run.upload(upload, &[value; LEN])?;
            executable.update_from(&filling(len)?)?;
            match len {
                LEN => drop(run.submit().wait()?),
                _ => drop(refused_at(run.submit().wait(), "frame in", &["an update changed"])),
            }
            assert_holds(&x, &[value.min(2); LEN]);
        }
        Ok(())
    });
}

#[test]
fn a_download_shows_its_place_in_the_run() {
    on_every_device(|device| {
        let [x] = zeros(device);
        let mut graph = CommandGraph::new(device);
        let before = graph.add(Download::new(&x))?;
        graph.add(add(&x, 1))?;
        let after = graph.add(Download::new(&x))?;
        let outcome = graph.finalize()?.submit_n(4).wait()?;
        assert_eq!(outcome.download::<i32>(before)?, [3; LEN]);
        assert_eq!(outcome.download::<i32>(after)?, [4; LEN]);
        Ok(())
    });
}

#[test]
fn misused_transfers_name_the_node_and_later_runs_complete() {
    on_every_device(|device| {
        let (executable, upload, download) = frame_graph(device)?;
        refused_at(executable.submit().wait(), "frame in", &[]);

        let mut run = executable.run()?;
        refused_at(run.upload(upload, &[1; 3]), "frame in", &["3", "1024"]);
        refused_at(run.upload(upload, &[1f32; LEN]), "frame in", &["f32", "i32"]);
        refused_at(run.upload(download, &[1; LEN]), "node 3", &[]);
        run.upload(upload, &[1; LEN])?;

        let outcome = run.submit().wait()?;
        refused_at(outcome.download::<f32>(download), "frame out", &["f32", "i32"]);
        refused_at(outcome.download::<i32>(upload), "node 0", &[]);
        refused_at(outcome.passes(download), "node 3", &[]);
        assert_eq!(outcome.download::<i32>(download)?, [3; LEN]);
        Ok(())
    });
}
