//! What the analysis tells lowering that it may leave out.

use super::*;
use crate::call::Call;
use crate::compile::program::Proofs;
use crate::optimize::analysis::Analyst;

fn proofs(body: &str) -> Proofs {
    let (target, data) = (Sketch::new().0.target, buffer(256));
    let call = Call::new(&kernel(body).over(256).on(&buffer(256), &data), &target);
    Analyst::new(&target).summary(&call.unwrap().unwrap()).unwrap().proofs
}

fn check(holds: fn(Proofs) -> bool, proven: &[&str], unproven: &[&str]) {
    proven.iter().for_each(|body| assert!(holds(proofs(body)), "{body}"));
    unproven.iter().for_each(|body| assert!(!holds(proofs(body)), "{body}"));
}

#[test]
fn bounds_checks_go_only_where_the_range_is_proven() {
    check(
        |proofs| proofs.in_range == u64::MAX,
        &["y[i] = 1u;", "if i < 255u { y[i + 1u] = 1u; }", "y[x[i] % 256u] = 1u;"],
        &[
            "y[i + 1u] = 1u;",
            "y[i - 1u] = 1u;",
            "if i <= 255u { y[i + 1u] = 1u; }",
            "if i32(i) - 1 < 255 { y[i - 1u] = 1u; }",
            "if i - 1u > 300u { y[i + 256u] = 1u; }",
            "y[x[i] % 257u] = 1u;",
            "y[i32(x[i]) % 256] = 1u;",
            "y[(i - 1u) / 2u + 1u] = 1u;",
            "for (var n = 0u; n < x[i]; n++) { y[n] = 1u; }",
        ],
    );
}

#[test]
fn local_memory_goes_unzeroed_only_if_it_is_written_first() {
    let read = "workgroupBarrier(); y[i] = tile[63u - lane];";
    let unproven = [
        "tile[lane] += 1u;",
        "tile[lane / 2u] = 1u;",
        "tile[lane + 1u] = 1u;",
        "if lane > 0u { tile[lane] = 1u; }",
        "if group.x > 0u { tile[lane] = 1u; }",
        "if i < 255u { tile[lane] = 1u; }",
        "if x[i] > 0u { tile[lane] = 1u; }",
    ];
    let unproven = unproven.map(|write| format!("{write} {read}"));
    let holds = |proofs: Proofs| proofs.written_first == 1;
    check(holds, &[&format!("tile[lane] = 1u; {read}")], &unproven.each_ref().map(String::as_str));
}

#[test]
fn a_local_array_becomes_a_register_only_if_no_lanes_meet_in_it() {
    check(
        |proofs| proofs.lane_private == 1,
        &["tile[lane] = 1u; y[i] = tile[lane];"],
        &[
            "tile[lane] = 1u; workgroupBarrier(); y[i] = tile[63u - lane];",
            "tile[0] = 1u; workgroupBarrier(); y[i] = tile[0];",
            "tile[lane + 1u] = 1u; y[i] = tile[lane + 1u];",
        ],
    );
}

#[test]
fn a_loop_is_known_to_end_only_if_its_counter_must_arrive() {
    check(
        |proofs| proofs.loops_end,
        &["for (var n = 0u; n < x[i]; n++) { y[i]++; }"],
        &[
            "for (var n = 0u; n <= x[i]; n++) { y[i]++; }",
            "for (var n = 0u; n < x[i]; n += 2u) { y[i]++; }",
            "for (var n = 0u; n < x[i]; n += 0u) { y[i]++; }",
            "for (var n = 0u; n < x[i]; n++) { n = y[i]; }",
        ],
    );
}
