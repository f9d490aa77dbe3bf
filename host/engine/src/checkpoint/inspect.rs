//! Reads a component's committed state, with no spec and no guest.

use std::sync::Arc;

use gale_spec::{Field, Kind, suggest};

use super::manifest::Saved;
use super::{Store, restore};
use crate::batch::{Batch, BatchBuilder, Value};
use crate::failure::{Blame, RunError};
use crate::key::Keys;
use crate::state::split_stored_keys;

/// A run may delete a commit while it is being read, and then the next one is read instead.
const ATTEMPTS: usize = 20;

/// State of one sort. The first fields say whose each row is: a key's, a task's or a split's.
pub struct Rows {
    /// The fields of each batch.
    pub fields: Vec<Field>,
    /// How many of them say whose a row is.
    pub key_width: usize,
    /// The rows.
    pub batches: Vec<Batch>,
}

/// A component's state at the last commit.
pub struct Committed {
    /// The commit's epoch.
    pub epoch: u64,
    /// Each sort of state that the component describes: keyed state, task state, positions.
    pub state: Vec<Rows>,
}

impl Committed {
    /// Reads it from the store of `topology`.
    pub async fn read(store: Store, topology: &str, component: &str) -> Result<Self, RunError> {
        let (store, mut failed) = (Arc::new(store), None);
        let wrong = |message| RunError { blame: Blame::Command, message };
        for _ in 0..ATTEMPTS {
            let attempt = async {
                let (manifest, _) = store
                    .manifest(store.pointer().await?)
                    .await?
                    .ok_or_else(|| wrong(format!("`{topology}` has committed nothing yet")))?;
                if manifest.topology != topology {
                    return Err(wrong(format!("this is the state of `{}`, not of `{topology}`", manifest.topology)));
                }
                let unknown = || {
                    wrong(format!(
                        "`{topology}` has no component `{component}`; {}",
                        suggest(component, manifest.components.keys().map(String::as_str))
                    ))
                };
                Ok(Self {
                    epoch: manifest.epoch,
                    state: read_state(&store, manifest.components.get(component).ok_or_else(unknown)?).await?,
                })
            };
            match attempt.await {
                Err(error) if failed.as_ref().is_none_or(|earlier: &RunError| earlier.message != error.message) => {
                    failed = Some(error)
                }
                settled => return settled,
            }
        }
        Err(failed.expect("there was an attempt"))
    }
}

async fn read_state(store: &Arc<Store>, saved: &Saved) -> Result<Vec<Rows>, RunError> {
    let mut state = Vec::new();
    let mut add = |key: Vec<Field>, fields: &[Field], batches| {
        if !fields.is_empty() {
            state.push(Rows { key_width: key.len(), fields: [&key, fields].concat(), batches });
        }
    };
    let mut keyed = Vec::new();
    for table in restore::load_tables(store, saved, &saved.keyed_state, &vec![true; saved.tasks.len()]).await? {
        for batch in table.into_batches() {
            let batch = if saved.has_entries() { split_stored_keys(&batch) } else { batch };
            let keys = Keys::stored(&batch.columns()[0])
                .decode(&saved.key)
                .ok_or_else(|| RunError::failure("the checkpoint's keys do not fit their fields"))?;
            keyed.push(keys.beside(batch.split_columns(1).1));
        }
    }
    add(saved.key.clone(), &saved.keyed_state, keyed);

    let labelled = |label: &Field, value: Value<'_>, row: Batch| {
        let mut labels = BatchBuilder::new(std::slice::from_ref(label));
        labels.push([value]);
        labels.finish().beside(row)
    };
    let (task, split) = (Field::new("task", Kind::Int), Field::new("split", Kind::String));
    let tasks = (0..)
        .zip(saved.task_states(&saved.task_state)?)
        .filter_map(|(index, row)| Some(labelled(&task, Value::Int(index), row?)));
    add(vec![task.clone()], &saved.task_state, tasks.collect());
    let splits = restore::restore_splits(saved, &saved.position)?
        .into_iter()
        .filter_map(|saved| Some(labelled(&split, Value::String(&saved.name), saved.position?)));
    add(vec![split.clone()], &saved.position, splits.collect());
    Ok(state)
}
