//! What a departure costs, counted in the pods that the plans visit and the commands that the worker gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::stage::agreeable;
use crate::cluster::driver::Driver;
use crate::cluster::{Cluster, Rolling};
use crate::domain::model::visits::VISITS;
use crate::domain::model::*;
use crate::domain::plan::Action;
use crate::domain::worker::{Command, Event, Found, Snapshot};

const DEPARTURES: usize = 30;

#[derive(Clone, Copy, Debug)]
enum Shape {
    Parallel,
    Ordered,
    Deployment,
}

#[derive(Debug, Default)]
struct Cost {
    /// Leaving out the plans that ask for an order, whose question has every pod.
    visits: usize,
    commands: BTreeMap<String, usize>,
    largest_ledger: usize,
}

struct Rollout {
    cluster: Cluster,
    /// Kept up to date as a cache is, since building it afresh visits every pod.
    view: View,
    driver: Driver,
    cost: Cost,
}

impl Rollout {
    fn new(shape: Shape, replicas: u32, budget: u32, has_order: bool) -> Self {
        let set = Set {
            name: "db".into(),
            replicas,
            ordered: matches!(shape, Shape::Ordered),
            strategy: Strategy::Rolling { partition: 0 },
            claim_templates: matches!(shape, Shape::Parallel | Shape::Ordered)
                .then(|| "data".into())
                .into_iter()
                .collect(),
            deletes_claims: true,
            ..Set::default()
        };
        let mut cluster = Cluster::new(set, Pod::default(), Time(0));
        if let Shape::Deployment = shape {
            let rolling = cluster.rolling.insert(Rolling::new(0, Some(budget)));
            rolling.makes_up_names = true;
        }
        cluster.fill();
        for (pod, number) in cluster.pods.iter_mut().map(Arc::make_mut).zip(0..) {
            (pod.created_at, pod.node) = (Time(number * SECOND), Some(format!("node-{}", number / 3)));
        }
        cluster.claims.iter_mut().for_each(|claim| claim.anchor = Anchor::Lasting);
        cluster.now = Time(HOUR);
        let abilities = Interfaces { removal: true, order: has_order, ignores_peers: true, ..Interfaces::default() };
        let rule =
            Rule { name: "a".into(), abilities, max_unavailable: MaxUnavailable::Pods(budget), ..Rule::default() };
        Self { view: cluster.view(vec![rule]), cluster, driver: Driver::default(), cost: Cost::default() }
    }

    fn snapshot(&mut self) -> Snapshot {
        let (view, cluster) = (&mut self.view, &self.cluster);
        let names: std::collections::HashSet<&String> = cluster.pods.iter().map(|pod| &pod.name).collect();
        view.pods.clone().iter().filter(|pod| !names.contains(&pod.name)).for_each(|pod| view.pods.remove(&pod.name));
        for pod in &cluster.pods {
            if !view.pod_by_uid(&pod.uid).is_some_and(|known| Arc::ptr_eq(known, pod)) {
                view.pods.put(pod.clone());
            }
        }
        view.kind = cluster.kind();
        Snapshot { guard: cluster.stored(), found: Found::Workload(view.clone().into()), follows_on: true }
    }

    fn run_host(&mut self) {
        loop {
            let (now, visits) = (self.cluster.now, VISITS.get());
            let command = self.driver.next(now);
            let is_order = matches!(&command, Command::Ask(it) if matches!(it[0].question, Question::Next { .. }));
            let is_for_order = is_order || self.view.rules[0].abilities.order && matches!(command, Command::Read(_));
            self.cost.visits += if is_for_order { 0 } else { VISITS.get() - visits };
            let name = match &command {
                Command::Rest(_) => return,
                Command::Read(source) => {
                    let snapshot = self.snapshot();
                    self.driver.show(snapshot, self.cluster.guard_version);
                    format!("read {source:?}")
                }
                Command::Ask(queries) => {
                    let answer = match &queries[0].question {
                        Question::Next { candidates, .. } => {
                            Answer { verdict: Verdict::Next, pod: candidates.last().cloned(), ..Answer::default() }
                        }
                        question => agreeable("a", question),
                    };
                    self.driver.event = Some(Event::Answered(vec![(answer, now)]));
                    queries[0].question.name().into()
                }
                Command::Store { ledger, .. } => {
                    let size = serde_json::to_vec(ledger).unwrap().len() + ledger.gates.pods.concat().len();
                    self.cost.largest_ledger = self.cost.largest_ledger.max(size);
                    "store".into()
                }
                Command::Act(Action::Delete { .. }) => "delete".into(),
                Command::Act(Action::TryDelete { .. }) => "dry run".into(),
                Command::Act(Action::Label { .. }) => "mark".into(),
                other => panic!("{other:?}"),
            };
            self.driver.write(&mut self.cluster, &command);
            *self.cost.commands.entry(name).or_default() += 1;
        }
    }

    /// Of the departures that follow the first. The host looks after each change, and each takes a fifth of a second.
    fn cost(mut self) -> Cost {
        self.run_host();
        self.cluster.change_template("db-2".into());
        for wanted in [1, DEPARTURES] {
            self.cost = Cost::default();
            while self.cost.commands.get("delete").copied().unwrap_or(0) < wanted {
                assert!(self.cluster.now < Time(2 * HOUR), "it has stalled");
                while self.cluster.reconcile().is_some() {}
                self.run_host();
                self.cluster.now = self.cluster.now + 200;
                for pod in self.cluster.pods.clone().iter().filter(|pod| pod.terminating || !pod.ready) {
                    match pod.terminating {
                        true => self.cluster.remove(&pod.name),
                        false => self.cluster.run(&pod.name, pod.has_run()),
                    }
                }
            }
        }
        self.cost
    }
}

#[test]
fn a_departure_visits_as_many_pods_in_a_thousand_as_in_a_hundred() {
    for shape in [Shape::Parallel, Shape::Ordered, Shape::Deployment] {
        for has_order in [false, true] {
            let [small, large] = [100, 1000].map(|pods| Rollout::new(shape, pods, 5, has_order).cost());
            let is_level =
                large.visits * 10 <= small.visits * 11 && large.largest_ledger * 10 <= small.largest_ledger * 11;
            assert!(is_level, "{shape:?} {has_order}: {small:?} {large:?}");
        }
    }
}

#[test]
fn a_pod_of_a_rollout_takes_two_reads_and_two_writes_of_the_guard() {
    let mut commands = Rollout::new(Shape::Parallel, 100, 1, false).cost().commands;
    commands.remove("read Cache");
    let each = ["read Pods", "finish", "dry run", "store", "mark", "prepare", "read Workload", "store", "delete"];
    let mut expected = BTreeMap::new();
    each.into_iter().for_each(|command| *expected.entry(command.to_string()).or_default() += DEPARTURES);
    assert_eq!(commands, expected);
}
