//! Seeded mutations of good input never panic a parser, and what is accepted is safe to use.

use fastrand::Rng;
use offramp::testing::{Module, Outline, Review, Spec, is_dns_name};

use crate::{plugin, repository};

fn mutations(good: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Rng::with_seed(good.len() as u64);
    (0..count).map(move |_| {
        let mut bytes = good.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => bytes.insert(at, *random.choice(b"{}[]:,\"'&*!|>#-\n\t /.\\").unwrap()),
                2 => bytes.truncate(at + 1),
                _ => bytes[at] = good[random.usize(..good.len())],
            }
        }
        bytes
    })
}

#[test]
fn policies() {
    let good = std::fs::read(repository().join("plugins/wildfly/policy.yaml")).unwrap();
    let mut accepted = 0;
    for text in mutations(&good, 1500).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()) {
        let outline = Outline::of(&text);
        if let Ok(spec) = Spec::parse(&text) {
            assert!(
                spec.allow.secrets.iter().all(|name| is_dns_name(name)) && outline.selector == Some(spec.selector),
                "{text}"
            );
            accepted += 1;
        }
    }
    assert!((100..1400).contains(&accepted));
}

#[test]
fn modules() {
    let good = std::fs::read(plugin("finished-pods")).unwrap();
    let refused = mutations(&good, 300).filter(|bytes| Module::read(bytes, 1 << 20).is_err()).count();
    assert!(refused > 50);
}

#[test]
fn admission_requests() {
    let good = br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","kind":{"group":"policy","version":"v1","kind":"Eviction"},
        "resource":{"group":"","version":"v1","resource":"pods"},"operation":"CREATE","subResource":"eviction","namespace":"shop","name":"db-0",
        "userInfo":{"username":"u"},"object":{"metadata":{"annotations":{}},"deleteOptions":{"dryRun":["All"],"preconditions":{"uid":"2"}}}}}"#;
    assert!(Review::parse(good).unwrap().dry_run);
    for review in mutations(good, 5000).filter_map(|bytes| Review::parse(&bytes).ok()) {
        assert!(is_dns_name(&review.pod) && is_dns_name(&review.namespace));
        assert!(review.allow("3").unwrap().allowed);
    }
}
