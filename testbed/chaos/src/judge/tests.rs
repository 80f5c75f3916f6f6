//! Each rule fires on a small record, and is silent on its nearest innocent neighbour.

use std::time::Duration;

use super::{Rule, Scene, ending, first_breach};
use crate::record::{Claim, Entry, Exchange, Fact, Life, Mark, Pod, PodId, Which};
use crate::steps::{Request, Way};
use crate::world::{
    ABORTED, BUILDS, Budget, Hours, Kind, Pdb, PdbLimit, Policy, Sharing, Template, Update, WhenScaled, Workload,
};

const SET: Kind = set(WhenScaled::Retain);
const SURGING: Kind = Kind::Rolling { max_surge: 1, max_unavailable: 0 };
const CANARY: Kind = Kind::Canary { max_surge: 1, max_unavailable: 0 };
const EVICTION: Request = Request { way: Way::Evict, tries: None };

const fn set(claims: WhenScaled) -> Kind {
    Kind::Set { parallel: true, update: Update::Rolling { partition: 0 }, claims: Some(claims) }
}

fn workload(name: &'static str, kind: Kind, replicas: u32) -> Workload {
    let template = Template::default();
    Workload { name, kind, replicas, largest: 4, template, paused: false, orphaned: false, pdb: None }
}

fn policy() -> Policy {
    let (budget, sharing, hours) = (Budget::Pods(1), Sharing::Apart, Hours::Always);
    Policy { budget, sharing, hours, replace_first: false, rolls_on_delete: false, tier: String::new() }
}

fn id(name: &str) -> PodId {
    PodId { name: name.into(), uid: name.into() }
}

/// The pods with even numbers are on one node, and the others on another.
fn ready(name: &str) -> Pod {
    let (workload, node) = (name[..1].into(), if name.ends_with(['0', '2', '4']) { "even" } else { "odd" });
    Pod { id: id(name), workload, node: Some(node.into()), running: true, ready: true, owned: true, ..Pod::default() }
}

fn build(name: &str, owned: bool) -> Pod {
    Pod { workload: BUILDS.into(), owned, ..ready(name) }
}

fn claim(which: Which, pod: &str, deleted: bool) -> Fact {
    Fact::Claim(which, Claim { pod: pod.into(), uid: pod.into(), deleted })
}

#[derive(Clone, Default)]
struct Story {
    record: Vec<Entry>,
    now: Duration,
}

impl Story {
    /// Workloads `a` and `b` have each had three ready pods for a minute, on both sides.
    fn with(kind: Kind, policy: Policy) -> Self {
        let mut story = Self::default().then(Fact::Policy(Some(policy)));
        for workload in ["a", "b"].map(|name| workload(name, kind, 3)) {
            story = story.then(Fact::Wanted(workload.clone()));
            for name in workload.pod_names(0..3) {
                story = story.see(ready(&name)).then(Fact::Pod(Which::Twin, ready(&name)));
                story = story.then(claim(Which::Twin, &name, false));
            }
        }
        story.wait(60)
    }

    fn of(kind: Kind) -> Self {
        Self::with(kind, policy())
    }

    /// Beside them run `ci-0`, which has no owner, and `ci-1`, which has a Job.
    fn with_builds(policy: Policy) -> Self {
        Self::with(SET, policy).see(build("ci-0", false)).see(build("ci-1", true)).wait(60)
    }

    fn then(mut self, fact: Fact) -> Self {
        self.record.push(Entry { at: self.now, fact });
        self
    }

    fn wait(self, seconds: u64) -> Self {
        Self { now: self.now + Duration::from_secs(seconds), ..self }
    }

    fn see(self, pod: Pod) -> Self {
        self.then(Fact::Pod(Which::Guarded, pod))
    }

    fn prepare(self, pod: &str, cause: &str) -> Self {
        self.then(Fact::App(id(pod), Exchange::Prepare { cause: cause.into() }))
    }

    fn drain(self, pod: &str) -> Self {
        self.prepare(pod, "eviction").then(Fact::App(id(pod), Exchange::SaidYes))
    }

    fn restore(self, pod: &str) -> Self {
        self.then(Fact::App(id(pod), Exchange::Restore))
    }

    fn crash(self, pod: &str) -> Self {
        self.see(Pod { running: false, ready: false, ..ready(pod) })
    }

    fn remove(self, pod: &str) -> Self {
        self.see(Pod { life: Life::Gone, ..ready(pod) })
    }

    fn notice(self, node: &str) -> Self {
        self.then(Fact::Notice(node.into()))
    }

    fn death(self, node: &str) -> Self {
        self.then(Fact::NodeDead(node.into()))
    }

    fn broken(self) -> Option<Rule> {
        first_breach(&self.record).map(|breach| breach.rule)
    }

    fn broken_at_the_end(self) -> Option<Rule> {
        let scene = Scene::after(&self.record);
        ending::stall(&scene).or_else(|| ending::leftover(&scene)).map(|breach| breach.rule)
    }
}

#[test]
fn a_pod_goes_only_on_a_yes_that_still_stands() {
    let story = || Story::of(SET);
    assert_eq!(story().drain("a-0").remove("a-0").broken(), None);
    assert_eq!(story().remove("a-0").broken(), Some(Rule::Consent));
    assert_eq!(story().prepare("a-0", "rollout").remove("a-0").broken(), Some(Rule::Consent));
    assert_eq!(story().drain("a-0").restore("a-0").remove("a-0").broken(), Some(Rule::Consent));
    let restarted = story().drain("a-0").crash("a-0").see(ready("a-0"));
    assert_eq!(restarted.wait(10).remove("a-0").broken(), Some(Rule::Consent));
}

#[test]
fn what_cannot_be_held_needs_no_yes() {
    let story = || Story::of(SET);
    assert_eq!(story().crash("a-0").remove("a-0").broken(), None);
    assert_eq!(story().then(Fact::Doomed(id("a-0"))).remove("a-0").broken(), None);
    assert_eq!(story().then(Fact::Policy(None)).remove("a-0").broken(), None);
    assert_eq!(story().see(Pod { owned: false, ..ready("a-0") }).remove("a-0").broken(), None);
}

#[test]
fn the_ceiling_overrules_the_app_but_not_the_budget() {
    let asked = || Story::of(SET).then(Fact::Asked(id("a-0"), EVICTION));
    assert_eq!(asked().wait(10).remove("a-0").broken(), Some(Rule::Consent));
    assert_eq!(asked().wait(15).remove("a-0").broken(), None);
    assert_eq!(asked().crash("a-1").wait(15).remove("a-0").broken(), Some(Rule::Budget));
}

#[test]
fn a_budget_counts_drains_at_once_and_crashes_after_a_lag() {
    for kind in [SET, SURGING] {
        let story = || Story::of(kind);
        assert_eq!(story().drain("a-0").drain("a-1").broken(), Some(Rule::Budget));
        assert_eq!(story().drain("a-0").remove("a-0").drain("a-1").broken(), Some(Rule::Budget));
        assert_eq!(story().drain("a-0").restore("a-0").drain("a-1").broken(), None);
        assert_eq!(story().crash("a-0").wait(1).drain("a-1").broken(), None);
        assert_eq!(story().crash("a-0").wait(10).drain("a-1").broken(), Some(Rule::Budget));
        assert_eq!(story().drain("a-1").crash("a-0").wait(10).remove("a-1").broken(), Some(Rule::Budget));
    }
}

#[test]
fn a_percentage_that_shrinks_lets_its_drains_end_and_no_more_begin() {
    let scale = |replicas| Fact::Wanted(workload("a", SURGING, replicas));
    let surged = Story::with(SURGING, Policy { budget: Budget::Percent(50), ..policy() }).see(ready("a-3")).wait(60);
    let draining = surged.then(scale(0)).drain("a-0").drain("a-1").wait(1);
    let called_off = draining.then(scale(3)).see(ready("a-4")).wait(10);
    assert_eq!(called_off.clone().remove("a-0").broken(), None);
    assert_eq!(called_off.restore("a-1").wait(10).drain("a-2").broken(), Some(Rule::Budget));
}

#[test]
fn a_pod_that_is_down_needs_no_budget() {
    let unready = Pod { ready: false, ..ready("a-1") };
    assert_eq!(Story::of(SET).drain("a-0").see(unready).drain("a-1").remove("a-1").broken(), None);
}

#[test]
fn a_rollout_waits_for_its_surge() {
    assert_eq!(Story::of(SURGING).prepare("a-0", "rollout").broken(), Some(Rule::Floor));
    assert_eq!(Story::of(SURGING).see(ready("a-3")).prepare("a-0", "rollout").broken(), None);
}

#[test]
fn workloads_share_a_budget_only_if_the_policy_says_so() {
    let both = |sharing, pods| {
        let story = Story::with(SET, Policy { sharing, budget: Budget::Pods(pods), ..policy() });
        story.drain("a-0").drain("b-0").broken()
    };
    assert_eq!(both(Sharing::Apart, 1), None);
    assert_eq!(both(Sharing::Together, 1), Some(Rule::SharedBudget));
    assert_eq!(both(Sharing::Together, 2), None);
    assert_eq!(both(Sharing::ByZone, 2), Some(Rule::SharedBudget));
}

#[test]
fn a_closed_window_stops_rollouts_and_a_pause_stops_all() {
    let under = |hours, cause| Story::with(SET, Policy { hours, ..policy() }).prepare("a-0", cause).broken();
    assert_eq!(under(Hours::ClosedWindow, "rollout"), Some(Rule::Hours));
    assert_eq!(under(Hours::ClosedWindow, "eviction"), None);
    assert_eq!(under(Hours::Paused, "eviction"), Some(Rule::Hours));
}

#[test]
fn a_claim_that_was_retained_stays_after_a_switch_to_delete() {
    let deleting = Fact::Wanted(workload("a", set(WhenScaled::Delete), 2));
    let twin_leaves = Fact::Pod(Which::Twin, Pod { life: Life::Gone, ..ready("a-2") });
    let retained = Story::of(SET).then(Fact::Wanted(workload("a", SET, 2))).then(twin_leaves);
    let taken = retained.then(deleting.clone()).then(claim(Which::Guarded, "a-2", true));
    assert_eq!(taken.clone().broken(), Some(Rule::Claims));
    assert_eq!(taken.then(claim(Which::Twin, "a-2", true)).broken(), None);
    assert_eq!(Story::of(SET).then(deleting).then(claim(Which::Guarded, "a-2", true)).broken(), None);
}

#[test]
fn only_what_the_twin_finished_must_finish() {
    let scaled = Story::of(SET).then(Fact::Wanted(workload("a", SET, 2)));
    assert_eq!(scaled.clone().broken_at_the_end(), None);
    let finished = scaled.then(Fact::Pod(Which::Twin, Pod { life: Life::Gone, ..ready("a-2") }));
    assert_eq!(finished.clone().broken_at_the_end(), Some(Rule::Finishes));
    assert_eq!(finished.remove("a-2").broken_at_the_end(), None);
}

#[test]
fn an_evictor_that_persists_gets_its_pod_unless_a_pdb_is_closed() {
    let asked = Story::of(SET).then(Fact::Asked(id("a-0"), EVICTION));
    assert_eq!(asked.clone().broken_at_the_end(), Some(Rule::Finishes));
    let pdb = Some(Pdb { limit: PdbLimit::MinAvailable(3), always_allow: false });
    assert_eq!(asked.then(Fact::Wanted(Workload { pdb, ..workload("a", SET, 3) })).broken_at_the_end(), None);
}

#[test]
fn no_pod_is_left_drained_or_marked() {
    let marked = |mark| Story::of(SET).see(Pod { marks: vec![mark], ..ready("a-0") });
    assert_eq!(Story::of(SET).drain("a-0").broken_at_the_end(), Some(Rule::NothingLeft));
    assert_eq!(marked(Mark::Detached).broken_at_the_end(), Some(Rule::NothingLeft));
    assert_eq!(marked(Mark::Guarded).broken_at_the_end(), None);
    assert_eq!(marked(Mark::Guarded).then(Fact::Policy(None)).broken_at_the_end(), Some(Rule::NothingLeft));
}

#[test]
fn a_notice_overrules_the_app_only_on_its_node_and_only_from_then_on() {
    let story = || Story::of(SET);
    assert_eq!(story().notice("even").remove("a-0").remove("a-2").broken(), None);
    assert_eq!(story().notice("even").remove("a-1").broken(), Some(Rule::Consent));
    assert_eq!(story().remove("a-0").notice("even").broken(), Some(Rule::Consent));
}

#[test]
fn a_notice_lifts_the_limits_only_on_its_node_and_only_from_then_on() {
    for kind in [SET, SURGING] {
        let story = || Story::of(kind);
        assert_eq!(story().notice("even").drain("a-0").drain("a-2").broken(), None);
        assert_eq!(story().drain("a-0").drain("a-2").notice("even").broken(), Some(Rule::Budget));
        assert_eq!(story().notice("even").drain("a-0").wait(10).drain("a-1").broken(), Some(Rule::Budget));
        let overtaken = story().drain("a-1").notice("even").drain("a-0").wait(6);
        assert_eq!(overtaken.clone().remove("a-1").broken(), None);
        assert_eq!(overtaken.remove("a-0").wait(10).remove("a-1").broken(), Some(Rule::Budget));
    }
    let paused = || Story::with(SET, Policy { hours: Hours::Paused, ..policy() }).notice("even");
    assert_eq!(paused().drain("a-0").broken(), None);
    assert_eq!(paused().drain("a-1").broken(), Some(Rule::Hours));
}

#[test]
fn a_pod_that_was_there_at_the_notice_is_deleted_in_time_if_a_host_runs() {
    let warned = |story: Story| story.notice("odd").wait(5).remove("b-1");
    let ends = |story: Story| story.wait(10).death("odd").broken();
    let forgotten = || warned(Story::of(SET));
    assert_eq!(ends(forgotten()), Some(Rule::Sigterm));
    assert_eq!(ends(forgotten().drain("a-1")), Some(Rule::Sigterm));
    assert_eq!(ends(forgotten().see(Pod { life: Life::Terminating, ..ready("a-1") })), None);
    assert_eq!(ends(forgotten().then(Fact::Policy(None))), None);
    assert_eq!(ends(forgotten().then(Fact::HostKilled)), None);
    assert_eq!(ends(warned(Story::of(SET).then(Fact::HostKilled).wait(30))), Some(Rule::Sigterm));
    let latecomer = forgotten().remove("a-1").see(ready("a-3"));
    assert_eq!(latecomer.wait(10).death("odd").remove("a-3").broken(), None);
}

#[test]
fn a_build_is_held_until_it_is_drained_but_not_from_its_maker() {
    for pod in ["ci-0", "ci-1"] {
        let story = || Story::with_builds(policy());
        let (asked, dismissed) = (story().then(Fact::Asked(id(pod), EVICTION)), story().then(Fact::Dismissed(id(pod))));
        assert_eq!(asked.clone().remove(pod).broken(), Some(Rule::Consent));
        assert_eq!(asked.clone().broken_at_the_end(), Some(Rule::Finishes));
        assert_eq!(asked.drain(pod).remove(pod).broken(), None);
        assert_eq!(dismissed.clone().prepare(pod, "deletion").broken(), Some(Rule::Maker));
        assert_eq!(dismissed.clone().broken_at_the_end(), Some(Rule::Finishes));
        assert_eq!(dismissed.remove(pod).broken(), None);
        let relabelled = story().then(Fact::Policy(Some(Policy { tier: "t1".into(), ..policy() })));
        assert_eq!(relabelled.remove(pod).broken(), None);
    }
}

#[test]
fn builds_take_no_budget_and_wait_for_none() {
    let together = Story::with_builds(Policy { sharing: Sharing::Together, ..policy() });
    assert_eq!(together.drain("ci-0").drain("a-0").drain("ci-1").broken(), None);
    let asked = || Story::with_builds(policy()).then(Fact::Asked(id("ci-1"), EVICTION));
    assert_eq!(asked().drain("ci-0").wait(12).remove("ci-0").drain("ci-1").broken(), Some(Rule::NoBudget));
    assert_eq!(asked().drain("ci-0").wait(5).drain("ci-1").broken(), None);
    assert_eq!(asked().wait(12).drain("ci-1").broken(), None);
    for excuse in [Fact::HostKilled, Fact::PolicyBroken] {
        assert_eq!(asked().drain("ci-0").then(excuse).wait(12).drain("ci-1").broken(), None);
    }
}

#[test]
fn an_argo_rollout_has_one_budget_and_a_floor() {
    assert_eq!(Story::of(CANARY).drain("a-0").drain("a-1").broken(), Some(Rule::Budget));
    assert_eq!(Story::of(CANARY).prepare("a-0", "rollout").broken(), Some(Rule::Floor));
    assert_eq!(Story::of(CANARY).see(ready("a-3")).prepare("a-0", "rollout").broken(), None);
}

#[test]
fn an_abort_lifts_the_budget_for_its_own_pods_which_must_still_be_drained_and_go() {
    let template = Template { image: ABORTED.into(), ..Template::default() };
    let bad = |name| Pod { template: template.clone(), ..ready(name) };
    let wanted = Fact::Wanted(Workload { template: template.clone(), ..workload("a", CANARY, 3) });
    let aborted = || Story::of(CANARY).then(wanted.clone()).see(bad("a-1")).see(bad("a-2")).wait(10);
    let drained = || aborted().prepare("a-1", "rollout").prepare("a-2", "rollout");
    assert_eq!(drained().broken(), None);
    assert_eq!(drained().remove("a-1").broken(), Some(Rule::Consent));
    assert_eq!(drained().wait(10).drain("a-0").broken(), Some(Rule::Budget));
    assert_eq!(aborted().broken_at_the_end(), Some(Rule::Finishes));
    assert_eq!(aborted().remove("a-1").remove("a-2").see(ready("a-3")).see(ready("a-4")).broken_at_the_end(), None);
}
