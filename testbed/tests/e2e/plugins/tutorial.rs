//! The commands of `docs/tutorial.md` that need a cluster. The host's own tests run the rest.

use offramp_standins::{App, Port, Reply, Request, Response, Start};
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually, run, source};

/// Workers with no jobs, which note each request that could change them.
#[derive(Default)]
struct Idle {
    changes: Vec<String>,
}

impl App for Idle {
    fn started(&mut self, _: Start<'_>) {}

    fn ports(&self, _: &str) -> Vec<Port> {
        vec![Port::Http(8080)]
    }

    fn http(&mut self, pod: &str, _: u16, request: &Request) -> Reply<Response> {
        if request.method != "GET" {
            self.changes.push(format!("{pod} {} {}", request.method, request.path));
        }
        Reply::Send(Response::new(200, r#"{"jobs": 0}"#))
    }
}

#[test]
fn the_steps_project_is_tried_on_a_live_pod_and_shipped() {
    let bed = Bed::start();
    let app = bed.deploy(Set::new("worker", 3), Idle::default());
    bed.offramp("new worker --lang steps").ok();
    let project = bed.file("worker");
    let offramp = |words: &str| run(bed.offramp_command(words).current_dir(&project), b"").ok();
    bed.write("worker/configmap.yaml", offramp("pack policy.yaml --name worker"));

    let tutorial = std::fs::read_to_string(source("docs/tutorial.md")).unwrap();
    let lines = tutorial.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
    let mut tried = 0;
    for line in lines.map(|line| line.split('#').next().unwrap().trim()) {
        match line.split_once(' ') {
            Some(("offramp", words)) if words.starts_with("try ") => {
                let shown = offramp(words);
                assert!(shown.contains("GET worker-2:8080/status → 200"), "$ {line}\n{shown}");
                let changes = std::mem::take(&mut app.lock().changes);
                match words.contains("--prepare") {
                    true => assert_eq!(changes, ["worker-2 POST /pause", "worker-2 POST /resume"]),
                    false => assert!(changes.is_empty(), "$ {line}\n{changes:?}"),
                }
                tried += 1;
            }
            // A policy's status comes a moment after the policy.
            Some(("kubectl", words)) => eventually(&format!("`{line}` succeeds"), || {
                let mut kubectl = bed.plane.kubectl_command();
                kubectl.args(["--namespace", &bed.namespace]).args(words.split(' ')).current_dir(&project);
                run(&mut kubectl, b"").success
            }),
            _ => assert!(line.starts_with("offramp new "), "no test runs `{line}`"),
        }
    }
    assert!(tried >= 5);
    bed.wait_until_held("worker");
    assert!(bed.departures().is_empty());
}
