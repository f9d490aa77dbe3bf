//! The records of a `gale run`, and its answers to commands. The state folder has its definitions,
//! its components and, for its history, what was last wanted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use gale_engine::{Channel, Store};
use gale_wasm::Wasm;
use serde_json::json;
use tokio::sync::{Mutex, watch};

use super::outputs::Outputs;
use super::socket::Listener;
use crate::control::{self, CONTROLLER, Command, Steering, Verb};
use crate::definition::{Definition, Outline, Shape, prune, save_component};
use crate::depot::Depot;
use crate::records::{
    Assignment, Change, Deed, Generation, Goal, Layout, Outcome, Places, Presence, Slot, Version, Wanted, decode,
    encode,
};
use crate::rpc;
use crate::setback::Setback;
use crate::status::{Sight, View};
use crate::worker::{Home, Worker};

/// The id of its one worker, and what stands for a supervisor.
pub(super) const LOCAL: &str = "local";
const WANTED: &str = "wanted.json";

pub(super) struct Records {
    topology: String,
    pub views: watch::Sender<Arc<View>>,
    pub store: Arc<Store>,
    pub depot: Depot,
    generations: AtomicU64,
    /// Held while what is wanted is written, and has what was written last.
    written: Mutex<Option<Wanted>>,
    outputs: Outputs,
}

/// The part of a state folder that is not checkpoints.
pub(crate) fn versions(dir: &Path) -> Result<Depot, Setback> {
    Depot::folder(dir.join("versions"))
}

/// What the last run in a state folder wanted. If that is damaged, only its history is lost.
pub(crate) async fn last_wanted(depot: &Depot) -> Option<Wanted> {
    decode(WANTED, &depot.get(WANTED).await.ok()?).ok()
}

pub(crate) async fn purge(store: &Store, depot: &Depot) -> Result<(), Setback> {
    store.purge().await?;
    depot.delete(WANTED).await;
    prune(depot, [].iter()).await
}

impl Records {
    /// Also says so if the spec undoes a change that was made to the last run.
    pub async fn open(
        dir: &Path,
        topology: &str,
        definition: &Definition,
        wasm: &BTreeMap<String, Wasm>,
        mut change: Change,
    ) -> Result<(Arc<Self>, Option<String>), Setback> {
        let (store, depot) = (Arc::new(Store::lock(dir)?), versions(dir)?);
        let outputs = Outputs::default();
        outputs.claim(&definition.shape)?;
        for wasm in wasm.values() {
            if !control::lacking(&depot, vec![wasm.digest().to_owned()]).await?.is_empty() {
                save_component(&depot, wasm).await?;
            }
        }
        let (digest, written) = (definition.save(&depot).await?, last_wanted(&depot).await);
        let (mut old, mut undone) = (written.clone(), None);
        if let Some(old) = &mut old {
            old.come_to_rest(store.pointer().await.map_or(0, |pointer| pointer.version));
            let before = Definition::load(&depot, &old.now.version.definition).await.ok();
            change.difference = definition.shape.difference(before.as_ref().map(|before| &before.shape));
            let was_changed = old.find(old.now.version.number).is_some_and(|entry| entry.deed != Deed::Run);
            undone = (was_changed && !change.difference.is_empty()).then(|| {
                format!("the spec is run as it is, which undoes live changes: {}", change.difference.join("; "))
            });
        }
        let wanted = match old {
            Some(old) if old.now.version.definition == digest && !change.is_fresh && change.dropped.is_empty() => {
                old.resumed()
            }
            old => Wanted::submit(old, digest, change)?,
        };
        let presence = Presence::of_this_process(([0, 0, 0, 0], 0).into(), 1);
        let (assignment, workers) =
            (Some(alone(&wanted.now.version, &definition.shape, None)), BTreeMap::from([(LOCAL.to_owned(), presence)]));
        control::prune_now_and_then(&depot, &wanted).await;
        let views = watch::Sender::new(Arc::new(View { assignment, wanted: Some(wanted), workers }));
        let (topology, generations, written) = (topology.to_owned(), AtomicU64::new(0), Mutex::new(written));
        Ok((Arc::new(Self { topology, views, store, depot, generations, written, outputs }), undone))
    }

    fn update<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        let mut result = None;
        self.views.send_modify(|view| result = Some(change(Arc::make_mut(view))));
        result.expect("the change was made")
    }

    pub fn steer(&self, steering: Steering) -> Result<(), Setback> {
        self.update(|view| steering.apply(&self.topology, view.wanted.clone()).map(|wanted| view.wanted = Some(wanted)))
    }

    /// Writes down its versions, if they have changed.
    async fn write(&self, wanted: &Wanted) -> Result<(), Setback> {
        let mut written = self.written.lock().await;
        if written.as_ref().is_none_or(|written| written.history != wanted.history) {
            self.depot.put(WANTED, encode(wanted)).await?;
            *written = Some(wanted.clone());
        }
        Ok(())
    }

    /// A command that waits for a change looks every so often, and is to hear what came of it.
    pub async fn farewell(&self) {
        if self.views.borrow().assignment.as_ref().is_some_and(|assignment| assignment.earlier.is_some()) {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }

    async fn submit(&self, definition: &Definition, change: &Change) -> Result<Option<u64>, Setback> {
        let running = self.views.borrow().wanted.as_ref().map(|wanted| wanted.now.version.definition.clone());
        let running = Definition::load(&self.depot, &running.unwrap_or_default()).await?;
        if let Some(Outline { name, .. }) = running.shape.components.iter().find(|component| component.cannot_replay) {
            return Err(Setback::Command(format!(
                "`{name}` reads a pipe, so the topology cannot be changed live; use `stdin` for that"
            )));
        }
        self.outputs.claim(&definition.shape)?;
        let digest = definition.save(&self.depot).await?;
        let submit = |view: &mut View| {
            let wanted = control::submit(view.wanted.clone(), &digest, change)?;
            let ran = wanted.fallback.as_ref().map_or(0, |old| old.version.number);
            let earlier = view.assignment.take().map(|now| now.for_version(ran));
            view.assignment = Some(alone(&wanted.now.version, &definition.shape, earlier));
            Ok(view.wanted.insert(wanted).clone())
        };
        match self.update(submit) {
            Err(setback) if setback == control::overtaken() => Ok(None),
            Err(setback) => Err(setback),
            Ok(wanted) => {
                self.write(&wanted).await?;
                control::prune_now_and_then(&self.depot, &wanted).await;
                Ok(Some(wanted.last_number))
            }
        }
    }

    pub async fn serve(self: Arc<Self>, listener: Listener, worker: Arc<Worker>) {
        loop {
            tokio::spawn(self.clone().answer(listener.accept().await, worker.clone()));
        }
    }

    async fn answer(self: Arc<Self>, mut channel: Channel, worker: Arc<Worker>) {
        let Some(Command { topology, verb }) = rpc::accept(&mut channel, CONTROLLER).await else { return };
        let answer = async {
            Ok(match verb {
                // With no name, it is asked which topology it has.
                Verb::Look if topology.is_empty() => json!(self.topology),
                _ if topology != self.topology => return Err(control::unknown(&topology)),
                Verb::Look => {
                    json!(Sight { view: (**self.views.borrow()).clone(), lead: worker.report(), ..Sight::default() })
                }
                Verb::Steer(steering) => json!(self.steer(steering)?),
                Verb::Lacks(digests) => json!(control::lacking(&self.depot, digests).await?),
                Verb::Put => json!(control::put(&self.depot, &mut channel).await?),
                Verb::Definition(digest) => json!(Definition::load(&self.depot, &digest).await?),
                Verb::Submit(definition, change) => json!(self.submit(&definition, &change).await?),
            })
        };
        let answer = answer.await;
        rpc::reply(&mut channel, answer).await;
    }
}

fn alone(version: &Version, shape: &Shape, earlier: Option<Assignment>) -> Assignment {
    let places = |Outline { name, digest, executors, tasks, .. }: &Outline| {
        (
            name.clone(),
            Places { digest: digest.clone(), tasks: *tasks, workers: vec![0; *executors], hosts: Vec::new() },
        )
    };
    let workers = vec![Slot { id: LOCAL.to_owned(), supervisor: LOCAL.to_owned() }];
    let layout = Layout { workers, places: shape.components.iter().map(places).collect() };
    let earlier = earlier.map(|earlier| (earlier.version, earlier.layout.places));
    Assignment {
        revision: version.number,
        version: version.clone(),
        layout,
        notes: Vec::new(),
        stuck_on: Vec::new(),
        earlier,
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
        let Some(mut settled) = self.views.borrow().wanted.clone() else { return };
        settled.settle(outcome.clone());
        // A run that could not start leaves no trace, since the state may be another topology's.
        if settled.now.goal != Goal::Killed {
            // If the disk is full, the commits say so.
            let _ = self.write(&settled).await;
        }
        self.update(|view| {
            let wanted = view.wanted.as_mut().expect("it is wanted from the start");
            wanted.settle(outcome);
            view.assignment =
                view.assignment.take().map(|assignment| assignment.for_version(wanted.now.version.number));
        });
    }
}
