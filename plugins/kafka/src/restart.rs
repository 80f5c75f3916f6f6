//! A pod that will be replaced: it goes when its partitions and the quorum can spare it.

use std::collections::BTreeMap;

use kafka_protocol::messages::TopicName;
use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{Conclusion, Departure, Pod, Verdict, log};

use crate::cluster::Cluster;
use crate::model::{NodeId, Partition};
use crate::settings::Kafka;
use crate::turns::{Support, serves};
use crate::wire::Session;
use crate::{State, wait};

pub fn prepare(settings: &Kafka, departure: &Departure, state: &mut State) -> Step<Verdict> {
    let (cluster, mut session) = Cluster::survey(settings, &departure.workload)?;
    let Some(id) = cluster.identify(&departure.pod.name, &mut state.node_id)? else {
        return Ok(Verdict::go("it is neither a broker nor a voter of the cluster"));
    };
    if departure.has_no_claims() {
        require_other_copies(&cluster, id)?;
    }
    // A fenced broker serves nothing, and may need the restart in order to recover.
    let held = if cluster.broker(id).is_some_and(|broker| !broker.fenced) { cluster.held_by(id) } else { Vec::new() };
    let minimums = session.minimums(held.iter().map(|partition| &partition.name.topic).collect())?;
    let support = Support::without(&cluster, departure, id, &mut state.labelled_at)?;

    let partitions = spare_replicas(settings, id, &held, &minimums, &support)?;
    let quorum = spare_voter(&cluster, id, &support)?;
    Ok(Verdict::go(match [partitions, quorum].into_iter().flatten().collect::<Vec<_>>().join(", and ") {
        losses if losses.is_empty() => format!("every partition and the quorum can spare node {id}"),
        losses => format!("node {id} restarts under `allowDowntime`: {losses}"),
    }))
}

/// With no claim the node comes back empty, which `allowDowntime` does not accept.
fn require_other_copies(cluster: &Cluster, id: NodeId) -> Step<()> {
    let sole: Vec<_> = cluster.held_by(id).into_iter().filter(|partition| partition.replicas.len() == 1).collect();
    let loss = match (sole.first(), cluster.quorum.voters.len()) {
        (Some(partition), _) => format!("it has the only replica of {}{}", partition.name, and_more(sole.len())),
        (None, size @ ..=2) if cluster.quorum.voter(id).is_some() => format!("a quorum of {size} needs its metadata"),
        _ => return require_others_in_sync(cluster, id),
    };
    Err(Hold::Blocked(format!(
        "it has no volume claim, so it would come back empty, and {loss}; accept the loss with `offramp release`"
    )))
}

/// Even a fenced broker may have the only replica that is complete.
fn require_others_in_sync(cluster: &Cluster, id: NodeId) -> Step<()> {
    let has_no_other = |it: &&Partition| !it.in_sync.iter().any(|&other| other != id && cluster.is_up(other));
    match cluster.held_by(id).into_iter().find(has_no_other) {
        None => Ok(()),
        Some(partition) => Err(wait(format!(
            "it has no volume claim, so it would come back empty, and no other broker has {} in sync",
            partition.name
        ))
        .into()),
    }
}

/// Returns the downtime that cannot be avoided, if that is allowed.
fn spare_replicas(
    settings: &Kafka,
    id: NodeId,
    held: &[&Partition],
    minimums: &BTreeMap<TopicName, usize>,
    support: &Support,
) -> Step<Option<String>> {
    let (mut too_small, mut short) = (Vec::new(), Vec::new());
    for partition in held {
        let unknown = || wait(format!("the min.insync.replicas of {} is not known", partition.name));
        let minimum = *minimums.get(&partition.name.topic).ok_or_else(unknown)?;
        let others = partition.replicas.len() - 1;
        let left = partition.in_sync.iter().filter(|replica| support.brokers.contains(replica)).count();
        too_small.extend((others < minimum).then_some((partition, minimum)));
        short.extend((left < minimum.min(others)).then_some((partition, left, minimum)));
    }
    if let Some((partition, minimum)) = too_small.first().filter(|_| !settings.allow_downtime) {
        return Err(Hold::Blocked(format!(
            "{} has {} replicas and a min.insync.replicas of {minimum}, so it can never spare broker {id}{}; add \
             replicas, lower the minimum with kafka-configs.sh, or set `allowDowntime: true`",
            partition.name,
            partition.replicas.len(),
            and_more(too_small.len()),
        )));
    }
    if let Some((partition, left, minimum)) = short.first() {
        return Err(wait(format!(
            "without broker {id}, {} would have {left} replicas in sync and needs {minimum}{}{}",
            partition.name,
            support.note(&partition.in_sync),
            and_more(short.len()),
        ))
        .into());
    }
    let count = and_more(too_small.len());
    Ok(too_small.first().map(|(partition, _)| format!("{} has no replica to spare{count}", partition.name)))
}

pub fn and_more(partitions: usize) -> String {
    if partitions > 1 { format!(" (one of {partitions} such partitions)") } else { String::new() }
}

/// Returns the downtime that cannot be avoided, if that is allowed.
pub fn spare_voter(cluster: &Cluster, id: NodeId, support: &Support) -> Step<Option<String>> {
    let voters: Vec<_> = cluster.quorum.voters.iter().map(|voter| voter.id).collect();
    if !voters.contains(&id) {
        return Ok(None);
    }
    let (size, left, majority) = (voters.len(), support.voters.len(), voters.len() / 2 + 1);
    let too_small = (size <= majority).then(|| format!("a quorum of {size} has no voter to spare"));
    if let Some(reason) = too_small.as_ref().filter(|_| !cluster.settings.allow_downtime) {
        return Err(Hold::Blocked(format!("{reason}; run three controllers, or set `allowDowntime: true`")));
    }
    if left < majority.min(size - 1) {
        let note = support.note(&voters);
        let reason = format!("without controller {id}, {left} of {size} voters would be caught up{note}");
        return Err(wait(format!("{reason}, and the quorum needs {majority}")).into());
    }
    Ok(too_small)
}

/// Waits for the replacement to catch up.
pub fn finish(settings: &Kafka, departure: &Departure, pod: &Pod, state: &mut State) -> Step<Conclusion> {
    let (cluster, mut session) = match Cluster::survey(settings, &departure.workload) {
        // The cluster may be waiting for that other pod, which then needs its own turn.
        Err(Hold::Wait(_)) if pod.ready && departure.peers().any(|peer| !peer.ready) => return Ok(Conclusion::Done),
        survey => survey?,
    };
    let Some(id) = cluster.identify(&pod.name, &mut state.node_id)? else { return Ok(Conclusion::Done) };
    if cluster.quorum.voter(id).is_some_and(|voter| !voter.is_current) {
        return Ok(match cluster.quorum.voter(id).filter(|_| cluster.quorum.current.contains(&id)) {
            Some(_) => Conclusion::Blocked(format!(
                "controller {id} is back on a new volume, so it does not vote; replace it in the quorum with \
                 `kafka-metadata-quorum.sh remove-controller` and `add-controller`"
            )),
            None => wait(format!("controller {id} has not yet caught up with the quorum")).into(),
        });
    }
    if cluster.broker(id).is_some() && !serves(&cluster, id)? {
        return Ok(wait(format!("broker {id} has not yet come back")).into());
    }
    // A partition with no leader is waiting for some other broker.
    let led: Vec<_> = cluster.held_by(id).into_iter().filter(|partition| partition.leader.is_some()).collect();
    let behind: Vec<_> = led.iter().filter(|partition| !partition.in_sync.contains(&id)).collect();
    if let Some(partition) = behind.first() {
        let reason = format!("broker {id} is catching up with {}{}", partition.name, and_more(behind.len()));
        return Ok(wait(reason).progress((led.len() - behind.len()) as u64, led.len() as u64, "replicas").into());
    }
    give_back_leaderships(&cluster, &mut session, id);
    Ok(Conclusion::Done)
}

/// A failure holds nothing up, since by default Kafka does the same every five minutes.
pub fn give_back_leaderships(cluster: &Cluster, session: &mut Session, id: NodeId) {
    let is_due = |it: &&Partition| it.replicas.first() == Some(&id) && it.leader != Some(id);
    let due: Vec<_> = cluster.partitions.iter().filter(is_due).map(|partition| &partition.name).collect();
    if let Err(hold) = session.elect_preferred(&due) {
        log::warn(&format!("broker {id} did not get its leaderships back: {hold:?}"));
    }
}
