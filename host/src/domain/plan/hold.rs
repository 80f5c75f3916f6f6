//! Every reason for which the host itself keeps a pod waiting, and the words that people see for it.

use std::fmt;

use crate::domain::model::{Cause, Millis, spell};

/// A status names this many of the pods that take the budget.
const MAX_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The budget is spent on these pods, and on `more` that are missing or not named.
    Budget {
        max: usize,
        taken_by: Vec<String>,
        more: usize,
    },
    /// The same for the budget that this policy's workloads share.
    SharedBudget {
        policy: String,
        max: usize,
        taken_by: Vec<String>,
    },
    /// That budget is in use in another zone.
    OtherZone {
        policy: String,
        zone: String,
        down: Vec<String>,
    },
    /// This workload has waited longer for that budget.
    Turn {
        policy: String,
        after: String,
    },
    Window {
        policy: String,
        cause: Cause,
        opens: String,
    },
    /// The windows of these policies are never open together.
    WindowsApart(Vec<String>),
    /// Without the pod, fewer than this many would serve. `awaited` is a pod that is not up.
    Floor {
        floor: usize,
        awaited: Option<String>,
    },
    /// The pod stays until its replacement is ready, or this other pod.
    ReplacementFirst(Option<String>),
    /// This PodDisruptionBudget would refuse the pod's eviction.
    Pdb {
        name: String,
        why: String,
    },
    /// The API server evicts no pod that more than one PodDisruptionBudget selects.
    SeveralPdbs(Vec<String>),
    /// So many pods that are down are being asked already.
    TooManyDown,
    /// So many are being drained that take no budget.
    TooManyDrains(usize),
    /// This pod has the new template, and has not come up.
    TemplateNotStarted(String),
    /// A dry run shows that the API server would not let the host delete the pod.
    DeleteRefused(String),
    /// The ConfigMap of this policy is being written.
    PolicyExpected(String),
    /// Admission refused it just before the departure began.
    PolicyRefused {
        policy: String,
        why: String,
    },
    /// The owner would not recreate the pod while this one is down.
    LowerPodIsDown(String),
    /// The pod would come back unchanged if it went before this one.
    HigherPodFirst(String),
    ScaleDownFirst,
    /// An earlier departure of the pod, for this cause, is yet to be undone.
    UndoFirst(Cause),
    RepairBackoff {
        pause: Millis,
        count: u32,
    },
    PolicyPaused(String),
    PolicyUnusable {
        policy: String,
        why: String,
    },
    /// The policies that order rollouts have not chosen the pod.
    NotChosen(String),
    /// One of them chooses no pod for now.
    NoneChosen {
        policy: String,
        why: String,
    },
    /// The pod is already leaving for another cause.
    OtherCause {
        cause: Cause,
        status: String,
    },
    /// What the Guard says of the pod, for a webhook, which sees no policies.
    Stored(String),
    Asking,
}

impl Hold {
    /// The policy whose shared budget has no room.
    pub(super) fn shared_by(&self) -> Option<&str> {
        match self {
            Self::SharedBudget { policy, .. } | Self::OtherZone { policy, .. } => Some(policy),
            _ => None,
        }
    }

    /// A status without the pods that take the budget, which change with each departure.
    pub(super) fn gist(status: &str) -> &str {
        status.split_once(", taken by ").map_or(status, |(gist, _)| gist)
    }

    pub(super) fn budget(max: usize, names: impl ExactSizeIterator<Item = String>, missing: usize) -> Self {
        let more = missing + names.len().saturating_sub(MAX_NAMED);
        Self::Budget { max, taken_by: names.take(MAX_NAMED).collect(), more }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Budget { max, taken_by, more } => {
                write!(f, "waiting for the budget: maxUnavailable is {max}, taken by {}", taken_by.join(", "))?;
                match more {
                    0 => Ok(()),
                    _ if taken_by.is_empty() => write!(f, "{more} missing"),
                    _ => write!(f, ", {more} more"),
                }
            }
            Self::SharedBudget { policy, max, taken_by } => {
                write!(
                    f,
                    "waiting for the budget that {policy} shares: maxUnavailable is {max}, taken by {}",
                    some_of(taken_by)
                )
            }
            Self::OtherZone { policy, zone, down } => {
                write!(f, "waiting for {zone} to recover ({}), since {policy} allows one zone at a time", some_of(down))
            }
            Self::Turn { policy, after } => {
                write!(f, "waiting for its turn at the budget that {policy} shares, after {after}")
            }
            Self::Window { policy, cause, opens } => {
                write!(f, "waiting for {policy}'s next window for {cause}, which opens on {opens}")
            }
            Self::WindowsApart(policies) => {
                write!(f, "the windows of {} are never open together; change one", policies.join(", "))
            }
            Self::Floor { floor, awaited } => {
                let awaited = awaited.as_deref().unwrap_or("a new pod");
                write!(f, "waiting for {awaited} to be ready, since {floor} of the Deployment's pods must keep serving")
            }
            Self::ReplacementFirst(Some(pod)) => {
                write!(f, "it stays until it is replaced; waiting for {pod} to be ready")
            }
            Self::ReplacementFirst(None) => {
                f.write_str("it stays until it is replaced; waiting for its ReplicaSet to make a pod")
            }
            Self::Pdb { name, why } => write!(f, "waiting for PodDisruptionBudget {name}: {why}"),
            Self::SeveralPdbs(names) => write!(
                f,
                "Kubernetes evicts no pod that has several PodDisruptionBudgets, and this has {}; keep one",
                names.join(", ")
            ),
            Self::LowerPodIsDown(pod) => {
                write!(f, "waiting for {pod} to be ready, or the set would not recreate this pod")
            }
            Self::TooManyDown => f.write_str("waiting for one of the other pods that are down to leave"),
            Self::TooManyDrains(most) => {
                write!(f, "waiting for one of the {most} pods that are being drained to leave")
            }
            Self::TemplateNotStarted(pod) => write!(f, "waiting for {pod} to start on the new template"),
            Self::DeleteRefused(why) => write!(f, "not prepared, since its delete would be refused: {why}"),
            Self::PolicyExpected(policy) => write!(f, "policy {policy} is being created"),
            Self::PolicyRefused { policy, why } => {
                write!(f, "policy {policy} was refused; fix and apply it, or `offramp release` the workload: {why}")
            }
            Self::HigherPodFirst(pod) => write!(f, "waiting for {pod}"),
            Self::ScaleDownFirst => f.write_str("waiting for the scale-down to finish"),
            Self::UndoFirst(cause) => write!(f, "waiting for its {cause} to be undone"),
            Self::RepairBackoff { pause, count } => write!(f, "backing off for {} after repair {count}", spell(*pause)),
            Self::PolicyPaused(policy) => write!(f, "policy {policy} is paused"),
            Self::PolicyUnusable { policy, why } => write!(f, "policy {policy} cannot be asked: {why}"),
            Self::NotChosen(policy) => write!(f, "waiting for {policy} to choose it"),
            Self::NoneChosen { policy, why } => write!(f, "{policy}: {why}"),
            Self::OtherCause { cause, status } => write!(f, "its {cause} is under way: {status}"),
            Self::Stored(status) => f.write_str(status),
            Self::Asking => f.write_str("asking its policies"),
        }
    }
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED).filter(|(_, rest)| !rest.is_empty()) {
        Some((named, rest)) => format!("{}, {} more", named.join(", "), rest.len()),
        None => names.join(", "),
    }
}
