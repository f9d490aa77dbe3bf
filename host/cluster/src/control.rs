//! What a command can ask of whoever keeps a topology's records: nimbus, or a `gale run`.

use std::time::Duration;

use gale_engine::{Channel, frame};
use gale_wasm::{MAX_WASM_BYTES, Wasm};
use serde::{Deserialize, Serialize};

use crate::definition::{Definition, load_component, prune, save_component};
use crate::depot::Depot;
use crate::records::{Change, Deed, Goal, Wanted};
use crate::setback::Setback;

/// What both are called in an envelope.
pub(crate) const CONTROLLER: &str = "nimbus";

const VERSIONS_BETWEEN_PRUNINGS: u64 = 10;

#[derive(Deserialize, Serialize)]
pub(crate) struct Command {
    pub topology: String,
    pub verb: Verb,
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Verb {
    /// Which of these components does the store lack?
    Lacks(Vec<String>),
    /// Store the component that follows, as a frame.
    Put,
    /// The reply is the new version's number, or `None` if another change has come first.
    Submit(Box<Definition>, Change),
    /// The reply is the definition with this digest.
    Definition(String),
    Steer(Steering),
    /// The reply is a [`crate::status::Sight`]. On a cluster, a command looks for itself.
    Look,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) enum Steering {
    Activate,
    Deactivate,
    /// End this version's probation.
    Reject(u64),
    Kill {
        patience: Duration,
        purges: bool,
    },
}

impl Steering {
    pub fn apply(self, topology: &str, wanted: Option<Wanted>) -> Result<Wanted, Setback> {
        let is_found =
            |wanted: &Wanted| wanted.now.goal != Goal::Killed || matches!(self, Self::Kill { purges: true, .. });
        let mut wanted = wanted.filter(is_found).ok_or_else(|| unknown(topology))?;
        match self {
            Self::Activate | Self::Deactivate => {
                let is_active = matches!(self, Self::Activate);
                let verb = if is_active { "activate" } else { "deactivate" };
                wanted
                    .set_active(is_active)
                    .map_err(|cause| Setback::Command(format!("cannot {verb} `{topology}`: {cause}")))?;
            }
            Self::Reject(version) => wanted.rejected = Some(version),
            Self::Kill { patience, purges } => {
                wanted.kill(now().saturating_add(patience.as_millis().try_into().unwrap_or(i64::MAX)), purges);
            }
        }
        Ok(wanted)
    }
}

pub(crate) fn overtaken() -> Setback {
    Setback::Failed("another change has come first".to_owned())
}

/// A change is made only to the version that it was worked out for.
pub(crate) fn submit(old: Option<Wanted>, definition: &str, change: &Change) -> Result<Wanted, Setback> {
    let has_ended = |old: &Wanted| old.now.goal == Goal::Killed || old.has_finished();
    if old.as_ref().map_or(0, |old| old.last_number) != change.after
        || (change.deed != Deed::Submit && old.as_ref().is_none_or(has_ended))
    {
        return Err(overtaken());
    }
    Wanted::submit(old, definition.to_owned(), change.clone())
}

/// It reads every definition that is kept, so it is not done for each version.
pub(crate) async fn prune_now_and_then(depot: &Depot, wanted: &Wanted) {
    if wanted.last_number.is_multiple_of(VERSIONS_BETWEEN_PRUNINGS) {
        let _ = prune(depot, wanted.needed_definitions()).await;
    }
}

/// In milliseconds since 1970.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(crate) fn unknown(topology: &str) -> Setback {
    Setback::Command(format!("there is no topology `{topology}`"))
}

/// One that is damaged is lacking too.
pub(crate) async fn lacking(depot: &Depot, digests: Vec<String>) -> Result<Vec<String>, Setback> {
    let mut lacking = Vec::new();
    for digest in digests {
        if load_component(depot, &digest).await.is_err() {
            lacking.push(digest);
        }
    }
    Ok(lacking)
}

pub(crate) async fn put(depot: &Depot, channel: &mut Channel) -> Result<(), Setback> {
    let wasm = Wasm::new(frame::read(&mut channel.reader, MAX_WASM_BYTES).await.map_err(Setback::outside)?);
    save_component(depot, &wasm).await
}
