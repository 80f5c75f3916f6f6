//! Readies a member for a restart or a removal.

use std::time::Duration;

use offramp_sdk::{Conclusion, Departure, Pod, Result, Verdict, Wait, log};

use crate::cluster::{Cluster, Identity, Support, Survey, quorum, survey};
use crate::gateway::{Gateway, Trouble, tolerate};
use crate::settings::Etcd;
use crate::wire::Id;

pub const RETRY: Duration = Duration::from_secs(1);
const CONFIRM: Duration = Duration::from_millis(200);

pub fn wait(reason: impl Into<String>) -> Wait {
    Wait::new(reason).retry_after(RETRY)
}

pub fn restart(settings: &Etcd, departure: &Departure) -> Result<Verdict> {
    let gateway = Gateway::new(settings);
    if let Some(verdict) = verdict_if_down(&gateway, departure)? {
        return Ok(verdict);
    }
    let cluster = match survey(&gateway, &departure.workload)? {
        Survey::Quorum(cluster) => cluster,
        Survey::Unsettled(reason) => return Ok(wait(reason).into()),
    };
    let id = match cluster.identify(&departure.pod) {
        Identity::Outsider => return Ok(Verdict::go("it is not a member")),
        Identity::Member(member) if member.learner => return Ok(Verdict::go("it is a learner, and has no vote")),
        Identity::Member(member) => Some(member.id),
        // It did not answer, so whichever member it is, it is not among the sound ones.
        Identity::Perhaps(_) => None,
    };
    let voters = cluster.voters().count();
    let support = cluster.support(id);
    if let Some(refusal) = refuse_restart(settings, departure, voters) {
        return Ok(refusal);
    }
    let needed = needed_for_restart(voters);
    if support.sound.len() < needed {
        return Ok(short_of_quorum(&support, needed));
    }
    if voters <= 2 {
        return Ok(Verdict::go("allowDowntime is set: etcd will have no quorum until it is back"));
    }
    if id.map_or(cluster.report_of(cluster.leader).is_none(), |id| id == cluster.leader) {
        return hand_over(&gateway, &cluster, &support);
    }
    Ok(Verdict::go(format!("it does not lead, and {} of {voters} voters stay healthy", support.sound.len())))
}

pub fn remove(settings: &Etcd, departure: &Departure) -> Result<Verdict> {
    let gateway = Gateway::new(settings);
    let cluster = match survey(&gateway, &departure.workload)? {
        Survey::Quorum(cluster) => cluster,
        Survey::Unsettled(reason) => return Ok(wait(reason).into()),
    };
    let member = match cluster.identify(&departure.pod) {
        Identity::Member(member) => member,
        Identity::Outsider => return Ok(Verdict::go("it is no longer in the member list")),
        Identity::Perhaps(member) => {
            return Ok(Verdict::blocked(format!(
                "cannot tell whether this pod is the member {}, which no pod answers for; start that member, or run \
                 `etcdctl member remove {}`",
                member.label(),
                member.id
            )));
        }
    };
    let support = cluster.support(Some(member.id));
    let remaining = support.sound.len() + support.doubts.len();
    if remaining == 0 {
        return Ok(Verdict::blocked("it is the only voter; make a pod that stays a voting member first"));
    }
    let needed = if member.learner { 1 } else { quorum(remaining) };
    let Some(&(_, through)) = support.sound.first().filter(|_| support.sound.len() >= needed) else {
        return Ok(short_of_quorum(&support, needed));
    };
    if member.id == cluster.leader {
        return hand_over(&gateway, &cluster, &support);
    }
    // Whatever the answer, only the next member list is believed.
    Ok(match tolerate(gateway.remove(through, member.id))? {
        Ok(()) => Wait::new(format!("removed the member {}; confirming", member.id)).retry_after(CONFIRM),
        Err(trouble) => wait(format!("etcd has not removed the member {}: {trouble}", member.id)),
    }
    .into())
}

/// A scale to zero that gives the data up. That is no licence to break a cluster which goes on outside the set.
pub fn destroy(settings: &Etcd, departure: &Departure) -> Result<Verdict> {
    let (gateway, workload) = (Gateway::new(settings), &departure.workload);
    match survey(&gateway, workload)? {
        Survey::Quorum(cluster) => {
            if let Some(member) = cluster.member_elsewhere() {
                return Ok(Verdict::blocked(format!(
                    "the cluster goes on outside this set, with the member {}; remove this set's members with \
                     etcdctl, and then run `offramp release`",
                    member.label()
                )));
            }
        }
        // The last pods have no quorum, but they still tell their status. A ready one that does not is out of reach.
        Survey::Unsettled(reason) => {
            if let Some(pod) = workload.pods.iter().find(|pod| pod.ready && !pod.terminating)
                && tolerate(gateway.status(pod))?.is_err()
            {
                let reason = format!("no member says whether the cluster goes on without this set: {reason}");
                return Ok(wait(reason).into());
            }
        }
    }
    Ok(Verdict::go("the whole cluster is being destroyed"))
}

/// Looks at the list once more. A removed member exits, and Bitnami's image adds it again when the container restarts,
/// which may happen just before the pod is deleted.
pub fn confirm_removal(settings: &Etcd, departure: &Departure) -> Result<Conclusion> {
    Ok(match remove(settings, departure)? {
        Verdict::Go(_) => Conclusion::Done,
        Verdict::Wait(Wait { reason, .. }) => {
            wait(format!("making sure that it has not added itself again: {reason}")).into()
        }
        Verdict::Blocked(reason) | Verdict::Failed(reason) => Conclusion::Blocked(reason),
    })
}

/// Removes the member of a pod that has gone. No pod is left to hold, so a failure is only logged.
pub fn remove_leftover(settings: &Etcd, departure: &Departure) {
    let answer = match remove(settings, departure) {
        // Only the next member list confirms a removal.
        Ok(Verdict::Wait(_)) => remove(settings, departure),
        answer => answer,
    };
    let reason = match answer {
        Ok(Verdict::Go(_)) => return,
        Ok(Verdict::Wait(Wait { reason, .. }) | Verdict::Blocked(reason) | Verdict::Failed(reason)) => reason,
        Err(error) => error.to_string(),
    };
    log::warn(&format!("{} may still be a member: {reason}", departure.pod.name));
}

/// Moves leadership to the voter that will stay up longest, so that it moves only once.
fn hand_over(gateway: &Gateway, cluster: &Cluster, support: &Support) -> Result<Verdict> {
    let workload = cluster.workload;
    let rank = |(_, pod): &&(Id, &Pod)| (!workload.keeps(pod), workload.outdated.contains(&pod.name), pod.ordinal);
    let (Some(leader), Some((id, heir))) = (cluster.report_of(cluster.leader), support.sound.iter().min_by_key(rank))
    else {
        return Ok(wait("the leader does not answer, so leadership cannot be moved").into());
    };
    Ok(match tolerate(gateway.transfer_leadership(leader.pod, *id))? {
        Ok(()) => Wait::new(format!("moved leadership to {}; confirming", heir.name)).retry_after(CONFIRM),
        Err(trouble) => wait(format!("leadership has not moved to {}: {trouble}", heir.name)),
    }
    .into())
}

fn short_of_quorum(support: &Support, needed: usize) -> Verdict {
    let (sound, doubts) = (support.sound.len(), support.doubts.join("; "));
    wait(format!("a quorum needs {needed} healthy voters besides this pod, and has {sound} ({doubts})")).into()
}

/// A cluster of one or two has no quorum without this voter.
pub fn refuse_restart(settings: &Etcd, departure: &Departure, voters: usize) -> Option<Verdict> {
    match voters {
        3.. => None,
        _ if departure.has_no_claims() => Some(would_come_back_empty(voters)),
        _ => (!settings.allow_downtime).then(|| too_small(voters)),
    }
}

/// How many other voters must be healthy.
pub fn needed_for_restart(voters: usize) -> usize {
    if voters <= 2 { voters.saturating_sub(1) } else { quorum(voters) }
}

fn would_come_back_empty(voters: usize) -> Verdict {
    Verdict::blocked(format!(
        "it has no volume claim, so it would come back empty, which a cluster of {voters} does not survive; take a \
         snapshot, and then run `offramp release`"
    ))
}

fn too_small(voters: usize) -> Verdict {
    Verdict::blocked(format!(
        "a restart costs a cluster of {voters} its quorum; grow it to 3 voters, or set `allowDowntime: true`"
    ))
}

pub fn verdict_if_down(gateway: &Gateway, departure: &Departure) -> Result<Option<Verdict>> {
    let pod = &departure.pod;
    Ok(if is_down(gateway, pod)? { departure.stopped_member(pod.stopped_container()) } else { None })
}

/// Whether both the kubelet and the port say that etcd is not running. Either alone can mislead.
fn is_down(gateway: &Gateway, pod: &Pod) -> Result<bool> {
    if !pod.app_is_partly_stopped() {
        return Ok(false);
    }
    Ok(match tolerate(gateway.get(pod, "/version"))? {
        // A proxy in a native sidecar answers so for an etcd that is not there.
        Ok(reply) if (502..=504).contains(&reply.status) => pod.app_is_stopped(None),
        Ok(_) => false,
        Err(Trouble::Refused(_)) => true,
        Err(_) => pod.app_is_stopped(None),
    })
}
