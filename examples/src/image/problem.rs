use std::array;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use image::{DynamicImage, ImageDecoder, ImageReader};
use rayon::prelude::*;

use super::{BINS, GAIN};
use crate::{Checker, Problem, Size, compare};

/// At 16 bytes each, this many pixels fill the 128 MiB that every device can bind.
const MAX_PIXELS: u32 = 8 << 20;

/// Frames of one size. A pixel is four bytes, with red in the lowest and alpha in the highest.
#[derive(Clone, Debug)]
pub struct Video {
    /// Width and height.
    pub size: [u32; 2],
    /// At least one frame.
    pub frames: Arc<[Vec<u32>]>,
}

impl Video {
    /// A video whose only frame is a PNG or JPEG file, turned upright. One of over 8 Mi pixels is
    /// shrunk, with a note on standard error.
    pub fn open(path: &Path) -> Result<Self> {
        let decode = || -> image::ImageResult<_> {
            let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
            image::Limits::default().reserve(decoder.total_bytes())?;
            let orientation = decoder.orientation()?;
            let mut picture = DynamicImage::from_decoder(decoder)?;
            picture.apply_orientation(orientation);
            Ok(picture.into_rgba8())
        };
        let mut picture =
            decode().with_context(|| format!("cannot read {} as PNG or JPEG", path.display()))?;
        let sides = [picture.width(), picture.height()].map(f64::from);
        let scale = (f64::from(MAX_PIXELS) / sides[0] / sides[1]).sqrt();
        if scale < 1.0 {
            let [width, height] = sides.map(|side| ((side * scale) as u32).clamp(1, MAX_PIXELS));
            eprintln!("shrinking the picture to {width} × {height}");
            picture = image::imageops::thumbnail(&picture, width, height);
        }
        let frame = picture.pixels().map(|pixel| u32::from_le_bytes(pixel.0)).collect();
        Ok(Self { size: picture.dimensions().into(), frames: [frame].into() })
    }

    /// The frame for a run; the video loops.
    pub fn frame(&self, run: u32) -> &[u32] {
        &self.frames[run as usize % self.frames.len()]
    }

    fn filter(&self, frame: &[u32]) -> Vec<u32> {
        let exposed = per_pixel(self.size, |x, y| {
            let [r, g, b, a] = self.at(frame, x, y).to_le_bytes().map(|c| f32::from(c) / 255.0);
            [GAIN * r * r, GAIN * g * g, GAIN * b * b, a]
        });
        let light = self.blur(&self.blur(&exposed, 1, 0), 0, 1);
        let levels: Vec<f32> = light
            .par_iter()
            .map(|&pixel| (1.0 + luminance(pixel).recip()).recip().sqrt())
            .collect();

        let mut darker = [0u32; BINS as usize + 1];
        for level in &levels {
            darker[(level * BINS as f32) as usize + 1] += 1;
        }
        for bin in 1..darker.len() {
            darker[bin] += darker[bin - 1];
        }

        per_pixel(self.size, |x, y| {
            let level = |dx, dy| self.at(&levels, x + dx, y + dy);
            let column = |dx| level(dx, -1) + 2.0 * level(dx, 0) + level(dx, 1);
            let row = |dy| level(-1, dy) + 2.0 * level(0, dy) + level(1, dy);
            let edge = (column(1) - column(-1)).hypot(row(1) - row(-1));

            let position = level(0, 0) * BINS as f32;
            let [low, high] = [0, 1].map(|next| darker[position as usize + next] as f32);
            let equalised = (low + (high - low) * position.fract()) / levels.len() as f32;
            let tone = 0.5 * (level(0, 0) + equalised) * (1.0 - 1.5 * edge).max(0.0);

            let pixel @ [r, g, b, a] = self.at(&light, x, y);
            let [r, g, b] = [r, g, b].map(|c| tone * (c / luminance(pixel).max(1e-6)).sqrt());
            u32::from_le_bytes([r, g, b, a].map(|c| (255.0 * c + 0.5) as u8))
        })
    }

    fn blur(&self, light: &[[f32; 4]], dx: i32, dy: i32) -> Vec<[f32; 4]> {
        per_pixel(self.size, |x, y| {
            (-4..).zip([1, 8, 28, 56, 70, 56, 28, 8, 1u8]).fold([0.0; 4], |sum, (tap, weight)| {
                let pixel = self.at(light, x + tap * dx, y + tap * dy);
                array::from_fn(|c| sum[c] + f32::from(weight) / 256.0 * pixel[c])
            })
        })
    }

    /// The pixel of `plane` nearest to a position.
    fn at<T: Copy>(&self, plane: &[T], x: i32, y: i32) -> T {
        let [width, height] = self.size.map(|side| side as i32);
        plane[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize]
    }
}

impl Problem for Video {
    type Output = Vec<u32>;

    fn generate(size: Size) -> Self {
        let size = size.pick([256, 256], [3840, 2160]);
        Self { size, frames: [4, 5].map(|seed| scene(size, seed)).into() }
    }

    fn checker(&self, runs: u32) -> Checker<Vec<u32>> {
        let expected = self.filter(self.frame(runs.saturating_sub(1)));
        let close = |a: &u32, b: &u32| {
            a.to_le_bytes().into_iter().zip(b.to_le_bytes()).all(|(a, b)| a.abs_diff(b) <= 2)
        };
        Box::new(move |actual| compare("picture", actual, &expected, close))
    }
}

/// Coloured discs on a gradient, dim and grainy.
fn scene(size: [u32; 2], seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let [width, height] = size.map(|side| side as i32);
    let discs: [_; 16] = array::from_fn(|_| {
        let colour = [rng.u8(20..200), rng.u8(20..200), rng.u8(20..200)];
        (rng.i32(0..width), rng.i32(0..height), rng.i32(height / 16..height / 5), colour)
    });
    let mut frame = per_pixel(size, |x, y| {
        let sky = [(30 + 120 * x / width) as u8, 90, (160 - 120 * y / height) as u8];
        let disc = discs.iter().find(|(cx, cy, r, _)| (x - cx).pow(2) + (y - cy).pow(2) < r * r);
        let [r, g, b] = disc.map_or(sky, |&(.., colour)| colour);
        u32::from_le_bytes([r, g, b, 255])
    });
    frame.iter_mut().for_each(|pixel| *pixel += rng.u32(..) & 0x000f_0f0f);
    frame
}

fn per_pixel<T: Send>([width, height]: [u32; 2], pixel: impl Fn(i32, i32) -> T + Sync) -> Vec<T> {
    let pixels = (0..width * height).into_par_iter();
    pixels.map(|i| pixel((i % width) as i32, (i / width) as i32)).collect()
}

fn luminance([r, g, b, _]: [f32; 4]) -> f32 {
    0.2126 * r + 0.7152 * g + 0.0722 * b
}
