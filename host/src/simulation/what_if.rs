//! Makes up a departure that nobody has asked for, so that a plugin can be asked about it.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::domain::model::{Cause, Departure, Kind, Ledger, Pod, View};
use crate::domain::plan::{self, Hold};

/// The departure that this pod would begin now, and what would keep it from beginning.
pub fn departure(view: &View, ledger: &Ledger, pod: &Arc<Pod>, cause: Cause) -> Result<(Departure, Option<Hold>)> {
    let mut view = view.clone();
    // Kubernetes takes a Deployment's pod only once it has one to spare.
    if let Kind::Deployment(deployment) = &mut view.kind
        && cause != Cause::Shutdown
    {
        let spares_one = cause == Cause::ScaleDown || cause == Cause::Rollout && !deployment.recreates();
        Arc::make_mut(deployment).replicas = deployment.replicas.saturating_sub(spares_one.into());
    } else if cause.is_removal() {
        // A plugin reads from `replicas` which pods are staying.
        let (set, ordinal) = (view.kind.set_mut().zip(pod.ordinal))
            .with_context(|| format!("{} is not a StatefulSet's pod, so it has no {cause}", pod.name))?;
        let staying = if cause == Cause::Shutdown { 0 } else { ordinal.saturating_sub(set.first_ordinal) };
        set.replicas = set.replicas.min(staying);
    }
    Ok(plan::departure_of(&view, ledger, pod, cause))
}
