//! From a YAML spec to a checked [`Plan`]. The only I/O here is reading the spec and the
//! environment variables that it names; a [`Catalog`] says what each component is.

mod allow;
mod catalog;
mod check;
mod decode;
mod description;
mod document;
mod hosts;
mod inputs;
mod names;
mod node;
mod params;
mod plan;
mod problem;
mod secrets;
mod source;
mod time;
mod units;
mod wiring;
mod yaml;

pub use allow::Allow;
pub use catalog::{Catalog, Incoming, Request, Uses};
pub use description::{Description, Field, Kind, Port, Role, Setting, Stream};
pub use document::{Limits, Retry, Spec};
pub use hosts::Hosts;
pub use names::{check_host_name, check_name};
pub use node::{Node, SpecPath};
pub use plan::{
    CLOCK_TIMER, Component, ComponentId, ERRORS, Grouping, ID, Input, KEY_GROUPS, LATE, Plan, REPEAT, SPLIT, TIME,
    TIMER, Timer, WRITTEN,
};
pub use problem::{Problem, Problems, Span, SpecError, suggest};
pub use secrets::Secrets;
pub use source::Source;
pub use time::{EventTime, OWN_WATERMARK};
pub use units::{Period, Size, Slack};
