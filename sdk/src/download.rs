//! HTTP responses that may be too large to hold, read piece by piece. The port must be in `allow.ports`.
//!
//! ```
//! # use offramp_sdk::{download, http, testing};
//! # let _world = testing::World::new().http(|_| Ok(http::Response::new(200, vec![b'\n'; 1 << 20]))).enter();
//! # let pod = testing::pod("db-0");
//! let (response, mut rest) = download::start(&http::get(pod.port(8080), "/log"))?;
//! let mut size = response.body.len();
//! while let Some(piece) = rest.read()? {
//!     size += piece.len();
//! }
//! assert_eq!(size, 1 << 20);
//! # Ok::<(), offramp_sdk::Error>(())
//! ```

use crate::http::{Request, Response};
use crate::{IoError, IoErrorKind, imports};

const DEFAULT_TIMEOUT_MILLIS: u64 = 10_000;

/// What is left of a body. Its connection closes when it is dropped.
pub struct Remainder {
    body: Option<imports::Remainder>,
    deadline: u64,
}

/// Sends the request. The response has only the start of the body, and the request's timeout covers all of it.
pub fn start(request: &Request) -> Result<(Response, Remainder), IoError> {
    let deadline = crate::now().saturating_add(request.timeout.unwrap_or(DEFAULT_TIMEOUT_MILLIS));
    let (response, body) = imports::download(request)?;
    Ok((response, Remainder { body, deadline }))
}

impl Remainder {
    /// The next piece, or `None` at the end. A body that is shorter than its framing says is an error.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>, IoError> {
        let Some(body) = &mut self.body else { return Ok(None) };
        match self.deadline.saturating_sub(crate::now()) {
            0 => Err(IoError::new(IoErrorKind::TimedOut, "the body did not end in time")),
            left => Ok(Some(imports::read_remainder(body, left)?).filter(|piece| !piece.is_empty())),
        }
    }
}
