use offramp_sdk::Preview;
use offramp_sdk::http::{Request, Response};
use offramp_standins::wildfly::Realm;
use serde_json::{Value, json};

use super::*;

const SETTINGS: &str = r#"{"credentials": {"secret": "admin"}}"#;

fn signing_in(settings: &str, password: &str, change: impl FnOnce(&mut Realm)) -> Bench {
    let bench = Bench::in_world(settings, |app| {
        app.world().secret("admin", "username", "ops").secret("admin", "password", password)
    });
    change(bench.app.lock().realm.insert(Realm::new("ops", "s3cret")));
    bench
}

#[test]
fn digest_works_with_and_without_qop_and_opaque() {
    for (qop, opaque) in [(true, Some("abc")), (true, None), (false, Some("abc")), (false, None)] {
        let mut bench =
            signing_in(SETTINGS, "s3cret\n", |realm| (realm.qop, realm.opaque) = (qop, opaque.map(Into::into)));
        expect(bench.settle(), "go", "");
        expect(bench.policy.preview(&bench.departure).unwrap(), "wait", "0 live transactions");
    }
}

#[test]
fn a_stale_nonce_is_retried_once() {
    expect(signing_in(SETTINGS, "s3cret", |realm| realm.stale_nonces = 1).after(0), "wait", "scans");
    expect(signing_in(SETTINGS, "s3cret", |realm| realm.stale_nonces = 2).after(0), "failed", "stale");
}

#[test]
fn wrong_or_missing_credentials_hold_the_pod_and_are_not_quoted() {
    let verdict = signing_in(SETTINGS, "hunter2", |_| {}).settle();
    assert!(!format!("{verdict:?}").contains("hunter2"));
    expect(verdict, "failed", "rejected the user name or password");
    expect(signing_in("{}", "s3cret", |_| {}).settle(), "failed", "set `credentials`");
    expect(signing_in(r#"{"credentials": {"secret": "other"}}"#, "", |_| {}).settle(), "failed", "Secret other");
}

#[test]
fn refusals_and_garbage_hold_the_pod() {
    for (status, body, reason) in [
        (401, "", "offers no Digest"),
        (403, r#"{"outcome":"failed","rolled-back":"true"}"#, "management user"),
        (302, "", "set `tls`"),
        (500, r#""unparsable""#, "500"),
        (500, r#"{"outcome":"success","result":"running"}"#, "500"),
        (500, r#"{"outcome":"failed","failure-description":{"step":"broke"}}"#, "broke"),
        (200, "<html>", "not the JSON"),
        (200, "[]", "unexpected reply"),
    ] {
        let mut bench = Bench::in_world(SETTINGS, |app| {
            let world = app.world().secret("admin", "username", "a").secret("admin", "password", "b");
            world.http(move |_| Ok(Response::new(status, body)))
        });
        expect(bench.settle(), "failed", reason);
    }
}

/// A server whose operations all succeed, with these results.
fn answering(mut result: impl FnMut(&str) -> Option<Value> + 'static) -> Bench {
    Bench::in_world("{}", |app| app.world().http(move |request| Ok(succeed(request, &mut result))))
}

/// An idle server's reply, unless `result` gives another.
fn succeed(request: &Request, mut result: impl FnMut(&str) -> Option<Value>) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    let name = body.get("name").unwrap_or(&body["operation"]).as_str().unwrap();
    let result = result(name).unwrap_or_else(|| match name {
        "server-state" => json!("running"),
        "running-mode" => json!("NORMAL"),
        "suspend-state" => json!("RUNNING"),
        "start-time" => json!(1),
        "number-of-inflight-transactions" => json!("0"),
        "dump-all-threads" => json!([{"stack-trace": [{"class-name": "java.lang.Thread"}]}]),
        "enabled" => json!([]),
        "read-children-names" => json!(["transactions"]),
        _ => json!({}),
    });
    Response::new(200, json!({"outcome": "success", "result": result}).to_string())
}

#[test]
fn a_result_of_the_wrong_type_is_not_taken_for_empty() {
    expect(answering(|_| None).settle(), "go", "");
    for name in
        ["server-state", "running-mode", "start-time", "number-of-inflight-transactions", "read-children-resources"]
    {
        for result in [json!(null), json!([]), json!(""), json!(-1)] {
            let mut bench = answering(move |asked| (asked == name).then(|| result.clone()));
            expect(bench.settle(), "failed", "unexpected reply");
        }
    }
}

#[test]
fn a_transaction_or_a_restart_during_the_probe_holds_the_pod() {
    for (changed, result) in
        [("number-of-inflight-transactions", json!(1)), ("start-time", json!(2)), ("running-mode", json!("ADMIN_ONLY"))]
    {
        let mut probing = false;
        let mut bench = answering(move |name| {
            probing |= name == "probe";
            (name == changed && std::mem::take(&mut probing)).then(|| result.clone())
        });
        expect(bench.settle(), "wait", "");
        assert!(bench.scans() > 2);
    }
}

#[test]
fn tls_and_the_client_certificate_go_to_management_only() {
    let settings = r#"{"tls": {"secret": "ca", "clientSecret": "client", "serverName": "{pod}.shop"}}"#;
    let mut bench = Bench::in_world(settings, |_| {
        let world = World::new().http(|request| {
            let tls = request.endpoint.tls.as_ref().unwrap();
            assert_eq!((request.endpoint.port, tls.server_name.as_deref()), (9993, Some("shop-2.shop")));
            assert_eq!(tls.identity.as_ref().unwrap().certificate.name, "client");
            Ok(succeed(request, |_| None))
        });
        world.tcp(|endpoint| {
            assert_eq!(endpoint.tls, None);
            Ok(testing::replies([b"PONG\n".to_vec()]))
        })
    });
    expect(bench.settle(), "failed", "answered a scan with `PONG`");
}
