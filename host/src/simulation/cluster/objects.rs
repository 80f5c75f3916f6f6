//! The objects of the model cluster, and the changes that users, kubelets and the host can make to them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::{self, Action, ClaimChange};
use crate::domain::worker::{Failure, StoredLedger};

#[derive(Clone)]
pub struct Cluster {
    pub now: Time,
    pub set: Set,
    /// Only for a Deployment.
    pub rolling: Option<Rolling>,
    /// What each new pod is made from.
    pub template: Pod,
    pub pods: Vec<Arc<Pod>>,
    pub claims: Vec<Claim>,
    pub guard: Option<Ledger>,
    /// Counts writes to the Guard, as its `resourceVersion` would.
    pub guard_version: u64,
    /// Whether the namespace has lent pod creation.
    pub lends_revival: bool,
    pub counters: Counters,
}

/// What a Deployment has and a StatefulSet has not.
#[derive(Clone, Debug)]
pub struct Rolling {
    pub max_surge: u32,
    /// None under `Recreate`.
    pub max_unavailable: Option<u32>,
    pub paused: bool,
    /// False while a quota refuses new pods.
    pub may_create: bool,
    /// Pods are named as Kubernetes would name them, and not numbered as a scenario's are.
    pub makes_up_names: bool,
    pub replica_sets: Vec<Arc<ReplicaSet>>,
    /// The size for which its controller last scaled the ReplicaSets.
    pub(super) sized_for: u32,
    /// How many pods have been made.
    pub(super) made: u32,
}

impl Rolling {
    pub fn new(max_surge: u32, max_unavailable: Option<u32>) -> Self {
        let max_surge = max_unavailable.map_or(0, |_| max_surge);
        Self {
            max_surge,
            max_unavailable,
            paused: false,
            may_create: true,
            makes_up_names: false,
            replica_sets: Vec::new(),
            sized_for: 0,
            made: 0,
        }
    }
}

#[derive(Clone)]
pub struct Counters {
    /// The revision of the template, which the set shows only once its controller has seen it.
    pub(super) latest_revision: String,
    /// Pods get their UIDs and versions from it.
    pub(crate) serial: u64,
    /// Guards made so far, which stands for the UID of the latest.
    guards: u64,
}

impl Cluster {
    /// A set that has no pods yet.
    pub fn new(mut set: Set, template: Pod, now: Time) -> Self {
        let latest_revision = set.update_revision.get_or_insert_with(|| format!("{}-1", set.name)).clone();
        set.current_revision.get_or_insert_with(|| latest_revision.clone());
        let (pods, claims) = Default::default();
        Self {
            now,
            set,
            rolling: None,
            template,
            pods,
            claims,
            guard: None,
            guard_version: 0,
            lends_revival: true,
            counters: Counters { latest_revision, serial: 1, guards: 0 },
        }
    }

    pub(super) fn next_serial(&mut self) -> String {
        self.counters.serial += 1;
        self.counters.serial.to_string()
    }

    pub fn view(&self, rules: Vec<Rule>) -> View {
        View {
            now: self.now,
            owner: self.owner(),
            kind: self.kind(),
            pods: self.pods.iter().cloned().collect(),
            claims: self.claims.iter().cloned().collect(),
            rules,
            eviction_lapse: plan::EVICTION_LAPSES,
            neighbours: Neighbours { network: Some(self.network()), ..Neighbours::default() },
            ..View::default()
        }
    }

    /// One Service, which selects what the workload does.
    pub fn network(&self) -> Arc<Network> {
        let (name, selector) = (self.set.name.clone(), self.set.selector.match_labels.clone());
        let service = (!selector.is_empty()).then(|| Arc::new(Service { name, selector, is_headless: false }));
        Arc::new(Network { services: Vec::from_iter(service), ..Network::default() })
    }

    pub fn kind(&self) -> Kind {
        let as_set = || Kind::StatefulSet(self.set.clone().into());
        self.as_deployment().map_or_else(as_set, |deployment| Kind::Deployment(deployment.into()))
    }

    pub fn owner(&self) -> Owner {
        let kind = if self.rolling.is_some() { "Deployment" } else { "StatefulSet" };
        Owner::of_apps(kind, &self.set.name, &self.set.uid)
    }

    pub fn as_deployment(&self) -> Option<Deployment> {
        let (set, rolling, mut template) = (&self.set, self.rolling.as_ref()?, DefaultHasher::new());
        self.latest_revision().hash(&mut template);
        Some(Deployment {
            owner: self.owner(),
            generation: set.generation,
            replicas: set.replicas,
            selector: set.selector.clone(),
            template_labels: set.template_labels.clone(),
            template: template.finish(),
            min_ready: set.min_ready,
            max_unavailable: rolling.max_unavailable,
            paused: rolling.paused,
            replica_sets: rolling.replica_sets.clone(),
            ..Deployment::default()
        })
    }

    pub fn latest_revision(&self) -> &str {
        &self.counters.latest_revision
    }

    pub fn stored(&self) -> Option<StoredLedger> {
        self.guard.clone().map(|ledger| StoredLedger {
            uid: self.counters.guards.to_string(),
            ledger,
            inherited: false,
        })
    }

    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    /// Returns whether there is such a pod.
    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) -> bool {
        let version = self.next_serial();
        let pod = self.pods.iter_mut().find(|pod| pod.name == name).map(Arc::make_mut);
        pod.map(|pod| {
            edit(pod);
            pod.version = version;
        })
        .is_some()
    }

    pub fn edit_set(&mut self, edit: impl FnOnce(&mut Set)) {
        let earlier = self.set.clone();
        edit(&mut self.set);
        self.set.generation += 1;
        self.set.follow(&earlier);
        self.set.update_revision = None;
    }

    pub fn change_template(&mut self, revision: String) {
        self.counters.latest_revision = revision;
        self.edit_set(|_| {});
    }

    pub fn store(&mut self, ledger: Option<Ledger>) {
        self.counters.guards += u64::from(self.guard.is_none());
        self.guard = ledger;
        self.guard_version += 1;
    }

    /// The kubelet starts a pod's containers, or its readiness probe changes.
    pub fn run(&mut self, name: &str, ready: bool) {
        let now = self.now;
        self.edit_pod(name, |pod| {
            if pod.ready != ready || pod.ready_changed_at.is_none() {
                pod.ready_changed_at = Some(now);
            }
            (pod.phase, pod.ready) = (PodPhase::Running, ready);
            pod.started_at.get_or_insert(now);
            for container in pod.containers.iter_mut().filter(|container| !container.init) {
                container.ready = ready;
                if !matches!(container.state, ContainerState::Running(_)) {
                    container.state = ContainerState::Running(Some(now));
                }
            }
        });
    }

    /// A pod's containers exit with an error, and stay down.
    pub fn crash(&mut self, name: &str) {
        self.run(name, false);
        let end =
            Termination { exit_code: 1, reason: "Error".into(), finished_at: Some(self.now), ..Termination::default() };
        self.edit_pod(name, |pod| {
            for container in pod.containers.iter_mut().filter(|container| !container.init) {
                container.restarts += 1;
                container.state = ContainerState::Waiting("CrashLoopBackOff".into());
                container.last_termination = Some(Box::new(end.clone()));
            }
        });
    }

    /// Its termination ends, or its node dies.
    pub fn remove(&mut self, name: &str) {
        self.pods.retain(|pod| pod.name != name);
    }

    /// Whether the gate would refuse its controller's delete.
    pub fn holds(&self, pod: &Pod) -> bool {
        let holds = |ledger: &Ledger| if self.rolling.is_some() { ledger.holds_deployment } else { ledger.gates.holds };
        self.guard.as_ref().is_some_and(holds) && !pod.is_released()
    }

    pub fn terminate(&mut self, name: &str, uid: &str) -> Result<(), String> {
        self.pod(name).filter(|pod| pod.uid == uid).ok_or("the pod has gone")?;
        self.edit_pod(name, |pod| pod.terminating = true);
        Ok(())
    }

    pub fn act(&mut self, action: &Action) -> Result<(), Failure> {
        let conflict = |why: &str| Failure::Conflict(why.into());
        if let Some((name, uid)) = action.pod() {
            self.pod(name).filter(|pod| pod.uid == uid).ok_or(conflict("the pod has gone"))?;
        }
        match action {
            Action::Delete { pod, .. } => _ = self.edit_pod(pod, |pod| pod.terminating = true),
            Action::TryDelete { .. } => {}
            Action::Label { pod, labels, annotations, .. } => {
                _ = self.edit_pod(pod, |it| patch(it, labels, annotations))
            }
            Action::Withhold { pod, labels, annotations, hash, .. } => {
                self.edit_pod(pod, |pod| patch(pod, labels, annotations));
                hash.iter().for_each(|hash| self.change_controller(pod, self.owner(), HASH_LABEL, (DETACHED, hash)));
            }
            Action::Unrelease { pod, .. } => {
                _ = self.edit_pod(pod, |pod| pod.annotations.retain(|key, _| !OF_A_RELEASE.contains(&key.as_str())))
            }
            Action::Detach { pod, hash, .. } => self.change_controller(pod, self.owner(), HASH_LABEL, (DETACHED, hash)),
            Action::Reattach { pod, hash, to, .. } => {
                self.edit_pod(pod, |pod| {
                    let (labels, annotations) = pod.changes_to_withhold(&[]);
                    patch(pod, &labels, &annotations);
                });
                self.change_controller(pod, to.clone(), DETACHED, (HASH_LABEL, hash))
            }
            Action::Revive { .. } if !self.lends_revival => {
                return Err(Failure::Other("the namespace has not lent pod creation".into()));
            }
            Action::Revive { pod, .. } if self.pod(pod).is_some() => return Err(conflict("the pod exists")),
            Action::Revive { ordinal, .. } => self.create(*ordinal),
            Action::Claim { name, version, change } => {
                let next = self.next_serial();
                let claim = self.claims.iter_mut().find(|claim| claim.name == *name && claim.version == *version);
                let claim = claim.ok_or(conflict("the claim has changed"))?;
                match change.clone() {
                    ClaimChange::Attach { uid, .. } => claim.pod_owner = Some(uid),
                    ClaimChange::AllowCollection(uid) => claim.released = Some(uid),
                    ClaimChange::Detach => claim.pod_owner = None,
                    ClaimChange::Keep(mark) => claim.kept = mark,
                    ClaimChange::Anchor(anchor) => claim.anchor = anchor,
                    ClaimChange::HandBack(_) => (claim.pod_owner, claim.anchor) = (None, Anchor::None),
                }
                claim.version = next;
            }
        }
        Ok(())
    }

    fn change_controller(&mut self, name: &str, to: Owner, lost: &str, gained: (&str, &str)) {
        self.edit_pod(name, |pod| {
            pod.labels.remove(lost);
            pod.labels.insert(gained.0.into(), gained.1.into());
            pod.owners = vec![to];
        });
    }
}

fn patch(pod: &mut Pod, labels: &Changes, annotations: &Changes) {
    pod.labels = pod.stored_labels();
    merge(&mut pod.labels, labels);
    merge(&mut pod.annotations, annotations);
    pod.recall_own_values();
}

fn merge(into: &mut Labels, changes: &Changes) {
    into.retain(|key, _| !changes.contains_key(key));
    into.extend(changes.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
}
