//! Starting helm so that it finishes whatever becomes of us. Stopped half-way, it leaves its release locked.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, Output, Stdio};

use tempfile::NamedTempFile;

/// Helm's own overrides, which would send it to another cluster, or as another user.
const OVERRIDES: [&str; 8] = [
    "HELM_KUBEAPISERVER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBEASUSER",
    "HELM_KUBECAFILE",
    "HELM_KUBECONTEXT",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBETOKEN",
];

/// The helm that is being waited for, if one is.
#[derive(Default)]
pub struct Running(Cell<Option<u32>>);

impl Running {
    /// Helm answers by marking its revision as failed. Windows has no such request, so helm runs on there.
    pub fn cancel(&self) {
        #[cfg(unix)]
        if let Some(pid) = self.0.take().and_then(|pid| libc::pid_t::try_from(pid).ok()) {
            // SAFETY: `kill` takes no pointer.
            unsafe { libc::kill(pid, libc::SIGTERM) };
        }
    }
}

/// Helm's stdout, or its error text.
pub async fn run(
    arguments: &[String],
    kubeconfig: Option<NamedTempFile>,
    running: &Running,
) -> Result<Vec<u8>, String> {
    let output = output(arguments, kubeconfig, running).await;
    running.0.set(None);
    let output = output.map_err(|error| format!("cannot run helm: {error}"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(match error_text(&String::from_utf8_lossy(&output.stderr)) {
        "" => format!("helm failed ({})", output.status),
        text => text.into(),
    })
}

async fn output(arguments: &[String], kubeconfig: Option<NamedTempFile>, running: &Running) -> io::Result<Output> {
    // Files, since writing to a pipe would kill helm once we have exited.
    let (stdout, stderr) = (NamedTempFile::new()?.into_file(), NamedTempFile::new()?.into_file());
    let mut command = Command::new("helm");
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    for name in OVERRIDES {
        command.env_remove(name);
    }
    let kubeconfig = kubeconfig.and_then(|file| hand_over(file, &mut command));
    shield_from_ctrl_c(&mut command);
    let mut child = command.args(arguments).spawn()?;
    running.0.set(Some(child.id()));

    // Helm reads its kubeconfig again and again, so a thread keeps the file even if this future is dropped.
    let (finished, status) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let status = child.wait();
        drop(kubeconfig);
        finished.send(status)
    });
    let status = status.await.map_err(io::Error::other)??;
    Ok(Output { status, stdout: contents(stdout)?, stderr: contents(stderr)? })
}

/// Points helm at the kubeconfig, and returns the file if it has to keep its name until helm ends.
fn hand_over(kubeconfig: NamedTempFile, command: &mut Command) -> Option<NamedTempFile> {
    // Linux can reopen a deleted file, so no credential stays on disk even if we are killed.
    if cfg!(target_os = "linux") && std::path::Path::new("/proc/self/fd").exists() {
        command.arg("--kubeconfig=/proc/self/fd/0").stdin(kubeconfig.into_file());
        return None;
    }
    command.arg("--kubeconfig").arg(kubeconfig.path());
    Some(kubeconfig)
}

#[cfg(unix)]
fn shield_from_ctrl_c(command: &mut Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

#[cfg(windows)]
fn shield_from_ctrl_c(command: &mut Command) {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP);
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut contents)?;
    Ok(contents)
}

/// What follows helm's `Error: `, without the warnings before it.
fn error_text(stderr: &str) -> &str {
    let error = stderr.strip_prefix("Error: ").or(stderr.split_once("\nError: ").map(|(_, error)| error));
    error.unwrap_or(stderr).trim()
}
