//! Accounts for a pod that went with nothing holding it: one that was forced or lost, or that a policy only observes.

use std::sync::Arc;

use crate::domain::model::*;
use crate::domain::plan::procedure::summary;
use crate::domain::plan::stateful_set;

/// A pod that has been seen to go.
#[derive(Clone, Debug)]
pub struct Departed {
    pub pod: Arc<Pod>,
    /// How many pods its controller had just before, with this one.
    pub siblings: usize,
    pub at: Time,
}

impl Departed {
    /// Only an evictor leaves its mark on a pod, so the other causes are told from what its owner wants.
    pub fn cause(&self, view: &View) -> Cause {
        let pod = &self.pod;
        match &view.kind {
            _ if pod.disruption.is_some() => Cause::Eviction,
            Kind::Deployment(deployment) => {
                let shrunk = deployment.replica_set_of(pod).filter(|set| self.siblings > deployment.wanted(set));
                shrunk.map_or(Cause::Deletion, |set| deployment.cause_for(set))
            }
            kind if kind.is_out_of_range(pod.ordinal) => {
                stateful_set::removal_cause(view, &Ledger::default(), pod.ordinal)
            }
            _ if view.is_outdated(pod) => Cause::Rollout,
            _ => Cause::Deletion,
        }
    }

    /// Whether it is a guarded pod of which the Guard has no account.
    pub fn is_news_to(&self, view: &View, ledger: &Ledger) -> bool {
        // An ordinal that leaves the range gets a procedure in any case.
        let ordinal = self.pod.ordinal;
        if view.kind.is_out_of_range(ordinal) && stateful_set::removal_cause(view, ledger, ordinal) == Cause::ScaleDown
        {
            return false;
        }
        let uid = &self.pod.uid;
        let mut recorded = ledger.history.iter().map(AsRef::as_ref).chain(&ledger.released);
        (ledger.gates.holds && ledger.guards(&self.pod) && !ledger.has_procedure(uid) && !ledger.is_requested(uid))
            && !recorded.any(|past| past.uid == *uid && past.ending() != Ending::CalledOff)
    }

    pub fn unasked(&self, view: &View) -> PastDeparture {
        let why = if self.pod.is_released() { summary::released(Some(&self.pod)) } else { word::UNASKED.into() };
        let summary = summary::closed(view, Summary { why, ..Summary::default() });
        self.record(self.cause(view), summary.ending(), summary)
    }

    pub fn record(&self, cause: Cause, ending: Ending, summary: Summary) -> PastDeparture {
        let by = self.pod.disruption.and_then(Disruption::unstoppable_by).unwrap_or_default().into();
        let (pod, uid, outcome) = (self.pod.name.clone(), self.pod.uid.clone(), ending.to_string());
        PastDeparture { pod, uid, cause, outcome, summary: Summary { by, held_until: Some(self.at), ..summary } }
    }
}
