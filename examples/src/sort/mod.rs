//! A stable radix sort of key-value pairs, a byte at a time, with its prefix scan as a subgraph.

mod problem;

use command_graph::{Buffer, CommandGraph, Device, Outcome, Result, Shader, Subgraph};
pub use problem::Pairs;

use crate::Pipeline;

/// The sort's kernels.
pub const WGSL: &str = include_str!("kernels.wgsl");
/// The scan's kernels.
pub const SCAN_WGSL: &str = include_str!("scan.wgsl");
/// Lanes in a group, and values of a digit.
pub const GROUP: u32 = 256;
/// Keys that one group sorts.
pub const TILE: u32 = 4 * GROUP;

/// One run sorts the input into a second pair of buffers.
#[derive(Debug)]
pub struct RadixSort {
    keys: Buffer<u32>,
    values: Buffer<u32>,
}

impl Pipeline for RadixSort {
    type Problem = Pairs;

    #[rustfmt::skip] // One step a line.
    fn record(device: &Device, graph: &mut CommandGraph, pairs: &Pairs) -> Result<Self> {
        let len = pairs.keys.len();
        let lanes = (len as u32).div_ceil(TILE) * GROUP;
        let input = (device.buffer_from(&pairs.keys)?, device.buffer_from(&pairs.values)?);
        let spare = (device.buffer::<u32>(len)?, device.buffer::<u32>(len)?);
        let sorted = (device.buffer::<u32>(len)?, device.buffer::<u32>(len)?);
        let counts = device.buffer::<u32>(lanes as usize)?;
        let shader = Shader::wgsl(WGSL)?.bind("counts", &counts);

        let mut scan = CommandGraph::new(device);
        let data = scan.input::<u32>("data", counts.len())?;
        exclusive_scan(&mut scan, &Shader::wgsl(SCAN_WGSL)?, &data)?;

        let passes = [(0u32, &input, &spare), (8, &spare, &sorted), (16, &sorted, &spare), (24, &spare, &sorted)];
        for (shift, from, to) in passes {
            let shader = shader.clone().arg("shift", shift).bind("keys", &from.0).bind("values", &from.1);
            graph.add(shader.kernel("count_digits")?.cover(lanes))?;
            graph.add(Subgraph::new(&scan).bind("data", &counts).label("scan"))?;
            graph.add(shader.kernel("scatter")?.cover(lanes).bind("sorted_keys", &to.0).bind("sorted_values", &to.1))?;
        }
        Ok(Self { keys: sorted.0, values: sorted.1 })
    }

    async fn output(&self, _: &Outcome) -> Result<Pairs> {
        Ok(Pairs { keys: self.keys.read().await?, values: self.values.read().await? })
    }
}

/// Scans each group of `data`, scans the groups' totals in the same way, and adds them back.
#[rustfmt::skip] // One step a line.
fn exclusive_scan(graph: &mut CommandGraph, shader: &Shader, data: &Buffer<u32>) -> Result<()> {
    let len = data.len() as u32;
    let totals = graph.transient::<u32>(len.div_ceil(GROUP) as usize)?;
    graph.add(shader.kernel("scan_groups")?.cover(len).bind("data", data).bind("totals", &totals))?;
    if totals.len() > 1 {
        exclusive_scan(graph, shader, &totals)?;
        graph.add(shader.kernel("add_totals")?.over(len).bind("data", data).bind("totals", &totals))?;
    }
    Ok(())
}
