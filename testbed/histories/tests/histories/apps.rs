//! The true state of the app in each pod, and the plugins that speak for it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::domain::model::*;

/// Pods of these revisions crash as they start, never get their image, or never become ready.
pub const CRASHING: &str = "crashing";
pub const MISSING: &str = "missing";
pub const UNREADY: &str = "unready";

#[derive(Default)]
pub struct Apps {
    /// By pod UID and policy: when the drain that it began is complete.
    drains: BTreeMap<(String, usize), Time>,
    /// The UIDs of pods that a repair check would find broken.
    pub sick: BTreeSet<String>,
    /// The UIDs of pods that fail their readiness probe.
    pub unready: BTreeSet<String>,
    /// The UIDs of pods that accept a drain and never finish it.
    pub hung: BTreeSet<String>,
}

impl Apps {
    pub fn is_drained(&self, uid: &str) -> bool {
        self.drains.keys().any(|(drained, _)| drained == uid)
    }

    /// A person restores the pod, as the warning of a deadline asks.
    pub fn restore(&mut self, uid: &str, policy: usize) {
        self.drains.remove(&(uid.into(), policy));
    }

    pub fn answer(&mut self, policy: usize, question: &Question, now: Time, random: &mut Rng) -> Answer {
        let say = |verdict| Answer { verdict, ..Answer::default() };
        match question {
            Question::Prepare { departure: Departure { pod, .. }, state } => {
                let (drain, takes) =
                    ((pod.uid.clone(), policy), if random.bool() { 0 } else { random.u64(..15 * SECOND) });
                // A plugin sends its order once, and then trusts its state.
                assert!(
                    state.is_empty() || self.drains.contains_key(&drain),
                    "promise 1: {}'s drain is undone",
                    pod.uid
                );
                let is_busy = now < *self.drains.entry(drain).or_insert(now + takes) || self.hung.contains(&pod.uid);
                Answer { state: Some(Bytes(vec![1])), ..say(if is_busy { Verdict::Wait } else { Verdict::Go }) }
            }
            Question::Finish { departure, outcome, .. } => {
                self.restore(&departure.pod.uid, policy);
                if let Outcome::Replaced(pod) = outcome {
                    self.restore(&pod.uid, policy);
                }
                say(Verdict::Done)
            }
            Question::Join { .. } => say(Verdict::Done),
            Question::Next { candidates, .. } => {
                Answer { pod: random.choice(candidates).cloned(), ..say(Verdict::Next) }
            }
            Question::CheckPod { pod, .. } if self.sick.contains(&pod.uid) => {
                Answer { pod: Some(pod.name.clone()), ..say(Verdict::Replace) }
            }
            _ => say(Verdict::Healthy),
        }
    }
}
