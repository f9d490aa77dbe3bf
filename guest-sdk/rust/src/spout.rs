//! The world `spout`, on top of what `#[spout]` generates.

use std::marker::PhantomData;

use crate::bindings::source::{self, Read};
use crate::bindings::types::{self, Batch, Problem};
use crate::describe::Description;
use crate::error::{Outcome, Result};
use crate::frame::{Frame, Kept, Param, attempt};
use crate::instance;

/// A call ends once it has emitted this much, however few tuples that is.
const OUTPUT_BUDGET: usize = 1 << 20;

/// What is left of the split that a spout's handler has just read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// More can be read now.
    More,
    /// Nothing for now. The handler is called again within 100 ms.
    CaughtUp,
    /// Nothing ever again.
    Ended,
}

#[doc(hidden)]
pub trait Spout: Sized + 'static {
    fn describe(description: &mut Description);
    fn open(frame: &mut Frame) -> Result<Self>;
    fn next(&mut self, limit: usize, frame: &mut Frame) -> Result<Progress>;

    fn splits(&mut self, _: &mut Frame) -> Result<Vec<String>> {
        Ok(vec!["default".to_owned()])
    }

    fn committed(&mut self, _: &mut Frame) -> Result {
        Ok(())
    }
}

#[doc(hidden)]
pub struct Exported<S>(PhantomData<S>);

impl<S: Spout> source::Guest for Exported<S> {
    fn describe() -> String {
        Description::of(S::describe).to_json()
    }

    fn open(task: types::Task, settings: Batch) -> Result<(), Problem> {
        instance::open(Frame::new(&Description::of(S::describe), task, settings, None), S::open)
    }

    fn splits() -> Result<Vec<String>, Problem> {
        instance::call(S::splits)
    }

    fn next(split: String, position: Option<Batch>, limit: u32) -> Result<Read, Problem> {
        instance::call(|spout: &mut S, frame| {
            if let Some(error) = frame.put_off.take() {
                return Err(error);
            }
            (frame.split, frame.row) = (split, Kept { saved: position, ..Kept::default() });
            let progress = spout.next(limit as usize, frame);
            let (streams, position) = (frame.take_streams(), frame.row.changed.take());
            let progress = match progress? {
                Progress::More => source::Progress::More,
                Progress::CaughtUp => source::Progress::CaughtUp,
                Progress::Ended => source::Progress::Ended,
            };
            Ok(Read { streams, position, progress })
        })
    }

    fn committed(split: String, position: Batch) -> Result<(), Problem> {
        instance::call(|spout: &mut S, frame| {
            (frame.split, frame.row) = (split, Kept { saved: Some(position), ..Kept::default() });
            spout.committed(frame)
        })
    }
}

/// Runs the handler until it has emitted `limit` tuples, has run as often, or has no more.
#[doc(hidden)]
#[inline(always)]
pub fn read<P: Param, R: Outcome<Progress>>(
    frame: &mut Frame,
    streams: &[&'static str],
    limit: usize,
    mut handler: impl FnMut(&mut P) -> R,
) -> Result<Progress> {
    let mut params = P::begin(frame, streams)?;
    let mut result = Ok(Progress::More);
    for turn in 0..limit {
        match attempt(&mut params, 0, &mut handler) {
            // What the turns before it read is handed over first.
            Err(error) if turn > 0 => frame.put_off = Some(error),
            Ok(Progress::More) if matches!(params.emitted(), (tuples, bytes) if tuples < limit && bytes < OUTPUT_BUDGET) =>
            {
                continue;
            }
            last => result = last,
        }
        break;
    }
    params.finish(frame);
    result
}
