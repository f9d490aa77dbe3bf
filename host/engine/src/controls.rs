//! Steers a running topology from outside.

use std::sync::{Arc, Mutex};

use gale_spec::{ComponentId, Plan};
use tokio::sync::oneshot;

use crate::checkpoint::{DroppedState, Manifest, fit};
use crate::coordinator::Report;
use crate::executor::{Event, Reporter};
use crate::failure::RunError;
use crate::lock::locked;
use crate::mailbox::{Address, Message};
use crate::placement::{ExecutorId, Placement};
use crate::swap::Swap;

/// What passes between the controls and a lead in the same process.
#[derive(Default)]
pub(crate) struct Desk {
    /// The last commit's.
    pub manifest: Option<Manifest>,
    /// The swap that is asked for, and who waits to hear that the tasks have switched.
    pub swap: Option<(Swap, oneshot::Sender<()>)>,
}

#[derive(Clone, Default)]
pub(crate) struct SharedDesk(Arc<Mutex<Desk>>);

impl SharedDesk {
    pub fn with<T>(&self, work: impl FnOnce(&mut Desk) -> T) -> T {
        work(&mut locked(&self.0))
    }
}

/// A way to steer a run, through one of its workers.
#[derive(Clone)]
pub struct Controls {
    pub(crate) events: Reporter,
    pub(crate) placement: Arc<Placement>,
    /// Those of this worker's executors.
    pub(crate) addresses: Arc<[(ExecutorId, Address)]>,
    pub(crate) desk: SharedDesk,
}

impl Controls {
    fn report(&self, report: Report) {
        let _ = self.events.send(Event::Report(report));
    }

    /// The spouts emit no more, and the topology ends once all that they emitted is committed.
    pub fn stop(&self) {
        self.report(Report::Stop);
    }

    /// The spouts emit nothing for now, or go on. Ticks and commits go on either way.
    pub fn pause(&self, is_paused: bool) {
        self.report(Report::Pause(is_paused));
    }

    /// Has this version fail its probation, unless it has passed that.
    pub fn reject(&self, version: u64) {
        self.report(Report::Reject(version));
    }

    /// On the lead, fails if another version could not go on from the state that is committed so far.
    pub fn vet(&self, plan: &Plan, placement: &Placement, dropped: &[DroppedState]) -> Result<(), RunError> {
        let mut manifest = self.desk.with(|desk| desk.manifest.clone());
        // By the time that this run makes way, it will have published those.
        manifest
            .iter_mut()
            .flat_map(|manifest| manifest.components.values_mut())
            .for_each(|saved| saved.staged.clear());
        fit(plan, placement, manifest.as_ref(), dropped).map(drop)
    }

    /// Opens this worker's new tasks, while the old ones go on.
    pub async fn offer(&self, swap: &Swap) -> Result<(), RunError> {
        let is_changed = |component: ComponentId| swap.changed.contains(&component);
        for (id, address) in self.addresses.iter().filter(|(id, _)| is_changed(id.component)) {
            let seat = self.placement.seat(*id);
            if !seat.is_vacant {
                let offer = swap.open(id.component, id.index, &seat.split_prefix(), address).await?;
                address.send(Message::Offer(Box::new(offer)));
            }
        }
        let _ = self.events.send(Event::Offered(swap.plan.clone()));
        Ok(())
    }

    /// On the lead, once every worker has been [offered](Self::offer) it. Returns when every task has
    /// switched and the old version's last commit is made, or with `false` if the run ends first.
    pub async fn swap(&self, swap: Swap) -> bool {
        let ((sender, switched), report) = (oneshot::channel(), Report::Swap(swap.version, swap.holds()));
        self.desk.with(|desk| desk.swap = Some((swap, sender)));
        self.report(report);
        tokio::select! {
            switched = switched => switched.is_ok(),
            () = self.events.closed() => false,
        }
    }
}
