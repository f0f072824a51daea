//! The stages file. All of it is checked here, before the first stage starts.

mod field;
mod needs;
mod servers;
mod vars;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use self::field::{Field, File};
use self::needs::{Entries, Entry};
pub use self::servers::Servers;
use self::vars::Vars;
use super::source::{Source, is_url};
use super::{download, glob};
use crate::cluster::connection::Connection;
use crate::helm::{self, Args, Chart};
use crate::model::duration::parse_duration;
use crate::model::error::Fatal;

pub const STAGE_KEYS: [&str; 8] = ["name", "needs", "enabled", "keep", "timeout", "files", "kustomize", "helm"];
pub const HELM_KEYS: [&str; 8] = ["release", "chart", "namespace", "repo", "version", "values", "set", "args"];

/// What the flags say about a stages file.
#[derive(Clone, Debug, Default)]
pub struct StagesRequest {
    pub path: PathBuf,
    pub var_files: Vec<PathBuf>,
    /// Each is `NAME=VALUE`.
    pub vars: Vec<String>,
    /// The names of the stages to run; none means all.
    pub selected: Vec<String>,
}

pub struct StagesFile {
    /// Those that are enabled. Each comes after those that it needs.
    pub stages: Vec<Stage>,
    pub servers: Servers,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    /// As given, or else its number and content: `2 (helm db)`.
    pub name: String,
    /// The names of the stages that it follows. `None` stands for all before it.
    pub needs: Option<Vec<String>>,
    pub is_selected: bool,
    pub keep: bool,
    pub timeout: Option<Duration>,
    pub content: StageContent,
}

#[derive(Clone, Debug)]
pub enum StageContent {
    Sources(Vec<Source>),
    Chart(Chart),
}

/// Reads a file with its variables filled in.
fn with_root<T>(
    file: &File,
    request: &StagesRequest,
    read: impl FnOnce(Field, &Vars) -> Result<T, Fatal>,
) -> Result<T, Fatal> {
    file.root().allow_keys(&["server", "vars", "stages"])?;
    let vars = Vars::read(&file.root().get("vars"), &request.var_files, &request.vars)?;
    read(file.root_with(&vars.filled(&file.value, false), &vars.filled(&file.value, true)), &vars)
}

pub fn read_stages(request: &StagesRequest) -> Result<StagesFile, Fatal> {
    let file = File::read(&request.path)?;
    with_root(&file, request, |root, vars| {
        let stages = stages(&root.get("stages"), &request.selected)?;
        Ok(StagesFile {
            stages,
            servers: Servers::read(&root.get("server"))?,
            warnings: vars.near_misses(&file.root()),
        })
    })
}

/// Whether a file that may be faulty names no server, or is known to name this one.
pub fn allows_server(request: &StagesRequest, connection: &Connection) -> bool {
    let file = File::read(&request.path).ok().filter(|file| !file.value["server"].is_null());
    file.is_none_or(|file| {
        with_root(&file, request, |root, _| Servers::read(&root.get("server"))?.check(connection)).is_ok()
    })
}

fn stages(list: &Field, selected: &[String]) -> Result<Vec<Stage>, Fatal> {
    let entries = Entries(list.list()?.into_iter().map(entry).collect::<Result<_, _>>()?);
    if entries.0.is_empty() {
        return Err(list.error("there are no stages"));
    }
    let mut chosen = Vec::new();
    for name in selected {
        match entries.named(name).map_err(|problem| list.error(format!("--stage: {problem}")))? {
            places if places.is_empty() => return Err(list.error(format!("--stage: the stage {name} is not enabled"))),
            places => chosen.extend(places),
        }
    }
    let (mut stages, mut names) = (Vec::new(), HashMap::<usize, String>::new());
    for at in entries.in_order()? {
        let needs = entries.needs(at)?.map(|needs| needs.iter().map(|other| names[other].clone()).collect());
        let is_selected = selected.is_empty() || chosen.contains(&at);
        let stage = Stage { needs, is_selected, ..stage(at + 1, &entries.0[at].field)? };
        names.insert(at, stage.name.clone());
        stages.push(stage);
    }
    Ok(stages)
}

/// A stage that is not enabled is read no further, as its files need not exist.
fn entry(field: Field<'_>) -> Result<Entry<'_>, Fatal> {
    field.allow_keys(&STAGE_KEYS)?;
    let name =
        field.get("name").optional_text()?.or_else(|| field.value["helm"]["release"].as_str().map(str::to_owned));
    Ok(Entry { name, is_enabled: field.get("enabled").switch()?.unwrap_or(true), field })
}

fn stage(number: usize, field: &Field) -> Result<Stage, Fatal> {
    let (files, kustomize, helm) = (field.get("files"), field.get("kustomize"), field.get("helm"));
    let (summary, content) = match [&files, &kustomize, &helm].map(|kind| !kind.value.is_null()) {
        [true, false, false] => {
            let entries = files.list()?;
            let first = entries.first().ok_or_else(|| files.error("files is empty"))?.text()?;
            let more = if entries.len() > 1 { format!(" and {} more", entries.len() - 1) } else { String::new() };
            let sources = entries.iter().map(file).collect::<Result<_, _>>()?;
            (download::without_secrets(&first) + &more, StageContent::Sources(sources))
        }
        [false, true, false] => {
            let target = kustomize.text()?;
            let is_remote = target.contains("://") || target.starts_with("git@") || target.starts_with("github.com/");
            let source = Source::Kustomize(if is_remote { PathBuf::from(&target) } else { kustomize.existing()? });
            (format!("kustomize {}", download::without_secrets(&target)), StageContent::Sources(vec![source]))
        }
        [false, false, true] => {
            let release = release(&helm)?;
            (format!("helm {}", release.release), StageContent::Chart(release))
        }
        _ => return Err(field.error("a stage needs exactly one of files, kustomize and helm")),
    };

    Ok(Stage {
        name: field.get("name").optional_text()?.unwrap_or_else(|| format!("{number} ({summary})")),
        needs: None,
        is_selected: true,
        keep: field.get("keep").switch()?.unwrap_or_default(),
        timeout: timeout(&field.get("timeout"))?,
        content,
    })
}

fn timeout(field: &Field) -> Result<Option<Duration>, Fatal> {
    let limit = field.value.as_str().and_then(|text| parse_duration(text).ok()).filter(|limit| !limit.is_zero());
    if limit.is_none() && !field.value.is_null() {
        return Err(field.error("timeout must be a duration above 0, such as 90s or 2m"));
    }
    Ok(limit)
}

fn helm_args(field: &Field) -> Result<Args, Fatal> {
    let mut args = Args::default();
    for word in field.list()? {
        args.push(&word.text()?).map_err(|problem| word.error(problem))?;
    }
    args.options().map_err(|problem| field.error(problem))?;
    Ok(args)
}

fn file(field: &Field) -> Result<Source, Fatal> {
    let text = field.text()?;
    if is_url(&text) {
        return Ok(Source::Url(text));
    }
    let pattern = field.directory.join(text);
    let path = if glob::expand(&pattern).is_empty() { field.existing()? } else { pattern };
    Ok(Source::Path { path, recursive: false })
}

fn release(helm: &Field) -> Result<Chart, Fatal> {
    helm.allow_keys(&HELM_KEYS)?;
    let repo = helm.get("repo").optional_text()?;
    let values_file = |field: &Field| match field.text()? {
        url if url.contains("://") => Ok(url),
        _ => Ok(field.existing()?.to_string_lossy().into_owned()),
    };
    Ok(Chart {
        release: release_name(&helm.get("release"))?,
        reference: if repo.is_some() { helm.get("chart").text()? } else { chart(&helm.get("chart"))? },
        namespace: helm.get("namespace").optional_text()?,
        repo,
        version: helm.get("version").optional_text()?,
        values: helm.get("values").list()?.iter().map(values_file).collect::<Result<_, Fatal>>()?,
        set: helm.get("set").typed().optional("a map", Value::as_object)?.cloned().unwrap_or_default(),
        args: helm_args(&helm.get("args"))?,
    })
}

fn release_name(field: &Field) -> Result<String, Fatal> {
    let name = field.text()?;
    helm::check_release_name(&name).map_err(|problem| field.error(problem))?;
    Ok(name)
}

fn chart(field: &Field) -> Result<String, Fatal> {
    helm::locate(&field.text()?, field.directory).map_err(|problem| field.error(problem))
}
