//! Drives one [`Review`] against the real cluster.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Cleaner;
use super::queue::Read;
use crate::config::names::guard_name;
use crate::config::policy::Mode;
use crate::controller::tenant::TenantState;
use crate::domain::admission::recorded;
use crate::domain::cleanup::{Command, Event, Review, Schedule};
use crate::domain::model::{Answer, Pod, Question, Request};
use crate::domain::plan::Notice;
use crate::domain::text;
use crate::k8s::{Report, failure, live, reference};
use crate::support::sync::{lock, now};

/// Also returns the objects that the policy read.
pub async fn review(tenant: &TenantState, cleaner: &Cleaner, name: &str, failures: u32) -> (Schedule, Vec<Read>) {
    let (mut driver, policy) = (Driver { tenant, cleaner, reads: Vec::new() }, &cleaner.policy);
    let mut review =
        Review::new(&policy.name, policy.spec.mode == Mode::Observe, failures, tenant.context.eviction_lapse);
    let mut command = Command::Ask;
    loop {
        let event = match command {
            Command::Ask => Event::Answered(driver.ask(name).await),
            Command::WaitForTurn => {
                cleaner.throttle.take().await;
                tenant.context.ceiling.take().await;
                Event::HasTurn
            }
            Command::Remove(pod, request) => {
                driver.remove(&pod, &request).await.unwrap_or_else(|it| Event::Failed(failure(it)))
            }
            Command::End(schedule, notice) => {
                notice.into_iter().for_each(|notice| driver.tell(notice));
                return (schedule, driver.reads);
            }
        };
        command = review.step(event, now());
    }
}

struct Driver<'a> {
    tenant: &'a TenantState,
    cleaner: &'a Cleaner,
    reads: Vec<Read>,
}

impl Driver<'_> {
    async fn ask(&mut self, name: &str) -> Option<(Arc<Pod>, Answer)> {
        let (context, policy) = (&self.tenant.context, &self.cleaner.policy);
        self.reads.clear();
        self.tenant.health.wait_until_synced().await;
        let pod = lock(&self.tenant.cache).pods.get(name).cloned();
        let pod = pod.filter(|pod| pod.is_reviewable() && policy.spec.selector.matches(&pod.labels))?;
        let (answer, reads) =
            context.ask(policy, &Question::Review { pod: pod.clone() }, policy.spec.mode == Mode::Observe).await;
        self.reads = std::mem::take(&mut lock(&reads));
        Some((pod, answer))
    }

    async fn remove(&self, pod: &Pod, request: &Request) -> Result<Event> {
        let (tenant @ TenantState { context, namespace, .. }, policy) = (self.tenant, &self.cleaner.policy);
        let in_force = tenant.policies.entries().get(&policy.name).is_some_and(|entry| entry.is_at(&policy.digest));
        ensure!(in_force && tenant.health.is_synced(), "its policy or its pods are being reloaded");
        if !self.is_guarded(pod) {
            context.writer.clean_up(namespace, pod).await?;
            context.metrics.deleted("cleanup");
            tenant.events.yield_to_deletes();
            return Ok(Event::Deleted);
        }
        let name = pod.holder().map(|it| guard_name(lock(&tenant.cache).workload_of(it))).unwrap_or_default();
        let guard =
            live::guard(&context.writer.client, namespace, &name).await?.context("its Guard is not there yet")?;
        if let Some(ledger) = recorded(&guard.ledger, request, context.eviction_lapse) {
            context.writer.store(namespace, &guard.target, &ledger, Some(&guard)).await?;
        }
        Ok(Event::Requested)
    }

    /// A policy whose Guard has yet to be written counts too. No gate holds a pod that has finished.
    fn is_guarded(&self, pod: &Pod) -> bool {
        let Some(owner) = pod.controller().and(pod.holder()).filter(|_| !pod.is_finished()) else { return false };
        let (entries, cache) = (self.tenant.policies.entries(), lock(&self.tenant.cache));
        let rules = entries.rules(&cache.parts(cache.workload_of(owner)), &[], false);
        // Until its ReplicaSet has been seen, that stands in for its Deployment, and the same policies select it.
        entries.are_unsettled(&[])
            || rules.iter().any(|rule| rule.abilities.holds() && rule.selects(pod))
            || self.tenant.context.guards.cover(&self.tenant.namespace, &pod.name)
    }

    fn tell(&self, Notice { pod, warning, kind, message }: Notice) {
        let (namespace, policy) = (self.tenant.namespace.as_str(), &self.cleaner.policy);
        match warning {
            true => tracing::debug!(namespace, policy = policy.name, "{}", text::reason(&message)),
            false => tracing::info!(namespace, policy = policy.name, "{message}"),
        }
        let (name, uid) = pod.unwrap_or_default();
        let (about, digests) =
            (reference("v1", "Pod", namespace, &name, &uid), format!("{}={}", policy.name, policy.digest));
        self.tenant.events.publish(Report { about, series: policy.name.clone(), warning, kind, message, digests });
    }
}
