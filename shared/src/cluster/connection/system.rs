//! Variables, the home directory and programs, found where Go finds them.

use std::env;
use std::path::PathBuf;

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn kube_directory() -> Option<PathBuf> {
    let home = if cfg!(windows) { windows_home(variable) } else { env::home_dir() };
    home.map(|home| home.join(".kube"))
}

/// The first candidate that has a kubeconfig, else the first that exists, in an order of its own.
fn windows_home(variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let on_drive = variable("HOMEDRIVE").zip(variable("HOMEPATH")).map(|(drive, path)| drive + &path);
    let [home, on_drive, profile] =
        [variable("HOME"), on_drive, variable("USERPROFILE")].map(|it| it.map(PathBuf::from));
    let configured = [&home, &on_drive, &profile].into_iter().flatten().find(|home| home.join(".kube/config").exists());
    configured.or_else(|| [&home, &profile, &on_drive].into_iter().flatten().find(|home| home.is_dir())).cloned()
}

/// On Windows, Rust by itself finds only `.exe` files, and many login plugins are `.cmd` scripts.
pub fn find_program(command: &str) -> Option<PathBuf> {
    // Like Go, never run a program because it lies in the current directory.
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = env::join_paths(env::split_paths(&path).filter(|directory| directory.is_absolute())).ok()?;
    which::which_in(command, Some(directories), env::current_dir().unwrap_or_default()).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn on_windows_the_home_with_a_kubeconfig_wins() {
        let (home, profile) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let variables = [("HOME", home.path()), ("USERPROFILE", profile.path())];
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.display().to_string());
        assert_eq!(windows_home(variable).unwrap(), home.path());
        fs::create_dir_all(profile.path().join(".kube/config")).unwrap();
        assert_eq!(windows_home(variable).unwrap(), profile.path());
    }
}
