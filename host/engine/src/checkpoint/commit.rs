//! Writes a barrier's manifest and moves the pointer. Only then is anything deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use gale_spec::{ComponentId, Plan};

use super::manifest::{Blob, Manifest, Phase};
use super::{Origin, Pointer, Record, Store};
use crate::failure::RunError;
use crate::mailbox::{Barrier, Occasion};
use crate::topology::Options;

pub(crate) struct Committer {
    store: Arc<Store>,
    plan: Arc<Plan>,
    version: u64,
    endless: Vec<ComponentId>,
    /// What the next commit starts from.
    manifest: Manifest,
    /// The objects of the last commit, its manifest's included.
    objects: BTreeSet<String>,
    /// Whether `manifest` is what the pointer leads to.
    is_stored: bool,
}

impl Committer {
    /// If the run goes on from no commit, the store is emptied.
    pub async fn new(
        plan: Arc<Plan>,
        options: &Options,
        endless: Vec<ComponentId>,
        manifest: Manifest,
        origin: &Origin,
    ) -> Result<Self, RunError> {
        let (store, version) = (options.store.clone(), options.version);
        let objects = origin.last.as_ref().map_or_else(BTreeSet::new, |(manifest, blob)| objects_of(manifest, blob));
        if origin.last.is_none() {
            store.move_pointer(&Pointer { version, ..Pointer::default() }).await?;
        }
        store.delete_all_but(&objects).await;
        Ok(Self { store, plan, version, endless, manifest, objects, is_stored: false })
    }

    /// Returns how many bytes the commit took: none if nothing has changed.
    pub async fn commit(&mut self, barrier: Barrier, records: Vec<Record>) -> Result<usize, RunError> {
        let is_finished = barrier.occasion == Occasion::End && barrier.is_last;
        let phase = if is_finished { Phase::Finished } else { Phase::Running };
        let (mut manifest, mut written) = (Manifest { phase, ..self.manifest.clone() }, 0);
        manifest.components.values_mut().for_each(|saved| saved.staged.clear());
        for (id, changes) in records.into_iter().flat_map(|record| record.changes) {
            let saved = manifest.components.get_mut(&self.plan[id].name).expect("each component has a record");
            written += changes.apply(saved, self.endless.contains(&id));
        }
        if self.is_stored && manifest == self.manifest {
            return Ok(0);
        }
        manifest.epoch = barrier.epoch;
        let json = serde_json::to_vec(&manifest).map_err(RunError::failure)?;
        let blob = self.store.put(barrier.epoch, vec![json]).await?.remove(0);
        let pointer =
            Pointer { version: self.version, epoch: barrier.epoch, manifest: Some(blob.clone()), ..Pointer::default() };
        self.store.move_pointer(&pointer).await?;

        let superseded = std::mem::replace(&mut self.objects, objects_of(&manifest, &blob));
        self.store.delete(superseded.difference(&self.objects)).await;
        (self.manifest, self.is_stored) = (manifest, true);
        Ok(written + blob.bytes())
    }
}

fn objects_of(manifest: &Manifest, blob: &Blob) -> BTreeSet<String> {
    let mut objects = manifest.objects();
    objects.insert(blob.object.clone());
    objects
}
