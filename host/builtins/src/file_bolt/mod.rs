//! The bolt `file`. Each task writes its own numbered parts.

mod folder;
mod writer;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use async_trait::async_trait;
use gale_engine::{Batch, BatchBuilder, Bolt, BoltFactory, Code, Fault, Level, TaskContext, Value};
use gale_spec::{Description, Field, Kind, Problems, Request, Size};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Claims;
use crate::write::{Encoder, Layout};
use folder::{EXTENSIONS, Folder, Part, Place};
use writer::Writer;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Jsonl,
    Csv,
    Lines,
}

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
    #[serde(default)]
    format: Format,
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
    let (layout, description) = Layout::read(request, problems)?;
    let encoder = match settings.format {
        Format::Jsonl => Encoder::jsonl(layout),
        Format::Csv => Encoder::csv(layout, settings.escape_formulas.unwrap_or(true)),
        Format::Lines => problems.accept(request.with.span_of("format"), Encoder::lines(layout))?,
    };
    let extension = EXTENSIONS[settings.format as usize];
    let mark =
        |path: &Path| xxhash_rust::xxh3::xxh3_64(path.join(extension).as_os_str().as_encoded_bytes()).cast_signed();
    let sink = Sink {
        marks: [mark(&full_path), mark(Path::new(&dir.written))],
        folder: Folder { dir, extension },
        existing: settings.existing,
        part_size: settings.part_size.unwrap_or(PART_SIZE).0 as u64,
    };
    let description =
        Description { task_state: state_fields(), prefers_committed: true, rescales_task_state: true, ..description };
    Some((
        description,
        Code::Bolt(Arc::new(Factory { sink: Arc::new(sink), encoder, found: OnceLock::new(), tasks: OnceLock::new() })),
    ))
}

/// The same whether or not the folder exists yet.
fn full_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    let real = path
        .ancestors()
        .find_map(|existing| Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?)));
    real.unwrap_or(path).components().collect()
}

fn state_fields() -> Vec<Field> {
    ["part", "offset", "folder", "folder-as-written"].map(|name| Field::new(name, Kind::Int)).into()
}

struct Sink {
    folder: Folder,
    /// Hashes of the folder's path, in full and as it is written, with the format. Saved state is
    /// about this folder if either is the same, so a project can be moved or run from elsewhere.
    marks: [i64; 2],
    existing: Existing,
    part_size: u64,
}

impl Sink {
    fn encode_state(&self, place: Place) -> Batch {
        let mut row = BatchBuilder::new(&state_fields());
        row.push([place.part.cast_signed(), place.offset.cast_signed(), self.marks[0], self.marks[1]].map(Value::Int));
        row.finish()
    }

    /// The saved place, if it is in this folder.
    fn decode_state(&self, row: &Batch) -> Option<Place> {
        let [Value::Int(part), Value::Int(offset), Value::Int(full), Value::Int(written)] =
            std::array::from_fn(|column| row.columns()[column].get(0))
        else {
            return None;
        };
        (full == self.marks[0] || written == self.marks[1])
            .then_some(Place { part: part.cast_unsigned(), offset: offset.cast_unsigned() })
    }

    fn fault(&self, error: io::Error) -> Fault {
        Fault::Failed(format!("cannot write to `{}`: {error}", self.folder.dir))
    }
}

/// What there was before this run.
struct Found {
    /// Where each task of the last commit was. Empty if this run is new to the folder.
    places: HashMap<usize, Place>,
    parts: Vec<Part>,
}

struct Factory {
    sink: Arc<Sink>,
    encoder: Encoder,
    found: OnceLock<Found>,
    tasks: OnceLock<usize>,
}

impl Factory {
    fn found(&self) -> &Found {
        self.found.get().expect("the engine resumes a bolt first")
    }

    fn replaces(&self) -> bool {
        self.found().places.is_empty() && self.sink.existing == Existing::Replace
    }

    fn first_place(&self, task: &TaskContext) -> io::Result<Place> {
        let Some(saved) = self.found().places.get(&task.index) else {
            let earlier = self.found().parts.iter().filter(|part| part.task == task.index && !self.replaces());
            return Ok(Place { part: earlier.map(|part| part.number.saturating_add(1)).max().unwrap_or(0), offset: 0 });
        };
        if self.sink.folder.reaches(task.index, *saved)? {
            return Ok(*saved);
        }
        let name = self.sink.folder.dir.show(&self.sink.folder.path(task.index, saved.part));
        task.console.log(
            task,
            Level::Warn,
            &format!("`{name}` was moved or cut short, so the output goes on in a new part"),
        );
        Ok(Place { part: saved.part + 1, offset: 0 })
    }

    /// Deletes what is replaced, and what tasks that are gone wrote after the last commit, since
    /// others now get those tuples.
    fn clear(&self) -> io::Result<()> {
        if self.replaces() {
            self.found().parts.iter().try_for_each(|part| fs::remove_file(&part.path))?;
        }
        let mut gone = self.found().places.iter().filter(|(task, _)| Some(*task) >= self.tasks.get());
        gone.try_for_each(|(task, place)| self.sink.folder.cut_back(*task, *place))
    }
}

#[async_trait]
impl BoltFactory for Factory {
    async fn resume(&self, task_states: &[Option<Batch>]) -> Result<(), Fault> {
        let Sink { folder, existing, .. } = &*self.sink;
        let parts = fs::create_dir_all(folder.dir.resolved())
            .and_then(|()| folder.parts())
            .map_err(|error| self.sink.fault(error))?;
        let places: HashMap<_, _> = task_states
            .iter()
            .enumerate()
            .filter_map(|(task, row)| Some((task, self.sink.decode_state(row.as_ref()?)?)))
            .collect();
        if places.is_empty() && !parts.is_empty() && *existing == Existing::Refuse {
            return Err(Fault::Failed(format!(
                "`{}` holds parts already; remove them, or set `existing: append` or `existing: replace`",
                folder.dir
            )));
        }
        self.found.get_or_init(|| Found { places, parts });
        Ok(())
    }

    async fn open(&self, task: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        self.tasks.get_or_init(|| task.count);
        // Staged tuples come again between a run's first barrier and its second.
        let barriers_until_cut =
            if self.found().places.contains_key(&task.index) { 1 + u8::from(task.is_committed) } else { 0 };
        let place = self.first_place(task).map_err(|error| self.sink.fault(error))?;
        Ok(Box::new(Writer {
            sink: self.sink.clone(),
            encoder: self.encoder.clone(),
            task: task.index,
            place,
            unsynced: None,
            barriers_until_cut,
        }))
    }

    async fn start(&self) -> Result<(), Fault> {
        self.clear().map_err(|error| self.sink.fault(error))
    }
}
