//! How the groups of one level lie on those of a relay, and whether that pays.

use crate::builtin::meeting::MAX_GROUPS;
use crate::call::volume;
use crate::compile::program::Mapping;
use crate::optimize::analysis::Varies;
use crate::optimize::cluster::{Cluster, Seat};
use crate::optimize::member::Member;
use crate::optimize::{collapse, cost};
use crate::target::Target;

/// In a larger group than this a lane has few registers, which only a light kernel can do with.
const ROOMY_LANES: u32 = 512;
const LIGHT_PRIVATE_BYTES: u64 = 64;
const LIGHT_EXPRESSIONS: usize = 500;

/// The most groups that a relay may have on this device, if it can have any.
pub(in crate::optimize) fn most_groups(target: &Target) -> Option<u32> {
    let groups = target.meetings.filter(|_| target.loop_cap.is_none())?.groups;
    Some(groups.min(MAX_GROUPS).min(target.limits.groups[0])).filter(|&groups| groups > 1)
}

/// The sizes of group to try for a relay of `clusters`, from the smallest.
pub(super) fn widths<'c>(
    clusters: impl Iterator<Item = &'c Cluster>,
    target: &Target,
) -> impl Iterator<Item = u32> {
    let (most, mut all) = (collapse::group_size(target), Vec::new());
    for cluster in clusters {
        let doubles = std::iter::successors(Some(lanes_of(cluster)), |lanes| Some(lanes * 2));
        for lanes in doubles.take_while(|&lanes| lanes <= most) {
            if let Err(at) = all.binary_search(&lanes) {
                all.insert(at, lanes);
            }
        }
    }
    all.into_iter()
}

fn lanes_of(cluster: &Cluster) -> u32 {
    volume(cluster.group) as u32
}

fn groups_of(cluster: &Cluster) -> u64 {
    cluster.groups.map_or(u64::MAX, volume)
}

#[derive(Clone, Copy, Debug)]
pub(in crate::optimize) struct Seating {
    /// The size of the relay's groups.
    lanes: u32,
    /// How many of the level's groups each core would have in a dispatch of their own.
    crowd: u32,
    /// How many turns the relay's groups need to run them all.
    pub rounds: u64,
}

impl Seating {
    /// `None` if the level cannot run in groups of `lanes`, or would be no faster for it.
    pub fn of<'c>(
        level: impl Iterator<Item = Option<&'c Cluster>> + Clone,
        lanes: u32,
        target: &Target,
    ) -> Option<Self> {
        let (hosts, clusters) = (u64::from(most_groups(target)?), level.clone().flatten());
        let groups = level.map(|c| c.map_or(u64::MAX, groups_of)).fold(0, u64::saturating_add);
        let crowd = u32::try_from(groups.div_ceil(hosts)).ok()?.checked_next_power_of_two()?;
        let mut seating = Self { lanes, crowd, rounds: 1 };
        clusters.clone().all(|cluster| seating.can_host(cluster)).then_some(())?;
        let taken = clusters.clone().map(|c| groups_of(c).div_ceil(seating.abreast(c).into()));
        seating.rounds = taken.sum::<u64>().div_ceil(hosts);
        (seating.rounds <= 1 || seating.turns_pay(clusters, target)).then_some(seating)
    }

    /// How many of a cluster's groups run at once in one of the relay's.
    pub fn abreast(&self, cluster: &Cluster) -> u32 {
        // They share their barriers, so none may skip a kernel that has one, or loop more often.
        let keeps_step = |Seat { member, mapping, .. }: &Seat| {
            let kernel = &member.call.kernel;
            member.can_run_abreast()
                && match mapping {
                    Mapping::Strided => !kernel.has_barrier && kernel.locals.is_empty(),
                    Mapping::Serial { .. } => true,
                    _ => !kernel.has_barrier || member.groups() == cluster.groups,
                }
        };
        let most =
            u64::from(self.crowd.min(self.lanes / lanes_of(cluster))).min(groups_of(cluster));
        if most > 1 && cluster.seats.iter().all(keeps_step) { most as u32 } else { 1 }
    }

    fn can_host(&self, cluster: &Cluster) -> bool {
        let is_cramped = self.lanes > lanes_of(cluster).max(ROOMY_LANES);
        let is_filled = self.abreast(cluster) * lanes_of(cluster) == self.lanes;
        let can_take_part = |member: &Member| {
            let (kernel, summary) = (&member.call.kernel, &member.summary);
            let is_light =
                kernel.private_bytes <= LIGHT_PRIVATE_BYTES && kernel.size <= LIGHT_EXPRESSIONS;
            member.suits_memory_model()
                && (is_light || !is_cramped)
                // Spare lanes skip a kernel, so they would miss its barriers.
                && (is_filled || !kernel.has_barrier)
                && summary.barrier_control <= Varies::ByGroup
                && !summary.uses_subgroups
                && !member.may_wait()
        };
        lanes_of(cluster) <= self.lanes && cluster.members().all(can_take_part)
    }

    /// Taking turns could cost a kernel of unknown length any amount of time.
    fn turns_pay<'c>(
        &self,
        clusters: impl Iterator<Item = &'c Cluster> + Clone,
        target: &Target,
    ) -> bool {
        let hosted =
            clusters.clone().map(|c| cost::hosted(c.members(), self.abreast(c), target)).max();
        let spread = clusters.clone().map(|c| cost::spread(c.members(), target)).max();
        clusters.flat_map(Cluster::members).all(Member::is_bounded)
            && hosted.unwrap_or(0).saturating_mul(self.rounds)
                < spread.unwrap_or(0).saturating_add(cost::estimate_relay_gain(target))
    }
}
