//! The chain of dependent work that takes longest.

use smallvec::SmallVec;

use super::Order;
use crate::plan::{Action, Plan, StepWork};

/// A piece of a plan that takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Op { segment: usize, op: usize },
    Host { step: usize },
}

/// The critical path in order, given the total `time` of each place over all its rounds.
///
/// A step waits for the whole of each step that it follows, and a loop for its whole body.
pub fn critical_path(plan: &Plan, time: impl Fn(Place) -> u64) -> Vec<Place> {
    // For each step: when it ends, the step before it on the path, and its own part of the path.
    let mut steps: Vec<(u64, Option<usize>, Vec<Place>)> = Vec::with_capacity(plan.steps.len());
    for (index, step) in plan.steps.iter().enumerate() {
        let mut own = Vec::new();
        match &step.work {
            StepWork::Host(_) => own.push(Place::Host { step: index }),
            StepWork::Device(actions) => follow(plan, actions, &time, &mut own),
        }
        let previous = step.after.iter().copied().max_by_key(|&before| steps[before].0);
        let start = previous.map_or(0, |before| steps[before].0);
        steps.push((start + own.iter().copied().map(&time).sum::<u64>(), previous, own));
    }
    let last = (0..steps.len()).max_by_key(|&step| steps[step].0);
    let backwards: Vec<_> = std::iter::successors(last, |&step| steps[step].1).collect();
    backwards.into_iter().rev().flat_map(|step| steps[step].2.iter().copied()).collect()
}

fn follow(plan: &Plan, actions: &[Action], time: &impl Fn(Place) -> u64, path: &mut Vec<Place>) {
    for action in actions {
        match action {
            Action::Loop(inner) => follow(plan, &inner.body, time, path),
            Action::Segment(segment) => {
                let starts_here = plan.orders.binary_search_by_key(segment, |o| o.segments.start);
                if let Ok(order) = starts_here {
                    path.extend(longest(plan, &plan.orders[order], time));
                }
            }
        }
    }
}

fn longest(plan: &Plan, order: &Order, time: &impl Fn(Place) -> u64) -> Vec<Place> {
    // A loop's body may be repeated within its segment, so one vertex may lie in several places.
    let mut places = vec![SmallVec::<Place, 1>::new(); order.dependencies.vertices().len()];
    for (segment, op, found) in order.ops(plan) {
        places[found.vertex as usize].push(Place::Op { segment, op });
    }
    let weights: Vec<_> =
        places.iter().map(|all| all.iter().copied().map(time).reduce(|a, b| a + b)).collect();
    let chains = order.chains(|vertex| weights[vertex]);
    let last = (0..chains.len()).max_by_key(|&vertex| chains[vertex].weight);
    let backwards: Vec<_> = std::iter::successors(last, |&at| chains[at].previous).collect();
    backwards.into_iter().rev().flat_map(|vertex| places[vertex].iter().copied()).collect()
}
