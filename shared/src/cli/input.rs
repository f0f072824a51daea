//! Reads whatever the input flags name, before the cluster is contacted.

use std::io::IsTerminal;

use super::Invocation;
use crate::change::Prune;
use crate::commands::{Command, Diff};
use crate::model::error::Fatal;
use crate::model::event::Events;
use crate::source::Input;
use crate::source::manifest::{self, Accept, Loaded, Source};
use crate::source::stages::{Content, Stage};
use crate::source::targets::Targets;

impl Invocation {
    fn has_named_input(&self) -> bool {
        let is_target_set =
            self.targets.applyset.is_some() && !matches!(self.command, Command::Apply(_) | Command::Diff(_));
        let flags = &self.input;
        !flags.filename.is_empty()
            || flags.kustomize.is_some()
            || flags.stages.is_some()
            || !self.targets.targets.is_empty()
            || is_target_set
            || matches!(self.command, Command::History(_))
    }

    /// Commands that delete read a pipe only when told to.
    fn reads_bare_pipe(&self) -> bool {
        !self.has_named_input()
            && !matches!(self.command, Command::Delete | Command::Recreate(_))
            && !std::io::stdin().is_terminal()
    }

    pub(super) fn reads_stdin(&self) -> bool {
        self.reads_bare_pipe() || self.input.filename.iter().any(|list| list.split(',').any(|name| name == "-"))
    }

    /// `None` if the input is empty and may be.
    pub(super) async fn read_input(&self, events: &Events) -> Result<Option<Input>, Fatal> {
        let (flags, targets) = (&self.input, &self.targets);
        let notify = |text: &str| events.note(text);
        let mut input = Input {
            targets: Targets::parse(&targets.targets, flags.selector.is_some(), targets.all, targets.all_namespaces)?,
            selector: flags.selector.clone(),
            applyset: targets.applyset.clone(),
            namespace: self.common.connection.namespace.clone(),
            allow_empty: flags.allow_empty,
            ..Input::default()
        };
        if let Some(path) = &flags.stages {
            input.stages = Stage::load(path, &flags.var, &notify).await?;
            return Ok(Some(input));
        }
        if !flags.var.is_empty() {
            return Err(Fatal::input("--var sets a variable of a stages file, so it needs --stages"));
        }
        let files = flags.filename.iter().map(|name| Source::from_flag(name, flags.recursive));
        let sources: Vec<Source> = files
            .chain(flags.kustomize.clone().map(Source::Kustomize))
            .chain(self.reads_bare_pipe().then_some(Source::Stdin))
            .collect();
        if sources.is_empty() {
            let forms = match self.command {
                Command::Apply(_) | Command::Diff(_) => "-f, -k or --stages, or pipe manifests in",
                Command::Delete | Command::Recreate(_) => {
                    "TYPE/NAME, -f, -k, --stages or --applyset; to read a pipe, give -f -"
                }
                Command::Rollback(..) | Command::History(_) => "--applyset",
                Command::WaitGone | Command::WaitReady => {
                    "TYPE/NAME, -f, -k, --stages or --applyset, or pipe objects in"
                }
            };
            return if self.has_named_input() {
                Ok(Some(input))
            } else {
                Err(Fatal::input(format!("no input: give {forms}")))
            };
        }
        let only_waits = matches!(self.command, Command::WaitGone | Command::WaitReady);
        let accept = if only_waits { Accept::ManifestsOrLines } else { Accept::Manifests };
        let Loaded { documents, lines, explicitly_empty } = manifest::load(&sources, accept, &notify).await?;
        if documents.is_empty() && lines.is_empty() {
            let source = if self.reads_stdin() {
                "stdin".into()
            } else {
                flags
                    .kustomize
                    .iter()
                    .map(|it| it.display().to_string())
                    .chain(flags.filename.clone())
                    .collect::<Vec<String>>()
                    .join(", ")
            };
            let prunes = matches!(&self.command, Command::Apply(settings) | Command::Diff(Diff { apply: settings, .. }) if settings.prune != Prune::Never);
            let advice = if prunes { "Nothing was pruned." } else { "If that is expected, add --allow-empty." };
            let is_fine = (flags.allow_empty && !prunes)
                || (explicitly_empty && matches!(self.command, Command::WaitGone | Command::Delete));
            // Nothing is a plan too, with a digest.
            let has_plan = match &self.command {
                Command::Apply(settings) => settings.expect_plan.is_some(),
                command => matches!(command, Command::Diff(_)),
            };
            return if is_fine {
                Ok(has_plan.then_some(input))
            } else {
                Err(Fatal::input(format!("no objects in {source}: the input is empty\n{advice}")))
            };
        }
        if !lines.is_empty() && flags.selector.is_some() {
            return Err(Fatal::input("-l cannot select among piped names, which have no labels"));
        }
        input.lines = lines;
        input.stages = vec![Stage { name: None, keep: false, timeout: None, content: Content::Documents(documents) }];
        Ok(Some(input))
    }
}
