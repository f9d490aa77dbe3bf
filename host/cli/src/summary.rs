//! What a topology has done, as a table, a line or JSON.

use std::time::Duration;

use gale_engine::{Commits, Counts, Stats, printable};
use gale_spec::{Component, ComponentId, Plan, Role};
use indicatif::HumanCount;
use serde_json::json;

const HEADINGS: [&str; 9] =
    ["component", "executors", "tasks", "received", "emitted", "failed", "keys", "tuples/s", "busy"];

/// The totals at one moment.
pub struct Summary<'a> {
    plan: &'a Plan,
    counts: Vec<Counts>,
    commits: Commits,
    elapsed: Duration,
}

impl<'a> Summary<'a> {
    pub fn at_start(plan: &'a Plan) -> Self {
        Self {
            plan,
            counts: vec![Counts::default(); plan.components.len()],
            commits: Commits::default(),
            elapsed: Duration::ZERO,
        }
    }

    pub fn take(plan: &'a Plan, stats: &Stats, elapsed: Duration) -> Self {
        Self {
            plan,
            counts: (0..plan.components.len()).map(|id| stats.counts(ComponentId(id))).collect(),
            commits: stats.commits(),
            elapsed,
        }
    }

    fn components(&self) -> impl Iterator<Item = (&Component, &Counts)> {
        self.plan.components.iter().zip(&self.counts)
    }

    /// A row for each component. Rates are over the time since `earlier`.
    pub fn table(&self, status: &str, earlier: &Self) -> String {
        let seconds = (self.elapsed - earlier.elapsed).as_secs_f64().max(1e-6);
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        for ((component, now), before) in self.components().zip(&earlier.counts) {
            let count =
                |count: u64, applies: bool| if applies { HumanCount(count).to_string() } else { "-".to_owned() };
            let busy = (now.busy - before.busy).as_secs_f64() / seconds / component.executors as f64;
            rows.push([
                component.name.clone(),
                component.executors.to_string(),
                component.tasks.to_string(),
                count(now.received, component.role == Role::Bolt),
                count(now.emitted, !component.description.streams.is_empty()),
                count(now.failed, true),
                count(now.keys, !component.description.keyed_state.is_empty()),
                count(((handled(component, now) - handled(component, before)) as f64 / seconds) as u64, true),
                format!("{:.0}%", busy.min(1.0) * 100.0),
            ]);
        }
        let widths: [usize; HEADINGS.len()] =
            std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let line = |row: &[String; HEADINGS.len()]| {
            let numbers: String =
                row.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}")).collect();
            format!("{:1$}{numbers}", row[0], widths[0])
        };
        let title = format!("{}: {status} {:.2} s, {}", self.plan.name, self.elapsed.as_secs_f64(), self.committed());
        [title].into_iter().chain(rows.iter().map(line)).chain(self.outages()).collect::<Vec<_>>().join("\n")
    }

    pub fn line(&self) -> String {
        let totals = self
            .components()
            .map(|(component, counts)| format!("{} {}", component.name, HumanCount(handled(component, counts))));
        format!(
            "{}: running for {} s, {}; {}",
            self.plan.name,
            self.elapsed.as_secs(),
            self.committed(),
            totals.chain(self.outages()).collect::<Vec<_>>().join("; ")
        )
    }

    fn committed(&self) -> String {
        if self.commits.epoch == 0 {
            "nothing committed".to_owned()
        } else {
            format!("epoch {} committed", self.commits.epoch)
        }
    }

    fn outages(&self) -> impl Iterator<Item = String> {
        self.components().filter_map(|(component, counts)| {
            Some(format!("{} is unavailable: {}", component.name, printable(&self.outage(counts)?)))
        })
    }

    fn outage(&self, counts: &Counts) -> Option<String> {
        counts.unavailable.as_ref().map(|cause| self.plan.secrets.hide(cause))
    }

    pub fn json(&self, status: &str) -> String {
        let describe = |(component, counts): (&Component, &Counts)| {
            let facts = json!({
                "executors": component.executors, "tasks": component.tasks,
                "received": counts.received, "emitted": counts.emitted, "failed": counts.failed,
                "keys": counts.keys, "busy_seconds": counts.busy.as_secs_f64(), "unavailable": self.outage(counts),
            });
            (component.name.clone(), facts)
        };
        let components: serde_json::Map<_, _> = self.components().map(describe).collect();
        json!({
            "name": self.plan.name, "status": status, "seconds": self.elapsed.as_secs_f64(), "epoch": self.commits.epoch,
            "commits": {
                "count": self.commits.count, "bytes": self.commits.bytes,
                "longest_pause_seconds": self.commits.longest_pause.as_secs_f64(),
            },
            "components": components,
        }).to_string()
    }
}

fn handled(component: &Component, counts: &Counts) -> u64 {
    if component.role == Role::Spout { counts.emitted } else { counts.received }
}
