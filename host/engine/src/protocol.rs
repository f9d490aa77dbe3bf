//! What a topology's lead and its workers tell one another. The lead's own worker is one of them.

use gale_spec::ComponentId;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Blob, Record, SplitRecord};
use crate::coordinator::Report;
use crate::failure::RunError;
use crate::mailbox::Barrier;
use crate::stats::Counts;

/// From the lead.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) enum Order {
    /// Every task has opened, so what cannot be undone may be done.
    Start,
    /// Every worker has done that, so tuples may flow.
    Go {
        is_paused: bool,
    },
    Assign {
        spout: ComponentId,
        task: usize,
        name: String,
        saved: Option<SplitRecord>,
    },
    /// All the splits that this spout had at the start are assigned.
    Assigned(ComponentId),
    /// The spouts are to emit nothing, or to go on.
    Pause(bool),
    /// The spouts are to put in a barrier.
    Begin(Barrier),
    /// This epoch is committed.
    Committed(u64),
    /// The last commit is made, at this barrier and with this manifest.
    Finish(Barrier, Blob),
}

/// To the lead.
#[derive(Deserialize, Serialize)]
pub(crate) enum Notice {
    /// The worker's tasks are open, and its spouts go on from these splits.
    Opened(Vec<ResumedSplits>),
    Started,
    Report(Report),
    /// The barrier has passed all its executors, and their state is in the store.
    Saved(Record),
    /// Each component's totals on this worker.
    Counts(Vec<Counts>),
    Failed(RunError),
    OutputClosed,
    /// Its executors have ended.
    Finished,
}

/// They replace those of the spout's saved splits whose names start with `prefix`.
#[derive(Deserialize, Serialize)]
pub(crate) struct ResumedSplits {
    pub spout: ComponentId,
    pub prefix: String,
    pub splits: Vec<(String, SplitRecord)>,
}
