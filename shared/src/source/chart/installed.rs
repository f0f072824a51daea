//! The objects of a release that is installed, whoever installed it. This needs neither the chart nor helm.

use std::collections::HashSet;
use std::rc::Rc;

use super::Manifests;
use crate::helm::{Records, Release};
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::session::Session;
use crate::source::manifest::{Document, parse};
use crate::source::resolve::{Resolved, Resolver, rough_id};

/// A release, which need not exist, and the manifests of its [present](Release::present) revisions.
pub(super) struct Present {
    pub release: Rc<Release>,
    pub manifests: Vec<Rc<Manifests>>,
}

impl Present {
    pub async fn read(session: &Session, records: &Records) -> Result<Self, Fatal> {
        let release = Release::read(&session.api, records).await?;
        let mut manifests = Vec::new();
        for revision in &release.present {
            manifests.push(Rc::new(Manifests::of_record(session, &records.id, revision).await?));
        }
        Ok(Self { release: Rc::new(release), manifests })
    }
}

pub struct Installed {
    pub release: Rc<Release>,
    /// There is at least one.
    manifests: Vec<Rc<Manifests>>,
}

impl Installed {
    /// `None` if Helm has no record of the release.
    pub async fn read(session: &Session, records: &Records) -> Result<Option<Self>, Fatal> {
        let Present { release, manifests } = Present::read(session, records).await?;
        Ok((!manifests.is_empty()).then_some(Self { release, manifests }))
    }

    fn newest(&self) -> &Manifests {
        &self.manifests[self.manifests.len() - 1]
    }

    async fn resolve(&self, resolver: &Resolver<'_>, documents: Vec<Document>) -> Result<Resolved, Fatal> {
        resolver.for_release(self.release.id()).resolve(documents).await
    }

    /// Those of its newest revision.
    pub async fn objects(&self, resolver: &Resolver<'_>) -> Result<Resolved, Fatal> {
        self.resolve(resolver, self.newest().objects.clone()).await
    }

    /// Also those of the earlier revisions that a failure has left.
    pub async fn all_objects(&self, resolver: &Resolver<'_>) -> Result<Resolved, Fatal> {
        let mut seen = HashSet::new();
        let all = self.manifests.iter().rev().flat_map(|manifests| &manifests.objects);
        let distinct = all.filter(|document| seen.insert(rough_id(document, &self.release.id().namespace)));
        self.resolve(resolver, distinct.cloned().collect()).await
    }

    pub async fn hooks(&self, resolver: &Resolver<'_>) -> Result<Vec<Item>, Fatal> {
        let hooks = self.newest().hooks.iter().map(|(hook, _)| hook.clone()).collect();
        resolver.for_release(self.release.id()).recognise(hooks).await
    }

    /// What the chart's `crds/` have brought, as far as the record says.
    pub async fn crds(&self, resolver: &Resolver<'_>) -> Result<Vec<Item>, Fatal> {
        let files = self.release.present.last().into_iter().flat_map(|revision| revision.crd_files());
        resolver
            .for_release(self.release.id())
            .recognise(files.flat_map(|file| parse(&file, "crds/")).flatten().collect())
            .await
    }
}
