//! WASM components as spouts and bolts: building, compiling, the sandbox, and the checks on all
//! that a guest returns.

mod access;
mod bindings;
mod bolt;
mod boundary;
mod build;
mod cache;
mod capture;
mod loader;
mod sandbox;
mod settings;
mod spout;
mod timer;
mod wasm;

pub use build::{build, stamps};
pub use cache::digest;
pub use loader::Loader;
pub use wasm::{MAX_WASM_BYTES, Wasm};
