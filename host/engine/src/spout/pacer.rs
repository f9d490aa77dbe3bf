//! `rate`: spaces a spout's tuples evenly, over all its tasks.

use std::time::{Duration, Instant};

/// Timers are coarse, so a spout may make up for this much lost time, and no more.
const CATCH_UP: Duration = Duration::from_millis(10);

pub(crate) struct Pacer {
    rate: f64,
    /// When the next tuple is due.
    due: Option<Instant>,
}

impl Pacer {
    pub fn new(rate: f64) -> Self {
        Self { rate, due: None }
    }

    fn time_for(&self, tuples: usize) -> Duration {
        Duration::from_secs_f64(tuples as f64 / self.rate)
    }

    /// Sets aside up to `most` tuples that are due, or says when the next one is.
    pub fn reserve(&mut self, now: Instant, most: usize) -> Result<usize, Instant> {
        let due = self.due.unwrap_or(now);
        let behind = now.checked_duration_since(due).ok_or(due)?.min(CATCH_UP);
        let tuples = ((behind.as_secs_f64() * self.rate) as usize).saturating_add(1).min(most);
        self.due = Some(now - behind + self.time_for(tuples));
        Ok(tuples)
    }

    /// Of the tuples that were `reserved`, this many were `emitted`.
    pub fn settle(&mut self, reserved: usize, emitted: usize) {
        self.due = self.due.map(|due| due + self.time_for(emitted) - self.time_for(reserved));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn emitted_by(pacer: &mut Pacer, start: Instant, millis: std::ops::Range<u64>) -> usize {
        millis.map(|milli| pacer.reserve(start + Duration::from_millis(milli), usize::MAX).unwrap_or(0)).sum()
    }

    #[test]
    fn each_tenth_of_a_second_gets_a_tenth_of_the_rate() {
        for rate in [50, 1000, 250_000] {
            let (mut pacer, start) = (Pacer::new(rate as f64), Instant::now());
            emitted_by(&mut pacer, start, 0..100);
            for tenth in 1..20 {
                assert!(emitted_by(&mut pacer, start, tenth * 100..tenth * 100 + 100).abs_diff(rate / 10) <= 1);
            }
        }
    }

    #[test]
    fn a_pause_is_not_followed_by_a_burst() {
        let (mut pacer, start) = (Pacer::new(1000.0), Instant::now());
        emitted_by(&mut pacer, start, 0..10);
        assert_eq!(emitted_by(&mut pacer, start, 5000..5001), 11);
    }

    #[test]
    fn what_is_not_emitted_is_still_due() {
        let (mut pacer, start) = (Pacer::new(1.0), Instant::now());
        assert_eq!(pacer.reserve(start, 9), Ok(1));
        pacer.settle(1, 0);
        assert_eq!(pacer.reserve(start, 9), Ok(1));
        assert_eq!(pacer.reserve(start, 9), Err(start + Duration::from_secs(1)));
    }
}
