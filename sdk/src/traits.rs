//! One trait for each question.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Arrival, Choice, Conclusion, Departure, Diagnosis, Disposal, Outcome, Pod, Question, Result, Verdict, Workload,
};

/// A policy, read from the `settings` of `policy.yaml` before every call.
///
/// Add `#[serde(deny_unknown_fields)]`, so that a misspelt setting is an error.
pub trait Policy: DeserializeOwned {
    /// Checks what the types cannot. It runs on load, where no pod can be reached, but
    /// [`allow`](crate::allow) can be read.
    ///
    /// To refuse settings that an earlier version took, report a [flaw](crate::flaws).
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Whether these settings give it anything to say to a question that it exports. The host asks once, on load, and
    /// treats the rest as not exported. A policy that answers neither removal nor order holds no pod.
    fn answers(&self, question: Question) -> bool {
        let _ = question;
        true
    }

    /// Whether `prepare` and `finish` look at no pod but the one that leaves and its replacement. The host asks once,
    /// on load, and then leaves the others out of [`Workload::pods`], so a call costs the same in any workload.
    fn ignores_peers(&self) -> bool {
        false
    }
}

/// "Can this pod be removed?"
///
/// Any call may be repeated, even after a "go".
pub trait Removal: Policy {
    /// What lasts between the calls of one departure: at most 4 KiB as JSON, readable by the
    /// namespace. It is stored after every call, failed ones included. A later version of the
    /// policy may be handed it, so give new fields a `#[serde(default)]`.
    type State: Default + Serialize + DeserializeOwned;

    /// Readies the app for the pod's departure.
    fn prepare(&self, departure: &Departure, state: &mut Self::State) -> Result<Verdict>;

    /// Finishes or undoes the departure. No other pod takes its place in the budget until the
    /// answer is [`Conclusion::Done`].
    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut Self::State) -> Result<Conclusion> {
        let _ = (departure, outcome, state);
        Ok(Conclusion::Done)
    }
}

/// "Has this new pod joined?" Asked about each pod that a scale-up adds to a StatefulSet.
pub trait Joining: Removal {
    /// Makes the pod a member of the app, and says "go" once it is. Until then it counts against the budget.
    fn join(&self, arrival: &Arrival, state: &mut Self::State) -> Result<Verdict>;
}

/// "What would a removal wait for?" Only GET and HEAD requests reach the app.
pub trait Preview: Policy {
    /// Says what [`Removal::prepare`] would answer, as far as looking can tell.
    fn preview(&self, departure: &Departure) -> Result<Verdict>;
}

/// "Which of these outdated pods next?"
pub trait Order: Policy {
    /// Chooses one of `candidates`, which are healthy and come lowest ordinal first. With no `Order`, the last goes.
    fn next(&self, workload: &Workload, candidates: &[String]) -> Result<Choice>;
}

/// "Is this pod finished with?"
pub trait Cleanup: Policy {
    /// Judges one pod.
    fn review(&self, pod: &Pod) -> Result<Disposal>;
}

/// "Which pod is really broken?" A pod that cannot be reached is not thereby broken.
pub trait Repair: Policy {
    /// Is this pod itself broken? Asked for every pod.
    fn check_pod(&self, workload: &Workload, pod: &Pod) -> Result<Diagnosis>;

    /// Is the set sound? Asked only when every pod's own check says that it is healthy.
    fn check_set(&self, workload: &Workload) -> Result<Diagnosis> {
        let _ = workload;
        Ok(Diagnosis::Healthy)
    }
}
