//! The Rust types that a field can have.

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Reader, Writer};
use crate::time::Time;

/// A type that a tuple's field can have.
///
/// | Kind | Types |
/// |---|---|
/// | `bool` | `bool` |
/// | `int` | `i64`, and the other integers up to 64 bits, which are checked |
/// | `float` | `f64`, `f32` |
/// | `string` | `&str`, `String` |
/// | `bytes` | `&[u8]`, `Vec<u8>` |
/// | `time` | [`Time`] |
/// | `json` | [`Json<T>`], [`RawJson`] |
///
/// `Option` of any of them is `None` for a null.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a tuple",
    note = "for a nested value, use `gale::Json<{Self}>`"
)]
pub trait Value<'a>: Sized {
    #[doc(hidden)]
    const KIND: &'static str;
    /// What a field of this type is called, whatever its name in the struct.
    #[doc(hidden)]
    const RESERVED_NAME: Option<&'static str> = None;
    /// What a null reads as, if it can be read.
    #[doc(hidden)]
    const NULL: Option<Self> = None;
    #[doc(hidden)]
    const IS_NULLABLE: bool = false;
    #[doc(hidden)]
    fn read(column: &Reader<'a>, row: usize) -> Result<Self, String>;
    #[doc(hidden)]
    fn write(&self, column: &mut Writer) -> usize;
}

/// A nested value, read and written through serde.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// A nested value as its JSON text, for passing it on unread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawJson<'a>(pub &'a str);

macro_rules! values {
    ($($kind:literal $type:ty: |$from:ident, $row:ident| $read:expr, |$value:ident, $to:ident| $write:expr;)*) => {$(
        impl<'a> Value<'a> for $type {
            const KIND: &'static str = $kind;

            #[inline(always)]
            fn read($from: &Reader<'a>, $row: usize) -> Result<Self, String> {
                Ok($read)
            }

            #[inline(always)]
            fn write(&self, $to: &mut Writer) -> usize {
                let $value = self;
                $write
            }
        }
    )*};
}

values! {
    "bool" bool: |from, row| from.flag(row), |value, to| to.push_fixed([u8::from(*value)]);
    "int" i64: |from, row| i64::from_le_bytes(from.word(row)), |value, to| to.push_fixed(value.to_le_bytes());
    "float" f64: |from, row| f64::from_le_bytes(from.word(row)), |value, to| to.push_fixed(value.to_le_bytes());
    "float" f32: |from, row| f64::read(from, row)? as f32, |value, to| f64::from(*value).write(to);
    "time" Time: |from, row| Time(i64::read(from, row)?), |value, to| value.0.write(to);
    "string" &'a str: |from, row| from.text(row), |value, to| to.push_bytes(value.as_bytes());
    "string" String: |from, row| from.text(row).to_owned(), |value, to| to.push_bytes(value.as_bytes());
    "bytes" &'a [u8]: |from, row| from.bytes(row), |value, to| to.push_bytes(value);
    "bytes" Vec<u8>: |from, row| from.bytes(row).to_vec(), |value, to| to.push_bytes(value);
    "json" RawJson<'a>: |from, row| RawJson(from.text(row)), |value, to| to.push_bytes(value.0.as_bytes());
}

macro_rules! other_integers {
    ($($type:ty)*) => {
        values! {$(
            "int" $type:
                |from, row| {
                    let int = i64::read(from, row)?;
                    <$type>::try_from(int).map_err(|_| format!("is {int}, which does not fit in `{}`", stringify!($type)))?
                },
                |value, to| i64::try_from(*value as i128).expect("an int has 64 bits and a sign").write(to);
        )*}
    };
}

other_integers!(i8 i16 i32 isize u8 u16 u32 u64 usize);

impl<'a, T: Serialize + DeserializeOwned> Value<'a> for Json<T> {
    const KIND: &'static str = "json";

    fn read(column: &Reader<'a>, row: usize) -> Result<Self, String> {
        serde_json::from_str(column.text(row)).map(Self).map_err(|error| format!("does not fit its type: {error}"))
    }

    fn write(&self, column: &mut Writer) -> usize {
        column.push_with(|values| {
            let start = values.len();
            serde_json::to_writer(&mut *values, &self.0).expect("the value can be written as JSON");
            // JSON has no NaN or infinity. They come out as `null`, which would fail whoever reads it.
            if values[start..].windows(4).any(|word| word == b"null")
                && let Err(error) = serde_json::from_slice::<T>(&values[start..])
            {
                panic!("a value cannot be read back from its JSON, which has no NaN or infinity: {error}");
            }
        })
    }
}

impl<'a, T: Value<'a>> Value<'a> for Option<T> {
    const KIND: &'static str = T::KIND;
    const NULL: Option<Self> = Some(None);
    const IS_NULLABLE: bool = true;

    #[inline(always)]
    fn read(column: &Reader<'a>, row: usize) -> Result<Self, String> {
        T::read(column, row).map(Some)
    }

    #[inline(always)]
    fn write(&self, column: &mut Writer) -> usize {
        match self {
            Some(value) => value.write(column),
            None => column.push_null(),
        }
    }
}
