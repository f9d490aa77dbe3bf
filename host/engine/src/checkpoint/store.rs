//! Where checkpoints are kept: objects that never change, and one pointer that moves.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::{Blob, FORMAT, Manifest};
use crate::failure::{Blame, RunError};

const POINTER: &str = "commit.json";
const LOCK: &str = "lock";
const EXTENSION: &str = ".gale";

#[derive(Deserialize, Serialize)]
struct Pointer {
    format: u32,
    /// Absent until a run's first commit.
    #[serde(deserialize_with = "Option::deserialize")]
    manifest: Option<Blob>,
}

/// One topology's checkpoints.
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// `None` in memory.
    dir: Option<PathBuf>,
    /// Held for as long as the store may be written. The system lets go of it if the process dies.
    _lock: Option<File>,
}

impl Store {
    /// The folder of a run, which is made if need be. Only one run at a time can have it.
    pub fn lock(dir: &Path) -> Result<Self, RunError> {
        let unusable =
            |error: std::io::Error| RunError::failure(format!("cannot use `{}` for the state: {error}", dir.display()));
        // State is the user's data, so a new folder is for the user alone.
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
            .recursive(true)
            .create(dir)
            .map_err(unusable)?;
        let lock = File::options().create(true).append(true).open(dir.join(LOCK)).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { _lock: Some(lock), ..Self::read_only(dir)? }),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "another run is using the state in `{}`; stop it, or give this one its own with `--state`",
                    dir.display()
                );
                Err(RunError { blame: Blame::Command, message })
            }
        }
    }

    /// A folder to look at, which a run may be using.
    pub fn read_only(dir: &Path) -> Result<Self, RunError> {
        let objects = LocalFileSystem::new_with_prefix(dir).map_err(|_| RunError {
            blame: Blame::Command,
            message: format!("there is no state in `{}`", dir.display()),
        })?;
        Ok(Self { objects: Arc::new(objects.with_fsync(true)), dir: Some(dir.to_owned()), _lock: None })
    }

    /// A store that lasts as long as the process.
    pub fn in_memory() -> Self {
        Self { objects: Arc::new(object_store::memory::InMemory::new()), dir: None, _lock: None }
    }

    fn show(&self, object: &str) -> String {
        self.dir.clone().unwrap_or_default().join(object).display().to_string()
    }

    pub(super) fn damaged(&self, object: &str, cause: impl std::fmt::Display) -> RunError {
        RunError::failure(format!(
            "the checkpoint is damaged: `{}` {cause}; put a sound copy there, or start anew with `--fresh`",
            self.show(object)
        ))
    }

    fn unreadable(&self, object: &str, error: &object_store::Error) -> RunError {
        match error {
            object_store::Error::NotFound { .. } => self.damaged(object, "is missing"),
            error => self.damaged(object, format!("is cut short or cannot be read ({})", root_cause(error))),
        }
    }

    /// It is durable on return, and whole or absent after a crash.
    async fn write(&self, object: &str, payload: PutPayload) -> Result<(), RunError> {
        let written = self.objects.put(&ObjectPath::from(object), payload).await;
        written.map(drop).map_err(|error| {
            RunError::failure(format!(
                "cannot write the checkpoint `{}`: {}; the run can go on from its last commit",
                self.show(object),
                root_cause(&error)
            ))
        })
    }

    /// Writes the parts as one new object, and returns where each is.
    pub(crate) async fn put(&self, epoch: u64, parts: Vec<Vec<u8>>) -> Result<Vec<Blob>, RunError> {
        let (object, mut end) = (format!("{epoch:010}-{:016x}{EXTENSION}", fastrand::u64(..)), 0);
        let locate = |part: &Vec<u8>| {
            end += part.len() as u64;
            Blob { object: object.clone(), range: end - part.len() as u64..end, checksum: checksum(part) }
        };
        let blobs: Vec<Blob> = parts.iter().map(locate).collect();
        if !blobs.is_empty() {
            self.write(&object, parts.into_iter().map(Bytes::from).collect()).await?;
        }
        Ok(blobs)
    }

    pub(crate) async fn get(&self, blob: &Blob) -> Result<Bytes, RunError> {
        let read = self.objects.get_range(&ObjectPath::from(blob.object.as_str()), blob.range.clone()).await;
        let bytes = read.map_err(|error| self.unreadable(&blob.object, &error))?;
        if bytes.len() as u64 != blob.range.end.wrapping_sub(blob.range.start) {
            return Err(self.damaged(&blob.object, "is cut short"));
        } else if checksum(&bytes) != blob.checksum {
            return Err(self.damaged(&blob.object, "does not match its checksum"));
        }
        Ok(bytes)
    }

    /// The last commit, and where its manifest is.
    pub(crate) async fn last_commit(&self) -> Result<Option<(Manifest, Blob)>, RunError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let bytes = match async { self.objects.get(&ObjectPath::from(POINTER)).await?.bytes().await }.await {
            Ok(bytes) => bytes,
            // The pointer is written before anything else.
            Err(object_store::Error::NotFound { .. })
                if self.own_files().iter().all(|name| name.starts_with(POINTER)) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(self.unreadable(POINTER, &error)),
        };
        let not_a_pointer = |error| self.damaged(POINTER, format!("is not as Gale writes it ({error})"));
        let Versioned { format } = serde_json::from_slice(&bytes).map_err(not_a_pointer)?;
        if format != FORMAT {
            return Err(RunError::failure(format!(
                "`{}` is of format {format}, and this Gale reads format {FORMAT}",
                self.show(POINTER)
            )));
        }
        let Some(blob) = serde_json::from_slice::<Pointer>(&bytes).map_err(not_a_pointer)?.manifest else {
            return Ok(None);
        };
        let manifest = serde_json::from_slice(&self.get(&blob).await?)
            .map_err(|error| self.damaged(&blob.object, format!("is no manifest ({error})")))?;
        Ok(Some((manifest, blob)))
    }

    /// The commit.
    pub(super) async fn move_pointer(&self, manifest: Option<Blob>) -> Result<(), RunError> {
        self.write(
            POINTER,
            serde_json::to_vec(&Pointer { format: FORMAT, manifest }).map_err(RunError::failure)?.into(),
        )
        .await
    }

    /// One that cannot be deleted is only waste, which the next run tries again to clear.
    pub(super) async fn delete(&self, objects: impl Iterator<Item = &String>) {
        for object in objects {
            let _ = self.objects.delete(&ObjectPath::from(object.as_str())).await;
        }
    }

    /// Clears what earlier runs left behind. Nothing must be being written.
    pub(super) fn delete_all_but(&self, needed: &BTreeSet<String>) {
        for name in self.own_files().difference(needed) {
            let _ = fs::remove_file(self.show(name));
        }
    }

    /// The objects in the folder, and the halves of any that a crash cut off, which `object_store`
    /// names `OBJECT#N` and does not list. Any other file there is the user's.
    fn own_files(&self) -> BTreeSet<String> {
        let entries = self.dir.iter().flat_map(fs::read_dir).flatten().flatten();
        let is_own = |name: &String| {
            let object = name.split_once('#').map_or(name.as_str(), |(object, _)| object);
            let is_object = object.strip_suffix(EXTENSION).is_some_and(|stem| {
                stem.len() >= 27 && stem.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
            });
            is_object || (object == POINTER && name != POINTER)
        };
        entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(is_own).collect()
    }
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
