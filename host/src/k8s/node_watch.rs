//! Watches what the nodes say of their own end: that someone is draining them, and that they are about to die.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use tokio::sync::Notify;

use super::lean_pod::lean_metadata;
use super::{Change, WatchHealth, code_of, fields, timed, watch};
use crate::config::names::NODE_DEADLINE;
use crate::domain::model::{MINUTE, Millis, NodeDeath, Time, millis};
use crate::domain::text;
use crate::support::sync::{Task, lock, now, spawn};

const KARPENTER_TAINT: &str = "karpenter.sh/disrupted";
/// These autoscalers drain a node with no cordon, and take their taint off if they give up.
const DRAIN_TAINTS: [&str; 2] = [KARPENTER_TAINT, "ToBeDeletedByClusterAutoscaler"];
const CLAIM_DEADLINE: &str = "karpenter.sh/nodeclaim-termination-timestamp";
/// Karpenter tells of a spot notice on AWS only in an event.
const SPOT_EVENTS: &str = "reason=SpotInterrupted,involvedObject.kind=Node";
const SPOT_NOTICE: Millis = 2 * MINUTE;

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = core::Node)]
struct LeanNode {
    #[serde(default, deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    spec: Option<core::NodeSpec>,
}

#[derive(Clone, Default, PartialEq)]
struct Signs {
    is_drained: bool,
    is_karpenters: bool,
    /// As its annotation has it, or why that cannot be read.
    deadline: Option<Result<Time, String>>,
    /// The least time that any of its taints leaves it.
    notice: Option<Millis>,
}

#[derive(Default)]
struct State {
    /// Only the nodes that have any sign, each with when its notice was first seen.
    nodes: BTreeMap<String, (Signs, Option<Time>)>,
    /// The deadlines that Karpenter's claims and its events give, by node.
    of_claims: BTreeMap<String, Time>,
    of_events: BTreeMap<String, Time>,
    cordoned: Arc<BTreeSet<String>>,
    dying: Arc<BTreeMap<String, NodeDeath>>,
}

pub struct NodeWatch {
    state: Mutex<State>,
    health: WatchHealth,
    needs_karpenter: Notify,
    /// Is told whether the dying nodes are among what has changed.
    changed: Box<dyn Fn(bool) + Send + Sync>,
}

impl NodeWatch {
    /// `notices` are the taints that mean that a node dies so soon after.
    pub fn start(
        client: &Client,
        notices: Vec<(String, Duration)>,
        changed: impl Fn(bool) + Send + Sync + 'static,
    ) -> (Arc<Self>, Task<()>) {
        let (state, health, needs_karpenter) = Default::default();
        let this = Arc::new(Self { state, health, needs_karpenter, changed: Box::new(changed) });
        let (store, read) = (this.clone(), move |node| Some(signs(node, &notices)));
        let apply = move |change| store.apply_nodes(change);
        let nodes = watch(Api::all(client.clone()), Config::default(), "nodes", &this.health, read, apply);
        let karpenter = this.clone().watch_karpenter(client.clone());
        (this, spawn(async move { _ = tokio::join!(nodes, karpenter) }))
    }

    pub fn cordoned(&self) -> Option<Arc<BTreeSet<String>>> {
        self.health.is_synced().then(|| lock(&self.state).cordoned.clone())
    }

    pub fn dying(&self) -> Option<Arc<BTreeMap<String, NodeDeath>>> {
        self.health.is_synced().then(|| lock(&self.state).dying.clone())
    }

    /// Most clusters have no Karpenter, so this begins when it first taints a node.
    async fn watch_karpenter(self: Arc<Self>, client: Client) {
        self.needs_karpenter.notified().await;
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("karpenter.sh", "v1", "NodeClaim"));
        let of_claim = |claim: DynamicObject| {
            let deadline = claim.annotations().get(CLAIM_DEADLINE).and_then(|text| parse_time(text).ok());
            Some((claim.data["status"]["nodeName"].as_str()?.to_string(), deadline))
        };
        let of_event = |event: core::Event| {
            let at = fields::time(event.first_timestamp.or(event.metadata.creation_timestamp));
            Some((event.involved_object.name?, at.map(|at| at + SPOT_NOTICE)))
        };
        let (health, claims) = (WatchHealth::default(), Api::all_with(client.clone(), &kind));
        let (events, spot) = (Api::namespaced(client, "default"), Config::default().fields(SPOT_EVENTS));
        let is_missing = |error: kube::Error| code_of(&error.into()) == Some(404);
        let watch_claims = async {
            // Anyone may set that taint, in a cluster that has no such kind.
            while timed(claims.list_metadata(&ListParams::default().limit(1))).await.is_err_and(is_missing) {
                self.needs_karpenter.notified().await;
            }
            let apply = |change| self.update(|state| apply_deadlines(&mut state.of_claims, change));
            watch(claims.clone(), Config::default(), "NodeClaims", &health, of_claim, apply).await;
        };
        tokio::join!(
            watch_claims,
            watch(events, spot, "spot notices", &health, of_event, |change| {
                self.update(|state| apply_deadlines(&mut state.of_events, change))
            }),
        );
    }

    fn apply_nodes(&self, change: Change<(String, Signs)>) {
        let is_list = matches!(change, Change::All(_));
        let changed = match change {
            Change::All(nodes) => nodes,
            // Nearly every change is a heartbeat.
            Change::Put((name, signs)) if lock(&self.state).signs_of(&name) == signs => return,
            Change::Put(node) => vec![node],
            Change::Gone((name, _)) => vec![(name, Signs::default())],
        };
        if changed.iter().any(|(_, signs)| signs.is_karpenters) {
            self.needs_karpenter.notify_one();
        }
        self.update(|state| {
            let earlier = if is_list { std::mem::take(&mut state.nodes) } else { state.nodes.clone() };
            for (name, signs) in changed {
                if let Some(Err(why)) = &signs.deadline {
                    tracing::warn!("the annotation {NODE_DEADLINE} of the node {name} is ignored: {why}");
                }
                let noticed_at = signs.notice.map(|_| earlier.get(&name).and_then(|(_, at)| *at).unwrap_or(now()));
                state.nodes.remove(&name);
                state.nodes.extend((signs != Signs::default()).then_some((name, (signs, noticed_at))));
            }
        });
        // Nothing was known of any node while the list was being read.
        if is_list {
            (self.changed)(true);
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let cordoned = state.nodes.iter().filter(|(_, (signs, _))| signs.is_drained).map(|(name, _)| name.clone());
        let dying = state.nodes.keys().filter_map(|name| Some((name.clone(), state.death_of(name)?)));
        let (cordoned, dying) = (Arc::new(cordoned.collect()), Arc::new(dying.collect()));
        let (others_die, others_are_drained) = (dying != state.dying, cordoned != state.cordoned);
        (state.cordoned, state.dying) = (cordoned, dying);
        drop(state);
        if others_die || others_are_drained {
            (self.changed)(others_die);
        }
    }
}

impl State {
    fn signs_of(&self, name: &str) -> Signs {
        self.nodes.get(name).map(|(signs, _)| signs.clone()).unwrap_or_default()
    }

    fn death_of(&self, name: &str) -> Option<NodeDeath> {
        let (signs, noticed_at) = self.nodes.get(name)?;
        // Someone who may write an event may not be able to taint a node.
        let of_karpenter = [&self.of_claims, &self.of_events].map(|all| all.get(name).filter(|_| signs.is_karpenters));
        let stated = of_karpenter.into_iter().flatten().chain(signs.deadline.iter().flatten()).map(|at| (*at, None));
        let reckoned = signs.notice.zip(*noticed_at).map(|(notice, since)| (since + notice, Some(notice)));
        let (at, notice) = stated.chain(reckoned).min()?;
        let noticed_at = self.dying.get(name).filter(|known| known.at == at).map_or(now(), |known| known.noticed_at);
        Some(NodeDeath { at, noticed_at, notice })
    }
}

fn apply_deadlines(deadlines: &mut BTreeMap<String, Time>, change: Change<(String, Option<Time>)>) {
    match change {
        Change::All(all) => *deadlines = all.into_iter().filter_map(|(node, at)| Some((node, at?))).collect(),
        Change::Put((node, Some(at))) => _ = deadlines.insert(node, at),
        Change::Put((node, None)) | Change::Gone((node, _)) => _ = deadlines.remove(&node),
    }
}

fn signs(node: LeanNode, notices: &[(String, Duration)]) -> (String, Signs) {
    let deadline = node.annotations().get(NODE_DEADLINE).map(|text| parse_time(text));
    let (name, spec) = (node.name_any(), node.spec.unwrap_or_default());
    let has = |key: &str| spec.taints.iter().flatten().any(|taint| taint.key == key);
    let is_drained = spec.unschedulable == Some(true) || DRAIN_TAINTS.into_iter().any(has);
    let notice = notices.iter().filter(|(taint, _)| has(taint)).map(|(_, notice)| millis(*notice)).min();
    (name, Signs { is_drained, is_karpenters: has(KARPENTER_TAINT), deadline, notice })
}

fn parse_time(text: &str) -> Result<Time, String> {
    let wrong = |_| format!("`{}` is not a time such as 2030-01-02T03:04:05Z", text::line(text, 60));
    text.trim().parse::<jiff::Timestamp>().map(Time::from).map_err(wrong)
}
