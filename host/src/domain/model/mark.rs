//! The annotation on a pod that is being prepared, which says what is to be undone if it stays.

use serde::{Deserialize, Serialize};

use super::{Cause, LabelSwap, PREPARED, Pod};

/// Whoever may patch a pod can write the annotation, so this bounds what it can add to a Guard.
const MAX_ANNOTATION: usize = 16 << 10;

/// One procedure, as the annotation lists it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub cause: Cause,
    pub policies: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<LabelSwap>,
    /// Its ordinal left the range while the set kept its claims.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_claims: bool,
    /// It was written before the pod's turn, which may or may not have come since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ahead: bool,
}

impl Mark {
    pub fn all_on(pod: &Pod) -> Vec<Self> {
        let text = pod.annotations.get(PREPARED).filter(|text| text.len() <= MAX_ANNOTATION);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}
