//! One task of a spout: an instance that is replaced when it crashes.

use std::sync::Arc;
use std::time::Duration;

use crate::backoff::Outage;
use crate::batch::Batch;
use crate::component::{Fault, Read, Spout, SpoutFactory, TaskContext};
use crate::failure::Halt;
use crate::stats::Counters;

/// A call's result, or how long to wait before making it again.
pub(super) type Attempt<T> = Result<Result<T, Duration>, Halt>;

pub(crate) struct SpoutTask {
    pub(super) context: TaskContext,
    factory: Arc<dyn SpoutFactory>,
    /// What the engine, and not the instance, puts before the names of its splits.
    prefix: String,
    /// `None` from a crash until the next call.
    instance: Option<Box<dyn Spout>>,
    /// The last call crashed, so the next is as small as can be, and a second crash is final.
    has_crashed: bool,
    outage: Outage,
}

impl SpoutTask {
    pub async fn open(context: TaskContext, factory: Arc<dyn SpoutFactory>, prefix: String) -> Result<Self, Fault> {
        let mut task = Self { context, factory, prefix, instance: None, has_crashed: false, outage: Outage::new() };
        match task.instance().await {
            // The first call opens it again, and waits for as long as that takes.
            Ok(_) | Err(Fault::Unavailable(_)) => Ok(task),
            Err(fault) => Err(fault),
        }
    }

    /// Whether it is asked for the splits: those of the spout, or of its own host.
    pub(super) fn lists(&self) -> bool {
        self.context.index == 0 || !self.prefix.is_empty()
    }

    pub fn set_probation(&mut self, is_on: bool) {
        self.instance.iter_mut().for_each(|instance| instance.set_probation(is_on));
    }

    async fn instance(&mut self) -> Result<&mut Box<dyn Spout>, Fault> {
        let instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.factory.open(&self.context).await?,
        };
        Ok(self.instance.insert(instance))
    }

    pub(super) async fn splits(&mut self, counters: &Counters) -> Attempt<Vec<String>> {
        let result = async { self.instance().await?.splits().await }.await;
        let prefixed = |splits: Vec<String>| splits.into_iter().map(|split| self.prefix.clone() + &split).collect();
        self.settle(result.map(prefixed), counters)
    }

    pub(super) async fn next(
        &mut self,
        split: &str,
        position: Option<&Batch>,
        limit: usize,
        counters: &Counters,
    ) -> Attempt<Read> {
        let (split, limit) = (&split[self.prefix.len()..], if self.has_crashed { 1 } else { limit });
        let result = async { self.instance().await?.next(split, position, limit).await }.await;
        self.settle(result, counters)
    }

    pub(super) async fn committed(&mut self, split: &str, position: &Batch, counters: &Counters) -> Attempt<()> {
        let split = &split[self.prefix.len()..];
        let result = async { self.instance().await?.committed(split, position).await }.await;
        self.settle(result, counters)
    }

    fn settle<T>(&mut self, result: Result<T, Fault>, counters: &Counters) -> Attempt<T> {
        match result {
            Ok(value) => {
                self.has_crashed = false;
                self.outage.is_over(&self.context, counters);
                Ok(Ok(value))
            }
            Err(Fault::Unavailable(cause)) => Ok(Err(self.outage.goes_on(cause, &self.context, counters))),
            Err(Fault::Crashed { .. }) if !self.has_crashed => {
                (self.instance, self.has_crashed) = (None, true);
                Ok(Err(Duration::ZERO))
            }
            Err(fault) => Err(Halt::of(fault, &self.context)),
        }
    }
}
