//! What each component has done so far.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use gale_spec::ComponentId;

/// One component's totals, over all its tasks.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// Tuples handled, failed ones included.
    pub received: u64,
    /// Tuples put on its own streams, whether or not they are read.
    pub emitted: u64,
    /// Tuples that failed, and input that did not parse.
    pub failed: u64,
    /// Keys that have state.
    pub keys: u64,
    /// Time spent in calls and in routing their output.
    pub busy: Duration,
    /// What a task is waiting for, if one is.
    pub unavailable: Option<String>,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub received: AtomicU64,
    pub emitted: AtomicU64,
    pub failed: AtomicU64,
    pub keys: AtomicI64,
    busy_nanos: AtomicU64,
    unavailable: Mutex<BTreeMap<usize, String>>,
}

impl Counters {
    pub fn add_busy(&self, time: Duration) {
        self.busy_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn set_unavailable(&self, task: usize, cause: Option<String>) {
        let mut causes = self.unavailable.lock().unwrap_or_else(PoisonError::into_inner);
        match cause {
            Some(cause) => causes.insert(task, cause),
            None => causes.remove(&task),
        };
    }
}

/// A live view of a topology's totals.
#[derive(Clone)]
pub struct Stats {
    pub(crate) components: Vec<Arc<Counters>>,
    pub(crate) commits: Arc<Mutex<Commits>>,
}

/// What has been committed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Commits {
    /// The last epoch that was committed, by this run or by the one that it goes on from.
    pub epoch: u64,
    /// How many commits this run has made. An epoch in which nothing changed needs none.
    pub count: u64,
    /// How much they wrote.
    pub bytes: usize,
    /// The longest that an executor has paused to hand over its state.
    pub longest_pause: Duration,
}

impl Stats {
    /// What has been committed so far.
    pub fn commits(&self) -> Commits {
        *self.commits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A component's totals as they are now.
    pub fn counts(&self, component: ComponentId) -> Counts {
        let counters = &self.components[component.0];
        Counts {
            received: counters.received.load(Relaxed),
            emitted: counters.emitted.load(Relaxed),
            failed: counters.failed.load(Relaxed),
            keys: counters.keys.load(Relaxed).unsigned_abs(),
            busy: Duration::from_nanos(counters.busy_nanos.load(Relaxed)),
            unavailable: counters.unavailable.lock().unwrap_or_else(PoisonError::into_inner).values().next().cloned(),
        }
    }
}
