//! A plan's steps, laid out for sending: loops become jumps, and edges point forwards.

use command_graph_core::plan::{Action, Plan, Probe, SUBMIT_COST, StepWork};

#[derive(Debug)]
pub(crate) struct Script {
    pub(super) steps: Vec<ScriptStep>,
    pub has_host_tasks: bool,
    /// If a run can be one submit: its segments, and their cost.
    pub(super) straight: Option<(Vec<usize>, u64)>,
}

#[derive(Debug, Default)]
pub(super) struct ScriptStep {
    pub instructions: Vec<Instruction>,
    pub followers: Vec<usize>,
    /// Whether this is a host task, or one waits for it.
    pub is_urgent: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Instruction {
    Send(usize),
    Enter,
    /// Ends a round, and goes back to the instruction `body` unless the loop is over.
    Again {
        body: usize,
        rounds: u64,
        probes: Option<[Probe; 2]>,
    },
}

impl Script {
    pub fn new(plan: &Plan) -> Self {
        let mut steps: Vec<ScriptStep> = Vec::with_capacity(plan.steps.len());
        let mut segments = Some(Vec::new());
        for (index, step) in plan.steps.iter().enumerate() {
            step.after.iter().for_each(|&earlier| steps[earlier].followers.push(index));
            let instructions = &mut steps.push_mut(ScriptStep::default()).instructions;
            match &step.work {
                StepWork::Device(actions) => lay_out(actions, instructions),
                StepWork::Host(_) => segments = None,
            }
            for instruction in instructions {
                match (&mut segments, instruction) {
                    (Some(segments), Instruction::Send(segment)) => segments.push(*segment),
                    _ => segments = None,
                }
            }
        }
        for index in (0..steps.len()).rev() {
            let is_host = matches!(plan.steps[index].work, StepWork::Host(_));
            steps[index].is_urgent =
                is_host || steps[index].followers.iter().any(|&f| steps[f].is_urgent);
        }
        let has_host_tasks = steps.iter().any(|step| step.is_urgent);
        let cost =
            plan.segments.iter().fold(0, |total: u64, segment| total.saturating_add(segment.cost));
        let straight = segments.filter(|segments| cost <= SUBMIT_COST || segments.len() == 1);
        Self { steps, has_host_tasks, straight: straight.map(|segments| (segments, cost)) }
    }

    pub fn is_straight(&self) -> bool {
        self.straight.is_some()
    }
}

fn lay_out(actions: &[Action], instructions: &mut Vec<Instruction>) {
    for action in actions {
        match action {
            Action::Segment(segment) => instructions.push(Instruction::Send(*segment)),
            Action::Loop(inner) => {
                instructions.push(Instruction::Enter);
                let body = instructions.len();
                lay_out(&inner.body, instructions);
                instructions.push(Instruction::Again {
                    body,
                    rounds: inner.rounds,
                    probes: inner.probes,
                });
            }
        }
    }
}
