//! When zeroing may be dropped, and when a transient may stay out of memory or lend its place.

use super::*;

fn is_zeroed(plan: &Plan) -> bool {
    ops(plan).any(|op| op.origins.is_empty() || op.seats.iter().any(|seat| seat.origin.is_none()))
}

/// A plan in which `write` fills a transient, which other groups then read.
fn written_by(write: impl FnOnce(&mut Sketch, &View)) -> Plan {
    let mut sketch = Sketch::new();
    let transient = sketch.transient(WIDE);
    write(&mut sketch, &transient);
    sketch.run(&kernel("y[i] = x[x[i]];"), &transient, &buffer(WIDE));
    sketch.plan()
}

#[test]
fn zeroing_is_dropped_only_if_all_is_overwritten_unread() {
    let is_kept = |kernel: Kernel| {
        is_zeroed(&written_by(|sketch, transient| {
            _ = sketch.run(&kernel, &buffer(WIDE), transient)
        }))
    };
    assert!(!is_kept(copy()));
    assert!(!is_kept(kernel("y_pairs[i] = vec2(1u);")));
    assert!(is_kept(copy().over(WIDE - 1)));
    assert!(is_kept(copy().indirect()));
    for body in [
        "y[i] += 1u;",
        "y[i] = y_again[i];",
        "y[i + 1u] = 1u;",
        "y[i * 2u] = 1u;",
        "y[i + (x[i] & 1u)] = 1u;",
        "y_pairs[i].x = 1u;",
        "y_triples[i] = vec3(1u);",
        "if x[i] > 0u { y[i] = 1u; }",
        "if i != 5u { y[i] = 1u; }",
        "if lane < 63u || i > 1000u { y[i] = 1u; }",
        "if i + (x[i] & 1u) < 262144u { y[i] = 1u; }",
        "if lane > 0u { y[i - 1u] = 1u; }",
        "switch x[i] { case 0u: { y[i] = 1u; } default: {} }",
    ] {
        assert!(is_kept(kernel(body)), "{body}");
    }
    assert!(is_kept(kernel("if lane < 63u { y[i] = 1u; }").over(WIDE + 64)));
}

#[test]
fn zeroing_is_kept_for_a_slice_an_alias_or_a_branch() {
    let other = buffer(WIDE);
    let half =
        |sketch: &mut Sketch, all: &View| _ = sketch.run(&copy(), &other, &words(all, 0, 64));
    assert!(is_zeroed(&written_by(half)));
    for count in [WIDE, WIDE - 1] {
        let upload = |sketch: &mut Sketch, all: &View| {
            sketch.add_after(Command::Upload { dst: words(all, 0, count), data: None }, &[]);
        };
        assert_eq!(is_zeroed(&written_by(upload)), count < WIDE);
    }

    assert!(is_zeroed(&written_by(|sketch, all| _ = sketch.run(&copy(), all, all))));
    assert!(is_zeroed(&written_by(|sketch, all| sketch.run_if(&copy(), &other, all))));
}

#[test]
fn only_work_that_nobody_sees_is_dropped() {
    let mut sketch = Sketch::new();
    let (unread, [a, b]) = (sketch.transient(WIDE), [WIDE; 2].map(buffer));
    sketch.run(&copy(), &a, &unread);
    assert_eq!(sketch.plan().dispatches(), 0);
    sketch.run(&copy(), &a, &b);
    assert_eq!(sketch.plan().dispatches(), 1);
}

fn registers(plan: &Plan) -> usize {
    plan.shapes.iter().map(|shape| shape.structure().registers).sum()
}

#[test]
fn an_element_stays_in_a_register_only_if_one_lane_owns_it() {
    for (write, read, expected) in [
        ("y[i] = 1u;", "y[i] = x[i];", 1),
        ("y[i] = 1u;", "y[i] = x[i ^ 1u];", 0),
        ("y[i * 2u] = 1u;", "y[i] = x[i * 2u + 1u];", 0),
        ("if lane == 0u { y[group.x] = 1u; }", "y[i] = x[group.x];", 0),
        ("y[i] = 1u;", "y[i] = u32(x_signed[i]);", 0),
        ("y_triples[i] = vec3(1u);", "y[i] = x_triples[i].z;", 0),
    ] {
        let plan = Sketch::new().chain(&[&kernel(write), &kernel(read)]);
        assert_eq!(registers(&plan), expected, "{write} {read}");
    }
    let one_group = ["y[0] = 1u;", "y[i] = x[0];"].map(|body| kernel(body).over(64));
    assert_eq!(registers(&Sketch::new().chain(&one_group.each_ref())), 0);

    let (add, bins) = (kernel("atomicAdd(&y_atomic[i], 1u);"), buffer(2 * WIDE));
    for (kernel, start) in [(add, 0), (kernel("y[i] += 1u;"), WIDE)] {
        let mut sketch = Sketch::new();
        let first = sketch.run(&kernel, &bins, &words(&bins, 0, WIDE));
        sketch.add_after(Command::Kernel(kernel.on(&bins, &words(&bins, start, WIDE))), &[first]);
        assert_eq!((joint(&sketch.plan()), registers(&sketch.plan())), (Joint::InLane, 0));
    }
}

#[test]
fn a_register_reaches_memory_only_for_a_later_reader() {
    let mut sketch = Sketch::new();
    let (between, [a, b]) = (sketch.transient(WIDE), [WIDE; 2].map(buffer));
    sketch.run(&copy(), &a, &between);
    sketch.run(&copy(), &between, &b);
    assert!(sketch.plan().transients.is_empty());
    sketch.run(&kernel("y[i] = x[i + 1u];"), &between, &a);
    assert_eq!(sketch.plan().transients.len(), 1);
}

/// A collapsed stretch reuses transients, and may then be cut anywhere to fit the device.
#[test]
fn a_reused_transient_is_read_where_it_was_written() {
    let reverse = kernel("y[i] = x[255u - i];").over(256);
    for (length, has_later_reader) in (4..40).flat_map(|length| [(length, false), (length, true)]) {
        let mut sketch = Sketch::for_target(|target| target.loop_cap = Some(40));
        let (mut from, mut all) = (buffer(256), Vec::new());
        for _ in 0..length {
            let to = all.push_mut(sketch.transient(256));
            sketch.run(&reverse, &from, to);
            from = to.clone();
        }
        sketch.run(&reverse, &from, &buffer(256));
        if has_later_reader {
            sketch.run(&kernel("y[i] = x[x[i]];"), &all[2], &buffer(WIDE));
        }
        let (plan, mut written) = (sketch.plan(), Vec::new());
        for op in ops(&plan) {
            written.extend(op.touches.iter().filter(|t| t.writes).map(|touch| touch.buffer));
            let mut transients =
                op.touches.iter().filter(|t| plan.transients.iter().any(|s| s.id == t.buffer));
            assert!(transients.all(|touch| written.contains(&touch.buffer)), "{length} steps");
        }
    }
}

#[test]
fn a_transient_lends_its_place_only_to_one_of_its_size() {
    let (mut sketch, reverse) = (Sketch::new(), kernel("y[i] = x[255u - i];").over(256));
    let mut from = buffer(256);
    for size in [256, 256, 512, 512] {
        let to = sketch.transient(size);
        sketch.run(&reverse, &from, &to);
        from = to;
    }
    sketch.run(&reverse, &from, &buffer(256));
    assert_eq!(sketch.plan().transients.len(), 4);
}

#[test]
fn a_transient_that_outlives_a_loop_stays_in_memory() {
    let (mut sketch, mut body) = (Sketch::new(), Sketch::new());
    let (sum, out) = (sketch.transient(WIDE), buffer(WIDE));
    body.run(&kernel("y[i]++;"), &sum, &sum);
    body.run(&copy(), &sum, &out);
    sketch.add_after(Command::While { flag: buffer(1), cap: 1000, body: body.body() }, &[]);
    let plan = sketch.plan();
    let mut passes = ops(&plan).filter(|op| op.touches.iter().any(|t| t.buffer == out.storage.id));
    assert!(passes.all(|op| op.touches.iter().any(|touch| touch.buffer == sum.storage.id)));
}

#[test]
fn a_register_is_loaded_if_an_earlier_dispatch_wrote_it() {
    let mut sketch = Sketch::new();
    let (between, out) = (sketch.transient(WIDE), buffer(WIDE));
    sketch.run(&kernel("y[i + 1u] = 1u;"), &out, &between);
    (0..2).for_each(|_| _ = sketch.run(&kernel("y[i] += x[i];"), &between, &out));
    let plan = sketch.plan();
    assert_eq!(registers(&plan), 2);
    let readers = ops(&plan).last().unwrap();
    assert!(readers.touches.iter().any(|touch| touch.buffer == between.storage.id));
}

/// The memory planner moves zeroing up to a transient's first use, which is too early for a reuse.
#[test]
fn a_reused_transient_is_not_zeroed_before_it_has_been_read() {
    let reverse = kernel("y[i] = x[255u - i];").over(256);
    // Zeroing writes words, so it cannot share a dispatch with uses of another type.
    let write = kernel("y_triples[i] = vec3(x[i]);").over(63);
    let read = kernel("y[i] = x_triples[63u - i].x;").over(64);
    let (mut sketch, [a, b]) = (Sketch::new(), [256; 2].map(buffer));
    for _ in 0..2 {
        for _ in 0..20 {
            sketch.run(&reverse, &a, &b);
            sketch.run(&reverse, &b, &a);
        }
        let between = sketch.transient(256);
        sketch.run(&write, &a, &between);
        sketch.run(&read, &between, &a);
    }
    // These share memory, which has the planner reorder the list.
    let (mut from, shift) = (a, kernel("y[i] = x[i + 1u];"));
    for _ in 0..4 {
        let to = sketch.transient(WIDE);
        sketch.run(&shift, &from, &to);
        from = to;
    }
    sketch.run(&shift, &from, &buffer(WIDE));

    let plan = sketch.plan();
    let small = Vec::from_iter(plan.transients.iter().filter(|storage| storage.size == 1024));
    assert_eq!(small.len(), 1, "the second reuses the first");
    let uses = ops(&plan).filter(|op| op.touches.iter().any(|touch| touch.buffer == small[0].id));
    let is_zeroing =
        Vec::from_iter(uses.map(|op| op.seats.last().is_none_or(|seat| seat.origin.is_none())));
    assert_eq!(is_zeroing, [true, false, true, false]);
}
