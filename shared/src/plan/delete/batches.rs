//! What `ordered-delete` is to delete, in the order in which it goes.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use crate::cluster::store::{observe, read_all};
use crate::helm::{Records, Release};
use crate::inventory::lookup::live_members;
use crate::inventory::set::Set;
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::CREATED_FOR;
use crate::model::object::ObjectId;
use crate::plan::Why;
use crate::plan::release::{Uninstall, foreign_to, is_still_its};
use crate::rules::deletion::{Facts, Intent, Scope, may_delete};
use crate::session::Session;
use crate::source::Input;
use crate::source::resolve::{Resolved, Resolver};
use crate::source::stages::Content;

/// One stage's worth of deletion.
#[derive(Default)]
pub(super) struct Batch {
    pub name: Option<String>,
    pub keep: bool,
    pub timeout: Option<Duration>,
    /// The release whose objects these are.
    pub release: Option<Uninstall>,
    /// What stays for a reason that the guards do not know. Each holds its live object.
    pub kept: Vec<(Item, Why)>,
    /// A release that the set only lets go of.
    pub leaving: Option<Rc<Release>>,
    /// What the release's records name, and is another's by now.
    pub spared: Vec<ObjectId>,
    pub resolved: Resolved,
}

impl Batch {
    pub(super) fn of(items: Vec<Item>) -> Self {
        Self { resolved: Resolved { items, ..Resolved::default() }, ..Self::default() }
    }
}

pub(super) async fn gather(session: &Session, input: &mut Input, set: Option<&Set>) -> Result<Vec<Batch>, Fatal> {
    if let Some(targets) = &input.targets {
        return Ok(vec![Batch::of(targets.resolve(session, input.selector.as_ref()).await?)]);
    }
    let mut resolver = Resolver::new(session, input, Role::Remove);
    let (mut batches, mut staged) = (Vec::new(), Vec::new());
    for stage in std::mem::take(&mut input.stages) {
        let batch = match stage.content {
            Content::Documents(documents) => Batch { resolved: resolver.resolve(documents).await?, ..Batch::default() },
            Content::Chart(chart) => {
                let id = chart.release_id(&session.api.connection.namespace);
                let runs_hooks = !chart.args.options().is_ok_and(|options| options.no_hooks);
                staged.push(id.clone());
                of_release(session, &id, &resolver, set, runs_hooks).await?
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
    for Batch { keep, resolved, .. } in &mut batches {
        let namespaces = resolved.items.extract_if(.., |item| item.id.is_namespace() && !item.is_hook());
        last.extend(namespaces.map(|item| Item { is_in_kept_stage: *keep, ..item }));
    }

    // What only the record knows may need the stages' operators, so it goes first.
    let mut recorded = Vec::new();
    for listed in set.releases.all().into_iter().rev().filter(|_| input.selector.is_none()) {
        if !staged.contains(&listed.id()) {
            recorded.push(Batch::of(members.extract_if(.., |item| listed.followers.contains(&item.id)).collect()));
            let mut batch = Batch {
                keep: listed.keep,
                ..of_release(session, &listed.id(), &resolver, Some(set), !listed.no_hooks).await?
            };
            let namespaces = batch.resolved.items.extract_if(.., |item| item.id.is_namespace() && !item.is_hook());
            last.extend(namespaces.map(|item| Item { is_in_kept_stage: listed.keep, ..item }));
            recorded.push(batch);
        }
    }
    if !batches.is_empty() {
        recorded.push(Batch::of(members.extract_if(.., |item| !item.id.is_crd()).collect()));
    }
    recorded.retain(|batch| batch.release.is_some() || batch.leaving.is_some() || !batch.resolved.items.is_empty());
    members.extend(last);
    Ok(recorded.into_iter().chain(batches).chain([Batch::of(members)]).collect())
}

async fn of_release(
    session: &Session,
    id: &ObjectId,
    resolver: &Resolver<'_>,
    set: Option<&Set>,
    runs_hooks: bool,
) -> Result<Batch, Fatal> {
    let listed = set.and_then(|set| set.releases.get(id));
    let records = Records::read_when_free(session, id).await?;
    let Some(uninstall) = Uninstall::read(session, resolver, &records, listed.as_ref(), runs_hooks).await? else {
        if let Some(set) = set {
            set.releases.forget(id);
        }
        return Ok(Batch::default());
    };
    if let Some(why) = set.zip(listed).and_then(|(set, listed)| foreign_to(set, &listed, &uninstall.release)) {
        session.events.note(format!("leaving the Helm release {} alone: {why}", id.name));
        return Ok(Batch { leaving: Some(uninstall.release), ..Batch::default() });
    }

    let mut batch = Batch::default();
    batch.resolved.unserved.clone_from(&uninstall.objects.unserved);
    let named = || uninstall.objects.items.iter().chain(&uninstall.leftovers);
    let scope = Scope { allow_data_loss: session.settings.deleting.allow_data_loss, ..Scope::default() };
    for (item, live) in named().zip(read_all(&observe(&session.api, named()), named(), false).await?) {
        // A leftover has no manifest. The user may have taken it out of the chart in order to keep it.
        let is_leftover = item.origin.is_none();
        match live {
            Some(live) if !is_still_its(item, &live) => {
                session
                    .events
                    .note(format!("leaving {} alone: it is no longer part of the Helm release {}", item.id, id.name));
                batch.spared.push(item.id.clone());
            }
            Some(live)
                if is_leftover
                    && let Err(objection) =
                        may_delete(Intent::Prune, &item.as_live(live.clone()), &scope, &Facts::default()) =>
            {
                batch.kept.push((item.as_live(live), objection.with_advice()));
            }
            None if is_leftover => {}
            live => batch.resolved.items.push(Item { uid: live.map(|live| live.uid().into()), ..item.clone() }),
        }
    }
    Ok(Batch { release: Some(uninstall), ..batch })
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
