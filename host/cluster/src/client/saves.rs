//! A save: a topology's last commit with its spec and components, in a folder or bucket of its own.

use std::collections::BTreeMap;

use gale_engine::Pointer;
use gale_wasm::Wasm;
use serde::{Deserialize, Serialize};

use super::{Client, Target};
use crate::definition::{Definition, load_component, save_component};
use crate::depot::Depot;
use crate::local::{last_wanted, versions};
use crate::records::{Wanted, decode, encode};
use crate::setback::Setback;

/// It is written last, so a save that has it is whole.
const INDEX: &str = "save.json";

#[derive(Deserialize, Serialize)]
struct Index {
    topology: String,
    definition: Definition,
    pointer: Pointer,
}

async fn open(place: &str) -> Result<(Depot, Index), Setback> {
    let depot = Depot::at(place)?;
    if !depot.has(INDEX).await? {
        return Err(Setback::Command(format!("`{place}` holds no save: it has no `{INDEX}`")));
    }
    let index = decode(&format!("{place}/{INDEX}"), &depot.get(INDEX).await?)?;
    Ok((depot, index))
}

pub(super) async fn load(place: &str) -> Result<(Definition, BTreeMap<String, Wasm>), Setback> {
    let ((depot, Index { definition, .. }), mut wasm) = (open(place).await?, BTreeMap::new());
    for digest in definition.shape.digests() {
        wasm.insert(digest.to_owned(), load_component(&depot, digest).await?);
    }
    Ok((definition, wasm))
}

impl Client {
    /// The name that the topology in a save had.
    pub async fn name_in_save(place: &str) -> Result<String, Setback> {
        Ok(open(place).await?.1.topology)
    }

    async fn depot(&self, topology: &str) -> Result<Depot, Setback> {
        match &self.0 {
            Target::Cluster(remote) => remote.depot(topology).await,
            Target::Local(state) => versions(&Self::state_folder(state.as_deref(), topology)),
        }
    }

    /// Even of a `gale run` that has ended.
    pub(super) async fn wanted(&self, topology: &str) -> Result<Option<Wanted>, Setback> {
        match (self.look(topology, false).await?.view.wanted, &self.0) {
            (None, Target::Local(_)) => {
                let Ok(store) = self.store(topology).await else { return Ok(None) };
                let is_own = store.topology().await.is_none_or(|own| own == topology);
                let mut wanted = last_wanted(&self.depot(topology).await?).await.filter(|_| is_own);
                let committed = store.pointer().await?.version;
                wanted.iter_mut().for_each(|wanted| wanted.come_to_rest(committed));
                Ok(wanted)
            }
            (wanted, _) => Ok(wanted),
        }
    }

    /// Returns the version and the epoch that it has saved.
    pub async fn save(&self, topology: &str, place: &str) -> Result<(u64, u64), Setback> {
        let (from, to) = (self.depot(topology).await?, Depot::at(place)?);
        if self.wanted(topology).await?.is_none() {
            return Err(self.unknown(topology).await);
        } else if to.has(INDEX).await? {
            return Err(Setback::Command(format!("`{place}` holds a save already; give another place")));
        } else if to.has_more_than(&["checkpoints", "components"]).await? {
            return Err(Setback::Command(format!("`{place}` holds other things; give a new folder")));
        }
        to.create()?;
        let copied = self.store(topology).await?.copy_to(&to.frozen(Pointer::default())).await;
        let pointer = copied.map_err(|error| Setback::Failed(format!("cannot save `{topology}`: {error}")))?;
        let wanted = self.wanted(topology).await?;
        let unknown =
            || Setback::Failed(format!("the spec of the last commit of `{topology}` is not known; run it again first"));
        let digest =
            wanted.as_ref().and_then(|wanted| wanted.find(pointer.version)).ok_or_else(unknown)?.definition.clone();
        let mut definition = Definition::load(&from, &digest).await?;
        definition.source.folder.clone_from(&definition.folder);
        for digest in definition.shape.digests() {
            save_component(&to, &load_component(&from, digest).await?).await?;
        }
        let saved = (pointer.version, pointer.epoch);
        to.put(INDEX, encode(&Index { topology: topology.to_owned(), definition, pointer })).await.map(|()| saved)
    }

    /// Copies a save's commit into a topology's store, and returns what leads to it.
    pub(super) async fn seed(&self, topology: &str, place: &str, listed: Option<&Wanted>) -> Result<Pointer, Setback> {
        if matches!(self.0, Target::Local(_)) {
            return Err(Setback::Command("`--from` is for a cluster; give `--cluster FILE`".to_owned()));
        } else if listed.is_some_and(Wanted::is_to_run) {
            return Err(Setback::Command(format!(
                "`{topology}` is running; kill it first, or give this one another `--name`"
            )));
        }
        let (save, Index { pointer, .. }) = open(place).await?;
        Ok(save.frozen(pointer).copy_to(&self.depot(topology).await?.frozen(Pointer::default())).await?)
    }
}
