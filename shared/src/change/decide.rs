//! Decides what to do to one object: first from what can be read, then by asking the server.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::replacement::Grounds;
use super::write::{Refusal, Writer, check_keeps_fields};
use super::{Action, Basis, Change, Decision};
use crate::cluster::patience;
use crate::cluster::store::Blocked;
use crate::model::api_error::ApiError;
use crate::model::catalog::Resource;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::Role;
use crate::model::json::Json;
use crate::rules::fields;
use crate::rules::order::admission::called_services;

fn validated(action: Action, before: Option<Rc<Value>>, after: Rc<Value>) -> Decision {
    Decision { action, basis: Basis::Validated, before, after: Some(after) }
}

impl Change<'_> {
    async fn live(&self, at: usize) -> Result<Option<Rc<Value>>, Failure> {
        let item = &self.items[at];
        if item.has_generated_name() {
            return Ok(None);
        }
        Ok(self.store.read(|view| Blocked::unless_forbidden(view.object(&item.resource, &item.id))).await?.flatten())
    }

    /// Those of `others` that this run has yet to create.
    async fn still_to_come(&self, others: &[usize]) -> Result<Vec<usize>, Failure> {
        let mut missing = Vec::new();
        for &other in others.iter().filter(|&&other| !self.written[other].get()) {
            if self.live(other).await?.is_none_or(|live| live.is_terminating()) {
                missing.push(other);
            }
        }
        Ok(missing)
    }

    fn unwritten_crd(&self, at: usize) -> Option<usize> {
        let mut needed = self.plan.relations[at].prerequisites.iter().copied();
        needed.find(|&it| self.items[it].id.is_crd() && !self.written[it].get())
    }

    fn after_others(&self, at: usize, before: Option<Rc<Value>>, needs: Vec<usize>) -> Decision {
        let until = format!("{} is applied", self.items[needs[0]].id.short());
        Decision::unproved(&self.items[at], before, Basis::Provisional { until, needs })
    }

    /// The decision on an item whose Namespace, CRD or version is still to come.
    async fn beyond_the_server(&self, at: usize) -> Result<Option<Decision>, Failure> {
        let item = &self.items[at];
        let missing = self.still_to_come(&self.plan.relations[at].prerequisites).await?;
        if !missing.is_empty() {
            return Ok(Some(self.after_others(at, None, missing)));
        }
        let Some(crd) = self.unwritten_crd(at) else { return Ok(None) };
        let served: Vec<_> = self.live(crd).await?.iter().flat_map(|live| Resource::defined_by(live)).collect();
        let Some(old) = served.first().filter(|_| served.iter().all(|it| it.version != item.resource.version)) else {
            return Ok(None);
        };
        let before = self.session.api.get(old, &item.id.namespace, &item.id.name).await?;
        Ok(Some(self.after_others(at, before.map(Rc::new), vec![crd])))
    }

    /// What reading alone says of an item to apply. An update may yet prove needless, or impossible.
    pub(super) async fn compare(&self, at: usize) -> Result<Decision, Failure> {
        let item = &self.items[at];
        if let Some(decision) = self.beyond_the_server(at).await? {
            return Ok(decision);
        }
        let live = self.live(at).await?.filter(|live| !live.is_terminating());
        let is_member = |live: &Value| self.set_of(at).is_none_or(|set| set.has_marked(live));
        let is_applied = |live: &Value| fields::needs_no_write(&item.body, live, &self.session.settings.manager);
        let action = match live.as_deref() {
            None => Action::Create,
            Some(live) if let Some(grounds) = self.evident_grounds(at, live) => Action::Replace(grounds),
            Some(live) if self.takes_from_helm(at, live) && !item.marks.create_only => Action::Update,
            Some(live) if is_member(live) && (item.marks.create_only || is_applied(live)) => Action::Leave,
            Some(_) => Action::Update,
        };
        if let Some(live) = live.as_deref().filter(|_| matches!(action, Action::Leave)) {
            self.warn_of_helm(live);
        }
        Ok(Decision { action, ..Decision::unproved(item, live, Basis::Read) })
    }

    /// Asks the server, and changes nothing. With `patience`, a webhook that does not answer is not waited for.
    pub async fn decide(&self, at: usize, patience: Option<Duration>) -> Decision {
        let item = &self.items[at];
        let decided = match item.role {
            Role::Apply => Box::pin(self.decide_write(at, patience)).await,
            Role::Remove if item.uid.is_some() => Box::pin(self.decide_deletion(at, patience)).await,
            _ => Ok(Decision { basis: Basis::Validated, ..Decision::unread(item) }),
        };
        decided.unwrap_or_else(|failure| match item.role {
            Role::Apply if !item.has_generated_name() => {
                Decision::unproved(item, self.store.peek(&item.resource, &item.id), Basis::Refused(failure))
            }
            _ => Decision { basis: Basis::Refused(failure), ..Decision::unread(item) },
        })
    }

    async fn decide_deletion(&self, at: usize, patience: Option<Duration>) -> Result<Decision, Failure> {
        let item = &self.items[at];
        let action = match self.inspector.judge_removal(item).await? {
            Ok(permit) => self.inspector.try_out(&permit, patience).await.map(|()| Action::Delete)?,
            Err(objection) => Action::Keep(objection.with_advice()),
        };
        Ok(Decision { action, basis: Basis::Validated, ..Decision::unread(item) })
    }

    async fn decide_write(&self, at: usize, patience: Option<Duration>) -> Result<Decision, Failure> {
        let item = &self.items[at];
        if let Some(decision) = self.beyond_the_server(at).await? {
            return Ok(decision);
        }
        let live = self.live(at).await?;
        if let Some(upgrade) = &self.release {
            if let Some(live) = &live {
                Box::pin(check_keeps_fields(self, item, live)).await?;
            }
            return match Box::pin(self.try_as_helm(at, upgrade, live.clone(), patience)).await {
                Ok(decision) => Ok(decision),
                Err(error) => self.look_past(at, live, error, patience).await,
            };
        }
        let is_unfinished = self.journal.carried(&item.id).await.is_some();
        let creation = || if is_unfinished { Action::Replace(Grounds::Unfinished) } else { Action::Create };
        if let Some(live) = live.as_ref().filter(|live| live.is_terminating()) {
            return Ok(validated(creation(), None, self.prove_valid_as_new(at, live, patience).await?));
        }
        let replacement = async |live: Rc<Value>, grounds: Grounds| {
            let after = self.prove_replaceable(at, &live, &grounds, patience).await?;
            Ok(validated(Action::Replace(grounds), Some(live), after))
        };
        if let Some(live) = &live
            && let Some(grounds) = self.grounds_to_replace(at, live).await?
        {
            return replacement(live.clone(), grounds).await;
        }
        match Writer::new(self, at).dry_run(patience).write(live.clone()).await {
            Ok(written) => {
                let action = match written.outcome {
                    Outcome::Created => creation(),
                    Outcome::Unchanged => Action::Leave,
                    _ => Action::Update,
                };
                Ok(validated(action, live, written.object))
            }
            Err(Refusal::Other(failure)) => Err(failure),
            Err(Refusal::Immutable { live, change }) => {
                let grounds = self.grounds_for_change(at, &live, change, patience).await?;
                replacement(live, grounds).await
            }
            Err(Refusal::Server(error)) => self.look_past(at, live, error, patience).await,
        }
    }

    /// A refusal is not the last word if it is plainly about something that this plan is yet to do.
    async fn look_past(
        &self,
        at: usize,
        live: Option<Rc<Value>>,
        error: ApiError,
        patience: Option<Duration>,
    ) -> Result<Decision, Failure> {
        let item = &self.items[at];
        let doomed: Vec<_> = self.items.iter().filter(|it| it.role == Role::Remove).map(|it| &*it.body).collect();
        if live.is_none() && error.is_held_by_another() && !doomed.is_empty() {
            let after = self.prove_valid_without(at, &item.body, &doomed, patience).await?;
            return Ok(validated(Action::Create, None, after));
        }
        let needs = self.needed_first(at, &error).await?;
        let (until, needs) = if !needs.is_empty() {
            return Ok(self.after_others(at, live, needs));
        } else if error.awaits_controllers() {
            ("the controller manager has set up its namespace", vec![at])
        } else if error.is_webhook_down() && self.items.iter().any(|it| !called_services(it).is_empty()) {
            ("its webhook answers", Vec::new())
        } else {
            return Err(self.explain_refusal(error));
        };
        Ok(Decision::unproved(item, live, Basis::Provisional { until: until.into(), needs }))
    }

    async fn needed_first(&self, at: usize, error: &ApiError) -> Result<Vec<usize>, Failure> {
        if error.misses_reference() {
            let mut missing = self.still_to_come(&self.plan.relations[at].references).await?;
            missing.retain(|&other| error.misses(&self.items[other].id.name));
            return Ok(missing);
        }
        // The policy that denies it may be about to change, or its CRD to gain the field that it uses.
        let policies = self.plan.relations[at].policies.iter().copied().filter(|_| error.is_denial());
        let crd = self.unwritten_crd(at).filter(|_| matches!(error.code, 400 | 404 | 422 | 500));
        let is_to_write =
            |other: &usize| *other != at && !self.written[*other].get() && self.items[*other].role == Role::Apply;
        for other in policies.chain(crd).filter(is_to_write) {
            let write = Writer::new(self, other).dry_run(Some(patience::PREVIEW));
            if Box::pin(write.write(self.live(other).await?)).await.is_ok_and(|it| it.outcome != Outcome::Unchanged) {
                return Ok(vec![other]);
            }
        }
        Ok(Vec::new())
    }

    pub fn explain_refusal(&self, error: ApiError) -> Failure {
        let advice = if self.prunes_later && error.is_held_by_another() {
            Some("If a former member of the set holds what it needs, run again with --prune-first.")
        } else if error.is_namespace_absent() {
            Some("Add the Namespace to the input, or run again with --create-namespace.")
        } else {
            None
        };
        Failure { advice: advice.map(str::to_owned), ..error.into() }
    }
}
