//! Results, as JSON lines, Markdown tables and a chart.

mod chart;
mod tables;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use chart::chart;
pub use tables::sections;

use crate::systems::System;
use crate::trial::Setup;

/// One system's figures in one row: a line of the JSON file.
#[derive(Debug, Deserialize, Serialize)]
pub struct Record {
    pub row: String,
    pub system: String,
    pub optimized: bool,
    pub adapter: String,
    /// The median round trip.
    pub round_us: f64,
    pub p99_us: f64,
    /// The caller's median time in `submit`.
    pub submit_us: f64,
    /// The process's mean CPU time for a round, over all its threads.
    pub cpu_us: f64,
    pub rounds: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_bytes_per_round: Option<f64>,
    #[serde(flatten)]
    pub setup: Setup,
}

impl Record {
    fn is_of(&self, system: System) -> bool {
        (self.system.as_str(), self.optimized) == system.fields()
    }
}

#[derive(Debug, Default)]
pub struct Results(pub Vec<Record>);

impl Results {
    pub fn parse(json_lines: &str) -> Result<Self> {
        let records = serde_json::Deserializer::from_str(json_lines).into_iter();
        let records: Vec<_> = records.collect::<Result<_, _>>().context("not a file of results")?;
        ensure!(!records.is_empty(), "it holds no results");
        Ok(Self(records))
    }

    /// Row names, in the order of the results.
    fn rows(&self) -> Vec<&str> {
        let mut rows = Vec::new();
        for record in &self.0 {
            if !rows.contains(&record.row.as_str()) {
                rows.push(&record.row);
            }
        }
        rows
    }

    /// The systems that have any result, each with its adapter.
    fn systems(&self) -> Vec<(System, &str)> {
        let adapter = |system| Some(self.0.iter().find(|r| r.is_of(system))?.adapter.as_str());
        System::value_variants().iter().filter_map(|&s| Some((s, adapter(s)?))).collect()
    }

    fn get(&self, row: &str, system: System) -> Option<&Record> {
        self.0.iter().find(|record| record.row == row && record.is_of(system))
    }

    /// How many times as fast `ours` is as `rival`.
    fn speed_up(&self, row: &str, ours: System, rival: System) -> Option<f64> {
        let ratio = self.get(row, rival)?.round_us / self.get(row, ours)?.round_us;
        (ratio.is_finite() && ratio > 0.0).then_some(ratio)
    }
}

/// `value` to three significant digits, or whole if it has more.
fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn results(rounds: &[(&str, System, f64)]) -> Results {
        let line = |&(row, system, round_us): &(&str, System, f64)| {
            let (system, optimized) = system.fields();
            let record = json!({
                "row": row, "system": system, "optimized": optimized, "adapter": "card",
                "round_us": round_us, "p99_us": round_us, "submit_us": 1, "cpu_us": 1, "rounds": 9,
            });
            format!("{record}\n")
        };
        Results::parse(&String::from_iter(rounds.iter().map(line))).unwrap()
    }

    #[test]
    fn tables_give_speed_ups_and_costs_over_a_baseline() {
        let text = sections(&results(&[
            ("host-task", System::Vulkan, 50.0),
            ("host-task", System::CudaGraphs, 25.0),
            ("host-task-base", System::Vulkan, 18.5),
        ]));
        assert!(text[0].contains("0.50×"), "{}", text[0]);
        assert!(text[1].contains("31.5"), "{}", text[1]);
    }

    #[test]
    fn names_from_a_file_stay_text() {
        let row = "<b>a|b";
        let results = results(&[(row, System::Vulkan, 1.0), (row, System::CudaGraphs, 2.0)]);
        assert!(sections(&results)[0].contains(r"\<b\>a\|b"));
        assert!(chart(&results).unwrap().contains("&lt;b&gt;a|b"));
    }

    #[test]
    fn unusable_results_are_refused() {
        assert!(Results::parse("").is_err());
        assert!(Results::parse("{\"row\": 3}").is_err());
        assert!(chart(&results(&[("pair", System::Vulkan, 1.0)])).is_err());
    }
}
