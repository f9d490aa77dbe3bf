//! A spout's executor: reads its tasks' splits in turn, and puts barriers between the reads.

mod clock;
mod convoy;
mod pacer;
mod passing_time;
mod splits;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use gale_spec::OWN_WATERMARK;

use crate::backoff::Backoff;
use crate::batch::Batch;
use crate::component::{Progress, Read, SavedSplit, SpoutFactory, Unparsed};
use crate::coordinator::Report;
use crate::executor::{Executor, Remains};
use crate::failure::{self, Failure, Halt, Subject};
use crate::lock::locked;
use crate::mailbox::{Barrier, Message, Occasion, take_turns};
use crate::swap::NewTasks;
use crate::time::{self, Causes, DAWN, SplitId};
use clock::Clock;
pub(crate) use convoy::Convoy;
use convoy::Escort;
pub(crate) use pacer::Pacer;
use splits::{Split, Splits};
pub(crate) use task::SpoutTask;

/// Enough to tell how far along in event time a split is, before it has its turn.
const PROBED_TUPLES: usize = 16;
/// An endless spout is asked for its splits this often, unless that would take much of its time.
const LISTING_PERIOD: Duration = Duration::from_millis(100);
const IDLE_TIME_FOR_LISTING_TIME: u32 = 300;

/// The splits that have moved or ended, by their task's slot and their name.
type Moved = BTreeMap<(usize, Arc<str>), SavedSplit>;

pub(crate) struct SpoutExecutor {
    base: Executor,
    tasks: Vec<SpoutTask>,
    pacer: Option<Arc<Mutex<Pacer>>>,
    splits: Splits,
    /// It has all its splits of those that there were at the start.
    is_assigned: bool,
    clock: Clock,
    escort: Escort,
    watermarks_sent: Instant,
    has_news_of_time: bool,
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
        convoy: &Convoy,
        factory: &dyn SpoutFactory,
    ) -> Self {
        Self {
            listing_due: tasks.first().is_some_and(SpoutTask::lists).then(Instant::now),
            listed: None,
            escort: convoy.join(base.mailbox.address.clone()),
            clock: Clock::new(&base.plan, base.id),
            base,
            tasks,
            pacer,
            splits: Splits::new(factory.reads_splits_in_order()),
            is_assigned: false,
            watermarks_sent: Instant::now(),
            has_news_of_time: false,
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
                Some(Message::Assigned) => (self.is_assigned, self.has_news_of_time) = (true, true),
                Some(Message::Parsed { watermark, split, time }) => self.note_parsed(watermark, split, time),
                Some(Message::Pause(is_paused)) => self.set_paused(is_paused),
                Some(Message::Committed(_)) => self.tell_committed().await?,
                Some(Message::Offer(offer)) => self.base.offer = Some(offer),
                Some(Message::Finish) => return Ok((self.base.id, Vec::new())),
                Some(Message::Wake) => {
                    let now = Instant::now();
                    self.splits.all.iter_mut().for_each(|split| split.due = Some(now));
                }
                Some(Message::Tuples { .. } | Message::Watermarks { .. } | Message::BarrierStarted(_)) | None => {}
            }
        }
    }

    /// Does what is due, or else waits for that or for a message.
    async fn work(&mut self) -> Result<Option<Message>, Halt> {
        if self.is_done || self.is_paused {
            self.escort.rest();
            return Ok(self.base.mailbox.take(None).await);
        }
        let now = Instant::now();
        if self.listing_due.is_some_and(|due| due <= now) {
            self.list_splits().await?;
        }
        if self.watermarks_due().is_some_and(|due| due <= now) {
            self.send_watermarks();
        }
        let chores_due = self.listing_due.into_iter().chain(self.watermarks_due()).min();
        if !self.base.outbox.has_credit() {
            return Ok(self.base.wait_for_credit(chores_due).await);
        }
        let wake_at = match self.splits.choose(now, &self.clock) {
            Err(due) => {
                if self.splits.all.iter().all(|split| split.due.is_some()) {
                    self.escort.rest();
                }
                due
            }
            Ok(place) if let Some(until) = self.hold(place, now) => Some(until),
            Ok(place) => {
                let Split { track, has_had_tuples, .. } = &self.splits.all[place];
                let is_probe = !has_had_tuples && self.clock.place_of(track).is_some();
                let most = self.base.sizer.rows().min(if is_probe { PROBED_TUPLES } else { usize::MAX });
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
        Ok(self.base.mailbox.take(wake_at.into_iter().chain(chores_due).min()).await)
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

    fn add_split(&mut self, slot: usize, SavedSplit { name, position, has_ended, latest }: SavedSplit) {
        let quiet = Backoff::new(Duration::from_millis(1), Duration::from_millis(100));
        self.clock.advance(time::now());
        let (id, track) =
            (SplitId::new(&self.base.plan, self.base.id, self.base.index, &name), self.clock.track(&latest));
        let (name, due) = (name.into(), Some(Instant::now()));
        let mut split = Split {
            slot,
            name,
            id,
            position,
            due,
            quiet,
            has_caught_up: false,
            is_behind: true,
            has_had_tuples: false,
            track,
        };
        // The spout may never have been told that this position was committed.
        self.moved.extend(split.position.is_some().then(|| split.saved(has_ended, &self.clock)));
        if has_ended {
            self.note_progress(&mut split, Progress::Ended, 0);
        } else {
            self.splits.all.push_back(split);
            self.has_news_of_time = true;
        }
    }

    async fn read(&mut self, place: usize, limit: usize) -> Result<(), Halt> {
        let started = Instant::now();
        let mut split = self.splits.take(place, &self.clock);
        let attempt =
            self.tasks[split.slot].next(&split.name, split.position.as_ref(), limit, &self.base.counters).await?;
        let (mut tuples, mut has_ended) = (0, false);
        match attempt {
            Err(pause) => {
                split.due = Some(started + pause);
                split.track.doubt();
            }
            Ok(mut read) => {
                let progress = read.progress;
                let has_moved = read.position.is_some() || progress == Progress::Ended;
                split.position = read.position.take().or(split.position);
                tuples = self.emit(&mut split, read, started)?;
                self.moved.extend(has_moved.then(|| split.saved(progress == Progress::Ended, &self.clock)));
                has_ended = self.note_progress(&mut split, progress, tuples);
            }
        }
        if let Some(mut pacer) = self.pacer() {
            pacer.settle(limit, tuples);
        }
        if !has_ended {
            self.splits.put_back(split, &self.clock);
        }
        self.base.counters.add_busy(started.elapsed());
        Ok(())
    }

    /// Sends what was read, and returns how many tuples that is.
    fn emit(&mut self, split: &mut Split, read: Read, started: Instant) -> Result<usize, Halt> {
        let rows: usize = read.streams.iter().map(|emitted| emitted.tuples.rows()).sum();
        let bytes = read.streams.iter().map(|emitted| emitted.tuples.bytes()).sum();
        self.base.sizer.record(rows + read.unparsed.len(), bytes, started.elapsed());
        self.base.counters.emitted.fetch_add(rows as u64, Relaxed);

        let (now, had_any) = (self.clock.advance(time::now()), rows + read.unparsed.len() > 0);
        split.track.note_read(now, read.progress, had_any);
        if had_any || read.progress == Progress::Ended {
            self.clock.note_heard();
            self.has_news_of_time = true;
        }
        let causes = Causes { fields: &[], rows: &Batch::default(), sets_time: false, split: Some(split.id) };
        self.base.stamper.latest_before = self.clock.present();
        let emit = |(stream, emitted)| self.base.emit(split.slot, stream, emitted, &causes);
        let latest = read.streams.into_iter().enumerate().map(emit).max().unwrap_or(DAWN);
        [&mut split.track, &mut self.clock.whole].into_iter().for_each(|track| track.note_time(OWN_WATERMARK, latest));

        let describe =
            |Unparsed { raw, origin, cause }| Failure { subject: Subject::Unparsed { raw, origin }, cause, row: None };
        let failures = read.unparsed.into_iter().map(describe).collect();
        failure::report(failures, &self.tasks[split.slot].context, &causes, &mut self.base)?;
        self.base.outbox.send_all();
        Ok(rows)
    }

    /// Sets when the split is read next, and says whether it has ended instead.
    fn note_progress(&mut self, split: &mut Split, progress: Progress, tuples: usize) -> bool {
        let (spout, task) = (self.base.id, self.tasks[split.slot].context.index);
        if tuples > 0 {
            split.quiet.reset();
            split.has_had_tuples = true;
        }
        if matches!(progress, Progress::CaughtUp | Progress::Ended)
            && !std::mem::replace(&mut split.has_caught_up, true)
        {
            self.base.report(Report::CaughtUp { spout });
        }
        split.is_behind = matches!(progress, Progress::More | Progress::Waiting);
        match progress {
            Progress::More => {}
            Progress::Waiting => split.due = None,
            Progress::Listening if !self.clock.is_wanted() => split.due = None,
            Progress::CaughtUp | Progress::Listening => split.due = Some(Instant::now() + split.quiet.next()),
            Progress::Ended => self.base.report(Report::Ended { spout, task, split: split.name.to_string() }),
        }
        progress == Progress::Ended
    }

    async fn pass(&mut self, barrier: Barrier) -> Result<(), Halt> {
        self.is_assigned |= barrier.occasion == Occasion::End;
        // After its last barrier, a bolt could not act on them.
        if !self.is_done && (!self.is_paused || barrier.occasion == Occasion::End) {
            self.send_watermarks();
        }
        self.is_done = barrier.is_last;
        self.tasks.iter_mut().filter(|_| barrier.swaps_to.is_some()).for_each(|task| task.set_probation(true));
        self.has_just_swapped = barrier.swaps_to.is_some();
        self.base.outbox.send_barrier(barrier);
        self.moved_before_barrier = std::mem::take(&mut self.moved);
        let mut snapshot = self.base.snapshot(barrier);
        snapshot.splits = self.moved_before_barrier.values().cloned().collect();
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
        for ((slot, split), SavedSplit { position, .. }) in std::mem::take(&mut self.moved_before_barrier) {
            let Some(position) = position else { continue };
            while let Err(pause) = self.tasks[slot].committed(&split, &position, &self.base.counters).await? {
                tokio::time::sleep(pause).await;
            }
        }
        Ok(())
    }
}
