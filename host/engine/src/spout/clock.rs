//! Makes a spout's watermarks, from the latest time in each of its splits and from which are quiet.
//! It does no I/O: times are those of the host's clock, in microseconds.

use gale_spec::{ComponentId, OWN_WATERMARK, Plan};

use crate::component::Progress;
use crate::time::{DAWN, Watermark, Watermarks, micros};

/// How one of the plan's watermarks is made.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Unwanted,
    /// A tuple's time is when it is emitted.
    Clock,
    Event {
        lag: i64,
        idle: i64,
    },
}

/// What is known of time in one split, or in all that an executor has had.
#[derive(Clone)]
pub(super) struct Track {
    /// For each of the plan's watermarks.
    latest: Vec<i64>,
    /// When it last had anything, and when it was last asked and had nothing.
    heard_at: i64,
    asked_at: i64,
}

impl Track {
    pub fn note_time(&mut self, watermark: usize, time: i64) {
        self.latest[watermark] = self.latest[watermark].max(time);
    }

    /// Only a read that finds nothing shows a quiet, so none comes of backpressure or a pause.
    pub fn note_read(&mut self, now: i64, progress: Progress, had_any: bool) {
        if had_any || progress == Progress::More {
            self.heard_at = now;
        } else if matches!(progress, Progress::CaughtUp | Progress::Listening) {
            self.asked_at = now;
        }
    }

    /// It may have something by now.
    pub fn doubt(&mut self) {
        self.asked_at = self.heard_at;
    }

    /// When it is quiet, time goes on with the clock: from the clock's own time, or from the latest if that is ahead.
    fn watermark(&self, index: usize, idle: i64) -> Watermark {
        let (time, quiet_for) = (self.latest[index], self.asked_at - self.heard_at);
        let until = self.asked_at.max(time.saturating_add(quiet_for)).min(i64::MAX - 2);
        Watermark { time, quiet_until: (quiet_for >= idle).then_some(until) }
    }
}

pub(super) struct Clock {
    rules: Vec<Rule>,
    /// Over all its splits, past ones too.
    pub whole: Track,
    has_heard: bool,
    /// It never goes back, though the host's clock may.
    now: i64,
}

impl Clock {
    pub fn new(plan: &Plan, spout: ComponentId) -> Self {
        let rule = |index: usize| {
            let owner = if index == OWN_WATERMARK { spout } else { plan.parsers[index - 1] };
            match &plan[owner].time {
                _ if !plan[spout].watermarks.contains(&index) => Rule::Unwanted,
                Some(time) => Rule::Event { lag: micros(time.lag.0), idle: micros(time.idle.0) },
                None => Rule::Clock,
            }
        };
        Self::of((0..plan.watermarks()).map(rule).collect())
    }

    fn of(rules: Vec<Rule>) -> Self {
        let whole = Track { latest: vec![DAWN; rules.len()], heard_at: 0, asked_at: 0 };
        Self { rules, whole, has_heard: false, now: 0 }
    }

    pub fn is_wanted(&self) -> bool {
        self.rules.iter().any(|rule| *rule != Rule::Unwanted)
    }

    pub fn advance(&mut self, now: i64) -> i64 {
        self.now = self.now.max(now);
        self.now
    }

    pub fn new_track(&self) -> Track {
        Track { latest: vec![DAWN; self.rules.len()], heard_at: self.now, asked_at: self.now }
    }

    /// A split has had something, or has ended.
    pub fn note_heard(&mut self) {
        (self.whole.heard_at, self.has_heard) = (self.now, true);
    }

    /// How far a split has come in event time, if the spout goes by any.
    pub fn place_of(&self, track: &Track) -> Option<i64> {
        self.rules.iter().position(|rule| matches!(rule, Rule::Event { .. })).map(|index| track.latest[index])
    }

    /// `splits` is `None` while there are more to come of those that there were at the start.
    pub fn watermarks<'a>(
        &self,
        splits: Option<impl Iterator<Item = &'a Track> + Clone>,
        is_endless: bool,
    ) -> Watermarks {
        let has_ended = !is_endless && splits.clone().is_some_and(|mut splits| splits.next().is_none());
        let watermark = |(index, rule): (usize, &Rule)| match (*rule, splits.clone()) {
            (Rule::Unwanted, _) => Watermark::ENDED,
            (Rule::Clock, _) if has_ended => Watermark { time: self.now, ..Watermark::ENDED },
            (Rule::Clock, _) => Watermark::at(self.now),
            (Rule::Event { .. }, None) => Watermark::UNKNOWN,
            (Rule::Event { lag, idle }, Some(splits)) => {
                let past = Watermark { time: self.whole.latest[index], ..Watermark::ENDED };
                // Between two splits, as when a file is rotated, the source is no more quiet than within one.
                let between = Track { asked_at: self.now, ..self.whole.clone() };
                let without_splits =
                    if has_ended { past } else { between.watermark(index, if self.has_heard { idle } else { 0 }) };
                let of_splits = splits.map(|split| split.watermark(index, idle)).reduce(Watermark::join);
                of_splits.unwrap_or(without_splits).join(past).behind_by(lag)
            }
        };
        self.rules.iter().enumerate().map(watermark).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_holds_time_back_until_it_has_been_asked_in_vain_for_long_enough() {
        let mut clock = Clock::of(vec![Rule::Event { lag: 5, idle: 100 }]);
        clock.advance(1000);
        let mut splits = [clock.new_track(), clock.new_track()];
        let watermark = |clock: &Clock, splits: &[Track]| clock.watermarks(Some(splits.iter()), false)[0];
        splits[0].note_time(0, 50);
        clock.whole.note_time(0, 50);
        assert_eq!(watermark(&clock, &splits), Watermark::UNKNOWN);
        splits[1].note_time(0, 20);

        clock.advance(9000);
        splits[1].note_read(9000, Progress::Waiting, false);
        assert_eq!(watermark(&clock, &splits), Watermark::at(15));
        splits[1].note_read(9000, Progress::CaughtUp, false);
        assert_eq!(watermark(&clock, &splits), Watermark::at(45));
        splits[0].note_read(9010, Progress::Listening, false);
        assert_eq!(watermark(&clock, &splits), Watermark { time: 45, quiet_until: Some(8995) });
        splits[1].doubt();
        assert_eq!(watermark(&clock, &splits), Watermark::at(15));
        assert_eq!(watermark(&clock, &[]), Watermark { time: 45, ..Watermark::ENDED });
    }
}
