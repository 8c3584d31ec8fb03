//! How the work in a plan is called, in terms of the users' nodes.

use smallvec::SmallVec;

use crate::graph::NodeId;
use crate::plan::{Op, Plan};

/// A node, then the subgraphs, branches and loops that it lies in, from the innermost.
pub type Path = SmallVec<NodeId, 2>;

/// The most nodes that one line names.
pub(super) const NAMED: usize = 4;

impl Plan {
    /// The distinct paths among `origins`, each with one origin that has it. The passes of an
    /// unrolled loop have the same paths.
    pub fn paths(&self, origins: &[u32]) -> Vec<(Path, u32)> {
        let path = |origin| self.lineage(origin).map(|origin| origin.node).collect();
        let mut paths: Vec<(Path, u32)> = origins.iter().map(|&at| (path(at), at)).collect();
        paths.sort_unstable();
        paths.dedup_by(|a, b| a.0 == b.0);
        paths.sort_unstable_by_key(|&(_, origin)| origin);
        paths
    }

    /// One short line that names the nodes that `op` stands for.
    pub fn describe(&self, op: &Op) -> String {
        self.describe_up_to(NAMED, op)
    }

    pub(super) fn describe_up_to(&self, most: usize, op: &Op) -> String {
        let own = || match op.work.dispatches().first() {
            Some(dispatch) => format!("the library's `{}`", self.shapes[dispatch.shape].name()),
            None => "the library's transfer".to_owned(),
        };
        self.names_up_to(most, &op.origins).unwrap_or_else(own)
    }

    /// `None` if there are none.
    pub(super) fn names_up_to(&self, most: usize, origins: &[u32]) -> Option<String> {
        let paths = self.paths(origins);
        let mut names: Vec<_> = paths.iter().take(most).map(|&(_, at)| self.name(at)).collect();
        names.extend((paths.len() > most).then(|| format!("{} more", paths.len() - most)));
        (!names.is_empty()).then(|| names.join(" + "))
    }
}
