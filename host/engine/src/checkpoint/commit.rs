//! Writes a barrier's snapshots and moves the pointer. Only then is anything deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use gale_spec::{ComponentId, Plan};
use tokio::task::JoinSet;

use super::manifest::{Blob, Manifest, Phase, Row, Saved, Segment, SplitRecord};
use super::{Piece, Snapshot, Staged, Store, segment};
use crate::failure::RunError;
use crate::mailbox::{Barrier, Occasion};

pub(crate) struct Committer {
    store: Arc<Store>,
    plan: Arc<Plan>,
    endless: Vec<ComponentId>,
    /// What the next commit starts from.
    manifest: Manifest,
    /// The objects of the last commit, its manifest's included.
    objects: BTreeSet<String>,
    /// Whether `manifest` is what the pointer leads to.
    is_stored: bool,
}

impl Committer {
    /// `last` is the commit that the run goes on from. Without one, the store is emptied.
    pub async fn new(
        store: Arc<Store>,
        plan: Arc<Plan>,
        endless: Vec<ComponentId>,
        manifest: Manifest,
        last: Option<&(Manifest, Blob)>,
    ) -> Result<Self, RunError> {
        let objects = last.map_or_else(BTreeSet::new, |(manifest, blob)| objects_of(manifest, blob));
        if last.is_none() {
            store.move_pointer(None).await?;
        }
        store.delete_all_but(&objects);
        Ok(Self { store, plan, endless, manifest, objects, is_stored: false })
    }

    /// Returns how many bytes it wrote: none if nothing has changed.
    pub async fn commit(&mut self, barrier: Barrier, snapshots: Vec<Snapshot>) -> Result<usize, RunError> {
        let mut by_component: Vec<Vec<Snapshot>> = self.plan.components.iter().map(|_| Vec::new()).collect();
        snapshots.into_iter().for_each(|snapshot| by_component[snapshot.component.0].push(snapshot));
        let mut saving = JoinSet::new();
        for (id, (component, snapshots)) in self.plan.components.iter().zip(by_component).enumerate() {
            let (name, store, is_endless) =
                (component.name.clone(), self.store.clone(), self.endless.contains(&ComponentId(id)));
            let mut saved = self.manifest.components[&name].clone();
            saving.spawn(async move {
                save(&mut saved, snapshots, is_endless, &store, barrier.epoch).await.map(|bytes| (name, saved, bytes))
            });
        }
        let phase = if barrier.occasion == Occasion::End && barrier.is_last { Phase::Finished } else { Phase::Running };
        let (mut manifest, mut written) = (
            Manifest {
                topology: self.plan.name.clone(),
                epoch: self.manifest.epoch,
                phase,
                components: Default::default(),
            },
            0,
        );
        while let Some(result) = saving.join_next().await {
            let (name, saved, bytes) = result??;
            manifest.components.insert(name, saved);
            written += bytes;
        }
        if self.is_stored && manifest == self.manifest {
            return Ok(0);
        }
        manifest.epoch = barrier.epoch;
        let blob = self
            .store
            .put(barrier.epoch, vec![serde_json::to_vec(&manifest).map_err(RunError::failure)?])
            .await?
            .remove(0);
        self.store.move_pointer(Some(blob.clone())).await?;

        let superseded = std::mem::replace(&mut self.objects, objects_of(&manifest, &blob));
        self.store.delete(superseded.difference(&self.objects)).await;
        (self.manifest, self.is_stored) = (manifest, true);
        Ok(written + blob.range.end as usize)
    }
}

fn objects_of(manifest: &Manifest, blob: &Blob) -> BTreeSet<String> {
    let mut objects = manifest.objects();
    objects.insert(blob.object.clone());
    objects
}

/// Brings one component's record up to date, and returns how many bytes that wrote.
async fn save(
    saved: &mut Saved,
    snapshots: Vec<Snapshot>,
    is_endless: bool,
    store: &Store,
    epoch: u64,
) -> Result<usize, RunError> {
    let (mut deltas, mut changed, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
    for snapshot in snapshots {
        for split in snapshot.splits {
            if is_endless && split.has_ended {
                saved.splits.remove(&split.name);
            } else {
                saved.splits.insert(split.name.clone(), SplitRecord::from(&split));
            }
        }
        for task in snapshot.tasks {
            let record = &mut saved.tasks[task.index];
            (record.state, record.has_ended) = (task.task_state.as_ref().map(Row::encode), task.has_ended);
            if let Some(delta) = task.keyed {
                record.keys = delta.keys;
                record.segments.drain(..record.segments.len() + 1 - delta.chain_length);
                changed.push((task.index, delta.rows()));
                deltas.push(delta);
            }
        }
        pieces.extend(snapshot.staged);
    }

    // All of a component's segments are one object, since each object costs a wait for the disk.
    let mut written = 0;
    if !deltas.is_empty() {
        let parts = tokio::task::spawn_blocking(|| deltas.into_iter().map(segment::encode).collect()).await?;
        for ((task, rows), blob) in changed.into_iter().zip(store.put(epoch, parts).await?) {
            written = blob.range.end as usize;
            saved.tasks[task].segments.push(Segment { blob, rows });
        }
    }
    // An executor's held piece is its last, so these can follow all that are stored already.
    let mut held = Vec::new();
    saved.staged.clear();
    for piece in pieces {
        match piece {
            Piece::Stored(blob) => saved.staged.push(blob),
            Piece::Held(staged) => held.push(Staged::encode(&staged)),
        }
    }
    saved.staged.extend(store.put(epoch, held).await?);
    Ok(written + saved.staged.iter().map(|blob| (blob.range.end - blob.range.start) as usize).sum::<usize>())
}
