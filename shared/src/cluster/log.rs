//! Reads the log of one run of a container, and goes on where it was after the stream has ended.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::{Api, Request};
use crate::model::api_error::ApiError;
use crate::model::catalog::built_in;
use crate::model::object::ObjectId;
use crate::model::pace::give_way;
use crate::model::workload::pod_references;

/// A longer line is given out in pieces.
const LONGEST_LINE: usize = 1 << 20;
const LAST_LINES: &str = "10";
const LAST_BYTES: &str = "8192";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LogSource {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// The run before the present one.
    pub previous: bool,
}

impl LogSource {
    fn request(&self) -> Request {
        let request = Request::raw(format!("/api/v1/namespaces/{}/pods/{}/log", self.namespace, self.pod));
        request.accept("*/*").query("container", &self.container).query("previous", self.previous.to_string())
    }

    /// For an error message. The masks learn the Pod's Secrets first, since a container that fails often prints them.
    pub async fn last_lines(&self, api: &Api) -> Result<String, ApiError> {
        let request = at_once(self.request().query("tailLines", LAST_LINES).query("limitBytes", LAST_BYTES));
        let learning = async {
            if let Ok(pod) = api.json(&at_once(Request::get(&built_in("Pod"), &self.namespace, &self.pod))).await {
                learn_secrets(api, &self.namespace, &pod["spec"]).await;
            }
        };
        let reply = tokio::join!(api.send(&request), learning).0?;
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }
}

fn at_once(request: Request) -> Request {
    request.urgent().patience(Some(Duration::ZERO))
}

/// Teaches the masks the Secrets that a Pod with this spec reads, as far as we may read them.
pub async fn learn_secrets(api: &Api, namespace: &str, spec: &Value) {
    let secrets = BTreeSet::from_iter(pod_references(spec, namespace).into_iter().filter(ObjectId::is_secret));
    let reads = secrets.iter().map(async |id| {
        let live = api.json(&at_once(Request::get(&built_in("Secret"), namespace, &id.name))).await;
        api.events.secrets().learn_live(id, live.ok().as_ref());
    });
    join_all(reads).await;
}

/// How far a log has been read. A kubelet starts only at a whole second, and may have rotated the file's start away.
#[derive(Default)]
pub struct LogCursor {
    /// How many pieces of each of the last seconds have been given out. Those without a time stand under `None`.
    given: BTreeMap<Option<i64>, usize>,
}

/// The second of a line as a kubelet stamps it, and the line without that.
fn unstamped(line: &[u8]) -> (Option<i64>, &[u8]) {
    let stamp = line.iter().take(40).position(|byte| *byte == b' ').and_then(|end| {
        let time: Timestamp = std::str::from_utf8(&line[..end]).ok()?.parse().ok()?;
        Some((Some(time.as_second()), &line[end + 1..]))
    });
    stamp.unwrap_or((None, line))
}

impl LogCursor {
    /// stdout and stderr are stamped apart, so a line can be a moment older than the one before it.
    fn resume_at(&self) -> Option<i64> {
        self.given.keys().next_back().copied().flatten().map(|last| last - 1)
    }

    /// Gives `emit` each line that it has not had yet, with its line break. With `follows`, it reads until the
    /// container ends or the stream breaks off, and leaves an unfinished line to the next reading.
    pub async fn read(
        &mut self,
        api: &Api,
        source: &LogSource,
        follows: bool,
        mut emit: impl FnMut(&[u8]),
    ) -> Result<(), ApiError> {
        let since = self.resume_at();
        let mut request = source.request().query("timestamps", "true").query("follow", follows.to_string());
        if let Some(time) = since.and_then(|second| Timestamp::from_second(second).ok()) {
            request = request.query("sinceTime", time.to_string());
        }
        let mut repeated: usize = self.given.range(since..).map(|(_, count)| count).sum();
        let mut response = api.open(&request).await?;

        let (mut piece, mut second, mut starts_line) = (Vec::new(), None, true);
        let mut give = |piece: &[u8]| {
            let text;
            (second, text) = if starts_line { unstamped(piece) } else { (second, piece) };
            starts_line = piece.ends_with(b"\n");
            if repeated > 0 {
                repeated -= 1;
                return;
            }
            *self.given.entry(second).or_default() += 1;
            while self.given.len() > 4 {
                self.given.pop_first();
            }
            emit(text);
        };
        while let Some(chunk) = response.chunk().await? {
            for byte in chunk {
                piece.push(byte);
                if byte == b'\n' || piece.len() >= LONGEST_LINE {
                    give(&std::mem::take(&mut piece));
                }
            }
            give_way().await;
        }
        if !follows && !piece.is_empty() {
            give(&piece);
        }
        Ok(())
    }
}
