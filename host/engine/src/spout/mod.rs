//! A spout's executor: reads its tasks' splits in turn, and puts barriers between the reads.

mod pacer;
mod task;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::backoff::Backoff;
use crate::batch::Batch;
use crate::component::{Progress, Read, SavedSplit, SpoutFactory, Unparsed};
use crate::coordinator::Report;
use crate::executor::{Executor, Remains};
use crate::failure::{self, Failure, Halt, Subject};
use crate::lock::locked;
use crate::mailbox::{Barrier, Message, take_turns};
use crate::outbox::Outgoing;
use crate::swap::NewTasks;
pub(crate) use pacer::Pacer;
pub(crate) use task::SpoutTask;

struct Split {
    slot: usize,
    name: Arc<str>,
    position: Option<Batch>,
    /// When to read it next; `None` while it waits to be woken.
    due: Option<Instant>,
    quiet: Backoff,
    has_caught_up: bool,
}

/// An endless spout is asked for its splits this often, unless that would take much of its time.
const LISTING_PERIOD: Duration = Duration::from_millis(100);
const IDLE_TIME_FOR_LISTING_TIME: u32 = 300;

/// The splits that have moved or ended, by their task's slot and their name.
type Moved = BTreeMap<(usize, Arc<str>), (Option<Batch>, bool)>;

pub(crate) struct SpoutExecutor {
    base: Executor,
    tasks: Vec<SpoutTask>,
    pacer: Option<Arc<Mutex<Pacer>>>,
    splits: VecDeque<Split>,
    /// How many splits, from the first, take turns.
    splits_at_once: usize,
    /// When to ask for the splits, if they are to be asked for here.
    listing_due: Option<Instant>,
    /// What the last answer was. Only what is new goes to the coordinator.
    listed: Option<HashSet<String>>,
    moved: Moved,
    moved_before_barrier: Moved,
    is_endless: bool,
    is_paused: bool,
    /// The latest barrier made a swap, so its commit does not end a probation but begins one.
    has_just_swapped: bool,
    /// The last barrier has been sent, so nothing more is read.
    is_done: bool,
}

impl SpoutExecutor {
    pub fn new(
        base: Executor,
        tasks: Vec<SpoutTask>,
        pacer: Option<Arc<Mutex<Pacer>>>,
        factory: &dyn SpoutFactory,
    ) -> Self {
        Self {
            listing_due: tasks.first().is_some_and(SpoutTask::lists).then(Instant::now),
            listed: None,
            base,
            tasks,
            pacer,
            splits: VecDeque::new(),
            splits_at_once: if factory.reads_splits_in_order() { 1 } else { usize::MAX },
            moved: Moved::new(),
            moved_before_barrier: Moved::new(),
            is_endless: factory.is_endless(),
            is_paused: false,
            has_just_swapped: false,
            is_done: false,
        }
    }

    pub async fn run(mut self) -> Result<Remains, Halt> {
        loop {
            let message = match self.base.mailbox.try_take() {
                Some(message) => Some(message),
                None => self.work().await?,
            };
            match message {
                Some(Message::Credit { link, bytes }) => self.base.outbox.add_credit(link, bytes),
                Some(Message::Assign { slot, split }) => self.add_split(slot, split),
                Some(Message::Barrier { barrier, .. }) => self.pass(barrier).await?,
                Some(Message::Pause(is_paused)) => self.is_paused = is_paused,
                Some(Message::Committed(_)) => self.tell_committed().await?,
                Some(Message::Offer(offer)) => self.base.offer = Some(offer),
                Some(Message::Finish) => return Ok((self.base.id, Vec::new())),
                Some(Message::Wake) => {
                    let now = Instant::now();
                    self.splits.iter_mut().take(self.splits_at_once).for_each(|split| _ = split.due.get_or_insert(now));
                }
                Some(Message::Tuples { .. } | Message::BarrierStarted(_)) | None => {}
            }
        }
    }

    /// Does what is due, or else waits for that or for a message.
    async fn work(&mut self) -> Result<Option<Message>, Halt> {
        if self.is_done || self.is_paused {
            return Ok(self.base.mailbox.take(None).await);
        }
        let now = Instant::now();
        if self.listing_due.is_some_and(|due| due <= now) {
            self.list_splits().await?;
        }
        if !self.base.outbox.has_credit() {
            return Ok(self.base.wait_for_credit(self.listing_due).await);
        }
        let dues = || self.splits.iter().take(self.splits_at_once).map(|split| split.due);
        let wake_at = match dues().position(|due| due.is_some_and(|due| due <= now)) {
            None => dues().flatten().min(),
            Some(place) => {
                let most = self.base.sizer.rows();
                match self.pacer().map_or(Ok(most), |mut pacer| pacer.reserve(now, most)) {
                    Err(due) => Some(due),
                    Ok(limit) => {
                        self.read(place, limit).await?;
                        take_turns().await;
                        return Ok(None);
                    }
                }
            }
        };
        Ok(self.base.mailbox.take(wake_at.into_iter().chain(self.listing_due).min()).await)
    }

    fn pacer(&self) -> Option<MutexGuard<'_, Pacer>> {
        self.pacer.as_deref().map(locked)
    }

    async fn list_splits(&mut self) -> Result<(), Halt> {
        let started = Instant::now();
        self.listing_due = match self.tasks[0].splits(&self.base.counters).await? {
            Ok(splits) => {
                let is_new = |split: &&String| self.listed.as_ref().is_none_or(|listed| !listed.contains(*split));
                let new: Vec<String> = splits.iter().filter(is_new).cloned().collect();
                if self.listed.replace(splits.into_iter().collect()).is_none() || !new.is_empty() {
                    self.base.report(Report::Listed {
                        spout: self.base.id,
                        task: self.tasks[0].context.index,
                        splits: new,
                    });
                }
                self.is_endless.then(|| started + LISTING_PERIOD.max(started.elapsed() * IDLE_TIME_FOR_LISTING_TIME))
            }
            Err(pause) => Some(Instant::now() + pause),
        };
        Ok(())
    }

    fn add_split(&mut self, slot: usize, SavedSplit { name, position, has_ended }: SavedSplit) {
        let quiet = Backoff::new(Duration::from_millis(1), Duration::from_millis(100));
        let mut split =
            Split { slot, name: name.into(), position, due: Some(Instant::now()), quiet, has_caught_up: false };
        // The spout may never have been told that this position was committed.
        if split.position.is_some() {
            self.moved.insert((slot, split.name.clone()), (split.position.clone(), has_ended));
        }
        if has_ended {
            self.note_progress(&mut split, Progress::Ended, 0);
        } else {
            self.splits.push_back(split);
        }
    }

    async fn read(&mut self, place: usize, limit: usize) -> Result<(), Halt> {
        let started = Instant::now();
        let mut split = self.splits.remove(place).expect("the split was just found there");
        let attempt =
            self.tasks[split.slot].next(&split.name, split.position.as_ref(), limit, &self.base.counters).await?;
        let (mut tuples, mut has_ended) = (0, false);
        match attempt {
            Err(pause) => split.due = Some(started + pause),
            Ok(mut read) => {
                let progress = read.progress;
                if read.position.is_some() || progress == Progress::Ended {
                    split.position = read.position.take().or(split.position);
                    self.moved.insert(
                        (split.slot, split.name.clone()),
                        (split.position.clone(), progress == Progress::Ended),
                    );
                }
                tuples = self.emit(split.slot, read, started)?;
                has_ended = self.note_progress(&mut split, progress, tuples);
            }
        }
        if let Some(mut pacer) = self.pacer() {
            pacer.settle(limit, tuples);
        }
        if !has_ended {
            self.splits.insert(self.splits.len().min(self.splits_at_once - 1), split);
        }
        self.base.counters.add_busy(started.elapsed());
        Ok(())
    }

    /// Sends what was read, and returns how many tuples that is.
    fn emit(&mut self, slot: usize, read: Read, started: Instant) -> Result<usize, Halt> {
        let Executor { plan, id, outbox, counters, sizer, .. } = &mut self.base;
        let rows: usize = read.streams.iter().map(|emitted| emitted.tuples.rows()).sum();
        let bytes = read.streams.iter().map(|emitted| emitted.tuples.bytes()).sum();
        sizer.record(rows + read.unparsed.len(), bytes, started.elapsed());
        counters.emitted.fetch_add(rows as u64, Relaxed);
        for (stream, emitted) in read.streams.into_iter().enumerate() {
            outbox.push(Outgoing::plain(slot, stream, emitted));
        }
        let describe = |Unparsed { raw, origin, cause }| Failure { subject: Subject::Unparsed { raw, origin }, cause };
        failure::report(
            read.unparsed.into_iter().map(describe).collect(),
            plan,
            *id,
            &self.tasks[slot].context,
            counters,
            outbox,
        )?;
        outbox.send_all();
        Ok(rows)
    }

    /// Sets when the split is read next, and says whether it has ended instead.
    fn note_progress(&mut self, split: &mut Split, progress: Progress, tuples: usize) -> bool {
        let (spout, task) = (self.base.id, self.tasks[split.slot].context.index);
        if tuples > 0 {
            split.quiet.reset();
        }
        if matches!(progress, Progress::CaughtUp | Progress::Ended)
            && !std::mem::replace(&mut split.has_caught_up, true)
        {
            self.base.report(Report::CaughtUp { spout });
        }
        match progress {
            Progress::More => {}
            Progress::Waiting => split.due = None,
            Progress::CaughtUp => split.due = Some(Instant::now() + split.quiet.next()),
            Progress::Ended => self.base.report(Report::Ended { spout, task, split: split.name.to_string() }),
        }
        progress == Progress::Ended
    }

    async fn pass(&mut self, barrier: Barrier) -> Result<(), Halt> {
        self.is_done = barrier.is_last;
        self.tasks.iter_mut().filter(|_| barrier.swaps_to.is_some()).for_each(|task| task.set_probation(true));
        self.has_just_swapped = barrier.swaps_to.is_some();
        self.base.outbox.send_barrier(barrier);
        self.moved_before_barrier = std::mem::take(&mut self.moved);
        let mut snapshot = self.base.snapshot(barrier);
        snapshot.splits = (self.moved_before_barrier.iter())
            .map(|((_, name), (position, has_ended))| SavedSplit {
                name: name.to_string(),
                position: position.clone(),
                has_ended: *has_ended,
            })
            .collect();
        // Before the report, so that the topology cannot end while new splits are on their way.
        if !self.is_done && !self.is_endless && self.tasks.first().is_some_and(SpoutTask::lists) {
            self.list_splits().await?;
        }
        self.base.report_passed(snapshot);
        if let Some(NewTasks::Spout(tasks)) = self.base.switch(barrier).map(|(_, offer)| offer.tasks) {
            for old in std::mem::replace(&mut self.tasks, tasks) {
                self.base.counters.set_unavailable(old.context.index, None);
            }
            self.listing_due = self.tasks[0].lists().then(Instant::now);
        }
        Ok(())
    }

    async fn tell_committed(&mut self) -> Result<(), Halt> {
        self.tasks.iter_mut().for_each(|task| task.set_probation(self.has_just_swapped));
        for ((slot, split), (position, _)) in std::mem::take(&mut self.moved_before_barrier) {
            let Some(position) = position else { continue };
            while let Err(pause) = self.tasks[slot].committed(&split, &position, &self.base.counters).await? {
                tokio::time::sleep(pause).await;
            }
        }
        Ok(())
    }
}
