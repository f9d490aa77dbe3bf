//! A cluster's part of ZooKeeper, through whatever session is current.

mod mirror;

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, SessionState, Stat};

use crate::config::ClusterFile;
use crate::records::{Presence, decode, encode, paths};
use crate::setback::Setback;
pub(crate) use mirror::Tree;

/// The least that a server with the usual settings grants. A host is missed after this long.
pub(crate) const SESSION: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(50);

/// Only those with the cluster's password can read or change what is made with these.
pub(crate) const LASTING: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::creator_all());
pub(crate) const FLEETING: CreateOptions<'static> = CreateMode::Ephemeral.with_acls(Acls::creator_all());

/// Clones share one session, which is replaced whenever it expires.
#[derive(Clone)]
pub(crate) struct Keeper {
    sessions: watch::Receiver<Option<Client>>,
    servers: String,
}

/// Whether a request may work if it is made again. It may also have worked already.
pub(crate) fn is_passing(error: &Error) -> bool {
    use Error::*;
    matches!(
        error,
        ConnectionLoss | SessionExpired | SessionMoved | ClientClosed | Timeout | Throttled | NotReadOnly | Custom(_)
    )
}

/// `None` for a znode that is not there.
pub(crate) fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NoNode) => Ok(None),
        result => result.map(Some),
    }
}

/// A record as it was read, with the version that a change of it must name.
pub(crate) struct Read<T> {
    pub record: T,
    pub stat: Stat,
}

impl Keeper {
    /// Connects in the background, for as long as that takes.
    pub fn start(file: &ClusterFile) -> Self {
        let (sender, sessions) = watch::channel(None);
        let (servers, root) = (file.zookeeper.clone(), format!("/gale-{}", file.id));
        let (cluster, password) = (servers.clone(), format!("gale:{}", file.zookeeper_password));
        tokio::spawn(async move {
            let keep = async {
                loop {
                    let connector =
                        Client::connector().with_session_timeout(SESSION).with_auth("digest", password.as_bytes());
                    if let Ok(Ok(client)) = connector.connect(&cluster).await.map(|client| client.chroot(root.as_str()))
                    {
                        let mut states = client.state_watcher();
                        let mut state = states.state();
                        while !state.is_terminated() {
                            sender.send_replace((state == SessionState::SyncConnected).then(|| client.clone()));
                            state = states.changed().await;
                        }
                        sender.send_replace(None);
                    }
                    tokio::time::sleep(PAUSE).await;
                }
            };
            tokio::select! {
                () = keep => {}
                () = sender.closed() => {}
            }
        });
        Self { sessions, servers }
    }

    pub fn is_connected(&self) -> bool {
        self.sessions.borrow().is_some()
    }

    /// Waits for a connection.
    pub async fn client(&self) -> Client {
        let mut sessions = self.sessions.clone();
        let connected = sessions.wait_for(Option::is_some).await.ok().and_then(|client| client.clone());
        match connected {
            Some(client) => client,
            None => std::future::pending().await,
        }
    }

    pub fn unreachable(&self) -> Setback {
        Setback::Outside(format!("cannot reach ZooKeeper at {}", self.servers))
    }

    /// Makes the requests until ZooKeeper has answered them. They must be safe to repeat. They are
    /// also repeated if they come upon another's change: a bad version, or a znode that exists.
    pub async fn retry<T, Asking>(&self, ask: impl Fn(Client) -> Asking) -> Result<T, Setback>
    where
        Asking: Future<Output = Result<T, Error>>,
    {
        loop {
            match ask(self.client().await).await {
                Err(Error::BadVersion | Error::NodeExists) => {}
                Err(error) if is_passing(&error) => tokio::time::sleep(PAUSE).await,
                Err(Error::NoAuth | Error::AuthFailed) => {
                    return Err(Setback::Failed("ZooKeeper refuses the credentials of the cluster file".to_owned()));
                }
                answer => {
                    return answer.map_err(|error| Setback::Failed(format!("ZooKeeper refuses a request: {error}")));
                }
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Setback> {
        self.retry(|client| async move { Ok(read(&client, path).await?.map(|read| read.record)) }).await
    }

    /// Keeps a znode for this process through any number of sessions. It takes the place of an
    /// earlier process's, and returns if a later one has done the same.
    pub async fn stay_present(&self, path: &str, presence: Presence) -> Setback {
        let hold = |client: Client| async move {
            loop {
                let (stat, watcher) = client.check_and_watch_stat(path).await?;
                if stat.is_some_and(|stat| stat.ephemeral_owner == client.session_id().0) {
                    watcher.changed().await;
                    continue;
                }
                let mut change = client.new_multi_writer();
                match read::<Presence>(&client, path).await? {
                    Some(other) if other.record.started > presence.started => return Ok(other.record),
                    Some(other) => change.add_delete(path, Some(other.stat.version))?,
                    None => {}
                }
                change.add_create(path, &encode(&presence), &FLEETING)?;
                if optional(change.commit().await.map_err(Error::from))?.is_none() {
                    tokio::time::sleep(PAUSE).await;
                }
            }
        };
        match self.retry(hold).await {
            Ok(other) => {
                Setback::Failed(format!("another process, at {}, has taken the place of this one", other.address))
            }
            Err(setback) => setback,
        }
    }

    /// Deletes this process's znode, so that nobody waits for its session to expire.
    pub async fn withdraw(&self, path: &str) {
        let withdraw = async {
            let client = self.client().await;
            let own =
                client.check_stat(path).await.ok()?.filter(|stat| stat.ephemeral_owner == client.session_id().0)?;
            client.delete(path, Some(own.version)).await.ok()
        };
        let _ = tokio::time::timeout(Duration::from_millis(500), withdraw).await;
    }

    /// Makes the znodes that hold the others.
    pub async fn make_folders(&self) -> Result<(), Setback> {
        for path in [paths::SUPERVISORS, paths::DRAINED, paths::TOPOLOGIES, paths::ASSIGNMENTS, paths::COMMITS] {
            self.retry(|client| async move {
                match client.check_stat(path).await? {
                    Some(_) => Ok(()),
                    None => client.create(path, &[], &LASTING).await.map(drop),
                }
            })
            .await?;
        }
        Ok(())
    }
}

/// The latest that the ensemble has, even if this server lags.
pub(crate) async fn read<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<Read<T>>, Error> {
    let (synced, data) = (client.sync(path), client.get_data(path));
    synced.await?;
    let Some((bytes, stat)) = optional(data.await)? else { return Ok(None) };
    let record = decode(path, &bytes).map_err(|setback| Error::UnexpectedError(setback.to_string()))?;
    Ok(Some(Read { record, stat }))
}

/// Adds to `change` the writing of a record, in the place of one with this version or of none.
pub(crate) fn put(
    change: &mut zookeeper_client::MultiWriter<'_>,
    path: &str,
    record: &impl Serialize,
    version: Option<i32>,
) -> Result<(), Error> {
    match version {
        Some(_) => change.add_set_data(path, &encode(record), version),
        None => change.add_create(path, &encode(record), &LASTING),
    }
}
