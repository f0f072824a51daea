//! Getting the bytes of every source, in a way that an interrupt or a deadline can abandon.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::channel::oneshot;

use super::batch::Batch;
use super::stages::{StagesFile, StagesRequest, read_stages};
use super::text::{Accept, Loaded, Reader};
use super::{download, files};
use crate::model::error::Fatal;
use crate::model::origin::Origin;
use crate::model::pace::on_thread;
use crate::source::kustomize;

const STDIN: &str = "<stdin>";
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file or a directory. Where nothing has this name: a comma-separated list of sources, or a glob pattern.
    Path {
        path: PathBuf,
        recursive: bool,
    },
    Url(String),
    Stdin,
    Kustomize(PathBuf),
}

impl Source {
    /// The value of `-f`.
    pub fn from_flag(value: &str, recursive: bool) -> Self {
        if value.contains(',') { Self::Path { path: value.into(), recursive } } else { Self::single(value, recursive) }
    }

    fn single(value: &str, recursive: bool) -> Self {
        match value {
            "-" => Self::Stdin,
            _ if is_url(value) => Self::Url(value.into()),
            _ => Self::Path { path: value.into(), recursive },
        }
    }

    /// Its parts, if it is a list. As in CSV, double quotes protect a comma.
    fn split(&self) -> Vec<Self> {
        let Self::Path { path, recursive } = self else { return vec![self.clone()] };
        let Some(list) = path.to_str().filter(|list| list.contains(',') && !path.exists()) else {
            return vec![self.clone()];
        };
        let mut quoted = false;
        let parts = list.split(|c| {
            quoted ^= c == '"';
            c == ',' && !quoted
        });
        parts.map(|part| Self::single(part.trim_matches('"'), *recursive)).collect()
    }
}

pub fn is_url(value: &str) -> bool {
    value.starts_with("http://") || value.starts_with("https://")
}

/// Reads the sources in order. Finding no object is not an error. `notify` gets remarks for stderr.
pub async fn load(sources: &[Source], accept: Accept, notify: &dyn Fn(&str)) -> Result<Loaded, Fatal> {
    let sources: Vec<Source> = sources.iter().flat_map(Source::split).collect();
    if sources.iter().filter(|source| **source == Source::Stdin).count() > 1 {
        return Err(Fatal::input("-f - is given twice, but stdin can be read only once"));
    }
    let mut reader = Reader::new(accept);
    for source in sources {
        let limit = reader.budget.bytes;
        reader = match source {
            Source::Path { path, recursive } => on_thread(move || add_files(reader, &path, recursive)).await?,
            Source::Stdin => add(reader, read_stdin(limit, notify).await?, STDIN.into()).await?,
            Source::Url(url) => {
                let name = download::without_secrets(&url);
                let bytes = download::get(&url, limit).await.map_err(|cause| Origin::described(&name).error(cause))?;
                add(reader, bytes, name).await?
            }
            Source::Kustomize(directory) => {
                let name = format!("<kustomize {}>", download::without_secrets(&directory.to_string_lossy()));
                let built = kustomize::build(&directory, limit, notify).await;
                add(reader, built.map_err(|cause| Origin::described(&name).error(cause))?, name).await?
            }
        };
        reader.warnings.drain(..).for_each(|warning| notify(&warning));
    }
    Ok(reader.loaded)
}

pub async fn load_stages(request: StagesRequest) -> Result<StagesFile, Fatal> {
    on_thread(move || read_stages(&request)).await
}

async fn add(mut reader: Reader, bytes: Vec<u8>, name: String) -> Result<Reader, Fatal> {
    on_thread(move || reader.add(&bytes, &name).map(|()| reader)).await
}

fn add_files(mut reader: Reader, path: &Path, recursive: bool) -> Result<Reader, Fatal> {
    let mut batch = Batch::default();
    for file in files::list(path, recursive)? {
        batch.push(file.to_string_lossy().into(), files::read(&file, reader.budget.bytes)?);
        if batch.is_full() {
            std::mem::take(&mut batch).add_to(&mut reader)?;
        }
    }
    batch.add_to(&mut reader)?;
    Ok(reader)
}

async fn read_stdin(limit: usize, notify: &dyn Fn(&str)) -> Result<Vec<u8>, Fatal> {
    let (heard, first_byte) = oneshot::channel::<()>();
    let reading = on_thread(move || {
        let mut stdin = io::stdin().lock();
        let is_empty = stdin.fill_buf().is_ok_and(<[u8]>::is_empty);
        drop(heard);
        // A terminal would go on reading after its end of input.
        if is_empty { Ok(Vec::new()) } else { files::read_past(stdin, limit) }
            .map_err(|error| Origin::described(STDIN).error(error))
    });
    if tokio::time::timeout(SILENCE, first_byte).await.is_err() {
        notify("reading stdin");
    }
    reading.await
}
