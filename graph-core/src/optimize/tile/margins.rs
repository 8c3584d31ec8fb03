//! Follows how far in from the rim a region is spoiled, and so how many steps a dispatch can run.

use smallvec::SmallVec;

use super::MAX_ARRAYS;

/// Bounds the size of a dispatch's table, and its loops on any driver.
const MAX_STEPS: usize = 96;

/// Cells along a row, and rows.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Reach(pub [u32; 2]);

impl Reach {
    pub fn farther(self, other: Self) -> Self {
        Self([0, 1].map(|axis| self.0[axis].max(other.0[axis])))
    }

    fn beyond(self, other: Self) -> Self {
        Self([0, 1].map(|axis| self.0[axis] + other.0[axis]))
    }
}

/// How far from its home a lane reads and writes one array.
#[derive(Clone, Copy, Default)]
pub(super) struct Reaches {
    pub reads: Option<Reach>,
    pub writes: Option<Reach>,
}

/// For each array, the width of the rim that holds wrong values.
type Margins = SmallVec<Reach, MAX_ARRAYS>;

/// The margins after `step`, if they and all that the step needs stay within the halo.
fn after(margins: &[Reach], step: &[Reaches], halo: Reach) -> Option<Margins> {
    let arrays = step.iter().zip(margins);
    let needs = arrays.clone().filter_map(|(array, &margin)| Some(array.reads?.beyond(margin)));
    let spoiled = needs.fold(Reach::default(), Reach::farther);
    let grown = |(array, &old): (&Reaches, &Reach)| {
        array.writes.map_or(old, |writes| old.farther(spoiled.beyond(writes)))
    };
    let margins: Margins = arrays.map(grown).collect();
    let widest = margins.iter().copied().fold(spoiled, Reach::farther);
    (halo.farther(widest) == halo).then_some(margins)
}

/// The first step of each dispatch. Their number is even, so that the last stores to the arrays.
pub(super) fn divide(steps: &[&[Reaches]], halo: Reach) -> Option<Vec<usize>> {
    let fresh: Margins = std::iter::repeat_n(Reach::default(), steps.first()?.len()).collect();
    let (mut starts, mut margins) = (vec![0], fresh.clone());
    for (index, step) in steps.iter().enumerate() {
        let has_room = index - starts[starts.len() - 1] < MAX_STEPS;
        margins = match after(&margins, step, halo).filter(|_| has_room) {
            Some(margins) => margins,
            None => {
                starts.push(index);
                after(&fresh, step, halo)?
            }
        };
    }
    if starts.len() % 2 == 1 {
        let end = |at: usize| starts.get(at + 1).copied().unwrap_or(steps.len());
        let halved = (0..starts.len()).rfind(|&at| end(at) - starts[at] > 1)?;
        starts.insert(halved + 1, starts[halved].midpoint(end(halved)));
    }
    Some(starts)
}
