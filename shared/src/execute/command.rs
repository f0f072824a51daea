//! `--verify`: runs the team's own check, with our cluster, identity and namespace.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use futures::future::FusedFuture;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::cluster::connection::{forget_helms_overrides, private_file};
use crate::model::error::{Fatal, Why};
use crate::model::event::Event;
use crate::model::mask::KeyTracker;
use crate::model::reason::Reason;
use crate::session::Session;

/// How many of its last lines the error repeats.
const LAST_LINES: usize = 10;
/// How long its output may stay open after its end, as it does in a process that has left its group.
const LINGER: Duration = Duration::from_secs(1);

/// The processes of one command. They end when this is dropped, and on Unix even if we are killed.
struct Group {
    /// It leads the group. Once our end of its stdin closes, it removes the kubeconfig and kills them all.
    #[cfg(unix)]
    leader: Child,
}

#[cfg(unix)]
impl Group {
    fn spawn(line: &str, kubeconfig: &Path) -> io::Result<(Self, Child)> {
        let mut leader = Command::new("sh");
        leader.args(["-c", r#"trap '' HUP INT TERM; read -r _; rm -f "$0"; kill -s KILL 0"#]).arg(kubeconfig);
        let leader =
            leader.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut command = Command::new("sh");
        command.args(["-c", line]).process_group(leader.id().unwrap_or_default().cast_signed());
        Ok((Self { leader }, start(command, kubeconfig)?))
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        if let Some(id) = self.leader.id() {
            // SAFETY: a plain system call. The leader has not been reaped, so the id is still that of our group.
            unsafe { libc::killpg(id.cast_signed(), libc::SIGKILL) };
        }
    }
}

#[cfg(not(unix))]
impl Group {
    fn spawn(line: &str, kubeconfig: &Path) -> io::Result<(Self, Child)> {
        let mut command = Command::new("cmd");
        command.arg("/C").raw_arg(line);
        Ok((Self {}, start(command, kubeconfig)?))
    }
}

fn start(mut command: Command, kubeconfig: &Path) -> io::Result<Child> {
    forget_helms_overrides(&mut command);
    command.env("KUBECONFIG", kubeconfig).env_remove("HELM_NAMESPACE").kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

async fn relay(session: &Session, output: Option<impl AsyncRead + Unpin>, last: &RefCell<VecDeque<String>>) {
    let Some(output) = output else { return };
    let (mut lines, mut keys) = (BufReader::new(output).split(b'\n'), KeyTracker::default());
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = keys.masked(String::from_utf8_lossy(&line).trim_end().to_owned());
        session.events.emit(Event::Log { source: "verify".into(), line: line.clone() });
        let mut last = last.borrow_mut();
        if last.len() == LAST_LINES {
            last.pop_front();
        }
        last.push_back(line);
    }
}

/// Returns why the command has not succeeded, if it has not, and its last lines.
pub(super) async fn run(session: &Session, line: &str) -> Result<Option<(Why, String)>, Fatal> {
    let unable = |error: String| Fatal::failed(format!("cannot run the --verify command: {error}"));
    let kubeconfig = session.api.connection.kubeconfig().await.map_err(|error| unable(error.message))?;
    let kubeconfig = private_file(&kubeconfig).map_err(unable)?;
    session.events.note(format!("verifying: {line}"));
    let (group, mut child) = Group::spawn(line, kubeconfig.path()).map_err(|error| unable(error.to_string()))?;

    let (stdout, stderr, last) = (child.stdout.take(), child.stderr.take(), RefCell::default());
    let mut output =
        Box::pin(async { tokio::join!(relay(session, stdout, &last), relay(session, stderr, &last)) }.fuse());
    let status = loop {
        tokio::select! {
            status = child.wait() => break status.map_err(|error| unable(error.to_string()))?,
            _ = &mut output, if !output.is_terminated() => {}
        }
    };
    drop(group);
    if !output.is_terminated() {
        timeout(LINGER, output).await.ok();
    }
    let why = Why::new(Reason::VerifyFailed, format!("the --verify command has failed ({status}): {line}"));
    Ok((!status.success()).then(|| (why, last.take().iter().map(|line| format!("\n| {line}")).collect())))
}
