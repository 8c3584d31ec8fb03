//! Detects kernels whose loops the driver ends early.
//!
//! Such a driver counts the iterations of all of a shader's loops together, and once they pass its
//! cap it leaves every loop after one iteration. So a shader that might pass the cap ends with a
//! short probe loop, and sets a status word if that is cut short. The run then fails, and so
//! does a host task that waits for the shader, before it sees any data.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;

use super::hazards::Dependencies;
use super::program::{Part, Program};
use super::task::{Task, Work, reorder};
use crate::Result;
use crate::buffer::{Value, View};
use crate::builtin::transfer;
use crate::optimize::analysis::Analyst;
use crate::plan::{Plan, Port, PortRole, Unfused};
use crate::target::Target;

/// Gives a status word to each dispatch that is not proven to stay under the target's cap, and adds
/// the tasks that zero and download those words.
pub(super) fn add_loop_cap_checks(
    mut tasks: Vec<Task>,
    plan: &mut Plan,
    target: &Target,
) -> Result<Vec<Task>> {
    let Some(cap) = target.loop_cap else { return Ok(tasks) };
    let (mut unproven, mut analyst) = (Vec::new(), Analyst::new(target));
    // For each task, the indices of its status words.
    let task_words = Vec::from_iter(tasks.iter_mut().map(|task| {
        let first_word = unproven.len() as u64;
        collect_unproven_dispatches(task, cap, &mut analyst, &mut unproven);
        first_word..unproven.len() as u64
    }));
    if unproven.is_empty() {
        return Ok(tasks);
    }
    let status = View::internal("loop cap status", unproven.len() as u64);
    let origins = Vec::from_iter(unproven.iter().map(|&(_, origin)| origin));
    for (index, (program, _)) in (0..).zip(unproven) {
        program.loop_cap_status = Some(Box::new(status.word(index)));
        program.unfused = Some(Unfused::LoopCap);
    }
    let mut create_download = |words: Range<u64>| {
        let origins: Arc<[u32]> = origins[words.start as usize..words.end as usize].into();
        let (view, origin) = (status.part(4 * words.start..4 * words.end), origins[0]);
        plan.ports.push(Port::for_view(&view, PortRole::LoopCapStatus { origins, cap }, origin));
        let port = plan.ports.len() - 1;
        (port, Task::new(Work::Download { port, view }))
    };

    // A new task goes just before the task of the index in its key.
    let mut sort_keys = Vec::from_iter((0..tasks.len()).map(|index| (index, 2)));
    for (host_index, words) in find_words_before_host_tasks(&tasks, &task_words) {
        for (port, download) in words.into_iter().map(&mut create_download) {
            let download_index = tasks.len() as u32;
            if let Task { work: Work::Host(step, _), after, .. } = &mut tasks[host_index] {
                step.status_ports.push(port);
                after.push(download_index);
            }
            tasks.push(download);
            sort_keys.push((host_index, 1));
        }
    }
    tasks.push(create_download(0..status.count()).1);
    sort_keys.push((usize::MAX, 0));
    for call in transfer::fill(&status, &Value::of(0u32), target)? {
        tasks.push(Task::new(Work::Dispatch(Program::new(call.into()))));
        sort_keys.push((0, 0));
    }
    Ok(reorder(tasks, |index| sort_keys[index]))
}

/// Adds each program with its origin.
fn collect_unproven_dispatches<'t>(
    Task { work, origins, .. }: &'t mut Task,
    cap: u32,
    analyst: &mut Analyst<'_>,
    unproven: &mut Vec<(&'t mut Program, u32)>,
) {
    match (work, origins.first()) {
        (Work::Loop(inner), _) => {
            inner
                .body
                .iter_mut()
                .for_each(|task| collect_unproven_dispatches(task, cap, analyst, unproven));
        }
        (Work::Dispatch(program), Some(&origin)) => {
            let [Part::Stage(stage)] = &*program.parts else { return };
            let iterations = analyst.get_max_counted_iterations(&stage.calls[0]);
            if iterations.is_none_or(|count| count >= cap.into()) {
                unproven.push((program, origin));
            }
        }
        _ => {}
    }
}

/// The index of each host task, with the words of the dispatches that it is the first to wait for.
fn find_words_before_host_tasks(
    tasks: &[Task],
    task_words: &[Range<u64>],
) -> Vec<(usize, RangeSet<u64>)> {
    let (mut by_vertex, mut by_host_task) = (Vec::<RangeSet<u64>>::new(), Vec::new());
    if !tasks.iter().any(|task| matches!(task.work, Work::Host(..))) {
        return by_host_task;
    }
    for (task, predecessors) in Dependencies::of(tasks).vertices() {
        let inherited = predecessors.iter().flat_map(|&vertex| by_vertex[vertex as usize].iter());
        let own = task.map(|index| &task_words[index]).filter(|words| !words.is_empty());
        let mut words = RangeSet::from_iter(inherited.chain(own).cloned());
        if let Some(index) = task.filter(|&index| matches!(tasks[index].work, Work::Host(..))) {
            by_host_task.push((index, std::mem::take(&mut words)));
        }
        by_vertex.push(words);
    }
    by_host_task
}
