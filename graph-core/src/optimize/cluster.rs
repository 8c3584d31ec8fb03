//! Calls that share a dispatch, and the rules by which another may join them.
//!
//! Inside a dispatch the only order is that of one lane's own program, and of a barrier within
//! one group. So a call may join if each of its conflicts with the others stays in a lane, or
//! stays in a group and gets a barrier. Every pass that joins calls does so through
//! [`Cluster::admit`].

use smallvec::SmallVec;

use super::analysis::Varies;
use super::budget::Budget;
use super::footprint::{Footprints, footprints};
use super::member::Member;
use crate::Shared;
use crate::call::{divide, ids_wrap, volume};
use crate::compile::program::Mapping;
use crate::plan::Unfused;
use crate::shader::Kernel;
use crate::target::Target;

const MAX_SEATS: usize = 8192;

/// A member, and how it runs in its cluster.
#[derive(Clone, Debug)]
pub(super) struct Seat {
    pub member: Member,
    pub mapping: Mapping,
    pub barrier_before: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Cluster {
    pub group: [u32; 3],
    /// `None` for an indirect launch, which no other call can join.
    pub groups: Option<[u32; 3]>,
    pub seats: Vec<Seat>,
    /// Why the first member could not join the cluster that it waits for.
    pub unfused: Option<Unfused>,
    /// Made when it is first needed, since most clusters of a wide graph stay alone.
    ledger: Option<Box<Ledger>>,
}

/// All that decides whether another call may join.
#[derive(Clone, Debug, Default)]
struct Ledger {
    footprints: Footprints,
    budget: Budget,
    code: SmallVec<Code, 4>,
    is_steered: bool,
}

/// Seats with equal code are counted once against what a shader may hold.
#[derive(Clone, Debug, PartialEq)]
struct Code {
    kernel: Shared<Kernel>,
    mapping: Mapping,
    /// Which local arrays take no local memory. It depends on the launch.
    lane_private: u64,
}

impl Cluster {
    pub fn empty(group: [u32; 3], groups: [u32; 3]) -> Self {
        Self { group, groups: Some(groups), seats: Vec::new(), unfused: None, ledger: None }
    }

    pub fn alone(member: Member, unfused: Option<Unfused>) -> Self {
        let (group, groups) = (member.call.kernel.group, member.groups());
        let mapping = if member.strided.is_some() { Mapping::Strided } else { Mapping::Direct };
        let seats = vec![Seat { member, mapping, barrier_before: false }];
        Self { group, groups, seats, unfused, ledger: None }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> + Clone {
        self.seats.iter().map(|seat| &seat.member)
    }

    pub fn is_one_group(&self) -> bool {
        self.groups == Some([1; 3])
    }

    /// What the seats take. Nothing is counted until another call has tried to join.
    pub fn budget(&self) -> Budget {
        self.ledger.as_ref().map(|ledger| ledger.budget).unwrap_or_default()
    }

    /// Admits all of `members`, each with the mapping that `mapping` finds for it, or none.
    pub fn admit_all<'m>(
        &mut self,
        members: impl IntoIterator<Item = &'m Member>,
        mapping: impl Fn(&Self, &Member) -> Option<Mapping>,
        target: &Target,
    ) -> Result<(), Unfused> {
        self.open_ledger(target)?;
        let before = (self.groups, self.seats.len(), self.ledger.clone());
        let admitted = members.into_iter().try_for_each(|member| {
            self.admit(member, mapping(self, member).ok_or(Unfused::UnlikeLaunch)?, target)
        });
        if admitted.is_err() {
            self.seats.truncate(before.1);
            (self.groups, self.ledger) = (before.0, before.2);
        }
        admitted
    }

    /// The mapping under which `member` keeps its parallelism in this cluster.
    pub fn spread_mapping(&self, member: &Member) -> Option<Mapping> {
        let Some(size) = member.call.invocations() else {
            return (member.strided.is_some() && member.call.kernel.group == self.group)
                .then_some(Mapping::Strided);
        };
        if member.call.kernel.group == self.group {
            return Some(Mapping::Direct);
        }
        let hosts = self.seats.iter().filter(|seat| seat.mapping == Mapping::Direct);
        let host = hosts.filter_map(|seat| seat.member.call.invocations()).next();
        let fills_groups = (0..3).all(|axis| {
            (size[axis] > 1) == (self.group[axis] > 1)
                || size[axis] == 1 && volume(size) <= volume(self.group)
        });
        match host {
            _ if !member.is_loose() => None,
            Some(host)
                if host[0] < size[0]
                    && volume(host) == size[0].into()
                    && volume(size) == size[0].into() =>
            {
                Some(Mapping::Flattened(host))
            }
            // Tiny groups would slow a large launch down.
            _ => (fills_groups && volume(self.group) >= volume(size).min(64))
                .then_some(Mapping::Direct),
        }
    }

    fn open_ledger(&mut self, target: &Target) -> Result<(), Unfused> {
        if self.groups.is_none() {
            return Err(Unfused::Indirect);
        }
        if self.ledger.is_none() {
            let mut opened =
                Self { seats: Vec::new(), ledger: Some(Box::default()), ..self.clone() };
            self.seats
                .iter()
                .try_for_each(|seat| opened.admit(&seat.member, seat.mapping, target))?;
            *self = opened;
        }
        Ok(())
    }

    /// Runs `member` after those that are here, or says why not and changes nothing.
    pub fn admit(
        &mut self,
        member: &Member,
        mapping: Mapping,
        target: &Target,
    ) -> Result<(), Unfused> {
        self.open_ledger(target)?;
        let (Some(ledger), Some(old_groups)) = (&self.ledger, self.groups) else {
            return Err(Unfused::Indirect);
        };
        let groups = ledger.grid_with(member, mapping, self.group, old_groups, target)?;
        // A lane that skips a barrier would meet the next stage's instead, and lanes that have
        // diverged need not be together again for a subgroup operation.
        if member.summary.barrier_control > Varies::ByGroup
            || member.summary.uses_subgroups && !self.seats.is_empty()
        {
            return Err(Unfused::Divergence);
        }

        let footprints = footprints(member, mapping, self.group, groups);
        let barrier_before = ledger.footprints.need_barrier(&footprints)?;
        let lane_private = member.summary.proofs.lane_private;
        let code = Code { kernel: member.call.kernel.clone(), mapping, lane_private };
        let is_new_code = !ledger.code.contains(&code);
        let budget = (ledger.budget.with_work(member, mapping, is_new_code, groups, target)?)
            .with_memory(ledger.footprints.novelty(&footprints), target)?;
        if self.seats.len() >= MAX_SEATS || ledger.footprints.are_crowded(&footprints) {
            return Err(Unfused::TooLarge);
        }

        let ledger = self.ledger.get_or_insert_default();
        ledger.budget = budget;
        ledger.is_steered |= member.call.steering().next().is_some();
        ledger.code.extend(is_new_code.then_some(code));
        ledger.footprints.note(footprints, barrier_before);
        self.groups = Some(groups);
        self.seats.push(Seat { member: member.clone(), mapping, barrier_before });
        Ok(())
    }
}

impl Ledger {
    /// The groups that a dispatch of `old` groups needs once `member` has joined it.
    fn grid_with(
        &self,
        member: &Member,
        mapping: Mapping,
        group: [u32; 3],
        old: [u32; 3],
        target: &Target,
    ) -> Result<[u32; 3], Unfused> {
        let needed = match mapping {
            Mapping::Direct => divide(member.call.invocations().ok_or(Unfused::Indirect)?, group),
            Mapping::Strided => [member.strided.unwrap_or(1), 1, 1],
            _ => old,
        };
        let groups = std::array::from_fn(|axis| needed[axis].max(old[axis]));
        let mut mappings = self.code.iter().map(|code| code.mapping);
        // What was proven of a guard word or of a serial stage held for one group only.
        let is_pinned = old == [1; 3]
            && (self.is_steered || mappings.clone().any(|m| matches!(m, Mapping::Serial { .. })));
        let is_strided = mapping == Mapping::Strided || mappings.any(|m| m == Mapping::Strided);
        let is_too_wide = target.limits.pieces(groups) > 1 || ids_wrap(groups, group);
        if is_too_wide || is_strided && groups[1..] != [1; 2] || is_pinned && groups != old {
            return Err(Unfused::UnlikeLaunch);
        }
        Ok(groups)
    }
}
