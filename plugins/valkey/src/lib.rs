//! Restarts and removes Valkey's servers without losing their data.

mod client;
mod cluster;
mod nodes;
mod removal;
mod replication;
mod resp;
mod restart;
mod returning;
mod settings;
mod slots;
#[cfg(test)]
mod tests;

use std::time::Duration;

use offramp_sdk::{Cause, Conclusion, Departure, Outcome, Preview, Removal, Result, Verdict, Wait};
use serde::{Deserialize, Serialize};

use client::Client;
use cluster::Cluster;
use settings::Valkey;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// When a replica was last asked to take over.
    failover_at: Option<u64>,
    /// The id of the node that is being removed.
    node: Option<String>,
    /// The primary that it followed when its removal began.
    follows: Option<String>,
    /// How many slots it had, for the progress.
    slots: usize,
}

impl Removal for Valkey {
    type State = State;

    fn prepare(&self, departure: &Departure, state: &mut State) -> Result<Verdict> {
        if let Some(reason) = nothing_to_protect(departure) {
            return Ok(Verdict::go(reason));
        }
        let client = Client::new(self)?;
        let cluster = Cluster::survey(&client, &departure.workload)?;
        match departure.cause {
            _ if destroys_the_set(departure) => Ok(removal::destroy(&cluster)),
            _ if cluster.has_cluster_mode_off() => replication::prepare(&client, &cluster, departure),
            Cause::ScaleDown => removal::prepare(&client, &cluster, departure, state),
            _ if departure.is_pending_without_claims(None) && cluster.on(&departure.pod).is_none() => {
                Ok(Verdict::go("it has not started and has no volume claim, so its shard loses nothing"))
            }
            _ => restart::prepare(&client, &cluster, departure, state),
        }
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        let workload = &departure.workload;
        let Some(pod) = departure.successor(outcome).filter(|pod| workload.keeps(pod)) else {
            return Ok(Conclusion::Done);
        };
        // Waiting would keep the corrected template from it.
        let broken = !pod.ready && workload.outdated.contains(&pod.name);
        let nothing_to_await = match departure.cause {
            // The first pod back cannot recover until the next ones start.
            Cause::Shutdown => true,
            // It will start as a new node, so an earlier pod's cannot be brought back.
            Cause::ScaleDown if *outcome == Outcome::CalledOff && departure.is_pending_without_claims(None) => true,
            // Nothing is changed before the node's id is stored.
            Cause::ScaleDown => state.node.is_none(),
            // A failover need not be undone.
            _ => broken || *outcome == Outcome::CalledOff,
        };
        if nothing_to_await {
            return Ok(Conclusion::Done);
        }
        let client = Client::new(self)?;
        let cluster = Cluster::survey(&client, workload)?;
        match departure.cause {
            _ if cluster.has_cluster_mode_off() => Ok(replication::after_restart(&cluster, pod)),
            Cause::ScaleDown if broken && cluster.on(pod).is_none() => Ok(Conclusion::Done),
            Cause::ScaleDown => returning::after_scale_down(&client, &cluster, pod, state),
            _ => Ok(returning::after_restart(&cluster, pod)),
        }
    }
}

impl Preview for Valkey {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        let steps = match (nothing_to_protect(departure), departure.cause) {
            (Some(reason), _) => return Ok(Verdict::go(reason)),
            _ if destroys_the_set(departure) => "it would go at once if the cluster has no node outside this set",
            (None, Cause::ScaleDown) => "a primary would fail over or move its slots, and the node would be forgotten",
            (None, _) => "a primary would fail over first, and a replica would go if its primary answers",
        };
        Ok(Verdict::cannot_tell(format!("a forecast cannot ask Valkey for this node's role; {steps}")))
    }
}

fn nothing_to_protect(departure: &Departure) -> Option<&'static str> {
    match departure.cause {
        _ if departure.never_ran => Some("it never ran, so it holds no data"),
        Cause::Shutdown => Some("the whole cluster is pausing, and keeps its nodes"),
        _ => None,
    }
}

fn destroys_the_set(departure: &Departure) -> bool {
    departure.cause == Cause::ScaleDown && departure.workload.replicas == Some(0)
}

fn wait(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(Duration::from_secs(1))
}

/// A wait for something that takes the cluster only a moment.
fn soon(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(Duration::from_millis(500))
}

offramp_sdk::export!(Valkey: Removal, Preview);
