//! What `ordered-delete` is to delete, in the order in which it goes.

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::try_join_all;

use crate::cluster::store::{observe, read_all};
use crate::helm::{Records, Release};
use crate::inventory::lookup::live_members;
use crate::inventory::set::{ListedRelease, Set};
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::CREATED_FOR;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::plan::prune::Part;
use crate::plan::release::{Uninstall, foreign_to, is_still_its};
use crate::plan::{Why, graph};
use crate::rules::deletion::{Facts, Intent, Scope, may_delete};
use crate::rules::order::stages::Contents;
use crate::session::Session;
use crate::source::Input;
use crate::source::chart::Installed;
use crate::source::desired::Label;
use crate::source::resolve::{Resolved, Resolver};
use crate::source::stages::{Content, Stage};

/// One stage's worth of deletion.
#[derive(Default)]
pub(super) struct Batch {
    /// Present for a named stage. It comes after the stages that need it.
    pub label: Option<Label>,
    pub keep: bool,
    /// The release whose objects these are.
    pub release: Option<Uninstall>,
    /// What stays for a reason that the guards do not know. Each holds its live object.
    pub kept: Vec<(Item, Why)>,
    /// A release that the set only lets go of.
    pub leaving: Option<Rc<Release>>,
    /// What must survive it, and gets no result: a stage that is left out, or what is no longer its release's.
    pub spared: Vec<ObjectId>,
    pub resolved: Resolved,
}

impl Batch {
    pub(super) fn of(items: Vec<Item>) -> Self {
        Self { resolved: Resolved { items, ..Resolved::default() }, ..Self::default() }
    }

    fn contents(&self) -> Contents {
        let remains = self.release.iter().flat_map(|release| &release.remains);
        let uses = self.release.iter().map(|release| ObjectId::of_namespace(&release.id().namespace)).collect();
        Contents { items: self.resolved.items.iter().chain(remains).cloned().collect(), uses }
    }
}

/// What exists of the stages that `--stage` leaves out.
async fn of_others(session: &Session, resolver: &Resolver<'_>, others: Vec<Stage>) -> Result<Vec<ObjectId>, Fatal> {
    let (mut items, mut releases) = (Vec::new(), Vec::new());
    for stage in others {
        match stage.content {
            Content::Documents(documents) => items.extend(resolver.recognise(documents).await?),
            Content::Chart(chart) => {
                let id = chart.release_id(&session.api.connection.namespace);
                if let Some(installed) = Installed::read(session, &Records::read(&session.api, &id).await?).await? {
                    items.extend(installed.all_objects(resolver).await?.items);
                    releases.push(id);
                }
            }
        }
    }
    items.retain(|item| !item.has_generated_name());
    let lives = read_all(&observe(&session.api, &items), &items, false).await?;
    Ok(items.into_iter().zip(lives).filter_map(|(item, live)| live.map(|_| item.id)).chain(releases).collect())
}

pub(super) async fn gather(session: &Session, input: &mut Input, set: Option<&Set>) -> Result<Vec<Batch>, Fatal> {
    if let Some(targets) = &input.targets {
        return Ok(vec![Batch::of(targets.resolve(session, input.selector.as_ref()).await?)]);
    }
    let mut resolver = Resolver::new(session, input, Role::Remove);
    let part = Part { selector: None, stages: input.chosen_stages(&input.stages) };
    let has_other_charts = input.stages.iter().any(|stage| !stage.is_selected && stage.is_chart());
    let labels = Label::of_all(&input.stages);
    let (stages, others): (Vec<_>, Vec<_>) =
        labels.into_iter().zip(std::mem::take(&mut input.stages)).partition(|(_, stage)| stage.is_selected);
    let spared = of_others(session, &resolver, others.into_iter().map(|(_, stage)| stage).collect()).await?;
    let (mut reads, mut staged) = (Vec::new(), Vec::new());
    for (label, stage) in stages {
        // A stage's CRDs tell the later ones of their kinds.
        let resolved = resolver.resolve(stage.documents().to_vec()).await?;
        let chart = if let Content::Chart(chart) = stage.content { Some(chart) } else { None };
        let id = chart.as_ref().map(|chart| chart.release_id(&session.api.connection.namespace));
        staged.extend(id.clone());
        let (resolver, runs_hooks) =
            (resolver.clone(), !chart.is_some_and(|chart| chart.args.options().is_ok_and(|options| options.no_hooks)));
        reads.push(async move {
            let batch = match id {
                Some(id) => {
                    Box::pin(of_release(session, &id, &resolver, set, Manner { runs_hooks, has_other_charts })).await?
                }
                None => Batch { resolved, ..Batch::default() },
            };
            Ok::<_, Fatal>((label, Batch { keep: stage.keep, ..batch }))
        });
    }
    let mut labelled = graph::link(try_join_all(reads).await?, |(label, _)| label, |(_, batch)| batch.contents());
    graph::reverse(labelled.iter_mut().map(|(label, _)| label).collect());
    let mut batches = Vec::new();
    for (label, mut batch) in labelled.into_iter().rev() {
        batch.resolved.items.retain(|item| !spared.contains(&item.id));
        batch.spared.extend(spared.iter().cloned());
        batches.push(Batch { label: label.name.is_some().then_some(label), ..batch });
    }
    let Some(set) = set else { return Ok(batches) };

    let in_stages: HashSet<_> =
        batches.iter().flat_map(|batch| &batch.resolved.items).map(|item| item.id.clone()).collect();
    let mut members = members(session, set, input).await?;
    members.retain(|item| !in_stages.contains(&item.id));
    let is_meant =
        |item: &Item| !spared.contains(&item.id) && part.may_have(&set.members.get(&item.id).unwrap_or_default());
    let mut others = Vec::from_iter(members.extract_if(.., |item| !is_meant(item)).map(|item| item.id));
    others
        .extend(set.releases.all().iter().map(ListedRelease::id).filter(|id| !part.is_whole() && !staged.contains(id)));
    // Any stage's objects may live in a Namespace, and the set's record does.
    let mut last: Vec<_> = members.extract_if(.., |item| item.id.is_namespace()).collect();
    for Batch { keep, resolved, .. } in &mut batches {
        let namespaces = resolved.items.extract_if(.., |item| item.id.is_namespace() && !item.is_hook());
        last.extend(namespaces.map(|item| Item { is_in_kept_stage: *keep, ..item }));
    }

    // What only the record knows may need the stages' operators, so it goes first.
    let mut recorded = Vec::new();
    for listed in set.releases.all().into_iter().rev().filter(|_| input.selector.is_none() && part.is_whole()) {
        if !staged.contains(&listed.id()) {
            recorded.push(Batch::of(members.extract_if(.., |item| listed.followers.contains(&item.id)).collect()));
            let mut batch = Batch {
                keep: listed.keep,
                ..of_release(
                    session,
                    &listed.id(),
                    &resolver,
                    Some(set),
                    Manner { runs_hooks: !listed.no_hooks, has_other_charts },
                )
                .await?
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
    Ok(recorded.into_iter().chain(batches).chain([Batch { spared: others, ..Batch::of(members) }]).collect())
}

/// How a release is uninstalled.
struct Manner {
    runs_hooks: bool,
    /// A chart that is not deleted, and is not rendered either, may have taken over what this one has dropped.
    has_other_charts: bool,
}

async fn of_release(
    session: &Session,
    id: &ObjectId,
    resolver: &Resolver<'_>,
    set: Option<&Set>,
    Manner { runs_hooks, has_other_charts }: Manner,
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
            Some(live) if is_leftover && has_other_charts => {
                let why =
                    Why::new(Reason::InUse, "its chart has dropped it, and it may have moved to a stage that stays");
                batch.kept.push((item.as_live(live), why));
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
