//! Chooses the hooks that run.

use std::collections::HashSet;

use super::{Change, read_all};
use crate::cluster::store::Store;
use crate::inventory::set::Set;
use crate::model::error::Fatal;
use crate::model::item::{Item, Role, Timing};
use crate::model::json::Json;
use crate::model::marks::Moment;
use crate::session::Session;

pub fn is_delete_hook(item: &Item) -> bool {
    runs_at(item, Moment::PreDelete) || runs_at(item, Moment::PostDelete)
}

pub fn runs_at(item: &Item, moment: Moment) -> bool {
    item.marks.hook.as_ref().is_some_and(|hook| hook.runs_at(moment))
}

/// Whether none of the input's other objects exists yet. Namespaces and CRDs are often made beforehand or left
/// behind, so they count only if there is nothing else to go by.
async fn is_install(store: &Store, items: &[Item], bystanders: &[Item]) -> Result<bool, Fatal> {
    let mut others: Vec<&Item> =
        items.iter().chain(bystanders).filter(|item| !item.is_hook() && !item.marks.ignored).collect();
    let is_namespace_or_crd = |item: &&Item| item.id.is_namespace_or_crd();
    if !others.iter().all(is_namespace_or_crd) {
        others.retain(|item| !is_namespace_or_crd(item));
    }
    // Not knowing is an error here: an install hook that runs again may overwrite passwords.
    Ok(read_all(store, others.iter().copied(), false).await?.iter().flatten().all(|live| live.is_terminating()))
}

/// Puts each hook of an apply in its timing, and returns those that do not run with it.
pub async fn select(
    session: &Session,
    store: &Store,
    items: &mut Vec<Item>,
    bystanders: &[Item],
) -> Result<Vec<Item>, Fatal> {
    let tells_apart = |item: &Item| {
        runs_at(item, Moment::PreInstall) != runs_at(item, Moment::PreUpgrade)
            || runs_at(item, Moment::PostInstall) != runs_at(item, Moment::PostUpgrade)
    };
    let (pre, post) = if session.settings.restores {
        (Moment::PreRollback, Moment::PostRollback)
    } else if items.iter().any(tells_apart) && is_install(store, items, bystanders).await? {
        (Moment::PreInstall, Moment::PostInstall)
    } else {
        (Moment::PreUpgrade, Moment::PostUpgrade)
    };
    let hooks: Vec<Item> = items.extract_if(.., |item| item.is_hook()).collect();
    let mut listed = HashSet::new();
    for (moment, timing) in [(post, Timing::PostHooks), (Moment::Sync, Timing::Main), (pre, Timing::PreHooks)] {
        for hook in hooks.iter().filter(|hook| runs_at(hook, moment)) {
            // One that runs twice gets one line, for its last run.
            let reported = listed.insert(hook.id.clone()) || hook.has_generated_name();
            items.push(Item { timing, reported, ..hook.clone() });
        }
    }
    Ok(hooks)
}

/// The hooks of one moment, as a change of their own.
pub fn at<'a>(session: &'a Session, hooks: &[Item], moment: Moment, set: Option<&'a Set>) -> Result<Change<'a>, Fatal> {
    let due = hooks.iter().filter(|hook| runs_at(hook, moment));
    Change::of(session, due.map(|hook| Item { role: Role::Apply, uid: None, ..hook.clone() }).collect(), true, set)
}
