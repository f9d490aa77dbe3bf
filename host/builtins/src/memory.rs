//! What built-ins keep from one run to the next in a process, as when a topology is changed live.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use gale_engine::locked;

use crate::read::Bookmark;
use crate::stdin::Stream;

/// How many bookmarks a file has, at most.
const BOOKMARKS: usize = 64;

/// A file's inode and time of birth.
pub(crate) type Lineage = (u64, u64);

/// Clones share it.
#[derive(Clone, Default)]
pub struct Memory {
    /// Oldest first. They spare a run from reading all again
    /// that this process has read already.
    bookmarks: Arc<Mutex<HashMap<Lineage, VecDeque<Bookmark>>>>,
    pub(crate) stdin: Arc<Mutex<Option<Stream>>>,
}

impl Memory {
    pub(crate) fn remember(&self, file: Lineage, bookmark: &Bookmark) {
        let mut all = locked(&self.bookmarks);
        let own = all.entry(file).or_default();
        own.retain(|earlier| earlier.offset < bookmark.offset);
        own.drain(..own.len().saturating_sub(BOOKMARKS - 1));
        own.push_back(bookmark.clone());
    }

    /// The last that is not past `offset`.
    pub(crate) fn recall(&self, file: Lineage, offset: u64) -> Option<Bookmark> {
        locked(&self.bookmarks).get(&file)?.iter().rfind(|bookmark| bookmark.offset <= offset).cloned()
    }

    pub(crate) fn forget(&self, file: Lineage) {
        locked(&self.bookmarks).remove(&file);
    }
}
