//! The leader's work: brings each topology's records into line with what is wanted and who is alive.

mod assign;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_engine::locked;

use tokio::task::JoinSet;
use zookeeper_client::{Client, Error, SessionState};

use super::Nimbus;
use super::liveness::Liveness;
use crate::control;
use crate::definition::Definition;
use crate::log::log;
use crate::records::{Assignment, Generation, Goal, Presence, Wanted, paths};
use crate::setback::Setback;
use crate::status::View;
use crate::zookeeper::{Tree, optional, put, read};
use assign::Circumstances;

/// How often it looks at the time, when nothing else happens.
const BEAT: Duration = Duration::from_millis(250);
/// How long it waits to see its own change, before it decides anything more.
const ECHO: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);

/// What was done beside the main loop.
enum Errand {
    Pinged {
        worker: String,
        was_answered: bool,
    },
    Loaded {
        topology: String,
        digest: String,
        definition: Result<Arc<Definition>, Setback>,
    },
    /// An inspection or a purge.
    Done {
        topology: String,
    },
}

/// What is remembered of a topology, only to save work.
#[derive(Default)]
struct Memo {
    definition: Option<(String, Result<Arc<Definition>, Setback>)>,
    has_errand: bool,
    /// A situation in which the assignment was found to need no change.
    settled: Option<Circumstances>,
}

pub(super) struct Term {
    nimbus: Arc<Nimbus>,
    client: Client,
    liveness: Liveness,
    memos: HashMap<String, Memo>,
    errands: JoinSet<Errand>,
}

/// The cluster as one pass sees it.
struct Survey {
    supervisors: BTreeMap<String, Presence>,
    drained: Vec<String>,
    /// How many workers each has.
    taken: HashMap<String, usize>,
}

impl Term {
    pub fn new(nimbus: Arc<Nimbus>, client: Client) -> Self {
        Self { nimbus, client, liveness: Liveness::new(Instant::now()), memos: HashMap::new(), errands: JoinSet::new() }
    }

    /// Ends when the connection does, since by then another nimbus may lead.
    pub async fn serve(mut self) {
        let (mut trees, mut states) = (self.nimbus.trees.clone(), self.client.state_watcher());
        let session = self.client.session_id().0;
        let leads = |tree: &Tree| {
            tree.is_current() && tree.stat(paths::LEADER).is_some_and(|stat| stat.ephemeral_owner == session)
        };
        let _ = tokio::time::timeout(ECHO, trees.wait_for(leads)).await;
        while states.state() == SessionState::SyncConnected {
            let tree = trees.borrow_and_update().clone();
            if !leads(&tree) {
                return;
            }
            self.pass(&tree).await;
            tokio::select! {
                _ = trees.changed() => {}
                _ = states.changed() => {}
                Some(Ok(errand)) = self.errands.join_next() => self.note(errand),
                () = tokio::time::sleep(BEAT) => {}
            }
        }
    }

    fn note(&mut self, errand: Errand) {
        match errand {
            Errand::Pinged { worker, was_answered } => self.liveness.note_ping(&worker, was_answered, Instant::now()),
            Errand::Loaded { topology, digest, definition } => {
                *self.memos.entry(topology).or_default() =
                    Memo { definition: Some((digest, definition)), ..Memo::default() };
            }
            Errand::Done { topology } => self.memos.entry(topology).or_default().has_errand = false,
        }
    }

    /// The oldest topology has the first choice of slots.
    async fn pass(&mut self, tree: &Tree) {
        let mut names = tree.names(paths::TOPOLOGIES);
        names.sort_by_key(|name| tree.stat(&paths::wanted(name)).map(|stat| stat.czxid));
        let views: Vec<(&str, View)> =
            names.into_iter().filter_map(|name| Some((name, tree.view(name).ok()?))).collect();
        let (supervisors, mut drained) = (tree.records(paths::SUPERVISORS), tree.records::<Presence>(paths::DRAINED));
        drained.retain(|name, then| supervisors.get(name).is_none_or(|now| now == then));
        let mut survey = Survey { supervisors, drained: drained.into_keys().collect(), taken: HashMap::new() };
        let mut assigned = HashSet::new();
        for slot in
            views.iter().flat_map(|(_, view)| &view.assignment).flat_map(|assignment| &assignment.layout.workers)
        {
            *survey.taken.entry(slot.supervisor.clone()).or_default() += 1;
            assigned.insert(slot.id.as_str());
        }
        let definitions: HashMap<&str, &str> = views
            .iter()
            .filter_map(|(name, view)| Some((*name, &*view.wanted.as_ref()?.now.version.definition)))
            .collect();
        self.liveness.keep_only(|id| assigned.contains(id));
        self.memos.retain(|name, _| definitions.contains_key(name.as_str()));
        locked(&self.nimbus.admissions).keep_only(|name, definition| definitions.get(name) == Some(&definition));

        for (name, view) in &views {
            let Some(mut wanted) = view.wanted.clone() else { continue };
            let is_placed = view.assignment.as_ref().is_some_and(|assignment| !assignment.layout.places.is_empty());
            wanted.finish_stopping(control::now(), is_placed);
            let assignment =
                if wanted.is_to_run() { self.assign(name, view, &mut wanted, &survey, tree) } else { None };
            let assignment = assignment.filter(|_| wanted.is_to_run());
            match self.write(name, &wanted, view.assignment.as_ref(), assignment.as_ref(), tree).await {
                // The survey is out of date now.
                Ok(true) => return,
                Ok(false) if wanted.now.goal == Goal::Purging => self.purge(name),
                Err(error) if !matches!(error, Error::BadVersion | Error::NoNode | Error::NodeExists) => {
                    log(&format!("cannot write the records of `{name}`: {error}"));
                }
                _ => {}
            }
        }
    }

    /// Each topology has one errand at a time, so that a slow store or host holds up no other.
    fn send(&mut self, topology: &str, errand: impl Future<Output = Errand> + Send + 'static) {
        if !std::mem::replace(&mut self.memos.entry(topology.to_owned()).or_default().has_errand, true) {
            self.errands.spawn(errand);
        }
    }

    /// Writes whatever differs, all at once, and says whether anything did.
    async fn write(
        &self,
        name: &str,
        wanted: &Wanted,
        before: Option<&Assignment>,
        after: Option<&Assignment>,
        tree: &Tree,
    ) -> Result<bool, Error> {
        let (path, mailbox, assignment) = (paths::wanted(name), paths::outcome(name), paths::assignment(name));
        let version = |path: &str| tree.stat(path).map(|stat| stat.version);
        let (mut writes, mut written) = (self.client.new_multi_writer(), Vec::new());
        if version(&mailbox).is_some() || tree.get(&path).ok().flatten().as_ref() != Some(wanted) {
            put(&mut writes, &path, wanted, version(&path))?;
            written.push(&path);
        } else {
            writes.add_check_version(&path, version(&path).unwrap_or(0))?;
        }
        if let Some(version) = version(&mailbox) {
            writes.add_delete(&mailbox, Some(version))?;
            written.push(&mailbox);
        }
        match after {
            _ if after == before => {}
            Some(after) => put(&mut writes, &assignment, after, version(&assignment))?,
            None => {
                writes.add_delete(&assignment, version(&assignment))?;
                // A worker that has not heard of this can commit no more.
                if let Some(last) = read::<Generation>(&self.client, &paths::commit(name)).await? {
                    let next = Generation { number: last.record.number + 1, ..last.record };
                    put(&mut writes, &paths::commit(name), &next, Some(last.stat.version))?;
                }
            }
        }
        written.extend((after != before).then_some(&assignment));
        if written.is_empty() {
            return Ok(false);
        }
        writes.commit().await?;
        if let Some(after) = after.filter(|after| before.is_none_or(|before| !before.runs_alike(after))) {
            let hosts: Vec<&str> = after.layout.workers.iter().map(|slot| slot.supervisor.as_str()).collect();
            log(&format!("version {} of `{name}` is assigned to [{}]", after.version.number, hosts.join(", ")));
        }
        let zxid = |tree: &Tree, path: &str| tree.stat(path).map(|stat| stat.mzxid);
        let has_echoed = |now: &Tree| written.iter().all(|path| zxid(now, path) != zxid(tree, path));
        let _ = tokio::time::timeout(ECHO, self.nimbus.trees.clone().wait_for(has_echoed)).await;
        Ok(true)
    }

    fn purge(&mut self, name: &str) {
        let (nimbus, client, topology) = (self.nimbus.clone(), self.client.clone(), name.to_owned());
        self.send(name, async move {
            let purge = async {
                // Until they have ended, workers may write more.
                let have_ended = |tree: &Tree| tree.names(&paths::workers(&topology)).is_empty();
                let _ = nimbus.trees.clone().wait_for(have_ended).await;
                // This nimbus may have stood still for so long that another has done it all.
                let wanted = read::<Wanted>(&client, &paths::wanted(&topology)).await?;
                anyhow::ensure!(wanted.is_some_and(|wanted| wanted.record.now.goal == Goal::Purging), "that is done");
                nimbus.cluster.depot.of_topology(&topology).delete_all().await?;
                optional(client.delete(&paths::commit(&topology), None).await)?;
                let mut writes = client.new_multi_writer();
                writes.add_delete(&paths::workers(&topology), None)?;
                writes.add_delete(&paths::wanted(&topology), None)?;
                writes.commit().await?;
                let is_gone = |tree: &Tree| tree.stat(&paths::wanted(&topology)).is_none();
                let _ = tokio::time::timeout(ECHO, nimbus.trees.clone().wait_for(is_gone)).await;
                anyhow::Ok(())
            };
            if let Err(error) = purge.await {
                log(&format!("cannot purge `{topology}` yet: {error:#}"));
                tokio::time::sleep(RETRY).await;
            }
            Errand::Done { topology }
        });
    }
}
