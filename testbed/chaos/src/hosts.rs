//! The two replicas of the host, and a relay that stands in for their Service.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use offramp_testbed::{Bed, Host, eventually, fresh_address};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{RwLock, RwLockReadGuard};

use crate::lock;
use crate::record::Fact;
use crate::steps::Kill;
use crate::watch::Audience;

const WEBHOOK_PORT: u16 = 9443;
/// A kill strikes every history, so without a rest between kills they would see little else.
const REST: Duration = Duration::from_secs(60);
const DOWNTIME: Duration = Duration::from_secs(3);

/// What the histories see of the hosts.
pub struct Hosts {
    /// With None the keeper ends.
    kills: Sender<Option<Kill>>,
    /// The replicas that are ready.
    endpoints: Mutex<Vec<Ipv4Addr>>,
    outage: RwLock<()>,
    logs: PathBuf,
}

/// Owns the processes, on a thread that may block.
pub struct Keeper<'a> {
    bed: &'a Bed,
    hosts: Arc<Hosts>,
    kills: Receiver<Option<Kill>>,
    replicas: Vec<Host>,
}

impl Hosts {
    pub fn kill(&self, kill: Kill) {
        self.kills.send(Some(kill)).ok();
    }

    pub fn stop(&self) {
        self.kills.send(None).ok();
    }

    /// Waits for an outage to end, and puts off the next for as long as the guard lives.
    pub async fn keep_up(&self) -> RwLockReadGuard<'_, ()> {
        self.outage.read().await
    }

    /// What every replica so far has logged about a namespace.
    pub fn log_of(&self, namespace: &str) -> Vec<String> {
        let files = std::fs::read_dir(&self.logs).into_iter().flatten().flatten();
        let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("host-"));
        let text: String = logs.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
        let mut lines: Vec<_> = text.lines().filter(|line| line.contains(namespace)).map(String::from).collect();
        lines.sort();
        lines
    }

    pub async fn relay(self: Arc<Self>, address: Ipv4Addr) -> Result<()> {
        let listener = TcpListener::bind((address, WEBHOOK_PORT)).await?;
        loop {
            let (mut caller, _) = listener.accept().await?;
            let Some(endpoint) = fastrand::choice(lock(&self.endpoints).clone()) else { continue };
            tokio::spawn(async move {
                let mut replica = TcpStream::connect((endpoint, WEBHOOK_PORT)).await?;
                caller.set_nodelay(true)?;
                replica.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut caller, &mut replica).await
            });
        }
    }
}

impl<'a> Keeper<'a> {
    pub fn new(bed: &'a Bed) -> (Self, Arc<Hosts>) {
        let (sender, kills) = mpsc::channel();
        let hosts = Hosts { kills: sender, endpoints: Mutex::default(), outage: RwLock::new(()), logs: bed.file("") };
        let hosts = Arc::new(hosts);
        (Self { bed, hosts: hosts.clone(), kills, replicas: Vec::new() }, hosts)
    }

    /// Returns once two replicas are ready, and the API server can call them.
    pub fn replenish(&mut self) {
        while self.replicas.len() < 2 {
            self.replicas.push(self.bed.spawn_host(fresh_address()));
        }
        self.replicas.iter_mut().for_each(Host::wait_until_ready);
        self.publish();
        let empty = json!({"metadata": {"name": "decoy", "labels": {"offramp.dev/policy": "true"}}});
        let dry_run = format!("{}?dryRun=All", self.bed.path("configmaps"));
        eventually("the webhooks answer", || self.bed.api.call("POST", &dry_run, &empty).is_err());
    }

    /// Carries out kills until it is stopped, and returns how many. A replica that ends by itself is a fault.
    pub fn run(mut self, audience: &Audience) -> u32 {
        let (mut kills, mut last_kill) = (0, None::<Instant>);
        loop {
            match self.kills.recv_timeout(Duration::from_secs(1)) {
                Ok(Some(kill)) if last_kill.is_none_or(|at| at.elapsed() >= REST) => {
                    self.kill(kill, audience);
                    (kills, last_kill) = (kills + 1, Some(Instant::now()));
                }
                Ok(Some(_)) | Err(RecvTimeoutError::Timeout) => {}
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return kills,
            }
            self.replicas.iter_mut().for_each(|replica| replica.process.assert_running());
        }
    }

    fn kill(&mut self, kill: Kill, audience: &Audience) {
        let hosts = self.hosts.clone();
        let _outage = hosts.outage.blocking_write();
        audience.announce(&Fact::HostKilled);
        match kill {
            Kill::Leader => self.replicas.retain(|replica| !replica.leads()),
            Kill::Both => self.replicas.clear(),
        }
        self.publish();
        std::thread::sleep(DOWNTIME);
        self.replenish();
    }

    fn publish(&self) {
        *lock(&self.hosts.endpoints) = self.replicas.iter().map(|replica| replica.address).collect();
    }
}
