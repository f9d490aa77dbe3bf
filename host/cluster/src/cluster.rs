//! What nimbus, supervisors and workers all start with: ZooKeeper, the store and an address.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use crate::config::{ClusterFile, token};
use crate::depot::Depot;
use crate::log::log;
use crate::network::{Listen, Network};
use crate::records::{Root, encode};
use crate::setback::Setback;
use crate::zookeeper::{Keeper, LASTING};

/// Set by `gale cluster up` for all that it starts. They end when their standard input does.
pub const TETHERED: &str = "GALE_TETHERED";

#[derive(Clone)]
pub(crate) struct Cluster {
    pub keeper: Keeper,
    pub depot: Depot,
    pub network: Network,
}

impl Cluster {
    /// Waits for ZooKeeper, and fails unless this host has the very store that the others have.
    pub async fn join(file: &ClusterFile, listen: &Listen) -> Result<Self, Setback> {
        let (depot, network) = (Depot::open(&file.store)?.within(&file.id), Network::open(file, Some(listen))?);
        let keeper = Keeper::start(file);
        if tokio::time::timeout(Duration::from_secs(3), keeper.client()).await.is_err() {
            log(&format!("{}; trying on", keeper.unreachable()));
        }
        let root = match keeper.get::<Root>("/").await? {
            Some(root) => root,
            None => found(&keeper, &depot).await?,
        };
        let depot = depot.marked(&root.store_mark).await?;
        keeper.make_folders().await?;
        Ok(Self { keeper, depot, network })
    }
}

/// The first process marks the store, and makes the cluster's znode.
async fn found(keeper: &Keeper, depot: &Depot) -> Result<Root, Setback> {
    let own = &Root { store_mark: format!("mark-{}", token(8)) };
    depot.create()?;
    depot.put(&own.store_mark, Vec::new()).await?;
    let make = |client: zookeeper_client::Client| async move {
        let path = client.path().to_owned();
        let client = client.chroot("/").expect("that is a path");
        match client.create(&path, &encode(own), &LASTING).await {
            Err(zookeeper_client::Error::NodeExists) => Ok(()),
            made => made.map(drop),
        }
    };
    keeper.retry(make).await?;
    let root: Root = keeper.get("/").await?.ok_or_else(|| keeper.unreachable())?;
    if root.store_mark != own.store_mark {
        depot.delete(&own.store_mark).await;
    }
    Ok(root)
}

pub(crate) fn is_tethered() -> bool {
    std::env::var_os(TETHERED).is_some()
}

/// Waits until the process is asked to end.
pub(crate) async fn asked_to_end() {
    let (ended, input_ends) = tokio::sync::oneshot::channel();
    if is_tethered() {
        std::thread::spawn(move || ended.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink())));
    }
    let comes = async |kind| signal(kind).ok()?.recv().await;
    tokio::select! {
        Some(()) = comes(SignalKind::interrupt()) => {}
        Some(()) = comes(SignalKind::terminate()) => {}
        Ok(_) = input_ends => {}
    }
}
