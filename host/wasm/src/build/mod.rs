//! From a folder of source to a `.wasm` file, built only when the source has changed.

mod record;
mod rust;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{bail, ensure};

use record::Record;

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
