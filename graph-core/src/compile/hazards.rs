//! Works out what must wait for what.
//!
//! Each buffer gets a segment tree over the ends of the ranges that touch it, and long lists of
//! predecessors are bundled into joins. So n readers after n writers cost n edges, not n².

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::task::{Task, Work};
use crate::buffer::Storage;
use crate::call::Access;

/// Lists longer than this are bundled.
const LOOSE_EDGES: usize = 2;

/// A graph whose vertices are the items, and joins between them. Edges lead from earlier vertices
/// to later ones, and a path through joins alone links two items only if they are to be ordered.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dependencies {
    vertices: Vec<Vertex>,
    edges: Vec<u32>,
    vertex_of: Vec<u32>,
}

#[derive(Clone, Debug)]
struct Vertex {
    item: Option<u32>,
    predecessors: Range<u32>,
}

/// An access, by the memory that it falls in.
pub(crate) struct Use {
    pub item: u32,
    pub memory: u64,
    pub bytes: Range<u64>,
    pub writes: bool,
}

impl Use {
    pub fn new(item: usize, memory: u64, access: Access<'_>) -> Self {
        Self { item: item as u32, memory, bytes: access.view.bytes(), writes: access.writes }
    }
}

impl Dependencies {
    /// Orders `tasks` by their conflicts and their explicit edges.
    pub fn of(tasks: &[Task]) -> Self {
        Self::in_memory(tasks, |storage| storage.id)
    }

    /// The same, where buffers for which `memory` gives one number are the same bytes.
    pub fn in_memory(tasks: &[Task], memory: impl Fn(&Storage) -> u64) -> Self {
        let mut uses = Vec::with_capacity(tasks.len() * 2);
        for (index, task) in tasks.iter().enumerate() {
            task.for_each_access(&mut |a| uses.push(Use::new(index, memory(&a.view.storage), a)));
        }
        Self::new(tasks.len(), uses, |index| &tasks[index].after)
    }

    /// `uses` are in the order of their items.
    pub fn new<'a>(count: usize, mut uses: Vec<Use>, after: impl Fn(usize) -> &'a [u32]) -> Self {
        uses.retain(|access| !access.bytes.is_empty());
        let mut trees = Trees::new(&mut uses);
        let mut graph = Self::default();
        let mut rest = uses.as_slice();
        let mut found = Vec::new();
        for item in 0..count {
            let own = rest.iter().take_while(|access| access.item as usize == item).count();
            let own = rest.split_off(..own).unwrap_or_default();
            found.extend(after(item).iter().map(|&id| graph.vertex_of[id as usize]));
            for access in own {
                trees.visit(access, &mut |cell, covered| {
                    let below = covered.then_some(&mut cell.below);
                    for lists in below.into_iter().chain([&mut cell.whole]) {
                        graph.collect(&mut lists.writers, &mut found);
                        if access.writes {
                            graph.collect(&mut lists.readers, &mut found);
                        }
                    }
                });
            }
            found.sort_unstable();
            found.dedup();
            let vertex = graph.push(Some(item as u32), found.drain(..));
            graph.vertex_of.push(vertex);
            for access in own {
                trees.visit(access, &mut |cell, covered| cell.record(vertex, access, covered));
            }
        }
        graph
    }

    fn push(&mut self, item: Option<u32>, predecessors: impl Iterator<Item = u32>) -> u32 {
        let start = self.edges.len() as u32;
        self.edges.extend(predecessors);
        self.vertices.push(Vertex { item, predecessors: start..self.edges.len() as u32 });
        self.vertices.len() as u32 - 1
    }

    fn collect(&mut self, list: &mut List, found: &mut Vec<u32>) {
        if list.len() > LOOSE_EDGES {
            let join = self.push(None, list.drain(..));
            list.push(join);
        }
        found.extend_from_slice(list);
    }

    /// Each vertex in order: its item, unless it is a join, and its predecessors.
    pub fn vertices(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Option<usize>, &[u32])> + ExactSizeIterator {
        (0..self.vertices.len()).map(|vertex| self.vertex(vertex))
    }

    pub fn vertex(&self, vertex: usize) -> (Option<usize>, &[u32]) {
        let Vertex { item, predecessors: Range { start, end } } = self.vertices[vertex];
        (item.map(|item| item as usize), &self.edges[start as usize..end as usize])
    }

    pub fn vertex_of(&self, item: usize) -> usize {
        self.vertex_of[item] as usize
    }

    /// The earliest level of each task. Tasks that are `free` hold up no successor.
    pub fn levels_with(&self, tasks: &[Task], free: impl Fn(&Task) -> bool) -> Vec<u32> {
        let mut levels = Vec::with_capacity(tasks.len());
        let mut ends = Vec::with_capacity(self.vertices.len());
        for (item, predecessors) in self.vertices() {
            let level = predecessors.iter().map(|&p| ends[p as usize]).max().unwrap_or(0);
            let takes_time = |task: &Task| !matches!(task.work, Work::Join) && !free(task);
            ends.push(level + u32::from(item.is_some_and(|item| takes_time(&tasks[item]))));
            levels.extend(item.map(|_| level));
        }
        levels
    }

    /// The earliest level of each task, which makes for the fewest barriers.
    pub fn levels(&self, tasks: &[Task]) -> Vec<u32> {
        self.levels_with(tasks, |_| false)
    }
}

type List = SmallVec<u32, 4>;

#[derive(Clone, Default)]
struct Lists {
    writers: List,
    readers: List,
}

/// A node of a segment tree: the vertices that touch all of its range, and those that touch part.
#[derive(Clone, Default)]
struct Cell {
    whole: Lists,
    below: Lists,
}

impl Cell {
    fn record(&mut self, vertex: u32, access: &Use, covered: bool) {
        if covered && access.writes {
            // Whatever comes later waits for this write, which waits for all of these.
            *self = Self::default();
        }
        let lists = if covered { &mut self.whole } else { &mut self.below };
        let list = if access.writes { &mut lists.writers } else { &mut lists.readers };
        if list.last() != Some(&vertex) {
            list.push(vertex);
        }
    }
}

struct Trees {
    /// For each memory: the sorted ends of its ranges, and the index of its root.
    trees: Vec<(SmallVec<u64, 2>, usize)>,
    cells: Vec<Cell>,
}

impl Trees {
    /// Renumbers each use's memory to its tree.
    fn new(uses: &mut [Use]) -> Self {
        let mut numbers = FxHashMap::default();
        let mut trees: Vec<(SmallVec<_, 2>, usize)> = Vec::new();
        for Use { memory, bytes, .. } in uses {
            *memory = *numbers.entry(*memory).or_insert_with(|| {
                trees.push(Default::default());
                trees.len() as u64 - 1
            });
            let ends = &mut trees[*memory as usize].0;
            if !ends.ends_with(&[bytes.start, bytes.end]) {
                ends.extend([bytes.start, bytes.end]);
            }
        }
        let mut cells = 0;
        for (ends, root) in &mut trees {
            ends.sort_unstable();
            ends.dedup();
            *root = cells;
            cells += 2 * (ends.len() - 1) - 1;
        }
        Self { trees, cells: vec![Cell::default(); cells] }
    }

    /// Visits the cells that `access` overlaps, down to the highest that it covers.
    fn visit(&mut self, access: &Use, visit: &mut impl FnMut(&mut Cell, bool)) {
        fn descend(
            cells: &mut [Cell],
            ends: &[u64],
            bytes: &Range<u64>,
            visit: &mut impl FnMut(&mut Cell, bool),
        ) {
            let (start, end) = (ends[0], ends[ends.len() - 1]);
            if bytes.end <= start || end <= bytes.start {
                return;
            }
            let covered = bytes.start <= start && end <= bytes.end;
            visit(&mut cells[0], covered);
            if !covered {
                let middle = (ends.len() - 1) / 2;
                descend(&mut cells[1..], &ends[..=middle], bytes, visit);
                descend(&mut cells[2 * middle..], &ends[middle..], bytes, visit);
            }
        }
        let (ends, root) = &self.trees[access.memory as usize];
        descend(&mut self.cells[*root..], ends, &access.bytes, visit);
    }
}
