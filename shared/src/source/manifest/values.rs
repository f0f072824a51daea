//! A file of YAML or JSON that holds no manifests, read within the same limits.

use crate::model::pace::on_thread;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::files;
use super::stream::Stream;
use crate::model::encoding::Decoded;
use crate::model::error::Fatal;
use crate::model::limits::{Budget, MAX_BYTES, too_large};
use crate::model::origin::Origin;

/// Each document, with its place.
pub async fn load_values(path: PathBuf) -> Result<Vec<(Value, Origin)>, Fatal> {
    on_thread(move || read(&path)).await
}

fn read(path: &Path) -> Result<Vec<(Value, Origin)>, Fatal> {
    let source = Origin::described(&path.to_string_lossy());
    let bytes = files::read(path, MAX_BYTES)?;
    if bytes.len() > MAX_BYTES {
        return Err(source.error(too_large()));
    }
    let values = Stream::read(&Decoded::new(&bytes), &source, &mut Budget::default())?.values;
    Ok(values.into_iter().map(|parsed| (parsed.value, parsed.origin)).collect())
}
