//! Answers the API server's admission requests. It always answers in time, with 429 if it does not know yet, because
//! after a timeout the request is refused with no reason, and is not retried. The work goes on after that answer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::judge::Judge;
use super::metrics::Metrics;
use super::policy_check::{PolicyCheck, PolicyReview};
use super::{Response, Review, plain, respond, secret_path};
use crate::domain::admission::Decision;
use crate::domain::model::Cause;
use crate::k8s::explain;
use crate::support::sync::now;

/// The API server waits 5 s. The rest is for the handshake, and for a machine that is short of processor time.
const ANSWER_WITHIN: Duration = Duration::from_millis(3500);
/// How long a decision may go on, so that it is there for the next request.
const DECIDE_WITHIN: Duration = Duration::from_secs(30);
const DECISIONS_AT_ONCE: usize = 1000;
/// The API server takes objects of up to 3 MiB, and sends the old one too.
const MAX_BODY: usize = 7 << 20;

pub struct Webhook {
    judge: Arc<Judge>,
    policies: Option<Arc<PolicyCheck>>,
    metrics: Arc<Metrics>,
    /// Where decisions run, so that the thread that answers does nothing else.
    work: Handle,
    decisions: Arc<Semaphore>,
}

impl Webhook {
    /// Decisions will run on the runtime that calls this.
    pub fn new(judge: Arc<Judge>, policies: Option<PolicyCheck>, metrics: Arc<Metrics>) -> Self {
        let decisions = Arc::new(Semaphore::new(DECISIONS_AT_ONCE));
        Self { judge, policies: policies.map(Arc::new), metrics, work: Handle::current(), decisions }
    }

    pub async fn handle(self: Arc<Self>, request: hyper::Request<Incoming>) -> Response {
        let deadline = Instant::now() + ANSWER_WITHIN;
        let expected = self.judge.installed.webhook().map(|webhook| secret_path::path(&webhook));
        if expected.is_none_or(|path| path.is_some_and(|path| path != request.uri().path())) {
            return plain(403, "only the API server may ask");
        }
        let body = timeout_at(deadline, Limited::new(request.into_body(), MAX_BODY).collect()).await;
        let Ok(Ok(body)) = body else { return plain(413, "the body is too large or too slow") };
        let body = body.to_bytes();
        let answer = match (Review::parse(&body), &self.policies) {
            (Ok(review), _) => Ok(self.answer(Arc::new(review), deadline).await),
            (Err(error), None) => Err(error),
            (Err(error), Some(policies)) => self.check_policy(policies.clone(), body).await.ok_or(error),
        };
        match answer {
            Ok(answer) => respond(200, "application/json", answer.to_string()),
            Err(error) => plain(400, &error.to_string()),
        }
    }

    /// None if the request is not about a policy.
    async fn check_policy(&self, policies: Arc<PolicyCheck>, body: hyper::body::Bytes) -> Option<Value> {
        let metrics = self.metrics.clone();
        let check = async move {
            let review = tokio::task::spawn_blocking(move || PolicyReview::parse(&body)).await.ok()??;
            if let Some(answer) = policies.answer_probe(&review).await {
                return Some(answer);
            }
            let answer = policies.answer(review).await;
            metrics.admitted("policy", if answer["response"]["allowed"] == true { "allowed" } else { "refused" });
            Some(answer)
        };
        self.work.spawn(check).await.ok()?
    }

    async fn answer(&self, review: Arc<Review>, deadline: Instant) -> Value {
        let decided = match self.judge.decide_at_once(&review) {
            Some(decision) => Ok(decision),
            None => self.decide_by(deadline, &review).await,
        };
        let (pod, decided) = (&review.pod, decided.or_else(|error| self.judge.decide_from_cache(&review).ok_or(error)));
        let answered = decided.and_then(|decision| match decision {
            Decision::Unguarded => Ok(("unguarded", review.pass())),
            Decision::Allow { uid, .. } => Ok(("allowed", review.allow(&uid)?)),
            Decision::NotYet { why, must_repeat } => {
                Ok(("held", review.refuse(&format!("{pod} cannot leave yet: {why}{}", advice(&review, must_repeat)))))
            }
        });
        let (result, answer) = answered.unwrap_or_else(|error| {
            ("error", review.refuse(&format!("cannot tell whether {pod} may leave: {}; try again", explain(&error))))
        });
        self.metrics.admitted(review.cause, result);
        json!(answer.into_review())
    }

    async fn decide_by(&self, deadline: Instant, review: &Arc<Review>) -> Result<Decision> {
        let turn = self.decisions.clone().try_acquire_owned().map_err(|_| anyhow!("the host is busy"))?;
        let (judge, review, began) = (self.judge.clone(), review.clone(), now());
        let deciding = self.work.spawn(async move {
            let _turn = turn;
            timeout(DECIDE_WITHIN, judge.decide(&review, began)).await?
        });
        let late = |_| anyhow!("the API server or the host is slow, and the request may yet be recorded");
        timeout_at(deadline, deciding).await.map_err(late)??
    }
}

fn advice(review: &Review, must_repeat: Option<String>) -> String {
    let release = format!("`offramp release {}` lets it go now", review.pod);
    match must_repeat {
        _ if review.cause == Cause::Eviction => String::new(),
        None => format!(". The request is recorded, and Offramp will finish the removal; {release}"),
        Some(why) => {
            format!(". Repeat the delete until it passes, since Offramp cannot finish it for you: {why}; {release}")
        }
    }
}
