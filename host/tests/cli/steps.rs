//! What `steps` needs of the host, through its compiled component.

use crate::Desk;

#[track_caller]
fn passes(prepare: &str, scenario: &str) {
    let allow = "{ports: [80], exec: [db], companions: {watch: {selector: {matchLabels: {app: watch}}, ports: [90]}}}";
    let policy = format!(
        "module: bundled:steps\nselector: {{matchLabels: {{app: db}}}}\nallow: {allow}\nsettings: {{prepare: [{prepare}]}}"
    );
    let desk = Desk::new();
    desk.write("policy.yaml", policy).write("s.yaml", format!("set: {{name: db, replicas: 3}}\n{scenario}"));
    let output = desk.run("test s.yaml").unwrap_or_else(|why| panic!("{why}"));
    assert!(!output.contains("warning"), "{output}");
}

#[test]
fn a_preview_runs_a_read_only_command_and_no_other() {
    let look = "{exec: {container: db, command: [jobs], readOnly: true}, until: output.stdout == '0', reason: busy}";
    passes(
        &format!("exec: {{container: db, command: [pause]}}, {look}"),
        "app: [{exec: jobs, body: '3'}]\n\
         steps: [preview: db-2, expect: {reasons: {db-2: busy}, calls: [exec jobs], noCalls: [pause]}]",
    );
}

#[test]
fn a_page_of_metrics_may_be_larger_than_any_reply() {
    let page =
        |open| format!("open 0\n{}open {open}\n", "other{host=\"$POD.$POD.$POD.example.test\"} 1\n".repeat(120_000));
    let reply = |open| format!("[{{http: GET /metrics, body: {:?}}}]", page(open));
    let (busy, idle) = (reply(2), reply(0));
    passes(
        "{metrics: {port: 80, path: /metrics}, until: metric('open') == 0}",
        &format!(
            "app: {busy}\nsteps: [scale: 2, expect: {{reasons: {{db-2: open is 2}}}}, app: {idle}, wait: 2s, \
             expect: {{deleted: [db-2]}}]"
        ),
    );
}

#[test]
fn every_peer_and_a_companion_are_told_before_a_sleep() {
    passes(
        r#"{peers: true, tcp: {port: 80, send: "FORGET ${pod.name}\r\n"}, until: "response.lines == ['+OK']", once: true},
           {companion: watch, http: {method: DELETE, port: 90, path: '/${pod.name}'}}, sleep: 1m"#,
        r#"objects:
  - kind: Pod
    metadata: {name: watch, labels: {app: watch}}
    spec: {containers: [name: a]}
    status:
      phase: Running
      podIP: 10.0.1.1
      conditions: [{type: Ready, status: 'True'}]
      containerStatuses: [{name: a, ready: true, state: {running: {}}}]
app: [{tcp: FORGET, body: "+OK\r\n"}, http: DELETE /db-2]
steps:
  - scale: 2
  - wait: 59s
  - expect: {deleted: [], calls: [db-0 tcp FORGET db-2, db-1 tcp FORGET db-2, watch DELETE /db-2]}
  - restartHost
  - wait: 2s
  - expect: {deleted: [db-2], noCalls: [FORGET, DELETE]}"#,
    );
}
