//! Checks a run's stages before the first starts.

use super::desired::Label;
use super::resolve::{Resolver, read_marks, rough_id};
use crate::model::catalog::is_custom_group;
use crate::model::error::Fatal;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::rules::order;
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Document;
use crate::source::resolve::defined_kinds;
use crate::source::stages::{Stage, in_stage};

/// Finds what can be found before the first stage starts. A chart or an APIService may bring kinds, so of a stage that can
/// follow one, only the marks of custom resources are checked. Returns whether there is anything to apply.
pub async fn check(session: &Session, input: &Input, stages: &[Stage]) -> Result<bool, Fatal> {
    let labels = Label::of_all(stages);
    let kinds = Vec::from_iter(stages.iter().map(|stage| defined_kinds(stage.documents())));
    let is_opaque = |stage: &Stage| {
        stage.is_chart() || stage.documents().iter().any(|document| document.body.text("kind") == "APIService")
    };
    let are_opaque = Vec::from_iter(stages.iter().map(is_opaque));
    for (stage, label) in stages.iter().zip(&labels).filter(|(stage, _)| stage.is_selected) {
        let providers = || (0..stages.len()).filter(|&at| stages[at].is_selected && label.can_follow(&labels[at]));
        let mut resolver = Resolver::new(session, input, Role::Apply);
        resolver.enforces_namespace = false;
        providers().for_each(|at| resolver.add_kinds(&kinds[at]));
        let knows_kinds = !providers().any(|at| are_opaque[at]);

        let mut documents = stage.documents().to_vec();
        documents.iter().try_for_each(|document| read_marks(document).map(drop))?;
        documents.retain(|document| knows_kinds || !is_custom_group(&rough_id(document, "").group));
        let mut items =
            resolver.resolve(documents).await.map_err(|fatal| in_stage(stage.name.as_deref(), fatal))?.items;
        items.retain(|item| !item.is_hook());
        order::plan(&items, &order::Options::default())?;
    }
    let is_applied = |document: &Document| {
        let is_selected =
            input.selector.as_ref().is_none_or(|selector| selector.matches(document.body.at("metadata.labels")));
        is_selected && read_marks(document).is_ok_and(|marks| !marks.ignored)
    };
    Ok(stages
        .iter()
        .filter(|stage| stage.is_selected)
        .any(|stage| stage.is_chart() || stage.documents().iter().any(is_applied)))
}
