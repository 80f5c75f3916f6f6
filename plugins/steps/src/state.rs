//! What lasts between the calls of one departure.

use std::collections::BTreeMap;
use std::hash::Hasher;

use fnv::FnvHasher;
use offramp_sdk::{Answered, Container, ContainerState, Pod, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::expression::{Datum, Expression};
use crate::settings::{List, Step};
use crate::values::Annotated;

/// With the rest, this fits the host's 4 KiB.
const MAX_KEPT_BYTES: usize = 2048;
const MAX_KEPT_DEPTH: usize = 32;
const MAX_PROBLEM_BYTES: usize = 300;

/// Names a step by what it does, so that an edit of the policy neither skips a new step nor repeats an old one.
pub type StepId = u64;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The list and the pod's UID that `done` is about.
    round: String,
    restarts: u64,
    latest_start: Option<u64>,
    done: Vec<StepId>,
    /// A change that was made, but whose `keep` failed, with that `keep`'s id and the reason.
    unkept: Option<(StepId, String)>,
    kept: Map<String, Json>,
    /// When each sleep began.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sleeps: BTreeMap<StepId, u64>,
    /// How many peers have had the change that is under way, and a hash of it and their UIDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    peers_changed: Option<(usize, u64)>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub values: Annotated,
    /// Whether the app has accepted anything that may have changed it.
    pub changed: bool,
    pub answered: Answered,
}

impl State {
    /// Starts the list afresh for another list or pod, or once a container has restarted and forgotten what it was told.
    pub fn resume(&mut self, list: List, pod: &Pod, ids: &[StepId]) {
        let start = |container: &Container| match container.state {
            ContainerState::Running(since) => since,
            _ => None,
        };
        let starts = || pod.containers.iter().filter_map(start);
        let round = format!("{} {}", list.key(), pod.uid);
        let restarts = pod.containers.iter().map(|container| u64::from(container.restarts)).sum();
        // The kubelet can lose its restart counts when the node reboots.
        let rebooted = self.latest_start.is_some() && starts().min() > self.latest_start;
        if round != self.round || restarts != self.restarts || rebooted {
            (self.done, self.unkept, self.latest_start) = (Vec::new(), None, None);
            (self.sleeps, self.peers_changed) = Default::default();
        }
        (self.round, self.restarts) = (round, restarts);
        self.latest_start = self.latest_start.max(starts().max());
        self.done.retain(|id| ids.contains(id));
    }

    pub fn is_done(&self, id: StepId) -> bool {
        self.done.contains(&id)
    }

    pub fn mark_done(&mut self, ids: &[StepId]) {
        self.done.extend(ids);
        self.done.sort_unstable();
        self.done.dedup();
    }

    /// How many of these peers, from the first, have had this change already.
    pub fn peers_changed(&self, id: StepId, uids: &[&str]) -> usize {
        let is_same =
            |(count, seen): &(usize, u64)| uids.get(..*count).is_some_and(|it| hash(&json!([id, it])) == *seen);
        self.peers_changed.filter(is_same).map_or(0, |(count, _)| count)
    }

    pub fn note_peers_changed(&mut self, id: StepId, uids: &[&str]) {
        self.peers_changed = Some((uids.len(), hash(&json!([id, uids]))));
    }

    pub fn kept(&self) -> impl FnOnce() -> Option<Datum> + use<> {
        let kept = self.kept.clone();
        move || Datum::deserialize(Json::Object(kept)).ok()
    }

    pub fn has_kept(&self, name: &str) -> bool {
        self.kept.contains_key(name)
    }

    pub fn forget(&mut self, step: &Step) {
        step.keeps().for_each(|(name, _)| drop(self.kept.remove(name)));
    }

    pub fn keep(&mut self, values: Map<String, Json>) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let mut kept = self.kept.clone();
        kept.extend(values);
        // State that is too large is refused, and state that is too deep cannot be read back.
        if serde_json::to_vec(&kept)?.len() > MAX_KEPT_BYTES || kept.values().any(|it| depth(it) > MAX_KEPT_DEPTH) {
            bail!("the kept values are over {MAX_KEPT_BYTES} bytes or nested too deeply; keep only the fields needed");
        }
        self.kept = kept;
        Ok(())
    }

    pub fn note_unkept(&mut self, step: &Step, problem: &str) {
        let problem = problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)].replace(char::is_control, " ");
        self.unkept = Some((keep_id(step), problem));
    }

    /// It stands until the step's `keep` is edited, or the step is no longer a change.
    pub fn unkept(&self, step: &Step) -> Option<&str> {
        let (id, problem) = self.unkept.as_ref()?;
        (step.is_sent_once() && *id == keep_id(step)).then_some(problem)
    }
}

fn depth(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn step_ids(steps: &[Step]) -> Vec<StepId> {
    let mut ids = Vec::new();
    for step in steps {
        // Editing a change's conditions must not send it again, but editing a check makes it a new one.
        let conditions = [&step.when, &step.until].map(|it| it.as_ref().map(Expression::source));
        let conditions = (!step.is_sent_once()).then(|| json!([conditions, keep_id(step)]));
        let action = step.action().map(|it| it.identity()).or(step.sleep.as_ref().map(|_| "sleep".into()));
        let whom = match (step.peers.is_some(), &*step.companion) {
            (false, None) => json!(step.peer.is_some()),
            others => json!(others),
        };
        let mut id = hash(&json!([action, whom, conditions]));
        while ids.contains(&id) {
            id = id.wrapping_add(1);
        }
        ids.push(id);
    }
    ids
}

fn keep_id(step: &Step) -> StepId {
    hash(&step.keeps().map(|(name, value)| json!([name, value.source()])).collect())
}

/// Unlike the standard hasher, this gives the same in every version of the plugin.
fn hash(json: &Json) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(json.to_string().as_bytes());
    hasher.finish()
}
