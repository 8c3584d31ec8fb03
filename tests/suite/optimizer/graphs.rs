//! Invents graphs, out of motifs that each invite a pass of the optimiser.

use fastrand::Rng;

use super::kernels::Author;
use super::model::{Body, Grid, Launch, Memory, Model, Node, Op, Place, Value};
use super::syntax::{Element, Kernel, Slot, V, load, stir, store};

type Motif = fn(&mut Generator);

/// Each with the percentage of its uses that are too wide for one group to take over.
const MOTIFS: [(Motif, u32); 16] = [
    (Generator::jumble, 50),
    (Generator::planes, 70),
    (Generator::pipeline, 50),
    (Generator::pipeline, 30),
    (Generator::picture_then_line, 40),
    (Generator::periodic_chain, 10),
    (Generator::irregular_chain, 0),
    (Generator::alike_chains, 0),
    (Generator::alike_chains, 0),
    (Generator::shuffles, 40),
    (Generator::small_feeds_wide, 70),
    (Generator::small_feeds_wide, 50),
    (Generator::control_flow, 80),
    (Generator::while_loop, 0),
    (Generator::time_loop, 70),
    (Generator::time_loop, 70),
];

pub fn generate(seed: u64, has_subgroups: bool) -> Model {
    let mut generator = Generator::new(seed, has_subgroups);
    let (motif, wide) = MOTIFS[(seed % MOTIFS.len() as u64) as usize];
    generator.choose_sizes(wide);
    motif(&mut generator);
    if generator.author.chance(15) {
        let second = generator.author.pick([Generator::jumble as Motif, Generator::pipeline]);
        second(&mut generator);
    }
    generator.model.root = generator.body;
    generator.model
}

struct Generator {
    author: Author,
    model: Model,
    /// The body that nodes are added to.
    body: Body,
    /// Arrays that motifs share.
    pool: Vec<Place>,
    is_in_loop: bool,
    labels: usize,
}

impl Generator {
    fn new(seed: u64, has_subgroups: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let runs = [rng.u32(..3), rng.u32(..3)];
        let model = Model { runs, is_for_large_gpu: rng.bool(), ..Model::default() };
        let (plane, line_group, plane_group) = ([0; 2], 0, [0; 2]);
        let (element, wildness) = (Element::Word, 0);
        let author =
            Author { rng, plane, line_group, plane_group, element, wildness, has_subgroups };
        Self {
            author,
            model,
            body: Body::default(),
            pool: Vec::new(),
            is_in_loop: false,
            labels: 0,
        }
    }

    fn choose_sizes(&mut self, wide: u32) {
        use Element::{Pair, Record, Triple, Word};
        let author = &mut self.author;
        author.plane = match author.chance(wide) {
            true => author.pick([[128, 72], [96, 96], [101, 83], [160, 53]]),
            false => author.pick([[16, 16], [32, 8], [19, 13], [24, 16], [8, 8], [33, 9]]),
        };
        author.line_group = author.pick([32, 64, 64, 128, 48]);
        author.plane_group = author.pick([[8, 8], [16, 4], [16, 8], [32, 8]]);
        author.element = author.pick([Word, Word, Word, Word, Word, Pair, Record, Triple]);
        author.wildness = author.pick([0, 8, 15, 25, 40]);
        self.pool = Vec::from_iter((0..3).map(|_| self.array(false)));
    }

    fn memory(&mut self, len: u32, is_transient: bool) -> Place {
        let memory = self.model.memories.len();
        let words = (0..len).map(|_| self.author.rng.u32(..)).collect();
        self.model.memories.push(Memory { words, is_transient });
        self.body.transients.extend(is_transient.then_some(memory));
        Place { memory, start: 0, len }
    }

    /// An element for each invocation, perhaps with room to shift.
    fn array(&mut self, is_transient: bool) -> Place {
        let len = self.author.count() * self.author.element.stride();
        let slack = if self.author.strays() { 256 } else { 0 };
        Place { len, ..self.memory(len + slack, is_transient) }
    }

    fn any_array(&mut self) -> Place {
        self.pool[self.author.rng.usize(..self.pool.len())]
    }

    fn two_arrays(&mut self) -> [Place; 2] {
        self.author.rng.shuffle(&mut self.pool);
        [self.pool[0], self.pool[1]]
    }

    fn kernel(&mut self, write: impl FnOnce(&mut Author) -> Kernel) -> usize {
        self.model.kernels.push(write(&mut self.author));
        self.model.kernels.len() - 1
    }

    fn map(&mut self, reads_own: u32) -> usize {
        let (is_plane, reads_own) = (self.author.chance(20), self.author.chance(reads_own));
        self.kernel(|author| author.map(is_plane, reads_own))
    }

    fn any_kernel(&mut self) -> usize {
        match self.author.rng.u32(..12) {
            0 => {
                let each = self.author.rng.u32(2..5);
                self.kernel(|author| author.strided(each))
            }
            1 => self.kernel(Author::scatter),
            2 => self.kernel(|author| author.reduce(false)),
            3 => self.kernel(Author::small_step),
            _ => self.map(50),
        }
    }

    fn add(&mut self, op: Op) {
        self.labels += 1;
        self.body.nodes.push(Node { label: self.labels, op });
    }

    fn nested(&mut self, is_loop: bool, fill: impl FnOnce(&mut Self)) -> Body {
        let outer = (std::mem::take(&mut self.body), self.is_in_loop);
        self.is_in_loop |= is_loop;
        fill(self);
        self.is_in_loop = outer.1;
        std::mem::replace(&mut self.body, outer.0)
    }

    fn value(&mut self, fixed: u32) -> Value {
        match self.author.rng.u32(..8) {
            0 => Value::Param,
            1 | 2 if self.is_in_loop => Value::Pass,
            _ => Value::Fixed(fixed),
        }
    }

    /// A launch just as the kernel is meant to be used.
    fn plain(&mut self, kernel: usize, mut places: [Place; 4]) -> Launch {
        let Kernel { size, elements, .. } = self.model.kernels[kernel];
        for (place, element) in places.iter_mut().zip(elements) {
            place.len -= place.len % element.stride();
            place.start -= place.start % element.stride();
            // Only a descriptor can say where such a struct starts.
            place.start = if element == Element::Tailed { 0 } else { place.start };
        }
        let salt = self.author.rng.u32(..);
        let arguments = [salt, self.author.plane[0], 0, 0].map(Value::Fixed);
        Launch { kernel, grid: Grid::Over(size), places, arguments }
    }

    /// A launch whose slices, size and arguments may stray.
    fn varied(&mut self, kernel: usize, mut places: [Place; 4]) -> Launch {
        let (group, stride) = (self.model.kernels[kernel].group, self.author.element.stride());
        for place in &mut places {
            let room = self.model.memories[place.memory].words.len() as u32 - place.len;
            if place.start == 0 && self.author.strays() {
                place.start = self.author.pick([1, stride, group[0] * stride, 256]).min(room);
            }
        }
        let mut launch = self.plain(kernel, places);
        if let Grid::Over([width, _]) = &mut launch.grid
            && *width > group[0]
            && self.author.strays()
            && self.author.chance(40)
        {
            *width -= group[0];
        }
        let [salt, time, spot] = [u32::MAX, 2, 2].map(|end| self.author.rng.u32(..end));
        let width = launch.arguments[1];
        launch.arguments = [self.value(salt), width, self.value(time), self.value(spot)];
        launch
    }

    /// Adds a launch that reads `from` and writes `to`.
    fn step(&mut self, kernel: usize, from: Place, to: Place) {
        let places = [from, self.any_array(), to, self.any_array()];
        let launch = self.varied(kernel, places);
        self.add(Op::Launch(launch));
    }

    /// Adds a launch again, with another salt.
    fn again(&mut self, launch: &Launch) {
        let mut launch = launch.clone();
        if let Value::Fixed(salt) = &mut launch.arguments[0] {
            *salt = self.author.rng.u32(..);
        }
        self.add(Op::Launch(launch));
    }

    fn jumble(&mut self) {
        let kernels = [(); 3].map(|()| self.any_kernel());
        let shared = self.pool.len();
        for _ in 0..self.author.rng.u32(..3) {
            let transient = self.array(true);
            self.pool.push(transient);
        }
        for _ in 0..self.author.rng.u32(3..8) {
            let [src, dst] = self.two_arrays();
            let (kernel, value) = (self.author.pick(kernels), self.author.rng.u32(..));
            match self.author.rng.u32(..12) {
                0 => self.add(Op::Fill(dst, value)),
                1 => self.add(Op::Copy { src, dst }),
                2 | 3 => self.step(kernel, dst, dst),
                _ => self.step(kernel, src, dst),
            }
        }
        self.pool.sort_by_key(|place| place.memory);
        self.pool.truncate(shared);
    }

    /// Each step feeds the next through a transient.
    fn pipeline(&mut self) {
        let kernels = [self.map(15), self.map(15)];
        let [mut from, last] = self.two_arrays();
        for index in 0..self.author.rng.usize(1..4) {
            let to = self.array(true);
            self.step(kernels[index % 2], from, to);
            from = if self.author.chance(15) { from } else { to };
        }
        let kernel = if self.author.strays() { self.any_kernel() } else { kernels[1] };
        self.step(kernel, from, last);
    }

    fn picture_then_line(&mut self) {
        let [picture, line] = [true, false].map(|is_plane| self.kernel(|a| a.map(is_plane, false)));
        let is_transient = self.author.rng.bool();
        let ([first, last], between) = (self.two_arrays(), self.array(is_transient));
        let [one, other] = if self.author.chance(75) { [picture, line] } else { [line, picture] };
        self.step(one, first, between);
        self.step(other, between, last);
    }

    /// Data changes lanes from step to step, and mostly stays in its group.
    fn shuffles(&mut self) {
        let first = self.kernel(|author| author.map(false, false));
        let kernels = [first, self.kernel(Author::shuffle), self.kernel(Author::shuffle)];
        let mut ends = self.two_arrays();
        for kernel in kernels.into_iter().cycle().take(self.author.pick([2, 2, 3, 12])) {
            self.step(kernel, ends[0], ends[1]);
            ends.reverse();
        }
    }

    /// Each invocation takes several elements, and mostly the same ones from step to step.
    fn planes(&mut self) {
        let (usual, mut ends) = (self.author.rng.u32(2..5), self.two_arrays());
        for _ in 0..self.author.rng.u32(2..5) {
            let each = usual + u32::from(self.author.strays());
            let kernel = self.kernel(|author| author.strided(each));
            self.step(kernel, ends[0], ends[1]);
            ends.reverse();
        }
    }

    /// A few launches that depend on each other in any order.
    fn links(&mut self, count: usize) -> Vec<Launch> {
        let (kernels, [a, b]) = ([self.map(100), self.map(100)], self.two_arrays());
        let link = |index: usize| {
            let [from, to] = if index.is_multiple_of(2) { [a, b] } else { [b, a] };
            let kernel = self.author.pick(kernels);
            self.varied(kernel, [from, from, to, to])
        };
        (0..count).map(link).collect()
    }

    fn periodic_chain(&mut self) {
        let period = self.author.rng.usize(1..4);
        let count = if self.author.count() > 1000 { 9 } else { self.author.rng.u32(9..40) };
        let count = count.div_ceil(period as u32);
        if self.author.rng.bool() {
            let links = self.links(period);
            let total = count as usize * period + self.author.rng.usize(..period);
            links.iter().cycle().take(total).for_each(|link| self.again(link));
        } else {
            let body =
                self.nested(true, |this| this.links(period).iter().for_each(|l| this.again(l)));
            self.add(Op::Repeat { count, body });
        }
    }

    fn irregular_chain(&mut self) {
        let links = self.links(3);
        for _ in 0..self.author.rng.u32(70..100) {
            let link = &links[self.author.rng.usize(..links.len())];
            self.again(link);
        }
    }

    fn alike_chains(&mut self) {
        let (chains, length) = (self.author.rng.u32(4..8), self.author.pick([1, 2, 3, 10]));
        let (kernels, input) = ([self.map(100), self.map(50)], self.any_array());
        let (is_sliced, is_transient) = (self.author.rng.bool(), self.author.rng.bool());
        let all = self.memory(input.len * chains, false);
        // Neighbours that overlap by an element are not independent.
        let pitch = input.len - if self.author.strays() { self.author.element.stride() } else { 0 };
        for chain in 0..chains {
            let slice = Place { start: chain * pitch, len: input.len, ..all };
            let end = if is_sliced { slice } else { self.memory(input.len, false) };
            let (between, mut from) = (self.memory(input.len, is_transient), input);
            for step in (0..length).rev() {
                let to = [end, between][step % 2];
                let launch = self.plain(kernels[step % 2], [from, input, to, to]);
                self.add(Op::Launch(launch));
                from = to;
            }
        }
    }

    fn small_feeds_wide(&mut self) {
        let (small, wide) = (self.kernel(Author::small_step), self.kernel(Author::broadcast));
        let is_transient = self.author.rng.bool();
        let (scalar, [input, output]) = (self.memory(8, is_transient), self.two_arrays());
        self.model.is_for_large_gpu |= self.author.count() > 1000;
        for _ in 0..self.author.pick([1, 1, 1, 2]) {
            let source = if self.author.strays() { output } else { input };
            self.step(small, source, scalar);
            let launch = self.varied(wide, [input, scalar, output, output]);
            self.add(Op::Launch(launch));
        }
    }

    /// A word that the device sets to some number below `end`.
    fn decision(&mut self, end: u32) -> Place {
        let body = vec![stir(load(Slot::A, 3)), store(Slot::Y, 0, (V >> 8) % end)];
        let kernel = self.kernel(|author| author.scalar(body));
        let is_transient = self.author.rng.bool();
        let (from, word) = (self.any_array(), self.memory(1, is_transient));
        let launch = self.plain(kernel, [from, from, word, word]);
        self.add(Op::Launch(launch));
        word
    }

    fn indirect(&mut self) {
        let kernel = self.kernel(|author| author.map(false, true));
        let groups = self.author.count() / self.model.kernels[kernel].group[0];
        let (count, [from, to]) = (self.decision(groups + 1), self.two_arrays());
        let launch = self.varied(kernel, [from, from, to, to]);
        self.add(Op::Launch(Launch { grid: Grid::Indirect(count), ..launch }));
    }

    fn branch(&mut self, inside: Motif) {
        let (flag, body) = (self.decision(3), self.nested(false, inside));
        self.add(Op::If { flag, body });
    }

    fn one_step(&mut self) {
        let (kernel, [from, to]) = (self.map(80), self.two_arrays());
        self.step(kernel, from, to);
    }

    fn control_flow(&mut self) {
        self.model.is_for_large_gpu |= self.author.rng.bool();
        match self.author.rng.u32(..5) {
            0 | 1 => self.indirect(),
            2 => self.branch(Self::pipeline),
            3 => self.branch(Self::indirect),
            _ => {
                let body = self.nested(true, |this| this.branch(Self::one_step));
                self.add(Op::Repeat { count: 3, body });
            }
        }
        self.one_step();
    }

    fn while_loop(&mut self) {
        let (flag, passes) = (self.memory(1, false), self.author.rng.u32(..6));
        let count_down = vec![store(Slot::Y, 0, load(Slot::Y, 0) - 1)];
        let count_down = self.kernel(|author| author.scalar(count_down));
        let inside =
            self.author.pick([Self::one_step as Motif, Self::pipeline, Self::control_flow]);
        let body = self.nested(true, |this| {
            inside(this);
            let launch = this.plain(count_down, [flag; 4]);
            this.add(Op::Launch(launch));
        });
        self.add(Op::Fill(flag, passes));
        let cap = self.author.pick([3, 1000, 1000, 1000, 1000, 1000]);
        self.add(Op::While { flag, cap, body });
    }

    fn time_loop(&mut self) {
        self.model.is_for_large_gpu |= self.author.rng.bool();
        let is_plane = self.author.chance(60);
        let stencil = self.kernel(|author| author.stencil(is_plane));
        let edges = self.author.chance(50).then(|| self.kernel(|author| author.edges(is_plane)));
        let source = self.author.chance(50).then(|| self.kernel(Author::source));
        let probe = self.author.chance(50).then(|| self.kernel(Author::probe));
        let (weights, trace) = (self.pool[0], self.memory(128, false));
        let mut fields = self.pool[1..].to_vec();
        if self.author.chance(25) {
            let is_transient = self.author.rng.bool();
            fields.push(self.array(is_transient));
        }
        let cells = self.author.count() - 32;
        let spots = [(); 2].map(|()| Value::Fixed(self.author.rng.u32(..cells)));
        let is_salted = self.author.chance(30);
        let time_step = |this: &mut Self, step: usize, time: Value| {
            let [now, next] = [step, step + 1].map(|index| fields[index % fields.len()]);
            let kernels = [(Some(stencil), now), (edges, now), (source, now), (probe, next)];
            for (index, (kernel, from)) in kernels.into_iter().enumerate() {
                let Some(kernel) = kernel else { continue };
                let mut launch = this.plain(kernel, [from, weights, next, trace]);
                let [salt, width, ..] = launch.arguments;
                let salt = if is_salted { salt } else { Value::Fixed(1) };
                launch.arguments = [salt, width, time, spots[index % 2]];
                this.add(Op::Launch(launch));
            }
        };
        let steps = self.author.rng.usize(6..21);
        if self.author.chance(70) {
            (0..steps).for_each(|step| time_step(self, step, Value::Fixed(step as u32)));
        } else {
            let round =
                |this: &mut Self| (0..fields.len()).for_each(|s| time_step(this, s, Value::Pass));
            let body = self.nested(true, round);
            self.add(Op::Repeat { count: steps.div_ceil(fields.len()) as u32, body });
        }
    }
}
