//! `--restart-on-change`: a Pod template carries a digest of the editions of the ConfigMaps and Secrets that it uses.
//!
//! A ConfigMap's edition is a digest of its content. Such a digest would let a Secret's value be guessed, so a Secret's
//! edition is a label that owes nothing to the value, and is written on the Secret in one request with it.
//! A ConfigMap gets such a label only when its content changes back to what its users' digests already stand for.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Value, json};

use super::annotate;
use super::content::{self, digest};
use crate::cluster::store::{observe, read_all};
use crate::model::catalog::is_custom_group;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::model::marks::{CONFIG_DIGEST, EDITION, Moment};
use crate::model::object::ObjectId;
use crate::model::references;
use crate::rules::cure::goes_before;
use crate::rules::fields;
use crate::session::Session;

#[derive(Clone, Default)]
pub struct Restarts {
    pub is_default: bool,
    editions: HashMap<ObjectId, String>,
    /// Of the ConfigMaps that have one.
    labels: HashMap<ObjectId, String>,
    /// Those with an edition whose stage is still to come.
    ahead: HashSet<ObjectId>,
    pub postponed: Vec<Item>,
}

/// Whether a change of its Pod template may replace its Pods.
pub fn can_roll(id: &ObjectId, body: &Value) -> bool {
    let is_built_in = matches!(id.group_kind(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"));
    (is_built_in || is_custom_group(&id.group)) && body.has("spec.template.spec.containers")
}

fn uses(workload: &Item) -> BTreeSet<ObjectId> {
    references::of_pods(&workload.id, &workload.body).into_iter().map(|reference| reference.target).collect()
}

fn digest_on(workload: &Value) -> Option<&str> {
    workload.at("spec.template").annotation(CONFIG_DIGEST)
}

fn set_digest(workload: &mut Item, digest: Option<String>) {
    if let Some((template, digest)) = json::at_mut(Rc::make_mut(&mut workload.body), "spec.template").zip(digest) {
        annotate(template, CONFIG_DIGEST, &digest);
    }
}

/// A label that no earlier state of the object has had.
fn label_after(live: &Value) -> String {
    digest(&json!([live.uid(), live.at("metadata.resourceVersion")]))
}

/// Whether every run leaves the object as its manifest says.
fn follows_manifest(item: &Item) -> bool {
    use Moment::{PostInstall, PostUpgrade, PreInstall, PreUpgrade, Sync};
    let every_run = [[PreInstall, PreUpgrade], [Sync, Sync], [PostInstall, PostUpgrade]];
    !item.marks.create_only
        && item.marks.hook.as_ref().is_none_or(|hook| {
            !hook.delete_on_success
                && every_run.iter().any(|moments| moments.iter().all(|moment| hook.runs_at(*moment)))
        })
}

impl Restarts {
    pub fn new(is_default: bool) -> Self {
        Self { is_default, ..Self::default() }
    }

    /// Another custom resource may not take annotations on its template, so it has to ask.
    fn covers(&self, item: &Item) -> bool {
        let is_known = item.id.group == "apps" || item.id.group_kind() == ("argoproj.io", "Rollout");
        item.marks.restart_on_change.unwrap_or(self.is_default && is_known)
            && can_roll(&item.id, &item.body)
            && !item.is_hook()
            && !item.marks.create_only
    }

    /// Finds the edition of everything in `input` that a covered workload uses.
    pub async fn settle(&mut self, session: &Session, input: &[Item]) -> Result<(), Fatal> {
        let mut users: HashMap<ObjectId, Vec<&Item>> = HashMap::new();
        for workload in input.iter().filter(|item| self.covers(item)) {
            uses(workload).into_iter().for_each(|id| users.entry(id).or_default().push(workload));
        }
        let is_source = |source: &&Item| {
            content::is_config(&source.id) && users.contains_key(&source.id) && follows_manifest(source)
        };
        let sources: Vec<&Item> = input.iter().filter(is_source).collect();
        let store = observe(&session.api, sources.iter().copied().chain(users.values().flatten().copied()));
        let lives = read_all(&store, sources.iter().copied(), false).await.map_err(|why| {
            Fatal::failed(format!("cannot tell whether the configuration has changed: {}", why.message))
        })?;
        let mut rewritten = Vec::new();
        for (source, live) in sources.into_iter().zip(lives) {
            let is_applied = source.role == Role::Apply;
            let live = live.filter(|live| !live.is_terminating()).unwrap_or_default();
            let held = live.annotation(EDITION);
            let edition = if !source.id.is_secret() {
                let holder = if is_applied { &source.body } else { &live };
                let entries = content::entries(&source.body).map(|(key, _)| (key, content::value(holder, key)));
                let edition = digest(&json!(BTreeMap::from_iter(entries)));
                let differs = |(key, wanted): (&String, &Value)| content::value(&live, key) != wanted;
                let sent = fields::beside_others(Cow::Borrowed(&source.body), &live, session.manager_of(source));
                if is_applied && !live.is_null() && content::entries(&sent).any(differs) {
                    rewritten.push((&source.id, label_after(&live)));
                }
                self.labels
                    .extend(held.or(holder.annotation(EDITION)).map(|edition| (source.id.clone(), edition.to_owned())));
                edition
            } else if !is_applied || content::was_written_with(EDITION, &source.body, &live) {
                held.unwrap_or_default().to_owned()
            } else if !live.is_null() {
                label_after(&live)
            } else {
                // It may have existed before, and made from what its users hold, this differs from any that they had.
                let users = read_all(&store, users[&source.id].iter().copied(), true).await?;
                digest(&json!(BTreeSet::from_iter(users.iter().flatten().filter_map(|user| digest_on(user)))))
            };
            self.editions.insert(source.id.clone(), edition);
            self.ahead.extend(is_applied.then(|| source.id.clone()));
        }
        // Pods may have started with an edit that this run takes back, although the manifest is the same as ever.
        let mut labels = Vec::new();
        for (id, label) in rewritten {
            let lives = read_all(&store, users[id].iter().copied(), true).await?;
            let mut held =
                users[id].iter().zip(&lives).filter_map(|(user, live)| Some((user, digest_on(live.as_deref()?)?)));
            if held.any(|(user, held)| self.digest_for(user).as_deref() == Some(held)) {
                labels.push((id.clone(), label));
            }
        }
        self.labels.extend(labels);
        Ok(())
    }

    /// `None` if the workload uses nothing that has an edition.
    fn digest_for(&self, workload: &Item) -> Option<String> {
        let edition = |id: &ObjectId| {
            let label = self.labels.get(id).map_or("", String::as_str);
            Some((id.short(), format!("{}{label}", self.editions.get(id)?)))
        };
        let editions: Vec<_> = uses(workload).iter().filter_map(edition).collect();
        (!editions.is_empty()).then(|| digest(&json!(editions)))
    }

    pub fn stamp(
        &mut self,
        items: &mut [Item],
        live: &dyn Fn(&ObjectId) -> Option<Rc<Value>>,
        is_racing: &dyn Fn(&ObjectId) -> bool,
    ) {
        let mut sources = HashMap::new();
        for item in items.iter_mut() {
            let Some(edition) = self.editions.get(&item.id) else { continue };
            if let Some(label) = if item.id.is_secret() { Some(edition) } else { self.labels.get(&item.id) } {
                annotate(Rc::make_mut(&mut item.body), EDITION, label);
            }
            self.ahead.remove(&item.id);
            sources.insert(item.id.clone(), item.clone());
        }
        for item in items.iter_mut() {
            if self.covers(item) {
                self.stamp_workload(item, live(&item.id), &sources, is_racing);
            }
        }
    }

    fn stamp_workload(
        &mut self,
        item: &mut Item,
        live: Option<Rc<Value>>,
        beside: &HashMap<ObjectId, Item>,
        is_racing: &dyn Fn(&ObjectId) -> bool,
    ) {
        let (used, mut wanted) = (uses(item), self.digest_for(item));
        if wanted.is_none() {
            return;
        }
        let is_later = |id: &ObjectId| {
            self.ahead.contains(id)
                || (is_racing(id) && self.editions.contains_key(id))
                || beside.get(id).is_some_and(|other| goes_before(item, other))
        };
        if used.iter().any(is_later) {
            // Pods that started now would read the old content under the new digest, and keep it for good.

            let held = live.as_deref().and_then(digest_on).map(str::to_owned);
            if held != wanted {
                let mut later = item.clone();
                set_digest(&mut later, wanted);
                self.postponed.push(later);
                (item.reported, wanted) = (false, held);
            }
        }
        set_digest(item, wanted);
    }
}
