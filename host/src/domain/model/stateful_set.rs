//! A StatefulSet and its claims.

use std::ops::Range;

use super::{Cause, ClaimFate, Labels, Millis, Owner, POD_INDEX_LABEL, POD_NAME_LABEL, Pod, Selector, Time};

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
    /// The name of a strategy that is newer than the host, which then rolls no pod.
    pub unknown_strategy: Option<String>,
    /// How many pods its own controller would roll at once, if it says.
    pub own_budget: Option<u32>,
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
    /// Its controller makes no pod while any has an earlier template.
    Recreate,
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

    /// The ordinals whose pods the set's controller would replace for a newer template.
    pub fn rolled_range(&self) -> Range<u32> {
        let Range { start, end } = self.range();
        match self.strategy {
            Strategy::OnDelete => end..end,
            Strategy::Rolling { partition } => start.saturating_add(partition).min(end)..end,
            Strategy::TopDown | Strategy::Recreate => start..end,
        }
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        pod.ordinal.is_some_and(|ordinal| self.rolled_range().contains(&ordinal)) && self.is_behind(pod)
    }

    /// Whether the pod is known to have an earlier template.
    pub fn is_behind(&self, pod: &Pod) -> bool {
        self.update_revision.as_deref().is_some_and(|latest| pod.revision() != Some(latest))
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
    /// The kind and name of a controller other than its set or its pod. Kubernetes never collects such a claim with a pod.
    pub other_controller: Option<String>,
    pub released: Option<String>,
    pub kept: Option<String>,
    pub anchor: Anchor,
    /// It has the label by which the strict gate knows it.
    pub is_labelled: bool,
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
