//! Byte streams to the policy's pods, with framed reads. The port must be in `allow.ports`.
//!
//! ```
//! # use offramp_sdk::{tcp, testing};
//! # use std::time::Duration;
//! # let _world = testing::World::new().tcp(|_| Ok(testing::replies([b"PO".to_vec(), b"NG\r\n".to_vec()]))).enter();
//! # let pod = testing::pod("db-0");
//! let mut stream = tcp::connect(&pod.port(4712), Duration::from_secs(5))?;
//! stream.write(b"PING\n")?;
//! assert_eq!(stream.read_line(100)?, b"PONG");
//! # Ok::<(), offramp_sdk::Error>(())
//! ```

use std::time::Duration;

use crate::net::{Endpoint, Tls};
use crate::{IoError, IoErrorKind, imports};

const CHUNK: u32 = 64 * 1024;

/// An open stream. It closes when it is dropped.
pub struct Connection {
    stream: imports::Stream,
    pod: String,
    buffer: Vec<u8>,
    consumed: usize,
}

/// Opens a stream. `timeout` bounds the opening, and each later read or write.
pub fn connect(endpoint: &Endpoint, timeout: Duration) -> Result<Connection, IoError> {
    let stream = imports::connect(endpoint, Some(crate::time::millis(timeout)))?;
    Ok(Connection { stream, pod: endpoint.pod.clone(), buffer: Vec::new(), consumed: 0 })
}

impl Connection {
    /// Sends all of these bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), IoError> {
        self.stream.write(bytes)
    }

    /// Secures a stream that began in the clear, as the protocols of NATS, PostgreSQL and MySQL do.
    ///
    /// Read the whole greeting first. Anything left over is an error, since it would pass for secured.
    pub fn start_tls(mut self, settings: &Tls) -> Result<Self, IoError> {
        if !self.unread().is_empty() {
            let why = format!("{} sent {} bytes that were not read before TLS", self.pod, self.unread().len());
            return Err(IoError::new(IoErrorKind::Failed, why));
        }
        imports::start_tls(&mut self.stream, &settings.for_pod(&self.pod))?;
        Ok(self)
    }

    /// Reads exactly this many bytes. Check a length that came from the peer before asking for it.
    pub fn read_exact(&mut self, length: usize) -> Result<Vec<u8>, IoError> {
        while self.unread().len() < length {
            self.fill()?;
        }
        Ok(self.take(length))
    }

    /// Reads a line of at most `limit` bytes, and drops its `\n` or `\r\n`.
    pub fn read_line(&mut self, limit: usize) -> Result<Vec<u8>, IoError> {
        let with_ending = limit.saturating_add(2);
        loop {
            if let Some(end) = self.unread().iter().take(with_ending).position(|&byte| byte == b'\n') {
                let mut line = self.take(end + 1);
                line.pop();
                line.pop_if(|byte| *byte == b'\r');
                if line.len() <= limit {
                    return Ok(line);
                }
            } else if self.unread().len() < with_ending {
                self.fill()?;
                continue;
            }
            return Err(IoError::new(IoErrorKind::TooLarge, format!("a line is over {limit} bytes")));
        }
    }

    /// Waits for data, and returns what has come. `None` means that the peer has closed the connection.
    pub fn read_some(&mut self) -> Result<Option<Vec<u8>>, IoError> {
        let bytes = match self.unread().len() {
            0 => self.stream.read(CHUNK)?,
            length => self.take(length),
        };
        Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let bytes = self.unread()[..length].to_vec();
        self.consumed += length;
        bytes
    }

    fn fill(&mut self) -> Result<(), IoError> {
        let chunk = self.stream.read(CHUNK)?;
        if chunk.is_empty() {
            return Err(IoError::new(IoErrorKind::Failed, "the peer closed the connection before its reply ended"));
        }
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.extend(chunk);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn nothing_that_came_in_the_clear_is_read_after_tls_starts() {
        let secured_reply = |chunks: &'static [&str]| {
            let chunks = chunks.iter().map(|chunk| chunk.as_bytes().to_vec());
            let _world = testing::World::new().tcp(move |_| Ok(testing::replies(chunks.clone()))).enter();
            let mut stream = connect(&testing::pod("db-0").port(1), Duration::ZERO)?;
            stream.read_line(10)?;
            stream.start_tls(&Tls::default())?.read_line(10)
        };
        assert_eq!(secured_reply(&["hello\n", "drained\n"]), Ok(b"drained".into()));
        let error = secured_reply(&["hello\ndrained\n"]).unwrap_err();
        assert_eq!(error.message, "db-0 sent 8 bytes that were not read before TLS");
    }
}
