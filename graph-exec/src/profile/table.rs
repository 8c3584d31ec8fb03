//! A profile as text.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::{Activity, Profile, ProfileEntry};

/// The most lines in each list, unless all are asked for.
const LINES: usize = 30;

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (gpu, critical) = (self.gpu_time(), self.critical_time());
        writeln!(
            f,
            "{gpu:.1?} on the GPU, one operation at a time; {:.1?} from start to end\n",
            self.elapsed
        )?;

        let mut dearest: Vec<_> = self.entries.iter().collect();
        dearest.sort_by_key(|entry| Reverse(entry.time));
        let all: Duration = dearest.iter().map(|entry| entry.time).sum();
        writeln!(
            f,
            "{:>9} {:>6} {:>7} {:>9}  {:<8}  nodes",
            "time", "share", "count", "each", "work"
        )?;
        list(
            f,
            dearest.into_iter(),
            |entry| entry.time,
            |f, entry| {
                let share = 100.0 * entry.time.div_duration_f64(all.max(Duration::from_nanos(1)));
                let each = entry.time.div_f64(entry.count as f64);
                write!(f, " {share:>5.1}% {:>7} {each:>9.1?}", entry.count)
            },
        )?;

        writeln!(f, "\ncritical path: {critical:.1?}")?;
        list(f, self.critical_path(), |entry| entry.critical, |_, _| Ok(()))
    }
}

/// Writes a line for each entry: its `time`, more `columns`, and what it is.
fn list<'a>(
    f: &mut fmt::Formatter<'_>,
    mut entries: impl ExactSizeIterator<Item = &'a ProfileEntry>,
    time: impl Fn(&ProfileEntry) -> Duration,
    columns: impl Fn(&mut fmt::Formatter<'_>, &ProfileEntry) -> fmt::Result,
) -> fmt::Result {
    for entry in entries.by_ref().take(if f.alternate() { usize::MAX } else { LINES }) {
        write!(f, "{:>9.1?}", time(entry))?;
        columns(f, entry)?;
        write!(f, "  {:<8}  {}", entry.activity, entry.name)?;
        match entry.nodes.len() {
            0 | 1 => writeln!(f)?,
            count => writeln!(f, " ({count} nodes share this dispatch)")?,
        }
    }
    match entries.len() {
        0 => Ok(()),
        left => writeln!(f, "{:>9.1?}  in {left} more", entries.map(time).sum::<Duration>()),
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Dispatch => "dispatch",
            Self::Transfer => "transfer",
            Self::Host => "host",
        })
    }
}
