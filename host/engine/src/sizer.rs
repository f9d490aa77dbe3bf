//! Chooses how many tuples a call gets: many when they are cheap, and few when they are slow, large
//! or held up downstream. Queues are sized from it too, so a barrier never has long to wait.

use std::time::Duration;

pub(crate) const MAX_ROWS: usize = 8192;
/// The output that a call aims for: with its input, it stays in the processor's cache.
const AIMED_BYTES: usize = 1 << 17;
/// The output at which a call ends early.
pub(crate) const OUTPUT_BUDGET: usize = 4 * AIMED_BYTES;
const AIMED_SECONDS: f64 = 0.004;
/// A call may aim for this long if it is costly even with one tuple.
const LONGEST_SECONDS: f64 = 0.1;
/// A call gets no more than flows through in this time, counting waits for credit.
const FLOW_SECONDS: f64 = 0.025;
const REMEMBERED_SECONDS: f64 = 0.2;

pub(crate) struct Sizer {
    rows: usize,
    aimed_seconds: f64,
    recent_rows: f64,
    recent_seconds: f64,
}

impl Sizer {
    pub fn new() -> Self {
        Self { rows: 1, aimed_seconds: AIMED_SECONDS, recent_rows: 0.0, recent_seconds: 0.0 }
    }

    /// The most tuples for the next call.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// About how many tuples go through in a second, if any has yet.
    pub fn rate(&self) -> Option<f64> {
        (self.recent_rows > 0.0).then(|| self.recent_rows / self.recent_seconds)
    }

    /// The executor had work, and waited this long for credit.
    pub fn stalled(&mut self, waited: Duration) {
        self.recent_seconds += waited.as_secs_f64();
    }

    /// A call handled `rows` tuples, and emitted `bytes`.
    pub fn record(&mut self, rows: usize, bytes: usize, took: Duration) {
        if rows == 0 {
            return;
        }
        let (done, seconds) = (rows as f64, took.as_secs_f64().max(1e-9));
        if rows == 1 {
            // Part of that may be a cost for each call, which only larger calls can spread.
            self.aimed_seconds = (seconds * 8.0).clamp(AIMED_SECONDS, LONGEST_SECONDS);
        }
        self.recent_rows += done;
        self.recent_seconds += seconds;
        let remembered = (REMEMBERED_SECONDS / self.recent_seconds).min(1.0);
        self.recent_rows *= remembered;
        self.recent_seconds *= remembered;

        let by_time = done * self.aimed_seconds / seconds;
        let by_flow = self.recent_rows / self.recent_seconds * FLOW_SECONDS.max(self.aimed_seconds);
        let by_output = done * AIMED_BYTES as f64 / bytes.max(1) as f64;
        let by_growth = (rows * 2).max(self.rows).min(MAX_ROWS);
        self.rows = (by_time.min(by_flow).min(by_output) as usize).clamp(1, by_growth);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(micros: impl Fn(u64) -> u64, stalled_micros_a_row: u64, bytes_a_row: usize) -> usize {
        let mut sizer = Sizer::new();
        for _ in 0..200 {
            let rows = sizer.rows();
            sizer.stalled(Duration::from_micros(stalled_micros_a_row * rows as u64));
            sizer.record(rows, rows * bytes_a_row, Duration::from_micros(micros(rows as u64)));
        }
        sizer.rows()
    }

    #[test]
    fn cheap_tuples_come_in_full_batches() {
        assert_eq!(settled(|rows| 5 + rows / 100, 0, 8), MAX_ROWS);
    }

    #[test]
    fn slow_large_or_held_up_tuples_come_few_at_a_time() {
        assert_eq!(settled(|rows| rows * 1_000_000, 0, 8), 1);
        assert_eq!(settled(|_| 5, 0, AIMED_BYTES / 2), 2);
        assert_eq!(settled(|_| 5, 10_000, 8), 2);
    }

    #[test]
    fn a_cost_for_each_call_is_spread_over_many_tuples() {
        assert_eq!(settled(|rows| 6000 + rows / 100, 0, 8), MAX_ROWS);
    }
}
