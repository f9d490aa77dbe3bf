//! Decides when barriers start, which task reads each split, and when a topology is over.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use gale_spec::{ComponentId, Plan, Role};

use crate::mailbox::Barrier;

/// What the coordinator is told.
pub(crate) enum Report {
    /// All the splits that a spout has now.
    Listed { spout: ComponentId, splits: Vec<String> },
    /// One of its splits has caught up or ended, for the first time.
    CaughtUp { spout: ComponentId },
    /// One of a task's splits has ended.
    Ended { spout: ComponentId, task: usize },
    /// An executor has passed the barrier on.
    Passed,
    /// The user wants the topology to stop.
    Stop,
}

/// What it decides.
#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Assign {
        spout: ComponentId,
        task: usize,
        split: String,
    },
    /// Every spout is to put in a barrier.
    Start(Barrier),
    /// The barrier has passed every executor.
    Commit(Barrier),
}

#[derive(Default)]
struct Source {
    after: Vec<ComponentId>,
    known: HashSet<String>,
    unassigned: Vec<String>,
    /// How many splits each task is reading.
    load: Vec<usize>,
    is_listed: bool,
    /// How many splits have never caught up.
    behind: usize,
    backlog: Backlog,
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

pub(crate) struct Coordinator {
    /// The spouts come first in a plan, so their ids are indexes here.
    sources: Vec<Source>,
    executors: usize,
    epoch: Duration,
    next_epoch: Instant,
    /// The barrier in flight, and how many executors it has yet to pass.
    in_flight: Option<(Barrier, usize)>,
    should_stop: bool,
}

impl Coordinator {
    pub fn new(plan: &Plan, now: Instant) -> Self {
        let spouts = plan.components.iter().take_while(|component| component.role == Role::Spout);
        let sources = spouts
            .map(|spout| Source { after: spout.after.clone(), load: vec![0; spout.tasks], ..Source::default() })
            .collect();
        let executors = plan.components.iter().map(|component| component.executors).sum();
        Self {
            sources,
            executors,
            epoch: plan.epoch,
            next_epoch: now + plan.epoch,
            in_flight: None,
            should_stop: false,
        }
    }

    /// When to call [`Self::advance`] if nothing is reported before.
    pub fn deadline(&self) -> Option<Instant> {
        self.in_flight.is_none().then_some(self.next_epoch)
    }

    /// Takes a report, or just the time. Nothing follows the commit of a last barrier.
    pub fn advance(&mut self, report: Option<Report>, now: Instant) -> Vec<Action> {
        if let Some(report) = report {
            self.note(report);
        }
        let mut actions = Vec::new();
        if let Some((barrier, _)) = self.in_flight.take_if(|(_, remaining)| *remaining == 0) {
            actions.push(Action::Commit(barrier));
            if barrier != Barrier::Epoch {
                return actions;
            }
            self.move_backlogs(Backlog::Followed, Backlog::Processed);
        }
        self.assign_splits(&mut actions);
        if self.in_flight.is_none()
            && let Some(barrier) = self.barrier_due(now)
        {
            self.move_backlogs(Backlog::Emitted, Backlog::Followed);
            self.in_flight = Some((barrier, self.executors));
            self.next_epoch = now + self.epoch;
            actions.push(Action::Start(barrier));
        }
        actions
    }

    fn note(&mut self, report: Report) {
        match report {
            Report::Listed { spout, splits } => {
                let source = &mut self.sources[spout.0];
                source.is_listed = true;
                for split in splits.into_iter().filter(|split| source.known.insert(split.clone())) {
                    source.behind += 1;
                    source.unassigned.push(split);
                }
            }
            Report::CaughtUp { spout } => self.sources[spout.0].behind -= 1,
            Report::Ended { spout, task } => self.sources[spout.0].load[task] -= 1,
            Report::Passed => self.in_flight.iter_mut().for_each(|(_, remaining)| *remaining -= 1),
            Report::Stop => self.should_stop = true,
        }
    }

    fn move_backlogs(&mut self, from: Backlog, to: Backlog) {
        self.sources.iter_mut().filter(|source| source.backlog == from).for_each(|source| source.backlog = to);
    }

    /// A spout that comes after others gets no split until their backlogs are processed.
    fn assign_splits(&mut self, actions: &mut Vec<Action>) {
        for spout in 0..self.sources.len() {
            if self.sources[spout].after.iter().any(|earlier| self.sources[earlier.0].backlog != Backlog::Processed) {
                continue;
            }
            let source = &mut self.sources[spout];
            for split in source.unassigned.drain(..) {
                let task = (0..source.load.len()).min_by_key(|task| source.load[*task]).unwrap_or(0);
                source.load[task] += 1;
                actions.push(Action::Assign { spout: ComponentId(spout), task, split });
            }
            if source.backlog == Backlog::Unread && source.is_listed && source.behind == 0 {
                source.backlog = Backlog::Emitted;
            }
        }
    }

    fn barrier_due(&self, now: Instant) -> Option<Barrier> {
        let has_ended = |source: &Source| {
            source.is_listed && source.unassigned.is_empty() && source.load.iter().all(|load| *load == 0)
        };
        let mut awaited = self.sources.iter().flat_map(|source| &source.after);
        if self.sources.iter().all(has_ended) {
            Some(Barrier::End)
        } else if self.should_stop {
            Some(Barrier::Stop)
        } else if now >= self.next_epoch || awaited.any(|earlier| self.sources[earlier.0].backlog == Backlog::Emitted) {
            Some(Barrier::Epoch)
        } else {
            None
        }
    }
}
