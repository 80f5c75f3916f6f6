//! Restarts and removes etcd members without breaking the quorum.

mod cluster;
mod forecast;
mod gateway;
mod leaving;
mod returning;
mod settings;
#[cfg(test)]
mod tests;
mod wire;

use offramp_sdk::{
    Cause, Choice, Conclusion, Context, Departure, Order, Outcome, Preview, Removal, Result, Verdict, Workload,
};
use serde::{Deserialize, Serialize};

use cluster::{Survey, survey};
use gateway::Gateway;
use settings::Etcd;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The UID of the pod that was found unable to return. The next one has an empty volume.
    cannot_return: Option<String>,
}

impl Removal for Etcd {
    type State = State;

    fn prepare(&self, departure: &Departure, _: &mut State) -> Result<Verdict> {
        match nothing_to_protect(departure) {
            Some(reason) => Ok(Verdict::go(reason)),
            None if destroys_the_set(departure) => leaving::destroy(self, departure),
            None if departure.cause == Cause::ScaleDown => leaving::remove(self, departure),
            None => leaving::restart(self, departure),
        }
    }

    fn finish(&self, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
        match outcome {
            _ if !has_left_a_cluster(departure) => returning::finish(self, departure, outcome, state),
            // A member can be listed before its pod first runs, and would count against the quorum for ever.
            Outcome::Left | Outcome::Lost if departure.never_ran => {
                leaving::remove_leftover(self, departure);
                Ok(Conclusion::Done)
            }
            Outcome::Left => leaving::confirm_removal(self, departure),
            _ => returning::finish(self, departure, outcome, state),
        }
    }
}

impl Preview for Etcd {
    fn preview(&self, departure: &Departure) -> Result<Verdict> {
        match nothing_to_protect(departure) {
            Some(reason) => Ok(Verdict::go(reason)),
            None if destroys_the_set(departure) => Ok(Verdict::cannot_tell(
                "it would go at once if every member is in this set, which a forecast cannot ask",
            )),
            None => forecast::forecast(self, departure),
        }
    }
}

impl Order for Etcd {
    fn next(&self, workload: &Workload, candidates: &[String]) -> Result<Choice> {
        let cluster = match survey(&Gateway::new(self), workload)? {
            Survey::Quorum(cluster) => cluster,
            Survey::Unsettled(reason) => return Ok(leaving::wait(reason).into()),
        };
        // A member that is Ready but does not serve goes first: the others could not go without it.
        let rank =
            |name: &&String| cluster.report(name).map(|report| (report.id() == Some(cluster.leader), report.serves()));
        let pod = candidates.iter().min_by_key(rank).context("there is no pod to choose from")?;
        let leads = rank(&pod).is_some_and(|(leads, _)| leads);
        Ok(if leads { workload.choose_last(pod, candidates) } else { Choice::Pod(pod.clone()) })
    }
}

fn nothing_to_protect(departure: &Departure) -> Option<&'static str> {
    match departure.cause {
        _ if departure.never_ran => Some("it never ran, so it holds no data"),
        Cause::Shutdown => Some("the whole cluster is pausing, and keeps its members"),
        _ => None,
    }
}

fn destroys_the_set(departure: &Departure) -> bool {
    departure.cause == Cause::ScaleDown && departure.workload.replicas == Some(0)
}

/// Whether the pod was scaled away from a cluster that goes on.
fn has_left_a_cluster(departure: &Departure) -> bool {
    let (pod, workload) = (&departure.pod, &departure.workload);
    // If the set has grown again, the member of this name is the next pod's.
    let returns = workload.keeps(pod) || workload.pod(&pod.name).is_some_and(|namesake| namesake.uid != pod.uid);
    departure.cause == Cause::ScaleDown && !returns && workload.replicas != Some(0)
}

offramp_sdk::export!(Etcd: Removal, Preview, Order);
