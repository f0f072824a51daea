//! The flags that name a stages file, and say how to read it.

use std::path::PathBuf;

use clap::Args;

use super::flags::not_empty;
use crate::cluster::connection::Connection;
use crate::model::error::Fatal;
use crate::source::manifest::{self, StagesRequest};

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Input", about = None, long_about = None)]
pub struct StagesFlags {
    /// A file that lists stages of manifests, kustomizations and charts
    #[arg(long, value_name = "FILE", conflicts_with_all = ["filename", "kustomize"])]
    stages: Option<PathBuf>,
    /// Take only this stage of the file (repeatable)
    #[arg(long, value_name = "NAME", value_parser = not_empty)]
    stage: Vec<String>,
    /// Set a variable that the stages file declares (repeatable)
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// A YAML map of such variables; --var wins (repeatable)
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
}

impl StagesFlags {
    pub(super) fn is_given(&self) -> bool {
        self.stages.is_some()
    }

    pub(super) fn is_selective(&self) -> bool {
        !self.stage.is_empty()
    }

    pub(super) fn request(&self) -> Result<Option<StagesRequest>, Fatal> {
        let Some(path) = self.stages.clone() else {
            let given = [("stage", self.stage.len()), ("var", self.var.len()), ("var-file", self.var_file.len())];
            let stray = given.into_iter().find(|(_, count)| *count > 0);
            return stray.map_or(Ok(None), |(flag, _)| {
                Err(Fatal::input(format!("--{flag} is about a stages file, so it needs --stages")))
            });
        };
        Ok(Some(StagesRequest {
            path,
            var_files: self.var_file.clone(),
            vars: self.var.clone(),
            selected: self.stage.clone(),
        }))
    }

    /// Whether a run with bad input may write to this cluster that it has failed.
    pub fn allows(&self, connection: &Connection) -> bool {
        self.request().ok().flatten().is_none_or(|request| manifest::allows_server(&request, connection))
    }
}
