//! Finds the pod that every policy with an order would let go next.
//!
//! A plugin names one pod at a time. So where the policies differ, each is asked which it would take if its earlier
//! picks were in flight, until some pod has been picked by all. A plugin that answers "wait" then has only pods left
//! that go last.

use crate::domain::model::{Answer, Verdict};

#[derive(Debug, PartialEq)]
pub enum Decision<'a> {
    Pod(&'a str),
    /// This policy chooses no pod for now, for this reason.
    Held {
        policy: &'a str,
        why: &'a str,
    },
    /// Each of these policies is to choose among these pods.
    Open(Vec<(&'a str, Vec<&'a str>)>),
}

#[derive(Debug)]
pub struct Ballot {
    /// The one that Kubernetes would take comes last.
    pub candidates: Vec<String>,
    /// Whether some pod is really leaving.
    is_busy: bool,
    voters: Vec<Voter>,
}

#[derive(Debug, Default)]
struct Voter {
    policy: String,
    /// Best first.
    picks: Vec<String>,
    goes_last: Vec<String>,
    /// Why it last picked none.
    reason: String,
    holds_all: bool,
}

impl Ballot {
    pub fn new(policies: impl Iterator<Item = String>, candidates: Vec<String>, is_busy: bool) -> Self {
        Self { candidates, is_busy, voters: policies.map(|policy| Voter { policy, ..Voter::default() }).collect() }
    }

    pub fn count(&mut self, policy: &str, offered: &[String], answer: &Answer) {
        let Some(voter) = self.voters.iter_mut().find(|voter| voter.policy == policy) else { return };
        if let Some(pod) = answer.pod.as_ref().filter(|pod| answer.verdict == Verdict::Next && offered.contains(pod)) {
            return voter.picks.push(pod.clone());
        }
        voter.holds_all = voter.picks.is_empty() || answer.verdict != Verdict::Wait;
        voter.goes_last.extend_from_slice(offered);
        voter.reason.clone_from(&answer.reason);
    }

    pub fn decision(&self) -> Decision<'_> {
        if let Some(voter) = self.voters.iter().find(|voter| voter.holds_all) {
            return voter.hold();
        }
        if let Some(pod) = self.agreed() {
            return Decision::Pod(pod);
        }
        let offers = self.voters.iter().map(|voter| (voter.policy.as_str(), self.offer(voter)));
        let offers: Vec<_> = offers.filter(|(_, pods)| !pods.is_empty()).collect();
        // With no offer left, every pod goes last for some policy.
        let waiting = self.voters.iter().find(|voter| self.is_busy && !voter.goes_last.is_empty());
        match (waiting, self.voters.iter().find_map(|voter| voter.picks.first())) {
            (Some(voter), _) if offers.is_empty() => voter.hold(),
            (None, Some(pod)) if offers.is_empty() => Decision::Pod(pod),
            _ => Decision::Open(offers),
        }
    }

    /// In a tie, a policy that differs from Kubernetes' own order is the one that has a reason.
    fn agreed(&self) -> Option<&str> {
        let worst_place = |pod: &String| {
            let mut places = self.voters.iter().map(|voter| voter.picks.iter().position(|pick| pick == pod));
            places.try_fold(0, |worst, place| Some(worst.max(place?)))
        };
        let agreed = self.voters.first()?.picks.iter().filter_map(|pod| Some((worst_place(pod)?, pod)));
        let best = agreed.min_by_key(|(place, pod)| (*place, self.candidates.iter().position(|it| it == *pod)));
        best.map(|(_, pod)| pod.as_str())
    }

    /// Only the others' picks if they leave a choice, so that opposite orders need not meet in the middle.
    fn offer(&self, voter: &Voter) -> Vec<&str> {
        let is_open =
            |pod: &&String| !voter.picks.contains(pod) && self.voters.iter().all(|it| !it.goes_last.contains(pod));
        let is_picked = |pod: &&String| self.voters.iter().any(|other| other.picks.contains(pod));
        let open = || self.candidates.iter().filter(is_open);
        let picked: Vec<&str> = open().filter(is_picked).map(String::as_str).collect();
        if picked.len() > 1 { picked } else { open().map(String::as_str).collect() }
    }
}

impl Voter {
    fn hold(&self) -> Decision<'_> {
        Decision::Held { policy: &self.policy, why: &self.reason }
    }
}
