//! The bolt `file`. Each task writes its own numbered parts.

mod folder;
mod state;
mod takeover;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, BoltFactory, Code, Fault, Resumed, TaskContext};
use gale_spec::{Description, Problems, Request, Size};
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use crate::Claims;
use crate::write::{Encoder, Format};
use folder::{EXTENSIONS, Folder, Part};
use state::{Setup, State};
use takeover::Takeover;
use writer::Writer;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Existing {
    #[default]
    Refuse,
    Append,
    Replace,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[expect(dead_code, reason = "some keys are read from their nodes")]
struct Settings {
    dir: String,
    format: Option<Format>,
    #[serde(default)]
    existing: Existing,
    columns: Option<IgnoredAny>,
    part_size: Option<Size>,
    escape_formulas: Option<bool>,
}

const PART_SIZE: Size = Size(128 << 20);

pub(crate) fn resolve(
    request: &Request<'_>,
    claims: &mut Claims,
    problems: &mut Problems,
) -> Option<(Description, Code)> {
    let settings: Settings = request.with.decode(problems)?;
    let (dir, span) = (request.path("dir")?, request.with.span_of("dir"));
    let full_path = full_path(&dir.resolved());
    if let Err(other) = claims.claim(full_path.display().to_string(), request.name) {
        problems.add(span, format!("`{other}` writes to this folder already"));
    }
    let is_replaced = |file: &Path| {
        settings.existing == Existing::Replace && file.parent() == Some(&full_path) && Part::at(file).is_some()
    };
    if let Some(reader) = claims.reader_of(is_replaced) {
        problems.add(
            span,
            format!("`{reader}` reads the parts in this folder, which `existing: replace` would delete first"),
        );
    }
    let format = settings.format.unwrap_or(Format::Jsonl);
    let extension =
        EXTENSIONS.get(format as usize).ok_or("`table` is for `stdout`; there are `jsonl`, `csv` and `lines`");
    let extension = *problems.accept(request.with.span_of("format"), extension)?;
    let (encoder, description) = Encoder::read(request, format, settings.escape_formulas, problems)?;
    let setup = Setup {
        full_path: xxh3_64(full_path.as_os_str().as_encoded_bytes()),
        written_path: xxh3_64(dir.written.as_bytes()),
        shape: xxh3_64(&[extension.as_bytes(), &encoder.header()].concat()),
        part_size: settings.part_size.unwrap_or(PART_SIZE).0 as u64,
    };
    let sink = Arc::new(Sink { folder: Folder { dir, extension }, existing: settings.existing, setup });
    let description =
        Description { task_state: State::fields(), prefers_committed: true, rescales_task_state: true, ..description };
    Some((description, Code::Bolt(Arc::new(Factory { sink, encoder, takeover: OnceLock::new() }))))
}

/// The same whether or not the folder exists yet.
fn full_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    let real = path
        .ancestors()
        .find_map(|existing| Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?)));
    real.unwrap_or(path).components().collect()
}

struct Sink {
    folder: Folder,
    existing: Existing,
    setup: Setup,
}

impl Sink {
    fn fault(&self, error: io::Error) -> Fault {
        Fault::Failed(format!("cannot write to `{}`: {error}", self.folder.dir))
    }
}

struct Factory {
    sink: Arc<Sink>,
    encoder: Encoder,
    takeover: OnceLock<Takeover>,
}

impl Factory {
    fn takeover(&self) -> &Takeover {
        self.takeover.get().expect("the engine resumes a bolt first")
    }
}

#[async_trait]
impl BoltFactory for Factory {
    async fn resume(&self, resumed: Resumed<'_>) -> Result<(), Fault> {
        let takeover = Takeover::new(&self.sink, &resumed).map_err(|error| self.sink.fault(error))?;
        self.takeover.get_or_init(|| takeover);
        Ok(())
    }

    async fn open(&self, task: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        let opening = self.takeover().opening(task.index, &self.sink);
        Ok(Box::new(Writer::new(self.sink.clone(), self.encoder.clone(), task, &opening)))
    }

    async fn start(&self, tasks: usize) -> Result<(), Fault> {
        self.takeover().clear(&self.sink, tasks).map_err(|error| self.sink.fault(error))
    }
}
