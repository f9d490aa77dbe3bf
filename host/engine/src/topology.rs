//! An open topology, and the loop that carries out its coordinator's decisions.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use gale_spec::{Component, ComponentId, Plan, Role};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::checkpoint::{Committer, Snapshot};
use crate::component::SavedSplit;
use crate::coordinator::{Action, Coordinator, Report, Start};
use crate::executor::Reporter;
use crate::failure::{Halt, RunError};
use crate::mailbox::{Address, Barrier, Message, Occasion};
use crate::stats::{Commits, Stats};

/// How a topology came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its spouts ended, and every tuple is processed and committed.
    Finished,
    /// It was asked to stop, and all that its spouts emitted is committed.
    Stopped,
    /// Its printed results are no longer read. It stopped at once, so that none is skipped if it goes on.
    OutputClosed,
}

/// Stops a topology from outside.
#[derive(Clone)]
pub struct Stopper(pub(crate) Reporter);

impl Stopper {
    /// The spouts emit no more, and the topology ends once all that they emitted is committed.
    pub fn stop(&self) {
        let _ = self.0.send((Report::Stop, None));
    }
}

type Running = Pin<Box<dyn Future<Output = Result<(), Halt>> + Send>>;

pub(crate) struct Wiring {
    pub executors: Vec<Running>,
    /// Those of each component's executors.
    pub addresses: Vec<Vec<Address>>,
    /// The splits to go on from, until each is given to a task.
    pub saved_splits: HashMap<(ComponentId, String), SavedSplit>,
}

/// A topology whose tasks are open.
pub struct Topology {
    pub(crate) plan: Arc<Plan>,
    pub(crate) stats: Stats,
    pub(crate) stopper: Stopper,
    pub(crate) reports: mpsc::UnboundedReceiver<(Report, Option<Snapshot>)>,
    pub(crate) wiring: Wiring,
    pub(crate) start: Start,
    pub(crate) committer: Committer,
    pub(crate) notes: Vec<String>,
}

impl Topology {
    /// What the user should know of how it was opened.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A live view of the totals.
    pub fn stats(&self) -> Stats {
        self.stats.clone()
    }

    /// A way to stop the run.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Runs to the end. Dropping the future cancels every executor, which loses no commit.
    pub async fn run(mut self) -> Result<Outcome, RunError> {
        let mut executors: JoinSet<_> = self.wiring.executors.drain(..).collect();
        let mut coordinator = Coordinator::new(&self.plan, &self.start, Instant::now());
        let (mut snapshots, mut saved) = (Vec::new(), None);
        loop {
            let deadline = coordinator.deadline();
            let report = tokio::select! {
                biased;
                Some(report) = async { saved.take() } => Some(report),
                Some(ended) = executors.join_next() => return halted(ended?).map(|()| Outcome::OutputClosed),
                Some((report, snapshot)) = self.reports.recv() => {
                    snapshots.extend(snapshot);
                    Some(report)
                }
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => None,
            };
            for action in coordinator.advance(report, Instant::now()) {
                match action {
                    Action::Assign { spout, task, split } => self.assign(spout, task, split),
                    Action::Start(barrier) => {
                        self.tell(|component| component.is_committed, || Message::BarrierStarted);
                        self.tell(|component| component.role == Role::Spout, || Message::Barrier { inlet: 0, barrier });
                    }
                    Action::Save(barrier) => saved = Some(self.save(barrier, std::mem::take(&mut snapshots)).await?),
                    Action::Announce(barrier) => {
                        self.tell(
                            |component| component.is_committed || component.role == Role::Spout,
                            || Message::Committed,
                        );
                        if barrier.is_last {
                            return self.finish(executors, barrier).await;
                        }
                    }
                }
            }
        }
    }

    fn tell(&self, is_wanted: impl Fn(&Component) -> bool, message: impl Fn() -> Message) {
        let components =
            self.plan.components.iter().zip(&self.wiring.addresses).filter(|(component, _)| is_wanted(component));
        components.flat_map(|(_, addresses)| addresses).for_each(|address| address.send(message()));
    }

    fn assign(&mut self, spout: ComponentId, task: usize, name: String) {
        let saved = self.wiring.saved_splits.remove(&(spout, name.clone()));
        let (split, executors) =
            (saved.unwrap_or(SavedSplit { name, position: None, has_ended: false }), &self.wiring.addresses[spout.0]);
        executors[task % executors.len()].send(Message::Assign { slot: task / executors.len(), split });
    }

    /// Tuples flow on meanwhile. Only reports wait.
    async fn save(&mut self, barrier: Barrier, snapshots: Vec<Snapshot>) -> Result<Report, RunError> {
        let pause = snapshots.iter().map(|snapshot| snapshot.pause).max().unwrap_or_default();
        let bytes = self.committer.commit(barrier, snapshots).await?;
        if bytes > 0 {
            let mut commits = self.stats.commits.lock().unwrap_or_else(PoisonError::into_inner);
            *commits = Commits {
                epoch: barrier.epoch,
                count: commits.count + 1,
                bytes: commits.bytes + bytes,
                longest_pause: commits.longest_pause.max(pause),
            };
        }
        Ok(Report::Saved)
    }

    async fn finish(self, mut executors: JoinSet<Result<(), Halt>>, barrier: Barrier) -> Result<Outcome, RunError> {
        self.tell(|_| true, || Message::Finish);
        while let Some(ended) = executors.join_next().await {
            halted(ended?)?;
        }
        Ok(if barrier.occasion == Occasion::End { Outcome::Finished } else { Outcome::Stopped })
    }
}

fn halted(result: Result<(), Halt>) -> Result<(), RunError> {
    match result {
        Err(Halt::Failed(message)) => Err(RunError::failure(message)),
        Err(Halt::OutputClosed) | Ok(()) => Ok(()),
    }
}
