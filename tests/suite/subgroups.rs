//! The subgroup built-ins, in groups that whole subgroups do not fill.

use command_graph::{Feature, Shader};

use crate::harness::{assert_each, can_run, launch, on_every_device};

/// It opens with the directive that standard shaders carry and naga alone refuses.
const REPORT: &str = "enable subgroups;
    override W: u32;
    @group(0) @binding(0) var<storage, read_write> out: array<array<u32, 5>>;
    @compute @workgroup_size(W)
    fn main(
        @builtin(global_invocation_id) id: vec3u,
        @builtin(subgroup_invocation_id) lane: u32,
        @builtin(subgroup_size) largest: u32,
        @builtin(subgroup_id) subgroup: u32,
        @builtin(num_subgroups) count: u32,
    ) {
        out[id.x] = array(lane, subgroupAdd(1u), largest, subgroup, count);
    }";

#[test]
fn each_lane_knows_its_place() {
    on_every_device(|device| {
        if !can_run(device, "all sizes", &[Feature::Subgroups]) {
            return Ok(());
        }
        let shader = Shader::wgsl(REPORT)?;
        for (global, group) in [(240u32, 80u32), (8, 4), (24, 12), (1024, 256)] {
            let out = device.buffer_from(&vec![[u32::MAX; 5]; global as usize])?;
            launch(device, shader.kernel("main")?.range(global, group).bind("out", &out), 1)?;
            let size = out.read().wait()?[0][2];
            assert!(
                device.limits().subgroup_sizes.as_ref().is_some_and(|sizes| sizes.contains(&size)),
                "size {size}"
            );
            assert_each(&out, |j| {
                let lane = j as u32 % group;
                let subgroup = lane / size;
                [
                    lane % size,
                    size.min(group - subgroup * size),
                    size,
                    subgroup,
                    group.div_ceil(size),
                ]
            });
        }
        Ok(())
    });
}
