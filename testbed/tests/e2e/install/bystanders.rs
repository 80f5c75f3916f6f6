//! Workloads with no policy are refused nothing, whatever happens to the install.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, ControlPlane, PlaneSetup, Setup, eventually};
use serde_json::{Value, json};

use crate::{drained, printed};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// A plane that has never heard of Guards, with a StatefulSet whose pod is `web-0`.
fn plane_with_bystander() -> std::sync::Arc<ControlPlane> {
    let plane = ControlPlane::with(PlaneSetup { no_crds: true, ..PlaneSetup::default() });
    plane.api.must("POST", "/apis/apps/v1/namespaces/default/statefulsets", &Set::new("web", 1).0);
    eventually("it has its pod", || plane.api.get(&format!("{PODS}/web-0")));
    plane
}

/// Dry runs of all that the gates look at.
fn refusals(plane: &ControlPlane) -> Vec<String> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web-0"}});
    let tries = [
        ("DELETE", format!("{PODS}/web-0"), Value::Null),
        ("POST", format!("{PODS}/web-0/eviction"), eviction),
        ("DELETE", "/api/v1/namespaces/default/persistentvolumeclaims/data-web-0".into(), Value::Null),
    ];
    let answers = tries.iter().map(|(method, path, body)| plane.api.call(method, &format!("{path}?dryRun=All"), body));
    answers.filter_map(Result::err).map(|(_, why)| why).collect()
}

#[test]
fn nothing_is_refused_at_a_one_step_install_an_upgrade_a_restart_or_an_uninstall() {
    let plane = plane_with_bystander();
    let undisturbed = |step: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            let running = scope.spawn(step);
            eventually("the step is over", || {
                assert_eq!(refusals(&plane), [""; 0]);
                running.is_finished()
            });
        });
    };
    let kubectl = |verb: &str, flags: &str| {
        plane.kubectl(&[&verb.split(' ').collect::<Vec<_>>()[..], &["-f-"]].concat(), printed(flags).as_bytes())
    };
    let gates_work = || {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "decoy"}});
        let evict = || plane.api.call("POST", &format!("{PODS}/decoy/eviction"), &eviction);
        eventually("the gates can read Guards", || evict().is_err_and(|(_, why)| why.contains("not answering")));
    };
    undisturbed(&|| {
        kubectl("apply", "").ok();
        let spec =
            json!({"target": {"apiVersion": "v1", "kind": "Decoy", "name": "decoy", "uid": "0"}, "pods": ["decoy"]});
        let guard =
            json!({"apiVersion": "offramp.dev/v1", "kind": "Guard", "metadata": {"name": "decoy"}, "spec": spec});
        eventually("the kind is served", || {
            plane.api.call("POST", "/apis/offramp.dev/v1/namespaces/default/guards", &guard).is_ok()
        });
        gates_work();
    });
    undisturbed(&|| drop(kubectl("apply", "--exclude-namespaces=other --image=offramp:next").ok()));
    plane.stop_api_server();
    plane.start_api_server();
    undisturbed(&gates_work);
    undisturbed(&|| {
        let deleted = kubectl("delete --ignore-not-found", "");
        assert!(deleted.success && deleted.stderr.is_empty(), "{deleted:?}");
    });
}

#[test]
fn while_the_gates_cannot_read_guards_they_refuse_only_what_is_labelled() {
    let plane = plane_with_bystander();
    let manifests = printed("--no-webhook");
    let without_crds: Vec<&str> =
        manifests.split("---\n").filter(|it| !it.contains("kind: CustomResourceDefinition")).collect();
    plane.kubectl(&["apply", "-f-"], without_crds.join("---\n").as_bytes()).ok();
    let label = |change: &str| plane.kubectl(&["label", "pod/web-0", "pvc/data-web-0", change], b"").ok();
    label("offramp.dev/guarded=web");
    eventually("the pod and the claim are refused", || {
        refusals(&plane).iter().filter(|why| why.contains("-strict")).count() == 2
    });
    label("offramp.dev/guarded-");
    assert_eq!(refusals(&plane), [""; 0]);
}

#[test]
fn the_host_labels_a_sets_pods_and_claims_for_as_long_as_it_is_guarded() {
    let bed = Bed::start();
    let labelled = || bed.kubectl("get pods,pvc -l offramp.dev/guarded -o name").ok().lines().count();
    bed.deploy(Set::new("web", 1), Drain::new());
    drained(&bed, Set::new("db", 1), "");
    bed.scale("db", 2);
    eventually("both pods and both claims are labelled", || labelled() == 4);
    assert_eq!([bed.label("db-1", "offramp.dev/guarded"), bed.label("web-0", "offramp.dev/guarded")], ["db", ""]);
    bed.delete("configmaps", "db");
    eventually("the labels have gone", || labelled() == 0);
}

#[test]
fn a_namespace_that_is_excluded_by_label_is_left_alone_and_its_policy_says_so() {
    let bed = Bed::with(Setup { shared_flags: &["--exclude-namespace-labels=team=platform"], ..Setup::default() });
    let app = drained(&bed, Set::new("db", 2), "");
    let state = || bed.get("policystatuses", "db").unwrap()["status"].take();
    bed.kubectl(&format!("label namespace {} team=platform", bed.namespace)).ok();
    eventually("it has no Guard", || bed.names("guards").is_empty() && state()["state"] == "Failed");
    assert!(state()["message"].as_str().unwrap().contains("excludes the namespace"));
    bed.scale("db", 1);
    bed.wait_until_gone("db-1");
    assert!(app.lock().calls.is_empty());

    bed.kubectl(&format!("label --overwrite namespace {} team=shop", bed.namespace)).ok();
    bed.wait_until_held("db");
    eventually("it is in force again", || state()["state"] == "Enforcing");
}

#[test]
fn a_namespace_that_is_excluded_by_name_is_not_held() {
    let shared_flags = &["--exclude-namespaces=kube-system,shop-neighbour"];
    let bed =
        Bed::with(Setup { plane: Some(ControlPlane::start()), cluster_wide: true, shared_flags, ..Setup::default() });
    let excluded = bed.neighbour();
    let app = excluded.deploy(Set::new("db", 1), Drain::new());
    assert_eq!(excluded.try_policy("db", &drain_policy("db", ""), None)["state"], "Failed");
    excluded.evict("db-0").unwrap();
    assert!(app.lock().calls.is_empty() && excluded.names("guards").is_empty());
    assert!(excluded.offramp("doctor -n shop-neighbour").err().contains("does not serve shop-neighbour"));
}
