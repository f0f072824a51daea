//! A Helm stage's `args`.

/// The flags that `helm upgrade` has and `helm template` lacks.
const ONLY_FOR_UPGRADE: [&str; 6] =
    ["cleanup-on-fail", "history-max", "output", "reset-then-reuse-values", "reset-values", "reuse-values"];

/// Long flags, each one word with its value, so that helm can take none for an operand.
#[derive(Clone, Debug, Default)]
pub struct HelmArgs(Vec<String>);

fn name_of(flag: &str) -> &str {
    let flag = flag.trim_start_matches('-');
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

fn objection(name: &str) -> Option<&'static str> {
    // Helm reads _ in a flag's name as -.
    Some(match name.replace('_', "-").as_str() {
        "" => "it would end the flags",
        name if name.starts_with("kube") => "helm runs on the plugin's cluster and as its user",
        "namespace" => "use helm.namespace",
        "generate-name" | "name-template" => "helm.release names the release",
        "dry-run" | "help" | "install" => "the stage must install the release; for a preview, run with --dry-run",
        "timeout" => "use the stage's timeout",
        _ => return None,
    })
}

impl HelmArgs {
    /// Adds a flag, or the value of the last one. An error never quotes a value.
    pub fn push(&mut self, word: &str) -> Result<(), String> {
        if word.starts_with("--") {
            let name = name_of(word);
            objection(name).map_or(Ok(()), |why| Err(format!("--{name} is not allowed in args: {why}")))?;
            self.0.push(word.into());
        } else if word.starts_with('-') {
            return Err("args takes only long flags, such as --skip-crds".into());
        } else if let Some(flag) = self.0.last_mut().filter(|flag| !flag.contains('=')) {
            flag.extend(["=", word]);
        } else {
            return Err("args takes only flags and their values".into());
        }
        Ok(())
    }

    /// Those that a helm command such as `upgrade` takes.
    pub fn for_command(&self, command: &str) -> impl Iterator<Item = &str> {
        let is_taken = move |flag: &&str| command == "upgrade" || !ONLY_FOR_UPGRADE.contains(&name_of(flag));
        self.0.iter().map(String::as_str).filter(is_taken)
    }

    pub fn skips_crds(&self) -> bool {
        self.0.iter().any(|flag| matches!(flag.as_str(), "--skip-crds" | "--skip-crds=true"))
    }
}
