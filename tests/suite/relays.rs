//! Levels that share a dispatch, whose groups meet between them. Results may not depend on how many
//! of the groups run at once, nor on when they give up waiting for each other.

use std::sync::Arc;

use command_graph::plan::{Mapping, Plan, Seat};
use command_graph::{
    Buffer, CommandGraph, Device, Download, Executable, Kernel, Shader, Upload, While,
};
use command_graph_core::target::{Costs, Meetings, Target};

use crate::harness::{Config, TestResult, on_every_device, stand_in};
use crate::ops::words;
use crate::random::try_seeds;

/// Plans as for a large GPU, whose groups are as patient as `mood` says. Each fourth never relays.
pub fn as_large_gpu(target: &mut Target, mood: u64) {
    (target.lanes, target.loop_cap, target.costs) = (8192, None, Costs::GPU);
    if mood % 5 == 4 {
        // Small transients then have to reuse storage, as large ones always do.
        target.transient_budget_bytes = 0;
    }
    target.meetings = target.meetings.and_then(|own| {
        // A software device runs few groups at once, and would end a long wait behind our back.
        let is_known = own.groups > 1;
        let own = if is_known { own } else { Meetings { groups: 128, patience: [4096, 256] } };
        let patience = match mood % 4 {
            0 => return None,
            1 => own.patience,
            2 => [own.patience[0], (mood / 4 % 4) as u32],
            _ => [0; 2],
        };
        // With few groups, small launches have to run abreast or take turns.
        let groups = if mood / 4 % 2 == 1 { own.groups.min(6) } else { own.groups };
        Some(Meetings { groups, patience })
    });
}

/// Too slow for one group to take over, and each lane reads what other groups have written. It needs
/// the types `From` and `To`, and the functions `load` and `store`.
const STIR: &str = "
    @group(0) @binding(0) var<storage, read_write> y: array<To>;
    @group(0) @binding(1) var<storage> x: array<From>;
    @group(0) @binding(2) var<uniform> k: u32;
    var<workgroup> tile: array<u32, 256>;

    @compute @workgroup_size(256)
    fn stir(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
        var sum = k;
        for (var turn = 0u; turn < 24u; turn++) {
            sum = sum * 3u + load((id.x * 5u + turn * 131u) % arrayLength(&x));
        }
        tile[lane] = sum;
        workgroupBarrier();
        store(id.x, tile[255u - lane]);
    }";

const ON_WORDS: &str = "
    alias From = u32;
    alias To = u32;
    fn load(i: u32) -> u32 { return x[i]; }
    fn store(i: u32, v: u32) { y[i] = v; }

    @group(0) @binding(3) var<storage, read_write> tally: atomic<u32>;
    @group(0) @binding(4) var<storage, read_write> total: u32;
    @group(0) @binding(5) var<storage, read_write> left: u32;

    @compute @workgroup_size(16, 16)
    fn blend(@builtin(global_invocation_id) id: vec3u) {
        let i = id.y * 64u + id.x;
        y[i] = (x[(i + 1u) % 4096u] ^ x[(i + 4032u) % 4096u]) * 3u + k;
    }

    @compute @workgroup_size(32)
    fn count(@builtin(global_invocation_id) id: vec3u) {
        atomicAdd(&tally, x[id.x * 7u % arrayLength(&x)] & 15u);
    }

    @compute @workgroup_size(1)
    fn spend() {
        y[total % arrayLength(&y)] ^= total;
        total = 0u;
        left -= 1u;
    }";

const COUNTED: usize = 128;

fn stirred(x: &[u32], k: u32) -> Vec<u32> {
    let step = |i: usize, sum: u32, turn: usize| {
        sum.wrapping_mul(3).wrapping_add(x[(i * 5 + turn * 131) % x.len()])
    };
    Vec::from_iter((0..x.len()).map(|i| (0..24).fold(k, |sum, turn| step(i ^ 255, sum, turn))))
}

/// What `count` and then `spend` do.
fn spend(y: &mut [u32]) {
    let total: u32 = (0..COUNTED).map(|i| y[i * 7 % y.len()] & 15).sum();
    y[total as usize % y.len()] ^= total;
}

/// Two buffers to go back and forth between, and the reference's copy of the first.
struct Field {
    shader: Shader,
    buffers: [Buffer<u32>; 2],
    due: Vec<u32>,
}

impl Field {
    fn new(device: &Device, groups: u32) -> TestResult<Self> {
        let due = Vec::from_iter((0..groups * 256).map(|i| i.wrapping_mul(0x9e37_79b9)));
        let buffers = [device.buffer_from(&due)?, device.buffer(due.len())?];
        Ok(Self { shader: Shader::wgsl(&[STIR, ON_WORDS].concat())?, buffers, due })
    }

    fn stir(&self, k: u32) -> TestResult<Kernel> {
        let [x, y] = [k, k + 1].map(|turn| &self.buffers[turn as usize % 2]);
        Ok(self.shader.kernel("stir")?.over(x.len() as u32).bind("x", x).bind("y", y).arg("k", k))
    }

    /// Replays a graph of `levels` stirs, without waiting in between, and checks the outcome.
    fn check_replays(&mut self, graph: &Executable, levels: u32, replays: u32) -> TestResult {
        for _ in 0..replays {
            graph.submit();
            (0..levels).for_each(|k| self.due = stirred(&self.due, k));
        }
        self.check()
    }

    fn check(&self) -> TestResult {
        assert!(self.buffers[0].read().wait()? == self.due, "the field is wrong");
        Ok(())
    }
}

/// Runs `case` in each mood that relays, on a graph that is planned for groups of up to `lanes`.
fn in_each_mood(
    lanes: u32,
    case: impl Fn(&Device, CommandGraph) -> TestResult + Send + Sync + 'static,
) {
    on_every_device(move |device| {
        let moods = if relays(device) { &[1, 2, 10, 3][..] } else { &[1] };
        let graph = |mood| {
            CommandGraph::planned_for(device, |target| {
                as_large_gpu(target, mood);
                target.limits.group_invocations = lanes;
            })
        };
        moods.iter().try_for_each(|&mood| case(device, graph(mood)))
    });
}

fn relays(device: &Device) -> bool {
    Config::of(device).can_relay()
}

fn assert_relayed(device: &Device, plan: &Plan, dispatches: usize) {
    assert_eq!(plan.shapes.iter().any(|shape| shape.is_relay()), relays(device), "{plan}");
    assert!(!relays(device) || plan.dispatches() == dispatches, "{plan}");
}

#[test]
fn each_level_sees_the_last_on_every_replay() {
    // Two groups run together even on a software device. The most have to run abreast.
    for (groups, levels) in [(2, 6), (9, 2), (9, 10), (203, 2)] {
        in_each_mood(if groups == 2 { 256 } else { 1024 }, move |device, mut graph| {
            let mut field = Field::new(device, groups)?;
            for k in 0..levels {
                graph.add(field.stir(k)?)?;
            }
            let executable = graph.finalize()?;
            assert_relayed(device, &executable.plan(), 1);
            field.check_replays(&executable, levels, 3)
        });
    }
}

#[test]
fn a_loop_with_unlike_groups_and_a_word_of_two_types() {
    in_each_mood(1024, |device, mut graph| {
        let (mut field, [total, left]) = (Field::new(device, 8)?, words(device, [0, 0]));
        let first = &field.buffers[0].clone();
        let shader = field.shader.clone().bind("x", first).bind("y", first).bind("left", &left);
        let mut pass = CommandGraph::new(device);
        pass.add(field.stir(0)?)?;
        pass.add(field.stir(1)?)?;
        pass.add(shader.kernel("count")?.over(COUNTED as u32).bind("tally", &total))?;
        pass.add(shader.kernel("spend")?.over(1).bind("total", &total))?;
        let looping = graph.add(While::new(&left, 5000, &pass))?;
        let executable = graph.finalize()?;
        assert_relayed(device, &executable.plan(), 2);
        for passes in [5, 0, 2] {
            left.write(&[passes]).wait()?;
            assert_eq!(executable.submit().wait()?.passes(looping)?.count, u64::from(passes));
            for _ in 0..passes {
                field.due = stirred(&stirred(&field.due, 0), 1);
                spend(&mut field.due);
            }
            field.check()?;
        }
        Ok(())
    });
}

#[test]
fn transients_of_two_types_take_turns_at_the_same_memory() {
    const LEVELS: u32 = 7;
    in_each_mood(1024, |device, mut graph| {
        let mut field = Field::new(device, 8)?;
        let (len, mut x) = (field.due.len(), field.buffers[0].clone().cast::<u8>()?);
        // Each type, how to read it, and how to make it. Three of them share two pieces of memory.
        let types = [
            ("u32", "x[i]", "v"),
            ("i32", "u32(x[i])", "i32(v)"),
            ("array<u32, 1>", "x[i][0]", "array(v)"),
        ];
        for k in 0..LEVELS {
            let [(from, read, _), (to, _, made)] = [k, k + 1].map(|turn| types[turn as usize % 3]);
            let text = format!(
                "alias From = {from}; alias To = {to}; {STIR}
                 fn load(i: u32) -> u32 {{ return {read}; }}
                 fn store(i: u32, v: u32) {{ y[i] = {made}; }}"
            );
            let y = if k + 1 < LEVELS {
                graph.transient::<u32>(len)?
            } else {
                field.buffers[0].clone()
            };
            let (kernel, y) = (Shader::wgsl(&text)?.kernel("stir")?, y.cast::<u8>()?);
            graph.add(kernel.over(len as u32).arg("k", k).bind("x", &x).bind("y", &y))?;
            x = y;
        }
        let executable = graph.finalize()?;
        assert_relayed(device, &executable.plan(), 1);
        assert!(executable.plan().transient_bytes <= 3 * 4 * len as u64);
        field.check_replays(&executable, LEVELS, 3)
    });
}

#[test]
fn uploads_and_downloads_take_part_with_runs_in_flight() {
    in_each_mood(1024, |device, mut graph| {
        let field = Field::new(device, 8)?;
        let upload = graph.add(Upload::new(&field.buffers[0]))?;
        graph.add(field.stir(0)?)?;
        graph.add(field.stir(1)?)?;
        let download = graph.add(Download::new(&field.buffers[0]))?;
        let executable = graph.finalize()?;
        assert_relayed(device, &executable.plan(), 1);
        let mut runs = Vec::new();
        for frame in 0..4 {
            let (mut run, input) = (executable.run()?, stirred(&field.due, frame));
            run.upload(upload, &input)?;
            runs.push((run.submit(), stirred(&stirred(&input, 0), 1)));
        }
        for (run, due) in runs {
            assert!(run.wait()?.download::<u32>(download)? == due, "a frame is wrong");
        }
        Ok(())
    });
}

#[test]
fn the_tiled_steps_of_a_stencil_are_relayed() {
    const SIDE: usize = 64;
    const STEPS: u32 = 90;
    in_each_mood(1024, |device, mut graph| {
        let mut field = Field::new(device, (SIDE * SIDE / 256) as u32)?;
        let blend = field.shader.kernel("blend")?.over([SIDE as u32; 2]);
        for k in 0..STEPS {
            let [x, y] = [k, k + 1].map(|turn| &field.buffers[turn as usize % 2]);
            graph.add(blend.clone().bind("x", x).bind("y", y).arg("k", k))?;
        }
        let executable = graph.finalize()?;
        let plan = executable.plan();
        let mut seats = plan.segments.iter().flat_map(|s| &s.ops).flat_map(|op| &op.seats);
        let is_relayed_tile =
            |seat: &Seat| matches!(seat.mapping, Mapping::Tiled { .. }) && seat.leg.is_some();
        assert_eq!(seats.any(is_relayed_tile), relays(device), "{plan}");
        executable.submit();
        for k in 0..STEPS {
            let at = |i: usize, ahead: usize| field.due[(i + ahead) % (SIDE * SIDE)];
            let blended =
                |i| (at(i, 1) ^ at(i, SIDE * SIDE - SIDE)).wrapping_mul(3).wrapping_add(k);
            field.due = Vec::from_iter((0..SIDE * SIDE).map(blended));
        }
        field.check()
    });
}

#[test]
fn more_groups_than_can_run_at_once_still_finish() {
    on_every_device(|device| {
        let mut graph = CommandGraph::planned_for(device, |target| {
            as_large_gpu(target, 1);
            target.meetings.iter_mut().for_each(|meetings| meetings.groups = u32::MAX);
        });
        let mut field = Field::new(device, 2048)?;
        for k in 0..2 {
            graph.add(field.stir(k)?)?;
        }
        let executable = graph.finalize()?;
        assert_relayed(device, &executable.plan(), 1);
        field.check_replays(&executable, 2, 2)
    });
}

#[test]
fn the_plan_lists_each_level_once_with_the_reason_for_its_meeting() {
    in_each_mood(1024, |device, mut graph| {
        let (field, mut pass) = (Field::new(device, 8)?, CommandGraph::new(device));
        pass.add(field.stir(0)?.label("there"))?;
        pass.add(field.stir(1)?.label("back"))?;
        graph.add(command_graph::Repeat::new(3, &pass))?;
        let text = graph.plan()?.to_string();
        let lines = ["a relay of 6 levels", "meeting, not fused: one group may use", "`back`"];
        assert!(
            !relays(device) || lines.map(|line| text.matches(line).count()) == [1; 3],
            "{text}"
        );
        Ok(())
    });
}

#[test]
fn random_graphs_with_updates() {
    on_every_device(|like| {
        for mood in [1, 6].into_iter().filter(|_| relays(like)) {
            let adjust = move |target: &mut Target| as_large_gpu(target, mood);
            let opened = stand_in::open(like, move |info| adjust(Arc::make_mut(&mut info.target)));
            try_seeds(&opened?.0, 20)?;
        }
        Ok(())
    });
}
