use anyhow::Result;
use command_graph_examples::wave::{Medium, Recording, WGSL, Wave};

use super::{Packed, Twins, pack};
use crate::systems::handwritten::{Fixed, Gpu, Handwritten, Module, Step};
use crate::systems::peer::Job;

impl Twins for Wave {
    #[rustfmt::skip] // One step a line.
    fn handwritten(medium: &Medium, gpu: &Gpu) -> Result<Box<dyn Handwritten>> {
        let module = Module::new(gpu, WGSL, &["side", "time"])?;
        let [propagate, absorb, inject, probe] = module.kernels(gpu, ["propagate", "absorb", "inject", "probe"])?;
        let side = medium.side;
        let [speed, initial, signal] = [&medium.speed, &medium.initial, &medium.signal].map(|data| gpu.buffer_from(data));
        let [source_cell, probe_cell] = [medium.source, medium.probe].map(|cell| gpu.buffer_from(&[cell]));
        let [mut current, mut field] = [(); 2].map(|()| gpu.buffer::<f32>(medium.initial.len()));
        let trace = gpu.buffer::<f32>(medium.signal.len());

        let mut levels = Vec::new();
        // Holds what may run beside the next `propagate`.
        let mut level = Vec::new();
        levels.push([&current, &field].map(|to| Step::Copy { from: initial.clone(), to: to.clone() }).into());
        for time in 0..medium.signal.len() as u32 {
            let grids = [("speed", &speed), ("current", &current), ("field", &field)];
            level.push(propagate.bind(gpu, &grids)?.immediate(side).groups([side.div_ceil(32), side.div_ceil(8), 1]));
            levels.push(level);
            levels.push(vec![absorb.bind(gpu, &grids)?.immediate(side).groups([side.div_ceil(64), 4, 1])]);
            let source = [("cell", &source_cell), ("signal", &signal), ("field", &field)];
            levels.push(vec![inject.bind(gpu, &source)?.immediate(time).groups([1; 3])]);
            std::mem::swap(&mut current, &mut field);
            let sensor = [("cell", &probe_cell), ("trace", &trace), ("current", &current)];
            level = vec![probe.bind(gpu, &sensor)?.immediate(time).groups([1; 3])];
        }
        levels.push(level);
        Ok(Box::new(Fixed { levels, outputs: vec![current, trace] }))
    }

    fn cuda(medium: &Medium) -> Job<'_> {
        Job::new("wave")
            .array("speed", &medium.speed)
            .array("initial", &medium.initial)
            .array("signal", &medium.signal)
            .value("side", medium.side)
            .value("source", medium.source)
            .value("probe", medium.probe)
    }

    fn pack(recording: Recording) -> Vec<u8> {
        pack(&[&recording.field, &recording.trace])
    }

    fn unpack(medium: &Medium, packed: &mut Packed<'_>) -> Result<Recording> {
        let field = packed.take(medium.initial.len())?;
        Ok(Recording { field, trace: packed.take(medium.signal.len())? })
    }
}
