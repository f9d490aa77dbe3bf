//! Tells whether a store's folder is still there. If it is unmounted, moved or deleted, a write
//! would make it anew, and a commit would then be half in one folder and half in the other.

use std::path::PathBuf;

use crate::failure::RunError;

/// A file that the folder has had from the start. By default there is nothing to check.
#[derive(Clone, Default)]
pub struct Mark(pub Option<PathBuf>);

impl Mark {
    /// Fails unless the folder is there.
    pub async fn check(&self) -> Result<(), RunError> {
        let Some(path) = self.0.clone() else { return Ok(()) };
        tokio::task::spawn_blocking(move || {
            let folder = path.parent().unwrap_or(&path).display();
            path.metadata()
                .map(drop)
                .map_err(|error| RunError::outside(format!("the folder `{folder}` is away: {error}")))
        })
        .await?
    }

    /// The result of `work`, if the folder is there both before and after.
    pub async fn around<T>(&self, work: impl Future<Output = T>) -> Result<T, RunError> {
        self.check().await?;
        let result = work.await;
        self.check().await.map(|()| result)
    }
}
