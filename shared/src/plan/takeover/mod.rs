//! `--take-over-helm`: which objects are the release's, and whose fields become ours.

mod losses;

use self::losses::Rendering;
use super::{Plan, Planner, Prune};
use crate::cluster::store::{observe, read_all};
use crate::helm::{Chart, Records, Release};
use crate::inventory::lookup::with_kinds;
use crate::inventory::set::{Member, Set};
use crate::model::error::Fatal;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::loss::Loss;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::text::bullets;
use crate::rules::{fields, membership};
use crate::session::Session;
use crate::source::chart::Manifests;
use crate::source::desired::{Desired, Objects};
use crate::source::resolve::rough_id;
use crate::write::Inherited;

/// A release in the set's namespace that has yet to be retired.
#[derive(Clone)]
pub struct Takeover {
    pub name: String,
    namespace: String,
    /// Helm's records, oldest first.
    pub records: Vec<Item>,
    /// As they were before the run.
    pub objects: Vec<Item>,
    /// The live Secrets whose values the input would overwrite.
    overwrites: Vec<(ObjectId, Failure)>,
    /// The release's objects that the input lacks, unless the user has agreed to lose them.
    lacking: Vec<Item>,
    prunes: bool,
}

impl Takeover {
    /// Lists the release's objects as members, and writes nothing. `None` if there is no such release.
    async fn read(session: &Session, set: &Set, name: &str) -> Result<Option<Self>, Fatal> {
        let namespace = set.parent.namespace.as_str();
        let unreadable = |fatal: Fatal| Fatal {
            message: format!("cannot take over the Helm release {name}: {}", fatal.message),
            ..fatal
        };
        let records =
            Records::read_when_free(session, &ObjectId::of_release(namespace, name)).await.map_err(unreadable)?;
        if records.newest().is_none() {
            return Ok(None);
        }
        let mut ids = Vec::from_iter(records.leftovers().into_iter().map(|id| (id, Member::default())));
        for revision in Release::read(&session.api, &records).await.map_err(unreadable)?.present {
            let manifests = Manifests::of_record(session, &records.id, &revision).await.map_err(unreadable)?;
            ids.extend(manifests.objects.iter().map(|document| (rough_id(document, namespace), Member::default())));
        }
        let records = records.all.into_iter().map(|record| record.0).collect();
        let named = with_kinds(session, set, ids).await?.into_iter();
        let named = named.map(|(item, _)| Item { id: item.resource.id(&item.id.namespace, &item.id.name), ..item });
        let named = crate::source::lookup::distinct(named.collect());
        let lives = read_all(&observe(&session.api, &named), &named, false).await?;

        let mut objects = Vec::new();
        for (item, live) in named.into_iter().zip(lives) {
            let Some(live) = live.filter(|live| !live.is_terminating()) else { continue };
            if item.id == set.parent {
                return Err(Fatal::input(format!("the release has {}; give the set another name", item.id)));
            }
            // Helm has set its annotations only since 3.2.
            let is_helms = fields::helm::release_of(&live)
                .map_or(fields::helm::has_fields(&live), |release| release == (namespace, name));
            let is_free = item.id.is_namespace_or_crd() || membership::other_sets(&live, &set.id).is_empty();
            if is_helms && is_free {
                set.members.inherit(&item.id, live.uid());
                objects.push(Item::of_live(item.resource, live));
            }
        }
        Ok(Some(Self {
            name: name.into(),
            namespace: namespace.into(),
            records,
            objects,
            overwrites: Vec::new(),
            lacking: Vec::new(),
            prunes: false,
        }))
    }

    /// Begins the takeover that the settings ask for, if there is such a release.
    pub async fn begin(planner: &Planner<'_>, desired: &Desired) -> Result<Option<Self>, Fatal> {
        let Planner { session, settings, .. } = *planner;
        let (Some(name), Some(set)) = (&settings.take_over_helm, planner.set) else { return Ok(None) };
        let namespace = &set.parent.namespace;
        let is_it = |chart: &Chart| chart.release_id(namespace) == ObjectId::of_release(namespace, name);
        if desired.stages.iter().any(|stage| matches!(&stage.objects, Objects::Chart(release) if is_it(release))) {
            return Err(Fatal::input(format!("a stage installs the Helm release {name}, so it cannot be taken over")));
        }
        let Some(mut takeover) = Self::read(session, set, name).await? else {
            session.events.note(format!("namespace {namespace} has no Helm release {name} to take over"));
            return Ok(None);
        };
        session.events.note(format!("taking over the {} objects of the Helm release {name}", takeover.objects.len()));
        let rendering = Rendering::of(planner, desired);
        takeover.overwrites = rendering.overwrites().await?;
        takeover.lacking = rendering.lacks(&takeover).into_iter().filter(|_| !settings.yes).cloned().collect();
        takeover.prunes = settings.prune != Prune::Never;
        Ok(Some(takeover))
    }

    pub fn inherited(&self) -> Inherited {
        let uids = self.objects.iter().filter_map(|object| object.uid.clone()).collect();
        Inherited { namespace: self.namespace.clone(), name: self.name.clone(), uids }
    }

    /// Refuses in the plan what the takeover would lose without consent. Returns what to ask beside the plan's deletions.
    pub fn weigh(&self, session: &Session, plan: &mut Plan) -> Result<Vec<Loss>, Fatal> {
        const LACKING: &str = "the release has it and the input does not";
        let names = bullets(self.lacking.iter().map(|item| &item.id));
        let mut refusals = self.overwrites.clone();
        if self.lacking.is_empty() {
        } else if !self.prunes {
            session.events.warn(format!(
                "the input lacks these objects of the release, so a later --prune will delete them:{names}"
            ));
        } else if session.settings.is_dry_run() {
            session.events.warn(format!(
                "the input lacks these objects of the release, so the takeover will ask first, or need --yes:{names}"
            ));
        } else if session.prompt.is_none() {
            let advice =
                "helm template may have left it out: see --api-versions. If it is meant to go, run again with --yes.";
            refusals.extend(
                self.lacking
                    .iter()
                    .map(|item| (item.id.clone(), Failure::new(Reason::DataLoss, LACKING).advise(advice))),
            );
        }
        if let Some((id, failure)) = refusals.iter().filter(|(id, failure)| !plan.refuse(id, failure)).last() {
            return Err(Fatal::failed(format!(
                "{id}: {}\n{}",
                failure.why.message,
                failure.advice.as_deref().unwrap_or_default()
            )));
        }
        // What is in use now is pruned by a later run, which will not ask.
        let is_planned = |id: &ObjectId| plan.entries().any(|(item, _)| item.id == *id);
        let later = self.lacking.iter().filter(|item| self.prunes && !is_planned(&item.id));
        Ok(later.map(|item| Loss::of("prune", item).because(LACKING)).collect())
    }
}
