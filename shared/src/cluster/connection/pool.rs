//! The open connections to one server. A request never queues behind another: where all are full, one more is opened.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::Request;

use super::dial::Route;
use super::link::{Exclusive, Link, Multiplexed, Slot};
use super::response::{Lease, Response};
use super::shared_task::{self, SharedTask};
use super::{TransportError, TransportErrorKind};

/// How many connections a request is offered to, when they turn out to be closing before they take it.
const OFFERS: usize = 3;
/// Streams on one connection, until the server has announced its limit on any.
const USUAL_STREAMS: usize = 100;

pub struct Pool {
    pub route: Route,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    multiplexed: Vec<Arc<Multiplexed>>,
    idle: Vec<Exclusive>,
    /// The dial that a burst of requests shares, in the hope of HTTP/2.
    dialing: Option<SharedTask<Option<Arc<Multiplexed>>>>,
    only_http1: bool,
    announced_limit: Option<usize>,
}

impl State {
    fn assumed_limit(&self) -> usize {
        self.announced_limit.unwrap_or(USUAL_STREAMS)
    }
}

enum Next {
    Use(Carrier),
    Await(SharedTask<Option<Arc<Multiplexed>>>),
    Dial,
}

enum Carrier {
    Slot(Slot),
    Exclusive(Exclusive),
}

impl Pool {
    pub fn new(route: Route) -> Arc<Self> {
        let state = State { only_http1: !route.is_secure(), ..State::default() };
        Arc::new(Self { route, state: Mutex::new(state) })
    }

    /// Sends a request whose URI is absolute.
    pub async fn send(self: &Arc<Self>, request: &Request<Bytes>) -> Result<Response, TransportError> {
        let mut offers = 1;
        loop {
            let answer = match self.carrier().await? {
                Carrier::Slot(slot) => {
                    let Some(answer) = slot.send(request).await else { continue };
                    answer.map(|response| Response::new(response, Lease::Stream { _slot: slot }))
                }
                Carrier::Exclusive(mut link) => link
                    .send(request, &self.route)
                    .await
                    .map(|response| Response::new(response, Lease::Connection(link, self.clone()))),
            };
            match answer {
                Err(error) if error.kind == TransportErrorKind::NotSent && offers < OFFERS => offers += 1,
                answer => return answer,
            }
        }
    }

    /// Begins to open the connection that the first requests will share.
    pub fn dial_ahead(self: &Arc<Self>) {
        drop(self.next());
    }

    pub fn take_back(&self, link: Exclusive) {
        self.state().idle.push(link);
    }

    async fn carrier(self: &Arc<Self>) -> Result<Carrier, TransportError> {
        loop {
            let fresh = match self.next() {
                Next::Use(carrier) => return Ok(carrier),
                Next::Await(dial) => dial.await?,
                Next::Dial => match Link::open(&self.route).await? {
                    Link::Exclusive(link) => return Ok(Carrier::Exclusive(link)),
                    link => self.add(link),
                },
            };
            // Even if it has closed already: the request then fails, where dialing again might never end.
            if let Some(slot) = fresh.and_then(|link| link.reserve(self.state().assumed_limit())) {
                return Ok(Carrier::Slot(slot));
            }
        }
    }

    fn next(self: &Arc<Self>) -> Next {
        let mut state = self.state();
        state.announced_limit = state.multiplexed.iter().rev().find_map(|link| link.limit()).or(state.announced_limit);
        state.multiplexed.retain(|link| link.is_open());
        if let Some(slot) = state.multiplexed.iter().find_map(|link| link.reserve(state.assumed_limit())) {
            return Next::Use(Carrier::Slot(slot));
        }
        state.idle.retain(Exclusive::is_open);
        if let Some(link) = state.idle.pop() {
            return Next::Use(Carrier::Exclusive(link));
        }
        if state.only_http1 {
            return Next::Dial;
        }
        Next::Await(state.dialing.get_or_insert_with(|| shared_task::spawn(self.clone().dial_for_all())).clone())
    }

    async fn dial_for_all(self: Arc<Self>) -> Result<Option<Arc<Multiplexed>>, TransportError> {
        let fresh = Link::open(&self.route).await.map(|link| self.add(link));
        self.state().dialing = None;
        fresh
    }

    fn add(&self, link: Link) -> Option<Arc<Multiplexed>> {
        let mut state = self.state();
        state.only_http1 = matches!(link, Link::Exclusive(_));
        match link {
            Link::Multiplexed(link) => {
                state.multiplexed.push(link.clone());
                Some(link)
            }
            Link::Exclusive(link) => {
                state.idle.push(link);
                None
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
