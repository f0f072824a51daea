//! The Helm releases of a set's revision. Their manifests come from Helm's records, so no chart is needed.

use std::collections::HashMap;
use std::rc::Rc;

use futures::future::try_join_all;
use serde_json::Value;

use crate::helm::{Bookmark, Options, Records, Release};
use crate::inventory::history::{Revision, Snapshot};
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::model::object::ObjectId;
use crate::session::Session;
use crate::source::Input;
use crate::source::chart::Rendered;
use crate::source::desired::{Desired, Objects};
use crate::source::resolve::Resolver;
use crate::source::stages::{Content, Stage};

#[derive(Default)]
pub(super) struct Releases {
    rendered: Vec<Rendered>,
    /// The objects of them all.
    pub objects: Vec<Item>,
    /// The manifests of the StatefulSets that keep their replicas.
    pub unscaled: HashMap<ObjectId, Value>,
    /// Those of which the revision has only the name. They are left as they are.
    pub spared: Vec<ObjectId>,
    /// Why some of those are known to have changed since.
    pub unrestored: Vec<String>,
    /// Those that the set has with `keep: true`.
    kept: Vec<ObjectId>,
}

async fn load(session: &Session, set: &Set, target: &Revision, bookmark: &Bookmark) -> Result<Rendered, Fatal> {
    let id = bookmark.release_id();
    let records = Records::read_when_free(session, &id).await?;
    let revision = bookmark.load(&session.api, &records, &set.id).await?.ok_or_else(|| {
        Fatal::failed(format!(
            "revision {} needs revision {} of the Helm release {}, whose record has been removed\n\
             kubectl ordered-history says which revisions can be restored.",
            target.number, bookmark.revision, id.name
        ))
    })?;
    let no_hooks = set.releases.get(&id).is_some_and(|listed| listed.no_hooks);
    Rendered::from_record(session, &records, revision, Options { no_hooks, ..Options::default() }).await
}

impl Releases {
    pub async fn read(session: &Session, set: &Set, target: &Revision, snapshot: &Snapshot) -> Result<Self, Fatal> {
        let rendered =
            try_join_all(target.releases.iter().map(|bookmark| load(session, set, target, bookmark))).await?;
        let resolver = Resolver::new(session, &Input::default(), Role::Apply);
        let mut all = Self::default();
        for release in &rendered {
            all.objects.extend(resolver.for_release(release.id()).recognise(release.objects()).await?);
        }
        let superseded =
            set.history().since(target.number).next().and_then(|next| next.time.parse::<jiff::Timestamp>().ok());
        for listed in set.releases.all() {
            all.kept.extend(listed.keep.then(|| listed.id()));
            if snapshot.releases.contains(&listed.name) {
                let release = Release::read(&session.api, &Records::read(&session.api, &listed.id()).await?).await?;
                let changed = release.present.last().and_then(|newest| newest.last_deployed());
                let cause = format!(
                    "revision {} does not say which revision the Helm release {} had",
                    target.number, listed.name
                );
                if changed.is_none() || superseded.is_some_and(|moment| changed >= Some(moment)) {
                    all.unrestored.push(format!("{cause}, and it has changed since\nTake it back with helm rollback."));
                } else {
                    session.events.warn(format!("{cause}, so it stays as it is"));
                }
                all.spared.push(listed.id());
            }
        }
        Ok(Self { rendered, ..all })
    }

    /// Puts each release in the place of its stage. One that the revision's own input did not have goes first.
    pub fn among(
        &mut self,
        stages: Vec<Stage>,
        snapshot: &Snapshot,
        aside: &[(Item, Outcome, Option<Why>)],
    ) -> Desired {
        let mut places = Vec::from_iter(snapshot.stages.iter().map(|stage| stage.release.clone()));
        let unstaged = Vec::from_iter(
            self.rendered.iter().map(|rendered| Some(rendered.id().clone())).filter(|id| !places.contains(id)),
        );
        let stand_in = |id: &ObjectId| Stage::of(Some(format!("helm {}", id.name)), Content::Documents(Vec::new()));
        let mut desired = Desired::of(unstaged.iter().flatten().map(stand_in).chain(stages).collect());
        places.splice(0..0, unstaged);
        for mut rendered in std::mem::take(&mut self.rendered) {
            rendered.amendments.extend(aside.iter().map(|(item, ..)| (item.id.clone(), None)));
            rendered.amendments.extend(self.unscaled.iter().map(|(id, manifest)| (id.clone(), Some(manifest.clone()))));
            let own = desired.stages.iter_mut().zip(&places).find(|(_, place)| place.as_ref() == Some(rendered.id()));
            if let Some((stage, _)) = own {
                stage.keep |= self.kept.contains(rendered.id());
                stage.objects = Objects::Rendered(Rc::new(rendered));
            }
        }
        desired
    }
}
