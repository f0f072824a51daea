//! A chart's `args`: the flags of `helm upgrade`, sorted into those for Helm and those that we carry out ourselves.

use std::collections::BTreeMap;

/// Which helm command a flag is passed to, if any.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Fetching,
    Rendering,
    Both,
    /// It is about applying, and becomes one of the [`Options`], or asks for what is always done.
    Ours,
}

/// Long flags, each one word with its value, so that helm can take none for an operand.
#[derive(Clone, Debug, Default)]
pub struct Args(Vec<String>);

/// What the flags say about applying.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub no_hooks: bool,
    pub skip_crds: bool,
    pub take_ownership: bool,
    pub force_conflicts: bool,
    pub create_namespace: bool,
    pub wait: bool,
    pub rollback_on_failure: bool,
    pub hide_notes: bool,
    pub reuses_values: bool,
    pub history_max: Option<usize>,
    pub description: Option<String>,
    pub labels: BTreeMap<String, String>,
}

/// The labels by which Helm finds its records.
pub(super) const SYSTEM_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];

/// A flag's name, in which Helm reads `_` as `-`, and its value.
fn split(flag: &str) -> (String, Option<&str>) {
    let flag = flag.trim_start_matches('-');
    let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
    (name.replace('_', "-"), value)
}

/// An error says why the flag has no meaning here.
fn use_of(name: &str) -> Result<Use, &'static str> {
    match name {
        "ca-file"
        | "cert-file"
        | "devel"
        | "insecure-skip-tls-verify"
        | "key-file"
        | "keyring"
        | "pass-credentials"
        | "password"
        | "plain-http"
        | "repo"
        | "username"
        | "verify"
        | "version" => Ok(Use::Fetching),
        "burst-limit"
        | "dependency-update"
        | "enable-dns"
        | "post-renderer"
        | "post-renderer-args"
        | "qps"
        | "render-subchart-notes"
        | "reset-then-reuse-values"
        | "reuse-values"
        | "set"
        | "set-file"
        | "set-json"
        | "set-literal"
        | "set-string"
        | "skip-schema-validation"
        | "values" => Ok(Use::Rendering),
        "content-cache" | "registry-config" | "repository-cache" | "repository-config" => Ok(Use::Both),
        "atomic"
        | "color"
        | "colour"
        | "create-namespace"
        | "debug"
        | "description"
        | "disable-openapi-validation"
        | "force"
        | "force-conflicts"
        | "force-replace"
        | "hide-notes"
        | "history-max"
        | "labels"
        | "no-hooks"
        | "reset-values"
        | "rollback-on-failure"
        | "server-side"
        | "skip-crds"
        | "take-ownership"
        | "wait"
        | "wait-for-jobs" => Ok(Use::Ours),
        "" => Err("it would end the flags"),
        name if name.starts_with("kube") => Err("helm runs on the plugin's cluster and as its user"),
        "namespace" => Err("use helm.namespace, or -n"),
        "generate-name" | "name-template" => Err("helm.release, or --release, names the release"),
        "dry-run" | "help" | "install" => Err("the stage must install the release; for a preview, run with --dry-run"),
        "timeout" => Err("use the stage's timeout, or --timeout"),
        "cleanup-on-fail" => Err("to take a failed run back, use --rollback-on-failure"),
        "hide-secret" => Err("the release would lack its Secrets, whose values are never printed in any case"),
        "output" => Err("helm prints nothing here; use the plugin's own -o"),
        _ => Err("it is no flag of helm upgrade that the plugins know"),
    }
}

/// As Go reads a switch.
fn switch(name: &str, value: Option<&str>) -> Result<bool, String> {
    match value.map(str::to_lowercase).as_deref() {
        None | Some("true" | "t" | "1") => Ok(true),
        Some("false" | "f" | "0") => Ok(false),
        Some(_) => Err(format!("--{name} takes only true or false")),
    }
}

fn labels(list: &str) -> Result<Vec<(String, String)>, String> {
    let label = |pair: &str| match pair.split_once('=') {
        Some((key, _)) if SYSTEM_LABELS.contains(&key) => {
            Err(format!("--labels cannot set {key}, which is Helm's own"))
        }
        Some((key, value)) => Ok((key.into(), value.into())),
        None => Err("--labels takes KEY=VALUE".into()),
    };
    list.split(',').map(label).collect()
}

impl Args {
    /// Adds a flag, or the value of the last one. An error never quotes a value.
    pub fn push(&mut self, word: &str) -> Result<(), String> {
        if word.starts_with("--") {
            let (name, _) = split(word);
            use_of(&name).map_err(|why| format!("--{name} is not allowed in args: {why}"))?;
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

    fn with_use(&self, is_wanted: impl Fn(Use) -> bool) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(move |flag| use_of(&split(flag).0).is_ok_and(&is_wanted))
    }

    pub(super) fn for_fetching(&self) -> impl Iterator<Item = &str> {
        self.with_use(|used| matches!(used, Use::Fetching | Use::Both))
    }

    /// For a local chart, the flags for fetching bear on its signature and its dependencies.
    pub(super) fn for_rendering(&self, is_local: bool) -> impl Iterator<Item = &str> {
        self.with_use(move |used| used != Use::Ours && (is_local || used != Use::Fetching))
    }

    pub fn options(&self) -> Result<Options, String> {
        let mut options = Options::default();
        for (name, value) in self.0.iter().map(|flag| split(flag)) {
            let is_on = || switch(&name, value);
            let text = || value.ok_or_else(|| format!("--{name} needs a value"));
            match name.as_str() {
                "no-hooks" => options.no_hooks = is_on()?,
                "skip-crds" => options.skip_crds = is_on()?,
                "take-ownership" => options.take_ownership = is_on()?,
                // Helm's replacement is an update that overwrites every field, and deletes nothing.
                "force" | "force-conflicts" | "force-replace" => options.force_conflicts |= is_on()?,
                "create-namespace" => options.create_namespace = is_on()?,
                "wait" => options.wait = value != Some("hookOnly") && is_on() != Ok(false),
                "atomic" | "rollback-on-failure" => options.rollback_on_failure = is_on()?,
                "hide-notes" => options.hide_notes = is_on()?,
                "reuse-values" | "reset-then-reuse-values" => options.reuses_values |= is_on()?,
                "history-max" => {
                    options.history_max = Some(text()?.parse().map_err(|_| "--history-max takes a whole number")?)
                }
                "description" => options.description = Some(text()?.into()),
                "labels" => options.labels.extend(labels(text()?)?),
                "server-side" if value == Some("false") => {
                    return Err("--server-side=false is not allowed in args: every apply is server-side".into());
                }
                _ => {}
            }
        }
        // As in Helm, resetting wins.
        options.reuses_values &=
            !self.0.iter().any(|flag| matches!(flag.as_str(), "--reset-values" | "--reset-values=true"));
        options.wait |= options.rollback_on_failure;
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn args(words: &str) -> Result<Args, String> {
        let mut args = Args::default();
        words.split(' ').try_for_each(|word| args.push(word))?;
        args.options().map(|_| args)
    }

    #[test]
    fn each_flag_goes_to_the_command_that_has_it() {
        let args = args("--username u --set a=b --no-hooks --repository_cache=c --server-side=auto").unwrap();
        assert_eq!(Vec::from_iter(args.for_fetching()), ["--username=u", "--repository_cache=c"]);
        assert_eq!(Vec::from_iter(args.for_rendering(false)), ["--set=a=b", "--repository_cache=c"]);
        assert_eq!(args.for_rendering(true).count(), 3);
    }

    #[test]
    fn flags_about_applying_become_options() {
        let none = Options::default;
        for (words, expected) in [
            ("--skip-crds --skip-crds=false --wait=hookOnly --debug", none()),
            ("--atomic", Options { rollback_on_failure: true, wait: true, ..none() }),
            ("--wait=watcher --history-max 0", Options { wait: true, history_max: Some(0), ..none() }),
            ("--force --no_hooks", Options { force_conflicts: true, no_hooks: true, ..none() }),
            ("--reuse-values --reset-values", none()),
            ("--labels a=b", Options { labels: [("a".into(), "b".into())].into(), ..none() }),
        ] {
            assert_eq!(args(words).unwrap().options(), Ok(expected), "{words}");
        }
    }

    #[test]
    fn a_flag_without_a_meaning_here_is_refused_by_its_name_alone() {
        let flags = "--hide-secret --cleanup-on-fail --output=hunter2 --sett=hunter2 --history-max=hunter2 \
                     --no-hooks=hunter2 --labels=owner=hunter2 --description";
        for flag in flags.split(' ') {
            let error = args(flag).unwrap_err();
            assert!(error.starts_with(flag.split('=').next().unwrap()) && !error.contains("hunter2"), "{error}");
        }
    }
}
