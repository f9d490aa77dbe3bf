//! A component of the world `spout`, as the engine's [`Spout`].

use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Fault, Progress, Read, Spout, SpoutFactory, TaskContext};

use crate::bindings::source;
use crate::boundary::{self, lend};
use crate::loader::Loaded;
use crate::sandbox::Sandbox;

const MAX_SPLITS: usize = 100_000;

pub(crate) struct Factory {
    pub loaded: Arc<Loaded>,
    pub exports: source::GuestIndices,
}

#[async_trait]
impl SpoutFactory for Factory {
    async fn open(&self, task: &TaskContext) -> Result<Box<dyn Spout>, Fault> {
        let (mut sandbox, instance) = Sandbox::open(&self.loaded.component, &self.loaded.rules, Some(task)).await?;
        let exports =
            self.exports.load(&mut sandbox.store, &instance).map_err(|error| Fault::Failed(format!("{error:#}")))?;
        lend!(settings = &self.loaded.settings);
        sandbox
            .enter()
            .finish(exports.call_open(&mut sandbox.store, boundary::task(task), settings))
            .await?
            .map_err(|problem| sandbox.fault(problem))?;
        Ok(Box::new(Instance { sandbox, exports, loaded: self.loaded.clone(), targets: task.targets.clone() }))
    }
}

struct Instance {
    sandbox: Sandbox,
    exports: source::Guest,
    loaded: Arc<Loaded>,
    targets: Vec<u32>,
}

#[async_trait]
impl Spout for Instance {
    async fn splits(&mut self) -> Result<Vec<String>, Fault> {
        let splits = self
            .sandbox
            .enter()
            .finish(self.exports.call_splits(&mut self.sandbox.store))
            .await?
            .map_err(|problem| self.sandbox.fault(problem))?;
        if splits.len() > MAX_SPLITS {
            return Err(Fault::Failed(format!("it is past the limit of {MAX_SPLITS} splits")));
        }
        Ok(splits)
    }

    async fn next(&mut self, split: &str, position: Option<&Batch>, limit: usize) -> Result<Read, Fault> {
        let start = Batch::default();
        lend!(lent = position.unwrap_or(&start));
        let entry = self.sandbox.enter();
        let read = entry
            .finish(self.exports.call_next(&mut self.sandbox.store, split, position.map(|_| lent), limit as u32))
            .await?;
        self.check(read.map_err(|problem| self.sandbox.fault(problem))?)
            .map_err(|cause| boundary::breach(format!("its result is not valid: {cause}")))
    }

    async fn committed(&mut self, split: &str, position: &Batch) -> Result<(), Fault> {
        lend!(position = position);
        self.sandbox
            .enter()
            .finish(self.exports.call_committed(&mut self.sandbox.store, split, position))
            .await?
            .map_err(|problem| self.sandbox.fault(problem))
    }
}

impl Instance {
    fn check(&self, read: source::Read) -> Result<Read, String> {
        let description = &self.loaded.description;
        Ok(Read {
            streams: boundary::streams(read.streams, &description.streams, 0, &self.targets)?,
            unparsed: Vec::new(),
            position: read
                .position
                .map(|position| boundary::batch("the position", position, &description.position, Some(1)))
                .transpose()?,
            progress: match read.progress {
                source::Progress::More => Progress::More,
                source::Progress::CaughtUp => Progress::CaughtUp,
                source::Progress::Ended => Progress::Ended,
            },
        })
    }
}
