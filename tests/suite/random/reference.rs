//! Runs a model on the CPU, one node at a time.

use std::collections::BTreeMap;

use super::model::{
    Body, Entry, Graph, Op, PARAMS, Place, Scope, Value, end_rows, host_work, upload_data,
};

pub struct Machine {
    /// The kept buffers, and during a run the transients after them.
    pub memories: Vec<Vec<u32>>,
    pub params: [u32; PARAMS],
}

/// What a node of the outermost graph tells the host.
#[derive(Debug, PartialEq)]
pub enum Report {
    Download(Vec<u32>),
    Passes { count: u64, hit_cap: bool },
}

#[derive(Clone)]
struct Frame {
    scope: Scope,
    params: [u32; PARAMS],
    pass: u32,
}

impl Frame {
    fn value(&self, value: Value) -> u32 {
        match value {
            Value::Fixed(value) => value,
            Value::Param(index) => self.params[index],
            Value::Pass => self.pass,
        }
    }
}

impl Machine {
    pub fn run(&mut self, graph: &Graph) -> BTreeMap<usize, Report> {
        let kept = self.memories.len();
        let reports =
            self.graph(graph, &[], Frame { scope: Scope::default(), params: self.params, pass: 0 });
        self.memories.truncate(kept);
        reports
    }

    fn graph(
        &mut self,
        graph: &Graph,
        arguments: &[Place],
        mut frame: Frame,
    ) -> BTreeMap<usize, Report> {
        frame.scope = frame.scope.enter(graph, arguments, |len| {
            self.memories.push(vec![0; len]);
            self.memories.len() - 1
        });
        let enabled = graph.running_order().into_iter().filter(|&index| graph.nodes[index].enabled);
        enabled
            .filter_map(|index| Some((index, self.op(&graph.nodes[index].op, &frame)?)))
            .collect()
    }

    fn body(&mut self, body: Option<&Body>, pass: u32, outer: &Frame) {
        let Some(body) = body else { return };
        let mut frame = Frame { pass, ..outer.clone() };
        frame.params[0] = outer.value(body.first_param.unwrap_or(Value::Param(0)));
        self.graph(&body.graph, &body.arguments, frame);
    }

    fn at(&mut self, place: Place, frame: &Frame) -> &mut [u32] {
        let place = frame.scope.resolve(place);
        &mut self.memories[place.memory][place.words()]
    }

    fn copy(&mut self, src: Place, dst: Place, frame: &Frame) {
        let words = self.at(src, frame).to_vec();
        self.at(dst, frame).copy_from_slice(&words);
    }

    fn op(&mut self, op: &Op, frame: &Frame) -> Option<Report> {
        match *op {
            Op::Empty => {}
            Op::Kernel { entry, y, x, k } => {
                let x = x.map(|x| self.at(x, frame).to_vec()).unwrap_or_default();
                kernel(entry, self.at(y, frame), &x, frame.value(k));
            }
            Op::Indirect { y, groups, k } => {
                let reached = y.part(0, y.len.min(64 * self.at(groups, frame)[0] as usize));
                kernel(Entry::Step, self.at(reached, frame), &[], frame.value(k));
            }
            Op::Copy { src, dst } => self.copy(src, dst, frame),
            Op::CopyRows { src, dst, width } => {
                for (src, dst) in end_rows(src, width).into_iter().zip(end_rows(dst, width)) {
                    self.copy(src, dst, frame);
                }
            }
            Op::Fill { dst, value } => self.at(dst, frame).fill(value),
            Op::FillBytes { dst, value } => {
                bytemuck::cast_slice_mut(self.at(dst, frame))[1..4 * dst.len - 1].fill(value)
            }
            Op::Upload { dst, first } => {
                self.at(dst, frame).copy_from_slice(&upload_data(first, dst.len))
            }
            Op::Download { src } => return Some(Report::Download(self.at(src, frame).to_vec())),
            Op::Host { src, dst, .. } => {
                let src = self.at(src, frame).to_vec();
                host_work(&src, self.at(dst, frame));
            }
            Op::Subgraph(ref body) => self.body(Some(body), frame.pass, frame),
            Op::If { flag, ref then, ref otherwise } => {
                let arm =
                    if self.at(flag, frame)[0] != 0 { Some(then) } else { otherwise.as_ref() };
                self.body(arm, frame.pass, frame);
            }
            Op::Switch { selector, ref cases, ref otherwise } => {
                let arm = cases.get(self.at(selector, frame)[0] as usize).or(otherwise.as_ref());
                self.body(arm, frame.pass, frame);
            }
            Op::While { flag, cap, ref body } => {
                let mut count = 0;
                while count < cap && self.at(flag, frame)[0] != 0 {
                    self.body(Some(body), count, frame);
                    count += 1;
                }
                return Some(Report::Passes {
                    count: count.into(),
                    hit_cap: self.at(flag, frame)[0] != 0,
                });
            }
            Op::Repeat { count, ref body } => {
                (0..count).for_each(|pass| self.body(Some(body), pass, frame))
            }
        }
        None
    }
}

fn kernel(entry: Entry, y: &mut [u32], x: &[u32], k: u32) {
    let affine = |a: u32, times: u32, plus: u32| a.wrapping_mul(times).wrapping_add(plus);
    let bins = y.len().min(3);
    for (i, word) in y.iter_mut().enumerate() {
        *word = match entry {
            Entry::Count => k.wrapping_add(i as u32),
            Entry::Step => affine(*word, 3, k),
            Entry::Map => affine(x[i], 5, k),
            Entry::Mix => affine(*word, 7, x[i] ^ k),
            Entry::Gather => word.wrapping_add(x[affine(i as u32, 7, k) as usize % x.len()]),
            Entry::Stencil => {
                word.wrapping_add(affine(x[(i + 1).min(x.len() - 1)], k, x[i.saturating_sub(1)]))
            }
            Entry::Scatter if i < bins => x
                .iter()
                .skip(i)
                .step_by(bins)
                .fold(*word, |sum, &x| sum.wrapping_add(x).wrapping_add(k)),
            Entry::Scatter => *word,
            Entry::Rotate => {
                *word ^ x.get(i / 64 * 64 + (i + 1) % 64).map_or(0, |x| x.wrapping_add(k))
            }
            Entry::Decide => (x[0].wrapping_add(k).wrapping_mul(2_654_435_761) >> 20) % 4,
        };
    }
}
