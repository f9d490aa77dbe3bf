//! What a sender promises of the tuples that it has yet to send.

use serde::{Deserialize, Serialize};

use super::DAWN;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Watermark {
    /// No tuple from before this is expected.
    pub time: i64,
    /// The latest event time that any of its sources has had.
    pub latest: i64,
    /// Its sources are quiet, so it holds no other sender back, and whatever waits for a time up to
    /// this may go ahead. Unlike `time`, that makes no tuple late that nothing was waiting for.
    pub quiet_until: Option<i64>,
}

/// One for each of a plan's watermarks.
pub(crate) type Watermarks = Vec<Watermark>;

const FOREVER: i64 = i64::MAX;
/// Its input has ended, but it may emit until the topology ends. So it neither holds time back nor moves it.
const UNTIL_THE_END: i64 = FOREVER - 1;
/// The furthest that a source which is merely quiet can let time go.
pub(crate) const FURTHEST_QUIET: i64 = FOREVER - 2;

impl Watermark {
    pub const UNKNOWN: Self = Self::at(DAWN);
    pub const ENDED: Self = Self { quiet_until: Some(FOREVER), ..Self::UNKNOWN };

    pub const fn at(time: i64) -> Self {
        Self { time, latest: time, quiet_until: None }
    }

    pub fn has_ended(self) -> bool {
        self.quiet_until == Some(FOREVER)
    }

    /// How far whatever waits for a time may go ahead.
    pub fn assumed(self) -> i64 {
        self.quiet_until.filter(|until| *until != UNTIL_THE_END).map_or(self.time, |until| until.max(self.time))
    }

    pub fn woken(self) -> Self {
        Self { quiet_until: None, ..self }
    }

    /// For a sender that may still emit, whether or not its input has ended.
    pub fn lingering(self) -> Self {
        Self { quiet_until: self.quiet_until.map(|until| until.min(UNTIL_THE_END)), ..self }
    }

    /// What two senders promise together.
    pub fn join(self, other: Self) -> Self {
        let (time, quiet_until) = match (self.quiet_until, other.quiet_until) {
            (None, None) => (self.time.min(other.time), None),
            (None, Some(_)) => (self.time, None),
            (Some(_), None) => (other.time, None),
            (Some(own), Some(its)) => (self.time.max(other.time), Some(own.min(its))),
        };
        Self { time, latest: self.latest.max(other.latest), quiet_until }
    }

    pub fn behind_by(self, lag: i64) -> Self {
        let behind = |until: i64| if until > FURTHEST_QUIET { until } else { until.saturating_sub(lag) };
        Self { time: self.time.saturating_sub(lag), quiet_until: self.quiet_until.map(behind), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn quiet(time: i64, until: i64) -> Watermark {
        Watermark { quiet_until: Some(until), ..Watermark::at(time) }
    }

    #[test]
    fn only_senders_that_are_not_quiet_hold_time_back() {
        assert_eq!(Watermark::at(5).join(Watermark::at(3)), Watermark { latest: 5, ..Watermark::at(3) });
        assert_eq!(Watermark::at(5).join(quiet(3, 4)), Watermark::at(5));
        assert_eq!(Watermark::UNKNOWN.join(Watermark::ENDED), Watermark::UNKNOWN);
        assert_eq!(quiet(5, 90).join(quiet(3, 80)), quiet(5, 80));
        assert_eq!(quiet(5, 90).join(Watermark::ENDED), quiet(5, 90));
        assert!(Watermark::ENDED.join(Watermark::ENDED).behind_by(7).has_ended());
        assert_eq!(quiet(5, 90).join(Watermark::ENDED.lingering()).assumed(), 90);
        assert_eq!(quiet(5, FOREVER).lingering().behind_by(1).assumed(), 4);
    }
}
