//! The optimiser. A barrier between dispatches costs microseconds, so it works to need fewer.
//!
//! Each list of tasks goes through these in turn:
//!
//! | Pass | What it does |
//! |---|---|
//! | [`ports`] | makes kernels of small uploads and downloads |
//! | [`trim`] | drops zeroing that is overwritten, and work whose result nobody reads |
//! | [`fuse`] | joins a consumer to its producer where the data stays in its lane or group |
//! | [`tile`] | runs several steps of a stencil at once, on overlapping tiles |
//! | [`collapse`] | runs a stretch of small levels, or a whole loop, in one group |
//! | [`relay`] | runs a stretch of levels, or a whole loop, in one dispatch whose groups meet |
//! | [`merge`] | runs independent clusters of one form as one dispatch |
//! | [`roll`] | turns what repeats inside a cluster into a loop over a table |
//!
//! None changes a result, apart from what WGSL leaves open.

pub(crate) mod analysis;
mod budget;
mod cluster;
mod collapse;
mod cost;
mod driver_limits;
mod emit;
mod footprint;
mod fuse;
mod level;
mod member;
mod merge;
mod ports;
mod registers;
mod relay;
mod roll;
mod temporaries;
#[cfg(test)]
mod tests;
mod tile;
mod trim;

use crate::compile::memory::Transients;
use crate::compile::program::Program;
use crate::compile::regions::{Content, Region};
use crate::compile::task::{Task, Work};
use crate::target::Target;
use analysis::Analyst;
use emit::Emitter;
use member::Member;
use temporaries::Users;

pub(crate) fn optimize(regions: &mut [Region], target: &Target) {
    let transients = Transients::survey(regions, target);
    let emitter = Emitter::new(target, &transients);
    Optimizer { target, transients: &transients, analyst: Analyst::new(target), emitter }
        .regions(regions);
}

struct Optimizer<'a> {
    target: &'a Target,
    transients: &'a Transients,
    analyst: Analyst<'a>,
    emitter: Emitter<'a>,
}

impl Optimizer<'_> {
    fn regions(&mut self, regions: &mut [Region]) {
        for region in regions {
            match &mut region.content {
                Content::Host(_) => {}
                Content::Tasks(tasks) => *tasks = self.tasks(std::mem::take(tasks), None),
                Content::Loop { body, rounds, live, .. } => match (&mut **body, live) {
                    ([Region { content: Content::Tasks(tasks), .. }], Some(live)) => {
                        *tasks = self
                            .tasks(std::mem::take(tasks), Some(collapse::Pass { live, rounds }));
                    }
                    _ => self.regions(body),
                },
            }
        }
    }

    /// `pass` says that the tasks are one whole pass of a `while`.
    fn tasks(&mut self, mut tasks: Vec<Task>, pass: Option<collapse::Pass<'_>>) -> Vec<Task> {
        ports::as_kernels(&mut tasks, self.target);
        let mut members = member::survey(&mut tasks, &mut self.analyst, self.target);
        trim::trim(&mut tasks, &mut members, self.transients);
        members.iter().flatten().for_each(|member| self.emitter.extend_compile_budget(member));
        let levels = fuse::fuse(&tasks, &members, self.target);
        let users = Users::new(&tasks, self.transients);
        if let Some(pass) = pass {
            let whole = match collapse::whole_loop(&levels, pass.live, &users, self.target) {
                Some(whole) => self.emitter.looped(&whole, &tasks, &users, pass),
                None => self.looped_relay(&tasks, &members, &users, pass),
            };
            if let Some(task) = whole {
                return vec![task];
            }
        }
        let levels = tile::tile(levels, &tasks, &mut self.analyst, &mut self.emitter, self.target);
        let levels = collapse::collapse(levels, &users, self.target);
        let levels = relay::relay(levels, &tasks, &users, &mut self.emitter, self.target);
        self.emitter.tasks(&levels, &tasks, &users)
    }

    /// One relay for a whole `while`. It tests `live` once a pass, so its kernels need not, and the
    /// one that ends the pass no longer has to wait for all the others.
    fn looped_relay(
        &mut self,
        tasks: &[Task],
        members: &[Option<Member>],
        users: &Users,
        pass: collapse::Pass<'_>,
    ) -> Option<Task> {
        relay::seating::most_groups(self.target)?;
        let unguarded = |member: &Option<Member>| Some(member.as_ref()?.unguarded(pass.live));
        let members = Vec::from_iter(members.iter().map(unguarded));
        let mut tasks = tasks.to_vec();
        for Member { task, call, .. } in members.iter().flatten() {
            tasks[*task].work = Work::Dispatch(Program::new(call.clone()));
        }
        let levels = fuse::fuse(&tasks, &members, self.target);
        let mut levels = collapse::collapse(levels, users, self.target);
        relay::put_off_zeroing(&mut levels, &tasks);
        let stretch = relay::Stretch::longest(&levels, self.target)?;
        (stretch.levels.len() == levels.len()).then_some(())?;
        self.emitter.looped_relay(stretch, &tasks, users, pass)
    }
}
