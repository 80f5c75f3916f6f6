//! Runs a workload's observing policies in a task of their own, so that a slow one delays no enforcing one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::announce::announce;
use super::records;
use crate::controller::observer::{Observed, Observer};
use crate::controller::tenant::TenantState;
use crate::domain::model::{Kind, MAX_ARCHIVED, Time, View};
use crate::domain::plan::{Departed, Notice};
use crate::domain::text;
use crate::k8s::Observation;
use crate::k8s::workload::{self, Parts, deployment};
use crate::plugin::sandbox::Policy;
use crate::support::supervise::until_done;
use crate::support::sync::{Task, lock, sleep_until, spawn};

/// Empty while no policy observes the workload.
#[derive(Default)]
pub struct Observing(Option<(watch::Sender<View>, Backlog, Task<()>)>);

/// The pods that have gone and have not been looked at yet.
type Backlog = Arc<Mutex<Vec<Departed>>>;

impl Observing {
    /// Hands over the latest view, and returns whether any policy observes it.
    pub fn show(&mut self, tenant: &Arc<TenantState>, view: View, departed: Vec<Departed>) -> bool {
        match &self.0 {
            _ if observers(tenant, &view).is_empty() => self.0 = None,
            Some((views, backlog, _)) => {
                lock(backlog).extend(departed.into_iter().take(MAX_ARCHIVED));
                views.send_replace(view);
            }
            None => {
                let ((sender, views), tenant) = (watch::channel(view), tenant.clone());
                let backlog = Arc::new(Mutex::new(departed));
                let shared = backlog.clone();
                let task = until_done("observer", move || observe(tenant.clone(), views.clone(), shared.clone()));
                self.0 = Some((sender, backlog, spawn(task)));
            }
        }
        self.0.is_some()
    }
}

fn observers(tenant: &TenantState, view: &View) -> Vec<Arc<Policy>> {
    tenant.policies.entries().observers(&tenant.namespace, &view.into())
}

async fn observe(tenant: Arc<TenantState>, mut views: watch::Receiver<View>, backlog: Backlog) {
    let mut observers: HashMap<String, (Observer, Vec<Notice>)> = HashMap::new();
    loop {
        let mut view = View { now: crate::support::sync::now(), ..views.borrow_and_update().clone() };
        let departed = std::mem::take(&mut *lock(&backlog));
        if !departed.is_empty() {
            read_owner_again(&tenant, &mut view).await;
        }
        let policies = self::observers(&tenant, &view);
        observers.retain(|name, _| policies.iter().any(|policy| policy.name == *name));
        let mut again = None;
        for policy in &policies {
            let (observer, recorded) = observers.entry(policy.name.clone()).or_default();
            let Observed { notices, departures, again_at } =
                observer.observe(&tenant.context, &view, &departed, policy).await;
            again = again.into_iter().chain(again_at).min();
            for past in departures {
                records::log(&tenant, &view.owner, &past);
                tenant.archivist.add(&view.owner, [past]);
            }
            view.rules = vec![policy.spec.rule_for(&policy.name, &policy.digest, policy.abilities, &Kind::Other)];
            recorded.retain(|notice| notice.pod.as_ref().is_some_and(|(_, uid)| view.pod_by_uid(uid).is_some()));
            for notice in notices {
                // A repair check finds the same fault again and again.
                if notice.kind != "WouldReplace"
                    || !recorded.iter().any(|it| it.pod == notice.pod && it.kind == notice.kind)
                {
                    record(&tenant, &policy.name, &notice, view.now);
                    recorded.push(notice.clone());
                }
                announce(&tenant, &view.owner, &view, notice);
            }
        }
        tokio::select! {
            changed = views.changed() => if changed.is_err() { return },
            () = sleep_until(again) => {}
        }
    }
}

/// Each kind has its own watch, so a pod may be seen to go before the change that took it. If the read fails, the
/// cached owner will do.
async fn read_owner_again(tenant: &TenantState, view: &mut View) {
    let (client, namespace, known) = (&tenant.context.writer.client, &tenant.namespace, Parts::from(&*view));
    let Some(set_selector) = view.kind.selector().filter(|_| !view.owner.is_replica_set()).cloned() else { return };
    let kind = match known.kind.set() {
        Some(_) => workload::read_owner(client, namespace, &known).await.ok().flatten(),
        None => deployment::read_whole(client, namespace, &known.owner, &set_selector).await.ok().flatten(),
    };
    view.kind = kind.unwrap_or(known.kind);
}

/// Keeps it for the policy's status and for the metric, since events expire.
fn record(tenant: &TenantState, policy: &str, notice: &Notice, at: Time) {
    tenant.context.metrics.observed(&tenant.namespace, policy, notice.kind);
    let pod = notice.pod.as_ref().map(|(name, _)| name.clone()).unwrap_or_default();
    let (outcome, message) = (notice.kind.into(), text::line(&notice.message, 400));
    lock(&tenant.notes).observe(policy, Observation { at, pod, outcome, message });
    tenant.report_due.notify_one();
}
