//! Reading input: manifests as kubectl reads them, piped result lines, selectors and the stages file.

mod batch;
mod document;
mod download;
mod files;
mod glob;
mod lines;
mod source;
mod stages;
mod stream;
mod text;
mod values;

#[cfg(test)]
mod tests;

pub use document::Document;
pub use lines::{PipedLine, Reported};
pub use source::{Source, load, load_stages};
pub use stages::{Servers, Stage, StageContent, StagesFile, StagesRequest, allows_server, read_stages};
pub use text::{Accept, Loaded, parse};
pub use values::load_values;
