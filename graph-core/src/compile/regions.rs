//! Divides tasks at host tasks and loops.
//!
//! Device tasks share a region when they wait for the same host tasks and loops. So a region is
//! held up, or skipped after a failure, exactly when its own tasks have to be.

use rustc_hash::FxHashMap;

use super::hazards::Dependencies;
use super::task::{Loop, Task, Work};
use crate::Result;
use crate::plan::HostStep;

/// The most host tasks and resent loops side by side in one graph.
pub const MAX_HOST_STEPS: usize = 10_000;
/// The most regions that those may divide it into. Ordering them takes a bit for each pair.
const MAX_REGIONS: usize = 4 * MAX_HOST_STEPS;

#[derive(Debug)]
pub(crate) struct Region {
    /// Earlier regions.
    pub after: Vec<usize>,
    pub content: Content,
}

#[derive(Debug)]
pub(crate) enum Content {
    /// Dispatches, transfers and joins only.
    Tasks(Vec<Task>),
    Host(HostStep),
    Loop {
        body: Vec<Region>,
        rounds: u64,
        live: Option<crate::buffer::View>,
        origin: u32,
    },
}

pub(super) fn divide(tasks: Vec<Task>) -> Result<Vec<Region>> {
    let stands_alone = |task: &Task| matches!(task.work, Work::Host(..) | Work::Loop(_));
    match tasks.iter().filter(|task| stands_alone(task)).count() {
        0 => return Ok(vec![Region { after: Vec::new(), content: Content::Tasks(tasks) }]),
        count if count > MAX_HOST_STEPS => refuse!(
            Limit,
            "the graph has {count} host tasks and long loops; the limit is {MAX_HOST_STEPS}"
        ),
        _ => {}
    }
    let dependencies = Dependencies::of(&tasks);
    let urgent = leads_to_host(&dependencies, &tasks);

    let mut builder = Builder::default();
    let mut region_of: Vec<usize> = Vec::with_capacity(urgent.len());
    // Each task's region, and its index there.
    let mut places: Vec<(usize, u32)> = Vec::with_capacity(tasks.len());
    let mut tasks = tasks.into_iter();
    for ((item, predecessors), urgent) in dependencies.vertices().zip(urgent) {
        if builder.regions.len() > MAX_REGIONS {
            refuse!(
                Limit,
                "host tasks and long loops divide the graph into over {MAX_REGIONS} parts; have \
                 more nodes wait for the same ones"
            );
        }
        let after = builder.frontier(predecessors.iter().map(|&p| region_of[p as usize]));
        let Some(mut task) = item.and_then(|_| tasks.next()) else {
            region_of.push(builder.device_region(after, urgent));
            continue;
        };
        let (region, index) = match task.work {
            Work::Host(step, _) => (builder.add(after, Content::Host(*step)), 0),
            Work::Loop(inner) => {
                let Loop { body, rounds, live } = *inner;
                let (body, origin) = (divide(body)?, task.origins[0]);
                (builder.add(after, Content::Loop { body, rounds, live, origin }), 0)
            }
            _ => {
                let region = builder.device_region(after, urgent);
                let near = task.after.iter().map(|&id| places[id as usize]);
                task.after = near.filter(|place| place.0 == region).map(|place| place.1).collect();
                (region, builder.append(region, task))
            }
        };
        region_of.push(region);
        places.push((region, index));
    }
    Ok(builder.regions)
}

/// Whether a host task waits for each vertex. Those go first, so that no other work delays it.
fn leads_to_host(dependencies: &Dependencies, tasks: &[Task]) -> Vec<bool> {
    let mut leads = vec![false; dependencies.vertices().len()];
    for (vertex, (item, predecessors)) in dependencies.vertices().enumerate().rev() {
        if leads[vertex] || item.is_some_and(|item| matches!(tasks[item].work, Work::Host(..))) {
            predecessors.iter().for_each(|&p| leads[p as usize] = true);
        }
    }
    leads
}

#[derive(Default)]
struct Builder {
    regions: Vec<Region>,
    /// For each region, a bit for every region that it waits for, directly or not.
    ancestors: Vec<Vec<u64>>,
    /// Device regions by what they follow and whether they are urgent.
    by_frontier: FxHashMap<(Vec<usize>, bool), usize>,
    urgency: FxHashMap<usize, bool>,
}

impl Builder {
    /// Those of `regions` that no other of them waits for.
    fn frontier(&self, regions: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut all: Vec<_> = regions.collect();
        all.sort_unstable_by(|a, b| b.cmp(a));
        all.dedup();
        let mut frontier: Vec<usize> = Vec::new();
        for region in all {
            let follows =
                |&later: &usize| self.ancestors[later][region / 64] >> (region % 64) & 1 == 1;
            if !frontier.iter().any(follows) {
                frontier.push(region);
            }
        }
        frontier
    }

    fn add(&mut self, after: Vec<usize>, content: Content) -> usize {
        let mut ancestors = vec![0; self.regions.len().div_ceil(64)];
        for &region in &after {
            ancestors.iter_mut().zip(&self.ancestors[region]).for_each(|(own, bits)| *own |= bits);
            ancestors[region / 64] |= 1 << (region % 64);
        }
        self.ancestors.push(ancestors);
        self.regions.push(Region { after, content });
        self.regions.len() - 1
    }

    fn device_region(&mut self, after: Vec<usize>, urgent: bool) -> usize {
        if let [only] = *after
            && self.urgency.get(&only) == Some(&urgent)
        {
            return only;
        }
        let key = (after, urgent);
        if let Some(&region) = self.by_frontier.get(&key) {
            return region;
        }
        let region = self.add(key.0.clone(), Content::Tasks(Vec::new()));
        self.by_frontier.insert(key, region);
        self.urgency.insert(region, urgent);
        region
    }

    fn append(&mut self, region: usize, task: Task) -> u32 {
        let Content::Tasks(tasks) = &mut self.regions[region].content else {
            unreachable!("`device_region` gives only regions of tasks");
        };
        tasks.push(task);
        tasks.len() as u32 - 1
    }
}

/// Visits every list of device tasks, those in loops too.
pub(crate) fn for_each_list(regions: &mut [Region], visit: &mut impl FnMut(&mut Vec<Task>)) {
    for region in regions {
        match &mut region.content {
            Content::Tasks(tasks) => visit(tasks),
            Content::Host(_) => {}
            Content::Loop { body, .. } => for_each_list(body, visit),
        }
    }
}
