//! Keeps each PolicyStatus true, and forgets a deleted policy once no Guard needs it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use super::entry::{Entries, Entry};
use super::loans::Loans;
use super::state::Latest;
use super::{copies, coverage};
use crate::config::names::{cluster_policy_name, cluster_policy_of};
use crate::config::policy::Mode;
use crate::controller::tenant::TenantState;
use crate::domain::text;
use crate::k8s::{PolicyPhase, PolicyReport, PolicyStatus, Report, explain, live, reference, scoped, timed};
use crate::support::sync::{lock, sleep_until};

/// A busy namespace's pod count is written no more often than this.
const PAUSE: Duration = Duration::from_millis(500);
const LAG_FOR_EACH_POD: Duration = Duration::from_micros(500);
const LONGEST_LAG: Duration = Duration::from_secs(10);

const EXCLUDED: &str =
    "this install excludes the namespace, so the policy holds and deletes nothing; ask the platform team";

struct Reporter<'a> {
    tenant: &'a TenantState,
    /// What each policy's status holds.
    written: HashMap<String, PolicyReport>,
    loans: Loans,
}

pub async fn run(tenant: Arc<TenantState>, retired: mpsc::UnboundedSender<String>) {
    let (mut installed, mut reporter) = (tenant.context.installed.changes(), Reporter::inherit(&tenant).await);
    loop {
        tokio::select! {
            () = tenant.report_due.notified() => {}
            () = counts_have_changed(&tenant) => {}
            _ = installed.changed() => {}
            () = sleep_until(reporter.loans.next_check()) => {}
        }
        tenant.context.health.wait_until_synced().await;
        tenant.health.wait_until_synced().await;
        let (turn, entries) = (tenant.context.reports.acquire().await, tenant.policies.entries());
        let reported = reporter.report(&entries).await.and(reporter.withdraw_unneeded(&entries).await);
        let forgotten = reporter.forget_deleted(&entries).await;
        drop((turn, entries));
        if let Err(error) = forgotten.and(reported) {
            let why = text::reason(explain(&error));
            tracing::warn!(namespace = tenant.namespace, "cannot report on its policies: {why}");
            tokio::time::sleep(PAUSE * 4).await;
            tenant.report_due.notify_one();
        }
        tokio::time::sleep(PAUSE).await;
        if tenant.has_no_policies() && reporter.written.keys().all(|name| cluster_policy_of(name).is_none()) {
            // Nothing else would say when its last events have been written.
            match tenant.has_told_all() {
                true => drop(retired.send(tenant.namespace.clone())),
                false => tenant.report_due.notify_one(),
            }
        }
    }
}

/// A report looks at every pod, so it waits the longer the more there are.
async fn counts_have_changed(tenant: &TenantState) {
    tenant.counts_changed.notified().await;
    let pods = u32::try_from(lock(&tenant.cache).pods.len()).unwrap_or(u32::MAX);
    tokio::time::sleep((LAG_FOR_EACH_POD * pods).min(LONGEST_LAG)).await;
}

impl<'a> Reporter<'a> {
    /// Takes up what earlier leaders wrote. If that cannot be read, it is only written again.
    async fn inherit(tenant: &'a TenantState) -> Self {
        let api = scoped::<PolicyStatus>(&tenant.context.writer.client, Some(&tenant.namespace));
        let (_turn, mut written) = (tenant.context.reports.acquire().await, HashMap::new());
        for status in timed(api.list(&Default::default())).await.into_iter().flatten() {
            let (name, report) = (status.policy(), status.report());
            report.observed.iter().for_each(|observation| lock(&tenant.notes).observe(&name, observation.clone()));
            // The first release stored no conditions, and an edit by hand outdates them.
            written.extend(status.conditions().are_current().then_some((name, report)));
        }
        Self { tenant, written, loans: Loans::default() }
    }

    async fn report(&mut self, entries: &Entries) -> Result<()> {
        let (tenant, mut result) = (self.tenant, Ok(()));
        let shown = entries.iter().filter(|it| !it.is_of_cluster() || it.applies && self.is_needed(entries, &it.name));
        let shown = Vec::from_iter(shown);
        self.loans.check(tenant, &shown).await;
        let describe = |entry: &Entry| describe(tenant, entries, entry, self.loans.warning(&entry.name));
        let described = shown.into_iter().filter_map(|it| Some((it, it.state.config_map.as_ref()?, describe(it))));
        let reports: Vec<_> = described.collect();
        // A cluster policy is counted once, in the host's namespace.
        let own = reports.iter().filter(|(entry, ..)| !entry.is_of_cluster()).map(|(.., report)| report.state);
        let counted_as = if tenant.is_home { cluster_policy_name("") } else { tenant.namespace.clone() };
        tenant.context.metrics.set_policies(&counted_as, own.collect());
        for (entry @ Entry { name, .. }, (uid, version), mut report) in reports {
            let (last, is_loading) = (self.written.get(name), report.state == PolicyPhase::Loading);
            let judged = last.map(|last| last.observed_version.clone()).unwrap_or_default();
            report.observed_version = if is_loading { judged.clone() } else { version.clone() };
            // A version that an earlier leader judged will most likely be found to stand as it did.
            if is_loading && judged == *version || last == Some(&report) {
                continue;
            }
            let gist = |report: &PolicyReport| (report.state, report.message.clone(), report.digest.clone());
            if !is_loading && !entry.is_of_cluster() && last.map(gist) != Some(gist(&report)) {
                tenant.events.publish(event(&tenant.namespace, name, uid, &report));
            }
            match PolicyStatus::write(&tenant.context.writer, &tenant.namespace, name, uid, &report).await {
                Ok(()) => drop(self.written.insert(name.clone(), report)),
                Err(error) => result = Err(error),
            }
        }
        result
    }

    /// A namespace is shown a cluster policy only where that has work, and never in place of its own policy's status.
    fn is_needed(&self, entries: &Entries, name: &str) -> bool {
        let has_pods = lock(&self.tenant.notes).found.contains_key(name);
        (has_pods || self.tenant.is_listed(name)) && entries.get(&PolicyStatus::name_for(name)).is_none()
    }

    async fn withdraw_unneeded(&mut self, entries: &Entries) -> Result<()> {
        let is_unneeded = |name: &&String| cluster_policy_of(name).is_some() && !self.is_needed(entries, name);
        for name in Vec::from_iter(self.written.keys().filter(is_unneeded).cloned()) {
            if entries.get(&PolicyStatus::name_for(&name)).is_none() {
                PolicyStatus::remove(&self.tenant.context.writer, &self.tenant.namespace, &name).await?;
            }
            self.forget(&name);
        }
        Ok(())
    }

    fn forget(&mut self, name: &str) {
        self.written.remove(name);
        lock(&self.tenant.notes).observed.remove(name);
        self.tenant.context.metrics.forget_observed(&self.tenant.namespace, name);
    }

    async fn forget_deleted(&mut self, entries: &Entries) -> Result<()> {
        let tenant @ TenantState { context, namespace, .. } = self.tenant;
        for Entry { name, .. } in entries.iter().filter(|it| it.state.latest == Latest::Deleted && !it.is_of_cluster())
        {
            self.forget(name);
            // The cache may not show a Guard that has only just been made.
            if tenant.is_listed(name) || is_listed_live(tenant, name).await? {
                continue;
            }
            if tenant.is_home {
                PolicyStatus::remove_everywhere(&context.writer, &cluster_policy_name(name)).await?;
            }
            PolicyStatus::remove(&context.writer, namespace, name).await?;
            if tenant.policies.entries().get(name).is_some_and(|entry| entry.state.latest == Latest::Deleted) {
                copies::remove(&context.writer, namespace, name).await?;
            }
            tenant.policies.forget(name);
            tenant.note_policy_change();
        }
        Ok(())
    }
}

fn event(namespace: &str, name: &str, uid: &str, report: &PolicyReport) -> Report {
    let (warning, message) = match report.state {
        PolicyPhase::Failed => (true, report.message.clone()),
        PolicyPhase::LastGood => (true, format!("{}; the last good version stays in force", report.message)),
        state => (false, format!("{state:?} with {}", report.interfaces.join(", "))),
    };
    let (about, kind) =
        (reference("v1", "ConfigMap", namespace, name, uid), if warning { "PolicyRefused" } else { "PolicyLoaded" });
    Report { about, series: String::new(), warning, kind, message, digests: format!("{name}={}", report.digest) }
}

fn describe(tenant: &TenantState, entries: &Entries, entry: &Entry, unlent: Option<String>) -> PolicyReport {
    let (state, policy, is_excluded) = (&entry.state, entry.state.in_force.as_deref(), tenant.policies.is_excluded());
    let warnings = Vec::from_iter(unlent.into_iter().chain(coverage::warnings(tenant, entries, entry)));
    let is_blind = state.selector().is_none() || tenant.is_home && state.outline.namespace_selector.is_none();
    let consequence = if is_blind { "; with no selector to read, no pod is held" } else { "" };
    let error =
        is_excluded.then(|| EXCLUDED.into()).or(state.latest.refusal().map(|why| format!("{why}{consequence}")));
    let matching = lock(&tenant.cache).pods.values().filter(|pod| entry.matches(&pod.labels)).count();
    let (notes, observes) = (lock(&tenant.notes), policy.is_none() || state.outline.mode == Mode::Observe);
    PolicyReport {
        state: match state.outline.mode {
            _ if state.is_loading() => PolicyPhase::Loading,
            _ if is_excluded || policy.is_none() => PolicyPhase::Failed,
            _ if error.is_some() => PolicyPhase::LastGood,
            Mode::Observe => PolicyPhase::Observing,
            Mode::Enforce if !tenant.context.writer.paused => PolicyPhase::Enforcing,
            _ => PolicyPhase::Paused,
        },
        message: error.unwrap_or_else(|| text::line(&warnings.join("; "), 900)),
        digest: policy.map(|policy| policy.digest.clone()).unwrap_or_default(),
        interfaces: policy.iter().flat_map(|policy| policy.abilities.names()).map(String::from).collect(),
        matched_pods: notes.found.get(&entry.name).copied().filter(|_| tenant.is_home).unwrap_or(matching),
        observed: notes.observed.get(&entry.name).filter(|_| observes).cloned().unwrap_or_default(),
        observed_version: String::new(),
        warnings,
    }
}

async fn is_listed_live(tenant: &TenantState, policy: &str) -> Result<bool> {
    let writer = &tenant.context.writer;
    let (scopes, name) = match tenant.is_home {
        true => (writer.install.watched(), cluster_policy_name(policy)),
        false => (vec![Some(tenant.namespace.clone())], policy.into()),
    };
    for scope in scopes {
        if live::guards(&writer.client, scope.as_deref()).await?.iter().any(|it| it.ledger.policies.contains(&name)) {
            return Ok(true);
        }
    }
    Ok(false)
}
