//! What the engine asks of a spout or a bolt. Built-ins and WASM components answer alike, and the
//! engine trusts the answers: whatever comes from a guest is checked before it gets here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io};

use arrow_buffer::ScalarBuffer;
use async_trait::async_trait;

use crate::batch::{Batch, Column};
use crate::mailbox::Waker;
use crate::state::Delta;

/// Whatever opens a component's tasks.
#[derive(Clone)]
pub enum Code {
    /// For a spout.
    Spout(Arc<dyn SpoutFactory>),
    /// For a bolt.
    Bolt(Arc<dyn BoltFactory>),
}

/// How serious a line of the log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the usual levels")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Where a topology's log and its printed results go.
pub trait Console: Send + Sync {
    /// Adds a line to the log, under a task's name.
    fn log(&self, task: &TaskContext, level: Level, message: &str);

    /// Prints whole lines of results. It may block.
    fn print(&self, lines: &[u8]) -> io::Result<()>;
}

/// Where a task runs.
#[derive(Clone)]
pub struct TaskContext {
    /// The component's name.
    pub component: Arc<str>,
    /// Counts from 0.
    pub index: usize,
    /// How many tasks the component has.
    pub count: usize,
    /// For each described stream, how many tasks a direct tuple can name; 0 if nobody reads it so.
    pub targets: Vec<u32>,
    /// For each described stream, whether anything reads it.
    pub is_read: Vec<bool>,
    /// Whether a bolt gets only committed tuples.
    pub is_committed: bool,
    /// For the log and results.
    pub console: Arc<dyn Console>,
    /// Ends a spout's [`Progress::Waiting`].
    pub waker: Waker,
}

impl TaskContext {
    /// A message of this task, as one line of a log.
    pub fn log_line(&self, level: Level, message: &str) -> String {
        let level = match level {
            Level::Debug => "debug: ",
            Level::Info => "",
            Level::Warn => "warning: ",
            Level::Error => "error: ",
        };
        format!("{}[{}] {level}{}", self.component, self.index, crate::printable(message))
    }
}

/// Why a call as a whole had no effect.
#[derive(Debug)]
pub enum Fault {
    /// Something that the component needs is away. The engine waits and calls again.
    Unavailable(String),
    /// The instance is lost. The engine opens another, and looks for the tuple that did it.
    Crashed {
        /// What happened.
        cause: String,
        /// It used up its time, so that each further try is costly.
        timed_out: bool,
    },
    /// The topology cannot go on, and no one tuple is to blame.
    Failed(String),
    /// Nobody reads the printed results any more, so the topology stops quietly.
    OutputClosed,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unavailable(cause) | Self::Crashed { cause, .. } | Self::Failed(cause) => f.write_str(cause),
            Self::OutputClosed => f.write_str("standard output is closed"),
        }
    }
}

/// What the last commit had of a bolt.
pub struct Resumed<'a> {
    /// Whether the topology goes on from a commit at all.
    pub goes_on: bool,
    /// Whether this version is a return to an earlier one, whose output is then its own.
    pub is_return: bool,
    /// The state of each task that there was.
    pub task_states: &'a [Option<Batch>],
    /// Whether it may have handled tuples after that state, which it will now get again.
    pub may_repeat: bool,
}

/// Opens a bolt's tasks.
#[async_trait]
pub trait BoltFactory: Send + Sync {
    /// A new instance, which goes on from `task_state` if there is any.
    async fn open(&self, task: &TaskContext, task_state: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault>;

    /// Called once, before any task opens.
    async fn resume(&self, _resumed: Resumed<'_>) -> Result<(), Fault> {
        Ok(())
    }

    /// Called once, when every task of the topology has opened: the place for what cannot be undone.
    async fn start(&self, _tasks: usize) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether a call that crashes may have had effects outside. If so, each call gets one tuple.
    fn has_side_effects(&self) -> bool {
        false
    }

    /// Whether it may take so long over a tuple that what is staged for it must be bounded by time.
    fn may_be_slow(&self) -> bool {
        false
    }
}

/// An instance of a bolt.
#[async_trait]
pub trait Bolt: Send {
    /// One step. Nothing takes effect until it returns.
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault>;

    /// Called at each barrier: what it has written must be durable on return. It may return new task state.
    async fn flush(&mut self) -> Result<Option<Batch>, Fault> {
        Ok(None)
    }

    /// For a bolt that is described with entries. Such a one never crashes, and is never unavailable.
    fn keeper(&mut self) -> Option<&mut dyn Keeper> {
        None
    }
}

/// A bolt that keeps its keyed state itself, as [`crate::Entries`], and acts as time passes.
pub trait Keeper {
    /// Takes in saved entries, given their keys as stored. Their task had closed all up to `watermark`.
    fn load(&mut self, keys: &Column, entries: &Batch, watermark: i64);

    /// What the next checkpoint must add.
    fn save(&mut self) -> Option<Delta>;

    /// How many entries there are.
    fn entries(&self) -> usize;

    /// Whether anything waits for a time up to `limit`, which is past `watermark` if the input is
    /// quiet, and `i64::MAX` once it has ended.
    fn has_due(&mut self, limit: i64, watermark: i64) -> bool;

    /// Closes some of that, the earliest first.
    fn close(&mut self, limit: i64, watermark: i64) -> Step;
}

/// Why a bolt is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Tuples came in on this port, or the timers that call it are due.
    Tuples(usize),
    /// The spec's `tick` has passed.
    Tick,
    /// The input has ended.
    End,
}

/// What a bolt's step starts from.
pub struct Call<'a> {
    /// Why it is called.
    pub cause: Cause,
    /// The port's fields.
    pub input: &'a Batch,
    /// Empty unless the port is keyed.
    pub keyed: &'a KeyedState,
    /// No tuple from before this is expected; [`crate::DAWN`] until there is such a time.
    pub watermark: i64,
    /// End the call at the first row that fails.
    pub stop_at_failure: bool,
    /// End the call after the row that takes the output past this many bytes.
    pub output_budget: usize,
}

/// The keyed state of a call's input.
#[derive(Default)]
pub struct KeyedState {
    /// For each input row, the index of its key among the call's distinct keys.
    pub keys: Vec<u32>,
    /// For each distinct key, 1 if it has a row and 0 if it is new.
    pub known: Vec<u8>,
    /// A row for each distinct key, all null for a new one.
    pub rows: Batch,
}

/// Changes to keyed state. Keys are indexes among the call's distinct keys.
#[derive(Default)]
pub struct KeyedChanges {
    /// The keys whose rows are new or changed.
    pub written: ScalarBuffer<u32>,
    /// A row for each of those.
    pub rows: Batch,
    /// The keys whose rows are gone.
    pub deleted: ScalarBuffer<u32>,
}

/// The tuples that a call put on one stream.
#[derive(Clone, Default)]
pub struct Emitted {
    /// The stream's described fields.
    pub tuples: Batch,
    /// For each tuple, the input row that caused it. Empty when the call had no input rows.
    pub causes: ScalarBuffer<u32>,
    /// For each tuple of a direct stream, the task that gets it.
    pub targets: ScalarBuffer<u32>,
    /// Each tuple's time, if that is not its cause's.
    pub times: Option<Column>,
}

impl Emitted {
    /// Tuples, each with the input row that caused it.
    pub fn caused(tuples: Batch, causes: Vec<u32>) -> Self {
        Self { tuples, causes: causes.into(), ..Self::default() }
    }

    /// Tuples with times of their own.
    pub fn timed(tuples: Batch, times: Vec<i64>) -> Self {
        Self { tuples, times: Some(Column::of_times(times)), ..Self::default() }
    }
}

/// A result that cannot be emitted, though no one input row is to blame.
pub struct Unfit {
    /// As much of it as there is, as JSON.
    pub tuple: String,
    /// What is wrong with it.
    pub cause: String,
}

/// An input row that left no output and no change of state.
#[derive(Debug)]
pub struct RowFailure {
    /// Its index in the call's input.
    pub row: usize,
    /// Why.
    pub cause: String,
    /// It may work later. Such a row ends its call.
    pub unavailable: bool,
}

/// What a bolt's step did.
#[derive(Default)]
pub struct Step {
    /// How many input rows were handled, failed ones included.
    pub consumed: usize,
    /// One for each described stream, or none.
    pub streams: Vec<Emitted>,
    /// What became of the keyed state.
    pub keyed: KeyedChanges,
    /// The task state's one row, if it changed.
    pub task_state: Option<Batch>,
    /// In the order of their rows.
    pub failures: Vec<RowFailure>,
    /// They fail as tuples do.
    pub unfit: Vec<Unfit>,
}

/// Opens a spout's tasks.
#[async_trait]
pub trait SpoutFactory: Send + Sync {
    /// A new instance.
    async fn open(&self, task: &TaskContext) -> Result<Box<dyn Spout>, Fault>;

    /// Called once, before any task opens, with the splits that the last commit had. It fails if the
    /// source no longer fits them, and otherwise returns those to go on from.
    async fn resume(&self, splits: Vec<SavedSplit>) -> Result<Vec<SavedSplit>, Fault> {
        Ok(splits)
    }

    /// Whether new splits may appear at any time, so that it never ends. A split of such a spout is
    /// forgotten once it has ended, and its name is not used again.
    fn is_endless(&self) -> bool {
        false
    }

    /// Whether an executor reads each split to its end before the next, rather than all in turn.
    fn reads_splits_in_order(&self) -> bool {
        false
    }
}

/// How far a split has been read.
#[derive(Clone, Debug)]
pub struct SavedSplit {
    /// As `splits` gave it.
    pub name: String,
    /// One row, or `None` at its start.
    pub position: Option<Batch>,
    /// It is not read again.
    pub has_ended: bool,
    /// The latest that each `time` field has been in its tuples, by `COMPONENT.FIELD`.
    pub latest: BTreeMap<String, i64>,
}

/// An instance of a spout.
#[async_trait]
pub trait Spout: Send {
    /// Names the parts of the source that can be read apart. Task 0 is asked once an epoch.
    async fn splits(&mut self) -> Result<Vec<String>, Fault>;

    /// Reads up to `limit` tuples from a split, after `position`.
    async fn next(&mut self, split: &str, position: Option<&Batch>, limit: usize) -> Result<Read, Fault>;

    /// Whether a new version is on probation, so that the topology may well go back to its last commit.
    fn set_probation(&mut self, _is_on: bool) {}

    /// Everything up to `position` is committed.
    async fn committed(&mut self, _split: &str, _position: &Batch) -> Result<(), Fault> {
        Ok(())
    }
}

/// What is left of a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// More can be read now.
    More,
    /// More is on its way, and the spout will use its [`TaskContext::waker`].
    Waiting,
    /// As `Waiting`, but the source may have nothing for a long time.
    Listening,
    /// Nothing for now.
    CaughtUp,
    /// Nothing ever again.
    Ended,
}

/// Input that is no tuple.
#[derive(Clone, Debug)]
pub struct Unparsed {
    /// The input, as it was read.
    pub raw: Vec<u8>,
    /// Where it is, such as a file and a line.
    pub origin: String,
    /// What is wrong with it.
    pub cause: String,
}

/// What a spout's step did.
#[derive(Clone)]
pub struct Read {
    /// One for each described stream, or none.
    pub streams: Vec<Emitted>,
    /// What did not parse.
    pub unparsed: Vec<Unparsed>,
    /// Where to go on, if it moved.
    pub position: Option<Batch>,
    /// What is left.
    pub progress: Progress,
}
