//! The bolt `file`. Each task writes its own numbered parts.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use gale_engine::{Batch, Bolt, BoltFactory, Call, Code, Fault, Step, TaskContext};
use gale_spec::{Description, Problems, Request, Size, SpecPath};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Claims;
use crate::write::{Encoder, Layout, off_thread};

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
const EXTENSIONS: [&str; 3] = ["jsonl", "csv", "txt"];

pub(crate) fn resolve(
    request: &Request<'_>,
    claims: &mut Claims,
    problems: &mut Problems,
) -> Option<(Description, Code)> {
    let settings: Settings = request.with.decode(problems)?;
    let dir = request.path("dir")?;
    let full_path: PathBuf = dir
        .resolved()
        .canonicalize()
        .or_else(|_| std::path::absolute(dir.resolved()))
        .unwrap_or_default()
        .components()
        .collect();
    if let Err(other) = claims.claim(full_path.display().to_string(), request.name) {
        problems.add(request.with.span_of("dir"), format!("`{other}` writes to this folder already"));
    }
    let (layout, description) = Layout::read(request, problems)?;
    let encoder = match settings.format {
        Format::Jsonl => Encoder::jsonl(layout),
        Format::Csv => Encoder::csv(layout, settings.escape_formulas.unwrap_or(true)),
        Format::Lines => problems.accept(request.with.span_of("format"), Encoder::lines(layout))?,
    };
    let folder = Folder {
        dir,
        extension: EXTENSIONS[settings.format as usize],
        existing: settings.existing,
        part_size: settings.part_size.unwrap_or(PART_SIZE).0,
        first_numbers: OnceLock::new(),
    };
    Some((description, Code::Bolt(Arc::new(Factory { folder: Arc::new(folder), encoder }))))
}

struct Folder {
    dir: SpecPath,
    extension: &'static str,
    existing: Existing,
    part_size: usize,
    /// The number of each task's first new part, where that is not 0.
    first_numbers: OnceLock<HashMap<usize, usize>>,
}

impl Folder {
    /// The path, task and number of each part that is there. No other file is ever touched.
    fn parts(&self) -> io::Result<Vec<(PathBuf, usize, usize)>> {
        let numbers = |name: &str| {
            let (stem, extension) = name.strip_prefix("part-")?.split_once('.')?;
            let (task, number) = stem.split_once('-').filter(|_| EXTENSIONS.contains(&extension))?;
            Some((task.parse().ok()?, number.parse().ok()?))
        };
        let entries = match fs::read_dir(self.dir.resolved()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        Ok(entries
            .iter()
            .filter_map(|entry| numbers(entry.file_name().to_str()?).map(|(task, number)| (entry.path(), task, number)))
            .collect())
    }

    fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(self.dir.resolved())?;
        let mut first_numbers = HashMap::new();
        for (path, task, number) in self.parts()? {
            if self.existing == Existing::Replace {
                fs::remove_file(path)?;
            } else {
                let first = first_numbers.entry(task).or_default();
                *first = number.saturating_add(1).max(*first);
            }
        }
        self.first_numbers.get_or_init(|| first_numbers);
        Ok(())
    }

    fn create_part(&self, task: usize, made_before: usize) -> io::Result<File> {
        let number = self.first_numbers.get().and_then(|first| first.get(&task)).unwrap_or(&0) + made_before;
        File::create_new(self.dir.resolved().join(format!("part-{task}-{number:06}.{}", self.extension)))
    }

    fn fault(&self, error: io::Error) -> Fault {
        Fault::Failed(format!("cannot write to `{}`: {error}", self.dir))
    }
}

struct Factory {
    folder: Arc<Folder>,
    encoder: Encoder,
}

#[async_trait]
impl BoltFactory for Factory {
    async fn open(&self, task: &TaskContext, _: Option<&Batch>) -> Result<Box<dyn Bolt>, Fault> {
        let folder = &self.folder;
        if task.index == 0
            && !folder.parts().map_err(|error| folder.fault(error))?.is_empty()
            && folder.existing == Existing::Refuse
        {
            return Err(Fault::Failed(format!(
                "`{}` holds parts already; remove them, or set `existing: append` or `existing: replace`",
                folder.dir
            )));
        }
        Ok(Box::new(FileBolt {
            folder: folder.clone(),
            encoder: self.encoder.clone(),
            task: task.index,
            parts_made: 0,
            part: None,
        }))
    }

    async fn start(&self) -> Result<(), Fault> {
        self.folder.prepare().map_err(|error| self.folder.fault(error))
    }
}

struct FileBolt {
    folder: Arc<Folder>,
    encoder: Encoder,
    task: usize,
    parts_made: usize,
    /// The part being written, and its size.
    part: Option<(File, usize)>,
}

#[async_trait]
impl Bolt for FileBolt {
    async fn process(&mut self, call: Call<'_>) -> Result<Step, Fault> {
        let part = self.part.take().filter(|(_, size)| *size < self.folder.part_size);
        let mut bytes = if part.is_none() { self.encoder.header() } else { Vec::new() };
        let step = self.encoder.encode(&call, &mut bytes);
        let (folder, task, made_before) = (self.folder.clone(), self.task, self.parts_made);
        self.parts_made += usize::from(part.is_none());
        let written = off_thread(move || {
            let (mut file, size) =
                part.map_or_else(|| folder.create_part(task, made_before).map(|file| (file, 0)), Ok)?;
            file.write_all(&bytes)?;
            Ok((file, size + bytes.len()))
        });
        self.part = Some(written.await.map_err(|error| self.folder.fault(error))?);
        Ok(step)
    }
}
