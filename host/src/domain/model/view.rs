//! What the planner knows of one workload at one moment.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{
    Cause, Causes, ClaimFate, Deployment, DeploymentMode, Labels, Ledger, Millis, Neighbours, Owner, POD_INDEX_LABEL,
    POD_NAME_LABEL, Pod, Selector, Time, Window, split_ordinal,
};

#[derive(Clone, Debug, Default)]
pub struct View {
    pub now: Time,
    pub owner: Owner,
    /// None for an owner that is not a StatefulSet.
    pub set: Option<Arc<Set>>,
    /// None for an owner that is neither a Deployment nor a ReplicaSet.
    pub deployment: Option<Arc<Deployment>>,
    /// By ordinal, then by name.
    pub pods: Vec<Arc<Pod>>,
    /// The claims of the set's `volumeClaimTemplates`.
    pub claims: Vec<Claim>,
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
        let in_its_place = split_ordinal(name).and_then(|(_, ordinal)| self.pod_at(ordinal));
        in_its_place.into_iter().chain(&self.pods).find(|pod| pod.name == name)
    }

    /// The pods are in order, so a set with a claim for each pod is not searched through once for each.
    pub fn pod_at(&self, ordinal: u32) -> Option<&Arc<Pod>> {
        let first = self.pods.partition_point(|pod| pod.ordinal < Some(ordinal));
        self.pods.get(first).filter(|pod| pod.ordinal == Some(ordinal))
    }

    pub fn pod_by_uid(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.iter().find(|pod| pod.uid == uid)
    }

    pub fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    pub fn claims_of(&self, ordinal: Option<u32>) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(move |claim| Some(claim.ordinal) == ordinal)
    }

    pub fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.owner.name)
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
        self.peers.iter_mut().for_each(|peer| peer.view.now = now);
    }

    pub fn sort_pods(&mut self) {
        sort_pods(&mut self.pods);
    }
}

pub(crate) fn sort_pods(pods: &mut [Arc<Pod>]) {
    pods.sort_by(|a, b| (a.ordinal, &a.name).cmp(&(b.ordinal, &b.name)));
}

/// Whether a policy's selector matches any pod that the workload has or would have.
pub fn selects_workload(selector: &Selector, set: Option<&Set>, pods: &[Arc<Pod>]) -> bool {
    /// A selector that names one pod is tried on this many of a set's ordinals.
    const MAX_ORDINALS: usize = 1000;
    let mut keys = selector.match_labels.keys().chain(selector.match_expressions.iter().map(|it| &it.key));
    let tried = if keys.any(|key| key == POD_NAME_LABEL || key == POD_INDEX_LABEL) { MAX_ORDINALS } else { 1 };
    let would_have =
        |set: &Set| (set.first_ordinal..=set.range().end).take(tried).any(|n| selector.matches(&set.labels_of(n)));
    pods.iter().any(|pod| selector.matches(&pod.labels)) || set.is_some_and(would_have)
}

/// A StatefulSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Set {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub deleting: bool,
    pub replicas: u32,
    pub first_ordinal: u32,
    pub service_name: Option<String>,
    pub selector: Selector,
    pub template_labels: Labels,
    /// `podManagementPolicy: OrderedReady`.
    pub ordered: bool,
    pub min_ready: Millis,
    pub strategy: Strategy,
    pub current_revision: Option<String>,
    /// None until the set's controller has seen its latest spec.
    pub update_revision: Option<String>,
    pub claim_templates: Vec<String>,
    /// `whenScaled: Delete`.
    pub deletes_claims: bool,
    /// `whenDeleted: Delete`.
    pub takes_claims_along: bool,
    /// It is being deleted, and may leave its dependants behind.
    pub orphans: bool,
    /// None if this generation is the first that a watch has shown, or the first after a gap.
    pub watched: Option<Watched>,
}

/// What a watch that missed no generation has shown of a set that now deletes claims on scale-down.
#[derive(Clone, Debug, PartialEq)]
pub struct Watched {
    /// Every generation from this one on has had `whenScaled: Delete`.
    pub since: i64,
    /// Each was in range just before one of those generations.
    pub ordinals: Range<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    #[default]
    OnDelete,
    Rolling {
        partition: u32,
    },
    /// `RollingUpdate` with no `rollingUpdate` block: a pod that is removed out of turn comes back
    /// on the old revision.
    TopDown,
}

impl Set {
    pub fn owner(&self) -> Owner {
        Owner::of_apps("StatefulSet", &self.name, &self.uid)
    }

    pub fn range(&self) -> Range<u32> {
        self.first_ordinal..self.first_ordinal.saturating_add(self.replicas)
    }

    pub fn claim_fate(&self, cause: Cause) -> ClaimFate {
        match cause {
            _ if self.claim_templates.is_empty() => ClaimFate::None,
            Cause::ScaleDown if self.deletes_claims => ClaimFate::Deleted,
            _ => ClaimFate::Kept,
        }
    }

    /// Carries on what the watch has shown, from the last state in which it showed the set.
    pub fn follow(&mut self, earlier: &Self) {
        let (range, known) = (earlier.range(), earlier.watched.as_ref());
        self.watched = match self.generation.saturating_sub(earlier.generation) {
            _ if self.uid != earlier.uid => None,
            0 => known.cloned(),
            1 if earlier.deletes_claims => {
                let adjoins = |it: &&Range<u32>| it.start <= range.end && range.start <= it.end;
                let before = known.map(|it| &it.ordinals).filter(adjoins).unwrap_or(&range);
                let ordinals = before.start.min(range.start)..before.end.max(range.end);
                Some(Watched { since: earlier.deletes_since(), ordinals })
            }
            1 => Some(Watched { since: self.generation, ordinals: range }),
            _ => None,
        };
    }

    fn deletes_since(&self) -> i64 {
        self.watched.as_ref().map_or(self.generation, |watched| watched.since)
    }

    /// Whether no `whenScaled: Retain` can have gone unseen since the ordinal was in range, or since generation `seen`.
    pub fn has_kept_deleting(&self, ordinal: u32, seen: Option<i64>) -> bool {
        self.deletes_claims
            && (seen.is_some_and(|seen| self.deletes_since() <= seen.saturating_add(1))
                || self.watched.as_ref().is_some_and(|watched| watched.ordinals.contains(&ordinal)))
    }

    /// Whether the set's controller would replace this pod for a newer template.
    pub fn is_outdated(&self, pod: &Pod) -> bool {
        let partition = match self.strategy {
            Strategy::OnDelete => return false,
            Strategy::Rolling { partition } => partition,
            Strategy::TopDown => 0,
        };
        pod.ordinal.is_some_and(|n| self.range().contains(&n) && n - self.first_ordinal >= partition)
            && self.update_revision.as_deref().is_some_and(|latest| pod.revision() != Some(latest))
    }

    /// The labels that its controller gives to a pod.
    pub fn labels_of(&self, ordinal: u32) -> Labels {
        let mut labels = self.template_labels.clone();
        labels.insert(POD_NAME_LABEL.into(), format!("{}-{ordinal}", self.name));
        labels.insert(POD_INDEX_LABEL.into(), ordinal.to_string());
        labels
    }
}

/// A PersistentVolumeClaim whose name ends in an ordinal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub name: String,
    pub version: String,
    pub ordinal: u32,
    pub created_at: Time,
    /// Filled from a snapshot or another claim, or bound to a volume chosen by hand.
    pub seeded: bool,
    pub terminating: bool,
    /// The UID of the pod with which it would be collected.
    pub pod_owner: Option<String>,
    /// That pod cannot be deleted in the foreground until this claim has gone.
    pub blocks_owner: bool,
    pub released: Option<String>,
    pub kept: Option<String>,
    pub anchor: Anchor,
}

/// Whether the namespace is an owner of a claim, which keeps the garbage collector from it with no gate and no host.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Anchor {
    #[default]
    None,
    Lasting,
    /// The claim is still to go when its set is deleted.
    UntilSetGoes,
    /// Someone else has made it one, which is not the host's to undo.
    Foreign,
}

impl Anchor {
    pub fn is_hosts(self) -> bool {
        matches!(self, Self::Lasting | Self::UntilSetGoes)
    }
}

/// A policy, as it bears on one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: String,
    pub digest: String,
    pub state: RuleState,
    pub abilities: Interfaces,
    /// The causes that it is asked about.
    pub causes: Causes,
    pub max_unavailable: u32,
    /// If set, the budget is this percentage of the desired replicas.
    pub max_percent: Option<u32>,
    pub sharing: Option<Sharing>,
    pub windows: Vec<Window>,
    pub while_leaving: Labels,
    pub deadline: Option<Deadline>,
    pub holds_evictions: bool,
    /// The pods that it is asked about. None for all, as in a StatefulSet or where it selects the template.
    pub selector: Option<Selector>,
    pub deployments: DeploymentMode,
    /// `onDelete: roll`.
    pub rolls_on_delete: bool,
}

impl Default for Rule {
    /// A removal policy with every key left out.
    fn default() -> Self {
        Self {
            name: String::new(),
            digest: String::new(),
            state: RuleState::Active,
            abilities: Interfaces { removal: true, ..Interfaces::default() },
            causes: Causes::default(),
            max_unavailable: 1,
            max_percent: None,
            sharing: None,
            windows: Vec::new(),
            while_leaving: Labels::new(),
            deadline: None,
            holds_evictions: true,
            selector: None,
            deployments: DeploymentMode::Hold,
            rolls_on_delete: false,
        }
    }
}

impl Rule {
    /// How many of so many pods may be down.
    pub fn budget_of(&self, desired: usize) -> u32 {
        let share = |percent| u32::try_from(desired as u64 * u64::from(percent) / 100).unwrap_or(u32::MAX).max(1);
        self.max_percent.map_or(self.max_unavailable, share)
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(&pod.labels))
    }

    pub fn why_unusable(&self) -> Option<&str> {
        match &self.state {
            RuleState::Unusable(why) => Some(why),
            _ => None,
        }
    }
}

/// One budget for all the workloads that the policy selects.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default, expecting = "a mapping, such as {} or {byLabel: zone}")]
pub struct Sharing {
    /// Only pods with one value of this label are down at a time. It is the pod's label, or else its node's.
    pub by_label: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RuleState {
    Active,
    Paused,
    /// Deleted, only observing, or no longer matching. It ends what it began.
    Retired,
    /// It cannot be asked, for this reason, so it holds every pod.
    Unusable(String),
}

/// The interfaces that a plugin exports, or those of them that a policy answers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interfaces {
    pub settings: bool,
    pub removal: bool,
    pub preview: bool,
    pub order: bool,
    pub cleanup: bool,
    pub repair: bool,
}

impl Interfaces {
    /// Whether the workload's pods must be held for the plugin to have its say.
    pub fn holds(self) -> bool {
        self.removal || self.order
    }

    pub fn decides_anything(self) -> bool {
        self.holds() || self.cleanup || self.repair
    }

    pub fn without(self, other: Self) -> Self {
        Self {
            settings: self.settings && !other.settings,
            removal: self.removal && !other.removal,
            preview: self.preview && !other.preview,
            order: self.order && !other.order,
            cleanup: self.cleanup && !other.cleanup,
            repair: self.repair && !other.repair,
        }
    }

    pub fn names(self) -> Vec<&'static str> {
        let Self { settings, removal, preview, order, cleanup, repair } = self;
        let names = ["removal", "preview", "order", "cleanup", "repair", "settings"];
        (names.into_iter().zip([removal, preview, order, cleanup, repair, settings]))
            .filter_map(|(name, exported)| exported.then_some(name))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    pub after: Millis,
    pub releases: bool,
    pub causes: Causes,
}
