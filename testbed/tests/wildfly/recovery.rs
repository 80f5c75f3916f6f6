//! A scale-down of a server that has an unfinished transaction.

use std::time::Duration;

use offramp_testbed::eventually;
use serde_json::json;

use crate::machine::{NODE_IP, PASSWORD, inside};
use crate::shop::{IN_SERVICE, LAST, Shop, exchange};

const ORDER: u32 = 1;

/// With this period, only a scan that is asked for can recover anything.
const NEVER: Duration = Duration::from_secs(3600);

/// Brings the database back, and returns why the pod then went.
fn recover_and_leave(shop: &Shop) -> String {
    assert!(shop.bed.uid(LAST).is_some() && !shop.databases.prepared().is_empty());
    shop.databases.restore_orders();
    shop.bed.wait_until_gone(LAST);
    assert_eq!(shop.databases.prepared(), [""; 0]);
    shop.bed.wait_for_event("Deleted shop:")
}

#[test]
fn by_dialling_the_pod_stays_until_its_transaction_is_committed() {
    let shop = Shop::open("dialling", NEVER);
    shop.lend("a-mistaken-one");
    // The log alone must hold it.
    shop.protect(|policy| policy["settings"]["checkDatasources"] = false.into());
    shop.leave_in_doubt(ORDER);
    shop.bed.scale("shop", 1);
    shop.bed.wait_for_status(LAST, "rejected the user name or password");
    shop.bed.patch("secrets", "shop-management", &json!({"stringData": {"password": PASSWORD}}));
    shop.bed.wait_for_status(LAST, "1 in-doubt transaction");
    assert_eq!(shop.bed.label(LAST, IN_SERVICE), "disabled");

    let reason = recover_and_leave(&shop);
    assert!(reason.contains("two clean recovery scans; so is ejb-xa-recovery"), "{reason}");
    assert_eq!(shop.has(ORDER), [true, true]);
}

/// The recovery listener is bound to the pod's IP, where port-forward cannot reach it.
#[test]
fn through_port_forward_the_pod_stays_until_periodic_recovery_has_committed_it() {
    let shop = Shop::open("port-forward", Duration::from_secs(3));
    // As under a NetworkPolicy, only the node gets in.
    inside(&shop.bed, LAST, &format!("iptables -A INPUT -i eth0 ! -s {NODE_IP} -j DROP"));
    shop.lend(PASSWORD);
    shop.protect(|policy| {
        policy["settings"]["recoveryPeriod"] = "3s".into();
        policy["settings"]["checkDatasources"] = false.into();
    });
    shop.leave_in_doubt(ORDER);
    shop.bed.scale("shop", 1);
    shop.bed.wait_for_status(LAST, "1 in-doubt transaction");

    let reason = recover_and_leave(&shop);
    assert!(reason.contains("two periodic recovery cycles"), "{reason}");
    assert_eq!(shop.has(ORDER), [true, true]);
}

#[test]
fn through_jboss_cli_the_pod_stays_with_no_login_and_no_management_port() {
    let shop = Shop::open("cli", NEVER);
    shop.bed.lend("exec");
    shop.protect(|policy| {
        policy["settings"]["transport"] = "cli".into();
        policy["settings"].as_object_mut().unwrap().remove("credentials");
        policy["allow"] = json!({"ports": [4712], "exec": ["shop"]});
    });
    shop.leave_in_doubt(ORDER);
    shop.bed.scale("shop", 1);
    shop.bed.wait_for_status(LAST, "xa-data-source=orders:test-connection-in-pool() failed");

    let reason = recover_and_leave(&shop);
    assert!(reason.contains("two clean recovery scans"), "{reason}");
    assert_eq!(shop.has(ORDER), [true, true]);
}

/// The log is empty all along, and so is the count of live transactions.
#[test]
fn a_transaction_stuck_in_prepare_holds_the_pod_and_so_does_the_orphan_that_a_crash_makes_of_it() {
    let shop = Shop::open("stuck", NEVER);
    shop.lend(PASSWORD);
    shop.protect(|_| ());
    let client = shop.stick_in_prepare(ORDER);
    shop.bed.scale("shop", 1);
    shop.bed.wait_for_status(LAST, "1 transaction in the middle of a commit");

    shop.databases.cut_off_orders();
    let jvm = shop.bed.kubectl(&format!("exec {LAST} -- cat /tmp/server.pid")).ok();
    // The container's end may cut this command short.
    shop.bed.kubectl(&format!("exec {LAST} -- kill -KILL {jvm}"));
    assert!(!client.join().unwrap());
    shop.databases.end_stalls();
    eventually("both branches are orphans", || shop.databases.prepared() == ["billing", "orders"]);
    shop.bed.wait_for_status(LAST, "a database that recovery cannot reach");
    // This is why the plugin tries the datasources itself.
    assert_eq!(scan(&shop, LAST), "DONE");

    recover_and_leave(&shop);
    assert_eq!(shop.has(ORDER), [false, false]);
}

#[test]
fn without_offramp_the_transaction_is_orphaned_and_half_of_the_order_is_missing() {
    let shop = Shop::open("orphaned", NEVER);
    shop.leave_in_doubt(ORDER);
    shop.bed.scale("shop", 1);
    shop.bed.wait_until_gone(LAST);
    shop.databases.restore_orders();
    // The server that stays leaves alone a branch that bears another's node id.
    for _ in 0..3 {
        assert_eq!(scan(&shop, "shop-0"), "DONE");
    }
    assert_eq!(shop.databases.prepared(), ["orders"]);
    assert_eq!(shop.has(ORDER), [false, true]);
}

fn scan(shop: &Shop, pod: &str) -> String {
    exchange(&shop.address(pod), 4712, "VERBOSE_SCAN\n").unwrap().trim().into()
}
