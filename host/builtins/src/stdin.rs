//! The spout `stdin`.

use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Code, Fault, Read, SavedSplit, Spout, SpoutFactory, TaskContext};
use gale_spec::{Description, Problems, Request};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Claims;
use crate::read::{Decoder, Format, Reader, Schema};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    format: Format,
    fields: Option<IgnoredAny>,
}

pub(crate) fn resolve(
    request: &Request<'_>,
    claims: &mut Claims,
    problems: &mut Problems,
) -> Option<(Description, Code)> {
    if let Err(other) = claims.claim("stdin".to_owned(), request.name) {
        problems.add(request.uses_span, format!("`{other}` reads standard input already"));
    }
    let settings: Settings = request.with.decode(problems)?;
    let schema = Schema::read(settings.format, request.with, problems)?;
    Some((schema.description(), Code::Spout(Arc::new(Factory(Arc::new(schema))))))
}

struct Factory(Arc<Schema>);

#[async_trait]
impl SpoutFactory for Factory {
    /// Each run has an input of its own.
    async fn resume(&self, _: Vec<SavedSplit>) -> Result<Vec<SavedSplit>, Fault> {
        Ok(Vec::new())
    }

    async fn open(&self, task: &TaskContext) -> Result<Box<dyn Spout>, Fault> {
        Ok(Box::new(Stdin { schema: self.0.clone(), task: task.clone(), reader: None }))
    }
}

struct Stdin {
    schema: Arc<Schema>,
    task: TaskContext,
    reader: Option<Reader>,
}

#[async_trait]
impl Spout for Stdin {
    async fn splits(&mut self) -> Result<Vec<String>, Fault> {
        Ok(vec!["stdin".to_owned()])
    }

    async fn next(&mut self, split: &str, _: Option<&Batch>, limit: usize) -> Result<Read, Fault> {
        let start = || {
            Reader::start(split.to_owned(), Decoder::new(self.schema.clone()), self.task.waker.clone(), || {
                Ok(std::io::stdin())
            })
        };
        self.reader.get_or_insert_with(start).read(limit)
    }
}
