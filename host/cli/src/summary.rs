//! What a topology has done, as a table, a line or JSON.

use std::time::Duration;

use gale_cluster::{ComponentProgress, Progress};
use gale_engine::{Value, printable};
use indicatif::HumanCount;
use serde_json::json;

const HEADINGS: [&str; 9] =
    ["component", "executors", "tasks", "received", "emitted", "failed", "keys", "tuples/s", "busy"];
const RATES: usize = 2;

/// The totals at one moment.
pub struct Summary<'a> {
    pub name: &'a str,
    pub progress: Progress,
    pub elapsed: Duration,
}

impl<'a> Summary<'a> {
    /// What a run has done since `start`.
    pub fn since(name: &'a str, mut progress: Progress, start: &Progress, elapsed: Duration) -> Self {
        for component in &mut progress.components {
            let then = find(start, &component.name).map(|then| then.counts.tuples);
            component.counts.tuples = component.counts.tuples.since(then.unwrap_or_default());
        }
        Self { name, progress, elapsed }
    }

    /// A title, and a row for each component. Rates are over the time since `earlier`.
    pub fn table(&self, status: &str, earlier: &Self) -> String {
        let (name, seconds) = (self.name, self.elapsed.as_secs_f64());
        format!("{name}: {status} {seconds:.2} s, {}\n{}", committed(&self.progress), self.components(Some(earlier)))
    }

    /// With no `earlier`, there are no rates.
    pub fn components(&self, earlier: Option<&Self>) -> String {
        let row = |component: &ComponentProgress| {
            let count =
                |count: u64, applies: bool| if applies { HumanCount(count).to_string() } else { "-".to_owned() };
            let now = &component.counts;
            let mut row = vec![
                component.name.clone(),
                component.executors.to_string(),
                component.tasks.to_string(),
                count(now.tuples.received, !component.is_spout),
                count(now.tuples.emitted, component.emits),
                count(now.tuples.failed, true),
                count(now.keys, component.has_keys),
            ];
            if let Some(earlier) = earlier {
                let seconds = (self.elapsed - earlier.elapsed).as_secs_f64().max(1e-6);
                let before = find(&earlier.progress, &component.name);
                let busy = now.busy.saturating_sub(before.map(|before| before.counts.busy).unwrap_or_default());
                let tuples = handled(component).saturating_sub(before.map_or(0, handled));
                let share = busy.as_secs_f64() / seconds / component.executors as f64;
                row.extend([count((tuples as f64 / seconds) as u64, true), format!("{:.0}%", share.min(1.0) * 100.0)]);
            }
            row
        };
        let headings = &HEADINGS[..HEADINGS.len() - if earlier.is_some() { 0 } else { RATES }];
        [table(headings, 1, self.progress.components.iter().map(row))]
            .into_iter()
            .chain(self.remarks())
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn line(&self) -> String {
        let total = |component: &ComponentProgress| format!("{} {}", component.name, HumanCount(handled(component)));
        format!(
            "{}: running for {} s, {}; {}",
            self.name,
            self.elapsed.as_secs(),
            committed(&self.progress),
            self.progress.components.iter().map(total).chain(self.remarks()).collect::<Vec<_>>().join("; ")
        )
    }

    fn remarks(&self) -> impl Iterator<Item = String> {
        self.progress.components.iter().flat_map(|ComponentProgress { name, counts, .. }| {
            let outage =
                counts.unavailable.as_ref().map(|cause| format!("{name} is unavailable: {}", printable(cause)));
            let late = Some(counts.tuples.late).filter(|late| *late > 0);
            let watermark = counts.watermark.map(|time| format!(" (its watermark is {})", Value::Time(time).to_text()));
            let describe =
                |late| format!("late tuples at {name}: {}{}", HumanCount(late), watermark.unwrap_or_default());
            outage.into_iter().chain(late.map(describe))
        })
    }

    pub fn json(&self, status: &str) -> String {
        let commits = &self.progress.commits;
        json!({
            "name": self.name, "status": status, "seconds": self.elapsed.as_secs_f64(), "epoch": commits.epoch,
            "commits": {
                "count": commits.count, "bytes": commits.bytes,
                "longest_pause_seconds": commits.longest_pause.as_secs_f64(),
            },
            "components": components_json(&self.progress),
        })
        .to_string()
    }
}

fn find<'a>(progress: &'a Progress, name: &str) -> Option<&'a ComponentProgress> {
    progress.components.iter().find(|component| component.name == name)
}

fn handled(component: &ComponentProgress) -> u64 {
    if component.is_spout { component.counts.tuples.emitted } else { component.counts.tuples.received }
}

pub fn committed(progress: &Progress) -> String {
    match progress.commits.epoch {
        0 => "nothing committed".to_owned(),
        epoch => format!("epoch {epoch} committed"),
    }
}

pub fn components_json(progress: &Progress) -> serde_json::Map<String, serde_json::Value> {
    let describe = |ComponentProgress { name, digest, executors, tasks, counts, .. }: &ComponentProgress| {
        let facts = json!({
            "digest": digest.as_ref().map(|digest| format!("sha256:{digest}")), "executors": executors, "tasks": tasks,
            "received": counts.tuples.received, "emitted": counts.tuples.emitted, "failed": counts.tuples.failed,
            "late": counts.tuples.late, "watermark": counts.watermark.map(|time| Value::Time(time).to_text()),
            "keys": counts.keys, "busy_seconds": counts.busy.as_secs_f64(), "unavailable": counts.unavailable,
        });
        (name.clone(), facts)
    };
    progress.components.iter().map(describe).collect()
}

/// The first `text_columns` are set to the left, and the rest to the right.
pub fn table(headings: &[&str], text_columns: usize, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> =
        [headings.iter().map(|heading| (*heading).to_owned()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
            if column < text_columns { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        };
        row.iter().zip(&widths).enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
