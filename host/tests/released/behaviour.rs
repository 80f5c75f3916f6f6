//! The pure parts, run end to end. Only outcomes are asserted, so the planner may take other steps to reach them.

use offramp::model::*;
use offramp::plan::{self, Action, Admission, ClaimChange, Memory, Plea, Step};
use offramp::policy::Spec;
use offramp::sim::Cluster;
use offramp::{names, policy, record, sandbox};

const POLICY: &str = "
selector: {matchLabels: {app: db}}
whileLeaving: {labels: {serving: 'no'}}
deadline: {after: 10m, then: release}
";

fn labels(key: &str, value: &str) -> Labels {
    [(key.into(), value.into())].into()
}

/// A StatefulSet of three ready pods under one policy.
struct Rig {
    cluster: Cluster,
    memory: Memory,
    rules: Vec<Rule>,
    outcomes: Vec<Outcome>,
}

impl Rig {
    fn new() -> Self {
        let set = Set {
            name: "db".into(),
            uid: "db-uid".into(),
            replicas: 3,
            selector: Selector { match_labels: labels("app", "db"), match_expressions: Vec::new() },
            template_labels: labels("app", "db"),
            strategy: Strategy::Rolling { partition: 0 },
            claim_templates: vec!["data".into()],
            deletes_claims: true,
            ..Set::default()
        };
        let abilities = Abilities { removal: true, ..Abilities::default() };
        let rules = vec![Spec::parse(POLICY).unwrap().rule("drain", "sha256:0", abilities, Some(&set.selector))];
        let template = Pod { containers: vec![Container::default()], ..Pod::default() };
        let mut cluster = Cluster::new(set, template, Time(1_800_000_000_000));
        for ordinal in 0..3 {
            cluster.create(ordinal);
            cluster.run(&format!("db-{ordinal}"), true);
        }
        let mut rig = Self { cluster, memory: Memory::default(), rules, outcomes: Vec::new() };
        rig.settle(Verdict::Wait);
        rig
    }

    fn view(&self) -> View {
        self.cluster.view(self.rules.clone())
    }

    fn ledger(&self) -> &Ledger {
        self.cluster.guard.as_ref().unwrap()
    }

    fn scale(&mut self, replicas: u32) {
        self.cluster.edit_set(|set| set.replicas = replicas);
        while self.cluster.reconcile().is_some() {}
    }

    /// Plans until nothing is left to do at this instant, while the policy gives this verdict on every departure.
    fn settle(&mut self, verdict: Verdict) {
        for _ in 0..1000 {
            let now = self.cluster.now;
            match plan::plan(&self.view(), self.cluster.guard.as_ref(), &self.memory) {
                Step::Store { ledger, .. } => {
                    self.memory.prune(&ledger, now);
                    self.cluster.store(Some(ledger));
                }
                Step::Act(action) => self.memory.acted(&action, self.cluster.act(&action), now),
                Step::Ask(round) => {
                    let answers = round.questions.iter().map(|(_, question)| self.answer(question, verdict)).collect();
                    self.memory.heard(round, answers, now);
                }
                Step::Dissolve => self.cluster.store(None),
                Step::Rest(_) => return,
            }
        }
        panic!("the planner never rests");
    }

    fn answer(&mut self, question: &Question, verdict: Verdict) -> Answer {
        if let Question::Finish { outcome, .. } = question {
            self.outcomes.push(outcome.clone());
            return Answer::new(Verdict::Done, "");
        }
        Answer::new(verdict, "2 jobs left")
    }

    /// Lets a minute pass, in which terminating pods go and their released claims are collected.
    fn pass_a_minute(&mut self, verdict: Verdict) {
        for _ in 0..60 {
            self.cluster.now = self.cluster.now + SECOND;
            self.cluster.pods.retain(|pod| !pod.terminating);
            while self.cluster.reconcile().is_some() || self.cluster.collect().is_some() {}
            self.settle(verdict);
        }
    }
}

#[test]
fn a_scale_down_waits_for_its_policy_and_then_takes_the_pods_and_their_claims() {
    let mut rig = Rig::new();
    rig.scale(1);
    rig.pass_a_minute(Verdict::Wait);
    let (view, ledger) = (rig.view(), rig.ledger());
    assert_eq!(view.pods.iter().filter(|pod| pod.is_staying()).count(), 3);
    assert_eq!(view.pod("db-2").unwrap().labels["serving"], "no");
    let procedure = ledger.current("db-2").unwrap();
    assert_eq!((procedure.cause, procedure.phase), (Cause::ScaleDown, Phase::Preparing));
    assert!(procedure.is_under_way() && procedure.takes_budget() && !procedure.is_stuck() && !procedure.is_concluded());
    assert_eq!(ledger.at_work().collect::<Vec<_>>(), [procedure]);
    assert_eq!(ledger.queue[0].pod, "db-1");
    assert_eq!(ledger.summary(), "db-2 (scale-down): drain: 2 jobs left");

    rig.pass_a_minute(Verdict::Go);
    let (view, ledger) = (rig.view(), rig.ledger());
    assert_eq!(view.pods.iter().map(|pod| &pod.name).collect::<Vec<_>>(), ["db-0"]);
    assert_eq!(view.claims.iter().map(|claim| &claim.name).collect::<Vec<_>>(), ["data-db-0"]);
    assert!(ledger.procedures.is_empty() && ledger.queue.is_empty() && ledger.members == [0].into());
    assert!(!rig.outcomes.is_empty() && rig.outcomes.iter().all(|outcome| *outcome == Outcome::Left));
}

#[test]
fn a_scale_down_that_is_called_off_is_undone() {
    let mut rig = Rig::new();
    rig.scale(2);
    rig.pass_a_minute(Verdict::Wait);
    rig.scale(3);
    rig.pass_a_minute(Verdict::Wait);
    assert_eq!(rig.outcomes.last(), Some(&Outcome::CalledOff));
    assert!(!rig.cluster.pod("db-2").unwrap().labels.contains_key("serving") && rig.ledger().procedures.is_empty());
}

#[test]
fn an_eviction_is_admitted_once_its_policy_agrees() {
    let mut rig = Rig::new();
    let pod = rig.cluster.pod("db-1").unwrap().clone();
    let plea = Plea { pod: &pod, cause: Cause::Eviction, by: "admin", lapses: true, waiting_until: None };
    let Admission::NotYet(_, Some(noted)) = plan::admit(&rig.view(), rig.ledger(), &plea) else {
        panic!("the first plea is refused and noted");
    };
    assert_eq!(noted.request(&pod.uid, Cause::Eviction).unwrap().by, "admin");
    rig.cluster.store(Some(noted));
    rig.settle(Verdict::Wait);
    assert!(rig.cluster.admit("db-1", Cause::Eviction).unwrap_err().contains("2 jobs left"));

    rig.cluster.now = rig.cluster.now + 10 * SECOND;
    rig.settle(Verdict::Go);
    let Admission::Yes(admitted) = plan::admit(&rig.view(), rig.ledger(), &plea) else {
        panic!("a cleared pod is admitted");
    };
    assert_eq!(admitted.current("db-1").unwrap().admitted_at, Some(rig.cluster.now));
}

#[test]
fn forecasts_name_what_is_due_and_what_is_in_its_way() {
    let mut rig = Rig::new();
    assert!(plan::due(&rig.view()).is_empty());
    let first = rig.cluster.pod("db-0").unwrap().clone();
    assert_eq!(plan::departure_of(&rig.view(), rig.ledger(), &first, Cause::Eviction).1, None);

    rig.scale(2);
    let due: Vec<_> = plan::due(&rig.view()).iter().map(|due| (due.pod.ordinal, due.cause, due.claims)).collect();
    assert_eq!(due, [(Some(2), Cause::ScaleDown, ClaimFate::Deleted)]);
    rig.settle(Verdict::Wait);
    let (departure, obstacle) = plan::departure_of(&rig.view(), rig.ledger(), &first, Cause::Eviction);
    assert_eq!((departure.claims, departure.never_ran), (ClaimFate::Kept, false));
    assert_eq!(departure.workload.in_flight, ["db-2"]);
    assert!(obstacle.unwrap().contains("db-2"));
}

#[test]
fn repair_checks_cover_each_pod_and_only_a_whole_set() {
    let mut rig = Rig::new();
    assert_eq!(plan::repair_checks(&rig.view()), (Vec::new(), None));
    rig.rules[0].abilities.repair = true;
    let (pods, set) = plan::repair_checks(&rig.view());
    assert_eq!(pods.iter().map(Question::name).collect::<Vec<_>>(), ["check-pod"; 3]);
    assert_eq!(set.unwrap().name(), "check-set");
    rig.cluster.remove("db-1");
    let (pods, set) = plan::repair_checks(&rig.view());
    assert_eq!((pods.len(), set), (2, None));
}

#[test]
fn last_rites_free_a_claim_that_blocks_its_pod() {
    let mut view = Rig::new().view();
    assert!(plan::last_rites(&view).is_empty());
    let uid = view.pods[0].uid.clone();
    let claim = &mut view.claims[0];
    (claim.pod_owner, claim.blocks_owner) = (Some(uid.clone()), true);
    let (name, version) = (claim.name.clone(), claim.version.clone());
    let change = ClaimChange::Attach { pod: "db-0".into(), uid };
    assert_eq!(plan::last_rites(&view), [Action::Claim { name, version, change }]);
}

#[test]
fn a_view_finds_its_parts() {
    let mut rig = Rig::new();
    rig.scale(2);
    let mut view = rig.view();
    view.pods.reverse();
    view.sort_pods();
    assert_eq!(view.pod(&view.pod_name(0)), view.pods.first());
    assert_eq!(view.pod_by_uid(&view.pods[2].uid), view.pod("db-2"));
    assert_eq!((view.rule("drain"), view.rule("other")), (rig.rules.first(), None));
    assert_eq!(view.claims_of(Some(1)).map(|claim| &claim.name).collect::<Vec<_>>(), ["data-db-1"]);
    assert_eq!([Some(1), Some(2), None].map(|ordinal| view.is_out_of_range(ordinal)), [false, true, false]);
    assert_eq!(view.removal_cause(), Cause::ScaleDown);
    rig.cluster.edit_set(|set| (set.replicas, set.deletes_claims) = (0, false));
    assert_eq!(rig.view().removal_cause(), Cause::Shutdown);
}

#[test]
fn a_spec_becomes_a_rule() {
    let abilities = Abilities { removal: true, ..Abilities::default() };
    let rule = |more: &str, selector: Option<&Selector>| {
        Spec::parse(&format!("{POLICY}{more}")).unwrap().rule("drain", "sha256:0", abilities, selector)
    };
    let any = Selector::default();
    let expected = Rule {
        name: "drain".into(),
        digest: "sha256:0".into(),
        standing: Standing::Active,
        abilities,
        max_unavailable: 1,
        while_leaving: labels("serving", "no"),
        deadline: Some(Deadline { after: 10 * MINUTE, releases: true }),
        holds_evictions: true,
    };
    assert_eq!(rule("", Some(&any)), expected);
    assert_eq!(rule("maxUnavailable: 2", Some(&any)).max_unavailable, 2);
    assert!(!rule("evictionsWhenHostDown: allow", Some(&any)).holds_evictions);
    assert_eq!(rule("mode: paused", Some(&any)).standing, Standing::Paused);
    assert_eq!(rule("mode: observe", Some(&any)).standing, Standing::Retired);
    assert!(matches!(
        rule("", Some(&Selector { match_labels: labels("serving", "yes"), ..any })).standing,
        Standing::Unusable(_)
    ));
    assert_eq!(rule("", None), Rule { while_leaving: Default::default(), ..expected });
}

#[test]
fn what_clusters_and_files_store_keeps_its_name() {
    assert_eq!([RELEASED, KEPT], ["offramp.dev/released", "offramp.dev/kept"]);
    assert_eq!([names::GROUP, names::ADMITTED], ["offramp.dev", "offramp.dev/admitted"]);
    assert_eq!([names::HOST, names::DEFAULT_NAMESPACE], ["offramp", "offramp-system"]);
    assert_eq!(names::CERTIFICATE_SECRET, "offramp-webhook");
    assert_eq!([names::WEBHOOK_PORT, names::HEALTH_PORT], [9443, 9090]);
    assert_eq!(policy::LABEL, "offramp.dev/policy");
    assert_eq!([policy::SPEC_KEY, policy::MODULE_KEY], ["policy.yaml", "policy.wasm"]);
    assert_eq!((record::FORMAT, sandbox::COMPILE_COMMAND), (1, "compile-stdin"));
}
