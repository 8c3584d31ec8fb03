//! Strict mode: every conflict must lie on an explicit path.

use super::hazards::{Dependencies, Use};
use super::task::Task;
use crate::Result;
use crate::buffer::Home;
use crate::call::Access;
use crate::graph::Graph;

/// `nodes` holds each node's index and tasks, in the graph's sequence.
pub(super) fn check(graph: &Graph, nodes: &[(usize, &[Task])]) -> Result<()> {
    let mut uses = Vec::new();
    let mut place_of = vec![0; nodes.len()];
    for (place, &(index, tasks)) in nodes.iter().enumerate() {
        place_of[index] = place;
        uses.extend(accesses(tasks).into_iter().map(|a| Use::new(place, a.view.storage.id, a)));
    }
    let conflicts = Dependencies::new(nodes.len(), uses, |_| &[]);
    let count = conflicts.vertices().len();

    // The last vertex that conflicts with each, through joins or directly.
    let mut horizon: Vec<_> = (0..count).collect();
    for (vertex, (item, predecessors)) in conflicts.vertices().enumerate().rev() {
        let reach = if item.is_some() { vertex } else { horizon[vertex] };
        predecessors.iter().for_each(|&p| horizon[p as usize] = horizon[p as usize].max(reach));
    }

    // Sweeps forward from 64 nodes at a time. A vertex's `direct` mask says which of them it
    // passes a conflict with on, and its `ordered` mask which of them explicit paths lead from.
    for first in (0..nodes.len()).step_by(64) {
        let sources = first..nodes.len().min(first + 64);
        let start = conflicts.vertex_of(first);
        let end = sources.clone().map(|p| horizon[conflicts.vertex_of(p)]).max().unwrap_or(start);
        let mut masks: Vec<(u64, u64)> = Vec::with_capacity(end + 1 - start);
        for vertex in start..=end {
            let of = |vertex: usize| vertex.checked_sub(start).map_or((0, 0), |at| masks[at]);
            let (item, predecessors) = conflicts.vertex(vertex);
            let direct = predecessors.iter().fold(0, |mask, &p| mask | of(p as usize).0);
            let Some(place) = item else {
                masks.push((direct, 0));
                continue;
            };
            let before = graph.before(nodes[place].0);
            let ordered = before.fold(0, |mask, p| mask | of(conflicts.vertex_of(place_of[p])).1);
            if direct & !ordered != 0 {
                let earlier = first + (direct & !ordered).trailing_zeros() as usize;
                return Err(unordered(graph, nodes[earlier], nodes[place]));
            }
            let own = if sources.contains(&place) { 1 << (place - first) } else { 0 };
            masks.push((own, ordered | own));
        }
    }
    Ok(())
}

fn accesses(tasks: &[Task]) -> Vec<Access<'_>> {
    let mut all = Vec::new();
    tasks.iter().for_each(|task| task.for_each_access(&mut |access| all.push(access)));
    all.retain(|access| !matches!(access.view.storage.home, Home::Internal));
    all
}

fn unordered(graph: &Graph, earlier: (usize, &[Task]), later: (usize, &[Task])) -> crate::Error {
    let others = accesses(earlier.1);
    let shared = accesses(later.1).into_iter().find(|a| others.iter().any(|&b| a.conflicts(b)));
    let shared = shared.map(|access| access.view.to_string()).unwrap_or_default();
    let earlier = graph.name(earlier.0);
    error!(
        Unordered,
        "{} conflicts with {earlier} over {shared}, and no explicit path orders them; \
         add `after` or `make_edge`",
        graph.name(later.0)
    )
}
