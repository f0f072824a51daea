//! The flags that name one Helm release in place of a stages file.

use std::path::Path;

use clap::Args;

use super::flags::not_empty;
use crate::helm::{self, Chart};
use crate::model::error::Fatal;
use crate::source::stages::{Content, Stage};

#[derive(Args, Debug, Default)]
#[command(next_help_heading = "Chart", about = None, long_about = None)]
pub struct ChartFlags {
    /// A Helm chart: a path, REPOSITORY/NAME, a URL, or a name in --repo
    #[arg(long, value_name = "REF", value_parser = not_empty, requires = "release")]
    chart: Option<String>,
    /// The name of the Helm release
    #[arg(long, value_name = "NAME", value_parser = not_empty, conflicts_with_all = ["filename", "kustomize", "stages"])]
    release: Option<String>,
    /// A file or URL with values for the chart (repeatable)
    #[arg(long, value_name = "FILE", value_parser = not_empty, requires = "chart", value_delimiter = ',')]
    values: Vec<String>,
    /// Set values, as in Helm (repeatable)
    #[arg(long, value_name = "KEY=VALUE", requires = "chart")]
    set: Vec<String>,
    /// Set values as text, as in Helm (repeatable)
    #[arg(long, value_name = "KEY=VALUE", requires = "chart")]
    set_string: Vec<String>,
    /// The version of the chart, or a range
    #[arg(long, value_name = "VERSION", value_parser = not_empty, requires = "chart")]
    chart_version: Option<String>,
    /// The URL of the chart's repository
    #[arg(long, value_name = "URL", value_parser = not_empty, requires = "chart")]
    repo: Option<String>,
    /// One more flag of helm upgrade, such as --helm-arg=--skip-crds (repeatable)
    #[arg(long, value_name = "FLAG", requires = "chart", allow_hyphen_values = true)]
    helm_arg: Vec<String>,
}

impl ChartFlags {
    pub(super) fn is_given(&self) -> bool {
        self.release.is_some()
    }

    /// `needs_chart` is false for the commands that go by Helm's records alone.
    pub(super) fn stage(&self, needs_chart: bool) -> Result<Option<Stage>, Fatal> {
        let Some(release) = &self.release else { return Ok(None) };
        let bad = |flag: &str, problem: &str| Fatal::input(format!("--{flag}: {problem}"));
        helm::check_release_name(release).map_err(|problem| bad("release", problem))?;
        let reference = match &self.chart {
            None if needs_chart => return Err(bad("release", "give its chart with --chart")),
            Some(chart) if self.repo.is_none() && needs_chart => {
                helm::locate(chart, Path::new("")).map_err(|problem| bad("chart", &problem))?
            }
            chart => chart.clone().unwrap_or_default(),
        };
        if let Some(path) =
            self.values.iter().find(|path| needs_chart && !path.contains("://") && !Path::new(path).exists())
        {
            return Err(bad("values", &format!("{path} does not exist")));
        }
        let mut args = helm::Args::default();
        let set = self.set.iter().map(|pair| format!("--set={pair}"));
        let set_string = self.set_string.iter().map(|pair| format!("--set-string={pair}"));
        for word in set.chain(set_string).chain(self.helm_arg.iter().cloned()) {
            args.push(&word).map_err(|problem| bad("helm-arg", &problem))?;
        }
        args.options().map_err(|problem| bad("helm-arg", &problem))?;
        let chart = Chart {
            release: release.clone(),
            reference,
            repo: self.repo.clone(),
            version: self.chart_version.clone(),
            values: self.values.clone(),
            args,
            ..Chart::default()
        };
        let name = self.chart.as_ref().map(|_| format!("1 (helm {release})"));
        Ok(Some(Stage::of(name, Content::Chart(chart))))
    }
}
