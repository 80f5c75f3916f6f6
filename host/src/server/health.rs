//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::{Certificates, Response, Stage, plain, respond};
use crate::k8s::{Guards, Leadership, WatchHealthSet};
use crate::server::metrics::{Metrics, Scrape};
use crate::support::sync::{lock, now};

pub struct Health {
    pub guards: Arc<Guards>,
    pub certificates: Arc<Certificates>,
    pub metrics: Arc<Metrics>,
    pub watches: Arc<WatchHealthSet>,
    pub stage: watch::Receiver<Stage>,
    pub leadership: Mutex<Leadership>,
    /// Set once every Guard has been listed.
    pub started: AtomicBool,
}

impl Health {
    pub fn answer(&self, path: &str) -> Response {
        let degraded = !self.guards.health.is_synced() || !self.watches.are_synced();
        match path {
            "/healthz" => plain(200, "ok"),
            "/readyz" if *self.stage.borrow() > Stage::Serving => plain(503, "shutting down"),
            "/readyz" if !self.started.load(Ordering::Acquire) => plain(503, "reading the Guards"),
            "/readyz" if !self.certificates.is_ready() => plain(503, "waiting for the webhook's certificate"),
            // Turning every replica unready would only add refused evictions to an API server's troubles.
            "/readyz" if degraded => plain(200, "degraded: a watch is behind, so nothing is deleted"),
            "/readyz" => plain(200, "ok"),
            "/metrics" => {
                let scrape =
                    Scrape { now: now(), leader: lock(&self.leadership).holds(), degraded, guards: &self.guards.all() };
                respond(200, "application/openmetrics-text; version=1.0.0; charset=utf-8", self.metrics.render(&scrape))
            }
            _ => plain(404, "try /healthz, /readyz or /metrics"),
        }
    }
}
