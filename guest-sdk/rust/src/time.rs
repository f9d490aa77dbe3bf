//! Moments, a key's timers, and the watermark.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::column::{Reader, Writer};
use crate::describe::Description;
use crate::error::Result;
use crate::frame::{Frame, Param};
use crate::value::Value;

/// A moment, in microseconds since 1970, UTC. A [`Duration`] can be added to it or taken from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// The time on the host's clock.
    pub fn now() -> Self {
        Self(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

macro_rules! timer {
    ($(#[$doc:meta])* $name:ident, $field:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name(Option<Time>);

        impl $name {
            /// Has it fire at this time, and at no other.
            pub fn set(&mut self, at: Time) {
                self.0 = Some(at);
            }

            /// Has it not fire.
            pub fn cancel(&mut self) {
                self.0 = None;
            }

            /// When it is to fire. Its own handler finds it unset.
            pub fn get(&self) -> Option<Time> {
                self.0
            }
        }

        impl<'a> Value<'a> for $name {
            const KIND: &'static str = Time::KIND;
            const RESERVED_NAME: Option<&'static str> = Some($field);
            const NULL: Option<Self> = Some(Self(None));
            const IS_NULLABLE: bool = true;

            #[inline(always)]
            fn read(column: &Reader<'a>, row: usize) -> Result<Self, String> {
                Value::read(column, row).map(Self)
            }

            #[inline(always)]
            fn write(&self, column: &mut Writer) -> usize {
                self.0.write(column)
            }
        }
    };
}

timer! {
    /// A field of keyed state that calls the bolt's `timer` once the watermark has reached its time.
    Timer, "$timer"
}

timer! {
    /// A field of keyed state that calls the bolt's `clock_timer` once the host's clock has reached its time.
    ClockTimer, "$clock-timer"
}

/// The time before which no more tuples are expected.
pub struct Watermark(Option<Time>);

impl Watermark {
    /// `None` until every input has one.
    pub fn get(&self) -> Option<Time> {
        self.0
    }
}

impl Param for Watermark {
    fn describe(description: &mut Description, _: &'static str, _: bool) {
        description.reads_watermark = true;
    }

    fn begin(frame: &mut Frame, _: &[&'static str]) -> Result<Self> {
        Ok(Self(frame.watermark.map(Time)))
    }
}
