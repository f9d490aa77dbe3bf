//! What a component says of itself. `wit/README.md` documents the JSON form.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::plan::{CLOCK_TIMER, ERRORS, ID, REPEAT, SPLIT, TIME, TIMER, WRITTEN};

const VERSION: u32 = 1;
const MAX_LIST_LENGTH: usize = 1024;

/// The kind of a field's values. Any value may also be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// True or false.
    Bool,
    /// A signed 64-bit integer.
    Int,
    /// A 64-bit float.
    Float,
    /// UTF-8 text.
    String,
    /// Any bytes.
    Bytes,
    /// Microseconds since 1970, UTC.
    Time,
    /// Anything nested, as JSON text.
    Json,
}

impl Kind {
    /// Whether values differ in length, and so are stored as offsets and bytes.
    pub fn is_variable(self) -> bool {
        matches!(self, Self::String | Self::Bytes | Self::Json)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A named value of a tuple or of state.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Field {
    /// Unique among its neighbours.
    pub name: String,
    /// The kind of its values.
    pub kind: Kind,
}

impl Field {
    /// A field of this name and kind.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind }
    }

    /// A field for each name and kind.
    pub fn list(fields: &[(&str, Kind)]) -> Vec<Self> {
        fields.iter().map(|(name, kind)| Self::new(*name, *kind)).collect()
    }

    /// The index of the field called `name`.
    pub fn position(fields: &[Self], name: &str) -> Option<usize> {
        fields.iter().position(|field| field.name == name)
    }

    /// Whether Gale puts it on tuples for its own use.
    pub fn is_stamp(&self) -> bool {
        [TIME, SPLIT].contains(&self.name.as_str())
    }

    /// Whether Gale adds it to keyed state for its own use, after the bolt's fields.
    pub fn is_note(&self) -> bool {
        [REPEAT, WRITTEN].contains(&self.name.as_str())
    }

    /// The kind of each field.
    pub fn kinds(fields: &[Self]) -> Vec<Kind> {
        fields.iter().map(|field| field.kind).collect()
    }

    /// The name of each field.
    pub fn names(fields: &[Self]) -> impl Iterator<Item = &str> {
        fields.iter().map(|field| field.name.as_str())
    }
}

/// Which of the two kinds of component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Brings tuples in.
    Spout,
    /// Reads tuples.
    Bolt,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A key that a component takes under `with`.
#[derive(Clone, Debug, Deserialize)]
pub struct Setting {
    /// The key.
    pub name: String,
    /// What its value is read as.
    pub kind: Kind,
    /// Whether a spec must give it.
    #[serde(default)]
    pub required: bool,
}

/// One way into a bolt.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Port {
    /// What an input's `port` calls it.
    pub name: String,
    /// The fields that it reads.
    pub fields: Vec<Field>,
    /// It uses keyed state, so its inputs need a `fields` grouping.
    #[serde(default)]
    pub keyed: bool,
    /// It writes broadcast state, so its inputs need the `all` grouping.
    #[serde(default)]
    pub broadcast: bool,
    /// It fills a table that other tuples are looked up in. For built-ins.
    #[serde(skip)]
    pub is_table: bool,
}

impl Port {
    /// Whether a key's timer calls it, and no input.
    pub fn is_timer(&self) -> bool {
        is_timer(&self.name)
    }

    /// Whether it only brings what other tuples are judged by, so that it has no say in the time.
    pub(crate) fn is_aside(&self) -> bool {
        self.broadcast || self.is_table
    }
}

fn is_timer(name: &str) -> bool {
    [TIMER, CLOCK_TIMER].contains(&name)
}

/// One way out of a component.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stream {
    /// What an input calls it, after the component's name and a dot.
    pub name: String,
    /// The fields of its tuples.
    pub fields: Vec<Field>,
    /// The sender names the task that gets each tuple.
    #[serde(default)]
    pub direct: bool,
}

impl Stream {
    /// The stream that an input reads when it names only the component.
    pub const DEFAULT: &str = "default";

    /// The default stream, with these fields.
    pub fn default_with(fields: Vec<Field>) -> Self {
        Self { name: Self::DEFAULT.to_owned(), fields, direct: false }
    }

    /// Its fields, without the stamps that Gale has put after them.
    pub fn unstamped(&self) -> &[Field] {
        &self.fields[..self.fields.iter().take_while(|field| !field.is_stamp()).count()]
    }
}

/// A component's settings, ports, streams and state.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Description {
    /// The keys under `with`. A built-in checks its own.
    pub settings: Vec<Setting>,
    /// A bolt's ports. An input that names none goes to the first.
    pub ports: Vec<Port>,
    /// The streams that it emits.
    pub streams: Vec<Stream>,
    /// The row that a bolt keeps for each key.
    pub keyed_state: Vec<Field>,
    /// The row that a bolt keeps for each task.
    pub task_state: Vec<Field>,
    /// How far a spout has read in a split.
    pub position: Vec<Field>,
    /// Whether a bolt has a tick handler.
    pub ticks: bool,
    /// Whether a bolt reads the watermark.
    pub watermark: bool,
    /// For a built-in that keeps its keyed state itself, as many entries for each key: the settings
    /// that give the entries their meaning, by the fields that they concern.
    #[serde(skip)]
    pub entry_terms: BTreeMap<String, String>,
    /// Its stream `late` must be read. For built-ins.
    #[serde(skip)]
    pub needs_late_reader: bool,
    /// The ports stand for the spec's inputs, in order. For built-ins that take any fields.
    #[serde(skip)]
    pub port_per_input: bool,
    /// It gets only committed tuples, unless the spec says otherwise. For built-ins.
    #[serde(skip)]
    pub prefers_committed: bool,
    /// It sorts out its tasks' state itself when their number changes. For built-ins.
    #[serde(skip)]
    pub rescales_task_state: bool,
    /// Its tasks share memory, so on a cluster they stay in one worker. For built-ins.
    #[serde(skip)]
    pub shares_memory: bool,
    /// What it has read cannot be read again, so the topology cannot be changed live. For built-ins.
    #[serde(skip)]
    pub cannot_replay: bool,
}

impl Description {
    /// Reads what a component's `describe` returned.
    pub fn parse(json: &str, role: Role) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if version != VERSION {
            return Err(format!("it has version {version}, and this Gale reads version {VERSION}"));
        }
        let description: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        description.validate(role)?;
        Ok(description)
    }

    /// Whether the task state is the same in every task, because only `all` ports write it.
    pub fn has_broadcast_state(&self) -> bool {
        self.ports.iter().any(|port| port.broadcast)
    }

    /// Whether it has [`Self::entry_terms`].
    pub fn has_entries(&self) -> bool {
        !self.entry_terms.is_empty()
    }

    pub(crate) fn uses_time(&self) -> bool {
        let reads_time = |port: &Port| port.name == TIMER || Field::position(&port.fields, TIME).is_some();
        self.watermark || self.ports.iter().any(reads_time)
    }

    /// Whether the number of tasks can change with no loss of task state.
    pub fn can_rescale(&self) -> bool {
        self.task_state.is_empty() || self.has_broadcast_state() || self.rescales_task_state
    }

    fn validate(&self, role: Role) -> Result<(), String> {
        distinct("settings", self.settings.iter().map(|setting| setting.name.as_str()))?;
        distinct("ports", self.ports.iter().filter(|port| !port.is_timer()).map(|port| port.name.as_str()))?;
        distinct("streams", self.streams.iter().map(|stream| stream.name.as_str()))?;
        for port in &self.ports {
            distinct("fields", Field::names(&port.fields).filter(|name| ![ID, TIME].contains(name)))?;
        }
        distinct("fields", Field::names(&self.keyed_state).filter(|name| !is_timer(name)))?;
        for fields in self.streams.iter().map(|stream| &stream.fields).chain([&self.task_state, &self.position]) {
            distinct("fields", Field::names(fields))?;
        }
        [TIMER, CLOCK_TIMER].into_iter().try_for_each(|name| self.validate_timer(name))?;
        if self.streams.iter().any(|stream| stream.name == ERRORS) {
            return Err(format!("the stream `{ERRORS}` is Gale's own, for tuples that fail"));
        }
        if role == Role::Bolt && self.ports.first().is_none_or(Port::is_timer) {
            return Err("a bolt needs at least one port, and the first must be for tuples".to_owned());
        }
        if role == Role::Spout && !self.ports.is_empty() {
            return Err("a spout has no ports".to_owned());
        }
        Ok(())
    }

    fn validate_timer(&self, name: &str) -> Result<(), String> {
        let fields: Vec<&Field> = self.keyed_state.iter().filter(|field| field.name == name).collect();
        let ports: Vec<&Port> = self.ports.iter().filter(|port| port.name == name).collect();
        match (&fields[..], &ports[..]) {
            ([], []) => Ok(()),
            ([], _) => Err(format!("it has a handler for `{name}`, and no such timer in its keyed state")),
            (_, []) => Err(format!("its keyed state has a `{name}`, and it has no handler for that")),
            ([Field { kind: Kind::Time, .. }], [Port { keyed: true, broadcast: false, .. }]) => Ok(()),
            _ => Err(format!("`{name}` must be one time in its keyed state, with one handler that takes that state")),
        }
    }
}

fn distinct<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    for name in names {
        if name.is_empty() || name.starts_with('$') {
            return Err(format!("one of its {what} is called `{name}`, and a name cannot be empty or start with `$`"));
        } else if !seen.insert(name) {
            return Err(format!("two of its {what} are called `{name}`"));
        } else if seen.len() > MAX_LIST_LENGTH {
            return Err(format!("it is past the limit of {MAX_LIST_LENGTH} {what}"));
        }
    }
    Ok(())
}
