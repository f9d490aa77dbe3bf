//! What each component has done so far.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gale_spec::ComponentId;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::checkpoint::Origin;
use crate::lock::locked;

/// How many tuples a component has handled. They are committed with its state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Totals {
    /// Tuples handled, failed ones included.
    pub received: u64,
    /// Tuples put on its own streams, whether or not they are read.
    pub emitted: u64,
    /// Tuples that failed, and input that did not parse.
    pub failed: u64,
    /// Tuples that came too late for a window or a join.
    #[serde(default)]
    pub late: u64,
}

impl Totals {
    pub(crate) fn plus(self, more: Self) -> Self {
        Self {
            received: self.received + more.received,
            emitted: self.emitted + more.emitted,
            failed: self.failed + more.failed,
            late: self.late + more.late,
        }
    }

    /// Those that came after `then`.
    pub fn since(self, then: Self) -> Self {
        Self {
            received: self.received.saturating_sub(then.received),
            emitted: self.emitted.saturating_sub(then.emitted),
            failed: self.failed.saturating_sub(then.failed),
            late: self.late.saturating_sub(then.late),
        }
    }
}

/// What some of a component's tasks have done.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Counts {
    /// The tuples.
    #[serde(flatten)]
    pub tuples: Totals,
    /// Keys that have state.
    pub keys: u64,
    /// Time spent in calls and in routing their output.
    pub busy: Duration,
    /// What a task is waiting for, if one is.
    pub unavailable: Option<String>,
    /// The earliest watermark that a task has, if any has one.
    #[serde(default)]
    pub watermark: Option<i64>,
}

impl Counts {
    fn plus(self, more: Self) -> Self {
        Self {
            tuples: self.tuples.plus(more.tuples),
            keys: self.keys + more.keys,
            busy: self.busy + more.busy,
            unavailable: self.unavailable.or(more.unavailable),
            watermark: self.watermark.into_iter().chain(more.watermark).min(),
        }
    }
}

/// One executor's.
#[derive(Default)]
pub(crate) struct Counters {
    pub received: AtomicU64,
    pub emitted: AtomicU64,
    pub failed: AtomicU64,
    pub late: AtomicU64,
    pub keys: AtomicI64,
    pub watermark: Mutex<Option<i64>>,
    busy_nanos: AtomicU64,
    unavailable: Mutex<BTreeMap<usize, String>>,
}

impl Counters {
    pub fn add_busy(&self, time: Duration) {
        self.busy_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn set_unavailable(&self, task: usize, cause: Option<String>) {
        match cause {
            Some(cause) => locked(&self.unavailable).insert(task, cause),
            None => locked(&self.unavailable).remove(&task),
        };
    }

    pub fn totals(&self) -> Totals {
        let [received, emitted, failed, late] =
            [&self.received, &self.emitted, &self.failed, &self.late].map(|count| count.load(Relaxed));
        Totals { received, emitted, failed, late }
    }

    fn counts(&self) -> Counts {
        Counts {
            tuples: self.totals(),
            keys: self.keys.load(Relaxed).unsigned_abs(),
            busy: Duration::from_nanos(self.busy_nanos.load(Relaxed)),
            unavailable: locked(&self.unavailable).values().next().cloned(),
            watermark: *locked(&self.watermark),
        }
    }
}

/// What has been committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Commits {
    /// The last epoch that was committed, by this run or by the one that it goes on from.
    pub epoch: u64,
    /// The version that made it, if that is at least the run's own.
    pub version: u64,
    /// How many tuples its new code had during its probation, if it had one in this run.
    pub tried_on: Option<u64>,
    /// How many commits this run has made. An epoch in which nothing changed needs none.
    pub count: u64,
    /// How much they wrote.
    pub bytes: usize,
    /// The longest that an executor has paused to hand over its state.
    pub longest_pause: Duration,
}

#[derive(Default)]
struct Whole {
    /// For each component, what the runs before this one committed.
    earlier: Vec<Totals>,
    /// What each other worker has last told of each component.
    remote: BTreeMap<usize, Vec<Counts>>,
    is_quiet: bool,
}

/// A live view of a topology's totals.
#[derive(Clone)]
pub struct Stats {
    /// For each component, those of its executors on this worker.
    local: Arc<[Vec<Arc<Counters>>]>,
    whole: Arc<Mutex<Whole>>,
    commits: watch::Sender<Commits>,
}

impl Stats {
    pub(crate) fn new(local: Arc<[Vec<Arc<Counters>>]>) -> Self {
        Self { local, whole: Arc::default(), commits: watch::Sender::default() }
    }

    /// What has been committed so far.
    pub fn commits(&self) -> Commits {
        *self.commits.borrow()
    }

    /// Waits until this version, or a later one, has committed.
    pub async fn commit_of(&self, version: u64) {
        let _ = self.commits.subscribe().wait_for(|commits| commits.version >= version).await;
    }

    /// What a component has done, with the tuples that earlier runs committed.
    pub fn counts(&self, component: ComponentId) -> Counts {
        let whole = locked(&self.whole);
        let earlier = Counts { tuples: whole.earlier[component.0], ..Counts::default() };
        let remote = whole.remote.values().filter_map(|counts| counts.get(component.0).cloned());
        remote.fold(earlier.plus(self.counts_here(component.0)), Counts::plus)
    }

    /// Whether the spouts are paused, and all that they emitted is committed and published.
    pub fn is_quiet(&self) -> bool {
        locked(&self.whole).is_quiet
    }

    fn counts_here(&self, component: usize) -> Counts {
        self.local[component].iter().map(|counters| counters.counts()).fold(Counts::default(), Counts::plus)
    }

    pub(crate) fn local_counts(&self) -> Vec<Counts> {
        (0..self.local.len()).map(|component| self.counts_here(component)).collect()
    }

    pub(crate) fn go_on_from(&self, origin: &Origin) {
        self.commits.send_modify(|commits| (commits.epoch, commits.version) = (origin.epoch(), origin.version));
        locked(&self.whole).earlier = origin.saved.iter().map(|saved| saved.totals).collect();
    }

    pub(crate) fn set_remote_counts(&self, worker: usize, counts: Vec<Counts>) {
        locked(&self.whole).remote.insert(worker, counts);
    }

    pub(crate) fn set_quiet(&self, is_quiet: bool) {
        locked(&self.whole).is_quiet = is_quiet;
    }

    /// `made` is as if the run had made no other.
    pub(crate) fn note_commit(&self, made: Commits) {
        self.commits.send_modify(|commits| {
            *commits = Commits {
                tried_on: made.tried_on.or(commits.tried_on.filter(|_| commits.version == made.version)),
                count: commits.count + made.count,
                bytes: commits.bytes + made.bytes,
                longest_pause: commits.longest_pause.max(made.longest_pause),
                ..made
            };
        });
    }
}
