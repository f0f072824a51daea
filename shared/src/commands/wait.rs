//! `wait-ready` and `wait-gone`.

use super::no_objects;
use crate::change::helm::Releases;
use crate::change::hooks::is_delete_hook;
use crate::change::resolve::{Resolved, Resolver};
use crate::change::{Change, membership, observe, read_all, targets};
use crate::execute::{Ledger, Standard, launch, report, verify};
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::event::Outcome;
use crate::model::item::{Item, Role};
use crate::rules::order;
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Reported;
use crate::source::stages::Content;

/// Everything that the input names, whatever its form. `role` is `Remove` for what is to be gone.
async fn gather(session: &Session, mut input: Input, role: Role) -> Result<Resolved, Fatal> {
    let failures: Vec<String> = input
        .lines
        .iter()
        .filter(|line| line.reported == Reported::Failed)
        .map(|line| format!("\n{}/{}", line.type_name, line.name))
        .collect();
    if !failures.is_empty() {
        return Err(Fatal::failed(format!("the command before the pipe failed for:{}", failures.concat())));
    }
    let wanted = if role == Role::Remove { Reported::Deleted } else { Reported::Present };
    let mut all = targets::from_lines(session, &input.lines, input.namespace.as_deref(), wanted).await?;
    if let Some(targets) = &input.targets {
        all.items = targets.resolve(session, input.selector.as_ref()).await?;
    }
    if let Some(name) = &input.applyset {
        let set = Set::new(session.api.clone(), name);
        if set.read().await?.is_none() && role != Role::Remove {
            return Err(Fatal::failed(format!("there is no set named {name} in namespace {}", set.parent.namespace)));
        }
        let (mut members, absent) = membership::live_members(session, &set, |_| true).await?;
        members.retain(|item| input.selector.as_ref().is_none_or(|it| it.matches(&item.body["metadata"]["labels"])));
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
    Ok(Resolved { items: targets::distinct(all.items), ..all })
}

pub(super) async fn until_ready(session: &Session, input: Input) -> Result<(), Fatal> {
    // A pipe that names only deletions or dry runs has done what it meant to.
    let may_be_empty = input.allow_empty || !input.lines.is_empty();
    let mut items = session.attempt(gather(session, input, Role::Observe)).await?.items;
    if items.is_empty() && !may_be_empty {
        return Err(no_objects("to wait for"));
    }
    // A hook may have run long ago, or not be due at all.
    items.retain(|item| !item.is_hook());
    let ledger = for_readiness(session, items).await?;
    if session.is_going_well() && !session.settings.timeout.is_zero() {
        session.attempt(verify(session, &[ledger], Standard::Exit)).await?;
    }
    Ok(())
}

pub(super) async fn for_readiness(session: &Session, items: Vec<Item>) -> Result<Ledger, Fatal> {
    let mut items: Vec<Item> = items.into_iter().map(|item| Item { role: Role::Observe, uid: None, ..item }).collect();
    let store = observe(session, &items);
    // To tell which workloads stand behind which Services, targets need their live objects as manifests.
    if items.iter().any(|item| item.id.group_kind() == ("", "Service")) {
        let is_bare = |item: &Item| item.origin.is_none() && !item.resource.is_custom();
        let lives = session
            .attempt(async { Ok(read_all(&store, items.iter().filter(|item| is_bare(item)), true).await?) })
            .await?;
        for (item, live) in items.iter_mut().filter(|item| is_bare(item)).zip(lives) {
            item.body = live.unwrap_or_default();
        }
    }
    let plan = order::plan(&items, &order::Options { wait: true, ..order::Options::default() })?;
    launch(&Change::new(session, store, items, plan, None)).await
}

pub(super) async fn until_gone(session: &Session, input: Input) -> Result<(), Fatal> {
    let mut resolved = session.attempt(gather(session, input, Role::Remove)).await?;

    resolved.items.retain(|item| !is_delete_hook(item));
    if resolved.items.is_empty() && resolved.unserved.is_empty() {
        session.events.note("nothing to wait for");
    }
    for (id, api_version) in &resolved.unserved {
        report(session, id, api_version, None, Outcome::Gone, None);
    }
    launch(&Change::of_absence(session, resolved.items)).await.map(drop)
}
