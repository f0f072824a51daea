//! `--install-completion`: writes the helpers that kubectl looks for on PATH, which krew cannot install.

use std::env::{self, consts::EXE_SUFFIX};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PLUGINS: [&str; 9] = [
    "ordered_apply",
    "ordered_delete",
    "ordered_diff",
    "ordered_history",
    "ordered_rollback",
    "recreate",
    "run_job",
    "wait_gone",
    "wait_ready",
];

pub fn install(directory: Option<&PathBuf>) -> Result<(), String> {
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let locate = |plugin| {
        let holds_it = |directory: &&PathBuf| directory.join(format!("kubectl-{plugin}{EXE_SUFFIX}")).is_file();
        Some((plugin, path.iter().find(holds_it)?))
    };
    let installed: Vec<(&str, &PathBuf)> = PLUGINS.into_iter().filter_map(locate).collect();
    if installed.is_empty() {
        return Err("none of the plugins is on PATH, where kubectl looks for them".into());
    }
    for (plugin, beside) in installed {
        let directory = directory.unwrap_or(beside);
        let helper = write_helper(plugin, directory).map_err(|error| {
            format!(
                "cannot write in {}: {error}\n  Name another directory on PATH with --install-completion=DIR.",
                directory.display()
            )
        })?;
        let _ = writeln!(io::stdout(), "{}", helper.display());
    }
    let resolved = |directory: &PathBuf| directory.canonicalize().ok();
    if let Some(directory) = directory.filter(|given| !path.iter().any(|known| resolved(known) == resolved(given))) {
        eprintln!("warning: kubectl will not find these until {} is on PATH", directory.display());
    }
    Ok(())
}

/// The helper finds its plugin on PATH, so it outlives an upgrade. It has no stdin, so that nothing prompts.
fn write_helper(plugin: &str, directory: &Path) -> io::Result<PathBuf> {
    let (extension, script) = if cfg!(windows) {
        (".cmd", format!("@kubectl-{plugin} __complete %* <NUL\r\n"))
    } else {
        ("", format!("#!/bin/sh\nexec kubectl-{plugin} __complete \"$@\" </dev/null\n"))
    };
    // A new file, so that an existing link is replaced and not written through.
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(script.as_bytes())?;
    #[cfg(unix)]
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let helper = directory.join(format!("kubectl_complete-{plugin}{extension}"));
    file.persist(&helper)?;
    Ok(helper)
}
