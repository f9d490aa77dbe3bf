//! How far an input has been decoded, and a fingerprint of all that came before.

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// Enough of a file's start to tell new content from an edit of the old.
pub(crate) const HEAD_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub(crate) struct Bookmark {
    pub offset: u64,
    pub lines: u64,
    hasher: Xxh3Default,
    head: Vec<u8>,
}

impl Bookmark {
    pub fn advance(&mut self, bytes: &[u8]) {
        self.offset += bytes.len() as u64;
        self.hasher.update(bytes);
        self.head.extend(bytes.iter().take(HEAD_BYTES - self.head.len()));
    }

    pub fn checksum(&self) -> u64 {
        self.hasher.digest()
    }

    pub fn head_checksum(&self) -> u64 {
        xxh3_64(&self.head)
    }
}
