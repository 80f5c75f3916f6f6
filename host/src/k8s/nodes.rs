//! Reads the labels of the nodes that guarded pods are on, and remembers them for a while.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client};

use super::timed;
use crate::config::policy::is_dns_name;
use crate::domain::model::{Labels, MINUTE, Millis, Time, View};
use crate::domain::plan::LABEL_ARRIVES;
use crate::support::sync::{lock, now};

const KEPT: Millis = 10 * MINUTE;
const READS_AT_ONCE: usize = 8;

/// A node's name and a label's key.
type Key = (String, String);

/// Each value, and until when it is believed.
#[derive(Default)]
pub struct NodeLabels(Mutex<HashMap<Key, (Option<String>, Time)>>);

impl NodeLabels {
    /// Tells the view and its peers these labels of their pods' nodes. A node that cannot be read has none, which only
    /// makes each of its pods a zone of its own.
    pub async fn fill(&self, client: &Client, view: &mut View, labels: &[String]) {
        let mut wanted = BTreeSet::new();
        for pod in view
            .peers
            .iter()
            .map(|peer| &peer.view)
            .chain([&*view])
            .filter(|_| !labels.is_empty())
            .flat_map(|it| it.pods.iter())
        {
            let lacking = labels.iter().filter(|label| !pod.labels.contains_key(*label));
            wanted.extend(lacking.filter_map(|label| Some((pod.node.clone()?, label.clone()))));
        }
        lock(&self.0).retain(|_, (_, until)| now() < *until);
        let reads: Vec<_> = wanted.into_iter().map(|key| self.value(client, key)).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect().await;
        let mut by_node: BTreeMap<String, Labels> = BTreeMap::new();
        for ((node, label), value) in found.into_iter().flatten() {
            by_node.entry(node).or_default().insert(label, value);
        }
        view.node_labels = Arc::new(by_node);
        view.peers.iter_mut().for_each(|peer| peer.view.node_labels = view.node_labels.clone());
    }

    async fn value(&self, client: &Client, key: Key) -> Option<(Key, String)> {
        let known = lock(&self.0).get(&key).map(|(value, _)| value.clone());
        if let Some(value) = known {
            return Some((key, value?));
        }
        let (nodes, name) = (Api::<Node>::all(client.clone()), Some(&key.0).filter(|name| is_dns_name(name))?);
        let read = timed(nodes.get_metadata(name)).await;
        let value = read.ok().and_then(|node| node.metadata.labels?.remove(&key.1));
        let until = now() + if value.is_some() { KEPT } else { LABEL_ARRIVES };
        lock(&self.0).insert(key.clone(), (value.clone(), until));
        Some((key, value?))
    }
}
