//! Finds what still refers to the objects that a prune or an undo would delete, or take along.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::iter::successors;
use std::rc::Rc;

use futures::future::join_all;
use serde_json::{Value, json};

use super::Inspected;
use crate::cluster::store::{Blocked, Store, View};
use crate::cluster::{Request, patience};
use crate::model::catalog::built_in;
use crate::model::error::Why;
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::model::ownership::{owner_id, owns_pods};
use crate::model::reason::Reason;
use crate::model::references::{self, Reference};
use crate::model::workload::has_finished;
use crate::session::Session;

const NAMING_KINDS: [&str; 7] = [
    "ClusterRoleBinding",
    "Deployment",
    "Ingress",
    "PersistentVolumeClaim",
    "RoleBinding",
    "ServiceAccount",
    "StatefulSet",
];

/// For each object in use, the name of one user.
type Users = HashMap<ObjectId, String>;

/// Which of the live Pods, and of what makes Pods, count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holders {
    /// Revisions that are kept for `kubectl rollout undo` too.
    All,
    /// The same, and Pods that are stopping are waited for.
    Settled,
    /// The revisions that an undo has just given up refer to what the run made, and are no reason to keep it.
    Running,
}

#[derive(Clone, Copy)]
pub enum Rollout {
    /// It keeps this many earlier revisions.
    Update {
        history_limit: usize,
    },
    Replacement,
}

pub struct UserSearch<'a> {
    pub session: &'a Session,
    /// Their manifests speak for them.
    pub staying: Vec<&'a Item>,
    /// What is shown as waiting meanwhile.
    pub subject: ObjectId,
    /// The namespaces in which to look for the users of a cluster-scoped object.
    pub near: HashSet<String>,
    /// The UIDs of what will have gone by then.
    pub gone: HashSet<String>,
    pub holders: Holders,
    /// The workloads whose Pods the run is yet to replace, if it is being planned.
    pub rollouts: HashMap<ObjectId, Rollout>,
}

/// The objects at stake that no user has been found for yet.
struct Candidates {
    by_name: HashMap<String, Vec<ObjectId>>,
    /// The UIDs of all that is at stake. What goes too is no user.
    going: HashSet<String>,
    users: Users,
}

impl Candidates {
    fn of<'a>(at_stake: impl Iterator<Item = &'a Item>) -> Self {
        let mut all = Self { by_name: HashMap::new(), going: HashSet::new(), users: Users::new() };
        for item in at_stake {
            all.by_name.entry(item.id.name.clone()).or_default().push(item.id.clone());
            all.going.insert(item.body.uid().into());
        }
        all
    }

    fn meant_by<'a>(&'a self, reference: &'a Reference) -> impl Iterator<Item = &'a ObjectId> {
        let namesakes = self.by_name.get(&reference.target.name).into_iter().flatten();
        namesakes.filter(|id| reference.means(id) && !self.users.contains_key(id))
    }

    fn unused(&self) -> impl Iterator<Item = &ObjectId> {
        self.by_name.values().flatten().filter(|id| !self.users.contains_key(id))
    }

    /// Notes what `user` refers to, of those that `counts`.
    fn note(&mut self, user: &ObjectId, body: &Value, counts: fn(&ObjectId) -> bool) {
        let found = references::of(user, body);
        let used = found.iter().flat_map(|reference| self.meant_by(reference)).filter(|id| counts(id) && *id != user);
        let used = Vec::from_iter(used.map(|id| (id.clone(), user.short())));
        self.users.extend(used);
    }
}

impl UserSearch<'_> {
    /// Keeps what is in use. That may use something else in turn, so it goes on until nothing is added.
    pub async fn spare_used(&self, inspected: &mut Inspected<'_>) -> Result<(), Why> {
        let mut neighbours = HashMap::new();
        while !inspected.survey.doomed.is_empty() {
            let mut candidates = Candidates::of(inspected.at_stake());
            candidates.going.extend(self.gone.iter().cloned());
            for item in self.staying.iter().copied().chain(inspected.survey.kept.iter().map(|(item, _)| item)) {
                candidates.note(&item.id, &item.body, |_| true);
                candidates.users.extend(item.marks.depends_on.iter().map(|id| (id.clone(), item.id.short())));
            }
            let (lasting, passing) = self.among_pods(inspected.store(), &candidates).await?;
            candidates.users.extend(lasting);
            inspected.survey.passing_users = passing;
            self.among_neighbours(&mut candidates, &mut neighbours).await?;
            if !inspected.learn_users(candidates.users) {
                break;
            }
        }
        Ok(())
    }

    fn applied(&self) -> HashSet<&ObjectId> {
        self.staying.iter().filter(|item| item.role == Role::Apply).map(|item| &item.id).collect()
    }

    /// Whether a rollout may take a holder away.
    fn may_pass(&self, holder: &Value, holders: &BTreeMap<String, Rc<Value>>) -> bool {
        let line = successors(Some(holder), |child| holders.get(child.controller()?.text("uid")).map(Rc::as_ref));
        let top = line.take(4).last().unwrap_or(holder);
        let own = || json!({"apiVersion": top["apiVersion"], "kind": top["kind"], "name": top.name()});
        let workload = owner_id(&top.controller().cloned().unwrap_or_else(own), top.namespace());
        match self.rollouts.get(&workload) {
            Some(&Rollout::Update { history_limit }) if holder.text("kind") != "Pod" => {
                let is_sibling =
                    |other: &&Rc<Value>| other["kind"] == holder["kind"] && other.controller() == holder.controller();
                let newer =
                    holders.values().filter(is_sibling).filter(|other| revision_of(other) > revision_of(holder));
                newer.count() >= history_limit
            }
            rollout => rollout.is_some(),
        }
    }

    /// The users that last, and those that the run may take away.
    async fn among_pods(&self, store: &Store, candidates: &Candidates) -> Result<(Users, Users), Why> {
        let mut namespaces: HashSet<&str> =
            candidates.unused().filter(|id| can_be_used(id)).map(|id| id.namespace.as_str()).collect();
        if namespaces.remove("") {
            namespaces.extend(self.near.iter().map(String::as_str).filter(|name| !name.is_empty()));
        }
        let applied = self.applied();
        let counts = |holder: &Value| match holder.text("kind") {
            // A Job's Pods speak for it, unless it is yet to make them.
            "Job" => {
                let has_ended = ["Complete", "Failed"].iter().any(|end| holder.condition_with(end, "True").is_some());
                !has_ended && !applied.contains(&ObjectId::new("batch", "Job", holder.namespace(), holder.name()))
            }
            "CronJob" => !applied.contains(&ObjectId::new("batch", "CronJob", holder.namespace(), holder.name())),
            "ReplicaSet" if self.holders == Holders::Running => holder.number("spec.replicas") > 0,
            kind => kind != "ControllerRevision" || self.holders != Holders::Running,
        };
        let look = |view: &View<'_>| {
            let holders = holders(view, &namespaces)?;
            let goes_too = |holder: &Value| {
                let line =
                    successors(Some(holder), |child| holders.get(child.controller()?.text("uid")).map(Rc::as_ref));
                line.take(4).any(|link| self.goes_with(link, candidates)) || candidates.going.contains(holder.uid())
            };
            let mut lasting = Users::new();
            let mut passing = Users::new();
            let mut stopping = Users::new();
            for holder in holders.values().filter(|holder| !goes_too(holder) && counts(holder)) {
                let specs =
                    ["data.spec.template.spec", "spec.jobTemplate.spec.template.spec", "spec.template.spec", "spec"];
                let spec = specs.map(|path| holder.at(path)).into_iter().find(|spec| spec.is_object());
                let found = references::of_pod_spec(spec.unwrap_or(&Value::Null), holder.namespace());
                // A claim cannot go while any Pod mounts it, even one that has finished.
                let is_needed = |id: &&ObjectId| can_be_used(id) && (id.is_claim() || !has_finished(holder));
                let mut used =
                    found.iter().flat_map(|reference| candidates.meant_by(reference)).filter(is_needed).peekable();
                let name = format!("{}/{}", holder.text("kind").to_lowercase(), holder.name());
                let users = match used.peek() {
                    None => continue,
                    Some(_) if holder.is_terminating() => &mut stopping,
                    Some(_) if self.may_pass(holder, &holders) => &mut passing,
                    Some(_) => &mut lasting,
                };
                users.extend(used.map(|id| (id.clone(), name.clone())));
            }
            match stopping.iter().filter(|(id, _)| self.holders == Holders::Settled && !lasting.contains_key(id)).min()
            {
                Some((id, user)) => Err(Blocked::waiting(
                    Reason::InUse,
                    format!("{user}, which is stopping, still refers to {}", id.short()),
                )),
                None => Ok((lasting, passing)),
            }
        };
        let waiting = |why: Why| {
            self.session.events.waiting(&self.subject, why);
            Ok(())
        };
        let found = store.until(look, waiting).await;
        self.session.events.done_waiting(&self.subject);
        found
    }

    fn goes_with(&self, object: &Value, candidates: &Candidates) -> bool {
        let has_going_owner = object.owners().iter().any(|owner| candidates.going.contains(owner.text("uid")));
        has_going_owner && !self.session.settings.deleting.options.orphan
    }

    /// This takes a request for each custom kind, so it comes last, and is done once for each namespace.
    async fn among_neighbours(
        &self,
        candidates: &mut Candidates,
        read: &mut HashMap<String, Neighbours>,
    ) -> Result<(), Why> {
        let applied = self.applied();
        let mut namespaces =
            BTreeSet::from_iter(candidates.unused().filter(|id| is_shared(id)).map(|id| id.namespace.clone()));
        if namespaces.contains("") {
            namespaces.extend(self.near.iter().cloned());
        } else if !namespaces.is_empty() {
            namespaces.insert(String::new());
        }
        for namespace in namespaces {
            if !read.contains_key(&namespace) {
                read.insert(namespace.clone(), Neighbours::read(self.session, &namespace).await?);
            }
            let Neighbours { objects, unreadable } = &read[&namespace];
            for (id, live) in objects.iter().filter(|(id, live)| !applied.contains(id) && !live.is_terminating()) {
                if !candidates.going.contains(live.uid()) && !self.goes_with(live, candidates) {
                    candidates.note(id, live, is_shared);
                }
            }
            if let Some(kind) = unreadable {
                let doubted = candidates
                    .unused()
                    .filter(|id| is_shared(id) && [id.namespace.as_str(), ""].contains(&namespace.as_str()));
                let user = format!("{kind} cannot be listed, and perhaps one of them");
                let doubted = Vec::from_iter(doubted.map(|id| (id.clone(), user.clone())));
                candidates.users.extend(doubted);
            }
        }
        Ok(())
    }
}

/// The live objects of a namespace, or the cluster-scoped ones, that can name others without having a Pod.
struct Neighbours {
    objects: Vec<(ObjectId, Value)>,
    unreadable: Option<String>,
}

impl Neighbours {
    async fn read(session: &Session, namespace: &str) -> Result<Self, Why> {
        let mut kinds = session.api.catalog().await.map_err(|error| error.why())?.stored_kinds();
        kinds.retain(|kind| {
            kind.namespaced != namespace.is_empty() && (kind.is_custom() || NAMING_KINDS.contains(&&*kind.kind))
        });
        let lists = kinds.iter().map(async |kind| {
            session.api.list(kind, &Request::list(kind, namespace).patience(Some(patience::SERVING))).await
        });
        let mut all = Self { objects: Vec::new(), unreadable: None };
        for (kind, list) in kinds.iter().zip(join_all(lists).await) {
            match list {
                Ok(list) => all.objects.extend(list.into_iter().map(|live| (kind.id(namespace, live.name()), live))),
                Err(error) if error.is_forbidden() || error.code == 404 => {}
                Err(_) => all.unreadable = Some(kind.qualified_plural()),
            }
        }
        Ok(all)
    }
}

/// The number of a ReplicaSet or ControllerRevision in its workload's history.
fn revision_of(holder: &Value) -> i64 {
    let annotated = holder.annotation("deployment.kubernetes.io/revision").and_then(|number| number.parse().ok());
    annotated.unwrap_or_else(|| holder.number("revision"))
}

/// Whether a Pod can need it.
pub fn can_be_used(id: &ObjectId) -> bool {
    matches!(
        id.group_kind(),
        ("", "ConfigMap" | "Secret" | "PersistentVolumeClaim" | "ServiceAccount")
            | ("scheduling.k8s.io", "PriorityClass")
            | ("node.k8s.io", "RuntimeClass")
    )
}

/// Whether a neighbour that names it needs it. One that names a workload, as an autoscaler does, only looks after it.
fn is_shared(id: &ObjectId) -> bool {
    !(id.is_pod() || owns_pods(id) || id.is_namespace_or_crd())
}

/// What holds a Pod spec, by UID.
fn holders<'v>(view: &'v View<'v>, namespaces: &HashSet<&str>) -> Result<BTreeMap<String, Rc<Value>>, Blocked> {
    let kinds = ["Pod", "ReplicaSet", "Job", "CronJob", "ControllerRevision"];
    // Every read is started before any is waited for.
    let reads: Vec<_> = namespaces
        .iter()
        .flat_map(|namespace| kinds.map(|kind| (kind, view.all(&built_in(kind), namespace))))
        .collect();
    let mut holders = BTreeMap::new();
    for (kind, read) in reads {
        let all = if matches!(kind, "Pod" | "ReplicaSet") { Some(read?) } else { Blocked::unless_forbidden(read)? };
        holders.extend(all.iter().flat_map(|all| all.objects()).map(|object| (object.uid().to_owned(), object)));
    }
    Ok(holders)
}
