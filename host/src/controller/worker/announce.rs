//! Tells people what a worker has done or found.

use crate::config::names::guard_name;
use crate::controller::tenant::TenantState;
use crate::domain::model::{Ledger, Owner, PastDeparture, View};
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
    let on_pod = |_| Report { about: reference("v1", "Pod", namespace, &name, &uid), ..report.clone() };
    for report in view.pod_by_uid(&uid).map(on_pod).into_iter().chain([report]) {
        match is_of_a_wait {
            true => tenant.events.publish_later(&uid, report),
            false => tenant.events.publish(report),
        }
    }
}

/// Writes one line for each departure that has just been added to the history.
pub fn log_departures(tenant: &TenantState, owner: &Owner, earlier: Option<&Ledger>, ledger: &Ledger) {
    for past in ledger.history.iter().filter(|past| earlier.is_none_or(|earlier| !earlier.history.contains(past))) {
        let PastDeparture { pod, uid, cause, outcome, summary } = &**past;
        tracing::info!(
            namespace = tenant.namespace,
            workload = format!("{}/{}", owner.kind, owner.name),
            pod,
            uid,
            cause = cause.to_string(),
            by = summary.by,
            policies = summary.policies.join(","),
            at = summary.held_until.map(|time| time.to_string()),
            held_ms = summary.time_held(),
            outcome,
            why = summary.why,
            "departure"
        );
    }
}
