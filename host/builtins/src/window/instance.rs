//! One task of `window`: puts tuples into slices, works out results, and saves and loads its entries.
//!
//! A stored entry is a slice, with its bounds and its aggregates of a fixed size; or one value of a
//! `distinct` or a `collect`, with its time as `$start`, no `$end`, and its order as `$rows`; or a marker.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{
    Batch, BatchBuilder, Bolt, BoltFactory, Call, Cause, Column, ColumnBuilder, DAWN, Delta, Emitted, Fault, Keeper,
    Step, TaskContext, Unfit, Value,
};
use gale_spec::{Field, Kind};

use super::aggregate::Aggregate;
use super::bags::Bags;
use super::folds::{Placed, States, states_of};
use super::merging::Closed;
use super::shape::Shape;
use super::slices::{Place, Slices, Span};
use crate::timed::{Late, STEP_BYTES, Strays};

const RESULTS_AT_ONCE: usize = 4096;
const SPAN_FIELDS: [(&str, Kind); 3] = [("$start", Kind::Time), ("$end", Kind::Time), ("$rows", Kind::Int)];

pub(super) struct Input {
    pub fields: Vec<Field>,
    pub key: Vec<usize>,
}

pub(super) struct Design {
    pub shape: Shape,
    pub late: Option<Late>,
    pub inputs: Vec<Input>,
    pub key: Vec<Field>,
    /// The fields of all the inputs, and so of `late`.
    pub offered: Vec<Field>,
    /// The key, the bounds and the aggregates.
    pub results: Vec<Field>,
    pub aggregates: Vec<Aggregate>,
}

fn stored_parts(aggregate: &Aggregate) -> Vec<(&'static str, Kind)> {
    states_of(aggregate).map_or(vec![("", aggregate.kind())], |states| states.stored())
}

impl Design {
    pub fn stored_fields(&self) -> Vec<Field> {
        let own = |aggregate: &Aggregate| -> Vec<Field> {
            let parts = stored_parts(aggregate).into_iter();
            parts.map(|(ending, kind)| Field::new(aggregate.name.clone() + ending, kind)).collect()
        };
        Field::list(&SPAN_FIELDS).into_iter().chain(self.aggregates.iter().flat_map(own)).collect()
    }
}

pub(super) struct Factory(pub Arc<Design>);

#[async_trait]
impl BoltFactory for Factory {
    async fn open(&self, task: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(Window::new(self.0.clone(), Strays::have_a_place(task, self.0.late))))
    }
}

/// Where an aggregate's state is.
enum Home {
    Fold(Box<dyn States>),
    Bag(usize),
}

pub(super) struct Window {
    design: Arc<Design>,
    may_be_late: bool,
    slices: Slices,
    /// For each aggregate, with the columns that it is stored in.
    homes: Vec<(Home, Range<usize>)>,
    bags: Bags,
    /// The size of the largest tuple so far, which bounds that of a result with no `collect`.
    widest: usize,
}

impl Window {
    pub fn new(design: Arc<Design>, may_be_late: bool) -> Self {
        let (mut bags, mut stored) = (Bags::default(), 0..SPAN_FIELDS.len());
        let home = |aggregate| {
            stored = stored.end..stored.end + stored_parts(aggregate).len();
            (states_of(aggregate).map_or_else(|| Home::Bag(bags.add_sort(aggregate)), Home::Fold), stored.clone())
        };
        let homes = design.aggregates.iter().map(home).collect();
        Self {
            slices: Slices::new(design.shape, &design.key, bags.is_used()),
            design,
            may_be_late,
            homes,
            bags,
            widest: 0,
        }
    }

    pub fn take(&mut self, port: usize, tuples: &Batch, watermark: i64) -> Step {
        let design = self.design.clone();
        let Input { fields, key } = &design.inputs[port];
        let keys = self.slices.entries.find_keys(tuples, key);
        self.slices.grow();
        let (mut strays, mut placed) = (Strays::of(tuples, self.may_be_late), Vec::with_capacity(keys.len()));
        for (row, key) in keys.into_iter().enumerate() {
            let Some(time) = strays.time(row) else { continue };
            match self.slices.place(key, time, watermark) {
                Place::Slice(slice) => placed.push((row as u32, slice, time)),
                Place::Nowhere => {}
                Place::Late => strays.is_late(row, time),
            }
        }
        self.slices.entries.note_changed(&placed.iter().map(|(_, slice, _)| *slice).collect::<Vec<_>>());
        self.add(&placed, tuples, fields);
        let (results, unfit) = self.settle(DAWN);
        let as_late = |rows: &[u32]| tuples.gather(rows).refit(fields, &design.offered);
        Step { unfit, ..strays.into_step(tuples.rows(), results, as_late) }
    }

    fn add(&mut self, placed: &Placed, tuples: &Batch, fields: &[Field]) {
        for (aggregate, (home, _)) in self.design.aggregates.iter().zip(&mut self.homes) {
            // A count of tuples is one of their times, which are not null.
            let column =
                aggregate.field.as_ref().map_or(Some(fields.len()), |field| Field::position(fields, &field.name));
            let Some(values) = column.map(|column| &tuples.columns()[column]) else { continue };
            match home {
                Home::Fold(states) => {
                    states.grow(self.slices.entries.bound());
                    states.add(placed, values);
                }
                Home::Bag(sort) => {
                    for (row, slice, time) in placed {
                        let (value, order) = (values.get(*row as usize), self.bags.next_order);
                        self.bags.add(*sort, *slice, value, *time, order, &mut self.slices.entries);
                    }
                }
            }
        }
        let texts = tuples.columns().iter().filter(|column| column.kind().is_variable());
        let widest = |column: &Column| (0..tuples.rows()).map(|row| column.bytes_at(row)).max().unwrap_or(0);
        self.widest = self.widest.max(texts.map(widest).sum());
    }

    /// Does the work that the slices have asked for. No result's time is before `earliest`.
    fn settle(&mut self, earliest: i64) -> (Emitted, Vec<Unfit>) {
        let (work, entries) = (std::mem::take(&mut self.slices.work), &mut self.slices.entries);
        work.absorbed.iter().for_each(|(into, from)| self.bags.pour(*into, *from, entries));
        for states in folds(&mut self.homes) {
            states.grow(entries.bound());
            states.merge(&work.absorbed);
            states.merge(&work.merges);
        }
        let results = self.results(&work.closed, &work.members, earliest);
        folds(&mut self.homes).for_each(|states| states.clear(&work.freed));
        for slice in work.freed {
            self.bags.clear(slice, &mut self.slices.entries);
            self.slices.entries.remove(slice);
        }
        self.slices.entries.release_keys();
        results
    }

    fn results(&self, closed: &[Closed], members: &[u32], earliest: i64) -> (Emitted, Vec<Unfit>) {
        let fields = &self.design.results[self.design.key.len()..];
        let (mut values, mut keys, mut times, mut unfit) =
            (BatchBuilder::new(fields), Vec::new(), Vec::new(), Vec::new());
        for window in closed {
            match values.try_push(|columns| self.write_result(window, members, columns)) {
                Ok(()) => {
                    keys.push(window.key);
                    times.push(earliest.max(window.end - 1));
                }
                Err(cause) => {
                    let mut partial = BatchBuilder::new(fields);
                    partial.push_with(|columns| _ = self.write_result(window, members, columns));
                    let whole = self.slices.entries.key_values(&[window.key]).beside(partial.finish());
                    unfit.push(Unfit { tuple: whole.to_json(0, Field::names(&self.design.results)), cause });
                }
            }
        }
        (Emitted::timed(self.slices.entries.key_values(&keys).beside(values.finish()), times), unfit)
    }

    /// Writes the bounds and the aggregates. One that has no value is null, and is the error.
    fn write_result(&self, window: &Closed, members: &[u32], columns: &mut [ColumnBuilder]) -> Result<(), String> {
        columns[0].push(Value::Time(window.start));
        columns[1].push(Value::Time(window.end));
        let mut outcome = Ok(());
        for ((aggregate, (home, _)), column) in self.design.aggregates.iter().zip(&self.homes).zip(&mut columns[2..]) {
            let written = match home {
                Home::Fold(states) => states.result(window.total).map(|value| column.push(value)),
                Home::Bag(sort) => self.bags.result(*sort, &members[window.members.clone()], column),
            };
            if let Err(cause) = written {
                column.push(Value::Null);
                outcome = outcome.and(Err(format!("`{aggregate}` {cause}")));
            }
        }
        outcome
    }
}

fn folds(homes: &mut [(Home, Range<usize>)]) -> impl Iterator<Item = &mut Box<dyn States>> {
    homes.iter_mut().filter_map(|(home, _)| if let Home::Fold(states) = home { Some(states) } else { None })
}

#[async_trait]
impl Bolt for Window {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        let Cause::Tuples(port) = call.cause else { return Ok(Step::default()) };
        Ok(self.take(port, call.input, call.watermark))
    }

    fn keeper(&mut self) -> Option<&mut dyn Keeper> {
        Some(self)
    }
}

impl Keeper for Window {
    fn load(&mut self, keys: &Column, entries: &Batch, watermark: i64) {
        let (keys, columns) = (self.slices.entries.find_stored_keys(keys), entries.columns());
        self.slices.grow();
        self.widest = self.widest.max((0..entries.rows()).map(|row| entries.bytes_at(row)).max().unwrap_or(0));
        for (row, key) in keys.into_iter().enumerate() {
            let (Some(start), Value::Int(rows)) = (columns[0].time(row), columns[2].get(row)) else { continue };
            let end = columns[1].time(row);
            let span = end.map_or(Span { start, end: start + 1, rows: 0 }, |end| Span { start, end, rows });
            let Some(slice) = self.slices.restore(key, span, watermark) else { continue };
            self.slices.entries.note_changed(&[slice]);
            for (home, stored) in &mut self.homes {
                match home {
                    Home::Fold(states) => {
                        states.grow(self.slices.entries.bound());
                        states.load(slice, &columns[stored.clone()], row);
                    }
                    Home::Bag(sort) => {
                        self.bags.add(
                            *sort,
                            slice,
                            columns[stored.start].get(row),
                            start,
                            rows,
                            &mut self.slices.entries,
                        );
                    }
                }
            }
        }
        self.settle(DAWN);
    }

    fn save(&mut self) -> Option<Delta> {
        let (fields, Self { slices, homes, bags, .. }) = (self.design.stored_fields(), self);
        slices.save(|entries, spans| {
            let mut rows = BatchBuilder::new(&fields);
            for entry in entries {
                rows.push_with(|columns| write_entry(*entry, spans, homes, bags, columns));
                if rows.variable_bytes() > STEP_BYTES {
                    break;
                }
            }
            rows.finish()
        })
    }

    fn entries(&self) -> usize {
        self.slices.entries.count()
    }

    fn has_due(&mut self, limit: i64, watermark: i64) -> bool {
        self.slices.has_due(limit, watermark)
    }

    fn close(&mut self, limit: i64, watermark: i64) -> Step {
        let mut bytes = 0;
        while self.slices.work.closed.len() < RESULTS_AT_ONCE
            && bytes < STEP_BYTES
            && let Some(window) = self.slices.close_one(limit, watermark)
        {
            let members = window.members.clone();
            bytes += self.widest + self.bags.bytes(&self.slices.work.members[members]);
        }
        self.slices.unmark(limit, watermark);
        // A count window that the end cuts short may be far behind the watermark.
        let is_count = matches!(self.design.shape, Shape::Count(_));
        let (results, unfit) = self.settle(if is_count { watermark } else { DAWN });
        Step { streams: vec![results], unfit, ..Step::default() }
    }
}

fn write_entry(entry: u32, spans: &[Span], homes: &[(Home, Range<usize>)], bags: &Bags, columns: &mut [ColumnBuilder]) {
    let item = bags.item(entry);
    let bounds = match item {
        Some(item) => [Value::Time(item.time), Value::Null, Value::Int(item.order)],
        None => {
            let Span { start, end, rows } = spans[entry as usize];
            [Value::Time(start), Value::Time(end), Value::Int(rows)]
        }
    };
    columns.iter_mut().zip(bounds).for_each(|(column, value)| column.push(value));
    for (home, stored) in homes {
        match (home, item, &mut columns[stored.clone()]) {
            (Home::Fold(states), None, own) => states.save(entry, own),
            (Home::Bag(sort), Some(item), [own]) if item.sort as usize == *sort => own.push(bags.value(item)),
            (_, _, own) => own.iter_mut().for_each(|column| column.push(Value::Null)),
        }
    }
}
