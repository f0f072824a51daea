//! Rendering a kustomization.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::model::mask::without_quotations;

/// kubectl's built-in version comes first, because that is what `kubectl apply -k` means.
const RENDERERS: [(&str, &str); 2] = [("kubectl", "kustomize"), ("kustomize", "build")];

/// The manifests, or else why there are none. Past `limit` bytes, the program is stopped and what it has written so
/// far is returned, for the caller to refuse. Dropping the future stops it too.
pub async fn build(directory: &Path, limit: usize, notify: &dyn Fn(&str)) -> Result<Vec<u8>, String> {
    for (program, verb) in RENDERERS {
        let mut command = Command::new(program);
        command.args([verb, "--"]).arg(directory).kill_on_drop(true);
        let outcome = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => finish(child, limit).await,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => Err(error),
        };
        let (status, manifests, remarks) = outcome.map_err(|error| format!("cannot run {program}: {error}"))?;
        let remarks = without_quotations(&String::from_utf8_lossy(&remarks));
        let remarks = remarks.lines().map(str::trim).filter(|line| !line.is_empty());
        if !status.success() && manifests.len() <= limit {
            let headline = format!("{program} {verb} failed ({status})");
            return Err(remarks.fold(headline, |message, line| format!("{message}\n  {line}")));
        }
        remarks.for_each(|line| notify(&format!("kustomize: {}", line.trim_start_matches("# "))));
        return Ok(manifests);
    }
    Err("a kustomization needs kubectl or kustomize, and neither is on PATH".into())
}

async fn finish(mut child: Child, limit: usize) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let (mut manifests, mut remarks) = (Vec::new(), Vec::new());
    let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).ok_or(ErrorKind::BrokenPipe)?;
    let read_manifests = async {
        let length = stdout.take(limit as u64 + 1).read_to_end(&mut manifests).await?;
        if length > limit { child.start_kill() } else { Ok(()) }
    };
    tokio::try_join!(read_manifests, stderr.read_to_end(&mut remarks))?;
    Ok((child.wait().await?, manifests, remarks))
}
