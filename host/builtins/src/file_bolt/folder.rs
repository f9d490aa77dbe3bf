//! A folder of parts, `part-TASK-N.EXT`. No other file in it is ever touched.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use gale_spec::SpecPath;

pub(super) const EXTENSIONS: [&str; 3] = ["jsonl", "csv", "txt"];

/// A place in a task's parts.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub part: u64,
    pub offset: u64,
}

pub(super) struct Part {
    pub path: PathBuf,
    pub task: usize,
    pub number: u64,
}

impl Part {
    pub fn at(path: &Path) -> Option<Self> {
        let (stem, extension) = path.file_name()?.to_str()?.strip_prefix("part-")?.split_once('.')?;
        let (task, number) = stem.split_once('-').filter(|_| EXTENSIONS.contains(&extension))?;
        Some(Self { path: path.to_owned(), task: task.parse().ok()?, number: number.parse().ok()? })
    }
}

pub(super) struct Folder {
    pub dir: SpecPath,
    pub extension: &'static str,
}

impl Folder {
    pub fn path(&self, task: usize, part: u64) -> PathBuf {
        self.dir.resolved().join(format!("part-{task}-{part:06}.{}", self.extension))
    }

    pub fn parts(&self) -> io::Result<Vec<Part>> {
        let entries = fs::read_dir(self.dir.resolved())?.collect::<io::Result<Vec<_>>>()?;
        Ok(entries.iter().filter_map(|entry| Part::at(&entry.path())).collect())
    }

    /// Takes away all that a task has written past `place`.
    pub fn cut_back(&self, task: usize, place: Place) -> io::Result<()> {
        for part in self.parts()?.iter().filter(|part| part.task == task && part.number >= place.part) {
            if part.number > place.part || place.offset == 0 {
                fs::remove_file(&part.path)?;
            } else if part.path.metadata()?.len() > place.offset {
                let file = File::options().write(true).open(&part.path)?;
                file.set_len(place.offset).and_then(|()| file.sync_data())?;
            }
        }
        self.sync()
    }

    /// Whether the task's part is there as far as `place`.
    pub fn reaches(&self, task: usize, place: Place) -> io::Result<bool> {
        match self.path(task, place.part).metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(place.offset == 0),
            status => Ok(status?.len() >= place.offset),
        }
    }

    /// Makes the list of parts durable.
    pub fn sync(&self) -> io::Result<()> {
        File::open(self.dir.resolved())?.sync_all()
    }
}
