//! The spout `stdin`. It keeps what is not yet committed, so that a live change which fails loses
//! nothing. Another process has another input, and starts at its start.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use gale_engine::{
    Batch, BatchBuilder, Code, Fault, Progress, Read, SavedSplit, Spout, SpoutFactory, TaskContext, Value, Waker,
    locked,
};
use gale_spec::{Description, Field, Kind, Problems, Request};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::read::{Decoder, Format, Reader, Schema};
use crate::{Claims, Memory};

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
    let description = Description { position: position_fields(), shares_memory: true, ..schema.description() };
    let (schema, settings, memory) = (Arc::new(schema), request.with.shown(), claims.memory.clone());
    Some((description, Code::Spout(Arc::new(Factory { schema, settings, memory }))))
}

/// Past this, the oldest of what is not yet committed is let go.
const KEPT_BYTES: usize = 4 << 20;
const KEPT_BYTES_ON_PROBATION: usize = 1 << 30;

fn position_fields() -> Vec<Field> {
    vec![Field::new("process", Kind::Int), Field::new("reads", Kind::Int)]
}

/// Standard input, as all the runs of this process read it.
pub(crate) struct Stream {
    /// Tells its positions from those of any other process.
    id: i64,
    settings: String,
    reader: Reader,
    waker: Arc<Mutex<Waker>>,
    committed: usize,
    /// How many reads have been let go, those that came after, and their size.
    gone: usize,
    kept: VecDeque<Read>,
    kept_bytes: usize,
}

impl Stream {
    /// How many reads a position is after, if it is one of this stream's.
    fn reads_at(&self, position: &Batch) -> Option<usize> {
        match [0, 1].map(|column| position.columns()[column].get(0)) {
            [Value::Int(id), Value::Int(reads)] if id == self.id => Some(reads as usize),
            _ => None,
        }
    }

    fn next(&mut self, reads: usize, limit: usize, room: usize) -> Result<Read, Fault> {
        let lost = || Fault::Failed("some standard input was not committed, and cannot be read again".to_owned());
        if let Some(again) = self.kept.get(reads.checked_sub(self.gone).ok_or_else(lost)?) {
            let progress = if again.progress == Progress::Ended { Progress::Ended } else { Progress::More };
            return Ok(Read { progress, ..again.clone() });
        }
        let mut read = self.reader.read(limit)?;
        if !read.unparsed.is_empty() || read.streams.iter().any(|emitted| emitted.tuples.rows() > 0) {
            let mut position = BatchBuilder::new(&position_fields());
            position.push([Value::Int(self.id), Value::Int(reads as i64 + 1)]);
            read.position = Some(position.finish());
            self.kept_bytes += size(&read);
            self.kept.push_back(read.clone());
            self.let_go(|stream| stream.kept_bytes > room);
        }
        Ok(read)
    }

    fn let_go(&mut self, is_due: impl Fn(&Self) -> bool) {
        while is_due(self)
            && let Some(oldest) = self.kept.pop_front()
        {
            (self.gone, self.kept_bytes) = (self.gone + 1, self.kept_bytes - size(&oldest));
        }
    }
}

fn size(read: &Read) -> usize {
    let unparsed = read.unparsed.iter().map(|unparsed| unparsed.raw.len());
    read.streams.iter().map(|emitted| emitted.tuples.bytes()).chain(unparsed).sum::<usize>() + 1024
}

struct Factory {
    schema: Arc<Schema>,
    settings: String,
    memory: Memory,
}

#[async_trait]
impl SpoutFactory for Factory {
    async fn resume(&self, mut splits: Vec<SavedSplit>) -> Result<Vec<SavedSplit>, Fault> {
        let stream = locked(&self.memory.stdin);
        if stream.as_ref().is_some_and(|stream| stream.settings != self.settings) {
            return Err(Fault::Failed("its settings cannot change while standard input is being read".to_owned()));
        }
        splits.retain(|split| {
            stream.as_ref().zip(split.position.as_ref()).and_then(|(stream, at)| stream.reads_at(at)).is_some()
        });
        Ok(splits)
    }

    async fn open(&self, task: &TaskContext) -> Result<Box<dyn Spout>, Fault> {
        let (schema, settings, memory) = (self.schema.clone(), self.settings.clone(), self.memory.clone());
        Ok(Box::new(Stdin { source: Self { schema, settings, memory }, waker: task.waker.clone(), room: KEPT_BYTES }))
    }
}

struct Stdin {
    source: Factory,
    waker: Waker,
    room: usize,
}

#[async_trait]
impl Spout for Stdin {
    async fn splits(&mut self) -> Result<Vec<String>, Fault> {
        Ok(vec!["stdin".to_owned()])
    }

    async fn next(&mut self, split: &str, position: Option<&Batch>, limit: usize) -> Result<Read, Fault> {
        let start = || {
            let waker = Arc::new(Mutex::new(self.waker.clone()));
            let (current, decoder) = (waker.clone(), Decoder::new(self.source.schema.clone()));
            let reader =
                Reader::of_pipe(split.to_owned(), decoder, move || locked(&current).wake(), || Ok(std::io::stdin()));
            let settings = self.source.settings.clone();
            Stream {
                id: fastrand::i64(..),
                settings,
                reader,
                waker,
                committed: 0,
                gone: 0,
                kept: VecDeque::new(),
                kept_bytes: 0,
            }
        };
        let mut stream = locked(&self.source.memory.stdin);
        let stream = stream.get_or_insert_with(start);
        *locked(&stream.waker) = self.waker.clone();
        let reads = position.and_then(|position| stream.reads_at(position)).unwrap_or(stream.committed);
        stream.next(reads, limit, self.room)
    }

    fn set_probation(&mut self, is_on: bool) {
        self.room = if is_on { KEPT_BYTES_ON_PROBATION } else { KEPT_BYTES };
    }

    async fn committed(&mut self, _: &str, position: &Batch) -> Result<(), Fault> {
        if let Some(stream) = &mut *locked(&self.source.memory.stdin)
            && let Some(reads) = stream.reads_at(position)
        {
            stream.committed = reads;
            stream.let_go(|stream| stream.gone < reads);
        }
        Ok(())
    }
}
