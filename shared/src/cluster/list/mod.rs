//! Lists, page by page and object by object, keeping only what is wanted.

mod items;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use self::items::Splitter;
use super::connection::{Response, TransportError};
use super::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::Resource;
use crate::model::pace::give_way;

const PAGE_SIZE: &str = "1000";
/// Whatever walks an object does so by recursion, and must stay within the stack.
const MAX_LIVE_DEPTH: usize = 1000;

/// A page without its items.
#[derive(Deserialize)]
struct Envelope {
    kind: String,
    metadata: Metadata,
    items: Option<[(); 0]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub resource_version: String,
    r#continue: String,
}

/// Enough of an object to tell whether the rest is worth parsing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub metadata: Metadata,
}

pub struct Listing {
    pub objects: Vec<Value>,
    pub resource_version: String,
    /// False if it was broken off for holding too much that is not wanted.
    pub is_whole: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub name: &'a dyn Fn(&str) -> bool,
    /// How many bytes of other objects are worth reading past.
    pub tolerance: usize,
}

enum Page {
    /// With the bytes that were passed over.
    Read(Metadata, Vec<Value>, usize),
    BrokenOff,
    Unreadable(Option<ApiError>),
}

/// The server stores objects that are nested deeper than the 128 levels that serde_json reads at once.
pub(super) fn parse_answer<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    let by_levels = || T::deserialize(parse_level(serde_json::from_slice(json).ok()?, MAX_LIVE_DEPTH)?).ok();
    serde_json::from_slice(json).ok().or_else(by_levels)
}

fn parse_level(raw: &RawValue, levels_left: usize) -> Option<Value> {
    let (json, below) = (raw.get(), |raw| parse_level(raw, levels_left.checked_sub(1)?));
    if json.starts_with('{') {
        let entries = serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?;
        entries.into_iter().map(|(key, raw)| Some((key, below(raw)?))).collect()
    } else if json.starts_with('[') {
        serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(below).collect()
    } else {
        serde_json::from_str(json).ok()
    }
}

fn too_deep(resource: &Resource, item: &[u8]) -> Option<ApiError> {
    let name = serde_json::from_slice::<Header>(item).ok()?.metadata.name;
    let plural = &resource.plural;
    Some(ApiError::unexpected(format!("{plural}/{name} is nested deeper than the limit of {MAX_LIVE_DEPTH} levels")))
}

/// Items of a list lack their kind, and metadata-only ones have another.
pub(super) fn parse_object(resource: &Resource, raw: &RawValue) -> Option<Value> {
    let mut object = parse_answer(raw.get().as_bytes()).filter(Value::is_object)?;
    if object["kind"] == "PartialObjectMetadata" {
        crate::model::json::remove(&mut object, "metadata", "managedFields");
    }
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind.as_str().into();
    Some(object)
}

/// No more than one object of the answer is held at a time, but for those that are kept.
async fn read_page(
    mut response: Response,
    resource: &Resource,
    wanted: Option<Wanted<'_>>,
) -> Result<Page, TransportError> {
    let (mut splitter, mut objects, mut passed_over) = (Splitter::default(), Vec::new(), 0);
    while let Some(chunk) = response.chunk().await? {
        let mut rest = &chunk[..];
        while let Some(item) = splitter.next_item(&mut rest) {
            let is_other = |wanted: &Wanted| {
                serde_json::from_slice(item).is_ok_and(|header: Header| !(wanted.name)(&header.metadata.name))
            };
            if let Some(wanted) = wanted.filter(is_other) {
                passed_over += item.len();
                if passed_over > wanted.tolerance {
                    return Ok(Page::BrokenOff);
                }
            } else if let Some(object) = serde_json::from_slice(item).ok().and_then(|raw| parse_object(resource, raw)) {
                objects.push(object);
            } else {
                return Ok(Page::Unreadable(too_deep(resource, item)));
            }
            give_way().await;
        }
    }
    Ok(match serde_json::from_slice::<Envelope>(splitter.envelope()) {
        Ok(page) if page.kind.ends_with("List") || page.items.is_some() => {
            Page::Read(page.metadata, objects, passed_over)
        }
        _ => Page::Unreadable(None),
    })
}

impl Api {
    /// Every object that a [`Request::list`] selects.
    pub async fn list(&self, resource: &Resource, request: &Request) -> Result<Vec<Value>, ApiError> {
        Ok(self.list_some(resource, request, None).await?.objects)
    }

    pub(super) async fn list_some(
        &self,
        resource: &Resource,
        request: &Request,
        mut wanted: Option<Wanted<'_>>,
    ) -> Result<Listing, ApiError> {
        let mut objects = Vec::new();
        let mut next = request.clone();
        loop {
            let read = async move |response| read_page(response, resource, wanted).await;
            let metadata = match self.send_and_read(&next.query("limit", PAGE_SIZE), read).await?.0 {
                Page::Read(metadata, more, passed_over) => {
                    objects.extend(more);
                    wanted.iter_mut().for_each(|wanted| wanted.tolerance -= passed_over);
                    metadata
                }
                Page::BrokenOff => return Ok(Listing { objects, resource_version: String::new(), is_whole: false }),
                Page::Unreadable(error) => {
                    let not_a_list =
                        || ApiError::unexpected(format!("the answer is not a list of {}", resource.plural));
                    return Err(error.unwrap_or_else(not_a_list));
                }
            };
            if metadata.r#continue.is_empty() {
                return Ok(Listing { objects, resource_version: metadata.resource_version, is_whole: true });
            }
            next = request.clone().query("continue", metadata.r#continue);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_whole_up_to_the_limit_of_nesting() {
        let nested = |depth: usize| format!("{}1{}", r#"{"a":["#.repeat(depth / 2), "]}".repeat(depth / 2));
        let read = move || {
            let deepest = nested(MAX_LIVE_DEPTH);
            assert_eq!(parse_answer::<Value>(deepest.as_bytes()).unwrap().to_string(), deepest);
            assert_eq!(parse_answer::<Value>(nested(MAX_LIVE_DEPTH + 2).as_bytes()), None);
        };
        // The stack of a main thread, where answers are read.
        std::thread::Builder::new().stack_size(8 << 20).spawn(read).unwrap().join().unwrap();
    }
}
