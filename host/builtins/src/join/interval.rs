//! `kind: inner` and `kind: left`. Each tuple is an entry, until no match for it can come any more.

use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{
    Agenda, Batch, BatchBuilder, Bolt, BoltFactory, Call, Cause, Column, Delta, Emitted, Entries, Fault, Keeper,
    RowStore, Step, TaskContext, Value,
};
use gale_spec::{Field, Kind};

use super::Layout;
use crate::queue::Queue;
use crate::timed::{Late, STEP_BYTES, Strays, freeing_limit};

const LEFT: usize = 0;
const RIGHT: usize = 1;
const AT_ONCE: usize = 8192;
/// The most that the results of one tuple may come to, since they are made in one step.
const MAX_MATCHED_BYTES: usize = 256 << 20;
const OWN_FIELDS: [(&str, Kind); 3] = [("$time", Kind::Time), ("$is-right", Kind::Bool), ("$is-matched", Kind::Bool)];

pub(super) struct Design {
    pub layout: Layout,
    pub within: i64,
    pub is_left: bool,
    pub late: Option<Late>,
}

impl Design {
    pub fn stored_fields(&self) -> Vec<Field> {
        [&Field::list(&OWN_FIELDS)[..], &self.layout.sides[LEFT].fields, &self.layout.sides[RIGHT].fields].concat()
    }

    /// When to free a tuple of this time. That is no hurry, so many go together.
    fn expiry(&self, time: i64) -> i64 {
        let spare = (1 << (self.within / 16 + 1).ilog2()) - 1;
        (time + self.within + 1) | spare
    }

    /// The rest of some tuples of one side, beside those of the other or else nulls.
    fn both_sides(&self, side: usize, own: Batch, other: Option<Batch>) -> Batch {
        let other = other.unwrap_or_else(|| Batch::null(&self.layout.sides[1 - side].fields, own.rows()));
        if side == LEFT { own.beside(other) } else { other.beside(own) }
    }

    /// These rows of one side's input as results, with their matches or with none.
    fn results(&self, side: usize, input: &Batch, rows: &[u32], matches: Option<Batch>) -> Batch {
        let own = &self.layout.sides[side];
        input.project(&own.key).gather(rows).beside(self.both_sides(
            side,
            input.project(&own.rest).gather(rows),
            matches,
        ))
    }
}

pub(super) struct Factory(pub Arc<Design>);

#[async_trait]
impl BoltFactory for Factory {
    async fn open(&self, task: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(Join::new(self.0.clone(), Strays::have_a_place(task, self.0.late))))
    }
}

#[derive(Clone, Copy, Default)]
struct Held {
    time: i64,
    /// In its side's store.
    row: u32,
    is_right: bool,
    /// `None` once it has been emitted as having no match.
    is_matched: Option<bool>,
}

enum Refusal {
    /// What it matches has been emitted as having no match, while the input was quiet.
    Late,
    TooMuch,
}

struct Join {
    design: Arc<Design>,
    may_be_late: bool,
    entries: Entries,
    /// By entry.
    held: Vec<Held>,
    /// For each key and side, its entries in the order of their times.
    queues: Vec<[Queue; 2]>,
    stores: [RowStore; 2],
    /// When each key's first entry can be matched no more.
    agenda: Agenda,
    /// For a left join, when each left entry that has no match yet is given up.
    waiting: Agenda,
}

/// The results of one call.
#[derive(Default)]
struct Matches {
    /// For each, the input's row, the other side's stored row, and the later of their times.
    rows: Vec<u32>,
    others: Vec<u32>,
    times: Vec<i64>,
    bytes: usize,
}

impl Join {
    fn new(design: Arc<Design>, may_be_late: bool) -> Self {
        Self {
            may_be_late,
            entries: Entries::new(&design.layout.key),
            held: Vec::new(),
            queues: Vec::new(),
            stores: [LEFT, RIGHT].map(|side| RowStore::new(&design.layout.sides[side].fields)),
            agenda: Agenda::default(),
            waiting: Agenda::default(),
            design,
        }
    }

    /// Keeps tuples of one side, each with its key.
    fn hold(&mut self, side: usize, rest: &Batch, tuples: &[(u32, Held)]) {
        let mut added = Vec::with_capacity(tuples.len());
        for ((key, held), row) in tuples.iter().zip(self.stores[side].add(rest)) {
            let entry = self.entries.add(*key);
            self.held.resize(self.entries.bound(), Held::default());
            self.held[entry as usize] = Held { row, is_right: side == RIGHT, ..*held };
            let queue = &mut self.queues[*key as usize][side];
            let is_before = |other: &u32| self.held[*other as usize].time <= held.time;
            queue.insert(
                if queue.last().is_none_or(is_before) { queue.len() } else { queue.partition_point(is_before) },
                entry,
            );
            self.agenda.bring_forward(*key, self.design.expiry(held.time));
            if self.design.is_left && side == LEFT && held.is_matched == Some(false) {
                self.waiting.set(entry, Some(held.time + self.design.within + 1));
            }
            added.push(entry);
        }
        self.entries.note_changed(&added);
    }

    /// Adds what one tuple matches, and says whether there was anything.
    fn find_matches(
        &mut self,
        side: usize,
        key: u32,
        time: i64,
        (input, row): (&Batch, usize),
        found: &mut Matches,
    ) -> Result<bool, Refusal> {
        let (others, within) = (&self.queues[key as usize][1 - side], self.design.within);
        let time_of = |entry: &u32| self.held[*entry as usize].time;
        let matches = &others[others.partition_point(|entry| time_of(entry) < time - within)..];
        let matches = &matches[..matches.partition_point(|entry| time_of(entry) <= time + within)];
        if matches.is_empty() {
            return Ok(false);
        } else if matches.iter().any(|entry| self.held[*entry as usize].is_matched.is_none()) {
            return Err(Refusal::Late);
        }
        let own_bytes = input.bytes_at(row) + 8 * self.design.layout.sides[1 - side].fields.len();
        let size = |entry: &u32| own_bytes + self.stores[1 - side].variable_bytes(self.held[*entry as usize].row);
        found.bytes += Some(matches.iter().map(size).sum())
            .filter(|bytes: &usize| *bytes <= MAX_MATCHED_BYTES)
            .ok_or(Refusal::TooMuch)?;
        for entry in matches {
            let other = &mut self.held[*entry as usize];
            found.rows.push(row as u32);
            found.others.push(other.row);
            found.times.push(time.max(other.time));
            if self.design.is_left && side == RIGHT && other.is_matched.replace(true) == Some(false) {
                self.waiting.set(*entry, None);
                self.entries.note_changed(&[*entry]);
            }
        }
        Ok(true)
    }

    fn take(&mut self, side: usize, Call { input, watermark, output_budget, .. }: Call<'_>) -> Step {
        let design = self.design.clone();
        let own = &design.layout.sides[side];
        let keys = self.entries.find_keys(input, &own.key);
        self.queues.resize_with(self.entries.key_bound(), Default::default);
        let (mut strays, mut found, mut consumed) = (Strays::of(input, self.may_be_late), Matches::default(), 0);
        let (mut kept_rows, mut kept, mut keyless) = (Vec::new(), Vec::new(), Matches::default());
        while consumed < keys.len() && found.bytes <= output_budget {
            let (row, key) = (consumed, keys[consumed]);
            consumed += 1;
            let Some(time) = strays.time(row) else { continue };
            if time < watermark {
                strays.is_late(row, time);
            } else if own.has_null_key(input, row) {
                keyless.rows.extend((design.is_left && side == LEFT).then_some(row as u32));
                keyless.times.resize(keyless.rows.len(), time);
            } else {
                match self.find_matches(side, key, time, (input, row), &mut found) {
                    Ok(is_matched) => {
                        kept_rows.push(row as u32);
                        kept.push((key, Held { time, is_matched: Some(is_matched), ..Held::default() }));
                    }
                    Err(Refusal::Late) => strays.is_late(row, time),
                    Err(Refusal::TooMuch) => strays
                        .fail(row, format!("what it matches is past the limit of {} MiB", MAX_MATCHED_BYTES >> 20)),
                }
            }
        }
        let mut results = design.results(side, input, &found.rows, Some(self.stores[1 - side].read(&found.others)));
        if !keyless.rows.is_empty() {
            results = Batch::concat(&[results, design.results(side, input, &keyless.rows, None)]);
            found.times.extend(keyless.times);
        }
        let rest = input.project(&own.rest);
        self.hold(side, &if kept.len() == input.rows() { rest } else { rest.gather(&kept_rows) }, &kept);
        self.entries.release_keys();
        strays.into_step(consumed, Emitted::timed(results, found.times), |rows| design.results(side, input, rows, None))
    }

    /// Some of the left tuples for which no match has come by `limit`, as results.
    fn give_up(&mut self, limit: i64) -> Emitted {
        let (mut given_up, mut found) = (Vec::new(), Matches::default());
        while given_up.len() < AT_ONCE
            && found.bytes < STEP_BYTES
            && let Some((entry, due)) = self.waiting.take_due(limit)
        {
            let held = &mut self.held[entry as usize];
            held.is_matched = None;
            given_up.push(entry);
            found.rows.push(held.row);
            found.times.push(due - 1);
            found.bytes += self.stores[LEFT].variable_bytes(held.row);
        }
        self.entries.note_changed(&given_up);
        let keys: Vec<u32> = given_up.iter().map(|entry| self.entries.key_of(*entry)).collect();
        let rest = self.design.both_sides(LEFT, self.stores[LEFT].read(&found.rows), None);
        Emitted::timed(self.entries.key_values(&keys).beside(rest), found.times)
    }

    /// Frees some of the tuples that only a late one could match.
    fn free(&mut self, watermark: i64) {
        let (first_of, mut freed) = (|queue: &Queue| queue.first().map(|entry| self.held[*entry as usize]), 0);
        while freed < AT_ONCE
            && let Some((key, _)) = self.agenda.take_due(watermark)
        {
            let queues = &mut self.queues[key as usize];
            for (queue, store) in queues.iter_mut().zip(&mut self.stores) {
                while let Some(first) = first_of(queue).filter(|first| first.time + self.design.within < watermark)
                    && let Some(entry) = queue.pop_front()
                {
                    store.remove(first.row);
                    self.entries.remove(entry);
                    freed += 1;
                }
            }
            self.agenda
                .set(key, queues.iter().filter_map(|queue| Some(self.design.expiry(first_of(queue)?.time))).min());
        }
        self.entries.release_keys();
    }
}

#[async_trait]
impl Bolt for Join {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        let Cause::Tuples(side) = call.cause else { return Ok(Step::default()) };
        Ok(self.take(side, call))
    }

    fn keeper(&mut self) -> Option<&mut dyn Keeper> {
        Some(self)
    }
}

impl Keeper for Join {
    fn load(&mut self, keys: &Column, entries: &Batch, _: i64) {
        let keys = self.entries.find_stored_keys(keys);
        self.queues.resize_with(self.entries.key_bound(), Default::default);
        let (own, both) = entries.split_columns(OWN_FIELDS.len());
        let flag = |column: usize, row: u32| {
            if let Value::Bool(flag) = own.columns()[column].get(row as usize) { Some(flag) } else { None }
        };
        let (left, right) = both.split_columns(self.design.layout.sides[LEFT].fields.len());
        for (side, rest) in [(LEFT, left), (RIGHT, right)] {
            let rows: Vec<u32> =
                (0..entries.rows() as u32).filter(|row| flag(1, *row) == Some(side == RIGHT)).collect();
            let tuple = |row: &u32| {
                let time = own.columns()[0].time(*row as usize).unwrap_or_default();
                (keys[*row as usize], Held { time, is_matched: flag(2, *row), ..Held::default() })
            };
            self.hold(side, &rest.gather(&rows), &rows.iter().map(tuple).collect::<Vec<_>>());
        }
        self.entries.release_keys();
    }

    fn save(&mut self) -> Option<Delta> {
        let Self { design, entries, held, stores, .. } = self;
        entries.save(|some| {
            let (mut own, mut rows, mut places) =
                (BatchBuilder::new(&Field::list(&OWN_FIELDS)), [Vec::new(), Vec::new()], Vec::new());
            let mut bytes = 0;
            for Held { time, row, is_right, is_matched } in some.iter().map(|entry| held[*entry as usize]) {
                let side = usize::from(is_right);
                own.push([Value::Time(time), Value::Bool(is_right), is_matched.map_or(Value::Null, Value::Bool)]);
                places.push((side, rows[side].len()));
                rows[side].push(row);
                bytes += stores[side].variable_bytes(row);
                if bytes > STEP_BYTES {
                    break;
                }
            }
            let by_side = [LEFT, RIGHT].map(|side| design.both_sides(side, stores[side].read(&rows[side]), None));
            let order: Vec<u32> = places.iter().map(|(side, place)| (side * rows[LEFT].len() + place) as u32).collect();
            own.finish().beside(Batch::concat(&by_side).gather(&order))
        })
    }

    fn entries(&self) -> usize {
        self.entries.count()
    }

    fn has_due(&mut self, limit: i64, watermark: i64) -> bool {
        self.waiting.has_due(limit) || self.agenda.has_due(freeing_limit(limit, watermark))
    }

    fn close(&mut self, limit: i64, watermark: i64) -> Step {
        if self.waiting.has_due(limit) {
            return Step { streams: vec![self.give_up(limit)], ..Step::default() };
        } else if limit == i64::MAX {
            *self = Self::new(self.design.clone(), self.may_be_late);
            self.entries.replace_all_saved();
        }
        self.free(watermark);
        Step::default()
    }
}
