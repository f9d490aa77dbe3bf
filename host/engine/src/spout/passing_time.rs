//! How a spout's executor tells its readers of time, and keeps abreast of other spouts.

use std::time::{Duration, Instant};

use super::{Split, SpoutExecutor};
use crate::time::{self, SplitId};

/// Watermarks go out this soon after a read, and this often when there is none.
const WATERMARK_SPACING: Duration = Duration::from_millis(1);
const WATERMARK_PERIOD: Duration = Duration::from_millis(50);

impl SpoutExecutor {
    /// Until when a split is not to be read, since other executors are behind it in event time.
    pub(super) fn hold(&mut self, place: usize, now: Instant) -> Option<Instant> {
        let Split { track, is_behind, .. } = &self.splits.all[place];
        self.escort.hold(self.clock.place_of(track).filter(|_| *is_behind)?, now)
    }

    pub(super) fn watermarks_due(&self) -> Option<Instant> {
        let wait = if self.has_news_of_time { WATERMARK_SPACING } else { WATERMARK_PERIOD };
        self.clock.is_wanted().then(|| self.watermarks_sent + wait)
    }

    pub(super) fn send_watermarks(&mut self) {
        if self.clock.is_wanted() {
            self.clock.advance(time::now());
            let tracks = self.is_assigned.then(|| self.splits.all.iter().map(|split| &split.track));
            self.base.outbox.send_watermarks(self.clock.watermarks(tracks, self.is_endless));
            (self.watermarks_sent, self.has_news_of_time) = (Instant::now(), false);
        }
    }

    pub(super) fn note_parsed(&mut self, watermark: usize, id: SplitId, time: i64) {
        if let Some(split) = self.splits.all.iter_mut().find(|split| split.id == id) {
            split.track.note_time(watermark, time);
            self.moved.extend(split.position.is_some().then(|| split.saved(false, &self.clock)));
        }
        self.clock.whole.note_time(watermark, time);
        self.has_news_of_time = true;
    }

    pub(super) fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        if is_paused && !self.is_done {
            self.splits.all.iter_mut().for_each(|split| split.track.doubt());
            self.send_watermarks();
        }
    }
}
