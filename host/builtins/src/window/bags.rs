//! `distinct` and `collect`, which grow with their tuples. Each value is an entry of its own, so a
//! checkpoint has only those that are new.

use gale_engine::{ColumnBuilder, Entries, Value};
use gale_spec::Kind;
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::aggregate::{Aggregate, Function};
use super::datum::{Datum, bytes_of, value_of};

/// The most that the values of one `collect` may come to.
const MAX_COLLECTED_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Item {
    /// Its aggregate's place among the bags'.
    pub sort: u32,
    pub time: i64,
    /// Among those of the same time.
    pub order: i64,
    value: Datum,
}

/// One aggregate's items in one slice.
#[derive(Default)]
struct Bag {
    /// For `distinct`, by their values. For `collect`, by their own numbers.
    items: HashTable<u32>,
    bytes: usize,
}

struct Sort {
    is_distinct: bool,
    kind: Kind,
    /// By slice.
    bags: Vec<Option<Box<Bag>>>,
}

#[derive(Default)]
pub(super) struct Bags {
    sorts: Vec<Sort>,
    /// By entry.
    items: Vec<Option<Item>>,
    pub next_order: i64,
}

fn value_bytes(items: &[Option<Item>], entry: u32) -> &[u8] {
    &items[entry as usize].as_ref().expect("a bag holds items").value
}

impl Sort {
    fn bag(&self, slice: u32) -> Option<&Bag> {
        self.bags.get(slice as usize)?.as_deref()
    }

    fn take(&mut self, slice: u32) -> Option<Box<Bag>> {
        self.bags.get_mut(slice as usize)?.take()
    }

    fn place(&mut self, slice: u32) -> &mut Option<Box<Bag>> {
        self.bags.resize_with(self.bags.len().max(slice as usize + 1), || None);
        &mut self.bags[slice as usize]
    }

    fn has(&self, slice: u32, value: &[u8], items: &[Option<Item>]) -> bool {
        let bag = self.bag(slice).filter(|_| self.is_distinct);
        bag.is_some_and(|bag| bag.items.find(xxh3_64(value), |other| value_bytes(items, *other) == value).is_some())
    }

    fn put(&mut self, slice: u32, entry: u32, items: &[Option<Item>]) {
        let is_distinct = self.is_distinct;
        let hash =
            |entry: &u32| if is_distinct { xxh3_64(value_bytes(items, *entry)) } else { xxh3_64(&entry.to_le_bytes()) };
        let bag = self.place(slice).get_or_insert_default();
        bag.items.insert_unique(hash(&entry), entry, hash);
        bag.bytes += value_bytes(items, entry).len() + 1;
    }
}

impl Bags {
    /// Returns the aggregate's place among the bags'.
    pub fn add_sort(&mut self, aggregate: &Aggregate) -> usize {
        let is_distinct = aggregate.function == Function::Distinct;
        self.sorts.push(Sort { is_distinct, kind: aggregate.kind(), bags: Vec::new() });
        self.sorts.len() - 1
    }

    pub fn is_used(&self) -> bool {
        !self.sorts.is_empty()
    }

    pub fn item(&self, entry: u32) -> Option<&Item> {
        self.items.get(entry as usize)?.as_ref()
    }

    pub fn value<'a>(&self, item: &'a Item) -> Value<'a> {
        value_of(self.sorts[item.sort as usize].kind, &item.value)
    }

    pub fn add(&mut self, sort: usize, slice: u32, value: Value<'_>, time: i64, order: i64, entries: &mut Entries) {
        let mut room = [0; 8];
        let bytes = bytes_of(value, &mut room);
        if matches!(value, Value::Null) || self.sorts[sort].has(slice, bytes, &self.items) {
            return;
        }
        let entry = entries.add(entries.key_of(slice));
        entries.note_changed(&[entry]);
        self.items.resize(entries.bound(), None);
        self.items[entry as usize] = Some(Item { sort: sort as u32, time, order, value: Datum::from_slice(bytes) });
        self.sorts[sort].put(slice, entry, &self.items);
        self.next_order = self.next_order.max(order + 1);
    }

    /// Moves the items of one slice to another.
    pub fn pour(&mut self, into: u32, from: u32, entries: &mut Entries) {
        for sort in &mut self.sorts {
            let mut poured = sort.take(from);
            let size = |bag: Option<&Bag>| bag.map_or(0, |bag| bag.items.len());
            if size(poured.as_deref()) > size(sort.bag(into)) {
                std::mem::swap(&mut poured, sort.place(into));
            }
            for entry in poured.into_iter().flat_map(|bag| bag.items) {
                if sort.has(into, value_bytes(&self.items, entry), &self.items) {
                    self.items[entry as usize] = None;
                    entries.remove(entry);
                } else {
                    sort.put(into, entry, &self.items);
                }
            }
        }
    }

    pub fn clear(&mut self, slice: u32, entries: &mut Entries) {
        for entry in self.sorts.iter_mut().filter_map(|sort| sort.take(slice)).flat_map(|bag| bag.items) {
            self.items[entry as usize] = None;
            entries.remove(entry);
        }
    }

    /// The size of these slices' values.
    pub fn bytes(&self, slices: &[u32]) -> usize {
        self.sorts.iter().flat_map(|sort| slices.iter().filter_map(|slice| sort.bag(*slice))).map(|bag| bag.bytes).sum()
    }

    /// Adds the aggregate of these slices to `results`.
    pub fn result(&self, sort: usize, slices: &[u32], results: &mut ColumnBuilder) -> Result<(), String> {
        let sort = &self.sorts[sort];
        let bags = || slices.iter().filter_map(|slice| sort.bag(*slice));
        let entries = || bags().flat_map(|bag| bag.items.iter().copied());
        if sort.is_distinct {
            let count = match slices {
                [_] => bags().map(|bag| bag.items.len()).sum(),
                _ => entries().map(|entry| value_bytes(&self.items, entry)).collect::<hashbrown::HashSet<_>>().len(),
            };
            results.push(Value::Int(count as i64));
            return Ok(());
        }
        if bags().map(|bag| bag.bytes).sum::<usize>() > MAX_COLLECTED_BYTES {
            return Err(format!("is past the limit of {} MiB", MAX_COLLECTED_BYTES >> 20));
        }
        let mut items: Vec<&Item> = entries().filter_map(|entry| self.item(entry)).collect();
        items.sort_unstable_by_key(|item| (item.time, item.order));
        let mut json = vec![b'['];
        for item in items {
            self.value(item).write_json(&mut json);
            json.push(b',');
        }
        json.pop_if(|last| *last == b',');
        json.push(b']');
        results.push(Value::Json(str::from_utf8(&json).expect("JSON is text")));
        Ok(())
    }
}
