//! The lead: brings every worker to the start, and then carries out the coordinator's decisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_spec::{ComponentId, Plan};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use crate::checkpoint::{Committer, Origin, Record, SplitRecord};
use crate::component::Code;
use crate::controls::SharedDesk;
use crate::coordinator::{Action, Coordinator, Report, Start};
use crate::failure::{Halt, RunError};
use crate::mailbox::{Barrier, Occasion};
use crate::mesh::Post;
use crate::placement::Placement;
use crate::protocol::{Notice, Order, ResumedSplits};
use crate::stats::{Commits, Stats, Totals};
use crate::topology::Options;
use crate::trial::{self, Trial};

/// How long the barrier that ends a probation may take. Past that, the new version is taken to be stuck.
const CLOSING: Duration = Duration::from_secs(15);

/// The notices that come to the lead.
pub(crate) struct Notices {
    pub queue: UnboundedReceiver<(usize, Notice)>,
    pub stats: Stats,
    pub desk: SharedDesk,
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
    committing: JoinSet<Result<Committer, RunError>>,
    /// What the next commit must pass, and by when its barrier must have.
    trial: Option<(Trial, Instant)>,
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
        let trial = Some(options.trial.clone()).filter(|_| origin.version == 0 && !options.is_first);
        let probation = trial.as_ref().map_or(Duration::ZERO, |trial| trial.probation);
        let start = Start {
            epoch: origin.epoch(),
            workers: placement.workers,
            is_hurried: has_staged || trial.is_some(),
            probation,
            commits_first: writes_at_once && origin.last.is_none(),
            is_paused: options.is_paused,
            endless: (0..code.len()).map(ComponentId).filter(is_endless).collect(),
        };
        let committer = Committer::new(plan.clone(), options, start.endless.clone(), manifest, origin);
        if origin.pointer.is_none() {
            committer.clear(origin).await?;
        }
        notices.desk.with(|desk| desk.manifest = Some(committer.manifest().clone()));
        post.order_all(&Order::Start);
        let (trial, committing) = (trial.map(with_deadline), JoinSet::new());
        Ok(Self {
            plan,
            placement: placement.clone(),
            post,
            notices,
            start,
            committer: Some(committer),
            committing,
            trial,
            saved_splits,
        })
    }

    /// State that the run leaves behind is lost only now, when nothing can refuse the run any more.
    pub async fn await_start(&mut self, origin: &Origin) -> Result<(), Halt> {
        let started = |notice| matches!(notice, Notice::Started).then_some(());
        self.notices.gather(self.placement.workers, started).await?;
        match &self.committer {
            Some(committer) if origin.pointer.is_some() => Ok(committer.clear(origin).await?),
            _ => Ok(()),
        }
    }

    /// Runs to the last barrier, and returns that once every worker has finished.
    pub async fn run(mut self) -> Result<Barrier, Halt> {
        let ended = self.coordinate().await;
        // Whether a new version has failed before its first commit or after must not be left open.
        self.committing.join_next().await;
        ended
    }

    async fn coordinate(&mut self) -> Result<Barrier, Halt> {
        self.post.order_all(&Order::Go { is_paused: self.start.is_paused });
        let mut coordinator = Coordinator::new(&self.plan, &self.start, Instant::now());
        let (mut records, mut report) = (Vec::new(), None);
        loop {
            for action in coordinator.advance(report, Instant::now()) {
                match action {
                    Action::Assign { spout, task, split } => self.assign(spout, task, split),
                    Action::Assigned(spout) => self.post.order_all(&Order::Assigned(spout)),
                    Action::Pause(is_paused) => self.post.order_all(&Order::Pause(is_paused)),
                    Action::Start(barrier) => self.post.order_all(&Order::Begin(barrier)),
                    Action::Save(barrier) => self.commit(barrier, std::mem::take(&mut records))?,
                    Action::Announce(barrier) => {
                        self.post.order_all(&Order::Committed(barrier.epoch));
                        if barrier.is_last {
                            return self.finish(barrier).await;
                        } else if barrier.swaps_to.is_some() {
                            self.adopt_swap();
                        }
                    }
                }
            }
            self.notices.stats.set_quiet(coordinator.is_quiet());
            let closing =
                self.trial.as_ref().filter(|(trial, _)| !trial.probation.is_zero()).map(|(_, deadline)| *deadline);
            if closing.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(self.stuck().into());
            }
            let deadline = coordinator.deadline().or(closing);
            report = tokio::select! {
                biased;
                Some(committed) = self.committing.join_next() => {
                    self.committer = Some(committed.map_err(RunError::from)??);
                    Some(Report::Saved)
                }
                notice = self.notices.next() => match notice? {
                    Notice::Report(Report::Reject(version)) if self.is_trying(version) => {
                        return Err(RunError::failure("its probation was ended by `gale rollback`").into());
                    }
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

    fn is_trying(&self, version: u64) -> bool {
        let is_open =
            self.trial.is_some() && self.committer.as_ref().is_some_and(|committer| committer.version() == version);
        is_open || self.notices.desk.with(|desk| desk.swap.as_ref().is_some_and(|(swap, _)| swap.version == version))
    }

    fn adopt_swap(&mut self) {
        let (swap, switched) =
            self.notices.desk.with(|desk| desk.swap.take()).expect("a swap is asked for at the desk");
        self.committer.as_mut().expect("the commit is made").adopt(&swap);
        (self.plan, self.trial) = (swap.plan, Some(with_deadline(swap.trial)));
        let _ = switched.send(());
    }

    fn stuck(&self) -> RunError {
        let outage = |(id, component): (usize, &gale_spec::Component)| {
            Some(format!(
                "; `{}` is unavailable: {}",
                component.name,
                self.notices.stats.counts(ComponentId(id)).unavailable?
            ))
        };
        let cause = self.plan.components.iter().enumerate().find_map(outage).unwrap_or_default();
        RunError::failure(format!(
            "its tuples were still not through {} s after its probation{cause}",
            CLOSING.as_secs()
        ))
        .hiding(&self.plan.secrets)
    }

    /// Tuples flow on meanwhile, however long it takes.
    fn commit(&mut self, barrier: Barrier, records: Vec<Record>) -> Result<(), RunError> {
        if barrier.occasion == Occasion::Stop
            && self.trial.as_ref().is_some_and(|(trial, _)| !trial.probation.is_zero())
        {
            return Err(RunError::failure("the topology was stopped during its probation"));
        }
        let mut committer = self.committer.take().expect("one commit at a time");
        let tried_on = self.judge(&mut committer, &records)?;
        let (stats, desk) = (self.notices.stats.clone(), self.notices.desk.clone());
        self.committing.spawn(async move {
            let longest_pause = records.iter().map(|record| record.pause).max().unwrap_or_default();
            let bytes = committer.commit(barrier, records).await?;
            if bytes > 0 {
                desk.with(|desk| desk.manifest = Some(committer.manifest().clone()));
                let version = committer.version();
                stats.note_commit(Commits { epoch: barrier.epoch, version, tried_on, count: 1, bytes, longest_pause });
            }
            Ok(committer)
        });
        Ok(())
    }

    /// Ends any trial, and returns how many tuples the new code had in its probation.
    fn judge(&mut self, committer: &mut Committer, records: &[Record]) -> Result<Option<u64>, RunError> {
        let Some((Trial { components, probation }, _)) = self.trial.take() else { return Ok(None) };
        let mut tuples = 0;
        for id in components {
            let (component, saved) = (&self.plan[id], &committer.manifest().components[&self.plan[id].name]);
            let new = records.iter().map(|record| record.totals(id)).fold(Totals::default(), Totals::plus);
            if !probation.is_zero() {
                trial::judge(component, saved.totals.since(saved.totals_at_change), new)?;
            }
            tuples += trial::tuples(component, new);
            committer.note_change(id);
        }
        Ok((!probation.is_zero()).then_some(tuples))
    }

    async fn finish(&mut self, last: Barrier) -> Result<Barrier, Halt> {
        let manifest = self.committer.as_ref().and_then(Committer::last).expect("the last commit is made");
        self.post.order_all(&Order::Finish(last, manifest));
        let finished = |notice| matches!(notice, Notice::Finished).then_some(());
        self.notices.gather(self.placement.workers, finished).await.map(|_| last)
    }
}

fn with_deadline(trial: Trial) -> (Trial, Instant) {
    let deadline = Instant::now() + trial.probation + CLOSING;
    (trial, deadline)
}
