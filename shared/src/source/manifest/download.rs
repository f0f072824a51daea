//! Fetching a manifest from a URL. It has a client of its own, which knows nothing of the cluster's credentials.

use std::time::Duration;

use http::StatusCode;

use crate::cluster::connection::{Client, TransportError, Url};
use crate::model::api_error::TransportErrorKind;
use crate::model::limits;

const ATTEMPTS: usize = 3;
const PAUSE: Duration = Duration::from_secs(1);

/// The URL without its user, password and query, where tokens are put.
pub fn without_secrets(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// Like kubectl, this tries again after a connection error or a 5xx.
pub async fn get(url: &str, limit: usize) -> Result<Vec<u8>, String> {
    let (url, client) = (Url::parse_http(url).ok_or("not a valid URL")?, Client::default());
    let mut outcome = client.get(&url).await;
    for _ in 1..ATTEMPTS {
        let may_pass = match &outcome {
            Ok(response) => response.status.is_server_error(),
            Err(error) => error.kind != TransportErrorKind::Permanent,
        };
        if !may_pass {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        outcome = client.get(&url).await;
    }
    let explain = |error: TransportError| format!("cannot be fetched: {error}");
    let response = outcome.map_err(explain)?;
    if response.status != StatusCode::OK {
        return Err(format!("cannot be fetched: the server answered {}", response.status));
    }
    response.bytes_up_to(limit).await.map_err(explain)?.ok_or_else(limits::too_large)
}
