//! Moves a broker's replicas to others, and back, a batch at a time.

use offramp_sdk::holding::{Hold, Step};
use offramp_sdk::{log, now, since};

use crate::cluster::Cluster;
use crate::model::{NodeId, Partition, Reassignment};
use crate::placement::Placement;
use crate::reads::MAX_LAG;
use crate::restart::and_more;
use crate::wire::Session;
use crate::{State, cordons, wait};

/// Succeeds once the broker has no replica, and none is on its way there.
pub fn drain(cluster: &Cluster, session: &mut Session, id: NodeId, state: &mut State) -> Step<()> {
    let mut under_way = session.reassignments()?;
    under_way.retain(|it| it.replicas.contains(&id));
    let held = cluster.held_by(id);
    if held.is_empty() && under_way.is_empty() {
        return Ok(());
    }
    cancel(session, &under_way, |(_, to)| to == id, state)?;

    let left = held.len() as u64;
    state.replicas = state.replicas.max(left);
    let (total, doing) = (state.replicas, format!("moving {left} replicas off broker {id}"));
    let progress = |detail: String| wait(format!("{doing}{detail}")).progress(total - left, total, "replicas").into();
    if let Some(detail) = pause(cluster, &under_way, state) {
        return Err(progress(detail));
    }
    let mut placement = Placement::new(cluster, id, cordons::cordoned(cluster, session, id));
    placement.require_room(&held)?;
    require_leaders(&held, id)?;

    let mut targets = Vec::new();
    for partition in held.iter().take(cluster.settings.max_moves) {
        targets.push((*partition, placement.choose(partition)?));
    }
    // They are noted first, since a request that fails may still have been carried out.
    for (partition, taker) in &targets {
        if !state.moved.note(&partition.name, *taker) {
            log::info(&format!("{} would stay on broker {taker} after an undo", partition.name));
        }
    }
    start(session, targets.iter().map(|(partition, taker)| (*partition, id, *taker)), state)?;
    Err(progress(String::new()))
}

pub fn require_leaders(held: &[&Partition], id: NodeId) -> Step<()> {
    let offline: Vec<_> = held.iter().filter(|partition| partition.leader.is_none()).collect();
    let Some(partition) = offline.first() else { return Ok(()) };
    Err(Hold::Blocked(format!(
        "{} has no leader to copy it from{}, and broker {id} may have its only good replica; bring its brokers back, \
         or delete the topic",
        partition.name,
        and_more(offline.len()),
    )))
}

/// Succeeds once every replica that was noted is back. `can_take` is false while the broker is down.
pub fn undo(cluster: &Cluster, session: &mut Session, id: NodeId, can_take: bool, state: &mut State) -> Step<()> {
    let mut under_way = session.reassignments()?;
    cancel(session, &under_way, |(from, _)| from == id, state)?;
    if state.moved.is_empty() {
        return Ok(());
    }
    if !can_take {
        return Err(wait(format!("broker {id} must be up to take its replicas back")).into());
    }
    let away = cluster.partitions.iter().filter(|it| it.leader.is_some() && !it.replicas.contains(&id));
    let away: Vec<_> = away.filter_map(|it| Some((it, state.moved.taker(&it.name, &it.replicas)?, id))).collect();
    under_way.retain(|it| it.adding.contains(&id) || away.iter().any(|(partition, ..)| partition.name == it.partition));

    let doing = format!("moving replicas back to broker {id}");
    if let Some(detail) = pause(cluster, &under_way, state) {
        return Err(wait(format!("{doing}{detail}")).into());
    }
    if away.is_empty() {
        return Ok(());
    }
    start(session, away.into_iter().take(cluster.settings.max_moves), state)?;
    Err(wait(doing).into())
}

/// Cancels the swaps that go the wrong way, which are given as from and to.
fn cancel(
    session: &mut Session,
    under_way: &[Reassignment],
    is_wrong: impl Fn((NodeId, NodeId)) -> bool,
    state: &mut State,
) -> Step<()> {
    let wrong = under_way.iter().filter(|it| it.swap().is_some_and(&is_wrong));
    let targets: Vec<_> = wrong.map(|it| (&it.partition, None)).collect();
    if targets.is_empty() {
        return Ok(());
    }
    state.quiet_since = None;
    session.reassign(&targets)?;
    Err(wait(format!("cancelling {} reassignments", targets.len())).into())
}

/// Gives the end of a reason while no batch may start. A partition in mid-move lists its old and its new replicas, and
/// a broker's metadata may show that for a moment afterwards. A move that was planned from it would add a replica.
fn pause(cluster: &Cluster, under_way: &[Reassignment], state: &mut State) -> Option<String> {
    let Some(first) = under_way.first() else {
        return (since(*state.quiet_since.get_or_insert_with(now)) < MAX_LAG).then(String::new);
    };
    state.quiet_since = None;
    let stuck = under_way.iter().find_map(|it| Some((it, it.adding.iter().find(|id| !cluster.is_up(**id))?)));
    Some(match stuck {
        Some((it, taker)) => format!(": {} is waiting for broker {taker}, which is down", it.partition),
        None => format!(": {} is being copied{}", first.partition, and_more(under_way.len())),
    })
}

/// Each move is a partition, from and to. The new replica takes the old one's place in the list, so that a move back
/// also restores the preferred leader.
fn start<'a>(
    session: &mut Session,
    moves: impl Iterator<Item = (&'a Partition, NodeId, NodeId)>,
    state: &mut State,
) -> Step<()> {
    let targets = moves.map(|(partition, from, to)| {
        (&partition.name, Some(partition.replicas.iter().map(|id| if *id == from { to } else { *id }).collect()))
    });
    state.quiet_since = None;
    session.reassign(&targets.collect::<Vec<_>>())
}
