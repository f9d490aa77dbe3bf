//! Makes a spout's watermarks, from the latest time in each of its splits and from which are quiet.
//! It does no I/O: times are those of the host's clock, in microseconds.

use std::collections::BTreeMap;

use gale_spec::{ComponentId, OWN_WATERMARK, Plan};

use crate::component::Progress;
use crate::time::{DAWN, FURTHEST_QUIET, Watermark, Watermarks, micros};

/// Sources that were quiet together often wake together. So one that wakes holds time back until the
/// others have been asked too.
const WAKING: i64 = 250_000;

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
    /// The shortest `idle` that applies.
    idle: i64,
    /// Until when it is waking, and its `latest` from before.
    waking: Option<(i64, Vec<i64>)>,
}

impl Track {
    pub fn note_time(&mut self, watermark: usize, time: i64) {
        self.latest[watermark] = self.latest[watermark].max(time);
    }

    /// Only a read that finds nothing shows a quiet, so none comes of backpressure or a pause.
    pub fn note_read(&mut self, now: i64, progress: Progress, had_any: bool) {
        if had_any || progress == Progress::More {
            if self.asked_at - self.heard_at >= self.idle {
                self.waking = Some((now + WAKING, self.latest.clone()));
            }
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
    fn watermark(&self, index: usize, idle: i64, now: i64) -> Watermark {
        let (latest, quiet_for) = (self.latest[index], self.asked_at - self.heard_at);
        if let Some((_, before)) = self.waking.as_ref().filter(|(until, _)| now < *until) {
            return Watermark { latest, ..Watermark::at(before[index]) };
        }
        let until = self.asked_at.max(latest.saturating_add(quiet_for)).min(FURTHEST_QUIET);
        Watermark { quiet_until: (quiet_for >= idle).then_some(until), ..Watermark::at(latest) }
    }
}

pub(super) struct Clock {
    rules: Vec<Rule>,
    /// For each watermark on event time, its index and what a saved split calls it.
    names: Vec<(usize, String)>,
    /// Over all its splits, past ones too.
    pub whole: Track,
    has_heard: bool,
    /// It never goes back, though the host's clock may.
    now: i64,
}

impl Clock {
    pub fn new(plan: &Plan, spout: ComponentId) -> Self {
        let owner = |index: usize| &plan[if index == OWN_WATERMARK { spout } else { plan.parsers[index - 1] }];
        let name =
            |index: &usize| Some((*index, format!("{}.{}", owner(*index).name, owner(*index).time.as_ref()?.field)));
        let rule = |index: usize| match &owner(index).time {
            _ if !plan[spout].watermarks.contains(&index) => Rule::Unwanted,
            Some(time) => Rule::Event { lag: micros(time.lag.0), idle: micros(time.idle.0) },
            None => Rule::Clock,
        };
        Self {
            names: plan[spout].watermarks.iter().filter_map(name).collect(),
            ..Self::of((0..plan.watermarks()).map(rule).collect())
        }
    }

    fn of(rules: Vec<Rule>) -> Self {
        let idle = |rule: &Rule| if let Rule::Event { idle, .. } = rule { *idle } else { i64::MAX };
        let idle = rules.iter().map(idle).min().unwrap_or(i64::MAX);
        let whole = Track { latest: vec![DAWN; rules.len()], heard_at: 0, asked_at: 0, idle, waking: None };
        Self { rules, names: Vec::new(), whole, has_heard: false, now: 0 }
    }

    pub fn is_wanted(&self) -> bool {
        self.rules.iter().any(|rule| *rule != Rule::Unwanted)
    }

    pub fn advance(&mut self, now: i64) -> i64 {
        self.now = self.now.max(now);
        self.now
    }

    /// The track of a split that has these times saved.
    pub fn track(&mut self, saved: &BTreeMap<String, i64>) -> Track {
        let mut track = Track {
            latest: vec![DAWN; self.rules.len()],
            heard_at: self.now,
            asked_at: self.now,
            ..self.whole.clone()
        };
        for (index, time) in self.names.iter().filter_map(|(index, name)| Some((*index, *saved.get(name)?))) {
            [&mut track, &mut self.whole].into_iter().for_each(|track| track.note_time(index, time));
        }
        track
    }

    pub fn to_save(&self, track: &Track) -> BTreeMap<String, i64> {
        self.names
            .iter()
            .map(|(index, name)| (name.clone(), track.latest[*index]))
            .filter(|(_, time)| *time != DAWN)
            .collect()
    }

    /// The latest time that the spout's tuples can have had.
    pub fn present(&self) -> i64 {
        if self.rules[OWN_WATERMARK] == Rule::Clock { self.now } else { self.whole.latest[OWN_WATERMARK] }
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
        let ended_at = |time| Watermark { time, latest: time, ..Watermark::ENDED };
        let has_ended = !is_endless && splits.clone().is_some_and(|mut splits| splits.next().is_none());
        let watermark = |(index, rule): (usize, &Rule)| match (*rule, splits.clone()) {
            (Rule::Unwanted, _) => Watermark::ENDED,
            (Rule::Clock, _) if has_ended => ended_at(self.now),
            (Rule::Clock, _) => Watermark::at(self.now),
            (Rule::Event { .. }, None) => Watermark::UNKNOWN,
            (Rule::Event { lag, idle }, Some(splits)) => {
                let past = ended_at(self.whole.latest[index]);
                let without_splits = || match has_ended {
                    true => past,
                    // Between two splits, as when a file is rotated, the source is no more quiet than within one.
                    false => Track { asked_at: self.now, ..self.whole.clone() }.watermark(
                        index,
                        if self.has_heard { idle } else { 0 },
                        self.now,
                    ),
                };
                let of_splits = splits.map(|split| split.watermark(index, idle, self.now)).reduce(Watermark::join);
                of_splits.unwrap_or_else(without_splits).join(past).behind_by(lag)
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
        let mut splits = [(); 2].map(|()| clock.track(&BTreeMap::new()));
        let watermark = |clock: &Clock, splits: &[Track]| {
            let Watermark { time, quiet_until, .. } = clock.watermarks(Some(splits.iter()), false)[0];
            (time, quiet_until)
        };
        splits[0].note_time(0, 50);
        clock.whole.note_time(0, 50);
        assert_eq!(watermark(&clock, &splits), (DAWN, None));
        splits[1].note_time(0, 20);

        clock.advance(9000);
        splits[1].note_read(9000, Progress::Waiting, false);
        assert_eq!(watermark(&clock, &splits), (15, None));
        splits[1].note_read(9000, Progress::CaughtUp, false);
        assert_eq!(watermark(&clock, &splits), (45, None));
        splits[0].note_read(9010, Progress::Listening, false);
        assert_eq!(watermark(&clock, &splits), (45, Some(8995)));
        assert_eq!(watermark(&clock, &[]), (45, Some(i64::MAX)));

        splits[0].note_read(9020, Progress::More, true);
        splits[0].note_time(0, 80);
        assert_eq!(watermark(&clock, &splits), (45, None));
        clock.advance(9020 + WAKING);
        assert_eq!(watermark(&clock, &splits), (75, None));
        splits[1].doubt();
        assert_eq!(watermark(&clock, &splits), (15, None));
    }
}
