//! Write Gale spouts and bolts in Rust. A bolt is a function of one typed tuple:
//!
//! ```
//! use gale::{Output, Tuple};
//!
//! #[derive(Tuple)]
//! struct Line<'a> {
//!     line: &'a str,
//! }
//!
//! #[gale::bolt]
//! fn non_empty(input: Line, out: &mut Output<Line>) {
//!     if !input.line.is_empty() {
//!         out.emit(input);
//!     }
//! }
//! ```
//!
//! After its tuple, a handler takes whatever it needs, by reference and in any order: [`Output`],
//! [`DirectOutput`], [`Keyed`], [`TaskState`], [`Broadcast`], [`Settings`], [`Watermark`] and [`Task`],
//! or in a spout [`Position`] and [`Split`]. It returns nothing, or a [`Result`].

mod bindings;
mod bolt;
mod column;
mod context;
mod describe;
mod error;
mod frame;
mod instance;
mod keyed;
mod output;
mod row;
mod spout;
mod time;
mod tuple;
mod value;

pub use context::{Level, Settings, Split, Task, log};
pub use error::{Error, Result};
pub use gale_sdk_macros::{Tuple, bolt, spout};
pub use keyed::Keyed;
pub use output::{DirectOutput, Output};
pub use row::{Broadcast, Position, TaskState};
pub use spout::Progress;
pub use time::{ClockTimer, Time, Timer, Watermark};
pub use tuple::{State, Tuple};
pub use value::{Json, RawJson, Value};

/// What the macros' code calls. None of it is for users.
#[doc(hidden)]
pub mod internal {
    pub use crate::bindings::{bolt as bolt_world, spout as spout_world};
    pub use crate::bolt::{Bolt, Exported as ExportedBolt, on_tuples};
    pub use crate::column::{Reader, Writer};
    pub use crate::describe::{Description, FieldInfo};
    pub use crate::error::Outcome;
    pub use crate::frame::{Frame, Param, once};
    pub use crate::spout::{Exported as ExportedSpout, Spout, read};
    pub use crate::tuple::read_field;
}
