//! What `offramp lend` prints is enough for its policy, and lends nothing else.

use offramp_testbed::{Bed, eventually};

use super::unruly::{deed, leaving};

fn lend(bed: &Bed, allow: &str) {
    bed.lend_to("db", &format!("selector: {{matchLabels: {{app: db}}}}\nallow: {{{allow}}}"));
}

fn host_may(bed: &Bed, right: &str) -> bool {
    let account = format!("system:serviceaccount:{}:offramp", bed.host_namespace);
    bed.kubectl(&format!("auth can-i {right} --as {account}")).stdout.trim() == "yes"
}

#[test]
fn a_policy_is_lent_what_it_names_and_loses_what_it_no_longer_names() {
    let bed = Bed::start();
    for name in ["login", "keys"] {
        bed.kubectl(&format!("create secret generic {name} --from-literal=password=hunter22")).ok();
    }
    leaving(&bed);
    // The host may read ConfigMaps for its own work, and must still tell that they were lent.
    for (settings, allow, once_lent) in [
        ("do: read, kind: configmaps, name: db", "reads: [configmaps]", "found: true"),
        ("do: read, kind: jobs.batch, name: absent", "reads: [jobs.batch]", "found: false"),
        ("do: leak-secret, name: login, port: 8080, path: /", "ports: [8080], secrets: [login]", "[secret]"),
    ] {
        deed(&bed, settings, allow);
        assert!(bed.wait_for_status("db-1", "has not lent").contains("`offramp lend`"));
        lend(&bed, allow);
        bed.wait_for_status("db-1", once_lent);
    }
    assert!(host_may(&bed, "get secret/login"));
    for right in ["get secret/keys", "list secrets", "get jobs.batch", "create pods --subresource exec"] {
        assert!(!host_may(&bed, right), "{right}");
    }

    lend(&bed, "exec: [main]");
    eventually("exec is lent", || host_may(&bed, "create pods --subresource exec"));
    assert!(host_may(&bed, "get pods --subresource exec") && !host_may(&bed, "get secret/login"));
}
