use anyhow::Result;
use command_graph_examples::image::{BINS, Filter, GAIN, TILE, Video, WGSL};

use super::{Packed, Twins, covering, mappable, pack};
use crate::systems::handwritten::{Gpu, Handwritten, Module, Readback, Step};
use crate::systems::peer::Job;

impl Twins for Filter {
    #[rustfmt::skip] // One step a line.
    fn handwritten(video: &Video, gpu: &Gpu) -> Result<Box<dyn Handwritten>> {
        let [expose, blur, find_edges, count_levels, build_curve, tone_map] = Module::new(gpu, WGSL, &["size", "gain"])?
            .kernels(gpu, ["expose", "blur", "find_edges", "count_levels", "build_curve", "tone_map"])?;
        let size @ [width, height] = video.size;
        let len = video.frame(0).len();
        let (lines, tiles) = (covering(width * height, 256), [width.div_ceil(TILE), height.div_ceil(TILE), 1]);
        let [frame, edges, picture] = [(); 3].map(|()| gpu.buffer::<u32>(len));
        let [light, half_blurred] = [(); 2].map(|()| gpu.buffer::<[f32; 4]>(len));
        let [histogram, curve] = [(); 2].map(|()| gpu.buffer::<u32>(BINS as usize));
        let [across, down] = [[1, 0], [0, 1]].map(|axis| gpu.buffer_from::<i32>(&axis));
        let (staging, readback) = (mappable(gpu, frame.size(), wgpu::MapMode::Write), gpu.readback(picture.size()));

        let late = [("source", &light), ("edges", &edges), ("histogram", &histogram), ("counts", &histogram), ("curve", &curve), ("picture", &picture)];
        let levels = vec![
            vec![Step::Copy { from: staging.clone(), to: frame.clone() }, Step::Clear(histogram.clone())],
            vec![expose.bind(gpu, &[("frame", &frame), ("result", &light)])?.immediate(GAIN).groups(lines)],
            vec![blur.bind(gpu, &[("axis", &across), ("source", &light), ("result", &half_blurred)])?.immediate(size).groups(tiles)],
            vec![blur.bind(gpu, &[("axis", &down), ("source", &half_blurred), ("result", &light)])?.immediate(size).groups(tiles)],
            vec![find_edges.bind(gpu, &late)?.immediate(size).groups(tiles), count_levels.bind(gpu, &late)?.groups(lines)],
            vec![build_curve.bind(gpu, &late)?.immediate(size).groups([1; 3])],
            vec![tone_map.bind(gpu, &late)?.groups(lines)],
            vec![readback.copy_from(&picture)],
        ];
        Ok(Box::new(Player { video: video.clone(), runs: 0, levels, staging, readback }))
    }

    fn cuda(video: &Video) -> Job<'_> {
        let frames = Vec::from_iter(video.frames.iter().map(Vec::as_slice));
        Job::new("image")
            .bytes("frames", pack(&frames))
            .value("size", video.size)
            .value("gain", GAIN)
    }

    fn pack(picture: Vec<u32>) -> Vec<u8> {
        pack(&[&picture])
    }

    fn unpack(video: &Video, packed: &mut Packed<'_>) -> Result<Vec<u32>> {
        packed.take(video.frame(0).len())
    }
}

/// Keeps its own staging buffer, where `write_buffer` would allocate one for every frame.
struct Player {
    video: Video,
    runs: u32,
    levels: Vec<Vec<Step>>,
    staging: wgpu::Buffer,
    readback: Readback,
}

impl Handwritten for Player {
    fn submit(&mut self, gpu: &Gpu) -> Result<()> {
        let frame = bytemuck::cast_slice(self.video.frame(self.runs));
        self.staging.get_mapped_range_mut(..)?.copy_from_slice(frame);
        self.staging.unmap();
        self.runs += 1;
        gpu.submit(&self.levels);
        Ok(())
    }

    fn wait(&mut self, gpu: &Gpu) -> Result<()> {
        self.staging.map_async(wgpu::MapMode::Write, .., drop);
        self.readback.view(gpu, |_| ())
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        self.readback.view(gpu, <[u8]>::to_vec)
    }
}
