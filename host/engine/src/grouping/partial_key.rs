//! `partial-key`: each key has two tasks, so that a hot key is shared.

use super::owner;
use crate::batch::Batch;
use crate::key::Keys;

pub(super) struct PartialKey {
    key: Vec<usize>,
    /// How many tuples this sender has given each task.
    sent: Vec<u64>,
}

impl PartialKey {
    pub fn new(key: Vec<usize>, tasks: usize) -> Self {
        Self { key, sent: vec![0; tasks] }
    }

    /// The task for each tuple.
    pub fn choose(&mut self, batch: &Batch) -> Vec<u32> {
        let tasks = self.sent.len();
        let keys = Keys::new(batch, &self.key);
        let choices = keys.iter().map(|key| {
            let first = owner(key.group(), tasks);
            let other = ((u64::from(key.tag()) * (tasks as u64 - 1)) >> 32) as usize;
            let second = other + usize::from(other >= first);
            let task = if self.sent[second] < self.sent[first] { second } else { first };
            self.sent[task] += 1;
            task as u32
        });
        choices.collect()
    }
}
