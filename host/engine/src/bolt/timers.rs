//! When a task's keys are due for their timers and their `ttl`. The times themselves are fields of
//! the keyed state, so they are saved and moved with it, and this is only an index of them.

use gale_spec::{Component, Field, Kind, REPEAT, Timer};

use crate::batch::{Batch, Column, ColumnBuilder, Value};
use crate::component::KeyedChanges;
use crate::sizer::MAX_ROWS;
use crate::state::Table;
use crate::time::{self, Agenda, micros};

/// By when timers are due.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// How far time has really come.
    pub real: i64,
    /// How far it may be taken to have come, since the input is quiet or has ended.
    pub assumed: i64,
}

#[derive(Default)]
struct Queues {
    timers: Agenda,
    /// Those that were set by a timer which fired only by assumption. They wait for real time, or
    /// one that repeats would do so without end.
    repeats: Agenda,
}

impl Queues {
    fn set(&mut self, row: u32, due: Option<i64>, is_repeat: bool) {
        self.timers.set(row, due.filter(|_| !is_repeat));
        self.repeats.set(row, due.filter(|_| is_repeat));
    }
}

/// Where it is noted that a timer is a repeat. On the clock there are none before the very end.
fn repeat_column(timer: &Timer, component: &Component) -> Option<usize> {
    Field::position(&component.description.keyed_state, REPEAT).filter(|_| !timer.is_on_clock)
}

pub(super) struct Timers {
    /// For each of the component's timers.
    queues: Vec<Queues>,
    /// Under `ttl`, when each row is to go.
    expiries: Agenda,
}

impl Timers {
    /// Also starts the `ttl` of the rows that had none.
    pub fn of(table: &mut Table, component: &Component) -> Self {
        let mut all =
            Self { queues: component.timers.iter().map(|_| Queues::default()).collect(), expiries: Agenda::default() };
        for (timer, queues) in component.timers.iter().zip(&mut all.queues) {
            let repeat = repeat_column(timer, component);
            for row in table.live_rows() {
                queues.set(
                    row,
                    table.time(row, timer.state_column),
                    repeat.is_some_and(|field| table.time(row, field).is_some()),
                );
            }
        }
        if let Some(ttl) = component.ttl.map(micros) {
            let field = component.description.keyed_state.len() - 1;
            let undated: Vec<u32> = table.live_rows().filter(|row| table.time(*row, field).is_none()).collect();
            table.set_times(&undated, field, Some(time::now()));
            table.live_rows().for_each(|row| {
                all.expiries.set(row, table.time(row, field).map(|written| written.saturating_add(ttl)))
            });
        }
        all
    }

    /// Takes in a call's changes before the table does, and adds the fields that the bolt does not see. `repeating` is
    /// the timer that made the call, if it fired only by assumption.
    pub fn note(&mut self, changes: &mut KeyedChanges, table: &Table, component: &Component, repeating: Option<usize>) {
        if self.queues.is_empty() && component.ttl.is_none() {
            return;
        }
        let (written, deleted) = (table.fetched_rows(&changes.written), table.fetched_rows(&changes.deleted));
        let mut notes = Vec::new();
        for (index, (timer, queues)) in component.timers.iter().zip(&mut self.queues).enumerate() {
            let is_repeat = repeating.is_some_and(|fired| fired == index || component.timers[fired].is_on_clock);
            let (repeat, mut repeats) = (repeat_column(timer, component), ColumnBuilder::new(Kind::Time));
            for (place, row) in written.iter().enumerate() {
                let due = changes.rows.columns()[timer.state_column].time(place);
                let mut noted = repeat.and_then(|field| table.time(*row, field));
                if due != table.time(*row, timer.state_column) {
                    queues.set(*row, due, is_repeat);
                    noted = due.filter(|_| is_repeat);
                }
                repeats.push(noted.filter(|_| due.is_some()).map_or(Value::Null, Value::Time));
            }
            notes.extend(repeat.map(|_| repeats.finish()));
        }
        if let Some(ttl) = component.ttl.map(micros) {
            let now = time::now();
            written.iter().for_each(|row| self.expiries.set(*row, Some(now + ttl)));
            notes.push(Column::of_times(vec![now; written.len()]));
        }
        if !written.is_empty() {
            changes.rows = std::mem::take(&mut changes.rows).beside(Batch::new(written.len(), notes));
        }
        self.forget(&deleted);
    }

    fn forget(&mut self, rows: &[u32]) {
        let queues = self.queues.iter_mut().flat_map(|queues| [&mut queues.timers, &mut queues.repeats]);
        queues.chain([&mut self.expiries]).for_each(|agenda| rows.iter().for_each(|row| agenda.set(*row, None)));
    }

    /// Up to `most` keys that are due, with their times, which are taken out of the table. Either all
    /// are really due, or none is.
    pub fn take_due(
        &mut self,
        timer: usize,
        Limits { real, assumed }: Limits,
        most: usize,
        table: &mut Table,
        component: &Component,
    ) -> Option<Batch> {
        let Queues { timers, repeats } = &mut self.queues[timer];
        let (agenda, limit) = if repeats.has_due(real.min(assumed)) {
            (repeats, real.min(assumed))
        } else if timers.has_due(real.min(assumed)) {
            (timers, real.min(assumed))
        } else {
            timers.has_due(assumed).then_some((timers, assumed))?
        };
        let (rows, times): (Vec<u32>, Vec<i64>) = std::iter::from_fn(|| agenda.take_due(limit)).take(most).unzip();
        table.set_times(&rows, component.timers[timer].state_column, None);
        Some(table.keys(&rows, &component.key).beside(Batch::new(rows.len(), vec![Column::of_times(times)])))
    }

    pub fn has_expired(&mut self, now: i64) -> bool {
        self.expiries.has_due(now)
    }

    /// Deletes some of the rows that have outlived the `ttl`.
    pub fn expire(&mut self, table: &mut Table) {
        let now = time::now();
        let rows: Vec<u32> =
            std::iter::from_fn(|| self.expiries.take_due(now)).map(|(row, _)| row).take(MAX_ROWS).collect();
        self.forget(&rows);
        table.delete(&rows);
    }

    /// A time on the clock before which nothing is due.
    pub fn soonest_on_clock(&self, component: &Component) -> Option<i64> {
        let on_clock = component.timers.iter().zip(&self.queues).filter(|(timer, _)| timer.is_on_clock);
        on_clock.filter_map(|(_, queues)| queues.timers.soonest()).chain(self.expiries.soonest()).min()
    }
}
