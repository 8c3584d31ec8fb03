//! The dispatches and barriers that the main shapes of graph come to on a typical GPU.

use super::*;

fn counts(sketch: &Sketch) -> [usize; 2] {
    let plan = sketch.plan();
    [plan.dispatches(), plan.barriers()]
}

/// `width` chains of `depth` nodes on a buffer each. `pick` chooses each node's kernel.
fn layers(width: usize, depth: u32, pick: fn(u32) -> u32) -> [usize; 2] {
    let kernels = ["+", "*", "^", "-"].map(|operator| {
        grouped("64", &format!("tile[lane] = i + k; y[i] {operator}= tile[lane];")).over(1024)
    });
    let (mut sketch, buffers) = (Sketch::new(), Vec::from_iter((0..width).map(|_| buffer(1024))));
    for level in 0..depth {
        let kernel = kernels[pick(level) as usize].k(level);
        buffers.iter().for_each(|data| _ = sketch.run(&kernel, data, data));
    }
    counts(&sketch)
}

#[test]
fn chains_and_fans_are_one_dispatch() {
    assert_eq!(layers(1, 1000, |level| level % 2), [1, 0]);
    assert_eq!(layers(1, 1000, |level| (level * level).wrapping_mul(0x9e37_79b9) >> 30), [1, 0]);
    assert_eq!(layers(1000, 1, |_| 0), [1, 0]);
    assert_eq!(layers(32, 32, |level| level % 2), [1, 0]);
}

fn stencil(cells: u32, reach: u32) -> [usize; 2] {
    let step = kernel(&format!("y[i] = x[i] * 3u + x[(i + {reach}u) % {cells}u];")).over(cells);
    let (mut sketch, fields) = (Sketch::new(), [cells; 2].map(buffer));
    (0..100).for_each(|time| _ = sketch.run(&step, &fields[time % 2], &fields[1 - time % 2]));
    counts(&sketch)
}

#[test]
fn a_stencil_is_collapsed_or_tiled_until_it_fills_the_device() {
    assert_eq!(
        [stencil(1024, 129), stencil(1 << 15, 1), stencil(1 << 20, 1)],
        [[1, 0], [2, 1], [100, 99]]
    );
}

#[test]
fn a_small_while_runs_in_one_dispatch() {
    let (mut sketch, mut body, [flag, data]) =
        (Sketch::new(), Sketch::new(), [1, 1024].map(buffer));
    body.run(&kernel("y[i] += 1u;").over(1024), &data, &data);
    body.run(&grouped("1", "y[0] = u32(x[9] < 1000u);").over(1), &data, &flag);
    sketch.add_after(Command::While { flag, cap: 1000, body: body.body() }, &[]);
    assert!(sketch.plan().shapes.iter().any(|shape| shape.structure().has_while));
    assert_eq!(counts(&sketch), [2, 2]);
}

#[test]
fn chains_with_too_many_kernels_to_merge_are_still_fused() {
    let kernels = Vec::from_iter((0..60).map(|n| kernel(&format!("y[i] += {n}u;")).over(1024)));
    let mut sketch = Sketch::new();
    for data in [1024; 4].map(buffer) {
        kernels.iter().for_each(|kernel| _ = sketch.run(kernel, &data, &data));
    }
    assert_eq!(counts(&sketch), [8, 1]);
}
