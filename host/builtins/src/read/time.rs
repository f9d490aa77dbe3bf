//! Times as people and programs spell them. One with no offset is in UTC. An error finishes a
//! sentence about the text.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

const NOT_A_TIME: &str = "is not a time; for another spelling give its pattern, as in `{kind: time, format: \"%d/%m/%Y %H:%M\"}`, and for a number use `time-s` or `time-ms`";
const AMBIGUOUS: &str =
    "may have the day or the month first; say which, as in `{kind: time, format: \"%d/%m/%Y %H:%M\"}`";

const DATES: [&str; 12] = [
    "%Y-%m-%d",
    "%d/%b/%Y",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
    "%b %d %Y",
];
const DAY_OR_MONTH_FIRST: [[&str; 2]; 2] = [["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const OFFSETS: [&str; 3] = ["%z", "%:z", "%:::z"];

/// Microseconds since 1970.
#[inline]
pub(super) fn parse(text: &str, pattern: Option<&str>) -> Result<i64, &'static str> {
    let time = match pattern {
        Some(pattern) => by_pattern(text, pattern).ok_or("does not fit the field's `format`")?,
        None => text.parse().or_else(|_| by_common_spellings(text))?,
    };
    Ok(time.as_microsecond())
}

#[inline]
pub(super) fn in_range(micros: i64) -> Result<i64, &'static str> {
    Timestamp::from_microsecond(micros).map(|_| micros).map_err(|_| "is past the year 9999; is its unit right?")
}

/// A pattern is sound if it reads back what it writes.
pub(super) fn check_pattern(pattern: &str) -> Result<(), String> {
    let written = jiff::fmt::strtime::format(pattern, Timestamp::UNIX_EPOCH)
        .map_err(|error| format!("this is no pattern for a time: {error}"))?;
    by_pattern(&written, pattern).map(drop).ok_or_else(|| {
        "the pattern must give a whole date, such as `%d/%m/%Y`, and can give an offset but no zone's name".to_owned()
    })
}

fn by_pattern(text: &str, pattern: &str) -> Option<Timestamp> {
    let parts = BrokenDownTime::parse(pattern, text).ok()?;
    let time = parts
        .timestamp()
        .or_else(|| parts.offset().unwrap_or(Offset::UTC).to_timestamp(parts.to_datetime().ok()?).ok());
    time.filter(|_| parts.iana_time_zone().is_none())
}

fn by_common_spellings(text: &str) -> Result<Timestamp, &'static str> {
    let with = |pattern: &&str| {
        let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
        // A short year says neither its century nor which of the numbers it is.
        with_clock(parts.to_date().ok().filter(|date| date.year() >= 1000)?, text.get(length..)?)
    };
    if let Some(time) = DATES.iter().find_map(with) {
        return Ok(time);
    }
    let mut readings = DAY_OR_MONTH_FIRST.as_flattened().iter().filter_map(with);
    match (readings.next(), readings.next()) {
        (Some(one), Some(other)) if one != other => Err(AMBIGUOUS),
        (reading, _) => reading.ok_or(NOT_A_TIME),
    }
}

/// `rest` is what follows the date: perhaps a time of day, and then perhaps an offset.
fn with_clock(date: Date, rest: &str) -> Option<Timestamp> {
    if rest.is_empty() {
        return Offset::UTC.to_timestamp(date.to_datetime(Time::midnight())).ok();
    }
    let rest = rest.strip_prefix([' ', 'T', 't', ':', ','])?.trim_start();
    let is_twelve_hour = rest.contains(" AM") || rest.contains(" PM") || rest.contains(" am") || rest.contains(" pm");
    CLOCKS[if is_twelve_hour { 0 } else { 2 }..].iter().find_map(|pattern| {
        let (parts, length) = BrokenDownTime::parse_prefix(pattern, rest).ok()?;
        let offset = match rest.get(length..)?.trim_start() {
            "" | "Z" | "z" | "UTC" | "GMT" => Offset::UTC,
            offset => OFFSETS.iter().find_map(|pattern| BrokenDownTime::parse(pattern, offset).ok()?.offset())?,
        };
        offset.to_timestamp(date.to_datetime(parts.to_time().ok()?)).ok()
    })
}
