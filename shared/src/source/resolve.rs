//! Turns documents into items: finds each one's kind and namespace, reads its marks, and refuses bad input.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::config::versions;
use crate::cluster::{Backoff, patience};
use crate::model::catalog::{self, Resource};
use crate::model::error::{Fatal, Why};
use crate::model::item::{Item, Role};
use crate::model::json::Json;
use crate::model::marks::{self, BadMark, Marks, Moment};
use crate::model::object::{CRD_GROUP, CRD_KIND, ObjectId, split_api_version};
use crate::model::pace::give_way;
use crate::model::selector::Selector;
use crate::rules::fields;
use crate::session::Session;
use crate::source::Input;
use crate::source::manifest::Document;

#[derive(Clone)]
pub struct Resolver<'a> {
    session: &'a Session,
    role: Role,
    /// Where objects that name no namespace go.
    pub namespace: String,
    /// As in kubectl, `-n` refuses an object of another namespace; not so for a set or stages, which may span several.
    pub enforces_namespace: bool,
    pub selector: Option<Selector>,
    /// The Helm release whose objects these are.
    release: Option<Rc<ObjectId>>,
    /// Whether something has just run that may have added kinds which discovery does not show yet.
    pub expects_new_kinds: bool,
    /// Whether hooks that run only on the way back are wanted.
    pub keeps_rollback_hooks: bool,
    /// Whether test hooks are wanted.
    pub keeps_tests: bool,
    /// The kinds that the CRDs seen so far define.
    defined: Vec<Rc<Resource>>,
    /// The groups and kinds whose CRDs have been looked for.
    gone: RefCell<HashSet<(String, String)>>,
}

#[derive(Clone, Default)]
pub struct Resolved {
    pub items: Vec<Item>,
    /// In the input, but not to be touched: unselected, or marked so.
    pub bystanders: Vec<Item>,
    /// Objects of a custom kind that the cluster does not have, with their API version.
    pub unserved: Vec<(ObjectId, String)>,
    /// Documents whose kind an APIService in the input is yet to serve.
    pub postponed: Vec<Document>,
    /// The test hooks, if they are wanted.
    pub tests: Vec<Item>,
}

enum Kind {
    Known(Rc<Resource>),
    Unknown(Fatal),
}

/// A document's identity, without asking the cluster whether its kind is namespaced.
pub fn rough_id(document: &Document, namespace: &str) -> ObjectId {
    rough_id_of(&document.body, namespace)
}

pub fn rough_id_of(body: &Value, namespace: &str) -> ObjectId {
    let namespace = if body.namespace().is_empty() { namespace } else { body.namespace() };
    let name = if body.name().is_empty() { body.text("metadata.generateName") } else { body.name() };
    ObjectId::new(split_api_version(body.text("apiVersion")).0, body.text("kind"), namespace, name)
}

/// The kinds that the CRDs among these documents define.
pub fn defined_kinds<'d>(documents: impl IntoIterator<Item = &'d Document>) -> Vec<Rc<Resource>> {
    let crds = documents.into_iter().filter(|document| rough_id(document, "").group_kind() == (CRD_GROUP, CRD_KIND));
    crds.flat_map(|crd| Resource::defined_by(&crd.body)).map(Rc::new).collect()
}

fn bad(document: &Document, path: &[&str], problem: impl AsRef<str>) -> Fatal {
    Fatal::input(format!("{}: {}: {}", document.origin.at(path), rough_id(document, "").short(), problem.as_ref()))
}

pub fn read_marks(document: &Document) -> Result<Marks, Fatal> {
    Marks::read(&document.body).map_err(|mark| bad_mark(document, &mark))
}

fn bad_mark(document: &Document, mark: &BadMark) -> Fatal {
    bad(document, &["metadata", "annotations", &mark.key], format!("{} {}", mark.key, mark.problem))
}

impl<'a> Resolver<'a> {
    pub fn new(session: &'a Session, input: &Input, role: Role) -> Self {
        let spans_namespaces = input.applyset.is_some() || input.stages.iter().any(|stage| stage.name.is_some());
        Self {
            session,
            role,
            namespace: session.api.connection.namespace.clone(),
            enforces_namespace: input.namespace.is_some() && !spans_namespaces,
            selector: input.selector.clone(),
            release: None,
            expects_new_kinds: false,
            keeps_rollback_hooks: false,
            keeps_tests: false,
            defined: Vec::new(),
            gone: RefCell::default(),
        }
    }

    /// For the objects of a Helm release.
    pub fn for_release(&self, release: &ObjectId) -> Self {
        Self {
            namespace: release.namespace.clone(),
            enforces_namespace: false,
            selector: None,
            release: Some(Rc::new(release.clone())),
            ..self.clone()
        }
    }

    fn marks_of(&self, document: &Document) -> Result<Marks, Fatal> {
        match self.release.as_ref().map(|_| Marks::read_in_chart(&document.body)) {
            None => read_marks(document),
            // What is installed cannot be corrected.
            Some(Err(_)) if self.role != Role::Apply => Ok(Marks::read_live(&document.body)),
            Some(marks) => marks.map_err(|mark| bad_mark(document, &mark)),
        }
    }

    pub fn check_marks(&self, documents: &[&Document]) -> Result<(), Fatal> {
        documents.iter().try_for_each(|document| self.marks_of(document).map(drop))
    }

    pub fn learn_kinds<'d>(&mut self, documents: impl IntoIterator<Item = &'d Document>) {
        self.add_kinds(&defined_kinds(documents));
    }

    pub fn add_kinds(&mut self, kinds: &[Rc<Resource>]) {
        self.defined.extend_from_slice(kinds);
    }

    pub async fn resolve(&mut self, mut documents: Vec<Document>) -> Result<Resolved, Fatal> {
        documents.iter().for_each(|document| self.session.events.secrets().learn(&document.body));
        let is_selected = |document: &Document| {
            self.selector.as_ref().is_none_or(|selector| selector.matches(document.body.at("metadata.labels")))
        };
        let mut passed_over: Vec<Document> = documents
            .extract_if(.., |document| {
                !is_selected(document) || (self.release.is_none() && marks::is_local_config(&document.body))
            })
            .collect();
        self.learn_kinds(&documents);
        let api_services: Vec<String> =
            (documents.iter().filter(|document| document.body.text("kind") == "APIService"))
                .map(|document| format!("{}/{}", document.body.text("spec.group"), document.body.text("spec.version")))
                .collect();
        let mut resolved = Resolved::default();
        let mut seen: HashMap<ObjectId, usize> = HashMap::new();
        let mut backoff = Backoff::default();
        for document in documents {
            give_way().await;
            let marks = self.marks_of(&document)?;
            for doubt in &marks.doubts {
                self.session.events.warn(bad_mark(&document, doubt).message);
            }
            if self.keeps_tests && marks.hook.as_ref().is_some_and(|hook| hook.runs_at(Moment::Test)) {
                match self.kind_of(&document).await? {
                    Kind::Known(resource) => {
                        resolved.tests.push(self.item(document.clone(), resource, marks.clone())?)
                    }
                    Kind::Unknown(error) => return Err(error),
                }
            }
            if marks.ignored && !(self.keeps_rollback_hooks && marks::is_rollback_hook(&document.body)) {
                passed_over.push(document);
                continue;
            }
            let is_to_come = self.role == Role::Apply
                && self.release.is_none()
                && api_services.iter().any(|served| served == document.body.text("apiVersion"));
            let mut kind = self.kind_of(&document).await?;
            while matches!(kind, Kind::Unknown(_))
                && self.expects_new_kinds
                && !is_to_come
                && backoff.again(patience::DISCOVERY).await
            {
                self.session.api.forget_catalog();
                kind = self.kind_of(&document).await?;
            }
            match kind {
                Kind::Known(resource) => {
                    self.add(self.item(document, resource, marks)?, &mut resolved.items, &mut seen)?
                }
                Kind::Unknown(_) if is_to_come => resolved.postponed.push(document),
                Kind::Unknown(_) if self.role == Role::Remove && self.is_kind_gone(&document).await? => {
                    resolved
                        .unserved
                        .push((rough_id(&document, &self.namespace), document.body.text("apiVersion").into()));
                }
                Kind::Unknown(error) => return Err(error),
            }
        }
        if self.role != Role::Apply {
            versions::existing(self.session, &mut resolved.items, self.role).await?;
        }
        let bystanders = self.recognise(passed_over).await?.into_iter();
        resolved.bystanders = bystanders.map(|item| Item { body: Rc::default(), origin: None, ..item }).collect();
        Ok(resolved)
    }

    /// Items for documents that are not to be applied, so that neither a fault nor a kind that the cluster lacks matters.
    pub async fn recognise(&self, documents: Vec<Document>) -> Result<Vec<Item>, Fatal> {
        let mut items = Vec::new();
        for mut document in documents {
            give_way().await;
            let rough = rough_id(&document, &self.namespace);
            let Some(resource) = self.any_version(&rough).await? else { continue };
            let (id, marks) =
                (resource.id(&rough.namespace, &rough.name), Rc::new(self.marks_of(&document).unwrap_or_default()));
            drop(fields::prepare(&id, &mut document.body));
            items.push(Item {
                body: Rc::new(document.body),
                origin: Some(document.origin),
                marks,
                release: self.release.clone(),
                ..Item::named(resource, id)
            });
        }
        Ok(items)
    }

    pub async fn any_version(&self, id: &ObjectId) -> Result<Option<Rc<Resource>>, Fatal> {
        let defined =
            || self.defined.iter().find(|resource| (&resource.group, &resource.kind) == (&id.group, &id.kind)).cloned();
        Ok(self.session.api.resource(&id.group, &id.kind).await?.or_else(defined))
    }

    async fn kind_of(&self, document: &Document) -> Result<Kind, Fatal> {
        let (api_version, kind) = (document.body.text("apiVersion"), document.body.text("kind"));
        let (group, version) = split_api_version(api_version);
        let defined = || self.defined.iter().filter(|resource| resource.group == group && resource.kind == kind);
        let without_discovery = catalog::stable(group, kind).filter(|resource| resource.version == version);
        let to_come = defined().find(|resource| resource.version == version).cloned();
        if let Some(resource) = without_discovery.or_else(|| to_come.clone().filter(|_| self.role == Role::Apply)) {
            return Ok(Kind::Known(resource));
        }
        let catalog = self.session.api.catalog().await?;
        // Only a write is bound to the manifest's version.
        let other_version = || catalog.preferred(group, kind).filter(|_| self.role != Role::Apply);
        if let Some(resource) = catalog.exact(api_version, kind).or_else(other_version).or(to_come) {
            return Ok(Kind::Known(resource));
        }
        if let Some(outage) = catalog.outage(group) {
            return Ok(Kind::Unknown(Fatal::failed(bad(document, &[], outage).message)));
        }
        let alternatives: Vec<Rc<Resource>> =
            catalog.alternatives(group, kind).into_iter().chain(defined().cloned()).collect();
        let problem = match alternatives.first() {
            Some(served) if served.kind != kind => format!("the kind {kind} is unknown; did you mean {}?", served.kind),
            Some(served) => {
                format!("the cluster does not serve {kind} in {api_version}; it serves {}", served.api_version())
            }
            None if catalog::is_custom_group(group) => format!(
                "the kind {kind} of {api_version} is unknown: its CRD is neither in the cluster nor in the input"
            ),
            None => format!("the kind {kind} of {api_version} is unknown"),
        };
        let field = if alternatives.first().is_some_and(|served| served.kind == kind) { "apiVersion" } else { "kind" };
        Ok(Kind::Unknown(bad(document, &[field], problem)))
    }

    /// Whether an unknown kind is one whose CRD has been deleted, as against a typo or a broken APIService.
    async fn is_kind_gone(&self, document: &Document) -> Result<bool, Fatal> {
        let (id, catalog) = (rough_id(document, ""), self.session.api.catalog().await?);
        let is_misspelt = catalog.alternatives(&id.group, &id.kind).iter().any(|served| served.group == id.group);
        let may_be_gone = catalog::is_custom_group(&id.group) && catalog.outage(&id.group).is_none() && !is_misspelt;
        if may_be_gone && self.gone.borrow_mut().insert((id.group.clone(), id.kind.clone())) {
            let unseen = |why: Why| Fatal::failed(bad(document, &[], why.message).message);
            self.session.api.confirm_kind_is_gone(&id.group, &id.kind).await.map_err(unseen)?;
        }
        Ok(may_be_gone)
    }

    fn item(&self, mut document: Document, resource: Rc<Resource>, marks: Marks) -> Result<Item, Fatal> {
        let rough = rough_id(&document, &self.namespace);
        let id = resource.id(&rough.namespace, &rough.name);
        if self.enforces_namespace && resource.namespaced && id.namespace != self.namespace {
            let problem = format!("its namespace is {}, but -n says {}", id.namespace, self.namespace);
            return Err(bad(&document, &["metadata", "namespace"], problem));
        }
        if matches!(id.name.as_str(), "." | "..") || id.name.contains(['/', '%']) {
            return Err(bad(&document, &["metadata", "name"], "a name may not be . or .., nor contain / or %"));
        }
        let uid = Some(document.body.uid().to_owned()).filter(|uid| self.role == Role::Remove && !uid.is_empty());
        if let Err((path, problem)) = fields::prepare(&id, &mut document.body)
            && self.role == Role::Apply
        {
            return Err(bad(&document, &path.iter().map(String::as_str).collect::<Vec<&str>>(), problem));
        }
        let (body, origin) = (Rc::new(document.body), Some(document.origin));
        Ok(Item {
            body,
            uid,
            origin,
            marks: Rc::new(marks),
            role: self.role,
            release: self.release.clone(),
            ..Item::named(resource, id)
        })
    }

    fn add(&self, item: Item, items: &mut Vec<Item>, seen: &mut HashMap<ObjectId, usize>) -> Result<(), Fatal> {
        let place = |item: &Item| item.origin.as_ref().map(ToString::to_string).unwrap_or_default();
        if item.has_generated_name() {
            if self.role == Role::Apply {
                items.push(item);
            } else {
                self.session.events.warn(format!(
                    "{}: skipping {}: its name is generated",
                    place(&item),
                    item.id.short()
                ));
            }
            return Ok(());
        }
        let Some((at, first)) = seen.get(&item.id).map(|&at| (at, &items[at])) else {
            seen.insert(item.id.clone(), items.len());
            items.push(item);
            return Ok(());
        };
        // A chart may define one hook for installs and another of the same name for upgrades.
        let run_apart = |a: &Item, b: &Item| {
            a.marks
                .hook
                .as_ref()
                .zip(b.marks.hook.as_ref())
                .is_some_and(|(a, b)| !a.moments.iter().any(|moment| b.runs_at(*moment)))
        };
        if run_apart(first, &item) || (self.release.is_some() && first.is_hook() != item.is_hook()) {
            items.push(item);
        } else if self.release.is_some() {
            // Helm applies one after the other.
            if first.body != item.body && self.role == Role::Apply {
                self.session.events.warn(format!(
                    "{}: {} is also at {}; the last counts",
                    place(&item),
                    item.id,
                    place(first)
                ));
            }
            items[at] = item;
        } else if first.body != item.body && self.role == Role::Apply {
            return Err(Fatal::input(format!(
                "{}: {} is given twice with different content\nIt is also at {}.",
                place(&item),
                item.id,
                place(first)
            )));
        }
        Ok(())
    }
}
