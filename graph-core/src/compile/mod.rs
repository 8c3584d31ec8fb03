//! The compiler in `finalize`: graph → tasks → regions → (optimiser) → memory → plan.

mod expand;
pub(crate) mod hazards;
mod host_dependencies;
mod loop_cap;
pub(crate) mod memory;
mod memory_budget;
pub(crate) mod program;
pub(crate) mod regions;
mod schedule;
mod strict;
pub(crate) mod task;

pub use regions::MAX_HOST_STEPS;

use crate::graph::Graph;
use crate::plan::Plan;
use crate::target::Target;
use crate::{ErrorKind, Result};
use memory_budget::StorageAssignment;
use task::Task;

/// Plans `graph`. The same graph always gives the same plan.
pub fn plan(graph: &Graph, optimize: bool) -> Result<Plan> {
    match plan_within_memory_budget(graph, optimize) {
        // The optimiser can only estimate descriptors, since transients get their memory later.
        Err(error) if optimize && error.kind() == ErrorKind::Limit => plan(graph, false),
        result => result,
    }
}

/// Forced reuse of storage costs fusion and overlap, so it is kept for plans that need it.
fn plan_within_memory_budget(graph: &Graph, optimize: bool) -> Result<Plan> {
    let mut plan = Plan::default();
    let tasks = expand::expand(graph, &mut plan)?;
    let unconstrained = schedule_tasks(tasks, plan, &graph.target, optimize)?;
    let block_bytes: u64 = unconstrained.blocks.iter().sum();
    if block_bytes <= graph.target.transient_budget_bytes {
        return Ok(unconstrained);
    }
    let mut plan = Plan::default();
    let tasks = expand::expand(graph, &mut plan)?;
    let assignment = StorageAssignment::new(&tasks, graph.target.transient_budget_bytes);
    match (block_bytes > assignment.max_bytes()).then(|| assignment.apply(tasks)).flatten() {
        Some(tasks) => schedule_tasks(tasks, plan, &graph.target, optimize),
        None => Ok(unconstrained),
    }
}

fn schedule_tasks(
    tasks: Vec<Task>,
    mut plan: Plan,
    target: &Target,
    optimize: bool,
) -> Result<Plan> {
    let tasks = loop_cap::add_loop_cap_checks(tasks, &mut plan, target)?;
    let mut regions = regions::divide(tasks)?;
    if optimize {
        crate::optimize::optimize(&mut regions, target);
    }
    let placement = memory::Placement::new(&mut regions, target, &mut plan);
    schedule::schedule(regions, &placement, target, &mut plan)?;
    Ok(plan)
}
