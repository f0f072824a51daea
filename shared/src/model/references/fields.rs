//! The fields in which built-in kinds name other objects.

use super::Usage;
use crate::model::object::ObjectId;

#[derive(Clone, Copy)]
pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    pub is_namespaced: bool,
}

pub const fn local(group: &'static str, name: &'static str) -> Kind {
    Kind { group, name, is_namespaced: true }
}

pub const fn global(group: &'static str, name: &'static str) -> Kind {
    Kind { group, name, is_namespaced: false }
}

pub const CONFIG_MAP: Kind = local("", "ConfigMap");
pub const SECRET: Kind = local("", "Secret");
pub const ACCOUNT: Kind = local("", "ServiceAccount");
pub const CLAIM: Kind = local("", "PersistentVolumeClaim");
pub const SERVICE: Kind = local("", "Service");
pub const STORAGE_CLASS: Kind = global("storage.k8s.io", "StorageClass");
const DEVICE_CLAIM: Kind = local("resource.k8s.io", "ResourceClaim");
const DEVICE_CLAIM_TEMPLATE: Kind = local("resource.k8s.io", "ResourceClaimTemplate");

/// A path to a name, in which `*` stands for each member of a list.
pub type Field = (&'static str, Kind, Usage);

pub const IN_POD: &[Field] = &[
    ("serviceAccountName", ACCOUNT, Usage::Setting),
    ("priorityClassName", global("scheduling.k8s.io", "PriorityClass"), Usage::Setting),
    ("runtimeClassName", global("node.k8s.io", "RuntimeClass"), Usage::Setting),
    ("imagePullSecrets/*/name", SECRET, Usage::PullSecret),
    ("resourceClaims/*/resourceClaimName", DEVICE_CLAIM, Usage::Setting),
    ("resourceClaims/*/resourceClaimTemplateName", DEVICE_CLAIM_TEMPLATE, Usage::Setting),
    // As they were written before Kubernetes 1.31.
    ("resourceClaims/*/source/resourceClaimName", DEVICE_CLAIM, Usage::Setting),
    ("resourceClaims/*/source/resourceClaimTemplateName", DEVICE_CLAIM_TEMPLATE, Usage::Setting),
];

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

pub const IN_CONTAINER: &[Field] = &[
    ("env/*/valueFrom/configMapKeyRef/name", CONFIG_MAP, Usage::Env),
    ("env/*/valueFrom/secretKeyRef/name", SECRET, Usage::Env),
    ("envFrom/*/configMapRef/name", CONFIG_MAP, Usage::EnvFrom),
    ("envFrom/*/secretRef/name", SECRET, Usage::EnvFrom),
];

pub const IN_VOLUME: &[Field] = &[
    ("configMap/name", CONFIG_MAP, Usage::Volume),
    ("secret/secretName", SECRET, Usage::Volume),
    ("persistentVolumeClaim/claimName", CLAIM, Usage::Volume),
    ("projected/sources/*/configMap/name", CONFIG_MAP, Usage::Projected),
    ("projected/sources/*/secret/name", SECRET, Usage::Projected),
    (
        "projected/sources/*/clusterTrustBundle/name",
        global("certificates.k8s.io", "ClusterTrustBundle"),
        Usage::Projected,
    ),
    ("ephemeral/volumeClaimTemplate/spec/storageClassName", STORAGE_CLASS, Usage::Setting),
    ("csi/nodePublishSecretRef/name", SECRET, Usage::VolumeCredentials),
    ("azureFile/secretName", SECRET, Usage::VolumeCredentials),
    ("cephfs/secretRef/name", SECRET, Usage::VolumeCredentials),
    ("cinder/secretRef/name", SECRET, Usage::VolumeCredentials),
    ("flexVolume/secretRef/name", SECRET, Usage::VolumeCredentials),
    ("iscsi/secretRef/name", SECRET, Usage::VolumeCredentials),
    ("rbd/secretRef/name", SECRET, Usage::VolumeCredentials),
    ("scaleIO/secretRef/name", SECRET, Usage::VolumeCredentials),
    ("storageos/secretRef/name", SECRET, Usage::VolumeCredentials),
];

/// Where a built-in object names others, outside a Pod spec.
pub fn of_kind(id: &ObjectId) -> &'static [Field] {
    const ADMISSION: &str = "admissionregistration.k8s.io";
    const INGRESS: &[Field] = &[
        ("spec/ingressClassName", global("networking.k8s.io", "IngressClass"), Usage::Setting),
        ("spec/tls/*/secretName", SECRET, Usage::Setting),
        ("spec/defaultBackend/service/name", SERVICE, Usage::Setting),
        ("spec/rules/*/http/paths/*/backend/service/name", SERVICE, Usage::Setting),
    ];
    match id.group_kind() {
        ("", "ServiceAccount") => {
            &[("imagePullSecrets/*/name", SECRET, Usage::PullSecret), ("secrets/*/name", SECRET, Usage::Listed)]
        }
        ("", "Secret") => &[("metadata/annotations/kubernetes.io~1service-account.name", ACCOUNT, Usage::Setting)],
        ("", "PersistentVolumeClaim") => {
            const { &[("spec/volumeName", global("", "PersistentVolume"), Usage::Setting)] }
        }
        ("apps", "StatefulSet") => &[("spec/serviceName", SERVICE, Usage::Setting)],
        ("discovery.k8s.io", "EndpointSlice") => {
            &[("metadata/labels/kubernetes.io~1service-name", SERVICE, Usage::Setting)]
        }
        ("networking.k8s.io", "Ingress") => INGRESS,
        (ADMISSION, "ValidatingAdmissionPolicyBinding") => {
            const { &[("spec/policyName", global(ADMISSION, "ValidatingAdmissionPolicy"), Usage::Setting)] }
        }
        (ADMISSION, "MutatingAdmissionPolicyBinding") => {
            const { &[("spec/policyName", global(ADMISSION, "MutatingAdmissionPolicy"), Usage::Setting)] }
        }
        _ => &[],
    }
}
