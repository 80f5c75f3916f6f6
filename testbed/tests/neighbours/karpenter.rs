//! Karpenter with its kwok provider, whose machines are only Node objects.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, PlaneSetup, Process, eventually};
use serde_json::{Value, json};

use crate::{assert_held, cluster, draining, records, start};

const CLAIM: &str = "/apis/karpenter.sh/v1/nodeclaims/one";

/// Two busy pods of a guarded set, on a node that Karpenter has made.
fn on_its_node(grace_period: Option<&str>) -> (Bed, Process, Shared<Drain>, String) {
    let bed = cluster(PlaneSetup::default(), &["source/pkg/apis/crds", "source/kwok/apis/crds"]);
    let flags = "--disable-leader-election --metrics-port 0 --health-probe-port 0";
    let karpenter = start(&bed, "karpenter", "kwok", flags);
    let class =
        json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "any"}});
    let spec = json!({
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "any"},
        "requirements": [{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c-1x-amd64-linux"]}],
        "terminationGracePeriod": grace_period,
    });
    let claim =
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "one"}, "spec": spec});
    bed.kubectl_with("create -f -", format!("{class}\n{claim}").as_bytes()).ok();
    let node = eventually("Karpenter has made a node", || {
        Some(bed.api.get(CLAIM)?["status"]["nodeName"].as_str()?.to_string())
    });
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    bed.api.must("PATCH", &format!("/api/v1/nodes/{node}/status"), &ready);

    bed.node.state().other_node = Some(node.clone());
    let app = bed.deploy(Set::new("db", 2).parallel(), Drain::new());
    bed.node.state().other_node = None;
    bed.protect("db", &drain_policy("db", ""));
    ["db-0", "db-1"].into_iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    (bed, karpenter, app, node)
}

#[test]
fn its_drain_waits_for_each_pod_in_turn_and_then_ends() {
    let (bed, _karpenter, app, _) = on_its_node(None);
    bed.api.must("DELETE", CLAIM, &Value::Null);
    let first = draining(&app, 1).remove(0);
    assert_held(&bed, &app, &first);
    assert_eq!(app.lock().draining(), [first]);
    ["db-0", "db-1"].into_iter().for_each(|pod| app.lock().pod(pod).pending = 0);
    for record in records(&bed, 2) {
        assert!(record["drained"] == true && record["by"].as_str().unwrap().ends_with(":karpenter"), "{record}");
    }
    eventually("the node has gone", || bed.api.get(CLAIM).is_none());
}

#[test]
fn at_its_deadline_every_pod_has_had_its_drain_begun_and_gets_its_whole_grace_period() {
    let (bed, _karpenter, app, _) = on_its_node(Some("50s"));
    bed.node.state().lingering.extend(["db-0".into(), "db-1".into()]);
    bed.api.must("DELETE", CLAIM, &Value::Null);
    draining(&app, 2);
    eventually("both are let go", || bed.departures().len() == 2);
    let deadline =
        bed.api.get(CLAIM).unwrap()["metadata"]["annotations"]["karpenter.sh/nodeclaim-termination-timestamp"].take();
    for pod in bed.list("pods") {
        let metadata = &pod["metadata"];
        assert_eq!(metadata["deletionGracePeriodSeconds"], 30);
        assert!(metadata["deletionTimestamp"].as_str() <= deadline.as_str(), "{metadata} ends after {deadline}");
    }
    bed.node.state().lingering.clear();
    assert!(records(&bed, 2).iter().all(|record| record["outcome"] == "overruled") && bed.has_claim("data-db-1"));
}

#[test]
fn with_no_host_its_last_delete_passes() {
    let (mut bed, _karpenter, _, _) = on_its_node(Some("40s"));
    bed.kill_host();
    bed.api.must("DELETE", CLAIM, &Value::Null);
    eventually("both have had their SIGTERM", || bed.departures().len() == 2);
}

#[test]
fn a_spot_notice_counts_though_the_claim_has_no_deadline() {
    let (bed, _karpenter, app, node) = on_its_node(None);
    // The kwok provider has no spot market, so this is the event as the provider for AWS writes it.
    let event = json!({
        "metadata": {"name": "spot"}, "involvedObject": {"kind": "Node", "name": node}, "reason": "SpotInterrupted",
        "firstTimestamp": format!("{:.0}", jiff::Timestamp::now() - jiff::SignedDuration::from_secs(70)),
    });
    bed.api.must("POST", "/api/v1/namespaces/default/events", &event);
    bed.api.must("DELETE", CLAIM, &Value::Null);
    draining(&app, 2);
    assert!(records(&bed, 2).iter().all(|record| record["outcome"] == "overruled"));
}
