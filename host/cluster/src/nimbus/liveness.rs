//! Decides when a worker is lost. One that has only lost its session still answers, and is kept.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// A worker that has never been seen has this long to appear, if its supervisor is there to start it.
const STARTING: Duration = Duration::from_secs(10);
/// After ZooKeeper has been away, everyone has this long to come back to it.
pub(super) const SETTLING: Duration = Duration::from_secs(5);
/// A worker that answers but stays away from ZooKeeper this long is of no use, since it cannot commit.
const CUT_OFF: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Record {
    absent_since: Option<Instant>,
    ping: Ping,
}

#[derive(Default, PartialEq)]
enum Ping {
    #[default]
    Due,
    Sent,
    Answered(Instant),
    Unanswered,
}

/// What ZooKeeper shows of a worker.
#[derive(Clone, Copy)]
pub(super) enum Sighting {
    Present,
    /// With its last address, if it has ever been seen.
    Absent(Option<SocketAddr>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Finding {
    Kept,
    /// It is kept for now, and is to be asked at this address.
    Doubted(SocketAddr),
    Lost,
    /// Its supervisor is there, and has not got it started.
    NeverStarted,
}

pub(super) struct Liveness {
    since: Instant,
    workers: HashMap<String, Record>,
}

impl Liveness {
    pub fn new(now: Instant) -> Self {
        Self { since: now, workers: HashMap::new() }
    }

    pub fn judge(&mut self, id: &str, sighting: Sighting, has_supervisor: bool, now: Instant) -> Finding {
        let record = self.workers.entry(id.to_owned()).or_default();
        let Sighting::Absent(address) = sighting else {
            *record = Record::default();
            return Finding::Kept;
        };
        let absent_for = now - *record.absent_since.get_or_insert(now);
        let Some(address) = address else {
            return match has_supervisor {
                true if absent_for > STARTING => Finding::NeverStarted,
                false if now - self.since > SETTLING => Finding::Lost,
                _ => Finding::Kept,
            };
        };
        match record.ping {
            Ping::Unanswered => Finding::Lost,
            _ if absent_for > CUT_OFF => Finding::Lost,
            Ping::Sent => Finding::Kept,
            Ping::Answered(then) if now - then < Duration::from_secs(1) => Finding::Kept,
            Ping::Due | Ping::Answered(_) => {
                record.ping = Ping::Sent;
                Finding::Doubted(address)
            }
        }
    }

    pub fn note_ping(&mut self, id: &str, was_answered: bool, now: Instant) {
        if let Some(record) = self.workers.get_mut(id).filter(|record| record.ping == Ping::Sent) {
            record.ping = if was_answered { Ping::Answered(now) } else { Ping::Unanswered };
        }
    }

    pub fn keep_only(&mut self, is_assigned: impl Fn(&str) -> bool) {
        self.workers.retain(|id, _| is_assigned(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen() -> (Liveness, SocketAddr, impl Fn(u64) -> Instant) {
        let (start, address) = (Instant::now(), "127.0.0.1:1".parse().unwrap());
        let mut liveness = Liveness::new(start);
        assert_eq!(liveness.judge("w", Sighting::Present, true, start), Finding::Kept);
        (liveness, address, move |seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn a_worker_with_no_session_is_kept_while_it_answers_but_not_for_ever() {
        let (mut liveness, address, at) = seen();
        for second in [1, 10, 30] {
            assert_eq!(
                liveness.judge("w", Sighting::Absent(Some(address)), false, at(second)),
                Finding::Doubted(address)
            );
            liveness.note_ping("w", true, at(second));
            assert_eq!(liveness.judge("w", Sighting::Absent(Some(address)), false, at(second)), Finding::Kept);
        }
        assert_eq!(liveness.judge("w", Sighting::Absent(Some(address)), false, at(32)), Finding::Lost);
    }

    #[test]
    fn a_silent_worker_is_lost_unless_it_is_back_by_then() {
        for is_back in [false, true] {
            let (mut liveness, address, at) = seen();
            assert_eq!(liveness.judge("w", Sighting::Absent(Some(address)), true, at(1)), Finding::Doubted(address));
            assert_eq!(
                liveness.judge(
                    "w",
                    if is_back { Sighting::Present } else { Sighting::Absent(Some(address)) },
                    true,
                    at(2)
                ),
                Finding::Kept
            );
            liveness.note_ping("w", false, at(3));
            assert_eq!(liveness.judge("w", Sighting::Absent(Some(address)), true, at(3)) == Finding::Lost, !is_back);
        }
    }

    #[test]
    fn a_worker_that_was_never_seen_has_time_to_start() {
        let (mut liveness, _, at) = seen();
        assert_eq!(liveness.judge("new", Sighting::Absent(None), false, at(1)), Finding::Kept);
        assert_eq!(liveness.judge("new", Sighting::Absent(None), true, at(10)), Finding::Kept);
        assert_eq!(liveness.judge("new", Sighting::Absent(None), false, at(10)), Finding::Lost);
        assert_eq!(liveness.judge("new", Sighting::Absent(None), true, at(12)), Finding::NeverStarted);
    }
}
