//! Counts departures, for each workload and in all.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::domain::model::{Ending, Millis, PastDeparture, Time};
use crate::domain::text;
use crate::k8s::History;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// None for the whole cluster.
    pub namespace: Option<String>,
    pub since: Time,
    pub until: Time,
    /// The oldest record that there is, within that time or before it.
    pub oldest_record: Option<Time>,
    /// Some workload has dropped its records up to this time.
    pub incomplete_until: Option<Time>,
    pub totals: Totals,
    /// Those that most need a look come first.
    pub workloads: Vec<Workload>,
}

#[derive(Serialize)]
pub struct Workload {
    pub namespace: String,
    pub workload: String,
    pub totals: Totals,
    pub departures: Vec<PastDeparture>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// The pods that went, which is the sum of the next three.
    pub departures: usize,
    pub drained: usize,
    pub undrained: usize,
    pub passed: usize,
    pub observed: usize,
    pub called_off: usize,
    /// How many of those that went had to wait, and for how long.
    pub waited: usize,
    pub median_wait_ms: Millis,
    pub longest_wait_ms: Millis,
    /// Of those that were observed.
    pub would_hold: usize,
    pub cannot_tell: usize,
    /// What pods waited for or would have, commonest first.
    pub reasons: Vec<Reason>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reason {
    /// The latest of those that differ only in their numbers.
    pub reason: String,
    pub pods: usize,
    pub longest_wait_ms: Millis,
}

impl Report {
    pub fn of(histories: Vec<History>, namespace: Option<&str>, since: Time, until: Time) -> Self {
        let archives = || histories.iter().map(|history| &history.archive);
        let oldest_record = archives().filter_map(|it| it.departures.first()).map(PastDeparture::ended_at).min();
        let incomplete_until = archives().filter_map(|it| it.dropped_until).max().filter(|time| *time >= since);
        let workload = |History { namespace, target, archive }| {
            let departures = Vec::from_iter(archive.departures.into_iter().filter(|past| past.ended_at() >= since));
            let workload = format!("{}/{}", target.kind.to_lowercase(), target.name);
            Workload { namespace, workload, totals: Totals::of(departures.iter()), departures }
        };
        let mut workloads = Vec::from_iter(histories.into_iter().map(workload).filter(|it| !it.departures.is_empty()));
        workloads.sort_by_key(|Workload { totals, .. }| Reverse((totals.undrained, totals.would_hold, totals.waited)));
        let totals = Totals::of(workloads.iter().flat_map(|workload| &workload.departures));
        Self {
            namespace: namespace.map(String::from),
            since,
            until,
            oldest_record,
            incomplete_until,
            totals,
            workloads,
        }
    }

    /// The departures with such an ending, latest first.
    pub fn listed(&self, is_meant: impl Fn(Ending) -> bool) -> Vec<(&Workload, &PastDeparture)> {
        let all = self.workloads.iter().flat_map(|it| it.departures.iter().map(move |past| (it, past)));
        let mut listed = Vec::from_iter(all.filter(|(_, past)| is_meant(past.ending())));
        listed.sort_by_key(|(_, past)| Reverse(past.ended_at()));
        listed
    }
}

impl Totals {
    fn of<'a>(departures: impl Iterator<Item = &'a PastDeparture>) -> Self {
        let (mut totals, mut waits, mut reasons) = (Self::default(), Vec::new(), BTreeMap::<String, Reason>::new());
        for past in departures {
            let (ending, held, reason) = (past.ending(), past.summary.time_held(), &past.summary.waited_for);
            if ending == Ending::CalledOff {
                totals.called_off += 1;
                continue;
            }
            totals.departures += 1;
            totals.drained += usize::from(ending == Ending::Drained);
            totals.undrained += usize::from(ending.is_undrained());
            totals.passed += usize::from(ending == Ending::Passed);
            totals.observed += usize::from(ending.is_observed());
            totals.would_hold += usize::from(ending == Ending::WouldHold);
            totals.cannot_tell += usize::from(ending == Ending::CannotTell);
            if !reason.is_empty() {
                waits.extend((!ending.is_observed()).then_some(held));
                let new = Reason { reason: String::new(), pods: 0, longest_wait_ms: 0 };
                let alike = reasons.entry(text::gist(reason)).or_insert(new);
                let (pods, longest_wait_ms) = (alike.pods + 1, alike.longest_wait_ms.max(held));
                *alike = Reason { reason: reason.clone(), pods, longest_wait_ms };
            }
        }
        waits.sort_unstable();
        totals.waited = waits.len();
        totals.median_wait_ms = waits.get(waits.len() / 2).copied().unwrap_or(0);
        totals.longest_wait_ms = waits.last().copied().unwrap_or(0);
        totals.reasons = reasons.into_values().collect();
        totals.reasons.sort_by_key(|reason| Reverse(reason.pods));
        totals
    }
}
