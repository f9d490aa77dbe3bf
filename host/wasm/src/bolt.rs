//! A component of the world `bolt`, as the engine's [`Bolt`].

use std::sync::Arc;

use arrow_buffer::ToByteSlice;
use async_trait::async_trait;
use gale_engine::{Batch, Bolt, BoltFactory, Call, Cause, DAWN, Fault, KeyedChanges, RowFailure, Step, TaskContext};

use crate::bindings::{processor, types};
use crate::boundary::{self, lend};
use crate::loader::Loaded;
use crate::sandbox::Sandbox;

pub(crate) struct Factory {
    pub loaded: Arc<Loaded>,
    pub exports: processor::GuestIndices,
}

#[async_trait]
impl BoltFactory for Factory {
    async fn open(&self, task: &TaskContext, task_state: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        let (mut sandbox, instance) = Sandbox::open(&self.loaded.component, &self.loaded.rules, Some(task)).await?;
        let exports =
            self.exports.load(&mut sandbox.store, &instance).map_err(|error| Fault::Failed(format!("{error:#}")))?;
        let no_state = Batch::default();
        lend!(settings = &self.loaded.settings);
        lend!(state = task_state.unwrap_or(&no_state));
        let entry = sandbox.enter();
        let opened = exports.call_open(&mut sandbox.store, boundary::task(task), settings, task_state.map(|_| state));
        entry.finish(opened).await?.map_err(|problem| sandbox.fault(problem))?;
        Ok(Box::new(Instance { sandbox, exports, loaded: self.loaded.clone(), targets: task.targets.clone() }))
    }

    fn has_side_effects(&self) -> bool {
        self.loaded.rules.allow.has_side_effects()
    }

    fn may_be_slow(&self) -> bool {
        true
    }
}

struct Instance {
    sandbox: Sandbox,
    exports: processor::Guest,
    loaded: Arc<Loaded>,
    targets: Vec<u32>,
}

#[async_trait]
impl Bolt for Instance {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        lend!(input = call.input);
        lend!(rows = &call.keyed.rows);
        let lent = processor::Call {
            cause: match call.cause {
                Cause::Tuples(port) => processor::Cause::Tuples(port as u32),
                Cause::Tick => processor::Cause::Tick,
                Cause::End => processor::Cause::End,
            },
            input,
            keyed: processor::KeyedState { keys: call.keyed.keys.to_byte_slice(), known: &call.keyed.known, rows },
            watermark: Some(call.watermark).filter(|time| *time != DAWN),
            stop_at_failure: call.stop_at_failure,
            output_budget: call.output_budget as u32,
        };
        let step = match self.sandbox.enter().finish(self.exports.call_process(&mut self.sandbox.store, lent)).await? {
            Ok(step) => step,
            // Some tuple is to blame, and the engine finds it as it does after a crash.
            Err(types::Problem::Failed(cause)) => return Err(boundary::breach(self.sandbox.explain(cause))),
            Err(problem) => return Err(self.sandbox.fault(problem)),
        };
        let step =
            self.check(step, &call).map_err(|cause| boundary::breach(format!("its result is not valid: {cause}")))?;
        self.check_row_sizes(&step.keyed.rows)?;
        Ok(step)
    }
}

impl Instance {
    fn check(&self, step: processor::Step, call: &Call<'_>) -> Result<Step, String> {
        let description = &self.loaded.description;
        let (consumed, offered) = (step.consumed as usize, call.input.rows());
        if consumed > offered || (consumed == 0 && offered > 0) {
            return Err(format!("it consumed {consumed} of {offered} rows"));
        }
        let may_write_task_state = !description.has_broadcast_state()
            || matches!(call.cause, Cause::Tuples(port) if description.ports[port].broadcast);
        if step.task_state.is_some() && !may_write_task_state {
            return Err("only a broadcast port may write broadcast state".to_owned());
        }
        let written = boundary::indexes("the written keys", step.keyed.written, None, call.keyed.known.len())?;
        let keyed = KeyedChanges {
            rows: boundary::batch("the keyed state", step.keyed.rows, &description.keyed_state, Some(written.len()))?,
            written,
            deleted: boundary::indexes("the deleted keys", step.keyed.deleted, None, call.keyed.known.len())?,
        };
        Ok(Step {
            consumed,
            streams: boundary::streams(step.streams, &description.streams, consumed, &self.targets)?,
            keyed,
            task_state: step
                .task_state
                .map(|state| boundary::batch("the task state", state, &description.task_state, Some(1)))
                .transpose()?,
            failures: check_failures(&self.sandbox, step.failures, consumed, call.stop_at_failure)?,
            unfit: Vec::new(),
        })
    }

    fn check_row_sizes(&self, rows: &Batch) -> Result<(), Fault> {
        let limit = self.loaded.rules.limits.row;
        if rows.bytes() > limit.0 && (0..rows.rows()).any(|row| rows.bytes_at(row) > limit.0) {
            return Err(boundary::breach(format!("a key's state is larger than its `limits.row` of {limit}")));
        }
        Ok(())
    }
}

fn check_failures(
    sandbox: &Sandbox,
    failures: Vec<processor::Failure>,
    consumed: usize,
    stop_at_failure: bool,
) -> Result<Vec<RowFailure>, String> {
    let mut next_row = 0;
    let checked = |processor::Failure { row, problem }| {
        let (cause, unavailable) = match problem {
            types::Problem::Failed(cause) => (sandbox.explain(cause), false),
            types::Problem::Unavailable(cause) => (sandbox.explain(cause), true),
        };
        let row = row as usize;
        if !(next_row..consumed).contains(&row) {
            return Err(format!("the failed row {row} is out of order, or was not consumed"));
        } else if (unavailable || stop_at_failure) && row + 1 != consumed {
            return Err(format!("the call should have ended at row {row}, which failed: {cause}"));
        }
        next_row = row + 1;
        Ok(RowFailure { row, cause, unavailable })
    };
    failures.into_iter().map(checked).collect()
}
