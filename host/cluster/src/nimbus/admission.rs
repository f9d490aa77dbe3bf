//! Which supervisors have been found fit to run each topology. One that joins later is inspected
//! beside those that run it already, before it is given any of it.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::records::Presence;
use crate::setback::Setback;

/// One that was not fit is looked at again this often.
const REINSPECTION: Duration = Duration::from_secs(5);
/// One that could not start a worker is passed over for this long.
const SHUNNING: Duration = Duration::from_secs(60);

struct Finding {
    /// Of the supervisor's process that was inspected.
    started: i64,
    at: Instant,
    fault: Option<String>,
}

#[derive(Default)]
pub(super) struct Admissions {
    /// By topology and definition, then by supervisor.
    findings: HashMap<(String, String), HashMap<String, Finding>>,
    /// When a supervisor's process last failed to start a worker, by topology, supervisor and process.
    shunned: HashMap<(String, String, i64), Instant>,
}

/// The live supervisors, as they stand with one version of one topology.
#[derive(Default)]
pub(super) struct Standings {
    pub fit: Vec<String>,
    /// Why each of the others is not.
    pub faults: Vec<String>,
    pub due: Vec<(String, SocketAddr)>,
    /// One has yet to be looked at for the first time.
    pub has_unknown: bool,
}

impl Admissions {
    pub fn record(
        &mut self,
        (topology, definition): (&str, &str),
        supervisors: &BTreeMap<String, Presence>,
        verdicts: BTreeMap<String, Result<(), Setback>>,
    ) {
        let findings = self.findings.entry((topology.to_owned(), definition.to_owned())).or_default();
        for (name, verdict) in verdicts {
            let fault = verdict.err().map(|setback| format!("`{name}` cannot run it: {setback}"));
            findings.insert(name.clone(), Finding { started: supervisors[&name].started, at: Instant::now(), fault });
        }
    }

    pub fn shun(&mut self, topology: &str, supervisor: &str, started: i64) {
        self.shunned.insert((topology.to_owned(), supervisor.to_owned(), started), Instant::now());
    }

    /// Those that `run_it` are fit whether or not this nimbus has looked at them.
    pub fn standings(
        &self,
        (topology, definition): (&str, &str),
        supervisors: &BTreeMap<String, Presence>,
        runs_it: impl Fn(&str) -> bool,
    ) -> Standings {
        let (findings, mut standings) =
            (self.findings.get(&(topology.to_owned(), definition.to_owned())), Standings::default());
        for (name, presence) in supervisors {
            if self.shunned.contains_key(&(topology.to_owned(), name.clone(), presence.started)) {
                standings.faults.push(format!("`{name}` could not start a worker; its `logs/{topology}.log` says why"));
                continue;
            }
            let finding =
                findings.and_then(|findings| findings.get(name)).filter(|found| found.started == presence.started);
            if runs_it(name) || finding.is_some_and(|found| found.fault.is_none()) {
                standings.fit.push(name.clone());
                continue;
            }
            standings.has_unknown |= finding.is_none();
            standings.faults.extend(finding.and_then(|found| found.fault.clone()));
            if finding.is_none_or(|found| found.at.elapsed() > REINSPECTION) {
                standings.due.push((name.clone(), presence.address));
            }
        }
        standings
    }

    /// What was found just now may be for a version that is still to be recorded.
    pub fn keep_only(&mut self, is_wanted: impl Fn(&str, &str) -> bool) {
        self.shunned.retain(|_, since| since.elapsed() < SHUNNING);
        let is_recent = |found: &Finding| found.at.elapsed() < REINSPECTION;
        self.findings.retain(|(topology, definition), findings| {
            is_wanted(topology, definition) || findings.values().any(is_recent)
        });
    }
}
