//! Reaching pods over TLS, and over IPv6.

use std::net::Ipv6Addr;

use offramp_standins::aerospike::{self, Aerospike};
use offramp_standins::drain::Drain;
use offramp_standins::redpanda::Redpanda;
use offramp_standins::wildfly::WildFly;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, fresh_address};

use crate::drained;

const SECURED: &str = "tls: {secret: tls, clientSecret: tls, serverName: app.test}, credentials: {secret: login}";

fn mutual_tls(bed: &Bed) {
    bed.require_mutual_tls();
    bed.lend_login(aerospike::USER, aerospike::PASSWORD);
}

#[test]
fn each_network_plugin_works_with_mutual_tls_and_a_password() {
    let bed = Bed::start();
    mutual_tls(&bed);
    let login = Some((aerospike::USER.to_string(), aerospike::PASSWORD.to_string()));
    let (mut drain, mut brokers, mut nodes) = (Drain::new(), Redpanda::new(), Aerospike::new());
    (drain.credentials, brokers.credentials, brokers.replication_factor, nodes.secured) =
        (login.clone(), login, 1, true);
    let mut servers = WildFly::with_user(aerospike::USER, aerospike::PASSWORD);
    servers.template.listener = offramp_standins::wildfly::Listener::Off;
    bed.deploy(Set::new("http-drain", 2), drain);
    bed.deploy(Set::new("redpanda", 2).container("redpanda"), brokers);
    bed.deploy(Set::new("aerospike", 3).container("aerospike-server"), nodes);
    bed.deploy(Set::new("wildfly", 2), servers);
    for (name, settings, replicas) in [
        ("http-drain", ", port: 8080, ready: {path: /drained}, prepare: {path: /drain}", 1),
        ("redpanda", "", 1),
        ("aerospike", "", 2),
        ("wildfly", ", managementPort: 9990, recoveryPeriod: 1s, scanInterval: 0", 1),
    ] {
        let allow = "{ports: [8080, 9644, 3000, 9990, 4712], secrets: [tls, login]}";
        bed.protect(name, &format!("module: bundled:{name}\nselector: {{matchLabels: {{app: {name}}}}}\nsettings: {{{SECURED}{settings}}}\nallow: {allow}"));
        bed.scale(name, replicas);
    }
    for name in ["http-drain", "redpanda", "aerospike", "wildfly"] {
        bed.wait_for_event(&format!("Deleted {name}:"));
    }
}

#[test]
fn the_wrong_name_or_no_client_certificate_holds_the_pod() {
    let bed = Bed::start();
    mutual_tls(&bed);
    let app = bed.deploy(Set::new("db", 2), Drain::new());
    let policy = |tls: &str| {
        drain_policy("db", "")
            .replace("port: 8080", &format!("port: 8080, tls: {{{tls}}}"))
            .replace("[8080]", "[8080], secrets: [tls]")
    };
    bed.protect("db", &policy("secret: tls, clientSecret: tls, serverName: other.test"));
    bed.scale("db", 1);
    bed.wait_for_status("db-1", "not valid for name");
    bed.policy("db", &policy("insecureSkipVerify: true"));
    bed.host().wait_for_calls("prepare", 2);
    assert!(app.lock().calls.is_empty() && bed.departures().is_empty());
    bed.policy("db", &policy("insecureSkipVerify: true, clientSecret: tls"));
    bed.wait_until_gone("db-1");
}

/// One test, since there is only one IPv6 loopback address.
#[test]
fn ipv6_and_dual_stack_pods_are_reached() {
    let bed = Bed::start();
    for (name, addresses) in [
        ("single", vec![Ipv6Addr::LOCALHOST.into()]),
        ("dual", vec![fresh_address().into(), Ipv6Addr::LOCALHOST.into()]),
    ] {
        bed.node.state().addresses.insert(format!("{name}-1"), addresses);
        let app = drained(&bed, Set::new(name, 2), "");
        bed.scale(name, 1);
        bed.wait_until_settled(name);
        assert_eq!(app.lock().changes(&format!("{name}-1")), ["POST /drain scale-down"]);
    }
}
