use fastrand::Rng;
use serde_json::{Value, json};

use crate::digest::{Signed, authorization};
use crate::{challenge, cli_output, transaction_log};

fn jumble(rng: &mut Rng, pieces: &[&str]) -> String {
    (0..rng.usize(..16)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn the_answer_matches_the_example_in_rfc_2617() {
    let header =
        r#"Digest realm="testrealm@host.com", qop="auth,auth-int", nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093""#;
    let request = Signed { username: "Mufasa", password: "Circle Of Life", method: "GET", uri: "/dir/index.html" };
    let answer = authorization(&challenge::parse(header).unwrap(), &request, "0a4f113b");
    assert!(answer.contains(r#"response="6629fae49393a05397450978507c4ef1""#), "{answer}");
}

#[test]
fn the_md5_challenge_is_picked_from_among_others() {
    let others = r#"Negotiate YWJj==, Basic realm="a", Digest realm="b", nonce="1", algorithm=SHA-256"#;
    assert_eq!(challenge::parse(others), None);
    assert_eq!(challenge::parse(r#"Digest realm="b", nonce="1", qop="auth-int""#), None);
    let found = challenge::parse(&format!(r#"{others}, digest Realm = "c",nonce=2,algorithm="md5""#)).unwrap();
    assert_eq!((&*found.realm, &*found.nonce, found.qop), ("c", "2", false));
}

#[test]
fn any_quoted_value_survives_being_echoed() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let mut value = || jumble(&mut rng, &["\"", "\\", ",", " ", "=", "é", "nonce", "Digest"]);
        let sent =
            challenge::Challenge { realm: value(), nonce: value(), opaque: Some(value()), qop: true, stale: false };
        let request = Signed { username: &value(), password: "", method: "GET", uri: "/" };
        assert_eq!(challenge::parse(&authorization(&sent, &request, "c")), Some(sent));
    }
}

#[test]
fn no_header_panics_or_yields_a_control_character() {
    let mut rng = Rng::with_seed(2);
    let pieces = ["Digest ", "realm=", "nonce=", "opaque=", "\"", "\\", ",", " ", "=", "é", "\r\n", "\u{a0}", "x"];
    for _ in 0..20_000 {
        if let Some(found) = challenge::parse(&format!("Digest realm=r, nonce={}", jumble(&mut rng, &pieces))) {
            assert!(!(found.nonce + &found.opaque.unwrap_or_default()).contains(char::is_control));
        }
    }
}

#[test]
fn replies_are_found_among_warnings_and_a_cut_one_is_dropped() {
    let mut rng = Rng::with_seed(3);
    let pieces = ["{", "}", "\"", "\\", "é", " ", "x"];
    for _ in 0..2000 {
        let mut noise = || jumble(&mut rng, &pieces);
        let reply = format!("{:#}", json!({"outcome": noise(), "result": [{"outcome": noise()}]}));
        let output = format!("WARN {}\n{reply}\r\nWARN {}\n{reply}", noise(), noise());
        assert_eq!(cli_output::objects(&output), [&reply, &reply]);
        let cut: String = reply.chars().take(rng.usize(..reply.chars().count())).collect();
        assert!(cli_output::objects(&cut).is_empty());
        let garbage = jumble(&mut rng, &["{", "}", "\"", "\\", "é", "\n"]);
        assert!(cli_output::objects(&garbage).iter().all(|object| object.starts_with('{') && object.ends_with('}')));
    }
}

fn any_json(rng: &mut Rng, depth: u8) -> Value {
    let keys = ["participants", "status", "1"];
    match rng.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => Value::Null,
        1 => json!("HEURISTIC"),
        2 => json!([7]),
        _ => (0..rng.u8(..4)).map(|_| (keys[rng.usize(..3)], any_json(rng, depth - 1))).collect(),
    }
}

#[test]
fn only_an_empty_object_is_an_empty_log() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..5000 {
        let view = any_json(&mut rng, 4);
        assert_eq!(transaction_log::parse(&view).is_some_and(|log| log.records == 0), view == json!({}));
    }
}
