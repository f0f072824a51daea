//! The plans of `wait-ready` and `wait-gone`.

use super::{Plan, Planned, Steps, Work};
use crate::cluster::store::{begin_reading, read_all};
use crate::inventory::lookup::live_members;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::removal::Readings;
use crate::rules::order;
use crate::session::Session;
use crate::source::helm::releases::Releases;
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
    if let Some(name) = &input.applyset {
        let set = Set::new(session.api.clone(), name);
        if set.read().await?.is_none() && role != Role::Remove {
            return Err(Fatal::failed(format!("there is no set named {name} in namespace {}", set.parent.namespace)));
        }
        let (mut members, absent) = live_members(session, &set, |_| true).await?;
        members.retain(|item| {
            input.selector.as_ref().is_none_or(|selector| selector.matches(item.body.at("metadata.labels")))
        });
        all.items = members.into_iter().chain(absent.into_iter().filter(|_| input.selector.is_none())).collect();
    }
    let mut resolver = Resolver::new(session, &input, role);
    for stage in std::mem::take(&mut input.stages).into_iter().filter(|stage| !(stage.keep && role == Role::Remove)) {
        let resolved = match stage.content {
            Content::Documents(documents) => resolver.resolve(documents).await?,
            Content::Helm(release) => {
                match (Releases { session, helm: input.helm.as_ref() }).objects(&release, &resolver).await? {
                    None if role != Role::Remove => {
                        return Err(Fatal::failed(format!("the Helm release {} is not installed", release.release)));
                    }
                    objects => objects.unwrap_or_default(),
                }
            }
        };
        all.items.extend(resolved.items);
        all.unserved.extend(resolved.unserved);
    }
    Ok(Resolved { items: lookup::distinct(all.items), ..all })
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
