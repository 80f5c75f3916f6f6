//! The pods that nothing replaces, as their makers start and end them.

use anyhow::{Result, bail};
use serde_json::json;

use crate::manifests;
use crate::record::{Fact, Life, Pod, Which};
use crate::side::Side;
use crate::world::{Maker, World};

pub async fn start(side: &Side, world: &World) -> Result<()> {
    for (number, maker) in world.builds.iter().enumerate() {
        let plural = if *maker == Maker::Job { "jobs" } else { "pods" };
        side.must("POST", plural, &manifests::build(number, *maker, &world.policy.tier, &side.namespace)).await?;
    }
    Ok(())
}

/// Those that are left, by name.
pub fn live(side: &Side) -> Vec<Pod> {
    let mut pods: Vec<_> = side.pods().into_iter().filter(|pod| pod.is_build() && pod.life == Life::Live).collect();
    pods.sort_by(|one, other| one.id.cmp(&other.id));
    pods
}

/// Deletes the pod's Job, or the pod if it has none. One try must do, whether or not a host runs.
pub async fn dismiss(side: &Side, pod: &Pod) -> Result<()> {
    if side.which == Which::Guarded {
        side.recorder.announce(Fact::Dismissed(pod.id.clone()));
    }
    let path = match pod.id.name.rsplit_once('-') {
        Some((job, _)) if pod.owned => format!("jobs/{job}"),
        _ => format!("pods/{}", pod.id.name),
    };
    match side.send("DELETE", &path, &json!({"propagationPolicy": "Background"})).await {
        Ok(_) | Err((404, _)) => Ok(()),
        Err(refusal) => bail!("its maker's delete of {path} was refused: {refusal:?}"),
    }
}
