//! The way to the API server: kubectl's configuration, credentials, proxies and pooled connections.
//!
//! Once the server has answered, retries and the meaning of a response are the caller's business.
//! `docs/connection.md` says why this is not kube's client.

mod client;
mod credentials;
mod dial;
mod error;
mod exec;
mod export;
pub mod flags;
mod kubeconfig;
mod kuberc;
mod link;
mod oidc;
mod pool;
mod proxy;
mod response;
mod settings;
mod shared_task;
mod system;
#[cfg(test)]
mod tests;
mod tls;
mod url;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use kube::config::AuthInfo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::{Instant, sleep, timeout};

use self::credentials::{Credential, Credentials};
use self::error::Symptom;
use self::flags::ConnectionFlags;
use self::kubeconfig::text;
use self::settings::{Settings, Surroundings};
use crate::model::api_error::TransportErrorKind;
use crate::model::error::Fatal;

pub use self::client::Client;
pub use self::error::TransportError;
pub use self::export::{forget_helms_overrides, private_file};
pub use self::response::Response;
pub use self::settings::kubeconfig_names;
pub use self::url::Url;

/// How often a request is sent again when a server that has not yet answered hangs up.
const FIRST_RETRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(50);

/// Clones share their connections and their login.
#[derive(Clone)]
pub struct Connection {
    /// The context's name, `in-cluster`, or the server where a flag chose it.
    pub context: String,
    pub server: String,
    pub namespace: String,
    pub request_timeout: Option<Duration>,
    headers: HeaderMap,
    settings: Arc<Settings>,
    credentials: Arc<Credentials>,
    client: Arc<Client>,
    has_answered: Arc<AtomicBool>,
}

impl Connection {
    /// Reads the configuration. It neither dials nor runs a credential plugin.
    pub fn open(flags: &ConnectionFlags) -> Result<Self, Fatal> {
        Self::open_in(flags, &Surroundings::of_process()).map_err(Fatal::input)
    }

    /// [`Self::open`], in a way that a signal or a deadline can abandon: any of the files may be a silent pipe.
    pub async fn load(flags: &ConnectionFlags) -> Result<Self, Fatal> {
        let flags = flags.clone();
        tokio::task::spawn_blocking(move || Self::open(&flags))
            .await
            .map_err(|error| Fatal::failed(error.to_string()))?
    }

    fn open_in(flags: &ConnectionFlags, surroundings: &Surroundings) -> Result<Self, String> {
        let settings = Settings::resolve(flags, surroundings)?;
        let address = text(&settings.cluster.server);
        let server = Url::parse_http(address)
            .ok_or_else(|| format!("the server {:?} is not an http or https URL", url::printable(address)))?;
        let client = Client::of(&settings.cluster, &server)?;
        // Like kubectl, send no credentials in the clear.
        let credentials = if server.is_https() { Credentials::of(&settings, &server)? } else { Credentials::default() };
        Ok(Self {
            context: settings.context.clone(),
            server: server.to_string(),
            namespace: settings.namespace.clone(),
            request_timeout: flags.request_timeout.filter(|timeout| !timeout.is_zero()),
            headers: impersonation(&settings.user.auth)?,
            settings: settings.into(),
            credentials: credentials.into(),
            client: client.into(),
            has_answered: Arc::default(),
        })
    }

    /// Connects in the background, and sends nothing. A login may be what opens the way, so it is not got ahead of.
    pub fn dial_ahead(&self) {
        if let Some((url, credential)) = Url::parse(&self.server).zip(self.credentials.at_hand()) {
            self.client.dial_ahead(&url, &credential.identity);
        }
    }

    /// Sends a request whose URI is a path and query. A 401 is final: renewing the credential has been tried.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response, TransportError> {
        let url = format!("{}{}", self.server, request.uri());
        let url = Url::parse(&url).ok_or_else(|| TransportError::permanent(format!("{url} is not a URL")))?;
        request.headers_mut().extend(self.headers.clone());

        let credential = self.credentials.current().await?;
        let answer = self.send_as(&credential, &url, &request).await;
        let is_refused = match &answer {
            Ok(response) => response.status == StatusCode::UNAUTHORIZED,
            Err(error) => error.symptom == Symptom::CertificateRefused,
        };
        if !is_refused {
            return answer;
        }
        let renewed = self.credentials.instead_of(&credential).await?;
        if renewed.proves_the_same_as(&credential) { answer } else { self.send_as(&renewed, &url, &request).await }
    }

    async fn send_as(
        &self,
        credential: &Credential,
        url: &Url,
        request: &Request<Bytes>,
    ) -> Result<Response, TransportError> {
        let mut retries = 0;
        loop {
            let answer = self.client.send(url, request.clone(), credential).await;
            let has_answered = self.has_answered.fetch_or(answer.is_ok(), Relaxed);
            let may_repeat = answer.as_ref().is_err_and(|error| {
                let is_harmless = request.method() == Method::GET || error.kind == TransportErrorKind::NotSent;
                error.symptom == Symptom::HungUp && is_harmless
            });
            if has_answered || !may_repeat || retries == FIRST_RETRIES {
                return answer;
            }
            retries += 1;
            sleep(PAUSE * retries).await;
        }
    }

    /// Limits the time of an exchange. A credential plugin's time does not count: a person may be logging in.
    pub async fn within<T>(&self, limit: Duration, exchange: impl Future<Output = T>) -> Result<T, TransportError> {
        let (started, excused_before) = (Instant::now(), self.credentials.time_in_plugin());
        let mut exchange = std::pin::pin!(exchange);
        loop {
            let used = started.elapsed().saturating_sub(self.credentials.time_in_plugin() - excused_before);
            let Some(left) = limit.checked_sub(used) else {
                return Err(TransportError::new(
                    format!("no answer within {limit:?}"),
                    TransportErrorKind::Interrupted,
                ));
            };
            if let Ok(outcome) = timeout(left, &mut exchange).await {
                return Ok(outcome);
            }
        }
    }

    /// Why nothing has been heard so far.
    pub fn silence(&self) -> String {
        match self.credentials.running_plugin() {
            Some(command) => format!("the credential plugin {command} has not finished"),
            None => format!("{} has not answered", self.server),
        }
    }
}

fn impersonation(user: &AuthInfo) -> Result<HeaderMap, String> {
    let mut fields = Vec::from_iter(user.impersonate.iter().map(|name| ("user".to_owned(), name)));
    fields.extend(user.impersonate_uid.iter().map(|uid| ("uid".to_owned(), uid)));
    fields.extend(user.impersonate_groups.iter().flatten().map(|group| ("group".to_owned(), group)));
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let name = format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
        fields.extend(values.iter().map(|value| (name.clone(), value)));
    }
    if user.impersonate.is_none() && !fields.is_empty() {
        return Err("impersonating a group or a UID needs a user as well\nAdd --as.".into());
    }
    let mut headers = HeaderMap::new();
    for (name, value) in fields {
        let header = HeaderName::try_from(format!("impersonate-{name}"))
            .ok()
            .zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        let (name, value) = header.ok_or_else(|| format!("cannot impersonate {name} {value:?}"))?;
        headers.append(name, value);
    }
    Ok(headers)
}
