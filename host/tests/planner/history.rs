//! One random history: users, Kubernetes, plugins and a crashing host, in any order.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use offramp::model::*;
use offramp::plan::{self, Action, Memory, Step};
use offramp::sim::Cluster;

use crate::oracle::{Oracle, Tally};

const FAULTY_STEPS: usize = 120;

struct History {
    seed: u64,
    random: Rng,
    cluster: Cluster,
    rules: Vec<Rule>,
    memory: Memory,
    /// What the host last read, which the cluster may have moved on from.
    look: Option<(View, Option<Ledger>, u64)>,
    /// Its cache of claims, which lags further.
    cached_claims: Vec<Claim>,
    /// Admitted evictions that have not landed, and until when they may.
    in_flight: Vec<(String, String, Time)>,
    sick: BTreeSet<String>,
    faulty: bool,
    oracle: Oracle,
    trace: Vec<String>,
}

pub fn run(seed: u64) -> Tally {
    let mut history = History::new(seed);
    history.settle();
    history.faulty = true;
    for _ in 0..FAULTY_STEPS {
        match history.random.u8(..100) {
            0..55 => drop(history.host_step()),
            55..75 => drop(history.kubernetes_step()),
            75..85 => history.user_step(),
            85..92 => history.fault(),
            _ => {
                let time = history.random.u64(..12 * SECOND);
                history.pass(time);
            }
        }
    }
    history.faulty = false;
    history.settle();
    history.check_settled();
    std::mem::take(&mut history.oracle.tally)
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let set = Set {
            name: "db".into(),
            uid: "set".into(),
            replicas: random.u32(2..=4),
            template_labels: [("serving".into(), "yes".into())].into(),
            ordered: random.bool(),
            strategy: Strategy::Rolling { partition: 0 },
            claim_templates: vec!["data".into()],
            deletes_claims: random.bool(),
            ..Set::default()
        };
        let template = Pod { containers: vec![Container::default()], ..Pod::default() };
        let max_unavailable = if random.u8(..4) == 0 { 2 } else { 1 };
        let rule = |n: usize| Rule {
            name: format!("policy-{n}"),
            digest: String::new(),
            standing: Standing::Active,
            abilities: Abilities {
                removal: true,
                repair: n == 0 && seed.is_multiple_of(3),
                order: n == 1,
                ..Abilities::default()
            },
            max_unavailable: max_unavailable + n as u32,
            while_leaving: [("serving".into(), "no".into())].into(),
            deadline: None,
            holds_evictions: true,
        };
        let rules = (0..random.usize(1..=2)).map(rule).collect();
        let mut oracle = Oracle::default();
        oracle.max_unavailable = max_unavailable as usize;
        let (memory, look, cached_claims, in_flight, sick, trace) = Default::default();
        let cluster = Cluster::new(set, template, Time(1_000_000));
        Self {
            seed,
            random,
            cluster,
            rules,
            memory,
            look,
            cached_claims,
            in_flight,
            sick,
            faulty: false,
            oracle,
            trace,
        }
    }

    fn note(&mut self, what: impl FnOnce() -> String) {
        static TRACING: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| std::env::var_os("OFFRAMP_SEED").is_some());
        if *TRACING {
            self.trace.push(format!("{:>7} {}", self.cluster.now.0 - 1_000_000, what()));
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.faulty && self.random.u8(..100) < percent
    }

    fn any_pod(&mut self) -> Option<Arc<Pod>> {
        self.random.choice(&self.cluster.pods).cloned()
    }

    fn pass(&mut self, time: Millis) {
        self.cluster.now = self.cluster.now + time;
        self.look = None;
        self.in_flight.retain(|(.., until)| self.cluster.now < *until);
    }

    /// Returns the time to rest until, if there was nothing to do.
    fn host_step(&mut self) -> Option<Option<Time>> {
        if !self.chance(30) {
            self.cached_claims = self.cluster.claims.clone();
        }
        let (view, ledger, version) = self.look.take().unwrap_or_else(|| {
            let view = View { claims: self.cached_claims.clone(), ..self.cluster.view(self.rules.clone()) };
            (view, self.cluster.guard.clone(), self.cluster.guard_version)
        });
        if self.chance(15) {
            self.look = Some((view, ledger, version));
            return None;
        }
        let now = view.now;
        match plan::plan(&view, ledger.as_ref(), &self.memory) {
            Step::Rest(until) => return Some(until),
            Step::Dissolve => panic!("the Guard was dissolved under a policy"),
            Step::Store { .. } if version != self.cluster.guard_version => {}
            Step::Store { ledger: next, .. } => {
                self.check_starts(&view, ledger.as_ref(), &next);
                self.note(|| {
                    format!(
                        "store {:?} members {:?}",
                        next.procedures.iter().map(|p| (&p.uid, p.cause, p.phase, &p.status)).collect::<Vec<_>>(),
                        next.members
                    )
                });
                self.memory.prune(&next, now);
                self.cluster.store(Some(next.clone()));
                self.look = Some((view, Some(next), self.cluster.guard_version)).filter(|_| self.faulty);
            }
            Step::Act(action) => {
                let result =
                    if self.chance(10) { Err("the API server is busy".into()) } else { self.act(&view, &action) };
                self.note(|| format!("{action}: {result:?}"));
                self.memory.acted(&action, result, now);
            }
            Step::Ask(round) => {
                let answers = round.questions.iter().map(|(policy, question)| self.answer(policy, question)).collect();
                self.oracle.note_drained(self.rules.len());
                self.memory.heard(round, answers, now);
            }
        }
        None
    }

    fn act(&mut self, view: &View, action: &Action) -> Result<(), String> {
        if let Action::Delete { uid, cause, .. } = action {
            self.oracle.lets_go(view, uid, *cause);
        }
        self.cluster.act(action)
    }

    fn check_starts(&self, view: &View, before: Option<&Ledger>, after: &Ledger) {
        let is_new = |p: &&Procedure| p.phase == Phase::Preparing && before.is_none_or(|before| p.id > before.last_id);
        // A removal takes over the budget of the restart that it replaces.
        let inherits = |p: &Procedure| {
            p.cause.is_removal() && after.procedures.iter().any(|other| other.pod == p.pod && other.id != p.id)
        };
        for procedure in
            after.procedures.iter().filter(is_new).filter(|p| !inherits(p) && view.pod(&p.pod).unwrap().ready)
        {
            self.oracle.starts(view, &procedure.pod);
        }
    }

    fn answer(&mut self, policy: &str, question: &Question) -> Answer {
        let mut answer = match question {
            _ if self.chance(25) => Answer::new(*self.random.choice(&[Verdict::Wait, Verdict::Failed]).unwrap(), "no"),
            Question::Prepare { .. } | Question::Finish { .. } if self.chance(5) => Answer::new(Verdict::Blocked, "no"),
            Question::Prepare { .. } => Answer::new(Verdict::Go, "yes"),
            Question::Finish { .. } => Answer::new(Verdict::Done, ""),
            Question::Next { candidates, .. } => {
                Answer { pod: self.random.choice(candidates).cloned(), ..Answer::new(Verdict::Next, "") }
            }
            Question::CheckPod { pod, .. } if self.sick.contains(&pod.uid) => {
                Answer { pod: Some(pod.name.clone()), ..Answer::new(Verdict::Replace, "sick") }
            }
            _ => Answer::new(Verdict::Healthy, ""),
        };
        answer.retry_after = Some(SECOND);
        self.note(|| format!("{policy} {} {:?}: {answer}", question.name(), question.subject().map(|pod| &pod.uid)));
        self.oracle.answered(policy, question, answer.verdict, self.cluster.guard.as_ref(), self.cluster.now);
        answer
    }

    /// Returns whether anything happened.
    fn kubernetes_step(&mut self) -> bool {
        let first = self.random.usize(..4);
        (0..4).any(|turn| match (first + turn) % 4 {
            0 => self.cluster.reconcile().inspect(|what| self.note(|| what.clone())).is_some(),
            1 => self.cluster.collect().inspect(|claim| self.oracle.collected(claim)).is_some(),
            2 => self.in_flight.pop().map(|(pod, uid, _)| self.cluster.terminate(&pod, &uid)).is_some(),
            _ => self.kubelet_step(),
        })
    }

    fn kubelet_step(&mut self) -> bool {
        let broken = |pod: &Pod| {
            pod.revision().is_some_and(|revision| revision.starts_with("bad")) || self.sick.contains(&pod.uid)
        };
        let due: Vec<_> = self
            .cluster
            .pods
            .iter()
            .filter(|pod| pod.terminating || !pod.has_run() || !pod.ready && !broken(pod))
            .collect();
        let Some(pod) = self.random.choice(due).cloned() else { return false };
        match (pod.terminating, broken(&pod)) {
            (true, _) => self.cluster.remove(&pod.name),
            (false, true) => self.cluster.crash(&pod.name),
            (false, false) => self.cluster.run(&pod.name, true),
        }
        self.note(|| format!("kubelet: {} {}", pod.uid, if pod.terminating { "goes" } else { "runs" }));
        true
    }

    fn user_step(&mut self) {
        let choice = self.random.u8(..10);
        match choice {
            0..3 => {
                let replicas = self.random.u32(..=5);
                self.cluster.edit_set(|set| set.replicas = replicas);
            }
            3 => {
                let first = self.random.u32(..=1);
                self.cluster.edit_set(|set| set.first_ordinal = first);
            }
            4..6 => self.cluster.change_template(self.random.choice(["db-1", "db-2", "db-3", "bad"]).unwrap().into()),
            _ => {
                // An evictor that is under way usually asks again.
                let asked = self
                    .cluster
                    .guard
                    .iter()
                    .flat_map(|ledger| &ledger.requests)
                    .find(|request| request.cause == Cause::Eviction);
                let Some(pod) =
                    asked.and_then(|request| self.cluster.pod(&request.pod).cloned()).or_else(|| self.any_pod())
                else {
                    return;
                };
                let cause = if choice == 9 { Cause::Deletion } else { Cause::Eviction };
                let admitted = self.cluster.admit(&pod.name, cause);
                self.note(|| format!("{cause} of {}: {admitted:?}", pod.uid));
                if admitted.is_ok() && !pod.terminating {
                    let cleared = self.cluster.guard.as_ref().and_then(|ledger| ledger.current(&pod.name)).unwrap();
                    assert!(
                        cleared.votes.iter().all(|vote| vote.verdict == Verdict::Go),
                        "promise 1: {} was admitted",
                        pod.name
                    );
                    if cause == Cause::Eviction {
                        self.oracle.lets_go(&self.cluster.view(self.rules.clone()), &pod.uid, cause);
                    }
                    self.in_flight.push((pod.name.clone(), pod.uid.clone(), self.cluster.now + 30 * SECOND));
                }
            }
        }
        let (range, revision) = (self.cluster.set.range(), self.cluster.set.generation);
        self.note(|| format!("user {choice}: range {range:?}, generation {revision}"));
    }

    fn fault(&mut self) {
        let (choice, pod) = (self.random.u8(..6), self.any_pod());
        self.note(|| format!("fault {choice} on {:?}", pod.as_ref().map(|pod| &pod.uid)));
        match (choice, pod) {
            (0, Some(pod)) => self.cluster.remove(&pod.name),
            (1, Some(pod)) if pod.has_run() => self.cluster.run(&pod.name, false),
            (2, Some(pod)) if self.rules[0].abilities.repair && pod.has_run() => {
                self.sick.insert(pod.uid.clone());
                self.cluster.crash(&pod.name);
            }
            // The host crashes, between whichever two writes it had come to.
            _ => (self.memory, self.look) = Default::default(),
        }
    }

    /// With no more faults, everything must come to rest.
    fn settle(&mut self) {
        self.cluster.change_template("db-9".into());
        self.look = None;
        let mut quiet = 0;
        for _ in 0..2000 {
            match (self.kubernetes_step(), self.host_step()) {
                (false, Some(until)) => {
                    // Nothing is brought back while the set is shut down.
                    let busy = |p: &Procedure| p.takes_budget() || !self.cluster.set.is_shut_down();
                    let ledger = self.cluster.guard.as_ref().unwrap();
                    if !ledger.at_work().any(busy)
                        && ledger.queue.is_empty()
                        && ledger.requests.is_empty()
                        && self.is_healthy()
                    {
                        quiet += 1;
                        if quiet == 2 {
                            return;
                        }
                    } else {
                        self.pass(until.expect("the host rests for good with work left").since(self.cluster.now));
                    }
                }
                _ => quiet = 0,
            }
        }
        panic!("the set did not settle: {:#?}", self.cluster.guard);
    }

    fn is_healthy(&self) -> bool {
        let Cluster { pods, claims, set, .. } = &self.cluster;
        pods.len() == set.range().len()
            && pods.iter().all(|pod| pod.ready)
            && claims.iter().all(|it| it.pod_owner.is_none())
    }

    fn check_settled(&self) {
        let Cluster { set, pods, guard, .. } = &self.cluster;
        let ordinals: BTreeSet<u32> = pods.iter().filter_map(|pod| pod.ordinal).collect();
        assert_eq!(ordinals, set.range().collect(), "the set is not at its size");
        for pod in pods {
            assert_eq!(
                (pod.revision(), pod.labels["serving"].as_str()),
                (Some("db-9"), "yes"),
                "{} was left behind",
                pod.name
            );
        }
        let paused = |name: &String| guard.as_ref().unwrap().current(name).is_some_and(|p| !p.takes_budget());
        let unfinished: Vec<_> = self.oracle.open.iter().filter(|(_, name)| !paused(name)).collect();
        assert!(unfinished.is_empty(), "promise 4: {unfinished:?} never ended");
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\nrun again with OFFRAMP_SEED={}", self.trace.join("\n"), self.seed);
        }
    }
}
