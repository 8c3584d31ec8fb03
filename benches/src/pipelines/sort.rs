use anyhow::Result;
use command_graph_examples::sort::{GROUP, Pairs, RadixSort, SCAN_WGSL, TILE, WGSL};

use super::{Packed, Twins, covering, pack};
use crate::systems::handwritten::{Fixed, Gpu, Handwritten, Kernel, Module, Step};
use crate::systems::peer::Job;

impl Twins for RadixSort {
    #[rustfmt::skip] // One step a line.
    fn handwritten(pairs: &Pairs, gpu: &Gpu) -> Result<Box<dyn Handwritten>> {
        let [count_digits, scatter] = Module::new(gpu, WGSL, &["shift"])?.kernels(gpu, ["count_digits", "scatter"])?;
        let scanners = Module::new(gpu, SCAN_WGSL, &[])?.kernels(gpu, ["scan_groups", "add_totals"])?;
        let tiles = covering(pairs.keys.len() as u32, TILE);
        let input = [&pairs.keys, &pairs.values].map(|data| gpu.buffer_from(data));
        let [spare, sorted] = [(); 2].map(|()| [(); 2].map(|()| gpu.buffer::<u32>(pairs.keys.len())));
        let counts = gpu.buffer::<u32>((tiles[0] * GROUP) as usize);
        let scan = exclusive_scan(gpu, &scanners, &counts)?;

        let mut steps = Vec::new();
        let mut from = &input;
        for (shift, to) in (0u32..).step_by(8).zip([&spare, &sorted, &spare, &sorted]) {
            let buffers = [("keys", &from[0]), ("values", &from[1]), ("counts", &counts), ("sorted_keys", &to[0]), ("sorted_values", &to[1])];
            steps.push(count_digits.bind(gpu, &buffers)?.immediate(shift).groups(tiles));
            steps.extend(scan.iter().cloned());
            steps.push(scatter.bind(gpu, &buffers)?.immediate(shift).groups(tiles));
            from = to;
        }
        Ok(Box::new(Fixed { levels: steps.into_iter().map(|step| vec![step]).collect(), outputs: sorted.into() }))
    }

    fn cuda(pairs: &Pairs) -> Job<'_> {
        Job::new("sort").array("keys", &pairs.keys).array("values", &pairs.values)
    }

    fn pack(pairs: Pairs) -> Vec<u8> {
        pack(&[&pairs.keys, &pairs.values])
    }

    fn unpack(input: &Pairs, packed: &mut Packed<'_>) -> Result<Pairs> {
        Ok(Pairs { keys: packed.take(input.keys.len())?, values: packed.take(input.keys.len())? })
    }
}

fn exclusive_scan(gpu: &Gpu, kernels: &[Kernel; 2], data: &wgpu::Buffer) -> Result<Vec<Step>> {
    let [scan_groups, add_totals] = kernels;
    let groups = covering(data.size() as u32 / 4, GROUP);
    let totals = gpu.buffer::<u32>(groups[0] as usize);
    let buffers = [("data", data), ("totals", &totals)];
    let mut steps = vec![scan_groups.bind(gpu, &buffers)?.groups(groups)];
    if groups[0] > 1 {
        steps.extend(exclusive_scan(gpu, kernels, &totals)?);
        steps.push(add_totals.bind(gpu, &buffers)?.groups(groups));
    }
    Ok(steps)
}
