//! What commands do, to a cluster or to the runs in a folder.

mod remote;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::try_join_all;
use gale_engine::{Channel, DroppedState, Store, frame};
use gale_spec::{Source, check_name, suggest};
use gale_wasm::{MAX_WASM_BYTES, Wasm};
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};

use crate::catalog::Checked;
use crate::config::ClusterFile;
use crate::control::{self, CONTROLLER, Command, Steering, Verb};
use crate::definition::{Definition, Shape};
use crate::local::socket;
use crate::records::{Change, Goal};
use crate::rpc;
use crate::setback::Setback;
use crate::status::{Phase, Sight, Status};
use remote::Remote;

const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(200);
/// How long a command waits while a topology is known to lack something. The change stands all the same.
const HINDERED_PATIENCE: Duration = Duration::from_secs(30);
/// How long `activate` and `deactivate` wait to see their effect.
const STEERING_PATIENCE: Duration = Duration::from_secs(10);
const STATE_FOLDERS: &str = ".gale";

enum Target {
    Cluster(Box<Remote>),
    /// The state folder that was given, or else those under the current folder.
    Local(Option<PathBuf>),
}

/// A new version of a topology.
pub struct Submission {
    /// The spec.
    pub source: Source,
    /// What it came to, with the name that it is to have.
    pub checked: Checked,
    /// Start anew, and lose any state.
    pub is_fresh: bool,
    /// Saved state that may be lost.
    pub dropped: Vec<DroppedState>,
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
            // A run that has ended has no topology.
            Target::Local(_) => Ok(self.call(topology, Verb::Look).await.unwrap_or_default()),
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
                name.await.into_iter().collect()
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
    pub fn store(&self, topology: &str) -> Result<Store, Setback> {
        match &self.0 {
            Target::Cluster(remote) => {
                check_name(topology).map_err(Setback::Command).and_then(|()| remote.store(topology))
            }
            Target::Local(state) => Ok(Store::read_only(&Self::state_folder(state.as_deref(), topology))?),
        }
    }

    /// Returns once the version runs. `tell` is given whatever it has to wait for.
    pub async fn submit(&self, submission: Submission, tell: impl Fn(&str)) -> Result<Status, Setback> {
        let Submission { source, checked: Checked { plan, wasm }, is_fresh, dropped } = submission;
        let definition = Definition { source, shape: Shape::of(&plan, &wasm) };
        self.upload(&plan.name, &wasm).await?;
        let number = self.call(&plan.name, Verb::Submit(Box::new(definition), Change { is_fresh, dropped })).await?;
        self.await_version(&plan.name, number, tell).await
    }

    async fn upload(&self, topology: &str, wasm: &BTreeMap<String, Wasm>) -> Result<(), Setback> {
        let by_digest: BTreeMap<&str, &Wasm> = wasm.values().map(|wasm| (wasm.digest(), wasm)).collect();
        let lacking: Vec<String> =
            self.call(topology, Verb::Lacks(by_digest.keys().map(|digest| (*digest).to_owned()).collect())).await?;
        let put = async |wasm: &&Wasm| {
            let (mut channel, mut bytes) = (self.channel(topology).await?, Vec::new());
            rpc::request(&mut channel, CONTROLLER, Some(&Command { topology: topology.to_owned(), verb: Verb::Put }))
                .await?;
            let fill = |out: &mut Vec<u8>| std::io::Write::write_all(out, wasm.bytes());
            let sent = async {
                frame::push(&mut bytes, MAX_WASM_BYTES, fill)?;
                channel.writer.write_all(&bytes).await
            };
            sent.await.map_err(|error| rpc::unreachable(CONTROLLER, &error))?;
            rpc::await_reply::<()>(&mut channel, CONTROLLER).await
        };
        try_join_all(lacking.iter().filter_map(|digest| by_digest.get(digest.as_str())).map(put)).await.map(drop)
    }

    async fn await_version(&self, topology: &str, number: u64, tell: impl Fn(&str)) -> Result<Status, Setback> {
        let (mut polling, started, mut told) = (Polling(FIRST_POLL), Instant::now(), Vec::new());
        loop {
            let is_slow = started.elapsed() > Duration::from_secs(2);
            let sight = self.look(topology, is_slow).await?;
            let ended = || Setback::Failed(format!("`{topology}` was killed before version {number} ran"));
            let wanted = sight.view.wanted.as_ref().ok_or_else(ended)?;
            match &wanted.refusal {
                Some((refused, setback)) if *refused == number => return Err(setback.clone()),
                _ if wanted.now.goal == Goal::Killed => return Err(ended()),
                _ if wanted.now.version.number != number => {
                    return Err(Setback::Failed(format!("a later change has taken the place of version {number}")));
                }
                _ if wanted.fallback.is_none() => return self.status(topology).await,
                _ => {}
            }
            let notes = sight.status(topology).filter(|_| is_slow).map_or(Vec::new(), |status| status.notes);
            notes.iter().filter(|note| !told.contains(*note)).for_each(|note| tell(note));
            if !notes.is_empty() && started.elapsed() > HINDERED_PATIENCE {
                let cause = notes.join("; ");
                return Err(Setback::Outside(format!(
                    "version {number} does not run yet, and stays submitted: {cause}"
                )));
            }
            told.extend(notes.into_iter().filter(|note| !told.contains(note)).collect::<Vec<_>>());
            polling.pause().await;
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
        self.steer(topology, if is_active { Steering::Activate } else { Steering::Deactivate }).await?;
        let (mut polling, started) = (Polling(FIRST_POLL), Instant::now());
        let mut last = None;
        loop {
            // A `gale run` may have finished meanwhile.
            let Some(status) = self.look(topology, true).await?.status(topology) else {
                return last.ok_or_else(|| Setback::Failed(format!("`{topology}` has ended")));
            };
            let has_effect = match status.phase {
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

    /// Has it drain for up to `patience`, and returns once it is gone.
    pub async fn kill(&self, topology: &str, patience: Duration, purges: bool) -> Result<(), Setback> {
        if let Target::Local(state) = &self.0
            && purges
            && self.channel(topology).await.is_err()
            && let dir = Self::state_folder(state.as_deref(), topology)
            && let Ok(store) = Store::read_only(&dir)
            && store.topology().await.is_some_and(|own| own == topology)
        {
            return Ok(Store::lock(&dir)?.purge().await?);
        }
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
