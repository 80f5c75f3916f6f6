use std::os::unix::fs::PermissionsExt;
use std::{fs, process};

use offramp_sdk::Preview;
use offramp_sdk::exec::Output;
use offramp_standins::App;
use serde_json::json;

use super::*;

const CLI: &str = r#"{"transport": "cli", "exec": {}}"#;

fn through_cli() -> Bench {
    Bench::in_world(CLI, |app| app.world_with_exec().http(|_| panic!("HTTP was used")))
}

/// Exec runs the plugin's scripts in a real shell.
fn with_shell(settings: serde_json::Value, jboss_home: &str) -> Bench {
    with_java_args(settings, jboss_home, "")
}

fn with_java_args(settings: serde_json::Value, jboss_home: &str, java_args: &str) -> Bench {
    let variables = [("JBOSS_HOME", jboss_home.to_owned()), ("JAVA_ARGS", java_args.to_owned())];
    Bench::in_world(&settings.to_string(), |app| {
        app.world().exec(move |command| {
            let mut shell = process::Command::new(&command.argv[0]);
            let output = shell.args(&command.argv[1..]).envs(variables.clone()).output().unwrap();
            Ok(Output { exit_code: output.status.code().unwrap(), stdout: output.stdout, stderr: output.stderr })
        })
    })
}

#[test]
fn remote_ejb_records_hold_the_pod_while_scans_go_on() {
    let mut bench = Bench::in_world(r#"{"exec": {}}"#, Shared::world_with_exec);
    bench.server(|server| server.ejb_records = vec!["20005_a".into(), "20005_b".into()]);
    expect(bench.settle(), "wait", "2 remote EJB transactions");
    assert!(bench.scans() > 2);
    bench.server(|server| server.ejb_records.clear());
    expect(bench.settle(), "go", "so is ejb-xa-recovery");
}

#[test]
fn exec_that_is_configured_but_denied_holds_the_pod() {
    expect(Bench::new(r#"{"exec": {}}"#).settle(), "failed", "cannot list ejb-xa-recovery: exec in the container app");
    expect(Bench::new(CLI).settle(), "failed", "cannot run jboss-cli.sh");
}

#[test]
fn a_missing_ejb_directory_is_empty_but_a_missing_data_directory_is_an_error() {
    let directory = tempfile::Builder::new().prefix("wild $fly ").tempdir().unwrap();
    let home = directory.path().to_str().unwrap();
    let data = format!("{home}/standalone/data");
    let check = |exec, jboss_home| with_shell(json!({"exec": exec, "scanInterval": "5m"}), jboss_home).settle();
    expect(check(json!({}), ""), "failed", "JBOSS_HOME");
    expect(check(json!({}), home), "failed", "exec.dataDir");
    fs::create_dir_all(&data).unwrap();
    expect(check(json!({}), home), "go", "");
    fs::create_dir(format!("{data}/ejb-xa-recovery")).unwrap();
    expect(check(json!({}), home), "go", "");
    fs::write(format!("{data}/ejb-xa-recovery/20005_a"), "").unwrap();
    expect(check(json!({}), home), "wait", "1 remote EJB transaction");
    expect(check(json!({"jbossHome": home}), ""), "wait", "1 remote EJB transaction");
    expect(check(json!({"dataDir": data}), ""), "wait", "1 remote EJB transaction");
}

#[test]
fn a_bootable_jars_data_directory_is_the_one_in_its_arguments() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().to_str().unwrap();
    fs::create_dir_all(format!("{root}/server/standalone/data")).unwrap();
    fs::create_dir_all(format!("{root}/volume/ejb-xa-recovery")).unwrap();
    fs::write(format!("{root}/volume/ejb-xa-recovery/20005_a"), "").unwrap();
    let arguments = format!("-Djboss.server.data.dir={root}/volume --install-dir={root}/server");
    let check = |exec| {
        with_java_args(json!({"exec": exec, "scanInterval": "5m"}), &format!("{root}/server"), &arguments).settle()
    };
    expect(check(json!({})), "wait", "1 remote EJB transaction");
    expect(check(json!({"dataDir": format!("{root}/server/standalone/data")})), "go", "");
}

#[test]
fn the_cli_is_found_under_jboss_home_and_given_its_arguments_whole() {
    let directory = tempfile::tempdir().unwrap();
    let home = directory.path().to_str().unwrap();
    let cli = format!("{home}/bin/jboss-cli.sh");
    fs::create_dir(format!("{home}/bin")).unwrap();
    // A child writes it: a file that this process holds open while another test forks cannot be run.
    let script = "#!/bin/sh\nprintf '%s|' \"$@\"";
    process::Command::new("sh").args(["-c", r#"printf %s "$1" >"$2""#, "sh", script, &cli]).status().unwrap();
    fs::set_permissions(&cli, fs::Permissions::from_mode(0o755)).unwrap();
    let mut bench = with_shell(json!({"transport": "cli", "exec": {}}), home);
    expect(bench.after(0), "failed", "--output-json|-c|--commands=:read-attribute(name=server-state),:read-");
}

#[test]
fn the_cli_does_the_whole_recovery_with_at_most_four_runs_a_call() {
    let mut bench = through_cli();
    bench.server(|server| server.live = 1);
    expect(bench.after(0), "wait", "1 live transaction");
    bench.server(|server| server.live = 0);
    bench.server(Server::add_heuristic);
    expect(bench.settle(), "blocked", "1 heuristic transaction");
    bench.server(|server| server.log.clear());
    expect(bench.settle(), "go", "so is ejb-xa-recovery");
    let runs = bench.count("jboss-cli.sh");
    bench.after(0);
    assert_eq!(bench.count("jboss-cli.sh"), runs + 4);
}

#[test]
fn a_cli_failure_holds_the_pod_and_is_quoted() {
    let mut bench = through_cli();
    bench.server(|server| server.failing = Some(("probe".into(), "WFLYTX0001: no store".into())));
    expect(bench.settle(), "failed", "probe() failed: WFLYTX0001");
    bench.app.lock().stopped(POD);
    expect(bench.settle(), "failed", "exit code 1: Failed to connect");
}

#[test]
fn a_subsystem_that_has_not_started_yet_is_not_missing() {
    let mut bench = through_cli();
    bench.server(|server| (server.state, server.transactions_subsystem) = ("starting".into(), false));
    expect(bench.settle(), "wait", "the server is starting");
}

#[test]
fn the_clis_plain_refusal_of_a_missing_subsystem_is_understood() {
    let mut bench = through_cli();
    bench.server(|server| server.transactions_subsystem = false);
    expect(bench.after(0), "go", "no transactions subsystem");
}

#[test]
fn a_preview_runs_no_cli() {
    let bench = through_cli();
    expect(bench.policy.preview(&bench.departure).unwrap(), "wait", "cannot run jboss-cli.sh");
    assert_eq!(bench.app.lock().calls, []);
}
