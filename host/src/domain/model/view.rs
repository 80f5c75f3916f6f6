//! What the planner knows of one workload at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::*;

#[derive(Clone, Debug, Default)]
pub struct View {
    pub now: Time,
    pub owner: Owner,
    pub kind: Kind,
    pub pods: Pods,
    /// The claims of the set's `volumeClaimTemplates`.
    pub claims: Claims,
    /// The names of released pods that have just gone.
    pub released: Vec<String>,
    /// By name.
    pub rules: Vec<Rule>,
    /// How long an eviction request lasts without being repeated.
    pub eviction_lapse: Millis,
    pub neighbours: Neighbours,
    /// How long policies may hold an eviction.
    pub max_eviction_hold: Option<Millis>,
    /// The other workloads with which it shares a budget.
    pub peers: Vec<Peer>,
    /// By node, the labels by which budgets are shared.
    pub node_labels: Arc<BTreeMap<String, Labels>>,
}

#[derive(Clone, Debug, Default)]
pub struct Peer {
    /// It has no rules, claims or peers of its own.
    pub view: View,
    pub ledger: Ledger,
    /// The policies whose budgets the two share.
    pub policies: Vec<String>,
}

impl View {
    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name)
    }

    pub fn pod_at(&self, ordinal: u32) -> Option<&Arc<Pod>> {
        self.pods.at(ordinal)
    }

    pub fn pod_by_uid(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.by_uid(uid)
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    pub fn claims_of(&self, ordinal: Option<u32>) -> impl Iterator<Item = &Claim> {
        ordinal.into_iter().flat_map(|ordinal| self.claims.at(ordinal))
    }

    pub fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.owner.name)
    }

    pub fn staying_pods(&self) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_staying())
    }

    /// Those that are staying and are not simply serving, such as the released and the marked.
    pub fn unusual_pods(&self) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.pods.unusual().filter(|pod| pod.is_staying())
    }

    pub fn detached_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unusual_pods().filter(|pod| pod.is_detached())
    }

    pub fn released_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unusual_pods().filter(|pod| pod.is_released())
    }

    pub fn pods_out_of_range(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.kind.set().into_iter().flat_map(|set| self.pods.outside(set.range()))
    }

    /// Those that are to be replaced for a newer template, highest first.
    pub fn outdated_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let rolled = |set: &Set| if self.rolls_on_delete() { set.range() } else { set.rolled_range() };
        let is_outdated = |pod: &Pod| self.kind.set().map_or_else(|| self.is_outdated(pod), |set| set.is_behind(pod));
        self.pods.alike_to(self.kind.set().map(rolled), is_outdated)
    }

    /// The procedure's own pod, unless that is on its way out or gone.
    pub fn staying_pod(&self, procedure: &Procedure) -> Option<&Arc<Pod>> {
        self.pod_by_uid(&procedure.uid).filter(|pod| pod.is_staying())
    }

    /// The pod that has taken the place of the procedure's own.
    pub fn successor(&self, procedure: &Procedure) -> Option<&Arc<Pod>> {
        let namesake = || self.pod(&procedure.pod).filter(|pod| pod.uid != procedure.uid);
        let paired = || self.pod_by_uid(procedure.successor.as_ref()?);
        match self.kind {
            Kind::StatefulSet(_) => namesake(),
            Kind::Deployment(_) => paired(),
            Kind::Other => namesake().or_else(paired),
        }
    }

    /// How many pods the owner wants, as far as the host can tell.
    pub fn desired(&self) -> usize {
        match &self.kind {
            Kind::StatefulSet(set) => set.replicas as usize,
            Kind::Deployment(deployment) => deployment.replicas as usize,
            Kind::Other => self.pods.len() - self.pods.unusual().filter(|pod| pod.is_finished()).count(),
        }
    }

    /// How many pods it wants and does not have.
    pub fn missing(&self) -> usize {
        self.desired().saturating_sub(match self.kind {
            Kind::StatefulSet(_) => self.pods.len() - self.pods_out_of_range().count(),
            Kind::Deployment(_) => self.pods.len() - self.pods.unusual().filter(|pod| !pod.is_staying()).count(),
            Kind::Other => usize::MAX,
        })
    }

    /// Whether the pod is to be replaced for a newer template.
    pub fn is_outdated(&self, pod: &Pod) -> bool {
        match &self.kind {
            Kind::StatefulSet(set) if self.rolls_on_delete() => {
                set.is_behind(pod) && !self.kind.is_out_of_range(pod.ordinal)
            }
            Kind::StatefulSet(set) => set.is_outdated(pod),
            Kind::Deployment(deployment) => deployment.is_outdated(pod),
            Kind::Other => false,
        }
    }

    fn rolls_on_delete(&self) -> bool {
        self.kind.updates_on_delete() && self.rules_in_force().any(|rule| rule.rolls_on_delete)
    }

    /// The policies that still choose to have a say.
    pub fn rules_in_force(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| !rule.is_retired())
    }

    pub fn paused_by(&self) -> Option<&Rule> {
        self.paused_among(|_| true)
    }

    pub fn pod_paused_by(&self, pod: &Pod) -> Option<&Rule> {
        self.paused_among(|rule| rule.selects(pod))
    }

    pub fn procedure_paused_by(&self, procedure: &Procedure) -> Option<&Rule> {
        let has_vote = |rule: &Rule| procedure.votes.iter().any(|vote| vote.policy == rule.name);
        self.paused_among(|rule| has_vote(rule) || self.pod_by_uid(&procedure.uid).is_some_and(|pod| rule.selects(pod)))
    }

    /// A pause holds a whole workload. Pods that nothing replaces only share a Guard, so there it holds those that it bears on.
    fn paused_among(&self, bears: impl Fn(&Rule) -> bool) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.state == RuleState::Paused && (!self.owner.is_unreplaced() || bears(rule)))
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
        self.peers.iter_mut().for_each(|peer| peer.view.now = now);
    }
}

pub(crate) fn sort_pods(pods: &mut [Arc<Pod>]) {
    pods.sort_by(|a, b| (a.ordinal, &a.name).cmp(&(b.ordinal, &b.name)));
}
