//! A piece of work for one task, which may take several calls.

use gale_spec::{Component, Field, Grouping};

use crate::batch::Batch;
use crate::component::Cause;
use crate::failure::Subject;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    /// Tuples of the input with this index.
    Input(usize),
    /// Keys for which the timer with this index is due, if only since the input is quiet or has ended, and
    /// how far time is taken to have come.
    Timer {
        timer: usize,
        is_assumed: bool,
        watermark: i64,
    },
    Tick,
    End,
    /// The keeper has something that is due by this time.
    Close(i64),
    /// Some keys have outlived the `ttl`.
    Expire,
}

/// How a job's rows reach the bolt.
pub(super) struct Wiring<'a> {
    pub cause: Cause,
    /// Those of the rows.
    pub fields: &'a [Field],
    /// The indexes of those that the port reads, and of the key's if it gets keyed state.
    pub columns: &'a [usize],
    pub key: Option<&'a [usize]>,
    pub sets_time: bool,
}

pub(super) struct Job {
    pub slot: usize,
    pub duty: Duty,
    /// The rows still to do. Any other duty counts as one row with no fields.
    pub rest: Batch,
    /// A crash happened within this many of the next rows, so calls are halved until it is found.
    pub suspects: usize,
    /// The crash was a timeout, and halving would wait it out each time.
    pub goes_one_by_one: bool,
    /// How often the next row has failed.
    pub failures: u32,
}

impl Job {
    pub fn of_rows(slot: usize, duty: Duty, rows: Batch) -> Self {
        Self { slot, duty, rest: rows, suspects: 0, goes_one_by_one: false, failures: 0 }
    }

    pub fn without_rows(slot: usize, duty: Duty) -> Self {
        Self::of_rows(slot, duty, Batch::new(1, Vec::new()))
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.duty, Duty::Input(_) | Duty::Timer { .. })
    }

    pub fn is_done(&self) -> bool {
        self.rest.rows() == 0
    }

    /// The rows for the next call. Calls are of even size, so that none gets a small remainder.
    pub fn next_rows(&self, limit: usize) -> usize {
        match self.suspects {
            0 => self.rest.rows().div_ceil(self.rest.rows().div_ceil(limit + limit / 2)),
            _ if self.goes_one_by_one => 1,
            suspects => suspects.div_ceil(2),
        }
    }

    pub fn advance(&mut self, rows: usize) {
        if rows > 0 {
            self.rest = self.rest.slice(rows, self.rest.rows() - rows);
            self.suspects = self.suspects.saturating_sub(rows);
            self.failures = 0;
        }
    }

    pub fn wiring<'a>(&self, component: &'a Component) -> Wiring<'a> {
        let description = &component.description;
        match self.duty {
            Duty::Input(input) => {
                let input = &component.inputs[input];
                let gets_state = description.ports[input.port].keyed && !description.has_entries();
                Wiring {
                    cause: Cause::Tuples(input.port),
                    fields: &input.fields,
                    columns: &input.columns,
                    key: if let (true, Grouping::Fields(key)) = (gets_state, &input.grouping) {
                        Some(key)
                    } else {
                        None
                    },
                    sets_time: input.sets_time,
                }
            }
            Duty::Timer { timer, .. } => {
                let timer = &component.timers[timer];
                Wiring {
                    cause: Cause::Tuples(timer.port),
                    fields: &timer.fields,
                    columns: &timer.columns,
                    key: Some(&timer.key),
                    sets_time: !timer.is_on_clock,
                }
            }
            duty => {
                let cause = if duty == Duty::End { Cause::End } else { Cause::Tick };
                Wiring { cause, fields: &[], columns: &[], key: None, sets_time: false }
            }
        }
    }

    /// One of the rows, as a failure shows it.
    pub fn subject(&self, row: usize, fields: &[Field]) -> Subject {
        let shown: Vec<usize> = (0..fields.len()).filter(|column| !fields[*column].is_stamp()).collect();
        let json = self.rest.project(&shown).to_json(row, shown.iter().map(|column| fields[*column].name.as_str()));
        match self.duty {
            Duty::Input(_) => Subject::Tuple(json),
            Duty::Timer { .. } => Subject::Timer(json),
            _ => Subject::Tick,
        }
    }
}
