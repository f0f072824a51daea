//! Has Helm change a release.

mod hooks;
pub mod takeover;

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use self::hooks::HookWatch;
use crate::inventory::helm::Revision;
use crate::inventory::set::Set;
use crate::model::error::{Fatal, Why};
use crate::model::event::Finding;
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::model::stop::{FINISH_PROGRAM, shield};
use crate::rules::deletion::release_id;
use crate::source::helm::Release;
use crate::source::helm::releases::Releases;

/// Between two looks at the hook that helm waits for.
const PAUSE: Duration = Duration::from_secs(1);

/// `keep` is the stage's, for the set's record.
pub async fn install(
    releases: Releases<'_>,
    release: &Release,
    set: Option<&Set>,
    create_namespace: bool,
    keep: bool,
) -> Result<(), Fatal> {
    let (session, namespace, name) = (releases.session, releases.namespace(release), &release.release);
    if let Some(set) = set {
        set.releases.expect(namespace, name, keep);
        session.attempt(async { Ok(set.save().await?) }).await?;
    }
    let install = releases.helm()?.install(release, namespace, create_namespace, session.deadline.time_left());
    run(releases, release, set, "upgrade --install", install).await?;
    if let Some(set) = set {
        let revision = session.attempt(async { Ok(Revision::newest(&session.api, namespace, name).await) }).await?;
        set.releases.note_installed(namespace, name, revision.and_then(|revision| revision.first_deployed()));
    }
    Ok(())
}

pub async fn uninstall(
    releases: Releases<'_>,
    release: &Release,
    set: Option<&Set>,
    keep_record: bool,
) -> Result<(), Fatal> {
    let time_left = releases.session.deadline.time_left();
    let uninstall = releases.helm()?.uninstall(release, releases.namespace(release), keep_record, time_left);
    run(releases, release, set, "uninstall", uninstall).await
}

pub async fn roll_back(releases: Releases<'_>, release: &Release, set: Option<&Set>, to: i64) -> Result<(), Fatal> {
    let time_left = releases.session.deadline.time_left();
    let rollback = releases.helm()?.roll_back(release, releases.namespace(release), to, time_left);
    run(releases, release, set, "rollback", rollback).await
}

/// A helm that is killed half-way leaves its release locked, so a stop waits for it.
async fn run(
    releases: Releases<'_>,
    release: &Release,
    set: Option<&Set>,
    command: &str,
    helm: impl Future<Output = Result<(), String>>,
) -> Result<(), Fatal> {
    let (session, id) = (releases.session, release_id(releases.namespace(release), &release.release));
    let cause = RefCell::default();
    let outcome = session.attempt(async {
        if let Some(set) = set {
            set.confirm_lock().await?;
        }
        let _shield = shield(FINISH_PROGRAM).await;
        let running = Why::new(Reason::Running, format!("helm {command} is running"));
        session.events.waiting(&id, running.clone());
        tokio::select! {
            outcome = helm => Ok(outcome),
            never = watch_hooks(releases, &id, running, &cause) => match never {},
        }
    });
    let outcome = outcome.await;
    session.events.done_waiting(&id);
    session.api.forget_catalog();
    let explained = |problem: String| match cause.take() {
        Some(Finding { why, next, logs }) => {
            let lines = [problem, why.message].into_iter().chain(logs).chain(next.map(|next| format!("Next: {next}")));
            Vec::from_iter(lines).join("\n")
        }
        None => problem,
    };
    outcome?.map_err(explained).map_err(|problem| match session.stop.cause() {
        Some(_) => Fatal { message: format!("{}: {problem}", session.stopped().message), ..session.stopped() },
        None => Fatal::failed(format!("helm {command}: {problem}")),
    })
}

/// Keeps `cause` and the release's wait up to date. With `--fail-fast`, a hopeless hook ends helm.
async fn watch_hooks(
    releases: Releases<'_>,
    id: &ObjectId,
    running: Why,
    cause: &RefCell<Option<Finding>>,
) -> Infallible {
    let (session, mut watch) = (releases.session, HookWatch::new(releases.session, id));
    loop {
        tokio::time::sleep(if session.settings.waiting.fail_fast || cause.borrow().is_none() {
            PAUSE
        } else {
            PAUSE * 3
        })
        .await;
        // What cannot be read is helm's to report.
        let Ok(trouble) = watch.look().await else { continue };
        session.events.waiting(id, trouble.as_ref().map_or(&running, |trouble| &trouble.finding.why).clone());
        let gives_up =
            session.settings.waiting.fail_fast && trouble.as_ref().is_some_and(|trouble| trouble.is_hopeless);
        cause.replace(trouble.map(|trouble| trouble.finding));
        if gives_up && let Some(helm) = releases.helm {
            helm.cancel();
            return std::future::pending().await;
        }
    }
}
