//! A topology as one of its workers runs it. With no peers, that worker has all of it.

use std::sync::Arc;

use gale_spec::Plan;
use tokio::sync::mpsc;

use crate::checkpoint::{DroppedState, Origin, Pointer, Store};
use crate::component::{Code, Console};
use crate::controls::{Controls, SharedDesk};
use crate::estate::Estate;
use crate::executor::Running;
use crate::failure::{Halt, RunError};
use crate::lead::{Lead, Notices};
use crate::lease::Lease;
use crate::linking::{self, Linked};
use crate::mailbox::{Barrier, Occasion};
use crate::mesh::{Inboxes, Mesh, Peer};
use crate::opening::Opening;
use crate::part::Part;
use crate::placement::{ExecutorId, LEAD, Placement};
use crate::protocol::{Notice, Order};
use crate::stats::Stats;
use crate::trial::Trial;

/// How a topology is run.
pub struct Options {
    /// Where the log and printed results go.
    pub console: Arc<dyn Console>,
    /// Where its checkpoints are.
    pub store: Arc<Store>,
    /// Which version of the topology this is. Once it has committed, `dropped` has done its work.
    pub version: u64,
    /// A commit of a version below this one is left behind, and the run starts anew.
    pub anew_from: u64,
    /// What it then goes on from instead: a commit that has been copied into the store.
    pub seed: Option<Pointer>,
    /// No run of this version has gone before, whatever the store says. One that finished is left behind.
    pub is_first: bool,
    /// The version is a return to an earlier one.
    pub is_return: bool,
    /// Saved state that may be lost.
    pub dropped: Vec<DroppedState>,
    /// What the version must pass, unless it has committed already.
    pub trial: Trial,
    /// What the last run in this process left.
    pub estate: Estate,
    /// The spouts emit nothing until they are told to.
    pub is_paused: bool,
    /// The bytes that may be queued for this worker's executors, over all links.
    pub credit: usize,
    /// Bolts publish only while it holds.
    pub lease: Lease,
}

impl Options {
    /// The usual options.
    pub fn new(console: Arc<dyn Console>, store: Arc<Store>) -> Self {
        Self {
            console,
            store,
            version: 1,
            anew_from: 0,
            seed: None,
            is_first: true,
            is_return: false,
            trial: Trial::default(),
            estate: Estate::default(),
            dropped: Vec::new(),
            is_paused: false,
            credit: 16 << 20,
            lease: Lease::default(),
        }
    }
}

/// How a topology came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its spouts ended, and every tuple is processed and committed.
    Finished,
    /// It was asked to stop, and all that its spouts emitted is committed.
    Stopped,
    /// Its printed results are no longer read. It stopped at once, so that none is skipped if it goes on.
    OutputClosed,
}

/// A topology whose tasks are open.
pub struct Topology {
    mesh: Mesh,
    part: Part,
    executors: Vec<Running>,
    lead: Option<Lead>,
    controls: Controls,
    notes: Vec<String>,
}

impl Topology {
    /// Opens one worker's tasks with the state of the last commit, and returns once every worker has
    /// opened its own. `code` has an entry for each of the plan's components.
    /// Only the lead's result says what became of the whole.
    pub async fn join(
        plan: Arc<Plan>,
        code: Vec<Code>,
        options: Options,
        placement: &Placement,
        peers: Vec<Peer>,
    ) -> Result<Self, RunError> {
        let (mut mesh, Inboxes { orders, notices }) = Mesh::new(placement, peers);
        let (reporter, events) = mpsc::unbounded_channel();
        let linked = linking::link(&plan, placement, &mesh.post, &reporter, &options.lease);
        mesh.connect(linking::receivers(&linked));

        let counters = |linked: &Vec<Linked>| linked.iter().map(|linked| linked.base.counters.clone()).collect();
        let addresses = |linked: &Vec<Linked>| {
            linked.iter().map(|Linked { base, .. }| (base.index, base.mailbox.address.clone())).collect()
        };
        let mut part = Part {
            plan: plan.clone(),
            store: options.store.clone(),
            estate: options.estate.clone(),
            stats: Stats::new(linked.iter().map(counters).collect()),
            post: mesh.post.clone(),
            is_lead: placement.worker == LEAD,
            orders,
            events,
            addresses: linked.iter().map(addresses).collect(),
            told_counts: Vec::new(),
        };
        let own = |Linked { base, .. }: &Linked| {
            (ExecutorId { component: base.id, index: base.index }, base.mailbox.address.clone())
        };
        let (addresses, desk) = (linked.iter().flatten().map(own).collect(), SharedDesk::default());
        let controls =
            Controls { events: reporter, placement: Arc::new(placement.clone()), addresses, desk: desk.clone() };
        let notices = Notices { queue: notices, stats: part.stats.clone(), desk };
        let opening = async {
            let origin = Origin::read(&plan, placement, &options).await?;
            part.stats.go_on_from(&origin);
            let mut opening = Opening::new(&plan, placement, &options, &origin);
            part.post.notify(Notice::Opened(opening.open(linked, &code).await?));
            let mut lead = match part.is_lead {
                true => Some(
                    Lead::open(plan.clone(), &code, placement, &options, &origin, part.post.clone(), notices).await?,
                ),
                false => None,
            };
            while !matches!(part.orders.recv().await, Some(Order::Start)) {}
            let executors = opening.start().await?;
            part.post.notify(Notice::Started);
            if let Some(lead) = &mut lead {
                lead.await_start(&origin).await?;
            }
            Ok::<_, Halt>((executors, lead, origin.notes))
        };
        let opened = tokio::select! {
            biased;
            opened = opening => opened.map_err(|halt| halt.into_error().hiding(&plan.secrets)),
            broken = mesh.broken() => return Err(broken),
        };
        match opened {
            Ok((executors, lead, notes)) => Ok(Self { mesh, part, executors, lead, controls, notes }),
            Err(error) if part.is_lead => Err(error),
            Err(error) => {
                mesh.post.notify(Notice::Failed(error.clone()));
                mesh.broken().await;
                Err(error)
            }
        }
    }

    /// What the user should know of how it was opened.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A live view of the totals: on the lead, those of every worker.
    pub fn stats(&self) -> Stats {
        self.part.stats.clone()
    }

    /// A way to steer the run.
    pub fn controls(&self) -> Controls {
        self.controls.clone()
    }

    /// Runs to the end. Dropping the future cancels every executor, which loses no commit.
    pub async fn run(self) -> Result<Outcome, RunError> {
        let Self { mut mesh, part, executors, lead, .. } = self;
        let mut last = None;
        let working = async {
            last = part.run(executors).await;
            // Only the lead ends a run, so that it hears of a failure before it finds a link broken.
            std::future::pending().await
        };
        let leading = async {
            match lead {
                Some(lead) => lead.run().await,
                None => std::future::pending().await,
            }
        };
        let ended: Result<Barrier, Halt> = tokio::select! {
            biased;
            never = working => never,
            ended = leading => ended,
            broken = mesh.broken() => Err(broken.into()),
        };
        match last.map_or(ended, Ok) {
            Ok(Barrier { occasion: Occasion::End, .. }) => Ok(Outcome::Finished),
            Ok(_) => Ok(Outcome::Stopped),
            Err(Halt::OutputClosed) => Ok(Outcome::OutputClosed),
            Err(Halt::Failed(error)) => Err(error),
        }
    }
}
