//! What the tests of the recipes share.

use offramp_testbed::source;
use offramp_testbed::workloads::Set;
use serde_json::{Value, json};

use super::Cluster;

/// The recipe's `policy.yaml`, as a user would ship it.
pub fn policy(recipe: &str) -> String {
    std::fs::read_to_string(source(&format!("recipes/{recipe}/policy.yaml"))).expect("the recipe's policy")
}

/// The same, once the namespace has lent what it needs, as the recipe's page says.
pub fn lent(cluster: &Cluster, recipe: &str) -> String {
    let policy = policy(recipe);
    cluster.bed.lend_to(recipe, &policy);
    policy
}

/// What a chart or an operator gives its pods, on which a recipe relies.
pub struct Stock {
    pub labels: &'static [(&'static str, &'static str)],
    pub container: &'static str,
    pub named_port: Option<(&'static str, u16)>,
    pub grace_seconds: u32,
}

impl Stock {
    pub fn set(&self, name: &str, replicas: u32) -> Set {
        let mut set = Set::new(name, replicas).container(self.container);
        let template = &mut set.0["spec"]["template"];
        for (key, value) in self.labels {
            template["metadata"]["labels"][key] = json!(value);
        }
        let ports = self.named_port.iter().map(|(name, port)| json!({"name": name, "containerPort": port}));
        template["spec"]["containers"][0]["ports"] = Value::from_iter(ports);
        template["spec"]["terminationGracePeriodSeconds"] = self.grace_seconds.into();
        set
    }
}

/// The proof's rollout is the first thing to remove pods. Left alone, it would begin with the highest ordinal.
#[track_caller]
pub fn assert_rolled_last(cluster: &Cluster, leader: &str, replicas: u32) {
    let departures = cluster.bed.departures();
    assert_eq!(departures.iter().position(|pod| pod == leader), Some(replicas as usize - 1), "{departures:?}");
}
