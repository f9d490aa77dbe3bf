//! A version of a topology as the store has it. It never changes, and is known by its digest.

mod difference;
mod shape;

use std::collections::HashSet;
use std::path::PathBuf;

use gale_spec::{Source, Spec};
use gale_wasm::Wasm;
use serde::{Deserialize, Serialize};

use crate::depot::Depot;
use crate::records::{decode, encode};
use crate::setback::Setback;
pub(crate) use shape::{Outline, Shape};

const DEFINITIONS: &str = "definitions";
const COMPONENTS: &str = "components";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Definition {
    /// It has `${env:NAME}` as it was written, and so no secret.
    pub source: Source,
    /// The folder that the command was given in, which a `gale run` leaves out of its `source`.
    pub folder: PathBuf,
    pub shape: Shape,
}

impl Definition {
    /// Returns its digest.
    pub async fn save(&self, depot: &Depot) -> Result<String, Setback> {
        let bytes = encode(self);
        let digest = gale_wasm::digest(&bytes);
        if Self::load(depot, &digest).await.is_err() {
            depot.put(&definition_name(&digest), bytes).await?;
        }
        Ok(digest)
    }

    pub async fn load(depot: &Depot, digest: &str) -> Result<Self, Setback> {
        let name = definition_name(digest);
        let bytes = depot.get(&name).await?;
        if gale_wasm::digest(&bytes) != digest {
            return Err(depot.damaged(&name, "does not match its digest"));
        }
        decode(&name, &bytes)
    }

    /// The spec as a host reads it, on which the components that `is_local` run.
    pub fn spec(&self, name: &str, is_local: &dyn Fn(&str) -> bool) -> Result<Spec, Setback> {
        let mut spec = Spec::of(&self.source, is_local)?;
        spec.rename(name);
        Ok(spec)
    }
}

fn definition_name(digest: &str) -> String {
    format!("{DEFINITIONS}/{digest}.json")
}

fn component_name(digest: &str) -> String {
    format!("{COMPONENTS}/{digest}.wasm")
}

pub(crate) async fn load_component(depot: &Depot, digest: &str) -> Result<Wasm, Setback> {
    let wasm = Wasm::new(depot.get(&component_name(digest)).await?);
    if wasm.digest() != digest {
        return Err(depot.damaged(&component_name(digest), "does not match its digest"));
    }
    Ok(wasm)
}

pub(crate) async fn save_component(depot: &Depot, wasm: &Wasm) -> Result<(), Setback> {
    depot.put(&component_name(wasm.digest()), wasm.bytes().to_vec()).await
}

/// Deletes every definition but these, and every component that none of them has. What is left by a failure is only waste.
pub(crate) async fn prune(depot: &Depot, kept: impl Iterator<Item = &String>) -> Result<(), Setback> {
    let mut needed = HashSet::new();
    for digest in kept.collect::<HashSet<_>>() {
        needed.insert(definition_name(digest));
        needed.extend(Definition::load(depot, digest).await?.shape.digests().map(component_name));
    }
    for folder in [DEFINITIONS, COMPONENTS] {
        // The folder of a `gale run` may hold the user's own files too.
        let is_own = |name: &&String| name[folder.len() + 1..].bytes().take_while(u8::is_ascii_hexdigit).count() == 64;
        for name in depot.list(folder).await?.iter().filter(is_own).filter(|name| !needed.contains(*name)) {
            depot.delete(name).await;
        }
    }
    Ok(())
}
