//! What the executors of spouts and of bolts have in common.

use std::sync::Arc;
use std::time::Instant;

use gale_spec::{Component, ComponentId, Plan};
use tokio::sync::mpsc;

use crate::checkpoint::Snapshot;
use crate::coordinator::Report;
use crate::mailbox::{Barrier, Mailbox, Message};
use crate::outbox::Outbox;
use crate::sizer::Sizer;
use crate::stats::Counters;

/// The way to the coordinator. A report that a barrier has passed comes with the state at that point.
pub(crate) type Reporter = mpsc::UnboundedSender<(Report, Option<Snapshot>)>;

/// The tasks of one executor, in the order of their slots. They are dealt out like cards.
pub(crate) fn tasks_of(component: &Component, executor: usize) -> impl Iterator<Item = usize> + use<> {
    (executor..component.tasks).step_by(component.executors)
}

pub(crate) struct Executor {
    pub plan: Arc<Plan>,
    pub id: ComponentId,
    pub mailbox: Mailbox,
    pub outbox: Outbox,
    pub sizer: Sizer,
    pub counters: Arc<Counters>,
    coordinator: Reporter,
}

impl Executor {
    pub fn new(plan: Arc<Plan>, id: ComponentId, counters: Arc<Counters>, coordinator: Reporter) -> Self {
        Self {
            plan,
            id,
            mailbox: Mailbox::new(),
            outbox: Outbox::default(),
            sizer: Sizer::new(),
            counters,
            coordinator,
        }
    }

    pub fn component(&self) -> &Component {
        &self.plan[self.id]
    }

    /// If the coordinator is gone, this executor is about to be cancelled.
    pub fn report(&self, report: Report) {
        let _ = self.coordinator.send((report, None));
    }

    pub fn report_passed(&self, barrier: Barrier, snapshot: Snapshot) {
        let _ = self.coordinator.send((Report::Passed { is_last: barrier.is_last }, Some(snapshot)));
    }

    /// Returns the next message, which may or may not bring credit, or `None` at the deadline.
    pub async fn wait_for_credit(&mut self, deadline: Option<Instant>) -> Option<Message> {
        let started = Instant::now();
        let message = self.mailbox.take(deadline).await;
        self.sizer.stalled(started.elapsed());
        message
    }
}
