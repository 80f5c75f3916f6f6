//! An API server that is slow, and policies that are.

use std::sync::Arc;
use std::time::Duration;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Proxy, Setup, eventually, within};
use serde_json::json;

use crate::{drained, guest};

/// Some forty requests in a row, with room for a few to be repeated.
const PATIENCE: Duration = Duration::from_secs(400);

fn behind_a_proxy() -> (Bed, Proxy) {
    let mut bed = Bed::with(Setup { no_host: true, host_flags: &["--lease-duration=15s"], ..Setup::default() });
    let proxy = Proxy::insert(&bed, Arc::new(|_| None));
    bed.start_host();
    (bed, proxy)
}

#[test]
fn every_procedure_finishes_at_two_seconds_a_request() {
    let (bed, proxy) = behind_a_proxy();
    let sets = ["scaled", "rolled", "evicted", "deleted"];
    let apps =
        sets.map(|name| drained(&bed, Set::new(name, 1).deleting_claims(), "whileLeaving: {labels: {serving: no}}"));
    bed.deploy(Set::new("repaired", 1), Drain::new());
    bed.try_policy(
        "repaired",
        "selector: {matchLabels: {app: repaired}}\nsettings: {do: agree}",
        Some(&guest("unruly")),
    );
    bed.wait_until_held("repaired");

    proxy.delay(Duration::from_secs(2));
    bed.scale("scaled", 0);
    bed.set_image("rolled", "v2");
    bed.patch("pods", "repaired-0", &json!({"metadata": {"annotations": {"sick": "yes"}}}));
    let mut drain = bed.spawn_kubectl(&format!("drain {} --pod-selector=app=evicted", bed.node.name));
    bed.kubectl("delete pod deleted-0 --wait=false").err();

    within(PATIENCE, "every pod has gone, and all has settled", || {
        bed.departures().len() == 5 && sets.iter().chain(&["repaired"]).all(|set| bed.is_settled(set))
    });
    assert!(drain.wait().success(), "{}", drain.log());
    eventually("the drained claim is collected", || !bed.has_claim("data-scaled-0"));
    for (app, set) in apps.iter().zip(sets) {
        assert!(app.lock().changes(&format!("{set}-0"))[0].starts_with("POST /drain"));
    }
    assert!(!bed.host().process.log().contains("lost the lease"));
}

#[test]
fn a_host_whose_requests_hang_answers_429_and_the_stall_is_reported() {
    let (bed, proxy) = behind_a_proxy();
    drained(&bed, Set::new("db", 2), "");
    proxy.delay(Duration::from_secs(600));
    let (code, why) = bed.evict("db-0").unwrap_err();
    assert!(code == 429 && why.contains("is slow"), "{code}: {why}");
    assert!(bed.kubectl("delete pod db-0").err().contains("is slow"));

    bed.scale("db", 1);
    let status = bed.offramp("status").ok();
    assert!(status.contains("db-1 is held and due to leave") && !status.contains("Nothing is leaving"), "{status}");
    eventually("the host counts and logs it", || {
        bed.host().metric(&["offramp_slow_api_requests_total"]) > 0.0
            && bed.host().process.log().contains("API server is slow")
    });
    assert!(bed.departures().is_empty());
}

#[test]
fn an_observing_policy_that_never_answers_delays_no_enforcing_one() {
    let bed = Bed::with_flags(&["--call-timeout=1h"]);
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.try_policy(
        "watcher",
        "selector: {matchLabels: {app: db}}\nsettings: {do: sleep}\nmode: observe",
        Some(&guest("unruly")),
    );
    bed.protect("db", &drain_policy("db", ""));
    app.lock().pod("db-1").pending = 1;
    bed.scale("db", 1);
    bed.host().wait_for_calls("prepare", 2);
    app.lock().pod("db-1").pending = 0;
    bed.wait_until_settled("db");
}
