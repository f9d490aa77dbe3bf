//! A component's bytes, known by their digest.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;

use crate::{build, cache};

/// The most that a `.wasm` file may hold.
pub const MAX_WASM_BYTES: usize = 512 << 20;

/// What a `.wasm` file holds.
#[derive(Clone)]
pub struct Wasm {
    digest: String,
    bytes: Arc<Vec<u8>>,
}

impl Wasm {
    /// It is not looked into until it is loaded.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: cache::digest(&bytes), bytes: Arc::new(bytes) }
    }

    /// Reads a `.wasm` file, or what a folder of source builds.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let path = build::build(path)?;
        ensure!(
            path.metadata()?.len() <= MAX_WASM_BYTES as u64,
            "it is past the limit of {} MiB",
            MAX_WASM_BYTES >> 20
        );
        Ok(Self::new(std::fs::read(path)?))
    }

    /// SHA-256, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
