//! The real `offramp run`, as a child process.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use crate::{Process, eventually};

pub struct Host {
    pub process: Process,
    /// It serves webhooks on port 9443 and health on 9090.
    pub address: Ipv4Addr,
}

impl Host {
    /// The status and the body, or None if nothing answers.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        let mut stream = TcpStream::connect((self.address, 9090)).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(10))).ok()?;
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
        let mut response = String::new();
        stream.read_to_string(&mut response).ok()?;
        Some((response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.into()))
    }

    /// The sum of the series that contain every one of these words.
    pub fn metric(&self, words: &[&str]) -> f64 {
        let text = self.get("/metrics").unwrap_or_default().1;
        let series = text.lines().filter(|line| !line.starts_with('#') && words.iter().all(|word| line.contains(word)));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        eventually("the host is ready", || {
            self.process.assert_running();
            self.get("/readyz").is_some_and(|(status, _)| status == 200)
        });
    }

    pub fn resident_mib(&self) -> f64 {
        self.process.memory_mib("VmRSS")
    }

    pub fn leads(&self) -> bool {
        self.metric(&["offramp_leader"]) > 0.0
    }

    /// Waits until plugins have been asked this question so many more times.
    #[track_caller]
    pub fn wait_for_calls(&self, question: &str, more: u32) {
        let calls = || self.metric(&["offramp_plugin_calls_total", &format!("question=\"{question}\"")]);
        let target = calls() + f64::from(more);
        eventually(&format!("{question} is asked {more} more times"), || calls() >= target);
    }
}
