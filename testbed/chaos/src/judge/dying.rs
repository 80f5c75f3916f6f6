//! What must have happened by the time that a node dies.

use super::scene::{Past, Tracked};
use super::{Breach, Rule, exceptions};

pub fn death(past: &Past, node: &str) -> Option<Breach> {
    let is_owed =
        |pod: &&Tracked| pod.warned_at.is_some_and(|notice| !exceptions::is_owed_no_sigterm(past, pod, notice));
    let pod = past.scene().pods.values().filter(|pod| pod.is_live() && pod.is_on(node)).find(is_owed)?;
    Some(Breach::new(Rule::Sigterm, format!("{} was not deleted before {node} died", pod.name())))
}
