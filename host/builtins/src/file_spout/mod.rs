//! The spout `file`. Each file is a split.

pub(crate) mod find;
mod follow;
mod inputs;
mod position;
mod resume;

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use gale_engine::{
    Batch, Code, Fault, Level, Progress, Read, SavedSplit, Spout, SpoutFactory, TaskContext, Waker, locked,
};
use gale_spec::{Description, Problems, Request, SpecPath};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::memory::Lineage;
use crate::read::{Bookmark, Decoder, Format, Reader, Schema, unreadable};
use crate::{Claims, Memory, off_thread};
use follow::Follower;
use inputs::{Input, Inputs};
use position::{Position, lineage};

/// How much is read between two bookmarks that are remembered.
const BOOKMARK_SPACING: u64 = 32 << 20;
/// Under event time files are read side by side. Each has buffers and perhaps a thread, so only so many stay open.
const OPEN_READERS: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some keys are read from their nodes")]
struct Settings {
    path: String,
    #[serde(default)]
    format: Format,
    fields: Option<IgnoredAny>,
    #[serde(default)]
    follow: bool,
}

pub(crate) fn resolve(
    request: &Request<'_>,
    claims: &mut Claims,
    problems: &mut Problems,
) -> Option<(Description, Code)> {
    let settings: Settings = request.with.decode(problems)?;
    let (path, span) = (request.path("path")?, request.with.span_of("path"));
    let found = match (request.is_local, settings.follow) {
        (false, _) => Ok(Vec::new()),
        (true, false) => find::find_some(&path),
        (true, true) => find::find(&path),
    };
    let files = problems.accept(span, found).unwrap_or_default();
    let schema = Arc::new(Schema::read(settings.format, request.with, problems)?);
    match files.first() {
        // So that a wrong header is found before anything runs. A followed file's may be unfinished.
        Some(first) if first.is_file() && !settings.follow => {
            let checked = File::open(first).and_then(|file| Decoder::after_start(schema.clone(), file));
            problems.accept(span, checked.map_err(|cause| unreadable(&path.show(first), cause)));
        }
        Some(first) if !first.is_file() && settings.follow => problems.add(span, "only a regular file can be followed"),
        _ => {}
    }
    claims.note_inputs(&files, request.name);
    let cannot_replay = files.iter().any(|file| !file.is_file());
    let description =
        Description { position: position::fields(), shares_memory: true, cannot_replay, ..schema.description() };
    let source = Source {
        path,
        schema,
        follows: settings.follow,
        files,
        memory: claims.memory.clone(),
        inputs: Mutex::default(),
        warnings: Mutex::default(),
    };
    Some((description, Code::Spout(Arc::new(Factory(Arc::new(source))))))
}

struct Source {
    path: SpecPath,
    schema: Arc<Schema>,
    follows: bool,
    /// Those that there were when the spec was checked.
    files: Vec<PathBuf>,
    memory: Memory,
    inputs: Mutex<Inputs>,
    /// For the first task to log.
    warnings: Mutex<Vec<String>>,
}

impl Source {
    fn resume(&self, saved: Vec<SavedSplit>) -> Result<Vec<SavedSplit>, String> {
        let mut resumed = resume::resume(saved, &self.files, &self.path, self.follows, self.memory.clone())?;
        if !self.follows {
            resumed.inputs.add_fixed(&self.files, &self.path);
        } else if self.files.is_empty() {
            resumed.warnings.push(format!("{}; waiting for it", find::why_none(&self.path)));
        }
        (*locked(&self.inputs), *locked(&self.warnings)) = (resumed.inputs, resumed.warnings);
        Ok(resumed.splits)
    }

    /// `known` is the file that it was, if it has been open before. It may block.
    fn open(
        &self,
        Input { path, name, bookmark, followed }: Input,
        known: Option<Lineage>,
        waker: Waker,
    ) -> io::Result<Open> {
        let (schema, label) = (self.schema.clone(), name.clone());
        // Opening a pipe waits for its writer, and a pipe has no position.
        if followed.is_none() && known.is_none() && !path.metadata()?.is_file() {
            return Ok(Open {
                name,
                status: None,
                last_read: Instant::now(),
                reading: Reading::Once(Reader::of_pipe(
                    label,
                    Decoder::new(schema),
                    move || waker.wake(),
                    || File::open(path),
                )),
            });
        }
        let mut file = match (&followed, known) {
            (Some(followed), _) => followed.file.try_clone()?,
            (None, Some(known)) => inputs::reopen(&path, known)?,
            (None, None) => File::open(&path)?,
        };
        let status = Some(file.metadata()?);
        file.rewind()?;
        let decoder = Decoder::at(schema.clone(), &file, bookmark)?;
        file.seek(SeekFrom::Start(decoder.bookmark().offset))?;
        let reading = match followed {
            Some(followed) => Reading::Following(Follower::new(label, followed, schema, decoder)?),
            None => Reading::Once(Reader::of_file(label, decoder, waker, file)),
        };
        Ok(Open { name, status, reading, last_read: Instant::now() })
    }
}

struct Factory(Arc<Source>);

#[async_trait]
impl SpoutFactory for Factory {
    async fn resume(&self, splits: Vec<SavedSplit>) -> Result<Vec<SavedSplit>, Fault> {
        let source = self.0.clone();
        off_thread(move || source.resume(splits).map_err(io::Error::other))
            .await
            .map_err(|cause| Fault::Failed(cause.to_string()))
    }

    async fn open(&self, task: &TaskContext) -> Result<Box<dyn Spout>, Fault> {
        locked(&self.0.warnings).drain(..).for_each(|warning| task.console.log(task, Level::Warn, &warning));
        Ok(Box::new(FileSpout {
            source: self.0.clone(),
            task: task.clone(),
            open: HashMap::new(),
            closed: HashMap::new(),
        }))
    }

    fn is_endless(&self) -> bool {
        self.0.follows
    }

    fn reads_splits_in_order(&self) -> bool {
        !self.0.follows
    }
}

enum Reading {
    Once(Reader),
    Following(Follower),
}

struct Open {
    name: String,
    /// `None` for a pipe.
    status: Option<Metadata>,
    reading: Reading,
    last_read: Instant,
}

impl Open {
    fn leave_bookmark(&self, memory: &Memory) {
        self.status.iter().for_each(|status| memory.remember(lineage(status), self.bookmark()));
    }

    fn bookmark(&self) -> &Bookmark {
        match &self.reading {
            Reading::Once(reader) => reader.decoder.bookmark(),
            Reading::Following(follower) => follower.decoder.bookmark(),
        }
    }
}

struct FileSpout {
    source: Arc<Source>,
    task: TaskContext,
    open: HashMap<String, Open>,
    /// Those that have made room for others.
    closed: HashMap<String, Lineage>,
}

impl FileSpout {
    /// Closes the file that was read longest ago, if too many are open. It goes on from its bookmark.
    fn make_room(&mut self) {
        if self.source.follows || self.open.len() < OPEN_READERS {
            return;
        }
        let readers = self.open.iter().filter(|(_, open)| open.status.is_some());
        let oldest = readers.min_by_key(|(_, open)| open.last_read).map(|(split, _)| split.clone());
        if let Some(split) = oldest
            && let Some(open) = self.open.remove(&split)
            && let Some(input) = locked(&self.source.inputs).0.get_mut(&split)
        {
            open.leave_bookmark(&self.source.memory);
            input.bookmark = open.bookmark().clone();
            self.closed.extend(open.status.map(|status| (split, lineage(&status))));
        }
    }
}

#[async_trait]
impl Spout for FileSpout {
    async fn splits(&mut self) -> Result<Vec<String>, Fault> {
        if self.source.follows {
            let source = self.source.clone();
            let look = move || {
                find::find(&source.path)
                    .and_then(|files| locked(&source.inputs).follow(&files, &source.path))
                    .map_err(io::Error::other)
            };
            off_thread(look).await.map_err(|cause| Fault::Unavailable(cause.to_string()))?;
        }
        Ok(locked(&self.source.inputs).0.keys().cloned().collect())
    }

    /// The position that the engine passes is always the one that this task has reached itself.
    async fn next(&mut self, split: &str, _: Option<&Batch>, limit: usize) -> Result<Read, Fault> {
        let is_new = !self.open.contains_key(split);
        if is_new {
            let Some(input) = locked(&self.source.inputs).0.get(split).cloned() else {
                return Ok(Read {
                    streams: Vec::new(),
                    unparsed: Vec::new(),
                    position: None,
                    progress: Progress::Ended,
                });
            };
            let (source, waker, name) = (self.source.clone(), self.task.waker.clone(), input.name.clone());
            let known = self.closed.remove(split);
            let open =
                off_thread(move || source.open(input, known, waker)).await.map_err(|error| unreadable(&name, error))?;
            self.make_room();
            self.open.insert(split.to_owned(), open);
        }
        let open = self.open.get_mut(split).expect("it is open by now");
        open.last_read = Instant::now();
        let offset_before = open.bookmark().offset;
        let mut read = match &mut open.reading {
            Reading::Once(reader) => reader.read(limit)?,
            Reading::Following(follower) => follower.read(limit).await?,
        };
        if let Reading::Following(follower) = &mut open.reading
            && let Some(lost) = follower.lost_bytes.take()
        {
            self.task.console.log(
                &self.task,
                Level::Warn,
                &format!("`{}` was truncated with at least {lost} bytes still unread, which are lost", open.name),
            );
        }
        let has_moved = is_new || open.bookmark().offset != offset_before;
        read.position = open
            .status
            .as_ref()
            .filter(|_| has_moved)
            .map(|status| Position::encode(&open.name, status, open.bookmark()));
        let has_ended = read.progress == Progress::Ended;
        if has_ended || open.bookmark().offset / BOOKMARK_SPACING != offset_before / BOOKMARK_SPACING {
            open.leave_bookmark(&self.source.memory);
        }
        if has_ended
            && let Some(ended) = self.open.remove(split)
            && self.source.follows
        {
            ended.status.iter().for_each(|status| self.source.memory.forget(lineage(status)));
            locked(&self.source.inputs).0.remove(split);
        }
        Ok(read)
    }
}

impl Drop for FileSpout {
    fn drop(&mut self) {
        self.open.values().for_each(|open| open.leave_bookmark(&self.source.memory));
    }
}
