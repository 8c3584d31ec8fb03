//! What one dispatch does, before it has memory or code.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::buffer::{Value, View};
use crate::call::{Access, Call, divide, volume};
use crate::plan::{Seat, Unfused};
use crate::shader::VariableOf;
use crate::target::Target;

/// One call, or several that the optimiser put together.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub parts: SmallVec<Part, 1>,
    pub group: [u32; 3],
    /// `None` for an indirect launch.
    pub groups: Option<[u32; 3]>,
    /// Independent copies that run side by side, along the z axis of the grid.
    pub instances: u32,
    pub registers: Vec<Register>,
    /// With this, what the stages call registers are its tiles.
    pub tiling: Option<Box<Tiling>>,
    /// With this, the parts are legs and meetings.
    pub relay: Option<Box<Relay>>,
    /// Whether this only zeroes a transient ahead of its first use.
    pub is_zeroing: bool,
    /// For a lone call that may pass the driver's cap on loop iterations: the word to set if it does.
    pub loop_cap_status: Option<Box<View>>,
    /// Why the optimiser left this apart from what it waits for.
    pub unfused: Option<Unfused>,
    /// The calls that the optimiser put together, for inspection.
    pub seats: Box<[Seat]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Stage(Stage),
    /// Makes what a group has written visible to all its lanes.
    Barrier,
    /// Ends early once `live`, if given, is zero.
    Repeat {
        count: u32,
        live: Option<View>,
        parts: Vec<Part>,
    },
    /// For each pick in turn, runs an arm on one of the arm's rows.
    Choice {
        picks: Vec<[u32; 2]>,
        arms: Vec<Vec<Part>>,
    },
    Leg(Box<Leg>),
    /// Makes what any group has written visible to all.
    Meeting,
}

pub(crate) const MAX_RELAY_BINDINGS: u32 = u128::BITS;
/// A relay keeps a table of up to this size in local memory.
pub(crate) const NEAR_TABLE_BYTES: u32 = 4 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Relay {
    /// Whether the groups attend the meeting that comes before all work.
    pub calls_roll: bool,
    /// By its id, the first and the last level that uses a transient, where that is known.
    pub spans: FxHashMap<u64, [u32; 2]>,
}

/// A program whose groups are shared out among those of a relay.
#[derive(Clone, Debug)]
pub(crate) struct Leg {
    /// It has `width` instances for each row of the enclosing loops.
    pub program: Program,
    pub width: u32,
    /// How many of an instance's groups one of the relay's runs at once.
    pub abreast: u32,
    /// The relay's group that takes the first of them.
    pub first: u32,
    /// Each with its first element in the first group, which often differs where all else is alike.
    pub fetches: Vec<(Fetch, u32)>,
}

/// Elements of a stage's variable that a group loads ahead, only to have them in its cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fetch {
    pub stage: usize,
    pub variable: usize,
    /// How far the elements move with each of the group's ids.
    pub shifts: [u32; 3],
    pub step: u32,
    pub count: u32,
    /// No row of the stage has fewer elements.
    pub len: u32,
}

/// One place in a program where a kernel runs.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    /// The call for each instance and iteration, the innermost loop varying fastest. A shorter
    /// list repeats. All have one kernel, and arguments of the same kinds.
    pub calls: SmallVec<Arc<Call>, 1>,
    pub mapping: Mapping,
    pub proofs: Proofs,
    /// Variables, by index, that live in one of the program's registers.
    pub registers: Vec<(usize, usize)>,
    /// A high guess at the instructions that one invocation executes.
    pub weight: u64,
    /// Only the optimiser fills this in.
    pub driver_usage: DriverUsage,
}

/// Upper estimates for a piece of generated code.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DriverUsage {
    pub compile_ns: u64,
    /// As a driver that caps them counts them. `u64::MAX` if there is no known bound.
    pub loop_iterations: u64,
}

/// How a kernel's groups lie on the groups of the dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mapping {
    /// An invocation keeps its global id.
    Direct,
    /// A one-dimensional kernel's ids count through a box of this size, x first.
    Flattened([u32; 3]),
    /// One group of the dispatch runs them all, `abreast` at a time.
    Serial { abreast: u32 },
    /// The dispatch's groups take turns at an indirect launch's columns of groups.
    Strided,
    /// An invocation runs in each group whose region holds its home cell. That is its own number,
    /// unless `homes` is the index of a list of them in the tiling.
    Tiled { homes: Option<u32> },
}

/// What holds for all of a stage's calls. Masks have a bit for each variable or local.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Proofs {
    /// Variables that are never indexed out of range.
    pub in_range: u64,
    /// Locals of which nothing is read before it is written.
    pub written_first: u64,
    /// Local arrays in which each lane keeps to one element of its own.
    pub lane_private: u64,
    pub loops_end: bool,
}

pub(crate) fn has_bit(mask: u64, index: usize) -> bool {
    index < 64 && mask >> index & 1 == 1
}

/// An array element that each invocation keeps in a register from start to end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    /// The element is this first number plus the global id times the other three.
    pub index: [u32; 4],
    /// False if the old value is never needed.
    pub load: bool,
    /// False if the new value is never needed.
    pub store: bool,
}

/// Arrays of which each group keeps a region in local memory, from start to end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiling {
    pub grid: TileGrid,
    pub tiles: Vec<Tile>,
    /// Lists of `u32`.
    pub homes: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    /// The id of the buffer that the calls name.
    pub buffer: u64,
    pub src: View,
    pub dst: View,
    /// Gives the element's type.
    pub variable: VariableOf,
}

/// Arrays of `cells` elements in rows of `pitch`. A region is a tile with a halo on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TileGrid {
    pub cells: u32,
    pub pitch: u32,
    pub region: [u32; 2],
    pub halo: [u32; 2],
}

impl TileGrid {
    pub fn tile(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.region[axis] - 2 * self.halo[axis])
    }

    pub fn groups(&self) -> [u32; 3] {
        divide(
            [self.pitch, self.cells.div_ceil(self.pitch), 1],
            [self.tile()[0], self.tile()[1], 1],
        )
    }
}

impl Stage {
    fn new(call: Arc<Call>) -> Self {
        let (mapping, proofs) = (Mapping::Direct, Proofs::default());
        Self {
            weight: call.kernel.weight,
            driver_usage: DriverUsage::default(),
            calls: [call].into(),
            mapping,
            proofs,
            registers: Vec::new(),
        }
    }

    /// Whether a variable's value is compiled in. A stencil's sizes are, so that the driver sees
    /// that each step's indices are those of the step before.
    pub fn is_baked(&self, variable: usize) -> bool {
        let call = &self.calls[0];
        self.mapping == Mapping::Tiled { homes: None }
            && call.is_inline(variable)
            && call.kernel.variables[variable].layout.has_integers()
    }

    /// The register that holds a variable's element.
    pub fn register_of(&self, variable: usize) -> Option<usize> {
        self.registers.iter().find(|(index, _)| *index == variable).map(|&(_, register)| register)
    }
}

impl Program {
    pub fn new(call: Arc<Call>) -> Self {
        Self {
            group: call.kernel.group,
            groups: call.groups(),
            parts: [Part::Stage(Stage::new(call))].into(),
            instances: 1,
            registers: Vec::new(),
            tiling: None,
            relay: None,
            is_zeroing: false,
            loop_cap_status: None,
            unfused: None,
            seats: Box::default(),
        }
    }

    /// Whether the stages that use a register also touch its buffer.
    pub fn is_in_memory(&self, register: usize) -> bool {
        self.registers.get(register).is_some_and(|register| register.load || register.store)
    }

    /// Visits each stage and leg of this program itself, with the times that an instance runs it.
    fn for_each_part<'a>(&'a self, visit: &mut dyn FnMut(&'a Part, u64)) {
        fn walk<'a>(parts: &'a [Part], times: u64, visit: &mut dyn FnMut(&'a Part, u64)) {
            for part in parts {
                match part {
                    Part::Stage(_) | Part::Leg(_) => visit(part, times),
                    Part::Barrier | Part::Meeting => {}
                    Part::Repeat { count, parts, .. } => {
                        walk(parts, times * u64::from(*count), visit);
                    }
                    Part::Choice { picks, arms } => {
                        for (arm, parts) in (0..).zip(arms) {
                            let turns = picks.iter().filter(|pick| pick[0] == arm).count() as u64;
                            walk(parts, times * turns, visit);
                        }
                    }
                }
            }
        }
        walk(&self.parts, 1, visit);
    }

    pub fn legs(&self) -> Vec<&Leg> {
        let mut legs = Vec::new();
        self.for_each_part(&mut |part, _| {
            if let Part::Leg(leg) = part {
                legs.push(&**leg);
            }
        });
        legs
    }

    /// Visits each stage, those of legs too, with the number of times that an instance runs it.
    pub fn for_each_stage<'a>(&'a self, mut visit: impl FnMut(&'a Stage, u64)) {
        self.for_each_part(&mut |part, times| match part {
            Part::Stage(stage) => visit(stage, times),
            Part::Leg(leg) => leg.program.for_each_part(&mut |part, inner| {
                if let Part::Stage(stage) = part {
                    visit(stage, times.saturating_mul(inner * u64::from(leg.width)));
                }
            }),
            _ => {}
        });
    }

    pub fn for_each_access<'a>(&'a self, visit: &mut dyn FnMut(Access<'a>)) {
        self.loop_cap_status.iter().for_each(|view| visit(Access { view, writes: true }));
        for tile in self.tiling.iter().flat_map(|tiling| &tiling.tiles) {
            visit(Access { view: &tile.src, writes: false });
            visit(Access { view: &tile.dst, writes: true });
        }
        self.for_each_part(&mut |part, _| match part {
            Part::Leg(leg) => leg.program.for_each_access(visit),
            Part::Stage(stage) => {
                for call in &stage.calls {
                    let reaches_memory = |access: &Access<'_>| {
                        let mut registers = stage.registers.iter();
                        registers
                            .find(|&&(variable, _)| {
                                call.arguments[variable].view() == Some(access.view)
                            })
                            .is_none_or(|&(_, register)| self.is_in_memory(register))
                    };
                    call.accesses().filter(reaches_memory).for_each(&mut *visit);
                }
            }
            _ => {}
        });
    }

    /// Whether this runs the passes of a `while`.
    pub fn is_while(&self) -> bool {
        matches!(*self.parts, [Part::Repeat { live: Some(_), .. }])
    }

    /// A high guess at the running time, in nanoseconds.
    pub fn cost(&self, target: &Target) -> u64 {
        let mut cost = 2_000u64;
        self.for_each_stage(|stage, times| {
            // The first is what an indirect launch is taken to have.
            let (unknown, lanes) = match stage.mapping {
                Mapping::Serial { .. } => (4096, 128),
                // One group may be left to do it all.
                _ if self.relay.is_some() => (32 << 10, 128),
                _ => (1 << 20, target.lanes),
            };
            let invocations = match (stage.mapping, &self.relay, self.groups) {
                // With the halos.
                (Mapping::Tiled { .. }, Some(_), Some(groups)) => {
                    volume(groups) * volume(self.group)
                }
                _ => stage.calls[0].invocations().map_or(unknown, volume),
            };
            let waves = invocations.saturating_mul(self.instances.into()).div_ceil(lanes.into());
            cost = cost.saturating_add(waves.saturating_mul(stage.weight).saturating_mul(times));
        });
        cost
    }
}
