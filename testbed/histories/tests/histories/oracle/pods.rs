//! Follows one workload's pods: whose word each went on, and for a StatefulSet its budget and its claims.

use std::collections::{BTreeMap, BTreeSet};

use crate::apps::{CRASHING, MISSING};
use crate::cluster::Cluster;
use crate::domain::model::*;
use crate::plain::Plain;
use crate::shape::Shape;

const HOST_ACTS_WITHIN: Millis = 10 * SECOND;
const WEBHOOK_ACTS_WITHIN: Millis = 15 * SECOND;
const GO_FREES_CLAIMS_WITHIN: Millis = 50 * SECOND;
const STARTED_AFTER: Millis = 30 * SECOND;
const OWNER_GONE: Time = Time(u64::MAX);

#[derive(Default)]
pub struct Oracle {
    /// The kinds of event that have happened.
    pub seen: BTreeSet<&'static str>,
    workload: usize,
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
    gates_have_opened: bool,
    has_lost_owner: bool,
    /// Its policies have been deleted, and the host has not come to rest since they came back.
    pub lacks_policies: bool,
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
    first_evicted: Option<Time>,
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
    pub fn of(workload: usize) -> Self {
        Self { workload, ..Self::default() }
    }

    /// Called after every change.
    pub fn observe(&mut self, cluster: &Cluster) {
        let now = cluster.now;
        for pod in &cluster.pods {
            if !self.pods.contains_key(&pod.uid) {
                self.pods.insert(pod.uid.clone(), PodFacts::default());
            }
            let facts = self.pods.get_mut(&pod.uid).unwrap();
            facts.up_since = pod.ready.then(|| facts.up_since.unwrap_or(now));
            facts.has_run = pod.has_run();
            let Some(ordinal) = pod.ordinal else { continue };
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
        self.seen.extend(cluster.claims.iter().any(|claim| claim.anchor.is_hosts()).then_some("an anchored claim"));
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

    /// Whoever deletes a Guard or its policies opens the gates, and takes away what it knew of the pods that have gone.
    pub fn gates_opened(&mut self) {
        self.gates_have_opened = true;
        self.slots.clear();
    }

    /// Until it is made again, the set wants nothing.
    pub fn owner_deleted(&mut self) {
        (self.edited_at, self.has_lost_owner) = (OWNER_GONE, true);
    }

    pub fn owner_recreated(&mut self, now: Time) {
        self.edited_at = now;
        self.slots.clear();
        self.seen.insert("a recreated owner");
    }

    pub fn plain_collected(&mut self, ordinals: impl IntoIterator<Item = u32>) {
        ordinals.into_iter().for_each(|ordinal| _ = self.claims.entry(ordinal).and_modify(|doomed| *doomed = true));
    }

    pub fn asked(&mut self, uid: &str, cause: Cause, now: Time) {
        let first = &mut self.pods.entry(uid.into()).or_default().first_evicted;
        *first = first.or((cause == Cause::Eviction).then_some(now));
    }

    pub fn is_overdue(&self, uid: &str, shape: &Shape, now: Time) -> bool {
        self.pods[uid].first_evicted.zip(shape.max_eviction_hold).is_some_and(|(since, most)| now >= since + most)
    }

    pub fn is_released(&self, uid: &str) -> bool {
        self.pods[uid].released
    }

    pub fn has_lost_owner(&self) -> bool {
        self.has_lost_owner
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
            Question::Join { .. } => _ = self.seen.insert("a pod that joined"),
            _ => {}
        }
    }

    fn prepared(&mut self, cluster: &Cluster, policy: usize, departure: &Departure, verdict: Verdict, asked_at: Time) {
        let Departure { pod, cause, never_ran, .. } = departure;
        assert!(pod.annotations.contains_key(PREPARED), "promise 4: {} is prepared with no record of it", pod.name);
        let facts = self.pods.get_mut(&pod.uid).expect("promise 3: a pod that never was");
        // The pod itself may have started, or gone, since the host looked.
        let another_ran =
            pod.ordinal.is_some_and(|n| self.ran.contains(&n)) && !facts.has_run && facts.left_at.is_none();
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
        let (lag, is_released) = (if by_host { shape.lag() } else { shape.latency }, self.pods[uid].released);
        self.seen.extend(is_released.then_some("a released pod"));
        if !is_released && !self.lacks_policies {
            self.check_verdicts(cluster.now, shape, pod, cause, by_host);
        }
        if let Some(ordinal) = pod.ordinal {
            if !is_released && !self.lacks_policies {
                self.check_budget(cluster, shape, pod, cause, lag);
            }
            let is_due = cause.is_removal() != cluster.set.range().contains(&ordinal);
            assert!(
                is_due || is_released || cluster.now.since(self.edited_at) <= lag,
                "promise 3: {uid} goes for {cause}"
            );
            self.own_slots.extend((!pod.ready).then(|| (ordinal, uid.into())));
        }
        let facts = self.pods.get_mut(uid).unwrap();
        (facts.let_go_at, facts.deleted_by_host) = (Some(cluster.now), by_host);
        self.seen.insert(match cause {
            Cause::ScaleDown => "a scale-down",
            Cause::Shutdown => "a shutdown",
            Cause::Rollout => "a rollout",
            Cause::Eviction => "an eviction",
            Cause::Deletion => "a deletion",
            Cause::Repair => "a repair",
            Cause::ScaleUp => panic!("promise 9: {uid} is let go for a scale-up"),
        });
    }

    fn check_verdicts(&mut self, now: Time, shape: &Shape, pod: &Pod, cause: Cause, by_host: bool) {
        let lasts = if by_host { HOST_ACTS_WITHIN } else { WEBHOOK_ACTS_WITHIN } + shape.latency;
        if self.is_overdue(&pod.uid, shape, now) {
            self.seen.insert("an overdue eviction");
            return;
        }
        let paused_for = self.paused_since.map_or(0, |since| now.since(since));
        assert!(paused_for <= lasts + shape.lag(), "{} goes while its policy is paused", pod.uid);
        for (policy, rule) in shape.voters(self.workload, cause) {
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
            self.seen.insert("a deadline that passed");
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
        if self.gates_have_opened {
            return;
        }
        assert!(plain_deleted_it, "promise 9: Kubernetes alone would have kept {}", claim.name);
        let facts = &self.pods[claim.pod_owner.as_ref().unwrap()];
        for (policy, _) in shape.voters(self.workload, Cause::ScaleDown) {
            let age = facts.drained_at.get(&policy).zip(facts.left_at).map(|(go, left)| left.since(*go));
            assert!(
                age.is_some_and(|age| age <= GO_FREES_CLAIMS_WITHIN),
                "promise 1: {} is freed by a go of {age:?} ms",
                claim.name
            );
        }
        self.seen.insert("a collected claim");
    }
}
