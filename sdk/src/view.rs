//! Short ways to read a view.

use crate::net::Endpoint;
use crate::{Answered, Cause, ClaimFate, Departure, Outcome, Phase, Pod, Stopped, Workload};

fn lookup<'a>(pairs: &'a [(String, String)], key: &str) -> Option<&'a str> {
    pairs.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
}

impl Pod {
    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        lookup(&self.labels, key)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        lookup(&self.annotations, key)
    }

    /// One of this pod's ports, to connect to.
    pub fn port(&self, port: u16) -> Endpoint {
        Endpoint { pod: self.name.clone(), port, tls: None }
    }
}

impl Workload {
    /// The pod of this name, if one exists now.
    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name == name)
    }

    /// The answer to `next` when only pods that go last are offered: `pod`, once no other is in flight. The host needs
    /// this "wait" to tell a pod that goes last from one that is merely not preferred.
    pub fn choose_last(&self, pod: &str, candidates: &[String]) -> crate::Choice {
        match self.in_flight.iter().find(|name| !candidates.contains(name)) {
            Some(other) => crate::Choice::wait(format!("{pod} goes last, and is waiting for {other}")),
            None => crate::Choice::Pod(pod.into()),
        }
    }

    /// Whether the set is to keep this pod. Only a StatefulSet's pod can be out of range.
    pub fn keeps(&self, pod: &Pod) -> bool {
        match (pod.ordinal, self.replicas) {
            (Some(ordinal), Some(replicas)) => {
                ordinal.checked_sub(self.first_ordinal).is_some_and(|index| index < replicas)
            }
            _ => true,
        }
    }
}

impl Departure {
    /// The other pods of the set, without those whose deletion has begun.
    pub fn peers(&self) -> impl Iterator<Item = &Pod> {
        self.workload.pods.iter().filter(|pod| pod.name != self.pod.name && !pod.terminating)
    }

    /// Whether the pod mounts no volume claim at all, not even one that it shares. A host path is
    /// not seen. Ask this only of a pod that exists: one that has gone lists no claims.
    pub fn has_no_claims(&self) -> bool {
        self.claims == ClaimFate::None && self.pod.claims.is_empty()
    }

    /// Whether the pod holds no data, since it has [no claims](Self::has_no_claims) and is Pending:
    /// its app is [stopped and not waited for](Self::stopped), or no kubelet has taken it on.
    ///
    /// `never_ran` is false in a set with no claims. An earlier pod of this name may have run there,
    /// and may still be a member of the app.
    pub fn is_pending_without_claims(&self, container: Option<&str>) -> bool {
        self.has_no_claims()
            && self.pod.phase == Phase::Pending
            && self.stopped(container, Answered::default()).is_some_and(Stopped::may_go)
    }

    /// The pod that carries on after this outcome: the same one, or its replacement.
    pub fn successor<'a>(&'a self, outcome: &'a Outcome) -> Option<&'a Pod> {
        match outcome {
            Outcome::CalledOff => Some(&self.pod),
            Outcome::Replaced(pod) => Some(pod),
            Outcome::Left | Outcome::Lost => None,
        }
    }
}

impl Cause {
    /// Its name in the contract and in events, such as `scale-down`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleDown => "scale-down",
            Self::Shutdown => "shutdown",
            Self::Rollout => "rollout",
            Self::Eviction => "eviction",
            Self::Deletion => "deletion",
            Self::Repair => "repair",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ContainerState, testing};

    #[test]
    fn any_claim_or_sign_of_life_may_mean_data() {
        let mut pending = testing::departure(Cause::ScaleDown, "db-2", testing::stateful_set("db", 3));
        testing::drop_claims(&mut pending);
        testing::unschedule(&mut pending, "db-2");
        assert!(pending.is_pending_without_claims(None));
        pending.pod.node = Some("node".into());
        assert!(pending.is_pending_without_claims(None));
        let doubts: [fn(&mut Departure); 5] = [
            |it| it.claims = ClaimFate::Kept,
            |it| it.pod.claims.push("shared".into()),
            |it| it.pod.phase = Phase::Running,
            |it| it.pod.started_at = Some(testing::START),
            |it| it.pod.containers[0].state = ContainerState::Running(None),
        ];
        for doubt in doubts {
            let mut departure = pending.clone();
            doubt(&mut departure);
            assert!(!departure.is_pending_without_claims(None), "{departure:?}");
        }
    }
}
