//! Tells from a plan which passes of the optimiser had an effect.

use std::collections::BTreeSet;

use command_graph::plan::{Groups, Mapping, Plan, Seat};

use super::Case;
use super::legality::with_origins;

pub const PASSES: [&str; 14] = [
    "fuse in lane",
    "fuse with a barrier",
    "flatten",
    "fold",
    "collapse",
    "whole loop",
    "merge",
    "roll periodic",
    "roll mixed",
    "registers",
    "trim",
    "stride",
    "tile",
    "relay",
];

pub fn fired(case: &Case, plan: &Plan) -> BTreeSet<&'static str> {
    let ops = || plan.segments.iter().flat_map(|segment| &segment.ops);
    let is_dropped = |origin| ops().all(|op| !op.origins.contains(origin));
    let has_dropped = with_origins(case, plan).keys().any(is_dropped);
    let mut fired = BTreeSet::new();
    for op in ops() {
        let Some(dispatch) = op.work.dispatches().first() else { continue };
        let structure = plan.shapes[dispatch.shape].structure();
        let is_serial = |seat: &Seat| matches!(seat.mapping, Mapping::Serial { .. });
        let is_tiled = |seat: &Seat| matches!(seat.mapping, Mapping::Tiled { .. });
        let has_fused = |barrier| {
            op.seats.windows(2).any(|pair| {
                pair.iter().all(|seat| seat.origin.is_some() && !is_serial(seat) && !is_tiled(seat))
                    && pair[0].instance == pair[1].instance
                    && pair[1].barrier_before == barrier
            })
        };
        let is_relay = plan.shapes[dispatch.shape].is_relay();
        let is_wide = |seat: &Seat| {
            let groups =
                seat.leg.as_ref().map_or(dispatch.groups, |leg| Groups::Direct(leg.groups));
            matches!(groups, Groups::Direct([x, y, _]) if x * y > 1)
        };
        let signs: [bool; PASSES.len()] = [
            has_fused(false),
            has_fused(true),
            op.seats.iter().any(|seat| matches!(seat.mapping, Mapping::Flattened(_))),
            op.seats.iter().any(|seat| is_wide(seat) && is_serial(seat)),
            op.seats.len() > 1 && op.seats.iter().all(is_serial),
            structure.has_while,
            !is_relay && op.seats.iter().any(|seat| seat.instance > 0),
            structure.has_repeat,
            structure.has_choice,
            structure.registers > 0,
            has_dropped,
            op.seats.iter().any(|seat| seat.mapping == Mapping::Strided),
            op.seats.iter().any(is_tiled),
            is_relay,
        ];
        fired.extend(PASSES.into_iter().zip(signs).filter_map(|(pass, sign)| sign.then_some(pass)));
    }
    fired
}
