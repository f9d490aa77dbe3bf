//! Restores the state of this worker's executors and opens their tasks. Nothing outside changes
//! until that has worked on every worker.

use std::sync::{Arc, Mutex};

use gale_spec::{Component, ComponentId, Grouping, Plan};

use crate::bolt::{BoltExecutor, BoltTask, Stage};
use crate::checkpoint::{self, Origin, Saved, SplitRecord};
use crate::component::{BoltFactory, Code, Console, Fault, Resumed, SavedSplit, SpoutFactory, TaskContext};
use crate::estate::Tables;
use crate::executor::{Executor, Running, tasks_of};
use crate::failure::{Blame, RunError};
use crate::linking::Linked;
use crate::mailbox::Waker;
use crate::placement::Placement;
use crate::protocol::ResumedSplits;
use crate::spout::{Convoy, Pacer, SpoutExecutor, SpoutTask};
use crate::topology::Options;

/// More would only push the tuples out of the processor's cache before they are read.
const WIDEST_WINDOW: usize = 1 << 19;

/// A bolt's executors on this worker, each with its tasks.
struct OpenBolt {
    id: ComponentId,
    factory: Arc<dyn BoltFactory>,
    executors: Vec<(Linked, Vec<BoltTask>)>,
}

pub(crate) struct Opening<'a> {
    plan: &'a Plan,
    placement: &'a Placement,
    options: &'a Options,
    origin: &'a Origin,
    is_on_probation: bool,
    inherited: Tables,
    /// By component.
    convoys: Vec<Convoy>,
    running: Vec<Running>,
    bolts: Vec<OpenBolt>,
}

impl<'a> Opening<'a> {
    pub fn new(plan: &'a Plan, placement: &'a Placement, options: &'a Options, origin: &'a Origin) -> Self {
        let inherited = options.estate.inherit(origin.last.as_ref().map(|(_, manifest)| manifest));
        let is_on_probation = origin.version == 0 && !options.trial.probation.is_zero();
        let convoys = Convoy::for_each_of(plan);
        Self {
            plan,
            placement,
            options,
            origin,
            is_on_probation,
            inherited,
            convoys,
            running: Vec::new(),
            bolts: Vec::new(),
        }
    }

    /// Opens every task, and returns the splits that the spouts go on from.
    pub async fn open(&mut self, linked: Vec<Vec<Linked>>, code: &[Code]) -> Result<Vec<ResumedSplits>, RunError> {
        let mut resumed = Vec::new();
        for (id, linked) in linked.into_iter().enumerate().filter(|(_, linked)| !linked.is_empty()) {
            match &code[id] {
                Code::Spout(factory) => resumed.extend(self.spout(ComponentId(id), linked, factory).await?),
                Code::Bolt(factory) => self.bolt(ComponentId(id), linked, factory).await?,
            }
        }
        Ok(resumed)
    }

    /// Does what cannot be undone, and returns the executors.
    pub async fn start(mut self) -> Result<Vec<Running>, RunError> {
        let inlets = self.bolts.iter().flat_map(|bolt| &bolt.executors).map(|(linked, _)| linked.inlets.len());
        let window = (self.options.credit / inlets.sum::<usize>().max(1)).min(WIDEST_WINDOW);
        for OpenBolt { id, factory, executors } in self.bolts {
            let (component, store) = (&self.plan[id], &self.options.store);
            let mut stages: Vec<Option<Stage>> = (0..component.executors).map(|_| None).collect();
            for (linked, _) in executors.iter().filter(|_| component.is_committed) {
                let mut stage = Stage::new(store.clone(), factory.may_be_slow(), self.origin.epoch() + 1);
                stage.is_on_probation = self.is_on_probation;
                stages[linked.base.index] = Some(stage);
            }
            checkpoint::restage(store, component, &self.origin.saved[id.0], &mut stages).await?;
            if self.placement.has_charge_of(id) {
                self.options.lease.renew()?;
                factory.start(component.tasks).await.map_err(|fault| refusal(self.plan, id, &fault))?;
            }
            for (Linked { base, inlets }, tasks) in executors {
                let stage = stages[base.index].take();
                self.running.push(Box::pin(BoltExecutor::new(base, tasks, inlets, stage, window).run()));
            }
        }
        Ok(self.running)
    }

    fn contexts(&self, base: &Executor) -> Vec<TaskContext> {
        let waker = Waker(base.mailbox.address.clone());
        contexts(self.plan, base.id, tasks_of(base.component(), base.index), &self.options.console, &waker)
    }

    async fn spout(
        &mut self,
        id: ComponentId,
        linked: Vec<Linked>,
        factory: &Arc<dyn SpoutFactory>,
    ) -> Result<Option<ResumedSplits>, RunError> {
        let (component, seats) = (&self.plan[id], &self.placement.seats[id.0]);
        let own_seat = linked.iter().map(|linked| &seats[linked.base.index]).find(|seat| !seat.is_vacant);
        let resumed = match own_seat.filter(|_| self.placement.has_charge_of(id)) {
            Some(seat) => Some(self.resume_splits(id, seat.split_prefix(), factory).await?),
            None => None,
        };
        // A spout with a rate is in one worker, unless it is on each host.
        let sharers = self.placement.hosts(id).len().max(1);
        let pacer = component.rate.map(|rate| Arc::new(Mutex::new(Pacer::new(rate / sharers as f64))));
        for Linked { base, .. } in linked {
            let (seat, mut tasks) = (&seats[base.index], Vec::new());
            for context in self.contexts(&base).into_iter().filter(|_| !seat.is_vacant) {
                let task = SpoutTask::open(context, factory.clone(), seat.split_prefix()).await;
                tasks.push(task.map_err(|fault| refusal(self.plan, id, &fault))?);
            }
            tasks.iter_mut().for_each(|task| task.set_probation(self.is_on_probation));
            self.running
                .push(Box::pin(SpoutExecutor::new(base, tasks, pacer.clone(), &self.convoys[id.0], &**factory).run()));
        }
        Ok(resumed)
    }

    async fn resume_splits(
        &mut self,
        spout: ComponentId,
        prefix: String,
        factory: &Arc<dyn SpoutFactory>,
    ) -> Result<ResumedSplits, RunError> {
        let saved = checkpoint::restore_splits(&self.origin.saved[spout.0], &self.plan[spout].description.position)?;
        let own = |split: SavedSplit| Some(SavedSplit { name: split.name.strip_prefix(&prefix)?.to_owned(), ..split });
        let resumed = factory.resume(saved.into_iter().filter_map(own).collect()).await;
        let record = |split: &SavedSplit| (format!("{prefix}{}", split.name), SplitRecord::from(split));
        let splits = resumed.map_err(|fault| refusal(self.plan, spout, &fault))?.iter().map(record).collect();
        Ok(ResumedSplits { spout, prefix, splits })
    }

    async fn bolt(
        &mut self,
        id: ComponentId,
        linked: Vec<Linked>,
        factory: &Arc<dyn BoltFactory>,
    ) -> Result<(), RunError> {
        let (component, saved): (_, &Saved) = (&self.plan[id], &self.origin.saved[id.0]);
        let plan = self.plan;
        let refuse = |fault| refusal(plan, id, &fault);
        let task_states = &saved.task_states(&component.description.task_state)?;
        // Only a bolt that stages has its inputs saved.
        let may_repeat = !saved.staged.is_empty() || saved.inputs.is_empty();
        let goes_on = self.origin.last.is_some();
        factory
            .resume(Resumed { goes_on, is_return: self.options.is_return, task_states, may_repeat })
            .await
            .map_err(refuse)?;

        let is_local: Vec<bool> = (0..component.tasks).map(|task| self.placement.has_task(id, task)).collect();
        let inherited = self.inherited.remove(&component.name).unwrap_or_default();
        let mut restored =
            checkpoint::restore_tasks(&self.options.store, component, saved, task_states, is_local, inherited).await?;
        let mut executors = Vec::new();
        for linked in linked {
            let mut tasks = Vec::new();
            for context in self.contexts(&linked.base) {
                let restored = restored[context.index].take().expect("each local task is restored");
                tasks.push(
                    BoltTask::open(context, factory.clone(), restored, component, &linked.base.counters)
                        .await
                        .map_err(refuse)?,
                );
            }
            executors.push((linked, tasks));
        }
        self.bolts.push(OpenBolt { id, factory: factory.clone(), executors });
        Ok(())
    }
}

pub(crate) fn contexts(
    plan: &Plan,
    id: ComponentId,
    tasks: impl Iterator<Item = usize>,
    console: &Arc<dyn Console>,
    waker: &Waker,
) -> Vec<TaskContext> {
    let (component, targets) = (&plan[id], direct_targets(plan, id));
    let inputs = || plan.components.iter().flat_map(|reader| &reader.inputs);
    let is_read = |stream| inputs().any(|input| (input.from, input.stream) == (id, stream));
    let is_read: Vec<bool> = (0..component.description.streams.len()).map(is_read).collect();
    let context = |index| TaskContext {
        component: component.name.as_str().into(),
        index,
        count: component.tasks,
        targets: targets.clone(),
        is_read: is_read.clone(),
        is_committed: component.is_committed,
        console: console.clone(),
        waker: waker.clone(),
    };
    tasks.map(context).collect()
}

pub(crate) fn refusal(plan: &Plan, id: ComponentId, fault: &Fault) -> RunError {
    RunError { blame: Blame::Opening(id), message: format!("`{}` cannot start: {fault}", plan[id].name) }
}

/// For each of a component's described streams, the number of tasks that its direct readers have.
fn direct_targets(plan: &Plan, sender: ComponentId) -> Vec<u32> {
    let reads = |reader: &&Component, stream| {
        reader
            .inputs
            .iter()
            .any(|input| (input.from, input.stream) == (sender, stream) && input.grouping == Grouping::Direct)
    };
    let tasks =
        |stream| plan.components.iter().find(|reader| reads(reader, stream)).map_or(0, |reader| reader.tasks as u32);
    (0..plan[sender].description.streams.len()).map(tasks).collect()
}
