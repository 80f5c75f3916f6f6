//! Restarts Kafka's nodes when their partitions and the quorum can spare them, and empties a broker that leaves.

mod bounded;
mod changes;
mod cluster;
mod cordons;
mod ledger;
mod login;
mod model;
mod moves;
mod placement;
mod pods;
mod reads;
mod restart;
mod scale_down;
mod scram;
mod settings;
#[cfg(test)]
mod tests;
mod turns;
mod wire;

use std::time::Duration;

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{
    Cause, Choice, Conclusion, Context, Departure, Order, Outcome, Preview, Removal, Result, Verdict, Wait, Workload,
};
use serde::{Deserialize, Serialize};

use cluster::Cluster;
use settings::Kafka;

/// Nothing here is needed for safety: the cluster is asked afresh on every call.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The departing pod's id, for when the cluster no longer lists its address.
    node_id: Option<model::NodeId>,
    /// When the pod was first seen with the label that tells other sets of it.
    labelled_at: Option<u64>,
    /// Since when none of the broker's partitions has been seen to move.
    quiet_since: Option<u64>,
    /// The most replicas that were ever left to move.
    replicas: u64,
    moved: ledger::Ledger,
}

fn wait(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(Duration::from_secs(2))
}

impl Kafka {
    /// These need nobody to be asked, so that a corrected template reaches a cluster that is wholly down.
    fn verdict_from_status(&self, departure: &Departure) -> Option<Verdict> {
        match departure.cause {
            _ if departure.never_ran => Some(Verdict::go("it never ran, so it holds no data")),
            Cause::Shutdown => Some(Verdict::go("the set is pausing with its data, so every node stays a member")),
            Cause::ScaleDown => None,
            _ => departure.stopped_member(Some(&self.container)),
        }
    }

    fn choose(&self, workload: &Workload, candidates: &[String]) -> Step<Choice> {
        let (cluster, _) = Cluster::survey(self, workload)?;
        // A node that is Ready but does not work goes first, since the others may not be able to go without it.
        let rank = |name: &&String| {
            let id = cluster.identify(name, &mut None).ok().flatten()?;
            let works = cluster.quorum.current.contains(&id) && cluster.broker(id).is_none_or(|it| !it.fenced);
            Some((id == cluster.quorum.leader, works))
        };
        let pod = candidates.iter().rev().min_by_key(rank).context("there is no pod to choose from")?;
        let leads = rank(&pod).is_some_and(|(leads, _)| leads);
        Ok(if leads { workload.choose_last(pod, candidates) } else { Choice::Pod(pod.clone()) })
    }
}

impl Removal for Kafka {
    type State = State;

    fn prepare(&self, departure: &Departure, state: &mut State) -> Result<Verdict> {
        match (self.verdict_from_status(departure), departure.cause) {
            (Some(verdict), _) => Ok(verdict),
            (None, Cause::ScaleDown) => scale_down::prepare(self, departure, state).or_else(Hold::verdict),
            (None, _) => restart::prepare(self, departure, state).or_else(Hold::verdict),
        }
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        let workload = &departure.workload;
        let is_kept = workload.keeps(&departure.pod);
        let conclusion = match (departure.cause, outcome) {
            _ if departure.never_ran => return Ok(Conclusion::Done),
            (Cause::Shutdown, _) | (_, Outcome::Lost) => return Ok(Conclusion::Done),
            (Cause::ScaleDown, Outcome::Left) if !is_kept => scale_down::remove(self, departure, state),
            // It is out of range again, and its next departure must not wait on this one.
            _ if !is_kept => return Ok(Conclusion::Done),
            (Cause::ScaleDown, _) => {
                let pod = departure.successor(outcome).or(workload.pod(&departure.pod.name));
                scale_down::undo(self, workload, pod.unwrap_or(&departure.pod), state)
            }
            // One that is outdated is to restart again, perhaps for a template that mends it.
            (_, Outcome::Replaced(pod)) if !workload.outdated.contains(&pod.name) => {
                restart::finish(self, departure, pod, state)
            }
            _ => return Ok(Conclusion::Done),
        };
        conclusion.or_else(Hold::conclusion)
    }
}

impl Preview for Kafka {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        let steps = match (self.verdict_from_status(departure), departure.cause) {
            (Some(verdict), _) => return Ok(verdict),
            (None, Cause::ScaleDown) => "its replicas would move to other brokers first",
            (None, _) => "it would go once its partitions and the quorum can spare it",
        };
        Ok(Verdict::cannot_tell(format!("a forecast cannot ask Kafka; {steps}")))
    }
}

impl Order for Kafka {
    fn next(&self, workload: &Workload, candidates: &[String]) -> Result<Choice> {
        self.choose(workload, candidates).or_else(Hold::choice)
    }
}

offramp_sdk::export!(Kafka: Removal, Preview, Order);
