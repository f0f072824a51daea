//! Credential plugins: programs that print an ExecCredential.

use std::io::{self, IsTerminal};
use std::process::Stdio;

use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::credentials::{Credential, bearer};
use super::kubeconfig::{authority, text};
use super::kuberc;
use super::settings::Settings;
use super::system::find_program;
use super::tls::Identity;
use crate::model::encoding::Decoded;
use crate::model::json::Json;
use crate::model::yaml;

const VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const MAX_OUTPUT_MIB: usize = 1;

pub struct Plugin {
    exec: ExecConfig,
    cluster: Option<ExecAuthCluster>,
}

impl Plugin {
    pub fn new(exec: &ExecConfig, settings: &Settings) -> Result<Self, String> {
        if exec.command.is_none() {
            return Err("the kubeconfig's credential plugin has no command".into());
        }
        if !VERSIONS.contains(&text(&exec.api_version)) {
            return Err(format!("the credential plugin's apiVersion must be {}", VERSIONS.join(" or ")));
        }
        if let Some(file) = &settings.kuberc {
            kuberc::check_plugin(file, text(&exec.command))?;
        }
        let cluster = exec.provide_cluster_info.then(|| describe(&settings.cluster)).transpose()?;
        Ok(Self { exec: exec.clone(), cluster })
    }

    pub async fn run(&self) -> Result<Credential, String> {
        let credential = self.output().await.and_then(|output| self.read(&output));
        credential.map_err(|cause| format!("the credential plugin {} {cause}", text(&self.exec.command)))
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let exec = &self.exec;
        let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
        if exec.interactive_mode == Some(ExecInteractiveMode::Always) && !interactive {
            return Err("needs a terminal on stdin".into());
        }
        let mut info =
            json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = json!(cluster);
        }
        let variables = exec.env.iter().flatten();
        let variables = variables.filter_map(|pair| Some((pair.get("name")?, pair.get("value").map_or("", |it| it))));
        let command = text(&exec.command);
        let mut child = Command::new(find_program(command).unwrap_or_else(|| command.into()))
            .args(exec.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("cannot be run: {error}\n{}", text(&exec.install_hint)).trim_end().to_owned())?;
        let (mut output, limit) = (Vec::new(), MAX_OUTPUT_MIB << 20);
        let failed = |error| format!("failed: {error}");
        if let Some(stdout) = child.stdout.take() {
            stdout.take(limit as u64 + 1).read_to_end(&mut output).await.map_err(failed)?;
        }
        if output.len() > limit {
            return Err(format!("printed more than the limit of {MAX_OUTPUT_MIB} MiB"));
        }
        let status = child.wait().await.map_err(failed)?;
        if status.success() { Ok(output) } else { Err(format!("failed ({status})")) }
    }

    /// No error quotes the output, which is a secret.
    fn read(&self, output: &[u8]) -> Result<Credential, String> {
        let output = Decoded::new(output).text;
        let answer =
            serde_json::from_str::<Value>(&output).or_else(|_| yaml::first_document(&output)).unwrap_or_default();
        if answer.text("apiVersion") != text(&self.exec.api_version) {
            return Err(format!("did not print an ExecCredential of {}", text(&self.exec.api_version)));
        }
        let unusable = |cause| format!("printed an unusable credential: {cause}");
        let authorization = match answer.text("status.token") {
            "" => None,
            token => Some(bearer(token).map_err(unusable)?),
        };
        let identity = match (answer.text("status.clientCertificateData"), answer.text("status.clientKeyData")) {
            ("", "") if authorization.is_none() => return Err("printed neither a token nor a certificate".into()),
            ("", "") => None,
            (certificate, key) => Some(Identity::from_pem(certificate.as_bytes(), key.as_bytes()).map_err(unusable)?),
        };
        Ok(Credential { authorization, identity, expires: answer.time("status.expirationTimestamp") })
    }
}

fn describe(cluster: &Cluster) -> Result<ExecAuthCluster, String> {
    // kube cannot decode base64 that is wrapped over lines.
    let rest = Cluster { certificate_authority: None, certificate_authority_data: None, ..cluster.clone() };
    // Only an authority can make it fail, and printing kube's error would link in another YAML parser's messages.
    let described = ExecAuthCluster::try_from(&rest).map_err(|_| "cannot describe the cluster to the plugin")?;
    Ok(ExecAuthCluster { certificate_authority_data: authority(cluster)?, ..described })
}
