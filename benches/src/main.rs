//! Times command-graph beside its rivals. `benches/README.md` describes the method.

mod check;
mod measure;
mod memory;
mod pipelines;
mod report;
mod row;
mod rows;
mod systems;
mod trial;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Parser, ValueEnum};
use rayon::prelude::*;
use tokio::runtime::Runtime;

use measure::Bench;
use report::Results;
use row::Row;
use systems::{Opened, System};

/// Times command-graph beside handwritten wgpu, CUDA Graphs and CubeCL.
#[derive(Parser)]
#[command(name = "bench", args_override_self = true)]
struct Options {
    /// Run the rows whose names start with any of these [default: all]
    #[arg(value_name = "ROW")]
    rows: Vec<String>,
    /// Leave out the large sizes
    #[arg(long)]
    quick: bool,
    /// Run these systems, separated by commas [default: all that this machine can run]
    #[arg(long, value_delimiter = ',', value_name = "SYSTEM")]
    systems: Vec<System>,
    /// Time each system in each row for about this long
    #[arg(long, value_name = "MS", default_value_t = 30)]
    budget_ms: u32,
    /// Write the results, one JSON object a line
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the tables as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write an SVG chart of the speed-up over CUDA Graphs
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Run nothing, and take the results from a file that --json wrote
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rows", "quick", "systems", "json"])]
    from: Option<PathBuf>,
    /// The program built from benches/cubecl
    #[arg(long, value_name = "PROGRAM")]
    cubecl: Option<PathBuf>,
    /// Print the names of the selected rows, and run nothing
    #[arg(long)]
    list: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let rows = select_rows(&options)?;
    if options.list {
        return Ok(rows.iter().try_for_each(|row| writeln!(io::stdout(), "{}", row.name))?);
    }
    let (results, failures) = match &options.from {
        Some(path) => {
            let results = fs::read_to_string(path).map_err(Into::into);
            let results = results.and_then(|text| Results::parse(&text));
            (results.with_context(|| format!("cannot read {}", path.display()))?, Vec::new())
        }
        None => run(&options, &rows)?,
    };

    let sections = report::sections(&results);
    if let Some(path) = &options.markdown {
        create(path)?.write_all(sections.concat().as_bytes())?;
    }
    // In a terminal, what comes last is what is seen first.
    sections.iter().rev().try_for_each(|section| io::stdout().write_all(section.as_bytes()))?;
    if let Some(path) = &options.chart {
        let chart = report::chart(&results)?;
        create(path)?.write_all(chart.as_bytes())?;
    }
    ensure!(failures.is_empty(), "these failed: {}", failures.join(", "));
    Ok(())
}

fn select_rows(options: &Options) -> Result<Vec<Row>> {
    let mut rows = rows::all();
    rows.retain(|row| !(options.quick && row.large));
    for prefix in &options.rows {
        if !rows.iter().any(|row| row.name.starts_with(prefix)) {
            let names = Vec::from_iter(rows.iter().map(|row| row.name)).join(", ");
            bail!("no row starts with {prefix:?}; the rows are {names}");
        }
    }
    if !options.rows.is_empty() {
        rows.retain(|row| options.rows.iter().any(|prefix| row.name.starts_with(prefix)));
    }
    Ok(rows)
}

/// Returns the results, and a note of each row and system that failed.
fn run(options: &Options, rows: &[Row]) -> Result<(Results, Vec<String>)> {
    let start = Instant::now();
    let mut json = options.json.as_deref().map(create).transpose()?;
    let runtime = Runtime::new()?;
    // Everything that loads the CPU is done here, side by side, so that none of it disturbs a row.
    let mut workloads = Vec::new();
    let systems = thread::scope(|scope| {
        scope.spawn(|| workloads = rows.par_iter().with_max_len(1).map(Row::build).collect());
        open_systems(options, &runtime)
    })?;
    let budget = Duration::from_millis(options.budget_ms.into());
    let bench = Bench { systems, runtime, budget };

    let (mut results, mut failures) = (Results::default(), Vec::new());
    for (row, work) in rows.iter().zip(workloads) {
        eprintln!("{:5.1} s  {}", start.elapsed().as_secs_f64(), row.name);
        for (system, record) in bench.measure(row, &*work) {
            match record {
                Ok(record) => {
                    if let Some(file) = &mut json {
                        writeln!(file, "{}", serde_json::to_string(&record)?)?;
                    }
                    results.0.push(record);
                }
                Err(error) => {
                    eprintln!("{} failed on {system}: {error:#}", row.name);
                    failures.push(format!("{} on {system}", row.name));
                }
            }
        }
    }
    Ok((results, failures))
}

/// A system that cannot run here is an error if it was asked for, and is otherwise left out.
fn open_systems(options: &Options, runtime: &Runtime) -> Result<Vec<(System, Opened)>> {
    let is_chosen =
        |system: &System| options.systems.is_empty() || options.systems.contains(system);
    let chosen = System::value_variants().iter().copied().filter(is_chosen);
    let open = |system: System| system.open(options.cubecl.as_deref(), runtime);
    let attempts = thread::scope(|scope| {
        // Peers start meanwhile. Devices open one by one, which some drivers need.
        let (peers, devices): (Vec<_>, Vec<_>) = chosen.partition(|system| system.is_peer());
        let peers = Vec::from_iter(peers.into_iter().map(|s| (s, scope.spawn(move || open(s)))));
        let mut attempts = Vec::from_iter(devices.into_iter().map(|system| (system, open(system))));
        for (system, thread) in peers {
            attempts.push((system, thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked")))));
        }
        attempts
    });

    let mut systems = Vec::new();
    for (system, attempt) in attempts {
        match attempt {
            Ok(opened) => {
                eprintln!("{system}: {}", opened.adapter());
                systems.push((system, opened));
            }
            Err(error) if options.systems.is_empty() => eprintln!("{system}: left out: {error:#}"),
            Err(error) => return Err(error.context(format!("cannot run {system}"))),
        }
    }
    ensure!(!systems.is_empty(), "no system can run on this machine");
    Ok(systems)
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot write {}", path.display()))
}
