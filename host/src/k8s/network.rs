//! Watches the Services, the NetworkPolicies and the autoscalers. Each watch begins when a policy first needs it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::core::PartialObjectMeta;
use kube::{Api, Client};
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout_at};

use super::store::Store;
use super::{FeedKind, WatchHealth, convert, scoped};
use crate::config::names::Install;
use crate::domain::model::{Autoscaler, Labels, Network, NetworkRule, Selector, Service};
use crate::support::sync::lock;

/// How long after a watch has begun its first list is waited for.
const FIRST_LIST: Duration = Duration::from_secs(3);
/// A later list is announced a moment before its watch counts as up to date.
const LATER_LIST: Duration = Duration::from_millis(50);

pub struct NetworkWatch {
    client: Client,
    install: Install,
    autoscalers: OnceLock<(Store<Autoscaler>, Instant)>,
    traffic: OnceLock<(Traffic, Instant)>,
    news: Arc<News>,
}

struct Traffic {
    services: Store<Service>,
    policies: Store<Vec<Reach>>,
    namespaces: Store<Labels>,
}

struct News {
    /// By namespace, what has been put together since the last change.
    known: Mutex<HashMap<String, Arc<Network>>>,
    changes: broadcast::Sender<Option<String>>,
}

/// One of a NetworkPolicy's selectors of pods.
#[derive(PartialEq)]
struct Reach {
    namespace: String,
    rule: NetworkRule,
    /// None for the policy's own.
    namespaces: Option<Selector>,
}

impl NetworkWatch {
    pub fn new(client: &Client, install: &Install) -> Self {
        let news = Arc::new(News { known: Mutex::default(), changes: broadcast::Sender::new(256) });
        Self {
            client: client.clone(),
            install: install.clone(),
            autoscalers: OnceLock::new(),
            traffic: OnceLock::new(),
            news,
        }
    }

    /// The namespace that each change concerns, or None for all.
    pub fn changes(&self) -> broadcast::Receiver<Option<String>> {
        self.news.changes.subscribe()
    }

    /// Gives the watches a little time if they are behind.
    pub async fn begin(&self, with_traffic: bool) {
        let (autoscalers, began) = self.autoscalers();
        let mut watches = vec![(&autoscalers.health, began)];
        if with_traffic {
            let (traffic, began) = self.traffic();
            watches.extend(traffic.health().map(|health| (health, began)));
        }
        for (health, began) in watches {
            timeout_at((*began + FIRST_LIST).max(Instant::now() + LATER_LIST), health.wait_until_synced()).await.ok();
        }
    }

    /// None while a watch on Services or NetworkPolicies is behind. Without `with_traffic` it has only the autoscalers.
    pub fn of(&self, namespace: &str, with_traffic: bool) -> Option<Arc<Network>> {
        let autoscalers = || self.autoscalers().0.of(namespace);
        if !with_traffic {
            return Some(Arc::new(Network { autoscalers: autoscalers(), ..Network::default() }));
        }
        let traffic = Some(&self.traffic().0).filter(|it| it.health().into_iter().all(WatchHealth::is_synced))?;
        let gather = || {
            let (services, rules) = (traffic.services.of(namespace), traffic.rules_for(namespace));
            Arc::new(Network { services, rules, autoscalers: autoscalers() })
        };
        Some(lock(&self.news.known).entry(namespace.into()).or_insert_with(gather).clone())
    }

    fn autoscalers(&self) -> &(Store<Autoscaler>, Instant) {
        self.autoscalers.get_or_init(|| (Store::start(self.served(), autoscaler, self.teller(true)), Instant::now()))
    }

    /// A NetworkPolicy of any namespace may name a pod as its peer, whether or not the host serves that namespace.
    fn traffic(&self) -> &(Traffic, Instant) {
        self.traffic.get_or_init(|| {
            let labels = |it: PartialObjectMeta<core::Namespace>| Some(it.metadata.labels.unwrap_or_default());
            let traffic = Traffic {
                services: Store::start(self.served(), service, self.teller(true)),
                policies: Store::start([Api::all(self.client.clone())], reaches, self.teller(false)),
                namespaces: Store::start([Api::all(self.client.clone())], labels, self.teller(false)),
            };
            (traffic, Instant::now())
        })
    }

    fn served<K: FeedKind>(&self) -> impl Iterator<Item = Api<K>> {
        self.install.watched().into_iter().map(|scope| scoped(&self.client, scope.as_deref()))
    }

    /// `is_local` says that a change concerns only the object's own namespace.
    fn teller(&self, is_local: bool) -> impl Fn(Option<String>) + Clone + Send + use<> {
        let news = self.news.clone();
        move |namespace| {
            let concerned = namespace.filter(|_| is_local);
            lock(&news.known).retain(|known, _| concerned.as_ref().is_some_and(|it| it != known));
            news.changes.send(concerned).ok();
        }
    }
}

impl Traffic {
    fn health(&self) -> [&WatchHealth; 3] {
        [&self.services.health, &self.policies.health, &self.namespaces.health]
    }

    fn rules_for(&self, namespace: &str) -> Vec<NetworkRule> {
        let (labels, policies) = (self.namespaces.get("", namespace), self.policies.all());
        let reaches = |reach: &&Reach| match &reach.namespaces {
            Some(selector) => labels.as_ref().is_none_or(|labels| selector.matches(labels)),
            None => reach.namespace == namespace,
        };
        let named = |reach: &Reach| match reach.namespace == namespace {
            true => reach.rule.clone(),
            false => NetworkRule { policy: format!("{}/{}", reach.namespace, reach.rule.policy), ..reach.rule.clone() },
        };
        let mut rules = Vec::from_iter(policies.iter().flat_map(|policy| policy.iter()).filter(reaches).map(named));
        rules.sort_by(|a, b| a.policy.cmp(&b.policy));
        rules
    }
}

fn service(core::Service { metadata, spec, .. }: core::Service) -> Option<Service> {
    let spec = spec.filter(|spec| spec.type_.as_deref() != Some("ExternalName"))?;
    let selector = spec.selector.filter(|selector| !selector.is_empty())?;
    Some(Service { name: metadata.name?, selector, is_headless: spec.cluster_ip.as_deref() == Some("None") })
}

/// A selector that matches every pod is left out, since no label changes what it says.
fn reaches(NetworkPolicy { metadata, spec }: NetworkPolicy) -> Option<Vec<Reach>> {
    let (namespace, policy, spec) = (metadata.namespace?, metadata.name?, spec?);
    let senders = spec.ingress.into_iter().flatten().flat_map(|rule| rule.from.unwrap_or_default());
    let receivers = spec.egress.into_iter().flatten().flat_map(|rule| rule.to.unwrap_or_default());
    let peers = senders.chain(receivers).map(|peer| (peer.pod_selector, peer.namespace_selector));
    let reach = |(pods, namespaces): (Option<_>, Option<_>)| {
        let rule =
            NetworkRule { policy: policy.clone(), pods: pods.map(convert::selector).filter(|it| !it.is_empty())? };
        Some(Reach { namespace: namespace.clone(), rule, namespaces: namespaces.map(convert::selector) })
    };
    Some([(spec.pod_selector, None)].into_iter().chain(peers).filter_map(reach).collect())
}

fn autoscaler(HorizontalPodAutoscaler { metadata, spec, .. }: HorizontalPodAutoscaler) -> Option<Autoscaler> {
    let spec = spec.filter(|spec| spec.scale_target_ref.kind == "Deployment")?;
    let mut resources = spec.metrics.into_iter().flatten().filter_map(|metric| {
        metric.resource.map(|resource| resource.name).or(metric.container_resource.map(|resource| resource.name))
    });
    let goes_by_memory = resources.any(|resource| resource == "memory");
    Some(Autoscaler { name: metadata.name?, deployment: spec.scale_target_ref.name, goes_by_memory })
}
