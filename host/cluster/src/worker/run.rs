//! One generation of a topology on one worker: its links, its part of the engine, and its end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use gale_engine::{Console, Controls, Lease, Level, Options, Outcome, Peer, Stats, TaskContext, Topology, locked};
use gale_spec::Plan;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Prepared, Request, Worker, title};
use crate::definition::Shape;
use crate::network::{self, Line, SILENCE};
use crate::records::{Assignment, Deed, Generation, Goal, Presence};
use crate::rpc;
use crate::setback::Setback;
use crate::status::{Progress, View};

/// How long a run has to commit before it makes way for the next. Then it is cancelled, and the
/// next goes on from the last commit.
pub(super) const YIELDING: Duration = Duration::from_secs(3);
const LINKING: Duration = Duration::from_secs(10);
const LEASE_RENEWAL: Duration = Duration::from_millis(250);

/// All that a worker needs to take part in a run.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Ticket {
    pub generation: Generation,
    pub assignment: Assignment,
    /// The process of each of its workers.
    pub members: Vec<Presence>,
}

impl Ticket {
    fn id(&self, worker: usize) -> &str {
        &self.assignment.layout.workers[worker].id
    }

    /// What a message calls one of its workers.
    fn name(&self, worker: usize) -> String {
        format!("the worker on `{}`", self.assignment.layout.workers[worker].supervisor)
    }

    fn finds(&self, view: &View, is_found: impl Fn(&Presence, Option<&Presence>) -> bool) -> Option<usize> {
        (0..self.members.len()).find(|worker| is_found(&self.members[*worker], view.workers.get(self.id(*worker))))
    }
}

/// A run whose tasks are open.
#[derive(Clone)]
pub(crate) struct Open {
    pub plan: Arc<Plan>,
    pub stats: Stats,
    pub controls: Controls,
    /// What the user should know of how it was opened.
    pub notes: Vec<String>,
    /// Before any tuple flowed.
    pub at_start: Arc<Progress>,
    /// What it runs now, which after a swap is not what its ticket says.
    pub assignment: Arc<Assignment>,
    pub shape: Arc<Shape>,
}

impl Open {
    pub fn progress(&self) -> Progress {
        Progress::take(&self.plan, &self.stats, &self.assignment)
    }
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub open: Option<Open>,
    pub end: Option<Result<Outcome, Setback>>,
}

pub(super) struct Run {
    pub ticket: Ticket,
    state: watch::Sender<State>,
    /// Links from the workers that come before this one.
    arrivals: mpsc::UnboundedSender<Peer>,
    cancelled: Notify,
}

impl Run {
    pub fn open(&self) -> Option<Open> {
        self.state.borrow().open.clone()
    }

    /// Whether it is a run of this assignment, by now.
    pub fn runs(&self, assignment: &Assignment) -> bool {
        self.open().map_or_else(
            || self.ticket.assignment.runs_alike(assignment),
            |open| open.assignment.runs_alike(assignment),
        )
    }

    pub fn is_over(&self) -> bool {
        self.state.borrow().end.is_some()
    }

    pub async fn until(&self, is_so: impl Fn(&State) -> bool) -> State {
        self.state.subscribe().wait_for(is_so).await.expect("the run holds the sender").clone()
    }

    pub async fn end(&self) -> Result<Outcome, Setback> {
        self.until(|state| state.end.is_some()).await.end.expect("that was awaited")
    }

    pub async fn cancel(&self) {
        self.cancelled.notify_one();
        let _ = self.end().await;
    }
}

impl Worker {
    /// The run of this ticket, which is begun if it is new.
    pub(super) fn join(self: &Arc<Self>, ticket: Ticket) -> Result<Arc<Run>, Setback> {
        let mut current = locked(&self.run);
        match current.as_ref().filter(|run| run.ticket.generation.number >= ticket.generation.number) {
            Some(run) if run.ticket.generation.number == ticket.generation.number => return Ok(run.clone()),
            Some(_) => return Err(Setback::outside("a later generation has begun")),
            None => {}
        }
        let (arrivals, arriving) = mpsc::unbounded_channel();
        let run = Arc::new(Run { ticket, state: watch::Sender::default(), arrivals, cancelled: Notify::new() });
        let (worker, own, earlier) = (self.clone(), run.clone(), current.replace(run.clone()));
        tokio::spawn(async move {
            if let Some(earlier) = earlier {
                earlier.cancel().await;
            }
            let mut engine = JoinSet::new();
            let lease = worker.means.network.as_ref().map_or_else(Lease::default, |_| Lease::new(SILENCE));
            let end = tokio::select! {
                biased;
                () = own.cancelled.notified() => Err(Setback::outside("its run was cancelled")),
                setback = worker.guard(&own.ticket, &lease) => Err(setback),
                end = worker.drive(&own, arriving, lease.clone(), &mut engine) => end,
            };
            engine.shutdown().await;
            own.state.send_modify(|state| state.end = Some(end));
        });
        Ok(run)
    }

    pub(super) fn set_open(&self, run: &Run, open: Open) {
        self.opened.send_replace(Some(open.clone()));
        run.state.send_modify(|state| state.open = Some(open));
    }

    pub(super) fn console(&self, plan: &Arc<Plan>) -> Arc<dyn Console> {
        Arc::new(Discreet(self.means.console.clone(), plan.clone()))
    }

    /// Ends once the run is known to be lost, which a silent link would take longer to show.
    async fn guard(&self, ticket: &Ticket, lease: &Lease) -> Setback {
        let mut views = self.means.views.clone();
        let restarted = |view: &View| ticket.finds(view, |then, now| now.is_some_and(|now| now.started > then.started));
        loop {
            if let Some(worker) = restarted(&views.borrow_and_update()) {
                return Setback::outside(format!("{} was started again", ticket.name(worker)));
            } else if let Err(error) = lease.renew() {
                return error.into();
            }
            tokio::select! {
                Ok(()) = views.changed() => {}
                () = sleep(LEASE_RENEWAL) => {}
            }
        }
    }

    async fn drive(
        self: &Arc<Self>,
        run: &Arc<Run>,
        arriving: mpsc::UnboundedReceiver<Peer>,
        lease: Lease,
        engine: &mut JoinSet<Result<Outcome, Setback>>,
    ) -> Result<Outcome, Setback> {
        let prepared = self.take_prepared(&run.ticket.assignment).await?;
        let (trial, Prepared { assignment, shape, plan, code, placement }) = (prepared.trial(), prepared);
        let linked = timeout(LINKING, self.link(&run.ticket, placement.worker, arriving)).await;
        let peers = linked.map_err(|_| Setback::outside("not all of its workers have joined"))??;
        let options = Options {
            version: assignment.version.number,
            anew_from: assignment.version.anew_from,
            is_first: self.means.network.is_none() && self.opened.borrow().is_none(),
            seed: assignment.version.seed.clone(),
            is_return: assignment.version.deed == Deed::Rollback,
            trial,
            estate: self.estate.clone(),
            dropped: assignment.version.dropped.clone(),
            is_paused: self.goal() != Some(Goal::Active),
            lease,
            ..Options::new(self.console(&plan), self.means.home.store(&run.ticket.generation))
        };
        let (worker, run) = (self.clone(), run.clone());
        let running = async move {
            let version = assignment.version.clone();
            let explain = |error| Setback::of_run(error, &plan, &version);
            let topology = Topology::join(plan.clone(), code, options, &placement, peers).await.map_err(explain)?;
            let (stats, controls, notes) = (topology.stats(), topology.controls(), topology.notes().to_vec());
            let at_start = Arc::new(Progress::take(&plan, &stats, &assignment));
            let open =
                Open { plan: plan.clone(), stats, controls, notes, at_start, assignment: Arc::new(assignment), shape };
            worker.set_open(&run, open);
            topology.run().await.map_err(explain)
        };
        engine.spawn_on(running, &self.means.executors);
        engine.join_next().await.expect("it was just spawned")?
    }

    /// Each worker calls those after it, so the lead's calls bring all the others in.
    async fn link(
        &self,
        ticket: &Ticket,
        own: usize,
        mut arriving: mpsc::UnboundedReceiver<Peer>,
    ) -> Result<Vec<Peer>, Setback> {
        let Some(network) = &self.means.network else { return Ok(Vec::new()) };
        let call = async |worker: usize| {
            let to = title(ticket.id(worker));
            let Line { connection, mut channel } = network.dial(&to, ticket.members[worker].address).await?;
            rpc::call::<()>(&mut channel, &to, &Request::Join(ticket.clone(), own)).await?;
            let open = async {
                let mut tuples = network::channel(connection.open_bi().await?);
                // The other side learns of a stream only from its first byte.
                tuples.writer.write_u8(0).await.map(|()| tuples)
            };
            let tuples = open.await.map_err(|error| rpc::unreachable(&to, &error))?;
            Ok::<_, Setback>(Peer {
                worker,
                name: ticket.name(worker),
                control: channel,
                tuples,
                runtime: Handle::current(),
            })
        };
        let mut peers = try_join_all((own + 1..ticket.members.len()).map(call)).await?;
        while peers.len() + 1 < ticket.members.len() {
            let peer = arriving.recv().await.expect("the run holds a sender");
            if peer.worker < own && peers.iter().all(|other| other.worker != peer.worker) {
                peers.push(peer);
            }
        }
        Ok(peers)
    }

    /// The other side of a call in [`Self::link`].
    pub(super) async fn admit(self: &Arc<Self>, ticket: Ticket, from: usize, mut line: Line) {
        let is_sound = from < ticket.members.len() && ticket.members.len() == ticket.assignment.layout.workers.len();
        let run = match if is_sound { self.join(ticket) } else { Err(Setback::outside("the ticket is malformed")) } {
            Ok(run) => run,
            Err(setback) => return line.reply(Err::<(), _>(setback)).await,
        };
        rpc::reply(&mut line.channel, Ok(())).await;
        let accept = async {
            let mut tuples = network::channel(line.connection.accept_bi().await?);
            tuples.reader.read_u8().await.map(|_| tuples)
        };
        if let Ok(tuples) = accept.await {
            let name = run.ticket.name(from);
            let _ = run.arrivals.send(Peer {
                worker: from,
                name,
                control: line.channel,
                tuples,
                runtime: Handle::current(),
            });
        }
    }

    pub(super) async fn yield_run(&self, revision: u64) {
        let Some(run) = self.live_run().filter(|run| run.ticket.assignment.revision <= revision) else { return };
        let is_whole = run.ticket.finds(&self.means.views.borrow(), |_, now| now.is_none()).is_none();
        if let Some(open) = run.open().filter(|_| is_whole) {
            open.controls.stop();
            let _ = timeout(YIELDING, run.end()).await;
        }
        run.cancel().await;
    }
}

/// Keeps a plan's secrets out of the log.
struct Discreet(Arc<dyn Console>, Arc<Plan>);

impl Console for Discreet {
    fn log(&self, task: &TaskContext, level: Level, message: &str) {
        self.0.log(task, level, &self.1.secrets.hide(message));
    }

    fn print(&self, lines: &[u8]) -> io::Result<()> {
        self.0.print(lines)
    }
}
