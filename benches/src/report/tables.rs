//! Markdown tables, padded so that they also read well in a terminal.

use std::iter;

use super::{Record, Results, figure};
use crate::systems::System;

/// The round trips, the figures that take more than a round trip to state, and every detail.
pub fn sections(results: &Results) -> [String; 3] {
    [round_trips(results), features(results), details(results)]
}

fn round_trips(results: &Results) -> String {
    const PAIRINGS: [(System, System); 4] = [
        (System::Vulkan, System::CudaGraphs),
        (System::Vulkan, System::HandwrittenWgpu),
        (System::Vulkan, System::Cubecl),
        (System::Wgpu, System::HandwrittenWgpu),
    ];
    let (rows, systems) = (results.rows(), results.systems());
    let mut columns = vec![Column::new("Row", rows.iter().map(|row| Some(escaped(row))))];
    columns.extend(systems.iter().map(|&(system, _)| {
        Column::new(system, rows.iter().map(|row| Some(figure(results.get(row, system)?.round_us))))
    }));
    columns.extend(PAIRINGS.map(|(ours, rival)| {
        let ratios = rows.iter().map(|row| results.speed_up(row, ours, rival));
        Column::new(format!("{ours} over {rival}"), ratios.map(|r| Some(figure(r?) + "×")))
    }));

    let mut adapters = Vec::from_iter(systems.iter().map(|(_, adapter)| escaped(adapter)));
    adapters.dedup();
    let caption = format!(
        "Median round trips in µs on {}. A ratio above 1 is a win, and one below 1 a loss.",
        adapters.join(" and ")
    );
    section("Round trips", &caption, columns)
}

/// How a figure comes from a row's result.
#[derive(Clone, Copy)]
enum Formula {
    /// A time, less that of the row's `-base` twin.
    OverBaseline(fn(&Record) -> f64),
    Of(fn(&Record) -> Option<f64>),
}

const FEATURES: &[(&str, &str, Formula)] = {
    use Formula::{Of, OverBaseline};
    const ROUND: Formula = OverBaseline(|r| r.round_us);
    // A long round trip varies by more than a change costs, so the caller's time is shown too.
    const SUBMIT: Formula = OverBaseline(|r| r.submit_us);
    const MILLISECONDS: Formula = Of(|r| Some(r.round_us / 1e3));
    const HEAP: Formula = Of(|r| Some(r.setup.finalize_heap_bytes? as f64 / 1e6));
    const RESIDENT: Formula = Of(|r| Some(r.setup.finalize_resident_bytes? as f64 / 1e6));
    &[
        ("Setting a parameter adds, 2 nodes (µs)", "param-2", ROUND),
        ("Setting a parameter adds, 1,000 nodes (µs)", "param-1000", ROUND),
        ("The same, in the caller's time alone (µs)", "param-1000", SUBMIT),
        ("Swapping two buffers adds, 2 nodes (µs)", "swap-2", ROUND),
        ("Swapping two buffers adds, 1,000 nodes (µs)", "swap-1000", ROUND),
        ("The same, in the caller's time alone (µs)", "swap-1000", SUBMIT),
        ("A host task adds (µs)", "host-task", ROUND),
        ("A pass of `loop` (µs)", "loop", Of(|r| Some(r.round_us / 1e3))),
        ("Heap for a loop capped at 100 (MB)", "while-10-cap-100", HEAP),
        ("Heap for a loop capped at 100,000 (MB)", "while-10", HEAP),
        ("Finalizing 1,000 nodes (ms)", "finalize-1000", MILLISECONDS),
        ("Finalizing 1,000 nodes, peak heap (MB)", "finalize-1000", HEAP),
        ("Finalizing 100,000 nodes (ms)", "finalize-100k", MILLISECONDS),
        ("Finalizing 100,000 nodes, peak heap (MB)", "finalize-100k", HEAP),
        ("Finalizing 100,000 nodes, resident growth (MB)", "finalize-100k", RESIDENT),
        (
            "Waiting for a second (% of a core)",
            "idle-wait",
            Of(|r| Some(r.cpu_us / r.round_us * 1e2)),
        ),
        ("Heap growth per replay (bytes)", "heap", Of(|r| r.heap_bytes_per_round)),
    ]
};

fn features(results: &Results) -> String {
    let value = |row: &str, formula: Formula, system: System| {
        let record = results.get(row, system)?;
        match formula {
            Formula::OverBaseline(time) => {
                Some(time(record) - time(results.get(&format!("{row}-base"), system)?))
            }
            Formula::Of(record_value) => record_value(record),
        }
    };
    let rows = results.rows();
    let present = Vec::from_iter(FEATURES.iter().filter(|(_, row, _)| rows.contains(row)));
    let mut columns = vec![Column::new("Figure", present.iter().map(|f| Some(f.0.to_owned())))];
    columns.extend(results.systems().into_iter().map(|(system, _)| {
        let values = present.iter().map(|&&(_, row, formula)| value(row, formula, system));
        Column::new(system, values.map(|value| value.map(figure)))
    }));
    let caption = "What a feature adds is its row's time less that of the `-base` row.";
    section("Costs of features", caption, columns)
}

fn details(results: &Results) -> String {
    let systems = results.systems();
    let column = |title: &str, cell: &dyn Fn(&Record) -> Option<String>| {
        Column::new(title, results.0.iter().map(cell))
    };
    let columns = vec![
        column("Row", &|r| Some(escaped(&r.row))),
        column("System", &|r| Some(systems.iter().find(|(s, _)| r.is_of(*s))?.0.to_string())),
        column("Median", &|r| Some(figure(r.round_us))),
        column("99th", &|r| Some(figure(r.p99_us))),
        column("Submit", &|r| Some(figure(r.submit_us))),
        column("CPU", &|r| Some(figure(r.cpu_us))),
        column("Finalize cold", &|r| r.setup.finalize_cold_us.map(figure)),
        column("Finalize warm", &|r| Some(figure(r.setup.finalize_us))),
        column("Dispatches", &|r| Some(r.setup.dispatches?.to_string())),
        column("Barriers", &|r| Some(r.setup.barriers?.to_string())),
        column("Rounds", &|r| Some(r.rounds.to_string())),
        column("Fastest way", &|r| r.setup.variant.as_deref().map(escaped)),
    ];
    let caption = "Times are in µs. Submit is the caller's share of a round trip, and CPU is the \
                   whole process's time for one.";
    section("Details", caption, columns)
}

/// A title and the cells under it.
struct Column(Vec<String>);

impl Column {
    fn new(title: impl ToString, cells: impl Iterator<Item = Option<String>>) -> Self {
        Self(iter::once(title.to_string()).chain(cells.map(Option::unwrap_or_default)).collect())
    }

    /// The title, the rule and the cells, all of one width.
    fn lines(&self, is_label: bool) -> Vec<String> {
        let width = self.0.iter().map(|cell| cell.chars().count()).fold(3, usize::max);
        let pad =
            |cell| if is_label { format!("{cell:width$}") } else { format!("{cell:>width$}") };
        let mut lines = Vec::from_iter(self.0.iter().map(pad));
        lines.insert(1, "-".repeat(width - 1) + if is_label { "-" } else { ":" });
        lines
    }
}

/// Leaves out the columns that have no cells, and is empty if none has.
fn section(title: &str, caption: &str, mut columns: Vec<Column>) -> String {
    columns.retain(|column| column.0[1..].iter().any(|cell| !cell.is_empty()));
    let columns = Vec::from_iter(columns.iter().zip(0..).map(|(column, at)| column.lines(at == 0)));
    let Some(labels) = columns.first() else { return String::new() };
    let line = |at: usize| {
        format!("| {} |\n", Vec::from_iter(columns.iter().map(|c| c[at].as_str())).join(" | "))
    };
    format!("### {title}\n\n{caption}\n\n{}\n", String::from_iter((0..labels.len()).map(line)))
}

/// Keeps a name from a driver or a file from being read as Markdown or by a terminal.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if r"\`*_[]<>|&~".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}
