//! One workload and its worker, which a test moves on by hand.

use crate::cluster::{Cluster, Rolling};
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Failure, Found, Snapshot, Worker};

pub struct Stage {
    pub cluster: Cluster,
    pub rules: Vec<Rule>,
    /// The workloads with which it shares a budget.
    pub peers: Vec<Peer>,
    pub neighbours: Neighbours,
    pub worker: Worker,
    /// How the API server answers an action that it does not carry out.
    pub refuses: fn(&Action) -> Option<Failure>,
    /// Which actions succeed and change nothing.
    pub ignores: fn(&Action) -> bool,
    /// Each question, as `<policy> <function> <outcome>`.
    pub asked: Vec<String>,
    /// The kind of each notice.
    pub told: Vec<&'static str>,
}

pub type Plugin<'a> = &'a dyn Fn(&str, &Question) -> Answer;

pub fn say(verdict: Verdict) -> Answer {
    Answer::new(verdict, "")
}

pub fn agreeable(_: &str, question: &Question) -> Answer {
    say(if matches!(question, Question::Prepare { .. }) { Verdict::Go } else { Verdict::Done })
}

/// It never lets a pod go.
pub fn busy(policy: &str, question: &Question) -> Answer {
    if matches!(question, Question::Prepare { .. }) { say(Verdict::Wait) } else { agreeable(policy, question) }
}

impl Stage {
    pub fn new(policies: &[&str], abilities: Interfaces) -> Self {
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
        let rule = |name: &&str| Rule { name: name.to_string(), abilities, ..Rule::default() };
        Self {
            cluster,
            rules: policies.iter().map(rule).collect(),
            peers: Vec::new(),
            neighbours: Neighbours::default(),
            worker: Worker::default(),
            refuses: |_| None,
            ignores: |_| false,
            asked: Vec::new(),
            told: Vec::new(),
        }
    }

    pub fn scaling_down(policies: &[&str]) -> Self {
        let mut stage = Self::new(policies, Interfaces { removal: true, ..Interfaces::default() });
        stage.cluster.edit_set(|set| set.replicas = 1);
        stage
    }

    /// A Deployment under the policy `a`. It has the strategy `Recreate` if `max_unavailable` is None.
    pub fn deployment(name: &str, replicas: u32, max_unavailable: Option<u32>) -> Self {
        let mut stage = Self::new(&["a"], Interfaces { removal: true, ..Interfaces::default() });
        let set = Set { name: name.into(), uid: name.into(), replicas, ..Set::default() };
        stage.cluster = Cluster::new(set, Pod::default(), Time(0));
        stage.cluster.rolling = Some(Rolling::new(1, max_unavailable));
        stage.cluster.fill();
        stage.run(&agreeable);
        stage
    }

    /// Runs the host and the controllers until all rest, or until the host would delete a pod, and says which.
    pub fn deletes(&mut self, plugin: Plugin) -> bool {
        self.next_delete(plugin).is_some()
    }

    /// Runs them until all rest. Returns the pods that the host deleted, which are left terminating.
    pub fn run(&mut self, plugin: Plugin) -> Vec<String> {
        let mut deleted = Vec::new();
        while let Some(ref action @ Action::Delete { ref pod, .. }) = self.next_delete(plugin) {
            self.cluster.act(action).unwrap();
            deleted.push(pod.clone());
        }
        deleted
    }

    /// The same with a kubelet, which ends and starts pods at once.
    pub fn settle(&mut self, plugin: Plugin) -> Vec<String> {
        let mut deleted = self.run(plugin);
        while let Some(pod) = self.cluster.pods.iter().find(|pod| pod.terminating || !pod.has_run()).cloned() {
            if pod.terminating {
                self.cluster.remove(&pod.name)
            } else {
                self.cluster.run(&pod.name, true)
            }
            deleted.extend(self.run(plugin));
        }
        deleted
    }

    fn next_delete(&mut self, plugin: Plugin) -> Option<Action> {
        let mut event = Event::Woken;
        loop {
            let now = self.cluster.now;
            event = match self.worker.step(event, now) {
                Command::Read(_) => {
                    let (peers, neighbours) = (self.peers.clone(), self.neighbours.clone());
                    let view = View { peers, neighbours, ..self.cluster.view(self.rules.clone()) };
                    Event::Read(Snapshot { guard: self.cluster.stored(), found: Found::Workload(Box::new(view)) })
                }
                Command::Act(action) => match (self.refuses)(&action) {
                    Some(failure) => Event::Acted(Err(failure)),
                    None if (self.ignores)(&action) => Event::Acted(Ok(())),
                    None if matches!(action, Action::Delete { .. }) => return Some(action),
                    None => Event::Acted(self.cluster.act(&action)),
                },
                Command::Store { ledger, notices } => {
                    self.told.extend(notices.iter().map(|notice| notice.kind));
                    self.cluster.store(Some(ledger));
                    Event::Stored(self.cluster.stored().unwrap())
                }
                Command::Ask(queries) => Event::Answered(
                    queries.iter().map(|query| (self.ask(plugin, &query.policy, &query.question), now)).collect(),
                ),
                Command::BackOff { until, .. } => {
                    self.cluster.now = until;
                    Event::Woken
                }
                Command::Dissolve => {
                    self.cluster.store(None);
                    Event::Dissolved
                }
                _ if self.cluster.reconcile().is_some() || self.cluster.collect().is_some() => Event::Woken,
                _ => return None,
            };
        }
    }

    fn ask(&mut self, plugin: Plugin, policy: &str, question: &Question) -> Answer {
        let outcome = if let Question::Finish { outcome, .. } = question { outcome.to_string() } else { String::new() };
        self.asked.push(format!("{policy} {} {outcome}", question.name()));
        plugin(policy, question)
    }

    /// Runs them for so long, second by second.
    pub fn settle_for(&mut self, time: Millis, plugin: Plugin) -> Vec<String> {
        let mut deleted = self.settle(plugin);
        for _ in 0..time / SECOND {
            self.pass(SECOND);
            deleted.extend(self.settle(plugin));
        }
        deleted
    }

    pub fn ledger(&self) -> &Ledger {
        self.cluster.guard.as_ref().expect("a Guard")
    }

    pub fn draining(&self) -> Vec<&str> {
        self.ledger().procedures.iter().filter(|it| it.phase() == Phase::Preparing).map(|it| &*it.pod).collect()
    }

    pub fn pass(&mut self, time: Millis) {
        self.cluster.now = self.cluster.now + time;
    }
}
