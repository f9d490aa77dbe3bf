//! Decides which supervisors run a topology's workers, and which worker runs each executor. It is a
//! pure function, and given its own result it changes nothing.

mod executors;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use gale_spec::{Hosts, Role};

use crate::definition::{Outline, Shape};
use crate::records::{Layout, Slot};

/// A supervisor that is alive, and fit to run the topology.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Host {
    pub name: String,
    pub slots: usize,
    /// By other topologies.
    pub taken: usize,
}

/// For each component under `hosts: each`, the supervisor of each task.
pub(crate) type Members = BTreeMap<String, Vec<String>>;

/// All that a schedule depends on, beside the topology's shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Situation {
    pub hosts: Vec<Host>,
    pub previous: Layout,
    /// The ids of those of its workers that cannot stay.
    pub lost: Vec<String>,
    pub members: Members,
    /// Workers are to move to where there are fewer, though none is lost.
    pub respreads: bool,
}

#[derive(Debug)]
pub(crate) struct Schedule {
    pub layout: Layout,
    pub members: Members,
    /// Why the topology has less than it wants.
    pub notes: Vec<String>,
}

/// The workers so far.
struct Crew<'a, NewId> {
    hosts: &'a [Host],
    workers: Vec<Slot>,
    /// How many of them each supervisor has.
    counts: HashMap<String, usize>,
    new_id: NewId,
}

pub(crate) fn schedule(shape: &Shape, situation: &Situation, new_id: impl FnMut() -> String) -> Schedule {
    let admits = |supervisor: &str| shape.components.iter().any(|component| component.hosts.admits(supervisor));
    let mut crew = Crew { hosts: &situation.hosts, workers: Vec::new(), counts: HashMap::new(), new_id };
    let kept =
        situation.previous.workers.iter().filter(|slot| !situation.lost.contains(&slot.id) && admits(&slot.supervisor));
    kept.for_each(|slot| crew.push(slot.clone()));

    let (mut members, mut notes, mut is_blocked) = (Members::new(), Vec::new(), false);
    for component in &shape.components {
        let name = &component.name;
        match &component.hosts {
            Hosts::Any => {}
            Hosts::Only(names)
                if names.iter().any(|name| crew.is_on(name)) || crew.add(|host| component.hosts.admits(host)) => {}
            Hosts::Only(names) => {
                notes.push(format!("`{name}` waits for a free slot on `{}`", names.join("` or `")));
                is_blocked = true;
            }
            Hosts::Each => {
                let own = crew.enlist(component, situation.members.get(name).cloned().unwrap_or_default());
                for away in own.iter().filter(|member| !crew.is_on(member)) {
                    notes.push(format!("a task of `{name}` waits for a free slot on `{away}`"));
                    is_blocked |= component.role == Role::Bolt;
                }
                is_blocked |= own.is_empty();
                members.insert(name.clone(), own);
            }
        }
    }

    let wanted = shape.workers.min(shape.components.iter().map(executors::units).sum());
    let is_of_use = |host: &str| shape.components.iter().any(|c| c.hosts != Hosts::Each && c.hosts.admits(host));
    while crew.workers.len() < wanted && crew.add(is_of_use) {}
    while crew.workers.len() > wanted && crew.dismiss(shape, &members) {}
    while situation.respreads && crew.respread(shape, &members, is_of_use) {}
    match crew.workers.len() {
        0 => notes.push("it waits for a supervisor with a free slot".to_owned()),
        some if some < wanted && !is_blocked => {
            notes.push(format!("it runs on {some} of {wanted} workers, since no other slot is free"));
        }
        some if some < shape.workers && !is_blocked => {
            notes.push(format!("it has executors for only {some} of {} workers", shape.workers))
        }
        _ => {}
    }
    let places = match is_blocked || crew.workers.is_empty() {
        true => BTreeMap::new(),
        false => executors::place(shape, &crew.workers, &members, &situation.previous),
    };
    Schedule { layout: Layout { workers: crew.workers, places }, members, notes }
}

impl<NewId: FnMut() -> String> Crew<'_, NewId> {
    fn count(&self, supervisor: &str) -> usize {
        self.counts.get(supervisor).copied().unwrap_or(0)
    }

    fn is_on(&self, supervisor: &str) -> bool {
        self.count(supervisor) > 0
    }

    fn push(&mut self, slot: Slot) {
        *self.counts.entry(slot.supervisor.clone()).or_default() += 1;
        self.workers.push(slot);
    }

    /// Adds a worker where there are the fewest of this topology, and then on the least loaded.
    fn add(&mut self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let load = |host: &Host| {
            let own = self.count(&host.name);
            (own + host.taken < host.slots).then(|| (own, (own + host.taken) * 1_000_000 / host.slots))
        };
        let free = self.hosts.iter().filter(|host| is_wanted(&host.name)).filter_map(|host| Some((load(host)?, host)));
        let Some((_, host)) = free.min_by_key(|(load, _)| *load) else { return false };
        let slot = Slot { id: (self.new_id)(), supervisor: host.name.clone() };
        self.push(slot);
        true
    }

    /// Gives each member a worker if it can, and returns the members with any that may join them.
    fn enlist(&mut self, component: &Outline, mut members: Vec<String>) -> Vec<String> {
        let may_grow = component.can_rescale || members.is_empty();
        for Host { name, .. } in self.hosts {
            let is_member = members.contains(name);
            let has_worker = (is_member || may_grow) && (self.is_on(name) || self.add(|host| host == name));
            if has_worker && !is_member {
                members.push(name.clone());
            }
        }
        members
    }

    /// Moves a worker to a supervisor that has at least two fewer than its own.
    fn respread(&mut self, shape: &Shape, members: &Members, is_wanted: impl Fn(&str) -> bool) -> bool {
        let most = self.counts.values().copied().max().unwrap_or(0);
        let sparse: Vec<&str> =
            self.hosts.iter().map(|host| host.name.as_str()).filter(|name| self.count(name) + 2 <= most).collect();
        self.add(|host| is_wanted(host) && sparse.contains(&host)) && self.dismiss(shape, members)
    }

    /// Takes away a worker that no component needs, from where there are most. The lead goes last.
    fn dismiss(&mut self, shape: &Shape, members: &Members) -> bool {
        let is_needed = |supervisor: &String| {
            let needs = |component: &Outline| match &component.hosts {
                Hosts::Any => false,
                Hosts::Only(names) => names.iter().all(|name| name == supervisor || !self.is_on(name)),
                Hosts::Each => members[&component.name].contains(supervisor),
            };
            self.count(supervisor) == 1 && shape.components.iter().any(needs)
        };
        let spare = self.workers.iter().enumerate().filter(|(_, slot)| !is_needed(&slot.supervisor));
        let Some((index, _)) = spare.max_by_key(|(index, slot)| (*index > 0, self.count(&slot.supervisor))) else {
            return false;
        };
        let slot = self.workers.remove(index);
        self.counts.entry(slot.supervisor).and_modify(|count| *count -= 1);
        true
    }
}
