//! When the steps of a stencil may run on tiles.

use super::*;

const CELLS: u32 = 1 << 14;

/// The tiled dispatches of 26 steps to and fro. The second field is read from `shift` on.
fn tiled(body: &str, shift: u32) -> usize {
    let (step, mut sketch) = (kernel(body).over(CELLS), Sketch::new());
    let (a, b) = (buffer(CELLS), buffer(CELLS + shift));
    for _ in 0..13 {
        sketch.run(&step, &a, &words(&b, 0, CELLS));
        sketch.run(&step, &words(&b, shift, CELLS), &a);
    }
    count_tiled(&sketch)
}

fn count_tiled(sketch: &Sketch) -> usize {
    let is_tiled = |seat: &Seat| matches!(seat.mapping, Mapping::Tiled { .. });
    ops(&sketch.plan()).filter(|op| op.seats.iter().any(is_tiled)).count()
}

#[test]
fn dispatches_end_before_the_halo_is_used_up_and_come_in_pairs() {
    assert_eq!(tiled("y[i] = x[(i + 1u) % 16384u];", 0), 2);
    assert_eq!(tiled("y[i] = x[(i + 31u) % 16384u] + x[(i + 1u) % 16384u];", 0), 4);
}

#[test]
fn only_a_plain_stencil_on_whole_arrays_is_tiled() {
    assert_eq!(tiled("y[i] = x[(i + 1u) % 16384u];", 1), 0);
    for body in ["y[i] = x[(i + 1u) % 16384u] + lane;", "y[i] = x[x[i]];", "y[i] = x[16383u - i];"]
    {
        assert_eq!(tiled(body, 0), 0, "{body}");
    }
}

/// `extra` follows each step, on the new field and a short array.
fn time_loop(step: &Kernel, extra: Option<&Kernel>) -> Sketch {
    let (mut sketch, fields, trace) = (Sketch::new(), [CELLS; 2].map(buffer), buffer(64));
    for time in 0..26 {
        sketch.run(step, &fields[time % 2], &fields[1 - time % 2]);
        extra.map(|extra| sketch.run(&extra.k(time as u32), &fields[1 - time % 2], &trace));
    }
    sketch
}

fn shift() -> Kernel {
    kernel("y[i] = x[(i + 1u) % 16384u];").over(CELLS)
}

#[test]
fn a_buffer_beside_the_tiles_is_written_once_in_each_place() {
    for (index, expected) in [("k", 2), ("k / 2u", 0)] {
        let probe = grouped("1", &format!("y[{index}] = x[k * 600u];")).over(1);
        assert_eq!(count_tiled(&time_loop(&shift(), Some(&probe))), expected, "{index}");
    }
}

#[test]
fn a_write_to_a_neighbour_uses_up_halo_too() {
    let pairs = "if i % 2u == 0u { y[i] = x[i]; y[(i + 31u) % 16384u] = x[i]; }";
    assert_eq!(count_tiled(&time_loop(&kernel(pairs).over(CELLS), None)), 4);
}

#[test]
fn steps_under_a_guard_are_not_tiled() {
    let mut sketch = Sketch::new();
    sketch.branch(time_loop(&shift(), None));
    assert_eq!(count_tiled(&sketch), 0);
}

/// A halo grows by 64 cells at a time, so two dispatches of 65 steps just miss the smallest.
#[test]
fn the_halo_has_a_cell_for_every_step() {
    let (mut sketch, step, fields) = (Sketch::new(), shift(), [CELLS; 2].map(buffer));
    (0..130).for_each(|time| _ = sketch.run(&step, &fields[time % 2], &fields[1 - time % 2]));
    assert!(count_tiled(&sketch) > 0);
    for op in ops(&sketch.plan()) {
        let halo = op.seats.len().next_multiple_of(64) as u32;
        let (least, groups) = (CELLS.div_ceil(1024 - 2 * halo), op.work.dispatches()[0].groups);
        assert!(matches!(groups, crate::plan::Groups::Direct([x, ..]) if x >= least), "{groups:?}");
    }
}
