//! `offramp try`, and the previews that `offramp status --node` runs with the user's rights.

use offramp_standins::Shared;
use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy, finished, lone_pod};
use offramp_testbed::{Bed, Process, Setup, built, eventually, run};
use rustix::process::Signal;
use serde_json::json;

use super::unruly::deed;
use crate::{assert_held, drained};

const DRAIN_AND_UNDO: [&str; 2] = ["POST /drain eviction", "DELETE /drain eviction"];

/// A set that no host guards, and a policy for it that is only a file.
fn unguarded() -> (Bed, Shared<Drain>) {
    let bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    bed.write("policy.yaml", drain_policy("db", ""));
    (bed, app)
}

#[test]
fn by_default_it_previews_and_cannot_change_the_app() {
    let (bed, app) = unguarded();
    app.lock().pod("db-1").pending = 2;
    let shown = bed.offramp("try db-1").ok();
    for line in ["preview db-1 (eviction)", "GET db-1:8080/drained → 503 2 jobs left", "wait: GET /drained"] {
        assert!(shown.contains(line), "{shown}");
    }
    let unruly = |settings: &str| {
        let policy = format!("selector: {{matchLabels: {{app: db}}}}\nallow: {{ports: [8080]}}\nsettings: {settings}");
        bed.write("policy.yaml", policy);
        bed.offramp(&format!("try db-1 --wasm {}", built("guests/unruly.wasm").display()))
    };
    assert!(unruly("{do: post, port: 8080, path: /drain}").err().contains("may only look"));
    assert!(unruly("{do: say, text: hello}").ok().contains("log warn: hello"));
    assert!(app.lock().changes("db-1").is_empty());

    bed.create("pods", &lone_pod("done", json!({"app": "batch"})));
    bed.patch("pods", "done/status", &finished("Succeeded", 600));
    let cleanup =
        "module: bundled:finished-pods\nselector: {matchLabels: {app: batch}}\nsettings: {succeededAfter: 1m}";
    bed.write("policy.yaml", cleanup);
    assert!(bed.offramp("try done").ok().contains("delete: ") && bed.uid("done").is_some());
    assert!(bed.offramp("try db-1").err().contains("the policy selects app=batch"));
    assert!(bed.offramp("try db-9").err().contains("there is no pod db-9"));
}

#[test]
fn on_request_it_prepares_and_every_ending_undoes_that() {
    let (bed, app) = unguarded();
    let uid = bed.uid("db-1");
    let take_changes = || {
        let changes = app.lock().changes("db-1");
        app.lock().calls.clear();
        changes
    };
    assert!(bed.offramp("try db-1 --prepare").ok().contains("would have gone"));
    assert_eq!(take_changes(), DRAIN_AND_UNDO);

    app.lock().pod("db-1").pending = 2;
    assert!(bed.offramp("try db-1 --prepare --timeout 1s").err().contains("the preparation is undone"));
    assert_eq!(take_changes(), DRAIN_AND_UNDO);

    let mut trial = Process::spawn(bed.offramp_command("try db-1 --prepare"), &bed.file("try.log"));
    eventually("it drains", || app.lock().pod("db-1").draining);
    trial.signal(Signal::INT);
    assert!(!trial.wait().success() && trial.log().contains("interrupted"), "{}", trial.log());
    assert_eq!(take_changes(), DRAIN_AND_UNDO);

    app.lock().pod("db-1").fail_with = Some(500);
    let stuck = bed.offramp("try db-1 --prepare --timeout 1s").err();
    let advice = stuck.split_once("may still be prepared").and_then(|(_, rest)| rest.split('`').nth(1)).expect(&stuck);
    take_changes();
    app.lock().pod("db-1").fail_with = None;
    bed.offramp(&format!("try db-1 {advice}")).ok();
    assert_eq!(take_changes(), DRAIN_AND_UNDO[1..]);
    assert_eq!(bed.uid("db-1"), uid);
}

#[test]
fn it_neither_spends_the_budget_twice_nor_undoes_the_hosts_work() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    app.lock().pod("db-1").pending = 2;
    bed.scale("db", 1);
    assert_held(&bed, &app, "db-1");
    bed.write("policy.yaml", drain_policy("db", ""));
    for pod in ["db-0", "db-1"] {
        assert!(bed.offramp(&format!("try {pod} --prepare")).err().contains("the host would not prepare"));
    }
    assert!(bed.offramp("try db-1 --undo").err().contains("the host is at work on the pod"));
    assert!(app.lock().changes("db-0").is_empty() && app.lock().pod("db-1").draining);
}

#[test]
fn it_reads_with_its_users_rights_and_needs_nothing_lent() {
    let (bed, _app) = unguarded();
    bed.kubectl("create serviceaccount author").ok();
    bed.kubectl("create role author --verb=get,list --resource=pods,statefulsets.apps,guards.offramp.dev").ok();
    bed.kubectl(&format!("create rolebinding author --role=author --serviceaccount={}:author", bed.namespace)).ok();
    let config = bed.kubectl("config view --raw --minify -o json").ok();
    let mut config: serde_json::Value = serde_json::from_str(&config).unwrap();
    config["users"][0]["user"] = json!({"token": bed.kubectl("create token author").ok().trim()});
    let config = bed.write("author.kubeconfig", config.to_string());
    let read = |kind: &str| {
        let policy = format!("allow: {{reads: [{kind}]}}\nsettings: {{do: read, kind: {kind}, name: db}}");
        bed.write("policy.yaml", format!("selector: {{matchLabels: {{app: db}}}}\n{policy}"));
        let words = format!("try db-1 -n {} --wasm {}", bed.namespace, built("guests/unruly.wasm").display());
        run(bed.offramp_command(&words).env("KUBECONFIG", &config), b"")
    };
    eventually("the role takes effect", || read("statefulsets.apps").stdout.contains("found: true"));
    assert!(read("configmaps").err().contains("your own rights in the cluster do not cover: get configmaps/db"));
}

#[test]
fn a_forecast_skips_a_preview_only_if_it_reads_a_secret() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("db", 1), Drain::new());
    bed.lend("secrets");
    bed.kubectl("create secret generic private --from-literal=password=hunter22").ok();
    let forecast = |what: &str| {
        deed(
            &bed,
            &format!("do: {what}, name: private, port: 8080, path: /drained"),
            "ports: [8080], secrets: [private]",
        );
        bed.wait_until_held("db");
        bed.wait_until_taken_up("db");
        bed.offramp(&format!("status --node {}", bed.node.name)).ok()
    };
    let shown = forecast("leak-secret");
    assert!(shown.contains("its preview needs Secret private") && app.lock().calls.is_empty(), "{shown}");
    let shown = forecast("get");
    assert!(shown.contains("503 not draining"), "{shown}");
}
