//! A cluster, as a command sees it. Changes go through nimbus; looking needs only ZooKeeper and the lead.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_engine::{Channel, Pointer, Register, RunError, Store};
use tokio::time::{Instant, timeout};

use crate::config::ClusterFile;
use crate::control::CONTROLLER;
use crate::depot::Depot;
use crate::network::Network;
use crate::records::{Generation, Presence, Root, Wanted, encode, paths};
use crate::setback::Setback;
use crate::status::{LeadReport, Sight};
use crate::worker::{self, Request};
use crate::zookeeper::{Keeper, LASTING, Tree, optional};

/// Long enough for an election, of ZooKeeper's or of nimbus's.
const PATIENCE: Duration = Duration::from_secs(10);
const LEAD_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Remote {
    file: ClusterFile,
    keeper: Keeper,
    pub network: Network,
}

impl Remote {
    pub fn new(file: ClusterFile) -> Result<Self, Setback> {
        Ok(Self { keeper: Keeper::start(&file), network: Network::open(&file, None)?, file })
    }

    async fn patiently<T>(&self, asking: impl Future<Output = Result<T, Setback>>) -> Result<T, Setback> {
        timeout(PATIENCE, asking).await.map_err(|_| self.keeper.unreachable())?
    }

    async fn tree(&self, roots: &[String]) -> Result<Tree, Setback> {
        self.patiently(async {
            if self.keeper.get::<Root>("/").await?.is_none() {
                return Err(self.unfounded());
            }
            self.keeper.retry(|client| async move { Tree::read(&client, roots).await }).await
        })
        .await
    }

    fn unfounded(&self) -> Setback {
        Setback::Outside(format!(
            "ZooKeeper at {} knows no cluster of `{}`; start `gale nimbus` with that file",
            self.file.zookeeper,
            self.file.path.display()
        ))
    }

    pub async fn names(&self) -> Result<Vec<String>, Setback> {
        let tree = self.tree(&[paths::TOPOLOGIES.to_owned()]).await?;
        Ok(tree.names(paths::TOPOLOGIES).into_iter().map(str::to_owned).collect())
    }

    pub async fn supervisors(&self) -> Result<Vec<String>, Setback> {
        let tree = self.tree(&[paths::SUPERVISORS.to_owned()]).await?;
        Ok(tree.names(paths::SUPERVISORS).into_iter().map(str::to_owned).collect())
    }

    /// Has a supervisor's work go elsewhere, or lets it have work again.
    pub async fn set_drained(&self, name: &str, is_drained: bool) -> Result<(), Setback> {
        let alive = self.tree(&[paths::SUPERVISORS.to_owned()]).await?.records::<Presence>(paths::SUPERVISORS);
        let hint = || gale_spec::suggest(name, alive.keys().map(String::as_str));
        let presence = alive
            .get(name)
            .ok_or_else(|| Setback::Command(format!("no supervisor `{name}` is running; {}", hint())))?;
        let path = &paths::drained(name);
        let set = |client: zookeeper_client::Client| async move {
            optional(client.delete(path, None).await)?;
            if is_drained { client.create(path, &encode(presence), &LASTING).await.map(drop) } else { Ok(()) }
        };
        self.patiently(self.keeper.retry(set)).await
    }

    pub async fn has_nimbus(&self) -> Result<bool, Setback> {
        Ok(self.tree(&[paths::LEADER.to_owned()]).await?.stat(paths::LEADER).is_some())
    }

    /// With `asks_lead`, also how its run is going.
    pub async fn look(&self, name: &str, asks_lead: bool) -> Result<Sight, Setback> {
        let tree = self
            .tree(&[paths::wanted(name), paths::assignment(name), paths::commit(name), paths::LEADER.to_owned()])
            .await?;
        let epoch = tree.get::<Generation>(&paths::commit(name))?.map_or(0, |last| last.pointer.epoch);
        let view = tree.view(name)?;
        let is_unassigned = |wanted: &Wanted| {
            let assigned =
                view.assignment.clone().map(|assignment| assignment.for_version(wanted.now.version.number).version);
            wanted.is_to_run() && assigned.as_ref() != Some(&wanted.now.version)
        };
        let lacks_nimbus = tree.stat(paths::LEADER).is_none() && view.wanted.as_ref().is_some_and(is_unassigned);
        let mut sight = Sight { view, lead: LeadReport::default(), epoch, lacks_nimbus };
        let slots = sight.view.assignment.iter().flat_map(|assignment| &assignment.layout.workers);
        let absent = slots.clone().find(|slot| !sight.view.workers.contains_key(&slot.id));
        if let Some((slot, presence)) =
            slots.clone().next().and_then(|slot| Some((slot, sight.view.workers.get(&slot.id)?)))
            && asks_lead
        {
            let asked =
                timeout(LEAD_PATIENCE, self.network.call(&worker::title(&slot.id), presence.address, &Request::Report))
                    .await;
            let silent = || Err(Setback::outside(format!("its lead, on `{}`, does not answer", slot.supervisor)));
            let hindered =
                |setback: Setback| LeadReport { hindrance: Some(setback.to_string()), ..LeadReport::default() };
            sight.lead = asked.unwrap_or_else(|_| silent()).unwrap_or_else(hindered);
        }
        if let Some(slot) = absent.filter(|_| !sight.lead.is_running) {
            sight.lead.hindrance = Some(format!("it waits for its worker on `{}`", slot.supervisor));
        }
        Ok(sight)
    }

    /// A line to the nimbus that leads.
    pub async fn nimbus(&self) -> Result<Channel, Setback> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let setback = match self.patiently(self.keeper.get::<Presence>(paths::LEADER)).await? {
                Some(leader) => match self.network.dial(CONTROLLER, leader.address).await {
                    Ok(line) => return Ok(line.channel),
                    Err(setback) if setback.to_string().contains("certificate") => return Err(setback),
                    Err(setback) => setback,
                },
                None => Setback::outside("no nimbus is running; start one with `gale nimbus`"),
            };
            if Instant::now() > deadline {
                return Err(self.tree(&[]).await.err().unwrap_or(setback));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// A topology's part of the store, which this host must have for that.
    pub async fn depot(&self, name: &str) -> Result<Depot, Setback> {
        let depot = Depot::open(&self.file.store)?.within(&self.file.id);
        let root = self.patiently(self.keeper.get::<Root>("/")).await?.ok_or_else(|| self.unfounded())?;
        Ok(depot.marked(&root.store_mark).await?.of_topology(name))
    }

    /// A topology's checkpoints, to read.
    pub async fn store(&self, name: &str) -> Result<Store, Setback> {
        Ok(self
            .depot(name)
            .await?
            .checkpoints(Arc::new(LatestCommit(self.keeper.clone(), paths::commit(name))), 0)
            .into())
    }
}

struct LatestCommit(Keeper, String);

#[async_trait]
impl Register for LatestCommit {
    async fn read(&self) -> Result<Pointer, RunError> {
        let last =
            timeout(PATIENCE, self.0.get::<Generation>(&self.1)).await.unwrap_or_else(|_| Err(self.0.unreachable()));
        Ok(last.map_err(RunError::outside)?.unwrap_or_default().pointer)
    }
}
