//! What the stages of a run name, whether or not they apply it. None of it is pruned.

use std::collections::{BTreeMap, HashMap};

use crate::model::item::Item;
use crate::model::object::ObjectId;

#[derive(Clone, Default)]
pub struct Listing {
    /// By the places of the stages.
    stages: BTreeMap<usize, Listed>,
    /// The releases that the run uninstalls.
    pub dropped: Vec<ObjectId>,
}

#[derive(Clone, Default)]
struct Listed {
    release: Option<ObjectId>,
    /// `None` for a chart that cannot be rendered yet.
    items: Option<HashMap<ObjectId, Item>>,
}

impl Listing {
    pub fn add<'a>(&mut self, stage: usize, items: impl IntoIterator<Item = &'a Item>) {
        let known = self.stages.entry(stage).or_default().items.get_or_insert_default();
        known.extend(items.into_iter().map(|item| (item.id.clone(), item.clone())));
    }

    /// Forgets what an earlier rendering has had.
    pub fn begin_chart(&mut self, stage: usize, release: &ObjectId) {
        self.stages.insert(stage, Listed { release: Some(release.clone()), items: None });
    }

    /// Takes in what has been found out about some stages.
    pub fn update(&mut self, news: Self) {
        for (stage, listed) in news.stages {
            match listed {
                Listed { release: None, items } => self.add(stage, items.iter().flat_map(HashMap::values)),
                chart => drop(self.stages.insert(stage, chart)),
            }
        }
    }

    pub fn items(&self) -> impl Iterator<Item = (&ObjectId, &Item)> {
        self.stages.values().flat_map(|stage| stage.items.iter().flatten())
    }

    pub fn is_complete(&self) -> bool {
        self.stages.values().all(|stage| stage.items.is_some())
    }

    pub fn has_release(&self, release: &ObjectId) -> bool {
        self.stages.values().any(|stage| stage.release.as_ref() == Some(release))
    }

    /// Whether a release of the run is known not to have an object any more. `None` stands for the other stages.
    pub fn has_given_up(&self, release: Option<&ObjectId>, id: &ObjectId) -> bool {
        let mut own = self.stages.values().filter(|stage| stage.release.as_ref() == release);
        let is_of_run = release.is_none_or(|release| self.has_release(release) || self.dropped.contains(release));
        is_of_run && own.all(|stage| stage.items.as_ref().is_some_and(|items| !items.contains_key(id)))
    }
}
