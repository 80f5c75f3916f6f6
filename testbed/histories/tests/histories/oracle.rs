//! Judges the host by the model cluster, by what the apps really said and did, and by what plain Kubernetes would have
//! done. It uses nothing of the planner, and its figures are those that the manual promises.

use std::collections::{BTreeMap, BTreeSet};

use crate::apps::{Apps, CRASHING, MISSING};
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::plain::Plain;
use crate::shape::Shape;

const HOST_ACTS_WITHIN: Millis = 10 * SECOND;
const WEBHOOK_ACTS_WITHIN: Millis = 15 * SECOND;
const GO_FREES_CLAIMS_WITHIN: Millis = 50 * SECOND;
const STARTED_AFTER: Millis = 30 * SECOND;
const OWNER_GONE: Time = Time(u64::MAX);

pub const EVENTS: [&str; 17] = [
    "a scale-down",
    "a shutdown",
    "a rollout",
    "an eviction",
    "a deletion",
    "a repair",
    "a pod that left",
    "a pod that was replaced",
    "a pod that was lost",
    "a departure that was called off",
    "a pod that went while down",
    "a pod that never ran",
    "an overruled policy",
    "a released pod",
    "a collected claim",
    "a recreated owner",
    "a lost Guard",
];

#[derive(Default)]
pub struct Oracle {
    seen: BTreeSet<&'static str>,
    /// By UID.
    pods: BTreeMap<String, PodFacts>,
    /// By ordinal: since when it has had no pod that is ready and staying, if it is wanted or still there.
    down_since: BTreeMap<u32, Time>,
    /// Ordinals whose pod was let go while down, with its UID, until another has started in its place.
    slots: BTreeMap<u32, String>,
    /// The same for every pod that was unready as it was let go, even if too briefly for the host to know, or released.
    own_slots: BTreeMap<u32, String>,
    /// Ordinals that have run on the data that is there now.
    ran: BTreeSet<u32>,
    /// Ordinals that have a claim, and whether plain Kubernetes has deleted that claim.
    claims: BTreeMap<u32, bool>,
    edited_at: Time,
    paused_since: Option<Time>,
    guard_lost: bool,
}

#[derive(Default)]
struct PodFacts {
    /// By cause and policy.
    preparations: BTreeMap<(Cause, usize), Preparation>,
    up_since: Option<Time>,
    /// When it began to terminate, or vanished.
    left_at: Option<Time>,
    /// When it was let through, if nothing has undone that.
    let_go_at: Option<Time>,
    /// By policy: its last "go" for a scale-down before it left.
    drained_at: BTreeMap<usize, Time>,
    has_run: bool,
    released: bool,
    deleted_by_host: bool,
}

struct Preparation {
    since: Time,
    verdict: Verdict,
    last_go: Option<Time>,
    never_ran: bool,
}

impl Oracle {
    /// Called after every change.
    pub fn observe(&mut self, cluster: &Cluster) {
        let now = cluster.now;
        for pod in &cluster.pods {
            if !self.pods.contains_key(&pod.uid) {
                self.pods.insert(pod.uid.clone(), PodFacts::default());
            }
            let (facts, ordinal) = (self.pods.get_mut(&pod.uid).unwrap(), pod.ordinal.unwrap());
            facts.up_since = pod.ready.then(|| facts.up_since.unwrap_or(now));
            facts.has_run = pod.has_run();
            self.ran.extend(pod.has_run().then_some(ordinal));
            let keeps_running = matches!(pod.containers[0].state, ContainerState::Running(Some(since)) if now.since(since) >= STARTED_AFTER);
            let has_started = pod.ready || keeps_running || pod.has_run() && pod.revision() != Some(CRASHING);
            for slots in [&mut self.slots, &mut self.own_slots] {
                slots.retain(|held, uid| *held != ordinal || *uid == pod.uid || !has_started);
            }
        }
        for (uid, facts) in self.pods.iter_mut().filter(|(_, facts)| facts.left_at.is_none()) {
            facts.left_at = (!cluster.pods.iter().any(|pod| pod.uid == *uid && !pod.terminating)).then_some(now);
        }
        for ordinal in 0..=5 {
            let pod = cluster.pods.iter().find(|pod| pod.ordinal == Some(ordinal));
            let is_wanted = self.edited_at != OWNER_GONE && cluster.set.range().contains(&ordinal);
            match pod.map_or(is_wanted, |pod| !pod.ready || pod.terminating) {
                true => _ = self.down_since.entry(ordinal).or_insert(now),
                false => _ = self.down_since.remove(&ordinal),
            }
        }
        self.slots.retain(|ordinal, _| cluster.set.range().contains(ordinal));
        cluster.claims.iter().for_each(|claim| _ = self.claims.entry(claim.ordinal).or_default());
    }

    pub fn edited(&mut self, now: Time) {
        self.edited_at = now;
    }

    pub fn paused(&mut self, paused: bool, now: Time) {
        self.paused_since = paused.then(|| self.paused_since.unwrap_or(now));
    }

    pub fn released(&mut self, uid: &str) {
        self.pods.entry(uid.into()).or_default().released = true;
    }

    /// Whoever deletes a Guard opens the gates, and takes away what it knew of the pods that have gone.
    pub fn guard_lost(&mut self) {
        self.guard_lost = true;
        self.slots.clear();
        self.seen.insert("a lost Guard");
    }

    /// Until it is made again, the set wants nothing.
    pub fn owner_deleted(&mut self) {
        self.edited_at = OWNER_GONE;
    }

    pub fn owner_recreated(&mut self, now: Time) {
        self.edited_at = now;
        self.slots.clear();
        self.seen.insert("a recreated owner");
    }

    pub fn plain_collected(&mut self, ordinals: impl IntoIterator<Item = u32>) {
        ordinals.into_iter().for_each(|ordinal| _ = self.claims.entry(ordinal).and_modify(|doomed| *doomed = true));
    }

    pub fn answered(
        &mut self,
        cluster: &Cluster,
        policy: usize,
        question: &Question,
        verdict: Verdict,
        asked_at: Time,
        may_land: bool,
    ) {
        match question {
            Question::Prepare { departure, .. } => self.prepared(cluster, policy, departure, verdict, asked_at),
            Question::Finish { departure, outcome, .. } => {
                // A released pod passes the webhook unrecorded, and leaves whatever its policies say.
                let (name, may_land) = (&departure.pod.name, may_land && !self.pods[&departure.pod.uid].released);
                assert!(
                    *outcome != Outcome::CalledOff || !may_land,
                    "promise 4: {name} is undone while its delete can land"
                );
                self.finished(policy, departure, outcome, verdict);
            }
            _ => {}
        }
    }

    fn prepared(&mut self, cluster: &Cluster, policy: usize, departure: &Departure, verdict: Verdict, asked_at: Time) {
        let Departure { pod, cause, never_ran, .. } = departure;
        assert!(pod.annotations.contains_key(PREPARED), "promise 4: {} is prepared with no record of it", pod.name);
        let facts = self.pods.get_mut(&pod.uid).expect("promise 3: a pod that never was");
        // The pod itself may have started, or gone, since the host looked.
        let another_ran = self.ran.contains(&pod.ordinal.unwrap()) && !facts.has_run && facts.left_at.is_none();
        assert!(!(*never_ran && another_ran), "promise 1: {} is said never to have run, and its ordinal has", pod.name);
        let first = Preparation { since: departure.since.min(asked_at), verdict, last_go: None, never_ran: *never_ran };
        let preparation = facts.preparations.entry((*cause, policy)).or_insert(first);
        (preparation.verdict, preparation.never_ran) = (verdict, *never_ran);
        if verdict == Verdict::Go {
            preparation.last_go = Some(cluster.now);
            facts.drained_at.extend((*cause == Cause::ScaleDown).then_some((policy, cluster.now)));
        }
    }

    fn finished(&mut self, policy: usize, departure: &Departure, outcome: &Outcome, verdict: Verdict) {
        self.seen.insert(match outcome {
            Outcome::Left => "a pod that left",
            Outcome::Replaced(_) => "a pod that was replaced",
            Outcome::Lost => "a pod that was lost",
            Outcome::CalledOff => "a departure that was called off",
        });
        let Some(facts) = self.pods.get_mut(&departure.pod.uid) else { return };
        let key = (departure.cause, policy);
        let told_never_ran = facts.preparations.get(&key).is_some_and(|it| it.never_ran && it.verdict == Verdict::Go);
        if told_never_ran && facts.deleted_by_host && !facts.has_run && !facts.released && departure.never_ran {
            self.seen.insert("a pod that never ran");
        }
        if *outcome == Outcome::CalledOff {
            facts.let_go_at = None;
            facts.drained_at.remove(&policy);
        }
        if verdict == Verdict::Done {
            facts.preparations.remove(&key);
        }
    }

    /// The host is deleting a pod, or a webhook is letting it through.
    pub fn lets_go(&mut self, cluster: &Cluster, shape: &Shape, uid: &str, cause: Cause, by_host: bool) {
        let Some(pod) = cluster.pods.iter().find(|pod| pod.uid == uid && !pod.terminating) else { return };
        let lag = if by_host { shape.lag() } else { 0 };
        if self.pods[uid].released {
            self.seen.insert("a released pod");
        } else {
            self.check_verdicts(cluster.now, shape, pod, cause, by_host);
            self.check_budget(cluster, shape, pod, cause, lag);
        }
        if cluster.now.since(self.edited_at) > lag {
            let is_surplus = !cluster.set.range().contains(&pod.ordinal.unwrap());
            assert!(cause.is_removal() == is_surplus || self.pods[uid].released, "promise 3: {uid} goes for {cause}");
        }
        self.own_slots.extend((!pod.ready).then(|| (pod.ordinal.unwrap(), uid.into())));
        let facts = self.pods.get_mut(uid).unwrap();
        (facts.let_go_at, facts.deleted_by_host) = (Some(cluster.now), by_host);
        self.seen.insert(match cause {
            Cause::ScaleDown => "a scale-down",
            Cause::Shutdown => "a shutdown",
            Cause::Rollout => "a rollout",
            Cause::Eviction => "an eviction",
            Cause::Deletion => "a deletion",
            Cause::Repair => "a repair",
        });
    }

    fn check_verdicts(&mut self, now: Time, shape: &Shape, pod: &Pod, cause: Cause, by_host: bool) {
        let lasts = if by_host { HOST_ACTS_WITHIN + shape.latency } else { WEBHOOK_ACTS_WITHIN };
        let paused_for = self.paused_since.map_or(0, |since| now.since(since));
        assert!(paused_for <= lasts + shape.lag(), "{} goes while its policy is paused", pod.uid);
        for (policy, rule) in shape.voters(cause) {
            // One drain serves the rollout of a pod that someone has asked for.
            let serving = [Cause::Eviction, Cause::Deletion].into_iter().filter(|_| cause == Cause::Rollout);
            let preparations =
                serving.chain([cause]).filter_map(|it| self.pods[&pod.uid].preparations.get(&(it, policy)));
            let preparation = preparations.max_by_key(|preparation| preparation.since);
            let preparation =
                preparation.unwrap_or_else(|| panic!("promise 1: {} goes, and {policy} was not asked", pod.uid));
            // A webhook acts on the stored "go", which a newer answer replaces only once that is stored too.
            let stands = preparation.verdict == Verdict::Go || !by_host;
            if stands && preparation.last_go.is_some_and(|at| now.since(at) <= lasts) {
                continue;
            }
            let overrules =
                |it: &Deadline| it.releases && it.causes.contains(cause) && now >= preparation.since + it.after;
            let (uid, verdict, age) = (&pod.uid, preparation.verdict, preparation.last_go.map(|at| now.since(at)));
            assert!(
                rule.deadline.as_ref().is_some_and(overrules),
                "promise 1: {uid} goes on {policy}'s {verdict}, {age:?} ms after a go"
            );
            self.seen.insert("an overruled policy");
        }
    }

    /// What changed within `lag` is not held against the host, unless the host itself did it.
    fn check_budget(&mut self, cluster: &Cluster, shape: &Shape, pod: &Pod, cause: Cause, lag: Millis) {
        let (own, max) = (pod.ordinal.unwrap(), shape.max_unavailable());
        let is_known = |since: Time| cluster.now.since(since) >= lag;
        let is_down = |ordinal: &u32| self.down_since.get(ordinal).copied().is_some_and(is_known);
        if self.pods[&pod.uid].up_since.is_some_and(is_known) {
            let was_let_go = |other: &Pod| {
                other.terminating && self.pods[&other.uid].let_go_at.is_some() && !self.pods[&other.uid].released
            };
            let let_go = cluster.pods.iter().filter(|other| was_let_go(other)).filter_map(|other| other.ordinal);
            let down: BTreeSet<u32> = (0..=5).filter(is_down).chain(let_go).filter(|ordinal| *ordinal != own).collect();
            assert!(down.len() < max, "promise 2: {} goes while {down:?} are down", pod.uid);
        } else if is_down(&own) && !cause.is_removal() {
            // An ordered set neither makes nor mends a pod above one that is down.
            let can_start = |ordinal: &u32| !cluster.set.ordered || *ordinal < own;
            // A replacement that has not started goes in its predecessor's slot.
            let taken: Vec<_> = self.slots.keys().filter(|ordinal| **ordinal != own && can_start(ordinal)).collect();
            assert!(
                taken.len() < max || self.own_slots.contains_key(&own),
                "promise 2: {} goes while down, and {taken:?} have yet to start again",
                pod.uid
            );
            self.slots.insert(own, pod.uid.clone());
            self.seen.insert("a pod that went while down");
        }
        if cluster.set.ordered && !cause.is_removal() && is_known(self.edited_at) {
            let lower = cluster
                .set
                .range()
                .take_while(|ordinal| *ordinal < own)
                .find(|n| self.down_since.get(n).copied().is_some_and(is_known));
            assert_eq!(lower, None, "{} restarts above a pod that is down", pod.uid);
        }
    }

    /// The host is deleting a pod of its own accord.
    pub fn compare(&self, cluster: &Cluster, shape: &Shape, plain: &Plain, uid: &str, cause: Cause) {
        let Some(pod) = cluster.pods.iter().find(|pod| pod.uid == uid && !pod.terminating) else { return };
        let is_known = |since: Time| cluster.now.since(since) > shape.lag();
        if matches!(cause, Cause::Deletion | Cause::Repair) || !is_known(self.edited_at) {
            return;
        }
        assert!(!plain.keeps(pod), "promise 9: Kubernetes alone would have kept {uid}");
        // Kubernetes ends a rollout at the first pod that cannot start.
        let bad = Some(cluster.latest_revision()).filter(|revision| [CRASHING, MISSING].contains(revision));
        let is_spoilt = |other: &Pod| other.revision() == bad && !other.terminating && is_known(other.created_at);
        let wanted = cluster.pods.iter().filter(|other| cluster.set.range().contains(&other.ordinal.unwrap()));
        let spoilt = wanted.filter(|other| !other.ready && is_spoilt(other)).count();
        let spoils_more = cause == Cause::Rollout && spoilt >= shape.max_unavailable() && !self.pods[uid].released;
        assert!(!spoils_more, "promise 9: {uid} is given a template on which {spoilt} pods cannot start");
    }

    pub fn collected(&mut self, claim: &Claim, shape: &Shape) {
        let plain_deleted_it = self.claims.remove(&claim.ordinal) == Some(true);
        self.ran.remove(&claim.ordinal);
        if self.guard_lost {
            return;
        }
        assert!(plain_deleted_it, "promise 9: Kubernetes alone would have kept {}", claim.name);
        let facts = &self.pods[claim.pod_owner.as_ref().unwrap()];
        for (policy, _) in shape.voters(Cause::ScaleDown) {
            let age = facts.drained_at.get(&policy).zip(facts.left_at).map(|(go, left)| left.since(*go));
            assert!(
                age.is_some_and(|age| age <= GO_FREES_CLAIMS_WITHIN),
                "promise 1: {} is freed by a go of {age:?} ms",
                claim.name
            );
        }
        self.seen.insert("a collected claim");
    }

    /// The faults stopped long ago. Returns the kinds of event that happened.
    pub fn settled(&mut self, cluster: &Cluster, apps: &Apps) -> BTreeSet<&'static str> {
        let ordinals: BTreeSet<u32> = cluster.pods.iter().filter_map(|pod| pod.ordinal).collect();
        assert_eq!(ordinals, cluster.set.range().collect(), "the set is not at its size");
        for pod in &cluster.pods {
            let is_marked = pod.labels["serving"] != "yes" || pod.annotations.contains_key(PREPARED);
            assert!(!is_marked && !apps.is_drained(&pod.uid), "promise 4: {} was never undone", pod.uid);
        }
        assert!(cluster.claims.iter().all(|claim| claim.pod_owner.is_none()), "a claim is left to the gate for good");
        for claim in cluster.claims.iter().filter(|claim| ordinals.contains(&claim.ordinal)) {
            let is_exposed = cluster.set.deletes_claims && !cluster.set.takes_claims_along;
            assert_eq!(claim.anchor.is_hosts(), is_exposed, "{} has the wrong owners", claim.name);
        }
        std::mem::take(&mut self.seen)
    }
}
