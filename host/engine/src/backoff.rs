//! Waits that grow while something stays away.

use std::time::Duration;

use crate::component::{Level, TaskContext};
use crate::stats::Counters;

pub(crate) struct Backoff {
    shortest: Duration,
    longest: Duration,
    last: Option<Duration>,
}

impl Backoff {
    pub fn new(shortest: Duration, longest: Duration) -> Self {
        Self { shortest, longest, last: None }
    }

    pub fn next(&mut self) -> Duration {
        *self.last.insert(self.last.map_or(self.shortest, |last| (last * 2).min(self.longest)))
    }

    /// Starts again from the shortest wait, and says whether there had been any.
    pub fn reset(&mut self) -> bool {
        self.last.take().is_some()
    }
}

/// A task's waiting for something that it reports as unavailable.
pub(crate) struct Outage(Backoff);

impl Outage {
    pub fn new() -> Self {
        Self(Backoff::new(Duration::from_millis(10), Duration::from_secs(2)))
    }

    /// Reports the cause, and returns how long to wait before the next try.
    pub fn goes_on(&mut self, cause: String, task: &TaskContext, counters: &Counters) -> Duration {
        if self.0.last.is_none() {
            task.console.log(task, Level::Warn, &format!("unavailable, trying again: {cause}"));
        }
        counters.set_unavailable(task.index, Some(cause));
        self.0.next()
    }

    pub fn is_over(&mut self, task: &TaskContext, counters: &Counters) {
        if self.0.reset() {
            counters.set_unavailable(task.index, None);
        }
    }
}
