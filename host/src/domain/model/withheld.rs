//! A pod is taken out of its Services by withholding labels: each gets a value that nothing selects, and an annotation
//! keeps its own. The host reads such a pod with its own values, so it stays in its workload and under its policies.

use std::collections::BTreeMap;

use super::{Labels, OWN_VALUES, Pod};

/// The value of a label that is withheld.
pub const OUT_OF_SERVICE: &str = "offramp-out-of-service";

/// Labels or annotations to set, or to remove if they map to None.
pub type Changes = BTreeMap<String, Option<String>>;

/// The own values of the labels that are withheld, given an object's metadata as it is stored.
pub fn own_values(labels: &Labels, annotations: &Labels) -> Labels {
    let mut kept: Labels =
        annotations.get(OWN_VALUES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    kept.retain(|key, _| labels.get(key).is_some_and(|value| value == OUT_OF_SERVICE));
    kept
}

pub fn withhold(labels: &Labels, keys: &[String]) -> Labels {
    let mut labels = labels.clone();
    labels.iter_mut().filter(|(key, _)| keys.contains(key)).for_each(|(_, value)| *value = OUT_OF_SERVICE.into());
    labels
}

impl Pod {
    /// Its labels as everything but the host sees them.
    pub fn stored_labels(&self) -> Labels {
        withhold(&self.labels, &self.withheld)
    }

    /// For a pod whose labels are as they are stored.
    pub fn recall_own_values(&mut self) {
        let own = own_values(&self.labels, &self.annotations);
        self.withheld = own.keys().cloned().collect();
        self.labels.extend(own);
    }

    /// The changes to its labels and to its annotations after which only these labels are withheld.
    pub fn changes_to_withhold(&self, keys: &[String]) -> (Changes, Changes) {
        let (mut wanted, mut own) = (withhold(&self.labels, keys), self.labels.clone());
        wanted.retain(|key, _| keys.contains(key) || self.withheld.contains(key));
        own.retain(|key, _| keys.contains(key));
        let note = serde_json::to_string(&own).ok().filter(|_| !own.is_empty());
        (wanted.into_iter().map(|(key, value)| (key, Some(value))).collect(), [(OWN_VALUES.into(), note)].into())
    }
}
