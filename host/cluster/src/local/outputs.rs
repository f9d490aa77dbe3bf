//! Locks on the folders that a run writes parts to, so that no other run writes over them.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use gale_engine::locked;

use crate::definition::Shape;
use crate::setback::Setback;

/// By device and inode.
#[derive(Default)]
pub(super) struct Outputs(Mutex<HashMap<(u64, u64), File>>);

impl Outputs {
    /// A folder that cannot be made or locked is left for its bolt to find out about.
    pub fn claim(&self, shape: &Shape) -> Result<(), Setback> {
        for component in &shape.components {
            let open = |path: &String| {
                let folder = fs::create_dir_all(path).and_then(|()| File::open(path)).ok()?;
                folder.metadata().ok().map(|status| ((status.dev(), status.ino()), folder))
            };
            let known = component.output.as_ref().filter(|path| !path.contains("${env:"));
            let Some((id, folder)) = known.and_then(open).filter(|(id, _)| !locked(&self.0).contains_key(id)) else {
                continue;
            };
            if let Err(TryLockError::WouldBlock) = folder.try_lock() {
                return Err(component.output_is_taken("another run"));
            }
            locked(&self.0).insert(id, folder);
        }
        Ok(())
    }
}
