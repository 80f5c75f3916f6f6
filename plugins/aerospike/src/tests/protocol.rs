use offramp_sdk::testing::World;

use super::*;
use crate::wire::{self, Answer, Kind, Statistics};

const STATISTICS: &str = "cluster_size=1;cluster_key=9A3C;migrate_allowed=true;migrate_partitions_remaining=0";

fn info(command: &str, value: &str) -> Vec<u8> {
    wire::frame(Kind::Info, format!("{command}\t{value}\n").as_bytes())
}

#[test]
fn bad_settings_are_named() {
    for (settings, expected) in [
        (r#"{"prot":1}"#, "prot"),
        (r#"{"heartbeatPort":0}"#, "heartbeatPort:"),
        (r#"{"seedHost":"db"}"#, "seedHost:"),
        (r#"{"seedHost":"{pod}\nrecluster:"}"#, "seedHost:"),
        (r#"{"tls":{}}"#, "tls:"),
        (r#"{"otherNodes":"all"}"#, "otherNodes: give `auto`"),
        (r#"{"otherNodes":-1}"#, "otherNodes: give `auto`"),
    ] {
        assert!(testing::policy::<Aerospike>(settings).unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn a_secured_cluster_needs_the_right_password_and_role() {
    let mut bed = Bed::new(Cause::ScaleDown);
    bed.app.lock().secured = true;
    let error = |bed: &Bed| bed.policy.check_set(&bed.departure.workload).unwrap_err().to_string();
    assert!(error(&bed).contains("set `credentials`"));
    bed.policy = testing::policy(r#"{"credentials":{"secret":"login","passwordKey":"wrong"}}"#).unwrap();
    assert!(error(&bed).contains("code 65") && !error(&bed).contains("letmein"));
    bed.policy = testing::policy(r#"{"credentials":{"secret":"login"}}"#).unwrap();
    assert!(bed.goes());
    bed.app.lock().secured = false;
    assert!(bed.goes());

    bed.leave();
    bed.app.lock().read_only = true;
    let error = bed.policy.finish(&bed.departure, &Outcome::Left, &mut bed.state).unwrap_err();
    assert!(error.to_string().contains("sys-admin"));
}

#[test]
fn connections_use_the_tls_settings() {
    let mut bed = Bed::of(Cause::Rollout, 1);
    bed.policy = testing::policy(r#"{"port":4333,"tls":{"secret":"ca","serverName":"db"}}"#).unwrap();
    let world = World::new().tcp(|endpoint| {
        assert_eq!((endpoint.port, endpoint.tls.as_ref().unwrap().server_name.as_deref()), (4333, Some("db")));
        Ok(testing::replies([info("statistics", STATISTICS)]))
    });
    let _world = world.enter();
    assert_eq!(bed.check_set(), Diagnosis::Healthy);
}

#[test]
fn only_a_matching_key_from_cluster_stable_lets_a_pod_go() {
    let stable = |value| info("cluster-stable:size=1;ignore-migrations=false", value);
    for (reply, goes) in [
        (stable("9a3c"), true),
        (stable("9A3D"), false),
        (stable(""), false),
        (stable("ERROR::unstable-cluster"), false),
        (wire::frame(Kind::Info, b"ERROR:9:timeout\n"), false),
        (wire::frame(Kind::Info, b""), false),
        (stable("9A3C")[..20].to_vec(), false),
        (b"HTTP/1.1 400 Bad Request\r\n".to_vec(), false),
    ] {
        let mut bed = Bed::of(Cause::Rollout, 1);
        let mut sessions =
            [vec![info("statistics", STATISTICS), reply.clone()], vec![info("namespaces", "")]].into_iter();
        let _world = World::new().tcp(move |_| Ok(testing::replies(sessions.next().unwrap()))).enter();
        assert_eq!(bed.goes(), goes, "{}", reply.escape_ascii());
    }
}

#[test]
fn frames_have_the_documented_bytes_and_a_bounded_length() {
    assert_eq!(wire::frame(Kind::Info, b"statistics\n"), b"\x02\x01\0\0\0\0\0\x0Bstatistics\n");
    assert_eq!(wire::body_length(Kind::Info, b"\x02\x01\0\0\0\0\x01\x02"), Ok(258));
    assert!(wire::body_length(Kind::Info, b"\x02\x01\0\x01\0\0\0\0").is_err());
}

#[test]
fn an_old_servers_error_is_a_refusal() {
    let answer = Answer::parse("tip-clear:x", b"tip-clear:x\terror: 0 cleared, 1 not found\n");
    assert_eq!(answer, Ok(Answer::Refusal("error: 0 cleared, 1 not found".into())));
}

#[test]
fn damaged_bytes_never_panic_nor_pass_for_an_error_free_value() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20_000 {
        let mut bytes = info("statistics", if random.bool() { STATISTICS } else { "ERROR:80:é" });
        for _ in 0..random.usize(..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        bytes.truncate(random.usize(..bytes.len() * 2));
        let (header, body) = bytes.split_at(bytes.len().min(wire::HEADER));
        assert!(wire::body_length(Kind::Info, header).unwrap_or(0) <= 1 << 20);
        assert_eq!(wire::login_result(body).is_ok(), body.len() > 1);
        if let Ok(Answer::Value(value)) = Answer::parse("statistics", body) {
            assert!(!value.starts_with("ERROR"));
            assert!(Statistics::parse(&value).is_err() || value.contains("migrate_partitions_remaining="));
        }
    }
}
