//! Brings a new version into the run that is under way, if only some components' code is new.

use std::sync::Arc;

use futures_util::future::try_join_all;
use gale_engine::{LEAD, Swap, locked};
use gale_spec::ComponentId;
use tokio::task::JoinSet;

use super::run::{Open, Run, YIELDING};
use super::{Prepared, Request, Worker};
use crate::records::{Layout, Presence};
use crate::setback::Setback;

impl Worker {
    /// On the lead, with every worker prepared. It fails if the version does not fit the state, or
    /// cannot open. With `None`, the version needs a run of its own.
    pub(super) async fn swap_in_place(&self, members: &[Presence]) -> Result<Option<Arc<Run>>, Setback> {
        let leads = |run: &Arc<Run>| run.ticket.assignment.index_of(&self.means.id) == Some(LEAD);
        let (Some(run), Some(prepared)) = (self.live_run().filter(leads), locked(&self.prepared).clone()) else {
            return Ok(None);
        };
        let Some(open) = run.open() else { return Ok(None) };
        let (running, version) = (open.assignment.version.number, &prepared.assignment.version);
        if version.number <= running || version.anew_from > running {
            return Ok(None);
        }
        let vetted = open.controls.vet(&prepared.plan, &prepared.placement, &version.dropped);
        vetted.map_err(|error| Setback::of_run(error, &prepared.plan, version))?;

        let changed = prepared.ids(&prepared.shape.new_code(&open.shape));
        let is_settled = open.stats.commits().version >= running || open.assignment.version.probation.is_zero();
        if !(is_settled
            && run.ticket.members == members
            && is_seated_alike(&open.assignment.layout, &prepared.assignment.layout)
            && prepared.shape.has_only_new_code(&open.shape)
            && self.swap_of(&prepared, changed.clone()).fits(&open.plan))
        {
            return Ok(None);
        }
        let generation = run.ticket.generation.number;
        let (slots, request) = (prepared.assignment.layout.workers.iter(), Request::Offer(generation, changed.clone()));
        let others = try_join_all(
            slots.zip(members).skip(1).map(|(slot, presence)| self.call::<()>(&slot.id, presence, &request)),
        );
        let (swap, _) = tokio::try_join!(self.offer(generation, changed), others)?;

        let Prepared { assignment, shape, plan, .. } = prepared;
        self.set_open(&run, Open { assignment: Arc::new(assignment), shape, plan, ..open.clone() });
        if tokio::time::timeout(swap.delay() + YIELDING, open.controls.swap(swap)).await == Ok(true) {
            return Ok(Some(run));
        }
        // Its barrier cannot pass. It must not do so later, and commit with no probation.
        run.cancel().await;
        Ok(None)
    }

    fn swap_of(&self, prepared: &Prepared, changed: Vec<ComponentId>) -> Swap {
        let (Prepared { plan, code, .. }, version) = (prepared.clone(), &prepared.assignment.version);
        let (console, dropped) = (self.console(&plan), version.dropped.clone());
        Swap { version: version.number, plan, code, changed, dropped, trial: prepared.trial(), console }
    }

    /// Opens this worker's new tasks, while the old ones go on.
    pub(super) async fn offer(&self, generation: u64, changed: Vec<ComponentId>) -> Result<Swap, Setback> {
        let run = self.live_run().filter(|run| run.ticket.generation.number == generation);
        let (Some(open), Some(prepared)) = (run.and_then(|run| run.open()), locked(&self.prepared).clone()) else {
            return Err(Setback::outside("the run has ended"));
        };
        let (swap, mut opening) = (self.swap_of(&prepared, changed), JoinSet::new());
        let offer = async move { open.controls.offer(&swap).await.map(|()| swap) };
        opening.spawn_on(offer, &self.means.executors);
        opening
            .join_next()
            .await
            .expect("it was just spawned")?
            .map_err(|error| Setback::of_run(error, &prepared.plan, &prepared.assignment.version))
    }
}

fn is_seated_alike(old: &Layout, new: &Layout) -> bool {
    let seats = |layout: &Layout| -> Vec<_> {
        layout
            .places
            .iter()
            .map(|(name, places)| (name.clone(), places.tasks, places.workers.clone(), places.hosts.clone()))
            .collect()
    };
    old.workers == new.workers && seats(old) == seats(new)
}
