//! The metrics that are read from the Guards at each scrape, by namespace and for each workload that is not at rest.

use std::sync::Arc;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::domain::model::{Phase, Procedure, SECOND, Time, Verdict};
use crate::k8s::Guard;

pub fn register(registry: &mut Registry, all: &[Arc<Guard>], now: Time) {
    let mut gauge = |name, help| {
        let family = Family::<Vec<(&'static str, String)>, Gauge>::default();
        registry.register(name, help, family.clone());
        family
    };
    let guards = gauge("guards", "Guarded workloads");
    let procedures = gauge("procedures", "Departures in flight");
    let failing =
        gauge("failing_procedures", "Departures whose policy cannot answer, or keeps failing to call its app");
    let troubled = gauge("troubled_guards", "Guards that report a problem, such as an action that keeps failing");
    let oldest = gauge("oldest_hold_seconds", "The age of the oldest departure that takes budget");
    let holds = gauge("workload_hold_seconds", "How long a workload's longest-waiting pod has waited");
    let troubles = gauge("workload_trouble", "Whether a workload has this kind of trouble");
    let age = |since: Time| (now.since(since) / SECOND) as i64;
    for guard in all {
        // Prometheus gives the label `namespace` to the host's own.
        let (ledger, tenant) = (&guard.ledger, vec![("tenant", guard.namespace.clone())]);
        let has_problem = !ledger.problems.is_empty() || guard.damage.is_some();
        guards.get_or_create(&tenant).inc();
        troubled.get_or_create(&tenant).inc_by(has_problem.into());
        for procedure in ledger.at_work().filter(|procedure| procedure.phase() != Phase::Paused) {
            let kind = [("cause", procedure.cause.to_string()), ("phase", format!("{:?}", procedure.phase()))];
            procedures.get_or_create(&[tenant.clone(), kind.into()].concat()).inc();
            if procedure.takes_budget() {
                let held = oldest.get_or_create(&tenant);
                held.set(held.get().max(age(procedure.since)));
                failing.get_or_create(&tenant).inc_by(is_failing(procedure).into());
            }
        }
        if ledger.is_idle() && !has_problem {
            continue;
        }
        let workload =
            [tenant, vec![("kind", guard.target.kind.clone()), ("workload", guard.target.name.clone())]].concat();
        holds.get_or_create(&workload).set(held_since(guard).map_or(0, age));
        for (trouble, has_it) in [
            ("problem", has_problem),
            ("failing", ledger.at_work().any(is_failing)),
            ("lost", ledger.at_work().any(|procedure| procedure.phase() == Phase::Lost)),
        ] {
            troubles.get_or_create(&[workload.clone(), vec![("trouble", trouble.into())]].concat()).set(has_it.into());
        }
    }
}

fn is_failing(procedure: &Procedure) -> bool {
    procedure.takes_budget() && procedure.votes.iter().any(|vote| vote.failing || vote.verdict == Verdict::Failed)
}

/// A pod that is only queued has no time of its own, so the whole workload's stands in.
fn held_since(guard: &Guard) -> Option<Time> {
    let oldest =
        guard.ledger.at_work().filter(|procedure| procedure.takes_budget()).map(|procedure| procedure.since).min();
    oldest.or(guard.conditions.unready_since().filter(|_| !guard.ledger.queue.is_empty()))
}
