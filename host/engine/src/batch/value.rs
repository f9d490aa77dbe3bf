//! One value, and how it is spelt in text.

use std::io::Write;

use base64::Engine;
use gale_spec::Kind;

const INFALLIBLE: &str = "a write to memory succeeds";

/// A value borrowed from a column.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant is a `Kind`")]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    Time(i64),
    Json(&'a str),
}

impl Value<'_> {
    /// The value of a fixed kind that a word stands for.
    #[inline]
    pub fn of_word(kind: Kind, word: u64) -> Self {
        match kind {
            Kind::Bool => Self::Bool(word != 0),
            Kind::Float => Self::Float(f64::from_bits(word)),
            Kind::Time => Self::Time(word.cast_signed()),
            _ => Self::Int(word.cast_signed()),
        }
    }

    /// The word for a value of a fixed kind, and otherwise 0. Equal values have the same: every NaN
    /// is one value, and so are 0.0 and -0.0.
    #[inline]
    pub fn canonical_word(self) -> u64 {
        match self {
            Self::Bool(flag) => flag.into(),
            Self::Int(int) | Self::Time(int) => int.cast_unsigned(),
            Self::Float(float) if float.is_nan() => 0x7ff8 << 48,
            Self::Float(float) => (float + 0.0).to_bits(),
            Self::Null | Self::String(_) | Self::Bytes(_) | Self::Json(_) => 0,
        }
    }

    /// Writes the value as plain text: a null as nothing, bytes in Base64, a time in RFC 3339 and
    /// JSON on one line.
    #[inline]
    pub fn write_text(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Bool(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
            Self::Int(int) => out.extend_from_slice(itoa::Buffer::new().format(int).as_bytes()),
            Self::Float(float) => out.extend_from_slice(zmij::Buffer::new().format(float).as_bytes()),
            Self::String(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) => out.extend_from_slice(base64::prelude::BASE64_STANDARD.encode(bytes).as_bytes()),
            Self::Time(micros) => match jiff::Timestamp::from_microsecond(micros) {
                Ok(time) => write!(out, "{time}").expect(INFALLIBLE),
                // RFC 3339 has no spelling for a year past 9999.
                Err(_) => Self::Int(micros).write_text(out),
            },
            // In valid JSON a raw line break can only be white space.
            Self::Json(text) => text.split(['\n', '\r']).for_each(|part| out.extend_from_slice(part.as_bytes())),
        }
    }

    /// What [`Self::write_text`] writes.
    pub fn to_text(self) -> String {
        let mut text = Vec::new();
        self.write_text(&mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Writes the value as JSON. What JSON has no kind for is a string, as are `NaN` and `inf`.
    #[inline]
    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::String(text) => serde_json::to_writer(out, text).expect(INFALLIBLE),
            Self::Bool(_) | Self::Int(_) | Self::Json(_) => self.write_text(out),
            Self::Float(float) if float.is_finite() => self.write_text(out),
            Self::Float(_) | Self::Bytes(_) | Self::Time(_) => {
                out.push(b'"');
                self.write_text(out);
                out.push(b'"');
            }
        }
    }
}

/// `text` with its control characters escaped, so that it cannot steer a terminal or forge a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}
