//! The requests that we make, as values.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::subject::Subject;
use crate::model::catalog::Resource;
use crate::model::json::Json;
use crate::model::object::ObjectId;
use crate::rules::deletion::Permit;

const JSON: &str = "application/json";
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Clone, Debug)]
pub struct Request {
    pub(super) method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    pub(super) accept: &'static str,
    pub(super) content_type: &'static str,
    pub(super) body: Bytes,
    /// The object that waits while the request is tried again.
    pub(super) about: Option<ObjectId>,
    subject: Option<Subject>,
    /// The object that the write changes, whose values an answer may quote.
    pub(super) previous: Option<Rc<Value>>,
    pub(super) patience: Option<Duration>,
    pub(super) dry_run: bool,
    /// Whether sending it twice does no more than sending it once.
    pub(super) repeatable: bool,
    pub(super) urgent: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeleteOptions {
    pub orphan: bool,
    /// The server keeps the object until its dependents are gone.
    pub foreground: bool,
    pub grace_period: Option<u32>,
}

fn collection_path(resource: &Resource, namespace: &str) -> String {
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    let scope = if resource.namespaced && !namespace.is_empty() {
        format!("/namespaces/{}", utf8_percent_encode(namespace, PATH_SEGMENT))
    } else {
        String::new()
    };
    format!("/{root}/{}{scope}/{}", resource.api_version(), resource.plural)
}

impl Request {
    /// A GET of any path.
    pub fn raw(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            about: None,
            subject: None,
            previous: None,
            patience: None,
            dry_run: false,
            repeatable: true,
            urgent: false,
        }
    }

    /// An empty namespace means all of them.
    pub fn list(resource: &Resource, namespace: &str) -> Self {
        Self::raw(collection_path(resource, namespace))
    }

    pub fn get(resource: &Resource, namespace: &str, name: &str) -> Self {
        let path = format!("{}/{}", collection_path(resource, namespace), utf8_percent_encode(name, PATH_SEGMENT));
        Self { subject: Some(Subject::Named(resource.id(namespace, name))), ..Self::raw(path) }
    }

    fn write(self, method: Method, id: &ObjectId, content_type: &'static str, body: &Value) -> Self {
        let body: Bytes = serde_json::to_vec(body).unwrap_or_default().into();
        Self { method, content_type, body, about: Some(id.clone()), ..self }
    }

    fn managed(self, manager: &str) -> Self {
        self.query("fieldManager", manager).query("fieldValidation", "Strict")
    }

    fn patch(resource: &Resource, id: &ObjectId, content_type: &'static str, body: &Value, manager: &str) -> Self {
        Self::get(resource, &id.namespace, &id.name).write(Method::PATCH, id, content_type, body).managed(manager)
    }

    pub fn apply(resource: &Resource, id: &ObjectId, body: &Value, manager: &str, force: bool) -> Self {
        let request = Self::patch(resource, id, "application/apply-patch+yaml", body, manager);
        let request = Self { body: yaml_safe(request.body), ..request };
        if force { request.query("force", "true") } else { request }
    }

    pub fn merge_patch(resource: &Resource, id: &ObjectId, patch: &Value, manager: &str) -> Self {
        Self::patch(resource, id, "application/merge-patch+json", patch, manager)
    }

    pub fn json_patch(resource: &Resource, id: &ObjectId, operations: &Value, manager: &str) -> Self {
        Self::patch(resource, id, "application/json-patch+json", operations, manager)
    }

    pub fn create(resource: &Resource, id: &ObjectId, body: &Value, manager: &str) -> Self {
        let request = Self::list(resource, &id.namespace).write(Method::POST, id, JSON, body).managed(manager);
        let subject = match (body.name(), body.has("metadata.generateName")) {
            ("", true) => Subject::Generated(id.clone()),
            (name, _) => Subject::Named(resource.id(&id.namespace, name)),
        };
        Self { repeatable: !body.name().is_empty(), subject: Some(subject), ..request }
    }

    pub fn update(resource: &Resource, id: &ObjectId, body: &Value, manager: &str) -> Self {
        Self::get(resource, &id.namespace, &id.name).write(Method::PUT, id, JSON, body).managed(manager)
    }

    /// There is no other way to build a delete, so none can go round the guards or hit a namesake.
    pub fn delete(permit: &Permit, options: DeleteOptions) -> Self {
        let (resource, id, uid) = (permit.resource(), permit.id(), permit.uid());
        let policy = match options {
            DeleteOptions { orphan: true, .. } => "Orphan",
            DeleteOptions { foreground: true, .. } => "Foreground",
            _ => "Background",
        };
        let mut body = json!({"preconditions": {"uid": uid}, "propagationPolicy": policy});
        if let Some(version) = permit.version() {
            body["preconditions"]["resourceVersion"] = version.into();
        }
        if let Some(seconds) = options.grace_period {
            body["gracePeriodSeconds"] = seconds.into();
        }
        Self::get(resource, &id.namespace, &id.name).write(Method::DELETE, id, JSON, &body)
    }

    pub fn query(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.query.push((key, value.into()));
        self
    }

    pub fn subresource(self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), ..self }
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// For a get or a watch: metadata only.
    pub fn metadata(self) -> Self {
        self.accept("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
    }

    /// For a list: metadata only.
    pub fn metadata_list(self) -> Self {
        self.accept("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
    }

    pub fn dry_run_if(self, dry_run: bool) -> Self {
        if !dry_run {
            return self;
        }
        // The server ignores a delete's query when there is a body.
        let mut body = self.body.clone();
        if self.method == Method::DELETE {
            let mut options: Value = serde_json::from_slice(&body).unwrap_or_default();
            options["dryRun"] = json!(["All"]);
            body = options.to_string().into();
        }
        Self { dry_run, body, ..self.query("dryRun", "All") }
    }

    pub fn dry_run(self) -> Self {
        self.dry_run_if(true)
    }

    /// Gives up on transient faults after this long; without it they are retried until the run stops.
    pub fn patience(self, patience: Option<Duration>) -> Self {
        Self { patience, ..self }
    }

    pub fn previous(self, previous: Option<Rc<Value>>) -> Self {
        Self { previous, ..self }
    }

    /// For a write of our own making: the server's warnings about it are not the user's business.
    pub fn unannounced(self) -> Self {
        Self { about: None, ..self }
    }

    /// Goes ahead of the queue of requests.
    pub fn urgent(self) -> Self {
        Self { urgent: true, ..self }
    }

    pub(super) fn changes_something(&self) -> bool {
        self.method != Method::GET && !self.dry_run
    }

    /// Whether a successful answer can be the API server's. A gateway's login page comes with a 200 too.
    pub(super) fn is_answered_by(&self, body: &[u8]) -> bool {
        let Some(subject) = &self.subject else { return true };
        subject.is_shown_by(body) || (self.method == Method::DELETE && subject.is_reported_deleted_by(body))
    }

    pub(super) fn uri(&self) -> String {
        if self.query.is_empty() {
            return self.path.clone();
        }
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        format!("{}?{query}", self.path)
    }
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON leaves unescaped.
fn yaml_safe(json: Bytes) -> Bytes {
    let unsafe_in_yaml =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let text = String::from_utf8_lossy(&json);
    if !text.contains(unsafe_in_yaml) {
        return json;
    }
    let escape = |c: char| if unsafe_in_yaml(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into()
}
