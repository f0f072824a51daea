//! Saves an object before it is deleted, as a file that `kubectl apply -f` takes.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::model::object::ObjectId;

const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(super) fn state_directory() -> io::Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let windows = || variable("LOCALAPPDATA").filter(|_| cfg!(windows));
    let state =
        variable("XDG_STATE_HOME").or_else(windows).or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state.ok_or_else(|| io::Error::other("neither XDG_STATE_HOME nor HOME is set"))?.join("kubectl-lifecycle"))
}

/// JSON, because YAML 1.2 writers leave `no` and `0644` unquoted, and kubectl would read them as other values.
pub fn save(id: &ObjectId, manifest: &Value) -> io::Result<PathBuf> {
    let directory = state_directory()?.join("backups");
    prepare(&directory)?;

    let moment = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
    let stem = format!("{moment}_{}_{}_{}", id.namespace, id.kind.to_lowercase(), id.name);
    let stem: String = stem
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
        .take(180)
        .chain(['_'])
        .collect();
    // A temporary file is private from its first moment, and its name is never another's.
    let mut file = tempfile::Builder::new().prefix(&stem).suffix(".json").tempfile_in(&directory)?;
    file.write_all(format!("{manifest:#}\n").as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.keep()?.1)
}

/// Whether a backup could be saved. It leaves nothing behind, not even the directory.
pub fn check() -> io::Result<()> {
    let directory = state_directory()?.join("backups");
    let nearest = directory.ancestors().find(|path| path.exists()).unwrap_or(&directory);
    let probe = tempfile::tempfile_in(nearest).and_then(|mut file| file.write_all(b"{}"));
    probe.map_err(|error| io::Error::other(format!("{}: {error}", directory.display())))
}

/// Makes a private directory, and clears it of old files. One that cannot be removed is no reason to stop.
pub(super) fn prepare(directory: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(directory)
        .map_err(|error| io::Error::other(format!("{}: {error}", directory.display())))?;
    for entry in fs::read_dir(directory).into_iter().flatten().flatten().filter(has_expired) {
        drop(fs::remove_file(entry.path()));
    }
    Ok(())
}

pub(super) fn has_expired(entry: &fs::DirEntry) -> bool {
    let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age > LIFETIME) && entry.path().extension().is_some_and(|extension| extension == "json")
}
