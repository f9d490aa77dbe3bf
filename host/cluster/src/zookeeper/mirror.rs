//! A copy of some znodes that keeps itself up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, try_join_all};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use zookeeper_client::{AddWatchMode, Client, Error, EventType, Stat};

use super::{Keeper, PAUSE, optional};
use crate::log::log;
use crate::records::{Outcome, Wanted, decode, paths};
use crate::status::View;

type Nodes = BTreeMap<String, (Arc<[u8]>, Stat)>;

/// Some znodes, by their paths.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    nodes: Nodes,
    /// How many of the mirrored paths may be out of date.
    stale: usize,
}

impl Tree {
    /// Reads these znodes and all below them, once.
    pub async fn read(client: &Client, roots: &[String]) -> Result<Self, Error> {
        client.sync("/").await?;
        let subtrees = try_join_all(roots.iter().map(|root| read_below(client, root.clone()))).await?;
        Ok(Self { nodes: subtrees.into_iter().flatten().collect(), stale: 0 })
    }

    pub fn is_current(&self) -> bool {
        self.stale == 0
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        self.nodes.get(path).map(|(_, stat)| *stat)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, crate::Setback> {
        self.nodes.get(path).map(|(bytes, _)| decode(path, bytes)).transpose()
    }

    /// The names of the znodes right below `folder`.
    pub fn names(&self, folder: &str) -> Vec<&str> {
        let prefix = format!("{folder}/");
        let below = self.nodes.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        below.filter(|name| !name.contains('/')).collect()
    }

    /// The records right below `folder` that this Gale can read, by their names.
    pub fn records<T: DeserializeOwned>(&self, folder: &str) -> BTreeMap<String, T> {
        let record = |name: &str| Some((name.to_owned(), self.get(&format!("{folder}/{name}")).ok()??));
        self.names(folder).into_iter().filter_map(record).collect()
    }

    pub fn view(&self, topology: &str) -> Result<View, crate::Setback> {
        let mut wanted = self.get::<Wanted>(&paths::wanted(topology))?;
        if let (Some(wanted), Some(outcome)) = (&mut wanted, self.get::<Outcome>(&paths::outcome(topology))?) {
            wanted.settle(outcome);
        }
        let assignment = self.get(&paths::assignment(topology))?;
        Ok(View { wanted, assignment, workers: self.records(&paths::workers(topology)) })
    }
}

fn read_below(client: &Client, path: String) -> BoxFuture<'_, Result<Nodes, Error>> {
    async move {
        let Some((bytes, stat)) = optional(client.get_data(&path).await)? else { return Ok(Nodes::new()) };
        let names = if stat.num_children > 0 { optional(client.list_children(&path).await)? } else { None };
        let below = names.into_iter().flatten().map(|name| read_below(client, format!("{path}/{name}")));
        let mut nodes: Nodes = try_join_all(below).await?.into_iter().flatten().collect();
        nodes.insert(path, (bytes.into(), stat));
        Ok(nodes)
    }
    .boxed()
}

impl Keeper {
    /// Mirrors these znodes and all below them. None of them may be below another.
    pub fn mirror(&self, roots: Vec<String>) -> watch::Receiver<Tree> {
        let (sender, trees) = watch::channel(Tree { nodes: Nodes::new(), stale: roots.len() });
        for root in roots {
            let (keeper, sender) = (self.clone(), sender.clone());
            tokio::spawn(async move {
                loop {
                    let (client, mut is_current) = (keeper.client().await, false);
                    let followed = follow(&client, &root, &sender, &mut is_current).await;
                    sender.send_modify(|tree| tree.stale += usize::from(is_current));
                    if let Some(error) = followed.err().filter(|error| !super::is_passing(error)) {
                        log(&format!("cannot read `{root}` in ZooKeeper: {error}"));
                        tokio::time::sleep(super::SESSION).await;
                    }
                    tokio::time::sleep(PAUSE).await;
                }
            });
        }
        trees
    }
}

/// Ends when the connection does, since the events of that time are lost and all must be read again.
async fn follow(client: &Client, root: &str, tree: &watch::Sender<Tree>, is_current: &mut bool) -> Result<(), Error> {
    let mut watcher = client.watch(root, AddWatchMode::PersistentRecursive).await?;
    let read = Tree::read(client, &[root.to_owned()]).await?;
    tree.send_modify(|tree| {
        tree.nodes
            .retain(|path, _| !path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')));
        tree.nodes.extend(read.nodes);
        tree.stale -= 1;
    });
    *is_current = true;
    loop {
        let event = watcher.changed().await;
        if event.event_type == EventType::Session {
            return Ok(());
        }
        let node = optional(client.get_data(&event.path).await)?;
        tree.send_modify(|tree| match node {
            Some((bytes, stat)) => _ = tree.nodes.insert(event.path, (bytes.into(), stat)),
            None => _ = tree.nodes.remove(&event.path),
        });
    }
}
