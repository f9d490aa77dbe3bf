//! The files that a spout knows of, by the names of their splits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gale_spec::SpecPath;

use super::position::lineage;
use crate::memory::Lineage;
use crate::read::{Bookmark, cannot_read};

/// A file's device and inode.
pub(super) type Identity = (u64, u64);

pub(super) fn identity(status: &Metadata) -> Identity {
    (status.dev(), status.ino())
}

#[derive(Clone)]
pub(super) struct Input {
    pub path: PathBuf,
    /// What messages call it.
    pub name: String,
    /// Where its reading starts.
    pub bookmark: Bookmark,
    pub followed: Option<Followed>,
}

/// Opens the file that had `path` when it was closed half read, whatever it is called in its folder by now.
pub(super) fn reopen(path: &Path, known: Lineage) -> io::Result<File> {
    let open = |path: &Path| {
        File::open(path).ok().filter(|file| file.metadata().is_ok_and(|status| lineage(&status) == known))
    };
    let renamed = || {
        let entries = std::fs::read_dir(Path::new(".").join(path.parent()?)).ok()?.flatten();
        entries.filter(|entry| entry.ino() == known.0).find_map(|entry| open(&entry.path()))
    };
    let found = Some(path).filter(|path| path.is_file()).and_then(open).or_else(renamed);
    found.ok_or_else(|| io::Error::other("it was deleted, or moved to another folder, before all of it was read"))
}

#[derive(Clone)]
pub(super) struct Followed {
    /// While it is open, it can be read under any name or none, and no other file gets its inode.
    pub file: Arc<File>,
    pub identity: Identity,
    /// Whether the spec's `path` still leads to it.
    pub is_matched: Arc<AtomicBool>,
}

impl Followed {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { identity: identity(&file.metadata()?), file: Arc::new(file), is_matched: Arc::new(true.into()) })
    }
}

#[derive(Default)]
pub(super) struct Inputs(pub BTreeMap<String, Input>);

impl Inputs {
    /// Adds each of `files` that is not there yet, to be read once from its start.
    pub fn add_fixed(&mut self, files: &[PathBuf], path: &SpecPath) {
        let known: HashSet<PathBuf> = self.0.values().map(|input| input.path.clone()).collect();
        files.iter().filter(|file| !known.contains(*file)).for_each(|file| self.add(file, path, None));
    }

    /// Follows each of `files` that is new, and notes which of the old ones are among them.
    pub fn follow(&mut self, files: &[PathBuf], path: &SpecPath) -> Result<(), String> {
        let mut is_matched: HashMap<Identity, bool> =
            self.0.values().filter_map(|input| Some((input.followed.as_ref()?.identity, false))).collect();
        for file in files {
            let Some(status) = file.metadata().ok().filter(Metadata::is_file) else { continue };
            if let Some(is_matched) = is_matched.get_mut(&identity(&status)) {
                *is_matched = true;
                continue;
            }
            match File::open(file).and_then(Followed::new) {
                // The name may have passed to another file since it was looked at.
                Ok(followed) if is_matched.insert(followed.identity, true).is_none() => {
                    self.add(file, path, Some(followed))
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(cannot_read(&path.show(file), error));
                }
                _ => {}
            }
        }
        for followed in self.0.values().filter_map(|input| input.followed.as_ref()) {
            followed.is_matched.store(is_matched[&followed.identity], Relaxed);
        }
        Ok(())
    }

    /// A split is named for its file, so that they sort alike. A name may pass from file to file,
    /// and then each gets a mark of its own.
    fn add(&mut self, file: &Path, path: &SpecPath, followed: Option<Followed>) {
        let name = path.show(file);
        let split = if followed.is_some() || self.0.contains_key(&name) { marked(&name) } else { name.clone() };
        self.0.insert(split, Input { path: file.to_owned(), name, bookmark: Bookmark::default(), followed });
    }
}

/// A name for a split that no other has had.
pub(super) fn marked(name: &str) -> String {
    format!("{name} {:016x}", fastrand::u64(..))
}
