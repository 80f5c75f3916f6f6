//! What one namespace's policies can cost the host.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Setup, eventually};

/// The policies in force, once this many have been judged.
fn in_force(bed: &Bed, judged: usize) -> Vec<String> {
    eventually("every policy is judged", || {
        let mut all = bed.list("policystatuses");
        all.retain(|it| it["status"]["state"].as_str().is_some_and(|state| state != "Loading"));
        let loaded = all.iter().filter(|it| it["status"]["state"] != "Failed");
        (all.len() == judged).then(|| loaded.map(|it| it["metadata"]["name"].as_str().unwrap().into()).collect())
    })
}

#[test]
fn policies_that_arrive_together_keep_to_the_quota_and_keep_their_places_over_a_restart() {
    let mut bed = Bed::with(Setup { no_host: true, host_flags: &["--max-policies=3"], ..Setup::default() });
    let put = |bed: &Bed, name: String| drop(bed.put_policy(&name, &drain_policy(&name, ""), None));
    (0..12).for_each(|n| put(&bed, format!("old-{n}")));
    bed.start_host();
    let first = in_force(&bed, 12);
    assert_eq!(first.len(), 3, "{first:?}");

    // These sort first, and the quota is now lower than what is stored.
    bed.kill_host();
    (0..6).for_each(|n| put(&bed, format!("new-{n}")));
    bed.host_flags.push("--max-policies=2".into());
    bed.start_host();
    for name in &first {
        assert_eq!(bed.try_policy(name, &drain_policy(name, "# edited"), None)["state"], "Enforcing");
    }
    assert_eq!(in_force(&bed, 18), first);
}

#[test]
fn a_policy_past_the_quota_holds_its_pods_and_is_read_again_when_there_is_room() {
    let bed = Bed::with_flags(&["--max-policies=1"]);
    bed.deploy(Set::new("db", 2), Drain::new());
    bed.policy("first", &drain_policy("other", ""));
    let spec = "selector: {matchLabels: {app: db}}\nsettings: {do: agree}";
    assert_eq!(bed.try_policy("db", spec, Some(&crate::guest("unruly")))["state"], "Failed");
    bed.wait_until_held("db");
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "--max-policies");
    bed.delete("configmaps", "first");
    bed.wait_until_gone("db-1");
}

#[test]
fn a_policy_whose_aliases_multiply_is_refused_and_holds_its_pods() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let level = |n: usize| format!("  a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let levels: String = (1..10).map(level).collect();
    let spec =
        format!("module: bundled:http-drain\nselector: {{matchLabels: {{app: db}}}}\nsettings:\n  a0: &a0 x\n{levels}");
    let status = bed.store_unchecked("db", &spec, None);
    assert!(status["message"].as_str().unwrap().contains("once its aliases are expanded"), "{status}");
    bed.wait_until_held("db");
}

#[test]
fn a_flawed_policy_that_is_already_stored_loads_and_holds() {
    let mut bed = Bed::with(Setup { no_host: true, no_webhook: true, ..Setup::default() });
    bed.deploy(Set::new("db", 2), Drain::new());
    let spec = "selector: {matchLabels: {app: db}}\nsettings: {do: get, port: 8080, path: /, warnings: ['flawed settings: x']}";
    bed.put_policy("db", spec, Some(&crate::guest("unruly")));
    bed.start_host();
    assert_eq!(in_force(&bed, 1), ["db"]);
    bed.wait_until_held("db");
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "add it to allow.ports");
}

#[test]
fn a_policy_that_finds_no_memory_to_start_in_is_tried_again() {
    let bed = Bed::with_flags(&["--total-call-memory-mib=8"]);
    let spec = "selector: {matchLabels: {app: db}}\nsettings: {do: start-large, notes: [validating]}";
    let status = bed.try_policy("db", spec, Some(&crate::guest("unruly")));
    assert!(status["message"].as_str().unwrap().contains("--total-call-memory-mib"), "{status}");
    eventually("it is started again", || bed.host().process.log().matches("validating").count() > 1);
}

#[test]
fn a_policy_watches_each_kind_once_and_only_so_many() {
    let bed = Bed::start();
    // None is lent, so the host complains of each that it tries to watch. The last sorts after the first sixteen.
    let kinds = "cronjobs.batch daemonsets.apps deployments.apps endpoints endpointslices.discovery.k8s.io events \
        horizontalpodautoscalers.autoscaling ingresses.networking.k8s.io jobs.batch limitranges \
        networkpolicies.networking.k8s.io podtemplates replicasets.apps replicationcontrollers resourcequotas \
        serviceaccounts services";
    let reads = vec![kinds.replace(' ', ","); 20].join(",");
    let spec = format!("selector: {{matchLabels: {{app: none}}}}\nallow: {{reads: [{reads}]}}");
    bed.try_policy("all", &spec, Some(&crate::guest("unruly-cleanup")));
    let complaints = |kind: &str| bed.host().process.log().matches(&format!("cannot watch {kind} in")).count();
    eventually("the sixteenth has been tried twice", || complaints("serviceaccounts") >= 2);
    assert!(complaints("services") == 0 && complaints("cronjobs.batch") < 20);
}
