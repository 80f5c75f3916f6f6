//! The nodes of one side. Each side has its own, so that a node's end strikes no other history.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::lock;
use crate::record::{Fact, Which};
use crate::side::Side;

/// The label of a node that names its side's namespace.
pub const LABEL: &str = "pool";
/// The host lets a pod go 5 s into so short a notice, which leaves a busy machine 10 s more. In a longer one the
/// eviction ceiling would hide a host that forgot the deadline.
const NOTICE: Duration = Duration::from_secs(15);

/// There are only two, so that a dying one often has more pods than a budget allows.
pub async fn create(side: &Side) -> Result<()> {
    for letter in ["a", "b"] {
        add(side, &format!("{}-{letter}", side.namespace)).await?;
    }
    Ok(())
}

pub async fn delete(side: &Side) {
    must(side, "DELETE", &format!("?labelSelector={LABEL}%3D{}", side.namespace), &Value::Null).await.ok();
}

/// Gives a node its deadline, cordons it and adds another, as a cloud would. What it returns brings the death.
pub async fn give_notice(side: Arc<Side>, node: String) -> Result<impl Future<Output = Result<()>>> {
    add(&side, &format!("{node}x")).await?;
    if side.which == Which::Guarded {
        side.recorder.announce(Fact::Notice(node.clone()));
    }
    let annotations = json!({"offramp.dev/deadline": (Timestamp::now() + NOTICE).to_string()});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}});
    must(&side, "PATCH", &format!("/{node}"), &patch).await?;
    Ok(async move {
        tokio::time::sleep(NOTICE).await;
        if side.which == Which::Guarded {
            side.stamp(Fact::NodeDead(node.clone())).await?;
        }
        lock(&side.faults).dead_nodes.insert(node, Instant::now());
        Ok(())
    })
}

async fn add(side: &Side, name: &str) -> Result<()> {
    let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name, LABEL: side.namespace}});
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "1000"});
    must(side, "POST", "", &json!({"metadata": metadata, "status": {"capacity": room}})).await?;
    // A node is born with a taint, and no controller here would take it off.
    must(side, "PATCH", &format!("/{name}"), &json!({"spec": {"taints": null}})).await
}

async fn must(side: &Side, method: &str, rest: &str, body: &Value) -> Result<()> {
    let url = format!("/api/v1/nodes{rest}");
    side.api.send(method, &url, body).await.map(drop).map_err(|refusal| anyhow!("{method} {url}: {refusal:?}"))
}
