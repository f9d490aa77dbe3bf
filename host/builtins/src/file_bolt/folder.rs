//! A folder of parts, `part-TASK-N.EXT`. No other file in it is ever touched.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use gale_spec::SpecPath;

pub(super) const EXTENSIONS: [&str; 3] = ["jsonl", "csv", "txt"];

/// A place in a task's parts.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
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

    /// Takes away what a task has written past `place`, up to the end of `last_part`. It goes from
    /// the end, so that after a crash what is left is still in one piece.
    pub fn cut(&self, task: usize, place: Place, last_part: u64) -> io::Result<()> {
        let mut parts = self.parts()?;
        parts.retain(|part| part.task == task && (place.part..=last_part).contains(&part.number));
        parts.sort_by_key(|part| std::cmp::Reverse(part.number));
        for part in parts {
            if part.number > place.part || place.offset == 0 {
                fs::remove_file(&part.path)?;
            } else if part.path.metadata()?.len() > place.offset {
                let file = File::options().write(true).open(&part.path)?;
                file.set_len(place.offset).and_then(|()| file.sync_data())?;
            }
        }
        self.sync()
    }

    /// Makes the list of parts durable.
    pub fn sync(&self) -> io::Result<()> {
        File::open(self.dir.resolved())?.sync_all()
    }
}

/// A hash of the last bytes before `offset`, by which a part is known again.
pub(super) fn tail_of(file: &File, offset: u64) -> io::Result<u64> {
    let mut tail = vec![0; offset.min(1024) as usize];
    let start = offset - tail.len() as u64;
    file.read_exact_at(&mut tail, start).map(|()| xxhash_rust::xxh3::xxh3_64(&tail))
}
