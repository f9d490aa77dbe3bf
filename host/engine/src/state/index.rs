//! From a key's hash to its row, by linear probing. Unlike a library's table, it can be asked to
//! prefetch, which more than doubles the rate once the keys outgrow the cache.

const SMALLEST: usize = 16;
/// Below this many slots, short probes are worth more than the memory.
const SPARSE_UP_TO: usize = 1 << 18;

/// Where a key that was not found belongs.
pub(super) struct Vacancy(usize);

#[derive(Clone, Copy, Default)]
struct Slot {
    tag: u32,
    /// The row plus one; 0 in an empty slot.
    occupant: u32,
}

pub(super) struct Index {
    /// As many as a power of two, and never full.
    slots: Vec<Slot>,
    len: usize,
}

impl Index {
    pub fn new() -> Self {
        Self { slots: vec![Slot::default(); SMALLEST], len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The tag's high bits, so that growing keeps the slots in order and reads memory in sequence.
    #[inline]
    fn home(&self, tag: u32) -> usize {
        ((u64::from(tag) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, place: usize) -> usize {
        (place + 1) & (self.slots.len() - 1)
    }

    #[inline]
    pub fn prefetch(&self, tag: u32) {
        super::prefetch(&self.slots[self.home(tag)]);
    }

    /// Makes room for `more` keys.
    pub fn reserve(&mut self, more: usize) {
        let wanted = self.len + more;
        let slots = (wanted * 4).min(SPARSE_UP_TO).max(wanted * 3 / 2).next_power_of_two();
        if slots > self.slots.len() {
            for slot in std::mem::replace(&mut self.slots, vec![Slot::default(); slots]) {
                if slot.occupant != 0
                    && let Err(Vacancy(place)) = self.find(slot.tag, |_| false)
                {
                    self.slots[place] = slot;
                }
            }
        }
    }

    #[inline]
    pub fn find(&self, tag: u32, is_match: impl Fn(u32) -> bool) -> Result<u32, Vacancy> {
        let mut place = self.home(tag);
        loop {
            let slot = self.slots[place];
            if slot.occupant == 0 {
                return Err(Vacancy(place));
            } else if slot.tag == tag && is_match(slot.occupant - 1) {
                return Ok(slot.occupant - 1);
            }
            place = self.after(place);
        }
    }

    #[inline]
    pub fn fill(&mut self, vacancy: Vacancy, tag: u32, row: u32) {
        self.slots[vacancy.0] = Slot { tag, occupant: row + 1 };
        self.len += 1;
    }

    /// Whether the row was there. Later slots move up, so that no marker is left to slow a probe.
    pub fn remove(&mut self, tag: u32, row: u32) -> bool {
        let mut hole = self.home(tag);
        while self.slots[hole].occupant != row + 1 {
            if self.slots[hole].occupant == 0 {
                return false;
            }
            hole = self.after(hole);
        }
        let mask = self.slots.len() - 1;
        let mut place = self.after(hole);
        while self.slots[place].occupant != 0 {
            let from_home = place.wrapping_sub(self.home(self.slots[place].tag)) & mask;
            if from_home >= place.wrapping_sub(hole) & mask {
                self.slots[hole] = self.slots[place];
                hole = place;
            }
            place = self.after(place);
        }
        self.slots[hole] = Slot::default();
        self.len -= 1;
        true
    }
}
