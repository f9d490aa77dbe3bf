//! What the executors of spouts and of bolts have in common.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use gale_spec::{Component, ComponentId, Plan};
use tokio::sync::mpsc;

use crate::checkpoint::Snapshot;
use crate::coordinator::Report;
use crate::failure::Halt;
use crate::lease::Lease;
use crate::mailbox::{Barrier, Mailbox, Message};
use crate::outbox::Outbox;
use crate::placement::ExecutorId;
use crate::sizer::Sizer;
use crate::stats::{Counters, Totals};

/// What an executor tells its worker.
pub(crate) enum Event {
    /// For the coordinator.
    Report(Report),
    /// It has passed a barrier on, and this is its state at that point.
    Passed(Snapshot),
}

pub(crate) type Reporter = mpsc::UnboundedSender<Event>;

/// An executor's loop.
pub(crate) type Running = Pin<Box<dyn Future<Output = Result<(), Halt>> + Send>>;

/// The tasks of one executor, in the order of their slots. They are dealt out like cards.
pub(crate) fn tasks_of(component: &Component, executor: usize) -> impl Iterator<Item = usize> + use<> {
    (executor..component.tasks).step_by(component.executors)
}

pub(crate) struct Executor {
    pub plan: Arc<Plan>,
    pub id: ComponentId,
    /// Among the component's executors.
    pub index: usize,
    pub mailbox: Mailbox,
    pub outbox: Outbox,
    pub sizer: Sizer,
    pub counters: Arc<Counters>,
    pub lease: Lease,
    totals_at_barrier: Totals,
    worker: Reporter,
}

impl Executor {
    pub fn new(plan: Arc<Plan>, ExecutorId { component, index }: ExecutorId, worker: Reporter, lease: Lease) -> Self {
        Self {
            plan,
            id: component,
            index,
            mailbox: Mailbox::new(),
            outbox: Outbox::default(),
            sizer: Sizer::new(),
            counters: Arc::default(),
            lease,
            totals_at_barrier: Totals::default(),
            worker,
        }
    }

    pub fn component(&self) -> &Component {
        &self.plan[self.id]
    }

    /// If nobody listens, this executor is about to be cancelled.
    pub fn report(&self, report: Report) {
        let _ = self.worker.send(Event::Report(report));
    }

    /// A snapshot at `barrier`, with no state yet.
    pub fn snapshot(&mut self, barrier: Barrier) -> Snapshot {
        let earlier = std::mem::replace(&mut self.totals_at_barrier, self.counters.totals());
        Snapshot::of(self.id, barrier, self.totals_at_barrier.since(earlier))
    }

    pub fn report_passed(&self, snapshot: Snapshot) {
        let _ = self.worker.send(Event::Passed(snapshot));
    }

    /// Returns the next message, which may or may not bring credit, or `None` at the deadline.
    pub async fn wait_for_credit(&mut self, deadline: Option<Instant>) -> Option<Message> {
        let started = Instant::now();
        let message = self.mailbox.take(deadline).await;
        self.sizer.stalled(started.elapsed());
        message
    }
}
