//! What a handler can learn of its surroundings, and its way to the log.

use std::ops::Deref;

use crate::bindings::host;
pub use crate::bindings::host::Level;
use crate::column::Reader;
use crate::describe::Description;
use crate::error::{Error, Result};
use crate::frame::{Frame, Param};
use crate::tuple::Tuple;

/// Writes a line to the topology's log. `println!` and `eprintln!` do too, at the level `Info`.
pub fn log(level: Level, message: impl std::fmt::Display) {
    host::log(level, &message.to_string());
}

/// Where this instance runs.
#[derive(Clone, Debug)]
pub struct Task {
    /// The component's name in the spec.
    pub component: String,
    /// Counts from 0.
    pub index: usize,
    /// How many tasks the component has.
    pub count: usize,
}

impl Param for Task {
    fn begin(frame: &mut Frame, _: &[&'static str]) -> Result<Self> {
        Ok(frame.task.clone())
    }
}

/// The name of the split that a spout is reading, as its `splits` gave it.
pub struct Split(String);

impl Deref for Split {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Param for Split {
    fn begin(frame: &mut Frame, _: &[&'static str]) -> Result<Self> {
        Ok(Self(frame.split.clone()))
    }
}

/// The spec's `with`, as a tuple that borrows nothing. `gale check` refuses a spec that has another
/// key, or that leaves out a field with no default that is no `Option`.
pub struct Settings<S>(Box<S>);

impl<S> Deref for Settings<S> {
    type Target = S;

    #[inline(always)]
    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S: for<'a> Tuple<At<'a> = S> + 'static> Param for Settings<S> {
    fn describe(description: &mut Description, _: &'static str, _: bool) {
        description.set_row("settings", S::FIELDS);
        description.check_settings = Some(|frame| Self::begin(frame, &[]).map(|settings| settings.finish(frame)));
    }

    fn begin(frame: &mut Frame, _: &[&'static str]) -> Result<Self> {
        if let Some(settings) = frame.settings.decoded.take().and_then(|decoded| decoded.downcast().ok()) {
            return Ok(Self(settings));
        }
        let saved = frame.settings.saved.as_ref().expect("an instance opens with its settings");
        let settings = S::read(&Reader::all(saved, S::FIELDS), 0, || None);
        settings
            .map(|settings| Self(Box::new(settings)))
            .map_err(|error| Error::new(format_args!("the setting {error}")))
    }

    fn finish(self, frame: &mut Frame) {
        frame.settings.decoded = Some(self.0);
    }
}
