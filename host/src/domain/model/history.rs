//! What is kept of departures that are over.

use serde::{Deserialize, Serialize};

use super::{Cause, Time};

/// How `why` begins, unless a person let the pod go.
pub mod word {
    pub const AGREED: &str = "its policies agreed";
    pub const FINISHED: &str = "it ran to its end";
    pub const NO_SAY: &str = "no policy had a say in it";
    pub const STAYED: &str = "it stayed";
    pub const GONE: &str = "its policies had gone";
    pub const OVERRULED: &str = "a deadline or --max-eviction-hold overruled its policies";
    pub const NODE_DIED: &str = "its node was about to die, which overruled its policies";
    pub const UNASKED: &str = "it went without a verdict, as when it is forced, preempted or loses its node";
}

/// What a departure came to, for the app.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Drained,
    Released,
    Overruled,
    Unasked,
    /// No policy covers its cause, so nobody knows whether it was busy.
    Passed,
    CalledOff,
    WouldGo,
    CannotTell,
    WouldHold,
}

impl Ending {
    pub fn is_undrained(self) -> bool {
        matches!(self, Self::Released | Self::Overruled | Self::Unasked)
    }

    /// Whether a policy only observed the departure.
    pub fn is_observed(self) -> bool {
        matches!(self, Self::WouldGo | Self::CannotTell | Self::WouldHold)
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct PastDeparture {
    pub pod: String,
    pub uid: String,
    pub cause: Cause,
    /// Replaced or left if it was drained, and released, overruled, unasked or lost if it was not. Passed if no
    /// policy had a say, and called-off if it stayed. Would-go, would-hold or cannot-tell if it was only observed.
    pub outcome: String,
    #[serde(flatten)]
    pub summary: Summary,
}

impl PastDeparture {
    /// An earlier release stored `replaced` and `left` for undrained pods too, so those go by `why`.
    pub fn ending(&self) -> Ending {
        let named = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(&self.outcome);
        Ending::deserialize(named).unwrap_or_else(|_| self.summary.ending())
    }

    pub fn ended_at(&self) -> Time {
        self.summary.held_until.unwrap_or_default()
    }
}

/// How a departure came about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    /// Who or what asked for it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
    /// Since when the pod was held, in the queue too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_from: Option<Time>,
    /// When it was seen to go, or its departure was called off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_until: Option<Time>,
    /// What it waited for longest, if anything.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub waited_for: String,
    /// On whose word it went, and what its policies last said.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// The policies that were in force then, each as name=digest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
}

impl Summary {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn ending(&self) -> Ending {
        match self.why.split("; ").next().unwrap_or_default() {
            word::AGREED | word::FINISHED => Ending::Drained,
            word::NO_SAY => Ending::Passed,
            word::STAYED => Ending::CalledOff,
            word::GONE | word::OVERRULED | word::NODE_DIED => Ending::Overruled,
            word::UNASKED | "" => Ending::Unasked,
            _ => Ending::Released,
        }
    }

    /// In milliseconds.
    pub fn time_held(&self) -> u64 {
        self.held_until.zip(self.held_from).map_or(0, |(until, from)| until.since(from))
    }
}
