//! Which cluster, as whom: flags over kubeconfig over the Pod's service account.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, Context};

use super::credentials::read_token;
use super::kubeconfig::{Kubeconfig, User, file_or_data, text};
use super::system::{kube_directory, variable};
use super::url::printable;
use crate::cluster::connection::flags::ConnectionFlags;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Settings {
    pub context: String,
    pub namespace: String,
    pub cluster: Cluster,
    pub user: User,
    pub kuberc: Option<PathBuf>,
}

/// What the process's surroundings offer.
pub struct Surroundings {
    pub kubeconfigs: Vec<PathBuf>,
    pub kuberc: Option<PathBuf>,
    pub pod: Option<Pod>,
}

pub struct Pod {
    pub server: String,
    pub namespace: String,
    pub service_account: PathBuf,
}

impl Surroundings {
    pub fn of_process() -> Self {
        let kubeconfigs = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => kube_directory().map(|directory| directory.join("config")).into_iter().collect(),
        };
        let kuberc = match variable("KUBERC") {
            _ if variable("KUBECTL_KUBERC").is_some_and(|setting| setting.eq_ignore_ascii_case("false")) => None,
            Some(file) => (file != "off").then(|| file.into()),
            None => kube_directory().map(|directory| directory.join("kuberc")).filter(|file| file.exists()),
        };
        Self { kubeconfigs, kuberc, pod: Pod::of_process() }
    }
}

impl Pod {
    fn of_process() -> Option<Self> {
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let directory = Path::new(SERVICE_ACCOUNT);
        let namespace = variable("POD_NAMESPACE").or_else(|| fs::read_to_string(directory.join("namespace")).ok());
        directory.join("token").is_file().then(|| Self {
            server: format!("https://{host}:{port}"),
            namespace: namespace.unwrap_or_default().trim().into(),
            service_account: directory.into(),
        })
    }

    fn file(&self, name: &str) -> String {
        self.service_account.join(name).to_string_lossy().into_owned()
    }
}

impl Settings {
    pub fn resolve(flags: &ConnectionFlags, surroundings: &Surroundings) -> Result<Self, String> {
        let config = load(flags, surroundings)?;
        let mut name = given(&flags.context).unwrap_or(&config.current_context);
        let context = if name.is_empty() { Context::default() } else { entry(&config.contexts, "context", name)? };
        let mut cluster = match (given(&flags.cluster), given(&flags.server)) {
            (Some(name), _) => entry(&config.clusters, "cluster", name)?,
            (None, None) if !context.cluster.is_empty() => entry(&config.clusters, "cluster", &context.cluster)?,
            _ => config.clusters.get(&context.cluster).cloned().unwrap_or_default(),
        };
        let needs_user = flags.token.is_none() && flags.client_certificate.is_none() && context.user.is_some();
        let mut user = match given(&flags.user) {
            Some(name) => entry(&config.users, "user", name)?,
            None if needs_user && !text(&cluster.server).starts_with("http:") => {
                entry(&config.users, "user", text(&context.user))?
            }
            None => config.users.get(text(&context.user)).cloned().unwrap_or_default(),
        };
        if let Some(fault) = user.fault {
            return Err(fault);
        }

        if cluster.server.is_none() && given(&flags.server).is_none() {
            // Whoever wrote a kubeconfig with clusters in it did not mean the one that we happen to run in.
            let usable = config.clusters.is_empty() && given(&flags.kubeconfig).is_none();
            let pod = surroundings.pod.as_ref().filter(|_| usable);
            let pod = pod.ok_or_else(|| no_server(flags, surroundings, &config, name))?;
            name = "in-cluster";
            (cluster.server, cluster.certificate_authority) = (Some(pod.server.clone()), Some(pod.file("ca.crt")));
            user = User::default();
            user.auth.token_file = Some(pod.file("token"));
        }
        override_cluster(&mut cluster, flags);
        override_user(&mut user.auth, flags);
        complete_scheme(&mut cluster, &user.auth);
        drain_pipes(&mut cluster, &mut user.auth)?;

        let pod_namespace = surroundings.pod.as_ref().map(|pod| pod.namespace.as_str());
        let namespaces = [given(&flags.namespace), context.namespace.as_deref(), pod_namespace];
        let namespace = namespaces.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("default");
        // The context's name would mislead when a flag points elsewhere.
        let redirected = given(&flags.server).or(given(&flags.cluster)).is_some();
        let context = if redirected || name.is_empty() { printable(text(&cluster.server)) } else { name.into() };
        let kuberc = given(&flags.kuberc).map(PathBuf::from).or_else(|| surroundings.kuberc.clone());
        Ok(Self { context, namespace: namespace.into(), cluster, user, kuberc })
    }
}

fn load(flags: &ConnectionFlags, surroundings: &Surroundings) -> Result<Kubeconfig, String> {
    match given(&flags.kubeconfig) {
        Some(file) => Kubeconfig::read(Path::new(file)),
        None => Kubeconfig::merge(&surroundings.kubeconfigs),
    }
}

/// The name of each `context`, `cluster` or `user`; none if the kubeconfig cannot be read.
pub fn kubeconfig_names(flags: &ConnectionFlags, kind: &str) -> Vec<String> {
    let config = load(flags, &Surroundings::of_process()).unwrap_or_default();
    match kind {
        "cluster" => config.clusters.into_keys().collect(),
        "user" => config.users.into_keys().collect(),
        _ => config.contexts.into_keys().collect(),
    }
}

fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|value| !value.is_empty())
}

fn entry<T: Clone>(entries: &BTreeMap<String, T>, kind: &str, name: &str) -> Result<T, String> {
    entries.get(name).cloned().ok_or_else(|| {
        let known = entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        format!("{kind} {name:?} does not exist in the kubeconfig\nIts {kind}s: {known}.")
    })
}

fn no_server(flags: &ConnectionFlags, surroundings: &Surroundings, config: &Kubeconfig, context: &str) -> String {
    if let Some(cluster) = given(&flags.cluster) {
        return format!("cluster {cluster:?} has no server in the kubeconfig");
    }
    if !context.is_empty() {
        return format!("context {context:?} has no server in the kubeconfig");
    }
    if !config.contexts.is_empty() {
        return "the kubeconfig has no current context\nPass --context, or run `kubectl config use-context`.".into();
    }
    let files = match given(&flags.kubeconfig) {
        Some(file) => vec![file.into()],
        None => surroundings.kubeconfigs.iter().map(|file| file.to_string_lossy()).collect(),
    };
    format!(
        "no cluster is configured\nFound no context in: {}\nSet KUBECONFIG, or pass --kubeconfig or --server.",
        files.join(", ")
    )
}

fn override_cluster(cluster: &mut Cluster, flags: &ConnectionFlags) {
    if let Some(server) = given(&flags.server) {
        (cluster.server, cluster.tls_server_name) = (Some(server.into()), None);
    }
    if let Some(name) = given(&flags.tls_server_name) {
        cluster.tls_server_name = Some(name.into());
    }
    cluster.disable_compression = flags.disable_compression.or(cluster.disable_compression);
    // Either flag replaces all that the kubeconfig says about trust.
    let (insecure, authority) = (flags.insecure_skip_tls_verify == Some(true), given(&flags.certificate_authority));
    if insecure || authority.is_some() {
        cluster.insecure_skip_tls_verify = Some(insecure);
        (cluster.certificate_authority, cluster.certificate_authority_data) = (authority.map(absolute), None);
    }
}

fn override_user(user: &mut AuthInfo, flags: &ConnectionFlags) {
    if let Some(token) = flags.token.as_ref().filter(|token| !token.0.is_empty()) {
        (user.token, user.token_file) = (Some(token.0.clone().into()), None);
    }
    if let Some(file) = given(&flags.client_certificate) {
        (user.client_certificate, user.client_certificate_data) = (Some(absolute(file)), None);
    }
    if let Some(file) = given(&flags.client_key) {
        (user.client_key, user.client_key_data) = (Some(absolute(file)), None);
    }
    if let Some(name) = given(&flags.as_user) {
        user.impersonate = Some(name.into());
    }
    if let Some(uid) = given(&flags.as_uid) {
        user.impersonate_uid = Some(uid.into());
    }
    if !flags.as_groups.is_empty() {
        user.impersonate_groups = Some(flags.as_groups.clone());
    }
}

/// A bare `host:port` means HTTPS only if something about TLS is configured.
fn complete_scheme(cluster: &mut Cluster, user: &AuthInfo) {
    let authority = cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    let certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let secure = authority || certificate || cluster.insecure_skip_tls_verify == Some(true);
    if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
        server.insert_str(0, if secure { "https://" } else { "http://" });
    }
}

/// A pipe can be read once, and files are read again: on rotation, and by helm. So its content takes its place.
fn drain_pipes(cluster: &mut Cluster, user: &mut AuthInfo) -> Result<(), String> {
    let is_pipe = |path: &mut String| fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    let drain = |setting: &str, path: &mut Option<String>| {
        file_or_data(setting, &path.take_if(is_pipe), "")
            .map(|content| content.map(|bytes| BASE64_STANDARD.encode(bytes)))
    };
    if let Some(data) = drain("certificate-authority", &mut cluster.certificate_authority)? {
        cluster.certificate_authority_data = Some(data);
    }
    if let Some(data) = drain("client-certificate", &mut user.client_certificate)? {
        user.client_certificate_data = Some(data);
    }
    if let Some(data) = drain("client-key", &mut user.client_key)? {
        user.client_key_data = Some(data.into());
    }
    if let Some(file) = user.token_file.take_if(is_pipe) {
        user.token = Some(read_token(&file)?.into());
    }
    Ok(())
}

fn absolute(path: &str) -> String {
    std::path::absolute(path).map_or_else(|_| path.into(), |path| path.to_string_lossy().into_owned())
}
