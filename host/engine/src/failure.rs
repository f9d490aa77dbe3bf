//! Failed tuples, which go to `errors` or stop the topology, and the errors that stop it.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use gale_spec::{ComponentId, ERRORS, Secrets};
use serde::{Deserialize, Serialize};

use crate::batch::{BatchBuilder, Value};
use crate::component::{Emitted, Fault, TaskContext};
use crate::executor::Executor;
use crate::time::Causes;

const SHOWN_CHARACTERS: usize = 1000;

/// Why a topology could not start, or go on.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunError {
    /// Whose fault it is.
    pub blame: Blame,
    /// What happened, where, and what to do.
    pub message: String,
}

/// What must change for a topology to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Blame {
    /// This component's part of the spec. Nothing has run.
    Component(ComponentId),
    /// The same, as this component found when it opened.
    Opening(ComponentId),
    /// The command. Nothing has run.
    Command,
    /// Something that failed, and would again: a tuple, a component or a checkpoint.
    Failure,
    /// Something that may come back: the store, the network or another worker.
    Outside,
}

impl RunError {
    /// One with [`Blame::Failure`].
    pub fn failure(message: impl fmt::Display) -> Self {
        Self { blame: Blame::Failure, message: message.to_string() }
    }

    /// One with [`Blame::Outside`].
    pub fn outside(message: impl fmt::Display) -> Self {
        Self { blame: Blame::Outside, message: message.to_string() }
    }

    /// Only the worker that has a secret knows it, so it is hidden before the error leaves there.
    pub(crate) fn hiding(self, secrets: &Secrets) -> Self {
        Self { message: secrets.hide(&self.message), ..self }
    }
}

/// What the innermost of a chain of errors says.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl From<tokio::task::JoinError> for RunError {
    fn from(panic: tokio::task::JoinError) -> Self {
        Self::failure(format!("a fault in Gale itself: {panic}"))
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RunError {}

/// Why an executor ends early.
pub(crate) enum Halt {
    Failed(RunError),
    OutputClosed,
}

impl From<RunError> for Halt {
    fn from(error: RunError) -> Self {
        Self::Failed(error)
    }
}

impl Halt {
    pub fn of(fault: Fault, task: &TaskContext) -> Self {
        match fault {
            Fault::OutputClosed => Self::OutputClosed,
            fault => RunError::failure(format!("{} failed: {fault}", name(task))).into(),
        }
    }

    pub fn into_error(self) -> RunError {
        match self {
            Self::Failed(error) => error,
            Self::OutputClosed => RunError::failure(Fault::OutputClosed),
        }
    }
}

fn name(task: &TaskContext) -> String {
    if task.count == 1 {
        format!("`{}`", task.component)
    } else {
        format!("`{}` (task {})", task.component, task.index)
    }
}

/// What failed.
pub(crate) enum Subject {
    /// A tuple, as JSON.
    Tuple(String),
    /// The key whose timer it was, as JSON.
    Timer(String),
    /// What would have been emitted, as JSON.
    Result(String),
    Unparsed {
        raw: Vec<u8>,
        origin: String,
    },
    Tick,
}

pub(crate) struct Failure {
    pub subject: Subject,
    pub cause: String,
    /// Its row of the call's input, if it has one.
    pub row: Option<usize>,
}

/// Puts a task's failures on its `errors` stream. If nobody reads it, the first stops the topology.
pub(crate) fn report(
    mut failures: Vec<Failure>,
    task: &TaskContext,
    causes: &Causes<'_>,
    executor: &mut Executor,
) -> Result<(), Halt> {
    let Executor { plan, id, counters, outbox, .. } = &*executor;
    failures.iter_mut().for_each(|failure| failure.cause = plan.secrets.hide(&failure.cause));
    let component = &plan[*id];
    let Some(first) = failures.first() else { return Ok(()) };
    let stream = component.errors_stream();
    if !outbox.is_read(stream) {
        counters.failed.fetch_add(1, Relaxed);
        return Err(RunError::failure(first.explain(task)).into());
    }
    counters.failed.fetch_add(failures.len() as u64, Relaxed);
    let mut tuples = BatchBuilder::new(component.streams[stream].unstamped());
    for Failure { subject, cause, .. } in &failures {
        let [tuple, raw, origin] = match subject {
            Subject::Tuple(json) | Subject::Timer(json) | Subject::Result(json) => {
                [Value::Json(json), Value::Null, Value::Null]
            }
            Subject::Unparsed { raw, origin } => [Value::Null, Value::Bytes(raw), Value::String(origin)],
            Subject::Tick => [Value::Null; 3],
        };
        tuples.push([Value::String(cause), Value::String(&component.name), tuple, raw, origin]);
    }
    let rows: Option<Vec<u32>> = failures.iter().map(|failure| Some(failure.row? as u32)).collect();
    let slot = task.index / component.executors;
    executor.emit(slot, stream, Emitted::caused(tuples.finish(), rows.unwrap_or_default()), causes);
    Ok(())
}

impl Failure {
    fn explain(&self, task: &TaskContext) -> String {
        let (name, cause) = (name(task), &self.cause);
        let shown = |text: &str| shortened(text, SHOWN_CHARACTERS);
        let what = match &self.subject {
            Subject::Tuple(json) => format!("{name} failed on a tuple: {cause}\n  tuple: {}", shown(json)),
            Subject::Timer(json) => format!("{name} failed on a timer: {cause}\n  key: {}", shown(json)),
            Subject::Result(json) => format!("{name} failed on a result: {cause}\n  result: {}", shown(json)),
            Subject::Unparsed { raw, origin } => {
                format!("{origin}: {cause}\n  input of {name}: {}", shown(&String::from_utf8_lossy(raw)))
            }
            Subject::Tick => format!("{name} failed on a tick: {cause}"),
        };
        format!("{what}\nTo go on past such failures, have a bolt read `{}.{ERRORS}`.", task.component)
    }
}

/// `text`, cut after so many characters.
pub fn shortened(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(cut, _)| format!("{}...", &text[..cut]))
}
