//! The bolt `discard`: counts tuples and drops them.

use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, BoltFactory, Call, Code, Fault, Step, TaskContext};
use gale_spec::{Description, Port, Problems, Request};

use crate::Claims;

pub(crate) fn resolve(request: &Request<'_>, _: &mut Claims, problems: &mut Problems) -> Option<(Description, Code)> {
    if !request.with.is_null() && (!request.with.is_map() || request.with.entries().next().is_some()) {
        problems.add(request.with.span, "`discard` has no settings");
    }
    let ports = vec![Port::default(); request.inputs?.len()];
    Some((Description { ports, port_per_input: true, ..Description::default() }, Code::Bolt(Arc::new(Discard))))
}

struct Discard;

#[async_trait]
impl BoltFactory for Discard {
    async fn open(&self, _: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(Self))
    }
}

#[async_trait]
impl Bolt for Discard {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        Ok(Step { consumed: call.input.rows(), ..Step::default() })
    }
}
