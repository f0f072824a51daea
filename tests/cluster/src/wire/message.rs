//! Requests and responses, and their form on the wire.

use std::io::{self, BufRead, Read, Write};

use serde_json::{Value, json};

pub(crate) type Headers = Vec<(String, String)>;

const MAX_HEADERS: usize = 100;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Without the `?`, and not decoded.
    pub query: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, path_and_query: &str) -> Self {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        Self { method: method.into(), path: path.into(), query: query.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn with_body(mut self, content_type: &str, body: &Value) -> Self {
        self.body = body.to_string().into_bytes();
        self.with_header("Content-Type", content_type)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch"), Some("true" | "1"))
    }

    /// A DELETE may carry the option in its body.
    pub fn is_dry_run(&self) -> bool {
        let is_marked =
            self.parameter("dryRun").is_some() || (self.method == "DELETE" && self.json()["dryRun"][0].is_string());
        is_marked && !self.is_question()
    }

    /// Whether it asks who the user is or what they may do.
    fn is_question(&self) -> bool {
        self.path.contains("/selfsubject")
    }

    /// Whether it may change something; a dry run does not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.is_dry_run() && !self.is_question()
    }

    pub(crate) fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let head = read_head(from)?;
        let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).map_err(io::Error::other)?;
        let mut request = Self::new(parsed.method.unwrap_or_default(), parsed.path.unwrap_or_default());
        request.headers = owned(parsed.headers);
        Body::new(from, &request.headers, 0).read_to_end(&mut request.body)?;
        Ok(request)
    }

    pub(crate) fn write(&self, to: &mut impl Write, host: &str) -> io::Result<()> {
        let mark = if self.query.is_empty() { "" } else { "?" };
        let start = format!("{} {}{mark}{} HTTP/1.1\r\nHost: {host}", self.method, self.path, self.query);
        write_message(to, &start, &self.headers, Some(&self.body))
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    const HANG_UP: u16 = 0;

    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }.with_header("Content-Type", "text/plain")
    }

    pub fn of_json(status: u16, body: &Value) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into() }
            .with_header("Content-Type", "application/json")
    }

    /// An error as the API server words it.
    pub fn failure(code: u16, reason: &str, message: &str) -> Self {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code, "reason": reason, "message": message,
        });
        Self::of_json(code, &status)
    }

    pub fn too_many_requests(retry_after_seconds: u32) -> Self {
        Self::failure(429, "TooManyRequests", "too many requests")
            .with_header("Retry-After", &retry_after_seconds.to_string())
    }

    /// Closes the connection in place of an answer.
    pub fn hang_up() -> Self {
        Self::text(Self::HANG_UP, "")
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Reads status and headers, and leaves the body to be streamed.
    pub(crate) fn read<R: BufRead>(mut from: R) -> io::Result<(Self, Body<R>)> {
        let head = read_head(&mut from)?;
        let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut slots);
        parsed.parse(&head).map_err(io::Error::other)?;
        let (status, headers) = (parsed.code.unwrap_or_default(), owned(parsed.headers));
        let body = Body::new(from, &headers, if matches!(status, 204 | 304) { 0 } else { u64::MAX });
        Ok((Self { status, headers, body: Vec::new() }, body))
    }

    pub(crate) fn write(&self, to: &mut impl Write) -> io::Result<()> {
        if self.status == Self::HANG_UP {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        write_message(to, &self.status_line(), &self.headers, Some(&self.body))
    }

    /// Passes each piece of `body` on as it arrives, which a watch depends on.
    pub(crate) fn stream(&self, mut body: impl Read, to: &mut impl Write) -> io::Result<()> {
        if matches!(self.status, 204 | 304) || header(&self.headers, "Content-Length").is_some() {
            let mut whole = self.clone();
            body.read_to_end(&mut whole.body)?;
            return whole.write(to);
        }
        write_message(to, &self.status_line(), &self.headers, None)?;
        let mut piece = vec![0; 64 * 1024];
        loop {
            let length = body.read(&mut piece)?;
            to.write_all(&[format!("{length:x}\r\n").as_bytes(), &piece[..length], b"\r\n"].concat())?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    fn status_line(&self) -> String {
        format!("HTTP/1.1 {} {}", self.status, if self.is_success() { "OK" } else { "Error" })
    }
}

/// A message's content, without its framing.
pub(crate) struct Body<R> {
    from: R,
    /// Bytes left in the message, or in the current chunk.
    left: u64,
    more_chunks: bool,
}

impl<R: BufRead> Body<R> {
    fn new(from: R, headers: &Headers, default_length: u64) -> Self {
        let chunked = header(headers, "Transfer-Encoding").is_some();
        let length = header(headers, "Content-Length").and_then(|length| length.parse().ok());
        Self { from, left: if chunked { 0 } else { length.unwrap_or(default_length) }, more_chunks: chunked }
    }

    fn begin_chunk(&mut self) -> io::Result<()> {
        let mut size = read_line(&mut self.from)?;
        if size.trim().is_empty() {
            size = read_line(&mut self.from)?;
        }
        self.left = u64::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
        if self.left == 0 {
            self.more_chunks = false;
            read_line(&mut self.from)?;
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.more_chunks {
            self.begin_chunk()?;
        }
        let length = (&mut self.from).take(self.left).read(buffer)?;
        self.left -= length as u64;
        Ok(length)
    }
}

fn header<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}

fn owned(headers: &[httparse::Header]) -> Headers {
    headers.iter().map(|header| (header.name.into(), String::from_utf8_lossy(header.value).into())).collect()
}

fn read_line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match from.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read_line(from)?.bytes());
    }
    Ok(head)
}

/// Without a body, announces that chunks follow.
fn write_message(to: &mut impl Write, start: &str, headers: &Headers, body: Option<&[u8]>) -> io::Result<()> {
    let mut bytes = format!("{start}\r\n").into_bytes();
    for (name, value) in headers {
        if !["host", "content-length", "transfer-encoding"].contains(&name.to_lowercase().as_str()) {
            write!(bytes, "{name}: {value}\r\n")?;
        }
    }
    match body {
        Some(body) => write!(bytes, "Content-Length: {}\r\n\r\n", body.len())?,
        None => write!(bytes, "Transfer-Encoding: chunked\r\n\r\n")?,
    }
    bytes.extend(body.unwrap_or_default());
    to.write_all(&bytes)?;
    to.flush()
}
