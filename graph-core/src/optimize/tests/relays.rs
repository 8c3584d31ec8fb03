use super::*;
use crate::target::Meetings;

/// Too many lanes for one group to take over, in few enough groups to relay.
const LANES: u32 = 128 * 64;

fn meeting(adjust: impl FnOnce(&mut Target)) -> Sketch {
    Sketch::for_target(|target| {
        target.meetings = Some(Meetings::of(128));
        adjust(target);
    })
}

/// Reads what any group has written, and then does `more`.
fn gather(size: &str, more: &str) -> Kernel {
    grouped(size, &format!("y[i] = x[x[x[x[x[i]]]]]; {more}")).over(LANES)
}

fn is_one_relay(sketch: Sketch, second: &Kernel) -> bool {
    let plan = sketch.chain(&[&gather("64", ""), second]);
    plan.dispatches() == 1 && plan.shapes[0].is_relay()
}

fn relays(second: &Kernel) -> bool {
    is_one_relay(meeting(|_| {}), second)
}

#[test]
fn only_a_device_that_is_known_to_run_groups_together_relays() {
    let second = gather("64", "");
    assert!(relays(&second));
    assert!(!is_one_relay(Sketch::new(), &second));
    assert!(!is_one_relay(meeting(|target| target.meetings = Some(Meetings::of(1))), &second));
    assert!(!is_one_relay(meeting(|target| target.loop_cap = Some(65_535)), &second));
}

#[test]
fn a_level_that_fills_the_device_keeps_its_barrier() {
    assert!(!relays(&gather("64", "").over(4 * WIDE)));
}

#[test]
fn a_kernel_of_unknown_length_takes_no_turns() {
    let second = gather("64", "for (var n = 0u; n < x[0]; n++) { y[i] += 1u; }");
    assert!(relays(&second));
    let two_abreast = || meeting(|target| target.limits.group_invocations = 128);
    assert!(is_one_relay(two_abreast(), &second.over(2 * LANES)));
    assert!(!is_one_relay(two_abreast(), &second.over(2 * LANES + 64)));
    assert!(is_one_relay(two_abreast(), &gather("64", "").over(2 * LANES + 64)));
}

#[test]
fn barriers_need_every_lane_of_the_relay() {
    let barrier = "workgroupBarrier();";
    assert!(relays(&gather("64", barrier)) && relays(&gather("128", barrier)));
    assert!(relays(&gather("32", "").over(LANES / 2)));
    assert!(relays(&gather("32", barrier)) && !relays(&gather("32", barrier).over(LANES / 2)));
    assert!(!relays(&gather("32", "if group.x > 0u { workgroupBarrier(); }")));
    assert!(!relays(&gather("64", "if x[i] > 0u { workgroupBarrier(); }")));
}

#[test]
fn groups_abreast_all_run_a_kernel_that_has_barriers() {
    let is_relayed = |lanes| {
        let (mut sketch, [a, b, c]) = (meeting(|_| {}), [WIDE; 3].map(buffer));
        sketch.run(&gather("64", "").over(16 * LANES), &a, &b);
        sketch.run(&gather("64", "").over(16 * LANES), &b, &c);
        sketch.run(&kernel("workgroupBarrier(); y[i] += 1u;").over(lanes), &c, &c);
        sketch.plan().dispatches() == 1
    };
    assert!(is_relayed(16 * LANES) && !is_relayed(16 * LANES - 64));
}

#[test]
fn strided_groups_run_abreast_only_without_barriers() {
    let is_relayed = |more| {
        let (mut sketch, [a, b, c]) = (meeting(|_| {}), [16 * LANES; 3].map(buffer));
        sketch.run(&gather("64", "").over(LANES - 64), &a, &b);
        sketch.run(&gather("64", more).indirect(), &b, &c);
        sketch.plan().dispatches() == 1
    };
    assert!(is_relayed("") && !is_relayed("workgroupBarrier();"));
}

#[test]
fn subgroups_coherent_buffers_and_lanes_that_wait_stay_out() {
    assert!(!relays(&gather("64", "y[i] = subgroupAdd(i);")));
    assert!(!relays(&kernel("y_coherent[i] = x[x[x[x[x[i]]]]];").over(LANES)));
    let until_set = |word| kernel(&format!("while {word} == 0u {{}}")).over(LANES / 8);
    assert!(relays(&until_set("x[x[i]]")));
    assert!(!relays(&until_set("atomicExchange(&y_atomic[x[x[i]]], 0u)")));
}

#[test]
fn relayed_tiles_leave_local_memory_for_the_relay() {
    let is_relayed = |bytes| {
        let mut sketch = meeting(|target| target.limits.local_memory = bytes);
        let step = kernel("y[i] = x[(i + 31u) % 16384u];").over(1 << 14);
        let fields = [1 << 14; 2].map(buffer);
        (0..200).for_each(|time| _ = sketch.run(&step, &fields[time % 2], &fields[1 - time % 2]));
        let is_tiled_leg =
            |seat: &Seat| matches!(seat.mapping, Mapping::Tiled { .. }) && seat.leg.is_some();
        ops(&sketch.plan()).flat_map(|op| &op.seats).any(is_tiled_leg)
    };
    assert!(is_relayed(13_000) && !is_relayed(12_000));
}

#[test]
fn there_must_be_room_for_local_memory_and_bindings() {
    let second = gather("64", "heap[x[i]] = 1u; y[i] += heap[x[0]];");
    let with_bytes = |bytes| meeting(|target| target.limits.local_memory = bytes);
    assert!(
        is_one_relay(with_bytes(17_000), &second) && !is_one_relay(with_bytes(16_000), &second)
    );
    let with_bindings = |count| meeting(|target| target.limits.bindings = count);
    assert!(is_one_relay(with_bindings(6), &second) && !is_one_relay(with_bindings(5), &second));
}

#[test]
fn bytes_that_are_seen_as_two_types_are_declared_so() {
    let second = kernel("y[i] = u32(x_signed[x_signed[x_signed[x_signed[i]]]]);").over(LANES);
    let plan = meeting(|_| {}).chain(&[&gather("64", ""), &second]);
    let [shape] = &*plan.shapes else { panic!("{plan}") };
    let aliased = Vec::from_iter((0..4).map(|binding| shape.is_aliased(binding)));
    assert_eq!(aliased, [false, true, true, false]);
    assert_eq!(shape.bindings(), [false, true, true, true, true]);
}

#[test]
fn a_long_chain_is_rolled_and_cut_short_of_the_watchdog() {
    let (mut sketch, buffers) = (meeting(|_| {}), [buffer(LANES), buffer(LANES)]);
    let step = gather("64", "for (var n = 0u; n < 100u; n++) { y[i] += x[x[n]]; }");
    for turn in 0..2000 {
        sketch.run(&step, &buffers[turn % 2], &buffers[1 - turn % 2]);
    }
    let plan = sketch.plan();
    assert!((2..50).contains(&plan.dispatches()) && plan.shapes.len() <= 4, "{plan}");
    assert!(plan.segments.iter().all(|segment| segment.cost < 2 * crate::plan::SUBMIT_COST));
}

#[test]
fn transients_share_memory_from_level_to_level() {
    // Once each is overwritten, and once it needs its zeros.
    for (body, alive) in [("y[i] = x[x[x[x[x[i]]]]];", 2), ("y[i] += x[x[x[x[x[i]]]]];", 3)] {
        let (mut sketch, mut from) = (meeting(|_| {}), buffer(LANES));
        for _ in 0..20 {
            let to = sketch.transient(LANES);
            sketch.run(&kernel(body).over(LANES), &std::mem::replace(&mut from, to.clone()), &to);
        }
        sketch.run(&gather("64", ""), &from, &buffer(LANES));
        let plan = sketch.plan();
        assert_eq!((plan.dispatches(), plan.transient_bytes), (1, alive * 4 * u64::from(LANES)));
    }
}

#[test]
fn relays_that_differ_only_in_size_count_as_new_code() {
    let (mut sketch, [a, b]) = (meeting(|_| {}), [WIDE; 2].map(buffer));
    for turn in 0..400 {
        let step = gather("64", "").over(LANES - turn);
        sketch.run(&step, &a, &b);
        sketch.run(&step, &b, &a);
        sketch.run(&step.over(4 * WIDE), &a, &b);
        sketch.run(&step.over(4 * WIDE), &b, &a);
    }
    assert_eq!(sketch.plan().shapes.iter().filter(|shape| shape.is_relay()).count(), 256);
}

#[test]
fn relays_that_differ_only_in_an_argument_share_their_code() {
    let (mut sketch, [a, b]) = (meeting(|_| {}), [WIDE; 2].map(buffer));
    let step = kernel("for (var n = 0u; n < 9u; n++) { y[i] += x[k + n]; }").over(LANES);
    for turn in 1..50 {
        sketch.run(&step.k(turn), &a, &b);
        sketch.run(&step.k(turn), &b, &a);
        sketch.run(&gather("64", "").over(4 * WIDE), &a, &b);
        sketch.run(&gather("64", "").over(4 * WIDE), &b, &a);
    }
    assert_eq!(sketch.plan().shapes.iter().filter(|shape| shape.is_relay()).count(), 1);
}

#[test]
fn many_transfers_stay_transfers() {
    let downloads = |count| {
        let (mut sketch, data) = (Sketch::new(), buffer(64));
        for _ in 0..count {
            sketch.run(&kernel("y[i] += 1u;").over(64), &data, &data);
            sketch.add_after(Command::Download { src: data.clone() }, &[]);
        }
        ops(&sketch.plan()).filter(|op| op.work.port().is_some()).count()
    };
    assert_eq!([16, 17].map(downloads), [0, 17]);
}

/// The meetings in the code of a `while` of three levels, whose flag is written in one of them.
fn meetings_in_loop(flag_level: usize) -> usize {
    let (mut sketch, mut pass) = (meeting(|_| {}), meeting(|_| {}));
    let (buffers, flag) = ([LANES; 4].map(buffer), buffer(1));
    for (level, ends) in buffers.windows(2).enumerate() {
        if level == flag_level {
            pass.run(&grouped("1", "y[0] = x[x[0]];").over(1), &ends[0], &flag);
        }
        pass.run(&gather("64", "").over(LANES - 64 * (1 + level as u32)), &ends[0], &ends[1]);
    }
    sketch.add_after(Command::While { flag, cap: 10_000, body: pass.body() }, &[]);
    let plan = sketch.plan();
    let shape = plan.shapes.iter().find(|shape| shape.structure().has_while).expect("a loop");
    let module = shape.lower(&Target::typical()).unwrap().module;
    let mut fences = 0;
    naga::proc::any_statement(&module.entry_points[0].function.body, &mut |statement| {
        fences += usize::from(matches!(statement, naga::Statement::MemoryBarrier(_)));
        false
    });
    fences / 2
}

#[test]
fn a_loop_is_tested_only_after_a_meeting_that_follows_its_gate() {
    assert_eq!([1, 2].map(meetings_in_loop), [3, 4]);
}
