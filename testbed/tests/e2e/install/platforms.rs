//! What particular networks, kernels and distributions do differently.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, ControlPlane, PlaneSetup, Setup, built, eventually, fresh_address, run, source};

use crate::{assert_held, drained};

/// Takes one `CONNECT`, which must be to this address, and carries its bytes.
fn tunnel(listener: &TcpListener, only_to: &str) {
    let mut client = listener.accept().unwrap().0;
    let head: Vec<String> =
        BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], format!("CONNECT {only_to} HTTP/1.1"));
    let mut server = TcpStream::connect(only_to).unwrap();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    let (mut from_server, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
    std::thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
    std::thread::spawn(move || std::io::copy(&mut client, &mut server));
}

#[test]
fn commands_go_through_https_proxy_unless_no_proxy_covers_the_cluster() {
    let bed = Bed::start();
    let (address, server) = (fresh_address(), bed.plane.server.trim_start_matches("https://").to_string());
    let status = |no_proxy: &str| {
        run(
            bed.offramp_command("status")
                .env("HTTPS_PROXY", format!("http://{address}:3128"))
                .env("NO_PROXY", no_proxy),
            b"",
        )
    };
    for no_proxy in [server.split(':').next().unwrap(), "example.invalid,127.0.0.0/8", "*"] {
        assert!(status(no_proxy).ok().contains("No policies"), "{no_proxy}");
    }
    status("example.invalid").err();
    let listener = TcpListener::bind((address, 3128)).unwrap();
    std::thread::spawn(move || {
        loop {
            tunnel(&listener, &server)
        }
    });
    assert!(status("example.invalid").ok().contains("No policies"));
}

/// A 39-bit kernel gives a process 512 GiB of address space, and this leaves it far less.
#[test]
fn plugins_run_in_a_small_address_space() {
    let cache = offramp_testbed::scratch();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -v 134217728 && exec \"$@\"", "sh"]).arg(built("offramp")).arg("test");
    limited.current_dir(source("plugins/http-drain")).env("OFFRAMP_PLUGIN_DIR", built("plugins"));
    let report = run(limited.env("OFFRAMP_CACHE_DIR", cache.path()), b"").ok();
    assert!(report.contains("passed"), "{report}");
}

#[test]
fn with_owner_permissions_enforced_as_in_openshift_the_flag_is_all_that_claims_need() {
    let api_server_flags = &["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"];
    let plane = ControlPlane::with(PlaneSetup { api_server_flags, ..PlaneSetup::default() });
    for install_flags in [&[][..], &["--openshift"]] {
        let bed = Bed::with(Setup { plane: Some(plane.clone()), install_flags, ..Setup::default() });
        let app = drained(&bed, Set::new("db", 3).deleting_claims(), "");
        app.lock().pod("db-1").pending = 1;
        bed.scale("db", 1);
        if install_flags.is_empty() {
            eventually("the status names the right", || bed.offramp("status").ok().contains("can't delete"));
            continue;
        }
        eventually("the drained pod's claim is collected", || !bed.has_claim("data-db-2"));
        assert_held(&bed, &app, "db-1");
        bed.lend("revive");
        bed.destroy("db-1");
        bed.wait_for_event("Revived");
    }
}

#[test]
fn a_server_side_apply_does_not_conflict_with_what_the_host_writes_and_opts_out_of_the_edits_of_aks() {
    let bed = Bed::start();
    drained(&bed, Set::new("db", 1), "");
    for _ in 0..2 {
        bed.plane.kubectl(&["apply", "--server-side", "-f-"], bed.manifests.as_bytes()).ok();
    }
    for kind in ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"] {
        let get =
            format!("get {kind} {} -o jsonpath={{.metadata.annotations.admissions\\.enforcer/disabled}}", bed.prefix());
        assert_eq!(bed.kubectl(&get).ok(), "true");
    }
    let unreadable = drain_policy("db", "selector: [");
    bed.kubectl_with("create configmap other --from-file=policy.yaml=/dev/stdin", unreadable.as_bytes()).ok();
    assert!(
        bed.kubectl("label configmap other offramp.dev/policy=true").err().contains("cannot work"),
        "the webhook's certificate was lost"
    );
}

/// The annotation is what gets a pod its undo if the Guard is lost, so no pod may be prepared without it.
#[test]
fn a_pod_whose_mark_other_admission_strips_is_not_drained_and_the_status_says_so() {
    let api_server_flags =
        &["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];
    let plane = ControlPlane::with(PlaneSetup { api_server_flags, ..PlaneSetup::default() });
    let bed = Bed::with(Setup { plane: Some(plane), ..Setup::default() });
    let app = drained(&bed, Set::new("db", 2), "");
    bed.kubectl_with("apply -f -", STRIPS_MARKS.as_bytes()).ok();
    eventually("it strips the mark", || {
        let annotate = "annotate pod db-1 offramp.dev/prepared=tried --dry-run=server -o yaml";
        !bed.kubectl(annotate).ok().contains("tried")
    });
    bed.scale("db", 1);
    eventually("the status says so", || {
        bed.offramp("status").ok().contains("keeps undoing the change") || !app.lock().calls.is_empty()
    });
    assert!(app.lock().calls.is_empty());

    bed.kubectl_with("delete -f -", STRIPS_MARKS.as_bytes()).ok();
    bed.wait_until_gone("db-1");
}

const STRIPS_MARKS: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: strip}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]
  matchConditions:
    - {name: marked, expression: "'offramp.dev/prepared' in object.metadata.?annotations.orValue({})"}
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/metadata/annotations/offramp.dev~1prepared'}]"}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: strip}
spec: {policyName: strip}
"#;
