//! Writes one manifest, for real or as a dry run, by whatever means the server will take.

mod batch;
mod clashes;
mod conflicts;
mod fallback;
pub mod replacement;
pub mod replicas;
mod schema;
mod takeover;
mod tenure;

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

pub use self::batch::{Batch, Inherited, Target, Terms};
use self::clashes::{check_removable, resolve_clash};
pub use self::conflicts::conflict;
use self::conflicts::settle;
use self::fallback::{create, write_whole};
use self::replacement::{ImmutableChange, immutable_change, silent_change};
pub use self::schema::check_keeps_fields;
use self::takeover::{claim_predecessors_fields, leave_old_version, take_over};
pub use self::takeover::{warning_of_generated_values, warning_of_helm};
pub use self::tenure::Tenure;
use crate::cluster::{Reply, Request};
use crate::model::api_error::ApiError;
use crate::model::event::Outcome;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{PART_OF, REWRITTEN};
use crate::model::reason::Reason;
use crate::rules::fields::{self, FieldPath, Leftover};
use crate::rules::membership;

/// Each attempt deals with one obstacle, or with one change that someone else made meanwhile.
const ATTEMPTS: usize = 12;

const REWRITE_MANAGER: &str = "kubectl-lifecycle-rewritten";

pub struct Written {
    pub object: Rc<Value>,
    pub outcome: Outcome,
}

pub enum Refusal {
    Immutable { live: Rc<Value>, change: ImmutableChange },
    Server(ApiError),
    Other(Failure),
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::Server(error)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

/// What the attempts at one write have learnt so far.
#[derive(Default)]
struct Progress {
    /// The object as we first saw it.
    before: Option<Rc<Value>>,
    live: Option<Rc<Value>>,
    force: bool,
    has_met_autoscaler: bool,
    /// Whoever had the object before counts as a former manager.
    has_predecessor: bool,
    /// Fields to send as the live object spells them.
    respelt: Vec<FieldPath>,
    clashing: Vec<Leftover>,
}

enum Attempt {
    Created(Rc<Value>),
    /// With the object as it now is, changed or not.
    Present(Rc<Value>),
    Again,
}

pub struct Writer<'a> {
    target: Target<'a>,
    item: &'a Item,
    manager: &'a str,
    dry_run: bool,
    patience: Option<Duration>,
    /// What to send in place of the item's manifest.
    body: Option<&'a Value>,
}

impl<'a> Writer<'a> {
    pub fn new(target: Target<'a>) -> Self {
        Self { target, item: target.item, manager: &target.terms.manager, dry_run: false, patience: None, body: None }
    }

    pub fn dry_run(self, patience: Option<Duration>) -> Self {
        Self { dry_run: true, patience, ..self }
    }

    pub fn with_body(self, body: &'a Value, patience: Duration) -> Self {
        Self { body: Some(body), patience: Some(patience), ..self }
    }

    async fn send(&self, request: Request) -> Result<Reply, ApiError> {
        let Item { resource, id, .. } = self.item;
        let is_secret = id.is_secret() && !self.item.has_generated_name();
        let previous = is_secret.then(|| self.target.store.peek(resource, id)).flatten();
        self.target.session.api.send(&request.dry_run_if(self.dry_run).patience(self.patience).previous(previous)).await
    }

    async fn send_for_object(&self, request: Request) -> Result<Rc<Value>, ApiError> {
        self.send(request).await?.parse().map(Rc::new)
    }

    async fn read_again(&self, progress: &mut Progress) -> Result<Attempt, ApiError> {
        let Item { resource, id, .. } = self.item;
        progress.live = self.target.session.api.get(resource, &id.namespace, &id.name).await?.map(Rc::new);
        progress.before = progress.before.take().or_else(|| progress.live.clone());
        progress.respelt.clear();
        progress.clashing.clear();
        Ok(Attempt::Again)
    }

    /// The manifest as a new object needs it.
    fn for_creation(&self) -> Cow<'a, Value> {
        let mut body =
            fields::beside_others(Cow::Borrowed(self.body.unwrap_or(&self.item.body)), &Value::Null, self.manager);
        // Labelled from birth, so that a killed run leaves nothing that cannot be proved ours.
        if let Some(set) = self.target.set() {
            body.to_mut()["metadata"]["labels"][PART_OF] = set.id.as_str().into();
        }
        body
    }

    pub async fn write(&self, before: Option<Rc<Value>>) -> Result<Written, Refusal> {
        let written = self.persist(before).await?;
        if self.item.id.is_crd() && !self.dry_run && written.outcome == Outcome::Configured {
            // Its versions may have changed.
            self.target.session.api.forget_catalog();
        }
        Ok(written)
    }

    async fn persist(&self, before: Option<Rc<Value>>) -> Result<Written, Refusal> {
        let force = self.target.terms.force_conflicts;
        let mut progress = Progress { live: before.clone(), before, force, ..Progress::default() };
        for _ in 0..ATTEMPTS {
            match Box::pin(self.attempt(&mut progress)).await {
                Ok(Attempt::Again) => {}
                Ok(Attempt::Created(object)) => return Ok(Written { object, outcome: Outcome::Created }),
                Ok(Attempt::Present(object)) => return Ok(self.compared(progress.before, object)),
                Err(Refusal::Server(error)) => return Err(Box::pin(self.classify(error, progress.live)).await),
                Err(refusal) => return Err(refusal),
            }
        }
        Err(Refusal::Other(Failure::new(Reason::Conflict, "something else keeps changing it")))
    }

    /// In a dry run, the object with the set's label, if a real run would have had to write that first.
    fn with_missing_label(&self, object: &Value) -> Option<Value> {
        let set = self.target.set().filter(|set| self.dry_run && !set.has_marked(object))?;
        Some(membership::marked(&set.id, &set.parent, &self.item.id, object))
    }

    fn compared(&self, before: Option<Rc<Value>>, object: Rc<Value>) -> Written {
        let object = self.with_missing_label(&object).map_or(object, Rc::new);
        let is_same = before.is_some_and(|held| Rc::ptr_eq(&held, &object) || fields::is_same_content(&held, &object));
        Written { object, outcome: if is_same { Outcome::Unchanged } else { Outcome::Configured } }
    }

    async fn attempt(&self, progress: &mut Progress) -> Result<Attempt, Refusal> {
        let Item { resource, id, marks, .. } = self.item;
        let Some(mut live) = progress.live.clone() else {
            if self.item.has_generated_name() || marks.create_only {
                return Ok(Box::pin(create(self, &self.for_creation(), progress)).await?);
            }
            return self.apply(&self.for_creation(), &[], progress).await;
        };
        self.target.terms.check_owner(self.item, &live)?;
        if let Some(set) = self.target.set().filter(|_| !self.dry_run) {
            set.check_free(id, &live)?;
            Box::pin(set.before_update(id, &live)).await.map_err(Failure::from)?;
            match Box::pin(set.write_label(resource, id, &live)).await {
                Ok(labelled) => live = labelled.map_or(live, Rc::new),
                Err(error) if error.is_blocked_by_old_version() => {
                    return Box::pin(leave_old_version(self, error, progress)).await;
                }
                Err(error) => return Err(Refusal::Other(error.into())),
            }
            progress.live = Some(live.clone());
        }
        if marks.create_only || live.is_terminating() {
            return Box::pin(self.leave(live)).await;
        }
        let live = claim_predecessors_fields(self, live, progress);
        let Target { store, batch, .. } = self.target;
        let is_scaled =
            Box::pin(replicas::is_left_to_autoscaler(store, self.item, &live, &batch.autoscalers, self.manager)).await;
        let mut body = replicas::body_for(self.item, &live, self.manager, is_scaled.map_err(Failure::from)?);
        if let Some(change) = silent_change(id, &body, &live, self.manager) {
            return Err(Refusal::Immutable { live, change });
        }
        if fields::is_applied(&body, &live, self.manager) {
            return Box::pin(self.leave(live)).await;
        }
        Box::pin(check_keeps_fields(self.target.session, self.item, &live)).await?;
        if !self.target.terms.lifecycle.restores() && self.item.release.is_none() {
            self.target.session.events.warn_all(warning_of_generated_values(self.item, &live, self.manager));
        }
        progress.respelt.iter().for_each(|path| path.copy(&live, body.to_mut()));
        let mut leftovers = fields::stale_aliases(id, &body, &live, self.manager);
        check_removable(self, &leftovers, "it is another name for the account that the manifest sets")?;
        leftovers.extend(fields::empty_parents(&body, &live, self.manager));
        leftovers.extend(progress.clashing.iter().cloned());
        if !self.dry_run && !Box::pin(take_over(self, &live, &leftovers, progress)).await? {
            return Ok(Attempt::Again);
        }
        self.apply(&body, &leftovers, progress).await
    }

    /// The manifest needs no write, but admission may still refuse the label that a real run would add.
    async fn leave(&self, live: Rc<Value>) -> Result<Attempt, Refusal> {
        let Some(labelled) = self.with_missing_label(&live) else { return Ok(Attempt::Present(live)) };
        match self.try_out(&live, &labelled).await {
            Ok(_) => Ok(Attempt::Present(live)),
            Err(error) if error.is_transient() => Err(error.into()),
            Err(error) => Err(Refusal::Other(error.into())),
        }
    }

    /// The `leftovers` are to go. A real run has taken them over; a dry run has to make up for that.
    async fn apply(&self, body: &Value, leftovers: &[Leftover], progress: &mut Progress) -> Result<Attempt, Refusal> {
        let Item { resource, id, .. } = self.item;
        let reply = match self.send(Request::apply(resource, id, body, self.manager, progress.force)).await {
            Ok(reply) => reply,
            Err(error) => return Box::pin(self.recover(error, body, leftovers, progress)).await,
        };
        let object: Value = reply.parse()?;
        let converted =
            (self.dry_run && progress.has_predecessor).then(|| self.target.terms.as_ours(self.item, &object));
        let object = Rc::new(converted.flatten().unwrap_or(object));
        let is_unfinished = !object.is_terminating() && (fields::has_former_managers(&object) || !leftovers.is_empty());
        if is_unfinished && self.dry_run {
            let live = progress.live.as_ref().unwrap_or(&object);
            // The server's own merge is exact, but a leftover may have overwritten its alias there.
            let pruned = match leftovers {
                [] => fields::without_former_fields(&object),
                _ => fields::without(&fields::merge(body, live, self.manager).object, leftovers),
            };
            return match Box::pin(self.try_out(live, &pruned)).await {
                Ok(object) => Ok(Attempt::Present(object)),
                Err(error) => Box::pin(resolve_clash(self, error, body, leftovers, progress)).await,
            };
        }
        if is_unfinished && progress.live.is_none() {
            // It was made after we looked, or we may not read it, so the takeover is still to do.
            progress.live = Some(object);
            return Ok(Attempt::Again);
        }
        let object = Box::pin(self.note_rewrite(body, object)).await;
        let is_new = reply.code == 201 || (reply.repeated && progress.live.is_none());
        Ok(if is_new { Attempt::Created(object) } else { Attempt::Present(object) })
    }

    /// Marks an object of which admission has made something else, so that the same manifest is no change next time.
    async fn note_rewrite(&self, sent: &Value, object: Rc<Value>) -> Rc<Value> {
        let Item { resource, id, .. } = self.item;
        let is_due = !self.dry_run && !self.item.is_hook() && !object.is_terminating();
        let Some(digest) = is_due.then(|| fields::rewrite_digest(sent, &object, self.manager)).flatten() else {
            return object;
        };
        let patch = json!({"metadata": {"uid": object.uid(), "annotations": {REWRITTEN: digest}}});
        // Without the mark the object is only written again, as it is in any doubt.
        self.send_for_object(Request::merge_patch(resource, id, &patch, REWRITE_MANAGER)).await.unwrap_or(object)
    }

    async fn recover(
        &self,
        mut error: ApiError,
        body: &Value,
        leftovers: &[Leftover],
        progress: &mut Progress,
    ) -> Result<Attempt, Refusal> {
        let conflicts = error.field_conflicts();
        if !conflicts.is_empty() {
            return settle(self, conflicts, body, progress).await;
        }
        if error.is_outdated() {
            return Ok(self.read_again(progress).await?);
        }
        let is_blocked = error.is_blocked_by_old_version();
        if is_blocked && !self.dry_run {
            return leave_old_version(self, error, progress).await;
        }
        if error.is_about_list_keys() {
            match write_whole(self, &error, body, leftovers, progress).await {
                Ok(attempt) => return Ok(attempt),
                Err(refusal) => error = refusal,
            }
        } else if let Some(live) = progress.live.as_ref().filter(|_| self.dry_run)
            && (is_blocked || (error.is_invalid() && (fields::has_former_managers(live) || !leftovers.is_empty())))
        {
            // A dry run cannot make the write that clears the way, so it asks whether the end result would be valid.
            match self.try_out(live, &fields::without(&fields::merge(body, live, self.manager).object, leftovers)).await
            {
                Ok(object) => return Ok(Attempt::Present(object)),
                Err(refusal) => error = refusal,
            }
        }
        resolve_clash(self, error, body, leftovers, progress).await
    }

    /// Has the server default and judge `wanted` as the next state of the object, and changes nothing.
    async fn try_out(&self, live: &Value, wanted: &Value) -> Result<Rc<Value>, ApiError> {
        let Item { resource, id, .. } = self.item;
        let patch = fields::merge_patch(&fields::comparable(live), &fields::comparable(wanted));
        self.send_for_object(Request::merge_patch(resource, id, &patch, self.manager).dry_run_if(!self.dry_run)).await
    }

    async fn classify(&self, error: ApiError, live: Option<Rc<Value>>) -> Refusal {
        let Some(live) = live else { return Refusal::Server(error) };
        if error.drops_stored_version() {
            return Refusal::Other(Failure::from(error).advise(
                "Resources may still be stored in that version. Keep it in the CRD, with served: false if need be, \
                 until each has been written again and status.storedVersions no longer names it.",
            ));
        }
        match immutable_change(self.target, &error).await {
            Some(change) => Refusal::Immutable { live, change },
            None => Refusal::Server(error),
        }
    }
}
