//! Leader election on a Lease.
//!
//! Written here because the crates on offer patch the Lease without its `resourceVersion`, so two
//! replicas can both win, and none tells a holder when its time has run out.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};

use crate::config::names::HOST;
use crate::support::sync::{lock, now};

/// One term of office. Once it has run out it never holds again.
#[derive(Clone, Default)]
pub struct Leadership(Arc<Mutex<Option<(Instant, SystemTime)>>>);

impl Leadership {
    pub fn holds(&self) -> bool {
        // The monotonic clock may stand still while a machine is suspended.
        lock(&self.0).is_some_and(|(monotonic, wall)| Instant::now() < monotonic && SystemTime::now() < wall)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.holds(), "this replica no longer leads");
        Ok(())
    }

    fn end(&self) {
        *lock(&self.0) = None;
    }
}

pub struct Elector {
    api: Api<Lease>,
    identity: String,
    duration: Duration,
    /// The Lease as last seen, and when it last changed by this machine's clock.
    seen: Option<(Lease, Instant)>,
    /// The Lease as this replica last wrote it, so that renewing takes one request and not two.
    written: Option<Lease>,
    term: Leadership,
}

impl Elector {
    pub fn new(client: &Client, namespace: &str, duration: Duration) -> Self {
        let machine = std::env::var("HOSTNAME").unwrap_or(HOST.into());
        let identity = format!("{machine}_{}_{:x}", std::process::id(), now().0);
        Self {
            api: Api::namespaced(client.clone(), namespace),
            identity,
            duration,
            seen: None,
            written: None,
            term: Leadership::default(),
        }
    }

    /// Returns once this replica leads.
    pub async fn acquire(&mut self) -> Leadership {
        let mut failures = 0u32;
        loop {
            match self.claim().await {
                Ok(Some(until)) => {
                    self.term = Leadership(Arc::new(Mutex::new(Some(until))));
                    return self.term.clone();
                }
                Ok(None) => failures = 0,
                Err(error) => {
                    failures += 1;
                    if failures.is_power_of_two() && !super::is_stale(&error) || failures == 4 {
                        tracing::warn!(
                            "cannot take the lease: {}; has `offramp install` been applied?",
                            super::explain(&error)
                        );
                    }
                }
            }
            tokio::time::sleep((self.duration / 10).min(Duration::from_secs(1))).await;
        }
    }

    /// Renews the lease, and returns once it is lost.
    pub async fn keep(&mut self) {
        // A slow request uses up its share of the pause, or the term would end between two renewals.
        let mut pause = Duration::ZERO;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            match self.claim().await {
                Ok(Some(until)) if self.term.holds() => {
                    *lock(&self.term.0) = Some(until);
                    pause = (self.duration / 5).saturating_sub(began.elapsed());
                }
                Err(_) if self.term.holds() => pause = self.duration / 20,
                _ => return self.term.end(),
            }
        }
    }

    /// Lets another replica take over at once.
    pub async fn release(&mut self) -> Result<()> {
        self.term.end();
        self.written = None;
        // A renewal that was abandoned may land between the read and the write.
        for _ in 0..3 {
            let lease = self.api.get_opt(HOST).await?;
            let Some(mut lease) = lease.filter(|lease| holder(lease) == Some(&self.identity)) else { break };
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.api.replace(HOST, &PostParams::default(), &lease).await {
                Err(error) if super::code(&error) == Some(409) => {}
                written => return Ok(written.map(drop)?),
            }
        }
        Ok(())
    }

    /// Until when this replica may act, if the lease is now its own.
    async fn claim(&mut self) -> Result<Option<(Instant, SystemTime)>> {
        // Others wait out the whole duration, which leaves a third for writes that are in flight.
        let term = self.duration * 2 / 3;
        let until = (Instant::now() + term, SystemTime::now() + term);
        Ok(tokio::time::timeout(self.duration / 3, self.write_if_free()).await??.then_some(until))
    }

    async fn write_if_free(&mut self) -> Result<bool> {
        if let Some(lease) = self.written.take() {
            match self.write_over(lease).await {
                Err(error) if super::is_stale(&error) => {}
                renewed => return renewed,
            }
        }
        let lease = self.api.get_opt(HOST).await?.unwrap_or_default();
        self.write_over(lease).await
    }

    async fn write_over(&mut self, mut lease: Lease) -> Result<bool> {
        let unchanged_since = self.seen.as_ref().filter(|(seen, _)| seen.spec == lease.spec).map(|(_, since)| *since);
        let since = unchanged_since.unwrap_or_else(Instant::now);
        self.seen = Some((lease.clone(), since));
        let (mine, free) = (holder(&lease) == Some(&self.identity), holder(&lease).is_none());
        let spec = lease.spec.get_or_insert_default();
        let theirs = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
        if !mine && !free && since.elapsed() < theirs {
            return Ok(false);
        }
        spec.renew_time = Some(MicroTime(now().into()));
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        if !mine {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = spec.renew_time.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        self.written = Some(match lease.metadata.name.replace(HOST.into()) {
            Some(_) => self.api.replace(HOST, &PostParams::default(), &lease).await?,
            None => self.api.create(&PostParams::default(), &lease).await?,
        });
        Ok(true)
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}
