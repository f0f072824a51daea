//! The way back for a Helm release: a new revision with the content of the last one that worked.

use std::collections::HashSet;
use std::rc::Rc;

use crate::helm::{NewRevision, Records};
use crate::inventory::set::ListedRelease;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::object::ObjectId;
use crate::plan::release::{Revising, with_kinds};
use crate::plan::{ReleaseChange, ReleaseRecord};
use crate::session::Session;
use crate::source::chart::Rendered;
use crate::source::lookup::distinct;
use crate::source::resolve::Resolver;

pub(super) struct Return {
    pub rendered: Rc<Rendered>,
    pub revising: Revising,
    /// As in Helm, they are those of the revision to go back to.
    pub hooks: Vec<Item>,
    /// Its objects, if what was live before the run had failed too, and is nothing to go back to.
    pub objects: Option<Vec<Item>>,
    /// What the revisions since have and it has not.
    pub formers: Vec<Item>,
    /// What the set knew of it, if the run has uninstalled it.
    pub unlisted: Option<ListedRelease>,
}

impl Return {
    /// `None` if no revision has ever worked.
    pub async fn read(
        session: &Session,
        resolver: &Resolver<'_>,
        (record, change): (&ReleaseRecord, &ReleaseChange),
        set_id: Option<&str>,
    ) -> Result<Option<Self>, Fatal> {
        let Some(earlier) = change.earlier.clone() else { return Ok(None) };
        let id = record.bookmark.release_id();
        let records = Records::read(&session.api, &id).await?;
        let rendered = Rendered::from_record(session, &records, earlier, change.options.clone()).await?;
        let mut resolver = resolver.for_release(&id);
        let hooks = rendered.manifests.hooks.iter().filter(|_| !change.options.no_hooks).map(|(hook, _)| hook.clone());
        let hooks = resolver.recognise(hooks.collect()).await?;

        let own = resolver.recognise(rendered.manifests.documents().cloned().collect()).await?;
        let own: HashSet<ObjectId> = own.into_iter().map(|item| item.id).collect();
        let since = rendered.earlier.iter().flat_map(|manifests| manifests.objects.clone());
        let mut formers = resolver.recognise(since.collect()).await?;
        formers.extend(with_kinds(&resolver, &id, records.leftovers()).await?);
        formers = distinct(
            formers.into_iter().filter(|item| !own.contains(&item.id) && !item.has_generated_name()).collect(),
        );

        let objects = if change.was_sound { None } else { Some(resolver.resolve(rendered.objects()).await?.items) };
        let leftovers = formers.iter().map(|item| item.id.clone()).collect();
        let record = NewRevision { is_undo: true, ..rendered.to_record(leftovers, set_id.map(String::from)) };
        let revising = Revising { record, is_news: true, wait: true };
        Ok(Some(Self {
            rendered: Rc::new(rendered),
            revising,
            hooks,
            objects,
            formers,
            unlisted: change.unlisted.clone(),
        }))
    }
}
