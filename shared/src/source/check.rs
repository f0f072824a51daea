//! Checks a run's stages before the first starts.

use super::resolve::{Resolver, read_marks, rough_id};
use crate::model::catalog::is_custom_group;
use crate::model::error::Fatal;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::rules::order;
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Document;
use crate::source::stages::{Stage, in_stage};

/// Finds what can be found before the first stage starts. A chart or an APIService may bring kinds, so from there on
/// only the marks of custom resources are checked. Returns whether there is anything to apply.
pub async fn check(session: &Session, input: &Input, stages: &[Stage]) -> Result<bool, Fatal> {
    let mut resolver = Resolver::new(session, input, Role::Apply);
    resolver.enforces_namespace = false;
    let mut knows_kinds = true;
    for stage in stages {
        let mut documents = stage.documents().to_vec();
        documents.iter().try_for_each(|document| read_marks(document).map(drop))?;
        documents.retain(|document| knows_kinds || !is_custom_group(&rough_id(document, "").group));
        knows_kinds &=
            !stage.is_chart() && !documents.iter().any(|document| document.body.text("kind") == "APIService");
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
    Ok(stages.iter().any(|stage| stage.is_chart() || stage.documents().iter().any(is_applied)))
}
