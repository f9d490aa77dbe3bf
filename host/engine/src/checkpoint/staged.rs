//! Tuples that wait for a commit, and their stored form: a task, an input and a batch, over and over.

use gale_spec::Kind;

use super::{Blob, Store};
use crate::batch::Batch;
use crate::failure::RunError;

/// Tuples for one task, from one of its inputs.
#[derive(Clone)]
pub(crate) struct Staged {
    pub task: usize,
    pub input: usize,
    pub batch: Batch,
}

/// Some of what an executor has staged.
#[derive(Clone)]
pub(crate) enum Piece {
    Held(Vec<Staged>),
    Stored(Blob),
}

impl Staged {
    pub fn encode(all: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(all.iter().map(|staged| crate::outbox::cost(&staged.batch) as usize).sum());
        for Self { task, input, batch } in all {
            bytes.extend([*task as u32, *input as u32].map(u32::to_le_bytes).as_flattened());
            batch.encode(&mut bytes);
        }
        bytes
    }

    /// `kinds` has those of each input's fields.
    pub async fn load(store: &Store, blob: &Blob, kinds: &[Vec<Kind>]) -> Result<Vec<Self>, RunError> {
        let bytes = store.get(blob).await?;
        let (mut rest, mut all) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            all.push(
                Self::decode(&mut rest, kinds).ok_or_else(|| store.damaged(&blob.object, "holds no staged tuples"))?,
            );
        }
        Ok(all)
    }

    fn decode(rest: &mut &[u8], kinds: &[Vec<Kind>]) -> Option<Self> {
        let mut number = || Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize);
        let (task, input) = (number()?, number()?);
        Some(Self { task, input, batch: Batch::decode(rest, kinds.get(input)?)? })
    }
}
