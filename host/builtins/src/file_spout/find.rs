//! Which files a `path` means.

use std::path::{Path, PathBuf};

use gale_spec::SpecPath;

use crate::read::cannot_read;

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// The file of that very name if there is one, and otherwise any that match it as a pattern.
pub(crate) fn find(path: &SpecPath) -> Result<Vec<PathBuf>, String> {
    match path.resolved().metadata() {
        Ok(status) if status.is_dir() => return Err(format!("`{path}` is a folder; to read its files, add `/*`")),
        Ok(_) => return Ok(vec![path.resolved()]),
        Err(_) if !is_pattern(path) => return Ok(Vec::new()),
        Err(_) => {}
    }
    let mut pattern = PathBuf::from(glob::Pattern::escape(&path.base.to_string_lossy())).join(&path.written);
    if pattern.ends_with("**") {
        pattern.push("*");
    }
    let matches =
        glob::glob(&pattern.to_string_lossy()).map_err(|error| format!("`{path}` is no pattern: {}", error.msg))?;
    // As in a shell, a hidden name is matched only by a part of the pattern that starts with a dot.
    let dotted: Vec<_> = pattern
        .iter()
        .filter(|part| is_hidden(part))
        .filter_map(|part| glob::Pattern::new(part.to_str()?).ok())
        .collect();
    let is_wanted = |file: &Path| {
        file.iter()
            .filter(|name| is_hidden(name))
            .all(|name| dotted.iter().any(|part| part.matches_path(Path::new(name))))
    };
    let mut files = Vec::new();
    for file in matches {
        match file {
            Ok(file) if is_wanted(&file) && !file.is_dir() => files.push(file),
            Err(error) if is_wanted(error.path()) => {
                return Err(cannot_read(&path.show(error.path()), error.error()));
            }
            _ => {}
        }
    }
    Ok(files)
}

/// As [`find`], but it is a fault if there are none.
pub(crate) fn find_some(path: &SpecPath) -> Result<Vec<PathBuf>, String> {
    Some(find(path)?).filter(|files| !files.is_empty()).ok_or_else(|| why_none(path))
}

fn is_pattern(path: &SpecPath) -> bool {
    path.written.contains(['*', '?', '['])
}

/// Why [`find`] found nothing.
pub(super) fn why_none(path: &SpecPath) -> String {
    match path.resolved().metadata() {
        Err(cause) if !is_pattern(path) => cannot_read(&path.to_string(), cause),
        _ => format!("no file matches `{path}`"),
    }
}
