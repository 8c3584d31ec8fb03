//! A profile as a timeline, in Chrome's trace event format.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Activity, Profile};

const GPU_TRACK: usize = 1;

impl Profile {
    /// The timeline, as JSON that [Perfetto](https://ui.perfetto.dev) opens.
    ///
    /// It holds the first 250,000 launches, and says how many it leaves out. Host tasks have their
    /// own tracks. Those are lined up with the GPU's to within the delay of a submit.
    pub fn to_chrome_trace(&self) -> String {
        let mut spans: Vec<_> = self.spans.iter().collect();
        spans.sort_by_key(|span| span.start);
        let mut events = vec![
            name_of("process_name", 0, "command-graph"),
            name_of("thread_name", GPU_TRACK, "GPU"),
        ];
        // When each host track falls free. Spans on one track must not overlap.
        let mut free_at = BTreeSet::new();
        for span in &spans {
            let entry = &self.entries[self.entry_of[&span.place]];
            let mut track = GPU_TRACK;
            if entry.activity == Activity::Host {
                if free_at.first().is_none_or(|&(time, _)| time > span.start) {
                    let number = free_at.len() + 1;
                    events.push(name_of(
                        "thread_name",
                        GPU_TRACK + number,
                        &format!("host tasks {number}"),
                    ));
                    free_at.insert((0, GPU_TRACK + number));
                }
                track = free_at.pop_first().map_or(track, |(_, track)| track);
                free_at.insert((span.start + span.length, track));
            }
            let [start, length] = [span.start, span.length].map(|time| time as f64 / 1000.0);
            let event = json!({
                "ph": "X", "pid": 1, "tid": track, "ts": start, "dur": length,
                "name": entry.name, "cat": entry.activity.to_string(),
                "args": { "nodes": entry.nodes.len(), "critical": !entry.critical.is_zero() },
            });
            events.push(event.to_string());
        }
        let all: u64 = self.entries.iter().map(|entry| entry.count).sum();
        let notes = json!({ "launches_left_out": all - spans.len() as u64 });
        // Each event is text already, since a tree of them all would take ten times the memory.
        format!("{{\"otherData\":{notes},\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

/// The event that names a process or a track.
fn name_of(what: &str, track: usize, name: &str) -> String {
    json!({ "ph": "M", "pid": 1, "tid": track, "name": what, "args": { "name": name } }).to_string()
}
