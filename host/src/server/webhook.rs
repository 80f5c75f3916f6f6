//! Answers evictions and deletes. It never calls a plugin: it records the request, and the leader does the work.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::Client;
use serde_json::Value;

use super::{Response, Review, plain, respond, secret_path};
use crate::config::names::guard_name;
use crate::domain::model::{Cause, Millis, Pod, Time, View};
use crate::domain::plan::{self, Admission, LeaveRequest};
use crate::k8s::{Guard, Guards, Installed, Writer, explain, is_stale, live, workload};
use crate::server::metrics::Metrics;
use crate::support::sync::{now, sleep_until};

/// The API server waits 5 s and then lets the request through, so a refusal must come sooner.
const ANSWER_WITHIN: Duration = Duration::from_millis(4500);
/// How long `kubectl delete pod` waits for the policies to agree.
const DELETE_WAITS: Millis = 3500;
/// The API server takes objects of up to 3 MiB.
const MAX_BODY: usize = 4 << 20;

pub struct Webhook {
    pub client: Client,
    pub guards: Arc<Guards>,
    pub installed: Arc<Installed>,
    pub metrics: Arc<Metrics>,
    /// Who the host is to the API server, once that is known.
    pub own_user: std::sync::OnceLock<String>,
    pub eviction_lapse: Millis,
}

enum Decision {
    Unguarded,
    /// With the UID of the pod, if there is one.
    Allow(Option<String>),
    /// The request is recorded.
    NotYet(String),
}

impl Webhook {
    pub async fn handle(self: Arc<Self>, request: hyper::Request<Incoming>) -> Response {
        let expected = self.installed.webhook().map(|webhook| secret_path::path(&webhook));
        if expected.is_none_or(|path| path.is_some_and(|path| path != request.uri().path())) {
            return plain(403, "only the API server may ask");
        }
        let body = tokio::time::timeout(ANSWER_WITHIN, Limited::new(request.into_body(), MAX_BODY).collect()).await;
        let Ok(Ok(body)) = body else { return plain(413, "the body is too large or too slow") };
        match Review::parse(&body.to_bytes()) {
            Ok(review) => respond(200, "application/json", self.answer(&review).await.to_string()),
            Err(error) => plain(400, &error.to_string()),
        }
    }

    async fn answer(&self, review: &Review) -> Value {
        let decided = tokio::time::timeout(ANSWER_WITHIN, self.decide(review)).await;
        let (pod, cause) = (&review.pod, review.cause);
        let not_now = |message: String| review.refuse(429, "TooManyRequests", &message);
        let (result, answer) = match decided.unwrap_or_else(|_| Err(anyhow::anyhow!("the API server is slow"))) {
            Ok(Decision::Unguarded) => ("unguarded", review.pass()),
            Ok(Decision::Allow(uid)) => ("allowed", review.allow(uid.as_deref())),
            Ok(Decision::NotYet(why)) if cause == Cause::Eviction => {
                ("held", not_now(format!("{pod} cannot leave yet: {why}")))
            }
            Ok(Decision::NotYet(why)) => (
                "held",
                not_now(format!(
                    "{pod} cannot leave yet: {why}. The request is recorded, and Offramp will finish the removal; \
                 `offramp release {pod}` lets it go now"
                )),
            ),
            // An outage touches only those who opted in. The gate still refuses a guarded pod's eviction.
            Err(_) if !self.guards.cover(&review.namespace, pod) => ("unguarded", review.pass()),
            Err(error) => {
                ("error", not_now(format!("cannot tell whether {pod} may leave: {}; try again", explain(&error))))
            }
        };
        self.metrics.admitted(cause, result);
        answer
    }

    async fn decide(&self, review: &Review) -> Result<Decision> {
        if self.own_user.get() == Some(&review.user) && review.cause == Cause::Deletion {
            return Ok(Decision::Unguarded);
        }
        let sees_guards = self.guards.health.is_synced();
        if sees_guards
            && !self.guards.cover(&review.namespace, &review.pod)
            && !self.guards.hold_unnamed_pods(&review.namespace)
        {
            return Ok(Decision::Unguarded);
        }
        if review.dry_run {
            return Ok(Decision::Allow(None));
        }
        let waiting_until = (review.cause == Cause::Deletion).then(|| now() + DELETE_WAITS);
        let (mut changes, mut fresh) = (self.guards.changes(), !sees_guards);
        loop {
            match self.judge(review, waiting_until, fresh).await {
                Err(error) if is_stale(&error) => fresh = true,
                Ok(Decision::NotYet(_)) if waiting_until.is_some_and(|until| now() < until) => {
                    let concerns =
                        |guard: &Guard| guard.namespace == review.namespace && workload::covers(guard, &review.pod);
                    let changed = async { while changes.recv().await.is_ok_and(|guard| !concerns(&guard)) {} };
                    tokio::select! {
                        () = changed => {}
                        () = sleep_until(waiting_until) => {}
                    }
                }
                decided => return decided,
            }
        }
    }

    /// Says "not yet" from the cached Guard, unless `fresh`. A "yes" always rests on live reads.
    async fn judge(&self, review: &Review, waiting_until: Option<Time>, mut fresh: bool) -> Result<Decision> {
        let (client, namespace) = (&self.client, review.namespace.as_str());
        let Some(pod) = live::pod(client, namespace, &review.pod).await? else {
            // A namesake could appear before the eviction lands, so it is pinned to no pod at all.
            return Ok(Decision::Allow(Some(review.pod_uid.clone().unwrap_or("gone".into()))));
        };
        // The API server itself refuses a request that names another pod's UID.
        let allow = Decision::Allow(Some(review.pod_uid.clone().unwrap_or(pod.uid.clone())));
        let needs_verdict = |pod: &Pod| {
            pod.is_staying() && !pod.is_released() && review.pod_uid.as_ref().is_none_or(|uid| *uid == pod.uid)
        };
        let Some(owner) = pod.controller().filter(|_| needs_verdict(&pod)) else { return Ok(allow) };
        let plea = LeaveRequest {
            pod: &pod,
            cause: review.cause,
            by: &review.user,
            lapses: review.cause == Cause::Eviction,
            waiting_until,
        };
        loop {
            let guard = match fresh {
                true => live::guard(client, namespace, &guard_name(owner)).await?.map(Arc::new),
                false => self.guards.get(namespace, &guard_name(owner)),
            };
            let Some(guard) = guard.filter(|guard| guard.ledger.gates.holds && guard.target.uid == owner.uid) else {
                if std::mem::replace(&mut fresh, true) {
                    return Ok(allow);
                }
                continue;
            };
            let mut view = View { owner: owner.clone(), eviction_lapse: self.eviction_lapse, ..View::default() };
            if fresh {
                let Some(parts) = workload::of_guard(client, &guard).await? else { return Ok(allow) };
                (view.set, view.pods) = (parts.set, parts.pods);
            }
            view.now = now();
            let (ledger, decision) = match plan::admit(&view, &guard.ledger, &plea) {
                Admission::Yes(ledger) if fresh => (Some(ledger), allow),
                Admission::NotYet(why, ledger) if fresh || ledger.is_none() => {
                    (ledger, Decision::NotYet(why.to_string()))
                }
                _ => {
                    fresh = true;
                    continue;
                }
            };
            if let Some(ledger) = ledger {
                Writer::store_without_lease(client, namespace, &guard.target, &ledger, Some(&guard)).await?;
            }
            return Ok(decision);
        }
    }
}
