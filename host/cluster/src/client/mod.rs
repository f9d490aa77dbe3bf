//! What commands do, to a cluster or to the runs in a folder.

mod changes;
mod drafts;
mod remote;
mod saves;

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::try_join_all;
use gale_engine::{Channel, Store};
use gale_spec::{check_name, suggest};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use crate::config::ClusterFile;
use crate::control::{self, CONTROLLER, Command, Steering, Verb};
use crate::local::{self, socket};
use crate::records::Goal;
use crate::rpc;
use crate::setback::Setback;
use crate::status::{Phase, Sight, Status};
pub use changes::{Applied, Refusal, Terms};
pub use drafts::Edit;
use remote::Remote;

const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(200);
/// How long a command waits while a topology is known to lack something. The change stands all the same.
const HINDERED_PATIENCE: Duration = Duration::from_secs(30);
/// How long `activate` and `deactivate` wait to see their effect.
const STEERING_PATIENCE: Duration = Duration::from_secs(10);
const LOCAL_PATIENCE: Duration = Duration::from_secs(5);
const STATE_FOLDERS: &str = ".gale";

enum Target {
    Cluster(Box<Remote>),
    /// The state folder that was given, or else those under the current folder.
    Local(Option<PathBuf>),
}

/// Gives commands.
pub struct Client(Target);

/// Looks again and again, less often as time goes by.
struct Polling(Duration);

impl Polling {
    async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = self.0.mul_f32(1.1).min(SLOWEST_POLL);
    }
}

impl Client {
    /// To the cluster of this file.
    pub fn of_cluster(file: ClusterFile) -> Result<Self, Setback> {
        Ok(Self(Target::Cluster(Box::new(Remote::new(file)?))))
    }

    /// To the run with this state folder, or else to those started in the current folder.
    pub fn local(state: Option<PathBuf>) -> Self {
        Self(Target::Local(state))
    }

    /// Where a `gale run` keeps its state, unless the user gave a folder.
    pub fn state_folder(given: Option<&Path>, topology: &str) -> PathBuf {
        given.map_or_else(|| Path::new(STATE_FOLDERS).join(topology), Path::to_owned)
    }

    /// Hangs up.
    pub async fn close(self) {
        if let Target::Cluster(remote) = self.0 {
            remote.network.close().await;
        }
    }

    async fn channel(&self, topology: &str) -> Result<Channel, Setback> {
        check_name(topology).map_err(Setback::Command)?;
        match &self.0 {
            Target::Cluster(remote) => remote.nimbus().await,
            Target::Local(state) => {
                socket::connect(&Self::state_folder(state.as_deref(), topology)).map_err(|_| control::unknown(topology))
            }
        }
    }

    async fn call<T: DeserializeOwned>(&self, topology: &str, verb: Verb) -> Result<T, Setback> {
        let command = Command { topology: topology.to_owned(), verb };
        rpc::call(&mut self.channel(topology).await?, CONTROLLER, &command).await
    }

    async fn look(&self, topology: &str, asks_lead: bool) -> Result<Sight, Setback> {
        check_name(topology).map_err(Setback::Command)?;
        match &self.0 {
            Target::Cluster(remote) => remote.look(topology, asks_lead).await,
            Target::Local(_) => {
                let silent = |_| {
                    Setback::outside(format!("the `gale run` of `{topology}` does not answer; it may be suspended"))
                };
                // A run that has ended has no topology.
                Ok(timeout(LOCAL_PATIENCE, self.call(topology, Verb::Look)).await.map_err(silent)?.unwrap_or_default())
            }
        }
    }

    /// The names of the supervisors that are alive, if a nimbus leads.
    pub async fn ready_supervisors(&self) -> Result<Vec<String>, Setback> {
        match &self.0 {
            Target::Cluster(remote) if remote.has_nimbus().await? => remote.supervisors().await,
            _ => Ok(Vec::new()),
        }
    }

    /// Every topology, in the order of their names.
    pub async fn list(&self) -> Result<Vec<Status>, Setback> {
        let mut names = match &self.0 {
            Target::Cluster(remote) => remote.names().await?,
            Target::Local(Some(dir)) => {
                let command = Command { topology: String::new(), verb: Verb::Look };
                let name = async { rpc::call(&mut socket::connect(dir).ok()?, CONTROLLER, &command).await.ok() };
                let silent = |_| Setback::outside(format!("the `gale run` in `{}` does not answer", dir.display()));
                timeout(LOCAL_PATIENCE, name).await.map_err(silent)?.into_iter().collect()
            }
            Target::Local(None) => {
                let entries = std::fs::read_dir(STATE_FOLDERS).into_iter().flatten().flatten();
                entries
                    .filter_map(|entry| entry.file_name().into_string().ok())
                    .filter(|name| check_name(name).is_ok())
                    .collect()
            }
        };
        names.sort();
        let status = async |name: &String| Ok::<_, Setback>(self.look(name, true).await?.status(name));
        Ok(try_join_all(names.iter().map(status)).await?.into_iter().flatten().collect())
    }

    /// One topology.
    pub async fn status(&self, topology: &str) -> Result<Status, Setback> {
        match self.look(topology, true).await?.status(topology) {
            Some(status) => Ok(status),
            None => Err(self.unknown(topology).await),
        }
    }

    async fn unknown(&self, topology: &str) -> Setback {
        let listed = self.list().await.unwrap_or_default();
        let hint = suggest(topology, listed.iter().map(|status| status.name.as_str()));
        Setback::Command(match &self.0 {
            Target::Cluster(_) => format!("{}; {hint}", control::unknown(topology)),
            Target::Local(state) => format!(
                "no `gale run` of `{topology}` is using `{}`; {hint} (for a cluster, give `--cluster FILE`)",
                Self::state_folder(state.as_deref(), topology).display()
            ),
        })
    }

    /// A topology's checkpoints, to read.
    pub async fn store(&self, topology: &str) -> Result<Store, Setback> {
        match &self.0 {
            Target::Cluster(remote) if remote.look(topology, false).await?.view.wanted.is_none() => {
                Err(self.unknown(topology).await)
            }
            Target::Cluster(remote) => remote.store(topology).await,
            Target::Local(state) => Ok(Store::read_only(&Self::state_folder(state.as_deref(), topology))?),
        }
    }

    async fn steer(&self, topology: &str, steering: Steering) -> Result<(), Setback> {
        match self.call(topology, Verb::Steer(steering)).await {
            Err(setback) if setback == control::unknown(topology) => Err(self.unknown(topology).await),
            answer => answer,
        }
    }

    /// Has the spouts go on, or pause. A pause has taken effect once all that they emitted is published.
    pub async fn set_active(&self, topology: &str, is_active: bool) -> Result<Status, Setback> {
        let had_failed =
            self.look(topology, false).await?.view.wanted.is_some_and(|wanted| wanted.now.ending.is_some());
        self.steer(topology, if is_active { Steering::Activate } else { Steering::Deactivate }).await?;
        let (mut polling, started) = (Polling(FIRST_POLL), Instant::now());
        let mut last = None;
        loop {
            // A `gale run` may have finished meanwhile.
            let Some(status) = self.look(topology, true).await?.status(topology) else {
                return last.ok_or_else(|| Setback::Failed(format!("`{topology}` has ended")));
            };
            let has_effect = match status.phase {
                Phase::Active if had_failed => status.progress.commits.count > 0,
                Phase::Active | Phase::Inactive => status.is_quiet != is_active,
                Phase::Failed | Phase::Finished => true,
                Phase::Starting | Phase::Recovering => false,
            };
            if has_effect || started.elapsed() > STEERING_PATIENCE {
                return Ok(status);
            }
            last = Some(status);
            polling.pause().await;
        }
    }

    /// Has a supervisor's workers hand over to others, and returns once it has none. With `undoes`, it may have work again.
    pub async fn drain(&self, supervisor: &str, undoes: bool) -> Result<(), Setback> {
        let Target::Cluster(remote) = &self.0 else {
            return Err(Setback::Command("only a cluster has supervisors".to_owned()));
        };
        drop(remote.nimbus().await?);
        remote.set_drained(supervisor, !undoes).await?;
        let (mut polling, deadline) = (Polling(FIRST_POLL), Instant::now() + 2 * HINDERED_PATIENCE);
        let mut waiting = if undoes { Vec::new() } else { remote.names().await? };
        while let Some(name) = waiting.last() {
            let Sight { view, lead, .. } = self.look(name, true).await?;
            let slots = || view.assignment.iter().flat_map(|assignment| &assignment.layout.workers);
            if let Some(stuck) =
                view.assignment.as_ref().filter(|now| now.stuck_on.iter().any(|host| host == supervisor))
            {
                remote.set_drained(supervisor, false).await?;
                return Err(Setback::Failed(format!(
                    "`{name}` cannot leave `{supervisor}`, which is not drained: {}",
                    stuck.notes.join("; ")
                )));
            }
            let has_left = slots().all(|slot| slot.supervisor != supervisor)
                && view.workers.keys().all(|id| slots().any(|slot| slot.id == *id));
            let is_placed = view.assignment.as_ref().is_some_and(|assignment| !assignment.layout.places.is_empty());
            if has_left && (!is_placed || slots().map(|slot| &slot.id).eq(&lead.workers)) {
                waiting.pop();
            } else if Instant::now() > deadline {
                return Err(Setback::outside(format!(
                    "`{name}` does not yet run without `{supervisor}`; see `gale status {name}`"
                )));
            } else {
                polling.pause().await;
            }
        }
        Ok(())
    }

    /// Has it drain for up to `patience`, and returns once it is gone.
    pub async fn kill(&self, topology: &str, patience: Duration, purges: bool) -> Result<(), Setback> {
        if let Target::Local(state) = &self.0
            && purges
            && self.channel(topology).await.is_err()
            && let dir = Self::state_folder(state.as_deref(), topology)
            && let Ok(store) = Store::read_only(&dir)
            && store.topology().await.is_some_and(|own| own == topology)
        {
            return local::purge(&Store::lock(&dir)?, &local::versions(&dir)?).await;
        }
        self.look(topology, false).await?;
        self.steer(topology, Steering::Kill { patience, purges }).await?;
        let (mut polling, deadline) = (Polling(FIRST_POLL), Instant::now() + patience + HINDERED_PATIENCE);
        loop {
            let view = self.look(topology, false).await?.view;
            match view.wanted.map(|wanted| wanted.now.goal) {
                None | Some(Goal::Active | Goal::Inactive) => return Ok(()),
                Some(Goal::Killed) if view.workers.is_empty() => return Ok(()),
                _ if Instant::now() > deadline => {
                    return Err(Setback::outside(format!(
                        "`{topology}` has not ended yet; it will once a nimbus can end it"
                    )));
                }
                _ => polling.pause().await,
            }
        }
    }
}
