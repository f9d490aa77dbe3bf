//! How an executor follows time: its tasks do what has become due, and then the watermarks go on.

use std::time::{Duration, Instant};

use gale_spec::OWN_WATERMARK;

use super::{BoltExecutor, Phase};
use crate::lock::locked;
use crate::time::{self, DAWN, Watermark, Watermarks, micros};

/// The clock may be set meanwhile, so a wait for it is no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

impl BoltExecutor {
    /// Those of all that is still in the inbox.
    pub(super) fn arrived_watermarks(&self) -> Watermarks {
        let inputs = &self.base.component().inputs;
        let arrived = |index| self.inbox.watermark(index, |input| inputs[input].watermarks.contains(&index));
        (0..self.base.plan.watermarks()).map(arrived).collect()
    }

    /// Between jobs, queues what is due, or else passes the watermarks on.
    pub(super) fn follow_time(&mut self) {
        if !self.jobs.is_empty() || self.base.outbox.has_unsent() {
            return;
        }
        let is_timed = self.base.component().inputs.iter().any(|input| !input.watermarks.is_empty());
        if is_timed {
            let arrived = self.arrived_watermarks();
            self.watermarks = match &mut self.stage {
                Some(stage) => stage.watermarks(&self.watermarks, arrived),
                None => arrived,
            };
            self.base.stamper.latest_before = self.watermark_of_output().latest;
            *locked(&self.base.counters.watermark) = Some(self.watermark()).filter(|time| *time != DAWN);
        }
        if self.phase != Phase::Done {
            if is_timed {
                self.queue_due_by_time();
            }
            self.queue_due_by_clock();
        }
        if is_timed && self.jobs.is_empty() {
            self.base.outbox.send_watermarks(self.watermarks_for_readers());
        }
    }

    pub(super) fn watermark(&self) -> i64 {
        self.watermarks[OWN_WATERMARK].time
    }

    fn queue_due_by_time(&mut self) {
        let (input, quiet_for) = (self.watermarks[OWN_WATERMARK], micros(self.last_tuples.elapsed()));
        let tasks = self.tasks.iter_mut().enumerate();
        self.jobs.extend(tasks.filter_map(|(slot, task)| task.due_by_time(slot, input, quiet_for, &self.base)));
    }

    fn queue_due_by_clock(&mut self) {
        let component = self.base.component();
        if !self.jobs.is_empty() || (component.timers.is_empty() && component.ttl.is_none()) {
            return;
        }
        let (now, is_end) = (time::now(), self.phase == Phase::Closing);
        // Timers on the clock may be due all the time, so they take turns with tuples and barriers.
        let has_turn = is_end || !self.clock_had_turn || (!self.has_tuples() && self.inbox.aligned().is_none());
        let tasks = self.tasks.iter_mut().enumerate().filter(|_| has_turn);
        self.jobs.extend(tasks.filter_map(|(slot, task)| task.due_by_clock(slot, now, is_end, &self.base)));
        self.clock_had_turn |= !self.jobs.is_empty();
        let tasks = self.tasks.iter_mut().enumerate();
        self.jobs.extend(tasks.filter_map(|(slot, task)| task.expired(slot, now)));
    }

    /// When something may be due by the clock.
    pub(super) fn clock_deadline(&self) -> Option<Instant> {
        let component = self.base.component();
        let tasks = self.tasks.iter().filter(|_| self.phase != Phase::Done);
        let soonest = tasks.filter_map(|task| task.soonest_on_clock(component)).min()?;
        let wait = Duration::from_micros(soonest.saturating_sub(time::now()).max(0).cast_unsigned());
        Some(Instant::now() + wait.min(LONGEST_WAIT))
    }

    /// On the time of what it emits.
    fn watermark_of_output(&self) -> Watermark {
        let input = self.watermarks[OWN_WATERMARK];
        let watermark = match (self.base.plan.watermark_for(self.base.id), &self.base.component().time) {
            (Some(made_by_spouts), _) => self.watermarks[made_by_spouts],
            (None, Some(time)) => input.behind_by(micros(time.lag.0)),
            (None, None) => input,
        };
        Watermark { latest: watermark.latest.max(self.base.stamper.latest), ..watermark }
    }

    fn watermarks_for_readers(&self) -> Watermarks {
        let (component, own, mut watermarks) =
            (self.base.component(), self.watermark_of_output(), self.watermarks.clone());
        let may_emit = component.description.ticks || component.timers.iter().any(|timer| timer.is_on_clock);
        watermarks[OWN_WATERMARK] = if may_emit && self.phase != Phase::Done { own.lingering() } else { own };
        watermarks
    }
}
