//! The one object that a request is about, and whether an answer is about it too.

use serde::Deserialize;

use crate::model::object::ObjectId;

#[derive(Clone, Debug)]
pub(super) enum Subject {
    Named(ObjectId),
    /// The server is to choose its name.
    Generated(ObjectId),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    name: String,
    namespace: String,
}

#[derive(Deserialize)]
struct Object {
    kind: String,
    #[serde(default)]
    metadata: Names,
}

#[derive(Deserialize)]
struct Status {
    kind: String,
    status: String,
    details: Option<Names>,
}

impl Subject {
    pub(super) fn is_shown_by(&self, answer: &[u8]) -> bool {
        let Ok(Object { kind, metadata }) = serde_json::from_slice(answer) else { return false };
        let (id, has_the_name) = match self {
            Self::Named(id) => (id, metadata.name == id.name),
            Self::Generated(id) => (id, !metadata.name.is_empty()),
        };
        has_the_name && metadata.namespace == id.namespace && (kind == id.kind || kind == "PartialObjectMetadata")
    }

    /// Aggregated APIs may leave the details out.
    pub(super) fn is_reported_deleted_by(&self, answer: &[u8]) -> bool {
        let (Self::Named(id), Ok(Status { kind, status, details })) = (self, serde_json::from_slice(answer)) else {
            return false;
        };
        kind == "Status"
            && status == "Success"
            && details.is_none_or(|details| details.name.is_empty() || details.name == id.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_answer_about_anything_else_is_not_believed() {
        let id = ObjectId::new("batch", "Job", "shop", "a");
        let (named, generated) = (Subject::Named(id.clone()), Subject::Generated(id));
        let object = |kind, namespace, name| json!({"kind": kind, "metadata": {"namespace": namespace, "name": name}});
        let shows = |subject: &Subject, answer: Value| subject.is_shown_by(answer.to_string().as_bytes());
        assert!(shows(&named, object("Job", "shop", "a")) && shows(&generated, object("Job", "shop", "ax7")));
        assert!(!shows(&named, object("Pod", "shop", "a")) && !shows(&named, object("Job", "other", "a")));
        assert!(!shows(&named, object("Job", "shop", "b")) && !shows(&generated, object("Job", "shop", "")));

        let deletes = |answer: Value| named.is_reported_deleted_by(answer.to_string().as_bytes());
        assert!(deletes(json!({"kind": "Status", "status": "Success", "details": {"name": "a"}})));
        assert!(!deletes(json!({"kind": "Status", "status": "Success", "details": {"name": "b"}})));
        assert!(!deletes(json!({"kind": "Status", "code": 401})));
    }
}
