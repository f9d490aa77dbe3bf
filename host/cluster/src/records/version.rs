//! One version of a topology, and what became of it.

use std::time::Duration;

use gale_engine::{DroppedState, Pointer};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Version {
    /// Counts from 1, and is never used again.
    pub number: u64,
    /// Its digest.
    pub definition: String,
    /// It goes on from no commit of a version below this one, but from `seed` if there is one.
    pub anew_from: u64,
    pub seed: Option<Pointer>,
    pub dropped: Vec<DroppedState>,
    /// The components whose code is new, and how long it is tried before it commits.
    pub tried: Vec<String>,
    pub probation: Duration,
    pub deed: Deed,
}

/// Which command made a version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Deed {
    /// `gale run`.
    Run,
    /// `gale submit`, or `gale run --watch`.
    #[default]
    Submit,
    /// `gale swap`.
    Swap,
    /// `gale rebalance`.
    Rebalance,
    /// `gale rollback`.
    Rollback,
}

impl std::fmt::Display for Deed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A new version, as a command asks for it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Change {
    pub deed: Deed,
    /// The last number that the command saw given. If another has been since, it must look again.
    pub after: u64,
    pub is_fresh: bool,
    pub seed: Option<Pointer>,
    pub dropped: Vec<DroppedState>,
    pub tried: Vec<String>,
    pub probation: Duration,
    pub difference: Vec<String>,
}

/// A version in a topology's history.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Entry {
    /// Counts from 1.
    pub version: u64,
    /// When it was asked for, in RFC 3339.
    pub time: String,
    /// By which command.
    pub deed: Deed,
    /// The start of how it differs from the version before.
    pub difference: Vec<String>,
    /// Why it was refused or rolled back, if it was.
    pub refusal: Option<String>,
    /// How many tuples its new code had during its probation, if that is known.
    pub tried_on: Option<u64>,
    pub(crate) definition: String,
    /// The version that a rollback from this one goes to.
    pub(crate) parent: Option<u64>,
    /// It has been rebalanced since that one, which a rollback does not undo.
    pub(crate) is_resized: bool,
}
