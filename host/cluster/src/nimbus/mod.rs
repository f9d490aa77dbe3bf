//! Nimbus: takes commands, and turns wanted topologies and live supervisors into assignments. It
//! keeps nothing, so any number may run, and whichever holds the leader's znode acts.

mod admission;
mod commands;
mod liveness;
mod term;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use gale_engine::locked;

use tokio::sync::watch;
use zookeeper_client::{Client, Error};

use crate::cluster::{Cluster, asked_to_end};
use crate::config::ClusterFile;
use crate::control::CONTROLLER;
use crate::log::log;
use crate::network::Listen;
use crate::records::{Assignment, Presence, encode, paths};
use crate::setback::Setback;
use crate::zookeeper::{FLEETING, Tree, optional, read};
use admission::Admissions;
use term::Term;

struct Nimbus {
    cluster: Cluster,
    trees: watch::Receiver<Tree>,
    admissions: Mutex<Admissions>,
    /// Where each assigned worker was last seen, so that one which is missed can be asked at once by any new leader.
    addresses: Mutex<HashMap<String, SocketAddr>>,
    /// Held from the look at what others write to, until the version is recorded.
    submitting: tokio::sync::Mutex<()>,
}

/// Runs until it is asked to end.
pub async fn run(file: &ClusterFile, listen: &Listen) -> Result<(), Setback> {
    let mut ending = std::pin::pin!(asked_to_end());
    let cluster = tokio::select! {
        joined = Cluster::join(file, listen) => joined?,
        () = &mut ending => return Ok(()),
    };
    let roots = [paths::LEADER, paths::SUPERVISORS, paths::DRAINED, paths::TOPOLOGIES, paths::ASSIGNMENTS];
    let trees = cluster.keeper.mirror(roots.map(str::to_owned).into());
    let nimbus = Arc::new(Nimbus {
        cluster: cluster.clone(),
        trees,
        admissions: Mutex::default(),
        addresses: Mutex::default(),
        submitting: Default::default(),
    });
    log(&format!("nimbus listens at {}", cluster.network.address));
    let answering = nimbus.clone();
    let result = tokio::select! {
        () = cluster.network.serve(CONTROLLER, move |command, line| answering.clone().answer(command, line)) => Ok(()),
        setback = nimbus.contend() => Err(setback),
        () = nimbus.remember_addresses() => Ok(()),
        () = ending => Ok(()),
    };
    tokio::join!(cluster.keeper.withdraw(paths::LEADER), cluster.network.close());
    result
}

impl Nimbus {
    async fn remember_addresses(&self) {
        let mut trees = self.trees.clone();
        while trees.changed().await.is_ok() {
            let (tree, mut addresses) = (trees.borrow_and_update(), locked(&self.addresses));
            let mut earlier = std::mem::take(&mut *addresses);
            for (topology, assignment) in tree.records::<Assignment>(paths::ASSIGNMENTS) {
                let present = tree.records::<Presence>(&paths::workers(&topology));
                for id in assignment.layout.workers.into_iter().map(|slot| slot.id) {
                    let address = present.get(&id).map(|presence| presence.address).or(earlier.remove(&id));
                    addresses.extend(address.map(|address| (id, address)));
                }
            }
        }
    }

    async fn contend(self: &Arc<Self>) -> Setback {
        let presence = Presence::of_this_process(self.cluster.network.address, 0);
        loop {
            let client = match self.cluster.keeper.retry(|client| elected(client, presence)).await {
                Ok(client) => client,
                Err(setback) => return setback,
            };
            log("this nimbus leads");
            // It writes through the session that won, which ZooKeeper refuses once that has expired.
            Term::new(self.clone(), client).serve().await;
            log("this nimbus no longer leads");
        }
    }
}

/// Waits until this session has the leader's znode.
async fn elected(client: Client, presence: Presence) -> Result<Client, Error> {
    loop {
        let (_, watcher) = client.check_and_watch_stat(paths::LEADER).await?;
        match read::<Presence>(&client, paths::LEADER).await? {
            Some(leader) if leader.stat.ephemeral_owner == client.session_id().0 => return Ok(client),
            // It is left from this process's last session.
            Some(leader) if leader.record == presence => {
                optional(client.delete(paths::LEADER, Some(leader.stat.version)).await)?;
            }
            Some(leader) => {
                log(&format!("the nimbus at {} leads, and this one stands by", leader.record.address));
                watcher.changed().await;
            }
            None => _ = client.create(paths::LEADER, &encode(&presence), &FLEETING).await?,
        }
    }
}
