//! When work may be collapsed into one group, or repeated by every group.

use super::Joint::{Apart, Collapsed, Folded};
use super::*;

fn broadcast() -> Kernel {
    kernel("y[i] = x[0];")
}

#[test]
fn a_step_is_folded_only_if_doing_it_twice_does_no_harm() {
    let step = |body| grouped("1", body).over(1);
    for (body, expected) in [
        ("y[0] = x[3];", Folded),
        ("y[0] = tile[x[0]];", Folded),
        ("y[0] += 1u;", Apart),
        ("y[0] = 1u; y[0] = 2u;", Apart),
        ("atomicStore(&y_atomic[0], 1u); atomicStore(&y_atomic[1], 1u);", Apart),
        ("atomicAdd(&y_atomic[0], 1u);", Apart),
        ("y[0] = atomicAdd(&ticket, 1u);", Apart),
        ("y[0] = subgroupAdd(1u);", Apart),
    ] {
        assert_eq!(joint_of(&step(body), &broadcast().over(1 << 16)), expected, "{body}");
    }
    let larger = grouped("128", "if lane == 100u { y[0] = x[0]; }").over(128);
    assert_eq!(joint_of(&larger, &broadcast().over(1 << 16)), Apart);
    for (pitch, expected) in [(8, Folded), (7, Apart)] {
        let rows = grouped("8, 8", &format!("y[id.y * {pitch}u + i] = lane;")).over_box([8, 8, 1]);
        assert_eq!(joint_of(&rows, &broadcast().over(1 << 16)), expected, "{pitch}");
    }
    let unzeroed = step("y[0] = tile[x[0]];").with(KernelSetting::ForOverwrite("tile".into()));
    assert_eq!(joint_of(&unzeroed, &broadcast().over(1 << 16)), Apart);
}

#[test]
fn a_step_is_not_folded_if_its_input_changes() {
    let (step, wide) = (grouped("1", "y[0] = x[0];").over(1), broadcast().over(1 << 16));
    let [a, b, c] = [WIDE; 3].map(buffer);
    for (input, output, expected) in [(&a, &c, Folded), (&b, &c, Apart), (&a, &a, Apart)] {
        let mut sketch = Sketch::new();
        sketch.run(&step, input, &b);
        sketch.run(&wide, &b, output);
        assert_eq!(joint(&sketch.plan()), expected);
    }
}

#[test]
fn what_a_folded_step_wrote_is_read_after_a_barrier_and_never_changed() {
    let step = grouped("1", "y[0] = x[0];").over(1);
    let plan = Sketch::new().chain(&[&step, &broadcast().over(1 << 16)]);
    assert!(ops(&plan).all(|op| op.seats[1].barrier_before));

    let (mut sketch, [a, b]) = (Sketch::new(), [WIDE; 2].map(buffer));
    sketch.run(&step, &a, &b);
    sketch.run(&kernel("y[i] += lane;").over(1 << 16), &a, &b);
    assert_eq!(joint(&sketch.plan()), Apart);
}

#[test]
fn one_group_of_unlike_steps_does_not_grow() {
    let first = grouped("32", "y[i] += lane;").over(32);
    let second = kernel("y[i] = x[0] + lane;").over(64);
    assert_eq!(joint_of(&first, &second), Folded);
    assert_eq!(joint(&Sketch::new().chain(&[&first, &second, &copy()])), Apart);
}

#[test]
fn a_guard_is_read_only_once_every_group_can_see_it() {
    let (mut sketch, data) = (Sketch::new(), buffer(WIDE));
    sketch.run_if(&kernel("y[i] = 1u;").over(1 << 16), &data, &data);
    assert_eq!(joint(&sketch.plan()), Folded);
}

#[test]
fn groups_run_abreast_only_if_they_keep_step() {
    let reverse = kernel("y[i] = x[255u - i];").over(256);
    let share = "tile[lane] = x[i]; workgroupBarrier();";
    for (body, expected) in [
        (format!("{share} y[i] = tile[0];"), Collapsed),
        (format!("if x[0] == 0u {{ return; }} {share} y[i] = tile[0];"), Collapsed),
        (format!("{share} for (var n = 0u; n < x[i]; n++) {{ y[i] += x[n]; }}"), Collapsed),
        (format!("{share} for (var n = 0u; n < tile[0] % 4u; n++) {{ y[i]++; }}"), Collapsed),
        (format!("if group.x == 1u {{ return; }} {share} y[i] = tile[0];"), Apart),
        (format!("{share} var n = i; while n != 0u {{ n = x[n]; }} y[i] = n;"), Apart),
        (format!("{share} for (var n = 0u; n <= x[i]; n++) {{ y[i] += x[n]; }}"), Apart),
        // An idle lane writes nothing, so it would count up to whatever it finds there.
        (format!("{share} for (var n = 0u; n < tile[0]; n++) {{ y[i] += x[n]; }}"), Apart),
        (
            format!(
                "{share} let end = workgroupUniformLoad(&tile[0]);
                for (var n = 0u; n < end; n++) {{ y[i] += x[n]; }}"
            ),
            Apart,
        ),
        ("y[i] = subgroupAdd(x[i]);".to_owned(), Apart),
    ] {
        let (mut sketch, [a, b]) = (Sketch::new(), [256; 2].map(buffer));
        let middle = kernel(&body).over(256);
        sketch.run(&reverse, &a, &b);
        sketch.run(&reverse, &b, &a);
        sketch.run(&reverse, &a, &b);
        sketch.run(&reverse, &b, &a);
        sketch.run(&middle, &words(&a, 1, 16), &b);
        assert_eq!(joint(&sketch.plan()), expected, "{body}");
    }
}

#[test]
fn a_variable_whose_bytes_are_written_through_another_is_not_steady() {
    let reverse = kernel("y[i] = x[255u - i];").over(256);
    let early = kernel("if x[300] == 0u { return; } workgroupBarrier(); y[i] = x[255u - i];");
    for (is_aliased, expected) in [(false, Collapsed), (true, Apart)] {
        let (mut sketch, [a, b]) = (Sketch::new(), [512; 2].map(buffer));
        sketch.run(&reverse, &a, &b);
        sketch.run(&reverse, &b, &a);
        sketch.run(&early.over(256), &a, if is_aliased { &a } else { &b });
        assert_eq!(joint(&sketch.plan()), expected);
    }
}

#[test]
fn one_group_with_a_guard_does_not_grow() {
    let (mut sketch, [a, b]) = (Sketch::new(), [WIDE; 2].map(buffer));
    sketch.run_if(&kernel("y[i] += 1u;").over(64), &a, &a);
    sketch.run(&copy(), &a, &b);
    assert_eq!(joint(&sketch.plan()), Apart);
}

#[test]
fn collapsed_launches_of_unlike_size_do_not_share_code() {
    let (mut sketch, fields) = (Sketch::new(), [256; 2].map(buffer));
    let reverse = kernel("y[i] = x[255u - i];");
    for step in 0..17 {
        sketch.run(
            &reverse.over([256, 250][step / 2 % 2]),
            &fields[step % 2],
            &fields[1 - step % 2],
        );
    }
    // The first has no barrier, and the others repeat in fours.
    assert_eq!(sketch.plan().shapes[0].name().split('+').count(), 5);
}
