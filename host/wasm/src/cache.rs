//! The user's cache of compiled components and build records. Losing it costs only time.

use std::fs::DirBuilder;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::Wasm;

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The path for an entry. It holds machine code, so there is none unless only the user can write it.
pub(crate) fn entry(name: &str) -> Option<PathBuf> {
    let dir = dirs::cache_dir()?.join("gale");
    DirBuilder::new().recursive(true).mode(0o700).create(&dir).ok()?;
    let status = dir.metadata().ok()?;
    (status.uid() == rustix::process::geteuid().as_raw() && status.mode() & 0o022 == 0).then(|| dir.join(name))
}

/// Writes an entry whole or not at all, since other processes may be reading it.
pub(crate) fn save(path: &Path, bytes: &[u8]) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_data()).ok()?;
    file.persist(path).ok().map(drop)
}

fn compiled_entry(engine: &Engine, digest: &str) -> Option<PathBuf> {
    let mut compatibility = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compatibility);
    digest.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(())?;
    entry(&format!("{digest}-{:016x}.cwasm", compatibility.finish()))
}

/// The component with this digest, if this engine has compiled it before.
pub(crate) fn compiled(engine: &Engine, digest: &str) -> Option<Component> {
    // SAFETY: only the user can write to the cache, and an entry is never changed in place.
    unsafe { Component::deserialize_file(engine, compiled_entry(engine, digest)?) }.ok()
}

pub(crate) fn compile(engine: &Engine, wasm: &Wasm) -> wasmtime::Result<Component> {
    let component = Component::new(engine, wasm.bytes())?;
    if let Some(path) = compiled_entry(engine, wasm.digest()) {
        save(&path, &component.serialize()?);
    }
    Ok(component)
}
