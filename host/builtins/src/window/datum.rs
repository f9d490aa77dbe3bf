//! A value of any kind as bytes that sort as the values do, and are equal when they are.

use gale_engine::Value;
use gale_spec::Kind;
use smallvec::SmallVec;

pub(super) type Datum = SmallVec<[u8; 16]>;

const SIGN: u64 = 1 << 63;

/// `room` is for a value of a fixed size. As in SQL, NaN is one value, above all others.
#[inline]
pub(super) fn bytes_of<'a>(value: Value<'a>, room: &'a mut [u8; 8]) -> &'a [u8] {
    let word = match value {
        Value::String(text) | Value::Json(text) => return text.as_bytes(),
        Value::Bytes(bytes) => return bytes,
        Value::Null => return &[],
        Value::Float(_) if value.canonical_word() & SIGN != 0 => !value.canonical_word(),
        fixed => fixed.canonical_word() ^ SIGN,
    };
    *room = word.to_be_bytes();
    room
}

/// As `cmp`, with no call to `memcmp` for values of a fixed size.
#[inline]
pub(super) fn compare(one: &[u8], other: &[u8]) -> std::cmp::Ordering {
    match (one.try_into(), other.try_into()) {
        (Ok(one), Ok(other)) => u64::from_be_bytes(one).cmp(&u64::from_be_bytes(other)),
        _ => one.cmp(other),
    }
}

pub(super) fn value_of(kind: Kind, bytes: &[u8]) -> Value<'_> {
    let text = || str::from_utf8(bytes).expect("it was made of text");
    let word = || u64::from_be_bytes(bytes.try_into().expect("it was made of a word"));
    match kind {
        Kind::String => Value::String(text()),
        Kind::Json => Value::Json(text()),
        Kind::Bytes => Value::Bytes(bytes),
        Kind::Float if word() & SIGN == 0 => Value::of_word(kind, !word()),
        _ => Value::of_word(kind, word() ^ SIGN),
    }
}
