//! Prometheus metrics. A label's value is a fixed word, or the name of a namespace, a policy or a workload.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::guard_metrics;
use crate::domain::model::{Time, Verdict};
use crate::k8s::{Guard, PolicyPhase, slow_requests};
use crate::support::supervise;
use crate::support::sync::lock;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    calls: Family<Labels, Counter>,
    call_seconds: Family<Labels, Histogram>,
    deletions: Family<Labels, Counter>,
    admissions: Family<Labels, Counter>,
    policies: Mutex<BTreeMap<String, Vec<PolicyPhase>>>,
    /// By namespace, policy and outcome.
    observed: Mutex<BTreeMap<(String, String, &'static str), u64>>,
    webhook_unreachable: AtomicBool,
}

/// What is read at the moment of a scrape.
pub struct Scrape<'a> {
    pub now: Time,
    pub leader: bool,
    pub degraded: bool,
    pub guards: &'a [Arc<Guard>],
}

impl Default for Metrics {
    fn default() -> Self {
        let (calls, deletions, admissions, policies, observed, webhook_unreachable) = Default::default();
        let call_seconds = Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 5.0, 9)));
        Self { calls, call_seconds, deletions, admissions, policies, observed, webhook_unreachable }
    }
}

impl Metrics {
    pub fn called(&self, question: &'static str, verdict: Verdict, took: Duration) {
        self.calls.get_or_create(&vec![("question", question.into()), ("verdict", verdict.to_string())]).inc();
        self.call_seconds.get_or_create(&vec![("question", question.into())]).observe(took.as_secs_f64());
    }

    pub fn deleted(&self, cause: impl ToString) {
        self.deletions.get_or_create(&vec![("cause", cause.to_string())]).inc();
    }

    pub fn admitted(&self, cause: impl ToString, result: &'static str) {
        self.admissions.get_or_create(&vec![("cause", cause.to_string()), ("result", result.into())]).inc();
    }

    pub(crate) fn observed(&self, namespace: &str, policy: &str, outcome: &'static str) {
        *lock(&self.observed).entry((namespace.into(), policy.into(), outcome)).or_default() += 1;
    }

    pub(crate) fn forget_observed(&self, namespace: &str, policy: &str) {
        lock(&self.observed).retain(|(within, name, _), _| within != namespace || name != policy);
    }

    pub(crate) fn set_webhook_unreachable(&self, unreachable: bool) {
        self.webhook_unreachable.store(unreachable, Ordering::Relaxed);
    }

    pub fn set_policies(&self, namespace: &str, states: Vec<PolicyPhase>) {
        match states.is_empty() {
            true => lock(&self.policies).remove(namespace),
            false => lock(&self.policies).insert(namespace.into(), states),
        };
    }

    /// For a new term as leader, since policies may have gone while another replica led.
    pub(crate) fn forget_policies(&self) {
        lock(&self.policies).clear();
    }

    pub(crate) fn render(&self, scrape: &Scrape) -> String {
        let mut registry = Registry::with_prefix("offramp");
        registry.register("plugin_calls", "Questions put to plugins", self.calls.clone());
        registry.register("plugin_call_seconds", "How long plugins took to answer", self.call_seconds.clone());
        registry.register("pod_deletions", "Pods that the host deleted", self.deletions.clone());
        registry.register("admissions", "Answers to evictions and deletes", self.admissions.clone());
        let restarts = Family::<Labels, Counter>::default();
        for (task, count) in supervise::restarts() {
            restarts.get_or_create(&vec![("task", task.into())]).inc_by(count);
        }
        registry.register("task_restarts", "Tasks that panicked or ended, and were started again", restarts);
        let observed = Family::<Labels, Counter>::default();
        for ((tenant, policy, outcome), count) in lock(&self.observed).clone() {
            observed
                .get_or_create(&vec![("tenant", tenant), ("policy", policy), ("outcome", outcome.into())])
                .inc_by(count);
        }
        registry.register("observed", "What policies in observe mode would have done", observed);
        let slow = Counter::<u64>::default();
        slow.inc_by(slow_requests());
        registry.register("slow_api_requests", "Requests that the API server took more than 3 s to answer", slow);
        let mut gauge = |name, help| {
            let family = Family::<Labels, Gauge>::default();
            registry.register(name, help, family.clone());
            family
        };
        let tasks = tokio::runtime::Handle::try_current().map_or(0, |runtime| runtime.metrics().num_alive_tasks());
        for (name, help, value) in [
            ("leader", "Whether this replica holds the lease", scrape.leader.into()),
            ("degraded", "Whether a watch of this replica is behind", scrape.degraded.into()),
            (
                "webhook_unreachable",
                "Whether the API server fails to call the webhook",
                self.webhook_unreachable.load(Ordering::Relaxed).into(),
            ),
            ("tasks", "Tasks in this process", tasks as i64),
        ] {
            gauge(name, help).get_or_create(&Vec::new()).set(value);
        }
        let policies = gauge("policies", "Policies by state; only the leader reports them");
        for (namespace, states) in lock(&self.policies).iter().filter(|_| scrape.leader) {
            for state in states {
                policies.get_or_create(&vec![("tenant", namespace.clone()), ("state", format!("{state:?}"))]).inc();
            }
        }
        guard_metrics::register(&mut registry, scrape.guards, scrape.now);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).ok();
        text
    }
}
