//! No part of a Secret gets out of the sandbox when an app echoes it, whichever plugin quotes the echo.

use crate::{Desk, repository};

/// Holds `db-1` with `reason`, while the app answers with `echo`. Returns the plugin's answers.
#[track_caller]
fn answers(desk: &Desk, token: &str, (status, echo): (u16, &str), reason: &str) -> String {
    let scenario = format!(
        "set: {{name: db, replicas: 2}}\napp: [{{http: '*', status: {status}, body: {echo:?}}}]\n\
         objects: [{{kind: Secret, metadata: {{name: login}}, stringData: {{password: {token:?}}}}}]\n\
         steps: [scale: 1, expect: {{deleted: [], reasons: {{db-1: {reason:?}}}}}]"
    );
    let timeline = desk.write("s.yaml", scenario).run("test -v s.yaml").unwrap_or_else(|why| panic!("{why}"));
    timeline.lines().filter(|line| line.contains("prepare db-1")).collect()
}

fn desk(module: &str, settings: &str) -> Desk {
    let (desk, rest) = (Desk::new(), "selector: {matchLabels: {app: db}}\nallow: {ports: [80], secrets: [login]}");
    let login = "credentials: {secret: login, username: me}";
    desk.write("policy.yaml", format!("{module}\nsettings: {{{login}, {settings}}}\n{rest}"));
    desk
}

#[test]
fn a_stored_plugin_that_cuts_an_echo_shows_none_of_it() {
    let desk = desk("", "port: 80, ready: {path: /}");
    desk.write(
        "policy.wasm",
        std::fs::read(repository().join("host/tests/fixtures/0.2.0/http-drain.wasm.gz")).unwrap(),
    );
    let token = "QZJX".repeat(50);
    // The plugin quotes 200 bytes, so the second leaves only one of the token's.
    for before in [14, 199] {
        let shown = answers(&desk, &token, (403, &format!("{}{token}", ".".repeat(before))), "....[secret]");
        assert!(!shown.contains('Q'), "{shown}");
    }
}

#[test]
fn a_plugin_that_escapes_an_echo_shows_none_of_it() {
    let desk = desk("module: bundled:steps", "prepare: [{http: {port: 80, path: /}, until: response.body == 'ok'}]");
    answers(&desk, r#"QZ\J"X"#, (200, r#"no token QZ\J"X"#), r#"is "no token [secret]")"#);
}

#[test]
fn an_echo_is_not_kept_in_the_guard() {
    let desk = desk("module: bundled:steps", "prepare: [{http: {port: 80, path: /}, keep: {all: response.body}}]");
    answers(&desk, "QZJX-1234", (200, "hello QZJX-1234"), "holds part of a Secret");
}
