//! Histories too particular for chance to find.

use offramp::model::*;
use offramp::plan::{self, Action, Memory, Step};
use offramp::sim::Cluster;

struct Stage {
    cluster: Cluster,
    rules: Vec<Rule>,
    memory: Memory,
    /// Each question, as `<policy> <function> <outcome>`.
    asked: Vec<String>,
}

type Plugin<'a> = &'a dyn Fn(&str, &Question) -> Answer;

fn say(verdict: Verdict) -> Answer {
    Answer::new(verdict, "")
}

fn agreeable(_: &str, question: &Question) -> Answer {
    say(if matches!(question, Question::Prepare { .. }) { Verdict::Go } else { Verdict::Done })
}

impl Stage {
    fn new(policies: &[&str], abilities: Abilities) -> Self {
        let set = Set {
            name: "db".into(),
            replicas: 2,
            claim_templates: vec!["data".into()],
            deletes_claims: true,
            ..Set::default()
        };
        let mut cluster = Cluster::new(set, Pod::default(), Time(0));
        for ordinal in 0..2 {
            cluster.create(ordinal);
            cluster.run(&format!("db-{ordinal}"), true);
        }
        cluster.lends_revival = false;
        let rule = |name: &&str| Rule {
            name: name.to_string(),
            digest: String::new(),
            standing: Standing::Active,
            abilities,
            max_unavailable: 1,
            while_leaving: Labels::new(),
            deadline: None,
            holds_evictions: true,
        };
        Self { cluster, rules: policies.iter().map(rule).collect(), memory: Memory::default(), asked: Vec::new() }
    }

    fn scaling_down(policies: &[&str]) -> Self {
        let mut stage = Self::new(policies, Abilities { removal: true, ..Abilities::default() });
        stage.cluster.edit_set(|set| set.replicas = 1);
        stage
    }

    /// Runs the host and the controllers until all rest, or until the host would delete a pod, and says which.
    fn deletes(&mut self, plugin: Plugin) -> bool {
        loop {
            let now = self.cluster.now;
            match plan::plan(&self.cluster.view(self.rules.clone()), self.cluster.guard.as_ref(), &self.memory) {
                Step::Act(Action::Delete { .. }) => return true,
                Step::Act(action) => self.memory.acted(&action, self.cluster.act(&action), now),
                Step::Store { ledger, .. } => self.cluster.store(Some(ledger)),
                Step::Ask(round) => {
                    for (policy, question) in &round.questions {
                        let outcome = if let Question::Finish { outcome, .. } = question {
                            outcome.to_string()
                        } else {
                            String::new()
                        };
                        self.asked.push(format!("{policy} {} {outcome}", question.name()));
                    }
                    let answers = round.questions.iter().map(|(policy, question)| plugin(policy, question)).collect();
                    self.memory.heard(round, answers, now);
                }
                _ if self.cluster.reconcile().is_some() || self.cluster.collect().is_some() => {}
                _ => return false,
            }
        }
    }

    fn pass(&mut self, time: Millis) {
        self.cluster.now = self.cluster.now + time;
    }
}

#[test]
fn a_go_from_before_an_outage_frees_no_claim_once_the_set_has_changed() {
    for (changed, claims) in [(false, 1), (true, 2)] {
        let mut stage = Stage::scaling_down(&["a"]);
        assert!(stage.deletes(&agreeable));
        stage.memory = Memory::default();
        stage.pass(HOUR);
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
        stage.rules[0].deadline = Some(Deadline { after: HOUR, releases: true });
        assert!(!stage.deletes(&waiting));
        stage
    };
    let mut stage = held();
    stage.pass(2 * HOUR);
    assert!(stage.deletes(&agreeable) && !stage.cluster.guard.unwrap().procedures[0].forced);

    let mut stage = held();
    for (standing, time) in [(Standing::Paused, 2 * HOUR), (Standing::Active, HOUR)] {
        stage.rules[0].standing = standing;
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
    let mut stage = Stage::new(&["a"], Abilities { repair: true, ..Abilities::default() });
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
