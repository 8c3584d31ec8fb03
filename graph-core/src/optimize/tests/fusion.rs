//! When two wide launches may share a dispatch.

use super::Joint::{Apart, Barrier, InLane};
use super::*;

#[test]
fn a_read_needs_what_its_index_says() {
    for (index, expected) in [
        ("i", InLane),
        ("group.x * 64u + lane", InLane),
        ("u32(i32(i) - 3) + 3u", InLane),
        ("i ^ 63u", Barrier),
        ("i / 64u * 64u", Barrier),
        ("group.x * 64u + (lane + 1u) % 64u", Barrier),
        ("i + 1u", Apart),
        ("i - 1u", Apart),
        ("i ^ 64u", Apart),
        ("i / 65u * 65u", Apart),
        ("i / 2u", Apart),
        ("i * 2u", Apart),
        ("lane", Apart),
        ("group.x * 64u + 64u - lane", Apart),
        ("group.x * 64u + (lane + 1u) % 65u", Apart),
        ("group.x * 64u + (lane | 64u)", Apart),
        ("min(i, 1000u)", Apart),
        ("max(i, 1u)", Apart),
        ("u32(abs(i32(i) - 1)) + 1u", Apart),
        ("min(i - 1u, 0xFFFFFFFEu) + 1u", Apart),
        ("select(i, i + 1u, x[i] > 0u)", Apart),
        ("x[i]", Apart),
    ] {
        assert_eq!(joint_of(&copy(), &kernel(&format!("y[i] = x[{index}];"))), expected, "{index}");
    }
}

#[test]
fn an_index_is_followed_through_control_flow() {
    for (steps, expected) in [
        ("for (var n = 0u; n < 3u; n++) { at++; } at -= 3u;", InLane),
        ("if i > 0xFFFFFFu { at++; }", InLane),
        ("if k == 1u { at++; }", InLane),
        ("if i == 63u { at++; }", Apart),
        ("if x[i] > 0u { at++; }", Apart),
        ("switch x[i] { case 1u: { at++; } default: {} }", Apart),
        ("for (var n = 0u; n < x[i]; n++) { if n == 9000u { at++; } }", Apart),
        ("var both = array(i, i); both[x[i]] = 0u; at = both[1];", Apart),
    ] {
        let reader = kernel(&format!("var at = i; {steps} y[i] = x[at];"));
        assert_eq!(joint_of(&copy(), &reader), expected, "{steps}");
    }
}

#[test]
fn equal_indices_are_not_enough_if_lanes_share_them() {
    for (index, expected) in [("i", InLane), ("group.x", Barrier), ("lane", Apart), ("0", Apart)] {
        let add = kernel(&format!("atomicAdd(&y_atomic[{index}], 1u);"));
        let (mut sketch, bins) = (Sketch::new(), buffer(WIDE));
        (0..2).for_each(|_| _ = sketch.run(&add, &bins, &bins));
        assert_eq!(joint(&sketch.plan()), expected, "{index}");
    }
}

#[test]
fn rows_that_overlap_belong_to_no_one_lane() {
    for (pitch, expected) in [(512, InLane), (511, Apart)] {
        let body = format!("let at = id.y * {pitch}u + i; y[at] = x[at];");
        let picture = grouped("8, 8", &body).over_box([512, 512, 1]);
        assert_eq!(joint_of(&picture, &picture), expected, "{pitch}");
    }
}

#[test]
fn planes_of_one_buffer_are_told_apart() {
    let planes = |body: &str| kernel(&format!("const N = {}u; {body}", WIDE / 4)).over(WIDE / 4);
    let strided = planes("for (var at = i; at < arrayLength(&y); at += N) { y[at] = x[at]; }");
    for (second, expected) in [
        ("for (var at = i; at < 4u * N - 9u; at += N) { y[at] = x[at]; }", InLane),
        ("y[i] = x[i] + x[N + i] + x[3u * N + i];", InLane),
        ("y[i] = x[i] + x[N + (i ^ 1u)];", Barrier),
        ("y[i] = x[i] + x[N + i + 1u];", Apart),
        ("y[i] = x[i] + x[2u * N - 1u];", Apart),
        ("for (var at = i; at < 4u * N; at += N + 64u) { y[at] = x[at]; }", Apart),
        ("for (var n = 0u; n < 4u; n++) { y[i] += x[4u * i + n]; }", Apart),
    ] {
        assert_eq!(joint_of(&strided, &planes(second)), expected, "{second}");
    }
    let longer = kernel("y[i] = x[i];").over(WIDE / 4 + 1);
    assert_eq!(joint_of(&strided, &longer), Apart);
}

#[test]
fn an_overwrite_waits_for_readers_in_other_groups() {
    for (index, expected) in [("i", InLane), ("i ^ 1u", Barrier), ("i + 1u", Apart)] {
        let (mut sketch, [a, b, c]) = (Sketch::new(), [WIDE; 3].map(buffer));
        sketch.run(&kernel(&format!("y[i] = x[{index}];")), &a, &b);
        sketch.run(&copy(), &c, &a);
        assert_eq!(joint(&sketch.plan()), expected, "{index}");
    }
}

#[test]
fn each_exchange_gets_a_barrier_of_its_own() {
    let swap = kernel("y[i] = x[i ^ 1u];");
    assert_eq!(joint(&Sketch::new().chain(&[&swap, &swap, &swap])), Barrier);
}

#[test]
fn slices_are_compared_where_they_lie() {
    for (start, index, expected) in [(0, "i", InLane), (1, "i", Apart), (1, "i - 1u", InLane)] {
        let (mut sketch, all) = (Sketch::new(), buffer(WIDE + 1));
        sketch.run(&copy(), &buffer(WIDE), &words(&all, 0, WIDE));
        let reader = kernel(&format!("y[i] = x[{index}];"));
        sketch.run(&reader, &words(&all, start, WIDE), &buffer(WIDE));
        assert_eq!(joint(&sketch.plan()), expected, "{index} from {start}");
    }
}

#[test]
fn bytes_that_are_written_as_one_type_are_not_used_as_another() {
    assert_eq!(joint_of(&copy(), &kernel("y[i] = u32(x_signed[i]);")), Apart);
    assert_eq!(joint_of(&kernel("y_pairs[i] = vec2(x[i]);"), &copy()), Apart);
    assert_eq!(joint_of(&kernel("y_pairs[i] = vec2(x[i]);"), &kernel("y[i] = x[2u * i];")), Apart);
    assert_eq!(joint_of(&kernel("y_tailed.items[i] = x[i];"), &copy()), Apart);
}

#[test]
fn an_array_is_one_type_however_it_is_written() {
    assert_eq!(joint_of(&kernel("y_block.items[i] = x[i];"), &copy()), InLane);
    let whole = grouped("1", "y_short = array(x[0], 1u, 1u);").over(1);
    assert_eq!(joint_of(&whole, &grouped("1", "y[0] = x[2];").over(1)), InLane);
}

#[test]
fn only_a_kernel_that_cannot_tell_changes_its_groups() {
    let host = kernel("y[i] = x[i] + lane;");
    for (extra, expected) in [
        ("", InLane),
        ("y[i] += lane;", Apart),
        ("y[i] += tile[i % 64u];", Apart),
        ("storageBarrier();", Apart),
        ("y[i] += subgroupAdd(1u);", Apart),
    ] {
        let guest = grouped("128", &format!("y[i] = x[i]; {extra}"));
        assert_eq!(joint_of(&guest, &host), expected, "{extra}");
    }
}

#[test]
fn a_line_is_laid_over_a_picture_only_if_it_fits() {
    let picture = grouped("8, 8", "y[id.y * 512u + i] = lane;").over_box([512, 500, 1]);
    for (count, expected) in [(512 * 500, InLane), (512 * 500 + 1, Apart), (512 * 499, Apart)] {
        assert_eq!(joint_of(&picture, &copy().over(count)), expected, "{count}");
    }
}

#[test]
fn lanes_that_may_miss_a_barrier_share_with_nothing() {
    for (before, expected) in [
        ("if group.x == 3u { return; }", InLane),
        ("if i >= 100u { return; }", Apart),
        ("var n = 0u; if lane > 4u { n = 1u; } if n == 1u { return; }", Apart),
        ("if y[i] > 0u { return; }", Apart),
    ] {
        let early = kernel(&format!("{before} workgroupBarrier(); y[i] = x[i];"));
        assert_eq!(joint_of(&early, &copy()), expected, "{before}");
    }
}

#[test]
fn subgroup_operations_come_first_or_alone() {
    let sum = kernel("y[i] = subgroupAdd(x[i]);");
    assert_eq!([joint_of(&sum, &copy()), joint_of(&copy(), &sum)], [InLane, Apart]);
}

#[test]
fn an_indirect_launch_is_strided_only_along_x_and_in_step() {
    let is_strided = |kernel: &Kernel| {
        let plan = Sketch::new().chain(&[&kernel.indirect()]);
        ops(&plan).flat_map(|op| &op.seats).any(|seat| seat.mapping == Mapping::Strided)
    };
    assert!(is_strided(&copy()));
    for body in [
        "y[id.y * 512u + i] = 1u;",
        "y[i] = subgroupAdd(1u);",
        "if i > 9u { return; } workgroupBarrier(); y[i] = 1u;",
    ] {
        assert!(!is_strided(&kernel(body)), "{body}");
    }
}

#[test]
fn the_limits_of_the_device_are_kept() {
    let joint_on = |adjust: fn(&mut Target), first: &Kernel, second: &Kernel| {
        assert_eq!(joint_of(first, second), InLane);
        joint(&Sketch::for_target(adjust).chain(&[first, second]))
    };
    assert_eq!(joint_on(|target| target.limits.bindings = 4, &copy(), &copy()), Apart);

    let [heap, pile] = ["heap", "pile"].map(|name| {
        kernel(&format!("{name}[x[i]] = 1u; workgroupBarrier(); y[i] = {name}[0];")).over(8192)
    });
    assert_eq!(joint_on(|target| target.limits.local_memory = 16 << 10, &heap, &pile), Apart);

    for (end, cap) in [("1000u", 3000), ("x[i] % 5000u", 65_535)] {
        let long =
            kernel(&format!("for (var n = 0u; n < {end}; n++) {{ y[i] += x[i]; }}")).over(8192);
        assert_eq!(joint_of(&long, &long), InLane);
        let capped = Sketch::for_target(|target| target.loop_cap = Some(cap));
        assert_eq!(joint(&capped.chain(&[&long, &long])), Apart, "{end}");
    }

    let (few, many) = (kernel("y[i] = lane;").over(WIDE / 4), grouped("256", "y[i] = x[i];"));
    assert_eq!(joint_on(|target| target.limits.groups = [2048; 3], &few, &many), Apart);

    let (mut sketch, all) =
        (Sketch::for_target(|target| target.limits.binding_bytes = 4 << 18), buffer(2 * WIDE));
    (0..2).for_each(|_| _ = sketch.run(&kernel("y[i]++;"), &all, &words(&all, 0, WIDE)));
    assert_eq!(joint(&sketch.plan()), Apart);

    let slow = kernel("for (var n = 0u; n < 50000u; n++) { y[i] += x[i]; }");
    assert_eq!(joint_of(&slow, &slow), Apart);
}

/// The reader waits for more launches than can be drawn together, some of which are joined later.
#[test]
fn no_predecessor_is_forgotten_among_many() {
    let (mut sketch, all) = (Sketch::new(), buffer(12 * WIDE));
    let part = |index: u32| words(&all, index * WIDE, WIDE);
    let fill = kernel("y[i] = 1u;");
    let writers = Vec::from_iter((0..12).map(|index| sketch.run(&fill, &all, &part(index))));
    let everything = sketch.add_after(Command::Empty, &writers);
    sketch.add_after(Command::Kernel(fill.on(&all, &buffer(WIDE))), &writers[..3]);
    sketch.add_after(Command::Kernel(fill.on(&all, &buffer(WIDE))), &[everything]);
    assert_eq!(joint(&sketch.plan()), Apart);
}

#[test]
fn launches_merge_only_if_z_is_free() {
    for (depth, dispatches) in [(1, 1), (2, 4)] {
        let fill = kernel("y[id.z * 64u + i] = 1u;").over_box([64, 1, depth]);
        let mut sketch = Sketch::new();
        [128; 4].map(buffer).iter().for_each(|each| _ = sketch.run(&fill, each, each));
        assert_eq!(sketch.plan().dispatches(), dispatches);
    }
}

#[test]
fn launches_merge_only_if_their_code_is_the_same() {
    let dispatches = |odd: &Kernel, even: &Kernel, words: [u32; 2]| {
        let mut sketch = Sketch::new();
        for index in 0..8 {
            let y = buffer(words[index % 2]);
            sketch.run([even, odd][index % 2], &y, &y);
        }
        sketch.plan().dispatches()
    };
    let [fill, other] = ["y[i] = 1u;", "y[i] = 2u;"].map(|body| kernel(body).over(64));
    assert_eq!(dispatches(&fill, &fill, [64, 65]), 1);
    assert_eq!(dispatches(&fill, &other, [64, 64]), 2);
    // Only the shorter buffers need their bounds checked.
    assert_eq!(dispatches(&fill, &fill, [64, 63]), 2);
    // These have an allocation each, which no one descriptor sees.
    assert_eq!(dispatches(&fill, &fill, [2000, 2000]), 8);

    let (mut sketch, add) = (Sketch::new(), kernel("atomicAdd(&y_atomic[i ^ k], 1u);").over(128));
    for index in 0..8 {
        let bins = buffer(128);
        sketch.run(&add, &bins, &bins);
        sketch.run(&add.k(index % 2), &bins, &bins);
    }
    assert_eq!(sketch.plan().dispatches(), 2, "only every other chain has a barrier");
}

#[test]
fn a_strided_launch_gets_neither_rows_nor_registers() {
    for rows in [1, 2] {
        let next = kernel("if id.y == 0u { y[i] = x[i]; }").over_box([WIDE, rows, 1]);
        let plan = Sketch::new().chain(&[&copy().indirect(), &next]);
        assert_eq!(joint(&plan) == Apart, rows > 1);
        assert!(plan.shapes.iter().all(|shape| shape.structure().registers == 0));
    }
}

#[test]
fn a_kernel_with_large_variables_stays_alone() {
    for (words, expected) in [(16, InLane), (1024, Apart)] {
        let body = format!("var own: array<u32, {words}>; own[x[i]] = 1u; y[i] = own[k];");
        assert_eq!(joint_of(&copy(), &kernel(&body)), expected);
    }
}
