//! A bar chart of the speed-up over CUDA Graphs. Its scale is logarithmic, so that a loss is as
//! long as the equal win.

use anyhow::{Context, Result};
use svg::node::element::{Line, Rectangle, Text};
use svg::{Document, Node};

use super::{Results, figure};
use crate::systems::System;

const WIDTH: f64 = 760.0;
const PLOT_LEFT: f64 = 190.0;
const PLOT_RIGHT: f64 = WIDTH - 60.0;
const PLOT_TOP: f64 = 84.0;
const ROW_HEIGHT: f64 = 20.0;
const BAR_HEIGHT: f64 = 13.0;

const INK: &str = "#1f2328";
const FAINT_INK: &str = "#59636e";
const GRID: &str = "#dfe3e8";
const WIN: &str = "#2166ac";
const LOSS: &str = "#d6803a";

/// Baselines repeat other rows, and these two rows are not about their round trip.
fn is_charted(row: &str) -> bool {
    !row.ends_with("-base") && !["idle-wait", "heap"].contains(&row)
}

pub fn chart(results: &Results) -> Result<String> {
    let speed_up = |row| Some((row, results.speed_up(row, System::Vulkan, System::CudaGraphs)?));
    let rows = results.rows().into_iter().filter(|row| is_charted(row));
    let bars = Vec::from_iter(rows.filter_map(speed_up));
    let first = bars.first().and_then(|(row, _)| results.get(row, System::Vulkan));
    let adapter = &first.context("a chart needs a row with both vulkan and cuda-graphs")?.adapter;

    let doublings = || bars.iter().map(|(_, ratio)| ratio.log2());
    let low = doublings().fold(-1.0, f64::min).floor();
    let high = doublings().fold(1.0, f64::max).ceil();
    let x = |doublings: f64| {
        (PLOT_LEFT + (doublings - low) / (high - low) * (PLOT_RIGHT - PLOT_LEFT)).round()
    };
    let bottom = PLOT_TOP + ROW_HEIGHT * bars.len() as f64;
    let height = bottom + 16.0;

    let mut image = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("width", WIDTH)
        .set("font-family", "system-ui, sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", WIDTH).set("height", height).set("fill", "white"));
    let title = text("Speed-up over CUDA Graphs", 16.0, 26.0, "start", INK);
    image.append(title.set("font-size", 16).set("font-weight", 600));
    let subtitle = format!("Median round trip, vulkan back end, {adapter}. Right of 1× is a win.");
    image.append(text(subtitle, 16.0, 46.0, "start", FAINT_INK));

    for tick in low as i32..=high as i32 {
        let at = x(tick.into());
        let line = Line::new().set("x1", at).set("x2", at).set("y1", PLOT_TOP - 4.0);
        image.append(line.set("y2", bottom).set("stroke", if tick == 0 { INK } else { GRID }));
        let times = 2f64.powi(tick.abs());
        let label = if tick < 0 { format!("1/{times}") } else { format!("{times}×") };
        image.append(text(label, at, PLOT_TOP - 10.0, "middle", FAINT_INK));
    }

    for (index, &(row, ratio)) in bars.iter().enumerate() {
        let top = PLOT_TOP + ROW_HEIGHT * index as f64 + (ROW_HEIGHT - BAR_HEIGHT) / 2.0;
        let baseline = top + BAR_HEIGHT - 2.5;
        let (start, end) = (x(0.0), x(ratio.log2()));
        let (colour, anchor, gap) =
            if ratio >= 1.0 { (WIN, "start", 5.0) } else { (LOSS, "end", -5.0) };
        let bar = Rectangle::new().set("x", start.min(end)).set("width", (end - start).abs());
        image.append(bar.set("y", top).set("height", BAR_HEIGHT).set("fill", colour));
        image.append(text(row, 16.0, baseline, "start", INK));
        image.append(text(figure(ratio) + "×", end + gap, baseline, anchor, INK));
    }
    Ok(format!("{image}\n"))
}

fn text(content: impl Into<String>, x: f64, y: f64, anchor: &str, colour: &str) -> Text {
    Text::new(content).set("x", x).set("y", y).set("text-anchor", anchor).set("fill", colour)
}
