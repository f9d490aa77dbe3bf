//! The spout `file`. Each file is a split, and a task reads its files in the order of their names.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use gale_engine::{Batch, Code, Fault, Progress, Read, Spout, SpoutFactory, TaskContext};
use gale_spec::{Description, Problems, Request, SpecPath};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Claims;
use crate::read::{Format, Reader, Schema};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some keys are read from their nodes")]
struct Settings {
    path: String,
    #[serde(default)]
    format: Format,
    fields: Option<IgnoredAny>,
}

pub(crate) fn resolve(request: &Request<'_>, _: &mut Claims, problems: &mut Problems) -> Option<(Description, Code)> {
    let settings: Settings = request.with.decode(problems)?;
    let path = request.path("path")?;
    let files = problems.accept(request.with.span_of("path"), find_files(&path)).unwrap_or_default();
    let schema = Schema::read(settings.format, request.with, problems)?;
    // Opening a pipe would wait for its writer, and take what it wrote.
    if let Some(first) = files.first().filter(|first| first.is_file()) {
        let checked = File::open(first).map_err(|error| error.to_string()).and_then(|file| schema.check_start(file));
        problems.accept(
            request.with.span_of("path"),
            checked.map_err(|cause| format!("cannot read `{}`: {cause}", path.show(first))),
        );
    }
    let files = files
        .into_iter()
        .map(|file| (file.as_os_str().as_encoded_bytes().escape_ascii().to_string(), file))
        .collect::<Vec<_>>();
    let source = Source {
        splits: files.iter().map(|(split, _)| split.clone()).collect(),
        files: files.into_iter().collect(),
        path,
        schema: Arc::new(schema),
    };
    Some((source.schema.description(), Code::Spout(Arc::new(Factory(Arc::new(source))))))
}

/// The file of that very name if there is one, and otherwise those that match it as a pattern.
fn find_files(path: &SpecPath) -> Result<Vec<PathBuf>, String> {
    let cause = match path.resolved().metadata() {
        Ok(status) if status.is_dir() => return Err(format!("`{path}` is a folder; to read its files, add `/*`")),
        Ok(_) => return Ok(vec![path.resolved()]),
        Err(cause) => cause,
    };
    if !path.written.contains(['*', '?', '[']) {
        return Err(format!("cannot read `{path}`: {cause}"));
    }
    let pattern = PathBuf::from(glob::Pattern::escape(&path.base.to_string_lossy())).join(&path.written);
    let matches =
        glob::glob(&pattern.to_string_lossy()).map_err(|error| format!("`{path}` is no pattern: {}", error.msg))?;
    // As in a shell, a wildcard passes over hidden files.
    let wants_hidden = pattern.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut files = Vec::new();
    for file in matches {
        let file = file.map_err(|error| format!("cannot read `{}`: {}", path.show(error.path()), error.error()))?;
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !file.is_dir() && (wants_hidden || !is_hidden) {
            files.push(file);
        }
    }
    if files.is_empty() { Err(format!("no file matches `{path}`")) } else { Ok(files) }
}

struct Source {
    path: SpecPath,
    schema: Arc<Schema>,
    splits: Vec<String>,
    files: BTreeMap<String, PathBuf>,
}

struct Factory(Arc<Source>);

#[async_trait]
impl SpoutFactory for Factory {
    async fn open(&self, task: &TaskContext) -> Result<Box<dyn Spout>, Fault> {
        Ok(Box::new(FileSpout { source: self.0.clone(), task: task.clone(), reader: None }))
    }

    fn reads_splits_in_order(&self) -> bool {
        true
    }
}

struct FileSpout {
    source: Arc<Source>,
    task: TaskContext,
    reader: Option<Reader>,
}

#[async_trait]
impl Spout for FileSpout {
    async fn splits(&mut self) -> Result<Vec<String>, Fault> {
        Ok(self.source.splits.clone())
    }

    async fn next(&mut self, split: &str, _: Option<&Batch>, limit: usize) -> Result<Read, Fault> {
        let start = || {
            let file = self.source.files[split].clone();
            Reader::start(self.source.path.show(&file), self.source.schema.clone(), self.task.waker.clone(), || {
                File::open(file)
            })
        };
        let read = self.reader.get_or_insert_with(start).read(limit)?;
        if read.progress == Progress::Ended {
            self.reader = None;
        }
        Ok(read)
    }
}
