//! Checkpoints: what executors hand over at a barrier, how it is stored, and how a run goes on
//! from it. `docs/internals.md` has the format.

mod commit;
mod fit;
mod inspect;
mod manifest;
mod restore;
mod segment;
mod staged;
mod store;

use std::time::Duration;

use gale_spec::ComponentId;

use crate::batch::Batch;
use crate::component::SavedSplit;
use crate::state::Delta;
pub(crate) use commit::Committer;
pub use fit::DroppedState;
pub(crate) use fit::fit;
pub use inspect::{Committed, Rows};
pub(crate) use manifest::{Blob, Manifest, Phase, Saved};
pub(crate) use restore::{RestoredTask, restage, restore_splits, restore_tasks};
pub(crate) use staged::{Piece, Staged};
pub use store::Store;

/// One executor's part of a checkpoint.
pub(crate) struct Snapshot {
    pub component: ComponentId,
    /// A spout's splits that have moved or ended since the last one.
    pub splits: Vec<SavedSplit>,
    pub tasks: Vec<TaskSnapshot>,
    pub staged: Vec<Piece>,
    /// How long it took to make.
    pub pause: Duration,
}

impl Snapshot {
    pub fn of(component: ComponentId) -> Self {
        Self { component, splits: Vec::new(), tasks: Vec::new(), staged: Vec::new(), pause: Duration::ZERO }
    }
}

pub(crate) struct TaskSnapshot {
    pub index: usize,
    pub keyed: Option<Delta>,
    pub task_state: Option<Batch>,
    pub has_ended: bool,
}
