//! The world `bolt`, on top of what `#[bolt]` generates.

use std::marker::PhantomData;

use crate::bindings::processor::{self, Call, Cause, Failure, KeyedChanges, Step};
use crate::bindings::types::{self, Batch, Problem};
use crate::column::Reader;
use crate::describe::Description;
use crate::error::{Outcome, Result};
use crate::frame::{Frame, NO_ROWS, Param, attempt};
use crate::instance;
use crate::tuple::Tuple;

#[doc(hidden)]
pub trait Bolt: Sized + 'static {
    fn describe(description: &mut Description);
    fn open(frame: &mut Frame) -> Result<Self>;
    fn tuples(&mut self, port: u32, frame: &mut Frame) -> Result;
    fn tick(&mut self, frame: &mut Frame) -> Result;
}

#[doc(hidden)]
pub struct Exported<B>(PhantomData<B>);

impl<B: Bolt> processor::Guest for Exported<B> {
    fn describe() -> String {
        Description::of(B::describe).to_json()
    }

    fn open(task: types::Task, settings: Batch, task_state: Option<Batch>) -> Result<(), Problem> {
        instance::open(Frame::new(&Description::of(B::describe), task, settings, task_state), B::open)
    }

    fn process(call: Call) -> Result<Step, Problem> {
        instance::call(|bolt: &mut B, frame| {
            (frame.input, frame.keyed, frame.consumed) = (call.input, Some(call.keyed), 0);
            (frame.stop_at_failure, frame.output_budget) = (call.stop_at_failure, call.output_budget as usize);
            frame.watermark = call.watermark;
            let result = match call.cause {
                Cause::Tuples(port) => bolt.tuples(port, frame),
                Cause::Tick | Cause::End => bolt.tick(frame),
            };
            let unchanged = KeyedChanges { written: Vec::new(), rows: NO_ROWS, deleted: Vec::new() };
            let step = Step {
                consumed: frame.consumed as u32,
                streams: frame.take_streams(),
                keyed: frame.keyed_changes.take().unwrap_or(unchanged),
                task_state: frame.row.changed.take(),
                failures: std::mem::take(&mut frame.failures),
            };
            result.map(|()| step)
        })
    }
}

/// Runs a port's handler on each input row.
#[doc(hidden)]
#[inline(always)]
pub fn on_tuples<T: Tuple, P: Param, R: Outcome<()>>(
    frame: &mut Frame,
    streams: &[&'static str],
    mut handler: impl FnMut(T::At<'_>, &mut P) -> R,
) -> Result {
    let input = std::mem::replace(&mut frame.input, NO_ROWS);
    let columns = Reader::all(&input, T::FIELDS);
    let mut params = P::begin(frame, streams)?;
    let (rows, budget, mut row) = (input.rows as usize, frame.output_budget, 0);
    while row < rows {
        let result = T::read(&columns, row, || None)
            .and_then(|tuple| attempt(&mut params, row, |params| handler(tuple, params)));
        row += 1;
        if let Err(error) = result {
            let ends_call = frame.stop_at_failure || matches!(*error.0, Problem::Unavailable(_));
            frame.failures.push(Failure { row: row as u32 - 1, problem: *error.0 });
            if ends_call {
                break;
            }
        }
        if params.emitted().1 > budget {
            break;
        }
    }
    frame.consumed = row;
    params.finish(frame);
    Ok(())
}
