//! A namespace's watches, which fill its state and wake the tasks that each change concerns.

use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::runtime::watcher::Config;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::{Scope, Tenant};
use crate::domain::model::{Claim, Pod, Set};
use crate::k8s::{self, Change, LeanPod, convert};
use crate::support::sync::{Task, lock, spawn};

impl Tenant {
    pub(super) fn watch(self: &Arc<Self>, scope: &Scope) -> Vec<Task<()>> {
        let mut watches = Vec::new();
        let Scope { selectors, workloads } = scope.clone();
        if workloads || !selectors.is_empty() {
            // With one selector and no workloads to follow, the API server can do the filtering.
            let config = match selectors.as_slice() {
                [only] if !workloads => Config::default().labels(&only.query()),
                _ => Config::default(),
            };
            let wanted =
                move |pod: &Pod| workloads && pod.ordinal.is_some() || selectors.iter().any(|s| s.matches(&pod.labels));
            // A pod that is not wanted may have been until this change, so its name is passed on.
            let sift = move |pod: LeanPod| {
                let pod = Pod::from(pod);
                Some(if wanted(&pod) { Ok(Arc::new(pod)) } else { Err(pod.name) })
            };
            watches.push(self.follow("pods", config, sift, Self::on_pods));
        }
        if workloads {
            let set = |set: StatefulSet| Some(Arc::new(convert::set(set)));
            watches.push(self.follow("StatefulSets", Config::default(), set, Self::on_sets));
            watches.push(self.follow("claims", Config::default(), convert::claim, Self::on_claims));
        }
        watches
    }

    fn follow<K, T>(
        self: &Arc<Self>,
        kind: &str,
        config: Config,
        convert: impl Fn(K) -> Option<T> + Send + 'static,
        apply: fn(&Arc<Self>, Change<T>),
    ) -> Task<()>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
            + Clone
            + DeserializeOwned
            + Debug
            + Send
            + 'static,
        T: Send + 'static,
    {
        let api = Api::namespaced(self.context.writer.client.clone(), &self.namespace);
        let (what, tenant) = (format!("{kind} in {}", self.namespace), self.clone());
        spawn(k8s::watch(api, config, &what, &self.health, convert, move |change| apply(&tenant, change)))
    }

    fn on_pods(self: &Arc<Self>, change: Change<Result<Arc<Pod>, String>>) {
        let mut state = lock(&self.state);
        let (earlier, later) = match change {
            Change::All(pods) => {
                // Those that have gone are reviewed once more, which takes them off each agenda.
                let mut all: Vec<_> = state.pods.values().cloned().collect();
                state.replace_pods(pods.into_iter().flatten().collect());
                all.extend(state.pods.values().cloned());
                drop(state);
                lock(&self.cleaners)
                    .values()
                    .for_each(|(cleaner, _)| all.iter().for_each(|pod| cleaner.pod_changed(pod)));
                self.report_due.notify_one();
                return self.touch_all();
            }
            Change::Put(Ok(pod)) => (state.put_pod(pod.clone()), Some(pod)),
            Change::Gone(Ok(pod)) => {
                // Its last state says whether it was released.
                state.put_pod(pod.clone());
                (state.remove_pod(&pod.name), None)
            }
            Change::Put(Err(name)) | Change::Gone(Err(name)) => (state.remove_pod(&name), None),
        };
        drop(state);
        if earlier.as_ref().map(|pod| &pod.labels) != later.as_ref().map(|pod| &pod.labels) {
            self.report_due.notify_one();
        }
        for pod in earlier.iter().chain(&later) {
            pod.controller().inspect(|owner| self.touch(owner));
            lock(&self.cleaners).values().for_each(|(cleaner, _)| cleaner.pod_changed(pod));
        }
    }

    fn on_sets(self: &Arc<Self>, change: Change<Arc<Set>>) {
        let changed = match change {
            Change::All(sets) => {
                lock(&self.state).sets = sets.into_iter().map(|set| (set.name.clone(), set)).collect();
                return self.touch_all();
            }
            Change::Put(set) => {
                lock(&self.state).sets.insert(set.name.clone(), set.clone());
                set
            }
            Change::Gone(set) => {
                lock(&self.state).sets.remove(&set.name);
                set
            }
        };
        self.touch(&changed.owner());
    }

    fn on_claims(self: &Arc<Self>, change: Change<Claim>) {
        let mut state = lock(&self.state);
        let owners = match change {
            Change::All(claims) => {
                state.replace_claims(claims);
                state.owners()
            }
            Change::Put(claim) => {
                let owners = state.claimants(&claim.name);
                state.put_claim(claim);
                owners
            }
            Change::Gone(claim) => {
                state.remove_claim(&claim.name);
                state.claimants(&claim.name)
            }
        };
        drop(state);
        owners.iter().for_each(|owner| self.touch(owner));
    }
}
