//! The objects of one answer, indexed, so that explaining one subject does not mean reading all of them.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::json::Json;
use crate::model::ownership;
use crate::model::selector::Selector;

#[derive(Debug, PartialEq, Eq, Hash)]
enum Key {
    Name(String),
    Label(String, String),
    /// An [`ownership::link`].
    Relative(String),
    /// An event's subject, as a link.
    About(String),
    /// The image that an event says could not be pulled.
    Image(String),
}

#[derive(Debug, Default)]
pub(super) struct Objects {
    all: Vec<Value>,
    index: HashMap<Key, Vec<usize>>,
}

/// The image and the error, if this is a kubelet's event about a failed pull.
pub(super) fn failed_pull(event: &Value) -> Option<(&str, &str)> {
    event.text("message").strip_prefix("Failed to pull image \"")?.split_once("\": ")
}

fn label((key, value): (&String, &Value)) -> Key {
    Key::Label(key.clone(), value.as_str().unwrap_or_default().into())
}

impl Objects {
    pub(super) fn push(&mut self, object: Value) {
        let mut keys = vec![Key::Name(object.name().into())];
        keys.extend(object.entries("metadata.labels").map(label));
        keys.extend(ownership::links(&object).into_iter().map(Key::Relative));
        keys.extend(
            object
                .get("involvedObject")
                .map(|involved| Key::About(ownership::link(involved.text("kind"), involved.text("name")))),
        );
        keys.extend(failed_pull(&object).map(|(image, _)| Key::Image(image.into())));
        keys.into_iter().for_each(|key| self.index.entry(key).or_default().push(self.all.len()));
        self.all.push(object);
    }

    pub(super) fn all(&self) -> &[Value] {
        &self.all
    }

    fn find(&self, key: &Key) -> impl ExactSizeIterator<Item = &Value> + use<'_> {
        self.index.get(key).map_or(&[][..], Vec::as_slice).iter().map(|&at| &self.all[at])
    }

    pub(super) fn named(&self, name: &str) -> Option<&Value> {
        self.find(&Key::Name(name.into())).next()
    }

    /// The children and grandchildren of whatever has had this kind and name.
    pub(super) fn descendants(&self, kind: &str, name: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.find(&Key::Relative(ownership::link(kind, name)))
    }

    /// Those that have all of these labels.
    pub(super) fn labelled(&self, labels: &Value) -> impl Iterator<Item = &Value> + use<'_> {
        let having = labels.as_object().into_iter().flatten().map(|pair| self.find(&label(pair)));
        let (rarest, selector) = (having.min_by_key(ExactSizeIterator::len), Selector::from_labels(labels));
        rarest.into_iter().flatten().filter(move |object| selector.matches(object.at("metadata.labels")))
    }

    /// The events about whatever has had this kind and name.
    pub(super) fn about(&self, kind: &str, name: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.find(&Key::About(ownership::link(kind, name)))
    }

    pub(super) fn failed_pulls(&self, image: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.find(&Key::Image(image.into()))
    }
}
