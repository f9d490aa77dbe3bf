//! An executor's way out: routes its tasks' tuples, and counts the credit that they use.

use std::collections::VecDeque;

use gale_spec::Input;

use crate::batch::{Batch, Column};
use crate::component::Emitted;
use crate::grouping::Router;
use crate::mailbox::{Address, Barrier, Message};
use crate::time::Watermarks;

/// What a batch costs beyond its values, so that credit bounds tiny and empty ones too.
const BATCH_OVERHEAD_BYTES: usize = 256;
/// Kept fields multiply: a long line may be copied onto each of its words. So much is copied at a time.
const KEPT_BYTES_AT_ONCE: usize = 1 << 19;

/// The credit that a link starts with: enough for one batch, so that a slow receiver is not flooded.
pub(crate) const FIRST_CREDIT: i64 = 1;

/// The credit that a batch uses.
pub(crate) fn cost(batch: &Batch) -> i64 {
    (batch.bytes() + batch.rows() + BATCH_OVERHEAD_BYTES) as i64
}

/// To one executor, for one of its inputs.
struct Link {
    address: Address,
    inlet: usize,
    credit: i64,
}

/// To one input of a bolt.
struct Route {
    stream: usize,
    /// A link for each of the bolt's executors.
    links: std::ops::Range<usize>,
    /// One for each task of this executor.
    routers: Vec<Router>,
    takes_watermarks: bool,
}

/// Tuples that a task emitted and that are still to be sent.
pub(crate) struct Outgoing {
    pub slot: usize,
    pub stream: usize,
    pub emitted: Emitted,
    /// The kept fields of the input that the causes point into.
    pub kept: Batch,
    /// Gale's own fields, for each tuple.
    pub stamps: Batch,
}

#[derive(Default)]
pub(crate) struct Outbox {
    links: Vec<Link>,
    routes: Vec<Route>,
    links_without_credit: usize,
    unsent: VecDeque<Outgoing>,
    /// The last that were sent, for as long as they stand.
    watermarks: Watermarks,
}

impl Outbox {
    pub fn link_count(&self) -> usize {
        self.links.len()
    }

    /// Adds a bolt's input, whose executors each know this one by `inlet`.
    pub fn add_route(&mut self, input: &Input, routers: Vec<Router>, receivers: &[Address], inlet: usize) {
        let first = self.links.len();
        self.links.extend(receivers.iter().map(|address| Link {
            address: address.clone(),
            inlet,
            credit: FIRST_CREDIT,
        }));
        let takes_watermarks = !input.watermarks.is_empty();
        self.routes.push(Route { stream: input.stream, links: first..self.links.len(), routers, takes_watermarks });
    }

    pub fn is_read(&self, stream: usize) -> bool {
        self.routes.iter().any(|route| route.stream == stream)
    }

    pub fn has_credit(&self) -> bool {
        self.links_without_credit == 0
    }

    pub fn add_credit(&mut self, link: usize, bytes: i64) {
        let credit = &mut self.links[link].credit;
        self.links_without_credit -= usize::from(*credit <= 0 && *credit + bytes > 0);
        *credit += bytes;
    }

    /// Queues tuples, or drops them if nobody reads their stream.
    pub fn push(&mut self, outgoing: Outgoing) {
        if outgoing.emitted.tuples.rows() > 0 && self.is_read(outgoing.stream) {
            self.unsent.push_back(outgoing);
        }
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Sends what is queued, for as long as there is credit.
    pub fn send(&mut self) {
        while self.has_credit() && self.has_unsent() {
            self.send_some();
        }
    }

    /// Sends all that is queued, which for a spout is the output of one call.
    pub fn send_all(&mut self) {
        while self.has_unsent() {
            self.send_some();
        }
    }

    fn send_some(&mut self) {
        if let Some(mut outgoing) = self.unsent.pop_front() {
            let (batch, targets) = (outgoing.take_some(), outgoing.emitted.targets.clone());
            for route in self.routes.iter_mut().filter(|route| route.stream == outgoing.stream) {
                let links = &mut self.links[route.links.clone()];
                let named = &targets[..targets.len().min(batch.rows())];
                route.routers[outgoing.slot].route(&batch, named, |task, batch| {
                    let slot = task / links.len();
                    let link = &mut links[task % links.len()];
                    self.links_without_credit += usize::from(link.credit > 0 && link.credit <= cost(&batch));
                    link.credit -= cost(&batch);
                    link.address.send(Message::Tuples { inlet: link.inlet, slot, batch });
                });
            }
            // A receiver takes tuples to mean that their sender is quiet no more.
            self.watermarks.retain(|watermark| watermark.quiet_until.is_none());
            if outgoing.skip(batch.rows()) {
                self.unsent.push_front(outgoing);
            }
        }
    }

    /// Sends them unless they are no news.
    pub fn send_watermarks(&mut self, watermarks: Watermarks) {
        assert!(!self.has_unsent(), "a watermark overtakes no tuple");
        if watermarks != self.watermarks {
            let routes = self.routes.iter().filter(|route| route.takes_watermarks);
            for link in routes.flat_map(|route| &self.links[route.links.clone()]) {
                link.address.send(Message::Watermarks { inlet: link.inlet, watermarks: watermarks.clone() });
            }
            self.watermarks = watermarks;
        }
    }

    pub fn send_barrier(&self, barrier: Barrier) {
        assert!(!self.has_unsent(), "a barrier overtakes no tuple");
        self.links.iter().for_each(|link| link.address.send(Message::Barrier { inlet: link.inlet, barrier }));
    }
}

impl Outgoing {
    /// The first tuples, with their kept fields and stamps.
    fn take_some(&self) -> Batch {
        let (Emitted { tuples, causes, .. }, kept) = (&self.emitted, self.kept.columns());
        if kept.is_empty() {
            return tuples.clone().beside(self.stamps.clone());
        }
        let mut bytes = 0;
        let texts: Vec<&Column> = kept.iter().filter(|column| column.kind().is_variable()).collect();
        let fitting = causes.iter().position(|cause| {
            bytes += 8 * kept.len() + texts.iter().map(|column| column.bytes_at(*cause as usize)).sum::<usize>();
            bytes > KEPT_BYTES_AT_ONCE
        });
        let rows = fitting.map_or(tuples.rows(), |last| last + 1);
        let copy = |column: &Column| {
            if causes.is_empty() { Column::null(column.kind(), rows) } else { column.pick(&causes[..rows]) }
        };
        Batch::new(
            rows,
            tuples.columns().iter().map(|column| column.slice(0, rows)).chain(kept.iter().map(copy)).collect(),
        )
        .beside(self.stamps.slice(0, rows))
    }

    /// Leaves out the first `rows` tuples, and says whether there are more.
    fn skip(&mut self, rows: usize) -> bool {
        let Emitted { tuples, causes, targets, .. } = &mut self.emitted;
        let left = tuples.rows() - rows;
        if left > 0 {
            (*tuples, self.stamps) = (tuples.slice(rows, left), self.stamps.slice(rows, left));
            for numbers in [causes, targets].into_iter().filter(|numbers| !numbers.is_empty()) {
                *numbers = numbers.slice(rows, left);
            }
        }
        left > 0
    }
}
