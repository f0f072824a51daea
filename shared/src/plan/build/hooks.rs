//! Chooses the hooks that run.

use std::collections::HashSet;

use crate::model::error::Fatal;
use crate::model::item::{Item, Timing};
use crate::model::lifecycle::Lifecycle;
use crate::model::marks::Moment;
use crate::plan::facts::Facts;

/// Whether a hook of these runs only with an install, or only with an upgrade.
pub fn tell_installs_apart(items: &[Item]) -> bool {
    items.iter().any(|item| {
        item.runs_at(Moment::PreInstall) != item.runs_at(Moment::PreUpgrade)
            || item.runs_at(Moment::PostInstall) != item.runs_at(Moment::PostUpgrade)
    })
}

/// Whether a stage is yet to be installed. Namespaces and CRDs are often made beforehand or left behind, so they count
/// only if there is nothing else to go by.
fn is_install(items: &[Item], bystanders: &[Item], facts: &Facts) -> Result<bool, Fatal> {
    let mut others =
        Vec::from_iter(items.iter().chain(bystanders).filter(|item| !item.is_hook() && !item.marks.ignored));
    if !others.iter().all(|item| item.id.is_namespace_or_crd()) {
        others.retain(|item| !item.id.is_namespace_or_crd());
    }
    if others.iter().any(|item| facts.shows_upgrade(&item.id)) {
        return Ok(false);
    }
    // Not knowing is an error here: an install hook that runs again may overwrite passwords.
    match others.iter().find_map(|item| Some((item, facts.doubt(&item.id)?))) {
        Some((item, why)) => {
            Err(Fatal::failed(format!("cannot tell an install from an upgrade: {}: {}", item.id, why.message)))
        }
        None => Ok(true),
    }
}

/// When the hooks of a stage of manifests run: before its other objects, and after.
pub fn moments(items: &[Item], bystanders: &[Item], lifecycle: Lifecycle, facts: &Facts) -> Result<[Moment; 2], Fatal> {
    Ok(if lifecycle.restores() {
        [Moment::PreRollback, Moment::PostRollback]
    } else if tell_installs_apart(items) && is_install(items, bystanders, facts)? {
        [Moment::PreInstall, Moment::PostInstall]
    } else {
        [Moment::PreUpgrade, Moment::PostUpgrade]
    })
}

/// Gives each hook that runs with `items` its timing, takes out the others, and returns them all. Without `post`, the
/// hooks for afterwards are left to a later phase.
pub fn select(items: &mut Vec<Item>, pre: Moment, post: Option<Moment>) -> Vec<Item> {
    let hooks = Vec::from_iter(items.extract_if(.., |item| item.is_hook()));
    let mut listed = HashSet::new();
    for (moment, timing) in
        [(post, Timing::PostHooks), (Some(Moment::Sync), Timing::Main), (Some(pre), Timing::PreHooks)]
    {
        for hook in hooks.iter().filter(|hook| moment.is_some_and(|moment| hook.runs_at(moment))) {
            // One that runs twice gets one line, for its last run.
            let reported = listed.insert(hook.id.clone()) || hook.has_generated_name();
            items.push(Item { timing, reported, ..hook.clone() });
        }
    }
    hooks
}

/// What a lasting hook holds is put back like any other object, and first, as Pods may read it.
pub fn restore(items: &mut Vec<Item>, hooks: &[Item]) {
    let running = Vec::from_iter(items.iter().filter(|item| item.is_hook()).map(|item| item.id.clone()));
    let lasting = hooks.iter().filter(|hook| hook.is_lasting_hook() && !running.contains(&hook.id));
    items.extend(lasting.map(|hook| Item { timing: Timing::PreHooks, ..hook.as_restored() }));
}
