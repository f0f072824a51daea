//! What `helm upgrade --install` would do, as a change. It can be validated and shown; only Helm carries it out.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::parse;
use crate::change::removal::Removal;
use crate::change::resolve::rough_id;
use crate::change::{Action, Basis, Change, Decision, Planner, namespaces, observe, read_all};
use crate::cluster::Request;
use crate::model::api_error::ApiError;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::model::marks::{Marks, Moment};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::cure::acts_on_the_cluster;
use crate::rules::deletion::Intent;
use crate::rules::fields;
use crate::rules::fields::helm::{MANAGER, RELEASE_NAME, RELEASE_NAMESPACE, is_helms};
use crate::source::helm::Release;
use crate::source::manifest::Document;

/// What a change knows of the release whose objects it has.
pub struct Upgrade {
    pub name: String,
    /// Those that Helm would run.
    pub hooks: Vec<Item>,
    /// The manifests of the installed revision.
    previous: HashMap<ObjectId, Rc<Value>>,
    forces_conflicts: bool,
}

/// Helm 4 applies on the server. Helm 3 patches, and Helm 4 goes on doing so with a release of Helm 3.
fn is_applied_on_server(live: &Value) -> bool {
    live.items("metadata.managedFields").iter().any(|entry| is_helms(entry) && entry.text("operation") == "Apply")
}

impl Upgrade {
    pub(in crate::change) fn predict(&self, item: &Item, live: &Value) -> Value {
        if is_applied_on_server(live) {
            return fields::predict(&item.body, live, MANAGER, None);
        }
        let mut live = live.clone();
        for entry in json::items_mut(&mut live, "metadata.managedFields").iter_mut().filter(|entry| is_helms(entry)) {
            entry["operation"] = "Apply".into();
        }
        let previous = self.previous.get(&item.id).map_or(&Value::Null, Rc::as_ref);
        fields::predict(&item.body, &live, MANAGER, Some(previous))
    }
}

impl Change<'_> {
    /// Sends Helm's write as a dry run, unless it would change nothing.
    pub(in crate::change) async fn try_as_helm(
        &self,
        at: usize,
        upgrade: &Upgrade,
        live: Option<Rc<Value>>,
        patience: Option<Duration>,
    ) -> Result<Decision, ApiError> {
        let item @ Item { resource, id, body, .. } = &self.items[at];
        let send = async |request: Request| {
            self.session.api.json(&request.dry_run().patience(patience).previous(live.clone())).await.map(Rc::new)
        };
        let decided =
            |action, after| Decision { action, basis: Basis::Validated, before: live.clone(), after: Some(after) };
        let Some(held) = &live else {
            return match send(Request::create(resource, id, body, MANAGER)).await {
                // We may not read it.
                Err(error) if error.is_already_there() => Ok(decided(Action::Update, body.clone())),
                created => Ok(decided(Action::Create, created?)),
            };
        };
        let before = fields::comparable(held);
        let wanted = if item.marks.create_only { before.clone() } else { upgrade.predict(item, held) };
        if fields::differences(&before, &wanted).is_empty() {
            return Ok(decided(Action::Leave, held.clone()));
        }
        let request = match is_applied_on_server(held) {
            true => Request::apply(resource, id, body, MANAGER, upgrade.forces_conflicts),
            false => Request::merge_patch(resource, id, &fields::merge_patch(&before, &wanted), MANAGER),
        };
        let after = send(request).await?;
        Ok(decided(if fields::is_same_content(held, &after) { Action::Leave } else { Action::Update }, after))
    }
}

impl<'a> Planner<'a> {
    /// Renders a release against the cluster. Later stages learn of its kinds.
    pub async fn prepare_release(&mut self, release: &Release) -> Result<Change<'a>, Fatal> {
        let change = self.upgrade(release).await;
        let may_prepare_the_ground = |hook: &Item| {
            let is_early =
                hook.marks.hook.iter().any(|it| it.runs_at(Moment::PreInstall) || it.runs_at(Moment::PreUpgrade));
            is_early && (acts_on_the_cluster(hook) || !(hook.id.is_job() || hook.id.is_pod()))
        };
        let upgrade = change.as_ref().ok().and_then(|change| change.release.as_ref());
        if upgrade.is_none_or(|upgrade| upgrade.hooks.iter().any(may_prepare_the_ground)) {
            self.earlier.release = Some(release.release.clone());
        }
        change
    }

    async fn upgrade(&mut self, release: &Release) -> Result<Change<'a>, Fatal> {
        let (session, releases) = (self.session, self.releases);
        let (helm, namespace) = (releases.helm()?, releases.namespace(release));
        let (installed, rendered) = tokio::join!(helm.manifest(release, namespace), helm.render(release, namespace));
        let (installed, rendered) = (installed.map_err(Fatal::failed)?, rendered.map_err(Fatal::failed)?);
        let mut documents = parse(release, &rendered)?;
        let untemplated = parse(release, crds_directory(&rendered))?;
        let untemplated: HashSet<_> = untemplated.iter().map(|document| rough_id(document, "").name).collect();
        self.resolver.learn_kinds(&documents);

        let moments = match installed {
            Some(_) => [Moment::PreUpgrade, Moment::PostUpgrade],
            None => [Moment::PreInstall, Moment::PostInstall],
        };
        let hooks = documents.extract_if(.., |it| it.body.annotation("helm.sh/hook").is_some()).collect();
        let mut hooks = self.recognise(hooks, namespace).await?;
        hooks.retain(|item| item.marks.hook.iter().any(|hook| moments.iter().any(|it| hook.runs_at(*it))));
        self.to_come.extend(hooks.iter().map(|hook| hook.id.clone()));

        let mut items = self.resolver.for_release(namespace).resolve(documents).await?.items;
        // Helm installs a chart's crds/ once, and never touches them again.
        let is_untemplated = |item: &Item| item.id.is_crd() && untemplated.contains(&item.id.name);
        items.retain(|item| installed.is_none() || !is_untemplated(item));
        for item in &mut items {
            let create_only = is_untemplated(item);
            (item.role, item.marks) = (Role::Apply, Rc::new(Marks { create_only, ..Marks::default() }));
            if !create_only {
                let metadata = &mut Rc::make_mut(&mut item.body)["metadata"];
                metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
                metadata["annotations"][RELEASE_NAME] = release.release.as_str().into();
                metadata["annotations"][RELEASE_NAMESPACE] = namespace.into();
            }
        }

        let previous = self.recognise(parse(release, &installed.unwrap_or_default())?, namespace).await?;
        let staying: HashSet<_> = items.iter().map(|item| item.id.clone()).collect();
        let dropped: Vec<_> = previous.iter().filter(|item| !staying.contains(&item.id)).collect();
        let store = observe(session, items.iter().chain(dropped.iter().copied()));
        items.extend(namespaces::check(session, &store, &items, &self.to_come, None, false).await?);
        let mut kept = Vec::new();
        for (item, live) in dropped.iter().zip(read_all(&store, dropped.iter().copied(), false).await?) {
            let Some(live) = live else { continue };
            let item = Item { role: Role::Remove, marks: Rc::default(), ..Item::of_live(item.resource.clone(), live) };
            if item.body.annotation("helm.sh/resource-policy") == Some("keep") {
                kept.push((item, Why::new(Reason::KeepMark, "it is marked helm.sh/resource-policy: keep")));
            } else {
                items.push(item);
            }
        }

        let previous = previous.into_iter().map(|item| (item.id, item.body)).collect();
        let forces_conflicts = release.args.for_command("upgrade").any(|flag| flag.starts_with("--force"));
        let upgrade = Upgrade { name: release.release.clone(), hooks, previous, forces_conflicts };
        let change = Change::in_store(session, store, items, false, None)?;
        // Helm heeds none of our guards.
        for (at, _) in change.items.iter().enumerate().filter(|(_, item)| item.role == Role::Remove) {
            change.decisions[at].borrow_mut().basis = Basis::Validated;
        }
        Ok(Change { release: Some(upgrade), kept, ..change.removing(Removal::new(session, Intent::Prune, None)) })
    }

    /// The documents whose kinds exist, in any version.
    async fn recognise(&self, documents: Vec<Document>, namespace: &str) -> Result<Vec<Item>, Fatal> {
        let mut items = Vec::new();
        for mut document in documents {
            let rough = rough_id(&document, namespace);
            let Some(resource) = self.resolver.any_version(&rough).await? else { continue };
            let (id, marks) =
                (resource.id(&rough.namespace, &rough.name), Rc::new(Marks::read(&document.body).unwrap_or_default()));
            // Helm will say what is wrong with it.
            drop(fields::prepare(&id, &mut document.body));
            items.push(Item { body: Rc::new(document.body), marks, ..Item::named(resource, id) });
        }
        Ok(items)
    }
}

/// The start of a rendered chart, up to its first template.
fn crds_directory(rendered: &[u8]) -> &[u8] {
    let is_template = |line: &[u8]| line.starts_with(b"# Source: ") && line.windows(11).any(|it| it == b"/templates/");
    let lines = rendered.split_inclusive(|byte| *byte == b'\n');
    &rendered[..lines.take_while(|line| !is_template(line)).map(<[u8]>::len).sum()]
}
