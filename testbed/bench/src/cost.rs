//! What each pod of a rollout costs the API server and the host, as a proxy between them counts it.

use std::sync::Arc;
use std::time::Duration;

use offramp_testbed::workloads::drain_policy;
use offramp_testbed::{Bed, Proxy, Setup};
use serde_json::json;

use crate::load::{bed, stop_host};
use crate::measure::{patiently, processor_seconds, report, settle, sized, target};
use crate::workload::{AT_ONCE, Kind, all_are_labelled, installed, protect};

/// A larger workload's rollout is measured only for so many pods.
const MOST_MEASURED: usize = 500;

const WITH_AN_ORDER: &str = "
module: bundled:steps
selector: {matchLabels: {app: db}}
allow: {ports: [8080]}
settings:
  order: {last: pod.name == 'db-7'}
  prepare:
    - http: {method: POST, port: 8080, path: /drain}
    - {http: {port: 8080, path: /drained}, until: response.status == 200}
";

fn through_proxy(mut bed: Bed) -> (Bed, Proxy) {
    stop_host(&mut bed);
    let proxy = Proxy::insert(&bed, Arc::new(|_| None));
    bed.start_host();
    (bed, proxy)
}

pub fn requests() {
    let external = || bed(Setup { cluster_wide: true, ..Setup::default() });
    let runs: [(_, _, _, fn() -> Bed); 4] = [
        ("", Kind::StatefulSet, sized(30, 2), installed),
        (", with --external", Kind::StatefulSet, sized(30, 2), external),
        (", with --external", Kind::StatefulSet, sized(5, 2), external),
        ("", Kind::Deployment, sized(30, 2), installed),
    ];
    for (how, kind, pods, start) in runs {
        let (bed, proxy) = through_proxy(start());
        kind.deploy(&bed, "db", pods).lock().start_up = Duration::from_secs(1);
        protect(&bed, "", 1);
        proxy.take_traffic();
        kind.roll(&bed, "db", 0);
        settle();
        let requests = proxy.take_traffic().requests;
        requests.iter().for_each(|(what, count)| _ = report(what, *count as f64, ""));
        let each = report(
            format!("for each of a {kind:?}'s {pods} pods{how}"),
            requests.values().sum::<usize>() as f64 / pods as f64,
            "",
        );
        target("at most 10, and no list", each <= 10.0 && !requests.keys().any(|what| what.starts_with("LIST")));
    }
}

pub fn growth(sizes: &[usize]) {
    for kind in [Kind::StatefulSet, Kind::Deployment] {
        let (bed, proxy) = through_proxy(installed());
        let (app, mut costs) = (kind.deploy(&bed, "db", 1), Vec::new());
        let policies = [("", drain_policy("db", "")), (" with an order", WITH_AN_ORDER.into())];
        for &pods in sizes {
            bed.policy("db", &format!("{}maxUnavailable: 100%", policies[0].1));
            patiently("the last rollout is over", || kind.has_settled(&bed, "db"));
            bed.patch(&kind.plural(), "db", &json!({"spec": {"replicas": pods}}));
            patiently("it has its pods", || kind.has_settled(&bed, "db"));
            // Pods that started at once would be back before the budget could fill.
            app.lock().start_up = Duration::from_secs(1);
            for (how, policy) in &policies {
                bed.policy("db", &format!("{policy}\nmaxUnavailable: {AT_ONCE}"));
                patiently("all are held", || all_are_labelled(&bed));
                settle();
                costs.push(cost_of_each(
                    &bed,
                    &proxy,
                    kind,
                    pods,
                    costs.len(),
                    &format!("a {kind:?} of {pods} pods{how}"),
                ));
            }
            app.lock().start_up = Duration::ZERO;
        }
        for (at, (small, large)) in costs.iter().zip(&costs[policies.len()..]).enumerate() {
            let (pods, how) = (sizes[at / policies.len()], policies[at % policies.len()].0);
            for (what, times) in [("processor time", large[0] / small[0]), ("bytes", large[1] / small[1])] {
                target(format!("from {pods} pods{how}: {:.1} times the {what}, of 12", times * 10.0), times <= 1.2);
            }
        }
    }
}

/// The processor time and the bytes read for each pod of a rollout.
fn cost_of_each(bed: &Bed, proxy: &Proxy, kind: Kind, pods: usize, round: usize, what: &str) -> [f64; 2] {
    let (host, departed) = (bed.host(), || bed.node.state().departures.len());
    let in_order = || host.metric(&["call_seconds_sum", "question=\"next\""]);
    let (earlier, before, ordering) = (departed(), processor_seconds(&host.process), in_order());
    bed.node.state().fewest_ready = pods;
    proxy.take_traffic();
    kind.change_template(bed, "db", round);
    patiently("enough have gone", || departed() >= earlier + pods.min(MOST_MEASURED));
    let (count, ordering) = ((departed() - earlier) as f64, in_order() - ordering);
    let (time, bytes) = (processor_seconds(&host.process) - before, proxy.take_traffic().bytes as f64);
    let most_down = pods - bed.node.state().fewest_ready;
    report(format!("{what}: the most down at once, of {AT_ONCE}"), most_down as f64, "");
    report(format!("{what}: time in calls for an order, for each"), ordering / count * 1000.0, "ms");
    let time = report(format!("{what}: processor time, for each"), time / count * 1000.0, "ms");
    [time, report(format!("{what}: read, for each"), bytes / count / 1000.0, "KB")]
}
