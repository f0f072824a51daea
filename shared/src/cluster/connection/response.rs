//! A response whose body is still arriving.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::link::{Exclusive, Slot};
use super::pool::Pool;
use super::{TransportError, TransportErrorKind};

/// Unpacked a little at a time, as gzip can grow a thousandfold.
const PACKED_PIECE: usize = 16 << 10;

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The request's `Authorization` header.
    pub credential: Option<HeaderValue>,
    body: Incoming,
    lease: Option<Lease>,
    unpacker: Option<Box<MultiGzDecoder<Vec<u8>>>>,
    /// Received, and not yet unpacked.
    packed: Bytes,
}

/// What a response occupies until its body ends or it is dropped.
pub(super) enum Lease {
    Stream { _slot: Slot },
    Connection(Exclusive, Arc<Pool>),
}

impl Response {
    pub(super) fn new(response: http::Response<Incoming>, lease: Lease) -> Self {
        let (head, body) = response.into_parts();
        let is_packed = head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let unpacker = (is_packed && !body.is_end_stream()).then(|| MultiGzDecoder::new(Vec::new()).into());
        let (status, headers) = (head.status, head.headers);
        let mut response =
            Self { status, headers, credential: None, body, lease: Some(lease), unpacker, packed: Bytes::new() };
        if response.body.is_end_stream() {
            response.release();
        }
        response
    }

    /// The next piece of the body, or None at its end. Cancelling this loses nothing.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, TransportError> {
        let damaged = |_| TransportError::new("the compressed answer is damaged", TransportErrorKind::Interrupted);
        loop {
            if self.packed.is_empty() {
                match self.frame().await? {
                    Some(data) => self.packed = data,
                    None => {
                        let rest = self.unpacker.take().map(|unpacker| unpacker.finish()).transpose();
                        return Ok(rest.map_err(damaged)?.filter(|rest| !rest.is_empty()).map(Bytes::from));
                    }
                }
            }
            let Some(unpacker) = &mut self.unpacker else { return Ok(Some(std::mem::take(&mut self.packed))) };
            let piece = self.packed.split_to(self.packed.len().min(PACKED_PIECE));
            unpacker.write_all(&piece).and_then(|()| unpacker.flush()).map_err(damaged)?;
            if !unpacker.get_ref().is_empty() {
                return Ok(Some(std::mem::take(unpacker.get_mut()).into()));
            }
        }
    }

    async fn frame(&mut self) -> Result<Option<Bytes>, TransportError> {
        while let Some(frame) = self.body.frame().await {
            let frame = frame.map_err(|error| TransportError::from_cause(&error, TransportErrorKind::Interrupted))?;
            if let Some(data) = frame.into_data().ok().filter(|data| !data.is_empty()) {
                return Ok(Some(data));
            }
        }
        self.release();
        Ok(None)
    }

    /// The rest of the body.
    pub async fn bytes(self) -> Result<Vec<u8>, TransportError> {
        Ok(self.bytes_up_to(usize::MAX).await?.unwrap_or_default())
    }

    /// The rest of the body, or None if it is longer than the limit.
    pub async fn bytes_up_to(mut self, limit: usize) -> Result<Option<Vec<u8>>, TransportError> {
        let mut body = Vec::new();
        while (body.len() as u64).saturating_add(self.body.size_hint().lower()) <= limit as u64 {
            let Some(chunk) = self.chunk().await? else { return Ok(Some(body)) };
            body.extend_from_slice(&chunk);
        }
        Ok(None)
    }

    fn release(&mut self) {
        if let Some(Lease::Connection(link, pool)) = self.lease.take() {
            pool.take_back(link);
        }
    }
}
