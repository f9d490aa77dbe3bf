//! A spec's text, with all that it takes to read it alike on another host.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::problem::{Problems, SpecError};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A spec as a command gave it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Source {
    /// The file, as it was named.
    pub path: PathBuf,
    /// What the file held.
    pub text: String,
    /// Values for its params.
    pub set: Vec<(String, String)>,
    /// The folder that the command was given in; empty for the current one.
    pub folder: PathBuf,
}

impl Source {
    /// Reads the file at `path`.
    pub fn read(path: &Path, set: &[(String, String)]) -> Result<Self, SpecError> {
        let mut text = String::new();
        let cause = match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)) {
            Ok(length) if length as u64 <= MAX_FILE_BYTES => {
                return Ok(Self { path: path.to_owned(), text, set: set.to_vec(), folder: PathBuf::new() });
            }
            Ok(_) => format!("the spec is past the limit of {} MiB", MAX_FILE_BYTES >> 20),
            Err(error) => format!("cannot read the spec: {error}"),
        };
        let mut problems = Problems::default();
        problems.push(None, cause);
        Err(problems.into_error(&path.display().to_string(), ""))
    }

    pub(crate) fn bases(&self) -> Bases {
        let spec = self.folder.join(self.path.parent().unwrap_or(Path::new("")));
        Bases { spec, command: self.folder.clone() }
    }
}

/// The folders that paths are relative to.
pub(crate) struct Bases {
    /// For those written in the spec.
    pub spec: PathBuf,
    /// For those from outside it.
    pub command: PathBuf,
}
