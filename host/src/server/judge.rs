//! Decides evictions and deletes. It never calls a plugin: it records the request in the Guard, and the leader does the
//! work. A "yes" rests on live reads of the pods and on a write to the Guard, so any replica can give it.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use kube::Client;

use super::{Review, last_pod};
use crate::config::names::guard_name;
use crate::domain::admission::{self, Admission, Case, Look};
use crate::domain::model::{Asker, Cause, Millis, Owner, Pod, Time, View};
use crate::k8s::{Guard, Guards, Installed, NodeLabels, Writer, is_stale, live, workload};
use crate::support::sync::{now, sleep_until};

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

impl Decision {
    fn retry(why: &str) -> Self {
        Self::NotYet { why: why.into(), must_repeat: Some("nothing is recorded".into()) }
    }
}

/// A case, and how its Guard is being read.
struct Hearing<'a> {
    review: &'a Review,
    case: Case,
    /// When the Guard was last read.
    judged_at: Time,
    /// The cached Guard is not to be trusted.
    read_guard: bool,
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
        let uid = admission::has_pass(&guard.ledger, &review.pod, review.cause, now())?;
        let is_that_pod = review.pod_uid.as_ref().is_none_or(|named| named == uid);
        (is_that_pod && self.guards.health.is_synced()).then(|| Decision::Allow(Some(uid.into())))
    }

    /// Whoever shares the host's credentials looks like it, so the Guard must also show that it is deleting this pod.
    fn is_own_delete(&self, review: &Review, guard: &Guard) -> bool {
        let uid = review.pod_uid.as_ref().filter(|_| self.looks_own(review));
        uid.is_some_and(|uid| admission::is_hosts_delete(&guard.ledger, uid, now()))
    }

    /// The host always names the pod's UID, and kubectl never does.
    fn looks_own(&self, review: &Review) -> bool {
        review.cause == Cause::Deletion && review.delete.names_uid && self.own_user.get() == Some(&review.user)
    }

    pub async fn decide(&self, review: &Review, began: Time) -> Result<Decision> {
        let read_guard = !self.guards.health.is_synced() || self.looks_own(review);
        let mut hearing =
            Hearing { review, case: Case::new(Asker::Evictor, &review.user, began), judged_at: began, read_guard };
        if review.cause == Cause::Deletion {
            (hearing.case.asker, hearing.case.options) = (Asker::Person, review.delete.options);
        }
        let (mut changes, mut sent) = (self.guards.changes(), review.delete.pod.clone());
        loop {
            // A delete brings the pod with it, as it was at that moment.
            let pod = match sent.take() {
                Some(pod) => Some(pod),
                None => live::pod(&self.client, &review.namespace, &review.pod).await?,
            };
            match self.judge_pod(&mut hearing, pod).await {
                Err(error) if is_stale(&error) => hearing.read_guard = true,
                Ok(not_yet @ Decision::NotYet { .. }) if let Some(until) = hearing.case.waits_until(now()) => {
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

    async fn judge_pod(&self, hearing: &mut Hearing<'_>, pod: Option<Pod>) -> Result<Decision> {
        let named = hearing.review.pod_uid.clone();
        // A namesake could appear before the eviction lands, so it is pinned to no pod at all.
        let Some(pod) = pod else { return Ok(Decision::Allow(Some(named.unwrap_or("gone".into())))) };
        if !self.guards.may_hold(&hearing.review.namespace, &pod.name, Some(&pod)) {
            return Ok(Decision::Unguarded);
        }
        let needs_verdict = admission::needs_verdict(&pod, named.as_deref());
        let allow = Decision::Allow(Some(named.unwrap_or(pod.uid.clone())));
        let Some(controller) = pod.controller().filter(|_| needs_verdict) else { return Ok(allow) };
        let mut owner = workload::owner_of(&self.client, &hearing.review.namespace, controller).await?;
        let mut guard = self.guard_of(hearing, &owner).await?;
        if guard.is_none() && owner != *controller {
            // A ReplicaSet keeps its own Guard until that has been merged into its Deployment's.
            (guard, owner) = (self.guard_of(hearing, controller).await?, controller.clone());
        }
        let retry = |why| Ok(Decision::retry(why));
        let guard = match guard {
            Some(guard) if guard.ledger.guards(&pod) => guard,
            // That is not taken from the cache either.
            Some(_) if !hearing.read_guard => return self.judge_afresh(hearing, pod).await,
            _ if self.awaits_guard(&hearing.review.namespace, &pod, &owner).await? => {
                hearing.case.is_first = true;
                return retry("a policy selects it, and the host has yet to take it up");
            }
            _ => return Ok(allow),
        };
        if guard.target.uid != owner.uid {
            return retry("its Guard is being handed to its new owner");
        }
        if self.is_own_delete(hearing.review, &guard) {
            return Ok(Decision::Unguarded);
        }
        // Recording a late delete of the host's own would make it one that can never be called off.
        if self.looks_own(hearing.review)
            && guard.ledger.at_work().any(|it| it.uid == pod.uid && it.admitted_at.is_some())
        {
            return retry("its policies' agreement has run out");
        }
        Ok(self.judge_guarded(hearing, &pod, guard).await?.unwrap_or(allow))
    }

    /// A workload that is on its way out gets no Guard, so its pods cannot wait for one.
    async fn awaits_guard(&self, namespace: &str, pod: &Pod, owner: &Owner) -> Result<bool> {
        if owner.kind == "Node" || !self.guards.select(namespace, pod) {
            return Ok(false);
        }
        let parts = workload::read(&self.client, namespace, owner, &Default::default()).await?;
        let stays = !parts.is_deleting() && !parts.is_orphaned() && parts.owner.uid == owner.uid;
        Ok(stays || self.outlives(namespace, pod, owner).await?)
    }

    /// Such a pod is about to be held under its ReplicaSet.
    async fn outlives(&self, namespace: &str, pod: &Pod, owner: &Owner) -> Result<bool> {
        let Some(controller) = pod.controller() else { return Ok(false) };
        workload::deployment::leaves_behind(&self.client, namespace, owner, controller).await
    }

    async fn judge_afresh(&self, hearing: &mut Hearing<'_>, pod: Pod) -> Result<Decision> {
        hearing.read_guard = true;
        Box::pin(self.judge_pod(hearing, Some(pod))).await
    }

    /// None if no Guard holds the owner's pods, which is never taken from the cache.
    async fn guard_of(&self, hearing: &mut Hearing<'_>, owner: &Owner) -> Result<Option<Arc<Guard>>> {
        let (namespace, name) = (&hearing.review.namespace, guard_name(owner));
        let holds = |guard: &Arc<Guard>| guard.ledger.gates.holds;
        let guard = match self.guards.get(namespace, &name).filter(|guard| holds(guard) && !hearing.read_guard) {
            Some(cached) => Some(cached),
            None => live::guard(&self.client, namespace, &name).await?.map(Arc::new).filter(holds),
        };
        hearing.judged_at = now();
        Ok(guard)
    }

    /// None if the pod may go.
    async fn judge_guarded(&self, hearing: &mut Hearing<'_>, pod: &Pod, guard: Arc<Guard>) -> Result<Option<Decision>> {
        let (review, case) = (hearing.review, &mut hearing.case);
        let must_repeat = self.why_it_must_be_repeated(review, pod);
        if review.cause == Cause::Deletion {
            case.asker = if must_repeat.is_some() { Asker::Repeater } else { Asker::Person };
        }
        let not_yet = |why| Some(Decision::NotYet { why, must_repeat });
        let (owner, eviction_lapse) = (guard.target.clone(), self.eviction_lapse);
        let view = View { now: hearing.judged_at, owner, eviction_lapse, ..View::default() };
        let has_go = match case.look(&view, &guard.ledger, pod) {
            Look::NotYet(why) => return Ok(not_yet(why)),
            Look::ReadPods { has_go } => has_go,
        };
        let was_ready = guard.ledger.request(&pod.uid, review.cause).is_some_and(|request| request.was_ready);

        // The Guard came first, so no pod is older than the ledger. If that was a stale one, writing over it fails.
        let Some(parts) = workload::of_guard(&self.client, &guard).await? else {
            let outlives = self.outlives(&guard.namespace, pod, &guard.target).await?;
            return Ok(outlives.then(|| Decision::retry("its Deployment is leaving it to its ReplicaSet")));
        };
        let mut view = View { eviction_lapse, ..parts.into_view(now()) };
        if has_go {
            workload::add_peers(&self.client, &self.nodes, &guard, &mut view).await?;
            view.set_time(now());
        }
        let pod = view.pod_by_uid(&pod.uid).map_or(pod, Arc::as_ref);
        // On a slow API server the leader renews a "go" faster than these reads could ever catch up with.
        let latest = self.guards.get(&guard.namespace, &guard.name);
        let renews = |latest: &Arc<Guard>| {
            latest.uid == guard.uid && latest.ledger != guard.ledger && latest.ledger.only_renews(&guard.ledger)
        };
        let guard = latest.filter(renews).unwrap_or(guard);

        let (ledger, decision) = match case.admit(&view, &guard.ledger, pod) {
            Admission::Yes(ledger) => (Some(ledger), None),
            Admission::NotYet(hold, ledger) => (ledger, not_yet(hold.to_string())),
        };
        if let Some(ledger) = ledger {
            Writer::store_without_lease(&self.client, &guard.namespace, &guard.target, &ledger, Some(&guard)).await?;
            case.note_stored();
        }
        if decision.is_none() && was_ready {
            last_pod::delete_if_deadlocked(&self.client, review, pod).await?;
        }
        Ok(decision)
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
