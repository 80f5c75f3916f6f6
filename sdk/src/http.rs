//! HTTP to the policy's pods. The port must be in `allow.ports`.
//!
//! ```
//! # use offramp_sdk::{http, testing};
//! # let _world = testing::World::new().http(|_| Ok(http::Response::new(503, "busy"))).enter();
//! # let pod = testing::pod("db-0");
//! let response = http::request("PUT", pod.port(8080), "/drain").header("X-Reason", "test").send()?;
//! assert_eq!(response.summary(), "503 busy");
//! # Ok::<(), offramp_sdk::Error>(())
//! ```

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::bindings::offramp::policy::http::{Request, Response};
use crate::net::Endpoint;
use crate::{Context, IoError, Result, bail};

/// Starts a request with any method.
pub fn request(method: &str, endpoint: Endpoint, path: &str) -> Request {
    Request { endpoint, method: method.into(), path: path.into(), headers: Vec::new(), body: Vec::new(), timeout: None }
}

/// Starts a GET.
pub fn get(endpoint: Endpoint, path: &str) -> Request {
    request("GET", endpoint, path)
}

/// Starts a POST.
pub fn post(endpoint: Endpoint, path: &str) -> Request {
    request("POST", endpoint, path)
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends this value as a JSON body.
    pub fn json(mut self, body: &impl Serialize) -> Result<Self> {
        self.body = serde_json::to_vec(body)?;
        Ok(self.header("Content-Type", "application/json"))
    }

    /// Allows this long for the whole exchange, in place of 10 s.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(crate::time::millis(limit));
        self
    }

    /// Sends the request. Any status is a response, and redirects are not followed.
    pub fn send(&self) -> Result<Response, IoError> {
        crate::imports::http(self)
    }

    /// Sends the request, and fails unless the status is 2xx.
    pub fn fetch(&self) -> Result<Response> {
        let response = self.send()?;
        if !response.is_success() {
            bail!("{} answered {} {} with {}", self.endpoint.pod, self.method, self.path, response.summary());
        }
        Ok(response)
    }

    /// Sends the request, and reads a 2xx response as JSON.
    pub fn fetch_json<T: DeserializeOwned>(&self) -> Result<T> {
        self.fetch()?.json().context(format_args!("{} {} on {}", self.method, self.path, self.endpoint.pod))
    }
}

impl Response {
    /// A response with no headers, for tests.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Every value of a header.
    pub fn header_values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.headers.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Reads the body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).context("the reply is not the JSON that was expected")
    }

    /// The status and the start of the body, to quote in a reason.
    pub fn summary(&self) -> String {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(200)]);
        format!("{} {}", self.status, start.trim()).trim_end().into()
    }
}
