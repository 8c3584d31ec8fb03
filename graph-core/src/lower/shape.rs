//! All that a dispatch's code depends on. Dispatches of equal shape share a pipeline.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Shared;
use crate::compile::program::{Fetch, Mapping, Proofs, TileGrid};
use crate::shader::{Kernel, VariableOf};
use crate::texture::HandleSlot;

/// The code of a dispatch, without the addresses and values that it runs on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub(super) body: Body,
    /// Whether each binding is writable.
    pub(super) slots: SmallVec<bool, 16>,
    /// The bindings after those, one for each of the handles of a lone kernel.
    pub(super) handles: Vec<HandleSlot>,
    pub(super) record_words: u32,
    /// The binding that holds spilled words and columns.
    pub(super) table: Option<usize>,
    /// For one piece of a split launch, the id of its first group.
    pub(super) first_group: Option<[Word; 3]>,
    pub(super) relay: Option<RelayShape>,
    /// The word to set if the driver ends the loops early.
    pub(super) loop_cap_status: Option<Place>,
}

/// What each group of a dispatch, or of a leg, does.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Body {
    pub group: [u32; 3],
    pub parts: SmallVec<PartShape, 1>,
    pub instances: u32,
    pub registers: Vec<RegisterShape>,
    pub tiling: Option<Box<TilingShape>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RelayShape {
    pub groups: u32,
    pub calls_roll: bool,
    pub patience: [u32; 2],
    pub table_words: u32,
    /// The binding of the word at which the groups meet.
    pub slot: usize,
    /// A bit for each binding that shares bytes with another, where either is written.
    pub aliased: u128,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct LegShape {
    pub body: Body,
    /// Those of one instance.
    pub groups: [u32; 3],
    pub width: u32,
    pub abreast: u32,
    pub first: u32,
    pub fetches: Vec<(Fetch, Word)>,
}

/// Where the code finds a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Word {
    Const(u32),
    /// In the push constants.
    Record(u32),
    /// In the table, for want of room in the push constants.
    Spilled(u32),
    /// In the table, at this index plus the current row.
    Column(u32),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum PartShape {
    Stage(StageShape),
    Barrier,
    Repeat {
        count: u32,
        live: Option<Place>,
        parts: Vec<PartShape>,
    },
    /// Runs `count` times the arm that `pick` says, on the row of that arm that it says.
    Choice {
        count: u32,
        pick: [Word; 2],
        arms: Vec<Vec<PartShape>>,
    },
    Leg(Box<LegShape>),
    Meeting,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct StageShape {
    pub kernel: Shared<Kernel>,
    pub variables: SmallVec<Source, 2>,
    pub guard: Option<Place>,
    /// For an indirect launch that the shader loops over, where the counts are.
    pub counts: Option<Place>,
    /// Invocations at or beyond this are masked.
    pub extent: Option<[Word; 3]>,
    /// The kernel's own groups, where the code needs them and the host knows them.
    pub groups: Option<[Word; 3]>,
    /// The length of the stage's columns.
    pub rows: u32,
    pub mapping: Mapping,
    pub proofs: Proofs,
}

/// An element of a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub slot: usize,
    pub base: Word,
}

/// Where a kernel's variable gets its data.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Memory { place: Place, len: Word },
    Inline(SmallVec<Word, 2>),
    Register { index: usize, len: Word },
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct RegisterShape {
    /// Gives the element's type.
    pub variable: VariableOf,
    /// The array that the element lies in, and its length, if it is loaded or stored at all.
    pub array: Option<(Place, Word)>,
    pub index: [u32; 4],
    pub load: bool,
    pub store: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TilingShape {
    pub grid: TileGrid,
    /// For each tile: a variable that gives its type, and where it is loaded from and stored to.
    pub tiles: Vec<(VariableOf, [Place; 2])>,
    pub homes: Vec<Place>,
}

/// The outline of a shape's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Structure {
    pub group: [u32; 3],
    /// How many buffers have each lane's element kept in a register.
    pub registers: usize,
    /// Whether it runs the passes of a `while`.
    pub has_while: bool,
    /// Whether it loops over a stretch of kernels that repeats.
    pub has_repeat: bool,
    /// Whether it takes the order of its kernels from a table.
    pub has_choice: bool,
}

impl Shape {
    pub fn structure(&self) -> Structure {
        let mut structure = Structure {
            group: self.body.group,
            registers: self.bodies().map(|body| body.registers.len()).sum(),
            has_while: false,
            has_repeat: false,
            has_choice: false,
        };
        for part in all_parts(&self.body.parts) {
            match part {
                PartShape::Repeat { live: Some(_), .. } => structure.has_while = true,
                PartShape::Repeat { .. } => structure.has_repeat = true,
                PartShape::Choice { .. } => structure.has_choice = true,
                _ => {}
            }
        }
        structure
    }

    /// Whether its groups pass data to each other. The back end must then make every access to a
    /// buffer or to local memory one that barriers order, and heed [`Self::is_aliased`].
    pub fn is_relay(&self) -> bool {
        self.relay.is_some()
    }

    /// Whether what a relay writes through one binding may be used through this other, or the
    /// other way round.
    pub fn is_aliased(&self, binding: u32) -> bool {
        self.relay.and_then(|relay| relay.aliased.checked_shr(binding)).is_some_and(|b| b & 1 == 1)
    }

    /// Whether each of the first bindings, which are storage buffers, is writable.
    pub fn bindings(&self) -> &[bool] {
        &self.slots
    }

    /// The bindings that follow the buffers.
    pub fn handles(&self) -> &[HandleSlot] {
        &self.handles
    }

    /// The size of the push constants.
    pub fn record_bytes(&self) -> u32 {
        self.record_words * 4
    }

    /// Whether every loop is known to end.
    pub fn loops_end(&self) -> bool {
        self.stages().iter().all(|stage| stage.proofs.loops_end)
    }

    /// The names of the kernels, for logs and debuggers.
    pub fn name(&self) -> String {
        let names: Vec<_> = self.stages().iter().map(|stage| &*stage.kernel.name).collect();
        names.join("+")
    }

    /// Those of `shapes` that no later plan can have. Kernels compare by identity, so that is so of
    /// a shape with a kernel that nothing holds but `shapes`.
    pub fn obsolete<'a>(shapes: impl Iterator<Item = &'a Arc<Self>>) -> Vec<Arc<Self>> {
        let shapes = Vec::from_iter(shapes.map(|shape| (shape, shape.kernels())));
        let mut holds = FxHashMap::<_, usize>::default();
        for &kernel in shapes.iter().flat_map(|(_, kernels)| kernels) {
            *holds.entry(Arc::as_ptr(&kernel.0)).or_default() += 1;
        }
        let is_gone =
            |Shared(kernel): &Shared<_>| Arc::strong_count(kernel) == holds[&Arc::as_ptr(kernel)];
        let obsolete = shapes.iter().filter(|(_, kernels)| kernels.iter().copied().any(is_gone));
        obsolete.map(|&(shape, _)| shape.clone()).collect()
    }

    /// Each hold that this has on a kernel.
    fn kernels(&self) -> Vec<&Shared<Kernel>> {
        let tilings = self.bodies().flat_map(|body| &body.tiling);
        let tiles = tilings.flat_map(|tiling| &tiling.tiles).map(|(tile, _)| tile);
        let registers = self.bodies().flat_map(|body| &body.registers);
        let variables = registers.map(|register| &register.variable).chain(tiles);
        let launched = self.stages().into_iter().map(|stage| &stage.kernel);
        launched.chain(variables.map(|(kernel, _)| kernel)).collect()
    }

    /// Its own, then those of its legs.
    fn bodies(&self) -> impl Iterator<Item = &Body> {
        let legs = all_parts(&self.body.parts).into_iter().filter_map(|part| match part {
            PartShape::Leg(leg) => Some(&leg.body),
            _ => None,
        });
        [&self.body].into_iter().chain(legs)
    }

    pub(super) fn stages(&self) -> Vec<&StageShape> {
        stages(&self.body.parts)
    }
}

/// `parts`, each followed by all that it holds.
fn all_parts<'a>(parts: &'a [PartShape]) -> Vec<&'a PartShape> {
    let inner = |part: &'a PartShape| match part {
        PartShape::Stage(_) | PartShape::Barrier | PartShape::Meeting => Vec::new(),
        PartShape::Repeat { parts, .. } => all_parts(parts),
        PartShape::Choice { arms, .. } => arms.iter().flat_map(|arm| all_parts(arm)).collect(),
        PartShape::Leg(leg) => all_parts(&leg.body.parts),
    };
    parts.iter().flat_map(|part| [part].into_iter().chain(inner(part))).collect()
}

pub(super) fn stages<'a>(parts: &'a [PartShape]) -> Vec<&'a StageShape> {
    let stage = |part: &'a PartShape| if let PartShape::Stage(s) = part { Some(s) } else { None };
    all_parts(parts).into_iter().filter_map(stage).collect()
}
