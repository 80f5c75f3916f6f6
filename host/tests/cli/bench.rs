//! `offramp bench`.

use crate::Desk;

const POLICY: &str = "module: bundled:finished-pods\nselector: {matchLabels: {a: b}}\nsettings: {succeededAfter: 1s}";
const POD: &str =
    "kind: Pod\nmetadata: {name: job, creationTimestamp: 2020-01-01T00:00:00Z}\nstatus: {phase: Succeeded}";

fn bench(policy: &str, pod: &str) -> Result<String, String> {
    Desk::new().write("policy.yaml", policy).write("pod.yaml", pod).run("bench --pod pod.yaml --time 0s")
}

#[test]
fn it_shows_the_answer_that_it_timed_for_a_pod_as_people_save_one() {
    let list = format!("\u{feff}kind: List\r\nitems:\r\n- {}", POD.replace('\n', "\r\n  "));
    for (pod, answer) in
        [(POD, "delete: it succeeded"), (&list, "delete"), (&POD.replace("Succeeded", "Running"), "keep")]
    {
        let shown = bench(POLICY, pod).unwrap();
        assert!(shown.starts_with(&format!("answer     {answer}")) && shown.contains("decisions  1\nmean"), "{shown}");
    }
}

#[test]
fn what_cannot_be_timed_is_refused_with_the_cause() {
    let removal = "module: bundled:etcd\nselector: {matchLabels: {a: b}}";
    for (policy, pod, complaint) in [
        (POLICY, "kind: Job", "kubectl get pod"),
        (POLICY, "kind: Pod\nspec: {containers: 3}", "spec.containers"),
        (removal, POD, "answers no cleanup"),
    ] {
        let shown = bench(policy, pod).unwrap_err();
        assert!(shown.contains(complaint), "{shown}");
    }
}
