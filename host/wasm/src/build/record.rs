//! Remembers what a folder's last build read, so that an unchanged one starts no compiler.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Built;
use crate::cache;

/// A file's time and size, or `None` if it does not exist.
pub type Stamp = Option<(SystemTime, u64)>;

pub(super) fn stamp(path: &Path) -> Stamp {
    let status = path.metadata().ok()?;
    Some((status.modified().ok()?, status.len()))
}

#[derive(Deserialize, Serialize)]
pub(super) struct Record {
    wasm: PathBuf,
    stamps: Vec<(PathBuf, Stamp)>,
}

impl Record {
    fn path(dir: &Path) -> Option<PathBuf> {
        cache::entry(&format!(
            "{}-{}.build",
            cache::digest(dir.as_os_str().as_encoded_bytes()),
            env!("CARGO_PKG_VERSION")
        ))
    }

    fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::path(dir)?).ok()?).ok()
    }

    /// The last build's output, if neither it nor any of its sources has changed since.
    pub fn fresh_output(dir: &Path) -> Option<PathBuf> {
        let record = Self::read(dir)?;
        record.stamps.iter().all(|(path, then)| stamp(path) == *then).then_some(record.wasm)
    }

    /// The files that the last build read, which may lie outside the folder.
    pub fn sources(dir: &Path) -> Vec<PathBuf> {
        let Some(Self { wasm, stamps }) = Self::read(dir) else { return Vec::new() };
        stamps.into_iter().map(|(path, _)| path).filter(|path| *path != wasm).collect()
    }

    /// A source that was saved while the build ran may have been missed, so then nothing is recorded.
    pub fn save(dir: &Path, built: &Built, started: SystemTime) -> Option<()> {
        let stamped = |path: &PathBuf| (path.clone(), stamp(path));
        let mut stamps: Vec<_> = built.sources.iter().map(stamped).collect();
        if stamps.iter().any(|(_, stamp)| stamp.is_some_and(|(modified, _)| modified >= started)) {
            return None;
        }
        stamps.extend(built.locks.iter().chain([&built.wasm]).map(stamped));
        cache::save(&Self::path(dir)?, &serde_json::to_vec(&Self { wasm: built.wasm.clone(), stamps }).ok()?)
    }
}
