//! The stored form of a task's changes in one epoch: a batch of deleted keys, then batches of keys
//! with their fields.

use gale_spec::{Field, Kind};

use super::Store;
use super::manifest::Segment;
use crate::batch::Batch;
use crate::failure::RunError;
use crate::state::Delta;

pub(super) fn encode(delta: Delta) -> Vec<u8> {
    let batches = || std::iter::once(&delta.deleted).chain(&delta.written);
    let mut bytes = Vec::with_capacity(batches().map(|batch| crate::outbox::cost(batch) as usize).sum());
    delta.deleted.encode(&mut bytes);
    // Each batch is freed as soon as it is copied.
    delta.written.into_iter().for_each(|batch| batch.encode(&mut bytes));
    bytes
}

/// Calls `apply` with each batch, and whether its keys were deleted. The rows were saved with the
/// fields `from`, and are wanted with the fields `to`.
pub(super) async fn load(
    store: &Store,
    segment: &Segment,
    from: &[Field],
    to: &[Field],
    mut apply: impl FnMut(&Batch, bool),
) -> Result<(), RunError> {
    let bytes = store.get(&segment.blob).await?;
    let with_key = |fields: &[Field]| [&[Field::new("", Kind::Bytes)], fields].concat();
    let (from, to, mut rest) = (with_key(from), with_key(to), &bytes[..]);
    let damaged = || store.damaged(&segment.blob.object, "holds no keyed state");
    apply(&Batch::decode(&mut rest, &[Kind::Bytes]).ok_or_else(damaged)?, true);
    while !rest.is_empty() {
        apply(&Batch::decode(&mut rest, &Field::kinds(&from)).ok_or_else(damaged)?.refit(&from, &to), false);
    }
    Ok(())
}
