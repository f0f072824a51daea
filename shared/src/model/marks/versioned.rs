//! kapp's versioned resources.

use serde_json::Value;

use super::{BadMark, mark};
use crate::model::json::Json;
use crate::model::yaml;

pub const VERSIONED: &str = "kapp.k14s.io/versioned";
const KEEP_ORIGINAL: &str = "kapp.k14s.io/versioned-keep-original";
const COUNT: &str = "kapp.k14s.io/num-versions";
const EXPLICIT_REFERENCE: &str = "kapp.k14s.io/versioned-explicit-ref";
const DEFAULT_COUNT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versioned {
    pub keeps_original: bool,
    /// How many versions stay, the current one included.
    pub count: usize,
}

pub fn version_name(name: &str, number: u64) -> String {
    format!("{name}-ver-{number}")
}

/// The name and number in `NAME-ver-N`.
pub fn split_version(name: &str) -> Option<(&str, u64)> {
    let (base, digits) = name.rsplit_once("-ver-")?;
    let number = digits.parse::<u32>().ok().filter(|number| number.to_string() == digits)?;
    Some((base, number.into()))
}

impl Versioned {
    /// `None` also for a manifest that is one version already, as an export or a recorded revision is.
    pub(super) fn read(object: &Value) -> Result<Option<Self>, BadMark> {
        let count = mark(object, COUNT).map_or(Ok(DEFAULT_COUNT), |text| {
            text.parse().ok().filter(|count| *count > 0).ok_or_else(|| BadMark::expected(COUNT, text, "1 or more"))
        })?;
        if mark(object, VERSIONED).is_none() || split_version(object.name()).is_some() {
            return Ok(None);
        }
        if object.name().is_empty() {
            return Err(BadMark::new(VERSIONED, "needs metadata.name, not generateName"));
        }
        Ok(Some(Self { keeps_original: mark(object, KEEP_ORIGINAL).is_some(), count }))
    }
}

/// Each annotation that names a versioned object, and the map in it.
pub fn explicit_references(object: &Value) -> Result<Vec<(String, Value)>, BadMark> {
    let is_one =
        |key: &str| key.strip_prefix(EXPLICIT_REFERENCE).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let read = |(key, text): (&String, &Value)| {
        let target = yaml::first_document(text.as_str().unwrap_or_default()).unwrap_or_default();
        if ["apiVersion", "kind", "name"].iter().any(|field| target.text(field).is_empty()) {
            return Err(BadMark::new(key, "must be YAML with apiVersion, kind and name"));
        }
        Ok((key.clone(), target))
    };
    object.entries("metadata.annotations").filter(|(key, _)| is_one(key)).map(read).collect()
}
