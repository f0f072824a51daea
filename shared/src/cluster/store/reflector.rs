//! Keeps a feed current: list, then watch; list again after a gap; poll where RBAC allows no more.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::feed::{Feed, Selection, Status};
use crate::cluster::list::{Header, Listing, Wanted, parse_object};
use crate::cluster::{Api, Backoff, Request, patience};
use crate::model::api_error::ApiError;
use crate::model::catalog::{Resource, built_in};
use crate::model::json::Json;
use crate::model::pace::give_way;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many bytes of other objects a shared list may bring, in all and for each object that is wanted.
const TOLERATED: usize = 4 << 20;
const TOLERATED_EACH: usize = 256 << 10;

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

struct Reflector {
    api: Rc<Api>,
    feed: Rc<Feed>,
    /// The version that is read, which for metadata may be any that is served.
    resource: Rc<Resource>,
    /// Where a watch would start; empty if we must poll.
    version: String,
    may_list: bool,
    may_watch: bool,
    was_listed: bool,
}

pub(super) async fn reflector(api: Rc<Api>, feed: Rc<Feed>) {
    let mut reflector = Reflector {
        api,
        feed: feed.clone(),
        resource: feed.key.resource.clone(),
        version: String::new(),
        may_list: true,
        may_watch: true,
        was_listed: false,
    };
    let mut adopted = feed.contents.borrow().objects.values().next().cloned();
    adopted.take_if(|_| *feed.status.borrow() != Status::Listed);
    loop {
        feed.must_relist.set(false);
        let status = match adopted.take() {
            Some(object) => {
                reflector.version = object.text("metadata.resourceVersion").into();
                Status::Listed
            }
            None => reflector.load().await,
        };
        if status == Status::Crowded {
            return feed.set_status(status);
        }
        if feed.must_relist.get() {
            continue;
        }
        let has_failed = matches!(status, Status::Forbidden(_) | Status::Broken(_));
        feed.set_status(status);
        while !feed.must_relist.get() && (has_failed || !feed.followed.get()) {
            feed.demand.notified().await;
        }
        let relist_demanded = async {
            while !feed.must_relist.get() {
                feed.demand.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = relist_demanded => {}
            () = reflector.follow() => {}
        }
    }
}

impl Reflector {
    fn request(&self) -> Request {
        let request = Request::list(&self.resource, &self.feed.key.namespace);
        match &self.feed.key.selection {
            Selection::Name(name) => {
                let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
                request.query("fieldSelector", format!("metadata.name={name}"))
            }
            Selection::Fields(fields) => request.query("fieldSelector", *fields),
            _ => request,
        }
    }

    async fn load(&mut self) -> Status {
        let mut backoff = Backoff::default();
        loop {
            self.feed.listed_at.set(Instant::now());
            let error = match self.list().await {
                Ok(Listing { is_whole: false, .. }) => return Status::Crowded,
                Ok(Listing { objects, resource_version, .. }) => {
                    self.was_listed = true;
                    self.feed.replace_all(objects, &resource_version);
                    self.version = resource_version;
                    return Status::Listed;
                }
                Err(error) => error,
            };
            if error.code == 404 {
                match self.is_kind_gone().await {
                    Ok(true) => {
                        self.feed.replace_all(Vec::new(), "");
                        self.version.clear();
                        return Status::Unserved;
                    }
                    Ok(false) if backoff.is_within(patience::SERVING) => {}
                    Ok(false) | Err(_) => return Status::Broken(error.why()),
                }
            } else if !self.api.is_worth_retrying(&error) && error.code != 410 {
                return if error.is_forbidden() { Status::Forbidden(error.why()) } else { Status::Broken(error.why()) };
            } else if error.is_filling_cache() && backoff.again(patience::DISCOVERY).await {
                continue;
            } else if error.transport.is_some() || error.code == 429 {
                self.api.show_retry(&self.request(), &error);
            } else {
                self.feed.set_status(Status::Loading(Some(error.why())));
            }
            backoff.pause_after(&error).await;
        }
    }

    async fn list(&mut self) -> Result<Listing, ApiError> {
        let key = &self.feed.key;
        let once = Some(Duration::ZERO);
        if self.may_list {
            let request = self.request().patience(once);
            let request = if key.selection == Selection::Metadata { request.metadata_list() } else { request };
            let wants = |name: &str| self.feed.wants(name);
            let is_narrow = matches!(key.selection, Selection::Tracked | Selection::Name(_));
            // Once it has been read from, it holds what others may not: the last state of what has gone.
            let may_split = key.selection == Selection::Tracked && !self.was_listed;
            let tolerance = if may_split { TOLERATED.max(TOLERATED_EACH * self.feed.wanted.len()) } else { usize::MAX };
            let wanted = Wanted { name: &wants, tolerance };
            match self.api.list_some(&key.resource, &request, is_narrow.then_some(wanted)).await {
                Err(error)
                    if matches!(error.code, 400 | 403 | 405)
                        && matches!(key.selection, Selection::Name(_))
                        && !self.api.is_worth_retrying(&error) => {}
                listing => return listing,
            }
            self.may_list = false;
        }
        let Selection::Name(name) = &key.selection else { return Err(ApiError::unexpected("cannot list")) };
        let objects = match self.api.json(&Request::get(&key.resource, &key.namespace, name).patience(once)).await {
            Err(error) if error.is_absent() => Vec::new(),
            object => vec![object?],
        };
        Ok(Listing { objects, resource_version: String::new(), is_whole: true })
    }

    /// A 404 on a list may be a proxy's, or a restarting server's. Only discovery can say that a kind is gone.
    async fn is_kind_gone(&mut self) -> Result<bool, ApiError> {
        let resource = &self.feed.key.resource;
        if !resource.is_custom() {
            return Err(ApiError::unexpected("built-in kinds do not go away"));
        }
        let crds = built_in("CustomResourceDefinition");
        let crd = Request::get(&crds, "", &resource.qualified_plural()).metadata();
        // A search of every kind covers what discovery shows, and a CRD may have changed its versions since.
        let is_search = self.feed.key.selection == Selection::Metadata;
        match self.api.send(&crd).await {
            Ok(_) if !is_search => return Ok(false),
            Err(error) if !error.is_absent() && !error.is_forbidden() => return Err(error),
            _ => {}
        }
        self.api.forget_catalog();
        let catalog = self.api.catalog().await?;
        let served = catalog.preferred(&resource.group, &resource.kind);
        if let Some(served) = served.clone().filter(|_| is_search) {
            self.resource = served;
        }
        Ok(served.is_none() && catalog.outage(&resource.group).is_none())
    }

    /// Returns when the feed must be listed again.
    async fn follow(&mut self) {
        let mut backoff = Backoff::default();
        while self.may_watch && !self.version.is_empty() {
            let started = Instant::now();
            let ending = self.watch().await;
            self.feed.heard_at.take();
            match ending {
                Ok(()) if started.elapsed() > POLL_INTERVAL => backoff = Backoff::default(),
                Ok(()) => backoff.pause().await,
                Err(error) if error.is_filling_cache() && backoff.again(patience::DISCOVERY).await => {}
                Err(error) if error.transport.is_some() || error.code == 429 => {
                    self.api.show_retry(&self.request(), &error);
                    backoff.pause_after(&error).await;
                    if !error.is_transient() {
                        return;
                    }
                }
                Err(error) => {
                    let refused = matches!(error.code, 400 | 403 | 405) && !self.api.is_worth_retrying(&error);
                    self.may_watch = !refused;
                    return backoff.pause_after(&error).await;
                }
            }
        }
        sleep(POLL_INTERVAL).await;
    }

    async fn watch(&mut self) -> Result<(), ApiError> {
        let request = self.request().query("watch", "true").query("allowWatchBookmarks", "true");
        let request = request.query("resourceVersion", &self.version).query("timeoutSeconds", "300");
        let request = if self.feed.key.selection == Selection::Metadata { request.metadata() } else { request };
        let mut response = self.api.open(&request).await?;
        let mut unfinished = Vec::new();
        // A watch that breaks off is resumed like one that ends.
        while let Ok(Some(chunk)) = response.chunk().await {
            for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                unfinished.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    self.take_event(&std::mem::take(&mut unfinished))?;
                    give_way().await;
                }
            }
        }
        Ok(())
    }

    fn take_event(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let unreadable = || ApiError::unexpected("a watch sent something that is not an event");
        let event: WatchEvent<'_> = serde_json::from_slice(line).map_err(|_| unreadable())?;
        if event.r#type == "ERROR" {
            return Err(ApiError::from_answer(500, event.object.get().as_bytes()));
        }
        let Header { metadata } = serde_json::from_str(event.object.get()).map_err(|_| unreadable())?;
        if event.r#type != "BOOKMARK" && self.feed.wants(&metadata.name) {
            let object = Rc::new(parse_object(&self.feed.key.resource, event.object).ok_or_else(unreadable)?);
            if event.r#type == "DELETED" { self.feed.remove(object) } else { self.feed.upsert(object) }
        }
        self.version = metadata.resource_version;
        self.feed.heard_at.set(Some(Instant::now()));
        Ok(())
    }
}
