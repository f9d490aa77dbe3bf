//! Finds the file that each committed position belongs to, by its content.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gale_engine::SavedSplit;
use gale_spec::SpecPath;

use super::follow::read_at;
use super::inputs::{Followed, Input, Inputs, marked};
use super::position::{Likeness, Position};
use crate::Memory;
use crate::read::{Bookmark, cannot_read};

const ADVICE: &str = "put it back as it was, or start anew with `--fresh`";

struct Candidate {
    path: PathBuf,
    name: String,
    status: Metadata,
    /// The spec's `path` leads to it. Others lie beside such files, and may have been rotated away.
    is_matched: bool,
}

#[derive(Default)]
pub(super) struct Resumed {
    pub inputs: Inputs,
    pub splits: Vec<SavedSplit>,
    pub warnings: Vec<String>,
}

struct Search {
    candidates: Vec<Candidate>,
    taken: HashSet<usize>,
    /// For each name that a split had, when the newest of its files was last written.
    newest: HashMap<String, (i64, i64)>,
    follows: bool,
    memory: Memory,
    resumed: Resumed,
}

pub(super) fn resume(
    saved: Vec<SavedSplit>,
    files: &[PathBuf],
    path: &SpecPath,
    follows: bool,
    memory: Memory,
) -> Result<Resumed, String> {
    let decode = |split: SavedSplit| Some(Position::decode(split.position.as_ref()?).map(|position| (position, split)));
    let saved: Vec<_> = saved
        .into_iter()
        .filter_map(decode)
        .collect::<Option<_>>()
        .ok_or("a file's position cannot do without any of its fields")?;
    let candidates = candidates(files, path, follows && !saved.is_empty());
    let by_inode: HashMap<u64, usize> =
        candidates.iter().enumerate().map(|(index, file)| (file.status.ino(), index)).collect();
    let mut search = Search {
        candidates,
        taken: HashSet::new(),
        newest: HashMap::new(),
        follows,
        memory,
        resumed: Resumed::default(),
    };

    // Nearly every file is still its inode. Those go first, so that no other takes theirs.
    let mut unfound = Vec::new();
    for (position, split) in saved {
        let index = by_inode.get(&position.inode).copied().filter(|index| search.may_be(*index, &position));
        if !index.map_or(Ok(false), |index| search.try_file(index, &position, &split))? {
            unfound.push((position, split));
        }
    }
    for (position, split) in unfound.into_iter().filter(|(position, _)| position.offset > 0) {
        search.look_everywhere(&position, &split)?;
    }
    search.add_rotated_meanwhile()?;
    Ok(search.resumed)
}

fn candidates(files: &[PathBuf], path: &SpecPath, with_neighbours: bool) -> Vec<Candidate> {
    let (matched, named): (HashSet<&PathBuf>, _) = (files.iter().collect(), path.resolved());
    let folders: BTreeSet<&Path> =
        files.iter().chain([&named]).filter(|_| with_neighbours).filter_map(|file| file.parent()).collect();
    let list = |folder: &Path| {
        let entries = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        entries.map(|entry| folder.join(entry.file_name())).collect::<Vec<_>>()
    };
    let neighbours = folders.into_iter().flat_map(list).filter(|file| !matched.contains(file));
    let describe = |file: PathBuf| {
        let status = file.metadata().ok().filter(Metadata::is_file)?;
        Some(Candidate { name: path.show(&file), is_matched: matched.contains(&file), path: file, status })
    };
    files.iter().cloned().chain(neighbours).filter_map(describe).collect()
}

impl Search {
    /// A file that the spec does not name must be the same inode with some of the same content, or
    /// be named as a rotated file is.
    fn may_be(&self, index: usize, position: &Position) -> bool {
        let file = &self.candidates[index];
        let stem = |name: &str| Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_related = (file.status.ino() == position.inode && position.offset > 0)
            || stem(&file.name).starts_with(&stem(&position.file));
        !self.taken.contains(&index) && (file.is_matched || is_related)
    }

    fn look_everywhere(&mut self, position: &Position, split: &SavedSplit) -> Result<(), String> {
        let mut indexes: Vec<usize> =
            (0..self.candidates.len()).filter(|index| self.may_be(*index, position)).collect();
        indexes.sort_by_key(|index| self.candidates[*index].name != position.file);
        for index in indexes {
            if self.try_file(index, position, split)? {
                return Ok(());
            }
        }
        let Position { file, lines, .. } = position;
        if self.follows {
            // Without that file there is no telling which others are newer.
            self.newest.insert(file.clone(), (i64::MAX, 0));
            self.resumed.warnings.push(format!(
                "what `{file}` held when it was last read is gone, so anything after its line {lines} is lost"
            ));
            Ok(())
        } else if self.candidates.iter().any(|candidate| candidate.name == *file) {
            Err(changed(position))
        } else {
            Err(format!(
                "the last commit has {lines} lines of `{file}`, which is not among the files to read now; {ADVICE}"
            ))
        }
    }

    /// A file may have been made and rotated away while nothing ran. It has a followed name with
    /// a number or a date after it, and is newer than every file that was read under that name.
    fn add_rotated_meanwhile(&mut self) -> Result<(), String> {
        let is_suffix =
            |rest: &str| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit() || b".-_".contains(&byte));
        for (_, Candidate { path, name, status, .. }) in
            self.candidates.iter().enumerate().filter(|(index, file)| !file.is_matched && !self.taken.contains(index))
        {
            let is_origin = |(followed, newest): &(&String, &(i64, i64))| {
                name.strip_prefix(*followed).is_some_and(is_suffix) && (status.mtime(), status.mtime_nsec()) > **newest
            };
            if self.newest.iter().any(|origin| is_origin(&origin)) {
                let followed = File::open(path).and_then(Followed::new).map_err(|error| cannot_read(name, error))?;
                let (split, bookmark) = (marked(name), Bookmark::default());
                let position = Some(Position::encode(name, status, &bookmark));
                self.resumed.inputs.0.insert(
                    split.clone(),
                    Input { path: path.clone(), name: name.clone(), bookmark, followed: Some(followed) },
                );
                self.resumed.splits.push(SavedSplit {
                    name: split,
                    position,
                    has_ended: false,
                    latest: Default::default(),
                });
            }
        }
        Ok(())
    }

    /// Takes the file for the split, if it starts with all that was read.
    fn try_file(&mut self, index: usize, position: &Position, split: &SavedSplit) -> Result<bool, String> {
        let Candidate { path, name, status, .. } = &self.candidates[index];
        let unreadable = |error| cannot_read(name, error);
        let file = File::open(path).map_err(unreadable)?;
        let mut bookmark = match position.compare(&file, &self.memory).map_err(unreadable)? {
            Likeness::Same(bookmark) => *bookmark,
            Likeness::Edited if *name == position.file && (!self.follows || position.is_of(status)) => {
                return Err(changed(position));
            }
            Likeness::Edited | Likeness::Other => return Ok(false),
        };
        let around = read_at(&file, position.offset.saturating_sub(1), 3).map_err(unreadable)?;
        // Its last line may have had no end when it was emitted. It can get one, but cannot go on.
        match around.as_slice() {
            _ if position.lines == 0 => {}
            [] | [_] | [b'\n' | b'\r', ..] => {}
            [_, b'\n', ..] => bookmark.advance(b"\n"),
            [_, b'\r', b'\n'] => bookmark.advance(b"\r\n"),
            _ => return Err(changed(position)),
        }
        let has_grown = status.len() > position.offset;
        let newest = self.newest.entry(position.file.clone()).or_default();
        *newest = (status.mtime(), status.mtime_nsec()).max(*newest);
        let followed = self.follows.then(|| Followed::new(file)).transpose().map_err(unreadable)?;
        self.resumed
            .inputs
            .0
            .insert(split.name.clone(), Input { path: path.clone(), name: name.clone(), bookmark, followed });
        self.resumed
            .splits
            .push(SavedSplit { has_ended: split.has_ended && !has_grown && !self.follows, ..split.clone() });
        self.taken.insert(index);
        Ok(true)
    }
}

fn changed(Position { file, lines, .. }: &Position) -> String {
    format!("`{file}` has changed within its first {lines} lines, which the last commit has read; {ADVICE}")
}
