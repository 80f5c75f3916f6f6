//! Histories too particular for chance to find.

mod cost;
mod joins;
mod limits;
mod order;
mod races;
mod recreate;
mod replacements;
mod routine;
mod services;
mod stage;
mod stalls;
mod volumes;

use stage::{Stage, agreeable, say};

use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Failure};

#[test]
fn a_go_from_before_an_outage_frees_a_claim_only_if_its_delete_could_have_taken_the_pod() {
    for (outage, changed, claims) in [(20 * SECOND, false, 1), (20 * SECOND, true, 2), (MINUTE, false, 2)] {
        let mut stage = Stage::scaling_down(&["a"]);
        assert!(stage.deletes(&agreeable));
        stage.driver = Default::default();
        stage.pass(outage);
        if changed {
            stage.cluster.edit_set(|_| {});
        }
        stage.cluster.remove("db-1");
        stage.deletes(&agreeable);
        assert_eq!(stage.cluster.claims.len(), claims);
    }
}

#[test]
fn a_deadline_gives_the_policy_a_last_word_and_ignores_paused_time() {
    let waiting = |_: &str, _: &Question| say(Verdict::Wait);
    let held = || {
        let mut stage = Stage::scaling_down(&["a"]);
        stage.rules[0].deadline = Some(Deadline { after: HOUR, releases: true, causes: Causes::default() });
        assert!(!stage.deletes(&waiting));
        stage
    };
    let mut stage = held();
    stage.pass(2 * HOUR);
    assert!(stage.deletes(&agreeable) && !stage.cluster.guard.unwrap().procedures[0].is_waived());

    let mut stage = held();
    for (state, time) in [(RuleState::Paused, 2 * HOUR), (RuleState::Active, HOUR)] {
        stage.rules[0].state = state;
        assert!(!stage.deletes(&waiting));
        stage.pass(time);
    }
    assert!(stage.deletes(&waiting));
}

#[test]
fn every_policy_hears_that_a_lost_ordinal_came_back() {
    let mut stage = Stage::scaling_down(&["quick", "slow"]);
    let plugin = |policy: &str, question: &Question| match question {
        Question::Finish { .. } if policy == "quick" => say(Verdict::Done),
        _ => say(Verdict::Wait),
    };
    stage.deletes(&plugin);
    stage.cluster.remove("db-1");
    stage.deletes(&plugin);
    stage.cluster.edit_set(|set| set.replicas = 2);
    stage.deletes(&plugin);
    stage.cluster.run("db-1", true);
    stage.deletes(&plugin);
    stage.asked.retain(|question| question.starts_with("quick finish"));
    assert_eq!(stage.asked, ["quick finish lost", "quick finish replaced"]);
}

#[test]
fn an_old_verdict_of_the_set_check_replaces_nobody() {
    let mut stage = Stage::new(&["a"], Interfaces { repair: true, ..Interfaces::default() });
    let checks = |own: Verdict, of_set: Verdict| {
        move |_: &str, question: &Question| match question {
            Question::CheckSet { .. } => Answer { pod: Some("db-1".into()), ..say(of_set) },
            _ => say(own),
        }
    };
    // The back-off keeps it from acting on the verdict while that is new.
    stage.cluster.store(Some(Ledger { repairs: Some(Repairs { count: 4, last_at: Time(0) }), ..Ledger::default() }));
    assert!(!stage.deletes(&checks(Verdict::Healthy, Verdict::Replace)));
    stage.pass(40 * SECOND);
    assert!(!stage.deletes(&checks(Verdict::Wait, Verdict::Replace)));
    stage.pass(HOUR);
    assert!(!stage.deletes(&checks(Verdict::Healthy, Verdict::Healthy)));
    stage.pass(MINUTE);
    assert!(stage.deletes(&checks(Verdict::Healthy, Verdict::Replace)));
}

#[test]
fn finish_hears_that_a_pod_never_ran_and_a_set_with_no_claims_never_says_so() {
    for has_claims in [true, false] {
        let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
        stage.cluster.edit_set(|set| {
            set.replicas = 3;
            set.claim_templates.retain(|_| has_claims);
        });
        stage.deletes(&agreeable);
        stage.cluster.edit_set(|set| set.replicas = 2);
        let checking = |policy: &str, question: &Question| {
            let (Question::Prepare { departure, .. } | Question::Finish { departure, .. }) = question else {
                unreachable!()
            };
            assert_eq!(departure.never_ran, has_claims, "in {}", question.name());
            agreeable(policy, question)
        };
        assert!(stage.deletes(&checking));
        stage.cluster.remove("db-2");
        stage.deletes(&checking);
        assert_eq!(stage.asked.last().unwrap(), "a finish left");
    }
}

#[test]
fn an_action_that_always_conflicts_is_reported_and_keeps_no_other_pod_waiting() {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
    stage.rules[0].max_unavailable = MaxUnavailable::Pods(2);
    stage.refuses =
        |action| matches!(action, Action::Label { pod, .. } if pod == "db-1").then(|| Failure::Conflict("409".into()));
    stage.cluster.edit_set(|set| set.replicas = 0);
    assert!(stage.deletes(&agreeable));
    assert_eq!(stage.cluster.guard.unwrap().problems, ["cannot label db-1: 409"]);
}

#[test]
fn a_pod_whose_delete_would_be_refused_is_not_prepared() {
    let mut stage = Stage::scaling_down(&["a"]);
    stage.refuses = |action| matches!(action, Action::TryDelete { .. }).then(|| Failure::Other("forbidden".into()));
    assert!(!stage.deletes(&agreeable) && stage.asked.is_empty());
    assert!(stage.cluster.guard.as_ref().unwrap().summary().ends_with("its delete would be refused: forbidden"));
    stage.refuses = |_| None;
    stage.pass(MINUTE);
    assert!(stage.deletes(&agreeable));
}

#[test]
fn a_go_that_is_always_too_old_to_act_on_is_reported() {
    let mut stage = Stage::scaling_down(&["a"]);
    while stage.cluster.guard.as_ref().is_none_or(|ledger| ledger.problems.is_empty()) {
        stage.pass(8 * SECOND);
        assert!(stage.cluster.now < Time(HOUR), "the stall is silent");
        let Stage { driver, cluster, rules, .. } = &mut stage;
        match driver.next(cluster.now) {
            Command::Read(_) => driver.read(cluster, cluster.view(rules.clone())),
            Command::Act(Action::Delete { .. }) => panic!("it acted on an old go"),
            Command::Ask(_) => driver.event = Some(Event::Answered(vec![(say(Verdict::Go), cluster.now)])),
            other => _ = driver.write(cluster, &other),
        }
    }
    assert!(stage.cluster.guard.unwrap().problems[0].contains("is too slow"));
}

#[test]
fn claims_that_were_to_be_kept_stay_kept_when_the_ledger_loses_that() {
    let as_release_0_1 = |ledger: Ledger| {
        let ordinals = Ordinals { members: ledger.ordinals.members.clone(), ..Ordinals::default() };
        Some(Ledger { ordinals, ..ledger })
    };
    for rewrite in [as_release_0_1, |_| None] {
        let mut stage = Stage::scaling_down(&["a"]);
        stage.cluster.edit_set(|set| set.deletes_claims = false);
        assert!(!stage.deletes(&|_, _| say(Verdict::Wait)));
        stage.cluster.edit_set(|set| set.deletes_claims = true);
        stage.cluster.store(stage.cluster.guard.clone().and_then(rewrite));
        stage.driver = Default::default();
        assert!(stage.deletes(&agreeable));
        assert_eq!(stage.cluster.guard.unwrap().ordinals.claim_fates[&1], ClaimFate::Kept);
    }
}

#[test]
fn a_label_that_never_sticks_is_reported() {
    let mut stage = Stage::scaling_down(&["a"]);
    stage.ignores = |action| matches!(action, Action::Label { .. });
    assert!(!stage.deletes(&agreeable));
    assert_eq!(stage.cluster.guard.unwrap().problems, ["cannot label db-1: something else keeps undoing the change"]);
}

#[test]
fn an_annotation_whose_labels_undo_each_other_is_undone_once() {
    let mut stage = Stage::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
    let swaps = r#"[{"key":"k","during":"a","before":"b"},{"key":"k","during":"b","before":"a"}]"#;
    stage.cluster.edit_pod("db-0", |pod| {
        pod.labels.insert("k".into(), "a".into());
        pod.annotations.insert(PREPARED.into(), format!(r#"[{{"cause":"eviction","policies":[],"labels":{swaps}}}]"#));
    });
    for _ in 0..2 {
        assert!(!stage.deletes(&agreeable));
        stage.pass(MINUTE);
    }
    assert_eq!(stage.cluster.pod("db-0").unwrap().labels["k"], "b");
    assert!(stage.cluster.guard.unwrap().procedures.is_empty());
}

#[test]
fn a_pod_that_waits_for_an_expected_policy_says_so() {
    let mut stage = Stage::scaling_down(&["a"]);
    assert!(!stage.deletes(&|_, _| say(Verdict::Wait)));
    stage.pass(10 * SECOND);
    stage.cluster.guard.as_mut().unwrap().expected.insert("b".into(), Time(HOUR));
    assert!(!stage.deletes(&agreeable));
    assert_eq!(stage.cluster.guard.unwrap().summary(), "db-1 (scale-down): policy b is being created");
}

#[test]
fn only_a_later_go_renews_a_ledger() {
    let until = |at| {
        let mut stage = Stage::scaling_down(&["a"]);
        assert!(stage.deletes(&agreeable));
        let mut ledger = stage.cluster.guard.unwrap();
        ledger.procedures[0].state = State::Cleared { go_until: Some(Time(at)), waived: false };
        ledger
    };
    assert!(until(2).only_renews(&until(1)) && !until(1).only_renews(&until(2)));
}

#[test]
fn a_new_guard_gives_no_pod_the_state_of_another() {
    let mut stage = Stage::scaling_down(&["a"]);
    stage.rules[0].max_unavailable = MaxUnavailable::Pods(2);
    stage.cluster.edit_set(|set| set.replicas = 0);
    let plugin = |_: &str, question: &Question| {
        let Question::Prepare { departure, state } = question else { return say(Verdict::Done) };
        let own = Bytes(departure.pod.name.clone().into());
        assert!(state.is_empty() || *state == own, "{} is given {state:?}", departure.pod.name);
        Answer { state: Some(own), ..say(Verdict::Wait) }
    };
    stage.deletes(&plugin);
    stage.cluster.store(None);
    stage.asked.clear();
    stage.deletes(&plugin);
    assert_eq!(stage.asked.len(), 2);
}
