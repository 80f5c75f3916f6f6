//! The host's account can change only what it needs.

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually};
use serde_json::json;

#[test]
fn it_can_change_no_spec_and_cannot_point_its_webhooks_elsewhere() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 1), Drain::new());
    let patch = |object: &str, path: &str, value: serde_json::Value| {
        let (patch, host) = (json!([{"op": "add", "path": path, "value": value}]), &bed.host_namespace);
        bed.kubectl(&format!(
            "patch {object} --type=json --patch={patch} --dry-run=server --as=system:serviceaccount:{host}:offramp"
        ))
    };
    let [mutating, validating] =
        ["mutating", "validating"].map(|it| format!("{it}webhookconfiguration/{}", bed.prefix()));
    let refused = [
        ("pod/db-0", "/spec/containers/0/image", json!("other")),
        ("pod/db-0", "/spec/activeDeadlineSeconds", json!(1)),
        ("pvc/data-db-0", "/spec/volumeName", json!("other")),
        ("pvc/data-db-0", "/metadata/finalizers", json!(["example.com/stay"])),
        (&mutating, "/webhooks/0/rules/0/resources", json!(["secrets"])),
        (&mutating, "/webhooks/0/clientConfig/url", json!("https://127.0.0.1:1")),
        (&validating, "/webhooks/0/objectSelector", json!({})),
        (&validating, "/webhooks/0/failurePolicy", json!("Fail")),
        (&validating, "/webhooks/1/name", json!("other.offramp.dev")),
    ];
    for (object, path, value) in refused {
        eventually(&format!("{object} {path} is refused"), || {
            patch(object, path, value.clone()).stderr.contains("Offramp's host may change only")
        });
    }
    patch("pod/db-0", "/metadata/labels/serving", json!("no")).ok();
    patch(&validating, "/webhooks/0/clientConfig/caBundle", json!("")).ok();
}
