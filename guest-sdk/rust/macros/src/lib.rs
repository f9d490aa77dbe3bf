//! The macros of `gale-sdk`. They only spell out calls; the logic is in the SDK.

mod component;
mod handler;
mod tuple;

use proc_macro::TokenStream;

use component::World;

/// Makes a struct with named fields a tuple.
#[proc_macro_derive(Tuple, attributes(tuple))]
pub fn derive_tuple(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(tuple::derive).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes the crate a bolt. It goes on one function, which handles each tuple, or on an `impl` with
/// any of these, each of which may take `&mut self`:
///
/// - `process`, the handler of the default port, and functions marked `#[port]`, of other ports;
/// - `tick`, which is called on the spec's `tick` and when the input ends;
/// - `open`, which returns `Self`. Without it, `Self` is its `Default`.
#[proc_macro_attribute]
pub fn bolt(arguments: TokenStream, item: TokenStream) -> TokenStream {
    component::expand(World::Bolt, arguments.into(), item.into()).into()
}

/// Makes the crate a spout. It goes on one function, which emits the next tuple or few and returns
/// a `Progress`, or on an `impl` with that as `next` and any of these:
///
/// - `splits`, which returns the names of the parts that tasks can read apart;
/// - `committed`, which is told each `Position` once it is committed;
/// - `open`, which returns `Self`. Without it, `Self` is its `Default`.
#[proc_macro_attribute]
pub fn spout(arguments: TokenStream, item: TokenStream) -> TokenStream {
    component::expand(World::Spout, arguments.into(), item.into()).into()
}
