//! `ordered-apply`, and `recreate` with manifests. A diff and a rollback share its first and its second half.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;

use super::{no_objects, undo, with_true_exit};
use crate::cluster::store::{Blocked, View, begin_reading};
use crate::execute::revision::{Goal, Recorder};
use crate::execute::workers::Applier;
use crate::execute::{self, Execution};
use crate::inventory::set::Set;
use crate::model::catalog::built_in;
use crate::model::error::Fatal;
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::plan::review::Review;
use crate::plan::takeover::Takeover;
use crate::plan::{ApplySettings, Log, Plan, Planned, Planner, Prune};
use crate::removal::Readings;
use crate::session::Session;
use crate::source::config::{Config, Transition, stale_note};
use crate::source::desired::{Desired, DesiredStage, Objects};
use crate::source::stages::Stage;
use crate::source::{Input, check, images};

/// How long a deploy with bad input waits for the lock, only to say in the history that it has failed.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub async fn run(session: &Session, settings: &ApplySettings, mut input: Input) -> Result<(), Fatal> {
    let set = input.applyset.as_ref().map(|name| Set::new(session.api.clone(), name));
    let mut stages = std::mem::take(&mut input.stages);
    let mut planner = Planner::new(session, settings, &input, set.as_deref());
    let desired = async {
        let unmatched_images = images::set_in_stages(&settings.images, &mut stages)?;
        let goal = Goal::of_input(&stages, &session.api.connection.namespace);
        let rollback_hooks = undo::hooks(&stages);
        Ok::<_, Fatal>(
            desire(&mut planner, &input, stages)
                .await?
                .map(|desired| (Desired { unmatched_images, ..desired }, goal, rollback_hooks)),
        )
    };
    let (desired, goal, rollback_hooks) = match desired.await {
        Ok(Some(all)) => all,
        Ok(None) => return Review::of(&planner).check_digest(&Plan::default()),
        Err(fatal) => {
            record_refusal(session, settings, input.applyset.as_deref()).await;
            return Err(fatal);
        }
    };
    let recorder = set.as_ref().map(|set| Recorder::new(session, set, settings, goal));
    let execution = Execution::new(session, set.as_deref());
    let outcome = async {
        let planned = plan(&mut planner, set.as_ref(), desired).await?;
        carry_out(&execution, Review::of(&planner), Applier::new(&planner, recorder.as_ref()), planned).await
    };
    let outcome = Box::pin(outcome).await;

    let log = execution.log.take();
    if outcome.is_ok() {
        note_stale_pods(session, settings, &log);
    }
    let is_undone = Box::pin(undo::after_failure(&planner, &log, &rollback_hooks, &outcome)).await;
    if let Some(recorder) = recorder {
        Box::pin(recorder.close(&log, &outcome, is_undone)).await;
    }
    with_true_exit(&log, outcome)
}

/// Finds what is wrong with the input before the set is touched. `None` if there is nothing to apply, and that is fine.
pub(super) async fn desire(
    planner: &mut Planner<'_>,
    input: &Input,
    stages: Vec<Stage>,
) -> Result<Option<Desired>, Fatal> {
    let Planner { session, settings, .. } = *planner;
    let has_stages = stages.iter().any(|stage| stage.name.is_some());
    planner.resolver.enforces_namespace &= !has_stages;
    let mut has_objects = has_stages && session.attempt(check::check(session, input, &stages)).await?;
    let config = Config::of(&stages, settings.restart_on_change);
    let mut desired =
        Desired { config, wait: settings.wait, chosen: input.chosen_stages(&stages), ..Desired::of(stages) };
    if let Some(DesiredStage { objects, .. }) = desired.stages.first_mut().filter(|_| !has_stages)
        && let Objects::Documents(documents) = objects
    {
        let resolved = session.attempt(planner.resolver.resolve(std::mem::take(documents))).await?;
        has_objects = !resolved.items.is_empty() || !resolved.postponed.is_empty();
        *objects = Objects::Resolved(resolved);
    }
    let detail = "to apply: the selector or their marks leave out all of the input";
    match has_objects {
        true => Ok(Some(desired)),
        false if settings.prune != Prune::Never => {
            Err(Fatal::input(format!("no objects {detail}\nTo delete a set's members, use ordered-delete --applyset.")))
        }
        false if input.allow_empty => Ok(None),
        false => Err(no_objects(detail)),
    }
}

/// Takes the set's lock, if its namespace exists, and makes the plan.
pub(super) async fn plan(planner: &mut Planner<'_>, set: Option<&Rc<Set>>, desired: Desired) -> Result<Planned, Fatal> {
    let session = planner.session;
    let readings = match set {
        Some(set) => session.attempt(open(session, set, &desired)).await?,
        None => Readings::new(&session.api),
    };
    planner.takeover = session.attempt(Takeover::begin(planner, &desired)).await?;
    session.attempt(planner.plan(desired, readings)).await
}

/// Returns what has been read meanwhile, unless another run may have changed that since.
async fn open(session: &Session, set: &Rc<Set>, desired: &Desired) -> Result<Readings, Fatal> {
    let readings = Readings::new(&session.api);
    let home = [Item::named(built_in("Namespace"), ObjectId::of_namespace(&set.parent.namespace))];
    let is_usable = |view: &View<'_>| {
        let live = Blocked::unless_forbidden(view.object(&home[0].resource, &home[0].id))?;
        Ok(live.is_none_or(|live| live.is_some_and(|live| !live.is_terminating())))
    };
    begin_reading(&readings.store, &home);
    let (is_usable, parent) = tokio::join!(readings.store.read(is_usable), set.read());
    if !is_usable? {
        // A record in a terminating namespace goes with it. The plan makes the namespace, and then takes the lock.
        set.start_afresh();
        return Ok(readings);
    }
    if let [DesiredStage { objects: Objects::Resolved(resolved), .. }] = &desired.stages[..] {
        begin_reading(&readings.store, &resolved.items);
    }
    let is_alone = set.lock(session, parent?, true).await?;
    Ok(if is_alone { readings } else { Readings::new(&session.api) })
}

pub(super) async fn carry_out(
    execution: &Execution<'_>,
    review: Review<'_>,
    applier: Applier<'_>,
    mut planned: Planned,
) -> Result<(), Fatal> {
    review.admit(&mut planned).await?;
    if let Some(recorder) = applier.recorder {
        recorder.expect(&planned.plan);
    }
    execute::change(execution, planned, &applier).await
}

fn note_stale_pods(session: &Session, settings: &ApplySettings, log: &Log) {
    let writes = log.records.iter().filter_map(|record| {
        let write = record.write.as_ref()?;
        Transition::of(&record.item, write.before.clone(), write.after.clone())
    });
    if let Some(note) = stale_note(&Vec::from_iter(writes), settings.restart_on_change) {
        session.events.note(note);
    }
}

/// Lists a deploy whose input is bad in its set's history, so that a rollback after it stays on the present release.
pub async fn record_refusal(session: &Session, settings: &ApplySettings, applyset: Option<&str>) {
    let Some(name) = applyset else { return };
    let set = Set::new(session.api.clone(), name);
    let lock = async {
        let parent = set.read().await?;
        if set.history().newest().is_some() {
            set.lock(session, parent, false).await?;
        }
        Ok::<_, Fatal>(())
    };
    drop(timeout(LOCK_PATIENCE, lock).await);
    session.events.done_waiting(&set.parent);
    let recorder = Recorder::new(session, &set, settings, Goal::of_input(&[], ""));
    recorder.close(&Log::default(), &Err(Fatal::input("bad input")), false).await;
}
