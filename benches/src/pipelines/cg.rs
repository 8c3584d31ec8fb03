use std::sync::mpsc;

use anyhow::Result;
use bytemuck::{bytes_of, cast_slice};
use command_graph_examples::cg::{
    ConjugateGradient, GROUP, LinearSystem, MAX_PASSES, Solution, TOLERANCE, WGSL,
};
use wgpu::Buffer;

use super::{Packed, Twins, covering};
use crate::systems::handwritten::{Gpu, Handwritten, Module, Step};
use crate::systems::peer::Job;
use crate::trial::timed;

impl Twins for ConjugateGradient {
    #[rustfmt::skip] // One step a line.
    fn handwritten(system: &LinearSystem, gpu: &Gpu) -> Result<Box<dyn Handwritten>> {
        let module = Module::new(gpu, WGSL, &[])?;
        let (all, one) = (covering(system.b.len() as u32, GROUP), [1; 3]);
        let (b, partials) = (gpu.buffer_from(&system.b), gpu.buffer::<f32>(all[0] as usize));
        let [x, r, p, ap] = [(); 4].map(|()| gpu.buffer::<f32>(system.b.len()));
        let [rr, next_rr, pap, goal, alpha, beta, unsolved] = [(); 7].map(|()| gpu.buffer::<f32>(1));
        let shared = [
            ("row_starts", &gpu.buffer_from(&system.row_starts)), ("columns", &gpu.buffer_from(&system.columns)),
            ("values", &gpu.buffer_from(&system.values)), ("tolerance", &gpu.buffer_from(&[TOLERANCE])),
            ("partials", &partials), ("rr", &rr), ("next_rr", &next_rr), ("pap", &pap), ("goal", &goal),
            ("alpha", &alpha), ("beta", &beta), ("unsolved", &unsolved),
        ];
        let step = |entry, groups, own: &[(&str, &Buffer)]| -> Result<Step> {
            Ok(module.kernel(gpu, entry, &[])?.bind(gpu, &[own, &shared].concat())?.groups(groups))
        };

        let start = vec![
            vec![Step::Clear(x.clone()), Step::Copy { from: b.clone(), to: r.clone() }, Step::Copy { from: b, to: p.clone() }],
            vec![step("dot_groups", all, &[("a", &r), ("b", &r)])?],
            vec![step("sum_partials", one, &[("total", &rr)])?],
            vec![step("set_goal", one, &[])?],
        ];
        let pass = vec![
            vec![step("multiply", all, &[("x", &p), ("y", &ap)])?],
            vec![step("dot_groups", all, &[("a", &p), ("b", &ap)])?],
            vec![step("sum_partials", one, &[("total", &pap)])?],
            vec![step("step_length", one, &[])?],
            vec![
                step("add_scaled", all, &[("y", &x), ("scale", &alpha), ("x", &p)])?,
                step("subtract_scaled", all, &[("y", &r), ("scale", &alpha), ("x", &ap)])?,
            ],
            vec![step("dot_groups", all, &[("a", &r), ("b", &r)])?],
            vec![step("sum_partials", one, &[("total", &next_rr)])?],
            vec![step("test_residual", one, &[])?],
            vec![step("scale_and_add", all, &[("y", &p), ("scale", &beta), ("x", &r)])?],
        ];
        let flags = [(); 2].map(|()| super::mappable(gpu, 4, wgpu::MapMode::Read));
        let mut solver = Solver { start, pass, unsolved, flags, x, chunk: 8, passes: 0 };
        solver.choose_chunk(gpu)?;
        Ok(Box::new(solver))
    }

    fn cuda(system: &LinearSystem) -> Job<'_> {
        Job::new("cg")
            .array("row_starts", &system.row_starts)
            .array("columns", &system.columns)
            .array("values", &system.values)
            .array("b", &system.b)
            .value("tolerance", TOLERANCE)
            .value("max_passes", MAX_PASSES)
    }

    fn pack(solution: Solution) -> Vec<u8> {
        [cast_slice(&solution.x), bytes_of(&(solution.passes as u32))].concat()
    }

    fn unpack(system: &LinearSystem, packed: &mut Packed<'_>) -> Result<Solution> {
        Ok(Solution { x: packed.take(system.b.len())?, passes: packed.take::<u32>(1)?[0].into() })
    }
}

/// wgpu has no loop on the device, so the host sends passes in chunks and reads the flag after
/// each. It stays a chunk ahead, which keeps the GPU busy at the price of a few spare passes.
struct Solver {
    start: Vec<Vec<Step>>,
    pass: Vec<Vec<Step>>,
    unsolved: Buffer,
    flags: [Buffer; 2],
    x: Buffer,
    chunk: u32,
    passes: u32,
}

impl Solver {
    fn choose_chunk(&mut self, gpu: &Gpu) -> Result<()> {
        /// Beside a solve that takes this long, the size of a chunk hardly matters.
        const LONG_US: f64 = 1e6;
        let mut best = (f64::INFINITY, self.chunk);
        for chunk in [8, 2, 4, 16, 8, 2, 4, 16] {
            self.chunk = chunk;
            let (solved, micros) = timed(|| self.submit(gpu).and_then(|()| self.wait(gpu)));
            solved?;
            if micros < best.0 {
                best = (micros, chunk);
            }
            if micros > LONG_US {
                break;
            }
        }
        self.chunk = best.1;
        Ok(())
    }

    /// Submits a chunk that ends by copying the flag to `flags[slot]`.
    fn send_chunk(&mut self, gpu: &Gpu, slot: usize) {
        let start = if self.passes == 0 { &self.start[..] } else { &[] };
        let report = vec![Step::Copy { from: self.unsolved.clone(), to: self.flags[slot].clone() }];
        gpu.submit(start.iter().chain((0..self.chunk).flat_map(|_| &self.pass)).chain([&report]));
        self.passes += self.chunk;
    }

    fn is_solved(&self, gpu: &Gpu, slot: usize) -> Result<bool> {
        let flag = &self.flags[slot];
        let (sender, mapped) = mpsc::channel();
        flag.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        while mapped.try_recv().ok().transpose()?.is_none() {
            gpu.device.poll(wgpu::PollType::Poll)?;
        }
        let solved = *flag.get_mapped_range(..)? == [0; 4];
        flag.unmap();
        Ok(solved)
    }
}

impl Handwritten for Solver {
    fn submit(&mut self, gpu: &Gpu) -> Result<()> {
        self.passes = 0;
        self.send_chunk(gpu, 0);
        Ok(())
    }

    fn wait(&mut self, gpu: &Gpu) -> Result<()> {
        for slot in [0, 1].into_iter().cycle() {
            self.send_chunk(gpu, 1 - slot);
            if self.is_solved(gpu, slot)? || self.passes >= MAX_PASSES {
                break;
            }
        }
        gpu.wait()
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        Ok([&gpu.read_all(std::slice::from_ref(&self.x))?, bytes_of(&self.passes)].concat())
    }
}
