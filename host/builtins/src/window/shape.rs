//! The sorts of window.

use std::fmt;
use std::time::Duration;

use gale_spec::Period;

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Time { size: i64, slide: i64 },
    Session { gap: i64 },
    Count(i64),
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |micros: i64| Period(Duration::from_micros(micros.cast_unsigned()));
        match *self {
            Self::Time { size, slide } if size == slide => write!(f, "size: {}", shown(size)),
            Self::Time { size, slide } => write!(f, "size: {}, slide: {}", shown(size), shown(slide)),
            Self::Session { gap } => write!(f, "gap: {}", shown(gap)),
            Self::Count(count) => write!(f, "count: {count}"),
        }
    }
}

/// The first end of a window that is after `time`.
pub(super) fn next_end(time: i64, size: i64, slide: i64) -> i64 {
    ((time - size).div_euclid(slide) + 1) * slide + size
}
