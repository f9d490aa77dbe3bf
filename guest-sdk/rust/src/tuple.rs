//! Structs as tuples and as state.

use crate::bindings::types::Batch;
use crate::column::{Reader, Writer};
use crate::describe::FieldInfo;
use crate::error::Error;
use crate::value::Value;

/// A struct whose fields are a tuple's, by name. Derive it.
///
/// A field takes `#[tuple(name = "user-agent")]` for a name that Rust cannot spell, and
/// `#[tuple(default = VALUE)]` for what a null, or a setting that is left out, reads as. Without a
/// default, a null in a field that is no `Option` fails the tuple.
pub trait Tuple {
    /// The same struct, borrowing for `'a`.
    type At<'a>;
    #[doc(hidden)]
    const FIELDS: &'static [FieldInfo];
    /// A null that a field cannot hold is read from `fallback`, if that gives anything.
    #[doc(hidden)]
    fn read<'a>(
        columns: &[Reader<'a>],
        row: usize,
        fallback: impl Fn() -> Option<Self::At<'a>>,
    ) -> Result<Self::At<'a>, Error>;
    /// Returns how many bytes it wrote.
    #[doc(hidden)]
    fn write(tuple: &Self::At<'_>, columns: &mut [Writer]) -> usize;
}

/// A tuple that borrows nothing and can be kept as state. It starts as its `Default`.
#[diagnostic::on_unimplemented(note = "state needs `#[derive(Tuple, Clone, Default)]`, and fields that borrow nothing")]
pub trait State: for<'a> Tuple<At<'a> = Self> + Clone + Default + 'static {}

impl<S: for<'a> Tuple<At<'a> = S> + Clone + Default + 'static> State for S {}

#[doc(hidden)]
#[inline(always)]
pub fn read_field<'a, V: Value<'a>>(
    column: &Reader<'a>,
    row: usize,
    name: &str,
    fallback: impl FnOnce() -> Option<V>,
) -> Result<V, Error> {
    if column.is_null(row) {
        return V::NULL.or_else(fallback).ok_or_else(|| misread(name, "is null; to take nulls, make it an `Option`"));
    }
    V::read(column, row).map_err(|cause| misread(name, &cause))
}

#[cold]
fn misread(name: &str, cause: &str) -> Error {
    Error::new(format_args!("`{name}` {cause}"))
}

#[inline(always)]
pub(crate) fn read_state<S: State>(columns: &[Reader<'_>], row: usize) -> Result<S, Error> {
    S::read(columns, row, || Some(S::default()))
        .map_err(|error| Error::new(format_args!("in the saved state, {error}")))
}

pub(crate) fn one_row<S: State>(state: &S) -> Batch {
    let mut columns = Writer::all(S::FIELDS, 1);
    S::write(state, &mut columns);
    Writer::finish(columns, 1)
}
