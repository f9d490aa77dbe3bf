//! What a run that ends with a commit leaves to the next in its process, which then need not read it back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::checkpoint::Blob;
use crate::lock::locked;
use crate::state::Table;

/// By the component's name, and then by task.
pub(crate) type Tables = HashMap<String, HashMap<usize, Table>>;

/// Passes keyed state from one run to the next. Clones share it.
#[derive(Clone, Default)]
pub struct Estate(Arc<Mutex<Option<(Blob, Tables)>>>);

impl Estate {
    /// The tables are as the commit with this manifest has them.
    pub(crate) fn leave(&self, manifest: Blob, tables: Tables) {
        *locked(&self.0) = Some((manifest, tables));
    }

    /// Empty unless the run goes on from that very commit.
    pub(crate) fn inherit(&self, manifest: Option<&Blob>) -> Tables {
        let left = locked(&self.0).take();
        left.filter(|(last, _)| Some(last) == manifest).map(|(_, tables)| tables).unwrap_or_default()
    }
}
