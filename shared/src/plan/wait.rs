//! The plans of `wait-ready` and `wait-gone`.

use std::rc::Rc;

use futures::future::try_join_all;

use super::release::is_passing;
use super::{ObjectId, Plan, Planned, Steps, Work};
use crate::cluster::Request;
use crate::cluster::store::{begin_reading, observe, read_all};
use crate::helm::{Records, Status};
use crate::inventory::lookup::live_members;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::removal::Readings;
use crate::rules::fields::helm;
use crate::rules::order;
use crate::session::Session;
use crate::source::chart::Installed;
use crate::source::manifest::Reported;
use crate::source::resolve::{Resolved, Resolver};
use crate::source::stages::Content;
use crate::source::{Input, lookup};
use crate::write::Terms;

/// Everything that the input names, whatever its form. `role` is `Remove` for what is to be gone.
pub async fn gather(session: &Session, mut input: Input, role: Role) -> Result<Resolved, Fatal> {
    let failed = input.lines.iter().filter(|line| line.reported == Reported::Failed);
    let failed = String::from_iter(failed.map(|line| format!("\n{}/{}", line.type_name, line.name)));
    if !failed.is_empty() {
        return Err(Fatal::failed(format!("the command before the pipe failed for:{failed}")));
    }
    let wanted = if role == Role::Remove { Reported::Deleted } else { Reported::Present };
    let mut all = lookup::from_lines(session, &input.lines, input.namespace.as_deref(), wanted).await?;
    if let Some(targets) = &input.targets {
        all.items = targets.resolve(session, input.selector.as_ref()).await?;
    }
    let mut releases = Vec::new();
    if let Some(name) = &input.applyset {
        let set = Set::new(session.api.clone(), name);
        if set.read().await?.is_none() && role != Role::Remove {
            return Err(Fatal::failed(format!("there is no set named {name} in namespace {}", set.parent.namespace)));
        }
        releases = set.releases.all();
        let (mut members, absent) = live_members(session, &set, |_| true).await?;
        members.retain(|item| {
            input.selector.as_ref().is_none_or(|selector| selector.matches(item.body.at("metadata.labels")))
        });
        all.items = members.into_iter().chain(absent.into_iter().filter(|_| input.selector.is_none())).collect();
    }
    let mut resolver = Resolver::new(session, &input, role);
    let is_wanted = |keep: bool| !(keep && role == Role::Remove);
    for listed in releases.iter().filter(|listed| is_wanted(listed.keep) && listed.leftovers.is_empty()) {
        let resolved = of_release(session, &resolver, &listed.id(), role).await?;
        let is_selected = |item: &Item| {
            input.selector.as_ref().is_none_or(|selector| selector.matches(item.body.at("metadata.labels")))
        };
        all.items.extend(resolved.items.into_iter().filter(is_selected));
    }
    for stage in
        std::mem::take(&mut input.stages).into_iter().filter(|stage| stage.is_selected && is_wanted(stage.keep))
    {
        let resolved = match stage.content {
            Content::Documents(documents) => resolver.resolve(documents).await?,
            Content::Chart(chart) => {
                of_release(session, &resolver, &chart.release_id(&session.api.connection.namespace), role).await?
            }
        };
        all.items.extend(resolved.items);
        all.unserved.extend(resolved.unserved);
    }
    Ok(Resolved { items: lookup::distinct(all.items), ..all })
}

async fn of_release(session: &Session, resolver: &Resolver<'_>, id: &ObjectId, role: Role) -> Result<Resolved, Fatal> {
    let records = Records::read(&session.api, id).await?;
    let installed = Installed::read(session, &records).await?;
    if role == Role::Remove {
        let Some(installed) = installed else {
            return Ok(Resolved { items: traces(session, id).await?, ..Resolved::default() });
        };
        let mut resolved = installed.all_objects(resolver).await?;
        // An uninstall leaves these.
        resolved.items.retain(|item| !item.marks.keep.from_delete);
        return Ok(resolved);
    }
    let (Some(installed), Some(newest)) = (installed.filter(|_| records.exists()), records.newest()) else {
        return Err(Fatal::failed(format!(
            "the Helm release {} is not installed in namespace {}",
            id.name, id.namespace
        )));
    };
    let mut resolved = installed.objects(resolver).await?;
    if newest.status() != Status::Deployed {
        session.events.warn(format!(
            "revision {} of the Helm release {} is {}",
            newest.number(),
            id.name,
            newest.status().word()
        ));
        return Ok(resolved);
    }
    let passing = Vec::from_iter(resolved.items.iter().filter(|item| is_passing(item)).cloned());
    for (item, live) in passing.iter().zip(read_all(&observe(&session.api, &passing), &passing, false).await?) {
        resolved.items.retain(|other| other.id != item.id || live.is_some());
    }
    Ok(resolved)
}

/// What is still on its way out of a release whose records are gone. Most charts put its name on their Pods.
async fn traces(session: &Session, release: &ObjectId) -> Result<Vec<Item>, Fatal> {
    let kinds = session.api.catalog().await?.stored_kinds();
    let lists = kinds.iter().map(async |kind| {
        let is_pod = kind.group.is_empty() && kind.kind == "Pod";
        let label = if is_pod {
            format!("app.kubernetes.io/instance={}", release.name)
        } else {
            "app.kubernetes.io/managed-by=Helm".into()
        };
        let request = Request::list(kind, &release.namespace).query("labelSelector", label).metadata_list();
        let objects = match session.api.list(kind, &request).await {
            Err(error) if error.is_forbidden() || error.code == 404 => Vec::new(),
            objects => objects?,
        };
        let going = objects.into_iter().filter(|live| live.is_terminating() && (is_pod || helm::is_of(live, release)));
        Ok::<_, Fatal>(Vec::from_iter(going.map(|live| Item::of_live(kind.clone(), Rc::new(live)))))
    });
    Ok(try_join_all(lists).await?.concat())
}

/// The steps that wait until `items` are ready.
pub async fn readiness(items: Vec<Item>, readings: &Readings) -> Result<Steps, Fatal> {
    let mut items = Vec::from_iter(items.into_iter().map(|item| Item { role: Role::Observe, uid: None, ..item }));
    begin_reading(&readings.store, &items);
    // To tell which workloads stand behind which Services, targets need their live objects in place of manifests.
    if items.iter().any(|item| item.id.group_kind() == ("", "Service")) {
        let is_bare = |item: &Item| item.origin.is_none() && !item.resource.is_custom();
        let lives = read_all(&readings.store, items.iter().filter(|item| is_bare(item)), true).await?;
        for (item, live) in items.iter_mut().filter(|item| is_bare(item)).zip(lives) {
            item.body = live.unwrap_or_default();
        }
    }
    let order = order::plan(&items, &order::Options { wait: true, ..order::Options::default() })?;
    Ok(Steps::in_order(items, order, Terms::default()))
}

pub async fn until_ready(session: &Session, items: Vec<Item>) -> Result<Planned, Fatal> {
    let readings = Readings::new(&session.api);
    let mut plan = Plan::default();
    plan.push_steps(None, readiness(items, &readings).await?);
    plan.push(None, Work::Stability);
    if !session.settings.timeout.is_zero() {
        plan.push(None, Work::Verify);
    }
    Ok(Planned { plan, readings })
}

pub fn until_gone(session: &Session, Resolved { items, unserved, .. }: Resolved) -> Planned {
    let order = order::plan_absence(&items);
    let mut plan = Plan::default();
    plan.push_steps(None, Steps { unserved, ..Steps::in_order(items, order, Terms::default()) });
    Planned { plan, readings: Readings::new(&session.api) }
}
