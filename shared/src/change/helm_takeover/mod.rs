//! `--take-over-helm`: which objects are the release's, and whose fields become ours.

mod losses;

use serde_json::Value;

pub use self::losses::Rendering;

use super::membership::with_kinds;
use super::resolve::rough_id;
use super::{Change, observe, read_all};
use crate::inventory::helm::{self, Revision};
use crate::inventory::set::{Member, Set};
use crate::model::error::Fatal;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::{fields, membership};
use crate::session::Session;

/// A release in the set's namespace that has yet to be retired.
pub struct Takeover {
    pub name: String,
    /// Helm's records, oldest first.
    pub records: Vec<Item>,
    /// As they were before the run.
    pub objects: Vec<Item>,
    /// Why it must not go ahead. A run that writes nothing goes on, and reports them with the rest.
    pub refusals: Vec<(ObjectId, Failure)>,
}

impl Takeover {
    /// Lists the release's objects as members, and writes nothing. `None` if there is no such release.
    pub async fn begin(session: &Session, set: &Set, name: &str) -> Result<Option<Self>, Fatal> {
        let namespace = set.parent.namespace.as_str();
        let unreadable = |fatal: Fatal| Fatal {
            message: format!("cannot take over the Helm release {name}: {}", fatal.message),
            ..fatal
        };
        let records = helm::records(&session.api, namespace, name).await.map_err(unreadable)?;
        let Some(newest) = records.last() else { return Ok(None) };
        if helm::is_under_way(newest) {
            return Err(unreadable(Fatal::failed(format!(
                "it is {}\nLet helm finish. If none is running, delete that revision: kubectl delete {}",
                helm::status(newest),
                newest.id.as_arguments()
            ))));
        }
        // After a failed upgrade, the objects of several revisions are live.
        let since = records.iter().rposition(|it| matches!(helm::status(it), "deployed" | "uninstalled"));
        let mut ids = Vec::new();
        for record in &records[since.unwrap_or_default()..] {
            let documents =
                Revision::read(&session.api, record).await.and_then(|it| it.objects()).map_err(unreadable)?;
            ids.extend(documents.iter().map(|document| (rough_id(document, namespace), Member::default())));
        }
        let named = with_kinds(session, set, ids).await?.into_iter();
        let named = named.map(|(item, _)| Item { id: item.resource.id(&item.id.namespace, &item.id.name), ..item });
        let named = super::targets::distinct(named.collect());
        let lives = read_all(&observe(session, &named), &named, false).await?;

        let mut objects = Vec::new();
        for (item, live) in named.into_iter().zip(lives) {
            let Some(live) = live.filter(|live| !live.is_terminating()) else { continue };
            if item.id == set.parent {
                return Err(Fatal::input(format!("the release has {}; give the set another name", item.id)));
            }
            // Helm has set its annotations only since 3.2.
            let is_helms =
                fields::helm::release_of(&live).map_or(fields::helm::has_fields(&live), |it| it == (namespace, name));
            let is_free = item.id.is_namespace_or_crd() || membership::other_sets(&live, &set.id).is_empty();
            if is_helms && is_free {
                set.inherit(&item.id, live.uid());
                objects.push(Item::of_live(item.resource, live));
            }
        }
        Ok(Some(Self { name: name.into(), records, objects, refusals: Vec::new() }))
    }
}

impl Change<'_> {
    /// Whether Helm has fields on an item's live object, and they are to become ours.
    pub fn takes_from_helm(&self, at: usize, live: &Value) -> bool {
        let (Some(name), Some(set)) = (self.helm_release, self.set) else { return false };
        // Hooks and the CRDs of a chart's `crds/` do not say whose they are.
        let is_unmarked_part =
            || self.items[at].id.is_crd() || self.items[at].is_hook() || set.has_inherited(live.uid());
        let release = fields::helm::release_of(live);
        fields::helm::has_fields(live)
            && release.map_or_else(is_unmarked_part, |it| it == (set.parent.namespace.as_str(), name))
    }

    /// Nothing tells a password that `helm template` has made up from one that was changed on purpose.
    pub(super) fn warn_of_generated_values(&self, at: usize, live: &Value) {
        let Item { id, body, .. } = &self.items[at];
        let settings = &self.session.settings;
        if id.is_secret() && body.label("app.kubernetes.io/managed-by") == Some("Helm") && !settings.restores {
            let keys = fields::overwritten_keys(body, live, &settings.manager).join(", ");
            if !keys.is_empty() {
                self.session.events.warn(format!(
                    "{id}: the input overwrites its {keys}. If the chart generates that, helm template does so anew on \
                     every run: give it as a value, or make the chart a Helm stage"
                ));
            }
        }
    }

    pub(super) fn warn_of_helm(&self, live: &Value) {
        if let Some((namespace, name)) = fields::helm::release_of(live).filter(|_| fields::helm::has_fields(live)) {
            self.session.events.warn(format!(
                "the input has objects of the Helm release {name}, so fields that Helm set stay even if the input drops \
                 them; to move them: ordered-apply -n {namespace} --take-over-helm {name} --applyset NAME"
            ));
        }
    }
}
