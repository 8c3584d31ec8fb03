//! Joins each task to the dispatch that it would otherwise have to wait for.
//!
//! A task that waits for clusters of level n, and for nothing later, would start level n + 1. If
//! it can join all of those clusters it stays in level n. That can close no cycle, since all else
//! that it waits for is in earlier levels.

use smallvec::SmallVec;

use super::cluster::Cluster;
use super::cost;
use super::level::{Item, Level};
use super::member::Member;
use crate::call::volume;
use crate::compile::hazards::Dependencies;
use crate::compile::program::Mapping;
use crate::compile::task::{Task, Work};
use crate::plan::Unfused;
use crate::target::Target;

/// The most clusters that one task can draw together.
const MAX_UNITED: usize = 8;
/// The most members that are admitted afresh, to a cluster of another form or to a neighbour.
const MAX_RESEATED: usize = 32;

/// The latest level among a vertex's predecessors, plus one, and the items of that level.
#[derive(Clone, Default)]
struct Frontier {
    end: usize,
    items: SmallVec<usize, 2>,
    /// Whether there were too many to list. Those that are listed may since have become fewer.
    is_crowded: bool,
}

impl Frontier {
    fn of(item: usize, end: usize) -> Self {
        Self { end, items: [item].into_iter().collect(), is_crowded: false }
    }
}

struct Fuser<'t> {
    target: &'t Target,
    items: Vec<Entry>,
}

enum Entry {
    Placed {
        level: usize,
        item: Item,
    },
    /// It became part of the item of this index.
    Joined(usize),
}

pub(super) fn fuse(tasks: &[Task], members: &[Option<Member>], target: &Target) -> Vec<Level> {
    let mut fuser = Fuser { target, items: Vec::new() };
    let mut frontiers: Vec<Frontier> = Vec::new();
    for (task, predecessors) in Dependencies::of(tasks).vertices() {
        let after = fuser.latest(predecessors.iter().map(|&p| &frontiers[p as usize]));
        frontiers.push(match task.filter(|&task| !matches!(tasks[task].work, Work::Join)) {
            Some(task) => fuser.place(task, members[task].as_ref(), after),
            None => after,
        });
    }
    let mut levels: Vec<Level> = Vec::new();
    for entry in fuser.items {
        if let Entry::Placed { level, item } = entry {
            levels.resize_with(levels.len().max(level + 1), Vec::new);
            levels[level].push(item);
        }
    }
    levels
}

impl Fuser<'_> {
    fn latest<'f>(&self, before: impl Iterator<Item = &'f Frontier> + Clone) -> Frontier {
        let end = before.clone().map(|frontier| frontier.end).max().unwrap_or(0);
        let mut latest = before.filter(|frontier| frontier.end == end);
        let mut items = SmallVec::new();
        for item in latest.clone().flat_map(|frontier| &frontier.items) {
            let item = self.find(*item);
            if !items.contains(&item) {
                items.push(item);
            }
            if items.len() > MAX_UNITED {
                break;
            }
        }
        let is_crowded = items.len() > MAX_UNITED || latest.any(|frontier| frontier.is_crowded);
        Frontier { end, items, is_crowded }
    }

    fn find(&self, mut item: usize) -> usize {
        while let Entry::Joined(host) = self.items[item] {
            item = host;
        }
        item
    }

    fn cluster(&self, item: usize) -> Option<&Cluster> {
        match &self.items[item] {
            Entry::Placed { item: Item::Cluster(cluster), .. } => Some(cluster),
            _ => None,
        }
    }

    fn place(&mut self, task: usize, member: Option<&Member>, after: Frontier) -> Frontier {
        let item = match member {
            None => Item::Task(task),
            Some(member) if after.items.is_empty() => {
                Item::Cluster(Cluster::alone(member.clone(), None))
            }
            Some(member) if after.is_crowded => {
                Item::Cluster(Cluster::alone(member.clone(), Some(Unfused::TooLarge)))
            }
            Some(member) => match self.join(member, &after.items) {
                Ok(host) => return Frontier::of(host, after.end),
                Err(why) => Item::Cluster(Cluster::alone(member.clone(), why)),
            },
        };
        self.items.push(Entry::Placed { level: after.end, item });
        Frontier::of(self.items.len() - 1, after.end + 1)
    }

    /// Makes one cluster of `items` and `member`, and returns its index.
    fn join(&mut self, member: &Member, items: &[usize]) -> Result<usize, Option<Unfused>> {
        let seats = |&item: &usize| self.cluster(item).map(|cluster| (cluster.seats.len(), item));
        let sizes: SmallVec<_, MAX_UNITED> =
            items.iter().map(seats).collect::<Option<_>>().ok_or(None)?;
        let total: usize = sizes.iter().map(|(seats, _)| seats).sum();
        let (largest, host) = sizes.into_iter().max().ok_or(None)?;
        if total - largest > MAX_RESEATED {
            return Err(Some(Unfused::TooLarge));
        }
        let guests =
            items.iter().filter(|&&item| item != host).filter_map(|&item| self.cluster(item));
        let guests: Vec<Member> = guests.flat_map(Cluster::members).cloned().collect();

        let target = self.target;
        let Entry::Placed { item: Item::Cluster(cluster), .. } = &mut self.items[host] else {
            return Err(None);
        };
        let joined = match cluster.spread_mapping(member) {
            _ if member.groups().is_none() => Err(Unfused::Indirect),
            Some(mapping) if guests.is_empty() => cluster.admit(member, mapping, target),
            _ => cluster.admit_all(guests.iter().chain([member]), Cluster::spread_mapping, target),
        };
        if let Err(why) = joined {
            let earlier = || cluster.members().chain(&guests);
            let is_alike = cluster.group == member.call.kernel.group && guests.is_empty();
            let adopted = || (!is_alike).then(|| adopt(earlier(), member, target)).flatten();
            // Another form of launch makes no room.
            let rebuilt = (total <= MAX_RESEATED && why != Unfused::TooLarge)
                .then(|| adopted().or_else(|| fold(earlier(), member, target)))
                .flatten();
            cluster.unfused = std::mem::replace(cluster, rebuilt.ok_or(Some(why))?).unfused;
        }
        for &guest in items.iter().filter(|&&item| item != host) {
            self.items[guest] = Entry::Joined(host);
        }
        Ok(host)
    }
}

/// A cluster in the form of `last`'s launch, which the `earlier` members take on.
fn adopt<'m>(
    earlier: impl Iterator<Item = &'m Member>,
    last: &'m Member,
    target: &Target,
) -> Option<Cluster> {
    let mut cluster = Cluster::empty(last.call.kernel.group, last.call.groups()?);
    cluster.admit_all(earlier.chain([last]), Cluster::spread_mapping, target).ok()?;
    Some(cluster)
}

/// A cluster in which every group of `last` first does the work of the `earlier` members for
/// itself. Each of those must be one group's work.
fn fold<'m>(
    earlier: impl Iterator<Item = &'m Member> + Clone,
    last: &'m Member,
    target: &Target,
) -> Option<Cluster> {
    let (group, groups) = (last.call.kernel.group, last.call.groups()?);
    let fits = |member: &Member| {
        member.call.groups() == Some([1; 3]) && volume(member.call.kernel.group) <= volume(group)
    };
    let lost = earlier.clone().map(|member| cost::repeating(member, cost::lanes(last), target));
    let pays = lost.fold(0, u64::saturating_add) < target.costs.dispatch_ns / 2;
    let can_fold = |member: &Member| {
        fits(member)
            && if groups == [1; 3] { member.can_run_abreast() } else { member.can_be_repeated() }
    };
    if !pays || !earlier.clone().all(can_fold) {
        return None;
    }
    let mut cluster = Cluster::empty(group, groups);
    cluster.admit_all(earlier, |_, _| Some(Mapping::Serial { abreast: 1 }), target).ok()?;
    cluster.admit(last, Mapping::Direct, target).ok()?;
    Some(cluster)
}
