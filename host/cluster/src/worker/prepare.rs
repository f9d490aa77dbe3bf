//! From an assignment to a plan and its code, as this worker's host reads the spec.

use std::sync::Arc;

use gale_engine::{Code, Placement, Seat};
use gale_spec::{Component, Plan};

use super::{Worker, locked};
use crate::catalog::Catalog;
use crate::definition::{Definition, load_component};
use crate::records::{Assignment, Layout};
use crate::setback::Setback;

/// It serves for one run.
pub(super) struct Prepared {
    pub assignment: Assignment,
    pub plan: Arc<Plan>,
    pub code: Vec<Code>,
    pub placement: Placement,
}

impl Worker {
    /// Returns a digest of all that the workers must agree on.
    pub(super) async fn prepare(&self, assignment: Assignment) -> Result<String, Setback> {
        let prepared = self.load(assignment).await?;
        let facts = |c: &Component| format!("{:?}", (&c.name, &c.description, &c.streams, &c.inputs, c.is_committed));
        let digest = gale_wasm::digest(prepared.plan.components.iter().map(facts).collect::<String>().as_bytes());
        *locked(&self.prepared) = Some(prepared);
        Ok(digest)
    }

    pub(super) async fn take_prepared(&self, assignment: &Assignment) -> Result<Prepared, Setback> {
        let prepared = locked(&self.prepared).take_if(|prepared| prepared.assignment.runs_alike(assignment));
        match prepared {
            Some(prepared) => Ok(prepared),
            None => self.load(assignment.clone()).await,
        }
    }

    async fn load(&self, assignment: Assignment) -> Result<Prepared, Setback> {
        let worker = assignment.index_of(&self.means.id).ok_or_else(|| Setback::outside("it is not assigned"))?;
        let definition = Definition::load(&self.means.depot, &assignment.version.definition).await?;
        for digest in definition.shape.components.iter().filter_map(|component| component.digest.clone()) {
            let wanted = digest.clone();
            if !self.with_catalog(move |catalog| catalog.loader.has(&wanted)).await? {
                let wasm = load_component(&self.means.depot, &digest).await?;
                self.with_catalog(move |catalog| catalog.loader.add(&wasm)).await?;
            }
        }
        let topology = self.means.topology.clone();
        let check = move |catalog: &mut Catalog| {
            let layout = &assignment.layout;
            let is_local = |name: &str| seats(layout, name).any(|seat| seat.worker == worker && !seat.is_vacant);
            let mut spec = definition.spec(&topology, &is_local)?;
            layout.places.iter().for_each(|(name, places)| spec.resize(name, places.workers.len(), places.tasks));
            let (plan, code) = catalog.check_defined(&spec, &definition.shape)?;
            let seats = plan.components.iter().map(|component| seats(layout, &component.name).collect()).collect();
            let placement = Placement { worker, workers: layout.workers.len(), seats };
            Ok(Prepared { assignment, plan: Arc::new(plan), code, placement })
        };
        self.with_catalog(check).await?
    }

    async fn with_catalog<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Catalog) -> T + Send + 'static,
    ) -> Result<T, Setback> {
        let catalog = self.catalog.clone();
        Ok(tokio::task::spawn_blocking(move || work(&mut locked(&catalog))).await?)
    }
}

fn seats<'a>(layout: &'a Layout, component: &str) -> impl Iterator<Item = Seat> + use<'a> {
    layout.places.get(component).into_iter().flat_map(|places| {
        places.workers.iter().enumerate().map(|(executor, worker)| {
            let host = places.hosts.get(executor).cloned();
            let is_vacant = host.as_ref().is_some_and(|host| *host != layout.workers[*worker].supervisor);
            Seat { worker: *worker, host, is_vacant }
        })
    })
}
