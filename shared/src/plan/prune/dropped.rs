//! Sorts the releases that a set has and its input no longer does into those that go and those that stay.

use std::rc::Rc;

use futures::future::try_join_all;

use crate::helm::{Records, Release};
use crate::inventory::set::{ListedRelease, Set};
use crate::model::error::Fatal;
use crate::model::item::Role;
use crate::model::lifecycle::Lifecycle;
use crate::plan::release::{Uninstall, foreign_to};
use crate::session::Session;
use crate::source::Input;
use crate::source::resolve::Resolver;

#[derive(Default)]
pub(super) struct Staying {
    pub notes: Vec<String>,
    /// Those that the set lets go of.
    pub leaving: Vec<Rc<Release>>,
}

/// Those that go are in the reverse order of their stages.
pub(super) async fn sort_out(
    session: &Session,
    set: &Set,
    listed: Vec<ListedRelease>,
    lifecycle: Lifecycle,
) -> Result<(Vec<Uninstall>, Staying), Fatal> {
    let resolver = Resolver::new(session, &Input::default(), Role::Remove);
    let reads = listed.iter().map(async |listed| {
        let records = Records::read_when_free(session, &listed.id()).await?;
        Uninstall::read(session, &resolver, &records, Some(listed), !listed.no_hooks).await
    });
    let (mut going, mut staying) = (Vec::new(), Staying::default());
    for (listed, uninstall) in listed.iter().zip(try_join_all(reads).await?).rev() {
        let Some(uninstall) = uninstall else {
            set.releases.forget(&listed.id());
            continue;
        };
        let stays = format!("the Helm release {} in namespace {} stays installed", listed.name, listed.namespace);
        let was_adopted =
            (lifecycle.restores() && listed.adopted).then_some("it was installed before it joined the set");
        if let Some(why) = foreign_to(set, listed, &uninstall.release).or(was_adopted) {
            staying.notes.push(format!("{stays}, and leaves the set: {why}"));
            staying.leaving.push(uninstall.release);
        } else if listed.keep {
            staying.notes.push(format!("{stays}: it was deployed with keep: true"));
        } else if uninstall.release.records.newest().is_some_and(|newest| !newest.is_in_set(&set.id)) {
            staying.notes.push(format!(
                "{stays}: the input has not had it since the plugins began to prune releases\n\
                 To uninstall it: kubectl ordered-delete --release {} -n {}",
                listed.name, listed.namespace
            ));
        } else {
            going.push(uninstall);
        }
    }
    Ok((going, staying))
}
