//! Emits an alert whenever a device has sent nothing for some seconds.
//!
//! Readings may come out of order, and long before the watermark reaches them. So a device keeps each
//! stretch of time that its readings vouch for, and its timer is for the end of the first.

use std::time::Duration;

use gale::{Json, Keyed, Output, Settings, Time, Timer, Tuple};

#[derive(Tuple)]
struct Reading {
    #[tuple(name = "$time")]
    at: Time,
}

/// The key, and the time that the timer was set for.
#[derive(Tuple)]
struct Due<'a> {
    device: &'a str,
    #[tuple(name = "$time")]
    at: Time,
}

#[derive(Tuple)]
struct Alert<'a> {
    device: &'a str,
    last_heard: Time,
    at: Time,
}

#[derive(Tuple, Clone, Default)]
struct Device {
    /// Each one's start and end, in order and apart.
    stretches: Json<Vec<(i64, i64)>>,
    silent: Timer,
}

#[derive(Tuple)]
struct With {
    seconds: u64,
}

struct Silence;

#[gale::bolt]
impl Silence {
    fn process(Reading { at }: Reading, with: &Settings<With>, device: &mut Keyed<Device>) {
        let (start, Time(end)) = (at.0, at + Duration::from_secs(with.seconds));
        let stretches = &mut device.stretches;
        let met = stretches.partition_point(|other| other.1 <= start)..stretches.partition_point(|other| other.0 < end);
        let whole = stretches[met.clone()]
            .iter()
            .fold((start, end), |whole, other| (whole.0.min(other.0), whole.1.max(other.1)));
        stretches.splice(met, [whole]);
        let first_end = stretches[0].1;
        device.silent.set(Time(first_end));
    }

    fn timer(due: Due, with: &Settings<With>, device: &mut Keyed<Device>, out: &mut Output<Alert>) {
        out.emit(Alert { device: due.device, last_heard: due.at - Duration::from_secs(with.seconds), at: due.at });
        device.stretches.remove(0);
        match device.stretches.first().copied() {
            Some((_, end)) => device.silent.set(Time(end)),
            None => device.delete(),
        }
    }
}
