//! What the host asks a plugin, and what it hears back.

use std::fmt;
use std::sync::Arc;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Ending, Millis, Owner, Pod, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    ScaleDown,
    Shutdown,
    Rollout,
    Eviction,
    Deletion,
    Repair,
    /// No pod leaves for this. It is that of a procedure in which a new pod joins, and only a Guard may name it.
    #[serde(skip)]
    ScaleUp,
}

impl Cause {
    /// Whether the pod's ordinal is out of range, so that no replacement follows.
    pub fn is_removal(self) -> bool {
        matches!(self, Self::ScaleDown | Self::Shutdown)
    }
}

const SCALE_UP: &str = "scale-up";

pub(super) fn store_cause<S: Serializer>(cause: &Cause, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(cause)
}

pub(super) fn stored_cause<'de, D: Deserializer<'de>>(from: D) -> Result<Cause, D::Error> {
    let name = String::deserialize(from)?;
    if name == SCALE_UP { Ok(Cause::ScaleUp) } else { Cause::deserialize(name.into_deserializer()) }
}

/// A set of causes, which by default holds them all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Causes {
    left_out: u8,
}

impl Causes {
    pub fn only(causes: &[Cause]) -> Self {
        Self { left_out: causes.iter().fold(u8::MAX, |left_out, cause| left_out & !(1 << *cause as u8)) }
    }

    pub fn contains(self, cause: Cause) -> bool {
        self.left_out & (1 << cause as u8) == 0
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::ScaleUp { f.pad(SCALE_UP) } else { self.serialize(f) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum ClaimFate {
    None,
    Kept,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub owner: Owner,
    pub replicas: Option<u32>,
    pub first_ordinal: u32,
    pub service_name: Option<String>,
    pub pods: Vec<Arc<Pod>>,
    pub outdated: Vec<String>,
    pub in_flight: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Departure {
    pub cause: Cause,
    pub pod: Arc<Pod>,
    pub workload: Arc<Workload>,
    pub since: Time,
    pub never_ran: bool,
    pub claims: ClaimFate,
    /// When the pod goes whatever the plugin says, if its node is about to die.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Left,
    Replaced(Arc<Pod>),
    Lost,
    CalledOff,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Left => "left",
            Self::Replaced(_) => "replaced",
            Self::Lost => "lost",
            Self::CalledOff => "called-off",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "ask")]
pub enum Question {
    Validate,
    Prepare { departure: Departure, state: Bytes },
    Finish { departure: Departure, outcome: Outcome, state: Bytes },
    Join { workload: Arc<Workload>, pod: Arc<Pod>, since: Time, state: Bytes },
    Preview { departure: Departure },
    Next { workload: Arc<Workload>, candidates: Vec<String> },
    Review { pod: Arc<Pod> },
    CheckPod { workload: Arc<Workload>, pod: Arc<Pod> },
    CheckSet { workload: Arc<Workload> },
}

impl Question {
    /// The function's name in the contract.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Prepare { .. } => "prepare",
            Self::Finish { .. } => "finish",
            Self::Join { .. } => "join",
            Self::Preview { .. } => "preview",
            Self::Next { .. } => "next",
            Self::Review { .. } => "review",
            Self::CheckPod { .. } => "check-pod",
            Self::CheckSet { .. } => "check-set",
        }
    }

    /// The pods that came with the question, which are all that its imports may reach.
    pub fn pods(&self) -> &[Arc<Pod>] {
        match self {
            Self::Validate => &[],
            Self::Prepare { departure, .. } | Self::Finish { departure, .. } | Self::Preview { departure } => {
                &departure.workload.pods
            }
            Self::Next { workload, .. }
            | Self::CheckPod { workload, .. }
            | Self::CheckSet { workload }
            | Self::Join { workload, .. } => &workload.pods,
            Self::Review { pod } => std::slice::from_ref(pod),
        }
    }

    pub fn departure(&self) -> Option<&Departure> {
        match self {
            Self::Prepare { departure, .. } | Self::Finish { departure, .. } | Self::Preview { departure } => {
                Some(departure)
            }
            _ => None,
        }
    }

    /// The one pod that it is about, if any.
    pub fn subject(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::Prepare { departure, .. } | Self::Finish { departure, .. } | Self::Preview { departure } => {
                Some(&departure.pod)
            }
            Self::Review { pod } | Self::CheckPod { pod, .. } | Self::Join { pod, .. } => Some(pod),
            Self::Validate | Self::Next { .. } | Self::CheckSet { .. } => None,
        }
    }
}

/// The answer to any question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Answer {
    pub verdict: Verdict,
    pub reason: String,
    pub retry_after: Option<Millis>,
    pub progress: Option<Progress>,
    /// The pod that was chosen or found broken.
    pub pod: Option<String>,
    /// None if the call did not return, which leaves the stored state as it was.
    pub state: Option<Bytes>,
    /// It waits because a call has failed, and not for the app.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_failure: bool,
}

/// How the reason of a preview's "wait" begins, if it does not know.
const CANNOT_TELL: &str = "cannot tell: ";

impl Answer {
    pub fn new(verdict: Verdict, reason: impl AsRef<str>) -> Self {
        Self { verdict, reason: crate::domain::text::reason(reason), ..Self::default() }
    }

    pub fn failed(reason: impl AsRef<str>) -> Self {
        Self::new(Verdict::Failed, reason)
    }

    pub fn cannot_tell(why: impl fmt::Display) -> Self {
        Self::new(Verdict::Wait, format!("{CANNOT_TELL}{why}"))
    }

    pub fn is_failure(&self) -> bool {
        self.verdict == Verdict::Failed || self.after_failure
    }

    /// The answer to a preview, for people.
    pub fn as_forecast(&self) -> String {
        match self.forecast() {
            (Ending::CannotTell, why) if self.verdict != Verdict::Failed => format!("{CANNOT_TELL}{why}"),
            _ => self.to_string(),
        }
    }

    /// What the answer to a preview comes to, and why.
    pub fn forecast(&self) -> (Ending, &str) {
        match self.reason.strip_prefix(CANNOT_TELL) {
            _ if self.verdict == Verdict::Go => (Ending::WouldGo, &self.reason),
            Some(why) => (Ending::CannotTell, why),
            None if self.is_failure() => (Ending::CannotTell, &self.reason),
            None => (Ending::WouldHold, &self.reason),
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.verdict.fmt(f)?;
        self.pod.iter().try_for_each(|pod| write!(f, " {pod}"))?;
        if !self.reason.is_empty() {
            write!(f, ": {}", self.reason)?;
        }
        self.progress.iter().try_for_each(|progress| write!(f, " ({progress})"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The policy has not answered yet.
    #[default]
    Asking,
    Go,
    Wait,
    Blocked,
    Failed,
    Done,
    CannotReturn,
    Next,
    Keep,
    Delete,
    Healthy,
    Replace,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Progress {
    pub done: u64,
    pub total: u64,
    pub unit: String,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{} {}", self.done, self.total, self.unit)
    }
}

/// Bytes, written as base64.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map(Self)
    }
}
