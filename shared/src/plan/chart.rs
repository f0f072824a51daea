//! What `helm upgrade --install` would do. It can be validated and shown; only Helm carries it out.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::build::ChartPreview;
use super::{Action, Decision, Proof};
use crate::cluster::Request;
use crate::cluster::store::{observe, read_all};
use crate::model::api_error::ApiError;
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::{self, Json};
use crate::model::marks::{Marks, Moment};
use crate::model::object::ObjectId;
use crate::model::reason::Reason;
use crate::rules::cure::acts_on_the_cluster;
use crate::rules::fields;
use crate::rules::fields::helm::{MANAGER, RELEASE_NAME, RELEASE_NAMESPACE, is_helms};
use crate::source::helm::Release;
use crate::source::helm::releases::{Releases, parse};
use crate::source::manifest::Document;
use crate::source::resolve::{Resolver, rough_id};
use crate::write::Target;

/// What a preview knows of its release.
#[derive(Clone)]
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
    /// Whether a hook may change what the server says to the release's own objects.
    pub fn may_prepare_the_ground(&self) -> bool {
        let mut early =
            self.hooks.iter().filter(|hook| hook.runs_at(Moment::PreInstall) || hook.runs_at(Moment::PreUpgrade));
        early.any(|hook| acts_on_the_cluster(hook) || !(hook.id.is_job() || hook.id.is_pod()))
    }

    pub fn predict(&self, item: &Item, live: &Value) -> Value {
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

/// Sends Helm's write as a dry run, unless it would change nothing.
pub async fn try_as_helm(
    target: Target<'_>,
    upgrade: &Upgrade,
    live: Option<Rc<Value>>,
    patience: Option<Duration>,
) -> Result<Decision, ApiError> {
    let item @ Item { resource, id, body, .. } = target.item;
    let send = async |request: Request| {
        target.session.api.json(&request.dry_run().patience(patience).previous(live.clone())).await.map(Rc::new)
    };
    let decided =
        |action, after| Decision { action, proof: Proof::Validated, before: live.clone(), after: Some(after) };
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

/// Renders a release against the cluster. `resolver` learns of its kinds, for the later stages.
pub async fn preview(
    releases: Releases<'_>,
    release: &Release,
    resolver: &mut Resolver<'_>,
) -> Result<ChartPreview, Fatal> {
    let (helm, namespace) = (releases.helm()?, releases.namespace(release));
    let (installed, rendered) = tokio::join!(helm.manifest(release, namespace), helm.render(release, namespace));
    let (installed, rendered) = (installed.map_err(Fatal::failed)?, rendered.map_err(Fatal::failed)?);
    let mut documents = parse(release, &rendered)?;
    let untemplated = parse(release, crds_directory(&rendered))?;
    let untemplated: HashSet<_> = untemplated.iter().map(|document| rough_id(document, "").name).collect();
    resolver.learn_kinds(&documents);

    let moments = match installed {
        Some(_) => [Moment::PreUpgrade, Moment::PostUpgrade],
        None => [Moment::PreInstall, Moment::PostInstall],
    };
    let hooks = documents.extract_if(.., |document| document.body.annotation("helm.sh/hook").is_some()).collect();
    let mut hooks = recognise(resolver, hooks, namespace).await?;
    hooks.retain(|item| item.marks.hook.iter().any(|hook| moments.iter().any(|moment| hook.runs_at(*moment))));

    let mut items = resolver.for_release(namespace).resolve(documents).await?.items;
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

    let previous = recognise(resolver, parse(release, &installed.unwrap_or_default())?, namespace).await?;
    let staying: HashSet<_> = items.iter().map(|item| item.id.clone()).collect();
    let dropped: Vec<_> = previous.iter().filter(|item| !staying.contains(&item.id)).collect();
    let store = observe(&releases.session.api, dropped.iter().copied());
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
    Ok(ChartPreview { items, kept, upgrade })
}

/// The documents whose kinds exist, in any version.
async fn recognise(resolver: &Resolver<'_>, documents: Vec<Document>, namespace: &str) -> Result<Vec<Item>, Fatal> {
    let mut items = Vec::new();
    for mut document in documents {
        let rough = rough_id(&document, namespace);
        let Some(resource) = resolver.any_version(&rough).await? else { continue };
        let (id, marks) =
            (resource.id(&rough.namespace, &rough.name), Rc::new(Marks::read(&document.body).unwrap_or_default()));
        // Helm will say what is wrong with it.
        drop(fields::prepare(&id, &mut document.body));
        items.push(Item { body: Rc::new(document.body), marks, ..Item::named(resource, id) });
    }
    Ok(items)
}

/// The start of a rendered chart, up to its first template.
fn crds_directory(rendered: &[u8]) -> &[u8] {
    let is_template =
        |line: &[u8]| line.starts_with(b"# Source: ") && line.windows(11).any(|window| window == b"/templates/");
    let lines = rendered.split_inclusive(|byte| *byte == b'\n');
    &rendered[..lines.take_while(|line| !is_template(line)).map(<[u8]>::len).sum()]
}
