//! Where checkpoints are kept: objects that never change, and one pointer that moves.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Mark;
use super::manifest::{Blob, FORMAT, Manifest};
use crate::failure::{Blame, RunError, root_cause};

const POINTER: &str = "commit.json";
const LOCK: &str = "lock";
const EXTENSION: &str = ".gale";

/// Leads to the last commit.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Pointer {
    pub(super) format: u32,
    /// Absent until a run's first commit.
    #[serde(deserialize_with = "Option::deserialize")]
    pub(super) manifest: Option<Blob>,
    /// The version of the topology that moved it.
    #[serde(default)]
    pub version: u64,
    /// The commit's epoch.
    #[serde(default)]
    pub epoch: u64,
}

impl Default for Pointer {
    fn default() -> Self {
        Self { format: FORMAT, manifest: None, version: 0, epoch: 0 }
    }
}

/// Keeps the pointer of a store that several hosts share.
#[async_trait]
pub trait Register: Send + Sync {
    /// The pointer that the run goes on from.
    async fn read(&self) -> Result<Pointer, RunError>;

    /// Moves the pointer, unless a later generation has begun.
    async fn write(&self, _pointer: &Pointer) -> Result<(), RunError> {
        Err(RunError::failure("these checkpoints are only to be read"))
    }
}

/// A place for checkpoints that several hosts share.
pub struct Shared {
    /// Only this topology's checkpoints.
    pub objects: Arc<dyn ObjectStore>,
    /// Where they are, as a message says it.
    pub place: PathBuf,
    /// Whether that is a folder on this host.
    pub is_folder: bool,
    /// Shows that it is still there.
    pub mark: Mark,
    /// Where the pointer is.
    pub register: Arc<dyn Register>,
    /// Higher than that of any run before. A run deletes no object of a later one.
    pub generation: u64,
}

/// One topology's checkpoints.
#[derive(Clone)]
pub struct Store {
    pub(super) objects: Arc<dyn ObjectStore>,
    place: PathBuf,
    is_folder: bool,
    mark: Mark,
    /// With a generation. Without one, the pointer is a file among the objects.
    register: Option<(Arc<dyn Register>, u64)>,
    /// Held while the pointer's file is written, which goes on even if its run is cancelled.
    moving: Arc<tokio::sync::Mutex<()>>,
    /// Held for as long as the store may be written. The system lets go of it if the process dies.
    _lock: Option<Arc<File>>,
}

impl From<Shared> for Store {
    fn from(Shared { objects, place, is_folder, mark, register, generation }: Shared) -> Self {
        Self {
            objects,
            place,
            is_folder,
            mark,
            register: Some((register, generation)),
            moving: Arc::default(),
            _lock: None,
        }
    }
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
            Ok(()) => {
                Ok(Self { _lock: Some(Arc::new(lock)), mark: Mark(Some(dir.join(LOCK))), ..Self::read_only(dir)? })
            }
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
        let objects = Arc::new(objects.with_fsync(true));
        Ok(Self {
            objects,
            place: dir.to_owned(),
            is_folder: true,
            mark: Mark::default(),
            register: None,
            moving: Arc::default(),
            _lock: None,
        })
    }

    fn show(&self, object: &str) -> String {
        self.place.join(object).display().to_string()
    }

    pub(super) fn damaged(&self, object: &str, cause: impl std::fmt::Display) -> RunError {
        RunError::failure(format!(
            "the checkpoint is damaged: `{}` {cause}; put a sound copy there, or start anew with `--fresh`",
            self.show(object)
        ))
    }

    pub(super) fn unreadable(&self, object: &str, error: &object_store::Error) -> RunError {
        match error {
            object_store::Error::NotFound { .. } => self.damaged(object, "is missing"),
            error => RunError {
                blame: Blame::Outside,
                ..self.damaged(object, format!("is cut short or cannot be read ({})", root_cause(error)))
            },
        }
    }

    /// It is durable on return, and whole or absent after a crash.
    pub(super) async fn write(&self, object: &str, payload: PutPayload) -> Result<(), RunError> {
        let written = self.mark.around(self.objects.put(&ObjectPath::from(object), payload)).await?;
        written.map(drop).map_err(|error| {
            RunError::outside(format!(
                "cannot write the checkpoint `{}`: {}; the run can go on from its last commit",
                self.show(object),
                root_cause(&error)
            ))
        })
    }

    /// Writes the parts as one new object, and returns where each is.
    pub(crate) async fn put(&self, epoch: u64, parts: Vec<Vec<u8>>) -> Result<Vec<Blob>, RunError> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let generation = self.register.as_ref().map_or(String::new(), |(_, generation)| format!("-{generation}"));
        let object = format!("{epoch:010}-{:016x}{generation}{EXTENSION}", fastrand::u64(..));
        let (name, mut end) = (object.clone(), 0);
        let locate = move |part: &Vec<u8>| {
            end += part.len() as u64;
            Blob { object: name.clone(), range: end - part.len() as u64..end, checksum: checksum(part) }
        };
        // The checksum of a large part would hold up an executor.
        let (blobs, parts): (Vec<Blob>, _) =
            tokio::task::spawn_blocking(|| (parts.iter().map(locate).collect(), parts)).await?;
        self.write(&object, parts.into_iter().map(Bytes::from).collect()).await.map(|()| blobs)
    }

    pub(crate) async fn get(&self, blob: &Blob) -> Result<Bytes, RunError> {
        let read = self.objects.get_range(&ObjectPath::from(blob.object.as_str()), blob.range.clone()).await;
        if read.is_err() {
            self.mark.check().await?;
        }
        let bytes = read.map_err(|error| self.unreadable(&blob.object, &error))?;
        self.verify(blob, &bytes).map(|()| bytes)
    }

    pub(super) fn verify(&self, blob: &Blob, bytes: &[u8]) -> Result<(), RunError> {
        if bytes.len() != blob.bytes() {
            return Err(self.damaged(&blob.object, "is cut short"));
        } else if checksum(bytes) != blob.checksum {
            return Err(self.damaged(&blob.object, "does not match its checksum"));
        }
        Ok(())
    }

    /// The pointer as it is now.
    pub async fn pointer(&self) -> Result<Pointer, RunError> {
        let Some((register, _)) = &self.register else { return self.pointer_file().await };
        let pointer = register.read().await?;
        self.check_format(pointer.format).map(|()| pointer)
    }

    async fn pointer_file(&self) -> Result<Pointer, RunError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let _settled = self.moving.lock().await;
        let bytes = match async { self.objects.get(&ObjectPath::from(POINTER)).await?.bytes().await }.await {
            Ok(bytes) => bytes,
            Err(error) => {
                // The pointer is written before anything else.
                let is_empty = self.own_files().await.iter().all(|name| name.starts_with(POINTER));
                let is_new = is_empty && matches!(error, object_store::Error::NotFound { .. });
                return if is_new { Ok(Pointer::default()) } else { Err(self.unreadable(POINTER, &error)) };
            }
        };
        let not_a_pointer = |error| self.damaged(POINTER, format!("is not as Gale writes it ({error})"));
        self.check_format(serde_json::from_slice::<Versioned>(&bytes).map_err(not_a_pointer)?.format)?;
        serde_json::from_slice(&bytes).map_err(not_a_pointer)
    }

    fn check_format(&self, format: u32) -> Result<(), RunError> {
        if format != FORMAT {
            let shown = self.show(if self.register.is_some() { "" } else { POINTER });
            return Err(RunError::failure(format!(
                "`{shown}` is of format {format}, and this Gale reads format {FORMAT}"
            )));
        }
        Ok(())
    }

    /// The commit that `pointer` leads to, and where its manifest is.
    pub(crate) async fn manifest(&self, pointer: Pointer) -> Result<Option<(Manifest, Blob)>, RunError> {
        let Some(blob) = pointer.manifest else { return Ok(None) };
        let manifest = serde_json::from_slice(&self.get(&blob).await?)
            .map_err(|error| self.damaged(&blob.object, format!("is no manifest ({error})")))?;
        Ok(Some((manifest, blob)))
    }

    /// The commit.
    pub(super) async fn move_pointer(&self, pointer: &Pointer) -> Result<(), RunError> {
        match &self.register {
            Some((register, _)) => register.write(pointer).await,
            None => {
                let (json, moving) =
                    (serde_json::to_vec(pointer).map_err(RunError::failure)?, self.moving.clone().lock_owned().await);
                let file = self.clone();
                tokio::spawn(async move { (file.write(POINTER, json.into()).await, moving).0 }).await?
            }
        }
    }

    /// The name of the topology whose commit it has, if it has one that is sound.
    pub async fn topology(&self) -> Option<String> {
        Some(self.manifest(self.pointer().await.ok()?).await.ok()??.0.topology)
    }

    /// Deletes every checkpoint. Nothing must be running on them.
    pub async fn purge(&self) -> Result<(), RunError> {
        self.move_pointer(&Pointer::default()).await?;
        self.delete_all_but(&BTreeSet::new()).await;
        Ok(())
    }

    /// One that cannot be deleted is only waste, which the next run tries again to clear.
    pub(super) async fn delete(&self, objects: impl Iterator<Item = &String>) {
        let paths: Vec<_> = objects.map(|object| Ok(ObjectPath::from(object.as_str()))).collect();
        self.objects.delete_stream(futures_util::stream::iter(paths).boxed()).count().await;
    }

    /// Clears what earlier runs left behind.
    pub(super) async fn delete_all_but(&self, needed: &BTreeSet<String>) {
        let is_earlier = |name: &&String| {
            let generation = name.split(['-', '.']).nth(2).and_then(|generation| generation.parse::<u64>().ok());
            self.register.as_ref().is_none_or(|(_, own)| generation.unwrap_or(0) < *own)
        };
        let files = self.own_files().await;
        let waste: Vec<&String> = files.difference(needed).filter(is_earlier).collect();
        if self.is_folder {
            waste.into_iter().for_each(|name| _ = fs::remove_file(self.place.join(name)));
        } else {
            self.delete(waste.into_iter()).await;
        }
    }

    /// The objects, and in a folder the halves of any that a crash cut off, which `object_store`
    /// names `OBJECT#N` and does not list. Any other file there is the user's.
    async fn own_files(&self) -> BTreeSet<String> {
        let names: Vec<String> = if self.is_folder {
            let entries = fs::read_dir(&self.place).into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
        } else {
            let listed = self.objects.list_with_delimiter(None).await.map_or(Vec::new(), |listed| listed.objects);
            listed.into_iter().map(|object| object.location.into()).collect()
        };
        let is_own = |name: &String| {
            let object = name.split_once('#').map_or(name.as_str(), |(object, _)| object);
            let is_object = object.strip_suffix(EXTENSION).is_some_and(|stem| {
                stem.len() >= 27 && stem.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
            });
            is_object || (object == POINTER && name != POINTER)
        };
        names.into_iter().filter(is_own).collect()
    }
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}
