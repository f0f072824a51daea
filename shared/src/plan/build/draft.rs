//! A stage whose objects have been looked up, as far as they can be yet.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use crate::helm::{Options, Records, Sight};
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::Moment;
use crate::model::object::ObjectId;
use crate::rules::crds::DeployedChart;
use crate::rules::order::stages::Contents;
use crate::source::chart::Rendered;
use crate::source::desired::{DesiredStage, Label, Objects};
use crate::source::manifest::Document;
use crate::source::resolve::Resolved;

#[derive(Clone)]
pub enum Draft {
    Objects(DesiredStage, Resolved),
    Chart(DesiredStage, Box<ChartDraft>),
    /// A release's hooks for one moment.
    Hooks(DesiredStage, Moment, Vec<Item>),
    /// It has kinds that an earlier stage may yet bring.
    Unread(DesiredStage),
}

#[derive(Clone)]
pub struct ChartDraft {
    pub chart: DeployedChart,
    pub records: Records,
    pub options: Options,
    pub sight: Sight,
    /// From its `crds/`.
    pub crds: Vec<Item>,
    /// The error stands unless something that the chart can see is about to change.
    pub release: Result<ReleaseDraft, Fatal>,
}

#[derive(Clone)]
pub struct ReleaseDraft {
    pub rendered: Rc<Rendered>,
    /// Its objects, and the hooks that are due.
    pub resolved: Resolved,
    /// The hooks whose content a rollback puts back.
    pub restored: Vec<Item>,
    /// Its last hooks, if one has a kind that the release itself is to bring.
    pub late_hooks: Vec<Document>,
    /// The manifests of its present revisions.
    pub previous: HashMap<ObjectId, Vec<Rc<Value>>>,
    /// What those have, or have left over, and it has not.
    pub formers: Vec<Item>,
}

impl ReleaseDraft {
    pub fn new(
        rendered: Rc<Rendered>,
        resolved: Resolved,
        restored: Vec<Item>,
        late_hooks: Vec<Document>,
        earlier: Vec<Item>,
        leftovers: Vec<Item>,
    ) -> Self {
        let mut previous: HashMap<ObjectId, Vec<Rc<Value>>> = HashMap::new();
        for item in &earlier {
            previous.entry(item.id.clone()).or_default().push(item.body.clone());
        }
        let mut seen = HashSet::<ObjectId>::from_iter(
            resolved.items.iter().chain(&resolved.bystanders).map(|item| item.id.clone()),
        );
        let named = earlier.into_iter().filter(|item| !item.is_hook() && !item.has_generated_name()).chain(leftovers);
        let formers = named.filter(|item| seen.insert(item.id.clone())).collect();
        Self { rendered, resolved, restored, late_hooks, previous, formers }
    }
}

impl ChartDraft {
    /// Leaves out the CRDs that an earlier plan of the run has dealt with.
    pub fn spare(&mut self, spared: &[Item]) {
        self.crds.retain(|crd| spared.iter().all(|item| item.id != crd.id));
    }
}

impl Draft {
    pub fn stage(&self) -> &DesiredStage {
        let (Self::Objects(stage, _) | Self::Chart(stage, _) | Self::Hooks(stage, ..) | Self::Unread(stage)) = self;
        stage
    }

    pub fn label_mut(&mut self) -> &mut Label {
        let (Self::Objects(stage, _) | Self::Chart(stage, _) | Self::Hooks(stage, ..) | Self::Unread(stage)) = self;
        &mut stage.label
    }

    /// What decides its place among the stages. `new_crds` are those that the run is to create.
    pub fn contents(&self, new_crds: &[ObjectId]) -> Contents {
        let namespaces = self.stage().documents().iter().map(|document| document.body.namespace());
        let namespaces = namespaces.chain(self.chart().map(|chart| chart.chart.release.namespace.as_str()));
        // A chart that asks whether a kind is served would otherwise render one way now, and another way next time.
        let is_asked_for = |crd: &&ObjectId| {
            self.chart()
                .zip(crd.name.split_once('.'))
                .is_some_and(|(chart, (_, group))| chart.sight.groups.contains(group))
        };
        let uses = namespaces.map(ObjectId::of_namespace).chain(new_crds.iter().filter(is_asked_for).cloned());
        Contents { items: self.items().cloned().collect(), uses: uses.collect() }
    }

    pub fn chart(&self) -> Option<&ChartDraft> {
        if let Self::Chart(_, chart) = self { Some(chart) } else { None }
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        let lists: [&[Item]; 3] = match self {
            Self::Objects(_, resolved) => [&resolved.items, &[], &[]],
            Self::Chart(_, chart) => match &chart.release {
                Ok(release) => [&chart.crds, &release.resolved.items, &release.restored],
                Err(_) => [&chart.crds, &[], &[]],
            },
            Self::Hooks(.., hooks) => [hooks, &[], &[]],
            Self::Unread(_) => [&[], &[], &[]],
        };
        lists.into_iter().flatten()
    }

    /// What is to be planned again at its turn.
    pub(super) fn into_stage(self) -> DesiredStage {
        match self {
            Self::Objects(stage, resolved) => DesiredStage { objects: Objects::Resolved(resolved), ..stage },
            Self::Chart(stage, _) | Self::Hooks(stage, ..) | Self::Unread(stage) => stage,
        }
    }
}
