//! Drives a [`Hearing`] against the real cluster. It never calls a plugin: the request is recorded in the Guard, and the
//! leader does the work. A "yes" rests on live reads of the pods and on a write to the Guard, so any replica can give it.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use kube::Client;

use super::{Review, last_pod};
use crate::config::names::guard_name;
use crate::domain::admission::{self, Command, Decision, Event, Hearing, Holder, Subject, WorkloadIs};
use crate::domain::model::{Cause, Ledger, Millis, Owner, Pod, Time};
use crate::domain::worker::Source;
use crate::k8s::workload::{self, Lookup, deployment};
use crate::k8s::{Guard, Guards, Installed, NodeLabels, Writer, is_stale, live};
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

/// What a hearing has read so far.
struct Driver<'a> {
    judge: &'a Judge,
    review: &'a Review,
    pod: Pod,
    owner: Owner,
    guard: Option<Arc<Guard>>,
}

impl Judge {
    /// What can be told with no request to the API server.
    pub fn decide_at_once(&self, review: &Review) -> Option<Decision> {
        let (guards, namespace) = (&self.guards, &review.namespace);
        if !guards.may_hold(namespace, &review.pod, review.deleted.as_ref()) || review.is_probe() {
            return Some(Decision::Unguarded);
        }
        if review.dry_run {
            return Some(Decision::Allow { uid: String::new(), was_ready: false });
        }
        let (uid, guard) =
            (review.pod_uid.as_ref().filter(|_| self.looks_own(review))?, guards.covering(namespace, &review.pod)?);
        admission::is_hosts_delete(&guard.ledger, uid, now()).then_some(Decision::Unguarded)
    }

    /// What can still be told when the API server has not answered.
    pub fn decide_from_cache(&self, review: &Review) -> Option<Decision> {
        // An outage touches only those who opted in. The gate still refuses a guarded pod's eviction.
        let Some(guard) = self.guards.covering(&review.namespace, &review.pod) else {
            let is_selected = review.deleted.as_ref().is_some_and(|pod| self.guards.select(&review.namespace, pod));
            return (!is_selected).then_some(Decision::Unguarded);
        };
        let uid = admission::has_pass(&guard.ledger, &review.pod, review.cause, now())?;
        let is_that_pod = review.pod_uid.as_ref().is_none_or(|named| named == uid);
        (is_that_pod && self.guards.health.is_synced()).then(|| Decision::Allow { uid: uid.into(), was_ready: false })
    }

    /// The host always names the pod's UID, and kubectl never does.
    fn looks_own(&self, review: &Review) -> bool {
        review.cause == Cause::Deletion && review.names("uid") && self.own_user.get() == Some(&review.user)
    }

    pub async fn decide(&self, review: &Review, began: Time) -> Result<Decision> {
        let mut hearing = Hearing::new(review.cause, &review.user, began, self.eviction_lapse);
        (hearing.named, hearing.looks_own) = (review.pod_uid.clone(), self.looks_own(review));
        hearing.options = review.delete_options().filter(|_| review.cause == Cause::Deletion).unwrap_or_default();
        hearing.source =
            if self.guards.health.is_synced() && !hearing.looks_own { Source::Cache } else { Source::Live };
        let mut driver = Driver { judge: self, review, pod: Pod::default(), owner: Owner::default(), guard: None };
        // A delete brings the pod with it, as it was at that moment.
        let (mut changes, mut event) = (self.guards.changes(), driver.read_pod(review.deleted.clone()).await?);
        loop {
            event = match hearing.step(event, now()) {
                Command::ReadPod => driver.read_pod(None).await?,
                Command::FindGuard(source) => driver.find_guard(source).await?,
                Command::ReadWorkload { with_peers } => Event::Workload(driver.read_workload(with_peers).await?),
                Command::Store(ledger) => driver.store(&ledger).await?,
                Command::Wait(until) => {
                    let concerns = |it: &Guard| it.namespace == review.namespace && workload::covers(it, &review.pod);
                    tokio::select! {
                        () = async { while changes.recv().await.is_ok_and(|it| !concerns(&it)) {} } => Event::Changed,
                        () = sleep_until(Some(until)) => Event::TimedOut,
                    }
                }
                Command::Answer(decision) => {
                    if let Decision::Allow { was_ready: true, .. } = decision {
                        last_pod::delete_if_deadlocked(&self.client, review, &driver.pod).await?;
                    }
                    return Ok(decision);
                }
            };
        }
    }
}

impl Driver<'_> {
    async fn read_pod(&mut self, sent: Option<Pod>) -> Result<Event> {
        let (Judge { client, guards, installed, .. }, review @ Review { namespace, .. }) = (self.judge, self.review);
        let pod = if sent.is_some() { sent } else { live::pod(client, namespace, &review.pod).await? };
        let Some(pod) = pod else { return Ok(Event::Pod(None)) };
        let doubt = match review.cause {
            Cause::Deletion if review.names("resourceVersion") => {
                Some("it holds only for one version of the pod".into())
            }
            Cause::Deletion => installed.doubt_about_deletes(namespace, &pod.labels),
            _ => None,
        };
        let (may_be_held, is_selected) =
            (guards.may_hold(namespace, &pod.name, Some(&pod)), guards.select(namespace, &pod));
        self.pod = pod.clone();
        Ok(Event::Pod(Some(Subject { pod, may_be_held, is_selected, doubt }.into())))
    }

    async fn find_guard(&mut self, source: Source) -> Result<Event> {
        let controller = self.pod.holder().context("the pod has no owner")?;
        self.owner = workload::owner_of(&self.judge.client, &self.review.namespace, controller).await?;
        self.guard = self.guard_of(&self.owner, source).await?;
        // A ReplicaSet keeps its own Guard until that has been merged into its Deployment's.
        if self.guard.is_none()
            && self.owner != *controller
            && let Some(own) = self.guard_of(controller, source).await?
        {
            (self.guard, self.owner) = (Some(own), controller.clone());
        }
        let guard = self.guard.as_ref().map(|guard| (guard.target.uid.clone(), guard.ledger.clone()));
        Ok(Event::Guard(Holder { owner: self.owner.clone(), guard }.into()))
    }

    async fn guard_of(&self, owner: &Owner, source: Source) -> Result<Option<Arc<Guard>>> {
        let (namespace, name) = (&self.review.namespace, guard_name(owner));
        let holds = |guard: &Arc<Guard>| guard.ledger.gates.holds;
        Ok(match self.judge.guards.get(namespace, &name).filter(|guard| holds(guard) && source == Source::Cache) {
            Some(cached) => Some(cached),
            None => live::guard(&self.judge.client, namespace, &name).await?.map(Arc::new).filter(holds),
        })
    }

    /// The Guard came first, so no pod is older than the ledger. If that was a stale one, writing over it fails.
    async fn read_workload(&mut self, with_peers: bool) -> Result<WorkloadIs> {
        let (Judge { client, guards, nodes, .. }, namespace) = (self.judge, &self.review.namespace);
        let names = match self.owner.is_unreplaced() {
            // No other pod has any bearing on it.
            true => vec![self.pod.name.clone()],
            false => self.guard.iter().flat_map(|guard| guard.ledger.gates.pods.clone()).collect(),
        };
        let parts = workload::read(client, namespace, &self.owner, &Lookup { names, ..Lookup::default() }).await?;
        if !parts.is_still(&self.owner) {
            let orphans = deployment::leaves_behind(client, namespace, &self.owner, &self.pod).await?;
            return Ok(if orphans { WorkloadIs::Orphaning } else { WorkloadIs::Going });
        }
        let mut view = parts.into_view(now());
        if let Some(guard) = self.guard.as_ref().filter(|_| with_peers) {
            workload::add_peers(client, nodes, guard, &mut view).await?;
            view.set_time(now());
        }
        self.pod = view.pod_by_uid(&self.pod.uid).map_or(&self.pod, Arc::as_ref).clone();
        // On a slow API server the leader renews a "go" faster than these reads could ever catch up with.
        let renews = |latest: &Arc<Guard>, guard: &Guard| {
            latest.is_newer_than(guard) && latest.ledger.only_renews(&guard.ledger)
        };
        let renewed =
            self.guard.as_ref().and_then(|guard| guards.get(namespace, &guard.name).filter(|it| renews(it, guard)));
        let ledger = renewed.map(|renewed| self.guard.insert(renewed).ledger.clone().into());
        Ok(WorkloadIs::Staying(view.into(), ledger))
    }

    async fn store(&self, ledger: &Ledger) -> Result<Event> {
        let guard = self.guard.as_deref().context("it has no Guard")?;
        match Writer::store_without_lease(&self.judge.client, &guard.namespace, &guard.target, ledger, Some(guard))
            .await
        {
            Err(error) if is_stale(&error) => Ok(Event::Conflict),
            stored => stored.map(|_| Event::Stored),
        }
    }
}
