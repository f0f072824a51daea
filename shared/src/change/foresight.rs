//! Decides from what can be read, for a user who may not write. The digest rests on this alone.

use std::rc::Rc;

use serde_json::Value;

use super::replacement::{Grounds, ImmutableChange, silent_change};
use super::write::{Writer, check_keeps_fields};
use super::{Action, Basis, Change, Decision};
use crate::cluster::store::Blocked;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::fields::{self, Difference};

impl Change<'_> {
    /// Like [`Change::decide`], with get and list alone. `after` is the content that the object would have.
    pub(super) async fn foresee(&self, at: usize, live: Option<Rc<Value>>) -> Result<Decision, Why> {
        let item = &self.items[at];
        if item.role != Role::Apply {
            let mut decision = Decision { basis: Basis::Read, ..Decision::unread(item) };
            if matches!(decision.action, Action::Delete)
                && self.release.is_none()
                && let Err(objection) = self.inspector.judge_removal(item).await?
            {
                decision.action = Action::Keep(objection.with_advice());
            }
            return Ok(decision);
        }
        let Some(live) = live.filter(|live| !live.is_terminating()) else {
            return Ok(Decision::unproved(item, None, Basis::Read));
        };
        let is_from_helm = self.takes_from_helm(at, &live);
        let live = if is_from_helm { Rc::new(fields::helm::as_former(&live)) } else { live };
        let after = self.predict(at, &live).await.map_err(|failure| failure.why)?;
        let is_same = fields::differences(&fields::comparable(&live), &after).is_empty();
        let frozen = self.frozen_change(at, &live, &after);
        let grounds = self.evident_grounds(at, &live).or(frozen.clone().map(Grounds::Immutable));
        let action = match grounds.filter(|_| self.allows_replacing(at)) {
            Some(grounds) => Action::Replace(grounds),
            None if is_same && frozen.is_none() => Action::Leave,
            None => Action::Update,
        };
        let verdict = match (&action, frozen) {
            _ if item.is_hook() => self.grounds_to_replace(at, &live).await.map(drop),
            (Action::Replace(grounds), _) => self.permit_to_replace(at, &live, grounds).await.map(drop),
            (_, Some(change)) if self.release.is_some() => {
                Err(Failure::new(Reason::Immutable, format!("cannot be updated: {}", change.description)))
            }
            (_, Some(change)) => self.grounds_for_change(at, &live, change, None).await.map(drop),
            (Action::Update, None) if let Err(failure) = check_keeps_fields(self, item, &live).await => Err(failure),
            (Action::Update, None) if self.release.is_none() => self.check_owners(&live, &after),
            _ => Ok(()),
        };
        let basis = verdict.map_or_else(Basis::Refused, |()| Basis::Read);
        Ok(Decision { action, basis, before: Some(live), after: Some(Rc::new(after)) })
    }

    async fn predict(&self, at: usize, live: &Value) -> Result<Value, Failure> {
        let item = &self.items[at];
        let after = match &self.release {
            _ if item.marks.create_only => fields::comparable(live),
            Some(release) => release.predict(item, live),
            None => {
                let body = Writer::new(self, at).body_for(live).await?;
                fields::predict(&body, live, &self.session.settings.manager, None)
            }
        };
        let set = self.set_of(at).filter(|set| !set.has_marked(&after));
        Ok(set.map(|set| set.marked(&item.id, &after)).unwrap_or(after))
    }

    fn frozen_change(&self, at: usize, live: &Value, after: &Value) -> Option<ImmutableChange> {
        let item = &self.items[at];
        let changed = fields::changed_frozen_fields(&item.id, live, after);
        if changed.is_empty() {
            let is_ours = self.release.is_none() && !item.marks.create_only;
            return silent_change(&item.id, &item.body, live, &self.session.settings.manager).filter(|_| is_ours);
        }
        let description = Vec::from_iter(changed.iter().map(|field| format!("{field} is immutable"))).join(", ");
        Some(ImmutableChange { description, is_refused: false, remedy: None })
    }

    /// Refuses a new value for a field that only `--force-conflicts` may take.
    fn check_owners(&self, live: &Value, after: &Value) -> Result<(), Failure> {
        let (settings, before) = (&self.session.settings, fields::comparable(live));
        let is_rival = |entry: &&Value| {
            let is_manual = fields::is_manual(entry.text("manager"), entry.text("operation") == "Update");
            !is_manual && !fields::is_ours(entry, &settings.manager) && !settings.force_conflicts
        };
        let is_overwrite = |it: &Difference<'_>| !it.before.is_null() && !it.after.is_null() && !it.after.is_array();
        let conflicts = fields::differences(&before, after).into_iter().filter(is_overwrite).filter_map(|it| {
            let rival = it.path.managers(live).into_iter().find(is_rival)?;
            Some(format!("{} is managed by {:?}", it.path, rival.text("manager")))
        });
        let conflicts = Vec::from_iter(conflicts);
        if conflicts.is_empty() { Ok(()) } else { Err(super::write::conflict(&conflicts)) }
    }

    /// Adds a custom resource's defaults to what was foreseen, if its CRD may be read. They stay out of the digest,
    /// which must not depend on that right.
    pub(super) async fn with_schema_defaults(&self, at: usize, mut foreseen: Decision) -> Result<Decision, Why> {
        let resource = &self.items[at].resource;
        if !resource.is_custom() || !matches!(foreseen.action, Action::Update) {
            return Ok(foreseen);
        }
        let (kind, id) = (built_in("CustomResourceDefinition"), ObjectId::of_crd(&resource.qualified_plural()));
        let crd = self.store.read(|view| Blocked::unless_forbidden(view.object(&kind, &id))).await?.flatten();
        let mut versions = crd.iter().flat_map(|crd| crd.items("spec.versions"));
        let version = versions.find(|it| it.text("name") == resource.version);
        if let (Some(version), Some(live), Some(after)) = (version, &foreseen.before, &mut foreseen.after) {
            let had_status = after.has("status");
            let after = Rc::make_mut(after);
            fields::fill_defaults(after, version.at("schema.openAPIV3Schema"));
            after.as_object_mut().into_iter().for_each(|it| it.retain(|name, _| had_status || name != "status"));
            if fields::differences(&fields::comparable(live), after).is_empty() {
                (foreseen.action, foreseen.basis) = (Action::Leave, Basis::Read);
            }
        }
        Ok(foreseen)
    }
}
