//! What may come next on a command line.

use std::collections::BTreeSet;
use std::fmt;

use clap::{Arg, Command};

use super::line::Line;
use crate::cluster::connection::{Connection, kubeconfig_names};
use crate::cluster::{Api, Request};
use crate::model::catalog::{Resource, built_in};
use crate::model::event::Events;
use crate::model::json::Json;

/// cobra's directives.
#[derive(Clone, Copy, Default)]
enum Directive {
    Files = 0,
    #[default]
    Words = 4,
    /// No space is added after the word.
    Prefixes = 6,
    Directories = 16,
}

#[derive(Default)]
pub struct Answer {
    /// Each may have a tab and a description after it.
    candidates: BTreeSet<String>,
    directive: Directive,
}

impl Answer {
    fn new(line: &Line<'_>, candidates: impl IntoIterator<Item = String>, directive: Directive) -> Self {
        Self {
            candidates: candidates.into_iter().filter(|candidate| candidate.starts_with(&line.partial)).collect(),
            directive,
        }
    }

    /// Text from a cluster or a kubeconfig must not reach the terminal as control characters.
    fn names(line: &Line<'_>, names: impl IntoIterator<Item = String>) -> Self {
        Self::new(line, names.into_iter().filter(|name| !name.contains(char::is_control)), Directive::Words)
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.candidates.iter().try_for_each(|candidate| writeln!(formatter, "{candidate}"))?;
        writeln!(formatter, ":{}", self.directive as u8)
    }
}

pub async fn answer(command: &Command, line: &Line<'_>) -> Option<Answer> {
    match line.flag {
        Some(flag) => values(flag, line).await,
        None if line.partial.starts_with('-') || command.get_positionals().next().is_none() => {
            Some(flags(command, line))
        }
        None => targets(line).await,
    }
}

fn flags(command: &Command, line: &Line<'_>) -> Answer {
    let spellings = |flag: &Arg| {
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let names =
            [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))];
        names.into_iter().flatten().map(move |name| format!("{name}\t{}", help.lines().next().unwrap_or_default()))
    };
    Answer::new(line, command.get_arguments().filter(|flag| !flag.is_hide_set()).flat_map(spellings), Directive::Words)
}

async fn values(flag: &Arg, line: &Line<'_>) -> Option<Answer> {
    let placeholder = flag.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
    Some(match (flag.get_long()?, placeholder) {
        (_, "FILE" | "PATH") => Answer::new(line, [], Directive::Files),
        (_, "DIR") => Answer::new(line, [], Directive::Directories),
        ("for", _) => Answer::new(line, ["condition=".into(), "jsonpath=".into()], Directive::Prefixes),
        (kind @ ("context" | "cluster" | "user"), _) => {
            Answer::names(line, kubeconfig_names(&line.connection()?, kind))
        }
        ("namespace", _) => Answer::names(line, names(&connect(line)?, &built_in("Namespace"), "").await?),
        ("applyset", _) => {
            Answer::names(line, names(&connect(line)?, &built_in("ConfigMap"), "applyset.kubernetes.io/id").await?)
        }
        _ => {
            let values = flag.get_possible_values().into_iter().filter(|value| !value.is_hide_set());
            Answer::names(line, values.map(|value| value.get_name().into()))
        }
    })
}

/// `TYPE[,TYPE] NAME…` or `TYPE/NAME…`.
async fn targets(line: &Line<'_>) -> Option<Answer> {
    let api = connect(line)?;
    let catalog = api.catalog().await.ok()?;
    let (types, prefix): (&str, String) = match (line.targets.first(), line.partial.split_once('/')) {
        (Some(types), _) if !types.contains('/') => (types, String::new()),
        (_, Some((kind, _))) => (kind, format!("{kind}/")),
        (first, None) => {
            let earlier = &line.partial[..line.partial.rfind(',').map_or(0, |comma| comma + 1)];
            let (end, directive) = if first.is_some() { ("/", Directive::Prefixes) } else { ("", Directive::Words) };
            let types =
                catalog.served.iter().filter(|served| served.stored).map(|served| served.resource.qualified_plural());
            return Some(Answer {
                directive,
                ..Answer::names(line, types.map(|name| format!("{earlier}{name}{end}")))
            });
        }
    };
    let resources: Vec<_> = types.split(',').flat_map(|name| catalog.by_type_name(name)).collect();
    let lists = futures::future::join_all(resources.iter().map(|resource| names(&api, resource, ""))).await;
    let candidates = lists.into_iter().flatten().flatten().map(|name| format!("{prefix}{name}"));
    Some(Answer::names(line, candidates.filter(|candidate| !line.targets.contains(candidate))))
}

fn connect(line: &Line<'_>) -> Option<Api> {
    const CONCURRENCY: usize = 16;
    Some(Api::new(Connection::open(&line.connection()?).ok()?, Events::new(drop), CONCURRENCY))
}

async fn names(api: &Api, resource: &Resource, selector: &str) -> Option<Vec<String>> {
    let namespace = if resource.namespaced { &api.connection.namespace } else { "" };
    let request = Request::list(resource, namespace).metadata_list().query("labelSelector", selector);
    Some(api.list(resource, &request).await.ok()?.iter().map(|object| object.name().into()).collect())
}
