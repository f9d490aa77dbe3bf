//! A bolt's executor: runs its tasks one call at a time, whenever there is work and credit.

mod inbox;
mod job;
mod passing_time;
mod stage;
mod task;
mod timers;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::batch::Batch;
use crate::checkpoint::{Snapshot, Staged};
use crate::coordinator::Report;
use crate::executor::{Executor, Remains};
use crate::failure::Halt;
use crate::mailbox::{Address, Barrier, Message, Occasion, take_turns};
use crate::sizer::MAX_ROWS;
use crate::swap::{NewTasks, Offer};
use crate::time::{DAWN, Watermark, Watermarks};
pub(crate) use inbox::Inbox;
use job::{Duty, Job};
pub(crate) use stage::Stage;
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

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The input has ended, and the timers that are left fire.
    Closing,
    /// Its last tuples are sent, or its last ticks queued, so it has no more ticks or timers.
    Done,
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
    /// Those of the tuples that its tasks have yet to get.
    watermarks: Watermarks,
    last_tuples: Instant,
    clock_had_turn: bool,
    phase: Phase,
    is_finished: bool,
}

impl BoltExecutor {
    pub fn new(
        mut base: Executor,
        tasks: Vec<BoltTask>,
        inlets: Vec<Inlet>,
        stage: Option<Stage>,
        widest_window: usize,
    ) -> Self {
        base.stamper.latest = tasks.iter().map(|task| task.times.latest).max().unwrap_or(DAWN);
        let inputs = inlets.iter().map(|inlet| inlet.input);
        let inbox = Inbox::new(tasks.len(), base.component().inputs.len(), inputs, widest_window);
        Self {
            watermarks: vec![Watermark::UNKNOWN; base.plan.watermarks()],
            last_tuples: Instant::now(),
            clock_had_turn: false,
            base,
            tasks,
            inlets,
            inbox,
            jobs: VecDeque::new(),
            next_tick: None,
            last_tick: Instant::now(),
            stage,
            snapshot: None,
            phase: Phase::Running,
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
            self.stage_arrivals().await?;
            self.follow_time();
            self.queue_tick();
            let has_work = self.has_tuples() || !self.jobs.is_empty() || self.base.outbox.has_unsent();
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
            } else if let Some(message) =
                self.base.mailbox.take(self.next_tick.into_iter().chain(self.clock_deadline()).min()).await
            {
                self.receive(message);
            }
        }
    }

    fn has_tuples(&self) -> bool {
        self.stage.as_ref().map_or(self.inbox.has_tuples(), Stage::has_committed)
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Tuples { inlet, slot, batch } => self.inbox.add(inlet, slot, batch),
            Message::Watermarks { inlet, watermarks } => self.inbox.add_watermarks(inlet, watermarks),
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
            Message::Assign { .. } | Message::Assigned | Message::Parsed { .. } | Message::Pause(_) | Message::Wake => {
            }
        }
    }

    /// Passes the barrier on and hands over the state, unless the last timers and ticks must come first.
    async fn pass(&mut self, mut barrier: Barrier) -> Result<(), Halt> {
        barrier.is_last &= self.stage.as_ref().is_none_or(Stage::is_empty);
        if barrier.is_last && self.phase != Phase::Done {
            let is_end = barrier.occasion == Occasion::End;
            self.next_tick = None;
            self.phase = if is_end && self.phase == Phase::Running { Phase::Closing } else { Phase::Done };
            if is_end && self.phase == Phase::Done {
                self.queue_for_each_task(Duty::End);
            }
            return Ok(());
        }
        self.clock_had_turn = false;
        self.base.outbox.send_barrier(barrier);
        self.base.lease.renew()?;
        let mut snapshot = self.base.snapshot(barrier);
        for task in &mut self.tasks {
            task.flush().await?;
        }
        let watermarks = self.arrived_watermarks();
        if let Some(stage) = &mut self.stage {
            snapshot.staged = stage.seal(barrier.epoch, watermarks).await?;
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
                .for_each(|(own, task)| own.keyed = own.keyed.take().or(task.table.finish_delta()));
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
        let Some(period) = self.base.component().tick.filter(|_| self.phase == Phase::Running) else { return };
        let now = Instant::now();
        match self.next_tick {
            Some(due) if due <= now => {
                (self.last_tick, self.next_tick) = (due, None);
                self.queue_for_each_task(Duty::Tick);
            }
            None if self.jobs.is_empty() && !self.base.outbox.has_unsent() && self.base.outbox.has_credit() => {
                self.next_tick = Some((self.last_tick + period).max(now + period / 2))
            }
            _ => {}
        }
    }

    fn queue_for_each_task(&mut self, duty: Duty) {
        for (slot, task) in self.tasks.iter_mut().enumerate() {
            // A run that resumes may be past a task's last tick.
            if self.base.component().description.ticks && !task.has_ended {
                task.has_ended = duty == Duty::End;
                self.jobs.push_back(Job::without_rows(slot, duty));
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
            self.jobs.extend(next.map(|(slot, input, batch)| Job::of_rows(slot, Duty::Input(input), batch)));
            (self.last_tuples, self.clock_had_turn) = (Instant::now(), false);
        }
        let watermark = self.watermark();
        let Some(job) = self.jobs.front_mut() else { return Ok(()) };
        if self.stage.is_some() {
            self.base.lease.renew()?;
        }
        let started = Instant::now();
        let pause = self.tasks[job.slot].step(job, watermark, &mut self.base).await?;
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
