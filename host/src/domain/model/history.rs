//! What a Guard keeps of departures that are over.

use serde::{Deserialize, Serialize};

use super::{Cause, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct PastDeparture {
    pub pod: String,
    pub uid: String,
    pub cause: Cause,
    /// One of replaced, left, lost, called-off and released.
    pub outcome: String,
    #[serde(flatten)]
    pub summary: Summary,
}

/// How a departure came about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    /// Who or what asked for it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
    /// Since when the pod was held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_from: Option<Time>,
    /// When it was seen to go, or its departure was called off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_until: Option<Time>,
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

    /// In milliseconds.
    pub fn time_held(&self) -> u64 {
        self.held_until.zip(self.held_from).map_or(0, |(until, from)| until.since(from))
    }
}
