//! The stages of a run, with their manifests read.

use std::collections::HashMap;
use std::time::Duration;

use crate::helm::Chart;
use crate::model::error::Fatal;
use crate::model::event::Events;
use crate::source::manifest::{self, Accept, Document, Servers, StageContent, StagesFile, StagesRequest};

#[derive(Clone)]
pub struct Stage {
    /// `None` for input that did not come from a stages file.
    pub name: Option<String>,
    /// The names of the earlier stages that it follows. `None` stands for all of them.
    pub needs: Option<Vec<String>>,
    /// One that `--stage` leaves out only says what is its own.
    pub is_selected: bool,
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
    pub fn of(name: Option<String>, content: Content) -> Self {
        Self { name, needs: None, is_selected: true, keep: false, timeout: None, content }
    }

    /// Reads every stage's files now, so that a fault in the last is found before the first starts.
    pub async fn load(request: &StagesRequest, events: &Events) -> Result<(Vec<Self>, Servers), Fatal> {
        let StagesFile { stages: listed, servers, warnings } = manifest::load_stages(request.clone()).await?;
        events.warn_all(warnings);
        let mut stages = Vec::new();
        for manifest::Stage { name, needs, is_selected, keep, timeout, content } in listed {
            let bad = |problem: String| Fatal::input(format!("{}: stage {name}: {problem}", request.path.display()));
            let content = match content {
                StageContent::Chart(chart) => Content::Chart(chart.check().map(|()| chart).map_err(bad)?),
                StageContent::Sources(sources) => {
                    match manifest::load(&sources, Accept::Manifests, &|text| events.note(text)).await?.documents {
                        documents if documents.is_empty() => return Err(bad("it has no objects".into())),
                        documents => Content::Documents(documents),
                    }
                }
            };
            stages.push(Self { name: Some(name), needs, is_selected, keep, timeout, content });
        }
        Ok((stages, servers))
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

/// `home` is the namespace of a release that names none.
pub fn refuse_repeated_releases(stages: &[Stage], home: &str) -> Result<(), Fatal> {
    let mut seen = HashMap::new();
    for stage in stages {
        let (Content::Chart(chart), Some(name)) = (&stage.content, &stage.name) else { continue };
        if let Some(first) = seen.insert(chart.release_id(home), name) {
            return Err(Fatal::input(format!(
                "the stages {first} and {name} both have the Helm release {}",
                chart.release
            )));
        }
    }
    Ok(())
}

/// Says which stage an error ended.
pub fn in_stage(name: Option<&str>, fatal: Fatal) -> Fatal {
    match name {
        Some(name) => Fatal { message: format!("stage {name}: {}", fatal.message), ..fatal },
        None => fatal,
    }
}
