//! `bundled:steps`, with the policies that the examples show.

use std::collections::HashMap;
use std::io::Write;

use offramp_standins::{App, Port, Reply, Request, Response, Shared, Start};
use offramp_testbed::workloads::{Set, finished, lone_pod};
use offramp_testbed::{Bed, eventually, source};
use serde_json::json;

/// Answers `GET /status` as the test says, and accepts any change.
#[derive(Default)]
struct Workers {
    /// By pod. The others have no jobs.
    statuses: HashMap<&'static str, &'static str>,
    /// Such as `worker-1 POST /pause`, followed by the token if there is one.
    changes: Vec<String>,
}

impl App for Workers {
    fn started(&mut self, _: Start<'_>) {}

    fn ports(&self, _: &str) -> Vec<Port> {
        vec![Port::Http(8080)]
    }

    fn http(&mut self, pod: &str, _: u16, request: &Request) -> Reply<Response> {
        if request.method == "GET" {
            return Reply::Send(Response::new(200, *self.statuses.get(pod).unwrap_or(&r#"{"jobs": 0}"#)));
        }
        let token = request.header("x-token").unwrap_or_default();
        self.changes.push(format!("{pod} {} {} {token}", request.method, request.path).trim_end().into());
        Reply::Send(Response::new(204, ""))
    }
}

fn example(name: &str) -> String {
    std::fs::read_to_string(source(&format!("examples/{name}/policy.yaml"))).unwrap()
}

fn say(app: &Shared<Workers>, pod: &'static str, status: &'static str) {
    app.lock().statuses.insert(pod, status);
}

#[test]
fn the_queue_example_pauses_a_worker_once_holds_it_while_in_doubt_and_undoes_the_pause() {
    let (mut bed, policy) = (Bed::start(), example("queue-worker"));
    let app = bed.deploy(Set::new("worker", 2), Workers::default());
    bed.write("policy.yaml", policy);
    bed.kubectl_with("apply -f -", bed.offramp("pack policy.yaml --name worker").ok().as_bytes()).ok();
    bed.wait_until_held("worker");

    say(&app, "worker-1", r#"{"jobs": 2}"#);
    bed.scale("worker", 1);
    bed.wait_for_status("worker-1", "2 jobs are still running");
    let shown = bed.offramp("status").ok();
    assert!(shown.contains("worker: 2 jobs are still running"), "{shown}");
    println!("{shown}");

    bed.restart_host();
    for (status, why) in [("{}", "there is no field `jobs`"), ("<html>", "the reply is not JSON")] {
        say(&app, "worker-1", status);
        bed.wait_for_status("worker-1", why);
    }
    bed.scale("worker", 2);
    bed.wait_until_settled("worker");
    assert!(bed.departures().is_empty());
    assert_eq!(app.lock().changes, ["worker-1 POST /pause", "worker-1 POST /resume"]);

    say(&app, "worker-1", r#"{"jobs": 0}"#);
    bed.scale("worker", 1);
    bed.wait_until_gone("worker-1");
    assert_eq!(app.lock().changes[2..], ["worker-1 POST /pause"]);
}

/// Serves a page of 100 MB, with the gauge at its end. Every line of it is a series of one metric.
struct Busy {
    open: u32,
    is_gzipped: bool,
}

impl App for Busy {
    fn started(&mut self, _: Start<'_>) {}

    fn ports(&self, _: &str) -> Vec<Port> {
        vec![Port::Http(8080)]
    }

    fn http(&mut self, _: &str, _: u16, _: &Request) -> Reply<Response> {
        let pack = |text: String| {
            let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzipped.write_all(text.as_bytes()).unwrap();
            if self.is_gzipped { gzipped.finish().unwrap() } else { text.into() }
        };
        let line = |host| format!("seconds{{host=\"{host:061}\",method=\"GET\",le=\"0.25\"}} 1\n");
        let page = [pack((0..1000).map(line).collect()).repeat(1000), pack(format!("open {}\n", self.open))].concat();
        Reply::Send(Response::new(200, page))
    }
}

#[test]
fn a_page_of_metrics_of_100_mb_is_read_in_little_memory_whether_gzipped_or_not() {
    let bed = Bed::with_flags(&["--call-memory-mib=8"]);
    let app = bed.deploy(Set::new("db", 2), Busy { open: 3, is_gzipped: false });
    let step = "{metrics: {port: 8080, path: /}, timeout: 50s, until: \"metric('open', 0) == 0\"}";
    let rest = "module: bundled:steps\nselector: {matchLabels: {app: db}}\nallow: {ports: [8080]}";
    bed.protect("db", &format!("{rest}\nsettings: {{prepare: [{step}]}}"));
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "open is 3");
    *app.lock() = Busy { open: 2, is_gzipped: true };
    bed.wait_for_status("db-1", "open is 2");
    app.lock().open = 0;
    bed.wait_until_gone("db-1");
}

const STORE: &str = r#"
module: bundled:steps
selector: {matchLabels: {app: db}}
allow: {ports: [admin], secrets: [login]}
settings:
  order:
    http: &status {port: admin, path: /status}
    last: response.json.?leads.orValue(false)
  prepare:
    - http: *status
      keep: {id: "response.json.?id.orValue('none')"}
  afterLeaving:
    - http: {method: DELETE, port: admin, path: "/members/${kept.id}", headers: {X-Token: {secret: login, key: token}}}
"#;

#[test]
fn the_leader_goes_last_and_a_peer_forgets_a_member_by_a_kept_id_on_a_named_port() {
    let (bed, mut set) = (Bed::start(), Set::new("db", 3));
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"name": "admin", "containerPort": 8080}]);
    let app = bed.deploy(set, Workers::default());
    bed.kubectl("create secret generic login --from-literal=token=s3cr3t-t0ken").ok();
    bed.lend("secrets");
    bed.protect("db", STORE);

    say(&app, "db-2", r#"{"leads": true, "id": "a/b"}"#);
    bed.set_image("db", "v2");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-1", "db-0", "db-2"]);

    bed.scale("db", 2);
    bed.wait_until_gone("db-2");
    bed.wait_until_settled("db");
    assert_eq!(app.lock().changes, ["db-0 DELETE /members/a%2Fb s3cr3t-t0ken"]);
}

#[test]
fn a_mistake_is_refused_as_the_policy_is_written() {
    let bed = Bed::start();
    let packed = bed.write("policy.yaml", example("queue-worker"));
    let packed = bed.offramp(&format!("pack {} --name worker", packed.display())).ok();
    for (right, wrong, why) in [
        ("until: response.json", "until: response.jsn", "prepare[1].until, column 10"),
        ("8080, path: /resume", "8081, path: /resume", "settings.restore[0] calls the port 8081"),
    ] {
        let refusal = bed.kubectl_with("apply -f -", packed.replace(right, wrong).as_bytes()).err();
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn the_cleanup_example_deletes_by_age_and_exit_code() {
    let bed = Bed::start();
    bed.policy("batch", &example("cleanup"));
    for (name, phase, age) in [("failed", "Failed", 3600), ("new", "Succeeded", 0), ("nearly", "Succeeded", 596)] {
        bed.create("pods", &lone_pod(name, json!({"app": "batch"})));
        bed.patch("pods", &format!("{name}/status"), &finished(phase, age));
    }
    eventually("the pod that has come of age is deleted", || bed.get("pods", "nearly").is_none());
    assert_eq!(bed.names("pods"), ["failed", "new"]);
}

#[test]
fn a_policy_that_only_deletes_holds_no_pod() {
    let bed = Bed::start();
    bed.deploy(Set::new("batch", 2), Workers::default());
    bed.policy("batch", &example("cleanup"));
    assert_eq!(bed.get("policystatuses", "batch").unwrap()["status"]["interfaces"], json!(["cleanup", "settings"]));
    eventually("nothing guards the set", || bed.get("guards", "batch").is_none());
    ["batch-0", "batch-1"].iter().for_each(|pod| drop(bed.evict(pod).unwrap()));
}

#[test]
fn a_policy_with_no_order_leaves_the_leader_last() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 3), Workers::default());
    let policy =
        |settings| format!("module: bundled:steps\nselector: {{matchLabels: {{app: db}}}}\nsettings: {settings}");
    bed.policy("backup", &policy("{prepare: [until: pod.ready]}"));
    bed.protect("db", &policy("{order: {last: pod.name == 'db-2'}}"));
    bed.set_image("db", "v2");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures(), ["db-1", "db-0", "db-2"]);
}

#[test]
fn a_pod_that_either_of_two_policies_puts_last_goes_last() {
    let bed = Bed::start();
    bed.deploy(Set::new("db", 4).parallel(), Workers::default());
    let policy = |order: &str| {
        let prepare = "prepare: [{http: {port: 8080, path: /status}}]";
        let rest = "module: bundled:steps\nselector: {matchLabels: {app: db}}\nallow: {ports: [8080]}";
        format!("{rest}\nsettings:\n  {prepare}\n  order:\n    last: {order}\n")
    };
    bed.protect("db", &policy("pod.name == 'db-3'"));
    bed.policy("backup", &policy("pod.name == 'db-2'"));
    eventually("both have a say", || bed.get("guards", "db").unwrap()["status"]["policyNames"] == "backup,db");
    bed.set_image("db", "v2");
    bed.wait_until_settled("db");
    assert_eq!(bed.departures()[..2], ["db-1", "db-0"]);
}

#[test]
fn a_pod_that_a_scale_up_adds_must_join_before_the_set_has_settled() {
    let mut bed = Bed::start();
    let app = bed.deploy(offramp_testbed::workloads::Set::new("db", 2), offramp_standins::drain::Drain::new());
    let steps = "afterJoining: [http: {method: DELETE, port: 8080, path: /drain}, until: has(pod.annotations.joined)]";
    bed.protect("db", &format!("module: bundled:steps\nselector: {{matchLabels: {{app: db}}}}\nallow: {{ports: [8080]}}\nsettings: {{{steps}}}"));
    bed.wait_until_settled("db");

    bed.kill_host();
    bed.scale("db", 3);
    eventually("the new pod is ready", || {
        bed.offramp("wait statefulset/db --timeout 1s").stderr.contains("db-2 has yet to join")
    });
    bed.start_host();
    bed.wait_for_status("db-2", "afterJoining[1]");
    assert!(bed.offramp("wait statefulset/db --timeout 1s").stderr.contains("db-2 (scale-up)"));
    bed.kubectl("annotate pod db-2 joined=yes").ok();
    bed.offramp("wait statefulset/db --timeout 1m").ok();
    assert_eq!(app.lock().changes("db-2"), ["DELETE /drain scale-up"]);
    assert_eq!(app.lock().changes("db-1"), [""; 0]);
}
