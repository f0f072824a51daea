//! The undo of a Helm stage. Helm heeds none of our rules and can leave out no object, so we ask them beforehand.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

use super::{FIRST_INSTALL, Retreat};
use crate::change::helm::Releases;
use crate::change::observe;
use crate::change::removal::{Removal, Survey};
use crate::change::resolve::{Resolver, rough_id};
use crate::execute;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::Marks;
use crate::model::object::ObjectId;
use crate::model::text::bullets;
use crate::rules::deletion::Intent;
use crate::rules::{fields, helm_rollback, restore};
use crate::session::Session;
use crate::source::Input;
use crate::source::helm::Release;
use crate::source::manifest;

type Manifests = BTreeMap<ObjectId, Value>;

/// The revision that was deployed before the run.
pub struct Deployed {
    revision: i64,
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
    Ok(documents.into_iter().map(|it| (rough_id(&it, releases.namespace(release)), it.body)).collect())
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

    /// Names the edits that were live before the run, and are no longer.
    async fn warn_of_lost_edits(&self, session: &Session, name: &str) {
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
        let hooks = helm.started_hooks(release, namespace, deployed.map_or(0, |it| it.revision));
        let hooks = hooks.await.map_err(Fatal::failed)?;
        Ok(Self { manifests: parse(releases, release, &manifests)?, hooks: parse(releases, release, &hooks)? })
    }

    pub(super) fn point_of_no_return(&self, deployed: Option<&Deployed>) -> Option<&ObjectId> {
        let changed =
            self.manifests.iter().filter(|(id, now)| deployed.and_then(|it| it.manifests.get(id)) != Some(now));
        changed.chain(&self.hooks).find(|(_, body)| Marks::read_live(body).point_of_no_return).map(|(id, _)| id)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &ObjectId> {
        self.hooks.iter().filter(|(id, body)| restore::runs_once(id, body)).map(|(id, _)| id)
    }
}

impl Retreat<'_> {
    /// The first rule that `helm rollback` would break.
    async fn objection(&self, deployed: &Deployed, abandoned: &Abandoned) -> Result<Option<(ObjectId, Why)>, Fatal> {
        let (session, earlier, later) = (self.session, &deployed.manifests, &abandoned.manifests);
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
        let removal = Removal::new(session, Intent::Undo, self.set);
        self.left.iter().for_each(|(item, _)| removal.scope.borrow_mut().keep(item));
        let inspected = Survey::inspect(session, observe(session, &doomed), removal, doomed).await?;
        Ok(inspected.survey.kept.into_iter().next().map(|(item, why)| (item.id, why)))
    }

    pub(super) async fn release(
        &mut self,
        release: &Release,
        deployed: Option<&Deployed>,
        abandoned: &Abandoned,
    ) -> Result<(), Fatal> {
        let (session, releases, name) = (self.session, self.releases, &release.release);
        let stays = format!("the release {name} is not rolled back");
        let Some(deployed) = deployed else {
            session.events.warn(format!("{stays}: {FIRST_INSTALL}"));
            return Ok(());
        };
        if let Some((id, why)) = session.attempt(Box::pin(self.objection(deployed, abandoned))).await? {
            session.events.error(format!("{stays}: helm would change {}, and {}", id.short(), why.message));
            self.has_left_release = true;
            return Ok(());
        }
        // Helm may be about to remove the operator that their finalizers need.
        let resources = self.made.iter_mut().flat_map(|made| made.extract_if(.., |it| it.resource.is_custom()));
        let resources = resources.collect();
        self.remove(resources).await?;
        execute::helm::roll_back(releases, release, self.set, deployed.revision).await?;
        session.events.note(format!("the release {name} is back at its revision {}", deployed.revision));
        deployed.warn_of_lost_edits(session, name).await;
        let resolver = Resolver::new(session, &Input::default(), Role::Apply);
        let mut items = session.attempt(releases.objects(release, &resolver)).await?.unwrap_or_default().items;
        items.retain(|item| !restore::runs_once(&item.id, &item.body));
        self.unawaited.extend(items);
        Ok(())
    }
}
