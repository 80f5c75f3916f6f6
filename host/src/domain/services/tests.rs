use std::sync::Arc;

use super::*;

/// Each letter is a key, whose value is `1`.
fn labels(keys: &str) -> Labels {
    keys.chars().map(|key| (key.into(), "1".into())).collect()
}

fn selector(keys: &str) -> Selector {
    Selector { match_labels: labels(keys), ..Selector::default() }
}

/// Its template has the labels a, b and c, and it selects a and b.
fn workload(kind: &str) -> Kind {
    let (selector, template_labels) = (selector("ab"), labels("abc"));
    let (owner, max_unavailable) = (Owner::of_apps("Deployment", "web", ""), (kind != "recreate").then_some(0));
    match kind {
        "set" => Kind::StatefulSet(
            Set { selector, template_labels, service_name: Some("own".into()), ..Set::default() }.into(),
        ),
        "other" => Kind::Other,
        _ => Kind::Deployment(
            Deployment { owner, selector, template_labels, max_unavailable, ..Default::default() }.into(),
        ),
    }
}

fn network(services: &[&str], policies: &[&str]) -> Network {
    let service =
        |keys: &&str| Arc::new(Service { name: keys.to_string(), selector: labels(keys), is_headless: false });
    let rule = |keys: &&str| NetworkRule { policy: keys.to_string(), pods: selector(keys) };
    Network {
        services: services.iter().map(service).collect(),
        rules: policies.iter().map(rule).collect(),
        ..Network::default()
    }
}

fn chosen(network: &Network, kind: &str) -> String {
    let member = Member { network, kind: &workload(kind), is_held: kind != "unheld", labels: labels("abcd") };
    member.keys_to_withhold().map_or_else(|why| why, |keys| keys.concat())
}

#[test]
fn the_fewest_labels_are_withheld_and_none_that_a_network_policy_goes_by() {
    for (services, policies, keys) in [
        (&["ab"][..], &[][..], "a"),
        (&["ab", "a"], &[], "a"),
        (&["a", "b"], &[], "ab"),
        (&["abc"], &[], "c"),
        (&["ab"], &["a"], "b"),
        (&["ab"], &["", "az"], "a"),
        (&["az"], &["a"], ""),
    ] {
        assert_eq!(chosen(&network(services, policies), "rolling"), keys, "{services:?} {policies:?}");
    }
}

#[test]
fn a_pod_that_cannot_leave_every_service_leaves_none() {
    for (kind, services, policies, why) in [
        ("rolling", &["c", "ab"][..], &["ab"][..], "the Service ab: the NetworkPolicy ab goes by the label `a` too"),
        ("rolling", &["d"], &[], "`d` is not the template's"),
        ("recreate", &["ab"], &[], "whose strategy is Recreate"),
        ("unheld", &["ab"], &[], "evictions-only"),
        ("set", &["ab"], &[], "its StatefulSet goes by"),
        ("other", &["c"], &[], "might disown it"),
    ] {
        let said = chosen(&network(services, policies), kind);
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn no_network_policy_gains_the_pod_either() {
    let mut network = network(&["a"], &[]);
    let other_than = Requirement { key: "a".into(), operator: Operator::NotIn, values: vec!["1".into()] };
    let pods = Selector { match_expressions: vec![other_than], ..Selector::default() };
    network.rules.push(NetworkRule { policy: "rest".into(), pods });
    assert!(chosen(&network, "rolling").contains("the NetworkPolicy rest"));
}

#[test]
fn a_sets_pod_keeps_its_own_name() {
    let mut network = network(&["abc"], &[]);
    network.services.push(Service { name: "own".into(), selector: labels("ab"), is_headless: true }.into());
    assert_eq!(chosen(&network, "set"), "c");
    network.services[1] = Service { name: "own".into(), selector: labels("abc"), is_headless: true }.into();
    assert!(chosen(&network, "set").contains("the Service own, which names the pod"));
}

#[test]
fn an_autoscaler_loses_the_pod_where_that_can_be_done() {
    for (services, policies, keys) in [(&[][..], &[][..], "a"), (&["c"], &[], "ac"), (&["c"], &["ab"], "c")] {
        let autoscalers = vec![Autoscaler { deployment: "web".into(), ..Autoscaler::default() }.into()];
        assert_eq!(chosen(&Network { autoscalers, ..network(services, policies) }, "rolling"), keys);
    }
}

#[test]
fn a_pod_is_not_detached_from_under_a_network_policy_that_goes_by_its_hash() {
    let (mut network, hash) = (network(&["a"], &[]), Labels::from([(HASH_LABEL.into(), "1".into())]));
    network.rules.push(NetworkRule {
        policy: "old".into(),
        pods: Selector { match_labels: hash.clone(), ..Selector::default() },
    });
    let labels = labels("ab").into_iter().chain(hash).collect();
    let member = Member { network: &network, kind: &workload("rolling"), is_held: true, labels };
    assert!(member.keys_to_withhold().unwrap_err().contains("the NetworkPolicy old"));
}
