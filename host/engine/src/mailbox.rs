//! What executors send one another. Mailboxes have no bound of their own: credit bounds the tuples
//! in them, and one barrier is in flight at a time.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::batch::Batch;
use crate::component::SavedSplit;
use crate::mesh::Remote;
use crate::placement::ExecutorId;
use crate::swap::Offer;
use crate::time::{SplitId, Watermarks};

/// Why a barrier is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Occasion {
    /// An epoch is over, and another follows.
    Epoch,
    /// The input has ended.
    End,
    /// The user asked to stop.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Barrier {
    pub epoch: u64,
    pub occasion: Occasion,
    /// The sender will send no more tuples. Barriers go on until that is true of every executor,
    /// since a bolt with staged tuples may emit after they are committed.
    pub is_last: bool,
    /// The tasks that have been offered this version switch to it, once they have passed the barrier.
    pub swaps_to: Option<u64>,
}

pub(crate) enum Message {
    /// Tuples for the task in this slot of the executor.
    Tuples { inlet: usize, slot: usize, batch: Batch },
    /// From the executor behind this inlet, or to a spout from the coordinator.
    Barrier { inlet: usize, barrier: Barrier },
    /// From the executor behind this inlet, of all that it sends after this.
    Watermarks { inlet: usize, watermarks: Watermarks },
    /// To a spout, from the parser that has this watermark: a tuple of the split had this time.
    Parsed { watermark: usize, split: SplitId, time: i64 },
    /// The receiver on this link has room for more bytes.
    Credit { link: usize, bytes: i64 },
    /// A split for the spout task in this slot.
    Assign { slot: usize, split: SavedSplit },
    /// To a spout: it has all its splits of those that there were at the start.
    Assigned,
    /// To a spout: emit nothing for now, or go on.
    Pause(bool),
    /// To a bolt that stages: this epoch's barrier has started, so all that is ahead of it must be let in.
    BarrierStarted(u64),
    /// This epoch is committed. Both this and the last may come after a later barrier, which takes another way.
    Committed(u64),
    /// New tasks, for a barrier that is yet to start.
    Offer(Box<Offer>),
    /// The last commit is made, and the executor is to end.
    Finish,
    /// A waiting spout has something to read.
    Wake,
}

#[derive(Clone)]
pub(crate) enum Address {
    /// In this worker, where a batch is passed as it is.
    Local(mpsc::UnboundedSender<Message>),
    Remote(Remote, ExecutorId),
}

impl Address {
    /// An executor that is gone has finished or failed, and the topology learns that from itself.
    pub fn send(&self, message: Message) {
        match self {
            Self::Local(mailbox) => _ = mailbox.send(message),
            Self::Remote(worker, executor) => worker.send(*executor, message),
        }
    }
}

pub(crate) struct Mailbox {
    receiver: mpsc::UnboundedReceiver<Message>,
    /// Also keeps the channel open.
    pub address: Address,
}

impl Mailbox {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { receiver, address: Address::Local(sender) }
    }

    pub fn try_take(&mut self) -> Option<Message> {
        self.receiver.try_recv().ok()
    }

    /// The next message, or `None` at the deadline.
    pub async fn take(&mut self, deadline: Option<Instant>) -> Option<Message> {
        match deadline {
            Some(deadline) => tokio::time::timeout_at(deadline.into(), self.receiver.recv()).await.ok()?,
            None => self.receiver.recv().await,
        }
    }
}

/// Tells a spout's executor, from any thread, that a waiting split can be read again.
#[derive(Clone)]
pub struct Waker(pub(crate) Address);

impl Waker {
    /// Has the executor call the spout again.
    pub fn wake(&self) {
        self.0.send(Message::Wake);
    }
}

/// Lets the other executors on this thread run. Tokio's own `yield_now` would also poll for I/O.
pub(crate) async fn take_turns() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
