//! The stages of a run, with their manifests read.

use std::time::Duration;

use crate::helm::Chart;
use crate::model::error::Fatal;
use crate::source::manifest::{self, Accept, Document, StageContent};

#[derive(Clone)]
pub struct Stage {
    /// `None` for input that did not come from a stages file.
    pub name: Option<String>,
    pub keep: bool,
    pub timeout: Option<Duration>,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Documents(Vec<Document>),
    Chart(Chart),
}

impl Stage {
    /// Reads every stage's files now, so that a fault in the last is found before the first starts.
    pub async fn load(path: &std::path::Path, vars: &[String], notify: &dyn Fn(&str)) -> Result<Vec<Self>, Fatal> {
        let mut stages = Vec::new();
        for manifest::Stage { name, keep, timeout, content } in manifest::load_stages(path, vars).await? {
            let bad = |problem: String| Fatal::input(format!("{}: stage {name}: {problem}", path.display()));
            let content = match content {
                StageContent::Chart(chart) => Content::Chart(chart.check().map(|()| chart).map_err(bad)?),
                StageContent::Sources(sources) => {
                    match manifest::load(&sources, Accept::Manifests, notify).await?.documents {
                        documents if documents.is_empty() => return Err(bad("it has no objects".into())),
                        documents => Content::Documents(documents),
                    }
                }
            };
            stages.push(Self { name: Some(name), keep, timeout, content });
        }
        Ok(stages)
    }

    pub fn is_chart(&self) -> bool {
        matches!(self.content, Content::Chart(_))
    }

    pub fn documents(&self) -> &[Document] {
        match &self.content {
            Content::Documents(documents) => documents,
            Content::Chart(_) => &[],
        }
    }
}

/// Says which stage an error ended.
pub fn in_stage(name: Option<&str>, fatal: Fatal) -> Fatal {
    match name {
        Some(name) => Fatal { message: format!("stage {name}: {}", fatal.message), ..fatal },
        None => fatal,
    }
}
