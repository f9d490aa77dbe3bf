//! What ZooKeeper holds of a cluster. A change here needs a default for what older records lack,
//! or else a new [`FORMAT`] and a way to open the old one. `docs/internals.md` has the tree.

mod version;
mod wanted;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use gale_engine::Pointer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::setback::Setback;
pub(crate) use version::{Change, Version};
pub use version::{Deed, Entry};
pub use wanted::{Ending, How};
pub(crate) use wanted::{Goal, Outcome, Verdict, Wanted};

/// The version of every record, and of a definition.
const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    record: T,
}

pub(crate) fn encode(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, record }).expect("a record is plain data")
}

pub(crate) fn decode<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T, Setback> {
    let damaged = |error| Setback::Failed(format!("`{name}` is not as Gale writes it: {error}"));
    let Versioned { format, record } =
        serde_json::from_slice::<Versioned<&serde_json::value::RawValue>>(bytes).map_err(damaged)?;
    if format != FORMAT {
        return Err(Setback::Failed(format!("`{name}` is of format {format}, and this Gale reads format {FORMAT}")));
    }
    serde_json::from_str(record.get()).map_err(damaged)
}

/// Where each record is, below the cluster's own znode.
pub(crate) mod paths {
    pub const LEADER: &str = "/leader";
    pub const SUPERVISORS: &str = "/supervisors";
    pub const DRAINED: &str = "/drained";
    pub const TOPOLOGIES: &str = "/topologies";
    pub const ASSIGNMENTS: &str = "/assignments";
    pub const COMMITS: &str = "/commits";

    pub fn supervisor(name: &str) -> String {
        format!("{SUPERVISORS}/{name}")
    }

    /// It has the presence of the process that is drained, so that the next is not.
    pub fn drained(name: &str) -> String {
        format!("{DRAINED}/{name}")
    }

    pub fn wanted(topology: &str) -> String {
        format!("{TOPOLOGIES}/{topology}")
    }

    pub fn outcome(topology: &str) -> String {
        format!("{TOPOLOGIES}/{topology}/outcome")
    }

    pub fn workers(topology: &str) -> String {
        format!("{TOPOLOGIES}/{topology}/workers")
    }

    pub fn worker(topology: &str, id: &str) -> String {
        format!("{}/{id}", workers(topology))
    }

    pub fn assignment(topology: &str) -> String {
        format!("{ASSIGNMENTS}/{topology}")
    }

    pub fn commit(topology: &str) -> String {
        format!("{COMMITS}/{topology}")
    }
}

/// The cluster's own znode.
#[derive(Deserialize, Serialize)]
pub(crate) struct Root {
    /// An object that is in the store, and so tells it from any other folder.
    pub store_mark: String,
}

/// A process that is alive: a nimbus, a supervisor or a worker.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Presence {
    pub address: SocketAddr,
    pub pid: u32,
    /// By its own host's clock, in microseconds. Of two under one name, the later is the one.
    pub started: i64,
    /// How many workers a supervisor may have.
    pub slots: usize,
}

impl Presence {
    pub fn of_this_process(address: SocketAddr, slots: usize) -> Self {
        Self { address, pid: std::process::id(), started: jiff::Timestamp::now().as_microsecond(), slots }
    }
}

/// Where a version of a topology is to run.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Assignment {
    /// Higher than that of any before it.
    pub revision: u64,
    pub version: Version,
    pub layout: Layout,
    /// Why it has less than it wants.
    pub notes: Vec<String>,
    /// The drained supervisors that it cannot do without.
    pub stuck_on: Vec<String>,
    /// While its version is on trial, what ran before on the same workers.
    pub earlier: Option<(Version, BTreeMap<String, Places>)>,
}

impl Assignment {
    /// Whether a run of the one is a run of the other.
    pub fn runs_alike(&self, other: &Self) -> bool {
        (&self.version, &self.layout) == (&other.version, &other.layout)
    }

    /// It as it is, or as it was, so that a version which is refused needs no nimbus to be undone.
    pub fn for_version(self, number: u64) -> Self {
        match self.earlier.clone().filter(|(version, _)| version.number == number) {
            Some((version, places)) => Self { version, layout: Layout { places, ..self.layout }, ..self },
            None => self,
        }
    }

    pub fn index_of(&self, worker: &str) -> Option<usize> {
        self.layout.workers.iter().position(|slot| slot.id == worker)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Layout {
    /// The first leads.
    pub workers: Vec<Slot>,
    /// By component. Empty while something that it cannot do without is missing.
    pub places: BTreeMap<String, Places>,
}

/// A worker that a supervisor is to keep running.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Slot {
    pub id: String,
    pub supervisor: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Places {
    pub digest: Option<String>,
    pub tasks: usize,
    /// For each executor, the index of its worker.
    pub workers: Vec<usize>,
    /// Under `hosts: each`, the supervisor of each. If that is away, the worker is another's.
    pub hosts: Vec<String>,
}

/// The last commit, and who may make the next.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Generation {
    pub number: u64,
    pub pointer: Pointer,
}
