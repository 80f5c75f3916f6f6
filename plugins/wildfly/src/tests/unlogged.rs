//! What neither the count of live transactions nor the log shows.

use serde_json::json;

use super::*;
use crate::{datasources, threads};

const HTTP: &str = "{}";
const CLI: &str = r#"{"transport": "cli", "exec": {}}"#;

fn over_each_transport(test: impl Fn(&mut Bench)) {
    for settings in [HTTP, CLI] {
        test(&mut Bench::in_world(settings, Shared::world_with_exec));
    }
}

#[test]
fn a_transaction_stuck_in_prepare_holds_the_pod_and_the_scans_start_after_it() {
    over_each_transport(|bench| {
        bench.server(|server| server.preparing = 1);
        expect(bench.settle(), "wait", "1 transaction in the middle of a commit");
        assert_eq!(bench.scans(), 0);
        bench.server(|server| server.preparing = 0);
        expect(bench.settle(), "go", "two clean recovery scans");
    });
}

#[test]
fn a_database_that_is_out_of_reach_holds_the_pod_until_its_orphan_is_rolled_back() {
    over_each_transport(|bench| {
        bench.server(|server| (server.database_down, server.orphans) = (true, 1));
        expect(bench.settle(), "wait", "xa-data-source=OrdersDS:test-connection-in-pool() failed");
        bench.server(|server| server.database_down = false);
        expect(bench.settle(), "go", "two clean recovery scans");
        assert!(bench.server(|server| server.is_clean()));
    });
}

#[test]
fn a_database_that_is_lost_between_the_scans_starts_them_again() {
    let mut bench = Bench::new(HTTP);
    bench.after(0);
    bench.over(20);
    assert_eq!(bench.scans(), 1);
    bench.server(|server| server.database_down = true);
    bench.after(10);
    bench.server(|server| server.database_down = false);
    expect(bench.settle(), "go", "two clean recovery scans");
    assert_eq!(bench.scans(), 3);
}

#[test]
fn a_server_with_no_datasources_goes_but_one_that_will_not_list_them_stays() {
    over_each_transport(|bench| {
        bench.server(|server| server.failing = Some(("read-attribute enabled".into(), "WFLYCTL0313".into())));
        expect(bench.settle(), "failed", "WFLYCTL0313");
        bench.server(|server| (server.failing, server.datasources_subsystem) = (None, false));
        expect(bench.settle(), "go", "two clean recovery scans");
    });
}

#[test]
fn a_server_that_may_have_called_another_is_not_let_go_unchecked() {
    for (settings, kind, reason) in
        [("{}", "blocked", "set `exec: {}`"), (r#"{"checkRemoteEjb": false}"#, "go", "without `checkRemoteEjb`")]
    {
        let mut bench = Bench::new(settings);
        bench.server(|server| server.ejb_subsystem = true);
        expect(bench.settle(), kind, reason);
    }
}

#[test]
fn with_the_checks_turned_off_the_go_says_what_was_not_checked() {
    let mut bench = Bench::new(r#"{"checkThreads": false, "checkDatasources": false}"#);
    expect(bench.settle(), "go", "not checked without `checkThreads`");
    expect(bench.settle(), "go", "not checked without `checkDatasources`");
    assert_eq!(bench.count("dump-all-threads") + bench.count("test-connection-in-pool"), 0);
}

#[test]
fn a_datasources_name_cannot_add_to_a_cli_command() {
    let mut bench = Bench::in_world(CLI, Shared::world_with_exec);
    bench.server(|server| server.datasource = "x:remove(),/y".into());
    expect(bench.settle(), "failed", "use `transport: http`");
    assert_eq!(bench.count("remove"), 0);
}

#[test]
fn only_a_dump_with_frames_can_show_that_nothing_is_completing() {
    let action = "com.arjuna.ats.arjuna.coordinator.BasicAction";
    let thread = |method| json!({"stack-trace": [{"class-name": action, "method-name": method}]});
    assert_eq!(threads::completing(&json!([thread("End"), null, thread("Abort"), thread("phase2Commit")])), Some(2));
    for unreadable in [json!(null), json!([]), json!([{"stack-trace": []}]), json!([{"stack-trace": ["End"]}])] {
        assert_eq!(threads::completing(&unreadable), None);
    }
}

#[test]
fn only_a_datasource_that_is_known_to_be_disabled_is_skipped() {
    let entry = |name, enabled| json!({"address": [{}, {"xa-data-source": name}], "result": enabled});
    let listing = json!([entry("a", json!(true)), entry("b", json!("false")), entry("c", json!(null))]);
    assert_eq!(datasources::enabled(&listing), Some(vec!["a", "c"]));
    assert_eq!(datasources::enabled(&json!([{"result": true}])), None);
}
