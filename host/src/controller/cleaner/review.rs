//! Asks a cleanup policy about one pod, and deletes it if it may.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Cleaner;
use super::queue::Reviewed;
use crate::config::names::guard_name;
use crate::config::policy::Mode;
use crate::controller::tenant::TenantState;
use crate::domain::admission::Case;
use crate::domain::cleanup::{Ending, Schedule};
use crate::domain::model::{Answer, Asker, Pod, Question, Verdict, View};
use crate::domain::plan::SOONEST_RETRY;
use crate::k8s::{Report, explain, is_stale, live, reference};
use crate::support::sync::{lock, now};

pub async fn review(tenant: &TenantState, cleaner: &Cleaner, name: &str, failures: u32) -> Reviewed {
    let review = Review { tenant, cleaner };
    let mut reviewed = Reviewed::default();
    let Some((mut pod, mut answer)) = review.ask(name, &mut reviewed).await else { return reviewed };
    let observes = cleaner.policy.spec.mode == Mode::Observe;
    if answer.verdict == Verdict::Delete && !observes {
        let began = now();
        cleaner.throttle.take().await;
        tenant.context.ceiling.take().await;
        // What the verdict rested on may have changed during the wait.
        if now().since(began) > SOONEST_RETRY {
            let Some(again) = review.ask(name, &mut reviewed).await else { return Reviewed::default() };
            (pod, answer) = again;
        }
    }
    let (policy, reason) = (&cleaner.policy.name, &answer.reason);
    let failed = |message| {
        review.tell(&pod, true, "PolicyFailed", message);
        Ending::Failed
    };
    let ending = match answer.verdict {
        Verdict::Delete if observes => {
            review.tell(&pod, false, "WouldDelete", format!("{policy} would delete {name}: {reason}"));
            Ending::Settled(answer.retry_after)
        }
        Verdict::Delete => match review.delete(&pod, &answer).await {
            Ok(ending) => ending,
            Err(error) if is_stale(&error) => Ending::Outdated,
            Err(error) => failed(format!("{policy} cannot delete {name}: {}", explain(&error))),
        },
        Verdict::Failed => failed(format!("{policy} failed, so {name} stays: {reason}")),
        _ => Ending::Settled(answer.retry_after),
    };
    let Schedule { again_at, failures } = Schedule::after(ending, failures, tenant.context.eviction_lapse, now());
    Reviewed { again_at, failures, ..reviewed }
}

struct Review<'a> {
    tenant: &'a TenantState,
    cleaner: &'a Cleaner,
}

impl Review<'_> {
    /// None for a pod that cleanup has no business with.
    async fn ask(&self, name: &str, reviewed: &mut Reviewed) -> Option<(Arc<Pod>, Answer)> {
        let (context, policy) = (&self.tenant.context, &self.cleaner.policy);
        self.tenant.health.wait_until_synced().await;
        let pod = lock(&self.tenant.cache).pods.get(name).cloned()?;
        if !pod.is_reviewable() || !policy.spec.selector.matches(&pod.labels) {
            return None;
        }
        let (answer, reads) =
            context.ask(policy, &Question::Review { pod: pod.clone() }, policy.spec.mode == Mode::Observe).await;
        reviewed.reads = std::mem::take(&mut lock(&reads));
        Some((pod, answer))
    }

    async fn delete(&self, pod: &Pod, Answer { reason, retry_after, .. }: &Answer) -> Result<Ending> {
        let (tenant, policy) = (self.tenant, &self.cleaner.policy);
        let in_force = lock(&tenant.cache)
            .policies
            .get(&policy.name)
            .and_then(|entry| entry.live())
            .is_some_and(|live| Arc::ptr_eq(live, policy));
        anyhow::ensure!(in_force && tenant.health.is_synced(), "its policy or its pods are being reloaded");
        if self.is_guarded(pod) {
            return self.request_deletion(pod, reason).await.map(|()| Ending::Requested);
        }
        tenant.context.writer.clean_up(&tenant.namespace, pod).await?;
        tenant.context.metrics.deleted("cleanup");
        tenant.events.yield_to_deletes();
        self.tell(pod, false, "CleanedUp", format!("{} deleted {}: {reason}", policy.name, pod.name));
        Ok(Ending::Settled(*retry_after))
    }

    /// A policy whose Guard has yet to be written counts too. No gate holds a pod that has finished.
    fn is_guarded(&self, pod: &Pod) -> bool {
        let Some(owner) = pod.controller().filter(|_| !pod.is_finished()) else { return false };
        let cache = lock(&self.tenant.cache);
        let rules = cache.view(cache.parts(cache.workload_of(owner)), &[], false).rules;
        // Until its ReplicaSet has been seen, that stands in for its Deployment, and the same policies select it.
        cache.is_unsettled(&[])
            || rules.iter().any(|rule| rule.abilities.holds() && rule.selects(pod))
            || self.tenant.context.guards.cover(&self.tenant.namespace, &pod.name)
    }

    /// Leaves it to the Guard, as `kubectl delete pod` would.
    async fn request_deletion(&self, pod: &Pod, reason: &str) -> Result<()> {
        let (writer, namespace) = (&self.tenant.context.writer, &self.tenant.namespace);
        let name = pod.controller().map(|it| guard_name(lock(&self.tenant.cache).workload_of(it))).unwrap_or_default();
        let guard = live::guard(&writer.client, namespace, &name).await?.context("its Guard is not there yet")?;
        let by = format!("cleanup policy {} ({reason})", self.cleaner.policy.name);
        let view = View { now: now(), eviction_lapse: self.tenant.context.eviction_lapse, ..View::default() };
        if let Some(ledger) = Case::new(Asker::Cleanup, &by, view.now).record(&view, &guard.ledger, pod) {
            writer.store(namespace, &guard.target, &ledger, Some(&guard)).await?;
        }
        Ok(())
    }

    fn tell(&self, pod: &Pod, warning: bool, kind: &'static str, message: String) {
        let (namespace, policy) = (self.tenant.namespace.as_str(), &self.cleaner.policy);
        match warning {
            true => tracing::debug!(namespace, policy = policy.name, "{}", crate::domain::text::reason(&message)),
            false => tracing::info!(namespace, policy = policy.name, "{message}"),
        }
        let (about, digests) =
            (reference("v1", "Pod", namespace, &pod.name, &pod.uid), format!("{}={}", policy.name, policy.digest));
        self.tenant.events.publish(Report { about, series: policy.name.clone(), warning, kind, message, digests });
    }
}
