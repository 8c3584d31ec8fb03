//! The benchmark as it is run from a shell. Nothing here depends on a speed.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;

fn bench(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_bench")).args(arguments).output().unwrap()
}

#[test]
fn checked_rows_go_to_json_and_come_back_as_the_same_tables() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("results.json");
    let path = path.to_str().unwrap();
    let systems = "--systems=wgpu,handwritten-wgpu";
    let run = bench(&["--budget-ms=0", systems, "--json", path, "chain-mixed", "frame"]);
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));

    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.len(), 4);
    for line in &lines {
        assert!(line["optimized"].is_boolean() && line["adapter"].is_string(), "{line}");
        for time in ["round_us", "submit_us", "finalize_us"] {
            assert!(line[time].is_number(), "{line}");
        }
        assert_eq!(line["barriers"].is_number(), line["system"] == "wgpu", "{line}");
    }
    assert_eq!(bench(&["--from", path]).stdout, run.stdout);
}

#[test]
fn rows_are_selected_by_prefix() {
    assert_eq!(bench(&["--list", "stencil"]).stdout, b"stencil-small\nstencil-large\n");
    assert_eq!(bench(&["--list", "--quick", "stencil"]).stdout, b"stencil-small\n");

    let refused = bench(&["no-such-row"]);
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("the rows are pair, "));
}
