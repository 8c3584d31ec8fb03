//! Runs a model on the CPU, one node at a time, and keeps an account of what each lane touches.
//!
//! A launch that would race, or read out of range, has no defined result. It is struck from the
//! model, so the generator is free to try anything.

use std::collections::BTreeSet;

use super::model::{Body, Grid, Launch, Model, Node, Op, Place, Value};
use super::syntax::{
    BOUND_SLOTS, Element, Expr, Id, J, Kernel, PRIVATE_START, Slot, Stmt, VARIABLES,
};

/// The label of each node from the root down, and the pass of its parent that it runs in.
pub type Path = Vec<(usize, u32)>;

/// One launch of the first run.
pub struct Event {
    pub path: Path,
    pub group: [u32; 2],
    pub size: [u32; 2],
    pub touches: Vec<Touch>,
}

#[derive(Clone, Copy)]
pub struct Touch {
    /// Each use of a body has transients of its own, which get numbers of their own.
    pub memory: usize,
    pub word: u32,
    /// The invocation, counted along rows.
    pub invocation: u32,
    pub writes: bool,
}

pub struct Reference {
    /// After the last run.
    pub memories: Vec<Vec<u32>>,
    pub events: Vec<Event>,
    /// The labels of the launches that are left out.
    pub struck: BTreeSet<usize>,
}

impl Reference {
    pub fn of(model: &Model) -> Self {
        let mut struck = BTreeSet::from_iter(refused(model, &model.root));
        loop {
            let memories = Vec::from_iter(model.memories.iter().map(|memory| memory.words.clone()));
            let mut machine = Machine {
                model,
                marks: memories.iter().map(|words| vec![Mark::default(); words.len()]).collect(),
                so_far: Self { memories, events: Vec::new(), struck },
                has_run: BTreeSet::new(),
                numbers: (0..model.memories.len()).collect(),
                stamp: 0,
                run: 0,
            };
            for run in 0..model.runs.len() {
                machine.run = run;
                machine.body(&model.root, &[], 0, 0);
            }
            if machine.has_run.is_disjoint(&machine.so_far.struck) {
                return machine.so_far;
            }
            struck = machine.so_far.struck;
        }
    }
}

struct Machine<'m> {
    model: &'m Model,
    so_far: Reference,
    has_run: BTreeSet<usize>,
    /// What the account calls each memory at present.
    numbers: Vec<usize>,
    marks: Vec<Vec<Mark>>,
    stamp: u32,
    run: usize,
}

impl Machine<'_> {
    fn word(&self, place: Place) -> u32 {
        self.so_far.memories[place.memory][place.start as usize]
    }

    /// `turn` counts the times that the parent has run `body`. `pass` is that of the nearest loop.
    fn body(&mut self, body: &Body, parent: &[(usize, u32)], turn: u32, pass: u32) {
        for &memory in &body.transients {
            self.so_far.memories[memory].fill(0);
            self.numbers[memory] += self.model.memories.len();
        }
        for node in &body.nodes {
            let path = [parent, &[(node.label, turn)]].concat();
            match node.op {
                Op::Launch(_) if self.so_far.struck.contains(&node.label) => {}
                Op::Launch(ref launch) => {
                    match self.launch(launch, path, pass) {
                        Ok(()) => self.has_run.insert(node.label),
                        Err(Undefined) => self.so_far.struck.insert(node.label),
                    };
                }
                Op::Fill(dst, value) => self.so_far.memories[dst.memory][dst.words()].fill(value),
                Op::Copy { src, dst } => {
                    let words = self.so_far.memories[src.memory][src.words()].to_vec();
                    self.so_far.memories[dst.memory][dst.words()].copy_from_slice(&words);
                }
                Op::If { flag, ref body } if self.word(flag) != 0 => {
                    self.body(body, &path, 0, pass)
                }
                Op::If { .. } => {}
                Op::While { flag, cap, ref body } => {
                    for pass in 0..cap {
                        if self.word(flag) != 0 {
                            self.body(body, &path, pass, pass);
                        }
                    }
                }
                Op::Repeat { count, ref body } => {
                    (0..count).for_each(|pass| self.body(body, &path, pass, pass));
                }
            }
        }
    }

    fn launch(&mut self, launch: &Launch, path: Path, pass: u32) -> Result<(), Undefined> {
        let kernel = &self.model.kernels[launch.kernel];

        let size = match launch.grid {
            Grid::Over(size) => size,
            Grid::Indirect(count) => [self.word(count) * kernel.group[0], kernel.group[1]],
        };
        let arguments = launch.arguments.map(|value| match value {
            Value::Fixed(value) => value,
            Value::Param => self.model.runs[self.run],
            Value::Pass => pass,
        });
        let groups = [0, 1].map(|axis| size[axis].div_ceil(kernel.group[axis]));
        let (count, tile_words) = (size[0] * size[1], groups[0] * groups[1] * kernel.lanes());
        let mut variables = VARIABLES.map(|_| vec![0; count as usize]);
        variables[0].fill(arguments[0]);
        variables[VARIABLES.len() - 1].fill(PRIVATE_START);
        let before = launch.places.map(|place| self.so_far.memories[place.memory].clone());
        self.stamp += 1;
        let mut lanes = Lockstep {
            kernel,
            places: launch.places,
            arguments,
            size,
            groups,
            variables,
            memories: &mut self.so_far.memories,
            marks: &mut self.marks,
            stamp: self.stamp,
            tiles: vec![(0, Mark::default()); tile_words as usize],
            barriers: 1,
            touches: Vec::new(),
        };
        let result = lanes.block(&kernel.body, (0..count).collect());
        let mut touches = lanes.touches;
        if result.is_err() {
            for (place, words) in launch.places.iter().zip(before) {
                self.so_far.memories[place.memory] = words;
            }
        } else if self.run == 0 {
            touches.iter_mut().for_each(|touch| touch.memory = self.numbers[touch.memory]);
            self.so_far.events.push(Event { path, group: kernel.group, size, touches });
        }
        result.map(drop)
    }
}

struct Undefined;

/// The labels of the launches that the library refuses, even in a body that never runs.
fn refused(model: &Model, body: &Body) -> Vec<usize> {
    let within = |node: &Node| match &node.op {
        Op::Launch(launch) if mixes_types(&model.kernels[launch.kernel], &launch.places) => {
            vec![node.label]
        }
        Op::If { body, .. } | Op::While { body, .. } | Op::Repeat { body, .. } => {
            refused(model, body)
        }
        _ => Vec::new(),
    };
    body.nodes.iter().flat_map(within).collect()
}

/// Whether the kernel writes words that it also sees as another type.
fn mixes_types(kernel: &Kernel, places: &[Place; 4]) -> bool {
    let clash = |written: Slot, other: Slot| {
        let (a, b) = (places[written as usize], places[other as usize]);
        a.memory == b.memory
            && a.start.max(b.start) < a.words().end.min(b.words().end) as u32
            && kernel.element(written) != kernel.element(other)
            && kernel.uses(written)
            && kernel.uses(other)
    };
    BOUND_SLOTS.into_iter().any(|other| clash(Slot::Y, other) || clash(Slot::Z, other))
}

/// Who has touched a word since the last point that orders all lanes.
#[derive(Clone, Copy, Default)]
struct Mark {
    stamp: u32,
    first: u32,
    is_shared: bool,
    is_written: bool,
    is_plain: bool,
}

impl Mark {
    fn note(&mut self, stamp: u32, who: u32, writes: bool, atomic: bool) -> Result<(), Undefined> {
        if self.stamp != stamp {
            *self =
                Self { stamp, first: who, is_shared: false, is_written: false, is_plain: false };
        }
        self.is_shared |= self.first != who;
        self.is_written |= writes;
        self.is_plain |= !atomic;
        if self.is_shared && self.is_written && self.is_plain { Err(Undefined) } else { Ok(()) }
    }
}

/// Runs each statement for all the invocations that reach it, before the next.
struct Lockstep<'a> {
    kernel: &'a Kernel,
    places: [Place; 4],
    arguments: [u32; 4],
    size: [u32; 2],
    groups: [u32; 2],
    variables: [Vec<u32>; VARIABLES.len()],
    memories: &'a mut [Vec<u32>],
    marks: &'a mut [Vec<Mark>],
    stamp: u32,
    tiles: Vec<(u32, Mark)>,
    barriers: u32,
    touches: Vec<Touch>,
}

/// The number of an invocation's group, and its own number within that.
pub fn locate(global: [u32; 2], size: [u32; 2], group: [u32; 2]) -> (u32, u32) {
    let ([x, y], [width, height]) = (global, group);
    (y / height * size[0].div_ceil(width) + x / width, y % height * width + x % width)
}

impl Lockstep<'_> {
    fn global(&self, invocation: u32) -> [u32; 2] {
        [invocation % self.size[0], invocation / self.size[0]]
    }

    fn len(&self, slot: Slot) -> u32 {
        let element = self.kernel.element(slot);
        match slot {
            Slot::Tile => self.kernel.lanes(),
            _ => (self.places[slot as usize].len - element.header()) / element.stride(),
        }
    }

    fn cell(
        &mut self,
        (slot, index, field): (Slot, u32, u32),
        invocation: u32,
        writes: bool,
    ) -> Result<&mut u32, Undefined> {
        if index >= self.len(slot) {
            return Err(Undefined);
        }
        if slot == Slot::Tile {
            let (group, _) = locate(self.global(invocation), self.size, self.kernel.group);
            let (word, mark) = &mut self.tiles[(group * self.kernel.lanes() + index) as usize];
            mark.note(self.barriers, invocation, writes, false)?;
            return Ok(word);
        }
        let (element, Place { memory, start, .. }) =
            (self.kernel.element(slot), self.places[slot as usize]);
        let word = start + element.header() + index * element.stride() + field;
        self.marks[memory][word as usize].note(
            self.stamp,
            invocation,
            writes,
            element == Element::Atomic,
        )?;
        self.touches.push(Touch { memory, word, invocation, writes });
        Ok(&mut self.memories[memory][word as usize])
    }

    fn values(&mut self, expr: &Expr, active: &[u32]) -> Result<Vec<u32>, Undefined> {
        let each = |value: &dyn Fn(u32) -> u32| active.iter().map(|&who| value(who)).collect();
        let (group, count) = (self.kernel.group, active.len());
        Ok(match *expr {
            Expr::Const(value) => vec![value; count],
            Expr::Argument(index) => vec![self.arguments[index]; count],
            Expr::Len(slot) => vec![self.len(slot); count],
            Expr::Id(Id::Groups, axis) => vec![self.groups[axis]; count],
            Expr::Id(Id::Global, axis) => each(&|who| self.global(who)[axis]),
            Expr::Id(Id::Local, axis) => each(&|who| self.global(who)[axis] % group[axis]),
            Expr::Id(Id::Group, axis) => each(&|who| self.global(who)[axis] / group[axis]),
            Expr::Lane => each(&|who| locate(self.global(who), self.size, group).1),
            Expr::Variable(index) => {
                let variable = self.variables[index].as_slice();
                each(&|who| variable[who as usize])
            }
            Expr::Load(slot, ref index, field) => {
                let mut values = self.values(index, active)?;
                for (value, &who) in values.iter_mut().zip(active) {
                    *value = *self.cell((slot, *value, field), who, false)?;
                }
                values
            }
            Expr::Partner(ref value) => {
                let values = self.values(value, active)?;
                let partner = |who: &u32| active.binary_search(&(who ^ 1)).map(|at| values[at]);
                active.iter().map(partner).collect::<Result<_, _>>().or(Err(Undefined))?
            }
            Expr::Apply(_, apply, ref operands) => {
                let all = operands.iter().map(|operand| self.values(operand, active));
                let all = all.collect::<Result<Vec<_>, _>>()?;
                let [a, b, c] = [0, 1, 2].map(|index| all[index % all.len()].as_slice());
                (0..count).map(|at| apply([a[at], b[at], c[at]])).collect()
            }
        })
    }

    /// Those of `active` for which `test` holds, and the others.
    fn split(&mut self, test: &Expr, active: &[u32]) -> Result<[Vec<u32>; 2], Undefined> {
        let mut sides = [Vec::new(), Vec::new()];
        for (value, &who) in self.values(test, active)?.into_iter().zip(active) {
            sides[usize::from(value == 0)].push(who);
        }
        Ok(sides)
    }

    fn set(&mut self, variable: &Expr, value: &Expr, active: &[u32]) -> Result<(), Undefined> {
        let Expr::Variable(index) = *variable else { panic!("{variable:?} is no variable") };
        for (value, &who) in self.values(value, active)?.into_iter().zip(active) {
            self.variables[index][who as usize] = value;
        }
        Ok(())
    }

    /// Returns the invocations that reach the end.
    fn block(&mut self, block: &[Stmt], mut active: Vec<u32>) -> Result<Vec<u32>, Undefined> {
        for statement in block {
            match statement {
                Stmt::Set(variable, value) => self.set(variable, value, &active)?,
                &Stmt::Store { slot, ref index, field, ref value } => {
                    let (element, len) = (self.kernel.element(slot), self.len(slot));
                    let (indices, values) =
                        (self.values(index, &active)?, self.values(value, &active)?);
                    let fields = field.map_or(0..element.fields(), |field| field..field + 1);
                    // A write out of range is dropped.
                    for at in (0..active.len()).filter(|&at| indices[at] < len) {
                        for each in fields.clone() {
                            let cell = self.cell((slot, indices[at], each), active[at], true)?;
                            let extra = if element == Element::Atomic {
                                *cell
                            } else {
                                each - fields.start
                            };
                            *cell = values[at].wrapping_add(extra);
                        }
                    }
                }
                Stmt::If(test, body) => {
                    let [inside, outside] = self.split(test, &active)?;
                    active = [self.block(body, inside)?, outside].concat();
                    active.sort();
                }
                Stmt::For { start, end, step, body } => {
                    self.set(&J, start, &active)?;
                    let mut looping = std::mem::take(&mut active);
                    while !looping.is_empty() {
                        let [inside, done] = self.split(&J.below(end.clone()), &looping)?;
                        active.extend(done);
                        looping = self.block(body, inside)?;
                        self.set(&J, &(J + step.clone()), &looping)?;
                    }
                    active.sort();
                }
                Stmt::Barrier => self.barriers += 1,
                Stmt::Return => active.clear(),
            }
        }
        Ok(active)
    }
}
