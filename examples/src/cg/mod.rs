//! Conjugate gradient on a sparse matrix. The device itself decides when to stop.

mod matrix_market;
mod problem;

use command_graph::{
    Buffer, BufferCopy, CommandGraph, Device, Fill, NodeId, Outcome, Result, Shader, While,
};
pub use problem::{LinearSystem, Solution};

use crate::Pipeline;

/// The kernels.
pub const WGSL: &str = include_str!("kernels.wgsl");
/// Lanes in a group.
pub const GROUP: u32 = 256;
/// The solver stops once the residual has shrunk by this factor.
pub const TOLERANCE: f32 = 1e-5;
/// The solver gives up after this many passes.
pub const MAX_PASSES: u32 = 10_000;

/// One run solves `A x = b`, starting from zero.
#[derive(Debug)]
pub struct ConjugateGradient {
    x: Buffer<f32>,
    iteration: NodeId,
}

impl Pipeline for ConjugateGradient {
    type Problem = LinearSystem;

    #[rustfmt::skip] // One step a line.
    fn record(device: &Device, graph: &mut CommandGraph, system: &LinearSystem) -> Result<Self> {
        let n = system.b.len() as u32;
        let row_starts = device.buffer_from(&system.row_starts)?;
        let columns = device.buffer_from(&system.columns)?;
        let values = device.buffer_from(&system.values)?;
        let b = device.buffer_from(&system.b)?;
        let vector = || device.buffer::<f32>(b.len());
        let (x, r, p, ap) = (vector()?, vector()?, vector()?, vector()?);
        let scalar = || device.buffer::<f32>(1);
        let (rr, next_rr, pap) = (scalar()?, scalar()?, scalar()?);
        let (goal, alpha, beta) = (scalar()?, scalar()?, scalar()?);
        let partials = device.buffer::<f32>(n.div_ceil(GROUP) as usize)?;
        let unsolved = device.buffer::<u32>(1)?;
        let shader = Shader::wgsl(WGSL)?.bind("row_starts", &row_starts).bind("columns", &columns).bind("values", &values)
            .bind("partials", &partials).bind("rr", &rr).bind("goal", &goal).bind("unsolved", &unsolved);

        let dot = |graph: &mut CommandGraph, a: &Buffer<f32>, b: &Buffer<f32>, total: &Buffer<f32>| {
            graph.add(shader.kernel("dot_groups")?.cover(n).bind("a", a).bind("b", b))?;
            graph.add(shader.kernel("sum_partials")?.cover(1).bind("total", total))
        };

        let mut pass = CommandGraph::new(device);
        pass.add(shader.kernel("multiply")?.over(n).bind("x", &p).bind("y", &ap))?;
        dot(&mut pass, &p, &ap, &pap)?;
        pass.add(shader.kernel("step_length")?.over(1).bind("pap", &pap).bind("alpha", &alpha))?;
        pass.add(shader.kernel("add_scaled")?.over(n).bind("y", &x).bind("scale", &alpha).bind("x", &p))?;
        pass.add(shader.kernel("subtract_scaled")?.over(n).bind("y", &r).bind("scale", &alpha).bind("x", &ap))?;
        dot(&mut pass, &r, &r, &next_rr)?;
        pass.add(shader.kernel("test_residual")?.over(1).bind("next_rr", &next_rr).bind("beta", &beta))?;
        pass.add(shader.kernel("scale_and_add")?.over(n).bind("y", &p).bind("scale", &beta).bind("x", &r))?;

        graph.add(Fill::new(&x, 0.0))?;
        graph.add(BufferCopy::new(&b, &r))?;
        graph.add(BufferCopy::new(&b, &p))?;
        dot(graph, &r, &r, &rr)?;
        graph.add(shader.kernel("set_goal")?.over(1).arg("tolerance", TOLERANCE))?;
        let iteration = graph.add(While::new(&unsolved, MAX_PASSES, &pass))?;
        Ok(Self { x, iteration })
    }

    async fn output(&self, outcome: &Outcome) -> Result<Solution> {
        Ok(Solution { x: self.x.read().await?, passes: outcome.passes(self.iteration)?.count })
    }
}
