//! Our cluster and identity as a kubeconfig, for a program that must act exactly as we do.

use std::io::Write;

use kube::config::ExecInteractiveMode;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::{Connection, TransportError};

/// They would send helm to another cluster, or as another user, or have it print everything.
const HELMS_OVERRIDES: [&str; 9] = [
    "HELM_DEBUG",
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
];

pub fn forget_helms_overrides(command: &mut Command) {
    for name in HELMS_OVERRIDES {
        command.env_remove(name);
    }
}

/// A temporary file that only its owner can read.
pub fn private_file(content: &impl ToString) -> Result<NamedTempFile, String> {
    NamedTempFile::with_prefix("kubectl-lifecycle-")
        .and_then(|mut file| file.write_all(content.to_string().as_bytes()).map(|()| file))
        .map_err(|error| format!("cannot write a temporary file: {error}"))
}

impl Connection {
    /// A kubeconfig with one context and every flag applied. It holds secrets.
    pub async fn kubeconfig(&self) -> Result<String, TransportError> {
        let mut user = self.settings.user.auth.clone();
        // The program would save refreshed OIDC tokens in its throwaway copy, so it gets only the ID token.
        if let Some(oidc) = self.credentials.oidc() {
            user.token = Some(oidc.token().await?.0.into());
        }
        user.auth_provider = None;
        if let Some(exec) = &mut user.exec {
            // Go has no default for this in version v1.
            exec.interactive_mode.get_or_insert(ExecInteractiveMode::IfAvailable);
        }
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lifecycle",
            "contexts": [{"name": "lifecycle", "context": {"cluster": "lifecycle", "user": "lifecycle", "namespace": self.namespace}}],
            "clusters": [{"name": "lifecycle", "cluster": self.settings.cluster}],
            "users": [{"name": "lifecycle", "user": user}],
        });
        Ok(config.to_string())
    }
}
