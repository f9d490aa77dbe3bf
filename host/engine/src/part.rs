//! One worker's part of a running topology: passes the lead's orders on to its executors, and
//! writes their state to the store at each barrier.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_spec::{Component, ComponentId, Plan, Role};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use crate::checkpoint::{Record, Snapshot, SplitRecord, Store};
use crate::component::SavedSplit;
use crate::estate::{Estate, Tables};
use crate::executor::{Event, Running};
use crate::failure::{Halt, RunError};
use crate::mailbox::{Address, Barrier, Message};
use crate::mesh::Post;
use crate::protocol::{Notice, Order};
use crate::stats::{Counts, Stats};

/// How often the lead is told of totals that have changed.
const COUNTS_PERIOD: Duration = Duration::from_millis(200);
const AWAITING_SWAP: Duration = Duration::from_secs(2);

pub(crate) struct Part {
    pub plan: Arc<Plan>,
    pub store: Arc<Store>,
    pub estate: Estate,
    pub stats: Stats,
    pub post: Post,
    pub is_lead: bool,
    pub orders: UnboundedReceiver<Order>,
    pub events: UnboundedReceiver<Event>,
    /// For each component, those of its executors that are here, by their indexes.
    pub addresses: Vec<HashMap<usize, Address>>,
    pub told_counts: Vec<Counts>,
}

impl Part {
    /// Runs the executors until the lead ends them, and returns the last barrier. The lead is told
    /// how it ended.
    pub async fn run(mut self, executors: Vec<Running>) -> Option<Barrier> {
        let ended = self.obey(executors).await;
        self.tell_counts();
        let (last, notice) = match ended {
            Ok(last) => (Some(last), Notice::Finished),
            Err(Halt::Failed(error)) => (None, Notice::Failed(error.hiding(&self.plan.secrets))),
            Err(Halt::OutputClosed) => (None, Notice::OutputClosed),
        };
        self.post.notify(notice);
        last
    }

    async fn obey(&mut self, mut waiting: Vec<Running>) -> Result<Barrier, Halt> {
        let (mut executors, mut saving, count) = (JoinSet::new(), JoinSet::new(), waiting.len());
        let (mut snapshots, mut beat) = (Vec::<Snapshot>::new(), tokio::time::interval(COUNTS_PERIOD));
        beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        // New code may fail at once. Its failure waits for the commit at the swap, so that the old goes on from there.
        let (mut is_swapping, mut swap_epoch, mut failure) = (false, 0, None);
        let (last, manifest) = loop {
            if let Some((halt, _)) =
                failure.take_if(|(_, deadline)| (!is_swapping && self.events.is_empty()) || Instant::now() >= *deadline)
            {
                return Err(halt);
            }
            tokio::select! {
                biased;
                Some(order) = self.orders.recv() => match order {
                    Order::Go { is_paused } => {
                        self.tell(is_spout, || Message::Pause(is_paused));
                        executors.extend(waiting.drain(..));
                    }
                    Order::Begin(barrier) if count == 0 => self.post.notify(Notice::Saved(Record::empty(barrier))),
                    Order::Finish(last, manifest) => break (last, manifest),
                    order => {
                        is_swapping &= !matches!(order, Order::Committed(epoch) if epoch >= swap_epoch);
                        self.pass_on(order)?;
                    }
                },
                Some(event) = self.events.recv() => match event {
                    Event::Report(report) => self.post.notify(Notice::Report(report)),
                    Event::Offered(plan) => self.plan = plan,
                    Event::Passed(snapshot) => {
                        if snapshot.barrier.swaps_to.is_some() {
                            (is_swapping, swap_epoch) = (true, snapshot.barrier.epoch);
                        }
                        snapshots.push(snapshot);
                        if snapshots.len() == count {
                            saving.spawn(Record::save(std::mem::take(&mut snapshots), self.store.clone()));
                        }
                    }
                },
                Some(ended) = executors.join_next() => match ended.map_err(RunError::from)? {
                    // What it sent before it ended has come first, unless that was just now.
                    Err(halt) if is_swapping || !self.events.is_empty() => drop(failure.get_or_insert((halt, Instant::now() + AWAITING_SWAP))),
                    ended => drop(ended?),
                },
                Some(saved) = saving.join_next() => {
                    self.tell_counts();
                    self.post.notify(Notice::Saved(saved.map_err(RunError::from)??));
                }
                _ = beat.tick(), if !self.is_lead || failure.is_some() => self.tell_counts(),
            }
        };
        self.tell(|_| true, || Message::Finish);
        let mut tables = Tables::new();
        while let Some(ended) = executors.join_next().await {
            let (id, own) = ended.map_err(RunError::from)??;
            tables.entry(self.plan[id].name.clone()).or_default().extend(own);
        }
        self.estate.leave(manifest, tables);
        Ok(last)
    }

    fn pass_on(&self, order: Order) -> Result<(), RunError> {
        match order {
            Order::Assign { spout, task, name, saved } => self.assign(spout, task, name, saved.unwrap_or_default())?,
            Order::Assigned(spout) => {
                self.addresses
                    .get(spout.0)
                    .into_iter()
                    .flat_map(HashMap::values)
                    .for_each(|it| it.send(Message::Assigned));
            }
            Order::Pause(is_paused) => self.tell(is_spout, || Message::Pause(is_paused)),
            Order::Begin(barrier) => {
                self.tell(|component| component.is_committed, || Message::BarrierStarted(barrier.epoch));
                self.tell(is_spout, || Message::Barrier { inlet: 0, barrier });
            }
            Order::Committed(epoch) => {
                self.tell(|component| component.is_committed || is_spout(component), || Message::Committed(epoch));
            }
            Order::Start | Order::Go { .. } | Order::Finish(..) => {}
        }
        Ok(())
    }

    fn tell(&self, is_wanted: impl Fn(&Component) -> bool, message: impl Fn() -> Message) {
        let components = self.plan.components.iter().zip(&self.addresses).filter(|(component, _)| is_wanted(component));
        components.flat_map(|(_, addresses)| addresses.values()).for_each(|address| address.send(message()));
    }

    fn assign(&self, spout: ComponentId, task: usize, name: String, saved: SplitRecord) -> Result<(), RunError> {
        let misplaced = || RunError::outside("the lead gave a split to a task that is not here");
        let component = self.plan.components.get(spout.0).filter(|spout| task < spout.tasks).ok_or_else(misplaced)?;
        let address = self.addresses[spout.0].get(&(task % component.executors)).ok_or_else(misplaced)?;
        let fields = &component.description.position;
        let split = SavedSplit {
            name,
            position: saved.position.map(|row| row.decode(fields, fields)).transpose()?,
            has_ended: saved.has_ended,
            latest: saved.latest,
        };
        address.send(Message::Assign { slot: task / component.executors, split });
        Ok(())
    }

    fn tell_counts(&mut self) {
        if !self.is_lead && self.told_counts != self.stats.local_counts() {
            self.told_counts = self.stats.local_counts();
            let mut counts = self.told_counts.clone();
            for cause in counts.iter_mut().filter_map(|counts| counts.unavailable.as_mut()) {
                *cause = self.plan.secrets.hide(cause);
            }
            self.post.notify(Notice::Counts(counts));
        }
    }
}

fn is_spout(component: &Component) -> bool {
    component.role == Role::Spout
}
