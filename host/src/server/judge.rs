//! Decides evictions and deletes. It never calls a plugin: it records the request in the Guard, and the leader does the
//! work. A "yes" rests on live reads of the pods and on a write to the Guard, so any replica can give it.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use kube::Client;

use super::{Review, last_pod};
use crate::config::names::guard_name;
use crate::domain::model::{Cause, Millis, Owner, Pod, SECOND, Time, View};
use crate::domain::plan::{self, Admission, LeaveRequest};
use crate::k8s::{Guard, Guards, Installed, NodeLabels, Writer, is_stale, live, workload};
use crate::support::sync::{now, sleep_until};

/// How long a request waits for the policies to agree.
const REQUEST_WAITS: Millis = 3 * SECOND;
/// A "yes" that has taken this long before it is written may miss its request.
const LATE: Millis = SECOND;

pub struct Judge {
    pub client: Client,
    pub guards: Arc<Guards>,
    pub installed: Arc<Installed>,
    /// Who the host is to the API server, once that is known.
    pub own_user: OnceLock<String>,
    pub eviction_lapse: Millis,
    pub nodes: NodeLabels,
}

pub enum Decision {
    Unguarded,
    /// With the UID of the pod, if there is one.
    Allow(Option<String>),
    /// `must_repeat` says why the host will not finish a delete itself.
    NotYet {
        why: String,
        must_repeat: Option<String>,
    },
}

/// One request, while it is being decided.
struct Case<'a> {
    review: &'a Review,
    began: Time,
    /// When the Guard was last read.
    judged_at: Time,
    /// The cached Guard is not to be trusted.
    read_guard: bool,
    /// The Guard did not know of this request.
    is_first: bool,
    /// This request has been put in the Guard.
    is_recorded: bool,
    /// The pod waits its turn, so no policy is being asked.
    is_queued: bool,
}

impl Case<'_> {
    /// An eviction waits only the first time, since some evictors give all of a node's pods 10 s between them.
    fn waits_until(&self) -> Option<Time> {
        let waits = self.review.cause == Cause::Deletion || self.is_first && !self.is_queued;
        Some(self.began + REQUEST_WAITS).filter(|until| waits && now() < *until)
    }
}

impl Judge {
    /// What can be told with no request to the API server.
    pub fn decide_at_once(&self, review: &Review) -> Option<Decision> {
        let (guards, namespace) = (&self.guards, &review.namespace);
        if !guards.may_hold(namespace, &review.pod, review.delete.pod.as_ref()) {
            return Some(Decision::Unguarded);
        }
        if review.dry_run {
            return Some(if review.is_probe() { Decision::Unguarded } else { Decision::Allow(None) });
        }
        guards
            .covering(namespace, &review.pod)
            .filter(|guard| self.is_own_delete(review, guard))
            .map(|_| Decision::Unguarded)
    }

    /// What can still be told when the API server has not answered.
    pub fn decide_from_cache(&self, review: &Review) -> Option<Decision> {
        // An outage touches only those who opted in. The gate still refuses a guarded pod's eviction.
        let Some(guard) = self.guards.covering(&review.namespace, &review.pod) else {
            let is_selected = review.delete.pod.as_ref().is_some_and(|pod| self.guards.select(&review.namespace, pod));
            return (!is_selected).then_some(Decision::Unguarded);
        };
        let uid = plan::has_pass(&guard.ledger, &review.pod, review.cause, now())?;
        let is_that_pod = review.pod_uid.as_ref().is_none_or(|named| named == uid);
        (is_that_pod && self.guards.health.is_synced()).then(|| Decision::Allow(Some(uid.into())))
    }

    /// Whoever shares the host's credentials looks like it, so the Guard must also show that it is deleting this pod.
    fn is_own_delete(&self, review: &Review, guard: &Guard) -> bool {
        let uid = review.pod_uid.as_ref().filter(|_| self.looks_own(review));
        uid.is_some_and(|uid| plan::is_hosts_delete(&guard.ledger, uid, now()))
    }

    /// The host always names the pod's UID, and kubectl never does.
    fn looks_own(&self, review: &Review) -> bool {
        review.cause == Cause::Deletion && review.delete.names_uid && self.own_user.get() == Some(&review.user)
    }

    pub async fn decide(&self, review: &Review, began: Time) -> Result<Decision> {
        let read_guard = !self.guards.health.is_synced() || self.looks_own(review);
        let mut case =
            Case { review, began, judged_at: began, read_guard, is_first: false, is_recorded: false, is_queued: false };
        let (mut changes, mut sent) = (self.guards.changes(), review.delete.pod.clone());
        loop {
            // A delete brings the pod with it, as it was at that moment.
            let pod = match sent.take() {
                Some(pod) => Some(pod),
                None => live::pod(&self.client, &review.namespace, &review.pod).await?,
            };
            match self.judge_pod(&mut case, pod).await {
                Err(error) if is_stale(&error) => case.read_guard = true,
                Ok(not_yet @ Decision::NotYet { .. }) if let Some(until) = case.waits_until() => {
                    let concerns =
                        |guard: &Guard| guard.namespace == review.namespace && workload::covers(guard, &review.pod);
                    let changed = async { while changes.recv().await.is_ok_and(|guard| !concerns(&guard)) {} };
                    tokio::select! {
                        () = changed => {}
                        // Another look could outlast the time for an answer, and lose the reason.
                        () = sleep_until(Some(until)) => return Ok(not_yet),
                    }
                }
                decided => return decided,
            }
        }
    }

    async fn judge_pod(&self, case: &mut Case<'_>, pod: Option<Pod>) -> Result<Decision> {
        let named = case.review.pod_uid.clone();
        // A namesake could appear before the eviction lands, so it is pinned to no pod at all.
        let Some(pod) = pod else { return Ok(Decision::Allow(Some(named.unwrap_or("gone".into())))) };
        if !self.guards.may_hold(&case.review.namespace, &pod.name, Some(&pod)) {
            return Ok(Decision::Unguarded);
        }
        // The API server itself refuses a request that names another pod's UID.
        let needs_verdict = pod.is_staying() && !pod.is_released() && named.as_ref().is_none_or(|uid| *uid == pod.uid);
        let allow = Decision::Allow(Some(named.unwrap_or(pod.uid.clone())));
        let Some(controller) = pod.controller().filter(|_| needs_verdict) else { return Ok(allow) };
        let mut owner = workload::owner_of(&self.client, &case.review.namespace, controller).await?;
        let mut guard = self.guard_of(case, &owner).await?;
        if guard.is_none() && owner != *controller {
            // A ReplicaSet keeps its own Guard until that has been merged into its Deployment's.
            (guard, owner) = (self.guard_of(case, controller).await?, controller.clone());
        }
        let retry =
            |why: &str| Ok(Decision::NotYet { why: why.into(), must_repeat: Some("nothing is recorded".into()) });
        let guard = match guard {
            Some(guard) if guard.ledger.guards(&pod) => guard,
            // That is not taken from the cache either.
            Some(_) if !case.read_guard => return self.judge_afresh(case, pod).await,
            _ if self.awaits_guard(&case.review.namespace, &pod, &owner).await? => {
                case.is_first = true;
                return retry("a policy selects it, and the host has yet to take it up");
            }
            _ => return Ok(allow),
        };
        if guard.target.uid != owner.uid {
            return retry("its Guard is being handed to its new owner");
        }
        if self.is_own_delete(case.review, &guard) {
            return Ok(Decision::Unguarded);
        }
        // Recording a late delete of the host's own would make it one that can never be called off.
        if self.looks_own(case.review) && guard.ledger.at_work().any(|it| it.uid == pod.uid && it.admitted_at.is_some())
        {
            return retry("its policies' agreement has run out");
        }
        Ok(self.judge_guarded(case, &pod, guard).await?.unwrap_or(allow))
    }

    /// A workload that is on its way out gets no Guard, so its pods cannot wait for one.
    async fn awaits_guard(&self, namespace: &str, pod: &Pod, owner: &Owner) -> Result<bool> {
        if owner.kind == "Node" || !self.guards.select(namespace, pod) {
            return Ok(false);
        }
        let parts = workload::read(&self.client, namespace, owner, &Default::default()).await?;
        Ok(!parts.is_deleting() && !parts.is_orphaned() && parts.owner.uid == owner.uid)
    }

    async fn judge_afresh(&self, case: &mut Case<'_>, pod: Pod) -> Result<Decision> {
        case.read_guard = true;
        Box::pin(self.judge_pod(case, Some(pod))).await
    }

    /// None if no Guard holds the owner's pods, which is never taken from the cache.
    async fn guard_of(&self, case: &mut Case<'_>, owner: &Owner) -> Result<Option<Arc<Guard>>> {
        let (namespace, name) = (&case.review.namespace, guard_name(owner));
        let holds = |guard: &Arc<Guard>| guard.ledger.gates.holds;
        let guard = match self.guards.get(namespace, &name).filter(|guard| holds(guard) && !case.read_guard) {
            Some(cached) => Some(cached),
            None => live::guard(&self.client, namespace, &name).await?.map(Arc::new).filter(holds),
        };
        case.judged_at = now();
        Ok(guard)
    }

    /// None if the pod may go.
    async fn judge_guarded(&self, case: &mut Case<'_>, pod: &Pod, guard: Arc<Guard>) -> Result<Option<Decision>> {
        let known = guard.ledger.request(&pod.uid, case.review.cause);
        let was_ready = known.is_some_and(|request| request.was_ready);
        // Recording it again would bring back a drain that an uncordon has just called off.
        if case.is_recorded && known.is_none() && case.review.cause == Cause::Eviction {
            return Ok(Some(Decision::NotYet { why: "its eviction has been called off".into(), must_repeat: None }));
        }
        case.is_first |= known.is_none();
        case.is_queued = guard.ledger.queue.iter().any(|queued| queued.pod == pod.name);
        let must_repeat = self.why_it_must_be_repeated(case.review, pod);
        let mut request = self.request(case, pod, must_repeat.is_some());
        let not_yet =
            |hold: plan::Hold| Some(Decision::NotYet { why: hold.to_string(), must_repeat: must_repeat.clone() });
        let (owner, eviction_lapse) = (guard.target.clone(), self.eviction_lapse);
        let view = View { now: case.judged_at, owner, eviction_lapse, ..View::default() };
        let has_go = guard.ledger.current(&pod.name).is_some_and(|it| it.go_until > Some(view.now));
        // Most requests are an evictor's repeats, which change nothing.
        if !has_go && let Admission::NotYet(hold, None) = plan::admit(&view, &guard.ledger, &request) {
            return Ok(not_yet(hold));
        }

        // The Guard came first, so no pod is older than the ledger. If that was a stale one, writing over it fails.
        let Some(parts) = workload::of_guard(&self.client, &guard).await? else { return Ok(None) };
        let mut view = View { eviction_lapse, ..parts.into_view(now()) };
        if has_go {
            workload::add_peers(&self.client, &self.nodes, &guard, &mut view).await?;
            view.set_time(now());
        }
        request.is_late = view.now.since(case.began) > LATE;
        request.pod = view.pod_by_uid(&pod.uid).map_or(pod, Arc::as_ref);
        // On a slow API server the leader renews a "go" faster than these reads could ever catch up with.
        let latest = self.guards.get(&guard.namespace, &guard.name);
        let renews = |latest: &Arc<Guard>| {
            latest.uid == guard.uid && latest.ledger != guard.ledger && latest.ledger.only_renews(&guard.ledger)
        };
        let guard = latest.filter(renews).unwrap_or(guard);

        let (ledger, decision) = match plan::admit(&view, &guard.ledger, &request) {
            Admission::Yes(ledger) => (Some(ledger), None),
            Admission::NotYet(hold, ledger) => (ledger, not_yet(hold)),
        };
        if let Some(ledger) = ledger {
            Writer::store_without_lease(&self.client, &guard.namespace, &guard.target, &ledger, Some(&guard)).await?;
            case.is_recorded = true;
        }
        if decision.is_none() && was_ready {
            last_pod::delete_if_deadlocked(&self.client, case.review, request.pod).await?;
        }
        Ok(decision)
    }

    fn request<'a>(&self, case: &Case<'a>, pod: &'a Pod, must_repeat: bool) -> LeaveRequest<'a> {
        let Review { cause, user, delete, .. } = case.review;
        // A delete that must be repeated is left to its maker until after it has lapsed.
        let waits = if must_repeat { self.eviction_lapse * 2 + SECOND * 60 } else { REQUEST_WAITS };
        LeaveRequest {
            pod,
            cause: *cause,
            by: user,
            lapses: *cause == Cause::Eviction || must_repeat,
            waiting_until: (*cause == Cause::Deletion).then_some(case.began + waits),
            options: delete.options,
            is_late: false,
        }
    }

    /// The host finishes a delete only if it is sure that the API server would have carried it out.
    fn why_it_must_be_repeated(&self, review: &Review, pod: &Pod) -> Option<String> {
        match review.cause {
            Cause::Deletion if review.delete.names_version => Some("it holds only for one version of the pod".into()),
            Cause::Deletion => self.installed.doubt_about_deletes(&review.namespace, &pod.labels),
            _ => None,
        }
    }
}
