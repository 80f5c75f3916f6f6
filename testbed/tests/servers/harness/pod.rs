//! What a server's process is told about its pod, and how a test reaches it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub set: String,
    /// It is 0 in a Deployment.
    pub ordinal: u32,
    /// Each ordinal keeps its address, so no cache of names goes stale.
    pub ip: Ipv4Addr,
    /// `<service>.<namespace>.svc.cluster.local`. Every pod's name resolves alone, and with any start of this.
    pub domain: String,
    /// Its claim, which is emptied when the claim is new.
    pub data: PathBuf,
}

impl Pod {
    /// Runs in the data folder, with `HOSTNAME` and `POD_IP` set.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.data).env("HOME", &self.data);
        command.env("HOSTNAME", &self.name).env("POD_IP", self.ip.to_string());
        command
    }

    /// A probe of the kind `tcpSocket`.
    pub fn listens_on(&self, port: u16) -> bool {
        self.connect(port).is_some()
    }

    fn connect(&self, port: u16) -> Option<TcpStream> {
        let stream = TcpStream::connect_timeout(&(self.ip, port).into(), TIMEOUT).ok()?;
        stream.set_read_timeout(Some(TIMEOUT)).ok()?;
        Some(stream)
    }

    /// Sends a request such as `GET /health` in the clear, with no body if that is null. Returns the status, and the
    /// body as JSON or else as a string.
    pub fn http(&self, port: u16, request: &str, headers: &[&str], body: &Value) -> Option<(u16, Value)> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let mut head = vec![
            format!("{request} HTTP/1.0"),
            format!("Host: {}.{}:{port}", self.name, self.domain),
            "Content-Type: application/json".into(),
            format!("Content-Length: {}", body.len()),
        ];
        head.extend(headers.iter().map(ToString::to_string));
        let (mut stream, mut response) = (self.connect(port)?, String::new());
        stream.write_all(format!("{}\r\n\r\n{body}", head.join("\r\n")).as_bytes()).ok()?;
        stream.read_to_string(&mut response).ok()?;
        let (status, body) = (response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1);
        Some((status, serde_json::from_str(body).unwrap_or_else(|_| body.into())))
    }
}
