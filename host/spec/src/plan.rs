//! A checked topology: every name resolved, every field in place.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::description::{Description, Field, Kind, Role, Stream};
use crate::document::Retry;
use crate::hosts::Hosts;
use crate::problem::Span;
use crate::secrets::Secrets;

/// Keys hash to this many groups, so it is also the most tasks that a component can have.
pub const KEY_GROUPS: usize = 720;

/// The stream that carries a component's failed tuples.
pub const ERRORS: &str = "errors";

/// The field that a bolt with `deliver: committed` can read for a tuple's stable id.
pub const ID: &str = "$id";

/// A component's index in [`Plan::components`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ComponentId(pub usize);

/// What the engine runs.
#[derive(Debug)]
pub struct Plan {
    /// The topology's name.
    pub name: String,
    /// How many processes it wants on a cluster.
    pub workers: usize,
    /// The time from one barrier to the next.
    pub epoch: Duration,
    /// The spouts, then each bolt after all that it reads.
    pub components: Vec<Component>,
    /// What no message may show.
    pub secrets: Secrets,
}

impl std::ops::Index<ComponentId> for Plan {
    type Output = Component;

    fn index(&self, id: ComponentId) -> &Component {
        &self.components[id.0]
    }
}

/// A spout or a bolt in its place.
#[derive(Debug)]
pub struct Component {
    /// Its name in the spec.
    pub name: String,
    /// Where the spec declares it.
    pub span: Span,
    /// Spout or bolt.
    pub role: Role,
    /// How many of its tasks run at once.
    pub executors: usize,
    /// How many instances there are.
    pub tasks: usize,
    /// Where it may run on a cluster.
    pub hosts: Hosts,
    /// What it says of itself.
    pub description: Description,
    /// The described streams, each with its kept fields added, then `errors`.
    pub streams: Vec<Stream>,
    /// What a bolt reads.
    pub inputs: Vec<Input>,
    /// For a bolt with keyed state, the fields of the key, as its first such input names them.
    pub key: Vec<Field>,
    /// Whether a bolt gets its tuples only once their epoch is committed.
    pub is_committed: bool,
    /// The most tuples a second that a spout emits.
    pub rate: Option<f64>,
    /// The spouts that a spout waits for.
    pub after: Vec<ComponentId>,
    /// The time between a bolt's ticks.
    pub tick: Option<Duration>,
    /// How a bolt tries a failed tuple again.
    pub retry: Option<Retry>,
}

impl Component {
    /// The index of `errors` in [`Self::streams`].
    pub fn errors_stream(&self) -> usize {
        self.streams.len() - 1
    }

    /// The fields that `keep` adds to a described stream.
    pub fn kept_fields(&self, stream: usize) -> &[Field] {
        &self.streams[stream].fields[self.description.streams[stream].fields.len()..]
    }
}

/// One stream into one port of a bolt.
#[derive(Debug)]
pub struct Input {
    /// `COMPONENT` or `COMPONENT.STREAM`.
    pub name: String,
    /// The sender.
    pub from: ComponentId,
    /// An index into the sender's [`Component::streams`].
    pub stream: usize,
    /// Which task gets each tuple.
    pub grouping: Grouping,
    /// An index into the reader's described ports.
    pub port: usize,
    /// The stream's fields, and after them [`ID`] if the port reads that.
    pub fields: Vec<Field>,
    /// For each of the port's fields, its index in [`Self::fields`].
    pub columns: Vec<usize>,
}

/// Which of a bolt's tasks gets a tuple. Keys are indexes of the stream's fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// One task, evenly.
    Shuffle,
    /// As `Shuffle`, preferring the sender's worker. The spec also calls it `none`.
    LocalOrShuffle,
    /// The task that owns the key.
    Fields(Vec<usize>),
    /// The less used of two tasks that the key chooses.
    PartialKey(Vec<usize>),
    /// Every task.
    All,
    /// The first task.
    Global,
    /// The task that the sender names.
    Direct,
}

pub(crate) fn errors_stream() -> Stream {
    let fields = [
        ("error", Kind::String),
        ("component", Kind::String),
        ("tuple", Kind::Json),
        ("raw", Kind::Bytes),
        ("origin", Kind::String),
    ];
    Stream { name: ERRORS.to_owned(), fields: fields.map(|(name, kind)| Field::new(name, kind)).into(), direct: false }
}
