//! What the OpenSearch recipe's scenarios cannot show: several node groups, and TLS.

use offramp_standins::{App, Port, Reply, Request, Response, Shared, Start};
use offramp_testbed::workloads::Set;
use offramp_testbed::{Bed, eventually, source};
use serde_json::{Map, Value, json};

const NODES: [&str; 4] = ["east-0", "east-1", "west-0", "west-1"];

/// A green cluster, which counts the requests that it gets.
#[derive(Default)]
struct Green(usize);

impl App for Green {
    fn started(&mut self, _: Start<'_>) {}

    fn ports(&self, _: &str) -> Vec<Port> {
        vec![Port::Http(9200)]
    }

    fn http(&mut self, _: &str, _: u16, request: &Request) -> Reply<Response> {
        self.0 += 1;
        let nodes: Map<String, Value> = NODES.iter().map(|name| (name.to_string(), json!({"name": name}))).collect();
        let copy = |node| json!({"index": "a", "shard": "0", "state": "STARTED", "node": node});
        let answer = match request.path.as_str() {
            "/_cluster/health" => json!({"initializing_shards": 0, "number_of_in_flight_fetch": 0}),
            path if path.starts_with("/_cat/shards") => json!([copy("east-1"), copy("west-1")]),
            _ => json!({"nodes": nodes, "metadata": {"cluster_coordination": {"last_committed_config": NODES[..3]}}}),
        };
        Reply::Send(Response::new(200, answer.to_string()))
    }
}

fn group(bed: &Bed, name: &str) -> Shared<Green> {
    let mut set = Set::new(name, 2).container("opensearch");
    let template = &mut set.0["spec"]["template"];
    template["metadata"]["labels"]["app.kubernetes.io/name"] = "opensearch".into();
    template["spec"]["containers"][0]["ports"] = json!([{"name": "http", "containerPort": 9200}]);
    bed.deploy(set, Green::default())
}

/// The recipe, with its login made and lent.
fn recipe(bed: &Bed, tls: &str) -> String {
    let policy = std::fs::read_to_string(source("recipes/opensearch/policy.yaml")).unwrap();
    let policy = format!("{policy}settings: {{tls: {tls}}}");
    bed.kubectl("create secret generic opensearch-admin --from-literal=password=hunter22").ok();
    bed.lend_to("opensearch", &policy);
    policy
}

#[test]
fn two_groups_do_not_each_give_up_a_copy_of_one_shard() {
    let (bed, groups) = (Bed::start(), ["east", "west"]);
    groups.iter().for_each(|name| drop(group(&bed, name)));
    bed.policy("opensearch", &recipe(&bed, "false"));
    groups.iter().for_each(|name| bed.wait_until_taken_up(name));
    bed.node.state().pending.insert("east-1".into());
    eventually("the first copy goes", || bed.evict("east-1").is_ok());
    assert!(bed.evict("west-1").is_err());
    bed.wait_for_status("west-1", "taken by east-1");

    bed.node.state().pending.clear();
    eventually("the second follows once the first is back", || bed.evict("west-1").is_ok());
}

#[test]
fn the_password_is_not_sent_to_a_server_with_another_certificate() {
    let bed = Bed::start();
    bed.require_mutual_tls();
    let app = group(&bed, "east");
    bed.kubectl("create secret generic opensearch-ca --from-file=ca.crt").ok();
    // The stand-in demands a client certificate, and only the server's is to be at fault.
    let policy = recipe(&bed, "{secret: opensearch-ca, clientSecret: tls, serverName: opensearch-cluster-master}");
    bed.protect("east", &policy);
    assert!(bed.evict("east-1").is_err());
    eventually("it has been tried", || app.lock().0 > 0 || bed.status_of("east-1").contains("not valid for name"));
    assert_eq!(app.lock().0, 0);
}
