//! The time of tuples, in microseconds since 1970, and how far it has come.

mod agenda;
mod stamps;
mod watermark;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use agenda::Agenda;
pub(crate) use stamps::{Causes, SplitId, Stamper};
pub(crate) use watermark::{FURTHEST_QUIET, Watermark, Watermarks};

use crate::batch::{Column, Values};

/// Before any time. It stands for one that is not known yet.
pub const DAWN: i64 = i64::MIN;

/// The time on this host's clock.
pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, micros)
}

/// A duration of the spec, in the unit of time.
pub fn micros(duration: Duration) -> i64 {
    duration.as_micros() as i64
}

/// The latest of a column of times.
pub(crate) fn latest(times: &Column) -> i64 {
    match (times.values(), times.nulls()) {
        (Values::Fixed(words), None) => words.iter().fold(DAWN, |latest, word| latest.max(word.cast_signed())),
        _ => (0..times.len()).filter_map(|row| times.time(row)).max().unwrap_or(DAWN),
    }
}
