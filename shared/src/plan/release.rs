//! What a plan does to Helm's records.

use std::rc::Rc;

use serde_json::Value;

use super::{Action, Entry, Plan, Steps};
use crate::helm::{NewRevision, Records, Release, Status};
use crate::inventory::set::{ListedRelease, Set};
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{Moment, is_hook};
use crate::model::object::ObjectId;
use crate::rules::fields::helm;
use crate::session::Session;
use crate::source::chart::{Installed, Rendered};
use crate::source::desired::Label;
use crate::source::lookup::distinct;
use crate::source::resolve::{Resolved, Resolver};
use crate::write::Terms;

#[derive(Clone)]
pub enum ReleaseWork {
    /// Lists a release in the set's record, before anything of it is written.
    Join(ListedRelease),
    /// Its objects are ready, so the revision that their steps began is now the deployed one.
    Conclude(Rc<Rendered>),
    /// Deletes the record of a first install that has been undone.
    Withdraw(ObjectId, u64),
    BeginUninstall(Rc<Release>),
    /// Deletes the records. With `is_prune` the set lives on, and may yet go back to the release.
    Purge {
        release: Rc<Release>,
        is_prune: bool,
    },
    /// The set lets go of a release that stays installed.
    Leave(Rc<Release>),
    /// Names what an uninstall has left.
    Remains(Vec<Item>),
}

/// The revision that a phase's steps belong to. Its record is created before the first of them.
#[derive(Clone)]
pub struct Revising {
    pub record: NewRevision,
    /// It is to be recorded even if no object changes.
    pub is_news: bool,
    pub wait: bool,
}

/// Whether an object comes and goes by design, so that its absence is no change to its release.
pub fn is_passing(item: &Item) -> bool {
    item.has_generated_name() || (item.id.is_job() && item.body.has("spec.ttlSecondsAfterFinished"))
}

/// Whether an entry is a reason for a new revision. A write that only moves the ownership of fields is none.
pub(super) fn calls_for_revision(item: &Item, entry: &Entry) -> bool {
    let has_gone_by_design = is_passing(item) && entry.before.is_none();
    let changes = entry.writes() && !matches!(entry.forecast.action, Action::Leave);
    entry.refusal().is_some() || (changes && !item.is_hook() && !has_gone_by_design)
}

/// What it takes to uninstall a release.
#[derive(Clone)]
pub struct Uninstall {
    pub release: Rc<Release>,
    /// As its records name them. Some may be gone, or another's by now.
    pub objects: Resolved,
    /// What it has dropped earlier, and a prune had to keep.
    pub leftovers: Vec<Item>,
    pub delete_hooks: Vec<Item>,
    /// Hooks and the CRDs of `crds/`, which Helm does not count as the release's.
    pub remains: Vec<Item>,
}

/// The items for those of `ids` whose kinds exist.
pub async fn with_kinds(resolver: &Resolver<'_>, release: &ObjectId, ids: Vec<ObjectId>) -> Result<Vec<Item>, Fatal> {
    let (mut items, release) = (Vec::new(), Rc::new(release.clone()));
    for id in ids {
        let resource = resolver.any_version(&id).await?;
        items.extend(resource.map(|resource| Item { release: Some(release.clone()), ..Item::named(resource, id) }));
    }
    Ok(items)
}

impl Uninstall {
    /// `listed` is what a set knows of the release. `None` if nothing is left of it.
    pub async fn read(
        session: &Session,
        resolver: &Resolver<'_>,
        records: &Records,
        listed: Option<&ListedRelease>,
        runs_hooks: bool,
    ) -> Result<Option<Self>, Fatal> {
        let dropped =
            records.leftovers().into_iter().chain(listed.into_iter().flat_map(|listed| listed.leftovers.clone()));
        let mut leftovers = distinct(with_kinds(resolver, &records.id, dropped.collect()).await?);
        let Some(installed) = Installed::read(session, records).await? else {
            let release = Rc::new(Release { records: records.clone(), present: Vec::new() });
            let rest = Self {
                release,
                objects: Resolved::default(),
                leftovers,
                delete_hooks: Vec::new(),
                remains: Vec::new(),
            };
            return Ok((!rest.leftovers.is_empty()).then_some(rest));
        };
        let objects = installed.all_objects(resolver).await?;
        leftovers.retain(|leftover| objects.items.iter().all(|item| item.id != leftover.id));
        let hooks = installed.hooks(resolver).await?;
        let delete_hooks = hooks.iter().filter(|hook| runs_hooks && hook.is_delete_hook()).cloned().collect();
        let remains = [installed.crds(resolver).await?, hooks].concat();
        Ok(Some(Self { release: installed.release, objects, leftovers, delete_hooks, remains }))
    }

    pub fn id(&self) -> &ObjectId {
        self.release.id()
    }

    /// The hooks that run at a moment. Those for before have had their turn once the record says that the release is
    /// going, and all have if `helm uninstall --keep-history` has left it.
    pub fn hooks(&self, moment: Moment, terms: &Terms) -> Result<Steps, Fatal> {
        let records = &self.release.records;
        let is_unfinished =
            records.newest().is_some_and(|newest| newest.status() == Status::Uninstalling || newest.was_cut_short());
        let is_due = records.exists() || (moment == Moment::PostDelete && is_unfinished);
        let hooks = if is_due { &self.delete_hooks[..] } else { &[] };
        Steps::of_hooks(hooks, moment, terms.for_release())
    }

    /// Adds what comes before its objects go.
    pub fn open(&self, plan: &mut Plan, label: Option<&Label>, terms: &Terms) -> Result<(), Fatal> {
        plan.push_steps(label, self.hooks(Moment::PreDelete, terms)?);
        plan.push_release(label, ReleaseWork::BeginUninstall(self.release.clone()));
        Ok(())
    }
}

/// Why a set that lists a release must leave it installed, if it must.
pub fn foreign_to(set: &Set, listed: &ListedRelease, release: &Release) -> Option<&'static str> {
    let newest = release.records.newest().filter(|newest| newest.status() != Status::Uninstalled)?;
    let is_namesake = listed.first_deployed.is_some() && release.first_deployed() != listed.first_deployed;
    if is_namesake && !newest.is_in_set(&set.id) {
        Some("it is no longer the one that the set installed")
    } else {
        newest.is_in_another_set(&set.id).then_some("another set has it too")
    }
}

/// Whether a live object is still one that its release may delete.
pub fn is_still_its(item: &Item, live: &Value) -> bool {
    // Helm has marked objects only since 3.2.
    let is_unmarked = helm::release_of(live).is_none() && helm::has_fields(live) && !item.id.is_crd() && !is_hook(live);
    item.release.as_ref().is_some_and(|release| helm::is_of(live, release) || is_unmarked)
}
