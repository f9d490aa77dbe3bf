//! The commit that a run goes on from, fitted to its plan. Every worker comes to the same one.

use gale_spec::{ComponentId, Plan};

use super::fit::fit;
use super::manifest::{Blob, Manifest, Phase, Saved};
use super::{Pointer, restore_splits};
use crate::failure::{Blame, RunError};
use crate::placement::Placement;
use crate::topology::Options;

pub(crate) struct Origin {
    /// `None` for a run that starts anew.
    pub(crate) last: Option<(Manifest, Blob)>,
    /// Where the pointer must be moved first, if it leads to another commit.
    pub pointer: Option<Pointer>,
    /// The version of the commit, if that is at least the run's own, and otherwise 0.
    pub version: u64,
    /// For each of the plan's components.
    pub saved: Vec<Saved>,
    /// What the user should know of the fitting.
    pub notes: Vec<String>,
}

impl Origin {
    pub async fn read(plan: &Plan, placement: &Placement, options: &Options) -> Result<Self, RunError> {
        // A first run that starts anew needs nothing of the store to be sound.
        let is_fresh = options.is_first && options.anew_from == options.version;
        let pointer = if is_fresh { Pointer::default() } else { options.store.pointer().await? };
        let has_begun = !options.is_first && pointer.version >= options.version && pointer.manifest.is_some();
        let (version, is_anew) = (pointer.version, pointer.version < options.anew_from);
        let pointer =
            if is_anew { Pointer { version: 0, ..options.seed.clone().unwrap_or_default() } } else { pointer };
        let last = options.store.manifest(pointer.clone()).await?;
        if let Some((other, _)) = last.as_ref().filter(|(manifest, _)| manifest.topology != plan.name && !is_anew) {
            let message =
                format!("the state is that of `{}`; give another `--state`, or lose it with `--fresh`", other.topology);
            return Err(RunError { blame: Blame::Command, message });
        }
        let last = last.filter(|(manifest, _)| manifest.phase != Phase::Finished || !options.is_first);
        let dropped = if has_begun { &[] } else { options.dropped.as_slice() };
        let (saved, notes) = fit(plan, placement, last.as_ref().map(|(manifest, _)| manifest), dropped)?;
        let pointer = match &last {
            None => Some(Pointer { version: options.version, ..Pointer::default() }),
            Some(_) => is_anew.then_some(pointer),
        };
        Ok(Self { last, saved, notes, pointer, version: if has_begun { version } else { 0 } })
    }

    /// The last epoch that was committed.
    pub fn epoch(&self) -> u64 {
        self.last.as_ref().map_or(0, |(manifest, _)| manifest.epoch)
    }

    /// What the run's first commit starts from.
    pub(crate) fn first_manifest(&self, plan: &Plan, placement: &Placement) -> Result<Manifest, RunError> {
        let mut components = std::collections::BTreeMap::new();
        for (id, (component, saved)) in plan.components.iter().zip(&self.saved).enumerate() {
            let mut next = Saved { hosts: placement.hosts(ComponentId(id)), ..saved.carried_over(component) };
            let splits = restore_splits(saved, &component.description.position)?;
            next.splits = splits.iter().map(|split| (split.name.clone(), split.into())).collect();
            components.insert(component.name.clone(), next);
        }
        Ok(Manifest { topology: plan.name.clone(), epoch: self.epoch(), phase: Phase::Running, components })
    }
}
