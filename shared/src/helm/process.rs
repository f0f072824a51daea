//! Runs helm. It only fetches and renders, so it may be stopped at any moment.

use std::process::Stdio;

use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::cluster::connection::forget_helms_overrides;

pub struct Printed {
    pub stdout: Vec<u8>,
    pub warnings: Vec<String>,
}

pub fn helm() -> Command {
    let mut command = Command::new("helm");
    command.stdin(Stdio::null()).kill_on_drop(true);
    // Collecting garbage less often saves a rendering a fifth of its CPU time, for a tenth more memory.
    command.env("GOGC", std::env::var_os("GOGC").unwrap_or("400".into()));
    forget_helms_overrides(&mut command);
    command
}

/// An error is helm's own text.
pub async fn run(command: &mut Command) -> Result<Printed, String> {
    let output = command.output().await.map_err(|error| format!("cannot run helm: {error}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        return Ok(Printed { stdout: output.stdout, warnings: stderr.lines().filter_map(warning).collect() });
    }
    Err(match error_text(&stderr) {
        "" => format!("helm failed ({})", output.status),
        text => text.into(),
    })
}

/// Points helm at the kubeconfig, and returns the file if it has to keep its name until helm ends.
pub fn hand_over(kubeconfig: NamedTempFile, command: &mut Command) -> Option<NamedTempFile> {
    // Linux can reopen a deleted file, so no credential stays on disk even if we are killed.
    if cfg!(target_os = "linux") && std::path::Path::new("/proc/self/fd").exists() {
        command.arg("--kubeconfig=/proc/self/fd/0").stdin(kubeconfig.into_file());
        return None;
    }
    command.arg("--kubeconfig").arg(kubeconfig.path());
    Some(kubeconfig)
}

/// What follows helm's `Error: `, without the warnings before it.
fn error_text(stderr: &str) -> &str {
    let error = stderr.strip_prefix("Error: ").or(stderr.split_once("\nError: ").map(|(_, error)| error));
    error.unwrap_or(stderr).trim().trim_start_matches("UPGRADE FAILED: ")
}

/// A line of stderr without its label, unless it only reports a download or is about Helm's dry run itself.
fn warning(line: &str) -> Option<String> {
    let is_routine = ["Pulled: ", "Digest: "].iter().any(|start| line.starts_with(start))
        || line.contains("Rendering may fail or contain inaccuracies");
    let labels = ["level=WARN msg=", "level=INFO msg=", "WARNING: ", "Warning: "];
    let text = labels.iter().find_map(|label| line.strip_prefix(label)).unwrap_or(line).trim();
    let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|text| !text.contains('"'));
    (!is_routine && !text.is_empty()).then(|| unquoted.unwrap_or(text).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_lose_their_labels_and_errors_their_warnings() {
        let stderr = "Pulled: a/b:1\nlevel=WARN msg=\"old\"\n\nWARNING: older\nError: UPGRADE FAILED: no\nmore\n";
        assert_eq!(Vec::from_iter(stderr.lines().take(4).filter_map(warning)), ["old", "older"]);
        assert_eq!(error_text(stderr), "no\nmore");
    }
}
