//! One task of a bolt: an instance, its state, and what becomes of each call's result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gale_spec::{Component, Field, Grouping};

use crate::backoff::Outage;
use crate::batch::{Batch, Column};
use crate::checkpoint::{DroppedState, RestoredTask, TaskSnapshot, kept_fields};
use crate::component::{
    Bolt, BoltFactory, Call, Cause, Fault, KeyedChanges, KeyedState, RowFailure, Step, TaskContext,
};
use crate::executor::Executor;
use crate::failure::{self, Failure, Halt, Subject};
use crate::outbox::Outgoing;
use crate::sizer::OUTPUT_BUDGET;
use crate::state::Table;

/// Some tuples or a tick for one task. It may take several calls.
pub(super) struct Job {
    pub slot: usize,
    cause: Cause,
    /// The input that the tuples came on.
    input: Option<usize>,
    /// Those still to do, with all of the stream's fields. A tick counts as one row with none.
    rest: Batch,
    /// A crash happened within this many of the next rows, so calls are halved until it is found.
    suspects: usize,
    /// The crash was a timeout, and halving would wait it out each time.
    goes_one_by_one: bool,
    /// How often the next row has failed.
    failures: u32,
}

impl Job {
    pub fn of_tuples(slot: usize, input: usize, component: &Component, batch: Batch) -> Self {
        Self {
            input: Some(input),
            rest: batch,
            ..Self::without_tuples(slot, Cause::Tuples(component.inputs[input].port))
        }
    }

    pub fn without_tuples(slot: usize, cause: Cause) -> Self {
        Self {
            slot,
            cause,
            input: None,
            rest: Batch::new(1, Vec::new()),
            suspects: 0,
            goes_one_by_one: false,
            failures: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.rest.rows() == 0
    }

    /// The rows for the next call. Calls are of even size, so that none gets a small remainder.
    fn next_rows(&self, limit: usize) -> usize {
        match self.suspects {
            0 => self.rest.rows().div_ceil(self.rest.rows().div_ceil(limit + limit / 2)),
            _ if self.goes_one_by_one => 1,
            suspects => suspects.div_ceil(2),
        }
    }

    fn advance(&mut self, rows: usize) {
        if rows > 0 {
            self.rest = self.rest.slice(rows, self.rest.rows() - rows);
            self.suspects = self.suspects.saturating_sub(rows);
            self.failures = 0;
        }
    }

    /// The fields of the stream that the tuples came on.
    fn fields<'a>(&self, component: &'a Component) -> &'a [Field] {
        self.input.map_or(&[], |input| &component.inputs[input].fields)
    }
}

/// A task's code.
pub(crate) struct NewBolt {
    context: TaskContext,
    factory: Arc<dyn BoltFactory>,
    instance: Option<Box<dyn Bolt>>,
}

impl NewBolt {
    pub async fn open(
        context: TaskContext,
        factory: Arc<dyn BoltFactory>,
        task_state: Option<&Batch>,
    ) -> Result<Self, Fault> {
        let instance = match factory.open(&context, task_state).await {
            // The first call opens it again, and waits for as long as that takes.
            Err(Fault::Unavailable(_)) => None,
            opened => Some(opened?),
        };
        Ok(Self { context, factory, instance })
    }
}

pub(crate) struct BoltTask {
    context: TaskContext,
    factory: Arc<dyn BoltFactory>,
    /// `None` from a crash until the next call.
    instance: Option<Box<dyn Bolt>>,
    pub(super) table: Table,
    task_state: Option<Batch>,
    /// It has had its last tick, and no tuple since: a run that goes on may find more input.
    pub(super) has_ended: bool,
    outage: Outage,
}

impl BoltTask {
    pub async fn open(
        context: TaskContext,
        factory: Arc<dyn BoltFactory>,
        restored: RestoredTask,
    ) -> Result<Self, Fault> {
        let RestoredTask { table, task_state, has_ended } = restored;
        let NewBolt { context, factory, instance } = NewBolt::open(context, factory, task_state.as_ref()).await?;
        Ok(Self { context, factory, instance, table, task_state, has_ended, outage: Outage::new() })
    }

    /// Goes on with new code, which the executor's plan describes by now, and with the state by its names.
    pub(super) fn switch(&mut self, new: NewBolt, old: &Component, dropped: &[DroppedState], executor: &Executor) {
        let (before, after) = (&old.description, &executor.component().description);
        self.table.refit(&kept_fields(&old.name, &before.keyed_state, dropped), &after.keyed_state);
        let refit = |row: Batch| row.refit(&kept_fields(&old.name, &before.task_state, dropped), &after.task_state);
        self.task_state = self.task_state.take().filter(|_| !after.task_state.is_empty()).map(refit);
        // An instance gets the task state when it opens, so with any it is opened again.
        let instance = new.instance.filter(|_| self.task_state.is_none());
        (self.context, self.factory, self.instance) = (new.context, new.factory, instance);
    }

    pub(super) fn index(&self) -> usize {
        self.context.index
    }

    pub(super) fn into_table(self) -> (usize, Table) {
        (self.context.index, self.table)
    }

    /// Makes what the instance has written durable.
    pub(super) async fn flush(&mut self) -> Result<(), Halt> {
        if let Some(instance) = &mut self.instance
            && let Some(state) = instance.flush().await.map_err(|fault| Halt::of(fault, &self.context))?
        {
            self.task_state = Some(state);
        }
        Ok(())
    }

    /// Its keyed state is left for the table to copy out.
    pub(super) fn begin_snapshot(&mut self) -> TaskSnapshot {
        self.table.begin_delta();
        TaskSnapshot {
            index: self.context.index,
            keyed: None,
            task_state: self.task_state.clone(),
            has_ended: self.has_ended,
        }
    }

    /// Makes one call for `job`, and returns how long to wait before the next, if at all.
    pub(super) async fn step(&mut self, job: &mut Job, executor: &mut Executor) -> Result<Option<Duration>, Halt> {
        self.has_ended &= job.input.is_none();
        let is_fresh = self.instance.is_none();
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => match self.factory.open(&self.context, self.task_state.as_ref()).await {
                Ok(instance) => instance,
                Err(Fault::Unavailable(cause)) => {
                    return Ok(Some(self.outage.goes_on(cause, &self.context, &executor.counters)));
                }
                Err(fault) => return Err(Halt::of(fault, &self.context)),
            },
        };
        let (started, keys_before) = (Instant::now(), self.table.len());
        let (rows, result) = self.call(&mut *instance, job, executor).await;
        self.table.store(result.as_ref().map_or(&KeyedChanges::default(), |step| &step.keyed));
        executor.counters.keys.fetch_add(self.table.len() as i64 - keys_before as i64, Relaxed);
        if !matches!(result, Err(Fault::Crashed { .. })) {
            self.instance = Some(instance);
        }
        let only_row = |cause, unavailable| Step {
            consumed: 1,
            failures: vec![RowFailure { row: 0, cause, unavailable }],
            ..Step::default()
        };
        let step = match result {
            Ok(step) if job.input.is_none() => Step { consumed: 1, ..step },
            Ok(step) => {
                let bytes = step.streams.iter().map(|emitted| emitted.tuples.bytes()).sum();
                executor.sizer.record(step.consumed, bytes, started.elapsed());
                step
            }
            Err(Fault::Unavailable(cause)) => only_row(cause, true),
            // A crash may come of what earlier tuples left in the instance, so it counts against a
            // tuple only when that tuple is the first and only one that the instance gets.
            Err(Fault::Crashed { cause, .. }) if rows == 1 && is_fresh => only_row(cause, false),
            Err(Fault::Crashed { timed_out, .. }) => {
                (job.suspects, job.goes_one_by_one) = (rows, timed_out);
                return Ok(None);
            }
            Err(fault) => return Err(Halt::of(fault, &self.context)),
        };
        self.apply(step, job, executor)
    }

    /// The number of rows that the instance was given, and what came of them.
    async fn call(
        &mut self,
        instance: &mut dyn Bolt,
        job: &Job,
        executor: &mut Executor,
    ) -> (usize, Result<Step, Fault>) {
        let component = &executor.plan[executor.id];
        let mut rows = if self.factory.has_side_effects() { 1 } else { job.next_rows(executor.sizer.rows()) };
        let (mut input, mut keyed) = (Batch::default(), KeyedState::default());
        if let Some(wired) = job.input.map(|input| &component.inputs[input]) {
            if component.description.ports[wired.port].keyed
                && let Grouping::Fields(key) = &wired.grouping
            {
                keyed = self.table.fetch(&job.rest.slice(0, rows), key);
                rows = keyed.keys.len();
            }
            input = job.rest.project(&wired.columns).slice(0, rows);
        }
        let stop_at_failure = component.retry.is_some() || !executor.outbox.is_read(component.errors_stream());
        let call =
            Call { cause: job.cause, input: &input, keyed: &keyed, stop_at_failure, output_budget: OUTPUT_BUDGET };
        (rows, instance.process(call).await)
    }

    fn apply(&mut self, mut step: Step, job: &mut Job, executor: &mut Executor) -> Result<Option<Duration>, Halt> {
        let Executor { plan, id, outbox, counters, .. } = executor;
        let component = &plan[*id];
        let fields = job.fields(component);

        // The row that ended the call may be due another try.
        let earlier_failures = if step.consumed == 1 { job.failures } else { 0 };
        let retry = component.retry.filter(|retry| earlier_failures < retry.times);
        let again = step.failures.pop_if(|last| last.row + 1 == step.consumed && (last.unavailable || retry.is_some()));
        let done = step.consumed - usize::from(again.is_some());

        if step.task_state.is_some() {
            self.task_state = step.task_state;
        }
        for (stream, emitted) in step.streams.into_iter().enumerate() {
            counters.emitted.fetch_add(emitted.tuples.rows() as u64, Relaxed);
            let keep = |kept: &Field| match Field::position(fields, &kept.name) {
                Some(column) => job.rest.columns()[column].slice(0, step.consumed),
                None => Column::null(kept.kind, step.consumed),
            };
            let kept = Batch::new(step.consumed, component.kept_fields(stream).iter().map(keep).collect());
            outbox.push(Outgoing { slot: job.slot, stream, emitted, kept });
        }
        let describe = |RowFailure { row, cause, .. }| {
            let mut json = Vec::new();
            job.rest.write_json(row, Field::names(fields), &mut json);
            let subject =
                job.input.map_or(Subject::Tick, |_| Subject::Tuple(String::from_utf8_lossy(&json).into_owned()));
            Failure { subject, cause }
        };
        let failures: Vec<Failure> = step.failures.into_iter().map(describe).collect();
        counters.received.fetch_add(job.input.map_or(0, |_| done as u64), Relaxed);
        failure::report(failures, plan, *id, &self.context, counters, outbox)?;

        job.advance(done);
        if let Some(RowFailure { cause, unavailable: true, .. }) = again {
            return Ok(Some(self.outage.goes_on(cause, &self.context, counters)));
        }
        self.outage.is_over(&self.context, counters);
        job.failures += u32::from(again.is_some());
        Ok(again.and(retry).map(|retry| retry.delay.0))
    }
}
