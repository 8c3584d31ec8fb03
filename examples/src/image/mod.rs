//! An ink-and-wash filter: exposure, a separable blur in local memory, edges, a histogram and a
//! tone map. Every run takes a new frame in and gives a picture back.

mod problem;

use command_graph::{
    CommandGraph, Device, Download, Executable, Fill, NodeId, Outcome, Result, Shader, Submission,
    Upload,
};
pub use problem::Video;

use crate::Pipeline;

/// The kernels.
pub const WGSL: &str = include_str!("kernels.wgsl");
/// The side of the square that one group blurs.
pub const TILE: u32 = 16;
/// Bins in the histogram.
pub const BINS: u32 = 256;
/// The factor by which exposure multiplies the light.
pub const GAIN: f32 = 1.5;

/// Run `n` filters frame `n` of a looping video.
#[derive(Debug)]
pub struct Filter {
    video: Video,
    upload: NodeId,
    download: NodeId,
}

impl Pipeline for Filter {
    type Problem = Video;

    #[rustfmt::skip] // One step a line.
    fn record(device: &Device, graph: &mut CommandGraph, video: &Video) -> Result<Self> {
        let size = video.size;
        let pixels = size[0] * size[1];
        let len = pixels as usize;
        let (frame, picture) = (device.buffer::<u32>(len)?, device.buffer::<u32>(len)?);
        let (light, half_blurred) = (device.buffer::<[f32; 4]>(len)?, device.buffer::<[f32; 4]>(len)?);
        let edges = device.buffer::<f32>(len)?;
        let histogram = device.buffer::<u32>(BINS as usize)?;
        let curve = device.buffer::<f32>(BINS as usize)?;
        let shader = Shader::wgsl(WGSL)?.arg("size", size).bind("source", &light).bind("edges", &edges).bind("curve", &curve);
        let blur = shader.kernel("blur")?.cover(size);

        let upload = graph.add(Upload::new(&frame))?;
        graph.add(shader.kernel("expose")?.over(pixels).arg("gain", GAIN).bind("frame", &frame).bind("result", &light))?;
        graph.add(blur.clone().arg("axis", [1, 0]).bind("result", &half_blurred))?;
        graph.add(blur.arg("axis", [0, 1]).bind("source", &half_blurred).bind("result", &light))?;
        graph.add(shader.kernel("find_edges")?.over(size))?;
        graph.add(Fill::new(&histogram, 0))?;
        graph.add(shader.kernel("count_levels")?.cover(pixels).bind("histogram", &histogram))?;
        graph.add(shader.kernel("build_curve")?.over(BINS).bind("counts", &histogram))?;
        graph.add(shader.kernel("tone_map")?.over(pixels).bind("picture", &picture))?;
        let download = graph.add(Download::new(&picture))?;
        Ok(Self { video: video.clone(), upload, download })
    }

    fn submit(&self, executable: &Executable, number: u32) -> Result<Submission> {
        let mut run = executable.run()?;
        run.upload(self.upload, self.video.frame(number))?;
        Ok(run.submit())
    }

    async fn output(&self, outcome: &Outcome) -> Result<Vec<u32>> {
        Ok(outcome.download(self.download)?.to_vec())
    }
}
