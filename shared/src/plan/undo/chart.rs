//! The undo of a Helm stage. Helm heeds none of our rules and can leave out no object, so we ask them beforehand.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::Marks;
use crate::model::object::ObjectId;
use crate::model::text::bullets;
use crate::removal::{Deletion, Readings, Survey};
use crate::rules::deletion::Intent;
use crate::rules::{fields, helm_rollback, restore};
use crate::session::Session;
use crate::source::helm::Release;
use crate::source::helm::releases::Releases;
use crate::source::manifest;
use crate::source::resolve::rough_id;

type Manifests = BTreeMap<ObjectId, Value>;

/// The revision that was deployed before the run.
#[derive(Clone)]
pub struct Deployed {
    pub revision: i64,
    manifests: Manifests,
    /// Its objects as they were just before the run, if they could be read.
    lives: Option<HashMap<ObjectId, Item>>,
}

/// The newest revision, which the undo leaves.
pub(super) struct Abandoned {
    manifests: Manifests,
    /// Those that Helm has started since the deployed revision.
    hooks: Manifests,
}

fn parse(releases: Releases<'_>, release: &Release, text: &[u8]) -> Result<Manifests, Fatal> {
    let documents = manifest::parse(text, &format!("release {}", release.release))?;
    Ok(documents
        .into_iter()
        .map(|document| (rough_id(&document, releases.namespace(release)), document.body))
        .collect())
}

/// The objects that exist, under the ids that their manifests have.
async fn read(session: &Session, ids: impl Iterator<Item = &ObjectId>) -> Result<HashMap<ObjectId, Item>, Fatal> {
    let lives = try_join_all(ids.map(async |rough| {
        let Some(resource) = session.api.resource(&rough.group, &rough.kind).await? else { return Ok(None) };
        let id = resource.id(&rough.namespace, &rough.name);
        let live = session.api.get(&resource, &id.namespace, &id.name).await?;
        Ok::<_, Fatal>(live.map(|live| (rough.clone(), Item::of_live(resource, Rc::new(live)))))
    }));
    Ok(lives.await?.into_iter().flatten().collect())
}

impl Deployed {
    pub async fn read(releases: Releases<'_>, release: &Release) -> Result<Option<Self>, Fatal> {
        let (helm, namespace) = (releases.helm()?, releases.namespace(release));
        let Some(revision) = helm.deployed_revision(release, namespace).await.map_err(Fatal::failed)? else {
            return Ok(None);
        };
        let text = helm.manifest_at(release, namespace, revision).await.map_err(Fatal::failed)?;
        let manifests = parse(releases, release, &text)?;
        let lives = read(releases.session, manifests.keys()).await.ok();
        Ok(Some(Self { revision, manifests, lives }))
    }

    /// What is waited for once Helm has put the revision back.
    pub(super) async fn objects(&self, session: &Session) -> Result<Vec<Item>, Fatal> {
        let mut items = Vec::new();
        for (id, body) in self.manifests.iter().filter(|(id, body)| !restore::runs_once(id, body)) {
            let Some(resource) = session.api.resource(&id.group, &id.kind).await? else { continue };
            let named = Item::named(resource.clone(), resource.id(&id.namespace, &id.name));
            items.push(Item { body: Rc::new(body.clone()), marks: Rc::new(Marks::read_live(body)), ..named });
        }
        Ok(items)
    }

    /// Names the edits that were live before the run, and are no longer.
    pub async fn warn_of_lost_edits(&self, session: &Session, name: &str) {
        let back = format!("helm has put back the manifests of the release {name}");
        let now = session.attempt(read(session, self.manifests.keys())).await;
        let Some((before, now)) = self.lives.as_ref().zip(now.ok()) else {
            return session.events.warn(format!("{back}; edits that were made outside Helm may be lost"));
        };
        let line = |id: &ObjectId| {
            let (before, now) = (before.get(id)?, now.get(id)?);
            let lost = fields::helm::lost_edits(&before.body, &now.body);
            (!lost.is_empty()).then(|| format!("{}: {}", now.id, lost.join(", ")))
        };
        let lines: Vec<_> = self.manifests.keys().filter_map(line).collect();
        if !lines.is_empty() {
            session.events.warn(format!("{back}, so these edits from outside Helm are lost:{}", bullets(lines.iter())));
        }
    }
}

impl Abandoned {
    pub(super) async fn read(
        releases: Releases<'_>,
        release: &Release,
        deployed: Option<&Deployed>,
    ) -> Result<Self, Fatal> {
        let (helm, namespace) = (releases.helm()?, releases.namespace(release));
        let manifests = helm.manifest(release, namespace).await.map_err(Fatal::failed)?.unwrap_or_default();
        let hooks = helm.started_hooks(release, namespace, deployed.map_or(0, |deployed| deployed.revision));
        let hooks = hooks.await.map_err(Fatal::failed)?;
        Ok(Self { manifests: parse(releases, release, &manifests)?, hooks: parse(releases, release, &hooks)? })
    }

    pub(super) fn point_of_no_return(&self, deployed: Option<&Deployed>) -> Option<&ObjectId> {
        let changed = self
            .manifests
            .iter()
            .filter(|(id, now)| deployed.and_then(|deployed| deployed.manifests.get(id)) != Some(now));
        changed.chain(&self.hooks).find(|(_, body)| Marks::read_live(body).point_of_no_return).map(|(id, _)| id)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &ObjectId> {
        self.hooks.iter().filter(|(id, body)| restore::runs_once(id, body)).map(|(id, _)| id)
    }
}

/// The first rule that `helm rollback` would break.
pub async fn objection(
    session: &Session,
    set: Option<&Set>,
    left: &[(Item, Why)],
    deployed: &Deployed,
    abandoned: &Abandoned,
) -> Result<Option<(ObjectId, Why)>, Fatal> {
    let earlier = &deployed.manifests;
    let later = &abandoned.manifests;
    for (id, before) in earlier.iter().filter(|(id, before)| later.get(id) != Some(before)) {
        if let Some(why) = restore::objection(id, before, later.get(id)) {
            return Ok(Some((id.clone(), why)));
        }
    }
    let matters = |id: &&ObjectId| !earlier.contains_key(id) || id.is_stateful_set();
    let mut lives = read(session, later.keys().filter(matters)).await?;
    let mut doomed = Vec::new();
    for (id, now) in later {
        let Some(live) = lives.remove(id).filter(|live| !live.body.is_terminating()) else { continue };
        let before = earlier.get(id);
        if before.is_none() && live.body.annotation("helm.sh/resource-policy") == Some("keep") {
            continue;
        }
        if let Some(why) = helm_rollback::loss_of_claims(id, before, now, &live.body) {
            return Ok(Some((live.id, why)));
        }
        doomed.extend(before.is_none().then_some(Item { role: Role::Remove, ..live }));
    }
    let mut deletion = Deletion::new(session, Intent::Undo, set);
    left.iter().for_each(|(item, _)| deletion.scope.keep(item));
    let inspected = Survey::inspect(session, &Readings::new(&session.api), deletion, doomed).await?;
    Ok(inspected.survey.kept.into_iter().next().map(|(item, why)| (item.id, why)))
}
