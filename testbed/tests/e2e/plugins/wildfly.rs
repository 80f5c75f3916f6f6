//! "Can this pod be removed?"

use offramp_standins::wildfly::{Listener, WildFly};
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};

fn policy(settings: &str, allow: &str) -> String {
    format!(
        "module: bundled:wildfly\nselector: {{matchLabels: {{app: shop}}}}\nwhileLeaving: {{labels: {{serving: no}}}}\n\
         settings: {{scanInterval: 300ms, recoveryPeriod: 1s, {settings}}}\nallow: {{ports: [9990, 4712], {allow}}}"
    )
}

#[test]
fn pods_leave_highest_first_and_only_once_their_logs_are_empty() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("shop", 3).deleting_claims(), WildFly::new());
    app.lock().server("shop-2").add_in_doubt(2);
    app.lock().server("shop-1").add_in_doubt(1);
    bed.protect("shop", &policy("", ""));

    bed.kubectl("scale statefulset shop --replicas=1").ok();
    assert_eq!(bed.kubectl("get statefulset shop -o jsonpath={.spec.replicas}").ok(), "1");
    bed.wait_for_refusal("shop");
    for object in ["pod shop-2", "statefulset shop", "guard shop"] {
        let described = || bed.kubectl(&format!("describe {object}")).ok();
        eventually(&format!("{object} says why"), || described().contains("2 in-doubt transactions"));
    }
    eventually("the next pod says why", || bed.kubectl("describe pod shop-1").ok().contains("taken by shop-2"));
    assert_eq!([bed.label("shop-2", "serving"), bed.label("shop-1", "serving")], ["no", "yes"]);
    assert!(bed.departures().is_empty() && app.lock().calls.iter().all(|(pod, _)| pod == "shop-2"));

    app.lock().server("shop-2").resolve();
    bed.wait_for_status("shop-1", "1 in-doubt transaction");
    assert!(bed.get("pods", "shop-2").is_none(), "the second began before the first had gone");
    eventually("the drained claim is collected", || !bed.has_claim("data-shop-2"));
    assert!(bed.uid("shop-1").is_some() && bed.has_claim("data-shop-1"));

    app.lock().server("shop-1").resolve();
    bed.wait_until_settled("shop");
    assert_eq!(bed.departures(), ["shop-2", "shop-1"]);
    assert!(app.lock().stopped_dirty.is_empty());
}

#[test]
fn a_heuristic_blocks_and_scaling_back_up_puts_the_pod_back_in_its_service() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("shop", 2), WildFly::new());
    app.lock().server("shop-1").add_heuristic();
    bed.protect("shop", &policy("", ""));
    bed.scale("shop", 1);
    assert!(bed.wait_for_event("Warning Blocked shop-1").contains("heuristic"));
    assert_eq!(bed.label("shop-1", "serving"), "no");

    bed.scale("shop", 2);
    eventually("the label is back", || bed.label("shop-1", "serving") == "yes");
    bed.wait_until_settled("shop");
    assert!(bed.departures().is_empty());
}

#[test]
fn a_restart_keeps_the_volume_and_needs_no_recovery() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("shop", 2), WildFly::new());
    app.lock().server("shop-1").add_in_doubt(1);
    bed.protect("shop", &policy("", ""));
    bed.set_image("shop", "v2");
    bed.wait_until_settled("shop");
    assert_eq!(bed.departures(), ["shop-1", "shop-0"]);
    assert_eq!(app.lock().server("shop-1").log.len(), 1);
}

#[test]
fn with_no_listener_it_waits_out_periodic_recovery_and_then_looks() {
    let bed = Bed::start();
    let mut servers = WildFly::new();
    servers.template.listener = Listener::Off;
    let app = bed.deploy(Set::new("shop", 2), servers);
    app.lock().server("shop-1").add_in_doubt(1);
    bed.protect("shop", &policy("", ""));
    bed.scale("shop", 1);
    bed.wait_for_status("shop-1", "1 in-doubt transaction");
    app.lock().server("shop-1").resolve();
    app.lock().server("shop-1").recover();
    assert!(bed.wait_for_event("Deleted shop:").contains("periodic recovery"));
    assert!(app.lock().stopped_dirty.is_empty());
}

#[test]
fn digest_credentials_come_from_a_secret_that_the_namespace_must_lend() {
    let bed = Bed::start();
    bed.deploy(Set::new("shop", 2), WildFly::with_user("operator", "s3cr3t-pw"));
    bed.kubectl("create secret generic management --from-literal=username=operator --from-literal=password=s3cr3t-pw")
        .ok();
    bed.protect("shop", &policy("credentials: {secret: management}", "secrets: [management]"));
    bed.scale("shop", 1);
    let status = bed.wait_for_status("shop-1", "has not lent Secret management");
    assert!(bed.departures().is_empty());

    bed.follow_advice(&status);
    bed.wait_until_settled("shop");
    assert_eq!(bed.departures(), ["shop-1"]);
    assert!(!(bed.events().join("") + &bed.host().process.log()).contains("s3cr3t-pw"));
}

#[test]
fn labels_that_would_move_a_pod_out_of_a_selector_are_refused() {
    let bed = Bed::start();
    let mut set = Set::new("shop", 2);
    set.0["spec"]["selector"]["matchLabels"]["serving"] = "yes".into();
    bed.deploy(set, WildFly::new());
    let own = bed.store_unchecked("own", &policy("", "").replace("{app: shop}", "{app: other, serving: yes}"), None);
    assert!(own["message"].as_str().unwrap().contains("out of this policy's selector"), "{own}");

    bed.protect("shop", &policy("", ""));
    bed.scale("shop", 1);
    bed.wait_for_status("shop-1", "out of its StatefulSet's selector");
    assert_eq!(bed.label("shop-1", "serving"), "yes");
    assert!(bed.departures().is_empty());
}
