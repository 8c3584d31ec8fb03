//! The model's own account of what each node touches, and in what order, for the checker.
//!
//! The plan is asked only for the number that it gave to each use of a label.

use std::collections::{HashMap, VecDeque};

use command_graph::plan::Plan;

use super::model::{Graph, Op, Place, Scope};
use crate::checker::{Access, Claim};

pub fn account(model: &Graph, plan: &Plan) -> Vec<Claim> {
    let mut accountant =
        Accountant { origins: HashMap::new(), claims: Vec::new(), last_memory: usize::MAX / 2 };
    for (index, origin) in (0..).zip(&plan.origins) {
        let label = origin.name.title.as_deref().expect("every node of a model has a label");
        accountant.origins.entry((origin.parent, label.to_owned())).or_default().push_back(index);
    }
    accountant.graph(model, &[], &Scope::default(), None);
    assert_eq!(
        accountant.claims.len(),
        plan.origins.len(),
        "the plan has nodes that the model lacks"
    );
    assert!(accountant.claims.len() >= model.nodes.len(), "the plan lacks nodes of the model");
    accountant.claims
}

struct Accountant {
    /// By parent and label. There is one for each pass of a loop that the plan unrolls, or for each
    /// arm of a branch that has the same child.
    origins: HashMap<(Option<u32>, String), VecDeque<u32>>,
    claims: Vec<Claim>,
    last_memory: usize,
}

impl Accountant {
    /// Accounts for the next use of `graph` under `parent`, and says whether the plan has one.
    fn graph(
        &mut self,
        graph: &Graph,
        arguments: &[Place],
        outer: &Scope,
        parent: Option<u32>,
    ) -> bool {
        let origins = graph
            .nodes
            .iter()
            .map(|node| self.origins.get_mut(&(parent, node.label.clone()))?.pop_front());
        let Some(origins) = origins.collect::<Option<Vec<_>>>() else { return false };
        let scope = outer.enter(graph, arguments, |_| {
            self.last_memory += 1;
            self.last_memory
        });
        for index in graph.running_order() {
            let (node, origin) = (&graph.nodes[index], origins[index]);
            let accesses = node.op.accesses().into_iter().map(|(memory, bytes, writes)| {
                let home = scope.resolve(Place { memory, start: 0, len: 0 });
                let [start, end] =
                    [bytes.start, bytes.end].map(|byte| (4 * home.start + byte) as u64);
                Access { memory: home.memory, bytes: start..end, writes }
            });
            let after = node.after.iter().map(|&before| origins[before]).collect();
            self.claims.push(Claim { origin, accesses: accesses.collect(), after });
            let is_loop = matches!(node.op, Op::While { .. } | Op::Repeat { .. });
            for body in node.op.bodies() {
                while self.graph(&body.graph, &body.arguments, &scope, Some(origin)) && is_loop {}
            }
        }
        true
    }
}
