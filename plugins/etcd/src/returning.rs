//! Waits for a member to come back.

use offramp_sdk::{Cause, ClaimFate, Conclusion, Departure, Outcome, Pod, Result};

use crate::State;
use crate::cluster::{Identity, Survey, survey};
use crate::gateway::{Gateway, tolerate};
use crate::leaving::wait;
use crate::settings::Etcd;

pub fn finish(settings: &Etcd, departure: &Departure, outcome: &Outcome, state: &mut State) -> Result<Conclusion> {
    let workload = &departure.workload;
    let Some(pod) = departure.successor(outcome).filter(|pod| workload.keeps(pod)) else {
        return Ok(Conclusion::Done);
    };
    let replaced = matches!(outcome, Outcome::Replaced(_));
    let gateway = Gateway::new(settings);
    match departure.cause {
        // The first pod back has no quorum until the next ones start.
        Cause::Shutdown => Ok(Conclusion::Done),
        // A pod on an empty volume joins as any new one does, which is its own job.
        Cause::ScaleDown if replaced && departure.claims != ClaimFate::Kept => Ok(Conclusion::Done),
        Cause::ScaleDown if !replaced && departure.is_pending_without_claims(None) => Ok(Conclusion::Done),
        Cause::ScaleDown if state.cannot_return.as_ref().is_some_and(|uid| *uid != pod.uid) => Ok(Conclusion::Done),
        Cause::ScaleDown if departure.never_ran => Ok(Conclusion::Done),
        Cause::ScaleDown => still_a_member(&gateway, departure, pod, state),
        // Leadership need not move back.
        _ if !replaced => Ok(Conclusion::Done),
        // It needs the corrected template, and waiting would keep that from it.
        _ if !pod.ready && workload.outdated.contains(&pod.name) => Ok(Conclusion::Done),
        _ => caught_up(&gateway, departure, pod),
    }
}

fn still_a_member(gateway: &Gateway, departure: &Departure, pod: &Pod, state: &mut State) -> Result<Conclusion> {
    let cluster = match survey(gateway, &departure.workload)? {
        Survey::Quorum(cluster) => cluster,
        Survey::Unsettled(reason) => return Ok(wait(reason).into()),
    };
    if !matches!(cluster.identify(pod), Identity::Outsider) {
        return Ok(Conclusion::Done);
    }
    state.cannot_return = Some(pod.uid.clone());
    Ok(Conclusion::CannotReturn(
        "its member was removed, and etcd never takes that data back; it needs an empty volume and \
         `etcdctl member add`"
            .into(),
    ))
}

fn caught_up(gateway: &Gateway, departure: &Departure, pod: &Pod) -> Result<Conclusion> {
    let cluster = match survey(gateway, &departure.workload)? {
        Survey::Quorum(cluster) => cluster,
        Survey::Unsettled(reason) => {
            // If it runs while another pod is down, the quorum waits for that pod and not for this one.
            let another_is_down = departure.peers().any(|peer| !peer.ready);
            let runs = another_is_down && tolerate(gateway.get(pod, "/version"))?.is_ok();
            return Ok(if runs { Conclusion::Done } else { wait(reason).into() });
        }
    };
    let Some(report) = cluster.report(&pod.name) else { return Ok(wait("its pod is not running").into()) };
    Ok(match (cluster.identify(pod), &report.problem) {
        (Identity::Outsider, _) | (_, None) => Conclusion::Done,
        // A learner serves no linearizable reads.
        (Identity::Member(member), _) if member.learner && report.status.is_some() => Conclusion::Done,
        (_, Some(problem)) => wait(format!("it has not caught up with the cluster: {problem}")).into(),
    })
}
