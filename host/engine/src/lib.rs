//! Runs a checked plan: batches, groupings, state, executors and barriers.
//!
//! Each executor is an async task with a mailbox. Decisions live in types that do no I/O
//! (`Inbox`, `Coordinator`, `Sizer`, `Pacer`), and thin loops drive them.

mod backoff;
mod batch;
mod bolt;
mod checkpoint;
mod component;
mod controls;
mod coordinator;
mod estate;
mod executor;
mod failure;
mod grouping;
mod key;
mod lead;
mod lease;
mod linking;
mod lock;
mod mailbox;
mod mesh;
mod opening;
mod outbox;
mod part;
mod placement;
mod protocol;
#[cfg(test)]
mod simulation;
mod sizer;
mod spout;
mod state;
mod stats;
mod swap;
mod time;
mod topology;
mod trial;

pub use batch::{Batch, BatchBuilder, Column, ColumnBuilder, Value, Values, printable};
pub use checkpoint::{Committed, DroppedState, Mark, Pointer, Register, Rows, Shared, Store};
pub use component::{
    Bolt, BoltFactory, Call, Cause, Code, Console, Emitted, Fault, Keeper, KeyedChanges, KeyedState, Level, Progress,
    Read, Resumed, RowFailure, SavedSplit, Spout, SpoutFactory, Step, TaskContext, Unfit, Unparsed,
};
pub use controls::Controls;
pub use estate::Estate;
pub use failure::{Blame, RunError, root_cause, shortened};
pub use lease::Lease;
pub use lock::locked;
pub use mailbox::Waker;
pub use mesh::{Channel, Peer, frame};
pub use placement::{LEAD, Placement, Seat};
pub use state::{Delta, Entries, RowStore};
pub use stats::{Commits, Counts, Stats, Totals};
pub use swap::Swap;
pub use time::{Agenda, DAWN, micros};
pub use topology::{Options, Outcome, Topology};
pub use trial::Trial;
