//! Exec, and reaching pods from outside the pod network.

use std::process::Command;

use offramp_testbed::{Bed, Process, built, eventually};
use serde_json::json;

use crate::host::deploy_web;
use crate::machine::{Machine, NODE_IP, claim, shell, vacate};

/// The WildFly stand-in in a real container, with its recovery listener bound only to the pod's IP.
fn deploy_wildfly(bed: &Bed, machine: &Machine) {
    let script = "mkdir -p /data/ejb-xa-recovery; exec /wildfly-standin $HOSTNAME $IP";
    let set = machine.set(
        bed,
        "shop",
        2,
        script,
        json!({"tcpSocket": {"port": 9990}}),
        &[(&built("wildfly-standin"), "/wildfly-standin")],
    );
    bed.create("statefulsets", &set.0);
    bed.wait_until_settled("shop");
    let settings = "{scanInterval: 0, recoveryPeriod: 1s, exec: {dataDir: /data}}";
    bed.protect("shop", &wildfly_policy(settings, "9990, 4712"));
}

fn wildfly_policy(settings: &str, ports: &str) -> String {
    let allow = format!("{{ports: [{ports}], exec: [shop]}}");
    format!("module: bundled:wildfly\nselector: {{matchLabels: {{app: shop}}}}\nsettings: {settings}\nallow: {allow}")
}

#[test]
fn wildfly_checks_ejb_recovery_through_exec_once_that_is_lent() {
    let (bed, machine) = claim("exec");
    deploy_wildfly(&bed, &machine);
    bed.kubectl("exec shop-1 -- touch /data/ejb-xa-recovery/record").ok();
    bed.scale("shop", 1);
    bed.follow_advice(&bed.wait_for_status("shop-1", "has not lent exec"));
    bed.wait_for_status("shop-1", "in ejb-xa-recovery");
    bed.kubectl("exec shop-1 -- rm /data/ejb-xa-recovery/record").ok();
    assert!(bed.wait_for_event("Deleted shop:").contains("two clean recovery scans"));
    vacate(&bed);
}

#[test]
fn wildfly_recovers_through_jboss_cli_with_the_management_port_not_allowed() {
    let (bed, machine) = claim("cli");
    bed.lend("exec");
    deploy_wildfly(&bed, &machine);
    let settings = "{transport: cli, scanInterval: 0, exec: {jbossHome: /data, dataDir: /data}}";
    bed.policy("shop", &wildfly_policy(settings, "4712"));
    bed.scale("shop", 1);
    bed.wait_for_status("shop-1", "jboss-cli.sh did not answer");
    bed.kubectl("exec shop-1 -- mkdir /data/bin").ok();
    bed.kubectl("exec shop-1 -- ln -s /wildfly-standin /data/bin/jboss-cli.sh").ok();
    assert!(bed.wait_for_event("Deleted shop:").contains("two clean recovery scans"));
    vacate(&bed);
}

#[test]
fn a_host_that_can_reach_only_the_api_server_uses_port_forward() {
    let (bed, machine) = claim("outside");
    machine.hosts("scale deployment offramp --replicas=0");
    eventually("the replicas have gone", || machine.hosts("get pods -o name").is_empty());
    // Packets for pods vanish, as they do behind a firewall.
    shell(&format!(
        "ip netns add outside; ip link add uplink type veth peer name downlink netns outside
         ip address add 192.0.2.1/30 dev uplink; ip link set uplink up
         ip netns exec outside sh -ec 'ip link set lo up; ip address add 192.0.2.2/30 dev downlink; ip link set downlink up
           ip route add {NODE_IP} via 192.0.2.1; ip route add 10.244.0.0/24 dev lo'"
    ));
    let kubeconfig = bed.write(
        "outside.kubeconfig",
        bed.plane.kubeconfig_for(&bed.plane.token_of("offramp-system", "offramp"), "default"),
    );
    let start = |in_cluster: bool| {
        let mut command = Command::new("ip");
        command
            .args(["netns", "exec", "outside"])
            .arg(built("offramp"))
            .arg("run")
            .arg("--kubeconfig")
            .arg(&kubeconfig)
            .arg("--cache-dir")
            .arg(built("").join("cache"));
        command
            .args(["--lease-duration=4s"])
            .env("NO_PROXY", "*")
            .env("RUST_LOG", "offramp=debug")
            .envs(in_cluster.then_some(("KUBERNETES_SERVICE_HOST", NODE_IP)));
        Process::spawn(command, &bed.file(&format!("outside-{in_cluster}.log")))
    };

    // Believing itself inside, it dials first, once.
    let host = start(true);
    deploy_web(&bed, &machine, "web", "0.0.0.0");
    bed.scale("web", 1);
    bed.wait_for_status("web-1", "404");
    bed.kubectl("exec web-1 -- touch /data/drained").ok();
    bed.wait_until_gone("web-1");
    assert_eq!(host.log().matches("cannot dial").count(), 1, "{}", host.log());
    drop(host);

    let host = start(false);
    deploy_web(&bed, &machine, "bound", "$IP");
    bed.scale("bound", 1);
    bed.wait_for_status("bound-1", "bound only to the pod's IP");
    bed.lend("exec");
    deploy_wildfly(&bed, &machine);
    bed.scale("shop", 1);
    assert!(bed.wait_for_event("Deleted shop:").contains("periodic recovery"));
    assert!(!host.log().contains("cannot dial") && bed.uid("bound-1").is_some());

    drop(host);
    machine.hosts("scale deployment offramp --replicas=2");
    machine.wait_for_hosts();
    vacate(&bed);
}
