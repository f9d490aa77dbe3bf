//! `gale run`: a worker that is its own cluster. A locked folder is its store, and it does for
//! itself what nimbus would.

mod outputs;
mod records;
pub(crate) mod socket;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gale_engine::{Console, DroppedState};
use gale_spec::Source;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::catalog::{Catalog, Checked};
use crate::control::{self, Steering};
use crate::definition::Definition;
use crate::records::{Change, Deed, Ending, Goal, How};
use crate::setback::Setback;
use crate::status::{Progress, View};
use crate::worker::{Means, Worker};
use records::{LOCAL, Records};
pub(crate) use records::{last_wanted, purge, versions};
use socket::Listener;

/// How a run in this process begins.
pub struct Launch<'a> {
    /// The spec.
    pub source: Source,
    /// What it came to.
    pub checked: Checked,
    /// Has its components.
    pub catalog: Catalog,
    /// The folder for the state.
    pub dir: &'a Path,
    /// Start anew even if the last run did not finish.
    pub is_fresh: bool,
    /// Saved state that may be lost.
    pub dropped: Vec<DroppedState>,
    /// Where the log and printed results go.
    pub console: Arc<dyn Console>,
}

/// A topology in this process.
pub struct LocalRun {
    records: Arc<Records>,
    worker: Arc<Worker>,
    tasks: JoinSet<()>,
    /// What the user should know of how it began.
    pub notes: Vec<String>,
    /// What it went on from.
    pub at_start: Progress,
}

impl LocalRun {
    /// Returns once its tasks are open.
    pub async fn start(launch: Launch<'_>) -> Result<Self, Setback> {
        let Launch { source, checked, catalog, dir, is_fresh, dropped, console } = launch;
        let (Checked { plan, wasm, shape }, folder) = (checked, std::env::current_dir().unwrap_or_default());
        let change = Change { deed: Deed::Run, is_fresh, dropped, ..Change::default() };
        let (records, undone) =
            Records::open(dir, &plan.name, &Definition { source, folder, shape }, &wasm, change).await?;
        let (topology, depot, mut watching) = (plan.name, records.depot.clone(), records.views.subscribe());
        let (id, home, executors) = (LOCAL.to_owned(), records.clone(), Handle::current());
        let means = Means { id, topology, home, views: watching.clone(), depot, network: None, console, executors };
        let (worker, mut tasks, mut notes) =
            (Worker::new(means, catalog), JoinSet::new(), Vec::from_iter(undone.clone()));
        match Listener::bind(dir) {
            Ok(listener) => _ = tasks.spawn(records.clone().serve(listener, worker.clone())),
            Err(error) => {
                notes.push(format!("no command can reach it, since `{}` cannot hold a socket: {error}", dir.display()))
            }
        }
        let leading = worker.clone();
        tasks.spawn(async { match leading.lead().await {} });

        let is_settled = |view: &Arc<View>| view.wanted.as_ref().is_some_and(|wanted| wanted.fallback.is_none());
        let refusal = watching.wait_for(is_settled).await.ok().and_then(|view| view.wanted.as_ref()?.refusal.clone());
        let open = worker.opened.borrow().clone();
        match (open, refusal) {
            (Some(open), _) => {
                notes.extend(open.notes);
                Ok(Self { records, worker, tasks, notes, at_start: (*open.at_start).clone() })
            }
            (None, Some((_, Setback::Spec(mut problems)))) => {
                problems
                    .iter_mut()
                    .for_each(|problem| problem.message.extend(undone.iter().map(|note| format!(" ({note})"))));
                Err(Setback::Spec(problems))
            }
            (None, Some((_, setback))) => Err(setback),
            (None, None) => Err(Setback::Failed("it was killed before it had started".to_owned())),
        }
    }

    /// How far it has got.
    pub fn progress(&self) -> Progress {
        self.worker.report().progress.unwrap_or_default()
    }

    /// Whether its spouts are paused.
    pub fn is_paused(&self) -> bool {
        self.records.views.borrow().wanted.as_ref().is_some_and(|wanted| wanted.now.goal == Goal::Inactive)
    }

    /// The spouts emit no more, and it ends once all that they emitted is committed.
    pub fn stop(&self) {
        let _ = self.records.steer(Steering::Kill { patience: Duration::MAX, purges: false });
    }

    /// Waits for its end. It is safe to cancel.
    pub async fn ending(&self) -> Ending {
        let mut views = self.records.views.subscribe();
        loop {
            let mut wanted = views.borrow_and_update().wanted.clone().expect("it is wanted from the start");
            wanted.finish_stopping(control::now(), true);
            if !wanted.is_to_run() {
                return wanted.now.ending.unwrap_or_else(|| Ending { how: How::Stopped, progress: self.progress() });
            }
            let is_stopping = matches!(wanted.now.goal, Goal::Stopping { .. });
            tokio::select! {
                _ = views.changed() => {}
                () = tokio::time::sleep(Duration::from_millis(20)), if is_stopping => {}
            }
        }
    }

    /// Ends whatever still runs, and deletes the state if a command has asked for that.
    pub async fn close(mut self) -> Result<(), Setback> {
        let goal = self.records.views.borrow().wanted.as_ref().map(|wanted| wanted.now.goal);
        if matches!(goal, Some(Goal::Stopping { purges: true, .. })) {
            self.worker.cancel().await;
            purge(&self.records.store, &self.records.depot).await?;
        }
        self.records.farewell().await;
        self.tasks.shutdown().await;
        Ok(())
    }
}
