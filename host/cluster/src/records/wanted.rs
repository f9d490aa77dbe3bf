//! What the user wants of a topology, and what has come of that. Commands change it, and so do the
//! outcomes that its lead reports.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::version::{Change, Deed, Entry, Version};
use crate::setback::Setback;
use crate::status::Progress;

/// So that the record fits in a znode, its history has only so many versions, and so much of each.
const HISTORY: usize = 200;
const LINES_OF_DIFFERENCE: usize = 4;
const CHARACTERS_A_LINE: usize = 150;
/// How many rollbacks in a row the store has the components for.
const ROLLBACKS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Goal {
    Active,
    Inactive,
    /// It is to drain, and is ended at `until` in any case. That is in milliseconds since 1970.
    Stopping {
        until: i64,
        purges: bool,
    },
    /// Its state is being deleted.
    Purging,
    /// Only its state is left.
    Killed,
}

/// How a topology's run came to an end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    /// Its spouts ended.
    Finished,
    /// It was asked to.
    Stopped,
    /// Its printed results are no longer read.
    OutputClosed,
    /// For this cause.
    Failed(String),
}

impl std::fmt::Display for How {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Finished => f.write_str("finished"),
            Self::Stopped | Self::OutputClosed => f.write_str("stopped"),
            Self::Failed(cause) => write!(f, "failed: {cause}"),
        }
    }
}

/// The end of a topology's run.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Ending {
    /// How it came.
    pub how: How,
    /// How far it had got.
    pub progress: Progress,
}

/// What a lead has to say of a version.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Outcome {
    pub version: u64,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// It has committed, after a probation on this many tuples if it had one.
    Runs(Option<u64>),
    /// It could not start or has failed its probation, and has committed nothing.
    Refused(Setback),
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Standing {
    pub version: Version,
    pub goal: Goal,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Wanted {
    pub now: Standing,
    /// Until the version runs, what to go back to if it is refused.
    pub fallback: Option<Standing>,
    pub last_number: u64,
    /// The latest version whose probation the user has asked to end.
    pub rejected: Option<u64>,
    /// The latest version that was refused, and why.
    pub refusal: Option<(u64, Setback)>,
    /// For each component under `hosts: each`, the supervisor of each task, so that it stays the same.
    pub members: BTreeMap<String, Vec<String>>,
    /// Oldest first.
    pub history: Vec<Entry>,
}

impl Wanted {
    /// It starts, or takes the place of the version that runs. One that has finished starts anew.
    pub fn submit(old: Option<Self>, definition: String, change: Change) -> Result<Self, Setback> {
        let Change { deed, is_fresh, seed, dropped, tried, mut probation, difference, .. } = change;
        let number = old.as_ref().map_or(1, |old| old.last_number + 1);
        let is_anew = is_fresh || seed.is_some() || old.as_ref().is_some_and(Self::has_finished);
        let (anew_from, seed) = match old.as_ref().map(|old| &old.now.version).filter(|_| !is_anew) {
            Some(old) => (old.anew_from, old.seed.clone()),
            None => (if is_anew { number } else { 0 }, seed),
        };
        // With nothing to go back to, there is nothing to try it against.
        if is_anew || tried.is_empty() || old.as_ref().is_none_or(|old| old.now.goal == Goal::Killed) {
            probation = Duration::ZERO;
        }
        let version = Version { number, definition, anew_from, seed, dropped, tried, probation, deed };
        let entry = Self::entry(old.as_ref(), &version, deed, &difference);
        let mut now = Standing { version, goal: Goal::Active, ending: None };
        let Some(mut old) = old else {
            let fallback = Some(Standing { goal: Goal::Killed, ..now.clone() });
            let (members, history) = (BTreeMap::new(), vec![entry]);
            return Ok(Self { now, fallback, last_number: number, rejected: None, refusal: None, members, history });
        };
        if matches!(old.now.goal, Goal::Stopping { .. } | Goal::Purging) {
            return Err(Setback::Failed("it is being killed; submit it once that is done".to_owned()));
        } else if old.now.goal == Goal::Inactive && old.now.ending.is_none() {
            now.goal = Goal::Inactive;
        }
        if old.fallback.is_some() {
            old.note(|entry| entry.refusal = Some(format!("version {number} took its place")));
        }
        old.history.drain(..old.history.len().saturating_sub(HISTORY - 1));
        old.history.push(entry);
        Ok(Self { now, fallback: old.fallback.or(Some(old.now)), last_number: number, ..old })
    }

    fn entry(old: Option<&Self>, version: &Version, deed: Deed, difference: &[String]) -> Entry {
        let ran = old
            .and_then(|old| old.find(old.fallback.as_ref().unwrap_or(&old.now).version.number))
            .filter(|ran| ran.refusal.is_none());
        let target = ran.and_then(|ran| old?.find(ran.parent?));
        let (parent, is_resized) = match (deed, ran) {
            (Deed::Rebalance, Some(ran)) => (ran.parent, true),
            (Deed::Rollback, Some(ran)) => {
                (target.and_then(|it| it.parent), ran.is_resized || target.is_some_and(|it| it.is_resized))
            }
            (_, Some(ran)) if ran.definition == version.definition => (ran.parent, ran.is_resized),
            _ => (ran.map(|ran| ran.version), false),
        };
        let mut lines: Vec<String> = difference.iter().take(LINES_OF_DIFFERENCE).map(|line| first_line(line)).collect();
        lines
            .extend(difference.len().checked_sub(LINES_OF_DIFFERENCE + 1).map(|more| format!("and {} more", more + 1)));
        let (time, definition) = (format!("{:.0}", jiff::Timestamp::now()), version.definition.clone());
        Entry {
            version: version.number,
            time,
            deed,
            difference: lines,
            refusal: None,
            tried_on: None,
            definition,
            parent,
            is_resized,
        }
    }

    pub fn find(&self, version: u64) -> Option<&Entry> {
        self.history.iter().find(|entry| entry.version == version)
    }

    /// Changes what the history says of the current version.
    fn note(&mut self, change: impl FnOnce(&mut Entry)) {
        self.history.iter_mut().find(|entry| entry.version == self.now.version.number).map(change);
    }

    /// The versions that rollbacks would go to, one after another.
    pub fn ancestors(&self) -> impl Iterator<Item = &Entry> {
        std::iter::successors(self.find(self.now.version.number), |entry| self.find(entry.parent?))
            .skip(1)
            .take(ROLLBACKS)
    }

    /// The definitions that may yet be run.
    pub fn needed_definitions(&self) -> impl Iterator<Item = &String> {
        let standing = self.fallback.iter().chain([&self.now]).map(|standing| &standing.version.definition);
        let is_recent = |entry: &&Entry| entry.version + ROLLBACKS as u64 > self.last_number;
        standing.chain(self.ancestors().chain(self.history.iter().filter(is_recent)).map(|entry| &entry.definition))
    }

    /// For a `gale run` that is over, whose last commit is of the version `committed`.
    pub fn come_to_rest(&mut self, committed: u64) {
        if self.fallback.is_some() && committed < self.now.version.number {
            let verdict = Verdict::Refused(Setback::Failed("its run ended before it had committed".to_owned()));
            self.settle(Outcome { version: self.now.version.number, verdict });
        }
        let version = Version {
            anew_from: 0,
            seed: None,
            dropped: Vec::new(),
            tried: Vec::new(),
            probation: Duration::ZERO,
            ..self.now.version.clone()
        };
        (self.now, self.fallback, self.refusal) = (Standing { version, goal: Goal::Killed, ending: None }, None, None);
    }

    /// The same version, for the next `gale run`.
    pub fn resumed(self) -> Self {
        Self { now: Standing { goal: Goal::Active, ..self.now.clone() }, fallback: Some(self.now.clone()), ..self }
    }

    pub fn has_finished(&self) -> bool {
        self.now.ending.as_ref().is_some_and(|ending| ending.how == How::Finished)
    }

    /// The version whose new code is being tried, if there is one.
    pub fn on_probation(&self) -> Option<u64> {
        let Version { number, probation, .. } = &self.now.version;
        (self.fallback.is_some() && !probation.is_zero()).then_some(*number)
    }

    /// Whether it needs workers.
    pub fn is_to_run(&self) -> bool {
        self.now.ending.is_none() && !matches!(self.now.goal, Goal::Purging | Goal::Killed)
    }

    /// To activate one that has failed is to have it go on from its last commit.
    pub fn set_active(&mut self, is_active: bool) -> Result<(), String> {
        if !matches!(self.now.goal, Goal::Active | Goal::Inactive) {
            return Err("it is being killed".to_owned());
        } else if self.has_finished() {
            return Err("it has finished; `gale submit` starts it anew".to_owned());
        }
        self.now.goal = if is_active { Goal::Active } else { Goal::Inactive };
        self.now.ending.take_if(|_| is_active);
        Ok(())
    }

    /// A second kill can only hurry the first.
    pub fn kill(&mut self, until: i64, purges: bool) {
        self.now.goal = match self.now.goal {
            Goal::Stopping { until: first, purges: too } => {
                Goal::Stopping { until: until.min(first), purges: purges || too }
            }
            Goal::Purging => Goal::Purging,
            Goal::Killed if !purges => Goal::Killed,
            Goal::Killed => Goal::Purging,
            Goal::Active | Goal::Inactive => Goal::Stopping { until, purges },
        };
    }

    /// Ends a kill once there is nothing left to wait for, or no time.
    pub fn finish_stopping(&mut self, now: i64, has_workers: bool) {
        if let Goal::Stopping { until, purges } = self.now.goal
            && (now >= until || !has_workers || self.now.ending.is_some())
        {
            if let Some(version) = self.on_probation() {
                let verdict =
                    Verdict::Refused(Setback::Failed("the topology was stopped during its probation".to_owned()));
                self.settle(Outcome { version, verdict });
            }
            (self.now.goal, self.fallback) = (if purges { Goal::Purging } else { Goal::Killed }, None);
        }
    }

    /// Takes in what the lead has said. Doing so twice changes nothing more.
    pub fn settle(&mut self, Outcome { version, verdict }: Outcome) {
        if version != self.now.version.number || !self.is_to_run() {
            return;
        }
        match (verdict, self.fallback.take()) {
            (Verdict::Runs(_), None) => {}
            (Verdict::Runs(tuples), Some(_)) => self.note(|entry| entry.tried_on = tuples),
            (Verdict::Ended(ending), fallback) => {
                if fallback.is_some() && ending.progress.commits.version == version {
                    self.note(|entry| entry.tried_on = ending.progress.commits.tried_on);
                }
                self.now.ending = Some(ending);
            }
            (Verdict::Refused(setback), Some(fallback)) => {
                self.note(|entry| entry.refusal = Some(first_line(&setback.to_string())));
                let is_kept = matches!(self.now.goal, Goal::Stopping { .. }) || fallback.goal != Goal::Killed;
                self.now = Standing { goal: if is_kept { self.now.goal } else { Goal::Killed }, ..fallback };
                self.refusal = Some((version, setback));
            }
            (Verdict::Refused(setback), None) => {
                self.now.ending = Some(Ending { how: How::Failed(setback.to_string()), progress: Progress::default() });
            }
        }
    }
}

fn first_line(text: &str) -> String {
    gale_engine::shortened(text.lines().next().unwrap_or_default(), CHARACTERS_A_LINE)
}
