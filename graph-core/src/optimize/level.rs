//! The form in which the passes after fusion see a list of tasks.

use super::cluster::Cluster;
use super::member::Member;
use crate::compile::task::Task;

/// What runs in one dispatch or transfer.
#[derive(Debug)]
pub(super) enum Item {
    Cluster(Cluster),
    /// A task, by its index, that stays as it is.
    Task(usize),
    /// A task that a pass has made.
    Ready(Box<Task>),
}

/// Items that are independent of each other, and come after those of the level before.
pub(super) type Level = Vec<Item>;

/// Gives `None` for each item that is no cluster.
pub(super) fn clusters(level: &Level) -> impl Iterator<Item = Option<&Cluster>> + Clone {
    level.iter().map(|item| if let Item::Cluster(cluster) = item { Some(cluster) } else { None })
}

pub(super) fn members(levels: &[Level]) -> impl Iterator<Item = &Member> + Clone {
    levels.iter().flat_map(clusters).flatten().flat_map(Cluster::members)
}
