//! The objects of a Helm stage: those that are installed, and those that would be.

use crate::model::error::{Exit, Fatal};
use crate::session::Session;
use crate::source::helm::{Helm, Release};
use crate::source::manifest::{self, Document};
use crate::source::resolve::{Resolved, Resolver};

#[derive(Clone, Copy)]
pub struct Releases<'a> {
    pub session: &'a Session,
    pub helm: Option<&'a Helm>,
}

pub fn parse(release: &Release, manifest: &[u8]) -> Result<Vec<Document>, Fatal> {
    let documents = manifest::parse(manifest, &format!("release {}", release.release));
    documents.map_err(|fatal| Fatal { exit: Exit::Failed, ..fatal })
}

impl Releases<'_> {
    pub fn namespace<'r>(&'r self, release: &'r Release) -> &'r str {
        release.namespace.as_deref().unwrap_or(&self.session.api.connection.namespace)
    }

    pub fn helm(&self) -> Result<&Helm, Fatal> {
        self.helm.ok_or_else(|| Fatal::input("helm is not installed"))
    }

    /// The objects of an installed release; `None` if there is no such release.
    pub async fn objects(&self, release: &Release, resolver: &Resolver<'_>) -> Result<Option<Resolved>, Fatal> {
        let namespace = self.namespace(release);
        let Some(manifest) = self.helm()?.manifest(release, namespace).await.map_err(Fatal::failed)? else {
            return Ok(None);
        };
        let mut resolver = resolver.for_release(namespace);
        resolver.expects_new_kinds = true;
        resolver.resolve(parse(release, &manifest)?).await.map(Some)
    }
}
