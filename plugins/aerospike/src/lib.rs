//! Replaces the Aerospike pod that is really broken, and lets a pod go only from a stable cluster.

mod client;
mod leaving;
mod password;
mod pods;
mod racks;
mod recovery;
mod repair;
mod roster;
mod settings;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

use offramp_sdk::holding::Hold;
use offramp_sdk::{Conclusion, Departure, Outcome, Preview, Removal, Result, Verdict, Wait};
use serde::{Deserialize, Serialize};

use client::Client;
use settings::Aerospike;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// When the peers were first told to forget the pod.
    forgetting_since: Option<u64>,
    forgotten: bool,
    /// The set is going to zero, and its nodes see others.
    cluster_goes_on: bool,
    /// The key of a cluster with nodes outside the set, and when it was first seen.
    steady: Option<(u64, u64)>,
    /// The key of the cluster that the pod was let go from, if it was a member.
    key_with_it: Option<u64>,
    /// The pod's node id, if a roster lists it.
    node: Option<String>,
}

fn wait(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(Duration::from_secs(2))
}

impl Removal for Aerospike {
    type State = State;

    fn prepare(&self, departure: &Departure, state: &mut State) -> Result<Verdict> {
        match self.verdict_from_status(departure) {
            Some(verdict) => Ok(verdict),
            None => leaving::prepare(&Client::new(self)?, departure, state).or_else(Hold::verdict),
        }
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        // `prepare` only reads, so there is nothing to undo.
        let pod_went = matches!(outcome, Outcome::Left | Outcome::Replaced(_));
        // Even a pod that never ran may be a seed of its peers, and its replacement sets off migrations.
        if !pod_went || (self.may_be_stopping_whole_cluster(departure) && !state.cluster_goes_on) {
            return Ok(Conclusion::Done);
        }
        // Another owner may bring the name back at any time, and then its seed must stay.
        let namesake = departure.workload.pod(&departure.pod.name).filter(|pod| pod.uid != departure.pod.uid);
        let successor = departure.successor(outcome).or(namesake);
        recovery::finish(&Client::new(self)?, departure, successor, state).or_else(Hold::conclusion)
    }
}

impl Preview for Aerospike {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        let awaited = match self.may_be_stopping_whole_cluster(departure) {
            true => "at once if the cluster has no nodes outside this set",
            false => "once the cluster is stable with no migrations",
        };
        let unknown = || Verdict::cannot_tell(format!("it would go {awaited}, which a preview cannot ask"));
        Ok(self.verdict_from_status(departure).unwrap_or_else(unknown))
    }
}

offramp_sdk::export!(Aerospike: Repair, Removal, Preview);
