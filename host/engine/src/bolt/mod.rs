//! A bolt's executor: runs its tasks one call at a time, whenever there is work and credit.

mod inbox;
mod task;

use std::collections::VecDeque;
use std::time::Instant;

use crate::component::Cause;
use crate::coordinator::Report;
use crate::executor::Executor;
use crate::failure::Halt;
use crate::mailbox::{Address, Barrier, Message, take_turns};
use inbox::Inbox;
pub(crate) use task::BoltTask;
use task::Job;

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
    has_ended: bool,
}

impl BoltExecutor {
    pub fn new(base: Executor, tasks: Vec<BoltTask>, inlets: Vec<Inlet>, widest_window: usize) -> Self {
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
            has_ended: false,
        }
    }

    pub async fn run(mut self) -> Result<(), Halt> {
        self.last_tick = Instant::now();
        loop {
            while let Some(message) = self.base.mailbox.try_take() {
                self.receive(message);
            }
            self.base.outbox.send();
            self.queue_tick();
            let has_work = !self.jobs.is_empty() || self.inbox.has_tuples() || self.base.outbox.has_unsent();
            if has_work && self.base.outbox.has_credit() {
                self.work().await?;
                take_turns().await;
            } else if has_work {
                let message = self.base.wait_for_credit().await;
                self.receive(message);
            } else if let Some(barrier) = self.inbox.aligned() {
                if barrier == Barrier::End && !std::mem::replace(&mut self.has_ended, true) {
                    self.queue_for_each_task(Cause::End);
                    continue;
                }
                self.base.outbox.send_barrier(barrier);
                self.base.report(Report::Passed);
                if barrier != Barrier::Epoch {
                    return Ok(());
                }
                self.inbox.release();
            } else if let Some(message) = self.base.mailbox.take(self.next_tick).await {
                self.receive(message);
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Tuples { inlet, slot, batch } => self.inbox.add(inlet, slot, batch),
            Message::Barrier { inlet, barrier } => self.inbox.add_barrier(inlet, barrier),
            Message::Credit { link, bytes } => self.base.outbox.add_credit(link, bytes),
            Message::Assign { .. } | Message::Committed | Message::Wake => {}
        }
    }

    /// Ticks keep their beat, but those that were missed are not made up for.
    fn queue_tick(&mut self) {
        let Some(period) = self.base.component().tick.filter(|_| !self.has_ended) else { return };
        let now = Instant::now();
        match self.next_tick {
            Some(due) if due <= now => {
                (self.last_tick, self.next_tick) = (due, None);
                self.queue_for_each_task(Cause::Tick);
            }
            None if self.jobs.is_empty() => {
                self.next_tick = Some(Some(self.last_tick + period).filter(|due| *due > now).unwrap_or(now + period))
            }
            _ => {}
        }
    }

    fn queue_for_each_task(&mut self, cause: Cause) {
        if self.base.component().description.ticks {
            self.jobs.extend((0..self.tasks.len()).map(|slot| Job::without_tuples(slot, cause)));
        }
    }

    /// Makes one call.
    async fn work(&mut self) -> Result<(), Halt> {
        if self.jobs.is_empty() {
            let inlets = &self.inlets;
            let refund =
                |inlet: usize, bytes| inlets[inlet].sender.send(Message::Credit { link: inlets[inlet].link, bytes });
            let taken = self.inbox.take(self.base.sizer.rows(), refund);
            self.jobs
                .extend(taken.map(|(slot, input, batch)| Job::of_tuples(slot, input, self.base.component(), batch)));
        }
        let Some(job) = self.jobs.front_mut() else { return Ok(()) };
        let started = Instant::now();
        let pause = self.tasks[job.slot].step(job, &mut self.base).await?;
        if job.is_done() {
            self.jobs.pop_front();
        }
        self.base.outbox.send();
        self.base.counters.add_busy(started.elapsed());
        if let Some(pause) = pause {
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }
}
