//! A bolt's executor: runs its tasks one call at a time, whenever there is work and credit.

mod inbox;
mod stage;
mod task;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::batch::Batch;
use crate::checkpoint::{Snapshot, Staged};
use crate::component::Cause;
use crate::coordinator::Report;
use crate::executor::{Executor, Remains};
use crate::failure::Halt;
use crate::mailbox::{Address, Barrier, Message, Occasion, take_turns};
use crate::sizer::MAX_ROWS;
use crate::swap::{NewTasks, Offer};
pub(crate) use inbox::Inbox;
pub(crate) use stage::Stage;
use task::Job;
pub(crate) use task::{BoltTask, NewBolt};

/// How long state is copied out at a time.
const COPYING: Duration = Duration::from_millis(1);
/// After a call that takes this long, latency is past saving, and the commit should wait for no more such.
const SLOW_CALL: Duration = Duration::from_millis(20);

/// The far end of a link that comes in.
pub(crate) struct Inlet {
    /// Which of the bolt's inputs it carries.
    pub input: usize,
    pub sender: Address,
    pub link: usize,
}

pub(crate) struct BoltExecutor {
    base: Executor,
    tasks: Vec<BoltTask>,
    inlets: Vec<Inlet>,
    inbox: Inbox,
    /// The first is under way. It is finished before the next starts, which keeps tuples in order.
    jobs: VecDeque<Job>,
    /// `None` without a `tick`, and while the latest is still among the jobs.
    next_tick: Option<Instant>,
    last_tick: Instant,
    /// Under `deliver: committed`, where tuples wait between the inbox and the jobs.
    stage: Option<Stage>,
    /// That of the latest barrier, until all its keyed state is copied out.
    snapshot: Option<Snapshot>,
    /// Its last tuples are sent, or its last ticks queued, so it has no more ticks.
    is_done: bool,
    is_finished: bool,
}

impl BoltExecutor {
    pub fn new(
        base: Executor,
        tasks: Vec<BoltTask>,
        inlets: Vec<Inlet>,
        stage: Option<Stage>,
        widest_window: usize,
    ) -> Self {
        let inputs = inlets.iter().map(|inlet| inlet.input);
        let inbox = Inbox::new(tasks.len(), base.component().inputs.len(), inputs, widest_window);
        Self {
            base,
            tasks,
            inlets,
            inbox,
            jobs: VecDeque::new(),
            next_tick: None,
            last_tick: Instant::now(),
            stage,
            snapshot: None,
            is_done: false,
            is_finished: false,
        }
    }

    pub async fn run(mut self) -> Result<Remains, Halt> {
        let ended = self.serve().await;
        // A barrier that has passed can still commit.
        self.copy_state(Duration::MAX);
        ended.map(|()| (self.base.id, self.tasks.into_iter().map(BoltTask::into_table).collect()))
    }

    async fn serve(&mut self) -> Result<(), Halt> {
        self.last_tick = Instant::now();
        loop {
            while let Some(message) = self.base.mailbox.try_take() {
                self.receive(message);
            }
            if self.is_finished {
                return Ok(());
            }
            self.base.outbox.send();
            self.copy_state(COPYING);
            self.queue_tick();
            self.stage_arrivals().await?;
            let has_tuples = self.stage.as_ref().map_or(self.inbox.has_tuples(), Stage::has_committed);
            let has_work = has_tuples || !self.jobs.is_empty() || self.base.outbox.has_unsent();
            if has_work && self.base.outbox.has_credit() {
                self.work().await?;
                take_turns().await;
            } else if self.snapshot.is_some() {
                take_turns().await;
            } else if has_work {
                if let Some(message) = self.base.wait_for_credit(None).await {
                    self.receive(message);
                }
            } else if let Some(barrier) = self.inbox.aligned() {
                self.pass(barrier).await?;
            } else if let Some(message) = self.base.mailbox.take(self.next_tick).await {
                self.receive(message);
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Tuples { inlet, slot, batch } => self.inbox.add(inlet, slot, batch),
            Message::Barrier { inlet, barrier } => {
                // A barrier starts only once the one before it is committed.
                self.stage.iter_mut().for_each(|stage| stage.commit(barrier.epoch - 1));
                self.inbox.add_barrier(inlet, barrier);
            }
            Message::Credit { link, bytes } => self.base.outbox.add_credit(link, bytes),
            Message::BarrierStarted(epoch) => self.stage.iter_mut().for_each(|stage| stage.open_for_barrier(epoch)),
            Message::Committed(epoch) => self.stage.iter_mut().for_each(|stage| stage.commit(epoch)),
            Message::Offer(offer) => self.base.offer = Some(offer),
            Message::Finish => self.is_finished = true,
            Message::Assign { .. } | Message::Pause(_) | Message::Wake => {}
        }
    }

    /// Passes the barrier on and hands over the state, unless the last ticks must come first.
    async fn pass(&mut self, mut barrier: Barrier) -> Result<(), Halt> {
        barrier.is_last &= self.stage.as_ref().is_none_or(Stage::is_empty);
        if barrier.is_last && !std::mem::replace(&mut self.is_done, true) {
            self.next_tick = None;
            if barrier.occasion == Occasion::End {
                self.queue_for_each_task(Cause::End);
            }
            return Ok(());
        }
        self.base.outbox.send_barrier(barrier);
        self.base.lease.renew()?;
        let mut snapshot = self.base.snapshot(barrier);
        for task in &mut self.tasks {
            task.flush().await?;
        }
        if let Some(stage) = &mut self.stage {
            snapshot.staged = stage.seal(barrier.epoch).await?;
            stage.is_on_probation = barrier.swaps_to.is_some();
        }
        snapshot.tasks = self.tasks.iter_mut().map(BoltTask::begin_snapshot).collect();
        self.snapshot = Some(snapshot);
        if let Some((old, offer)) = self.base.switch(barrier)
            && let Offer { dropped, tasks: NewTasks::Bolt(tasks), .. } = *offer
        {
            for (task, new) in self.tasks.iter_mut().zip(tasks) {
                task.switch(new, &old[self.base.id], &dropped, &self.base);
            }
        }
        self.inbox.release();
        Ok(())
    }

    /// Works on the snapshot for about `time`, and hands it over once it is whole.
    fn copy_state(&mut self, time: Duration) {
        let Some(snapshot) = &mut self.snapshot else { return };
        let started = Instant::now();
        let is_whole = self.tasks.iter_mut().all(|task| {
            loop {
                match task.table.copy_some() {
                    true if started.elapsed() < time => {}
                    has_more => break !has_more,
                }
            }
        });
        snapshot.pause = snapshot.pause.max(started.elapsed());
        if let Some(mut snapshot) = self.snapshot.take_if(|_| is_whole) {
            snapshot
                .tasks
                .iter_mut()
                .zip(&mut self.tasks)
                .for_each(|(own, task)| own.keyed = task.table.finish_delta());
            self.base.report_passed(snapshot);
        }
    }

    /// A task's slot, an input, and about `rows` tuples from the inbox, whose senders get credit.
    fn take_arrivals(&mut self, rows: usize) -> Option<(usize, usize, Batch)> {
        let inlets = &self.inlets;
        self.inbox
            .take(rows, |inlet, bytes| inlets[inlet].sender.send(Message::Credit { link: inlets[inlet].link, bytes }))
    }

    async fn stage_arrivals(&mut self) -> Result<(), Halt> {
        let Some(mut stage) = self.stage.take() else { return Ok(()) };
        let (was_full, rate) = (stage.is_full(), self.base.sizer.rate());
        while !stage.is_full()
            && let Some((slot, input, batch)) = self.take_arrivals(stage.rows_at_once(rate).min(MAX_ROWS))
        {
            let task = self.tasks[slot].index();
            stage.add(Staged { task, input, batch }, self.base.component(), rate).await?;
        }
        if stage.is_full() && !was_full {
            self.base.report(Report::StageIsFull);
        }
        self.stage = Some(stage);
        Ok(())
    }

    /// Ticks keep their beat, but missed ones are not made up for. The next is set only once the
    /// last is through, and at least half a period on, so that ticks never crowd out tuples.
    fn queue_tick(&mut self) {
        let Some(period) = self.base.component().tick.filter(|_| !self.is_done) else { return };
        let now = Instant::now();
        match self.next_tick {
            Some(due) if due <= now => {
                (self.last_tick, self.next_tick) = (due, None);
                self.queue_for_each_task(Cause::Tick);
            }
            None if self.jobs.is_empty() && !self.base.outbox.has_unsent() && self.base.outbox.has_credit() => {
                self.next_tick = Some((self.last_tick + period).max(now + period / 2))
            }
            _ => {}
        }
    }

    fn queue_for_each_task(&mut self, cause: Cause) {
        for (slot, task) in self.tasks.iter_mut().enumerate() {
            // A run that resumes may be past a task's last tick.
            if self.base.component().description.ticks && !task.has_ended {
                task.has_ended = cause == Cause::End;
                self.jobs.push_back(Job::without_tuples(slot, cause));
            }
        }
    }

    /// Makes one call.
    async fn work(&mut self) -> Result<(), Halt> {
        if self.jobs.is_empty() {
            let executors = self.base.component().executors;
            let next = match &mut self.stage {
                Some(stage) => stage
                    .take_committed(self.base.component())
                    .await?
                    .map(|Staged { task, input, batch }| (task / executors, input, batch)),
                None => self.take_arrivals(self.base.sizer.rows()),
            };
            self.jobs
                .extend(next.map(|(slot, input, batch)| Job::of_tuples(slot, input, self.base.component(), batch)));
        }
        let Some(job) = self.jobs.front_mut() else { return Ok(()) };
        if self.stage.is_some() {
            self.base.lease.renew()?;
        }
        let started = Instant::now();
        let pause = self.tasks[job.slot].step(job, &mut self.base).await?;
        if job.is_done() {
            self.jobs.pop_front();
        }
        self.base.outbox.send();
        self.base.counters.add_busy(started.elapsed());
        if pause.is_some() || started.elapsed() > SLOW_CALL {
            self.copy_state(Duration::MAX);
        }
        if let Some(pause) = pause {
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }
}
