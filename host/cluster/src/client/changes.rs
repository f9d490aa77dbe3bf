//! Changes to a topology. Each is worked out against the version that runs, waits its turn, and
//! returns once it has committed or been refused.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::try_join_all;
use gale_engine::{DroppedState, frame};
use gale_spec::{Problems, Source, Spec, SpecError};
use gale_wasm::{MAX_WASM_BYTES, Wasm};
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

use super::{Client, FIRST_POLL, HINDERED_PATIENCE, Polling, Target};
use crate::catalog::{Catalog, Checked};
use crate::control::{CONTROLLER, Command, Verb};
use crate::definition::{Definition, Shape};
use crate::records::{Change, Deed, Entry, Goal, Wanted};
use crate::rpc;
use crate::setback::Setback;
use crate::status::Status;

/// How long a change may take before the command asks what it is waiting for.
const SLOW: Duration = Duration::from_secs(2);

/// What is to change.
pub enum Edit {
    /// All of it, to this spec.
    Spec(Source, Box<Checked>),
    /// All of it, to the spec and components in [`Terms::from`].
    Saved,
    /// One component's code, to that from this path.
    Swap(String, PathBuf, Wasm),
    /// The number of workers, and of some components' executors.
    Rebalance(Option<usize>, Vec<(String, usize)>),
    /// Back to the version before.
    Rollback,
}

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

/// A new version, and the components that the store may lack.
pub(super) struct Draft {
    pub definition: Definition,
    pub wasm: BTreeMap<String, Wasm>,
    pub change: Change,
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
    fn of(setback: Setback, source: &Source) -> Self {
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
                return Ok(Applied {
                    difference,
                    entry: None,
                    status: self.look(topology, true).await?.status(topology),
                });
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

    async fn unknown_to_change(&self, topology: &str, edit: &Edit) -> Setback {
        match (edit, &self.0) {
            (Edit::Spec(..) | Edit::Saved, Target::Cluster(_)) => crate::control::unknown(topology),
            _ => self.unknown(topology).await,
        }
    }

    async fn definition(&self, topology: &str, digest: &str) -> Result<Definition, Setback> {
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
                let status = sight
                    .status(topology)
                    .filter(|status| !matches!(status.phase, crate::Phase::Active | crate::Phase::Inactive));
                match status.map(|status| status.notes).filter(|notes| !notes.is_empty()) {
                    Some(_) if may_replace => return Ok(Some(wanted)),
                    Some(notes) if started.elapsed() > HINDERED_PATIENCE => {
                        return Err(Setback::outside(format!(
                            "version {number} does not run yet: {}",
                            notes.join("; ")
                        )));
                    }
                    _ if !std::mem::replace(&mut has_told, true) => {
                        tell(&format!("waiting for version {number} to be settled"))
                    }
                    _ => {}
                }
            }
            polling.pause().await;
        }
    }

    async fn draft(
        &self,
        topology: &str,
        edit: &Edit,
        terms: &Terms,
        wanted: Option<&Wanted>,
        current: &Result<Definition, Setback>,
    ) -> Result<Draft, Refusal> {
        let Terms { is_fresh, probation, .. } = *terms;
        let mut change = Change { is_fresh, probation, dropped: terms.dropped.clone(), ..Change::default() };
        let running = || match wanted {
            Some(wanted) if wanted.has_finished() => {
                Err(Setback::Command(format!("`{topology}` has finished; `gale submit` starts it anew")))
            }
            _ => current.clone(),
        };
        let (definition, wasm) = match edit {
            Edit::Spec(source, checked) => {
                let folder = std::env::current_dir()
                    .map_err(|error| Setback::Failed(format!("cannot tell the current folder: {error}")))?;
                // A run's messages and splits name its files as its own command did.
                let is_own = matches!(self.0, Target::Local(_))
                    && running().map(|run| run.source.folder.as_os_str().is_empty() && run.folder == folder)?;
                let source = Source { folder: if is_own { PathBuf::new() } else { folder.clone() }, ..source.clone() };
                (Definition { source, folder, shape: checked.shape.clone() }, checked.wasm.clone())
            }
            Edit::Saved => super::saves::load(terms.from.as_deref().unwrap_or_default()).await?,
            Edit::Swap(component, path, wasm) => {
                change.deed = Deed::Swap;
                change.tried.push(component.clone());
                (
                    swapped(running()?, topology, component, path, wasm).await?,
                    BTreeMap::from([(component.clone(), wasm.clone())]),
                )
            }
            Edit::Rebalance(workers, executors) => {
                let mut definition = running()?;
                if matches!(self.0, Target::Local(_)) && workers.is_some_and(|workers| workers > 1) {
                    return Err(
                        Setback::Command("a `gale run` has one worker; `-n` is for a cluster".to_owned()).into()
                    );
                }
                change.deed = Deed::Rebalance;
                definition.shape.workers = workers.unwrap_or(definition.shape.workers);
                executors
                    .iter()
                    .try_for_each(|(name, count)| definition.shape.component_mut(name)?.set_executors(*count))?;
                (definition, BTreeMap::new())
            }
            Edit::Rollback => {
                let (current, wanted) = (running()?, wanted.expect("it has a definition"));
                let none = || Setback::Command(format!("`{topology}` has no earlier version to go back to"));
                let mut target = self
                    .definition(topology, &wanted.ancestors().next().ok_or_else(none)?.definition)
                    .await
                    .map_err(|setback| match setback {
                        Setback::Failed(_) => none(),
                        other => other,
                    })?;
                if wanted.find(wanted.now.version.number).is_some_and(|entry| entry.is_resized) {
                    keep_sizes(&mut target.shape, &current.shape);
                }
                // It has had its trial, and the new code may be what is failing.
                (change.deed, change.probation) = (Deed::Rollback, Duration::ZERO);
                change.dropped.extend(current.shape.added_state(&target.shape));
                (target, BTreeMap::new())
            }
        };
        Ok(Draft { definition, wasm, change })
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
            let is_kept = |cause| match wanted.now.ending.is_none() && wanted.now.goal != Goal::Killed {
                true => format!("version {number} was rolled back, and the one before goes on: {cause}"),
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
            let status = sight
                .status(topology)
                .filter(|status| is_slow && !matches!(status.phase, crate::Phase::Active | crate::Phase::Inactive));
            let notes = status.map_or(Vec::new(), |status| status.notes);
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

    /// A topology's versions, oldest first, and the number of the one that it has now.
    pub async fn history(&self, topology: &str) -> Result<(Vec<Entry>, u64), Setback> {
        match self.wanted(topology).await? {
            Some(wanted) => Ok((wanted.history, wanted.now.version.number)),
            None => Err(self.unknown(topology).await),
        }
    }
}

async fn swapped(
    mut definition: Definition,
    topology: &str,
    component: &str,
    path: &std::path::Path,
    wasm: &Wasm,
) -> Result<Definition, Refusal> {
    if definition.shape.component_mut(component)?.digest.is_none() {
        return Err(Setback::Command(format!(
            "`{component}` is a built-in; to change it, edit the spec and submit that"
        ))
        .into());
    }
    let (spec, runtime) = (definition.spec(topology, &|_| false)?, tokio::runtime::Handle::current());
    let described = tokio::task::block_in_place(|| {
        Catalog::new(runtime)
            .map_err(|error| Setback::Failed(format!("{error:#}")))?
            .describe(&spec, component, wasm, path)
    });
    let description = described.map_err(|setback| Refusal::of(setback, &definition.source))?;
    definition.shape.component_mut(component)?.set_code(Some(wasm), &description);
    Ok(definition)
}

fn keep_sizes(shape: &mut Shape, current: &Shape) {
    shape.workers = current.workers;
    for component in &mut shape.components {
        if let Some(now) = current.component(&component.name).filter(|now| now.hosts == component.hosts) {
            (component.executors, component.tasks) = (now.executors, now.tasks);
        }
    }
}
