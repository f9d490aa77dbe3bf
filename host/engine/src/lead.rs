//! The lead: brings every worker to the start, and then carries out the coordinator's decisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use gale_spec::{ComponentId, Plan};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use crate::checkpoint::{Committer, Origin, Record, SplitRecord};
use crate::component::Code;
use crate::coordinator::{Action, Coordinator, Report, Start};
use crate::failure::{Halt, RunError};
use crate::mailbox::Barrier;
use crate::mesh::Post;
use crate::placement::Placement;
use crate::protocol::{Notice, Order, ResumedSplits};
use crate::stats::Stats;
use crate::topology::Options;

/// The notices that come to the lead.
pub(crate) struct Notices {
    pub queue: UnboundedReceiver<(usize, Notice)>,
    pub stats: Stats,
}

impl Notices {
    /// The next that is neither totals nor a worker's failure. It is safe to cancel.
    async fn next(&mut self) -> Result<Notice, Halt> {
        loop {
            match self.queue.recv().await.expect("the lead holds a sender") {
                (worker, Notice::Counts(counts)) => self.stats.set_remote_counts(worker, counts),
                (_, Notice::Failed(error)) => return Err(Halt::Failed(error)),
                (_, Notice::OutputClosed) => return Err(Halt::OutputClosed),
                (_, notice) => return Ok(notice),
            }
        }
    }

    /// The next `count` that `take` wants. Others have lost their meaning by then, or cannot come.
    async fn gather<T>(&mut self, count: usize, take: impl Fn(Notice) -> Option<T>) -> Result<Vec<T>, Halt> {
        let mut gathered = Vec::new();
        while gathered.len() < count {
            gathered.extend(take(self.next().await?));
        }
        Ok(gathered)
    }
}

pub(crate) struct Lead {
    plan: Arc<Plan>,
    placement: Placement,
    post: Post,
    notices: Notices,
    start: Start,
    /// `None` while a commit is being made.
    committer: Option<Committer>,
    /// For each spout, the splits to go on from, until each is given to a task.
    saved_splits: Vec<BTreeMap<String, SplitRecord>>,
}

impl Lead {
    /// Waits until every worker has opened, clears the store, and has the workers start.
    pub async fn open(
        plan: Arc<Plan>,
        code: &[Code],
        placement: &Placement,
        options: &Options,
        origin: &Origin,
        post: Post,
        mut notices: Notices,
    ) -> Result<Self, Halt> {
        let opened = |notice| if let Notice::Opened(resumed) = notice { Some(resumed) } else { None };
        let mut manifest = origin.first_manifest(&plan, placement)?;
        for ResumedSplits { spout, prefix, splits } in
            notices.gather(placement.workers, opened).await?.into_iter().flatten()
        {
            let saved = &mut manifest.components.get_mut(&plan[spout].name).expect("each has a record").splits;
            saved.retain(|name, _| !name.starts_with(&prefix));
            saved.extend(splits);
        }
        let saved_splits =
            plan.components.iter().map(|spout| manifest.components[&spout.name].splits.clone()).collect();

        let is_endless = |id: &ComponentId| matches!(&code[id.0], Code::Spout(factory) if factory.is_endless());
        let writes_at_once =
            plan.components.iter().any(|bolt| bolt.description.prefers_committed && !bolt.is_committed);
        let has_staged = origin.saved.iter().any(|saved| !saved.staged.is_empty());
        let start = Start {
            epoch: origin.epoch(),
            workers: placement.workers,
            is_hurried: has_staged || !(origin.has_begun || options.is_first),
            commits_first: writes_at_once && origin.last.is_none(),
            is_paused: options.is_paused,
            endless: (0..code.len()).map(ComponentId).filter(is_endless).collect(),
        };
        let committer = Committer::new(plan.clone(), options, start.endless.clone(), manifest, origin).await?;
        post.order_all(&Order::Start);
        Ok(Self { plan, placement: placement.clone(), post, notices, start, committer: Some(committer), saved_splits })
    }

    pub async fn await_start(&mut self) -> Result<(), Halt> {
        let started = |notice| matches!(notice, Notice::Started).then_some(());
        self.notices.gather(self.placement.workers, started).await.map(drop)
    }

    /// Runs to the last barrier, and returns that once every worker has finished.
    pub async fn run(mut self) -> Result<Barrier, Halt> {
        self.post.order_all(&Order::Go { is_paused: self.start.is_paused });
        let mut coordinator = Coordinator::new(&self.plan, &self.start, Instant::now());
        let (mut records, mut committing) = (Vec::new(), JoinSet::new());
        let mut report = None;
        loop {
            for action in coordinator.advance(report, Instant::now()) {
                match action {
                    Action::Assign { spout, task, split } => self.assign(spout, task, split),
                    Action::Pause(is_paused) => self.post.order_all(&Order::Pause(is_paused)),
                    Action::Start(barrier) => self.post.order_all(&Order::Begin(barrier)),
                    Action::Save(barrier) => _ = committing.spawn(self.commit(barrier, std::mem::take(&mut records))),
                    Action::Announce(barrier) => {
                        self.post.order_all(&Order::Committed(barrier.epoch));
                        if barrier.is_last {
                            return self.finish(barrier).await;
                        }
                    }
                }
            }
            self.notices.stats.set_quiet(coordinator.is_quiet());
            let deadline = coordinator.deadline();
            report = tokio::select! {
                biased;
                Some(committed) = committing.join_next() => {
                    self.committer = Some(committed.map_err(RunError::from)??);
                    Some(Report::Saved)
                }
                notice = self.notices.next() => match notice? {
                    Notice::Report(report) => Some(report),
                    Notice::Saved(record) => {
                        let is_last = record.is_last;
                        records.push(record);
                        Some(Report::Passed { is_last })
                    }
                    _ => None,
                },
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => None,
            };
        }
    }

    fn assign(&mut self, spout: ComponentId, task: usize, name: String) {
        let (saved, seats) = (self.saved_splits[spout.0].remove(&name), &self.placement.seats[spout.0]);
        self.post.order(seats[task % seats.len()].worker, Order::Assign { spout, task, name, saved });
    }

    /// Tuples flow on meanwhile, however long it takes.
    fn commit(
        &mut self,
        barrier: Barrier,
        records: Vec<Record>,
    ) -> impl Future<Output = Result<Committer, RunError>> + use<> {
        let (mut committer, stats) = (self.committer.take().expect("one commit at a time"), self.notices.stats.clone());
        async move {
            let pause = records.iter().map(|record| record.pause).max().unwrap_or_default();
            let bytes = committer.commit(barrier, records).await?;
            if bytes > 0 {
                stats.note_commit(barrier.epoch, bytes, pause);
            }
            Ok(committer)
        }
    }

    async fn finish(mut self, last: Barrier) -> Result<Barrier, Halt> {
        self.post.order_all(&Order::Finish(last));
        let finished = |notice| matches!(notice, Notice::Finished).then_some(());
        self.notices.gather(self.placement.workers, finished).await.map(|_| last)
    }
}
