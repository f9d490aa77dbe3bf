//! Durations and sizes, which always carry a unit.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Long enough for any real use, and short enough to add to a clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A duration above zero, such as `250ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

/// A duration that may be zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slack(pub Duration);

/// A number of bytes above zero, such as `64MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

struct WithUnit<T> {
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

impl<T> Visitor<'_> for WithUnit<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        let value = if text.ends_with(char::is_alphabetic) { (self.parse)(text) } else { None };
        value.ok_or_else(|| E::custom(self.expected))
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(WithUnit {
            expected: "a duration above zero with a unit, such as `250ms`, `10s`, `5m` or `30d`",
            parse: |text| duration(text).filter(|time| !time.is_zero()).map(Period),
        })
    }
}

impl<'de> Deserialize<'de> for Slack {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(WithUnit {
            expected: "a duration with a unit, such as `0s`, `250ms`, `5m` or `30d`",
            parse: |text| duration(text).map(Slack),
        })
    }
}

fn duration(text: &str) -> Option<Duration> {
    // Months and years have no one length, and `1M` is more likely a slip for `1m`.
    let is_vague = |unit: &str| unit == "M" || unit.starts_with("mo") || unit.starts_with('y');
    let has_vague_unit = text.split(|c: char| !c.is_alphabetic()).any(is_vague);
    humantime::parse_duration(text).ok().filter(|time| *time <= LONGEST && !has_vague_unit)
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(WithUnit {
            expected: "a size above zero with a unit, such as `512KiB` or `64MiB`",
            parse: |text| {
                usize::try_from(text.parse::<bytesize::ByteSize>().ok()?.0).ok().filter(|bytes| *bytes > 0).map(Size)
            },
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.0.as_secs() / 86_400;
        match (days, self.0 - Duration::from_secs(days * 86_400)) {
            (0, rest) => humantime::format_duration(rest).fmt(f),
            (days, Duration::ZERO) => write!(f, "{days}d"),
            (days, rest) => write!(f, "{days}d {}", humantime::format_duration(rest)),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0 as u64).display().iec().fmt(f)
    }
}
