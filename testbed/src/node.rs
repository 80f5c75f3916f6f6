//! Stands in for the scheduler and the kubelet of one namespace. Each pod gets its own loopback address.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use offramp_standins::{App, Port, Shared, Start};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::server::Server;
use crate::{Api, RUNTIME, fresh_address};

/// A container with this image crashes as soon as it starts.
pub const BROKEN_IMAGE: &str = "broken";
/// A container with this image never starts, though its pod's sidecars do.
pub const MISSING_IMAGE: &str = "missing";
const TICK: Duration = Duration::from_millis(40);
/// With more pods than this, the node keeps no history and probes no pod that is ready, or it would do little else.
const MANY_PODS: usize = 200;

pub struct Node {
    pub name: String,
    state: Arc<Mutex<State>>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

/// What a test may set, and what the node has seen.
#[derive(Default)]
pub struct State {
    /// By the pods' `app` label. A pod with no app is left alone, but for its deletion.
    pub apps: HashMap<String, Shared<dyn App>>,
    /// Pods of these names are scheduled, but not started.
    pub pending: HashSet<String>,
    /// Pods of these names stay terminating.
    pub lingering: HashSet<String>,
    /// The UIDs of pods whose containers have died.
    pub crashed: HashSet<String>,
    /// New pods are put on this node, in place of the stand-in's own.
    pub other_node: Option<String>,
    pub tls: Option<TlsAcceptor>,
    /// Addresses to give in place of a fresh one. The app listens on the last.
    pub addresses: HashMap<String, Vec<IpAddr>>,
    /// Each pod whose deletion began, in order.
    pub departures: Vec<String>,
    /// The UIDs of the pods whose deletion it has not seen begin.
    pub staying: HashSet<String>,
    /// After each change, the names of the pods that are ready and not terminating.
    pub history: Vec<Vec<String>>,
    /// The fewest such pods that there have been since a test last set this.
    pub fewest_ready: usize,
}

impl Node {
    pub fn start(api: &Api, namespace: &str) -> Self {
        let name = format!("{namespace}-node");
        for node in [name.clone(), format!("{name}-spare")] {
            api.must("POST", "/api/v1/nodes", &json!({"metadata": {"name": node}}));
        }
        let (state, (pods, writer)) = (Arc::new(Mutex::new(State::default())), reflector::store());
        let _runtime = RUNTIME.enter();
        let events = watcher(kube::Api::<Pod>::namespaced(api.0.clone(), namespace), Default::default())
            .default_backoff()
            .reflect(writer);
        let (mut witness, seen) = (Witness::default(), state.clone());
        let watch = events.for_each(move |event| {
            event.into_iter().for_each(|event| witness.see(event, &mut seen.lock().expect("the node's state")));
            std::future::ready(())
        });
        let (api, base) = (api.clone(), format!("/api/v1/namespaces/{namespace}"));
        let mut kubelet = Kubelet {
            api,
            base,
            node: name.clone(),
            state: state.clone(),
            running: HashMap::new(),
            used_claims: HashSet::new(),
        };
        let work = async move {
            loop {
                kubelet.tick(pods.state()).await;
                tokio::time::sleep(TICK).await;
            }
        };
        Self { name, state, _tasks: [RUNTIME.spawn(watch), RUNTIME.spawn(work)].map(AbortOnDropHandle::new).into() }
    }

    /// For a cluster that has a real one, or needs none.
    pub fn absent() -> Self {
        Self { name: String::new(), state: Arc::default(), _tasks: Vec::new() }
    }

    pub fn is_present(&self) -> bool {
        !self.name.is_empty()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[derive(Default)]
struct Witness {
    departed: HashSet<String>,
    up: BTreeSet<String>,
}

impl Witness {
    fn see(&mut self, event: watcher::Event<Pod>, state: &mut State) {
        let (pod, gone) = match event {
            watcher::Event::Apply(pod) | watcher::Event::InitApply(pod) => (pod, false),
            watcher::Event::Delete(pod) => (pod, true),
            _ => return,
        };
        let (uid, going) = (pod.uid().unwrap_or_default(), gone || pod.metadata.deletion_timestamp.is_some());
        if going && self.departed.insert(uid.clone()) {
            state.departures.push(pod.name_any());
        }
        match going {
            true => state.staying.remove(&uid),
            false => state.staying.insert(uid),
        };
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        match !going && conditions.any(|it| it.type_ == "Ready" && it.status == "True") {
            true => self.up.insert(pod.name_any()),
            false => self.up.remove(&pod.name_any()),
        };
        state.fewest_ready = state.fewest_ready.min(self.up.len());
        state.history.extend((self.up.len() <= MANY_PODS).then(|| self.up.iter().cloned().collect()));
    }
}

struct Kubelet {
    api: Api,
    base: String,
    node: String,
    state: Arc<Mutex<State>>,
    /// By UID.
    running: HashMap<String, Running>,
    used_claims: HashSet<String>,
}

struct Running {
    name: String,
    app: Shared<dyn App>,
    ips: Vec<IpAddr>,
    since: String,
    listeners: BTreeMap<Port, AbortOnDropHandle<()>>,
    /// Ready and crashed, as last reported.
    reported: Option<(bool, bool)>,
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

impl Kubelet {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    async fn tick(&mut self, pods: Vec<Arc<Pod>>) {
        let (going, staying): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| self.has_ended(pod));
        let uids: HashSet<&String> = staying.iter().filter_map(|pod| pod.metadata.uid.as_ref()).collect();
        self.running.retain(|uid, running| {
            let stays = uids.contains(uid);
            if !stays {
                running.app.lock().stopped(&running.name);
            }
            stays
        });
        for pod in going.iter().filter(|pod| pod.metadata.deletion_grace_period_seconds != Some(0)) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            self.api.send("DELETE", &format!("{}/pods/{}", self.base, pod.name_any()), &options).await.ok();
        }
        for pod in &staying {
            let running = pod.metadata.uid.as_ref().and_then(|uid| self.running.get(uid));
            if staying.len() <= MANY_PODS || running.is_none_or(|running| running.reported != Some((true, false))) {
                self.tend(pod).await;
            }
        }
    }

    /// Asks a terminating pod's app to stop, and says whether it has.
    fn has_ended(&self, pod: &Pod) -> bool {
        if pod.metadata.deletion_timestamp.is_none() || self.state().lingering.contains(&pod.name_any()) {
            return false;
        }
        let grace = Duration::from_secs(pod.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs());
        let running = pod.uid().and_then(|uid| self.running.get(&uid));
        running.is_none_or(|running| running.app.lock().terminate(&running.name, grace))
    }

    async fn tend(&mut self, pod: &Pod) -> Option<()> {
        let (name, uid, spec) = (pod.name_any(), pod.uid()?, pod.spec.as_ref()?);
        let app = self.state().apps.get(pod.labels().get("app")?)?.clone();
        if spec.node_name.is_none() {
            return self.bind(&name, &uid).await;
        }
        if !self.running.contains_key(&uid) {
            self.start(pod, app).await?;
        }
        let (crashed, tls) = {
            let state = self.state();
            (
                state.crashed.contains(&uid)
                    || spec
                        .containers
                        .iter()
                        .any(|it| matches!(it.image.as_deref(), Some(BROKEN_IMAGE | MISSING_IMAGE))),
                state.tls.clone(),
            )
        };
        let running = self.running.get_mut(&uid)?;
        let ports = if crashed { Vec::new() } else { running.app.lock().ports(&name) };
        running.listeners.retain(|port, _| ports.contains(port));
        for port in ports {
            if let std::collections::btree_map::Entry::Vacant(slot) = running.listeners.entry(port) {
                slot.insert(
                    Server { app: running.app.clone(), pod: name.clone(), port, tls: tls.clone() }
                        .listen(*running.ips.last()?)
                        .await?,
                );
            }
        }
        let ready = !crashed && running.app.lock().ready(&name);
        if running.reported != Some((ready, crashed)) {
            let patch = json!({"metadata": {"uid": uid}, "status": status(pod, running, ready, crashed)});
            self.api.send("PATCH", &format!("{}/pods/{name}/status", self.base), &patch).await.ok()?;
            running.reported = Some((ready, crashed));
        }
        Some(())
    }

    async fn bind(&self, name: &str, uid: &str) -> Option<()> {
        let node = self.api.send("GET", &format!("/api/v1/nodes/{}", self.node), &Value::Null).await.ok()?;
        let target =
            if node["spec"]["unschedulable"] == true { format!("{}-spare", self.node) } else { self.node.clone() };
        let target = self.state().other_node.clone().unwrap_or(target);
        let binding = json!({"metadata": {"name": name, "uid": uid}, "target": {"kind": "Node", "name": target}});
        self.api.send("POST", &format!("{}/pods/{name}/binding", self.base), &binding).await.ok().map(drop)
    }

    async fn start(&mut self, pod: &Pod, app: Shared<dyn App>) -> Option<()> {
        let name = pod.name_any();
        if self.state().pending.contains(&name) {
            return None;
        }
        let mut claims = Vec::new();
        for source in pod
            .spec
            .iter()
            .flat_map(|spec| spec.volumes.iter().flatten())
            .filter_map(|it| it.persistent_volume_claim.as_ref())
        {
            let claim = self
                .api
                .send("GET", &format!("{}/persistentvolumeclaims/{}", self.base, source.claim_name), &Value::Null)
                .await
                .ok()?;
            claims
                .push(claim["metadata"]["deletionTimestamp"].is_null().then(|| claim["metadata"]["uid"].to_string())?);
        }
        let empty_volume = !claims.iter().any(|claim| self.used_claims.contains(claim));
        self.used_claims.extend(claims);
        let ips = self.state().addresses.get(&name).cloned().unwrap_or_else(|| vec![fresh_address().into()]);
        app.lock().started(Start { pod: &name, ip: &ips[0].to_string(), empty_volume });
        self.running
            .insert(pod.uid()?, Running { name, app, ips, since: now(), listeners: BTreeMap::new(), reported: None });
        Some(())
    }
}

fn status(pod: &Pod, running: &Running, ready: bool, crashed: bool) -> Value {
    let death =
        json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": running.since, "finishedAt": now()}});
    let lacks_image =
        pod.spec.iter().flat_map(|spec| &spec.containers).any(|it| it.image.as_deref() == Some(MISSING_IMAGE));
    let sidecar = |spec: &k8s_openapi::api::core::v1::Container| json!({"name": spec.name, "image": spec.image, "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": running.since}}});
    let container = |spec: &k8s_openapi::api::core::v1::Container| {
        let (state, last) = match crashed {
            _ if lacks_image => (json!({"waiting": {"reason": "ImagePullBackOff"}}), json!({})),
            true => (json!({"waiting": {"reason": "CrashLoopBackOff"}}), death.clone()),
            false => (json!({"running": {"startedAt": running.since}}), json!({})),
        };
        json!({"name": spec.name, "image": spec.image, "imageID": "", "ready": ready, "restartCount": u8::from(crashed && !lacks_image), "state": state, "lastState": last})
    };
    json!({
        "phase": if lacks_image { "Pending" } else { "Running" },
        "initContainerStatuses": pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten()).map(sidecar).collect::<Vec<_>>(),
        "startTime": running.since,
        "podIP": running.ips[0],
        "podIPs": running.ips.iter().map(|ip| json!({"ip": ip})).collect::<Vec<_>>(),
        "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": now()}],
        "containerStatuses": pod.spec.iter().flat_map(|spec| &spec.containers).map(container).collect::<Vec<_>>(),
    })
}
