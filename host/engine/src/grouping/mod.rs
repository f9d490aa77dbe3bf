//! Divides a batch among the tasks of the bolt that reads it.

mod partial_key;
mod shuffle;
#[cfg(test)]
mod tests;

use gale_spec::{Grouping, KEY_GROUPS};

use crate::batch::Batch;
use crate::key::Keys;
use partial_key::PartialKey;
use shuffle::Shuffle;

/// The task that owns a key group.
#[inline]
pub(crate) fn owner(group: usize, tasks: usize) -> usize {
    group * tasks / KEY_GROUPS
}

/// The key groups that a task owns.
pub(crate) fn groups_of(task: usize, tasks: usize) -> std::ops::Range<usize> {
    (task * KEY_GROUPS).div_ceil(tasks)..((task + 1) * KEY_GROUPS).div_ceil(tasks)
}

enum Rule {
    Shuffle(Shuffle),
    /// Among these tasks alone.
    Local(Shuffle, Vec<usize>),
    Fields(Vec<usize>),
    PartialKey(PartialKey),
    All,
    Global,
    Direct,
}

/// One sending task's side of one input.
pub(crate) struct Router {
    rule: Rule,
    tasks: usize,
}

impl Router {
    /// `local` has those of the `tasks` that are in the sender's worker.
    pub fn new(grouping: &Grouping, sender: usize, tasks: usize, local: &[usize]) -> Self {
        let rule = match grouping {
            Grouping::Global => Rule::Global,
            _ if tasks == 1 => Rule::Global,
            Grouping::LocalOrShuffle if !local.is_empty() => {
                Rule::Local(Shuffle::new(sender % local.len()), local.to_vec())
            }
            Grouping::Shuffle | Grouping::LocalOrShuffle => Rule::Shuffle(Shuffle::new(sender % tasks)),
            Grouping::Fields(key) => Rule::Fields(key.clone()),
            Grouping::PartialKey(key) => Rule::PartialKey(PartialKey::new(key.clone(), tasks)),
            Grouping::All => Rule::All,
            Grouping::Direct => Rule::Direct,
        };
        Self { rule, tasks }
    }

    /// Calls `send` with each task that gets tuples, and those tuples in their order. `named` has
    /// the task of each tuple of a direct stream.
    pub fn route(&mut self, batch: &Batch, named: &[u32], mut send: impl FnMut(usize, Batch)) {
        let tasks = self.tasks;
        match &mut self.rule {
            Rule::Shuffle(shuffle) => shuffle.deal(batch, tasks, send),
            Rule::Local(shuffle, local) => shuffle.deal(batch, local.len(), |place, batch| send(local[place], batch)),
            Rule::Fields(key) => {
                scatter_to_owners(batch, &Keys::new(batch, key), tasks, send);
            }
            Rule::PartialKey(partial) => scatter(batch, &partial.choose(batch), tasks, send),
            Rule::All => (0..tasks).for_each(|task| send(task, batch.clone())),
            Rule::Global => send(0, batch.clone()),
            Rule::Direct => scatter(batch, named, tasks, send),
        }
    }
}

/// Sends each row to the task that owns its key.
pub(crate) fn scatter_to_owners(batch: &Batch, keys: &Keys, tasks: usize, send: impl FnMut(usize, Batch)) {
    let targets: Vec<u32> = keys.iter().map(|key| owner(key.group(), tasks) as u32).collect();
    scatter(batch, &targets, tasks, send);
}

/// A counting sort of the rows by task. Each task gets a copy, so that a slow one holds no others' tuples.
fn scatter(batch: &Batch, targets: &[u32], tasks: usize, mut send: impl FnMut(usize, Batch)) {
    let mut next = vec![0; tasks];
    targets.iter().for_each(|task| next[*task as usize] += 1);
    let mut total = 0;
    for count in &mut next {
        total += std::mem::replace(count, total);
    }
    let mut sorted = vec![0; targets.len()];
    for (row, task) in targets.iter().enumerate() {
        let place = &mut next[*task as usize];
        sorted[*place] = row as u32;
        *place += 1;
    }
    let mut start = 0;
    for (task, end) in next.into_iter().enumerate() {
        match &sorted[std::mem::replace(&mut start, end)..end] {
            [] => {}
            rows if rows.len() == batch.rows() => send(task, batch.clone()),
            rows => send(task, batch.gather(rows)),
        }
    }
}
