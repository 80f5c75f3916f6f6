//! Moves slots off a primary. The nodes' own marks say where a move stopped, so it needs no state.

use std::time::Duration;

use offramp_sdk::{Context, Result, Verdict, Wait, bail, log, time_left};

use crate::client::{Client, Session};
use crate::cluster::{Cluster, Member};
use crate::resp::Reply;
use crate::{State, soon, wait};

const KEYS_AT_ONCE: &str = "100";
/// How long the source waits on a silent target, in milliseconds. It serves nobody meanwhile.
const MIGRATE_TIMEOUT: &str = "5000";
/// Longer than that, so that the source's own error is heard.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

// What one call may spend. A command takes about three of the host's 10,000 import calls.
const MAX_COMMANDS: usize = 2000;
const MAX_KEY_BYTES: usize = 2 << 20;
const MIN_TIME_LEFT: Duration = Duration::from_secs(30);

pub fn nowhere_to_go() -> Verdict {
    Verdict::blocked("no pod that stays is in a shard with slots; give one of them a slot, or make it a replica")
}

/// Finishes the moves out of this node that were begun. None if there are none.
pub fn close_open(client: &Client, cluster: &Cluster, source: &Member) -> Result<Option<Verdict>> {
    let node = &source.node;
    if node.replica {
        return Ok(None);
    }
    let primaries = || cluster.members.iter().filter(|member| !member.node.replica);
    let sent_here = primaries().flat_map(|other| &other.node.migrating).find(|(_, to)| *to == node.id);
    if let Some(slot) = node.importing.first().or(sent_here.map(|(slot, _)| slot)) {
        let reason =
            format!("slot {slot} is being moved to it; if nothing is moving it, run `valkey-cli --cluster fix`");
        return Ok(Some(wait(reason).into()));
    }
    let (slot, target) = if let Some((slot, to)) = node.migrating.first() {
        // If the target has failed over since, the keys that it took are on its new primary.
        (*slot, cluster.member(to).and_then(|to| if to.node.replica { cluster.primary_of(to) } else { Some(to) }))
    } else {
        let awaited = |other: &Member| other.node.importing.iter().copied().find(|&slot| node.owns(slot));
        let Some(open) = primaries().find_map(|other| Some((awaited(other)?, Some(other)))) else { return Ok(None) };
        open
    };
    let Some(target) = target else {
        return Ok(Some(wait(format!("slot {slot} is half moved to a node that does not answer")).into()));
    };
    if let Some(verdict) = other_databases(source) {
        return Ok(Some(verdict));
    }
    Mover::new(client, cluster, source, target)?.shift(slot)?;
    Ok(Some(at_once(format!("finishing the move of slot {slot} to {}", target.pod.name)).into()))
}

/// Moves as many slots as one call can.
pub fn drain(client: &Client, cluster: &Cluster, source: &Member, state: &mut State) -> Result<Verdict> {
    if let Some(verdict) = other_databases(source) {
        return Ok(verdict);
    }
    let acquainted = |other: &Member| source.view_of(&other.node.id).is_some();
    let heirs: Vec<&Member> =
        cluster.members.iter().filter(|other| cluster.shard_stays(other) && acquainted(other)).collect();
    let left = source.node.slot_count();
    let total = left + heirs.iter().map(|heir| heir.node.slot_count()).sum::<usize>();
    let share = total.div_ceil(heirs.len().max(1));
    // Filling one heir at a time keeps the ranges whole.
    let Some(target) = heirs.iter().find(|heir| heir.node.slot_count() < share) else { return Ok(nowhere_to_go()) };
    if let Some(member) = [source, target].into_iter().find(|member| !member.cluster_ok) {
        return Ok(wait(format!("{} says that the cluster is down", member.pod.name)).into());
    }

    // The last slot waits until gossip has spread the other moves, for the reason given at `forewarn`.
    let lags = |other: &&Member| other.view_of(&source.node.id).is_some_and(|node| node.slot_count() > 1);
    if let Some(other) = cluster.members.iter().find(lags).filter(|_| left == 1) {
        return Ok(soon(format!("{} has not yet heard of the slots that moved", other.pod.name)).into());
    }
    let batch = (share - target.node.slot_count()).min(left.saturating_sub(1).max(1));

    state.slots = state.slots.max(left);
    let mut mover = Mover::new(client, cluster, source, target)?;
    let mut moved = 0;
    for slot in source.node.slots.iter().cloned().flatten().take(batch) {
        if let Some(rival) = cluster.members.iter().find(|other| other.pod != source.pod && other.node.owns(slot)) {
            return Ok(wait(format!("{} claims slot {slot} too", rival.pod.name)).into());
        }
        if mover.is_spent() || !mover.shift(slot)? {
            break;
        }
        moved += 1;
    }
    let done = state.slots - left + moved;
    Ok(at_once(format!("moving its slots to {}", target.pod.name))
        .progress(done as u64, state.slots as u64, "slots")
        .into())
}

fn at_once(reason: String) -> Wait {
    soon(reason).retry_after(Duration::ZERO)
}

/// Keys in another database would not be listed, and would be dropped with their slot.
fn other_databases(source: &Member) -> Option<Verdict> {
    let database = source.databases.iter().find(|name| *name != "db0")?;
    Some(Verdict::blocked(format!("it has keys in {database}, and only db0 can be moved; move its slots yourself")))
}

struct Mover<'a> {
    client: &'a Client<'a>,
    cluster: &'a Cluster<'a>,
    source: &'a Member<'a>,
    target: &'a Member<'a>,
    from: Session,
    to: Session,
    /// `MIGRATE` and its arguments, up to the keys.
    migrate: Vec<&'a str>,
    slots_left: usize,
    commands: usize,
    key_bytes: usize,
}

impl<'a> Mover<'a> {
    fn new(client: &'a Client, cluster: &'a Cluster, source: &'a Member<'a>, target: &'a Member<'a>) -> Result<Self> {
        let address = source.view_of(&target.node.id).context("it does not know the node that its slot goes to")?;
        // While a key is on the source, that copy is the one that clients write to. So it replaces any
        // that an interrupted try left on the target.
        let mut migrate = vec!["MIGRATE", &address.ip, &address.port, "", "0", MIGRATE_TIMEOUT, "REPLACE"];
        match &client.login[..] {
            [password] => migrate.extend(["AUTH", password]),
            [user, password] => migrate.extend(["AUTH2", user, password]),
            _ => {}
        }
        migrate.push("KEYS");
        let dial = |member: &Member| client.dial(member.pod, REPLY_TIMEOUT).context(&member.pod.name);
        let (from, to, slots_left) = (dial(source)?, dial(target)?, source.node.slot_count());
        Ok(Self { client, cluster, source, target, from, to, migrate, slots_left, commands: 0, key_bytes: 0 })
    }

    fn is_spent(&self) -> bool {
        // Even a slow survey leaves room for a first step.
        self.commands >= MAX_COMMANDS
            || self.key_bytes >= MAX_KEY_BYTES
            || (self.commands > 0 && time_left() < MIN_TIME_LEFT)
    }

    /// Moves one slot. False if the call is spent first, which leaves the slot open and served.
    fn shift(&mut self, slot: u16) -> Result<bool> {
        let target = &self.target.pod.name;
        self.try_shift(slot).context(format_args!("moving slot {slot} to {target}"))
    }

    fn try_shift(&mut self, slot: u16) -> Result<bool> {
        let (source, target) = (&self.source.node, &self.target.node);
        let number = slot.to_string();
        let set = |mode, id| ["CLUSTER", "SETSLOT", &number, mode, id];
        if !target.owns(slot) {
            self.to.run(&set("IMPORTING", &source.id))?;
            self.from.run(&set("MIGRATING", &target.id))?;
            if !self.move_keys(&number)? {
                return Ok(false);
            }
            if self.slots_left == 1 {
                self.forewarn(&set("NODE", &target.id));
            }
            // The target first: the other way round, a crash between the two leaves the slot with no owner.
            self.to.run(&set("NODE", &target.id))?;
        }
        self.commands += 4;
        self.slots_left = self.slots_left.saturating_sub(1);
        match self.from.run(&set("NODE", &target.id)) {
            // On losing its last slot it may turn into a replica, and refuse. The next survey tells.
            Err(error) if self.slots_left > 0 => Err(error),
            _ => Ok(true),
        }
    }

    /// Tells the other primaries where the last slot goes. One that heard first that the source had turned
    /// into a replica would take the slot for unserved, and refuse all clients until gossip caught up.
    fn forewarn(&self, command: &[&str]) {
        let involved = [self.source.pod, self.target.pod];
        for other in self.cluster.members.iter().filter(|other| other.serves() && !involved.contains(&other.pod)) {
            if let Err(error) = self.client.tell(other.pod, command) {
                log::warn(&error.to_string());
            }
        }
    }

    fn move_keys(&mut self, slot: &str) -> Result<bool> {
        loop {
            self.commands += 1;
            let list = ["CLUSTER", "GETKEYSINSLOT", slot, KEYS_AT_ONCE].map(str::as_bytes);
            let Reply::List(keys) = self.from.run_bytes(&list)? else { bail!("GETKEYSINSLOT did not list keys") };
            if keys.is_empty() {
                return Ok(true);
            }
            self.commands += 1;
            self.key_bytes += keys.iter().map(|key| key.len() + 8).sum::<usize>();
            let words = self.migrate.iter().map(|word| word.as_bytes()).chain(keys.iter().map(Vec::as_slice));
            self.from.run_bytes(&words.collect::<Vec<_>>())?;
            if self.is_spent() {
                return Ok(false);
            }
        }
    }
}
