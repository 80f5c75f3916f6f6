//! Finds what each policy needs and its namespace has not lent, before any pod waits for that.

use std::collections::HashMap;

use super::entry::Entry;
use crate::controller::tenant::TenantState;
use crate::domain::model::{MINUTE, Millis, SECOND, Time};
use crate::k8s::{Rights, Unlent};
use crate::support::sync::now;

/// The host has no watch on RoleBindings, so it asks again. A loan that is missing is likely to be made soon.
const SOONEST: Millis = 2 * SECOND;
const LATEST: Millis = 5 * MINUTE;

#[derive(Default)]
pub struct Loans(HashMap<String, Checked>);

struct Checked {
    digest: String,
    warning: Option<String>,
    /// Since when that has been so.
    since: Time,
    again_at: Time,
}

impl Loans {
    pub async fn check(&mut self, tenant: &TenantState, entries: &[&Entry]) {
        let (writer, namespace) = (&tenant.context.writer, &tenant.namespace);
        let rights = Rights { client: &writer.client, install: &writer.install, namespace, is_host: true };
        let mut earlier = std::mem::take(&mut self.0);
        // Each namespace lends to a cluster policy for itself.
        for entry in entries.iter().filter(|entry| entry.applies && !tenant.is_home) {
            let Some(policy) = entry.state.in_force.as_ref().filter(|policy| policy.spec.allow.needs_loan()) else {
                continue;
            };
            let known = earlier.remove(&entry.name).filter(|known| known.digest == policy.digest);
            let checked = match known {
                Some(known) if now() < known.again_at => known,
                known => {
                    let found = rights.unlent(&policy.spec.allow).await;
                    let has_failed = found.is_err();
                    let before = known.as_ref().and_then(|known| known.warning.clone());
                    let warning = found.map_or(before, |unlent| unlent.as_ref().map(Unlent::warning));
                    let since = known.filter(|known| known.warning == warning).map_or(now(), |known| known.since);
                    let pause = if warning.is_some() || has_failed { now().since(since) / 10 } else { LATEST };
                    Checked {
                        digest: policy.digest.clone(),
                        warning,
                        since,
                        again_at: now() + pause.clamp(SOONEST, LATEST),
                    }
                }
            };
            self.0.insert(entry.name.clone(), checked);
        }
    }

    pub fn warning(&self, policy: &str) -> Option<String> {
        self.0.get(policy)?.warning.clone()
    }

    pub fn next_check(&self) -> Option<Time> {
        self.0.values().map(|checked| checked.again_at).min()
    }
}
