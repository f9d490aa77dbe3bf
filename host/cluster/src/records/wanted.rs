//! What the user wants of a topology, and what has come of that. Commands change it, and so do the
//! outcomes that its lead reports.

use std::collections::BTreeMap;

use gale_engine::DroppedState;
use serde::{Deserialize, Serialize};

use crate::setback::Setback;
use crate::status::Progress;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Version {
    /// Counts from 1, and is never used again.
    pub number: u64,
    /// Its digest.
    pub definition: String,
    /// It goes on from no commit of a version below this one.
    pub anew_from: u64,
    pub dropped: Vec<DroppedState>,
}

/// A new version, as a command asks for it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Change {
    pub is_fresh: bool,
    pub dropped: Vec<DroppedState>,
}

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
    Runs,
    /// It could not start, and has changed nothing.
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
    /// The latest version that was refused, and why.
    pub refusal: Option<(u64, Setback)>,
    /// For each component under `hosts: each`, the supervisor of each task, so that it stays the same.
    pub members: BTreeMap<String, Vec<String>>,
}

impl Wanted {
    /// It starts, or takes the place of the version that runs. One that has finished starts anew.
    pub fn submit(old: Option<Self>, definition: String, change: Change) -> Result<Self, Setback> {
        let number = old.as_ref().map_or(1, |old| old.last_number + 1);
        let is_anew = change.is_fresh || old.as_ref().is_some_and(Self::has_finished);
        let anew_from = if is_anew { number } else { old.as_ref().map_or(0, |old| old.now.version.anew_from) };
        let version = Version { number, definition, anew_from, dropped: change.dropped };
        let Some(old) = old else {
            let now = Standing { version, goal: Goal::Active, ending: None };
            let fallback = Some(Standing { goal: Goal::Killed, ..now.clone() });
            return Ok(Self { now, fallback, last_number: number, refusal: None, members: BTreeMap::new() });
        };
        if matches!(old.now.goal, Goal::Stopping { .. } | Goal::Purging) {
            return Err(Setback::Failed("it is being killed; submit it once that is done".to_owned()));
        }
        let goal =
            if old.now.goal == Goal::Inactive && old.now.ending.is_none() { Goal::Inactive } else { Goal::Active };
        let now = Standing { version, goal, ending: None };
        Ok(Self { now, fallback: old.fallback.or(Some(old.now)), last_number: number, ..old })
    }

    fn has_finished(&self) -> bool {
        self.now.ending.as_ref().is_some_and(|ending| ending.how == How::Finished)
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
            (self.now.goal, self.fallback) = (if purges { Goal::Purging } else { Goal::Killed }, None);
        }
    }

    /// Takes in what the lead has said. Doing so twice changes nothing more.
    pub fn settle(&mut self, Outcome { version, verdict }: Outcome) {
        if version != self.now.version.number || !self.is_to_run() {
            return;
        }
        match (verdict, self.fallback.take()) {
            (Verdict::Runs, _) => {}
            (Verdict::Ended(ending), _) => self.now.ending = Some(ending),
            (Verdict::Refused(setback), Some(fallback)) => {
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
