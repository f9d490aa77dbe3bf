//! `gale run`: a worker that is its own cluster. A locked folder is its store, and it keeps its
//! records in memory.

pub(crate) mod socket;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use gale_engine::{Channel, Console, DroppedState, Store};
use gale_spec::Source;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::catalog::{Catalog, Checked};
use crate::control::{self, CONTROLLER, Command, Steering, Verb};
use crate::definition::{Definition, Outline, Shape};
use crate::depot::Depot;
use crate::records::{
    Assignment, Change, Ending, Generation, Goal, How, Layout, Outcome, Places, Presence, Slot, Wanted,
};
use crate::rpc;
use crate::setback::Setback;
use crate::status::{Progress, Sight, View};
use crate::worker::{Home, Means, Worker};
use socket::Listener;

/// The id of its one worker, and what stands for a supervisor.
const LOCAL: &str = "local";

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

/// The records, and all that nimbus would do with them.
struct Records {
    topology: String,
    views: watch::Sender<Arc<View>>,
    store: Arc<Store>,
    generations: AtomicU64,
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
        let (topology, store, depot) = (checked.plan.name.clone(), Arc::new(Store::lock(dir)?), Depot::in_memory());
        let definition = Definition { source, shape: Shape::of(&checked.plan, &checked.wasm) };
        let wanted = Wanted::submit(None, definition.save(&depot).await?, Change { is_fresh, dropped })?;
        let presence = Presence::of_this_process(([0, 0, 0, 0], 0).into(), 1);
        let view = View {
            assignment: Some(alone(&wanted, &definition.shape)),
            wanted: Some(wanted),
            workers: BTreeMap::from([(LOCAL.to_owned(), presence)]),
        };
        let (views, mut watching) = watch::channel(Arc::new(view));
        let records = Arc::new(Records { topology: topology.clone(), views, store, generations: AtomicU64::new(0) });
        let (id, home, executors) = (LOCAL.to_owned(), records.clone(), Handle::current());
        let means = Means { id, topology, home, views: watching.clone(), depot, network: None, console, executors };
        let (worker, mut tasks, mut notes) = (Worker::new(means, catalog), JoinSet::new(), Vec::new());
        match Listener::bind(dir) {
            Ok(listener) => _ = tasks.spawn(serve(listener, records.clone(), worker.clone())),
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
            self.records.store.purge().await?;
        }
        self.tasks.shutdown().await;
        Ok(())
    }
}

fn alone(wanted: &Wanted, shape: &Shape) -> Assignment {
    let places = |Outline { name, digest, executors, tasks, .. }: &Outline| {
        (
            name.clone(),
            Places { digest: digest.clone(), tasks: *tasks, workers: vec![0; *executors], hosts: Vec::new() },
        )
    };
    let workers = vec![Slot { id: LOCAL.to_owned(), supervisor: LOCAL.to_owned() }];
    let layout = Layout { workers, places: shape.components.iter().map(places).collect() };
    Assignment { revision: wanted.last_number, version: wanted.now.version.clone(), layout, notes: Vec::new() }
}

impl Records {
    fn update<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        let mut result = None;
        self.views.send_modify(|view| result = Some(change(Arc::make_mut(view))));
        result.expect("the change was made")
    }

    fn steer(&self, steering: Steering) -> Result<(), Setback> {
        self.update(|view| steering.apply(&self.topology, view.wanted.clone()).map(|wanted| view.wanted = Some(wanted)))
    }
}

#[async_trait]
impl Home for Records {
    async fn begin(&self, _: &Assignment) -> Result<Generation, Setback> {
        Ok(Generation { number: self.generations.fetch_add(1, Relaxed) + 1, ..Generation::default() })
    }

    fn store(&self, _: &Generation) -> Arc<Store> {
        self.store.clone()
    }

    async fn report(&self, outcome: Outcome) {
        self.update(|view| view.wanted.as_mut().map(|wanted| wanted.settle(outcome)));
    }
}

async fn serve(listener: Listener, records: Arc<Records>, worker: Arc<Worker>) {
    loop {
        tokio::spawn(answer(listener.accept().await, records.clone(), worker.clone()));
    }
}

async fn answer(mut channel: Channel, records: Arc<Records>, worker: Arc<Worker>) {
    let Some(Command { topology, verb }) = rpc::accept(&mut channel, CONTROLLER).await else { return };
    match verb {
        // With no name, it is asked which topology it has.
        Verb::Look if topology.is_empty() => rpc::reply(&mut channel, Ok(&records.topology)).await,
        _ if topology != records.topology => rpc::reply(&mut channel, Err::<(), _>(control::unknown(&topology))).await,
        Verb::Look => {
            let view = (**records.views.borrow()).clone();
            rpc::reply(&mut channel, Ok(Sight { view, lead: worker.report(), epoch: 0 })).await;
        }
        Verb::Steer(steering) => rpc::reply(&mut channel, records.steer(steering)).await,
        Verb::Lacks(_) | Verb::Put | Verb::Submit(..) => {
            rpc::reply(&mut channel, Err::<(), _>(Setback::Command("that is for a cluster".to_owned()))).await;
        }
    }
}
