//! The recovery listener, which is the only way to start a scan.

use std::time::Duration;

use offramp_sdk::net::Endpoint;
use offramp_sdk::{IoError, IoErrorKind, Result, bail, tcp};

use crate::text::excerpt;

const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// What came of asking for a scan.
pub enum Scan {
    Clean,
    /// XA recovery had problems, so the scan proves nothing.
    Failed,
    /// It has not ended. Another request joins it.
    Running,
    /// No listener answered, for this reason.
    Unreachable(String),
}

/// Asks for one scan, and waits for it as long as the call allows.
pub fn scan(endpoint: &Endpoint) -> Result<Scan> {
    // A ping tells a listener that is out of reach from one that is slow to scan. Connecting would
    // not: a port-forward can open and fail only at the first read.
    match ask(endpoint, b"PING\n", PING_TIMEOUT) {
        Ok(reply) if reply == "PONG" => {}
        Ok(reply) => return Ok(Scan::Unreachable(format!("PING was answered with `{}`", excerpt(&reply)))),
        Err(error) => return Ok(Scan::Unreachable(error.message)),
    }
    // Plain SCAN says DONE even when recovery failed.
    match ask(endpoint, b"VERBOSE_SCAN\n", crate::shell::time_available()) {
        Ok(reply) if reply == "DONE" => Ok(Scan::Clean),
        Ok(reply) if reply == "ERROR" => Ok(Scan::Failed),
        Ok(reply) => bail!("the recovery listener answered a scan with `{}`", excerpt(&reply)),
        Err(error) if error.kind == IoErrorKind::TimedOut => Ok(Scan::Running),
        Err(error) => bail!("the recovery listener broke off a scan: {error}"),
    }
}

fn ask(endpoint: &Endpoint, request: &[u8], timeout: Duration) -> Result<String, IoError> {
    let mut connection = tcp::connect(endpoint, timeout)?;
    connection.write(request)?;
    Ok(String::from_utf8_lossy(&connection.read_line(200)?).into())
}
