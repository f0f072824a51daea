//! The one finder of what an object refers to: where the name stands, and how the target is used. The order of a run,
//! what counts as in use, and versioned names all go by it.

mod fields;

use std::collections::HashSet;

use serde_json::Value;

pub use self::fields::CONTAINER_LISTS;
use self::fields::{
    ACCOUNT, CLAIM, CONFIG_MAP, Field, IN_CONTAINER, IN_POD, IN_VOLUME, Kind, SECRET, SERVICE, STORAGE_CLASS, global,
    local,
};
use crate::model::catalog::is_custom_group;
use crate::model::json::Json;
use crate::model::object::{ObjectId, RBAC_GROUP};
use crate::model::workload::{storage_class, template_pointer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// One variable's value.
    Env,
    EnvFrom,
    Volume,
    /// One source of a projected volume.
    Projected,
    PullSecret,
    /// What a volume's driver logs in with.
    VolumeCredentials,
    /// Any other field of a built-in kind, such as a Pod's account or an Ingress's certificate.
    Setting,
    /// A ServiceAccount's token, or a binding's subject. It need not exist first, and a token cannot.
    Listed,
    /// A field of a custom resource that is named like a reference.
    Guessed,
    /// A field of a custom resource such as `issuerRef`. It tells the target's kind, but not its group or scope.
    ByKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub target: ObjectId,
    /// A JSON pointer to the name. The default ServiceAccount is used without being named, and has none.
    pub pointer: Option<String>,
    pub usage: Usage,
    /// The keys that are read; empty for all of them.
    pub keys: Vec<String>,
    /// The Pod starts without it.
    pub is_optional: bool,
    /// Some container mounts it with `subPath` or `subPathExpr`.
    pub has_sub_path: bool,
}

impl Reference {
    pub fn means(&self, id: &ObjectId) -> bool {
        let ObjectId { kind, namespace, name, .. } = &self.target;
        match self.usage {
            Usage::ByKind => {
                id.kind == *kind && id.name == *name && (id.namespace.is_empty() || id.namespace == *namespace)
            }
            _ => *id == self.target,
        }
    }
    /// Whether a running container goes on with the old content after the target has changed.
    pub fn is_read_once(&self) -> bool {
        self.has_sub_path || matches!(self.usage, Usage::Env | Usage::EnvFrom)
    }
}

/// A JSON pointer to each Pod spec in an object. In a custom resource, a Pod spec is whatever has `containers`.
pub fn pod_spec_pointers(id: &ObjectId, body: &Value) -> Vec<String> {
    let mut pointers = Vec::from_iter(template_pointer(id).map(|template| format!("{template}/spec")));
    if is_custom_group(&id.group) {
        walk(&body["spec"], "", &mut "/spec".into(), &mut |_, value, at| {
            pointers.extend(value["containers"].is_array().then(|| at.to_owned()));
        });
    }
    pointers
}

/// Everything that an object names. Pointers start at `body`.
pub fn of(id: &ObjectId, body: &Value) -> Vec<Reference> {
    let mut finder = Finder { namespace: &id.namespace, found: of_pods(id, body) };
    finder.fields(body, "", fields::of_kind(id));
    match id.group_kind() {
        ("", "PersistentVolumeClaim") => finder.storage_class(body, ""),
        ("apps", "StatefulSet") => {
            for (index, claim) in body.items("spec.volumeClaimTemplates").iter().enumerate() {
                finder.storage_class(claim, &format!("/spec/volumeClaimTemplates/{index}"));
            }
        }
        // Deleting a Service takes these along, so a replaced one needs them written after it.
        ("", "Endpoints") => finder.add(SERVICE, &id.name, None, Usage::Setting, &Value::Null),
        (RBAC_GROUP, "RoleBinding" | "ClusterRoleBinding") => {
            let is_local = body.text("roleRef.kind") == "Role";
            let role = if is_local { local(RBAC_GROUP, "Role") } else { global(RBAC_GROUP, "ClusterRole") };
            finder.field(body, "", ("roleRef/name", role, Usage::Setting));
            for (index, subject) in
                body.items("subjects").iter().enumerate().filter(|(_, it)| it["kind"] == ACCOUNT.name)
            {
                finder.field(subject, &format!("/subjects/{index}"), ("name", ACCOUNT, Usage::Listed));
            }
        }
        (group, _) if is_custom_group(group) => {
            finder.guess(&body["spec"], "/spec");
            finder.by_kind(&body["spec"], "/spec");
        }
        _ => {}
    }
    finder.found
}

/// What the Pods of an object refer to. Pointers start at `body`.
pub fn of_pods(id: &ObjectId, body: &Value) -> Vec<Reference> {
    let mut finder = Finder { namespace: &id.namespace, found: Vec::new() };
    let pointers = pod_spec_pointers(id, body).into_iter();
    let specs: Vec<_> = pointers.map(|at| (body.pointer(&at).unwrap_or(&Value::Null), at)).collect();
    specs.iter().for_each(|(spec, at)| finder.pod_spec(spec, at));
    if is_custom_group(&id.group) {
        // Operators add fields of their own to a Pod spec.
        specs.iter().for_each(|(spec, at)| finder.guess(spec, at));
        let mut seen = HashSet::new();
        finder.found.retain(|reference| reference.pointer.as_ref().is_none_or(|pointer| seen.insert(pointer.clone())));
    }
    finder.found
}

/// What a Pod with this spec refers to. Pointers start at `spec`.
pub fn of_pod_spec(spec: &Value, namespace: &str) -> Vec<Reference> {
    let mut finder = Finder { namespace, found: Vec::new() };
    finder.pod_spec(spec, "");
    finder.found
}

struct Finder<'a> {
    namespace: &'a str,
    found: Vec<Reference>,
}

impl Finder<'_> {
    fn pod_spec(&mut self, spec: &Value, at: &str) {
        self.fields(spec, at, IN_POD);
        // The server keeps the older field in step with the newer one, which wins.
        match (spec.text("serviceAccountName"), spec.text("serviceAccount")) {
            ("", "") => self.add(ACCOUNT, "default", None, Usage::Setting, spec),
            (newer, older) if newer.is_empty() || newer == older => {
                self.fields(spec, at, &[("serviceAccount", ACCOUNT, Usage::Setting)]);
            }
            _ => {}
        }
        let mut with_sub_path = HashSet::new();
        for list in CONTAINER_LISTS {
            for (index, container) in spec.items(list).iter().enumerate() {
                self.fields(container, &format!("{at}/{list}/{index}"), IN_CONTAINER);
                let is_partial =
                    |mount: &&Value| ["subPath", "subPathExpr"].iter().any(|field| !mount.text(field).is_empty());
                with_sub_path
                    .extend(container.items("volumeMounts").iter().filter(is_partial).map(|mount| mount.text("name")));
            }
        }
        for (index, volume) in spec.items("volumes").iter().enumerate() {
            let first = self.found.len();
            self.fields(volume, &format!("{at}/volumes/{index}"), IN_VOLUME);
            for reference in &mut self.found[first..] {
                reference.has_sub_path = matches!(reference.usage, Usage::Volume | Usage::Projected)
                    && with_sub_path.contains(volume.text("name"));
            }
        }
    }

    fn fields(&mut self, holder: &Value, at: &str, fields: &[Field]) {
        fields.iter().for_each(|field| self.field(holder, at, *field));
    }

    fn field(&mut self, holder: &Value, at: &str, (path, kind, usage): Field) {
        match path.split_once('/') {
            None if let Some(name) = holder[path.replace("~1", "/")].as_str() => {
                self.add(kind, name, Some(format!("{at}/{path}")), usage, holder);
            }
            Some(("*", rest)) => {
                for (index, member) in holder.as_array().into_iter().flatten().enumerate() {
                    self.field(member, &format!("{at}/{index}"), (rest, kind, usage));
                }
            }
            Some((key, rest)) if holder.has(key) => {
                self.field(&holder[key], &format!("{at}/{key}"), (rest, kind, usage))
            }
            _ => {}
        }
    }

    fn storage_class(&mut self, claim: &Value, at: &str) {
        let name = storage_class(claim);
        let pointer = (claim.text("spec.storageClassName") == name).then(|| format!("{at}/spec/storageClassName"));
        self.add(STORAGE_CLASS, name, pointer, Usage::Setting, &Value::Null);
    }

    /// `issuerRef: {name: ca}` means an Issuer unless it gives a kind.
    fn by_kind(&mut self, value: &Value, at: &str) {
        walk(value, "", &mut at.into(), &mut |key, value, at| {
            let implied = match (key, key.strip_suffix("Ref").or(key.strip_suffix("Refs"))) {
                // The defaults of the Gateway API.
                ("certificateRefs", _) => "Secret".into(),
                ("backendRefs", _) => "Service".into(),
                ("parentRefs", _) => "Gateway".into(),
                (_, Some(stem)) if stem.is_ascii() && !stem.is_empty() => stem[..1].to_ascii_uppercase() + &stem[1..],
                _ => return,
            };
            let Some(name) = value["name"].as_str() else { return };
            let namespace = value["namespace"].as_str().unwrap_or(self.namespace);
            self.found.push(Reference {
                target: ObjectId::new("", value["kind"].as_str().unwrap_or(&implied), namespace, name),
                pointer: Some(format!("{at}/name")),
                usage: Usage::ByKind,
                keys: Vec::new(),
                is_optional: false,
                has_sub_path: false,
            });
        });
    }

    /// What a custom resource seems to name, in fields such as `tlsSecretName`.
    fn guess(&mut self, value: &Value, at: &str) {
        walk(value, "", &mut at.into(), &mut |key, value, at| {
            let key = key.to_ascii_lowercase();
            let names = |stem: &str| {
                ["name", "ref", "keyref"]
                    .iter()
                    .any(|end| key.strip_suffix(end).is_some_and(|rest| rest.ends_with(stem)))
                    || (key == stem && value.is_object())
            };
            let kind = match key.as_str() {
                "serviceaccountname" => ACCOUNT,
                "claimname" => CLAIM,
                "imagepullsecrets" => SECRET,
                _ if names("secret") => SECRET,
                _ if names("configmap") => CONFIG_MAP,
                _ => return,
            };
            match value.as_str() {
                Some(name) => self.add(kind, name, Some(at.into()), Usage::Guessed, value),
                None => self.add(kind, value.text("name"), Some(format!("{at}/name")), Usage::Guessed, value),
            }
        });
    }

    /// `holder` is the map in which the name stands.
    fn add(&mut self, kind: Kind, name: &str, pointer: Option<String>, usage: Usage, holder: &Value) {
        if name.is_empty() {
            return;
        }
        let keys = holder.items("items").iter().chain([holder]).filter_map(|item| item["key"].as_str());
        let elsewhere = holder["namespace"]
            .as_str()
            .filter(|given| matches!(usage, Usage::Guessed | Usage::Listed) && !given.is_empty());
        let namespace = if kind.is_namespaced { elsewhere.unwrap_or(self.namespace) } else { "" };
        self.found.push(Reference {
            target: ObjectId::new(kind.group, kind.name, namespace, name),
            pointer,
            usage,
            keys: keys.map(str::to_owned).collect(),
            // A kubelet only warns of a missing pull secret, and tries the pull without it.
            is_optional: holder.flag("optional") || usage == Usage::PullSecret,
            has_sub_path: false,
        });
    }
}

/// Calls `visitor` with every value under `value`, the key that it (or its list) stands under, and its pointer.
fn walk<'a>(value: &'a Value, key: &str, at: &mut String, visitor: &mut impl FnMut(&str, &'a Value, &str)) {
    visitor(key, value, at);
    let length = at.len();
    let mut descend = |member: &'a Value, key: &str, token: &str| {
        at.extend(["/", token]);
        walk(member, key, at, visitor);
        at.truncate(length);
    };
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, it)| descend(it, key, &key.replace('~', "~0").replace('/', "~1")))
        }
        Value::Array(list) => list.iter().enumerate().for_each(|(index, it)| descend(it, key, &index.to_string())),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec() -> Value {
        json!({
            "serviceAccountName": "account",
            "priorityClassName": "high",
            "imagePullSecrets": [{"name": "pull"}],
            "nodeSelector": {"secretName": "only-a-label"},
            "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "device"}],
            "initContainers": [{"envFrom": [{"secretRef": {"name": "whole", "optional": true}}]}],
            "containers": [{
                "env": [{"name": "A", "value": "a"}, {"valueFrom": {"configMapKeyRef": {"name": "one", "key": "k"}}}],
                "volumeMounts": [{"name": "a", "subPath": "file"}, {"name": "b"}],
            }],
            "volumes": [
                {"name": "a", "secret": {"secretName": "file", "items": [{"key": "x"}, {"key": "y"}]}},
                {"name": "b", "projected": {"sources": [{"downwardAPI": {}}, {"configMap": {"name": "part"}}]}},
                {"name": "c", "persistentVolumeClaim": {"claimName": "data"}},
                {"name": "d", "csi": {"nodePublishSecretRef": {"name": "login"}}},
            ],
        })
    }

    fn summary(references: &[Reference]) -> Vec<String> {
        references.iter().map(|it| format!("{:?} {}", it.usage, it.target.as_arguments())).collect()
    }

    #[test]
    fn each_reference_comes_with_the_way_it_is_used() {
        let found = of_pod_spec(&spec(), "n");
        let expected = [
            "Setting serviceaccount/account -n n",
            "Setting priorityclass.scheduling.k8s.io/high",
            "PullSecret secret/pull -n n",
            "Setting resourceclaimtemplate.resource.k8s.io/device -n n",
            "EnvFrom secret/whole -n n",
            "Env configmap/one -n n",
            "Volume secret/file -n n",
            "Projected configmap/part -n n",
            "Volume persistentvolumeclaim/data -n n",
            "VolumeCredentials secret/login -n n",
        ];
        assert_eq!(summary(&found), expected);
        let names =
            |test: fn(&Reference) -> bool| Vec::from_iter(found.iter().filter(|it| test(it)).map(|it| &it.target.name));
        assert_eq!(names(|it| it.is_optional), ["pull", "whole"]);
        assert_eq!(names(Reference::is_read_once), ["whole", "one", "file"]);
        assert_eq!(Vec::from_iter(found.iter().flat_map(|it| &it.keys)), ["k", "x", "y"]);
    }

    #[test]
    fn each_pointer_leads_to_the_name() {
        let template = json!({"spec": {"template": {"spec": spec()}}});
        let objects = [
            ("", "Pod", json!({"spec": spec()}), 10),
            ("apps", "Deployment", template.clone(), 10),
            ("batch", "CronJob", json!({"spec": {"jobTemplate": template}}), 10),
            ("example.org", "Fleet", json!({"spec": {"roles": {"a/b~c": [spec()]}}}), 11),
        ];
        for (group, kind, body, count) in objects {
            let found = of_pods(&ObjectId::new(group, kind, "n", "a"), &body);
            assert_eq!(found.len(), count, "{kind}");
            for reference in found {
                assert_eq!(body.pointer(&reference.pointer.unwrap()).unwrap(), &reference.target.name);
            }
        }
    }

    #[test]
    fn the_account_is_the_one_that_the_server_would_use() {
        let accounts =
            |spec: Value| Vec::from_iter(of_pod_spec(&spec, "n").into_iter().map(|it| (it.target.name, it.pointer)));
        let named = |name: &str, pointer: &str| (name.to_owned(), Some(pointer.to_owned()));
        assert_eq!(accounts(json!({})), [("default".into(), None)]);
        assert_eq!(accounts(json!({"serviceAccount": "old"})), [named("old", "/serviceAccount")]);
        let both = json!({"serviceAccount": "old", "serviceAccountName": "new"});
        assert_eq!(accounts(both), [named("new", "/serviceAccountName")]);
    }

    #[test]
    fn a_custom_resource_without_pods_only_has_guesses() {
        let id = ObjectId::new("example.org", "Certificate", "n", "a");
        let body =
            json!({"spec": {"tlsSecretName": "tls", "ca": {"configMapKeyRef": {"name": "ca"}}, "secret": "hunter2"}});
        assert_eq!(of_pods(&id, &body), []);
        let mut found = summary(&of(&id, &body));
        found.retain(|line| line.starts_with("Guessed"));
        found.sort();
        assert_eq!(found, ["Guessed configmap/ca -n n", "Guessed secret/tls -n n"]);
    }

    #[test]
    fn what_an_object_names_is_found_with_its_place() {
        let tls = json!({"spec": {"tls": [{"secretName": "a"}]}});
        let backend = json!({"spec": {"rules": [{"http": {"paths": [{"backend": {"service": {"name": "a"}}}]}}]}});
        let token = json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "a"}}});
        let gateway = json!({"spec": {"listeners": [{"tls": {"certificateRefs": [{"name": "a"}]}}]}});
        let issuer = json!({"spec": {"issuerRef": {"name": "a", "kind": "ClusterIssuer"}}});
        let abroad = json!({"spec": {"secretRef": {"name": "a", "namespace": "other"}}});
        for (group, kind, body, target) in [
            ("networking.k8s.io", "Ingress", tls, ObjectId::new("", "Secret", "n", "a")),
            ("networking.k8s.io", "Ingress", backend, ObjectId::new("", "Service", "n", "a")),
            ("", "Secret", token, ObjectId::new("", "ServiceAccount", "n", "a")),
            ("example.org", "Gateway", gateway, ObjectId::new("", "Secret", "n", "a")),
            ("example.org", "Certificate", issuer, ObjectId::new("example.org", "ClusterIssuer", "", "a")),
            ("example.org", "Store", abroad, ObjectId::new("", "Secret", "other", "a")),
        ] {
            let found = of(&ObjectId::new(group, kind, "n", "user"), &body);
            assert!(!found.is_empty() && found.iter().all(|reference| reference.means(&target)), "{found:?}");
            assert_eq!(body.pointer(found[0].pointer.as_ref().unwrap()).unwrap(), "a");
        }
    }
}
