//! One task of a bolt: an instance, its state, and what becomes of each call's result.

mod due;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gale_spec::{Component, LATE, Timer};

use super::job::{Duty, Job, Wiring};
use super::timers::Timers;
use crate::backoff::Outage;
use crate::batch::Batch;
use crate::checkpoint::{DroppedState, RestoredTask, TaskSnapshot, TaskTimes, kept_fields};
use crate::component::{
    Bolt, BoltFactory, Call, Fault, Keeper, KeyedChanges, KeyedState, RowFailure, Step, TaskContext, Unfit,
};
use crate::executor::Executor;
use crate::failure::{self, Failure, Halt, Subject};
use crate::sizer::OUTPUT_BUDGET;
use crate::state::Table;
use crate::stats::Counters;
use crate::time::{self, Causes};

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
    timers: Timers,
    pub(super) times: TaskTimes,
    /// How many keys or entries the executor's counter has of it.
    counted_keys: usize,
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
        component: &Component,
        counters: &Counters,
    ) -> Result<Self, Fault> {
        let RestoredTask { mut table, entries, times, task_state, has_ended } = restored;
        let NewBolt { context, factory, instance } = NewBolt::open(context, factory, task_state.as_ref()).await?;
        let (timers, outage) = (Timers::of(&mut table, component), Outage::new());
        let mut task =
            Self { context, factory, instance, table, timers, times, counted_keys: 0, task_state, has_ended, outage };
        for (batch, watermark) in entries {
            let (keys, fields) = batch.split_columns(1);
            let keeper = task.keeper().expect("a bolt with entries keeps them");
            keeper.load(&keys.columns()[0], &fields, watermark);
        }
        task.count_keys(counters);
        Ok(task)
    }

    fn keeper(&mut self) -> Option<&mut dyn Keeper> {
        self.instance.as_mut()?.keeper()
    }

    fn count_keys(&mut self, counters: &Counters) {
        let keys = self.keeper().map(|keeper| keeper.entries()).unwrap_or(self.table.len());
        let before = std::mem::replace(&mut self.counted_keys, keys);
        counters.keys.fetch_add(keys as i64 - before as i64, Relaxed);
    }

    /// Goes on with new code, which the executor's plan describes by now, and with the state by its names.
    pub(super) fn switch(&mut self, new: NewBolt, old: &Component, dropped: &[DroppedState], executor: &Executor) {
        let (before, after) = (&old.description, &executor.component().description);
        self.table.refit(&kept_fields(&old.name, &before.keyed_state, dropped), &after.keyed_state);
        let sorts = |component: &Component| component.timers.iter().map(|timer| timer.is_on_clock).collect::<Vec<_>>();
        if !dropped.is_empty() || sorts(old) != sorts(executor.component()) {
            self.timers = Timers::of(&mut self.table, executor.component());
        }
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

    /// Its table is left to copy itself out.
    pub(super) fn begin_snapshot(&mut self) -> TaskSnapshot {
        self.table.begin_delta();
        TaskSnapshot {
            index: self.context.index,
            keyed: self.keeper().and_then(|keeper| keeper.save()),
            times: Some(self.times).filter(|times| *times != TaskTimes::UNKNOWN),
            task_state: self.task_state.clone(),
            has_ended: self.has_ended,
        }
    }

    /// Does some of `job`, and returns how long to wait before the next step, if at all.
    pub(super) async fn step(
        &mut self,
        job: &mut Job,
        watermark: i64,
        executor: &mut Executor,
    ) -> Result<Option<Duration>, Halt> {
        self.times.watermark = self.times.watermark.max(watermark);
        let pause = match job.duty {
            Duty::Close(limit) => {
                let watermark = self.times.watermark;
                let step = self.keeper().expect("only a keeper closes").close(limit, watermark);
                self.apply(Step { consumed: 1, ..step }, job, executor)
            }
            Duty::Expire => {
                self.timers.expire(&mut self.table);
                job.advance(1);
                Ok(None)
            }
            _ => self.call_for(job, executor).await,
        };
        self.count_keys(&executor.counters);
        self.times.latest = executor.stamper.latest;
        pause
    }

    async fn call_for(&mut self, job: &mut Job, executor: &mut Executor) -> Result<Option<Duration>, Halt> {
        self.has_ended &= !job.has_rows();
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
        let started = Instant::now();
        let (rows, mut result) = self.call(&mut *instance, job, executor).await;
        let mut changes =
            result.as_mut().map_or_else(|_| KeyedChanges::default(), |step| std::mem::take(&mut step.keyed));
        let repeating = if let Duty::Timer { timer, is_assumed: true, .. } = job.duty { Some(timer) } else { None };
        self.timers.note(&mut changes, &self.table, executor.component(), repeating);
        self.table.store(&changes);
        if !matches!(result, Err(Fault::Crashed { .. })) {
            self.instance = Some(instance);
        }
        let only_row = |cause, unavailable| Step {
            consumed: 1,
            failures: vec![RowFailure { row: 0, cause, unavailable }],
            ..Step::default()
        };
        let step = match result {
            Ok(step) if !job.has_rows() => Step { consumed: 1, ..step },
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
        let Wiring { cause, columns, key, .. } = job.wiring(component);
        let mut keyed = key.map_or_else(KeyedState::default, |key| self.table.fetch(&job.rest.slice(0, rows), key));
        if !keyed.keys.is_empty() {
            rows = keyed.keys.len();
            let seen = component.description.keyed_state.iter().take_while(|field| !field.is_note()).count();
            keyed.rows = keyed.rows.split_columns(seen).0;
        }
        let input = if job.has_rows() { job.rest.project(columns).slice(0, rows) } else { Batch::default() };
        let taken_as = if let Duty::Timer { watermark, .. } = job.duty { watermark } else { time::DAWN };
        let watermark = self.times.watermark.max(taken_as);
        let stop_at_failure = component.retry.is_some() || !executor.outbox.is_read(component.errors_stream());
        let call =
            Call { cause, input: &input, keyed: &keyed, watermark, stop_at_failure, output_budget: OUTPUT_BUDGET };
        let result = instance.process(call).await;
        match (&result, job.duty) {
            (Ok(step), Duty::Timer { timer, .. }) if is_stuck(&step.keyed, &component.timers[timer], &job.rest) => {
                let cause = "it set the timer to a time no later than the one that had just come".to_owned();
                (rows, Err(Fault::Crashed { cause, timed_out: false }))
            }
            _ => (rows, result),
        }
    }

    fn apply(&mut self, mut step: Step, job: &mut Job, executor: &mut Executor) -> Result<Option<Duration>, Halt> {
        let (plan, counters) = (executor.plan.clone(), executor.counters.clone());
        let component = &plan[executor.id];
        let Wiring { fields, sets_time, .. } = job.wiring(component);

        // The row that ended the call may be due another try.
        let earlier_failures = if step.consumed == 1 { job.failures } else { 0 };
        let retry = component.retry.filter(|retry| earlier_failures < retry.times);
        let again = step.failures.pop_if(|last| last.row + 1 == step.consumed && (last.unavailable || retry.is_some()));
        let done = step.consumed - usize::from(again.is_some());

        if step.task_state.is_some() {
            self.task_state = step.task_state;
        }
        let causes = Causes { fields, rows: &job.rest.slice(0, step.consumed), sets_time, split: None };
        for (stream, emitted) in step.streams.into_iter().enumerate() {
            let is_late = component.description.has_entries() && component.streams[stream].name == LATE;
            (if is_late { &counters.late } else { &counters.emitted }).fetch_add(emitted.tuples.rows() as u64, Relaxed);
            executor.emit(job.slot, stream, emitted, &causes);
        }
        if matches!(job.duty, Duty::Input(_)) {
            counters.received.fetch_add(done as u64, Relaxed);
        }
        let of_row =
            |RowFailure { row, cause, .. }| Failure { subject: job.subject(row, fields), cause, row: Some(row) };
        let of_result = |Unfit { tuple, cause }| Failure { subject: Subject::Result(tuple), cause, row: None };
        let failures = step.failures.into_iter().map(of_row).chain(step.unfit.into_iter().map(of_result)).collect();
        failure::report(failures, &self.context, &causes, executor)?;

        job.advance(done);
        if let Some(RowFailure { cause, unavailable: true, .. }) = again {
            return Ok(Some(self.outage.goes_on(cause, &self.context, &counters)));
        }
        self.outage.is_over(&self.context, &counters);
        job.failures += u32::from(again.is_some());
        Ok(again.and(retry).map(|retry| retry.delay.0))
    }
}

/// Whether a call for the keys in `due` left a timer on the tuples' time that is due again at once,
/// and so for ever. Each of its rows is a distinct key.
fn is_stuck(changes: &KeyedChanges, timer: &Timer, due: &Batch) -> bool {
    let was = |key: u32| due.columns()[timer.key.len()].time(key as usize);
    let is = |place: usize| changes.rows.columns()[timer.state_column].time(place);
    !timer.is_on_clock
        && changes.written.iter().enumerate().any(|(place, key)| is(place).is_some_and(|now| Some(now) <= was(*key)))
}
