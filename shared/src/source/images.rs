//! `--image NAME=REFERENCE`.

use std::collections::HashSet;
use std::str::FromStr;

use serde_json::Value;

use crate::model::error::Fatal;
use crate::model::json::{self, Json};
use crate::model::object::{ObjectId, split_api_version};
use crate::model::references::{CONTAINER_LISTS, pod_spec_pointers};
use crate::source::stages::{Content, Stage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    name: String,
    reference: String,
}

impl FromStr for Image {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, reference) = text.split_once('=').ok_or("it must be NAME=REFERENCE, such as web=web:1.2")?;
        if name.is_empty() || reference.is_empty() || reference.ends_with([':', '@', '/']) {
            Err("a part of it is empty; is a variable unset?")
        } else if text.contains(char::is_whitespace) || reference.contains(['=', ',']) {
            Err("an image has no space, comma or =; give the flag once for each")
        } else if name_of(name) != name {
            Err("NAME is an image without its tag or digest")
        } else {
            Ok(Self { name: name.into(), reference: reference.into() })
        }
    }
}

/// An image without its tag and digest. A colon before the last slash is a registry's port.
fn name_of(image: &str) -> &str {
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}

/// Returns the names that it has found. Each container is looked at once, so one flag's reference is never another's
/// name. Of two for a name, the later wins.
pub fn set<'a>(images: &'a [Image], body: &mut Value) -> Vec<&'a str> {
    let mut found = Vec::new();
    let id = ObjectId::new(split_api_version(body.text("apiVersion")).0, body.text("kind"), "", "");
    for pointer in pod_spec_pointers(&id, body) {
        let Some(spec) = body.pointer_mut(&pointer) else { continue };
        for list in CONTAINER_LISTS {
            for container in json::items_mut(spec, list) {
                if let Some(image) = images.iter().rfind(|given| given.name == name_of(container.text("image"))) {
                    container["image"] = image.reference.as_str().into();
                    found.push(image.name.as_str());
                }
            }
        }
    }
    found
}

/// Returns the names that it has not found, if a chart may yet have them.
pub fn set_in_stages(images: &[Image], stages: &mut [Stage]) -> Result<Vec<String>, Fatal> {
    let mut found = HashSet::new();
    for stage in stages.iter_mut().filter(|_| !images.is_empty()) {
        if let Content::Documents(documents) = &mut stage.content {
            found.extend(documents.iter_mut().flat_map(|document| set(images, &mut document.body)));
        }
    }
    let unmatched =
        Vec::from_iter(images.iter().map(|image| image.name.clone()).filter(|name| !found.contains(name.as_str())));
    if !stages.iter().any(Stage::is_chart) {
        refuse_unmatched(&unmatched)?;
    }
    Ok(unmatched)
}

pub fn refuse_unmatched(names: &[String]) -> Result<(), Fatal> {
    let Some(name) = names.first() else { return Ok(()) };
    Err(Fatal::input(format!(
        "--image: no container in the manifests has the image {name}\nNAME is the image as written there, less its tag."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_registrys_port() {
        for image in ["host:5000/web", "host:5000/web:1", "host:5000/web@sha256:0", "host:5000/web:1@sha256:0"] {
            assert_eq!(name_of(image), "host:5000/web");
        }
    }

    #[test]
    fn what_an_unset_variable_leaves_is_refused() {
        for text in ["web", "web=", "=web:1", "web=web:", "web=web@", "web:1=web:2", "web=a b", "a=a:1,b=b:1"] {
            assert!(text.parse::<Image>().is_err(), "{text}");
        }
    }
}
