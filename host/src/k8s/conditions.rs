//! `conditions` and `observedGeneration`, as `kubectl wait` and kstatus read them.
//!
//! Neither of Offramp's kinds has a status subresource, so every write raises the generation by one. A write names the
//! version that it replaces, and so knows the generation that it will have.

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::model::{SECOND, Time};
use crate::support::sync::now;

/// The one condition that is true.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum ConditionType {
    Ready,
    Reconciling,
    Stalled,
}

/// What the next write must know of a stored object's conditions.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    generation: Option<i64>,
    observed_generation: Option<i64>,
    stored: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: ConditionType,
    status: Truth,
    last_transition_time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Truth {
    True,
    False,
}

impl Conditions {
    pub fn of(metadata: &ObjectMeta, status: &Value) -> Self {
        Self {
            generation: metadata.generation,
            observed_generation: status["observedGeneration"].as_i64(),
            stored: Vec::deserialize(&status["conditions"]).unwrap_or_default(),
        }
    }

    pub fn are_current(&self) -> bool {
        self.observed_generation == self.generation
    }

    pub fn unready_since(&self) -> Option<Time> {
        self.since(ConditionType::Ready, Truth::False)
    }

    fn since(&self, kind: ConditionType, truth: Truth) -> Option<Time> {
        self.stored.iter().find(|it| it.r#type == kind && it.status == truth).map(|it| it.last_transition_time)
    }

    /// Adds both fields to a status that is to replace the one with `previous`, or to be created.
    pub fn add(status: &mut Value, previous: Option<&Self>, current: ConditionType, reason: &str, message: &str) {
        let generation = previous.map_or(Some(0), |previous| previous.generation).map(|last| last.saturating_add(1));
        let condition = |kind: ConditionType| {
            let truth = if kind == current { Truth::True } else { Truth::False };
            let since = previous.and_then(|previous| previous.since(kind, truth));
            json!({
                "type": format!("{kind:?}"),
                "status": format!("{truth:?}"),
                "lastTransitionTime": since.unwrap_or(Time(now().0 / SECOND * SECOND)),
                "reason": reason,
                "message": if kind == current || kind == ConditionType::Ready { message } else { "" },
            })
        };
        status["conditions"] =
            [ConditionType::Ready, ConditionType::Reconciling, ConditionType::Stalled].map(condition).into();
        status["observedGeneration"] = generation.into();
    }
}
