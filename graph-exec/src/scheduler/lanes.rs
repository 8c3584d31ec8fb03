//! The jobs that have yet to be sent in full.
//!
//! A lane is a line of jobs with one footprint. It waits only for the earlier lanes that its
//! footprint meets, so a run that is held up by a host task holds up nothing unrelated.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use super::effects::Effects;
use super::job::{HostMemory, Job};
use super::timeline::Timeline;
use super::wait::Wait;

slotmap::new_key_type! {
    pub(super) struct LaneKey;
}

#[derive(Default)]
pub(super) struct Lanes {
    lanes: SlotMap<LaneKey, Lane>,
    /// The last lane to have each executable and buffer in its footprint.
    last_user: FxHashMap<u64, LaneKey>,
    /// The lanes that wait for no other.
    ready: VecDeque<LaneKey>,
    pub host_memory: HostMemory,
}

struct Lane {
    footprint: Arc<[u64]>,
    jobs: VecDeque<Job>,
    blockers: usize,
    /// The blockers for which this is not zero, and one more if the lane's own jobs can stall.
    stalls: usize,
    followers: Vec<LaneKey>,
}

impl Lanes {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn has_host_tasks(&self) -> bool {
        self.lanes.values().flat_map(|lane| &lane.jobs).any(Job::has_host_tasks)
    }

    pub fn push(&mut self, job: Job, effects: &mut Effects) -> Wait {
        let footprint = job.footprint();
        let is_open = |key: &LaneKey| {
            let lane = &self.lanes[*key];
            Arc::ptr_eq(&lane.footprint, footprint) && lane.followers.is_empty()
        };
        let open = self.last_user.get(&footprint[0]).copied().filter(is_open);
        let key = open.unwrap_or_else(|| self.open(footprint.clone(), job.has_host_tasks()));
        let jobs = &mut self.lanes[key].jobs;
        if let Some(wait) = jobs.back_mut().and_then(|last| last.absorb(&job, key)) {
            effects.garbage.push(Box::new(job));
            return wait;
        }
        self.host_memory.data_bytes += job.host_memory.data_bytes;
        self.host_memory.overhead_bytes += job.host_memory.overhead_bytes;
        jobs.push_back_mut(job).wait(Some(key))
    }

    fn open(&mut self, footprint: Arc<[u64]>, can_stall: bool) -> LaneKey {
        let lane = Lane {
            footprint: footprint.clone(),
            jobs: VecDeque::new(),
            blockers: 0,
            stalls: can_stall.into(),
            followers: Vec::new(),
        };
        let key = self.lanes.insert(lane);
        for &id in &*footprint {
            if let Some(earlier) = self.last_user.insert(id, key)
                && self.lanes[earlier].followers.last() != Some(&key)
            {
                self.lanes[earlier].followers.push(key);
                self.lanes[key].blockers += 1;
                self.lanes[key].stalls += self.lanes[earlier].stalls.min(1);
            }
        }
        if self.lanes[key].blockers == 0 {
            self.ready.push_back(key);
        }
        key
    }

    fn close(&mut self, key: LaneKey) {
        let Some(lane) = self.lanes.remove(key) else { return };
        for id in &*lane.footprint {
            if self.last_user.get(id) == Some(&key) {
                self.last_user.remove(id);
            }
        }
        let mut relieved = if lane.stalls > 0 { lane.followers.clone() } else { Vec::new() };
        while let Some(follower) = relieved.pop() {
            let follower = &mut self.lanes[follower];
            follower.stalls -= 1;
            if follower.stalls == 0 {
                relieved.extend(&follower.followers);
            }
        }
        for follower in lane.followers {
            self.lanes[follower].blockers -= 1;
            if self.lanes[follower].blockers == 0 {
                self.ready.push_back(follower);
            }
        }
    }

    /// Gives the ready lanes a go each, in rotation, for as long as the turn lasts.
    pub fn advance(&mut self, timeline: &mut Timeline, effects: &mut Effects) {
        let mut stuck = 0;
        while stuck < self.ready.len() && timeline.has_room() && !timeline.turn_ran_out() {
            let Some(key) = self.ready.pop_front() else { break };
            let jobs = &mut self.lanes[key].jobs;
            while let Some(job) = jobs.pop_front_if(|job| job.advance(key, timeline, effects)) {
                self.host_memory.data_bytes -= job.host_memory.data_bytes;
                self.host_memory.overhead_bytes -= job.host_memory.overhead_bytes;
                effects.garbage.push(Box::new(job));
            }
            if jobs.is_empty() {
                self.close(key);
                stuck = 0;
            } else {
                self.ready.push_back(key);
                stuck += 1;
            }
        }
    }

    /// Whether the lane, or one that it waits for, has a host task.
    pub fn can_stall(&self, key: LaneKey) -> bool {
        self.lanes.get(key).is_some_and(|lane| lane.stalls > 0)
    }

    /// The job that is under way in a lane.
    pub fn current(&mut self, key: LaneKey) -> Option<&mut Job> {
        self.lanes.get_mut(key)?.jobs.front_mut()
    }

    /// The jobs that are in progress, each with its lane.
    pub fn iter_current_jobs(&self) -> impl Iterator<Item = (LaneKey, &Job)> {
        self.ready.iter().filter_map(|&key| Some((key, self.lanes[key].jobs.front()?)))
    }

    /// The lanes that cannot start before `key` ends.
    pub fn get_followers(&self, key: LaneKey) -> &[LaneKey] {
        self.lanes.get(key).map_or(&[], |lane| &lane.followers)
    }
}
