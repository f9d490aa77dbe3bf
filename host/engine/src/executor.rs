//! What the executors of spouts and of bolts have in common.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use gale_spec::{Component, ComponentId, Plan};
use tokio::sync::mpsc;

use crate::checkpoint::Snapshot;
use crate::component::Emitted;
use crate::coordinator::Report;
use crate::failure::Halt;
use crate::lease::Lease;
use crate::mailbox::{Barrier, Mailbox, Message};
use crate::outbox::Outbox;
use crate::placement::ExecutorId;
use crate::sizer::Sizer;
use crate::state::Table;
use crate::stats::{Counters, Totals};
use crate::swap::Offer;
use crate::time::{Causes, DAWN, Stamper};

/// What an executor tells its worker.
pub(crate) enum Event {
    /// For the coordinator.
    Report(Report),
    /// It has passed a barrier on, and this is its state at that point.
    Passed(Snapshot),
    /// Some executors may switch to this plan, whose secrets are then to be hidden too.
    Offered(Arc<Plan>),
}

pub(crate) type Reporter = mpsc::UnboundedSender<Event>;

/// What an executor leaves at the end: the tables of its component's tasks, by their indexes.
pub(crate) type Remains = (ComponentId, Vec<(usize, Table)>);

/// An executor's loop.
pub(crate) type Running = Pin<Box<dyn Future<Output = Result<Remains, Halt>> + Send>>;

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
    pub stamper: Stamper,
    pub sizer: Sizer,
    pub counters: Arc<Counters>,
    pub lease: Lease,
    pub offer: Option<Box<Offer>>,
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
            stamper: Stamper::new(),
            sizer: Sizer::new(),
            counters: Arc::default(),
            lease,
            offer: None,
            totals_at_barrier: Totals::default(),
            worker,
        }
    }

    pub fn component(&self) -> &Component {
        &self.plan[self.id]
    }

    /// Queues what the task in `slot` put on a stream, and returns the latest value of its `time` field.
    pub fn emit(&mut self, slot: usize, stream: usize, emitted: Emitted, causes: &Causes<'_>) -> i64 {
        if emitted.tuples.rows() == 0 {
            return DAWN;
        }
        let (outgoing, latest) = self.stamper.stamp((&self.plan, self.id), (slot, stream), emitted, causes);
        self.outbox.push(outgoing);
        latest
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

    /// If it is to switch at this barrier, takes on the new plan, and returns the old one with the offer.
    pub fn switch(&mut self, barrier: Barrier) -> Option<(Arc<Plan>, Box<Offer>)> {
        let offer = self
            .offer
            .take_if(|_| barrier.swaps_to.is_some())
            .filter(|offer| Some(offer.version) == barrier.swaps_to)?;
        // The new code may be far slower.
        self.sizer = Sizer::new();
        Some((std::mem::replace(&mut self.plan, offer.plan.clone()), offer))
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
