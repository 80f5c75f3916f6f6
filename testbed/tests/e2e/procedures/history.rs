//! The record of finished departures.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::Value;

use crate::{assert_held, drained};

fn wait_for_records(bed: &Bed, count: usize) -> Vec<Value> {
    eventually(&format!("{count} are on record"), || {
        let records: Vec<Value> = serde_json::from_str(&bed.offramp("history sts/db -o json").ok()).unwrap();
        Some(records).filter(|records| records.len() == count)
    })
}

#[test]
fn each_departure_is_kept_with_who_asked_and_on_whose_word_it_went() {
    let mut bed = Bed::with_flags(&["--log-format=json"]);
    let app = drained(&bed, Set::new("db", 4).parallel(), "");
    assert!(bed.offramp("history").ok().contains("No finished departure"));
    eventually("it is evicted", || bed.evict("db-0").is_ok());
    wait_for_records(&bed, 1);
    app.lock().pod("db-3").pending = 1;
    bed.scale("db", 3);
    assert_held(&bed, &app, "db-3");
    bed.scale("db", 4);
    wait_for_records(&bed, 2);
    bed.set_image("db", "v2");
    assert_held(&bed, &app, "db-3");
    bed.offramp("release db-1").ok();
    let records = wait_for_records(&bed, 3);

    let digest = bed.get("policystatuses", "db").unwrap()["status"]["digest"].as_str().unwrap().to_string();
    let admin = bed.kubectl("auth whoami -o jsonpath={.status.userInfo.username}").ok();
    for (record, expected) in records.iter().zip([
        ["db-0", "eviction", &admin, "replaced", "its policies agreed; db: "],
        ["db-3", "scale-down", "its StatefulSet, scaled to 3", "called-off", "1 job left"],
        ["db-1", "rollout", "a new template of its StatefulSet", "released", &format!("{admin} released it")],
    ]) {
        let found = ["pod", "cause", "by", "outcome", "why"].map(|key| record[key].as_str().unwrap());
        assert!(found[..4] == expected[..4] && found[4].contains(expected[4]), "{record}");
        assert_eq!(record["policies"][0], format!("db={digest}"));
    }
    let lines: Vec<Value> = eventually("each has its line", || {
        let log = bed.host().process.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Some(lines.filter(|line| line["message"] == "departure").collect::<Vec<_>>()).filter(|lines| lines.len() == 3)
    });
    assert!(lines[1]["pod"] == "db-3" && lines[1]["held_ms"].as_u64() > Some(0), "{lines:?}");

    bed.kill_host();
    bed.kubectl("delete events --all").ok();
    let table = bed.offramp("history pod/db-0").ok();
    assert!(table.lines().count() == 2 && table.contains(&format!("db@{}", &digest[7..19])), "{table}");
    assert!(bed.offramp("history sts/other").err().contains("no policy guards a StatefulSet other"));
}
