//! Sends requests: a limited number at once, again after transient faults, and with the server's warnings shown.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, WARNING};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::clock::Clock;
use super::connection::{Connection, Response, TransportError};
use super::mask::mask_for;
use super::{Backoff, DeleteOptions, Request, discovery, patience};
use crate::model::api_error::{ApiError, TransportErrorKind};
use crate::model::catalog::{self, Catalog, Resource};
use crate::model::event::{Event, Events};
use crate::model::item::Item;
use crate::model::stop::{FINISH_WRITE, shield};
use crate::rules::deletion::{Facts, Intent, Scope, may_delete};

/// A little over the API server's own limit.
const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// A server that has just come back refuses valid users until it has read its RBAC rules.
const WARM_UP: Duration = Duration::from_secs(10);
const LEAST_CONCURRENCY: usize = 2;

pub struct Api {
    pub connection: Connection,
    pub events: Events,
    pub clock: Clock,
    slots: Semaphore,
    concurrency: usize,
    /// Slots given up after 429s; successes win them back.
    slots_yielded: Cell<usize>,
    successes: Cell<usize>,
    reached: Cell<bool>,
    outage: RefCell<Option<String>>,
    last_outage: Cell<Option<Instant>>,
    catalog: RefCell<Rc<OnceCell<Rc<Catalog>>>>,
}

pub struct Reply {
    pub code: u16,
    pub body: Bytes,
    /// An earlier attempt may have been carried out.
    pub repeated: bool,
}

impl Reply {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        // Serde's own message would quote the data, which may be a Secret's.
        super::list::parse_answer(&self.body).ok_or_else(foreign_answer)
    }
}

fn foreign_answer() -> ApiError {
    ApiError::unexpected("the answer is not that of a Kubernetes API server")
}

impl Api {
    pub fn new(connection: Connection, events: Events, concurrency: usize) -> Self {
        Self {
            connection,
            events,
            clock: Clock::default(),
            slots: Semaphore::new(concurrency),
            concurrency,
            slots_yielded: Cell::default(),
            successes: Cell::default(),
            reached: Cell::default(),
            outage: RefCell::default(),
            last_outage: Cell::default(),
            catalog: RefCell::default(),
        }
    }

    /// Why the cluster cannot be reached right now, if it cannot.
    pub fn outage(&self) -> Option<String> {
        let silent = || (!self.reached.get()).then(|| self.connection.silence());
        self.outage.borrow().clone().or_else(silent)
    }

    pub async fn catalog(&self) -> Result<Rc<Catalog>, ApiError> {
        let cell = self.catalog.borrow().clone();
        cell.get_or_try_init(|| async { discovery::discover(self).await.map(Rc::new) }).await.cloned()
    }

    /// A kind at the version that the cluster prefers. A stable kind costs no discovery.
    pub async fn resource(&self, group: &str, kind: &str) -> Result<Option<Rc<Resource>>, ApiError> {
        match catalog::stable(group, kind) {
            None => Ok(self.catalog().await?.preferred(group, kind)),
            stable => Ok(stable),
        }
    }

    /// Makes the next [`Api::catalog`] ask the server again.
    pub fn forget_catalog(&self) {
        if self.catalog.borrow().initialized() {
            self.catalog.take();
        }
    }

    pub async fn json(&self, request: &Request) -> Result<Value, ApiError> {
        self.send(request).await?.parse()
    }

    pub async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        match self.json(&Request::get(resource, namespace, name)).await {
            Err(error) if error.is_absent() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Deletes a record of our own, or of Helm's. One that is gone already is no error.
    pub async fn delete_own(&self, record: &Item) -> Result<(), ApiError> {
        self.delete_own_with(record, DeleteOptions::default()).await
    }

    pub async fn delete_own_with(&self, record: &Item, options: DeleteOptions) -> Result<(), ApiError> {
        let permit = may_delete(Intent::Bookkeeping, record, &Scope::default(), &Facts::default());
        let permit = permit.map_err(|objection| ApiError::unexpected(objection.why.message))?;
        match self.send(&Request::delete(&permit, options)).await {
            Err(error) if !error.is_absent() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn send(&self, request: &Request) -> Result<Reply, ApiError> {
        let read = async |response: Response| Ok((response.status.as_u16(), response.bytes().await?.into()));
        let ((code, body), repeated): ((u16, Bytes), bool) = self.send_and_read(request, read).await?;
        if !request.is_answered_by(&body) {
            // Whoever answered may have passed a write on.
            return Err(ApiError { repeated: request.changes_something(), ..foreign_answer() });
        }
        Ok(Reply { code, body, repeated })
    }

    /// `read` takes in each attempt's answer. Also tells whether an earlier attempt may have been carried out.
    pub(super) async fn send_and_read<T>(
        &self,
        request: &Request,
        read: impl AsyncFn(Response) -> Result<T, TransportError>,
    ) -> Result<(T, bool), ApiError> {
        let mut backoff = Backoff::default();
        let (mut repeated, mut was_shown) = (false, false);
        let outcome = loop {
            let slot = if request.urgent { None } else { self.slots.acquire().await.ok() };
            let error = match Box::pin(self.exchange(request, &read)).await {
                Ok(answer) => break Ok((answer, repeated)),
                Err(error) => error,
            };
            let untouched = error.code == 429 || error.transport == Some(TransportErrorKind::NotSent);
            let out_of_patience = !backoff.is_within(request.patience.unwrap_or(patience::UNTIL_DEADLINE));
            let safe_again = request.repeatable || request.dry_run || untouched || error.is_webhook_down();
            if !self.is_worth_retrying(&error) || out_of_patience || !safe_again {
                break Err(ApiError { repeated, ..error });
            }
            repeated |= !untouched;
            was_shown = true;
            self.show_retry(request, &error);
            // A throttled request keeps its slot while it waits, so that no other takes its place.
            let _kept = slot.filter(|_| error.code == 429).and_then(|slot| self.yield_slot(slot));
            backoff.pause_after(&error).await;
        };
        if let Some(id) = request.about.as_ref().filter(|_| was_shown) {
            self.events.done_waiting(id);
        }
        outcome
    }

    pub(super) fn is_worth_retrying(&self, error: &ApiError) -> bool {
        let warming_up = self.last_outage.get().is_some_and(|at| at.elapsed() < WARM_UP);
        let not_authorized = error.code == 401 || error.lacks_permission();
        self.reached.get() && (error.is_transient() || (warming_up && not_authorized))
    }

    pub(super) fn show_retry(&self, request: &Request, error: &ApiError) {
        match &request.about {
            _ if error.code == 429 => self.events.warn("the API server asks us to slow down (429); retrying"),
            Some(id) => self.events.waiting(id, error.why()),
            None => self.events.warn(format!("{error}; retrying")),
        }
    }

    fn yield_slot<'a>(&self, slot: SemaphorePermit<'a>) -> Option<SemaphorePermit<'a>> {
        if self.concurrency - self.slots_yielded.get() <= LEAST_CONCURRENCY {
            return Some(slot);
        }
        self.slots_yielded.update(|yielded| yielded + 1);
        slot.forget();
        None
    }

    fn regain_slot(&self) {
        self.successes.update(|count| count + 1);
        if self.slots_yielded.get() > 0 && self.successes.get().is_multiple_of(8) {
            self.slots_yielded.update(|yielded| yielded - 1);
            self.slots.add_permits(1);
        }
    }

    async fn exchange<T>(
        &self,
        request: &Request,
        read: &impl AsyncFn(Response) -> Result<T, TransportError>,
    ) -> Result<T, ApiError> {
        let _shield = if request.changes_something() { Some(shield(FINISH_WRITE).await) } else { None };
        let whole = async {
            let answer = read(self.open(request).await?).await.map_err(|error| self.lost(error))?;
            self.regain_slot();
            Ok(answer)
        };
        let limit = self.connection.request_timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT);
        self.connection.within(limit, whole).await.unwrap_or_else(|error| Err(self.lost(error)))
    }

    /// One attempt, up to the start of a successful answer.
    pub async fn open(&self, request: &Request) -> Result<Response, ApiError> {
        let (uri, started) = (request.uri(), Instant::now());
        let message = http::Request::builder().method(&request.method).uri(&uri).header(ACCEPT, request.accept);
        let message =
            if request.body.is_empty() { message } else { message.header(CONTENT_TYPE, request.content_type) };
        let message = message.body(request.body.clone()).map_err(|error| ApiError::unexpected(error.to_string()))?;
        let answer = self.connection.send(message).await;
        let status = answer.as_ref().map_or("no answer", |response| response.status.as_str());
        let took = started.elapsed().as_millis();
        self.events.emit(Event::Request(format!("{} {uri} {status} in {took} ms", request.method)));

        let response = answer.map_err(|error| self.lost(error))?;
        self.reached.set(true);
        self.outage.take();
        let warnings = warnings(request, &response);
        if let Some(id) = request.about.as_ref().filter(|_| !warnings.is_empty()) {
            let mask = Box::pin(mask_for(self, request, true)).await;
            warnings.iter().for_each(|text| self.events.warn(format!("{}: {}", id.short(), mask.warning(text))));
        }
        if response.status.is_success() {
            self.clock.note(&response.headers);
            return Ok(response);
        }
        let code = response.status.as_u16();
        let seconds = response.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let credential = response.credential.clone();
        let mut error = ApiError::from_answer(code, &response.bytes().await.map_err(|error| self.lost(error))?);
        error.retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into())).or(error.retry_after);
        let may_quote_live = error.is_denial() || matches!(error.code, 400 | 422);
        Box::pin(mask_for(self, request, may_quote_live)).await.with_credential(credential).cover(&mut error);
        if matches!(error.code, 502..=504) && error.is_from_a_gateway() && request.about.is_some() {
            self.outage.replace(Some(error.to_string()));
        }
        Err(error)
    }

    fn lost(&self, error: TransportError) -> ApiError {
        let error: ApiError = error.into();
        self.outage.replace(Some(error.message.clone()));
        self.last_outage.set(Some(Instant::now()));
        error
    }
}

/// Warnings on reads are about kinds that we chose to look at, not about the user's objects.
fn warnings(request: &Request, response: &Response) -> Vec<String> {
    let headers = response.headers.get_all(WARNING).iter().filter(|_| request.about.is_some());
    let texts = headers.map(|header| {
        let header = String::from_utf8_lossy(header.as_bytes());
        let quoted: &str = header.find('"').map_or(&header, |start| &header[start..]);
        serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
    });
    texts.collect()
}
