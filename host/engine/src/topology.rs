//! Opens a plan's tasks, links their executors, and drives the coordinator until the end.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use gale_spec::{Component, ComponentId, Grouping, Plan};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::bolt::{BoltExecutor, BoltTask, Inlet};
use crate::component::{Code, Console, Fault, TaskContext};
use crate::coordinator::{Action, Coordinator, Report};
use crate::executor::{Executor, tasks_of};
use crate::failure::{Halt, RunError};
use crate::mailbox::{Address, Barrier, Message, Waker};
use crate::spout::{Pacer, SpoutExecutor, SpoutTask};
use crate::stats::Stats;

/// More would only push the tuples out of the processor's cache before they are read.
const WIDEST_WINDOW: usize = 1 << 19;

/// How a topology is run.
pub struct Options {
    /// Where the log and printed results go.
    pub console: Arc<dyn Console>,
    /// The bytes that may be queued between executors, over all links.
    pub credit: usize,
}

impl Options {
    /// The usual options.
    pub fn new(console: Arc<dyn Console>) -> Self {
        Self { console, credit: 16 << 20 }
    }
}

/// How a topology came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its spouts ended, and every tuple is processed.
    Finished,
    /// It was asked to stop, or its printed results are no longer read.
    Stopped,
}

/// Stops a topology from outside.
#[derive(Clone)]
pub struct Stopper(mpsc::UnboundedSender<Report>);

impl Stopper {
    /// The spouts emit no more, and the topology ends once all that they emitted is processed.
    pub fn stop(&self) {
        let _ = self.0.send(Report::Stop);
    }
}

type Running = std::pin::Pin<Box<dyn Future<Output = Result<(), Halt>> + Send>>;

/// A topology whose tasks are open.
pub struct Topology {
    plan: Arc<Plan>,
    stats: Stats,
    stopper: Stopper,
    reports: mpsc::UnboundedReceiver<Report>,
    executors: Vec<(ComponentId, Running)>,
    /// The executors of each spout.
    spouts: Vec<Vec<Address>>,
}

impl Topology {
    /// Opens every task. `code` has an entry for each of the plan's components.
    pub async fn open(plan: Arc<Plan>, code: Vec<Code>, options: Options) -> Result<Self, RunError> {
        let (reporter, reports) = mpsc::unbounded_channel();
        let stats = Stats(plan.components.iter().map(|_| Arc::default()).collect());
        let new_executor =
            |id| (Executor::new(plan.clone(), ComponentId(id), stats.0[id].clone(), reporter.clone()), Vec::new());
        let mut bases: Vec<Vec<_>> = (plan.components.iter().enumerate())
            .map(|(id, component)| (0..component.executors).map(|_| new_executor(id)).collect())
            .collect();
        let window = (options.credit / link_all(&plan, &mut bases).max(1)).min(WIDEST_WINDOW);

        let mut topology = Self {
            plan: plan.clone(),
            stats,
            stopper: Stopper(reporter),
            reports,
            executors: Vec::new(),
            spouts: Vec::new(),
        };
        for (id, (bases, code)) in bases.into_iter().zip(&code).enumerate() {
            let opened = topology.open_component(ComponentId(id), bases, code, window, &options).await;
            opened.map_err(|fault| refusal(&plan, id, fault))?;
        }
        for (id, code) in code.iter().enumerate() {
            if let Code::Bolt(factory) = code {
                factory.start().await.map_err(|fault| refusal(&plan, id, fault))?;
            }
        }
        Ok(topology)
    }

    async fn open_component(
        &mut self,
        id: ComponentId,
        bases: Vec<(Executor, Vec<Inlet>)>,
        code: &Code,
        window: usize,
        options: &Options,
    ) -> Result<(), Fault> {
        let component = &self.plan[id];
        let pacer = component.rate.map(|rate| Arc::new(Mutex::new(Pacer::new(rate))));
        let targets = direct_targets(&self.plan, id);
        if let Code::Spout(_) = code {
            self.spouts.push(bases.iter().map(|(base, _)| base.mailbox.address.clone()).collect());
        }
        for (executor, (base, inlets)) in bases.into_iter().enumerate() {
            let waker = Waker(base.mailbox.address.clone());
            let contexts = tasks_of(component, executor).map(|index| TaskContext {
                component: component.name.as_str().into(),
                index,
                count: component.tasks,
                targets: targets.clone(),
                console: options.console.clone(),
                waker: waker.clone(),
            });
            let running: Running = match code {
                Code::Spout(factory) => {
                    let mut tasks = Vec::new();
                    for context in contexts {
                        tasks.push(SpoutTask::open(context, factory.clone()).await?);
                    }
                    Box::pin(SpoutExecutor::new(base, tasks, pacer.clone(), factory.reads_splits_in_order()).run())
                }
                Code::Bolt(factory) => {
                    let mut tasks = Vec::new();
                    for context in contexts {
                        tasks.push(BoltTask::open(context, component, factory.clone()).await?);
                    }
                    Box::pin(BoltExecutor::new(base, tasks, inlets, window).run())
                }
            };
            self.executors.push((id, running));
        }
        Ok(())
    }

    /// A live view of the totals.
    pub fn stats(&self) -> Stats {
        self.stats.clone()
    }

    /// A way to stop the run.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Runs to the end. Dropping the future cancels every executor.
    pub async fn run(mut self) -> Result<Outcome, RunError> {
        let mut executors = JoinSet::new();
        for (id, running) in self.executors.drain(..) {
            executors.spawn(async move { (id, running.await) });
        }
        let mut coordinator = Coordinator::new(&self.plan, Instant::now());
        let mut outcome = None;
        loop {
            let deadline = coordinator.deadline();
            let report = tokio::select! {
                report = self.reports.recv(), if outcome.is_none() => report,
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if outcome.is_none() && deadline.is_some() => None,
                ended = executors.join_next(), if outcome.is_some() || !executors.is_empty() => match ended {
                    None => return Ok(outcome.unwrap_or(Outcome::Stopped)),
                    Some(Ok((_, Ok(())))) => continue,
                    Some(Ok((_, Err(Halt::OutputClosed)))) => return Ok(Outcome::Stopped),
                    Some(Ok((id, Err(Halt::Failed(message))))) => return Err(RunError { component: Some(id), message }),
                    Some(Err(panic)) => return Err(RunError { component: None, message: format!("a fault in Gale itself: {panic}") }),
                },
            };
            for action in coordinator.advance(report, Instant::now()) {
                outcome = self.perform(action);
            }
        }
    }

    /// Returns the outcome, if this is the last action.
    fn perform(&self, action: Action) -> Option<Outcome> {
        let all_spouts = self.spouts.iter().flatten();
        match action {
            Action::Assign { spout, task, split } => {
                let executors = &self.spouts[spout.0];
                executors[task % executors.len()].send(Message::Assign { slot: task / executors.len(), split });
            }
            Action::Start(barrier) => {
                all_spouts.for_each(|address| address.send(Message::Barrier { inlet: 0, barrier }))
            }
            Action::Commit(barrier) => {
                all_spouts.for_each(|address| address.send(Message::Committed));
                match barrier {
                    Barrier::Epoch => {}
                    Barrier::End => return Some(Outcome::Finished),
                    Barrier::Stop => return Some(Outcome::Stopped),
                }
            }
        }
        None
    }
}

fn refusal(plan: &Plan, id: usize, fault: Fault) -> RunError {
    RunError {
        component: Some(ComponentId(id)),
        message: format!("`{}` cannot start: {fault}", plan.components[id].name),
    }
}

/// Links each executor to each that reads it, and returns how many links there are.
fn link_all(plan: &Plan, bases: &mut [Vec<(Executor, Vec<Inlet>)>]) -> usize {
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
