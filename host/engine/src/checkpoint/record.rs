//! One worker's part of a checkpoint. The worker writes the state, and the lead gets only its places.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gale_spec::ComponentId;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::manifest::{Blob, Row, Saved, Segment, SplitRecord, TaskTimes};
use super::{Piece, Snapshot, Staged, Store, segment};
use crate::failure::RunError;
use crate::mailbox::Barrier;
use crate::stats::Totals;

#[derive(Deserialize, Serialize)]
pub(crate) struct Record {
    /// The barrier was the last for each of the worker's executors.
    pub is_last: bool,
    /// The longest that one of them paused.
    pub pause: Duration,
    pub(super) changes: Vec<(ComponentId, Changes)>,
}

/// What has become of one component's executors.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Changes {
    totals: Totals,
    splits: Vec<(String, SplitRecord)>,
    tasks: Vec<TaskChanges>,
    staged: Vec<Blob>,
}

#[derive(Deserialize, Serialize)]
struct TaskChanges {
    index: usize,
    state: Option<Row>,
    has_ended: bool,
    times: Option<TaskTimes>,
    keyed: Option<KeyedChanges>,
}

#[derive(Deserialize, Serialize)]
struct KeyedChanges {
    keys: usize,
    /// How many segments are needed from now on, counting back from this one.
    chain_length: usize,
    segment: Segment,
}

impl Record {
    /// That of a worker with no executor.
    pub fn empty(barrier: Barrier) -> Self {
        Self { is_last: barrier.is_last, pause: Duration::ZERO, changes: Vec::new() }
    }

    /// A component's tuples since the last barrier.
    pub fn totals(&self, component: ComponentId) -> Totals {
        self.changes.iter().find(|(id, _)| *id == component).map(|(_, changes)| changes.totals).unwrap_or_default()
    }

    /// Writes the snapshots of a worker's executors to the store.
    pub async fn save(snapshots: Vec<Snapshot>, store: Arc<Store>) -> Result<Self, RunError> {
        let is_last = snapshots.iter().all(|snapshot| snapshot.barrier.is_last);
        let pause = snapshots.iter().map(|snapshot| snapshot.pause).max().unwrap_or_default();
        let mut by_component: BTreeMap<ComponentId, Vec<Snapshot>> = BTreeMap::new();
        snapshots.into_iter().for_each(|snapshot| by_component.entry(snapshot.component).or_default().push(snapshot));
        let (mut saving, mut changes) = (JoinSet::new(), Vec::new());
        for (id, snapshots) in by_component {
            let store = store.clone();
            saving.spawn(async move { Changes::save(snapshots, &store).await.map(|changes| (id, changes)) });
        }
        while let Some(saved) = saving.join_next().await {
            changes.push(saved??);
        }
        Ok(Self { is_last, pause, changes })
    }
}

impl Changes {
    async fn save(snapshots: Vec<Snapshot>, store: &Store) -> Result<Self, RunError> {
        let (mut changes, epoch) = (Self::default(), snapshots[0].barrier.epoch);
        let (mut deltas, mut changed, mut held) = (Vec::new(), Vec::new(), Vec::new());
        for snapshot in snapshots {
            changes.totals = changes.totals.plus(snapshot.totals);
            changes.splits.extend(snapshot.splits.iter().map(|split| (split.name.clone(), split.into())));
            for task in snapshot.tasks {
                if let Some(delta) = task.keyed {
                    changed.push((changes.tasks.len(), delta.keys, delta.chain_length, delta.rows()));
                    deltas.push(delta);
                }
                let state = task.task_state.as_ref().map(Row::encode);
                changes.tasks.push(TaskChanges {
                    index: task.index,
                    state,
                    has_ended: task.has_ended,
                    times: task.times,
                    keyed: None,
                });
            }
            for piece in snapshot.staged {
                match piece {
                    Piece::Stored(blob) => changes.staged.push(blob),
                    Piece::Held(staged) => held.push(Staged::encode(&staged)),
                }
            }
        }

        // All of a component's segments are one object, since each object costs a wait for the disk.
        if !deltas.is_empty() {
            let parts = tokio::task::spawn_blocking(|| deltas.into_iter().map(segment::encode).collect()).await?;
            for ((task, keys, chain_length, rows), blob) in changed.into_iter().zip(store.put(epoch, parts).await?) {
                changes.tasks[task].keyed =
                    Some(KeyedChanges { keys, chain_length, segment: Segment { blob, rows, fields: None } });
            }
        }
        // An executor's held piece is its last, so these can follow all that are stored already.
        changes.staged.extend(store.put(epoch, held).await?);
        Ok(changes)
    }

    /// Brings a component's record up to date, and returns how many bytes were written for that.
    pub fn apply(self, saved: &mut Saved, is_endless: bool) -> usize {
        let mut written = self.staged.iter().map(Blob::bytes).sum();
        saved.totals = saved.totals.plus(self.totals);
        saved.staged.extend(self.staged);
        for (name, split) in self.splits {
            if is_endless && split.has_ended {
                saved.splits.remove(&name);
            } else {
                saved.splits.insert(name, split);
            }
        }
        for task in self.tasks {
            let record = &mut saved.tasks[task.index];
            (record.state, record.has_ended, record.times) = (task.state, task.has_ended, task.times);
            if let Some(KeyedChanges { keys, chain_length, segment }) = task.keyed {
                written += segment.blob.bytes();
                record.keys = keys;
                record.segments.drain(..record.segments.len() + 1 - chain_length);
                record.segments.push(segment);
            }
        }
        written
    }
}
