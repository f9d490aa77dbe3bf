//! What a commit consists of. A change here needs a default for what older commits lack, or else a
//! new [`FORMAT`] and a way to open the old one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gale_spec::{Component, Field};
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::component::SavedSplit;
use crate::failure::RunError;
use crate::grouping::{groups_of, owner};
use crate::stats::Totals;
use crate::time::DAWN;

/// The version of the pointer, of the manifest, and of all that a manifest refers to.
pub(super) const FORMAT: u32 = 1;

/// A name that no component can describe, so that the column is read and then left behind.
pub(super) const FORGOTTEN: &str = "$dropped";

/// Some bytes of an object in the store.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Blob {
    pub object: String,
    pub range: Range<u64>,
    /// XXH3, in hexadecimal.
    pub checksum: String,
}

impl Blob {
    pub fn bytes(&self) -> usize {
        self.range.end.wrapping_sub(self.range.start) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    Running,
    Finished,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Manifest {
    pub topology: String,
    pub epoch: u64,
    pub phase: Phase,
    pub components: BTreeMap<String, Saved>,
}

impl Manifest {
    pub(super) fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let segments = self.components.values().flat_map(|saved| &saved.tasks).flat_map(|task| &task.segments);
        segments.map(|segment| &segment.blob).chain(self.components.values().flat_map(|saved| &saved.staged))
    }
}

/// A component's state, and the fields that it was saved with.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Saved {
    pub key: Vec<Field>,
    pub keyed_state: Vec<Field>,
    pub task_state: Vec<Field>,
    pub position: Vec<Field>,
    /// The name and fields of each input, for a bolt that stages.
    pub inputs: Vec<(String, Vec<Field>)>,
    pub tasks: Vec<SavedTask>,
    pub splits: BTreeMap<String, SplitRecord>,
    /// Committed tuples that the bolt had yet to get.
    pub staged: Vec<Blob>,
    #[serde(default)]
    pub totals: Totals,
    /// What they were when its code last changed.
    #[serde(default)]
    pub totals_at_change: Totals,
    /// Its task state is only a built-in's note of where it writes.
    #[serde(default)]
    pub is_bookkeeping: bool,
    /// Under `hosts: each`, the supervisor of each task. A split's name starts with its supervisor's.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// If its keyed state is entries, the settings that they were made under.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub entry_terms: BTreeMap<String, String>,
    /// What its tasks' times were read from. They mean nothing on another basis.
    #[serde(default)]
    pub time_basis: Option<BTreeSet<String>>,
}

impl Saved {
    /// A component with no state yet.
    pub fn empty(component: &Component) -> Self {
        let description = &component.description;
        Self {
            key: component.key.clone(),
            keyed_state: description.keyed_state.clone(),
            task_state: description.task_state.clone(),
            position: description.position.clone(),
            entry_terms: description.entry_terms.clone(),
            time_basis: Some(basis_of(component)),
            is_bookkeeping: description.rescales_task_state,
            inputs: component
                .inputs
                .iter()
                .filter(|_| component.is_committed)
                .map(|input| (input.name.clone(), input.fields.clone()))
                .collect(),
            tasks: (0..component.tasks)
                .map(|task| SavedTask { groups: groups_of(task, component.tasks), ..SavedTask::default() })
                .collect(),
            ..Self::default()
        }
    }

    /// What the next commit of `component` starts from, which may be another version of it.
    pub fn carried_over(&self, component: &Component) -> Self {
        let Self { totals, totals_at_change, .. } = *self;
        let mut next = Self { totals, totals_at_change, hosts: self.hosts.clone(), ..Self::empty(component) };
        for (index, task) in next.tasks.iter_mut().enumerate() {
            let Some(old) = self.reusable_task(component, index) else { continue };
            let carry = |segment: &Segment| {
                let fields = Some(self.fields_of(segment)).filter(|fields| *fields != next.keyed_state);
                Segment { fields, ..segment.clone() }
            };
            (task.keys, task.segments) = (old.keys, old.segments.iter().map(carry).collect());
        }
        next
    }

    /// A task whose segments stay in use, since there are as many tasks as before. Any other's rows
    /// are all written anew by the first commit.
    pub fn reusable_task(&self, component: &Component, index: usize) -> Option<&SavedTask> {
        let description = &component.description;
        let is_alike = self.tasks.len() == component.tasks
            && !description.keyed_state.is_empty()
            && self.has_entries() == description.has_entries();
        self.tasks.get(index).filter(|_| is_alike)
    }

    /// A segment's fields, in which those that have been dropped since have no name.
    pub fn fields_of(&self, segment: &Segment) -> Vec<Field> {
        let name = |field: &Field| {
            if self.keyed_state.contains(field) { field.clone() } else { Field::new(FORGOTTEN, field.kind) }
        };
        segment.fields.as_ref().unwrap_or(&self.keyed_state).iter().map(name).collect()
    }

    pub fn has_entries(&self) -> bool {
        !self.entry_terms.is_empty()
    }

    pub fn has_times_of(&self, component: &Component) -> bool {
        self.time_basis.as_ref().is_none_or(|basis| *basis == basis_of(component))
    }

    pub fn keys(&self) -> usize {
        self.tasks.iter().map(|task| task.keys).sum()
    }
}

fn basis_of(component: &Component) -> BTreeSet<String> {
    &component.time_basis | &component.emitted_basis().iter().map(|field| format!("emits {field}")).collect()
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct SavedTask {
    /// The key groups that its segments hold.
    pub groups: Range<usize>,
    pub keys: usize,
    /// Oldest first.
    pub segments: Vec<Segment>,
    pub state: Option<Row>,
    /// It has had its last tick, and no tuple since.
    pub has_ended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<TaskTimes>,
}

impl SavedTask {
    /// Whether any of its key groups is now that of a task which `is_wanted`.
    pub fn has_groups_of(&self, is_wanted: &[bool]) -> bool {
        self.groups.clone().any(|group| is_wanted.get(owner(group, is_wanted.len())) == Some(&true))
    }
}

/// How far time had come at a task's last call.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub(crate) struct TaskTimes {
    pub watermark: i64,
    /// The latest that its executor had itself given a tuple.
    pub latest: i64,
}

impl TaskTimes {
    pub const UNKNOWN: Self = Self { watermark: DAWN, latest: DAWN };

    pub fn max(self, other: Self) -> Self {
        Self { watermark: self.watermark.max(other.watermark), latest: self.latest.max(other.latest) }
    }
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Segment {
    pub blob: Blob,
    pub rows: usize,
    /// Those that it was written with, if the component's have changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<Field>>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct SplitRecord {
    pub position: Option<Row>,
    pub has_ended: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub latest: BTreeMap<String, i64>,
}

impl From<&SavedSplit> for SplitRecord {
    fn from(split: &SavedSplit) -> Self {
        Self {
            position: split.position.as_ref().map(Row::encode),
            has_ended: split.has_ended,
            latest: split.latest.clone(),
        }
    }
}

/// A batch of one row, in Base64. These are small, and in the manifest they keep no object alive.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Row(String);

impl Row {
    pub fn encode(row: &Batch) -> Self {
        let mut bytes = Vec::new();
        row.encode(&mut bytes);
        Self(BASE64_STANDARD.encode(bytes))
    }

    /// It was saved with the fields `from`, and is wanted with the fields `to`.
    pub fn decode(&self, from: &[Field], to: &[Field]) -> Result<Batch, RunError> {
        let row =
            BASE64_STANDARD.decode(&self.0).ok().and_then(|bytes| Batch::decode(&mut &bytes[..], &Field::kinds(from)));
        Ok(row
            .ok_or_else(|| {
                RunError::failure("the checkpoint is damaged: a row in its manifest does not fit its fields")
            })?
            .refit(from, to))
    }
}
