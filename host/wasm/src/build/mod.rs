//! From a folder of source to a `.wasm` file, built only when the source has changed.

mod record;
mod rust;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{bail, ensure};

use record::{Record, Stamp, stamp};

/// So that a folder of data beside the source does not make watching it costly.
const MAX_WATCHED_FILES: usize = 2000;

/// What a language's tools made.
struct Built {
    wasm: PathBuf,
    /// The files that it was made from.
    sources: Vec<PathBuf>,
    /// Files that it depends on as well, but that a build may itself write.
    locks: Vec<PathBuf>,
}

/// The `.wasm` file for a `use` path: the path itself, or what its folder builds. The compiler's
/// messages go to standard error.
pub fn build(path: &Path) -> anyhow::Result<PathBuf> {
    let status = path.metadata()?;
    if !status.is_dir() {
        ensure!(status.is_file(), "it is neither a file nor a folder");
        return Ok(path.to_owned());
    }
    let dir = path.canonicalize()?;
    if let Some(wasm) = Record::fresh_output(&dir) {
        return Ok(wasm);
    }
    if !dir.join(rust::MANIFEST).is_file() {
        bail!("the folder has no `{}`, so there is no telling how to build it", rust::MANIFEST);
    }
    let started = SystemTime::now();
    let built = rust::build(&dir)?;
    Record::save(&dir, &built, started);
    Ok(built.wasm)
}

/// The time and size of each file that `path` depends on: itself, or what its last build read. With
/// no such build, all that its folder holds, but for what is hidden or built.
pub fn stamps(path: &Path) -> BTreeMap<PathBuf, Stamp> {
    let Some(dir) = path.canonicalize().ok().filter(|dir| dir.is_dir()) else {
        return BTreeMap::from([(path.to_owned(), stamp(path))]);
    };
    let mut files = Record::sources(&dir);
    let mut folders = if files.is_empty() { vec![dir] } else { Vec::new() };
    while let Some(folder) = folders.pop().filter(|_| files.len() < MAX_WATCHED_FILES) {
        let is_source = |entry: &std::fs::DirEntry| {
            !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.file_name() != "target"
        };
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten().filter(is_source) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) { &mut folders } else { &mut files }
                .push(entry.path());
        }
    }
    files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
}
