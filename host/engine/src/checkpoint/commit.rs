//! Writes a barrier's manifest and moves the pointer. Only then is anything deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use gale_spec::{ComponentId, Plan};

use super::manifest::{Blob, Manifest, Phase, Saved};
use super::{Origin, Pointer, Record, Store, kept_fields};
use crate::failure::RunError;
use crate::mailbox::{Barrier, Occasion};
use crate::swap::Swap;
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
    /// Where `manifest` is, if it is what the pointer leads to.
    last: Option<Blob>,
}

impl Committer {
    pub fn new(
        plan: Arc<Plan>,
        options: &Options,
        endless: Vec<ComponentId>,
        manifest: Manifest,
        origin: &Origin,
    ) -> Self {
        let objects = origin.last.as_ref().map_or_else(BTreeSet::new, |(manifest, blob)| objects_of(manifest, blob));
        Self { store: options.store.clone(), plan, version: options.version, endless, manifest, objects, last: None }
    }

    /// Leaves nothing in the store but the commit that the run goes on from, if there is one.
    pub async fn clear(&self, origin: &Origin) -> Result<(), RunError> {
        if let Some(pointer) = &origin.pointer {
            self.store.move_pointer(pointer).await?;
        }
        self.store.delete_all_but(&self.objects).await;
        Ok(())
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The manifest of the last commit, once this run has made one.
    pub fn last(&self) -> Option<Blob> {
        self.last.clone()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The next commit is that of another version, which the tasks have switched to in place.
    pub fn adopt(&mut self, swap: &Swap) {
        for component in swap.changed.iter().map(|id| &swap.plan[*id]) {
            let saved = self.manifest.components.get_mut(&component.name).expect("each component has a record");
            saved.keyed_state = kept_fields(&component.name, &saved.keyed_state, &swap.dropped);
            *saved = Saved { splits: std::mem::take(&mut saved.splits), ..saved.carried_over(component) };
        }
        (self.plan, self.version, self.last) = (swap.plan.clone(), swap.version, None);
    }

    /// What the component has done so far was done by other code.
    pub fn note_change(&mut self, id: ComponentId) {
        let saved = self.manifest.components.get_mut(&self.plan[id].name).expect("each component has a record");
        saved.totals_at_change = saved.totals;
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
        if self.last.is_some() && manifest == self.manifest {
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
        written += blob.bytes();
        (self.manifest, self.last) = (manifest, Some(blob));
        Ok(written)
    }
}

fn objects_of(manifest: &Manifest, blob: &Blob) -> BTreeSet<String> {
    manifest.blobs().chain([blob]).map(|blob| blob.object.clone()).collect()
}
