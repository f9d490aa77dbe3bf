//! What `window` and `join` share: their ports, and what becomes of tuples with no time or too late a one.

use std::time::Duration;

use gale_engine::{Batch, Column, Emitted, RowFailure, Step, TaskContext, Value, micros};
use gale_spec::{Field, Grouping, Incoming, Kind, LATE, Node, Port, Problems, Stream, TIME};
use serde::Deserialize;

/// The index of `late`, after the default stream.
const LATE_STREAM: usize = 1;
/// Ten thousand years from 1970. Sums of such times and the spec's durations do not overflow.
const FURTHEST: i64 = 10_000 * 366 * 86_400 * 1_000_000;
/// A step that closes windows or saves entries ends once it has about so many bytes.
pub(crate) const STEP_BYTES: usize = 1 << 20;

/// The setting `late`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Late {
    Drop,
}

/// The setting `key`, in the unit of time.
pub(crate) fn duration(duration: Duration, key: &str, with: &Node, problems: &mut Problems) -> i64 {
    if !duration.subsec_nanos().is_multiple_of(1000) {
        problems.add(with.span_of(key), format!("`{key}` must be a whole number of microseconds"));
    }
    // One that is refused is rounded up, so that nothing divides by zero meanwhile.
    micros(duration + Duration::from_nanos(999))
}

/// An input's key, if it has the grouping for one.
pub(crate) fn key_columns(
    bolt: &str,
    input: &Incoming<'_>,
    or_else: &str,
    problems: &mut Problems,
) -> Option<Vec<usize>> {
    if let Grouping::Fields(key) = input.grouping? {
        return Some(key.clone());
    }
    let example = format!("`{}: {{fields: [FIELD]}}`", input.name);
    problems
        .add(input.span, format!("`{bolt}` goes by key, so it needs a `fields` grouping, such as {example}{or_else}"));
    None
}

/// For `entry_terms`: entries mean nothing under another key.
pub(crate) fn key_term(key: &[Field]) -> (String, String) {
    ("$key".to_owned(), format!("fields: [{}]", Field::names(key).collect::<Vec<_>>().join(", ")))
}

/// What is closed while the input is only quiet is remembered, so that just the tuples which belong with it
/// are late. It is freed once the watermark has passed it, or the input has ended.
pub(crate) fn freeing_limit(limit: i64, watermark: i64) -> i64 {
    if limit == i64::MAX { limit } else { watermark }
}

/// A port for all of an input's fields, and then its time.
pub(crate) fn port(input: &Incoming<'_>, keyed: bool) -> Port {
    let fields = [input.fields, &[Field::new(TIME, Kind::Time)]].concat();
    Port { name: input.name.to_owned(), fields, keyed, ..Port::default() }
}

pub(crate) fn streams(results: Vec<Field>, late: Vec<Field>) -> Vec<Stream> {
    vec![Stream::default_with(results), Stream { name: LATE.to_owned(), fields: late, direct: false }]
}

/// What a field of an input is called where its own name is taken.
pub(crate) fn qualified(input: &Incoming<'_>, field: &Field) -> Field {
    Field::new(format!("{}_{}", input.name.replace('.', "_"), field.name), field.kind)
}

/// The tuples of one call that are set aside.
pub(crate) struct Strays<'a> {
    times: &'a Column,
    may_be_late: bool,
    late: Vec<u32>,
    failures: Vec<RowFailure>,
}

impl<'a> Strays<'a> {
    /// Whether a task has somewhere to put late tuples. If not, they fail.
    pub fn have_a_place(task: &TaskContext, late: Option<Late>) -> bool {
        late.is_some() || task.is_read[LATE_STREAM]
    }

    /// For the input of a [`port`].
    pub fn of(input: &'a Batch, may_be_late: bool) -> Self {
        let times = input.columns().last().expect("a port ends with the time");
        Self { times, may_be_late, late: Vec::new(), failures: Vec::new() }
    }

    /// A row's time, unless it fails for want of one.
    #[inline]
    pub fn time(&mut self, row: usize) -> Option<i64> {
        match self.times.time(row) {
            Some(time) if (-FURTHEST..FURTHEST).contains(&time) => return Some(time),
            Some(_) => self.fail(row, "its time is more than 10,000 years from 1970".to_owned()),
            None => self.fail(row, "it has no time, since the field that `time` names was null".to_owned()),
        }
        None
    }

    pub fn fail(&mut self, row: usize, cause: String) {
        self.failures.push(RowFailure { row, cause, unavailable: false });
    }

    pub fn is_late(&mut self, row: usize, time: i64) {
        if self.may_be_late {
            return self.late.push(row as u32);
        }
        let advice =
            format!("read the stream `{LATE}` or give `{LATE}: drop`; for fewer such, give a longer `lag` or `idle`");
        self.fail(row, format!("its time, {}, is too late ({advice})", Value::Time(time).to_text()));
    }

    /// `as_late` gives some of the input's rows with the fields of `late`.
    pub fn into_step(self, consumed: usize, results: Emitted, as_late: impl FnOnce(&[u32]) -> Batch) -> Step {
        // With the times of their causes, they would be late wherever they went.
        let late = (!self.late.is_empty()).then(|| Emitted { tuples: as_late(&self.late), ..Emitted::default() });
        Step { consumed, streams: vec![results, late.unwrap_or_default()], failures: self.failures, ..Step::default() }
    }
}
