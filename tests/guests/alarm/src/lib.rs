//! Sets the timers that its tuples ask for, and tells of each tuple and each timer.

use std::time::Duration;

use gale::{ClockTimer, Error, Keyed, Output, Result, Settings, Time, Timer, Tuple, Watermark};

#[derive(Tuple)]
struct Order<'a> {
    key: &'a str,
    /// `timer`, `clock`, `cancel` or `note`.
    wish: &'a str,
    millis: Option<u64>,
    #[tuple(name = "$time")]
    at: Time,
}

#[derive(Tuple)]
struct Due<'a> {
    key: &'a str,
    #[tuple(name = "$time")]
    at: Time,
}

#[derive(Tuple)]
struct Told<'a> {
    key: &'a str,
    what: &'a str,
    time: Time,
    watermark: Option<Time>,
    orders: i64,
    label: &'a str,
}

#[derive(Tuple, Clone, Default)]
struct Alarm {
    orders: i64,
    timer: Timer,
    clock: ClockTimer,
}

#[derive(Tuple)]
struct With {
    /// Each timer sets itself again, so much later.
    repeat: Option<u64>,
    #[tuple(default = "first")]
    label: String,
}

struct Alarms;

#[gale::bolt]
impl Alarms {
    fn process(
        order: Order,
        with: &Settings<With>,
        mark: &Watermark,
        alarm: &mut Keyed<Alarm>,
        out: &mut Output<Told>,
    ) {
        let wait = Duration::from_millis(order.millis.unwrap_or_default());
        alarm.orders += 1;
        match order.wish {
            "timer" => alarm.timer.set(order.at + wait),
            "clock" => alarm.clock.set(Time::now() + wait),
            "cancel" => alarm.delete(),
            _ => out.emit(Told {
                key: order.key,
                what: "note",
                time: order.at,
                watermark: mark.get(),
                orders: alarm.orders,
                label: &with.label,
            }),
        }
    }

    fn timer(
        due: Due,
        with: &Settings<With>,
        mark: &Watermark,
        alarm: &mut Keyed<Alarm>,
        out: &mut Output<Told>,
    ) -> Result {
        assert_eq!(alarm.timer.get(), None);
        out.emit(Told {
            key: due.key,
            what: "timer",
            time: due.at,
            watermark: mark.get(),
            orders: alarm.orders,
            label: &with.label,
        });
        with.repeat.iter().for_each(|millis| alarm.timer.set(due.at + Duration::from_millis(*millis)));
        if due.key == "bad" { Err(Error::new("a bad key")) } else { Ok(()) }
    }

    fn clock_timer(due: Due, with: &Settings<With>, alarm: &mut Keyed<Alarm>, out: &mut Output<Told>) {
        out.emit(Told {
            key: due.key,
            what: "clock",
            time: due.at,
            watermark: None,
            orders: alarm.orders,
            label: &with.label,
        });
        with.repeat.iter().for_each(|millis| alarm.clock.set(due.at + Duration::from_millis(*millis)));
    }
}
