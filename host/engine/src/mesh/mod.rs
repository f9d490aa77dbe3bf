//! The links between a topology's workers. Each pair has a channel for tuples and barriers, and
//! one for all else. Both are always read, since credit bounds what is sent: so a slow task holds
//! up its own links and nothing more.

mod flow;
pub mod frame;

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use crate::failure::RunError;
use crate::mailbox::{Address, Message};
use crate::placement::{ExecutorId, LEAD, Placement};
use crate::protocol::{Notice, Order};
use crate::time::SplitId;
pub(crate) use flow::{Receiver, Receivers};

/// Frames that are queued together are written together, up to about this size.
const WRITTEN_AT_ONCE: usize = 1 << 18;

/// An ordered stream of bytes each way.
pub struct Channel {
    /// What the other worker writes.
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    /// What it reads.
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
}

/// Another worker of the same run.
pub struct Peer {
    /// Its index in the placement.
    pub worker: usize,
    /// What a message calls it.
    pub name: String,
    /// For credit, orders and notices.
    pub control: Channel,
    /// For tuples and barriers.
    pub tuples: Channel,
    /// Where the channels are read and written.
    pub runtime: Handle,
}

#[derive(Deserialize, Serialize)]
enum Signal {
    Credit(ExecutorId, usize, i64),
    Parsed(ExecutorId, usize, SplitId, i64),
    Order(Order),
    Notice(Notice),
}

/// The way to another worker. If that is gone, [`Mesh::broken`] says so.
#[derive(Clone)]
pub(crate) struct Remote {
    control: UnboundedSender<Signal>,
    tuples: UnboundedSender<(ExecutorId, Message)>,
}

impl Remote {
    pub fn send(&self, to: ExecutorId, message: Message) {
        match message {
            Message::Credit { link, bytes } => _ = self.control.send(Signal::Credit(to, link, bytes)),
            Message::Parsed { watermark, split, time } => {
                _ = self.control.send(Signal::Parsed(to, watermark, split, time))
            }
            message => _ = self.tuples.send((to, message)),
        }
    }
}

/// Sends to any worker of the run, this one included.
#[derive(Clone)]
pub(crate) struct Post {
    worker: usize,
    remotes: Arc<[Option<Remote>]>,
    orders: UnboundedSender<Order>,
    notices: UnboundedSender<(usize, Notice)>,
}

impl Post {
    /// `None` for an executor of this worker.
    pub fn address_of(&self, executor: ExecutorId, placement: &Placement) -> Option<Address> {
        Some(Address::Remote(self.remotes[placement.seat(executor).worker].clone()?, executor))
    }

    pub fn order(&self, worker: usize, order: Order) {
        match &self.remotes[worker] {
            Some(remote) => _ = remote.control.send(Signal::Order(order)),
            None => _ = self.orders.send(order),
        }
    }

    pub fn order_all(&self, order: &Order) {
        (0..self.remotes.len()).for_each(|worker| self.order(worker, order.clone()));
    }

    pub fn notify(&self, notice: Notice) {
        match &self.remotes[LEAD] {
            Some(remote) => _ = remote.control.send(Signal::Notice(notice)),
            None => _ = self.notices.send((self.worker, notice)),
        }
    }
}

/// What comes to this worker, and if it leads, to the lead.
pub(crate) struct Inboxes {
    pub orders: UnboundedReceiver<Order>,
    pub notices: UnboundedReceiver<(usize, Notice)>,
}

type Queues = (UnboundedReceiver<Signal>, UnboundedReceiver<(ExecutorId, Message)>);

/// Dropping it closes every channel.
pub(crate) struct Mesh {
    pub post: Post,
    unconnected: Vec<(Peer, Queues)>,
    pumps: JoinSet<RunError>,
}

impl Mesh {
    pub fn new(placement: &Placement, peers: Vec<Peer>) -> (Self, Inboxes) {
        let (mut remotes, mut unconnected) = (vec![None; placement.workers], Vec::new());
        for peer in peers {
            let ((control, signals), (tuples, messages)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
            remotes[peer.worker] = Some(Remote { control, tuples });
            unconnected.push((peer, (signals, messages)));
        }
        assert_eq!(unconnected.len() + 1, placement.workers, "each other worker is a peer");
        let ((order, orders), (notice, notices)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let post = Post { worker: placement.worker, remotes: remotes.into(), orders: order, notices: notice };
        (Self { post, unconnected, pumps: JoinSet::new() }, Inboxes { orders, notices })
    }

    /// Starts to read and write the channels.
    pub fn connect(&mut self, receivers: Receivers) {
        let receivers = Arc::new(receivers);
        for (Peer { worker, name, control, tuples, runtime }, (signals, messages)) in self.unconnected.drain(..) {
            let (post, receivers) = (self.post.clone(), receivers.clone());
            let pump = async move {
                let Err(cause) = tokio::select! {
                    broken = write_all(control.writer, signals, frame::push_json) => broken,
                    broken = read_signals(control.reader, worker, &post, &receivers) => broken,
                    broken = write_all(tuples.writer, messages, flow::push) => broken,
                    broken = read_tuples(tuples.reader, &receivers) => broken,
                };
                RunError::outside(format!("the link to {name} broke: {}", crate::failure::root_cause(&cause)))
            };
            self.pumps.spawn_on(pump, &runtime);
        }
    }

    /// Waits until a link breaks, which with no peers is never.
    pub async fn broken(&mut self) -> RunError {
        match self.pumps.join_next().await {
            Some(ended) => ended.unwrap_or_else(RunError::from),
            None => std::future::pending().await,
        }
    }
}

type Broken = io::Result<std::convert::Infallible>;

async fn write_all<T>(
    mut writer: impl AsyncWrite + Unpin,
    mut queue: UnboundedReceiver<T>,
    push: impl Fn(&mut Vec<u8>, &T) -> io::Result<()>,
) -> Broken {
    let mut frames = Vec::new();
    loop {
        push(&mut frames, &queue.recv().await.expect("the pump holds a sender"))?;
        while frames.len() < WRITTEN_AT_ONCE
            && let Ok(next) = queue.try_recv()
        {
            push(&mut frames, &next)?;
        }
        writer.write_all(&frames).await?;
        frames.clear();
        frames.shrink_to(4 * WRITTEN_AT_ONCE);
    }
}

async fn read_signals(mut reader: impl AsyncRead + Unpin, from: usize, post: &Post, receivers: &Receivers) -> Broken {
    loop {
        match frame::receive(&mut reader).await? {
            Signal::Credit(to, link, bytes) => receivers.give_credit(to, link, bytes)?,
            Signal::Parsed(to, watermark, split, time) => receivers.give_time(to, watermark, split, time)?,
            Signal::Order(order) if from == LEAD => _ = post.orders.send(order),
            Signal::Notice(notice) if post.worker == LEAD => _ = post.notices.send((from, notice)),
            _ => return Err(frame::malformed("it is for the lead to send or to get")),
        }
    }
}

async fn read_tuples(mut reader: impl AsyncRead + Unpin, receivers: &Receivers) -> Broken {
    loop {
        receivers.deliver(&frame::read(&mut reader, flow::MAX_FRAME_BYTES).await?)?;
    }
}
