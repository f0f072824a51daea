//! What proves who we are: fetched once for all requests, and again when it expires or is refused.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use tokio::time::Instant;

use super::exec::Plugin;
use super::kubeconfig::{file_or_data, read_file, secret, text};
use super::oidc::Oidc;
use super::settings::Settings;
use super::shared_task::{self, SharedTask};
use super::tls::Identity;
use super::url::Url;
use super::{TransportError, TransportErrorKind};

/// The kubelet replaces a token or a certificate well before it expires.
const FILE_LIFE: SignedDuration = SignedDuration::from_mins(1);
/// A plugin may open a browser each time, so the pause after a failure doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

impl Credential {
    pub fn proves_the_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.identity == other.identity
    }
}

#[derive(Default)]
pub struct Credentials {
    source: Arc<Source>,
    latest: Mutex<Option<SharedTask<Arc<Credential>>>>,
}

#[derive(Default)]
struct Source {
    user: AuthInfo,
    /// Absent when the kubeconfig, or the files that it names, spell the credential out.
    issuer: Option<Issuer>,
    /// What they spelled out when they could last be read.
    written: Mutex<Credential>,
    runs: Mutex<Runs>,
}

enum Issuer {
    Plugin(Box<Plugin>),
    Oidc(Oidc),
}

/// The credential plugin's runs so far.
#[derive(Default)]
struct Runs {
    running_since: Option<Instant>,
    time_taken: Duration,
    has_succeeded: bool,
    pause: Duration,
}

impl Credentials {
    pub fn of(settings: &Settings, server: &Url) -> Result<Self, String> {
        let user = &settings.user.auth;
        let mut written = Credential { identity: identity(user)?, ..Credential::default() };
        let mut issuer = None;
        if user.token.is_some() {
            // Beside a file, it stands in while the file is unreadable.
            written.authorization = Some(bearer(secret(&user.token))?);
        } else if let Some(file) = &user.token_file {
            written.authorization = Some(bearer(&read_token(file)?)?);
        } else if let Some(name) = &user.username {
            written.authorization = Some(basic(name, secret(&user.password)));
        } else if let Some(oidc) = Oidc::of(&settings.user)? {
            issuer = Some(Issuer::Oidc(oidc));
        } else if let Some(exec) = user.exec.as_ref().filter(|_| written.identity.is_none()) {
            issuer = Some(Issuer::Plugin(Plugin::new(exec, settings)?.into()));
        } else {
            written.authorization = server.login.as_ref().map(|(name, password)| basic(name, password));
        }
        let source = Source { user: user.clone(), issuer, written: written.into(), runs: Mutex::default() };
        Ok(Self { source: source.into(), latest: Mutex::default() })
    }

    pub fn time_in_plugin(&self) -> Duration {
        let runs = lock(&self.source.runs);
        runs.time_taken + runs.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn running_plugin(&self) -> Option<&str> {
        lock(&self.source.runs).running_since.and(self.source.user.exec.as_ref()?.command.as_deref())
    }

    /// The credential, unless it takes a login to get one.
    pub fn at_hand(&self) -> Option<Credential> {
        self.source.issuer.is_none().then(|| lock(&self.source.written).clone())
    }

    pub fn oidc(&self) -> Option<&Oidc> {
        if let Some(Issuer::Oidc(oidc)) = &self.source.issuer { Some(oidc) } else { None }
    }

    pub async fn current(&self) -> Result<Arc<Credential>, TransportError> {
        self.unless(None).await
    }

    /// What to use now that the server has refused a credential. All who saw it refused share one renewal.
    pub async fn instead_of(&self, refused: &Arc<Credential>) -> Result<Arc<Credential>, TransportError> {
        self.unless(Some(refused)).await
    }

    async fn unless(&self, refused: Option<&Arc<Credential>>) -> Result<Arc<Credential>, TransportError> {
        let is_usable = |task: &SharedTask<Arc<Credential>>| match task.peek() {
            None => true,
            Some(Ok(credential)) => {
                credential.expires.is_none_or(|expires| Timestamp::now() < expires)
                    && !refused.is_some_and(|refused| Arc::ptr_eq(refused, credential))
            }
            // A login that was refused is not tried again for every request.
            Some(Err(error)) => error.kind == TransportErrorKind::Permanent,
        };
        let task = {
            let mut latest = lock(&self.latest);
            latest.take_if(|task| !is_usable(task));
            latest.get_or_insert_with(|| shared_task::spawn(self.source.clone().fetch())).clone()
        };
        task.await
    }
}

impl Source {
    async fn fetch(self: Arc<Self>) -> Result<Arc<Credential>, TransportError> {
        Ok(Arc::new(match &self.issuer {
            None => self.read_files(),
            Some(Issuer::Plugin(plugin)) => self.run(plugin).await?,
            Some(Issuer::Oidc(oidc)) => {
                let (token, expires) = oidc.token().await?;
                let authorization = Some(bearer(&token).map_err(TransportError::permanent)?);
                let written = self.read_files();
                Credential { authorization, expires: written.expires.min(Some(expires)), ..written }
            }
        }))
    }

    /// A file that is being replaced may be missing, or not yet match its key.
    fn read_files(&self) -> Credential {
        let mut written = lock(&self.written);
        if let Some(token) = self.user.token_file.as_ref().and_then(|file| bearer(&read_token(file).ok()?).ok()) {
            written.authorization = Some(token);
        }
        if self.user.client_certificate.is_some() {
            written.identity = identity(&self.user).ok().flatten().or(written.identity.take());
        }
        Credential { expires: Some(Timestamp::now() + FILE_LIFE), ..written.clone() }
    }

    /// A plugin that has worked before is worth running again, so its failure is then a passing one.
    async fn run(&self, plugin: &Plugin) -> Result<Credential, TransportError> {
        let started = Instant::now();
        lock(&self.runs).running_since = Some(started);
        let pause = lock(&self.runs).pause;
        tokio::time::sleep(pause).await;
        let outcome = plugin.run().await;
        let mut runs = lock(&self.runs);
        *runs = Runs {
            running_since: None,
            time_taken: runs.time_taken + started.elapsed(),
            has_succeeded: runs.has_succeeded || outcome.is_ok(),
            pause: if outcome.is_ok() {
                Duration::ZERO
            } else {
                (pause * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE)
            },
        };
        outcome.map_err(if runs.has_succeeded { TransportError::not_sent } else { TransportError::permanent })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity(user: &AuthInfo) -> Result<Option<Identity>, String> {
    let certificate =
        file_or_data("client-certificate", &user.client_certificate, text(&user.client_certificate_data))?;
    let Some(certificate) = certificate else { return Ok(None) };
    let key = file_or_data("client-key", &user.client_key, secret(&user.client_key_data))?;
    Identity::from_pem(&certificate, &key.ok_or("the client certificate has no client key")?).map(Some)
}

pub fn read_token(file: &str) -> Result<String, String> {
    let bytes = read_file(file.as_ref()).map_err(|error| format!("cannot read the token file {file}: {error}"))?;
    match String::from_utf8_lossy(&bytes).trim() {
        "" => Err(format!("the token file {file} is empty")),
        token => Ok(token.into()),
    }
}

pub fn bearer(token: &str) -> Result<HeaderValue, String> {
    sensitive(format!("Bearer {}", token.trim())).ok_or_else(|| "the token holds a control character".into())
}

pub fn basic(user: &str, password: &str) -> HeaderValue {
    let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
    sensitive(format!("Basic {login}")).expect("base64 is valid in a header")
}

fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
