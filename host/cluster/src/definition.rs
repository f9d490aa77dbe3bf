//! A version of a topology as the store has it. It never changes, and is known by its digest.

use std::collections::BTreeMap;

use gale_spec::{Hosts, Plan, Role, Source, Span, Spec};
use gale_wasm::Wasm;
use serde::{Deserialize, Serialize};

use crate::depot::Depot;
use crate::records::{decode, encode};
use crate::setback::Setback;

/// So that an assignment fits in a znode.
const MAX_EXECUTORS: usize = 50_000;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Definition {
    /// It has `${env:NAME}` as it was written, and so no secret.
    pub source: Source,
    pub shape: Shape,
}

/// What it takes to place a topology, with no need to load its components.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Shape {
    pub workers: usize,
    /// In the order of the plan.
    pub components: Vec<Outline>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Outline {
    pub name: String,
    pub span: Option<Span>,
    pub role: Role,
    /// `None` for a built-in.
    pub digest: Option<String>,
    pub executors: usize,
    pub tasks: usize,
    pub hosts: Hosts,
    /// Its executors must be in one worker.
    pub stays_together: bool,
    pub can_rescale: bool,
    /// The components that it reads.
    pub inputs: Vec<usize>,
}

impl Shape {
    pub fn of(plan: &Plan, wasm: &BTreeMap<String, Wasm>) -> Self {
        let outline = |component: &gale_spec::Component| Outline {
            name: component.name.clone(),
            span: Some(component.span),
            role: component.role,
            digest: wasm.get(&component.name).map(|wasm| wasm.digest().to_owned()),
            executors: component.executors,
            tasks: component.tasks,
            hosts: component.hosts.clone(),
            stays_together: component.description.shares_memory || component.rate.is_some(),
            can_rescale: component.description.can_rescale(),
            inputs: component.inputs.iter().map(|input| input.from.0).collect(),
        };
        Self { workers: plan.workers, components: plan.components.iter().map(outline).collect() }
    }

    pub fn component(&self, name: &str) -> Option<&Outline> {
        self.components.iter().find(|component| component.name == name)
    }

    pub fn check_size(&self) -> Result<(), Setback> {
        if self.components.iter().map(|component| component.executors).sum::<usize>() > MAX_EXECUTORS {
            return Err(Setback::Command(format!("the topology is past the limit of {MAX_EXECUTORS} executors")));
        }
        Ok(())
    }
}

impl Definition {
    /// Returns its digest.
    pub async fn save(&self, depot: &Depot) -> Result<String, Setback> {
        let bytes = encode(self);
        let digest = gale_wasm::digest(&bytes);
        depot.put(&definition_name(&digest), bytes).await.map(|()| digest)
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
    format!("definitions/{digest}.json")
}

pub(crate) fn component_name(digest: &str) -> String {
    format!("components/{digest}.wasm")
}

pub(crate) async fn load_component(depot: &Depot, digest: &str) -> Result<Wasm, Setback> {
    let wasm = Wasm::new(depot.get(&component_name(digest)).await?);
    if wasm.digest() != digest {
        // So that the next submit finds it missing.
        depot.delete(&component_name(digest)).await;
        return Err(depot.damaged(&component_name(digest), "does not match its digest"));
    }
    Ok(wasm)
}
