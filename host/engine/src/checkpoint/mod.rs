//! Checkpoints: what executors hand over at a barrier, how it is stored, and how a run goes on
//! from it. `docs/internals.md` has the format.

mod commit;
mod copy;
mod fit;
mod inspect;
mod manifest;
mod mark;
mod origin;
mod record;
mod restore;
mod segment;
mod staged;
mod store;

use std::time::Duration;

use gale_spec::ComponentId;

use crate::batch::Batch;
use crate::component::SavedSplit;
use crate::mailbox::Barrier;
use crate::state::Delta;
use crate::stats::Totals;
pub(crate) use commit::Committer;
pub use fit::DroppedState;
pub(crate) use fit::{fit, kept_fields};
pub use inspect::{Committed, Rows};
pub(crate) use manifest::{Blob, Manifest, Saved, SplitRecord, TaskTimes};
pub use mark::Mark;
pub(crate) use origin::Origin;
pub(crate) use record::Record;
pub(crate) use restore::{RestoredTask, restage, restore_splits, restore_tasks};
pub(crate) use staged::{Piece, Staged};
pub use store::{Pointer, Register, Shared, Store};

/// One executor's part of a checkpoint.
pub(crate) struct Snapshot {
    pub component: ComponentId,
    pub barrier: Barrier,
    /// The tuples since the last one.
    pub totals: Totals,
    /// A spout's splits that have moved or ended since the last one.
    pub splits: Vec<SavedSplit>,
    pub tasks: Vec<TaskSnapshot>,
    pub staged: Vec<Piece>,
    /// How long it took to make.
    pub pause: Duration,
}

impl Snapshot {
    pub fn of(component: ComponentId, barrier: Barrier, totals: Totals) -> Self {
        Self {
            component,
            barrier,
            totals,
            splits: Vec::new(),
            tasks: Vec::new(),
            staged: Vec::new(),
            pause: Duration::ZERO,
        }
    }
}

pub(crate) struct TaskSnapshot {
    pub index: usize,
    pub keyed: Option<Delta>,
    pub task_state: Option<Batch>,
    pub has_ended: bool,
    pub times: Option<TaskTimes>,
}
