//! Works out the version that a command asks for, from the one that runs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use gale_spec::Source;
use gale_wasm::Wasm;

use super::{Client, Refusal, Target, Terms};
use crate::catalog::{Catalog, Checked};
use crate::definition::{Definition, Shape};
use crate::records::{Change, Deed, Wanted};
use crate::setback::Setback;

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

/// A new version, and the components that the store may lack.
pub(super) struct Draft {
    pub definition: Definition,
    pub wasm: BTreeMap<String, Wasm>,
    pub change: Change,
}

impl Client {
    pub(super) async fn draft(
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
