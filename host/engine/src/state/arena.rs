//! Long keys and variable values, end to end, so that each costs four bytes more than its own.

const LENGTH_BYTES: usize = 4;
const TOLERATED_WASTE: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Arena {
    bytes: Vec<u8>,
    wasted: usize,
}

impl Arena {
    /// Stores `value` and returns its handle.
    pub fn add(&mut self, value: &[u8]) -> u64 {
        let handle = self.bytes.len() as u64;
        self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(value);
        handle
    }

    pub fn get(&self, handle: u64) -> &[u8] {
        let (length, rest) = self.bytes[handle as usize..].split_first_chunk().expect("a handle points at a length");
        &rest[..u32::from_le_bytes(*length) as usize]
    }

    /// Stores `value` in place of another, and returns its handle.
    pub fn replace(&mut self, handle: u64, value: &[u8]) -> u64 {
        let Some(spare) = self.get(handle).len().checked_sub(value.len()) else {
            self.free(handle);
            return self.add(value);
        };
        let (length, rest) = self.bytes[handle as usize..].split_at_mut(LENGTH_BYTES);
        length.copy_from_slice(&(value.len() as u32).to_le_bytes());
        rest[..value.len()].copy_from_slice(value);
        self.wasted += spare;
        handle
    }

    pub fn free(&mut self, handle: u64) {
        self.wasted += LENGTH_BYTES + self.get(handle).len();
    }

    /// Whether there is more waste than compacting would read: what is in use, and `other_bytes`.
    pub fn is_wasteful(&self, other_bytes: usize) -> bool {
        self.wasted > (self.bytes.len() - self.wasted + other_bytes).max(TOLERATED_WASTE)
    }
}
