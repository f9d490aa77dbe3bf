//! Changes to a topology. Each is worked out against the version that runs, waits its turn, and
//! returns once it has committed or been refused.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use gale_engine::{DroppedState, frame};
use gale_spec::{Field, Problems, Source, Spec, SpecError, suggest};
use gale_wasm::{MAX_WASM_BYTES, Wasm};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

use super::drafts::{Draft, Edit};
use super::{Client, FIRST_POLL, HINDERED_PATIENCE, Polling, Target};
use crate::control::{CONTROLLER, Command, Steering, Verb};
use crate::definition::Definition;
use crate::records::{Deed, Entry, Goal, Wanted};
use crate::rpc;
use crate::setback::Setback;
use crate::status::Status;

/// How long a change may take before the command asks what it is waiting for.
const SLOW: Duration = Duration::from_secs(2);

/// How a change is to be made.
#[derive(Default)]
pub struct Terms {
    /// Start anew, and lose any state.
    pub is_fresh: bool,
    /// Go on from this save, and lose any state.
    pub from: Option<String>,
    /// Saved state that may be lost.
    pub dropped: Vec<DroppedState>,
    /// How long new code is tried before it commits.
    pub probation: Duration,
    /// Only work out the difference.
    pub is_dry: bool,
}

/// What came of a change.
#[derive(Default)]
pub struct Applied {
    /// From the version that ran, a line for each thing.
    pub difference: Vec<String>,
    /// The new version, if one was made.
    pub entry: Option<Entry>,
    /// How the topology stands, if there is one.
    pub status: Option<Status>,
}

/// Why a change was not made.
pub enum Refusal {
    /// At places in the spec that it would have had.
    Spec(SpecError),
    /// For any other cause.
    Other(Setback),
}

impl From<Setback> for Refusal {
    fn from(setback: Setback) -> Self {
        Self::Other(setback)
    }
}

impl Refusal {
    pub(super) fn of(setback: Setback, source: &Source) -> Self {
        match (setback, Spec::of(source, &|_| false)) {
            (Setback::Spec(found), Ok(spec)) => {
                let mut problems = Problems::default();
                problems.extend(found);
                Self::Spec(spec.error(problems))
            }
            (other, _) => Self::Other(other),
        }
    }
}

impl Client {
    /// `show` is given the difference before it is applied, and `tell` whatever the change has to wait for.
    pub async fn change(
        &self,
        topology: &str,
        edit: &Edit,
        terms: &Terms,
        show: impl Fn(&[String]),
        tell: impl Fn(&str),
    ) -> Result<Applied, Refusal> {
        if matches!(edit, Edit::Rollback) && self.end_probation(topology, &tell).await? {
            return Ok(Applied { status: self.look(topology, true).await?.status(topology), ..Applied::default() });
        }
        loop {
            let wanted = self.await_turn(topology, matches!(edit, Edit::Spec(..) | Edit::Saved), &tell).await?;
            let listed = wanted.as_ref().filter(|wanted| wanted.now.goal != Goal::Killed);
            let current = match listed {
                Some(wanted) => self.definition(topology, &wanted.now.version.definition).await,
                None => Err(self.unknown_to_change(topology, edit).await),
            };
            let Draft { definition, wasm, mut change } = self.draft(topology, edit, terms, listed, &current).await?;
            let old = current.as_ref().ok().map(|current| &current.shape);
            let difference = definition.shape.difference(old);
            let is_well = listed.is_some_and(|wanted| wanted.is_to_run() && wanted.fallback.is_none());
            let is_idle = difference.is_empty() && change.dropped.is_empty() && !terms.is_fresh && terms.from.is_none();
            let has_members = listed.is_some_and(|wanted| !wanted.members.is_empty());
            if terms.is_dry || (is_well && is_idle && change.deed == Deed::Submit && !has_members) {
                show(&difference);
                for lost in old.map(|old| definition.shape.lost_state(old, &change.dropped)).unwrap_or_default() {
                    tell(&format!("if `{lost}` holds any state, this needs `--drop-state {lost}`"));
                }
                return Ok(Applied {
                    difference,
                    entry: None,
                    status: self.look(topology, true).await?.status(topology),
                });
            }

            for DroppedState { component, field } in &terms.dropped {
                let state = old.and_then(|old| Some(&old.component(component)?.state)).filter(|_| terms.from.is_none());
                if let (Some(state), Some(field)) = (state, field)
                    && Field::position(state, field).is_none()
                {
                    tell(&format!(
                        "`{component}` has no field `{field}` to drop; {}",
                        suggest(field, Field::names(state))
                    ));
                }
            }
            if let Some(place) = &terms.from {
                change.seed = Some(self.seed(topology, place, listed).await?);
            }
            change.after = wanted.as_ref().map_or(0, |wanted| wanted.last_number);
            change.tried.extend(old.map(|old| definition.shape.new_code(old)).unwrap_or_default());
            change.difference.clone_from(&difference);
            self.upload(topology, &wasm).await?;
            let source = definition.source.clone();
            let submitted = self.call(topology, Verb::Submit(Box::new(definition), change)).await;
            if let Some(number) = submitted.map_err(|setback| Refusal::of(setback, &source))? {
                show(&difference);
                let (entry, status) = self
                    .await_version(topology, number, tell)
                    .await
                    .map_err(|setback| Refusal::of(setback, &source))?;
                return Ok(Applied { difference, entry, status });
            }
        }
    }

    /// Says whether there was a probation, and it has been ended in time.
    async fn end_probation(&self, topology: &str, tell: &impl Fn(&str)) -> Result<bool, Setback> {
        let Some(version) = self.look(topology, false).await?.view.wanted.and_then(|wanted| wanted.on_probation())
        else {
            return Ok(false);
        };
        self.steer(topology, Steering::Reject(version)).await?;
        let settled = self.await_turn(topology, false, tell).await?;
        Ok(settled.is_some_and(|wanted| wanted.find(version).is_some_and(|entry| entry.refusal.is_some())))
    }

    async fn unknown_to_change(&self, topology: &str, edit: &Edit) -> Setback {
        match (edit, &self.0) {
            (Edit::Spec(..) | Edit::Saved, Target::Cluster(_)) => crate::control::unknown(topology),
            _ => self.unknown(topology).await,
        }
    }

    pub(super) async fn definition(&self, topology: &str, digest: &str) -> Result<Definition, Setback> {
        self.call(topology, Verb::Definition(digest.to_owned())).await
    }

    /// Waits while another change is under way. One that is itself waiting can be replaced by a whole spec.
    async fn await_turn(
        &self,
        topology: &str,
        may_replace: bool,
        tell: &impl Fn(&str),
    ) -> Result<Option<Wanted>, Setback> {
        let (mut polling, started, mut has_told) = (Polling(FIRST_POLL), Instant::now(), false);
        loop {
            let sight = self.look(topology, started.elapsed() > SLOW).await?;
            let Some(wanted) = sight.view.wanted.clone().filter(|wanted| wanted.fallback.is_some()) else {
                return Ok(sight.view.wanted);
            };
            let number = wanted.now.version.number;
            if started.elapsed() > SLOW {
                match Some(sight.hindrances()).filter(|notes| !notes.is_empty()) {
                    Some(_) if may_replace => return Ok(Some(wanted)),
                    Some(notes) if started.elapsed() > HINDERED_PATIENCE => {
                        return Err(Setback::outside(format!(
                            "version {number} does not run yet: {}",
                            notes.join("; ")
                        )));
                    }
                    _ if !std::mem::replace(&mut has_told, true) => {
                        let how = if wanted.on_probation().is_some() {
                            "pass its probation, which `gale rollback` ends"
                        } else {
                            "commit"
                        };
                        tell(&format!("waiting for version {number} to {how}"));
                    }
                    _ => {}
                }
            }
            polling.pause().await;
        }
    }

    async fn upload(&self, topology: &str, wasm: &BTreeMap<String, Wasm>) -> Result<(), Setback> {
        let by_digest: BTreeMap<&str, &Wasm> = wasm.values().map(|wasm| (wasm.digest(), wasm)).collect();
        let lacking: Vec<String> =
            self.call(topology, Verb::Lacks(by_digest.keys().map(|digest| (*digest).to_owned()).collect())).await?;
        let put = async |wasm: &&Wasm| {
            let (mut channel, mut bytes) = (self.channel(topology).await?, Vec::new());
            rpc::request(&mut channel, CONTROLLER, Some(&Command { topology: topology.to_owned(), verb: Verb::Put }))
                .await?;
            let fill = |out: &mut Vec<u8>| std::io::Write::write_all(out, wasm.bytes());
            let sent = async {
                frame::push(&mut bytes, MAX_WASM_BYTES, fill)?;
                channel.writer.write_all(&bytes).await
            };
            sent.await.map_err(|error| rpc::unreachable(CONTROLLER, &error))?;
            rpc::await_reply::<()>(&mut channel, CONTROLLER).await
        };
        try_join_all(lacking.iter().filter_map(|digest| by_digest.get(digest.as_str())).map(put)).await.map(drop)
    }

    async fn await_version(
        &self,
        topology: &str,
        number: u64,
        tell: impl Fn(&str),
    ) -> Result<(Option<Entry>, Option<Status>), Setback> {
        let (mut polling, started, mut told) = (Polling(FIRST_POLL), Instant::now(), Vec::new());
        loop {
            let is_slow = started.elapsed() > SLOW;
            let sight = self.look(topology, is_slow).await?;
            let ended = || Setback::Failed(format!("`{topology}` ended before version {number} had committed"));
            let wanted = sight.view.wanted.as_ref().ok_or_else(ended)?;
            let (entry, is_pending) =
                (wanted.find(number).cloned(), wanted.fallback.is_some() && wanted.last_number == number);
            let is_kept = |cause| match wanted.now.goal != Goal::Killed {
                true => format!("version {number} was rolled back: {cause}"),
                false => cause,
            };
            match (wanted.refusal.clone(), entry.as_ref().and_then(|entry| entry.refusal.clone())) {
                (Some((refused, Setback::Failed(cause))), _) if refused == number => {
                    return Err(Setback::Failed(is_kept(cause)));
                }
                (Some((refused, setback)), _) if refused == number => return Err(setback),
                (_, Some(cause)) => return Err(Setback::Failed(format!("version {number} was not applied: {cause}"))),
                _ if wanted.now.goal == Goal::Killed => return Err(ended()),
                _ if !is_pending => {
                    let latest = self.look(topology, true).await?.status(topology);
                    return Ok((entry, latest.or(sight.status(topology))));
                }
                _ => {}
            }
            let notes = if is_slow { sight.hindrances() } else { Vec::new() };
            if !notes.is_empty() && started.elapsed() > HINDERED_PATIENCE {
                return Err(Setback::outside(format!(
                    "version {number} does not run yet, and stays submitted: {}",
                    notes.join("; ")
                )));
            }
            for note in notes {
                if !told.contains(&note) {
                    tell(&note);
                    told.push(note);
                }
            }
            polling.pause().await;
        }
    }

    /// A topology's versions, oldest first, the number of the one that runs or ran last, and that of any which is yet to commit.
    pub async fn history(&self, topology: &str) -> Result<(Vec<Entry>, u64, Option<u64>), Setback> {
        match self.wanted(topology).await? {
            Some(Wanted { history, now, fallback: None, .. }) => Ok((history, now.version.number, None)),
            Some(Wanted { history, now, fallback: Some(old), .. }) => {
                Ok((history, old.version.number, Some(now.version.number)))
            }
            None => Err(self.unknown(topology).await),
        }
    }
}
