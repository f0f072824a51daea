//! Proves, before anything is deleted, that the deletion is allowed and that the create after it will succeed.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::growth::prove_expandable;
use super::{Grounds, capacity, carried, carry_over};
use crate::cluster::Request;
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::failure::Failure;
use crate::model::item::Item;
use crate::model::json::{self, Json};
use crate::model::reason::Reason;
use crate::model::workload::pod_references;
use crate::removal::Judgement;
use crate::rules::deletion::{Facts, Intent, Permit};
use crate::rules::fields::PATCH_MANAGER;
use crate::write::Target;

/// etcd's default limit on a request, less room for what the server adds.
const LARGEST_OBJECT: usize = 1_500_000;

fn not_replaced(grounds: &Grounds, mut failure: Failure) -> Failure {
    let preamble = if matches!(grounds, Grounds::Asked) { String::new() } else { format!("{grounds}, but it ") };
    failure.why.message = format!("{preamble}cannot be replaced: {}", failure.why.message);
    let advice = failure.advice.take().map(|advice| format!(" {advice}")).unwrap_or_default();
    failure.advise(format!("Nothing was deleted.{advice}"))
}

async fn try_out(target: Target<'_>, request: Request, patience: Option<Duration>) -> Result<Value, ApiError> {
    target.session.api.json(&request.dry_run().patience(patience)).await
}

/// Rules out the refusals that only look like immutability.
pub async fn prove_immutable(target: Target<'_>, live: &Value, patience: Option<Duration>) -> Result<(), Failure> {
    let Item { resource, id, body, .. } = target.item;
    let mut whole = (**body).clone();
    whole["metadata"]["resourceVersion"] = live.at("metadata.resourceVersion").clone();
    let touch = json!({"metadata": {"annotations": {"kubectl-lifecycle/probe": "dry-run"}}});
    let (as_whole, touched) = tokio::join!(
        try_out(target, Request::update(resource, id, &whole, PATCH_MANAGER), patience),
        try_out(target, Request::merge_patch(resource, id, &touch, PATCH_MANAGER), patience),
    );
    if as_whole.is_ok() {
        return Err(Failure::new(
            Reason::Conflict,
            "the manifest clashes with fields that another manager left on the object",
        )
        .advise(format!(
            "Nothing was deleted. See who owns them: kubectl get {} -o yaml --show-managed-fields",
            id.as_arguments()
        )));
    }
    // Validation runs before admission, so a freeze shows only on an update that is valid.
    match touched {
        Err(error) if !error.webhook_forbids_any_update() && !error.is_absent() => {
            Err(Failure::from(error).advise("Nothing was deleted: even a harmless update is refused."))
        }
        _ => Ok(()),
    }
}

/// Asks the guards about deleting the live object of an item to apply.
pub async fn judge_live(target: Target<'_>, intent: Intent, live: &Value) -> Result<Judgement, Why> {
    let item = target.item;
    let id = item.resource.id(live.namespace(), live.name());
    if id.is_claim() {
        note_user_of_claim(target, item).await?;
    }
    let successor_has_controller = item.origin.is_some() && item.body.controller().is_some();
    let object = Item { id, body: Rc::new(live.clone()), ..item.clone() };
    let knows = Facts { successor_has_controller, ..Facts::default() };
    let (judgement, facts) = target.batch.inspector.judge(intent, &object, knows).await?;
    for notice in target.batch.inspector.notices(&object.id, &facts).into_iter().filter(|_| judgement.is_ok()) {
        target.session.events.warn(notice);
    }
    Ok(judgement)
}

async fn note_user_of_claim(target: Target<'_>, Item { id, .. }: &Item) -> Result<(), Why> {
    let pods = built_in("Pod");
    let pods = match target.session.api.list(&pods, &Request::list(&pods, &id.namespace)).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        pods => pods.map_err(|error| error.why())?,
    };
    let user =
        pods.iter().find(|pod| !pod.is_terminating() && pod_references(&pod["spec"], &id.namespace).contains(id));
    let users = &mut target.batch.inspector.scope.borrow_mut().users;
    users.remove(id);
    users.extend(user.map(|pod| (id.clone(), format!("pod/{}", pod.name()))));
    Ok(())
}

pub async fn permit_to_replace(target: Target<'_>, live: &Value, grounds: &Grounds) -> Result<Permit, Failure> {
    judge_live(target, Intent::Replace, live).await?.map_err(|objection| {
        let advice = objection.yields_to_flag.then(|| "If the data may go, add --allow-data-loss.".to_owned());
        not_replaced(grounds, Failure { advice, ..objection.why.into() })
    })
}

/// Returns the object that the create would make, as near as can be known.
pub async fn prove_replaceable(
    target: Target<'_>,
    live: &Value,
    grounds: &Grounds,
    patience: Option<Duration>,
) -> Result<Rc<Value>, Failure> {
    let permit = permit_to_replace(target, live, grounds).await?;
    if matches!(grounds, Grounds::Growth) {
        prove_expandable(target, live, patience).await.map_err(|failure| not_replaced(grounds, failure))?;
    }
    let (after, deletion) =
        tokio::join!(prove_valid_as_new(target, live, patience), target.batch.inspector.try_out(&permit, patience));
    after.and_then(|after| Ok(deletion.map(|()| after)?)).map_err(|failure| not_replaced(grounds, failure))
}

pub async fn prove_valid_as_new(
    target: Target<'_>,
    live: &Value,
    patience: Option<Duration>,
) -> Result<Rc<Value>, Failure> {
    let body = carry_over(target.item, &carried(target, live).await?);
    prove_valid_without(target, &body, &[live], patience).await
}

/// Whether `body` could be created once the `doomed` objects are gone. The server validates a create before it
/// looks at the name, so "already exists" means valid.
pub async fn prove_valid_without(
    target: Target<'_>,
    body: &Value,
    doomed: &[&Value],
    patience: Option<Duration>,
) -> Result<Rc<Value>, Failure> {
    let Item { resource, id, .. } = target.item;
    if body.to_string().len() > LARGEST_OBJECT {
        return Err(Failure::new(Reason::Invalid, "it is too large for etcd"));
    }
    let mut trial = body.clone();
    if id.group_kind() == ("", "Service") {
        prove_addresses_free(target, body, doomed).await?;
        capacity::strip_held_addresses(&mut trial, doomed);
    } else if id.kind == "PriorityClass" && doomed.iter().any(|object| object.flag("globalDefault")) {
        trial["globalDefault"] = false.into();
    }
    let verdict = try_out(target, Request::create(resource, id, &trial, PATCH_MANAGER), patience).await;
    match verdict {
        // Quota is the last thing that the server checks.
        Err(error)
            if !(error.is_already_there()
                || error.is_held_by_another() && capacity::fits_quota_without(&error, id, doomed)) =>
        {
            Err(error.into())
        }
        _ => Ok(Rc::new(body.clone())),
    }
}

/// For a diff: the replacement with the server's defaults, which a dry run gives only under a name that is free.
pub async fn with_defaults(target: Target<'_>, body: &Value, live: &Value) -> Option<Value> {
    let Item { resource, id, .. } = target.item;
    let mut trial = body.clone();
    trial["metadata"]["name"] = format!("dry-run-{}", live.uid()).into();
    let request = Request::create(resource, id, &trial, PATCH_MANAGER);
    let mut object = try_out(target, request, Some(Duration::ZERO)).await.ok()?;
    object["metadata"]["name"] = id.name.as_str().into();
    if id.group_kind() == ("", "Service")
        && capacity::cluster_ips(body).is_empty()
        && !capacity::cluster_ips(&object).is_empty()
    {
        // The dry run made these up.
        json::remove(&mut object, "spec", "clusterIP");
        json::remove(&mut object, "spec", "clusterIPs");
    }
    Some(object)
}

/// A dry run does not notice a cluster IP that is taken, nor a node port that is out of range.
async fn prove_addresses_free(target: Target<'_>, service: &Value, doomed: &[&Value]) -> Result<(), Failure> {
    let (api, resource) = (&target.session.api, &target.item.resource);
    let mut wanted = service.clone();
    capacity::strip_held_addresses(&mut wanted, doomed);
    let (addresses, ports) = (capacity::cluster_ips(&wanted), capacity::node_ports(&wanted));
    if addresses.is_empty() && ports.is_empty() {
        return Ok(());
    }
    let others = match api.list(resource, &Request::list(resource, "")).await {
        Err(error) if error.is_forbidden() => api.list(resource, &Request::list(resource, service.namespace())).await?,
        all => all?,
    };
    for other in &others {
        let taken = capacity::cluster_ips(other)
            .into_iter()
            .find(|ip| addresses.contains(ip))
            .map(|ip| format!("cluster IP {ip}"));
        let taken = taken.or_else(|| {
            capacity::node_ports(other)
                .into_iter()
                .find(|port| ports.contains(port))
                .map(|port| format!("node port {port}"))
        });
        if let Some(taken) = taken {
            return Err(Failure::new(
                Reason::Invalid,
                format!("{taken} is already allocated to {}", resource.id(other.namespace(), other.name())),
            ));
        }
    }
    // A cluster may have another range, which the ports in use would show.
    let in_use: Vec<i64> = others.iter().flat_map(capacity::node_ports).chain([30000, 32767]).collect();
    match ports.iter().find(|port| in_use.iter().all(|used| used < port) || in_use.iter().all(|used| used > port)) {
        Some(port) => Err(Failure::new(
            Reason::Invalid,
            format!("node port {port} is outside the range that the cluster is known to allow"),
        )),
        None => Ok(()),
    }
}
