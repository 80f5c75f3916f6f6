//! Keeps each PolicyStatus true, and forgets a deleted policy once no Guard needs it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use super::entry::Entry;
use super::{copies, coverage};
use crate::config::names::{cluster_policy_name, cluster_policy_of};
use crate::config::policy::Mode;
use crate::controller::cache::Cache;
use crate::controller::tenant::TenantState;
use crate::domain::coverage::SELECTS_NOTHING;
use crate::k8s::{
    Conditions, Guard, Observation, PolicyReport, PolicyState, PolicyStatus, Report, explain, reference, timed,
};
use crate::support::sync::lock;

/// A busy namespace's pod count is written no more often than this.
const PAUSE: Duration = Duration::from_millis(500);

const EXCLUDED: &str =
    "this install excludes the namespace, so the policy holds and deletes nothing; ask the platform team";

/// What a PolicyStatus holds.
struct Written {
    report: PolicyReport,
    observed: Vec<Observation>,
    /// The first release stored none.
    has_conditions: bool,
    /// An earlier leader made its observations, and the cache does not have them yet.
    is_inherited: bool,
}

pub async fn run(tenant: Arc<TenantState>, retired: mpsc::UnboundedSender<String>) {
    let mut installed = tenant.context.installed.changes();
    let mut written = inherited(&tenant).await;
    loop {
        tokio::select! {
            () = tenant.report_due.notified() => {}
            _ = installed.changed() => {}
        }
        tenant.context.health.wait_until_synced().await;
        tenant.health.wait_until_synced().await;
        let turn = tenant.context.reports.acquire().await;
        let reported = report(&tenant, &mut written).await.and(withdraw_unneeded(&tenant, &mut written).await);
        let forgotten = forget_deleted(&tenant, &mut written).await;
        drop(turn);
        if let Err(error) = forgotten.and(reported) {
            tracing::warn!(
                namespace = tenant.namespace,
                "cannot report on its policies: {}",
                crate::domain::text::reason(explain(&error))
            );
            tokio::time::sleep(PAUSE * 4).await;
            tenant.report_due.notify_one();
        }
        tokio::time::sleep(PAUSE).await;
        if tenant.has_no_policies() {
            // Nothing else would say when its last events have been written.
            match tenant.events.is_idle() {
                true => drop(retired.send(tenant.namespace.clone())),
                false => tenant.report_due.notify_one(),
            }
        }
    }
}

/// What earlier leaders wrote. If that cannot be read, it is only written again.
async fn inherited(tenant: &TenantState) -> HashMap<String, Written> {
    let api = PolicyStatus::api(&tenant.context.writer.client, Some(&tenant.namespace));
    let _turn = tenant.context.reports.acquire().await;
    let statuses = timed(api.list(&Default::default())).await.into_iter().flatten();
    let written = |status: &_| Written {
        report: PolicyStatus::read(status),
        observed: PolicyStatus::observed(status),
        has_conditions: Conditions::of(status).are_current(),
        is_inherited: true,
    };
    statuses.map(|status| (PolicyStatus::policy_of(&status), written(&status))).collect()
}

async fn report(tenant: &TenantState, written: &mut HashMap<String, Written>) -> Result<()> {
    let reports: Vec<_> = {
        let mut cache = lock(&tenant.cache);
        for (name, last) in written.iter_mut().filter(|(_, last)| last.is_inherited) {
            if let Some(entry) = cache.policies.get_mut(name) {
                last.observed.iter().cloned().for_each(|observation| entry.note(observation));
                last.is_inherited = false;
            }
        }
        let describe = |(name, entry): (&String, &Entry)| {
            is_shown(tenant, &cache, name, entry).then_some(())?;
            let observes = entry.good.as_ref().is_none_or(|policy| policy.spec.mode == Mode::Observe);
            let observed = if observes { entry.observed.clone() } else { Vec::new() };
            Some((name.clone(), entry.config_map.clone()?, observed, describe(tenant, &cache, name, entry)))
        };
        cache.policies.iter().filter_map(describe).collect()
    };
    // A cluster policy is counted once, in the host's namespace.
    let own = reports.iter().filter(|(name, ..)| cluster_policy_of(name).is_none());
    let counted_as = if tenant.is_home { cluster_policy_name("") } else { tenant.namespace.clone() };
    tenant.context.metrics.set_policies(&counted_as, own.map(|(.., report)| report.state).collect());
    let mut result = Ok(());
    for (name, (uid, version), observed, report) in reports {
        let is_current = |last: &Written| last.has_conditions && last.report == report && last.observed == observed;
        let last = written.get(&name).map(|last| &last.report);
        // A version that an earlier leader judged will most likely be found to stand as it did.
        let reloading =
            report.state == PolicyState::Loading && last.is_some_and(|last| last.observed_version == version);
        if reloading || written.get(&name).is_some_and(is_current) {
            continue;
        }
        let refused = matches!(report.state, PolicyState::Failed | PolicyState::LastGood);
        let news = last.is_none_or(|last| {
            (last.state, &last.message, &last.digest) != (report.state, &report.message, &report.digest)
        });
        if news && report.state != PolicyState::Loading && cluster_policy_of(&name).is_none() {
            let message = match report.state {
                PolicyState::Failed => report.message.clone(),
                PolicyState::LastGood => format!("{}; the last good version stays in force", report.message),
                state => format!("{state:?} with {}", report.interfaces.join(", ")),
            };
            tenant.events.publish(Report {
                about: reference("v1", "ConfigMap", &tenant.namespace, &name, &uid),
                series: String::new(),
                warning: refused,
                kind: if refused { "PolicyRefused" } else { "PolicyLoaded" },
                message,
                digests: format!("{name}={}", report.digest),
            });
        }
        match PolicyStatus::write(&tenant.context.writer, &tenant.namespace, &name, &uid, &report, &observed).await {
            Ok(()) => {
                drop(written.insert(name, Written { report, observed, has_conditions: true, is_inherited: false }))
            }
            Err(error) => result = Err(error),
        }
    }
    result
}

/// A namespace is shown a cluster policy only where that has work, and never in place of its own policy's status.
fn is_shown(tenant: &TenantState, cache: &Cache, name: &str, entry: &Entry) -> bool {
    cluster_policy_of(name).is_none()
        || (entry.found > 0 || tenant.is_listed(name)) && !cache.policies.contains_key(&PolicyStatus::name_for(name))
}

async fn withdraw_unneeded(tenant: &TenantState, written: &mut HashMap<String, Written>) -> Result<()> {
    let unneeded: Vec<String> = {
        let cache = lock(&tenant.cache);
        let is_needed = |name: &str| {
            cache.policies.get(name).is_some_and(|entry| is_shown(tenant, &cache, name, entry))
                || cache.policies.contains_key(&PolicyStatus::name_for(name))
        };
        written.keys().filter(|name| !is_needed(name) && cluster_policy_of(name).is_some()).cloned().collect()
    };
    for name in unneeded {
        PolicyStatus::remove(&tenant.context.writer, &tenant.namespace, &name).await?;
        written.remove(&name);
    }
    lock(&tenant.cache).policies.iter_mut().for_each(|(name, entry)| entry.is_reported = written.contains_key(name));
    Ok(())
}

fn describe(tenant: &TenantState, cache: &Cache, name: &str, entry: &Entry) -> PolicyReport {
    let policy = entry.good.as_deref();
    let mut warnings = Vec::new();
    if policy.is_some_and(|policy| policy.abilities.holds() && policy.spec.mode != Mode::Observe) {
        warnings.extend(tenant.context.installed.shortcomings().into_iter().map(String::from));
    }
    warnings.extend(policy.iter().flat_map(|policy| policy.flaws().iter().cloned()));
    if tenant.is_home && entry.found == 0 && entry.concerns_workloads() {
        warnings.push("its selectors match no pod".into());
    }
    if entry.selector().is_some_and(|it| tenant.sees_all_of(it)) && coverage::selects_nothing(cache, entry) {
        warnings.push(SELECTS_NOTHING.into());
    }
    warnings.extend(coverage::gaps(cache, name, entry));
    warnings.extend(
        entry
            .copy_error
            .iter()
            .map(|error| format!("no copy of this version is kept: {}", crate::domain::text::reason(error))),
    );
    let unheld =
        policy.is_none() && (entry.selector().is_none() || tenant.is_home && entry.namespace_selector().is_none());
    let error = entry
        .error
        .as_ref()
        .map(|error| format!("{error}{}", if unheld { "; with no selector to read, no pod is held" } else { "" }));
    let error = entry.excluded.then(|| EXCLUDED.into()).or(error);
    PolicyReport {
        state: match (policy.map(|policy| policy.spec.mode), &error) {
            _ if entry.config_map.as_ref().is_some_and(|(_, version)| *version != entry.judged) => PolicyState::Loading,
            _ if entry.excluded => PolicyState::Failed,
            (None, None) => PolicyState::Loading,
            (None, Some(_)) => PolicyState::Failed,
            (Some(_), Some(_)) => PolicyState::LastGood,
            (Some(Mode::Observe), None) => PolicyState::Observing,
            (Some(Mode::Enforce), None) if !tenant.context.writer.paused => PolicyState::Enforcing,
            (Some(_), None) => PolicyState::Paused,
        },
        message: error.unwrap_or_else(|| crate::domain::text::line(&warnings.join("; "), 900)),
        digest: policy.map(|policy| policy.digest.clone()).unwrap_or_default(),
        interfaces: policy.iter().flat_map(|policy| policy.abilities.names()).map(String::from).collect(),
        matched_pods: match tenant.is_home {
            true => entry.found,
            false => cache.pods.values().filter(|pod| entry.matches(&pod.labels)).count(),
        },
        warnings,
        observed_version: entry.judged.clone(),
    }
}

async fn forget_deleted(tenant: &TenantState, written: &mut HashMap<String, Written>) -> Result<()> {
    let (writer, namespace) = (&tenant.context.writer, &tenant.namespace);
    let is_gone = |entry: &Entry| entry.config_map.is_none() && !entry.loading;
    let gone: Vec<String> =
        lock(&tenant.cache).policies.iter().filter(|(_, entry)| is_gone(entry)).map(|(name, _)| name.clone()).collect();
    for name in gone {
        written.remove(&name);
        tenant.context.metrics.forget_observed(namespace, &name);
        // The cache may not show a Guard that has only just been made.
        if tenant.is_listed(&name) || is_listed_live(tenant, &name).await? {
            continue;
        }
        if tenant.is_home {
            PolicyStatus::remove_everywhere(writer, &cluster_policy_name(&name)).await?;
        }
        PolicyStatus::remove(writer, namespace, &name).await?;
        if lock(&tenant.cache)
            .policies
            .get_mut(&name)
            .filter(|entry| is_gone(entry))
            .map(|entry| entry.copy.take())
            .is_some()
            && cluster_policy_of(&name).is_none()
        {
            copies::remove(writer, namespace, &name).await?;
        }
        lock(&tenant.cache).policies.retain(|other, entry| *other != name || !is_gone(entry));
        tenant.note_policy_change();
    }
    Ok(())
}

async fn is_listed_live(tenant: &TenantState, policy: &str) -> Result<bool> {
    let writer = &tenant.context.writer;
    let (scopes, name) = match tenant.is_home {
        true => (writer.install.watched(), cluster_policy_name(policy)),
        false => (vec![Some(tenant.namespace.clone())], policy.into()),
    };
    for scope in scopes {
        let guards = timed(Guard::api(&writer.client, scope.as_deref()).list(&Default::default())).await?;
        if guards.into_iter().any(|guard| Guard::read(guard).ledger.policies.contains(&name)) {
            return Ok(true);
        }
    }
    Ok(false)
}
