//! Simulates waves through a lens and draws them. The graph is in `src/wave`.

use std::path::PathBuf;

use clap::Parser;
use command_graph_examples::wave::{Medium, Wave};
use command_graph_examples::{Problem, Size, demo};
use image::{Rgba, RgbaImage};

/// Simulates 1,000 steps of waves passing through a lens, and draws the last.
#[derive(Parser)]
struct Options {
    /// The size of the generated input. `large` wants a release build.
    #[arg(long, value_enum, default_value = "small")]
    size: Size,
    /// Where to write the PNG.
    #[arg(long, short, default_value = "wave.png")]
    output: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let medium = Medium::generate(options.size);
    let recording = demo::run::<Wave>(&medium, 1).await?;
    let peak = recording.trace.iter().fold(0.0, |peak, height| height.abs().max(peak));
    println!("the highest wave at the probe was {peak:.3}");

    let zoom = 512u32.div_ceil(medium.side);
    let picture = RgbaImage::from_fn(zoom * medium.side, zoom * medium.side, |x, y| {
        let cell = (y / zoom * medium.side + x / zoom) as usize;
        // Crests are red and troughs blue, on a ground that is darker where waves are slower.
        let height = (recording.field[cell] / peak).tanh();
        let ground = 135.0 + 200.0 * medium.speed[cell];
        let shade = |fade: f32| (ground * (1.0 - fade.max(0.0))) as u8;
        Rgba([shade(-height), shade(0.8 * height.abs()), shade(height), 255])
    });
    demo::save(&picture, &options.output)
}
