//! Reads the template and what stands around it, and makes the Job. It changes nothing.

use fastrand::Rng;
use serde_json::Value;

use super::schedule::Schedule;
use crate::cluster::{Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::{self, built_in};
use crate::model::error::Fatal;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::text::first_few;
use crate::model::workload::template;
use crate::rules::job::{self, Changes, Selecting, Task};
use crate::session::Session;
use crate::source::Input;
use crate::source::resolve::rough_id;
use crate::source::stages::Stage;

/// The annotation that tells one run's Job from another's.
const RUN: &str = "kubectl-lifecycle/run";

pub(super) struct Prepared {
    /// Of the Job.
    pub id: ObjectId,
    pub task: Task,
    /// The CronJob that it comes from, if that allows only one run at a time.
    pub schedule: Option<Schedule>,
}

impl Prepared {
    /// Two runs of a CronJob can choose the same name.
    pub fn is_own(&self, job: &Value) -> bool {
        job.annotation(RUN) == self.task.job.annotation(RUN)
    }
}

/// The object to copy, and where it is from.
async fn source(session: &Session, input: &Input) -> Result<(ObjectId, Value, String), Fatal> {
    if let Some(targets) = &input.targets {
        let items = targets.resolve(session, None).await?;
        let [item] = &items[..] else { return Err(Fatal::input("give one object as the template")) };
        let live = session.api.get(&item.resource, &item.id.namespace, &item.id.name).await?;
        let live = live.ok_or_else(|| Fatal::failed(format!("{} does not exist", item.id)))?;
        return Ok((item.id.clone(), live, item.id.to_string()));
    }
    let documents = Vec::from_iter(input.stages.iter().flat_map(Stage::documents));
    let [document] = documents[..] else {
        let places = first_few(documents.iter().map(|document| &document.origin), 3);
        return Err(Fatal::input(format!("the input must be one object, but it has {}: {places}", documents.len())));
    };
    let id = rough_id(document, &session.api.connection.namespace);
    if let Some(given) = input.namespace.as_ref().filter(|given| **given != id.namespace) {
        return Err(document.origin.error(format!("its namespace is {}, but -n says {given}", id.namespace)));
    }
    Ok((id, document.body.clone(), document.origin.to_string()))
}

/// `None` if they cannot be read.
async fn all(session: &Session, group: &str, kind: &str, namespace: &str) -> Option<Vec<Value>> {
    let resource = catalog::stable(group, kind)?;
    session.api.list(&resource, &Request::list(&resource, namespace).patience(Some(patience::PREVIEW))).await.ok()
}

/// A Job that we could not follow would run although we say that it could not, and a retry would run it twice.
async fn check_sight(session: &Session, namespace: &str) -> Result<(), Fatal> {
    let request = Request::list(&built_in("Pod"), namespace).metadata_list().query("limit", "1");
    let job = Request::get(&built_in("Job"), namespace, "kubectl-run-job").metadata();
    let (pods, job) = tokio::join!(session.api.send(&request), session.api.send(&job));
    match [pods, job].into_iter().filter_map(Result::err).find(ApiError::is_forbidden) {
        Some(error) if !session.settings.is_dry_run() => {
            Err(Fatal::failed(format!("the Job is not created, as it could not be followed: {error}")))
        }
        _ => Ok(()),
    }
}

/// As the server ends a generated name. We pick it, so that a creation can safely be sent again.
fn suffix(mut random: Rng) -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    std::iter::repeat_with(|| char::from(LETTERS[random.usize(..LETTERS.len())])).take(5).collect()
}

pub(super) async fn prepare(session: &Session, changes: &Changes, input: Input) -> Result<Prepared, Fatal> {
    let (source_id, source, origin) = source(session, &input).await?;
    let namespace = &source_id.namespace;
    let (sight, services, budgets, policies, schedule) = tokio::join!(
        check_sight(session, namespace),
        all(session, "", "Service", namespace),
        all(session, "policy", "PodDisruptionBudget", namespace),
        all(session, "networking.k8s.io", "NetworkPolicy", namespace),
        Schedule::check(session, &source_id, &source),
    );
    sight?;
    let schedule = schedule?;
    let selecting = Selecting { services: services.as_deref(), budgets: budgets.as_deref().unwrap_or_default() };
    // While its CronJob lists it, a Job that never expires would stop the schedule for good if we were killed.
    let keep = changes.keep && !schedule.as_ref().is_some_and(|schedule| schedule.heeds_its_list);
    let suffix = suffix(schedule.as_ref().map_or_else(Rng::new, |schedule| Rng::with_seed(schedule.turn)));
    let task = job::make(&source_id, &source, &Changes { keep, ..changes.clone() }, selecting, &suffix);
    let mut task = task.map_err(|problem| Fatal::input(format!("{origin}: {problem}")))?;
    task.job["metadata"]["annotations"][RUN] = format!("{:016x}", fastrand::u64(..)).into();
    if let Some(schedule) = &schedule {
        task.job["metadata"]["labels"][job::RUN_OF] = schedule.uid().into();
    }

    let old = template(&source_id, &source).map_or(&Value::Null, |template| template.at("metadata.labels"));
    let policies = policies.unwrap_or_default();
    for policy in job::lost_policies(&policies, old, task.job.at("spec.template.metadata.labels")) {
        session.events.warn(format!(
            "the NetworkPolicy {policy} does not cover this Pod, which lacks the labels that a Service or a controller selects by"
        ));
    }
    Ok(Prepared { id: built_in("Job").id(namespace, task.job.name()), task, schedule })
}
