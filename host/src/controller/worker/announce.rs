//! Tells people what a worker has done or found.

use k8s_openapi::api::core::v1::ObjectReference;

use crate::config::names::guard_name;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Cause, Ledger, Owner, Request, Verdict, View, Vote};
use crate::domain::plan::Notice;
use crate::domain::text;
use crate::k8s::{Report, reference, reference_to};

/// Tells the log, the owner and the pod, since people describe either. A pod that leaves at once has no event of its wait.
pub fn announce(tenant: &TenantState, owner: &Owner, view: &View, notice: Notice) {
    let (namespace, guard) = (tenant.namespace.as_str(), guard_name(owner));
    let message = text::line(&notice.message, 1024);
    match notice.warning {
        true => tracing::warn!(namespace, guard, "{message}"),
        false => tracing::info!(namespace, guard, "{message}"),
    }
    let digests: Vec<_> = view.rules.iter().map(|rule| format!("{}={}", rule.name, rule.digest)).collect();
    let report = Report {
        about: reference_to(namespace, owner),
        series: notice.pod.as_ref().map(|(_, uid)| uid.clone()).unwrap_or_default(),
        warning: notice.warning,
        kind: notice.kind,
        message,
        digests: digests.join(","),
    };
    let Some((name, uid)) = notice.pod else { return tenant.events.publish(report) };
    let of_pod = Report { about: reference("v1", "Pod", namespace, &name, &uid), ..report.clone() };
    // Such pods have no one owner that people could describe.
    let (of_pod, report) = if owner.is_unreplaced() { (None, of_pod) } else { (Some(of_pod), report) };
    let is_of_a_wait = matches!(notice.kind, "Queued" | "Preparing" | "Waiting");
    match notice.kind {
        "Rolled" => return,
        "Deleted" => {
            tenant.events.withdraw(&uid);
            return tenant.events.publish(report);
        }
        _ if is_of_a_wait => {}
        _ => tenant.events.hasten(&uid),
    }
    for report in view.pod_by_uid(&uid).and(of_pod).into_iter().chain([report]) {
        match is_of_a_wait {
            true => tenant.events.publish_later(&uid, report),
            false => tenant.events.publish(report),
        }
    }
}

/// Whoever drains a node looks at the node. Its events are in a namespace of their own, so this tells no reasons.
pub fn announce_held_drains(tenant: &TenantState, view: &View, earlier: Option<&Ledger>, ledger: &Ledger) {
    let is_held = |ledger: &Ledger, request: &Request| {
        let objects = |vote: &Vote| matches!(vote.verdict, Verdict::Wait | Verdict::Blocked | Verdict::Failed);
        ledger.queue.iter().any(|queued| queued.pod == request.pod)
            || ledger.current(&request.pod).is_some_and(|it| it.is_under_way() && it.votes.iter().any(objects))
    };
    let evictions = ledger.requests.iter().filter(|request| request.cause == Cause::Eviction);
    for request in evictions.filter(|it| is_held(ledger, it) && !earlier.is_some_and(|earlier| is_held(earlier, it))) {
        let Some(node) = view.pod_by_uid(&request.uid).and_then(|pod| pod.node.as_deref()) else { continue };
        let (namespace, pod) = (&tenant.namespace, &request.pod);
        let report = Report {
            // A kubelet gives its node's name for its UID too, and `kubectl describe` looks for that.
            about: ObjectReference { namespace: None, ..reference("v1", "Node", "", node, node) },
            series: request.uid.clone(),
            warning: false,
            kind: "DrainHeld",
            message: format!(
                "Offramp holds the eviction of {namespace}/{pod}; `offramp status -n {namespace}` says why"
            ),
            digests: String::new(),
        };
        tenant.events.publish_later(&request.uid, report);
    }
}
