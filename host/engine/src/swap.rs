//! A change of some components' code in a running topology. Each worker opens the new instances
//! beforehand, and every task switches as it passes one barrier.

use std::sync::Arc;
use std::time::Duration;

use gale_spec::{Component, ComponentId, Plan, TIME};

use crate::bolt::NewBolt;
use crate::checkpoint::{DroppedState, kept_fields};
use crate::component::{Code, Console};
use crate::coordinator::Holds;
use crate::executor::tasks_of;
use crate::failure::RunError;
use crate::mailbox::{Address, Waker};
use crate::opening::{contexts, refusal};
use crate::spout::SpoutTask;
use crate::trial::Trial;

/// A new version of a running topology, which differs only in the code of some components.
#[derive(Clone)]
pub struct Swap {
    /// Its number.
    pub version: u64,
    /// Its plan, which [`Swap::fits`] the one that runs.
    pub plan: Arc<Plan>,
    /// For each of the plan's components.
    pub code: Vec<Code>,
    /// Those whose code is new.
    pub changed: Vec<ComponentId>,
    /// Fields of their state that may be lost.
    pub dropped: Vec<DroppedState>,
    /// What it must pass before it commits.
    pub trial: Trial,
    /// Where the new instances log.
    pub console: Arc<dyn Console>,
}

/// An executor's new tasks, in the order of their slots.
pub(crate) enum NewTasks {
    Spout(Vec<SpoutTask>),
    Bolt(Vec<NewBolt>),
}

/// What an executor switches to at the barrier that names this version.
pub(crate) struct Offer {
    pub version: u64,
    pub plan: Arc<Plan>,
    pub dropped: Vec<DroppedState>,
    pub tasks: NewTasks,
}

impl Swap {
    /// Whether the tasks can switch to it in place: the same tuples flow along the same links, and
    /// whatever state there is by then, nothing of it is lost but what is dropped.
    pub fn fits(&self, running: &Plan) -> bool {
        let is_in_place = |it: &DroppedState| {
            it.field.as_ref().is_some_and(|field| field != TIME)
                && self.changed.iter().any(|id| self.plan[*id].name == it.component)
        };
        let pairs = running.components.iter().zip(&self.plan.components);
        running.components.len() == self.plan.components.len()
            && running.parsers == self.plan.parsers
            && self.dropped.iter().all(is_in_place)
            && pairs.into_iter().all(|(old, new)| is_wired_alike(old, new) && self.keeps_state(old, new))
    }

    /// How long the old code goes on, with no commit, before the tasks switch.
    pub fn delay(&self) -> Duration {
        self.holds().before
    }

    pub(crate) fn holds(&self) -> Holds {
        let Trial { components, probation } = &self.trial;
        let hold =
            |stages: bool| *probation * u32::from(components.iter().any(|id| self.plan[*id].is_committed == stages));
        Holds { before: hold(true), after: hold(false) }
    }

    fn keeps_state(&self, old: &Component, new: &Component) -> bool {
        let (before, after) = (&old.description, &new.description);
        let is_kept = |before: &[_], after: &[_]| {
            before
                .iter()
                .zip(kept_fields(&old.name, before, &self.dropped))
                .all(|(field, kept)| *field != kept || after.contains(field))
        };
        (before.keyed_state.is_empty() || (old.key == new.key && !after.keyed_state.is_empty()))
            && is_kept(&before.keyed_state, &after.keyed_state)
            && is_kept(&before.task_state, &after.task_state)
            && kept_fields(&old.name, &before.position, &self.dropped) == after.position
    }

    /// Opens the new tasks of one executor.
    pub(crate) async fn open(
        &self,
        id: ComponentId,
        executor: usize,
        prefix: &str,
        address: &Address,
    ) -> Result<Offer, RunError> {
        let contexts =
            contexts(&self.plan, id, tasks_of(&self.plan[id], executor), &self.console, &Waker(address.clone()));
        let (mut spouts, mut bolts) = (Vec::new(), Vec::new());
        for context in contexts {
            let opened = match &self.code[id.0] {
                Code::Spout(factory) => {
                    SpoutTask::open(context, factory.clone(), prefix.to_owned()).await.map(|task| spouts.push(task))
                }
                Code::Bolt(factory) => NewBolt::open(context, factory.clone(), None).await.map(|task| bolts.push(task)),
            };
            opened.map_err(|fault| refusal(&self.plan, id, &fault).hiding(&self.plan.secrets))?;
        }
        let tasks = if spouts.is_empty() { NewTasks::Bolt(bolts) } else { NewTasks::Spout(spouts) };
        Ok(Offer { version: self.version, plan: self.plan.clone(), dropped: self.dropped.clone(), tasks })
    }
}

fn is_wired_alike(old: &Component, new: &Component) -> bool {
    let links = |component: &Component| -> Vec<_> {
        component
            .inputs
            .iter()
            .map(|input| {
                (input.from, input.stream, input.grouping.clone(), input.fields.clone(), input.watermarks.clone())
            })
            .collect()
    };
    (&old.name, old.executors, old.tasks, old.is_committed) == (&new.name, new.executors, new.tasks, new.is_committed)
        && old.streams == new.streams
        && links(old) == links(new)
}
