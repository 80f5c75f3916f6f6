//! What the stages' table tests start from.

use std::sync::Arc;

use crate::domain::model::*;

pub const NOW: Time = Time(HOUR);

/// A parallel StatefulSet `db` under one policy. Each letter is a pod: `u` is up, `d` is down, `o` is up and outdated,
/// `t` is terminating, and `-` is missing.
pub fn set(replicas: u32, pods: &str) -> View {
    let (strategy, update_revision) = (Strategy::Rolling { partition: 0 }, Some("new".into()));
    let set = Set { name: "db".into(), replicas, strategy, update_revision, ..Set::default() };
    let pods = pods.chars().zip(0..).filter(|(letter, _)| *letter != '-').map(|(letter, ordinal)| {
        let labels = [(REVISION_LABEL.into(), if letter == 'o' { "old" } else { "new" }.into())].into();
        Arc::new(Pod { ordinal: Some(ordinal), labels, ..pod(letter, ordinal) })
    });
    view(set.owner(), Kind::StatefulSet(set.into()), pods.collect())
}

/// The same for a Deployment, whose pods are of its one ReplicaSet. Later ones are newer.
pub fn deployment(replicas: u32, pods: &str) -> View {
    let set = ReplicaSet { owner: Owner::of_apps("ReplicaSet", "db-a", "a"), replicas, ..ReplicaSet::default() };
    let pods =
        pods.chars().zip(0..).map(|(letter, n)| Arc::new(Pod { owners: vec![set.owner.clone()], ..pod(letter, n) }));
    let (owner, pods) = (Owner::of_apps("Deployment", "db", ""), pods.collect());
    let deployment =
        Deployment { replicas, max_unavailable: Some(0), replica_sets: vec![set.into()], ..Default::default() };
    view(owner, Kind::Deployment(deployment.into()), pods)
}

fn pod(letter: char, number: u32) -> Pod {
    let (name, created_at) = (format!("db-{number}"), Time(number.into()));
    let (ready, terminating, phase) = (letter != 'd', letter == 't', PodPhase::Running);
    Pod { uid: name.clone(), name, ready, terminating, phase, created_at, ..Pod::default() }
}

fn view(owner: Owner, kind: Kind, pods: Pods) -> View {
    let rules = vec![Rule { name: "p".into(), ..Rule::default() }];
    View { now: NOW, owner, kind, pods, rules, eviction_lapse: super::EVICTION_LAPSES, ..View::default() }
}

/// The ledger of a workload that its policy holds.
pub fn held() -> Ledger {
    let gates = GateSpec { holds: true, ..GateSpec::default() };
    Ledger { gates, policies: vec!["p".into()], max_unavailable: 1, holds_deployment: true, ..Ledger::default() }
}

/// One that began a minute ago, and on which the policy has this to say.
pub fn procedure(ordinal: u32, cause: Cause, verdict: Verdict) -> Procedure {
    let (name, since) = (format!("db-{ordinal}"), Time(NOW.0 - MINUTE));
    let votes = vec![Vote { policy: "p".into(), verdict, reason: "why".into(), ..Vote::default() }];
    Procedure { votes, ..Procedure::new(1, &name, &name, Some(ordinal), cause, since) }
}
