//! What a sender promises of the tuples that it has yet to send.

use serde::{Deserialize, Serialize};

use super::DAWN;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Watermark {
    /// No tuple from before this is expected.
    pub time: i64,
    /// Its sources are quiet, so it holds no other sender back, and whatever waits for a time up to
    /// this may go ahead. Unlike `time`, that makes no tuple late that nothing was waiting for.
    pub quiet_until: Option<i64>,
}

/// One for each of a plan's watermarks.
pub(crate) type Watermarks = Vec<Watermark>;

const FOREVER: Option<i64> = Some(i64::MAX);

impl Watermark {
    pub const UNKNOWN: Self = Self::at(DAWN);
    pub const ENDED: Self = Self { time: DAWN, quiet_until: FOREVER };

    pub const fn at(time: i64) -> Self {
        Self { time, quiet_until: None }
    }

    pub fn has_ended(self) -> bool {
        self.quiet_until == FOREVER
    }

    /// What two senders promise together.
    pub fn join(self, other: Self) -> Self {
        match (self.quiet_until, other.quiet_until) {
            (None, None) => Self::at(self.time.min(other.time)),
            (None, Some(_)) => self,
            (Some(_), None) => other,
            (Some(own), Some(its)) => Self { time: self.time.max(other.time), quiet_until: Some(own.min(its)) },
        }
    }

    pub fn behind_by(self, lag: i64) -> Self {
        let lag_unless_ended = if self.has_ended() { 0 } else { lag };
        Self {
            time: self.time.saturating_sub(lag),
            quiet_until: self.quiet_until.map(|until| until.saturating_sub(lag_unless_ended)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn quiet(time: i64, until: i64) -> Watermark {
        Watermark { time, quiet_until: Some(until) }
    }

    #[test]
    fn only_senders_that_are_not_quiet_hold_time_back() {
        assert_eq!(Watermark::at(5).join(Watermark::at(3)), Watermark::at(3));
        assert_eq!(Watermark::at(5).join(quiet(3, 4)), Watermark::at(5));
        assert_eq!(Watermark::UNKNOWN.join(Watermark::ENDED), Watermark::UNKNOWN);
        assert_eq!(quiet(5, 90).join(quiet(3, 80)), quiet(5, 80));
        assert_eq!(quiet(5, 90).join(Watermark::ENDED), quiet(5, 90));
        assert!(Watermark::ENDED.join(Watermark::ENDED).behind_by(7).has_ended());
    }
}
