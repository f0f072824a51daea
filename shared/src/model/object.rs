//! An object's identity, which has no version.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

pub const CRD_GROUP: &str = "apiextensions.k8s.io";
pub const CRD_KIND: &str = "CustomResourceDefinition";
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new("", "Namespace", "", name)
    }

    pub fn of_crd(name: &str) -> Self {
        Self::new(CRD_GROUP, CRD_KIND, "", name)
    }

    /// Stands for a Helm release among the objects of a run.
    pub fn of_release(namespace: &str, name: &str) -> Self {
        Self::new("helm.sh", "Release", namespace, name)
    }

    /// For matching: `("apps", "Deployment")`.
    pub fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is_namespace(&self) -> bool {
        self.group_kind() == ("", "Namespace")
    }

    pub fn is_crd(&self) -> bool {
        self.group_kind() == (CRD_GROUP, CRD_KIND)
    }

    /// Whether other objects cannot exist without it, and go with it.
    pub fn is_namespace_or_crd(&self) -> bool {
        self.is_namespace() || self.is_crd()
    }

    pub fn is_claim(&self) -> bool {
        self.group_kind() == ("", "PersistentVolumeClaim")
    }

    pub fn is_secret(&self) -> bool {
        self.group_kind() == ("", "Secret")
    }

    pub fn is_job(&self) -> bool {
        self.group_kind() == ("batch", "Job")
    }

    pub fn is_stateful_set(&self) -> bool {
        self.group_kind() == ("apps", "StatefulSet")
    }

    pub fn is_pod(&self) -> bool {
        self.group_kind() == ("", "Pod")
    }

    /// Whether deleting it destroys data that no manifest can bring back.
    pub fn holds_data(&self) -> bool {
        self.is_namespace() || self.is_crd() || self.is_claim() || self.group_kind() == ("", "PersistentVolume")
    }

    /// As `kubectl -o name` prints it: `deployment.apps/web`.
    pub fn short(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        format!("{}{dot}{}/{}", self.kind.to_lowercase(), self.group, self.name)
    }

    /// The words that name it in a kubectl command: `deployment.apps/web -n shop`.
    pub fn as_arguments(&self) -> String {
        if self.namespace.is_empty() { self.short() } else { format!("{} -n {}", self.short(), self.namespace) }
    }
}

/// `deployment.apps/web in namespace shop`
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())?;
        if self.namespace.is_empty() { Ok(()) } else { write!(f, " in namespace {}", self.namespace) }
    }
}

/// Splits `apps/v1` into its group and version; the core group is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.rsplit_once('/').unwrap_or(("", api_version))
}
