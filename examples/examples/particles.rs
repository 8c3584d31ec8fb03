//! Simulates a fountain and draws it. The graph is in `src/particles`.

use std::path::PathBuf;

use clap::Parser;
use command_graph_examples::particles::{Fountain, Particles};
use command_graph_examples::{Problem, Size, demo};
use image::{Rgba, RgbaImage};

const SIDE: u32 = 512;

/// Simulates a fountain in a box, and draws the last frame.
#[derive(Parser)]
struct Options {
    /// The size of the generated input. `large` wants a release build.
    #[arg(long, value_enum, default_value = "small")]
    size: Size,
    /// Frames of ten substeps each.
    #[arg(long, default_value_t = 30)]
    frames: u32,
    /// Where to write the PNG.
    #[arg(long, short, default_value = "particles.png")]
    output: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let particles =
        demo::run::<Particles>(&Fountain::generate(options.size), options.frames).await?;
    println!("{} particles are alive", particles.len());

    // The young are blue and the old orange.
    let mut picture = RgbaImage::from_pixel(SIDE, SIDE, Rgba([10, 12, 24, 255]));
    for particle in &particles {
        let [x, y] = particle.position.map(|unit| (unit * (SIDE - 2) as f32) as u32);
        let youth = (2 * particle.life) as u8;
        for (dx, dy) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            picture.put_pixel(x + dx, SIDE - 1 - y - dy, Rgba([255 - youth, 170, youth, 255]));
        }
    }
    demo::save(&picture, &options.output)
}
