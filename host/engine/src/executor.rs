//! What the executors of spouts and of bolts have in common.

use std::sync::Arc;
use std::time::Instant;

use gale_spec::{Component, ComponentId, Plan};
use tokio::sync::mpsc;

use crate::coordinator::Report;
use crate::mailbox::{Mailbox, Message};
use crate::outbox::Outbox;
use crate::sizer::Sizer;
use crate::stats::Counters;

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
    coordinator: mpsc::UnboundedSender<Report>,
}

impl Executor {
    pub fn new(
        plan: Arc<Plan>,
        id: ComponentId,
        counters: Arc<Counters>,
        coordinator: mpsc::UnboundedSender<Report>,
    ) -> Self {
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
        let _ = self.coordinator.send(report);
    }

    /// Returns the next message, which may or may not bring credit.
    pub async fn wait_for_credit(&mut self) -> Message {
        let started = Instant::now();
        let message = self.mailbox.take(None).await.expect("a mailbox keeps itself open");
        self.sizer.stalled(started.elapsed());
        message
    }
}
