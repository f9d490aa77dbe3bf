//! Deals a topology's executors out to its workers: each component over as many as it can have,
//! each worker with its share, and otherwise beside what it reads or feeds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use gale_spec::Hosts;

use super::Members;
use crate::definition::{Outline, Shape};
use crate::records::{Layout, Places, Slot};

/// How many workers a component can make use of.
pub(super) fn units(component: &Outline) -> usize {
    if component.stays_together { 1 } else { component.executors }
}

struct Dealer {
    /// For each component, how many of its executors each worker has.
    counts: Vec<Vec<usize>>,
    loads: Vec<usize>,
    /// What every worker is due, and how many of them may still have one more.
    share: usize,
    extras: usize,
}

impl Dealer {
    fn has_room(&self, worker: usize) -> bool {
        self.loads[worker] < self.share || (self.loads[worker] == self.share && self.extras > 0)
    }

    fn deal(&mut self, component: usize, worker: usize, executors: usize) {
        let was_within = self.loads[worker] <= self.share;
        self.counts[component][worker] += executors;
        self.loads[worker] += executors;
        self.extras = self.extras.saturating_sub(usize::from(was_within && self.loads[worker] > self.share));
    }
}

pub(super) fn place(shape: &Shape, workers: &[Slot], members: &Members, previous: &Layout) -> BTreeMap<String, Places> {
    let size = |component: &Outline| members.get(&component.name).map_or(component.executors, Vec::len);
    let total: usize = shape.components.iter().map(size).sum();
    let mut dealer = Dealer {
        counts: vec![vec![0; workers.len()]; shape.components.len()],
        loads: vec![0; workers.len()],
        share: total / workers.len(),
        extras: total % workers.len(),
    };
    let indexes: HashMap<&str, usize> = workers.iter().enumerate().map(|(index, slot)| (&*slot.id, index)).collect();
    let eligible = |component: &Outline| -> Vec<usize> {
        (0..workers.len()).filter(|worker| component.hosts.admits(&workers[*worker].supervisor)).collect()
    };

    // First whatever can stay where it is. A unit is an executor, or all that stay together.
    let (has_grown, mut seats) = (workers.len() > previous.workers.len(), Vec::<Vec<Option<usize>>>::new());
    for (id, component) in shape.components.iter().enumerate() {
        let before = previous.places.get(&component.name).map_or(&[][..], |places| &places.workers);
        let was_on = |unit: usize| indexes.get(&*previous.workers[*before.get(unit)?].id).copied();
        if let Some(members) = members.get(&component.name) {
            let seat = |(unit, member): (usize, &String)| {
                let is_there = |worker: &usize| workers[*worker].supervisor == *member;
                let worker = was_on(unit).filter(is_there).or_else(|| (0..workers.len()).find(is_there)).unwrap_or(0);
                dealer.deal(id, worker, 1);
                Some(worker)
            };
            seats.push(members.iter().enumerate().map(seat).collect());
            continue;
        }
        let (most, weight) =
            (units(component).div_ceil(eligible(component).len()), component.executors / units(component));
        let keep = |unit| {
            let worker = was_on(unit).filter(|worker| component.hosts.admits(&workers[*worker].supervisor))?;
            let is_crowded = (has_grown || before.len() != component.executors) && dealer.counts[id][worker] >= most;
            let stays = !is_crowded && (!has_grown || dealer.has_room(worker));
            stays.then(|| dealer.deal(id, worker, weight)).map(|()| worker)
        };
        seats.push((0..units(component)).map(keep).collect());
    }

    let mut neighbours: Vec<Vec<usize>> = shape.components.iter().map(|component| component.inputs.clone()).collect();
    for (reader, component) in shape.components.iter().enumerate() {
        component.inputs.iter().for_each(|input| neighbours[*input].push(reader));
    }
    // Those with the least choice choose first.
    let mut order: Vec<usize> = (0..shape.components.len()).filter(|id| seats[*id].contains(&None)).collect();
    order.sort_by_key(|id| shape.components[*id].hosts == Hosts::Any);
    for id in order {
        let (component, eligible) = (&shape.components[id], eligible(&shape.components[id]));
        let beside = |worker| neighbours[id].iter().map(|other| dealer.counts[*other][worker]).sum();
        let company: Vec<usize> = (0..workers.len()).map(beside).collect();
        for seat in seats[id].iter_mut().filter(|seat| seat.is_none()) {
            let rank = |worker: &usize| {
                (
                    dealer.counts[id][*worker],
                    !dealer.has_room(*worker),
                    Reverse(company[*worker]),
                    dealer.loads[*worker],
                )
            };
            let worker = eligible.iter().copied().min_by_key(rank).expect("the crew has a worker for each component");
            dealer.deal(id, worker, component.executors / units(component));
            *seat = Some(worker);
        }
    }

    let places = |(component, seats): (&Outline, Vec<Option<usize>>)| {
        let hosts = members.get(&component.name).cloned().unwrap_or_default();
        let tasks = if hosts.is_empty() { component.tasks } else { hosts.len() };
        let workers = seats.iter().flatten().copied().cycle().take(size(component)).collect();
        (component.name.clone(), Places { digest: component.digest.clone(), tasks, workers, hosts })
    };
    shape.components.iter().zip(seats).map(places).collect()
}
