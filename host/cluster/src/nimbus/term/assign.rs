//! Gathers what the scheduler needs to know of one topology, and makes an assignment of its answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_engine::locked;

use super::{Errand, RETRY, Survey, Term};
use crate::config::token;
use crate::definition::{Definition, Shape};
use crate::inspection::inspect;
use crate::log::log;
use crate::nimbus::liveness::{Finding, Sighting};
use crate::records::{Assignment, Deed, Outcome, Slot, Verdict, Wanted, paths};
use crate::scheduler::{Host, Schedule, Situation, schedule};
use crate::setback::Setback;
use crate::status::View;
use crate::worker;
use crate::zookeeper::Tree;

const PING_PATIENCE: Duration = Duration::from_millis(1500);

/// All that an assignment depends on.
#[derive(PartialEq)]
pub(super) struct Circumstances {
    version: u64,
    situation: Situation,
    /// Why some supervisors are not fit.
    faults: Vec<String>,
    drained: Vec<String>,
}

impl Circumstances {
    /// With no worker on a drained supervisor, unless the topology cannot run so. Then it names those.
    fn schedule(&self, shape: &Shape) -> (Schedule, Vec<String>) {
        let (mut without, mut stuck_on) = (self.situation.clone(), Vec::new());
        for slot in self.situation.previous.workers.iter().filter(|slot| self.drained.contains(&slot.supervisor)) {
            without.lost.push(slot.id.clone());
            stuck_on.push(slot.supervisor.clone());
        }
        match schedule(shape, &without, || token(6)) {
            blocked if blocked.layout.places.is_empty() && !stuck_on.is_empty() => {
                let mut staying = schedule(shape, &self.situation, || token(6));
                staying.notes.extend(blocked.notes.iter().map(|note| format!("without `{}`, {note}", stuck_on[0])));
                (staying, stuck_on)
            }
            placed => (placed, Vec::new()),
        }
    }
}

impl Term {
    /// The assignment that a topology should have now.
    pub(super) fn assign(
        &mut self,
        name: &str,
        view: &View,
        wanted: &mut Wanted,
        survey: &Survey,
        tree: &Tree,
    ) -> Option<Assignment> {
        let (current, version) = (view.assignment.as_ref(), wanted.now.version.clone());
        let previous = current.map(|current| current.clone().for_version(version.number).layout).unwrap_or_default();
        let lost = previous.workers.iter().filter(|slot| self.is_lost(name, slot, view, survey));
        let lost = lost.map(|slot| slot.id.clone()).collect();
        let definition = match self.definition(name, &version.definition) {
            Some(Ok(definition)) => definition,
            // A topology whose workers are well runs on, whatever has become of the store.
            Some(Err(setback @ Setback::Failed(_))) if current.is_none_or(|current| current.version != version) => {
                wanted.settle(Outcome { version: version.number, verdict: Verdict::Refused(setback) });
                return view.assignment.clone();
            }
            _ => return view.assignment.clone(),
        };

        let own = |supervisor: &str| previous.workers.iter().filter(|slot| slot.supervisor == supervisor).count();
        let runs_it =
            |supervisor: &str| current.is_some_and(|current| current.version == version) && own(supervisor) > 0;
        let standings =
            locked(&self.nimbus.admissions).standings((name, &version.definition), &survey.supervisors, runs_it);
        let is_inspecting = standings.has_unknown;
        if !standings.due.is_empty() {
            let fit = standings.fit.iter().map(|name| (name.clone(), survey.supervisors[name].address));
            self.inspect(name, &version.definition, &definition, fit.chain(standings.due).collect(), survey);
        }
        let host = |name: &String| {
            let taken = survey.taken.get(name).copied().unwrap_or(0) - own(name);
            Host { name: name.clone(), slots: survey.supervisors[name].slots, taken }
        };
        let hosts = standings.fit.iter().filter(|name| !survey.drained.contains(name)).map(host).collect();
        let respreads = version.deed == Deed::Rebalance
            && wanted.fallback.is_some()
            && current.is_none_or(|current| current.version != version);
        // A supervisor that has just joined may be where the work is meant to go.
        let drained = if is_inspecting { Vec::new() } else { survey.drained.clone() };
        let situation = Situation { hosts, previous, lost, members: wanted.members.clone(), respreads };
        let situation = Circumstances { version: version.number, situation, faults: standings.faults, drained };
        let memo = self.memos.entry(name.to_owned()).or_default();
        if current.is_some() && memo.settled.as_ref() == Some(&situation) {
            return view.assignment.clone();
        }

        let (Schedule { layout, members, mut notes }, stuck_on) = situation.schedule(&definition.shape);
        notes.extend(situation.faults.iter().take(3).cloned());
        let is_running = |now: &Assignment| {
            now.version != version && !now.layout.places.is_empty() && situation.situation.lost.is_empty()
        };
        if layout.places.is_empty() && wanted.fallback.is_some() && current.is_some_and(is_running) {
            if !is_inspecting {
                let cause = Setback::Failed(format!("it has no place to run: {}", notes.join("; ")));
                wanted.settle(Outcome { version: version.number, verdict: Verdict::Refused(cause) });
            }
            return view.assignment.clone();
        }
        wanted.members = members;
        let revision = current.map_or(0, |current| current.revision);
        let earlier = current.filter(|current| current.layout.workers == layout.workers).and_then(|current| {
            let is_before = current.version != version
                && wanted.fallback.as_ref().is_some_and(|old| old.version == current.version);
            if is_before {
                Some((current.version.clone(), current.layout.places.clone()))
            } else {
                current.earlier.clone()
            }
        });
        let mut next = Assignment { revision, version, layout, notes, stuck_on, earlier };
        if current.is_none_or(|current| !current.runs_alike(&next)) {
            // The zxid keeps it above those of assignments that were deleted.
            next.revision = (revision + 1).max(tree.stat(&paths::wanted(name))?.mzxid.unsigned_abs());
        }
        memo.settled = (current == Some(&next)).then_some(situation);
        Some(next)
    }

    fn is_lost(&mut self, topology: &str, Slot { id, supervisor }: &Slot, view: &View, survey: &Survey) -> bool {
        let last_seen = locked(&self.nimbus.addresses).get(id).copied();
        let sighting = if view.workers.contains_key(id) { Sighting::Present } else { Sighting::Absent(last_seen) };
        let finding = self.liveness.judge(id, sighting, survey.supervisors.contains_key(supervisor), Instant::now());
        if let Finding::Doubted(address) = finding {
            let (network, worker) = (self.nimbus.cluster.network.clone(), id.to_owned());
            self.errands.spawn(async move {
                let was_answered = network.is_there(&worker::title(&worker), address, PING_PATIENCE).await;
                Errand::Pinged { worker, was_answered }
            });
        }
        if finding == Finding::NeverStarted {
            locked(&self.nimbus.admissions).shun(topology, supervisor, survey.supervisors[supervisor].started);
        }
        matches!(finding, Finding::Lost | Finding::NeverStarted)
    }

    /// `None` until it is loaded.
    fn definition(&mut self, name: &str, digest: &str) -> Option<Result<Arc<Definition>, Setback>> {
        let known = self.memos.get(name).and_then(|memo| memo.definition.clone()).filter(|(known, _)| known == digest);
        if known.as_ref().is_none_or(|(_, definition)| definition.is_err()) {
            let (depot, is_retry) = (self.nimbus.cluster.depot.of_topology(name), known.is_some());
            let (topology, digest) = (name.to_owned(), digest.to_owned());
            self.send(name, async move {
                if is_retry {
                    tokio::time::sleep(RETRY).await;
                }
                let definition = Definition::load(&depot, &digest).await.map(Arc::new);
                if let (Err(setback), false) = (&definition, is_retry) {
                    log(&format!("cannot place `{topology}`: {setback}"));
                }
                Errand::Loaded { topology, digest, definition }
            });
        }
        known.map(|(_, definition)| definition)
    }

    fn inspect(
        &mut self,
        name: &str,
        digest: &str,
        definition: &Arc<Definition>,
        hosts: Vec<(String, std::net::SocketAddr)>,
        survey: &Survey,
    ) {
        let (nimbus, definition, supervisors) = (self.nimbus.clone(), definition.clone(), survey.supervisors.clone());
        let (topology, digest) = (name.to_owned(), digest.to_owned());
        self.send(name, async move {
            match inspect(&nimbus.cluster, &topology, &definition, &hosts).await {
                Ok(verdicts) => locked(&nimbus.admissions).record((&topology, &digest), &supervisors, verdicts),
                Err(_) => tokio::time::sleep(RETRY).await,
            }
            Errand::Done { topology }
        });
    }
}
