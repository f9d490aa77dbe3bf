//! Gives emitted tuples what they have of their causes: kept fields, a time and a split.
//!
//! A bolt that parses the time sees only some tuples of each split, mixed with others. So it makes no
//! watermark, but tells each split's reader the latest time that it has found there.

use std::sync::Arc;

use gale_spec::{Component, ComponentId, Field, Kind, Plan, SPLIT, TIME};
use xxhash_rust::xxh3::xxh3_64;

use super::{DAWN, latest, now};
use crate::batch::{Batch, Column, Value};
use crate::component::Emitted;
use crate::mailbox::{Address, Message};
use crate::outbox::Outgoing;

const NAME_BITS: u32 = 43;

/// The place of a split's reader among the executors of all spouts, then a hash of its name.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub(crate) struct SplitId(i64);

impl SplitId {
    pub fn new(plan: &Plan, spout: ComponentId, executor: usize, name: &str) -> Self {
        let reader = plan.components[..spout.0].iter().map(|earlier| earlier.executors).sum::<usize>() + executor;
        Self((reader as i64) << NAME_BITS | (xxh3_64(name.as_bytes()) >> (64 - NAME_BITS)).cast_signed())
    }
}

/// What made a call emit.
pub(crate) struct Causes<'a> {
    /// The call's input, if it had any.
    pub fields: &'a [Field],
    pub rows: &'a Batch,
    /// Whether their times are passed on.
    pub sets_time: bool,
    /// For a spout, what it read.
    pub split: Option<SplitId>,
}

impl Causes<'_> {
    /// What each of the tuples has of a field of its cause.
    fn inherited(&self, name: &str, emitted: &Emitted) -> Option<Column> {
        let column = &self.rows.columns()[Field::position(self.fields, name)?];
        (!emitted.causes.is_empty()).then(|| column.pick(&emitted.causes))
    }
}

pub(crate) struct Stamper {
    /// The latest time that the executor has itself given a tuple, from a `time` field or a window's end.
    pub latest: i64,
    /// The latest that is known to have been anywhere on the way here, on the time of what it emits.
    pub latest_before: i64,
    /// The executors of all spouts.
    pub readers: Arc<[Address]>,
}

impl Stamper {
    pub fn new() -> Self {
        Self { latest: DAWN, latest_before: DAWN, readers: Arc::new([]) }
    }

    /// The tuples as they are to be sent, and the latest value of the `time` field among them.
    pub fn stamp(
        &mut self,
        (plan, id): (&Plan, ComponentId),
        (slot, stream): (usize, usize),
        emitted: Emitted,
        causes: &Causes<'_>,
    ) -> (Outgoing, i64) {
        let (component, rows) = (&plan[id], emitted.tuples.rows());
        let has = |name| Field::position(&component.streams[stream].fields, name).is_some();
        let own = own_times(component, stream, &emitted, causes);
        let own_latest = own.as_ref().map_or(DAWN, latest);
        let given = emitted.times.clone().filter(|_| component.time.is_none());
        self.latest = self.latest.max(own_latest).max(given.as_ref().map_or(DAWN, latest));

        let watermark = plan.watermark_for(id);
        let splits = (has(SPLIT) || watermark.is_some()).then(|| match causes.split {
            Some(SplitId(split)) => Column::filled(Kind::Int, split, rows),
            None => causes.inherited(SPLIT, &emitted).unwrap_or_else(|| Column::null(Kind::Int, rows)),
        });
        if let (Some(watermark), Some(splits), Some(times)) = (watermark, &splits, &own) {
            self.report(watermark, splits, times);
        }
        let times = has(TIME).then(|| {
            let inherits = causes.sets_time && component.time.is_none();
            let inherited = || if inherits { causes.inherited(TIME, &emitted) } else { None };
            own.or(given)
                .or_else(inherited)
                .unwrap_or_else(|| Column::filled(Kind::Time, self.present(component), rows))
        });
        let stamps = Batch::new(rows, splits.filter(|_| has(SPLIT)).into_iter().chain(times).collect());
        let kept = causes.rows.refit(causes.fields, component.kept_fields(stream));
        (Outgoing { slot, stream, emitted, kept, stamps }, own_latest)
    }

    /// The time for a tuple that has none of its own. No watermark that has been sent is past it.
    fn present(&self, component: &Component) -> i64 {
        let latest = self.latest.max(self.latest_before);
        let is_event_time = component.time.is_some() || !component.time_basis.is_empty();
        if is_event_time && latest != DAWN { latest } else { latest.max(now()) }
    }

    fn report(&self, watermark: usize, splits: &Column, times: &Column) {
        let mut found: Vec<(i64, i64)> = Vec::new();
        for row in 0..splits.len() {
            let (Value::Int(split), Some(time)) = (splits.get(row), times.time(row)) else { continue };
            match found.last_mut() {
                Some((last, latest)) if *last == split => *latest = time.max(*latest),
                _ => found.push((split, time)),
            }
        }
        for (split, time) in found {
            // Staged tuples may be of a run that had more readers.
            if let Some(reader) = self.readers.get((split >> NAME_BITS) as usize) {
                reader.send(Message::Parsed { watermark, split: SplitId(split), time });
            }
        }
    }
}

/// The values of the `time` field, if the stream has it.
fn own_times(component: &Component, stream: usize, emitted: &Emitted, causes: &Causes<'_>) -> Option<Column> {
    let name = &component.time.as_ref()?.field;
    let place = Field::position(&component.streams[stream].fields, name)?;
    emitted.tuples.columns().get(place).cloned().or_else(|| causes.inherited(name, emitted))
}
