//! `kubectl delete pod`, and the deletes that are never held.

use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, Setup, eventually};
use serde_json::{Value, json};

use crate::{assert_held, drained, give_jobs, web};

#[test]
fn it_succeeds_when_the_plugin_agrees_in_time() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    // On a busy machine the few seconds can run out. The host then finishes that one, and it is tried anew.
    eventually("a delete succeeds at once", || {
        bed.wait_until_labelled();
        let (pod, deleted) = (bed.uid("db-0"), bed.kubectl("delete pod db-0 --wait=false"));
        eventually("it is replaced", || bed.uid("db-0").is_some_and(|now| Some(now) != pod) && bed.is_ready("db-0"));
        bed.wait_until_settled("db");
        deleted.success
    });
    assert_eq!(app.lock().changes("db-0")[..2], ["POST /drain deletion", "DELETE /drain deletion"]);
}

#[test]
fn otherwise_it_says_that_the_host_will_finish_and_the_host_does() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 2;
    assert!(bed.kubectl("delete pod db-0").err().contains("Offramp will finish the removal"));
    assert_held(&bed, &app, "db-0");
    assert!(bed.kubectl("delete pod db-0").err().contains("2 jobs left"));
    app.lock().pod("db-0").pending = 0;
    bed.wait_for_event("deleted db-0 for deletion");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-0"], "the request outlived its pod");
}

#[test]
fn neither_a_grace_period_of_0_nor_an_account_in_kube_system_gets_past() {
    let bed = Bed::start();
    let mut set = Set::new("db", 2);
    set.0["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0.into();
    let app = drained(&bed, set, "");
    ["db-0", "db-1"].iter().for_each(|pod| app.lock().pod(pod).pending = 1);
    assert!(bed.kubectl("delete pod db-0").err().contains("cannot leave yet"));
    let add_on = "--as=system:serviceaccount:kube-system:restarter --as-group=system:masters";
    assert!(bed.kubectl(&format!("delete pod db-1 {add_on}")).err().contains("cannot leave yet"));
    let uid = bed.uid("db-0");
    app.lock().pod("db-0").pending = 0;
    eventually("it goes once it is drained", || bed.uid("db-0") != uid);
}

#[test]
fn force_the_kubelet_and_preemption_are_never_held() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 4).parallel(), "");
    (0..4).for_each(|n| app.lock().pod(&format!("db-{n}")).pending = 1);
    bed.kubectl("delete pod db-0 --force --grace-period=0").ok();
    let users = ["system:node:any", "system:kube-scheduler", "system:serviceaccount:kube-system:node-controller"];
    for (n, user) in users.iter().enumerate() {
        bed.kubectl(&format!("delete pod db-{} --wait=false --as={user} --as-group=system:masters", n + 1)).ok();
    }
    eventually("all four have gone", || bed.departures().len() == 4);
    assert!(app.lock().calls.is_empty());
}

/// Refuses the deletes in the bed's namespace of the users that `who` matches, and returns once that applies.
fn forbid_deletes(bed: &Bed, who: &str, user: &str) {
    forbid(bed, pod_deletes(), who, &format!("delete pod db-0 --as={user}"));
}

/// `attempt` is a command that it refuses.
fn forbid(bed: &Bed, rule: Value, who: &str, attempt: &str) {
    let (name, admission) = (format!("{}-forbid", bed.namespace), "/apis/admissionregistration.k8s.io/v1");
    let constraints = json!({"namespaceSelector": own_namespace(bed), "resourceRules": [rule]});
    let validation = json!({"expression": format!("!request.userInfo.username.{who}"), "message": "not for you"});
    let policy = json!({"matchConstraints": constraints, "validations": [validation]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        bed.api.must("POST", &format!("{admission}/{kind}"), &json!({"metadata": {"name": name}, "spec": spec}));
    }
    let attempt = format!("{attempt} --dry-run=server --as-group=system:masters");
    eventually("it applies", || bed.kubectl(&attempt).stderr.contains("not for you"));
}

fn own_namespace(bed: &Bed) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": bed.namespace}})
}

fn pod_deletes() -> Value {
    json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]})
}

fn delete(bed: &Bed, options: &Value) -> Result<Value, (u16, String)> {
    bed.api.call("DELETE", &format!("{}/db-0", bed.path("pods")), options)
}

#[test]
fn a_delete_that_an_admission_policy_refuses_starts_nothing() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 1), "");
    forbid_deletes(&bed, "startsWith('intern')", "intern");
    assert!(bed.kubectl("delete pod db-0 --as=intern --as-group=system:masters").err().contains("not for you"));
    // A request would have been stored before the refusal came.
    assert!(bed.get("guards", "db").unwrap()["status"]["requests"].is_null() && app.lock().calls.is_empty());
}

#[test]
fn a_pod_is_held_while_its_deployment_is_being_orphaned() {
    let bed = Bed::start();
    let (app, pods) = web(&bed, 2, json!({}), "");
    give_jobs(&app, &pods, 1);
    // That takes only a moment, unless the garbage collector is kept from the ReplicaSet.
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["replicasets"]});
    forbid(&bed, rule, "endsWith('garbage-collector')", "label replicasets --all a=b --as=garbage-collector");
    bed.kubectl("delete deployment web --cascade=orphan --wait=false").ok();
    assert_eq!(bed.evict(&pods[0]).unwrap_err().0, 429);
    bed.kubectl(&format!("delete pod {} --wait=false", pods[1])).err();
    assert!(bed.departures().is_empty());
}

#[test]
fn a_pod_that_the_host_may_not_delete_is_not_drained() {
    let bed = Bed::start();
    let app = drained(&bed, Set::new("db", 2), "");
    forbid_deletes(&bed, "endsWith(':offramp')", "a:offramp");
    bed.scale("db", 1);
    assert!(bed.wait_for_status("db-1", "its delete would be refused").contains("not for you"));
    assert!(app.lock().calls.is_empty());
    bed.kubectl(&format!("delete validatingadmissionpolicybinding {}-forbid", bed.namespace)).ok();
    bed.wait_until_settled("db");
}

#[test]
fn a_held_delete_keeps_its_grace_period_whatever_cause_takes_the_pod() {
    for (replicas, cause) in [(2, "deletion"), (1, "scale-down")] {
        let bed = Bed::start();
        let app = drained(&bed, Set::new("db", 2), "");
        app.lock().pod("db-1").pending = 1;
        bed.node.state().lingering.insert("db-1".into());
        bed.scale("db", replicas);
        bed.kubectl("delete pod db-1 --grace-period=120").err();
        bed.wait_for_status("db-1", &format!("{cause} Preparing"));
        app.lock().pod("db-1").pending = 0;
        let grace = || bed.get("pods", "db-1").unwrap()["metadata"]["deletionGracePeriodSeconds"].as_u64();
        assert_eq!(eventually("the host deletes it", grace), 120, "{cause}");
    }
}

/// Shows that the host leaves a cleared pod alone, and that a repeat of the delete then passes.
fn assert_only_a_repeat_deletes(bed: &Bed, options: impl Fn() -> Value, why: &str) {
    let app = drained(bed, Set::new("db", 1), "");
    app.lock().pod("db-0").pending = 1;
    // The host's annotation changes the pod's version, so the first try may be a conflict.
    let refusal = eventually("it is held", || delete(bed, &options()).err().filter(|(code, _)| *code == 429)).1;
    assert!(refusal.contains("Repeat the delete") && refusal.contains(why), "{refusal}");
    app.lock().pod("db-0").pending = 0;
    bed.wait_for_status("db-0", "Cleared");
    bed.host().wait_for_calls("prepare", 1);
    assert!(bed.departures().is_empty());
    eventually("a repeat passes", || delete(bed, &options()).is_ok());
}

#[test]
fn a_delete_for_one_version_of_a_pod_is_left_to_its_maker() {
    let bed = Bed::start();
    let version = || bed.get("pods", "db-0").unwrap()["metadata"]["resourceVersion"].take();
    assert_only_a_repeat_deletes(&bed, || json!({"preconditions": {"resourceVersion": version()}}), "one version");
}

#[test]
fn a_delete_that_another_webhook_could_refuse_is_left_to_its_maker() {
    let bed = Bed::start();
    // Nothing listens there, and it fails open.
    let hook = json!({
        "name": "audit.example.com", "clientConfig": {"url": format!("https://{}:1", bed.address)},
        "namespaceSelector": own_namespace(&bed), "rules": [pod_deletes()],
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
    });
    let config = json!({"metadata": {"name": format!("{}-audit", bed.namespace)}, "webhooks": [hook]});
    bed.api.must("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", &config);
    assert_only_a_repeat_deletes(&bed, || Value::Null, "audit.example.com");
}

#[test]
fn whoever_shares_the_hosts_kubeconfig_goes_through_the_policy_too() {
    for kubeconfig in ["host.kubeconfig", "admin.kubeconfig"] {
        let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
        bed.write("host.kubeconfig", std::fs::read(bed.file(kubeconfig)).unwrap());
        bed.start_host();
        let app = drained(&bed, Set::new("db", 1), "");
        app.lock().pod("db-0").pending = 1;
        assert!(bed.kubectl("delete pod db-0 --kubeconfig=host.kubeconfig").err().contains("cannot leave yet"));
        assert_held(&bed, &app, "db-0");
        app.lock().pod("db-0").pending = 0;
        bed.wait_for_event("deleted db-0 for deletion");
    }
}
