//! Restores a plan's state, opens its tasks and links their executors. Nothing outside changes
//! until all of that has worked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use gale_spec::{Component, ComponentId, Grouping, Plan};
use tokio::sync::mpsc;

use crate::bolt::{BoltExecutor, BoltTask, Inlet, Stage};
use crate::checkpoint::{self, Committer, DroppedState, Manifest, Phase, Saved, Store};
use crate::component::{BoltFactory, Code, Console, Fault, Resumed, SpoutFactory, TaskContext};
use crate::coordinator::Start;
use crate::executor::{Executor, tasks_of};
use crate::failure::{Blame, RunError};
use crate::mailbox::Waker;
use crate::spout::{Pacer, SpoutExecutor, SpoutTask};
use crate::stats::{Commits, Stats};
use crate::topology::{Stopper, Topology, Wiring};

/// More would only push the tuples out of the processor's cache before they are read.
const WIDEST_WINDOW: usize = 1 << 19;

/// How a topology is run.
pub struct Options {
    /// Where the log and printed results go.
    pub console: Arc<dyn Console>,
    /// Where its checkpoints are.
    pub store: Arc<Store>,
    /// Start anew even if the last run did not finish.
    pub is_fresh: bool,
    /// Saved state that may be lost.
    pub dropped: Vec<DroppedState>,
    /// The bytes that may be queued between executors, over all links.
    pub credit: usize,
}

impl Options {
    /// The usual options.
    pub fn new(console: Arc<dyn Console>, store: Store) -> Self {
        Self { console, store: Arc::new(store), is_fresh: false, dropped: Vec::new(), credit: 16 << 20 }
    }
}

type Linked = (Executor, Vec<Inlet>);

/// One component on its way to being open.
struct Opening<'a> {
    plan: &'a Plan,
    id: ComponentId,
    options: &'a Options,
    goes_on: bool,
    saved: &'a Saved,
    /// Its part of the manifest that the first commit starts from.
    next: &'a mut Saved,
    wiring: &'a mut Wiring,
}

impl Topology {
    /// Opens every task, with the state of the last commit if that did not finish. `code` has an
    /// entry for each of the plan's components.
    pub async fn open(plan: Arc<Plan>, code: Vec<Code>, options: Options) -> Result<Self, RunError> {
        let last = if options.is_fresh { None } else { options.store.last_commit().await? };
        if let Some((other, _)) = last.as_ref().filter(|(manifest, _)| manifest.topology != plan.name) {
            let message =
                format!("the state is that of `{}`; give another `--state`, or lose it with `--fresh`", other.topology);
            return Err(RunError { blame: Blame::Command, message });
        }
        let last = last.filter(|(manifest, _)| manifest.phase != Phase::Finished);
        let manifest = last.as_ref().map(|(manifest, _)| manifest);
        let (saved, notes) = checkpoint::fit(&plan, manifest, &options.dropped)?;
        let is_endless = |id: &ComponentId| matches!(&code[id.0], Code::Spout(factory) if factory.is_endless());
        let start = Start {
            epoch: manifest.map_or(0, |manifest| manifest.epoch),
            has_staged: saved.iter().any(|saved| !saved.staged.is_empty()),

            endless: (0..code.len()).map(ComponentId).filter(is_endless).collect(),
        };
        let components =
            plan.components.iter().map(|component| (component.name.clone(), Saved::empty(component))).collect();
        let mut next = Manifest { topology: plan.name.clone(), epoch: start.epoch, phase: Phase::Running, components };

        let (reporter, reports) = mpsc::unbounded_channel();
        let commits = Arc::new(Mutex::new(Commits { epoch: start.epoch, ..Commits::default() }));
        let stats = Stats { components: plan.components.iter().map(|_| Arc::default()).collect(), commits };
        let new_executor = |id| {
            (Executor::new(plan.clone(), ComponentId(id), stats.components[id].clone(), reporter.clone()), Vec::new())
        };
        let mut linked: Vec<Vec<Linked>> = (plan.components.iter().enumerate())
            .map(|(id, component)| (0..component.executors).map(|_| new_executor(id)).collect())
            .collect();
        let window = (options.credit / link_all(&plan, &mut linked).max(1)).min(WIDEST_WINDOW);

        let mut wiring = Wiring { executors: Vec::new(), addresses: Vec::new(), saved_splits: HashMap::new() };
        let mut stages = Vec::new();
        for (id, linked) in linked.into_iter().enumerate() {
            wiring.addresses.push(linked.iter().map(|(base, _)| base.mailbox.address.clone()).collect());
            let next = next.components.get_mut(&plan.components[id].name).expect("each component has a record");
            let mut opening = Opening {
                plan: &plan,
                id: ComponentId(id),
                options: &options,
                goes_on: last.is_some(),
                saved: &saved[id],
                next,
                wiring: &mut wiring,
            };
            match &code[id] {
                Code::Spout(factory) => opening.spout(linked, factory).await?,
                Code::Bolt(factory) => stages.push((id, factory, opening.bolt(linked, factory).await?)),
            }
        }

        let committer =
            Committer::new(options.store.clone(), plan.clone(), start.endless.clone(), next, last.as_ref()).await?;
        for (id, factory, executors) in stages {
            let component = &plan.components[id];
            let new_stage = |_| Stage::new(options.store.clone(), factory.may_be_slow(), start.epoch + 1);
            let mut stages: Vec<Stage> =
                (0..component.executors).filter(|_| component.is_committed).map(new_stage).collect();
            checkpoint::restage(&options.store, component, &saved[id], &mut stages).await?;
            factory.start(component.tasks).await.map_err(|fault| refusal(&plan, ComponentId(id), &fault))?;
            let mut stages = stages.into_iter();
            for ((base, inlets), tasks) in executors {
                wiring.executors.push(Box::pin(BoltExecutor::new(base, tasks, inlets, stages.next(), window).run()));
            }
        }
        Ok(Self { plan, stats, stopper: Stopper(reporter), reports, wiring, start, committer, notes })
    }
}

impl Opening<'_> {
    fn contexts(&self, executor: usize, base: &Executor) -> Vec<TaskContext> {
        let (component, targets) = (&self.plan[self.id], direct_targets(self.plan, self.id));
        let context = |index| TaskContext {
            component: component.name.as_str().into(),
            index,
            count: component.tasks,
            targets: targets.clone(),
            is_committed: component.is_committed,
            console: self.options.console.clone(),
            waker: Waker(base.mailbox.address.clone()),
        };
        tasks_of(component, executor).map(context).collect()
    }

    async fn spout(&mut self, linked: Vec<Linked>, factory: &Arc<dyn SpoutFactory>) -> Result<(), RunError> {
        let (component, refuse) = (&self.plan[self.id], |fault| refusal(self.plan, self.id, &fault));
        let splits = factory
            .resume(checkpoint::restore_splits(self.saved, &component.description.position)?)
            .await
            .map_err(refuse)?;
        self.next.set_splits(&splits);
        self.wiring.saved_splits.extend(splits.into_iter().map(|split| ((self.id, split.name.clone()), split)));
        let pacer = component.rate.map(|rate| Arc::new(Mutex::new(Pacer::new(rate))));
        for (executor, (base, _)) in linked.into_iter().enumerate() {
            let mut tasks = Vec::new();
            for context in self.contexts(executor, &base) {
                tasks.push(SpoutTask::open(context, factory.clone()).await.map_err(refuse)?);
            }
            self.wiring.executors.push(Box::pin(SpoutExecutor::new(base, tasks, pacer.clone(), &**factory).run()));
        }
        Ok(())
    }

    /// Returns each executor with its tasks.
    async fn bolt(
        &mut self,
        linked: Vec<Linked>,
        factory: &Arc<dyn BoltFactory>,
    ) -> Result<Vec<(Linked, Vec<BoltTask>)>, RunError> {
        let (component, refuse) = (&self.plan[self.id], |fault| refusal(self.plan, self.id, &fault));
        let task_states = &self.saved.task_states(&component.description.task_state)?;
        // Only a bolt that stages has its inputs saved.
        let may_repeat = !self.saved.staged.is_empty() || self.saved.inputs.is_empty();
        factory.resume(Resumed { goes_on: self.goes_on, task_states, may_repeat }).await.map_err(refuse)?;
        let mut restored: HashMap<_, _> =
            checkpoint::restore_tasks(&self.options.store, component, self.saved, self.next)
                .await?
                .into_iter()
                .enumerate()
                .collect();
        let mut executors = Vec::new();
        for (executor, linked) in linked.into_iter().enumerate() {
            let mut tasks = Vec::new();
            for context in self.contexts(executor, &linked.0) {
                let restored = restored.remove(&context.index).expect("each task is restored");
                linked.0.counters.keys.fetch_add(restored.table.len() as i64, std::sync::atomic::Ordering::Relaxed);
                tasks.push(BoltTask::open(context, factory.clone(), restored).await.map_err(refuse)?);
            }
            executors.push((linked, tasks));
        }
        Ok(executors)
    }
}

fn refusal(plan: &Plan, id: ComponentId, fault: &Fault) -> RunError {
    RunError { blame: Blame::Component(id), message: format!("`{}` cannot start: {fault}", plan[id].name) }
}

/// Links each executor to each that reads it, and returns how many links there are.
fn link_all(plan: &Plan, bases: &mut [Vec<Linked>]) -> usize {
    for (reader, component) in plan.components.iter().enumerate() {
        let (upstream, rest) = bases.split_at_mut(reader);
        for (index, input) in component.inputs.iter().enumerate() {
            for (executor, (sender, _)) in upstream[input.from.0].iter_mut().enumerate() {
                let receivers =
                    rest[0].iter_mut().zip(sender.outbox.link_count()..).map(|((receiver, inlets), link)| {
                        inlets.push(Inlet { input: index, sender: sender.mailbox.address.clone(), link });
                        (receiver.mailbox.address.clone(), inlets.len() - 1)
                    });
                let receivers = receivers.collect();
                sender.outbox.add_route(
                    input.stream,
                    &input.grouping,
                    tasks_of(&plan[input.from], executor),
                    component.tasks,
                    receivers,
                );
            }
        }
    }
    bases.iter().flatten().map(|(_, inlets)| inlets.len()).sum()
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
