//! A checked topology: every name resolved, every field in place.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::description::{Description, Field, Kind, Role, Stream};
use crate::document::Retry;
use crate::hosts::Hosts;
use crate::problem::Span;
use crate::secrets::Secrets;
use crate::time::EventTime;

/// Keys hash to this many groups, so it is also the most tasks that a component can have.
pub const KEY_GROUPS: usize = 720;

/// The stream that carries a component's failed tuples.
pub const ERRORS: &str = "errors";

/// The field that a bolt with `deliver: committed` can read for a tuple's stable id.
pub const ID: &str = "$id";

/// The stream of a window or a join for tuples that came after their time.
pub const LATE: &str = "late";

/// The field that has a tuple's time, on the streams that lead to a bolt which uses time.
pub const TIME: &str = "$time";

/// The field that says which split a tuple comes of, on the streams that lead to one of [`Plan::parsers`].
pub const SPLIT: &str = "$split";

/// The field of keyed state that has a key's timer on the tuples' time, and the port that it calls.
pub const TIMER: &str = "$timer";

/// As [`TIMER`], on the host's clock.
pub const CLOCK_TIMER: &str = "$clock-timer";

/// A field of keyed state that the bolt does not see. It has the time of the [`TIMER`], if that must not fire early.
pub const REPEAT: &str = "$timer-repeat";

/// The last field of keyed state under `ttl`, which the bolt does not see either: when the row was written.
pub const WRITTEN: &str = "$written";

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
    /// The bolts with `time` whose watermarks the spouts make, split by split, from the times that
    /// those bolts report back. The first has the watermark with the index 1, and so on.
    pub parsers: Vec<ComponentId>,
    /// What no message may show.
    pub secrets: Secrets,
}

impl Plan {
    /// How many watermarks there are: that of the tuples' own time, and each parser's.
    pub fn watermarks(&self) -> usize {
        self.parsers.len() + 1
    }

    /// The index of the watermark that the spouts make for this bolt, if it is a parser.
    pub fn watermark_for(&self, bolt: ComponentId) -> Option<usize> {
        self.parsers.iter().position(|parser| *parser == bolt).map(|place| place + 1)
    }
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
    /// Which of the fields that it emits is the event time.
    pub time: Option<EventTime>,
    /// The fields that its input's event time was read from. With none, its time is the spouts' clock.
    pub time_basis: BTreeSet<String>,
    /// The indexes of the watermarks that its readers need.
    pub watermarks: Vec<usize>,
    /// The timers that a bolt's keys have.
    pub timers: Vec<Timer>,
    /// How long a key's state outlives its last write.
    pub ttl: Option<Duration>,
}

impl Component {
    /// The index of `errors` in [`Self::streams`].
    pub fn errors_stream(&self) -> usize {
        self.streams.len() - 1
    }

    /// As [`Self::time_basis`], for what it emits.
    pub fn emitted_basis(&self) -> BTreeSet<String> {
        self.time.as_ref().map_or_else(|| self.time_basis.clone(), |time| [time.field.clone()].into())
    }

    /// The fields that `keep` adds to a described stream.
    pub fn kept_fields(&self, stream: usize) -> &[Field] {
        let Some(described) = self.description.streams.get(stream) else { return &[] };
        &self.streams[stream].unstamped()[described.fields.len()..]
    }
}

/// A field of keyed state that calls a port when its time has come.
#[derive(Debug)]
pub struct Timer {
    /// It goes by the host's clock, and not by the tuples' time.
    pub is_on_clock: bool,
    /// An index into the described keyed state.
    pub state_column: usize,
    /// An index into the described ports.
    pub port: usize,
    /// The key's fields, and then [`TIME`].
    pub fields: Vec<Field>,
    /// The indexes of the key's.
    pub key: Vec<usize>,
    /// For each of the port's fields, its index in [`Self::fields`].
    pub columns: Vec<usize>,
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
    /// Whether the bolt's time is that of these tuples.
    pub sets_time: bool,
    /// The indexes of the watermarks that it holds back.
    pub watermarks: Vec<usize>,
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
    Stream { name: ERRORS.to_owned(), fields: Field::list(&fields), direct: false }
}
