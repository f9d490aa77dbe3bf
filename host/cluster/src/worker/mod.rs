//! A worker: a process's share of one topology. `gale run` has one, and a supervisor starts them.
//!
//! It runs one generation at a time. The lead begins each (`lead.rs`): every worker prepares the
//! assignment, any earlier run yields, the generation is raised, and all join it (`run.rs`).

mod lead;
mod prepare;
mod process;
mod run;
mod swap;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use gale_engine::locked;
use gale_engine::{Console, Estate, Store};
use gale_spec::{ComponentId, Secrets};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::catalog::Catalog;
use crate::depot::Depot;
use crate::network::{Line, Network};
use crate::records::{Assignment, Generation, Outcome};
use crate::setback::Setback;
use crate::status::{LeadReport, View};
use prepare::Prepared;
pub use process::{WorkerOptions, run};
pub(crate) use run::Open;
use run::{Run, Ticket};

/// Where a topology's commits and outcomes are recorded.
#[async_trait]
pub(crate) trait Home: Send + Sync {
    /// Raises the generation, so that no earlier run can commit. It fails unless `assignment` is the current one.
    async fn begin(&self, assignment: &Assignment) -> Result<Generation, Setback>;

    fn store(&self, generation: &Generation) -> Arc<Store>;

    /// It is ignored unless this worker leads.
    async fn report(&self, outcome: Outcome);

    /// What keeps commits from being made, if anything does.
    fn hindrance(&self) -> Option<String> {
        None
    }
}

/// What a worker is asked by its lead, by its peers and by commands.
#[derive(Deserialize, Serialize)]
pub(crate) enum Request {
    /// Load and check all that it needs, while any run goes on. The reply is a digest of the plan.
    Prepare(Assignment),
    /// Open the new tasks of the prepared version, for these components, beside those of this generation.
    Offer(u64, Vec<ComponentId>),
    /// End any run of an assignment up to this revision, with a commit if that can be had.
    Yield(u64),
    /// Take part in a run. The connection goes on as the link to the worker of this index.
    Join(Ticket, usize),
    Report,
}

pub(crate) fn title(id: &str) -> String {
    format!("worker {id}")
}

/// What a worker is given.
pub(crate) struct Means {
    pub id: String,
    pub topology: String,
    pub home: Arc<dyn Home>,
    pub views: watch::Receiver<Arc<View>>,
    /// The topology's own part of the store.
    pub depot: Depot,
    /// `None` under `gale run`.
    pub network: Option<Network>,
    pub console: Arc<dyn Console>,
    /// Where executors run.
    pub executors: Handle,
}

pub(crate) struct Worker {
    means: Means,
    catalog: Arc<Mutex<Catalog>>,
    loading: tokio::sync::Mutex<()>,
    prepared: Mutex<Option<Prepared>>,
    run: Mutex<Option<Arc<Run>>>,
    estate: Estate,
    /// Those of every version so far.
    secrets: Mutex<Secrets>,
    /// The latest run that opened.
    pub opened: watch::Sender<Option<Open>>,
    /// Why the latest attempt to run came to nothing.
    hindrance: Mutex<Option<String>>,
}

impl Worker {
    pub fn new(means: Means, catalog: Catalog) -> Arc<Self> {
        let catalog = Arc::new(Mutex::new(catalog));
        let (loading, prepared, run, estate, secrets, opened, hindrance) = Default::default();
        Arc::new(Self { means, catalog, loading, prepared, run, estate, secrets, opened, hindrance })
    }

    fn live_run(&self) -> Option<Arc<Run>> {
        locked(&self.run).clone().filter(|run| !run.is_over())
    }

    /// Ends its run at once, if it has one.
    pub async fn cancel(&self) {
        if let Some(run) = self.live_run() {
            run.cancel().await;
        }
    }

    pub fn report(&self) -> LeadReport {
        let running = self.live_run().and_then(|run| run.open());
        LeadReport {
            is_running: running.is_some(),
            workers: running
                .iter()
                .flat_map(|open| &open.assignment.layout.workers)
                .map(|slot| slot.id.clone())
                .collect(),
            is_quiet: running.is_some_and(|open| open.stats.is_quiet()),
            progress: self.opened.borrow().as_ref().map(Open::progress),
            hindrance: self.means.home.hindrance().or(locked(&self.hindrance).clone()),
        }
    }

    async fn answer(self: Arc<Self>, request: Request, line: Line) {
        match request {
            Request::Prepare(assignment) => line.reply(self.prepare(assignment).await).await,
            Request::Offer(generation, changed) => line.reply(self.offer(generation, changed).await.map(drop)).await,
            Request::Yield(revision) => {
                self.yield_run(revision).await;
                line.reply(Ok(())).await;
            }
            Request::Join(ticket, from) => self.admit(ticket, from, line).await,
            Request::Report => line.reply(Ok(self.report())).await,
        }
    }
}
