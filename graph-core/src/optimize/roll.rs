//! Lays a cluster's seats out as code, so that what repeats is compiled once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::compile::program::Part;

/// The longest stretch that is looked for as the body of a loop.
const MAX_PERIOD: usize = 64;
/// Fewer seats than this are faster written out.
const MIN_ROLLED: usize = 8;
/// The most stages in one shader. Drivers take over a millisecond to compile each.
pub(super) const MAX_STAGES: usize = 48;

/// Seats, by their places in a cluster.
#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Single(usize),
    /// The first `period` seats of `seats`, over and over.
    Periodic {
        seats: Range<usize>,
        period: usize,
    },
    /// Seats of a few forms in no regular order: those of each form.
    Mixed(Vec<Vec<usize>>),
}

/// `loose` numbers the seats' forms, and `strict` does so telling buffers apart. Rolling by the
/// second makes for faster code, where that is short enough.
pub(super) fn roll(loose: &[u32], strict: impl FnOnce() -> Vec<u32>) -> Option<Vec<Piece>> {
    if loose.len() < MIN_ROLLED {
        return Some((0..loose.len()).map(Piece::Single).collect());
    }
    periodic(&strict(), MIN_ROLLED, MAX_STAGES / 2)
        .or_else(|| periodic(loose, MIN_ROLLED, MAX_STAGES))
        .or_else(|| mixed(loose))
}

/// As [`roll`], for the levels of a relay. Each is long enough to be worth a loop of two turns.
pub(super) fn roll_levels(forms: &[u32]) -> Option<Vec<Piece>> {
    periodic(forms, 2, MAX_STAGES / 2).or_else(|| mixed(forms))
}

/// The code of `pieces`, given the `code` that runs any one of some places of one form.
pub(super) fn assemble(
    pieces: Vec<Piece>,
    mut code: impl FnMut(&[usize]) -> Option<Vec<Part>>,
) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Single(place) => parts.extend(code(&[place])?),
            Piece::Periodic { seats, period } => {
                let mut body = Vec::new();
                for offset in 0..period {
                    body.extend(code(&Vec::from_iter(seats.clone().skip(offset).step_by(period)))?);
                }
                let count = (seats.len() / period) as u32;
                parts.push(Part::Repeat { count, live: None, parts: body });
            }
            Piece::Mixed(arms) => {
                let mut picks = vec![[0; 2]; arms.iter().map(Vec::len).sum()];
                for (arm, places) in (0..).zip(&arms) {
                    (0..).zip(places).for_each(|(row, &place)| picks[place] = [arm, row]);
                }
                let arms = arms.iter().map(|places| code(places)).collect::<Option<_>>()?;
                parts.push(Part::Choice { picks, arms });
            }
        }
    }
    Some(parts)
}

fn periodic(forms: &[u32], least: usize, max_stages: usize) -> Option<Vec<Piece>> {
    let (mut pieces, mut stages, mut start) = (Vec::new(), 0, 0);
    while start < forms.len() {
        let rest = &forms[start..];
        let mut best = (0, 1);
        for period in 1..=MAX_PERIOD.min(rest.len() / 2) {
            let matching = rest.iter().zip(&rest[period..]).take_while(|(a, b)| a == b).count();
            let covered = (matching / period + 1) * period;
            if covered >= least.max(2 * period) && covered > best.0 + period {
                best = (covered, period);
            }
            if best.0 + period >= rest.len() {
                break;
            }
        }
        let (covered, period) = best;
        pieces.push(if covered > 0 {
            Piece::Periodic { seats: start..start + covered, period }
        } else {
            Piece::Single(start)
        });
        start += covered.max(1);
        stages += period;
        if stages > max_stages {
            return None;
        }
    }
    Some(pieces)
}

fn mixed(forms: &[u32]) -> Option<Vec<Piece>> {
    let (mut arm_of, mut arms) = (FxHashMap::default(), Vec::<Vec<usize>>::new());
    for (seat, form) in forms.iter().enumerate() {
        let arm = *arm_of.entry(form).or_insert(arms.len());
        arms.resize_with(arms.len().max(arm + 1), Vec::new);
        arms[arm].push(seat);
    }
    (arms.len() <= MAX_STAGES).then(|| vec![Piece::Mixed(arms)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rolled(forms: &[u32]) -> Option<Vec<Piece>> {
        roll(forms, || forms.to_vec())
    }

    #[test]
    fn a_repeat_between_odd_ends_becomes_a_loop() {
        let forms: Vec<u32> = [7].into_iter().chain([1, 2].repeat(500)).chain([9]).collect();
        let body = Piece::Periodic { seats: 1..1001, period: 2 };
        assert_eq!(rolled(&forms), Some(vec![Piece::Single(0), body, Piece::Single(1001)]));
    }

    #[test]
    fn an_irregular_order_has_one_arm_for_each_form() {
        let forms: Vec<u32> =
            (0..400u32).map(|i| i.wrapping_mul(i).wrapping_mul(0x9e37_79b9) >> 30).collect();
        assert!(matches!(rolled(&forms).as_deref(), Some([Piece::Mixed(arms)]) if arms.len() == 4));
    }

    #[test]
    fn too_many_forms_do_not_fit() {
        assert_eq!(rolled(&Vec::from_iter(0..100)), None);
    }
}
