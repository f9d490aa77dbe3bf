//! The jobs that a task has as time passes.

use gale_spec::Component;

use super::BoltTask;
use crate::bolt::job::{Duty, Job};
use crate::bolt::timers::Limits;
use crate::executor::Executor;
use crate::time::{self, Watermark};

impl BoltTask {
    /// A job for what is due by the tuples' time, when the last tuple came `quiet_for` ago.
    pub(in crate::bolt) fn due_by_time(
        &mut self,
        slot: usize,
        input: Watermark,
        quiet_for: i64,
        executor: &Executor,
    ) -> Option<Job> {
        let watermark = self.times.watermark.max(input.time);
        let assumed = watermark.max(input.assumed());
        if let Some(keeper) = self.keeper() {
            return keeper.has_due(assumed, watermark).then(|| Job::without_rows(slot, Duty::Close(assumed)));
        }
        let real = watermark.max(input.latest.saturating_add(if input.has_ended() { 0 } else { quiet_for }));
        self.due_timers(slot, false, Limits { real, assumed }, executor)
    }

    /// A job for the timers on the clock that are due, as all are at the end.
    pub(in crate::bolt) fn due_by_clock(
        &mut self,
        slot: usize,
        now: i64,
        is_end: bool,
        executor: &Executor,
    ) -> Option<Job> {
        let limits =
            if is_end { Limits { real: time::DAWN, assumed: i64::MAX } } else { Limits { real: now, assumed: now } };
        self.due_timers(slot, true, limits, executor)
    }

    fn due_timers(&mut self, slot: usize, on_clock: bool, limits: Limits, executor: &Executor) -> Option<Job> {
        let component = executor.component();
        let timer = component.timers.iter().position(|timer| timer.is_on_clock == on_clock)?;
        let rows = self.timers.take_due(timer, limits, executor.sizer.rows(), &mut self.table, component)?;
        let is_assumed = rows.columns().last().and_then(|times| times.time(0)) > Some(limits.real);
        let watermark = if on_clock {
            time::DAWN
        } else if is_assumed {
            limits.assumed
        } else {
            limits.real.min(limits.assumed)
        };
        Some(Job::of_rows(slot, Duty::Timer { timer, is_assumed, watermark }, rows))
    }

    pub(in crate::bolt) fn expired(&mut self, slot: usize, now: i64) -> Option<Job> {
        self.timers.has_expired(now).then(|| Job::without_rows(slot, Duty::Expire))
    }

    pub(in crate::bolt) fn soonest_on_clock(&self, component: &Component) -> Option<i64> {
        self.timers.soonest_on_clock(component)
    }
}
