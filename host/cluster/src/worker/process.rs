//! A worker as a process of a cluster, with its records in ZooKeeper.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_engine::{Pointer, Register, RunError, Store};
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use zookeeper_client::Client;

use super::{Home, Means, Worker, title};
use crate::catalog::{self, Catalog};
use crate::cluster::{Cluster, asked_to_end};
use crate::config::ClusterFile;
use crate::depot::Depot;
use crate::log::{Log, log};
use crate::network::Listen;
use crate::records::{Assignment, Generation, Outcome, Presence, Verdict, paths};
use crate::setback::Setback;
use crate::status::View;
use crate::zookeeper::{Keeper, Read, Tree, put, read};

/// How long a worker that is no longer assigned keeps its run going, for its successors to take over.
const HANDOVER: Duration = Duration::from_secs(60);
const CORES_FOR_A_NETWORK_THREAD: usize = 4;

/// What a supervisor tells a worker.
pub struct WorkerOptions {
    /// The topology's name.
    pub topology: String,
    /// Its id in the assignment.
    pub id: String,
    /// Where its peers reach it.
    pub listen: Listen,
}

/// Runs until the worker is no longer assigned. The network has threads of its own, so that no
/// guest can make the worker seem dead.
pub fn run(file: &ClusterFile, options: WorkerOptions) -> anyhow::Result<()> {
    let executors = catalog::runtime()?;
    let threads = (executors.metrics().num_workers() / CORES_FOR_A_NETWORK_THREAD).max(1);
    let network = Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let catalog = Catalog::new(executors.handle().clone())?;
    let result = network.block_on(async {
        tokio::select! {
            result = work(file, options, catalog, executors.handle().clone()) => result,
            () = asked_to_end() => Ok(()),
        }
    });
    executors.shutdown_background();
    network.shutdown_background();
    Ok(result?)
}

async fn work(file: &ClusterFile, options: WorkerOptions, catalog: Catalog, executors: Handle) -> Result<(), Setback> {
    let WorkerOptions { topology, id, listen } = options;
    let Cluster { keeper, depot, network } = Cluster::join(file, &listen).await?;
    let (path, presence) = (paths::worker(&topology, &id), Presence::of_this_process(network.address, 0));
    let trees = keeper.mirror(vec![paths::wanted(&topology), paths::assignment(&topology)]);
    let (sender, views) = watch::channel(Arc::default());
    let depot = depot.of_topology(&topology);
    let home = Arc::new(Records {
        keeper: keeper.clone(),
        topology: topology.clone(),
        worker: id.clone(),
        depot: depot.clone(),
    });
    let means =
        Means { id, topology, home, views, depot, network: Some(network.clone()), console: Arc::new(Log), executors };
    let worker = Worker::new(means, catalog);
    log(&format!("{} has started, as process {} at {}", title(&worker.means.id), presence.pid, presence.address));

    let (answering, me) = (worker.clone(), title(&worker.means.id));
    let result = tokio::select! {
        () = network.serve(&me, move |request, line| answering.clone().answer(request, line)) => Ok(()),
        setback = keeper.stay_present(&path, presence) => Err(setback),
        setback = publish_views(trees, &worker.means.topology, sender) => Err(setback),
        never = worker.clone().lead() => match never {},
        () = worker.dismissal() => Ok(()),
    };
    worker.cancel().await;
    tokio::join!(keeper.withdraw(&path), network.close());
    result
}

/// While ZooKeeper is away, the last view stands.
async fn publish_views(mut trees: watch::Receiver<Tree>, topology: &str, views: watch::Sender<Arc<View>>) -> Setback {
    while trees.changed().await.is_ok() {
        let tree = trees.borrow_and_update();
        match tree.view(topology) {
            Ok(mut view) if tree.is_current() => {
                let number = view.wanted.as_ref().map_or(0, |wanted| wanted.now.version.number);
                view.assignment = view.assignment.map(|assignment| assignment.for_version(number));
                views.send_replace(Arc::new(view));
            }
            Ok(_) => {}
            Err(setback) => return setback,
        }
    }
    Setback::outside("ZooKeeper is no longer watched")
}

impl Worker {
    /// Waits until this worker has nothing more to do. Its id is never assigned again.
    async fn dismissal(&self) {
        let mut views = self.means.views.clone();
        let is_dismissed =
            |view: &Arc<View>| view.assignment.as_ref().is_none_or(|now| now.index_of(&self.means.id).is_none());
        let _ = views.changed().await;
        let _ = views.wait_for(is_dismissed).await;
        if let Some(run) = self.live_run() {
            tokio::select! {
                _ = tokio::time::timeout(HANDOVER, run.end()) => {}
                _ = views.wait_for(|view| view.assignment.is_none()) => {}
            }
        }
    }
}

#[derive(Clone)]
struct Records {
    keeper: Keeper,
    topology: String,
    worker: String,
    depot: Depot,
}

impl Records {
    /// The assignment, if this worker leads it.
    async fn led_assignment(&self, client: &Client) -> Result<Option<Read<Assignment>>, zookeeper_client::Error> {
        let assignment = read::<Assignment>(client, &paths::assignment(&self.topology)).await?;
        Ok(assignment.filter(|read| read.record.index_of(&self.worker) == Some(gale_engine::LEAD)))
    }
}

#[async_trait]
impl Home for Records {
    async fn begin(&self, assignment: &Assignment) -> Result<Generation, Setback> {
        let begin = |client: Client| async move {
            let is_current = |read: &Read<Assignment>| {
                read.record.clone().for_version(assignment.version.number).runs_alike(assignment)
            };
            let current = self.led_assignment(&client).await?.filter(is_current);
            let Some(current) = current else { return Ok(None) };
            let path = paths::commit(&self.topology);
            let last = read::<Generation>(&client, &path).await?;
            let version = last.as_ref().map(|last| last.stat.version);
            let last = last.map(|last| last.record).unwrap_or_default();
            // The zxid keeps it above those of an earlier topology of this name, which was purged.
            let next = Generation { number: (last.number + 1).max(current.stat.mzxid.unsigned_abs()), ..last };
            let mut change = client.new_multi_writer();
            change.add_check_version(&paths::assignment(&self.topology), current.stat.version)?;
            put(&mut change, &path, &next, version)?;
            Ok(crate::zookeeper::optional(change.commit().await.map_err(Into::into))?.map(|_| next))
        };
        self.keeper.retry(begin).await?.ok_or_else(|| Setback::outside("its assignment has changed"))
    }

    fn store(&self, generation: &Generation) -> Arc<Store> {
        let register =
            CommitNode { keeper: self.keeper.clone(), path: paths::commit(&self.topology), own: generation.clone() };
        Arc::new(self.depot.checkpoints(Arc::new(register), generation.number).into())
    }

    async fn report(&self, outcome: Outcome) {
        match &outcome.verdict {
            Verdict::Runs(_) => log(&format!("version {} runs", outcome.version)),
            Verdict::Refused(setback) => log(&format!("version {} is refused: {setback}", outcome.version)),
            Verdict::Ended(ending) => log(&format!("version {} has {}", outcome.version, ending.how)),
        }
        let outcome = &outcome;
        let report = |client: Client| async move {
            let Some(current) = self.led_assignment(&client).await? else { return Ok(()) };
            let (path, mut change) = (paths::outcome(&self.topology), client.new_multi_writer());
            change.add_check_version(&paths::assignment(&self.topology), current.stat.version)?;
            put(&mut change, &path, outcome, client.check_stat(&path).await?.map(|stat| stat.version))?;
            match change.commit().await.map_err(Into::into) {
                // Nimbus has just taken in the one before.
                Err(zookeeper_client::Error::NoNode) => Err(zookeeper_client::Error::BadVersion),
                committed => committed.map(drop),
            }
        };
        if let Err(setback) = self.keeper.retry(report).await {
            log(&setback.to_string());
        }
    }

    fn hindrance(&self) -> Option<String> {
        (!self.keeper.is_connected()).then(|| format!("commits wait: its lead {}", self.keeper.unreachable()))
    }
}

/// A commit is a compare-and-set on this znode, which fails once a later generation has begun.
struct CommitNode {
    keeper: Keeper,
    path: String,
    own: Generation,
}

#[async_trait]
impl Register for CommitNode {
    async fn read(&self) -> Result<Pointer, RunError> {
        Ok(self.own.pointer.clone())
    }

    async fn write(&self, pointer: &Pointer) -> Result<(), RunError> {
        let next = &Generation { number: self.own.number, pointer: pointer.clone() };
        let write = |client: Client| async move {
            match read::<Generation>(&client, &self.path).await? {
                // An earlier try may have worked, though its answer was lost.
                Some(now) if now.record == *next => Ok(true),
                Some(now) if now.record.number == next.number => client
                    .set_data(&self.path, &crate::records::encode(next), Some(now.stat.version))
                    .await
                    .map(|_| true),
                _ => Ok(false),
            }
        };
        match self.keeper.retry(write).await.map_err(RunError::outside)? {
            true => Ok(()),
            false => Err(RunError::outside("a later generation has begun, so this one commits nothing")),
        }
    }
}
