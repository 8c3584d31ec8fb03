//! Filters a picture. The graph is in `src/image`.

use std::path::PathBuf;

use clap::Parser;
use command_graph_examples::image::{Filter, Video};
use command_graph_examples::{Problem, Size, demo};
use image::{Rgba, RgbaImage};

/// Softens a picture, evens out its tones and inks its edges.
#[derive(Parser)]
struct Options {
    /// A PNG or JPEG file [default: a generated scene]
    #[arg(conflicts_with = "size")]
    picture: Option<PathBuf>,
    /// The size of the generated input. `large` wants a release build.
    #[arg(long, value_enum, default_value = "small")]
    size: Size,
    /// Where to write the PNG.
    #[arg(long, short, default_value = "filtered.png")]
    output: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let video = match options.picture {
        Some(path) => Video::open(&path)?,
        None => Video::generate(options.size),
    };
    let pixels = demo::run::<Filter>(&video, video.frames.len() as u32).await?;
    let [width, height] = video.size;
    let pixel = |x, y| Rgba(pixels[(y * width + x) as usize].to_le_bytes());
    demo::save(&RgbaImage::from_fn(width, height, pixel), &options.output)
}
