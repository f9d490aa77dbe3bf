//! What `window` and `join` share: their ports, and what becomes of tuples with no time or too late a one.

use gale_engine::{Batch, Column, Emitted, RowFailure, Step, TaskContext, Value, micros};
use gale_spec::{Field, Incoming, Kind, LATE, Node, Period, Port, Problems, Stream, TIME};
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
pub(crate) fn duration(Period(duration): Period, key: &str, with: &Node, problems: &mut Problems) -> i64 {
    if duration.subsec_nanos() % 1000 != 0 {
        problems.add(with.span_of(key), format!("`{key}` must be a whole number of microseconds"));
    }
    micros(duration).max(1)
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

    pub fn is_late(&mut self, row: usize, time: i64, watermark: i64) {
        if self.may_be_late {
            return self.late.push(row as u32);
        }
        let [time, watermark] = [time, watermark].map(|time| Value::Time(time).to_text());
        let advice = format!("give a longer `lag`, read the stream `{LATE}`, or give `{LATE}: drop`");
        self.fail(row, format!("it is late: its time is {time}, and the watermark was {watermark} ({advice})"));
    }

    /// `as_late` gives some of the input's rows with the fields of `late`.
    pub fn into_step(self, consumed: usize, results: Emitted, as_late: impl FnOnce(&[u32]) -> Batch) -> Step {
        let late = (!self.late.is_empty()).then(|| Emitted::caused(as_late(&self.late), self.late));
        Step { consumed, streams: vec![results, late.unwrap_or_default()], failures: self.failures, ..Step::default() }
    }
}
