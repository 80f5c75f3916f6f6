//! The history has every departure, lasts as long as the workload, and adds up to the report.

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, eventually};
use serde_json::json;

use super::{json_of, outcomes, records};
use crate::{assert_held, drained};

#[test]
fn it_outlives_its_policy_and_goes_with_its_workload() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 4).parallel(), "");
    bed.destroy("db-0");
    bed.wait_for_event("Warning Unasked db: db-0 left unasked and undrained");
    bed.wait_until_settled("db");
    app.lock().pod("db-3").pending = 1;
    bed.scale("db", 2);
    assert_held(&bed, &app, "db-3");
    app.lock().pod("db-3").pending = 0;
    let all = records(&bed, 3);
    assert_eq!(outcomes(&all), ["db-0 deletion unasked", "db-2 scale-down left", "db-3 scale-down left"]);
    assert_eq!([0, 1, 2].map(|n| all[n]["drained"].as_bool()), [Some(false), Some(true), Some(true)]);
    assert!(all[1]["waitedFor"].as_str().unwrap().contains("1 job left"), "{}", all[1]);
    assert!(all[2]["waitedFor"].as_str().unwrap().contains("the budget"), "{}", all[2]);
    assert_eq!(all[2]["heldFrom"], all[1]["heldFrom"], "its time in the queue counts");

    bed.policy("db", &drain_policy("db", "mode: observe"));
    eventually("the Guard has gone", || bed.guards().is_empty());
    assert_eq!(records(&bed, 3), all);
    bed.protect("db", &drain_policy("db", ""));
    bed.scale("db", 1);
    records(&bed, 4);
    bed.delete("configmaps", "db");
    eventually("the Guard has gone again", || bed.guards().is_empty());
    let totals = json_of(&bed, "report")["totals"].take();
    assert_eq!([&totals["departures"], &totals["undrained"], &totals["waited"]], [4, 1, 2], "{totals}");
    assert_eq!(json_of(&bed, "report --since 0s")["totals"]["departures"], 0);
    bed.delete("statefulsets", "db");
    records(&bed, 0);
}

#[test]
fn a_long_rollout_is_on_record_whole_and_none_of_it_as_unasked() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 70).parallel(), "maxUnavailable: 10");
    bed.set_image("db", "v2");
    assert!(records(&bed, 70).iter().all(|record| record["outcome"] == "replaced"));
    assert!(!bed.events().iter().any(|event| event.contains("Unasked")));
}

#[test]
fn pods_that_are_released_by_hand_all_have_one_outcome() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 4).parallel(), "");
    app.lock().new_pods.pending = 1;
    (0..4).for_each(|ordinal| app.lock().pod(&format!("db-{ordinal}")).pending = 1);
    bed.scale("db", 2);
    assert_held(&bed, &app, "db-3");
    bed.offramp("release db-2").ok();
    bed.offramp("release db-3").ok();
    records(&bed, 2);
    bed.evict("db-1").unwrap_err();
    assert_held(&bed, &app, "db-1");
    assert!(bed.offramp("release db-1 --reason=<b>outage</b>").ok().contains("when its eviction is repeated"));
    eventually("it is evicted", || bed.evict("db-1").is_ok());
    let all = records(&bed, 3);
    assert_eq!(outcomes(&all), ["db-1 eviction released", "db-2 scale-down released", "db-3 scale-down released"]);
    assert!(all.iter().all(|record| record["drained"] == json!(false)));

    let page = bed.offramp("report -o html").ok();
    assert!(page.contains("admin released it (&lt;b&gt;outage&lt;/b&gt;)") && !page.contains("<b>"), "{page}");
    assert!(!["src=", "href=", "<script", "url("].iter().any(|outside| page.contains(outside)));
}
