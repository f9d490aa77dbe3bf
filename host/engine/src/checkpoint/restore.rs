//! Loads a commit into a plan's tasks, however many there are now and whatever their fields.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use gale_spec::{Component, Field, Grouping, ID};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::manifest::{Row, Saved, SavedTask, SplitRecord, TaskTimes};
use super::{Staged, Store, segment};
use crate::batch::Batch;
use crate::bolt::Stage;
use crate::component::SavedSplit;
use crate::failure::RunError;
use crate::grouping::{Router, scatter_to_owners};
use crate::key::Keys;
use crate::lock::locked;
use crate::state::{Table, split_stored_keys};
use crate::time::DAWN;

/// What a bolt's task starts with.
pub(crate) struct RestoredTask {
    pub table: Table,
    /// In the place of the table: keys with their entries, and the watermark of the task that had them.
    pub entries: Vec<(Batch, i64)>,
    pub times: TaskTimes,
    pub task_state: Option<Batch>,
    pub has_ended: bool,
}

impl Saved {
    /// The state of each task that there was, with these fields.
    pub fn task_states(&self, fields: &[Field]) -> Result<Vec<Option<Batch>>, RunError> {
        let decode = |row: &Row| row.decode(&self.task_state, fields);
        self.tasks
            .iter()
            .map(|task| task.state.as_ref().filter(|_| !fields.is_empty()).map(decode).transpose())
            .collect()
    }
}

pub(crate) fn restore_splits(saved: &Saved, fields: &[Field]) -> Result<Vec<SavedSplit>, RunError> {
    let restore = |(name, split): (&String, &SplitRecord)| {
        let position = split.position.as_ref().map(|row| row.decode(&saved.position, fields)).transpose()?;
        Ok(SavedSplit { name: name.clone(), position, has_ended: split.has_ended, latest: split.latest.clone() })
    };
    saved.splits.iter().map(restore).collect()
}

/// What each task starts with, for those that are local. `states` are the saved tasks' own, and
/// `inherited` has tables that are in memory just as they were committed.
pub(crate) async fn restore_tasks(
    store: &Arc<Store>,
    component: &Component,
    saved: &Saved,
    states: &[Option<Batch>],
    is_local: Vec<bool>,
    mut inherited: HashMap<usize, Table>,
) -> Result<Vec<Option<RestoredTask>>, RunError> {
    let description = &component.description;
    let has_table = !description.keyed_state.is_empty() && !description.has_entries();
    inherited.retain(|_, _| saved.tasks.len() == component.tasks && has_table && !saved.has_entries());
    let is_wanted: Vec<bool> =
        (0..component.tasks).map(|task| has_table && is_local[task] && !inherited.contains_key(&task)).collect();
    let tables = load_tables(store, saved, &description.keyed_state, &is_wanted).await?;
    let mut entries = load_entries(store, component, saved, &is_local).await?;
    let latest_times = saved.tasks.iter().filter_map(|old| old.times).reduce(TaskTimes::max);
    let restore = |(index, mut table): (usize, Table)| {
        match saved.reusable_task(component, index).filter(|old| is_local[index] && !old.segments.is_empty()) {
            _ if let Some(own) = inherited.remove(&index) => {
                table = own;
                table.refit(&saved.keyed_state, &description.keyed_state);
            }
            Some(old) => table.go_on_from(Some(old.segments.iter().map(|segment| segment.rows).collect())),
            None if table.len() > 0 => table.go_on_from(None),
            None => {}
        }
        let state = states.get(index).or(states.first().filter(|_| description.has_broadcast_state()));
        let has_ended = saved.tasks.get(index).or(saved.tasks.first()).is_some_and(|old| old.has_ended);
        let times = if saved.tasks.len() == component.tasks { saved.tasks[index].times } else { latest_times };
        is_local[index].then(|| RestoredTask {
            table,
            entries: std::mem::take(&mut entries[index]),
            times: times.filter(|_| saved.has_times_of(component)).unwrap_or(TaskTimes::UNKNOWN),
            task_state: state.cloned().flatten(),
            has_ended,
        })
    };
    Ok(tables.into_iter().enumerate().map(restore).collect())
}

/// What [`RestoredTask::entries`] is for each task that is local.
async fn load_entries(
    store: &Arc<Store>,
    component: &Component,
    saved: &Saved,
    is_local: &[bool],
) -> Result<Vec<Vec<(Batch, i64)>>, RunError> {
    let (mut entries, tasks) = (vec![Vec::new(); component.tasks], component.tasks);
    if !component.description.has_entries() {
        return Ok(entries);
    }
    // With no key, the grouping is `global`.
    let is_global = component.key.is_empty();
    let is_needed = |old: &SavedTask| if is_global { is_local[0] } else { old.has_groups_of(is_local) };
    let is_needed: Vec<bool> = saved.tasks.iter().map(is_needed).collect();
    let tables = load_tables(store, saved, &component.description.keyed_state, &is_needed).await?;
    for (table, old) in tables.into_iter().zip(&saved.tasks) {
        let watermark = old.times.map_or(DAWN, |times| times.watermark);
        let mut give = |task: usize, batch| entries[task].extend(is_local[task].then_some((batch, watermark)));
        for batch in table.into_batches().iter().map(split_stored_keys) {
            match is_global {
                true => give(0, batch),
                false => scatter_to_owners(&batch, &Keys::stored(&batch.columns()[0]), tasks, &mut give),
            }
        }
    }
    Ok(entries)
}

/// A table for each task, of which only those that `is_wanted` are filled. The saved tasks hold
/// different keys, so they are read side by side, each in its own order.
pub(super) async fn load_tables(
    store: &Arc<Store>,
    saved: &Saved,
    fields: &[Field],
    is_wanted: &[bool],
) -> Result<Vec<Table>, RunError> {
    let (tasks, is_wanted) = (is_wanted.len(), Arc::<[bool]>::from(is_wanted));
    let (is_spread_alike, saved) = (saved.tasks.len() == tasks, Arc::new(saved.clone()));
    let new_table = |task: usize| {
        let mut table = Table::new(fields);
        if is_wanted[task] {
            table.reserve(if is_spread_alike { saved.tasks[task].keys } else { saved.keys() / tasks });
        }
        Mutex::new(table)
    };
    let tables: Arc<Vec<Mutex<Table>>> = Arc::new((0..tasks).map(new_table).collect());
    let readers = Arc::new(Semaphore::new(tokio::runtime::Handle::current().metrics().num_workers()));
    let mut loading = JoinSet::new();
    let is_needed =
        |old: &usize| saved.tasks[*old].keys > 0 && !fields.is_empty() && saved.tasks[*old].has_groups_of(&is_wanted);
    for old in (0..saved.tasks.len()).filter(is_needed) {
        let (store, saved, tables, readers, fields, is_wanted) =
            (store.clone(), saved.clone(), tables.clone(), readers.clone(), fields.to_vec(), is_wanted.clone());
        loading.spawn(async move {
            let _turn = readers.acquire().await;
            let apply = |batch: &Batch, were_deleted: bool| {
                let load = |task: usize, batch: Batch| {
                    if is_wanted[task] {
                        locked(&tables[task]).load(&batch, were_deleted);
                    }
                };
                if is_spread_alike {
                    load(old, batch.clone())
                } else {
                    scatter_to_owners(batch, &Keys::stored(&batch.columns()[0]), tasks, load)
                }
            };
            for segment in &saved.tasks[old].segments {
                segment::load(&store, segment, &saved.fields_of(segment), &fields, apply).await?;
            }
            Ok::<(), RunError>(())
        });
    }
    while let Some(loaded) = loading.join_next().await {
        loaded??;
    }
    let take = |table: &Mutex<Table>| std::mem::replace(&mut *locked(table), Table::new(&[]));
    Ok(tables.iter().map(take).collect())
}

/// Stages again what the commit had staged, for this run's first commit to hand over. With as many
/// tasks as before each gets its own; otherwise the tuples are routed anew, alike on every worker.
/// Only the executors that run here have a stage.
pub(crate) async fn restage(
    store: &Store,
    component: &Component,
    saved: &Saved,
    stages: &mut [Option<Stage>],
) -> Result<(), RunError> {
    let kinds: Vec<_> = saved.inputs.iter().map(|(_, fields)| Field::kinds(fields)).collect();
    let mut routers: Vec<Router> =
        component.inputs.iter().map(|input| Router::new(&input.grouping, 0, component.tasks, &[])).collect();
    for blob in &saved.staged {
        for Staged { task, input, batch } in Staged::load(store, blob, &kinds).await? {
            let (name, old_fields) = &saved.inputs[input];
            let input = component
                .inputs
                .iter()
                .position(|input| input.name == *name)
                .expect("the commit was fitted to the plan");
            let (wired, mut routed) = (&component.inputs[input], Vec::new());
            // Tuples that had no ids are left without that column, for the stage to add.
            let fields: Vec<Field> =
                wired.fields.iter().filter(|field| field.name != ID || old_fields.contains(field)).cloned().collect();
            let batch = batch.refit(old_fields, &fields);
            match wired.grouping {
                Grouping::Fields(_) => routers[input].route(&batch, &[], |task, batch| routed.push((task, batch))),
                _ if saved.tasks.len() == component.tasks => routed.push((task, batch)),
                Grouping::Direct => routed.push((task % component.tasks, batch)),
                // Every task had a copy.
                Grouping::All if task > 0 => {}
                _ => routers[input].route(&batch, &[], |task, batch| routed.push((task, batch))),
            }
            for (task, batch) in routed {
                if let Some(stage) = &mut stages[task % component.executors] {
                    stage.add(Staged { task, input, batch }, component, None).await?;
                }
            }
        }
    }
    Ok(())
}
