//! Reads whatever the input flags name, before the cluster is contacted.

use std::io::IsTerminal;

use super::flags::{CommonFlags, InputFlags, TargetFlags};
use crate::model::error::Fatal;
use crate::model::event::Events;
use crate::source::Input;
use crate::source::manifest::{self, Accept, Loaded, Source};
use crate::source::stages::{Content, Stage};
use crate::source::targets::Targets;

pub struct Reader<'a> {
    pub purpose: Purpose<'a>,
    pub flags: &'a InputFlags,
    pub common: &'a CommonFlags,
}

/// What the input is for, which decides the forms that it may take and whether it may be empty.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Apply {
        applyset: Option<&'a str>,
        prunes: bool,
        /// Even an empty input has a plan, with a digest.
        needs_plan: bool,
    },
    Recreate(&'a TargetFlags),
    Delete(&'a TargetFlags),
    WaitReady(&'a TargetFlags),
    WaitGone(&'a TargetFlags),
}

impl Reader<'_> {
    fn targets(&self) -> Option<&TargetFlags> {
        match self.purpose {
            Purpose::Apply { .. } => None,
            Purpose::Recreate(targets)
            | Purpose::Delete(targets)
            | Purpose::WaitReady(targets)
            | Purpose::WaitGone(targets) => Some(targets),
        }
    }

    fn has_named_input(&self) -> bool {
        let flags = self.flags;
        let has_targets = self.targets().is_some_and(|flags| !flags.targets.is_empty() || flags.applyset.is_some());
        !flags.filename.is_empty()
            || flags.kustomize.is_some()
            || flags.stages.is_given()
            || flags.chart.is_given()
            || has_targets
    }

    /// Commands that delete read a pipe only when told to.
    fn reads_bare_pipe(&self) -> bool {
        !self.has_named_input()
            && !matches!(self.purpose, Purpose::Delete(_) | Purpose::Recreate(_))
            && !std::io::stdin().is_terminal()
    }

    pub fn reads_stdin(&self) -> bool {
        self.reads_bare_pipe() || self.flags.filename.iter().any(|list| list.split(',').any(|name| name == "-"))
    }

    /// `None` if the input is empty and may be.
    pub async fn read(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        let flags = self.flags;
        let none = TargetFlags::default();
        let targets = self.targets().unwrap_or(&none);
        let notify = |text: &str| events.note(text);
        let mut input = Input {
            targets: Targets::parse(&targets.targets, flags.selector.is_some(), targets.all, targets.all_namespaces)?,
            selector: flags.selector.clone(),
            applyset: if let Purpose::Apply { applyset, .. } = self.purpose {
                applyset.map(str::to_owned)
            } else {
                targets.applyset.clone()
            },
            namespace: self.common.connection.namespace.clone(),
            allow_empty: flags.allow_empty,
            has_chosen_stages: flags.stages.is_selective(),
            ..Input::default()
        };
        if let Some(request) = flags.stages.request()? {
            (input.stages, input.servers) = Stage::load(&request, events).await?;
            if input.stages.is_empty() {
                return self.empty(input, &format!("no stage of {} is enabled", request.path.display()), false);
            }
            return Ok(Some(input));
        }
        if let Some(stage) = flags.chart.stage(matches!(self.purpose, Purpose::Apply { .. } | Purpose::Recreate(_)))? {
            return Ok(Some(Input { stages: vec![stage], ..input }));
        }
        let files = flags.filename.iter().map(|name| Source::from_flag(name, flags.recursive));
        let sources: Vec<Source> = files
            .chain(flags.kustomize.clone().map(Source::Kustomize))
            .chain(self.reads_bare_pipe().then_some(Source::Stdin))
            .collect();
        if sources.is_empty() {
            let forms = match self.purpose {
                Purpose::Apply { .. } => "-f, -k, --chart or --stages, or pipe manifests in",
                Purpose::Delete(_) | Purpose::Recreate(_) => {
                    "TYPE/NAME, -f, -k, --stages, --release or --applyset; to read a pipe, give -f -"
                }
                Purpose::WaitGone(_) | Purpose::WaitReady(_) => {
                    "TYPE/NAME, -f, -k, --stages, --release or --applyset, or pipe objects in"
                }
            };
            return if self.has_named_input() {
                Ok(Some(input))
            } else {
                Err(Fatal::input(format!("no input: give {forms}")))
            };
        }
        let only_waits = matches!(self.purpose, Purpose::WaitGone(_) | Purpose::WaitReady(_));
        let accept = if only_waits { Accept::ManifestsOrLines } else { Accept::Manifests };
        let Loaded { documents, lines, explicitly_empty } = manifest::load(&sources, accept, &notify).await?;
        if documents.is_empty() && lines.is_empty() {
            let source = if self.reads_stdin() {
                "stdin".into()
            } else {
                flags
                    .kustomize
                    .iter()
                    .map(|directory| directory.display().to_string())
                    .chain(flags.filename.clone())
                    .collect::<Vec<String>>()
                    .join(", ")
            };
            return self.empty(input, &format!("no objects in {source}: the input is empty"), explicitly_empty);
        }
        if !lines.is_empty() && flags.selector.is_some() {
            return Err(Fatal::input("-l cannot select among piped names, which have no labels"));
        }
        input.lines = lines;
        input.stages = vec![Stage::of(None, Content::Documents(documents))];
        Ok(Some(input))
    }

    /// An input that says itself that it is empty is always fine for a deletion.
    fn empty(&self, input: Input, problem: &str, is_explicit: bool) -> Result<Option<Input>, Fatal> {
        let prunes = matches!(self.purpose, Purpose::Apply { prunes: true, .. });
        let is_removal = matches!(self.purpose, Purpose::WaitGone(_) | Purpose::Delete(_));
        if (self.flags.allow_empty && !prunes) || (is_explicit && is_removal) {
            return Ok(matches!(self.purpose, Purpose::Apply { needs_plan: true, .. }).then_some(input));
        }
        let advice = if prunes { "Nothing was pruned." } else { "If that is expected, add --allow-empty." };
        Err(Fatal::input(format!("{problem}\n{advice}")))
    }
}

/// The one object, named or in a file, that `run-job` copies.
pub async fn read_template(
    target: &[String],
    file: Option<&str>,
    common: &CommonFlags,
    events: &Events,
) -> Result<Input, Fatal> {
    let mut input = Input {
        targets: Targets::parse(target, false, false, false)?,
        namespace: common.connection.namespace.clone(),
        ..Input::default()
    };
    if let Some(file) = file {
        let loaded =
            manifest::load(&[Source::from_flag(file, false)], Accept::Manifests, &|text| events.note(text)).await?;
        if loaded.documents.is_empty() {
            return Err(Fatal::input(format!("no objects in {file}: the input is empty")));
        }
        input.stages = vec![Stage::of(None, Content::Documents(loaded.documents))];
    }
    Ok(input)
}
