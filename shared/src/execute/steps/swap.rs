//! The delete-and-create pair. Once begun it ends with the new object, the old one, or the command that restores it.

use std::future::pending;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::{Value, json};

use super::apply::record_write;
use super::delete::delete_object;
use super::gone::{await_absence, family, follows_dependents, orphans};
use super::{Progress, Turn};
use crate::cluster::store::{Blocked, View};
use crate::cluster::{Backoff, DeleteOptions, Request, patience};
use crate::execute::return_owners;
use crate::model::api_error::ApiError;
use crate::model::event::{Events, Outcome};
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{PART_OF, REPLACES};
use crate::model::ownership;
use crate::model::reason::Reason;
use crate::model::stop::{FINISH_REPLACEMENT, shield};
use crate::rules::deletion::Permit;
use crate::rules::fields::PATCH_MANAGER;
use crate::write::{Refusal, Writer};

/// A client-side apply copies the object into an annotation, and those hold 256 KiB in all.
const LARGEST_ANNOTATION: usize = 200_000;

/// The old object, and its backup.
pub(super) struct Saved {
    pub live: Rc<Value>,
    pub manifest: Value,
    pub path: PathBuf,
}

/// Tells how to get an object back if the run ends between its delete and its create.
struct Lifeline<'a> {
    events: &'a Events,
    advice: Option<String>,
}

impl Drop for Lifeline<'_> {
    fn drop(&mut self) {
        if let Some(advice) = self.advice.take() {
            self.events.error(advice);
        }
    }
}

pub async fn swap(turn: Turn<'_>, permit: &Permit, body: &Value, saved: Saved) -> Result<(), Failure> {
    let foreground = are_pods_hidden(turn).await?;
    let options = DeleteOptions { foreground, orphan: orphans(turn), ..turn.session.settings.deleting.options };
    let _pair = shield(FINISH_REPLACEMENT).await;
    let explain_delay = async {
        turn.session.stop.time_up().await;
        let (id, seconds) = (&turn.item.id, FINISH_REPLACEMENT.as_secs());
        turn.session.events.note(format!("finishing the replacement of {id}, for up to {seconds}s more"));
        pending().await
    };
    tokio::select! {
        biased;
        outcome = delete_and_create(turn, permit, body, &saved, options) => outcome,
        never = explain_delay => never,
    }
}

/// If we may not watch the old Pods go, the garbage collector must do the waiting.
async fn are_pods_hidden(turn: Turn<'_>) -> Result<bool, Failure> {
    if !ownership::owns_pods(&turn.item.id) || !follows_dependents(turn) {
        return Ok(false);
    }
    let family = family(turn).await?;
    Ok(turn.store.read(|view| Blocked::unless_forbidden(family.check_visible(view))).await?.is_none())
}

async fn delete_and_create(
    turn: Turn<'_>,
    permit: &Permit,
    body: &Value,
    saved: &Saved,
    options: DeleteOptions,
) -> Result<(), Failure> {
    let (id, events) = (&turn.item.id, &turn.session.events);
    let restore = restore_command(turn, saved);
    let advice =
        format!("{id} was deleted and has not been created again\nOnce it is gone, restore it with: {restore}");
    let mut lifeline = Lifeline { events, advice: Some(advice) };
    if let Err(failure) = delete_object(turn, permit, options).await {
        if failure.answer.as_ref().is_some_and(|answer| answer.leaves_doubt()) {
            let doubt = format!("{id} was deleted, unless the request whose answer was lost never arrived");
            lifeline.advice = Some(format!("{doubt}\nOnce it is gone, run again, or restore it with: {restore}"));
        } else {
            lifeline.advice = None;
            turn.batch().journal.end(id).await;
        }
        return Err(failure);
    }
    turn.advance(Progress::Deleting);
    if let Err(failure) = await_absence(turn, Some(permit.uid()), true).await {
        // Better an overlap with old Pods than no object at all.
        if !options.foreground {
            events.warn(format!("{id}: {}", failure.why.message));
        }
        let gone = |view: &View<'_>| match view.object(&turn.item.resource, id)? {
            Some(held) if held.uid() == permit.uid() => Err(Blocked::waiting(Reason::Deleting, "it is being deleted")),
            _ => Ok(()),
        };
        turn.wait_for(gone).await?;
    }
    let failure = match create_replacement(turn, body).await {
        Ok(object) => {
            lifeline.advice = None;
            let object = Box::pin(hand_over(turn, object, &saved.live)).await;
            return record_write(turn, Outcome::Recreated, Some(saved.live.clone()), object).await;
        }
        Err(failure) => failure,
    };
    let put_back = put_back(turn, &saved.manifest).await;
    lifeline.advice = None;
    let failure =
        Failure::new(Reason::CreateFailed, format!("its replacement could not be created: {}", failure.why.message));
    Err(match put_back {
        Ok(restored) => {
            turn.set_fence(&restored);
            turn.advance(Progress::Applying);
            turn.batch().journal.end(id).await;
            if let Some(set) = turn.target().set() {
                set.members.note_uid(id, restored.uid());
            }
            failure.advise("The old object was put back.")
        }
        Err(error) => {
            failure.advise(format!("The old object could not be put back either: {error}\nRestore it with: {restore}"))
        }
    })
}

/// Gives the new object's fields the owners that the old one's had, where no manifest says otherwise: all fields of a
/// copy, and a set's label. It is whole without that, so a refusal is no failure.
async fn hand_over(turn: Turn<'_>, mut object: Rc<Value>, old: &Value) -> Rc<Value> {
    let Item { resource, id, origin, .. } = turn.item;
    let api = &turn.session.api;
    let manager = &turn.batch().terms.manager;
    if origin.is_none() && old.has("metadata.managedFields") {
        object = return_owners(api, turn.item, old, manager).await.ok().flatten().map_or(object, Rc::new);
    }
    if let Some(label) =
        object.label(PART_OF).filter(|_| object.annotation(REPLACES).is_some() && turn.batch().set.is_none())
    {
        let metadata = json!({"name": id.name, "uid": object.uid(), "labels": {PART_OF: label}, "annotations": {REPLACES: object.annotation(REPLACES)}});
        let marks = json!({"apiVersion": resource.api_version(), "kind": id.kind, "metadata": metadata});
        object = api
            .json(&Request::apply(resource, id, &marks, crate::inventory::set::MANAGER, true))
            .await
            .map_or(object, Rc::new);
    }
    object
}

async fn put_back(turn: Turn<'_>, old: &Value) -> Result<Value, ApiError> {
    let Item { resource, id, .. } = turn.item;
    let mut backoff = Backoff::default();
    loop {
        match turn.session.api.json(&Request::create(resource, id, old, PATCH_MANAGER)).await {
            Err(error) if error.is_held_by_another() && backoff.again(patience::RELEASE).await => {}
            outcome => return outcome,
        }
    }
}

pub async fn create_replacement(turn: Turn<'_>, body: &Value) -> Result<Rc<Value>, Failure> {
    turn.note_activity();
    let mut backoff = Backoff::default();
    loop {
        // A fault that lasts is a failure here: the old object should be back before long.
        match Writer::new(turn.target()).with_body(body, FINISH_REPLACEMENT / 2).write(None).await {
            Ok(written) => return Ok(written.object),
            Err(Refusal::Server(error)) if error.transport.is_some() && error.is_transient() => backoff.pause().await,
            Err(Refusal::Server(error))
                if (error.is_held_by_another() || error.code == 404) && backoff.again(patience::RELEASE).await => {}
            // The proof showed the right to create; an apply needs the right to patch as well.
            Err(Refusal::Server(error)) if error.lacks_permission_to("patch") => {
                let request = Request::create(&turn.item.resource, &turn.item.id, body, PATCH_MANAGER);
                return Ok(Rc::new(turn.session.api.json(&request).await?));
            }
            Err(Refusal::Server(error)) => return Err(error.into()),
            Err(Refusal::Other(failure)) => return Err(failure),
            Err(Refusal::Immutable { change, .. }) => {
                return Err(Failure::new(Reason::Immutable, change.description));
            }
        }
    }
}

fn restore_command(turn: Turn<'_>, saved: &Saved) -> String {
    let connection = &turn.session.api.connection;
    let (context, server) = (&connection.context, &connection.server);
    let mut words = vec!["kubectl", "apply"];
    words.extend((saved.manifest.to_string().len() > LARGEST_ANNOTATION).then_some("--server-side"));
    words.extend(turn.session.settings.kubeconfig.iter().flat_map(|path| ["--kubeconfig", path]));
    if context != server && context != "in-cluster" {
        words.extend(["--context", context]);
    }
    let path = saved.path.to_string_lossy();
    words.extend(["-f", &path]);
    words.into_iter().map(quoted).collect::<Vec<String>>().join(" ")
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "/\\:._-@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
