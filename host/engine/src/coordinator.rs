//! Decides when barriers start and commit, which task reads each split, and when a topology is over.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use gale_spec::{Component, ComponentId, Hosts, Plan, Role};
use serde::{Deserialize, Serialize};

use crate::mailbox::{Barrier, Occasion};

/// What the coordinator is told.
#[derive(Deserialize, Serialize)]
pub(crate) enum Report {
    /// The splits that a task has found since it last looked.
    Listed { spout: ComponentId, task: usize, splits: Vec<String> },
    /// One of its splits has caught up or ended, for the first time.
    CaughtUp { spout: ComponentId },
    /// One of a task's splits has ended.
    Ended { spout: ComponentId, task: usize, split: String },
    /// The barrier has passed all of a worker's executors, and their state is in the store.
    Passed { is_last: bool },
    /// A bolt can stage no more, so the epoch should end early.
    StageIsFull,
    /// The checkpoint is durable, and the pointer has moved.
    Saved,
    /// The user wants the topology to stop.
    Stop,
    /// The user wants the spouts to emit nothing for now, or to go on.
    Pause(bool),
    /// Every worker has been offered this version.
    Swap(u64, Holds),
    /// The user does not want this version after all. That is for the lead, which knows whether it is too late.
    Reject(u64),
}

/// How long no barrier starts around the one that makes a swap.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(crate) struct Holds {
    /// A bolt that stages gets, after that barrier, the tuples from before it.
    pub before: Duration,
    pub after: Duration,
}

/// What it decides.
#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Assign {
        spout: ComponentId,
        task: usize,
        split: String,
    },
    /// All the splits that the spout had at the start are assigned.
    Assigned(ComponentId),
    Pause(bool),
    /// Every spout is to put in a barrier.
    Start(Barrier),
    /// The barrier has passed every executor, and their state is to be committed. It `is_last` if it
    /// was so for each of them.
    Save(Barrier),
    /// Every executor is to learn of the commit. After that of a last barrier, the topology is over.
    Announce(Barrier),
}

#[derive(Default)]
struct Source {
    after: Vec<ComponentId>,
    known: HashSet<String>,
    /// With the task that found each.
    unassigned: Vec<(usize, String)>,
    /// How many splits each task is reading.
    load: Vec<usize>,
    /// The tasks that have yet to say what splits they find.
    unlisted: HashSet<usize>,
    is_assigned: bool,
    /// Each task has a host, and reads the splits that it finds there.
    is_per_host: bool,
    is_endless: bool,
    /// How many splits have never caught up.
    behind: usize,
    backlog: Backlog,
    /// How many more commits the backlog waits for on its way, after the next.
    stages_ahead: usize,
}

/// How far along what a spout held at the start is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Backlog {
    #[default]
    Unread,
    Emitted,
    /// The barrier in flight is behind it.
    Followed,
    Processed,
}

#[derive(Clone, Copy)]
enum Phase {
    Flowing,
    /// The barrier has yet to pass this many workers.
    Aligning(Barrier, usize),
    Saving(Barrier),
    Saved(Barrier),
    Over,
}

/// Where a coordinator starts.
#[derive(Default)]
pub(crate) struct Start {
    /// The last epoch that was committed.
    pub epoch: u64,
    pub workers: usize,
    /// The first barrier is to start at once: staged tuples, or a new version, wait for its commit.
    pub is_hurried: bool,
    /// A sink writes at once, so nothing is read until a commit has the place where it starts.
    pub commits_first: bool,
    pub is_paused: bool,
    /// How long no barrier is to start.
    pub probation: Duration,
    /// The spouts that never end.
    pub endless: Vec<ComponentId>,
}

pub(crate) struct Coordinator {
    /// The spouts come first in a plan, so their ids are indexes here.
    sources: Vec<Source>,
    workers: usize,
    period: Duration,
    /// The number of the latest barrier.
    epoch: u64,
    next_epoch: Instant,
    phase: Phase,
    /// Once it is not `Epoch`, it stays as it is.
    occasion: Occasion,
    should_stop: bool,
    awaits_first_commit: bool,
    /// The swap that the next barrier is to make and when, and then the probation that follows its commit.
    swap: Option<(u64, Instant)>,
    probation: Duration,
    /// Until then, no barrier starts unless the run is to end.
    probation_ends: Option<Instant>,
    /// While the spouts are paused, how many more barriers it takes until all is published.
    paused: Option<usize>,
    /// How many that is at first.
    draining_barriers: usize,
}

impl Coordinator {
    pub fn new(plan: &Plan, start: &Start, now: Instant) -> Self {
        let spouts = plan.components.iter().take_while(|component| component.role == Role::Spout).enumerate();
        let source = |(id, spout): (usize, &Component)| Source {
            after: spout.after.clone(),
            load: vec![0; spout.tasks],
            unlisted: (0..if spout.hosts == Hosts::Each { spout.tasks } else { 1 }).collect(),
            is_per_host: spout.hosts == Hosts::Each,
            is_endless: start.endless.contains(&ComponentId(id)),
            stages_ahead: stages_after(plan, ComponentId(id)),
            ..Source::default()
        };
        let sources: Vec<Source> = spouts.map(source).collect();
        let draining_barriers = 1 + sources.iter().map(|source| source.stages_ahead).max().unwrap_or(0);
        Self {
            sources,
            workers: start.workers,
            period: plan.epoch,
            epoch: start.epoch,
            next_epoch: if start.is_hurried || start.commits_first || start.is_paused { now } else { now + plan.epoch },
            phase: Phase::Flowing,
            occasion: Occasion::Epoch,
            should_stop: false,
            awaits_first_commit: start.commits_first && start.probation.is_zero(),
            swap: None,
            probation: Duration::ZERO,
            probation_ends: (!start.probation.is_zero()).then(|| now + start.probation),
            paused: start.is_paused.then_some(draining_barriers),
            draining_barriers,
        }
    }

    /// When to call [`Self::advance`] if nothing is reported before.
    pub fn deadline(&self) -> Option<Instant> {
        matches!(self.phase, Phase::Flowing).then_some(self.held_until().unwrap_or(self.next_epoch))
    }

    fn held_until(&self) -> Option<Instant> {
        self.probation_ends.or(self.swap.map(|(_, due)| due))
    }

    /// Whether the spouts are paused, and all that they emitted is published.
    pub fn is_quiet(&self) -> bool {
        self.paused == Some(0) && matches!(self.phase, Phase::Flowing)
    }

    /// Takes a report, or just the time.
    pub fn advance(&mut self, report: Option<Report>, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        if let Some(report) = report {
            self.note(report, now, &mut actions);
        }
        match self.phase {
            Phase::Aligning(barrier, 0) => {
                self.phase = Phase::Saving(barrier);
                actions.push(Action::Save(barrier));
            }
            Phase::Saved(barrier) => {
                self.phase = if barrier.is_last { Phase::Over } else { Phase::Flowing };
                for source in self.sources.iter_mut().filter(|source| source.backlog == Backlog::Followed) {
                    source.backlog = if source.stages_ahead == 0 { Backlog::Processed } else { Backlog::Emitted };
                    source.stages_ahead = source.stages_ahead.saturating_sub(1);
                }
                self.awaits_first_commit = false;
                self.probation_ends = barrier.swaps_to.map(|_| now + self.probation);
                actions.push(Action::Announce(barrier));
            }
            _ => {}
        }
        if self.occasion == Occasion::Epoch && !self.awaits_first_commit {
            self.assign_splits(&mut actions);
        }
        if matches!(self.phase, Phase::Flowing) && self.is_barrier_due(now) {
            self.sources
                .iter_mut()
                .filter(|source| source.backlog == Backlog::Emitted)
                .for_each(|source| source.backlog = Backlog::Followed);
            self.paused = self.paused.map(|barriers| barriers.saturating_sub(1));
            self.epoch += 1;
            self.next_epoch = now + self.period;
            let (is_last, swap) = (self.occasion != Occasion::Epoch, self.swap.take().map(|(version, _)| version));
            let barrier =
                Barrier { epoch: self.epoch, occasion: self.occasion, is_last, swaps_to: swap.filter(|_| !is_last) };
            self.phase = Phase::Aligning(barrier, self.workers);
            actions.push(Action::Start(barrier));
        }
        actions
    }

    fn note(&mut self, report: Report, now: Instant, actions: &mut Vec<Action>) {
        match report {
            Report::Listed { spout, task, splits } => {
                let source = &mut self.sources[spout.0];
                source.unlisted.remove(&task);
                for split in splits.into_iter().filter(|split| source.known.insert(split.clone())) {
                    source.behind += 1;
                    source.unassigned.push((task, split));
                }
            }
            Report::CaughtUp { spout } => self.sources[spout.0].behind -= 1,
            Report::Ended { spout, task, split } => {
                let source = &mut self.sources[spout.0];
                source.load[task] -= 1;
                if source.is_endless {
                    source.known.remove(&split);
                }
            }
            Report::Passed { is_last } => {
                if let Phase::Aligning(barrier, remaining) = &mut self.phase {
                    barrier.is_last &= is_last;
                    *remaining -= 1;
                }
            }
            Report::StageIsFull => {
                self.next_epoch = now;
                self.swap.iter_mut().for_each(|(_, due)| *due = now);
            }
            Report::Saved => {
                if let Phase::Saving(barrier) = self.phase {
                    self.phase = Phase::Saved(barrier);
                }
            }
            Report::Stop => self.should_stop = true,
            Report::Pause(is_paused) if is_paused != self.paused.is_some() => {
                self.paused = is_paused.then_some(self.draining_barriers);
                actions.push(Action::Pause(is_paused));
            }
            Report::Pause(_) => {}
            Report::Swap(version, Holds { before, after }) => {
                (self.swap, self.probation) = (Some((version, now + before)), after)
            }
            Report::Reject(_) => {}
        }
    }

    /// A spout that comes after others gets no split until their backlogs are processed.
    fn assign_splits(&mut self, actions: &mut Vec<Action>) {
        for spout in 0..self.sources.len() {
            if self.sources[spout].after.iter().any(|earlier| self.sources[earlier.0].backlog != Backlog::Processed) {
                continue;
            }
            let source = &mut self.sources[spout];
            for (finder, split) in source.unassigned.drain(..) {
                let least_busy = || (0..source.load.len()).min_by_key(|task| source.load[*task]).unwrap_or(0);
                let task = if source.is_per_host { finder } else { least_busy() };
                source.load[task] += 1;
                actions.push(Action::Assign { spout: ComponentId(spout), task, split });
            }
            if source.unlisted.is_empty() && !std::mem::replace(&mut source.is_assigned, true) {
                actions.push(Action::Assigned(ComponentId(spout)));
            }
            if source.backlog == Backlog::Unread && source.unlisted.is_empty() && source.behind == 0 {
                source.backlog = Backlog::Emitted;
            }
        }
    }

    /// Also settles the occasion.
    fn is_barrier_due(&mut self, now: Instant) -> bool {
        let has_ended = |source: &Source| {
            !source.is_endless
                && source.unlisted.is_empty()
                && source.unassigned.is_empty()
                && source.load.iter().all(|load| *load == 0)
        };
        self.occasion = match self.occasion {
            Occasion::Epoch if self.sources.iter().all(has_ended) => Occasion::End,
            Occasion::Epoch if self.should_stop => Occasion::Stop,
            settled => settled,
        };
        let mut awaited = self.sources.iter().flat_map(|source| &source.after);
        if let Some(end) = self.held_until().filter(|_| self.occasion == Occasion::Epoch) {
            return now >= end;
        }
        self.occasion != Occasion::Epoch
            || now >= self.next_epoch
            || self.paused.is_some_and(|barriers| barriers > 0)
            || awaited.any(|earlier| self.sources[earlier.0].backlog == Backlog::Emitted)
    }
}

/// The most bolts with `deliver: committed` on any path from a spout.
fn stages_after(plan: &Plan, spout: ComponentId) -> usize {
    let mut stages: Vec<Option<usize>> = Vec::new();
    for (id, component) in plan.components.iter().enumerate() {
        let before = component.inputs.iter().filter_map(|input| stages[input.from.0]).max();
        stages.push(if id == spout.0 {
            Some(0)
        } else {
            before.map(|before| before + usize::from(component.is_committed))
        });
    }
    stages.into_iter().flatten().max().unwrap_or(0)
}
