//! Reads what a scan needs, a page at a time, and keeps little of each object.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::api::{ApiResource, ListParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::cli::output::Progress;
use crate::config::policy::{LABEL, Mode, Outline, Source};
use crate::domain::model::{ContainerState, HASH_LABEL, Labels, Pod, Selector, Termination};
use crate::k8s::{Guard, LeanPod, code_of, convert, explain, live, scoped, timed};

/// A policy's ConfigMap may hold a module of a megabyte.
const POLICIES_IN_A_PAGE: u32 = 20;
const SIGKILL: i32 = 137;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    None,
    Observed,
    Enforced,
}

pub struct Workload {
    pub namespace: String,
    pub kind: &'static str,
    pub name: String,
    pub replicas: u32,
    pub selector: meta::LabelSelector,
    pub labels: Labels,
    pub grace_seconds: Option<i64>,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Container {
    pub image: Option<String>,
    pub lifecycle: Option<Box<core::Lifecycle>>,
    pub ports: Option<Vec<serde::de::IgnoredAny>>,
}

pub struct Pdb {
    pub name: String,
    pub spec: k8s_openapi::api::policy::v1::PodDisruptionBudgetSpec,
    pub selector: Selector,
}

/// A workload's namespace, kind and name.
type Key = (String, String, String);

#[derive(Default)]
pub struct Inventory {
    pub workloads: Vec<Workload>,
    /// By namespace.
    pdbs: HashMap<String, Vec<Pdb>>,
    /// By namespace, each policy that observes, with its selector.
    observers: HashMap<String, Vec<(String, Selector)>>,
    /// The policies that hold each workload.
    holders: HashMap<Key, Vec<String>>,
    killed: HashMap<Key, usize>,
}

impl Inventory {
    pub async fn read(client: &Client, namespace: Option<&str>) -> Result<Self> {
        let reader = Reader { client, namespace, progress: Progress::new(), seen: AtomicUsize::new(0) };
        let (sets, deployments, daemons, killed, pdbs, guards, observers) = tokio::join!(
            reader.workloads::<StatefulSet>(),
            reader.workloads::<Deployment>(),
            reader.workloads::<DaemonSet>(),
            live::paged(scoped::<LeanPod>(client, namespace), "", |pod| reader.count(killed_in(pod))),
            live::paged(scoped(client, namespace), "", pdb),
            live::paged(scoped(client, namespace), "", |guard| holders(Guard::read(guard))),
            reader.observers(),
        );
        drop(reader);
        let workloads = [sets?, deployments?, daemons?].into_iter().flatten().collect();
        let mut inventory = Self { workloads, ..Self::default() };
        for key in optional("pods", killed)? {
            *inventory.killed.entry(key).or_default() += 1;
        }
        for (namespace, pdb) in optional("PodDisruptionBudgets", pdbs)? {
            inventory.pdbs.entry(namespace).or_default().push(pdb);
        }
        // A viewer is refused a kind that the cluster does not have, too.
        if guards.is_ok() || timed(client.list_api_group_resources("offramp.dev/v1")).await.is_ok() {
            inventory.holders.extend(optional("Guards", guards)?);
        }
        for (namespace, policy) in optional("ConfigMaps", observers)? {
            inventory.observers.entry(namespace).or_default().push(policy);
        }
        Ok(inventory)
    }

    /// With the names of the policies that give it.
    pub fn protection(&self, workload: &Workload) -> (Protection, Vec<String>) {
        let observers = self.observers.get(&workload.namespace).into_iter().flatten();
        let observers = observers.filter(|(_, selector)| selector.matches(&workload.labels));
        match (self.holders.get(&key_of(workload)), Vec::from_iter(observers.map(|(name, _)| name.clone()))) {
            (Some(holders), _) => (Protection::Enforced, holders.clone()),
            (None, observers) if observers.is_empty() => (Protection::None, observers),
            (None, observers) => (Protection::Observed, observers),
        }
    }

    pub fn pdbs(&self, workload: &Workload) -> impl Iterator<Item = &Pdb> {
        self.pdbs.get(&workload.namespace).into_iter().flatten().filter(|pdb| pdb.selector.matches(&workload.labels))
    }

    /// How many of its pods have a container that did not stop within its grace period.
    pub fn killed(&self, workload: &Workload) -> usize {
        self.killed.get(&key_of(workload)).copied().unwrap_or(0)
    }
}

fn key_of(workload: &Workload) -> Key {
    (workload.namespace.clone(), workload.kind.into(), workload.name.clone())
}

/// A kind that is not installed has no objects, and one that may not be listed costs only its signs.
fn optional<T>(what: &str, listed: Result<Vec<Option<T>>>) -> Result<Vec<T>> {
    match listed {
        Err(error) if code_of(&error) == Some(403) => {
            eprintln!("note: {what} are left out: {}", crate::domain::text::reason(explain(&error)));
            Ok(Vec::new())
        }
        Err(error) if code_of(&error) == Some(404) => Ok(Vec::new()),
        listed => Ok(listed.with_context(|| format!("cannot list {what}"))?.into_iter().flatten().collect()),
    }
}

fn holders(Guard { namespace, target, ledger, .. }: Guard) -> Option<(Key, Vec<String>)> {
    ledger.gates.holds.then_some(((namespace, target.kind, target.name), ledger.policies))
}

fn pdb(pdb: PodDisruptionBudget) -> Option<(String, Pdb)> {
    let (namespace, name, mut spec) = (pdb.namespace()?, pdb.name_any(), pdb.spec?);
    let selector = convert::selector(spec.selector.take()?);
    Some((namespace, Pdb { name, spec, selector }))
}

/// The pod's workload, if the kubelet had to kill one of its containers. Running out of memory has its own reason.
fn killed_in(pod: LeanPod) -> Option<Key> {
    let (namespace, pod) = (pod.namespace()?, Pod::from(pod));
    let is_kill = |end: &Termination| end.exit_code == SIGKILL && end.reason == "Error";
    pod.containers.iter().find(|container| match &container.state {
        ContainerState::Terminated(end) if is_kill(end) => true,
        _ => container.last_termination.as_deref().is_some_and(is_kill),
    })?;
    let owner = pod.controller()?;
    let deployment = pod.labels.get(HASH_LABEL).and_then(|hash| owner.name.strip_suffix(&format!("-{hash}")));
    Some(match deployment {
        Some(name) => (namespace, "Deployment".into(), name.into()),
        None => (namespace, owner.kind.clone(), owner.name.clone()),
    })
}

struct Reader<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    progress: Progress,
    seen: AtomicUsize,
}

impl Reader<'_> {
    fn count<T>(&self, read: T) -> T {
        let seen = self.seen.fetch_add(1, Ordering::Relaxed);
        if seen.is_multiple_of(100) {
            self.progress.show(&format!("read {seen} workloads and pods"));
        }
        read
    }

    async fn workloads<K: k8s_openapi::Resource + kube::Resource<DynamicType = ()>>(&self) -> Result<Vec<Workload>> {
        let (client, resource) = (self.client.clone(), ApiResource::erase::<K>(&()));
        let api = match self.namespace {
            Some(namespace) => Api::<Listed>::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let listed = live::paged(api, "", |listed| self.count(workload(K::KIND, listed))).await;
        listed.with_context(|| format!("cannot list {}s; a scan needs the right to view, so try -n", K::KIND))
    }

    async fn observers(&self) -> Result<Vec<Option<(String, (String, Selector))>>> {
        let params = ListParams::default().labels(&format!("{LABEL}=true")).limit(POLICIES_IN_A_PAGE);
        let observer = |map: core::ConfigMap| {
            let source = Source::of(map);
            let outline = Outline::of(&source.text().ok()?);
            let selector = outline.selector.filter(|_| outline.mode == Mode::Observe)?;
            Some((source.namespace, (source.name, selector)))
        };
        live::paged_by(scoped(self.client, self.namespace), params, observer).await
    }
}

/// Any of the three kinds. Most of it is skipped as it is parsed.
type Listed = kube::core::Object<Spec, Status>;

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    replicas: Option<u32>,
    selector: meta::LabelSelector,
    template: Template,
}

#[derive(Clone, Debug, Deserialize)]
struct Template {
    metadata: TemplateMetadata,
    spec: PodSpec,
}

#[derive(Clone, Debug, Deserialize)]
struct TemplateMetadata {
    #[serde(default)]
    labels: Labels,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    termination_grace_period_seconds: Option<i64>,
    containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    desired_number_scheduled: Option<u32>,
}

fn workload(kind: &'static str, Listed { metadata, spec, status, .. }: Listed) -> Workload {
    Workload {
        namespace: metadata.namespace.unwrap_or_default(),
        kind,
        name: metadata.name.unwrap_or_default(),
        replicas: spec.replicas.or(status.and_then(|status| status.desired_number_scheduled)).unwrap_or(0),
        selector: spec.selector,
        labels: spec.template.metadata.labels,
        grace_seconds: spec.template.spec.termination_grace_period_seconds,
        containers: spec.template.spec.containers,
    }
}
