//! Copies a commit from one store to another, while a run may be going on from it.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use object_store::ObjectStoreExt;
use object_store::path::Path as ObjectPath;

use super::{Pointer, Store};
use crate::failure::RunError;

/// A run deletes each commit once it has made the next, and then that one is copied instead.
const ATTEMPTS: usize = 50;

impl Store {
    /// Copies the objects of the last commit, and returns what leads to them. Neither store's own pointer moves.
    pub async fn copy_to(&self, other: &Self) -> Result<Pointer, RunError> {
        let (mut copied, mut pointer) = (BTreeSet::new(), self.pointer().await?);
        for _ in 0..ATTEMPTS {
            match self.copy_commit(&pointer, other, &mut copied).await {
                Ok(needed) => {
                    other.delete(copied.difference(&needed)).await;
                    return Ok(pointer);
                }
                Err(error) => {
                    let earlier = std::mem::replace(&mut pointer, self.pointer().await?);
                    if earlier == pointer {
                        return Err(error);
                    }
                }
            }
        }
        Err(RunError::outside("it commits faster than a commit can be copied; deactivate it first"))
    }

    /// Returns the commit's objects.
    async fn copy_commit(
        &self,
        pointer: &Pointer,
        other: &Self,
        copied: &mut BTreeSet<String>,
    ) -> Result<BTreeSet<String>, RunError> {
        let Some((manifest, blob)) = self.manifest(pointer.clone()).await? else {
            return Err(RunError::failure("it has committed nothing yet"));
        };
        let blobs: Vec<_> = manifest.blobs().chain([&blob]).collect();
        let needed: BTreeSet<String> = blobs.iter().map(|blob| blob.object.clone()).collect();
        // All are opened first, since what is open can be read even once it is deleted.
        let open = async |name: &String| {
            let opened = self.objects.get(&ObjectPath::from(name.as_str())).await;
            opened.map(|opened| (name.clone(), opened)).map_err(|error| self.unreadable(name, &error))
        };
        for (name, opened) in try_join_all(needed.difference(copied).map(open)).await? {
            let bytes = opened.bytes().await.map_err(|error| self.unreadable(&name, &error))?;
            for blob in blobs.iter().filter(|blob| blob.object == name) {
                self.verify(blob, bytes.get(blob.range.start as usize..blob.range.end as usize).unwrap_or_default())?;
            }
            other.write(&name, bytes.into()).await?;
            copied.insert(name);
        }
        Ok(needed)
    }
}
