//! Reads the workloads with which one shares a budget. It lists their namespace, so that a hundred of them take no more
//! requests than two.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use kube::Client;

use super::{Parts, deployment, stateful_set};
use crate::config::names::guard_name;
use crate::domain::model::{Kind, Owner, Peer, Pod, Pods, Selector};
use crate::k8s::{Guard, live};
use crate::support::sync::now;

/// Each workload, with the policies whose budgets it shares with the one in question.
pub type Sharers = Vec<(Owner, Vec<String>)>;

/// `known` may lack some, since those whose Guards name one of the policies are added.
pub async fn read(
    client: &Client,
    namespace: &str,
    own: &Owner,
    policies: &[String],
    known: Sharers,
) -> Result<Vec<Peer>> {
    // The Guards come first, so that no pod is older than its ledger.
    let guards = live::guards(client, Some(namespace)).await?;
    let sharers = with_those_of(guards.iter(), own, policies, known);
    if sharers.is_empty() {
        return Ok(Vec::new());
    }
    let everything = [Selector::default()];
    let pods = live::matching_pods(client, namespace, &everything).await?;
    let has = |kind: fn(&Owner) -> bool| sharers.iter().any(|(owner, _)| kind(owner));
    let has_replica_sets = has(Owner::is_deployment) || has(Owner::is_replica_set);
    let (sets, (deployments, replica_sets)) = tokio::try_join!(
        async { if has(Owner::is_stateful_set) { stateful_set::all(client, namespace).await } else { Ok(Vec::new()) } },
        async { if has_replica_sets { deployment::all(client, namespace).await } else { Ok(Default::default()) } },
    )?;
    let parts_of = |owner: &Owner| {
        if owner.is_stateful_set() {
            return stateful_set::parts(owner, sets.iter().find(|set| set.name == owner.name).cloned(), pods.clone());
        }
        if owner.is_deployment() {
            let found = deployments.iter().find(|deployment| guard_name(&deployment.owner) == guard_name(owner));
            return deployment::parts(owner, found, &replica_sets, pods.clone());
        }
        let alone =
            replica_sets.iter().find(|stored| stored.set.owner.uid == owner.uid).and_then(|it| it.alone.clone());
        Parts { kind: alone.map_or(Kind::Other, Kind::Deployment), ..Parts::of(owner, owned_by(owner, &pods)) }
    };
    let guards: HashMap<&str, &Guard> = guards.iter().map(|guard| (guard.name.as_str(), guard)).collect();
    let peer_of =
        |(owner, policies)| peer(parts_of(&owner), guards.get(guard_name(&owner).as_str()).copied(), policies);
    Ok(sharers.into_iter().filter_map(peer_of).collect())
}

/// Adds the workloads whose Guards say that they share one of the policies' budgets, and leaves out `own`.
pub fn with_those_of<'a>(
    guards: impl Iterator<Item = &'a Guard>,
    own: &Owner,
    policies: &[String],
    mut known: Sharers,
) -> Sharers {
    let names: HashSet<String> = known.iter().map(|(owner, _)| guard_name(owner)).collect();
    for guard in guards.filter(|guard| !names.contains(&guard.name)) {
        let shared = guard.ledger.shared.iter().map(|budget| &budget.policy).filter(|policy| policies.contains(policy));
        let shared: Vec<String> = shared.cloned().collect();
        if !shared.is_empty() {
            known.push((guard.target.clone(), shared));
        }
    }
    known.retain(|(owner, _)| guard_name(owner) != guard_name(own));
    known.sort_by_cached_key(|(owner, _)| guard_name(owner));
    known
}

/// None for one that is being deleted, whose pods will never come back.
pub fn peer(parts: Parts, guard: Option<&Guard>, policies: Vec<String>) -> Option<Peer> {
    let mut ledger = guard.map(|guard| guard.ledger.clone()).unwrap_or_default();
    // No worker tends the Guard of a set that has gone, so nobody would take its turn.
    ledger.turn.take_if(|_| parts.is_orphaned());
    let is_gone = parts.is_deleting() || parts.is_orphaned() && parts.pods.is_empty();
    (!is_gone).then(|| Peer { view: parts.into_view(now()), ledger, policies })
}

fn owned_by(owner: &Owner, pods: &[Arc<Pod>]) -> Pods {
    let is_owned = |pod: &&Arc<Pod>| pod.controller().is_some_and(|controller| controller.uid == owner.uid);
    pods.iter().filter(is_owned).cloned().collect()
}
