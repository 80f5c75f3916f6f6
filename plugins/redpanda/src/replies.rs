//! What the admin API answers. A field that could let a pod go is required, or defaults to "no".

use serde::Deserialize;

pub type NodeId = u32;

const DISK_ALERT: &str = "high_disk_usage_nodes";

#[derive(Debug, Deserialize)]
pub struct NodeConfig {
    /// Null until the broker has been given one.
    pub node_id: Option<NodeId>,
}

#[derive(Debug, Deserialize)]
pub struct Broker {
    pub node_id: NodeId,
    #[serde(default)]
    pub internal_rpc_address: String,
    membership_status: String,
    pub is_alive: Option<bool>,
    #[serde(default)]
    pub maintenance_status: Maintenance,
}

impl Broker {
    pub fn is_active(&self) -> bool {
        self.membership_status == "active"
    }

    /// The first label of its DNS name, which is its pod's name in the usual set-ups.
    pub fn host(&self) -> &str {
        self.internal_rpc_address.split('.').next().unwrap_or_default()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Maintenance {
    /// Maintenance mode is on. It stays true once the drain has ended.
    pub draining: bool,
    pub finished: bool,
    pub errors: bool,
    pub eligible: u64,
}

#[derive(Debug, Deserialize)]
pub struct Health {
    pub is_healthy: bool,
    #[serde(default)]
    pub unhealthy_reasons: Vec<String>,
    #[serde(default)]
    pub nodes_down: Vec<NodeId>,
    #[serde(default)]
    pub under_replicated_count: u64,
    pub leaderless_count: Option<u64>,
}

impl Health {
    /// Whether a disk is filling up, and nothing else is wrong. A restart may be the cure.
    pub fn has_only_a_disk_alert(&self) -> bool {
        !self.is_healthy && self.problems().is_empty()
    }

    /// Empty if the cluster has recovered, a disk alert aside. Some versions are "healthy" while under-replicated.
    pub fn problems(&self) -> String {
        let mut problems: Vec<_> = self.nodes_down.iter().map(|id| format!("broker {id} is down")).collect();
        if self.under_replicated_count > 0 {
            problems.push(format!("{} partitions are under-replicated", self.under_replicated_count));
        }
        if problems.is_empty() && !self.is_healthy && self.unhealthy_reasons != [DISK_ALERT] {
            problems.push(format!("it reports [{}]", self.unhealthy_reasons.join(", ")));
        }
        problems.join(", ")
    }
}

/// What a restart of the broker that answers would cost.
#[derive(Debug, Deserialize)]
pub struct RestartProbe {
    risks: Risks,
}

/// Lists of partitions.
#[derive(Debug, Deserialize)]
struct Risks {
    rf1_offline: Option<Vec<String>>,
    acks1_data_loss: Vec<String>,
    unavailable: Vec<String>,
    full_acks_produce_unavailable: Vec<String>,
}

impl RestartProbe {
    /// Why the broker may have a partition's only replica, if it may.
    pub fn sole_replica(&self) -> Option<String> {
        match &self.risks.rf1_offline {
            Some(partitions) => partitions.first().map(|partition| format!("it has the only replica of {partition}")),
            None => Some("it does not say whether it has a partition's only replica".into()),
        }
    }

    /// Partitions with one replica are left out, since they go offline in any restart.
    pub fn worst_risk(&self) -> Option<String> {
        let risks = [
            (&self.risks.acks1_data_loss, "could lose writes made with acks=1"),
            (&self.risks.unavailable, "would be unavailable"),
            (&self.risks.full_acks_produce_unavailable, "would refuse writes with acks=all"),
        ];
        risks.iter().find_map(|(partitions, effect)| Some(format!("{} {effect}", partitions.first()?)))
    }
}

#[derive(Debug, Deserialize)]
pub struct Decommission {
    pub finished: bool,
    #[serde(default)]
    pub replicas_left: u64,
    #[serde(default)]
    pub allocation_failures: Vec<String>,
}
