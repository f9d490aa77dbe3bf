//! How the checker learns what a spec's components are.

use crate::allow::Allow;
use crate::description::{Description, Field, Role};
use crate::document::Limits;
use crate::node::{Node, SpecPath};
use crate::plan::Grouping;
use crate::problem::{Problems, Span};
use crate::source::Bases;

/// Finds the code that a component's `use` names.
pub trait Catalog {
    /// Whatever runs a component.
    type Code;

    /// The component's description and code, or `None` with the reason in `problems`. A component
    /// is asked for after all that it reads.
    fn resolve(&mut self, request: &Request<'_>, problems: &mut Problems) -> Option<(Description, Self::Code)>;
}

/// What `use` names.
#[derive(Clone, Debug)]
pub enum Uses {
    /// A component that is part of Gale.
    BuiltIn(String),
    /// A `.wasm` file, or a folder of source.
    Path(SpecPath),
}

/// A component as the spec declares it.
pub struct Request<'a> {
    /// Its name in the spec.
    pub name: &'a str,
    /// The section that it is in.
    pub role: Role,
    /// What it is.
    pub uses: &'a Uses,
    /// The place of `use`.
    pub uses_span: Span,
    /// All of its keys.
    pub node: &'a Node,
    /// Its settings; null if the spec has none.
    pub with: &'a Node,
    /// What it may use up.
    pub limits: Limits,
    /// What it may reach.
    pub allow: &'a Allow,
    /// Whether it runs on this host. If not, nothing here is to be looked at for it.
    pub is_local: bool,
    /// What a bolt reads, or `None` if a fault upstream leaves that unknown.
    pub inputs: Option<&'a [Incoming<'a>]>,
    pub(crate) bases: &'a Bases,
}

impl Request<'_> {
    /// The setting `key` as a path: relative to the spec, unless it came from outside.
    pub fn path(&self, key: &str) -> Option<SpecPath> {
        self.with.get(key)?.path(self.bases)
    }
}

/// A stream that a bolt reads.
pub struct Incoming<'a> {
    /// `COMPONENT` or `COMPONENT.STREAM`.
    pub name: &'a str,
    /// All of the stream's fields.
    pub fields: &'a [Field],
    /// `None` after a fault.
    pub grouping: Option<&'a Grouping>,
    /// The place of the grouping.
    pub span: Span,
    /// Whether its tuples have an event time, and not their spout's clock.
    pub has_event_time: bool,
}
