//! Invents kernels. Most accesses are of the kind that fuses, and the rest miss that narrowly.

use fastrand::Rng;

use super::syntax::Slot::{A, B, Tile, Y as Out, Z};
use super::syntax::*;

/// What the kernels of one model have in common, so that they often fit together.
pub struct Author {
    pub rng: Rng,
    /// The data, as a picture.
    pub plane: [u32; 2],
    pub line_group: u32,
    pub plane_group: [u32; 2],
    pub element: Element,
    /// The percentage of choices that stray from the plain one.
    pub wildness: u32,
    pub has_subgroups: bool,
}

impl Author {
    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T {
        self.rng.choice(options).expect("there are options")
    }

    pub fn strays(&mut self) -> bool {
        self.chance(self.wildness)
    }

    pub fn count(&self) -> u32 {
        self.plane[0] * self.plane[1]
    }

    pub fn width(&mut self) -> Expr {
        self.pick([WIDTH, self.plane[0].into()])
    }

    /// A kernel with an empty body, and an invocation for each element.
    pub fn blank(&mut self, is_plane: bool) -> Kernel {
        let (group, size) = match (is_plane, self.strays()) {
            (false, false) => ([self.line_group, 1], [self.count(), 1]),
            (false, true) => ([self.pick([16, 24, 32, 64, 128]), 1], [self.count(), 1]),
            (true, false) => (self.plane_group, self.plane),
            (true, true) => (self.pick([[8, 8], [16, 4], [4, 16], [64, 1]]), self.plane),
        };
        let mut elements = [self.element; 4];
        if self.strays() && self.chance(40) {
            elements[self.rng.usize(..4)] =
                self.pick([Element::Word, Element::Tailed, Element::Pair]);
        }
        Kernel { group, size, elements, body: Vec::new() }
    }

    /// The element that an invocation stands for.
    fn own(&mut self, kernel: &Kernel) -> Expr {
        let [x, y] = [0, 1].map(|axis| match self.rng.u32(..8) {
            0 => Expr::Id(Id::Group, axis) * kernel.group[axis] + Expr::Id(Id::Local, axis),
            _ => Expr::Id(Id::Global, axis),
        });
        match (kernel.size[1] > 1, self.strays() && self.chance(40)) {
            (false, _) => x,
            (true, false) => y * self.width() + x,
            (true, true) => x * self.plane[1] + y,
        }
    }

    /// An index that no two invocations are likely to share.
    fn permuted(&mut self, kernel: &Kernel) -> Expr {
        let (lanes, count, small) = (kernel.lanes(), self.count(), self.rng.u32(1..4));
        match self.rng.u32(..17) {
            0 => I + 1,
            1 => I - 1,
            2 => I + self.pick([lanes - 1, lanes, self.plane[0]]),
            3 | 4 => I ^ self.pick([1, 9, lanes / 2, lanes - 1, lanes]),
            5 => I / lanes * lanes + (I + small) % lanes,
            6 => GROUP * lanes + (Expr::from(lanes - 1) - LANE),
            7 => GROUP * lanes + (Expr::from(lanes) - LANE),
            8 => Expr::from(count - 1) - I,
            9 => (GROUPS - 1 - GROUP) * lanes + LANE,
            10 => I * 2 + small / 2,
            11 => (I + self.pick([1, lanes])) % count,
            12 => I + self.pick([TIME, SPOT]),
            13 => I.counted_up(small) - self.pick([small, 1]),
            14 => I.swizzled(V),
            15 => (I << 31) * 2 + I,
            _ => GROUP * self.pick([lanes - 1, lanes + 1]) + LANE,
        }
    }

    /// Any function of the ids.
    fn tangled(&mut self, kernel: &Kernel, depth: u32) -> Expr {
        if depth == 0 {
            return self.pick([I, I, I, I, I, X, LANE, GROUP]);
        }
        let (lanes, count) = (kernel.lanes(), self.count());
        let number = self.pick([1, 2, 3, 4, 7, lanes.max(2) - 1, lanes, lanes + 1, count - 1]);
        let inner = self.tangled(kernel, depth - 1);
        match self.rng.u32(..19) {
            0 => inner + number,
            1 => inner - number,
            2 => inner * number,
            3 => inner / number,
            4 => inner % number,
            5 => inner & self.pick([number, !number]),
            6 => inner | number,
            7 => inner ^ number,
            8 => inner >> (number % 8),
            9 => inner.min(number),
            10 => inner.max(number),
            11 => inner.lesser(number),
            12 => (inner - number).magnitude(),
            13 => (inner - number).halved(),
            14 => inner.next_multiple_of_four(),
            15 => self.test(kernel).choose(inner, I),
            16 => self.pick([V, I, TIME]).switched(I, inner),
            17 => self.pick([V, I, TIME]).picked(I, inner),
            _ => inner + self.tangled(kernel, depth - 1),
        }
    }

    /// A test that most invocations pass.
    fn test(&mut self, kernel: &Kernel) -> Expr {
        let (last, lanes) = (self.count() - 1, kernel.lanes());
        match self.rng.u32(..13) {
            0 => I.below(last),
            1 => I.at_most(last - self.pick([0, 1])),
            2 => I.above(0),
            3 => I.differs(self.pick([0, lanes, last])),
            4 => LANE.below(lanes - 1),
            5 => GROUP.at_least(1),
            6 => (I & 3).differs(0),
            7 => (V & 3).above(0),
            8 => (I - 2).signed_below(last - 2),
            9 => (I - 2).below(last),
            10 => (I * 2).below(last),
            11 => self.test(kernel).and(self.test(kernel)),
            _ => self.test(kernel).or(self.test(kernel)),
        }
    }

    fn read(&mut self, kernel: &Kernel, slot: Slot) -> Vec<Stmt> {
        let field = self.rng.u32(..kernel.element(slot).fields());
        let take = |index| stir(Expr::Load(slot, Box::new(index), field));
        let is_snug =
            kernel.size[0] * kernel.size[1] <= self.count() && kernel.element(slot) == self.element;
        let index = match (self.strays(), self.rng.u32(..10)) {
            (false, _) if is_snug => return vec![take(I)],
            (false, _) => I,
            (true, 0..5) => self.permuted(kernel),
            (true, 5..9) => {
                let depth = self.rng.u32(1..4);
                self.tangled(kernel, depth)
            }
            (true, _) => return vec![take(V % Expr::Len(slot))],
        };
        let in_range = match self.rng.u32(..6) {
            0 => take(T.min(Expr::Len(slot) - 1)),
            1 => take(T.clamped(Expr::Len(slot) - 1)),
            _ => Stmt::If(T.below(Expr::Len(slot)), vec![take(T)]),
        };
        vec![Stmt::Set(T, index), in_range]
    }

    fn write(&mut self, kernel: &Kernel, slot: Slot) -> Stmt {
        let index = if self.strays() && self.chance(60) { self.permuted(kernel) } else { I };
        let field = self.strays().then(|| self.rng.u32(..kernel.element(slot).fields()));
        let write = Stmt::Store { slot, index, field, value: V };
        if self.strays() { Stmt::If(self.test(kernel), vec![write]) } else { write }
    }

    /// Passes values between the lanes of a group. Some of the tile may keep its zeros.
    fn exchange(&mut self, kernel: &Kernel) -> Vec<Stmt> {
        let lanes = kernel.lanes();
        let put = match self.rng.u32(..4) {
            0 => Stmt::If(self.test(kernel), vec![store(Tile, LANE, V)]),
            1 => store(Tile, LANE, load(Tile, LANE) + V),
            _ => store(Tile, LANE, V),
        };
        let other = self.pick([(LANE + 1) % lanes, Expr::from(lanes - 1) - LANE, 0.into()]);
        let mut block = vec![put, Stmt::Barrier, stir(load(Tile, other))];
        match self.rng.u32(..8) {
            0 => block.insert(0, leave_if((GROUP % 3).equals(1))),
            1 | 2 => {
                block.push(Stmt::Barrier);
                block = vec![count_to(self.pick([2.into(), GROUP % 3]), block)];
            }
            _ => {}
        }
        block
    }

    /// An invocation for each element, which reads a few and writes one or two.
    pub fn map(&mut self, is_plane: bool, reads_own: bool) -> Kernel {
        let mut kernel = self.blank(is_plane);
        let extra = if self.chance(15 + self.wildness) { self.rng.u32(..9) } else { u32::MAX };
        let needs_whole_groups = extra < 4;
        let mut body = vec![Stmt::Set(I, self.own(&kernel))];
        if needs_whole_groups || self.strays() {
            kernel.size = [0, 1].map(|axis| kernel.size[axis].next_multiple_of(kernel.group[axis]));
            if !needs_whole_groups {
                body.push(leave_if(X.at_least(if is_plane {
                    self.width()
                } else {
                    Expr::Len(Out)
                })));
            }
        } else if self.strays() {
            body.push(leave_if(self.test(&kernel).negated()));
        }
        body.extend(self.read(&kernel, A));
        if self.chance(30) {
            body.extend(self.read(&kernel, B));
        }
        match extra {
            0 if self.has_subgroups && !is_plane => body.push(stir(Expr::Partner(Box::new(V)))),
            0..4 => body.extend(self.exchange(&kernel)),
            4 => body.extend([Stmt::Set(P, P + V), stir(P)]),
            5 => body.extend([store(Tile, LANE, load(Tile, LANE) + V), stir(load(Tile, LANE))]),
            6 => body.push(stir(self.pick([GROUPS, LANE, GROUP, Expr::Len(A), Expr::Len(Out)]))),
            7 => body.push(count_to(self.pick([3.into(), V % 4, I % 3]), vec![stir(J)])),
            8 => body.push(self.write(&kernel, Z)),
            _ => {}
        }
        if needs_whole_groups && is_plane {
            body.push(leave_if(X.at_least(self.width())));
        }
        if reads_own {
            body.push(Stmt::If(I.below(Expr::Len(Out)), vec![stir(load(Out, I))]));
        }
        body.push(self.write(&kernel, Out));
        Kernel { body, ..kernel }
    }

    /// Reads from another lane of its group, or from just beyond.
    pub fn shuffle(&mut self) -> Kernel {
        let kernel = self.blank(false);
        let lanes = kernel.lanes();
        let block = if self.strays() { self.pick([lanes + 1, lanes * 2]) } else { lanes };
        let other = self.pick([
            I ^ (block / 4),
            I / block * block,
            I / block * block + (I + 9) % block,
            GROUP * lanes + (Expr::from(block - 1) - LANE),
        ]);
        let read = Stmt::If(T.below(Expr::Len(A)), vec![stir(load(A, T))]);
        Kernel {
            body: vec![Stmt::Set(I, X), Stmt::Set(T, other), read, store(Out, I, V)],
            ..kernel
        }
    }

    /// Each invocation takes several elements, side by side or a whole launch apart.
    pub fn strided(&mut self, each: u32) -> Kernel {
        let mut kernel = self.blank(false);
        kernel.size[0] = self.count().div_ceil(each).next_multiple_of(kernel.group[0]);
        let mut work = [self.read(&kernel, A), vec![self.write(&kernel, Out)]].concat();
        let (index, start, end, step) = match self.rng.u32(..3) {
            0 => (J, X, Expr::Len(Out), GROUPS * kernel.group[0]),
            1 => (J, X, self.count().into(), kernel.size[0].into()),
            _ => (X * each + J, 0.into(), each.into(), 1.into()),
        };
        work = vec![Stmt::Set(I, index), Stmt::If(I.below(self.count()), work)];
        Kernel { body: vec![Stmt::For { start, end, step, body: work }], ..kernel }
    }

    /// Adds to bins that the data or the ids choose.
    pub fn scatter(&mut self) -> Kernel {
        let mut kernel = self.blank(false);
        kernel.elements[Out as usize] = Element::Atomic;
        let bin = self.pick([V % 16, I, GROUP, I / 2]);
        let body =
            [vec![Stmt::Set(I, X)], self.read(&kernel, A), vec![store(Out, bin, V)]].concat();
        Kernel { body, ..kernel }
    }

    /// Leaves one sum for each group.
    pub fn reduce(&mut self, is_one_group: bool) -> Kernel {
        let mut kernel = self.blank(false);
        let lanes = kernel.group[0];
        kernel.size[0] = if is_one_group { lanes } else { self.count().next_multiple_of(lanes) };
        let mut body = [vec![Stmt::Set(I, X)], self.read(&kernel, A)].concat();
        let sum = count_to(4, vec![stir(load(Tile, J * (lanes / 4)))]);
        let finish = Stmt::If(LANE.equals(0), vec![sum, store(Out, GROUP, V)]);
        body.extend([store(Tile, LANE, V), Stmt::Barrier, finish]);
        Kernel { body, ..kernel }
    }

    /// One invocation, on arrays of words.
    pub fn scalar(&mut self, body: Vec<Stmt>) -> Kernel {
        Kernel { group: [1, 1], size: [1, 1], elements: [Element::Word; 4], body }
    }

    /// One group's step. It strays by doing what must not be done twice.
    pub fn small_step(&mut self) -> Kernel {
        let mut body = vec![stir(load(A, self.rng.u32(..8))), store(Out, 0, V)];
        match self.strays().then(|| self.rng.u32(..3)) {
            Some(0) => body.insert(0, stir(load(Out, 0))),
            Some(1) => body.insert(0, store(Out, 0, V)),
            _ if self.chance(40) => return self.reduce(true),
            _ => {}
        }
        let mut kernel = self.scalar(body);
        if self.strays() && kernel.body.len() == 2 {
            kernel.elements[Out as usize] = Element::Atomic;
        }
        kernel
    }

    /// A map in which every invocation also reads the first element of `B`.
    pub fn broadcast(&mut self) -> Kernel {
        let is_plane = self.chance(20);
        let mut kernel = self.map(is_plane, false);
        kernel.body.insert(0, stir(load(B, 0)));
        kernel
    }
}
