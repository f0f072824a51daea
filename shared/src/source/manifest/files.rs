//! The files that a path stands for, in kubectl's order.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::glob;
use crate::model::error::Fatal;
use crate::model::limits;

const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".json"];

/// A file that is named, or that matches a pattern, is taken whatever its extension.
pub fn list(path: &Path, recursive: bool) -> Result<Vec<PathBuf>, Fatal> {
    if path.as_os_str().is_empty() {
        return Err(Fatal::input("-f is given an empty file name"));
    }
    let roots = match fs::metadata(path) {
        Ok(_) => vec![path.to_owned()],
        Err(error) => Some(glob::expand(path)).filter(|found| !found.is_empty()).ok_or_else(|| refuse(path, &error))?,
    };
    let mut files = Vec::new();
    for root in roots {
        if root.is_dir() { walk(&root, recursive, &mut files)? } else { files.push(root) }
    }
    Ok(files)
}

/// Links to directories are not followed, so there are no cycles.
fn walk(directory: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> Result<(), Fatal> {
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| refuse(directory, &error))?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type().map_err(|error| refuse(&path, &error))?.is_dir() {
            if recursive {
                walk(&path, recursive, files)?;
            }
        } else if EXTENSIONS.iter().any(|extension| path.to_string_lossy().ends_with(extension)) {
            files.push(path);
        }
    }
    Ok(())
}

pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Fatal> {
    let file = File::open(path).map_err(|error| refuse(path, &error))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit as u64) {
        return Err(Fatal::input(format!("{}: {}", path.display(), limits::too_large())));
    }
    read_past(file, limit).map_err(|error| refuse(path, &error))
}

/// Reads to the end, or to one byte past the limit, which shows that there is too much.
pub fn read_past(from: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn refuse(path: &Path, error: &io::Error) -> Fatal {
    Fatal::input(match error.kind() {
        io::ErrorKind::NotFound => format!("{}: no such file or directory", path.display()),
        _ => format!("{}: cannot be read: {error}", path.display()),
    })
}
