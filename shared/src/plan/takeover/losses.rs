//! What a takeover would cost. `helm template` sees no cluster, so it can render less than the release has, and make
//! new passwords.

use std::rc::Rc;

use serde_json::{Value, json};

use super::Takeover;
use crate::cluster::store::{observe, read_all};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{Marks, Moment};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::plan::Planner;
use crate::rules::deletion::{Facts, Intent, Scope, may_delete};
use crate::rules::fields;
use crate::source::desired::{Desired, Objects};
use crate::source::manifest::Document;
use crate::source::resolve::rough_id;

/// The whole input, of which the later stages are not resolved yet.
pub struct Rendering<'a> {
    planner: &'a Planner<'a>,
    items: Vec<&'a Item>,
    documents: Vec<&'a Document>,
}

impl<'a> Rendering<'a> {
    pub fn of(planner: &'a Planner<'a>, desired: &'a Desired) -> Self {
        let mut all = Self { planner, items: Vec::new(), documents: Vec::new() };
        for stage in &desired.stages {
            all.documents.extend(stage.documents());
            if let Objects::Resolved(resolved) = &stage.objects {
                all.items.extend(resolved.items.iter().chain(&resolved.bystanders));
                all.documents.extend(&resolved.postponed);
            }
        }
        all
    }

    fn is_selected(&self, object: &Value) -> bool {
        self.planner.resolver.selector.as_ref().is_none_or(|selector| selector.matches(object.at("metadata.labels")))
    }

    /// The release's objects that the input lacks, and that nothing spares from a prune for good.
    pub fn lacks<'t>(&self, takeover: &'t Takeover) -> Vec<&'t Item> {
        let scope =
            Scope { allow_data_loss: self.planner.session.settings.deleting.allow_data_loss, ..Scope::default() };
        let named =
            Vec::from_iter(self.documents.iter().map(|document| rough_id(document, &self.planner.resolver.namespace)));
        let is_listed = |object: &Item| {
            let is_it = |id: &ObjectId| {
                id.group_kind() == object.id.group_kind() && object.resource.id(&id.namespace, &id.name) == object.id
            };
            self.items.iter().any(|item| item.id == object.id) || named.iter().any(is_it)
        };
        let may_go = |object: &Item| may_delete(Intent::Prune, object, &scope, &Facts::default()).is_ok();
        takeover
            .objects
            .iter()
            .filter(|object| !is_listed(object) && self.is_selected(&object.body) && may_go(object))
            .collect()
    }

    fn secrets(&self) -> Vec<Item> {
        let resource = built_in("Secret");
        let unresolved = self.documents.iter().filter_map(|document| {
            let id = rough_id(document, &self.planner.resolver.namespace);
            let mut body = (id.is_secret() && self.is_selected(&document.body)).then(|| document.body.clone())?;
            fields::prepare(&id, &mut body).ok()?;
            let marks = Rc::new(Marks::read(&body).ok()?);
            Some(Item { marks, body: Rc::new(body), ..Item::named(resource.clone(), id) })
        });
        let is_written = |Item { marks, body, .. }: &Item| {
            let moments = [Moment::PreUpgrade, Moment::Sync, Moment::PostUpgrade];
            let runs = marks.hook.as_ref().is_none_or(|hook| moments.into_iter().any(|moment| hook.runs_at(moment)));
            runs && !body.is_null() && !marks.ignored && !marks.create_only
        };
        let resolved = self.items.iter().filter(|item| item.id.is_secret()).map(|&item| item.clone());
        resolved.chain(unresolved).filter(is_written).collect()
    }

    /// A refusal for each live Secret that would lose a value.
    pub async fn overwrites(&self) -> Result<Vec<(ObjectId, Failure)>, Fatal> {
        let session = self.planner.session;
        let secrets = if session.settings.deleting.allow_data_loss { Vec::new() } else { self.secrets() };
        let lives = read_all(&observe(&session.api, &secrets), &secrets, false).await?;
        let refusals = secrets.iter().zip(lives).filter_map(|(secret, live)| {
            let mut live = fields::helm::as_former(&*live?);
// A hook is made anew, so that nothing is left to whoever holds it now.
if secret.is_hook() {
let data = live.entries("data").map(|(key, _)| (format!("f:{key}"), json!({})));
let fields = json!({"f:data": Value::from_iter(data)});
live["metadata"] = json!({"managedFields": [{"manager": session.settings.writing.manager, "operation": "Apply", "fieldsV1": fields}]});
}
            let keys = fields::overwritten_keys(&secret.body, &live, &session.settings.writing.manager);
            let failure = Failure::new(Reason::DataLoss, format!("the takeover would overwrite its {}", keys.join(", ")));
            let advice = "A chart may generate a value anew whenever it is rendered. Give it the live one, or run again \
                          with --allow-data-loss.";
            (!keys.is_empty()).then(|| (secret.id.clone(), failure.advise(advice)))
        });
        Ok(refusals.collect())
    }
}
