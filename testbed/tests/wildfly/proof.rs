//! A client places orders through a rollout, an eviction, a scale-down that is called off, and a scale-down.

use std::time::Duration;

use offramp_testbed::Bed;
use offramp_testbed::proof::Proof;
use serde_json::Value;

use crate::machine::PASSWORD;
use crate::shop::{IN_SERVICE, LAST, Shop, place};

/// The addresses that the operator's Service would have.
fn endpoints(bed: &Bed) -> Vec<String> {
    let serves = |pod: &Value| {
        pod["metadata"]["labels"][IN_SERVICE] == "active"
            && pod["metadata"]["deletionTimestamp"].is_null()
            && pod["status"]["containerStatuses"][0]["ready"] == true
    };
    bed.list("pods")
        .into_iter()
        .filter(serves)
        .filter_map(|pod| Some(pod["status"]["podIP"].as_str()?.into()))
        .collect()
}

fn place_through_service(bed: &Bed, order: u32) -> bool {
    let endpoints = endpoints(bed);
    endpoints.get(order as usize % endpoints.len().max(1)).is_some_and(|address| place(address, order))
}

fn pods_out_of_service(bed: &Bed) -> Vec<String> {
    let missing = bed.list("pods").len().saturating_sub(endpoints(bed).len());
    (missing > 0).then(|| format!("{missing} pods do not serve")).into_iter().collect()
}

fn prove(shop: &Shop, call_off_a_scale_down: impl FnOnce(&Proof)) {
    let bed = &shop.bed;
    let proof = Proof::of(bed, &["shop"]).judged_by(|| pods_out_of_service(bed));
    let steps = || {
        proof.roll_out();
        proof.evict("shop-0");
        call_off_a_scale_down(&proof);
        proof.scale_down("shop", 1);
    };
    let writes = proof.while_writing(|order| place_through_service(bed, order), steps);

    let [orders, billing] = ["orders", "billing"].map(|database| shop.databases.entries(database));
    let lost = writes.acknowledged.iter().filter(|order| !orders.contains(order) || !billing.contains(order)).count();
    let prepared = shop.databases.prepared().len();
    println!("  {lost} writes lost, and {prepared} branches left prepared");
    assert_eq!((lost, prepared), (0, 0));
    assert_eq!(orders, billing);
}

#[test]
fn under_offramp_no_write_is_lost() {
    let shop = Shop::open("proof", Duration::from_secs(120));
    shop.lend(PASSWORD);
    shop.protect(|_| ());
    let call_off = || {
        // The pause keeps the pod from leaving before the scale-down is called off.
        shop.protect(|policy| policy["settings"]["scanInterval"] = "1h".into());
        let spared = shop.bed.uid(LAST);
        shop.bed.scale("shop", 1);
        shop.bed.wait_for_status(LAST, "waiting for two clean recovery scans");
        assert_eq!(endpoints(&shop.bed).len(), 1);
        shop.bed.scale("shop", 2);
        shop.bed.wait_until_settled("shop");
        assert_eq!(shop.bed.uid(LAST), spared);
        shop.protect(|_| ());
        Ok(())
    };
    prove(&shop, |proof| proof.step("called-off scale-down", call_off));
}

/// A server that stops gracefully ends its transactions first. It takes a fault to orphan one.
#[test]
fn without_offramp_no_write_is_lost_either_while_the_databases_are_sound() {
    let shop = Shop::open("proof-alone", Duration::from_secs(120));
    prove(&shop, |proof| proof.call_off_a_scale_down_too_late("shop"));
}
