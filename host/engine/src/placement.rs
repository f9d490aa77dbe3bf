//! Which worker runs each executor.

use gale_spec::{ComponentId, Plan};
use serde::{Deserialize, Serialize};

/// The worker that coordinates a topology's epochs.
pub const LEAD: usize = 0;

/// One of a component's executors.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct ExecutorId {
    pub component: ComponentId,
    pub index: usize,
}

/// Where an executor runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seat {
    /// The worker's index.
    pub worker: usize,
    /// Under `hosts: each`, the supervisor whose task it has.
    pub host: Option<String>,
    /// That supervisor is away, so a spout's executor only passes barriers, and keeps it from ending.
    pub is_vacant: bool,
}

impl Seat {
    /// What the names of its splits start with, since each host has splits of its own.
    pub(crate) fn split_prefix(&self) -> String {
        self.host.as_ref().map_or(String::new(), |host| format!("{host}:"))
    }
}

/// A topology's executors, as one of its workers sees them.
#[derive(Clone, Debug)]
pub struct Placement {
    /// This worker's index.
    pub worker: usize,
    /// How many workers there are.
    pub workers: usize,
    /// For each of the plan's components, a seat for each executor.
    pub seats: Vec<Vec<Seat>>,
}

impl Placement {
    /// Everything in one process.
    pub fn alone(plan: &Plan) -> Self {
        let seats = plan.components.iter().map(|component| vec![Seat::default(); component.executors]).collect();
        Self { worker: LEAD, workers: 1, seats }
    }

    pub(crate) fn seat(&self, executor: ExecutorId) -> &Seat {
        &self.seats[executor.component.0][executor.index]
    }

    pub(crate) fn has_task(&self, component: ComponentId, task: usize) -> bool {
        let seats = &self.seats[component.0];
        seats[task % seats.len()].worker == self.worker
    }

    /// Whether this worker does for a component what is done only once: for it as a whole, or for a host.
    pub(crate) fn has_charge_of(&self, component: ComponentId) -> bool {
        let is_in_charge = |(index, seat): (usize, &Seat)| {
            seat.worker == self.worker && !seat.is_vacant && (index == 0 || seat.host.is_some())
        };
        self.seats[component.0].iter().enumerate().any(is_in_charge)
    }

    /// Under `hosts: each`, the supervisor of each of a component's tasks.
    pub(crate) fn hosts(&self, component: ComponentId) -> Vec<String> {
        self.seats[component.0].iter().filter_map(|seat| seat.host.clone()).collect()
    }
}
