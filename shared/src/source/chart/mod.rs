//! A chart as a source: the manifests of a rendering, or of one of Helm's records.

mod installed;
mod manifest;

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Map;
use serde_json::Value;

use super::images::{self, Image};
use super::manifest::{Document, parse};
use crate::helm::Package;
use crate::helm::{Chart, NewRevision, Options, Records, Release, Renderer, Revision, Sight};
use crate::model::error::{Exit, Fatal};
use crate::model::item::Item;
use crate::model::json::Json;
use crate::model::marks::{CONFIG_DIGEST, EDITION, Moment};
use crate::model::object::ObjectId;
use crate::model::pace::on_thread;
use crate::rules::crds::DeployedChart;
use crate::session::Session;
use crate::source::resolve::rough_id_of;

pub use self::installed::Installed;
use self::installed::Present;

/// The manifests of one revision. The objects have Helm's marks, which hooks do not get.
#[derive(Clone, Default)]
pub struct Manifests {
    pub objects: Vec<Document>,
    /// Each with whether it has run with success in that revision.
    pub hooks: Vec<(Document, bool)>,
}

/// What a release is to become.
#[derive(Clone)]
pub struct Rendered {
    /// As it is in the cluster.
    pub release: Rc<Release>,
    pub revision: Revision,
    pub manifests: Rc<Manifests>,
    /// Those of the release's [present](Release::present) revisions.
    pub earlier: Vec<Rc<Manifests>>,
    pub options: Options,
    /// The number of the revision that it was read from, if it was not rendered.
    pub rollback_to: Option<u64>,
    source_digest: Option<String>,
    /// The names of `--image` that it has.
    pub images: Vec<String>,
    /// Its notes may hold what the chart has looked up.
    pub may_quote_secrets: bool,
    /// The objects that a rollback leaves out, or gives another manifest.
    pub amendments: HashMap<ObjectId, Option<Value>>,
}

/// What a chart has to offer, even if it cannot be rendered yet.
pub struct Attempt {
    pub rendered: Result<Rendered, Fatal>,
    pub crds: Vec<Document>,
    pub chart: DeployedChart,
    pub sight: Sight,
    pub options: Options,
    pub records: Records,
}

impl Attempt {
    pub fn of_record(rendered: Rendered) -> Self {
        let (name, version) = (rendered.revision.chart_name().into(), rendered.revision.chart_version().into());
        Self {
            chart: DeployedChart { release: rendered.id().clone(), name, version, crd_files: Vec::new() },
            crds: Vec::new(),
            sight: Sight::default(),
            options: rendered.options.clone(),
            records: rendered.release.records.clone(),
            rendered: Ok(rendered),
        }
    }
}

/// By path, the files in `crds/` that the chart's default values ask for. They can be megabytes.
fn parse_usual_crds(package: &Package) -> HashMap<String, Result<Vec<Document>, Fatal>> {
    let files = package.crds(Some(&Value::Object(Map::new())));
    files.into_iter().map(|(path, content)| (path.clone(), parse(content, &path))).collect()
}

pub async fn render(session: &Session, renderer: &Renderer, chart: &Chart, images: &[Image]) -> Result<Attempt, Fatal> {
    let (api, id) = (&session.api, chart.release_id(&session.api.connection.namespace));
    let options = chart.args.options().map_err(Fatal::input)?;
    let records = Records::read_when_free(session, &id).await?;
    let rendering = async {
        let source = records.last_good().or(records.newest()).filter(|_| options.reuses_values && records.exists());
        let reused = match source {
            Some(record) => Some(record.read(api).await?),
            None => None,
        };
        renderer.render(chart, &records, reused.as_ref(), parse_usual_crds).await
    };
    let (rendering, present) = tokio::try_join!(rendering, Present::read(session, &records))?;
    session.events.warn_all(rendering.warnings.iter().map(|warning| format!("release {}: helm: {warning}", id.name)));

    let (package, mut parsed) = (rendering.package, rendering.prepared);
    let skips_crds = options.skip_crds;
    let edits = format!("{images:?}");
    let values = rendering.revision.as_ref().ok().map(|revision| revision.values().0.clone());
    let (name, version) = package.name_and_version();
    let inspection = on_thread(move || {
        let files = if skips_crds { Vec::new() } else { package.crds(values.as_ref()) };
        let crds: Result<Vec<_>, _> =
            files.iter().map(|(path, content)| parsed.remove(path).unwrap_or_else(|| parse(content, path))).collect();
        Ok((
            Vec::from_iter(crds?.into_iter().flatten()),
            package.sight(&values.unwrap_or_default()),
            package.digest(&edits),
        ))
    });
    let is_hopeless = rendering.is_hopeless;
    let rendered = match rendering.revision {
        Ok(mut revision) => {
            let mut found = Vec::new();
            if !images.is_empty() {
                manifest::edit(&mut revision, |body| found.extend(images::set(images, body)));
            }
            let images = found.into_iter().map(String::from).collect();
            Rendered::of(session, present, revision, options.clone())
                .await
                .map(|rendered| Rendered { images, ..rendered })
        }
        Err(error) => Err(Fatal::failed(format!("helm cannot render the chart: {error}"))),
    };
    let (crds, sight, digest) = inspection.await?;
    let sight = if is_hopeless { Sight::default() } else { sight };
    let rendered = rendered.map(|rendered| Rendered {
        source_digest: Some(digest),
        may_quote_secrets: sight.objects || sight.in_notes,
        ..rendered
    });
    Ok(Attempt {
        rendered,
        crds,
        sight,
        options,
        records,
        chart: DeployedChart { release: id, name, version, crd_files: Vec::new() },
    })
}

impl Manifests {
    pub async fn of(session: &Session, release: &ObjectId, revision: &Revision) -> Result<Self, Fatal> {
        let all = manifest::read(release, revision).await?;
        all.documents().for_each(|document| session.events.secrets().learn(&document.body));
        Ok(all)
    }

    /// What a record holds is no input that could be corrected.
    pub async fn of_record(session: &Session, release: &ObjectId, revision: &Revision) -> Result<Self, Fatal> {
        Self::of(session, release, revision).await.map_err(|fatal| Fatal { exit: Exit::Failed, ..fatal })
    }

    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.objects.iter().chain(self.hooks.iter().map(|(hook, _)| hook))
    }
}

fn are_equal<'a>(own: impl Iterator<Item = &'a Document>, theirs: impl Iterator<Item = &'a Document>) -> bool {
    own.map(|document| &document.body).eq(theirs.map(|document| &document.body))
}

impl Rendered {
    async fn of(session: &Session, present: Present, revision: Revision, options: Options) -> Result<Self, Fatal> {
        let Present { release, manifests: earlier } = present;
        // An unchanged release has been parsed while Helm was at work. Whether its hooks have run matters only to a record.
        let texts = |revision: &Revision| Vec::from_iter(revision.hooks().map(|(_, text, _)| text.to_owned()));
        let is_record = revision.number() < release.records.next_number();
        let twin = release.present.iter().position(|other| {
            !is_record && other.manifest() == revision.manifest() && texts(other) == texts(&revision)
        });
        let manifests = match twin {
            Some(at) => earlier[at].clone(),
            None => Rc::new(Manifests::of(session, release.id(), &revision).await?),
        };
        Ok(Self {
            release,
            revision,
            manifests,
            earlier,
            options,
            rollback_to: None,
            source_digest: None,
            images: Vec::new(),
            may_quote_secrets: false,
            amendments: HashMap::new(),
        })
    }

    /// For going back to a revision. It needs neither the chart nor helm.
    pub async fn from_record(
        session: &Session,
        records: &Records,
        revision: Revision,
        options: Options,
    ) -> Result<Self, Fatal> {
        let (present, rollback_to) = (Present::read(session, records).await?, Some(revision.number()));
        Ok(Self { rollback_to, ..Self::of(session, present, revision, options).await? })
    }

    pub fn id(&self) -> &ObjectId {
        self.release.id()
    }

    /// Its objects, as they are to be applied.
    pub fn objects(&self) -> Vec<Document> {
        let amended = |document: &Document| {
            let id = rough_id_of(&document.body, &self.id().namespace);
            match self.amendments.get(&id).or_else(|| self.amendments.get(&ObjectId { namespace: String::new(), ..id }))
            {
                Some(body) => Some(Document { body: body.clone()?, origin: document.origin.clone() }),
                None => Some(document.clone()),
            }
        };
        self.manifests.objects.iter().filter_map(amended).collect()
    }

    pub fn last_good_objects(&self) -> &[Document] {
        self.earlier.first().filter(|_| self.release.last_good().is_some()).map_or(&[], |manifests| &manifests.objects)
    }

    /// When its hooks run: before its objects, and after.
    pub fn moments(&self) -> [Moment; 2] {
        match (self.rollback_to, self.release.records.last_good()) {
            (Some(_), _) => [Moment::PreRollback, Moment::PostRollback],
            (None, Some(_)) => [Moment::PreUpgrade, Moment::PostUpgrade],
            (None, None) => [Moment::PreInstall, Moment::PostInstall],
        }
    }

    /// The same, with the digests and editions that `--restart-on-change` has given `items`.
    pub fn stamped(&self, items: &[&Item]) -> Self {
        let stamps = |body: &Value| {
            [(String::new(), EDITION), ("/spec/template".into(), CONFIG_DIGEST)]
                .map(|(place, key)| Some((body.pointer(&place)?.annotation(key)?.to_owned(), place, key)))
        };
        let stamped = Vec::from_iter(items.iter().filter(|item| stamps(&item.body).iter().any(Option::is_some)));
        let stamp = |body: &mut Value| {
            let id = rough_id_of(body, &self.id().namespace);
            let item = stamped.iter().rfind(|item| item.id == id);
            for (value, place, key) in item.into_iter().flat_map(|item| stamps(&item.body)).flatten() {
                if let Some(holder) = body.pointer_mut(&place) {
                    super::config::annotate(holder, key, &value);
                }
            }
        };
        let mut all = self.clone();
        if !stamped.is_empty() {
            manifest::edit(&mut all.revision, stamp);
            let Manifests { objects, hooks } = Rc::make_mut(&mut all.manifests);
            let hooks = hooks.iter_mut().map(|(hook, _)| hook);
            objects.iter_mut().chain(hooks).for_each(|document| stamp(&mut document.body));
        }
        all
    }

    /// Whether the deployed revision has just these hooks.
    pub fn has_deployed_hooks(&self) -> bool {
        let deployed = self.earlier.last().filter(|_| self.release.deployed().is_some());
        deployed.is_some_and(|deployed| self.has_hooks_of(deployed))
    }

    fn has_hooks_of(&self, other: &Manifests) -> bool {
        are_equal(self.manifests.hooks.iter().map(|(hook, _)| hook), other.hooks.iter().map(|(hook, _)| hook))
    }

    /// The number of the last good revision, if that says all that this one would.
    ///
    /// Hooks are often named at random or after the revision, so they may differ as long as the chart's files do not.
    pub fn repeats(&self) -> Option<u64> {
        let (record, good) = self.release.records.last_good().zip(self.release.last_good())?;
        let has_same_files = match (record.source_digest(), &self.source_digest) {
            (Some(theirs), Some(own)) => theirs == own,
            _ => self.rollback_to.is_none() && self.images.is_empty() && self.revision.has_same_templates(good),
        };
        let has_labels = self.options.labels.iter().all(|(key, value)| record.label(key).unwrap_or("null") == value);
        let is_same = self.revision.has_same_settings(good)
            && are_equal(self.manifests.objects.iter(), self.earlier.first()?.objects.iter())
            && (has_same_files || self.has_hooks_of(self.earlier.first()?));
        (is_same && has_labels).then(|| good.number())
    }

    pub fn to_record(&self, leftovers: Vec<ObjectId>, set_id: Option<String>) -> NewRevision {
        NewRevision {
            release: self.release.clone(),
            content: self.revision.clone(),
            options: self.options.clone(),
            rollback_to: self.rollback_to,
            source_digest: self.source_digest.clone(),
            leftovers,
            set_id,
            is_undo: false,
        }
    }
}
