//! Nimbus's answers to commands. Each change is a compare-and-set, so two at once come in turn.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gale_engine::locked;
use gale_spec::{Hosts, Problem, check_name, suggest};
use zookeeper_client::Client;

use super::Nimbus;
use crate::control::{self, Command, Verb};
use crate::definition::{Definition, Outline};
use crate::inspection::inspect;
use crate::log::log;
use crate::network::Line;
use crate::records::{Change, Deed, Goal, Outcome, Presence, Wanted, paths};
use crate::setback::Setback;
use crate::zookeeper::{LASTING, SESSION, Tree, put, read};

/// A supervisor that a spec names may have been started a moment ago.
const AWAITING_HOSTS: Duration = Duration::from_secs(2);

impl Nimbus {
    pub(super) async fn answer(self: Arc<Self>, Command { topology, verb }: Command, mut line: Line) {
        let depot = self.cluster.depot.of_topology(&topology);
        let answer = async {
            check_name(&topology).map_err(Setback::Command)?;
            Ok(match verb {
                Verb::Lacks(digests) => control::lacking(&depot, digests).await?.into(),
                Verb::Put => control::put(&depot, &mut line.channel).await?.into(),
                Verb::Submit(definition, change) => self.submit(&topology, &definition, change).await?.into(),
                Verb::Steer(steering) => {
                    self.update(&topology, |wanted| steering.apply(&topology, wanted)).await.map(drop)?.into()
                }
                Verb::Definition(digest) => serde_json::json!(Definition::load(&depot, &digest).await?),
                Verb::Look => serde_json::Value::Null,
            })
        };
        let answer = answer.await;
        line.reply(answer).await;
    }

    async fn submit(&self, topology: &str, definition: &Definition, change: Change) -> Result<Option<u64>, Setback> {
        definition.shape.check_size()?;
        let supervisors = self.supervisors_for(definition).await?;
        let assignment = self.trees.borrow().view(topology)?.assignment;
        let runs_it =
            |name: &str| assignment.iter().flat_map(|now| &now.layout.workers).any(|slot| slot.supervisor == name);
        let mut addresses: Vec<_> =
            supervisors.iter().map(|(name, presence)| (name.clone(), presence.address)).collect();
        addresses.sort_by_key(|(name, _)| !runs_it(name));
        let verdicts = inspect(&self.cluster, topology, definition, &addresses).await?;
        // Only a spec can say where a component may run, so other changes make do with the hosts that are fit.
        let counts = |name: &str| change.deed == Deed::Submit || runs_it(name);
        let mut problems: Vec<Problem> = Vec::new();
        for setback in verdicts.iter().filter(|(name, _)| counts(name)).filter_map(|(_, verdict)| verdict.clone().err())
        {
            match setback {
                // One that does not answer is left out until it does.
                Setback::Outside(_) => {}
                Setback::Spec(found) => {
                    let is_new = |problem: &Problem| problems.iter().all(|known| known.span != problem.span);
                    problems.extend(found.into_iter().filter(is_new).collect::<Vec<_>>());
                }
                other => return Err(other),
            }
        }
        if !problems.is_empty() {
            return Err(Setback::Spec(problems));
        }

        let turn = self.submitting.lock().await;
        if change.deed == Deed::Submit {
            self.check_outputs(topology, definition).await?;
        }
        let depot = self.cluster.depot.of_topology(topology);
        let digest = definition.save(&depot).await?;
        locked(&self.admissions).record((topology, &digest), &supervisors, verdicts);
        let submit = |old| {
            let mut wanted = control::submit(old, &digest, &change)?;
            if change.deed == Deed::Submit {
                // This is how a host that is gone for good leaves `hosts: each`.
                wanted
                    .members
                    .values_mut()
                    .for_each(|members| members.retain(|member| supervisors.contains_key(member)));
            }
            Ok(wanted)
        };
        let wanted = match self.update(topology, submit).await {
            Err(setback) if setback == control::overtaken() => return Ok(None),
            updated => updated?,
        };
        drop(turn);
        log(&format!("`{topology}` has a version {}, by {}", wanted.last_number, change.deed));
        control::prune_now_and_then(&depot, &wanted).await;
        Ok(Some(wanted.last_number))
    }

    /// Fails if another topology, which runs or may go on, writes to a folder that this one would.
    async fn check_outputs(&self, topology: &str, Definition { shape, .. }: &Definition) -> Result<(), Setback> {
        if shape.components.iter().all(|component| component.output.is_none()) {
            return Ok(());
        }
        let (keeper, roots) = (&self.cluster.keeper, &[paths::TOPOLOGIES.to_owned()]);
        let read =
            tokio::time::timeout(SESSION, keeper.retry(|client| async move { Tree::read(&client, roots).await })).await;
        let tree = read.map_err(|_| keeper.unreachable())??;
        for name in tree.names(paths::TOPOLOGIES).into_iter().filter(|name| *name != topology) {
            let is_live = |wanted: &Wanted| wanted.now.goal != Goal::Killed && !wanted.has_finished();
            let Some(wanted) = tree.view(name).ok().and_then(|view| view.wanted).filter(is_live) else { continue };
            let Ok(other) =
                Definition::load(&self.cluster.depot.of_topology(name), &wanted.now.version.definition).await
            else {
                continue;
            };
            let clashes = |own: &&Outline| other.shape.components.iter().any(|theirs| own.shares_output_with(theirs));
            if let Some(own) = shape.components.iter().find(clashes) {
                return Err(own.output_is_taken(&format!("the topology `{name}`")));
            }
        }
        Ok(())
    }

    /// Those that are alive, if each component has one that it may run on.
    async fn supervisors_for(&self, definition: &Definition) -> Result<BTreeMap<String, Presence>, Setback> {
        let homeless = |tree: &Tree| {
            let names = tree.names(paths::SUPERVISORS);
            let problem = |component: &Outline| match &component.hosts {
                Hosts::Only(hosts) if hosts.iter().all(|host| !names.contains(&host.as_str())) => {
                    let hint = suggest(&hosts[0], names.iter().copied());
                    let message = format!("no supervisor `{}` is running; {hint}", hosts.join("` or `"));
                    Some(Problem { span: component.span, message })
                }
                _ => None,
            };
            definition.shape.components.iter().filter_map(problem).collect::<Vec<_>>()
        };
        let mut trees = self.trees.clone();
        let is_ready =
            |tree: &Tree| tree.is_current() && !tree.names(paths::SUPERVISORS).is_empty() && homeless(tree).is_empty();
        let _ = tokio::time::timeout(AWAITING_HOSTS, trees.wait_for(is_ready)).await;
        let tree = trees.borrow();
        match homeless(&tree) {
            _ if !tree.is_current() => Err(self.cluster.keeper.unreachable()),
            problems if problems.is_empty() => Ok(tree.records(paths::SUPERVISORS)),
            problems => Err(Setback::Spec(problems)),
        }
    }

    /// Changes what is wanted of a topology, with its lead's latest outcome taken in.
    async fn update(
        &self,
        topology: &str,
        change: impl Fn(Option<Wanted>) -> Result<Wanted, Setback>,
    ) -> Result<Wanted, Setback> {
        let (change, tried) = (&change, &Mutex::new(None));
        let update = |client: Client| async move {
            let (path, mailbox) = (paths::wanted(topology), paths::outcome(topology));
            let (old, outcome) = (read::<Wanted>(&client, &path).await?, read::<Outcome>(&client, &mailbox).await?);
            let (version, mut old) = old.map(|old| (old.stat.version, old.record)).unzip();
            // An earlier try may have worked, though its answer was lost.
            let has_worked = |tried: &mut Wanted| {
                old.as_ref().is_some_and(|old| {
                    (&old.now.version, old.now.goal, old.rejected)
                        == (&tried.now.version, tried.now.goal, tried.rejected)
                })
            };
            if let Some(tried) = locked(tried).take_if(has_worked) {
                return Ok(Ok(tried));
            }
            let mut writes = client.new_multi_writer();
            if let (Some(old), Some(outcome)) = (&mut old, outcome) {
                old.settle(outcome.record);
                writes.add_delete(&mailbox, Some(outcome.stat.version))?;
            }
            let wanted = match change(old) {
                Ok(wanted) => wanted,
                Err(refusal) => return Ok(Err(refusal)),
            };
            put(&mut writes, &path, &wanted, version)?;
            if version.is_none() {
                writes.add_create(&paths::workers(topology), &[], &LASTING)?;
            }
            match writes.commit().await.map_err(Into::into) {
                Ok(_) => Ok(Ok(wanted)),
                Err(zookeeper_client::Error::NoNode) => Err(zookeeper_client::Error::BadVersion),
                Err(error) => {
                    *locked(tried) = crate::zookeeper::is_passing(&error).then_some(wanted);
                    Err(error)
                }
            }
        };
        let keeper = &self.cluster.keeper;
        tokio::time::timeout(3 * SESSION, keeper.retry(update)).await.map_err(|_| keeper.unreachable())??
    }
}
