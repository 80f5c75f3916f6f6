//! Judges the planner by what the plugins were told and what became of the pods, not by its ledger.

use std::collections::{BTreeMap, BTreeSet};

use offramp::model::*;
use offramp::plan::ADMISSION_LANDS;

pub type Tally = BTreeSet<String>;

pub const EVENTS: [&str; 11] = [
    "scale-down",
    "shutdown",
    "rollout",
    "eviction",
    "deletion",
    "repair",
    "left",
    "replaced",
    "lost",
    "called-off",
    "a collected claim",
];

#[derive(Default)]
pub struct Oracle {
    pub max_unavailable: usize,
    pub tally: Tally,
    /// The last verdict, by pod UID, cause and policy.
    verdicts: BTreeMap<(String, Cause, String), (Verdict, Time)>,
    /// Preparations that no `finish` has concluded, with the pod's name.
    pub open: BTreeMap<(String, Cause, String), String>,
    /// When each pod was last let through.
    admitted: BTreeMap<String, Time>,
    drained: BTreeSet<String>,
    went_while_down: BTreeSet<String>,
}

impl Oracle {
    pub fn answered(
        &mut self,
        policy: &str,
        question: &Question,
        verdict: Verdict,
        stored: Option<&Ledger>,
        now: Time,
    ) {
        match question {
            Question::Prepare { departure: Departure { pod, cause, .. }, .. } => {
                let intends = |p: &Procedure| {
                    p.uid == pod.uid && p.cause == *cause && p.votes.iter().any(|vote| vote.policy == policy)
                };
                assert!(
                    stored.is_some_and(|ledger| ledger.procedures.iter().any(intends)),
                    "promise 4: {} was prepared with no stored intent",
                    pod.name
                );
                let key = (pod.uid.clone(), *cause, policy.to_string());
                self.verdicts.insert(key.clone(), (verdict, now));
                self.open.insert(key, pod.name.clone());
            }
            Question::Finish { departure: Departure { pod, cause, .. }, outcome, .. } => {
                let may_land = self.admitted.get(&pod.uid).is_some_and(|at| now < *at + (ADMISSION_LANDS - 5 * SECOND));
                assert!(
                    *outcome != Outcome::CalledOff || !may_land,
                    "promise 4: {} was undone while its delete could land",
                    pod.name
                );
                let key = (pod.uid.clone(), *cause, policy.to_string());
                self.verdicts.remove(&key);
                self.tally.insert(outcome.to_string());
                if verdict == Verdict::Done {
                    self.open.remove(&key);
                }
            }
            _ => {}
        }
    }

    /// The host or a webhook is letting a pod go, having seen `view`.
    pub fn lets_go(&mut self, view: &View, uid: &str, cause: Cause) {
        let pod = view.pod_by_uid(uid).expect("promise 3: a pod that was never seen");
        for rule in view.rules.iter().filter(|rule| rule.abilities.removal) {
            let verdict = self.verdicts.get(&(uid.into(), cause, rule.name.clone()));
            // A webhook acts on the stored "go", which a newer answer replaces only once that is stored too.
            let stored_go = cause == Cause::Eviction && verdict.is_some();
            let fresh_go =
                verdict.is_some_and(|(verdict, at)| *verdict == Verdict::Go && view.now.since(*at) <= 15 * SECOND);
            assert!(
                fresh_go || stored_go,
                "promises 1 and 3: {} goes for {cause} on {verdict:?} from {}",
                pod.name,
                rule.name
            );
        }
        assert_eq!(cause.is_removal(), view.is_out_of_range(pod.ordinal), "{} goes for {cause}", pod.name);
        if pod.ready {
            let down = Self::down(view, &pod.name);
            assert!(down.len() < self.max_unavailable, "promise 2: {} goes while {down:?} are down", pod.name);
        } else {
            let going = view
                .pods
                .iter()
                .filter(|other| other.uid != uid && other.terminating && self.went_while_down.contains(&other.uid));
            assert!(going.count() < self.max_unavailable, "promise 2: too many pods that were down go at once");
            self.went_while_down.insert(uid.into());
        }
        if view.set.as_ref().is_some_and(|set| set.ordered) && !cause.is_removal() {
            let lower = (0..pod.ordinal.unwrap()).map(|n| view.pod_name(n)).find(|name| {
                Self::down(view, "").contains(name) && !view.is_out_of_range(split_ordinal(name).map(|it| it.1))
            });
            assert_eq!(lower, None, "{} restarts above a pod that is down", pod.name);
        }
        self.admitted.insert(uid.into(), view.now);
        self.tally.insert(cause.to_string());
    }

    /// A pod that is up is about to be prepared.
    pub fn starts(&self, view: &View, pod: &str) {
        let mut down = Self::down(view, pod);
        // A pod that was brought back only to be drained owes nothing for its predecessor.
        let counts =
            |uid: &str, name: &str| view.pod(name).is_some_and(|it| it.uid == uid || !view.is_out_of_range(it.ordinal));
        down.extend(
            self.open
                .iter()
                .filter(|((uid, ..), name)| *name != pod && counts(uid, name))
                .map(|(_, name)| name.clone()),
        );
        assert!(down.len() < self.max_unavailable, "promise 2: {pod} is prepared while {down:?} are down");
    }

    fn down(view: &View, except: &str) -> BTreeSet<String> {
        let range = view.set.as_ref().unwrap().range();
        let missing = range.map(|n| view.pod_name(n)).filter(|name| view.pod(name).is_none());
        let unready = view.pods.iter().filter(|pod| !pod.ready || pod.terminating).map(|pod| pod.name.clone());
        missing.chain(unready).filter(|name| name != except).collect()
    }

    /// Notes the pods that every policy has agreed to scale down.
    pub fn note_drained(&mut self, policies: usize) {
        let agreed = |uid: &String| {
            self.verdicts
                .iter()
                .filter(|((of, cause, _), (verdict, _))| {
                    of == uid && *cause == Cause::ScaleDown && *verdict == Verdict::Go
                })
                .count()
        };
        let drained: Vec<_> =
            self.verdicts.keys().map(|(uid, ..)| uid).filter(|uid| agreed(uid) == policies).cloned().collect();
        self.drained.extend(drained);
    }

    pub fn collected(&mut self, claim: &Claim) {
        assert!(
            self.drained.contains(claim.pod_owner.as_ref().unwrap()),
            "{} was collected with no scale-down go",
            claim.name
        );
        self.tally.insert("a collected claim".into());
    }
}
