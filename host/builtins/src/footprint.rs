//! The files that a built-in uses, so that a cluster can tell whether its hosts mean the same ones.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gale_spec::{Request, Role, Span, SpecPath, Uses};
use xxhash_rust::xxh3::Xxh3;

use crate::file_spout::find;
use crate::read::{CHUNK_BYTES, HEAD_BYTES};

/// How a built-in uses a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// It reads the files that match, to their ends.
    Reads,
    /// It reads them as they come and grow.
    Follows,
    /// It writes to the folder.
    Writes,
}

/// A path that a built-in uses.
pub struct Footprint {
    /// How.
    pub usage: Usage,
    /// The path.
    pub path: SpecPath,
    /// The setting that gives it.
    pub key: &'static str,
    /// Where the spec has that.
    pub span: Span,
}

impl Footprint {
    /// That of a component, if it has one.
    pub fn of(request: &Request<'_>) -> Option<Self> {
        let follows = || request.with.get("follow")?.decode(&mut Default::default());
        let (usage, key) = match (request.uses, request.role) {
            (Uses::BuiltIn(name), Role::Spout) if name == "file" => {
                (if follows() == Some(true) { Usage::Follows } else { Usage::Reads }, "path")
            }
            (Uses::BuiltIn(name), Role::Bolt) if name == "file" => (Usage::Writes, "dir"),
            _ => return None,
        };
        Some(Self { usage, path: request.path(key)?, key, span: request.with.span_of(key) })
    }

    /// The nearest folder that exists and holds what is used.
    pub fn folder(&self) -> PathBuf {
        let first = (self.usage != Usage::Writes).then(|| find::find(&self.path).ok()?.first()?.canonicalize().ok());
        let path = first.flatten().unwrap_or_else(|| self.path.resolved());
        path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/")).to_owned()
    }

    /// A hash of the files' names, and of their identities or, if `is_thorough`, of all that they hold.
    pub fn fingerprint(&self, is_thorough: bool) -> Result<u64, String> {
        let mut hash = Xxh3::new();
        match self.usage {
            Usage::Reads => {
                for file in find::find_some(&self.path)? {
                    let hashed = hash_file(&file, is_thorough, &mut hash);
                    hashed.map_err(|cause| crate::read::cannot_read(&self.path.show(&file), cause))?;
                }
            }
            Usage::Follows | Usage::Writes => {
                hash.update(&self.folder().metadata().map_or(0, |folder| folder.ino()).to_le_bytes());
            }
        }
        Ok(hash.digest())
    }
}

fn hash_file(path: &Path, is_thorough: bool, hash: &mut Xxh3) -> io::Result<()> {
    let status = path.metadata()?;
    if !status.is_file() {
        return Err(io::Error::other("a cluster reads only regular files"));
    }
    hash.update(path.as_os_str().as_encoded_bytes());
    let (mut content, mut chunk) = (File::open(path)?.take(u64::MAX), vec![0; CHUNK_BYTES]);
    hash.update(&status.len().to_le_bytes());
    if !is_thorough {
        hash.update(
            [status.ino().cast_signed(), status.mtime(), status.mtime_nsec()].map(i64::to_le_bytes).as_flattened(),
        );
        content.set_limit(HEAD_BYTES as u64);
    }
    while let read @ 1.. = content.read(&mut chunk)? {
        hash.update(&chunk[..read]);
    }
    Ok(())
}
