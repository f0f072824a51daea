//! A whole run as a reviewer sees it.

mod digest;
mod sides;

use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

use self::digest::Digest;
use super::helm_takeover::Takeover;
use super::replacement::Grounds;
use super::resolve::rough_id;
use super::{Action, Basis, Change, Decision, read_all};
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
use crate::rules::deletion::{Facts, Intent, release_id};
use crate::rules::fields::{self, Difference, HandEdit};
use crate::source::manifest::Document;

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

pub struct Entry {
    pub id: ObjectId,
    pub api_version: String,
    pub verb: Verb,
    /// Null where there is no object, or nothing to show of it.
    pub before: Value,
    pub after: Value,
    /// Why it is replaced, or run.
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

impl Entry {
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

#[derive(Default)]
pub struct Outline {
    /// In the order of the stages.
    pub entries: Vec<Entry>,
    pub unchanged: usize,
    /// What is no longer in the input and stays, with the reason.
    pub kept: Vec<(ObjectId, Why)>,
    pub hand_edits: Vec<(ObjectId, HandEdit)>,
    /// The Helm release that is taken over.
    pub retired: Option<String>,
    /// The server would not validate for this user.
    pub lacks_rights: bool,
    digest: Digest,
}

impl Outline {
    pub fn digest(&self) -> String {
        self.digest.finish()
    }

    pub fn has_changes(&self) -> bool {
        self.retired.is_some() || self.entries.iter().any(|entry| entry.verb != Verb::Run)
    }

    /// Comes last, since any stage may hold the Secret whose value another repeats.
    pub async fn mask(&mut self, secrets: &KnownSecrets) {
        for entry in &mut self.entries {
            give_way().await;
            (entry.before, entry.after) = masked_pair(&entry.before, &entry.after, secrets);
            let refusal = entry.refusal.iter_mut().map(|failure| &mut failure.why.message);
            refusal.chain(&mut entry.reason).for_each(|text| *text = secrets.redact(text));
        }
    }

    pub fn retire(&mut self, takeover: &Takeover) {
        self.digest.add_manifest(Verb::Prune, &release_id("", &takeover.name), &Value::Null);
        self.retired = Some(takeover.name.clone());
        for entry in self.entries.iter_mut().filter(|entry| entry.refusal.is_none()) {
            entry.refusal =
                takeover.refusals.iter().find(|(id, _)| *id == entry.id).map(|(_, failure)| failure.clone());
        }
    }

    /// Goes by the server's verdicts where the change has them, and else by what can be read.
    pub async fn add(&mut self, change: &Change<'_>) -> Result<(), Fatal> {
        let shown: Vec<_> = (0..change.items.len()).filter(|&at| change.items[at].reported).collect();
        let lives = read_all(&change.store, shown.iter().map(|&at| &change.items[at]), false).await?;
        let looks = shown.iter().zip(lives).map(async |(&at, live)| {
            let look = Box::pin(change.look_at(at, live)).await;
            look.map_err(|why| Fatal::failed(format!("{}: {}", change.items[at].id, why.message)))
        });
        for (&at, Look { action, entry, digest, hand_edits, lacks_rights }) in
            shown.iter().zip(try_join_all(looks).await?)
        {
            give_way().await;
            let item = &change.items[at];
            self.digest.append(digest);
            self.lacks_rights |= lacks_rights;
            match (entry, action) {
                (Some(entry), _) => self.entries.push(entry),
                (None, Action::Keep(why)) => self.kept.push((item.id.clone(), why)),
                (None, _) => self.unchanged += usize::from(item.role == Role::Apply),
            }
            self.hand_edits.extend(hand_edits.into_iter().map(|edit| (item.id.clone(), edit)));
        }
        let kept = change.kept.iter().filter(|(item, _)| item.reported);
        self.kept.extend(kept.map(|(item, why)| (item.id.clone(), why.clone())));
        for (release, hook) in change.release.iter().flat_map(|it| it.hooks.iter().map(move |hook| (it, hook))) {
            self.digest.add_manifest(Verb::Run, &hook.id, &hook.body);
            let entry = Entry::new(hook.id.clone(), hook.body.text("apiVersion").into(), Verb::Run);
            self.entries.push(Entry { reason: Some("a hook".into()), release: Some(release.name.clone()), ..entry });
        }
        Ok(())
    }

    /// A document whose kind an APIService of the input is yet to serve.
    pub fn add_unserved(&mut self, document: &Document, namespace: &str) {
        let (id, body) = (rough_id(document, namespace), &document.body);
        self.digest.add_manifest(Verb::Create, &id, body);
        let entry = Entry::new(id, body.text("apiVersion").into(), Verb::Create);
        self.entries.push(Entry { after: body.clone(), until: Some("its APIService is available".into()), ..entry });
    }
}

/// It holds no copy of an unchanged object, as all looks are held at once.
struct Look {
    action: Action,
    entry: Option<Entry>,
    digest: Digest,
    hand_edits: Vec<HandEdit>,
    lacks_rights: bool,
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

impl Change<'_> {
    async fn look_at(&self, at: usize, live: Option<Rc<Value>>) -> Result<Look, Why> {
        let (foreseen, asked) = (self.foresee(at, live).await?, self.decision(at));
        let answer = asked.refusal().and_then(|failure| failure.answer.as_deref());
        let lacks_rights = answer.is_some_and(|it| it.lacks_permission() || it.escalates_rights());
        let decision = match &asked.basis {
            Basis::Validated => asked,
            Basis::Unread | Basis::Read => self.with_schema_defaults(at, foreseen.clone()).await?,
            _ if lacks_rights => self.with_schema_defaults(at, foreseen.clone()).await?,
            basis => Decision { basis: basis.clone(), ..self.with_schema_defaults(at, foreseen.clone()).await? },
        };
        let entry = self.entry(at, &decision, &foreseen).await?;
        let mut digest = Digest::default();
        digest.add(self, at, &foreseen);
        let hand_edits = match (&decision.action, &decision.before, &foreseen.after) {
            (Action::Leave | Action::Update, Some(live), Some(after)) => {
                fields::hand_edits(&self.items[at].body, live, after, &self.session.settings.manager)
            }
            _ => Vec::new(),
        };
        Ok(Look { action: decision.action, entry, digest, hand_edits, lacks_rights })
    }

    async fn entry(&self, at: usize, decision: &Decision, foreseen: &Decision) -> Result<Option<Entry>, Why> {
        let item = &self.items[at];
        let differs = |it: &Decision| match (&it.before, &it.after) {
            (Some(live), Some(after)) => !fields::differences(&fields::comparable(live), after).is_empty(),
            _ => false,
        };
        let always = why_always_run(item).filter(|_| item.is_hook() || !differs(foreseen));
        let (verb, reason) = match &decision.action {
            _ if always.is_some() => (Verb::Run, always.map(str::to_owned)),
            Action::Create => (Verb::Create, None),
            Action::Update => (Verb::Update, None),
            Action::Replace(grounds @ Grounds::Unfinished) => (Verb::Create, Some(grounds.to_string())),
            Action::Replace(grounds) => (Verb::Replace, Some(grounds.to_string())),
            Action::Delete => (Verb::Prune, None),
            _ if decision.refusal().is_some() => (Verb::Update, None),
            _ => return Ok(None),
        };
        let mut entry = Entry {
            reason,
            refusal: decision.refusal().cloned(),
            until: if let Basis::Provisional { until, .. } = &decision.basis { Some(until.clone()) } else { None },
            release: self.release.as_ref().map(|it| it.name.clone()),
            origin: item.origin.clone(),
            ..Entry::new(item.id.clone(), item.resource.api_version(), verb)
        };
        let deletes = matches!(decision.action, Action::Replace(_) | Action::Delete);
        if verb != Verb::Run {
            (entry.before, entry.after) = self.sides(at, decision, foreseen.after.as_deref()).await;
        }
        entry.restarts_pods = match decision.action {
            Action::Update | Action::Replace(Grounds::Growth) => rolls(&item.id, &entry.before, &entry.after),
            Action::Replace(_) => serves(&item.id, &item.body) && !self.session.settings.delete.orphan,
            _ => false,
        };
        if let Some(live) = decision.before.as_ref().filter(|_| deletes && verb != Verb::Run) {
            entry.takes_along = self.taken_along(item, live).await?;
        }
        Ok(Some(entry))
    }

    /// What a Namespace or CRD holds and what an object owns, without what the cluster puts everywhere.
    async fn taken_along(&self, item: &Item, live: &Rc<Value>) -> Result<Vec<ObjectId>, Why> {
        // Marks are the guards' business, and would end the search.
        let object = Item { marks: Rc::default(), ..Item::of_live(item.resource.clone(), live.clone()) };
        let (_, facts) = self.inspector.judge(Intent::Named, &object, Facts::default()).await?;
        let is_routine = |it: &Item| match (it.id.kind.as_str(), it.id.name.as_str()) {
            ("Event" | "Endpoints", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") => true,
            _ => it.body.controller().is_some() && !it.may_hold_data(),
        };
        // A replaced StatefulSet lets go of its claims first.
        let is_spared = |it: &&Item| item.role == Role::Apply && item.id.is_stateful_set() && it.id.is_claim();
        let scope = self.inspector.removal.scope.borrow();
        let contents = facts.lasting_contents().filter(|it| !is_routine(it));
        let mut all: Vec<_> = contents.chain(facts.dependents.iter().filter(|it| !is_spared(it))).collect();
        all.retain(|it| !scope.listed.contains(&it.id));
        all.sort_by_key(|it| (!it.may_hold_data(), it.id.clone()));
        all.dedup_by_key(|it| it.id.clone());
        Ok(all.into_iter().map(|it| it.id.clone()).collect())
    }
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
