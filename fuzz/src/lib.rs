//! What each target does with its input. `cargo xtask fuzz` runs them.

// A plugin is a `cdylib`, which nothing can link to, so its parser is compiled in again.
#[allow(dead_code)]
#[path = "../../plugins/wildfly/src/challenge.rs"]
mod challenge;
#[allow(dead_code)]
#[path = "../../plugins/valkey/src/resp.rs"]
mod resp;
#[allow(dead_code)]
#[path = "../../plugins/aerospike/src/wire.rs"]
mod wire;

use offramp::testing::{Module, Outline, Review, Spec, decode, is_dns_name};
use offramp_sdk::{tcp, testing};

pub fn policy(bytes: &[u8]) {
    Module::read(bytes, 1 << 20).ok();
    let Ok(text) = decode(bytes) else { return };
    let outline = Outline::of(&text);
    if let Ok(spec) = Spec::parse(&text) {
        assert!(spec.allow.secrets.iter().chain(&spec.allow.reads).all(|name| is_dns_name(name)));
        assert!(outline.selector.is_none_or(|selector| selector == spec.selector));
    }
}

pub fn admission(bytes: &[u8]) {
    if let Ok(review) = Review::parse(bytes) {
        assert!(is_dns_name(&review.pod) && is_dns_name(&review.namespace));
        assert!(review.allow(review.pod_uid.as_deref().unwrap_or_default()).unwrap().allowed);
    }
}

pub fn aerospike(bytes: &[u8]) {
    let (header, body) = bytes.split_at(bytes.len().min(wire::HEADER));
    assert!(wire::body_length(wire::Kind::Info, header).unwrap_or(0) <= 1 << 20);
    wire::login_result(body).ok();
    wire::Answer::parse("statistics", body).ok();
    wire::Statistics::parse(&String::from_utf8_lossy(body)).ok();
}

pub fn resp(bytes: &[u8]) {
    let chunks: Vec<Vec<u8>> = bytes.chunks(7).map(Vec::from).collect();
    let _world = testing::World::new().tcp(move |_| Ok(testing::replies(chunks.clone()))).enter();
    let mut stream =
        tcp::connect(&testing::pod("db-0").port(6379), std::time::Duration::from_secs(1)).expect("a stream");
    while resp::read(&mut stream).is_ok() {}
}

pub fn digest(bytes: &[u8]) {
    let header = String::from_utf8_lossy(bytes);
    assert!(challenge::parse(&header).is_none_or(|challenge| challenge.nonce.len() <= header.len()));
}
