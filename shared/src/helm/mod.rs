//! All that is known of Helm: it renders a chart, and we write its records of the release.
//!
//! Helm never changes the cluster. `docs/charts.md` says what users may rely on.

mod args;
mod bookmark;
mod mask;
mod package;
mod pending;
mod process;
mod records;
mod render;
mod revision;
mod subcharts;
mod values;

use std::path::Path;

use serde_json::{Map, Value};

pub use self::args::{Args, Options};
pub use self::bookmark::Bookmark;
pub use self::mask::masked_notes;
pub use self::package::{Package, Sight};
pub use self::pending::{NewRevision, Pending};
pub use self::records::{Record, Records, Release, Status, deployed_charts};
pub use self::render::{Renderer, Rendering};
pub use self::revision::Revision;
pub use self::values::as_yaml;
use crate::model::object::ObjectId;

/// A chart to install as a release, with its paths already resolved.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub release: String,
    /// A path, `repository/name`, a URL, or a name in `repo`.
    pub reference: String,
    pub namespace: Option<String>,
    pub repo: Option<String>,
    pub version: Option<String>,
    pub values: Vec<String>,
    pub set: Map<String, Value>,
    pub args: Args,
}

impl Chart {
    /// `home` is the namespace of a release that names none.
    pub fn release_id(&self, home: &str) -> ObjectId {
        ObjectId::of_release(self.namespace.as_deref().unwrap_or(home), &self.release)
    }

    /// Finds what is wrong with `set`, so that it can be refused before anything is changed.
    pub fn check(&self) -> Result<(), String> {
        values::nest(&self.set).map(drop)
    }
}

pub fn check_release_name(name: &str) -> Result<(), &'static str> {
    let is_label = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty() && part.trim_matches('-') == part && part.chars().all(is_allowed)
    };
    if name.len() <= 53 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err("Helm takes as a release's name up to 53 lower-case letters and digits, with - or . between them")
}

/// The reference to a chart as Helm is to get it. A path is taken to start at `directory`, and must exist.
///
/// `charts/db` may be a directory or a chart of the repository `charts`. As for Helm, it is a path if that exists.
pub fn locate(reference: &str, directory: &Path) -> Result<String, String> {
    let path = directory.join(reference);
    let is_path = reference.starts_with('.')
        || reference.ends_with(".tgz")
        || reference.matches('/').count() != 1
        || Path::new(reference).has_root()
        || path.exists();
    if !is_path || reference.contains("://") {
        Ok(reference.into())
    } else if !path.exists() {
        Err(format!("{} does not exist", path.display()))
    } else if path.is_dir() && !path.join("Chart.yaml").exists() {
        Err(format!("{} has no Chart.yaml", path.display()))
    } else {
        Ok(path.to_string_lossy().into_owned())
    }
}
