//! A whole plan as a reviewer sees it.

mod digest;
mod sides;

use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

pub use self::digest::digest;
pub use self::sides::sides;
use super::release::Revising;
use super::validate::judge_by_reading;
use super::{Action, Decision, Deferred, Entry, InventoryWork, Plan, Planned, Proof, Steps, Work};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::failure::Failure;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::Recreate;
use crate::model::mask::{KnownSecrets, masked_pair};
use crate::model::object::ObjectId;
use crate::model::origin::Origin;
use crate::model::pace::give_way;
use crate::model::workload::{serves, template};
use crate::rules::deletion::{Facts, Intent};
use crate::rules::fields::{self, Difference, HandEdit};
use crate::session::Session;
use crate::source::desired::{DesiredStage, Objects};
use crate::source::manifest::Document;
use crate::source::resolve::rough_id;
use crate::write::Target;
use crate::write::replacement::Grounds;

/// The most dangerous first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Prune,
    Replace,
    Update,
    Create,
    /// It happens on every run, and so is no change.
    Run,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Prune => "prune",
            Self::Replace => "replace",
            Self::Update => "update",
            Self::Create => "create",
            Self::Run => "run",
        }
    }
}

pub struct ObjectDiff {
    pub id: ObjectId,
    pub api_version: String,
    pub verb: Verb,
    /// Null where there is no object, or nothing to show of it.
    pub before: Value,
    pub after: Value,
    /// Why it is replaced or run, or what its deletion waits for.
    pub reason: Option<String>,
    pub restarts_pods: bool,
    pub takes_along: Vec<ObjectId>,
    pub refusal: Option<Failure>,
    /// Continues "not validated until".
    pub until: Option<String>,
    /// The Helm release that it belongs to.
    pub release: Option<String>,
    pub origin: Option<Origin>,
}

impl ObjectDiff {
    fn new(id: ObjectId, api_version: String, verb: Verb) -> Self {
        Self {
            id,
            api_version,
            verb,
            before: Value::Null,
            after: Value::Null,
            reason: None,
            restarts_pods: false,
            takes_along: Vec::new(),
            refusal: None,
            until: None,
            release: None,
            origin: None,
        }
    }

    pub fn fields(&self) -> Vec<Difference<'_>> {
        fields::differences(&self.before, &self.after)
    }
}

/// What becomes of a Helm release as a whole.
pub struct ReleaseDiff {
    pub id: ObjectId,
    pub fate: Fate,
}

pub enum Fate {
    Revised {
        revision: u64,
        chart: String,
        version: String,
    },
    Uninstalled,
    /// Its chart cannot be rendered until the earlier stages have run.
    Unknown,
}

/// Every object in it is masked.
#[derive(Default)]
pub struct Diff {
    /// In the order of the stages.
    pub entries: Vec<ObjectDiff>,
    pub unchanged: usize,
    /// What is no longer in the input and stays, with the reason.
    pub kept: Vec<(ObjectId, Why)>,
    pub hand_edits: Vec<(ObjectId, HandEdit)>,
    /// `--strict`: what was added by hand counts as a change.
    pub is_strict: bool,
    pub releases: Vec<ReleaseDiff>,
    /// The Helm release that is taken over.
    pub retired: Option<String>,
    /// The server would not validate for this user.
    pub lacks_rights: bool,
    pub digest: String,
}

impl Diff {
    /// Goes by the server's verdicts where the plan has them, and else by what can be read. The `digest` is that of the
    /// plan before the server saw it.
    pub async fn of(
        session: &Session,
        set: Option<&Set>,
        Planned { plan, readings }: &Planned,
        digest: String,
    ) -> Result<Self, Fatal> {
        let mut diff = Self { digest, ..Self::default() };
        for phase in plan.foreseen() {
            diff.releases
                .extend(phase.work.uninstalled().map(|id| ReleaseDiff { id: id.clone(), fate: Fate::Uninstalled }));
            diff.entries.extend(delete_hooks(&phase.work).map(|hook| ObjectDiff {
                reason: Some("a hook".into()),
                release: hook.release.as_ref().map(|release| release.name.clone()),
                ..ObjectDiff::new(hook.id.clone(), hook.resource.api_version(), Verb::Run)
            }));
            match &phase.work {
                Work::Deferred(deferred) => {
                    diff.releases
                        .extend(unrendered(deferred, session).map(|id| ReleaseDiff { id, fate: Fate::Unknown }));
                    let documents = deferred.rest.stages.iter().flat_map(DesiredStage::documents);
                    diff.entries
                        .extend(documents.map(|document| unserved(document, &session.api.connection.namespace)));
                }
                Work::Inventory(InventoryWork::Retire(takeover)) => diff.retired = Some(takeover.name.clone()),
                work if let Some(steps) = work.steps() => {
                    diff.add(steps, &steps.batch(session, set, readings)).await?;
                }
                _ => {}
            }
        }
        diff.mask(session.events.secrets()).await;
        Ok(diff)
    }

    pub fn has_changes(&self) -> bool {
        self.retired.is_some()
            || !self.releases.is_empty()
            || (self.is_strict && !self.hand_edits.is_empty())
            || self.entries.iter().any(|entry| entry.verb != Verb::Run)
    }

    async fn add(&mut self, steps: &Steps, batch: &crate::write::Batch<'_>) -> Result<(), Fatal> {
        let shown = Vec::from_iter((0..steps.items.len()).filter(|&at| steps.items[at].reported));
        let looks = shown.iter().map(async |&at| {
            let look = Box::pin(look_at(batch.target(at), steps)).await;
            look.map_err(|why| Fatal::failed(format!("{}: {}", steps.items[at].id, why.message)))
        });
        for (&at, (action, shown)) in shown.iter().zip(try_join_all(looks).await?) {
            give_way().await;
            let (item, entry) = (&steps.items[at], &steps.entries[at]);
            self.lacks_rights |= lacks_rights(entry);
            if let (Action::Leave | Action::Update, Some(live)) = (&action, &entry.before) {
                let edits = fields::hand_edits(
                    &item.body,
                    live,
                    entry.forecast.after.as_ref().unwrap_or(live),
                    &steps.terms.manager,
                );
                self.hand_edits.extend(edits.into_iter().map(|edit| (item.id.clone(), edit)));
            }
            match (shown, action) {
                (Some(shown), _) => self.entries.push(shown),
                (None, Action::Keep(why)) => self.kept.push((item.id.clone(), why)),
                (None, _) => self.unchanged += usize::from(item.role == Role::Apply),
            }
        }
        self.kept.extend(
            steps.kept.iter().filter(|(item, _)| item.reported).map(|(item, why)| (item.id.clone(), why.clone())),
        );
        self.unchanged += steps.spent.len();
        if let Some(Revising { record, .. }) = &steps.revision {
            let (chart, version) = (record.content.chart_name().into(), record.content.chart_version().into());
            let fate = Fate::Revised { revision: record.release.records.next_number(), chart, version };
            self.releases.push(ReleaseDiff { id: record.release.id().clone(), fate });
        }
        Ok(())
    }

    /// Comes last, since any stage may hold the Secret whose value another repeats.
    async fn mask(&mut self, secrets: &KnownSecrets) {
        for entry in &mut self.entries {
            give_way().await;
            (entry.before, entry.after) = masked_pair(&entry.before, &entry.after, secrets);
            let refusal = entry.refusal.iter_mut().map(|failure| &mut failure.why.message);
            refusal.chain(&mut entry.reason).for_each(|text| *text = secrets.redact(text));
        }
    }
}

/// The releases of a deferred phase that has no preview.
fn unrendered<'a>(deferred: &'a Deferred, session: &'a Session) -> impl Iterator<Item = ObjectId> {
    deferred.rest.stages.iter().filter_map(|stage| match &stage.objects {
        Objects::Chart(chart) => Some(chart.release_id(&session.api.connection.namespace)),
        _ => None,
    })
}

/// The hooks that run when a prune uninstalls releases.
fn delete_hooks(work: &Work) -> impl Iterator<Item = &Item> {
    let dropped = if let Work::Prune(pruning) = work { pruning.whose.dropped() } else { &[] };
    dropped.iter().flat_map(|release| &release.delete_hooks)
}

/// A document whose kind something earlier in the run is yet to bring.
fn unserved(document: &Document, namespace: &str) -> ObjectDiff {
    let shown = ObjectDiff::new(rough_id(document, namespace), document.body.text("apiVersion").into(), Verb::Create);
    ObjectDiff { after: document.body.clone(), until: Some("its kind is served".into()), ..shown }
}

fn lacks_rights(entry: &Entry) -> bool {
    let answer = entry.refusal().and_then(|failure| failure.answer.as_deref());
    answer.is_some_and(|answer| answer.lacks_permission() || answer.escalates_rights())
}

/// Why an item is created on every run, if it is.
fn why_always_run(item: &Item) -> Option<&'static str> {
    match item.role {
        Role::Apply if item.is_hook() => Some("a hook"),
        Role::Apply if item.has_generated_name() => Some("its name is generated"),
        Role::Apply if item.marks.recreate == Recreate::Always && !item.marks.create_only => {
            Some("it is always recreated")
        }
        _ => None,
    }
}

/// What a change is called, and why it is made. `None` if it is none.
fn verb(item: &Item, entry: &Entry, action: &Action) -> Option<(Verb, Option<String>)> {
    let content = entry.before.as_ref().zip(entry.forecast.after.as_ref());
    let differs =
        content.is_some_and(|(live, after)| !fields::differences(&fields::comparable(live), after).is_empty());
    let always = why_always_run(item).filter(|_| !differs || (item.is_hook() && !item.is_lasting_hook()));
    Some(match action {
        _ if always.is_some() => (Verb::Run, always.map(str::to_owned)),
        _ if item.is_hook() && !matches!(action, Action::Replace(_)) => (Verb::Update, Some("a hook".into())),
        Action::Create => (Verb::Create, None),
        Action::Update => (Verb::Update, None),
        Action::Replace(grounds @ Grounds::Unfinished) => (Verb::Create, Some(grounds.to_string())),
        Action::Replace(grounds) => (Verb::Replace, Some(grounds.to_string())),
        Action::Delete => {
            (Verb::Prune, entry.passing_user.as_ref().map(|user| format!("once {user} no longer uses it")))
        }
        _ if entry.restarts => (Verb::Update, None),
        _ => return None,
    })
}

/// The changes that reading foresees, each with whether it restarts Pods.
pub fn summary(plan: &Plan) -> impl Iterator<Item = (Verb, &Item, bool)> {
    plan.entries().filter(|(item, _)| item.reported).filter_map(|(item, entry)| {
        let content = entry.before.as_ref().zip(entry.forecast.after.as_ref());
        let restarts = entry.restarts || content.is_some_and(|(before, after)| rolls(&item.id, before, after));
        Some((verb(item, entry, &entry.forecast.action)?.0, item, restarts))
    })
}

async fn look_at(target: Target<'_>, steps: &Steps) -> Result<(Action, Option<ObjectDiff>), Why> {
    let (item, entry) = (target.item, &steps.entries[target.at]);
    let decision = match &entry.proof {
        Proof::Validated if !item.is_hook() => entry.as_shown(),
        Proof::Unread | Proof::Read => judge_by_reading(target, entry).await?,
        _ if lacks_rights(entry) => judge_by_reading(target, entry).await?,
        proof => Decision { proof: proof.clone(), ..judge_by_reading(target, entry).await? },
    };
    let refusal = if let Proof::Refused(failure) = &decision.proof { Some(failure.clone()) } else { None };
    let Some((verb, reason)) = verb(item, entry, &decision.action).or(refusal.as_ref().map(|_| (Verb::Update, None)))
    else {
        return Ok((decision.action, None));
    };
    // A lasting hook that is created afresh with the same content is still a change if something goes with it.
    let along = match &decision.before {
        Some(live)
            if verb <= Verb::Replace || (item.is_lasting_hook() && matches!(decision.action, Action::Replace(_))) =>
        {
            taken_along(target, live).await?
        }
        _ => Vec::new(),
    };
    let verb = if along.is_empty() { verb } else { verb.min(Verb::Replace) };
    let mut shown = ObjectDiff {
        takes_along: along,
        reason,
        refusal,
        until: if let Proof::Provisional { until, .. } = &decision.proof { Some(until.clone()) } else { None },
        release: item.release.as_ref().map(|release| release.name.clone()),
        origin: item.origin.clone(),
        ..ObjectDiff::new(item.id.clone(), item.resource.api_version(), verb)
    };
    if verb != Verb::Run {
        let decision =
            Decision { proof: if item.is_hook() { Proof::Read } else { decision.proof.clone() }, ..decision.clone() };
        (shown.before, shown.after) = sides(target, &decision, entry.forecast.after.as_deref()).await;
    }
    shown.restarts_pods = match decision.action {
        Action::Update | Action::Replace(Grounds::Growth) => rolls(&item.id, &shown.before, &shown.after),
        Action::Replace(_) => serves(&item.id, &item.body) && !target.session.settings.deleting.options.orphan,
        _ => false,
    };

    Ok((decision.action, Some(shown)))
}

/// What a Namespace or CRD holds and what an object owns, without what the cluster puts everywhere.
async fn taken_along(Target { item, batch, .. }: Target<'_>, live: &Rc<Value>) -> Result<Vec<ObjectId>, Why> {
    // Marks are the guards' business, and would end the search.
    let object = Item { marks: Rc::default(), ..Item::of_live(item.resource.clone(), live.clone()) };
    let (_, facts) = batch.inspector.judge(Intent::Named, &object, Facts::default()).await?;
    let is_routine = |inner: &Item| match (inner.id.kind.as_str(), inner.id.name.as_str()) {
        ("Event" | "Endpoints", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") => true,
        _ => inner.body.controller().is_some() && !inner.may_hold_data(),
    };
    // A replaced StatefulSet lets go of its claims first.
    let is_spared = |inner: &&Item| item.role == Role::Apply && item.id.is_stateful_set() && inner.id.is_claim();
    let contents = facts.lasting_contents().filter(|inner| !is_routine(inner));
    let mut all = Vec::from_iter(contents.chain(facts.dependents.iter().filter(|inner| !is_spared(inner))));
    all.retain(|inner| !batch.terms.deletion.scope.listed.contains(&inner.id));
    all.sort_by_key(|inner| (!inner.may_hold_data(), inner.id.clone()));
    all.dedup_by_key(|inner| inner.id.clone());
    Ok(all.into_iter().map(|inner| inner.id.clone()).collect())
}

/// Whether a controller replaces its Pods after this update.
fn rolls(id: &ObjectId, before: &Value, after: &Value) -> bool {
    let is_held = after.text("spec.updateStrategy.type") == "OnDelete"
        || after.flag("spec.paused")
        || after.at("spec.replicas") == 0;
    matches!(id.group_kind(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"))
        && !is_held
        && template(id, before) != template(id, after)
}
