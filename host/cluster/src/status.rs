//! What a topology is doing, as `gale status` shows it.

use std::collections::BTreeMap;

use gale_engine::{Commits, Counts, Stats};
use gale_spec::{ComponentId, Plan, Role};
use serde::{Deserialize, Serialize};

use crate::records::{Assignment, Goal, How, Presence, Wanted};

/// Where a topology is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Its first workers are on their way.
    Starting,
    /// Tuples flow.
    Active,
    /// Its spouts are paused.
    Inactive,
    /// It is going back to its last commit, or waits for what that needs.
    Recovering,
    /// It has stopped, and needs mending.
    Failed,
    /// Its spouts have ended.
    Finished,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One component, over all its tasks.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ComponentProgress {
    /// Its name in the spec.
    pub name: String,
    /// That of its `.wasm` file; `None` for a built-in.
    pub digest: Option<String>,
    /// How many of its tasks run at once.
    pub executors: usize,
    /// How many there are.
    pub tasks: usize,
    /// Whether it is a spout.
    pub is_spout: bool,
    /// Whether it has any stream but `errors`.
    pub emits: bool,
    /// Whether it keeps keyed state.
    pub has_keys: bool,
    /// What it has done since the topology last started anew.
    pub counts: Counts,
}

/// How far a run has got.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Progress {
    /// What it has committed.
    pub commits: Commits,
    /// In the order of the plan.
    pub components: Vec<ComponentProgress>,
}

impl Progress {
    pub(crate) fn take(plan: &Plan, stats: &Stats, assignment: &Assignment) -> Self {
        let describe = |(id, component): (usize, &gale_spec::Component)| {
            let mut counts = stats.counts(ComponentId(id));
            counts.unavailable = counts.unavailable.map(|cause| plan.secrets.hide(&cause));
            ComponentProgress {
                name: component.name.clone(),
                digest: assignment.layout.places[&component.name].digest.clone(),
                executors: component.executors,
                tasks: component.tasks,
                is_spout: component.role == Role::Spout,
                emits: !component.description.streams.is_empty(),
                has_keys: !component.description.keyed_state.is_empty(),
                counts,
            }
        };
        Self { commits: stats.commits(), components: plan.components.iter().enumerate().map(describe).collect() }
    }

    /// As much as is known with no lead to ask.
    fn unknown(assignment: Option<&Assignment>) -> Self {
        let places = assignment.iter().flat_map(|assignment| &assignment.layout.places);
        let components = places.map(|(name, places)| ComponentProgress {
            name: name.clone(),
            digest: places.digest.clone(),
            executors: places.workers.len(),
            tasks: places.tasks,
            is_spout: false,
            emits: true,
            has_keys: false,
            counts: Counts::default(),
        });
        Self { commits: Commits::default(), components: components.collect() }
    }
}

/// What a lead says of its run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct LeadReport {
    pub is_running: bool,
    pub is_quiet: bool,
    /// The ids of those that the run has.
    pub workers: Vec<String>,
    /// Of the latest run that opened.
    pub progress: Option<Progress>,
    /// What keeps it from running, or from committing.
    pub hindrance: Option<String>,
}

/// One of a topology's workers.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct WorkerStatus {
    /// Whose it is.
    pub supervisor: String,
    /// `None` while it is not known to be alive.
    pub pid: Option<u32>,
    /// Where its peers reach it.
    pub address: Option<std::net::SocketAddr>,
    /// How many executors of each component it has.
    pub executors: BTreeMap<String, usize>,
}

/// A topology at one moment.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Status {
    /// Its name.
    pub name: String,
    /// Where it is in its life.
    pub phase: Phase,
    /// The number of its version.
    pub version: u64,
    /// The first leads.
    pub workers: Vec<WorkerStatus>,
    /// How far it has got.
    pub progress: Progress,
    /// Why it failed.
    pub error: Option<String>,
    /// What it lacks or waits for.
    pub notes: Vec<String>,
    /// Its spouts are paused, and all that they emitted is published.
    pub(crate) is_quiet: bool,
}

/// All that the records say of one topology.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct View {
    /// With its lead's latest outcome taken in.
    pub wanted: Option<Wanted>,
    pub assignment: Option<Assignment>,
    /// The workers that are alive, by their ids.
    pub workers: BTreeMap<String, Presence>,
}

/// All that a command can see of one topology.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Sight {
    pub view: View,
    pub lead: LeadReport,
    /// The last that is known to be committed.
    pub epoch: u64,
    /// The wanted version is yet to be assigned, and no nimbus is there to do that.
    pub lacks_nimbus: bool,
}

impl Sight {
    /// What keeps the wanted version from running, if anything is known to.
    pub fn hindrances(&self) -> Vec<String> {
        if self.lead.is_running && !self.lacks_nimbus { Vec::new() } else { self.notes() }
    }

    fn notes(&self) -> Vec<String> {
        let assigned = self.view.assignment.iter().flat_map(|assignment| assignment.notes.clone());
        let nimbus = self.lacks_nimbus.then(|| "it waits for a nimbus".to_owned());
        assigned.chain(self.lead.hindrance.clone()).chain(nimbus).collect()
    }

    /// `None` unless the topology is listed.
    pub fn status(self, name: &str) -> Option<Status> {
        let (notes, Self { view, lead, epoch, .. }) = (self.notes(), self);
        let wanted = view.wanted.as_ref().filter(|wanted| wanted.now.goal != Goal::Killed)?;
        let ending = wanted.now.ending.as_ref();
        let assignment = view.assignment.as_ref().filter(|_| ending.is_none());
        let is_new = wanted.fallback.as_ref().is_some_and(|old| old.goal == Goal::Killed || old.ending.is_some());
        let (phase, error) = match ending.map(|ending| &ending.how) {
            Some(How::Finished) => (Phase::Finished, None),
            Some(How::Failed(cause)) => (Phase::Failed, Some(cause.clone())),
            Some(How::Stopped | How::OutputClosed) => (Phase::Inactive, None),
            None if !lead.is_running => (if is_new { Phase::Starting } else { Phase::Recovering }, None),
            None if wanted.now.goal == Goal::Active => (Phase::Active, None),
            None => (Phase::Inactive, None),
        };
        let known = ending.map(|ending| ending.progress.clone()).or(lead.progress);
        let mut progress = known.unwrap_or_else(|| Progress::unknown(assignment));
        if !lead.is_running {
            progress.commits.epoch = progress.commits.epoch.max(epoch);
        }
        let probation =
            wanted.on_probation().map(|number| format!("version {number} is on probation, which `gale rollback` ends"));
        let notes = notes.into_iter().chain(probation).filter(|_| ending.is_none()).collect();
        let workers = assignment.map_or(Vec::new(), |assignment| view.worker_statuses(assignment));
        let (name, version) = (name.to_owned(), wanted.now.version.number);
        Some(Status { name, phase, version, workers, progress, error, notes, is_quiet: lead.is_quiet })
    }
}

impl View {
    fn worker_statuses(&self, assignment: &Assignment) -> Vec<WorkerStatus> {
        let describe = |slot: &crate::records::Slot| {
            let (pid, address) = self.workers.get(&slot.id).map(|alive| (alive.pid, alive.address)).unzip();
            let address = address.filter(|address| address.port() > 0);
            WorkerStatus { supervisor: slot.supervisor.clone(), pid, address, executors: BTreeMap::new() }
        };
        let mut workers: Vec<WorkerStatus> = assignment.layout.workers.iter().map(describe).collect();
        for (name, places) in &assignment.layout.places {
            places.workers.iter().for_each(|worker| *workers[*worker].executors.entry(name.clone()).or_default() += 1);
        }
        workers
    }
}
