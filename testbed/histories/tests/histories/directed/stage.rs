//! One workload and its worker, which a test moves on by hand.

use crate::cluster::driver::Driver;
use crate::cluster::{Cluster, Rolling};
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Failure, Source};

pub struct Stage {
    pub cluster: Cluster,
    pub rules: Vec<Rule>,
    /// The workloads with which it shares a budget.
    pub peers: Vec<Peer>,
    pub neighbours: Neighbours,
    pub max_eviction_hold: Option<Millis>,
    pub driver: Driver,
    /// What the watches last brought, until a read shows more.
    pub cached: Option<Cluster>,
    /// How the API server answers an action that it does not carry out.
    pub refuses: fn(&Action) -> Option<Failure>,
    /// Which actions succeed after a second, and change nothing.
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
            max_eviction_hold: None,
            driver: Driver::default(),
            cached: None,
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
            self.driver.event = Some(Event::Acted(Ok(())));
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
        loop {
            let (now, command) = (self.cluster.now, self.driver.next(self.cluster.now));
            match &command {
                Command::Read(source) => {
                    let (peers, neighbours, view) = (self.peers.clone(), self.neighbours.clone(), self.view(*source));
                    let view = View { peers, neighbours, max_eviction_hold: self.max_eviction_hold, ..view };
                    self.driver.read(&self.cluster, view);
                }
                Command::Act(action) if let Some(failure) = (self.refuses)(action) => {
                    self.driver.event = Some(Event::Acted(Err(failure)));
                }
                Command::Act(action) if (self.ignores)(action) => {
                    self.pass(SECOND);
                    self.driver.event = Some(Event::Acted(Ok(())));
                }
                Command::Act(delete @ Action::Delete { .. }) => return Some(delete.clone()),
                Command::Ask(queries) => {
                    let answers = queries.iter().map(|query| (self.ask(plugin, &query.policy, &query.question), now));
                    self.driver.event = Some(Event::Answered(answers.collect()));
                }
                Command::BackOff { until, .. } => self.cluster.now = *until,
                Command::Rest(_) | Command::End
                    if self.cluster.reconcile().is_some() || self.cluster.collect().is_some() => {}
                Command::Rest(_) | Command::End => return None,
                write => {
                    self.driver.write(&mut self.cluster, write);
                    if let Command::Store { notices, .. } = write {
                        self.told.extend(notices.iter().map(|notice| notice.kind));
                    }
                }
            }
        }
    }

    fn view(&mut self, source: Source) -> View {
        self.cached.take_if(|_| source > Source::Pods);
        if let Some(cached) = self.cached.as_mut().filter(|_| source == Source::Pods) {
            cached.pods.clone_from(&self.cluster.pods);
        }
        self.cached.as_ref().unwrap_or(&self.cluster).view(self.rules.clone())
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
