//! From an assignment to a plan and its code, as this worker's host reads the spec.

use std::sync::Arc;

use gale_engine::{Code, Placement, Seat, Trial, locked};
use gale_spec::{Component, ComponentId, Plan};

use super::Worker;
use crate::catalog::Catalog;
use crate::definition::{Definition, Shape, load_component};
use crate::records::{Assignment, Layout};
use crate::setback::Setback;

/// It serves for one run.
#[derive(Clone)]
pub(super) struct Prepared {
    pub assignment: Assignment,
    pub shape: Arc<Shape>,
    pub plan: Arc<Plan>,
    pub code: Vec<Code>,
    pub placement: Placement,
}

impl Prepared {
    pub fn ids(&self, names: &[String]) -> Vec<ComponentId> {
        let named = self.plan.components.iter().enumerate().filter(|(_, component)| names.contains(&component.name));
        named.map(|(id, _)| ComponentId(id)).collect()
    }

    pub fn trial(&self) -> Trial {
        let version = &self.assignment.version;
        Trial { components: self.ids(&version.tried), probation: version.probation }
    }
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
        // Another might let go of the components that this one has just added.
        let _turn = self.loading.lock().await;
        let definition = Definition::load(&self.means.depot, &assignment.version.definition).await?;
        for digest in definition.shape.digests().map(str::to_owned).collect::<Vec<_>>() {
            let wanted = digest.clone();
            if !self.with_catalog(move |catalog| catalog.loader.has(&wanted)).await? {
                let wasm = load_component(&self.means.depot, &digest).await?;
                self.with_catalog(move |catalog| catalog.loader.add(&wasm)).await?;
            }
        }
        let (topology, secrets) = (self.means.topology.clone(), locked(&self.secrets).clone());
        let check = move |catalog: &mut Catalog| {
            let layout = &assignment.layout;
            let is_local = |name: &str| seats(layout, name).any(|seat| seat.worker == worker && !seat.is_vacant);
            let mut spec = definition.spec(&topology, &is_local)?;
            layout.places.iter().for_each(|(name, places)| spec.resize(name, places.workers.len(), places.tasks));
            let (mut plan, code) = catalog.check_defined(&spec, &definition.shape)?;
            catalog.loader.keep_only(&definition.shape.digests().collect::<Vec<_>>());
            plan.secrets.include(&secrets);
            let seats = plan.components.iter().map(|component| seats(layout, &component.name).collect()).collect();
            let placement = Placement { worker, workers: layout.workers.len(), seats };
            Ok::<_, Setback>(Prepared {
                assignment,
                shape: Arc::new(definition.shape),
                plan: Arc::new(plan),
                code,
                placement,
            })
        };
        let prepared: Prepared = self.with_catalog(check).await??;
        *locked(&self.secrets) = prepared.plan.secrets.clone();
        Ok(prepared)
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
