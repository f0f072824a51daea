//! The one HTTP client, for the API server, OIDC issuers and downloads: a pool for each origin, and redirects.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, LOCATION, USER_AGENT};
use http::{HeaderValue, Method, Request};
use kube::config::Cluster;

use super::credentials::{Credential, basic};
use super::dial::Route;
use super::pool::Pool;
use super::tls::Identity;
use super::url::Url;
use super::{Response, TransportError};

const PRODUCT: &str = concat!("kubectl-lifecycle/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 10;

/// The default belongs to no cluster: it has the system's certificates and the environment's proxies.
#[derive(Default)]
pub struct Client {
    cluster: Cluster,
    pools: Mutex<HashMap<String, Arc<Pool>>>,
}

impl Client {
    /// Finds what is wrong with the cluster's settings, without dialing.
    pub(super) fn of(cluster: &Cluster, server: &Url) -> Result<Self, String> {
        let client = Self { cluster: cluster.clone(), pools: Mutex::default() };
        client.pool(server, &None)?;
        Ok(client)
    }

    pub(super) fn dial_ahead(&self, url: &Url, identity: &Option<Identity>) {
        self.pool(url, identity).iter().for_each(Pool::dial_ahead);
    }

    /// With no credential but the URL's own.
    pub async fn get(&self, url: &Url) -> Result<Response, TransportError> {
        self.send(url, Request::default(), &Credential::default()).await
    }

    pub(super) async fn send(
        &self,
        first: &Url,
        mut request: Request<Bytes>,
        credential: &Credential,
    ) -> Result<Response, TransportError> {
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(PRODUCT));
        if self.cluster.disable_compression != Some(true) {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let (mut url, anonymous) = (first.clone(), Credential::default());
        for _ in 0..=MAX_REDIRECTS {
            let credential = if self.may_show_credential(first, &url) { credential } else { &anonymous };
            let login = || url.login.as_ref().map(|(user, password)| basic(user, password));
            request.headers_mut().remove(AUTHORIZATION);
            request
                .headers_mut()
                .extend(credential.authorization.clone().or_else(login).map(|header| (AUTHORIZATION, header)));
            *request.uri_mut() = url.uri.clone();
            let pool = self.pool(&url, &credential.identity).map_err(TransportError::permanent)?;
            let mut response = pool.send(&request).await?;
            response.credential = request.headers().get(AUTHORIZATION).cloned();
            let Some(location) = redirect(request.method(), &response) else { return Ok(response) };
            url = url
                .join(&location)
                .ok_or_else(|| TransportError::permanent("only http and https URLs are followed"))?;
            if self.cluster.server.is_some() && first.is_https() && !url.is_https() {
                return Err(TransportError::permanent(format!("it redirects to {}, which has no TLS", url.origin())));
            }
        }
        Err(TransportError::permanent(format!("more than {MAX_REDIRECTS} redirects")))
    }

    /// Another host gets the credential only if the cluster's own authority vouches for it.
    fn may_show_credential(&self, first: &Url, url: &Url) -> bool {
        let has_authority =
            self.cluster.certificate_authority.is_some() || self.cluster.certificate_authority_data.is_some();
        url.host().eq_ignore_ascii_case(first.host()) || (has_authority && url.is_https())
    }

    /// A certificate is shown once for each connection, so a new one needs new connections.
    fn pool(&self, url: &Url, identity: &Option<Identity>) -> Result<Arc<Pool>, String> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let mut route = match pools.get(&url.origin()) {
            Some(pool) if pool.route.identity == *identity => return Ok(pool.clone()),
            Some(pool) => pool.route.clone(),
            None => Route::to(url, &self.cluster)?,
        };
        route.identity.clone_from(identity);
        let pool = Pool::new(route);
        pools.insert(url.origin(), pool.clone());
        Ok(pool)
    }
}

/// Go follows a write's 301, 302 or 303 with a GET, whose success would pass for the write's.
fn redirect(method: &Method, response: &Response) -> Option<String> {
    let is_followed = match response.status.as_u16() {
        301..=303 => method == Method::GET,
        code => code == 307 || code == 308,
    };
    let location = response.headers.get(LOCATION).filter(|_| is_followed)?;
    Some(String::from_utf8_lossy(location.as_bytes()).into_owned())
}
