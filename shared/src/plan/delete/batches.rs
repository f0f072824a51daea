//! What `ordered-delete` is to delete, in the order in which it goes.

use std::collections::HashSet;
use std::time::Duration;

use crate::cluster::store::{observe, read_all};
use crate::inventory::helm::Revision;
use crate::inventory::lookup::live_members;
use crate::inventory::set::{ListedRelease, Set};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::CREATED_FOR;
use crate::model::object::ObjectId;
use crate::removal::Survey;
use crate::session::Session;
use crate::source::Input;
use crate::source::helm::Release;
use crate::source::helm::releases::Releases;
use crate::source::resolve::{Resolved, Resolver};
use crate::source::stages::Content;

/// One stage's worth of deletion.
#[derive(Default)]
pub(super) struct Batch {
    pub name: Option<String>,
    pub keep: bool,
    pub timeout: Option<Duration>,
    /// An installed release, which helm removes.
    pub release: Option<Release>,
    pub resolved: Resolved,
}

impl Batch {
    pub(super) fn of(items: Vec<Item>) -> Self {
        Self { resolved: Resolved { items, ..Resolved::default() }, ..Self::default() }
    }

    /// A kept object that `helm uninstall` would delete: helm knows only its own mark, and only in the manifest.
    pub fn helm_would_lose(&self, survey: &Survey) -> Option<ObjectId> {
        self.release.as_ref()?;
        let is_kept = |item: &&Item| survey.kept.iter().any(|(kept, _)| kept.id == item.id);
        let is_spared = |item: &&Item| item.body.annotation("helm.sh/resource-policy") == Some("keep");
        self.resolved.items.iter().filter(is_kept).find(|item| !is_spared(item)).map(|item| item.id.clone())
    }

    pub fn to_uninstall(&self, survey: &Survey) -> Option<&Release> {
        self.release.as_ref().filter(|_| !self.keep && self.helm_would_lose(survey).is_none())
    }
}

pub(super) async fn gather(releases: Releases<'_>, input: &mut Input, set: Option<&Set>) -> Result<Vec<Batch>, Fatal> {
    let session = releases.session;
    if let Some(targets) = &input.targets {
        return Ok(vec![Batch::of(targets.resolve(session, input.selector.as_ref()).await?)]);
    }
    let mut resolver = Resolver::new(session, input, Role::Remove);
    let (mut batches, mut staged) = (Vec::new(), Vec::new());
    for stage in std::mem::take(&mut input.stages) {
        let batch = match stage.content {
            Content::Documents(documents) => Batch { resolved: resolver.resolve(documents).await?, ..Batch::default() },
            Content::Helm(release) => {
                staged.push((releases.namespace(&release).to_owned(), release.release.clone()));
                of_release(releases, release, &resolver, set).await?
            }
        };
        batches.insert(0, Batch { name: stage.name, keep: stage.keep, timeout: stage.timeout, ..batch });
    }
    let Some(set) = set else { return Ok(batches) };

    let in_stages: HashSet<_> =
        batches.iter().flat_map(|batch| &batch.resolved.items).map(|item| item.id.clone()).collect();
    let mut members = members(session, set, input).await?;
    members.retain(|item| !in_stages.contains(&item.id));
    // Any stage's objects may live in a Namespace, and the set's record does.
    let mut last: Vec<_> = members.extract_if(.., |item| item.id.is_namespace()).collect();
    for Batch { keep, resolved, .. } in batches.iter_mut().filter(|batch| batch.release.is_none()) {
        let namespaces = resolved.items.extract_if(.., |item| item.id.is_namespace() && !item.is_hook());
        last.extend(namespaces.map(|item| Item { is_in_kept_stage: *keep, ..item }));
    }

    // What only the record knows may need the stages' operators, so it goes first.
    let mut recorded = Vec::new();
    for listed in set.releases.all().into_iter().rev().filter(|_| input.selector.is_none()) {
        if !staged.contains(&(listed.namespace.clone(), listed.name.clone())) {
            recorded.push(Batch::of(members.extract_if(.., |item| listed.followers.contains(&item.id)).collect()));
            recorded.push(of_listed(releases, &listed, &resolver, set).await?);
        }
    }
    if !batches.is_empty() {
        recorded.push(Batch::of(members.extract_if(.., |item| !item.id.is_crd()).collect()));
    }
    recorded.retain(|batch| batch.release.is_some() || !batch.resolved.items.is_empty());
    members.extend(last);
    Ok(recorded.into_iter().chain(batches).chain([Batch::of(members)]).collect())
}

async fn of_release(
    releases: Releases<'_>,
    release: Release,
    resolver: &Resolver<'_>,
    set: Option<&Set>,
) -> Result<Batch, Fatal> {
    let Some(resolved) = releases.objects(&release, resolver).await? else {
        if let Some(set) = set {
            set.releases.forget(releases.namespace(&release), &release.release);
        }
        return Ok(Batch::default());
    };
    Ok(Batch { release: Some(release), resolved, ..Batch::default() })
}

async fn of_listed(
    releases: Releases<'_>,
    ListedRelease { namespace, name, first_deployed, keep, .. }: &ListedRelease,
    resolver: &Resolver<'_>,
    set: &Set,
) -> Result<Batch, Fatal> {
    let session = releases.session;
    let installed =
        Revision::newest(&session.api, namespace, name).await.and_then(|revision| revision.first_deployed());
    if first_deployed.is_some() && installed.is_some() && installed != *first_deployed {
        session
            .events
            .note(format!("leaving the Helm release {name} alone: it is no longer the one that the set installed"));
        set.releases.forget(namespace, name);
        return Ok(Batch::default());
    }
    Ok(Batch { keep: *keep, ..of_release(releases, Release::installed(namespace, name), resolver, Some(set)).await? })
}

/// A set's members, and the namespaces that were created for it.
async fn members(session: &Session, set: &Set, input: &Input) -> Result<Vec<Item>, Fatal> {
    let (mut items, absent) = live_members(session, set, |_| true).await?;
    if let Some(selector) = &input.selector {
        items.retain(|item| selector.matches(item.body.at("metadata.labels")));
        return Ok(items);
    }
    let mut names = set.members.created_namespaces();
    names.insert(set.parent.namespace.clone());
    let namespaces: Vec<Item> =
        names.iter().map(|name| Item::named(built_in("Namespace"), ObjectId::of_namespace(name))).collect();
    for live in read_all(&observe(&session.api, &namespaces), &namespaces, true).await?.into_iter().flatten() {
        if live.annotation(CREATED_FOR) == Some(&set.id)
            && !items.iter().any(|item| item.uid.as_deref() == Some(live.uid()))
        {
            items.push(Item::of_live(built_in("Namespace"), live));
        }
    }
    Ok(items.into_iter().chain(absent).collect())
}
