//! What the planner can ask its caller to do.

use std::fmt;

use crate::domain::model::{Anchor, Cause, Changes, Claim, DeleteOptions, Ledger, Owner, Procedure, Question, Time};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "Only one exists at a time.")]
pub enum Step {
    /// Write the ledger if nobody else has meanwhile, then publish the notices.
    Store { ledger: Ledger, notices: Vec<Notice> },
    /// Change the cluster, and tell [`super::Memory::acted`] how that went.
    Act(Action),
    /// Ask the first of these rounds, or more of them in turn, and give the answers to [`super::Memory::heard`].
    Ask(Vec<Round>),
    /// Delete the Guard.
    Dissolve,
    /// Nothing, until something changes or this time comes.
    Rest(Option<Time>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Delete {
        pod: String,
        uid: String,
        cause: Cause,
        reason: String,
        options: DeleteOptions,
    },
    /// Make a dry run of its delete.
    TryDelete {
        pod: String,
        uid: String,
        options: DeleteOptions,
    },
    /// Set labels and annotations, or remove those that map to None.
    Label {
        pod: String,
        uid: String,
        labels: Changes,
        annotations: Changes,
    },
    /// Take a pod out of its Services with these changes, or put it back. With a `hash`, the same write detaches it,
    /// or its ReplicaSet would leave it with no owner.
    Withhold {
        pod: String,
        uid: String,
        is_out: bool,
        labels: Changes,
        annotations: Changes,
        hash: Option<String>,
    },
    /// Take back a release that was never used.
    Unrelease {
        pod: String,
        uid: String,
    },
    /// Take a pod from the ReplicaSet with this hash, and make its Deployment its owner.
    Detach {
        pod: String,
        uid: String,
        hash: String,
    },
    /// Give it back to that ReplicaSet, with any labels that are still withheld.
    Reattach {
        pod: String,
        uid: String,
        hash: String,
        to: Owner,
    },
    /// Create the pod of a lost ordinal.
    Revive {
        pod: String,
        ordinal: u32,
    },
    Claim {
        name: String,
        version: String,
        change: ClaimChange,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimChange {
    /// Have it collected with this pod, as `whenScaled: Delete` asks.
    Attach { pod: String, uid: String },
    /// Let it be collected with the pod of this UID.
    AllowCollection(String),
    /// Take it from the pod that owned it, so that nothing collects it.
    Detach,
    /// Set or remove the mark that its ordinal is not to be brought back.
    Keep(Option<String>),
    /// Make the namespace an owner, or take that back.
    Anchor(Anchor),
    /// Leave it to this set, in place of its pod and its namespace.
    HandBack(Owner),
}

impl Action {
    pub fn claim(claim: &Claim, change: ClaimChange) -> Self {
        Self::Claim { name: claim.name.clone(), version: claim.version.clone(), change }
    }

    /// The name and the UID of the pod that it changes.
    pub fn pod(&self) -> Option<(&str, &str)> {
        match self {
            Self::Delete { pod, uid, .. }
            | Self::TryDelete { pod, uid, .. }
            | Self::Label { pod, uid, .. }
            | Self::Withhold { pod, uid, .. }
            | Self::Unrelease { pod, uid }
            | Self::Detach { pod, uid, .. }
            | Self::Reattach { pod, uid, .. } => Some((pod, uid)),
            Self::Revive { .. } | Self::Claim { .. } => None,
        }
    }

    /// What people should hear once it is done.
    pub fn notice(&self) -> Option<Notice> {
        let (pod, kind, message) = match self {
            Self::Delete { pod, cause, reason, .. } => (pod, "Deleted", format!("deleted {pod} for {cause}: {reason}")),
            Self::Revive { pod, .. } => (pod, "Revived", format!("brought {pod} back on its volume, to drain it")),
            Self::Unrelease { pod, .. } => {
                (pod, "ReleaseLapsed", format!("nothing took {pod}, so its release has lapsed"))
            }
            Self::Detach { pod, .. } => (
                pod,
                "Detached",
                format!("took {pod} from its ReplicaSet, so that a new pod can start before it leaves"),
            ),
            Self::Withhold { pod, is_out: true, .. } => {
                (pod, "OutOfService", format!("took {pod} out of its Services"))
            }
            Self::Withhold { pod, .. } => (pod, "InService", format!("put {pod} back in its Services")),
            Self::Reattach { pod, to, .. } => (pod, "Reattached", format!("gave {pod} back to ReplicaSet {}", to.name)),
            Self::TryDelete { .. } | Self::Label { .. } | Self::Claim { .. } => return None,
        };
        let uid = self.pod().map(|(_, uid)| uid.into()).unwrap_or_default();
        Some(Notice { pod: Some((pod.clone(), uid)), warning: false, kind, message })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Delete { pod, .. } => write!(f, "delete {pod}"),
            Self::TryDelete { pod, .. } => write!(f, "try the delete of {pod}"),
            Self::Unrelease { pod, .. } => write!(f, "take back the release of {pod}"),
            Self::Label { pod, .. } => write!(f, "label {pod}"),
            Self::Withhold { pod, is_out: true, .. } => write!(f, "take {pod} out of its Services"),
            Self::Withhold { pod, .. } => write!(f, "put {pod} back in its Services"),
            Self::Detach { pod, .. } => write!(f, "take {pod} from its ReplicaSet"),
            Self::Reattach { pod, .. } => write!(f, "give {pod} back to its ReplicaSet"),
            Self::Revive { pod, .. } => write!(f, "bring back {pod}"),
            Self::Claim { name, change: ClaimChange::Attach { .. }, .. } => write!(f, "attach claim {name}"),
            Self::Claim { name, change: ClaimChange::AllowCollection(_), .. } => write!(f, "release claim {name}"),
            Self::Claim { name, change: ClaimChange::Detach, .. } => write!(f, "detach claim {name}"),
            Self::Claim { name, change: ClaimChange::Keep(_), .. } => write!(f, "mark claim {name}"),
            Self::Claim { name, change: ClaimChange::Anchor(_) | ClaimChange::HandBack(_), .. } => {
                write!(f, "change the owners of claim {name}")
            }
        }
    }
}

/// Questions that are asked together.
#[derive(Clone, Debug)]
pub struct Round {
    pub topic: Topic,
    /// Each with the name of the policy to ask.
    pub questions: Vec<(String, Question)>,
    /// A digest of the facts on which the answers rest. If they change, the answers are void.
    pub(super) basis: u64,
    /// A digest of everything that makes it worth asking again early.
    pub(super) trigger: u64,
    /// It is asked only because the last "go" grew too old before the host could act on it.
    pub(super) go_expired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// `prepare` or `finish`, for the procedure with this id.
    Procedure(u64),
    Order,
    /// `next` again, where policies have chosen different pods.
    Runoff,
    PodChecks,
    SetChecks,
}

/// Something that people should hear of.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// The pod's name and UID.
    pub pod: Option<(String, String)>,
    pub warning: bool,
    /// One word, as in an Event's reason.
    pub kind: &'static str,
    pub message: String,
}

impl Notice {
    pub fn of(procedure: &Procedure, kind: &'static str, message: String) -> Self {
        Self { pod: Some((procedure.pod.clone(), procedure.uid.clone())), warning: false, kind, message }
    }

    pub fn warning(procedure: &Procedure, kind: &'static str, message: String) -> Self {
        Self { warning: true, ..Self::of(procedure, kind, message) }
    }
}
