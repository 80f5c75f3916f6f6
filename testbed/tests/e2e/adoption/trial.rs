//! Observe mode says only what it knows, and keeps that.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, deployment, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use super::{json_of, outcomes, records};

#[test]
fn each_departure_has_its_own_cause_and_a_timer_holds_nothing() {
    let bed = Bed::start();
    let app = bed.serve("web", Drain::new());
    bed.create("deployments", &deployment("web", 3, json!({})));
    let pods = bed.wait_for_pods("web", 3);
    bed.policy(
        "web",
        "module: bundled:steps\nmode: observe\nselector: {matchLabels: {app: web}}\nallow: {ports: [8080]}\nsettings:
  prepare:
    - until: now - since >= duration('1h')
    - sleep: 1h
    - {http: {port: 8080, path: /drained, statuses: [200, 503]}, until: \"!response.body.contains('2 jobs')\", reason: busy}",
    );
    bed.node.state().lingering.extend(pods.clone());
    app.lock().pod(&pods[0]).pending = 2;
    bed.evict(&pods[0]).unwrap();
    records(&bed, 1);
    bed.wait_for_pods("web", 3);
    bed.delete("pods", &pods[1]);
    records(&bed, 2);
    bed.wait_for_pods("web", 3);
    bed.patch(
        "pods",
        &pods[2],
        &json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}),
    );
    bed.scale_deployment("web", 2);
    let expected = ["eviction would-hold", "deletion would-go", "scale-down would-go"];
    assert_eq!(
        outcomes(&records(&bed, 3)),
        Vec::from_iter(pods.iter().zip(expected).map(|(pod, it)| format!("{pod} {it}")))
    );
    let totals = json_of(&bed, "report")["totals"].take();
    assert_eq!([&totals["observed"], &totals["wouldHold"], &totals["undrained"]], [3, 1, 0], "{totals}");
    assert!(bed.offramp("report").ok().contains("web: busy") && bed.guards().is_empty());
}

#[test]
fn a_pod_whose_app_cannot_be_asked_is_not_counted_as_busy() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 3).parallel(), Drain::new());
    bed.policy("db", &drain_policy("db", "mode: observe"));
    app.lock().pod("db-0").deaf = true;
    bed.node.state().lingering.insert("db-0".into());
    let address = bed.get("pods", "db-0").unwrap()["status"]["podIP"].as_str().unwrap().to_string();
    eventually("it is deaf", || std::net::TcpStream::connect((address.as_str(), 8080)).is_err());
    bed.delete("pods", "db-0");
    bed.destroy("db-2");
    assert_eq!(outcomes(&records(&bed, 2)), ["db-0 deletion cannot-tell", "db-2 deletion cannot-tell"]);
}
