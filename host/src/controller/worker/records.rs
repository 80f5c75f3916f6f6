//! Puts each departure on record: in the log, and in the History if the Guard does not have it or is about to lose it.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::announce::announce;
use crate::controller::archivist;
use crate::controller::tenant::TenantState;
use crate::domain::model::*;
use crate::domain::plan::{Departed, Notice};

#[derive(Default)]
pub struct Records {
    /// The newest entry of the Guard that is known to be in the History too.
    archived: Option<Arc<PastDeparture>>,
    /// Digests of the UIDs of the pods that have lately been dropped from the Guard. A watch may tell of them later still.
    dropped: VecDeque<u64>,
}

impl Records {
    /// The Guard has just been written. One write of the History serves all the entries that it then has.
    pub fn note_stored(&mut self, tenant: &TenantState, owner: &Owner, earlier: Option<&Ledger>, ledger: &Ledger) {
        let earlier = earlier.map_or(&[][..], |earlier| &earlier.history);
        let new = Vec::from_iter(ledger.history.iter().filter(|past| !earlier.contains(past)));
        new.iter().for_each(|past| log(tenant, owner, past));
        let is_kept = |past: &Arc<PastDeparture>| ledger.history.contains(past);
        let dropped = Vec::from_iter(earlier.iter().take_while(|past| !is_kept(past)));
        let have_gone = dropped.iter().filter(|past| past.ending() != Ending::CalledOff);
        self.dropped.extend(have_gone.map(|past| digest(&past.uid)));
        self.dropped.drain(..self.dropped.len().saturating_sub(2 * MAX_ARCHIVED));
        if !dropped.is_empty() && !self.archived.as_ref().is_some_and(is_kept) {
            tenant.archivist.add(owner, earlier.iter().chain(new).map(|past| PastDeparture::clone(past)));
            self.archived = ledger.history.last().cloned();
        }
    }

    pub fn is_unasked(&self, view: &View, ledger: &Ledger, departed: &Departed) -> bool {
        departed.is_news_to(view, ledger) && !self.dropped.contains(&digest(&departed.pod.uid))
    }
}

/// For a Guard that is about to be deleted while its workload stays.
pub async fn hand_over(tenant: &TenantState, owner: &Owner, ledger: &Ledger) -> Result<()> {
    let departures = Vec::from_iter(ledger.history.iter().map(|past| PastDeparture::clone(past)));
    if departures.is_empty() {
        return Ok(());
    }
    archivist::write(&tenant.context.writer, &tenant.namespace, owner, &departures).await
}

pub fn note_unasked(tenant: &TenantState, view: &View, ledger: &Ledger, departed: &Departed) {
    let past = departed.unasked(view);
    // Where only evictions are held, the owner's own deletes are a matter of course.
    let would_hold = view.kind.set().is_some() || ledger.holds_deployment || departed.pod.disruption.is_some();
    if would_hold && past.ending() == Ending::Unasked {
        let by = Some(&past.summary.by).filter(|by| !by.is_empty()).map(|by| format!(", taken by {by}"));
        let message = format!("{} left unasked and undrained{}", past.pod, by.unwrap_or_default());
        let pod = Some((past.pod.clone(), past.uid.clone()));
        announce(tenant, &view.owner, view, Notice { pod, warning: true, kind: "Unasked", message });
    }
    log(tenant, &view.owner, &past);
    tenant.archivist.add(&view.owner, [past]);
}

pub fn log(tenant: &TenantState, owner: &Owner, PastDeparture { pod, uid, cause, outcome, summary }: &PastDeparture) {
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
        waited_for = summary.waited_for,
        outcome,
        why = summary.why,
        "departure"
    );
}
