//! `recipes/mongodb` on a MongoDB replica set with a login, from three members to two and back.
//!
//! From conda-forge: mongodb=8.0.23 nodejs=24 python=3.11 pymongo
//! From npm: mongosh@2.12.0

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::OnceLock;

use offramp_testbed::workloads::Set;
use offramp_testbed::{Process, eventually, source};
use serde_json::{Value, json};

use crate::harness::recipe::{self, Stock};
use crate::harness::{Cluster, Image, Pod, Server, installed, proof};

const MEMBERS: u32 = 3;
const PASSWORD: &str = "long-enough-to-mask";
const CLIENT_PORT: u16 = 8080;
/// The chart gives its first pod the highest priority. Here the last has it, which Kubernetes would replace first.
const FAVOURITE: &str = "mongodb-2";
const CHART: Stock = Stock {
    labels: &[("app.kubernetes.io/name", "mongodb"), ("app.kubernetes.io/component", "mongodb")],
    container: "mongodb",
    named_port: None,
    grace_seconds: 30,
};

#[derive(Default)]
struct MongoDb {
    client: OnceLock<Process>,
}

fn address(pod: &Pod) -> String {
    format!("{}.{}:27017", pod.name, pod.domain)
}

/// The command is a list of pairs.
fn send(pod: &Pod, uri: &str, database: &str, command: Value) -> Option<Value> {
    let client = Pod { ip: Ipv4Addr::LOCALHOST, ..pod.clone() };
    let order = json!({"uri": uri, "database": database, "command": command});
    let (status, answer) = client.http(CLIENT_PORT, "POST /", &[], &order)?;
    (status == 200).then_some(answer)
}

fn as_guest(pod: &Pod, command: Value) -> Option<Value> {
    send(pod, &format!("mongodb://{}/?directConnection=true", address(pod)), "admin", command)
}

fn on_primary(pod: &Pod, database: &str, command: Value) -> Option<Value> {
    let uri = format!("mongodb://root:{PASSWORD}@mongodb-0.{0},mongodb-1.{0}/?replicaSet=rs0", pod.domain);
    send(pod, &uri, database, command)
}

fn members(pod: &Pod) -> Vec<Value> {
    let status = on_primary(pod, "admin", json!([["replSetGetStatus", 1]])).unwrap_or_default();
    status["members"].as_array().cloned().unwrap_or_default()
}

fn join(pod: &Pod) -> Option<()> {
    let mut config = on_primary(pod, "admin", json!([["replSetGetConfig", 1]]))?["config"].take();
    config["version"] = (config["version"].as_u64()? + 1).into();
    let members = config["members"].as_array_mut()?;
    if members.iter().all(|member| member["host"] != address(pod)) {
        members.push(json!({"_id": pod.ordinal, "host": address(pod)}));
        on_primary(pod, "admin", json!([["replSetReconfig", config]]))?;
    }
    Some(())
}

fn faults(cluster: &Cluster) -> Vec<String> {
    let (members, pods) = (members(&cluster.pod("mongodb-0")), cluster.wanted_pods().len());
    let up = members.iter().filter(|it| it["stateStr"] == "PRIMARY" || it["stateStr"] == "SECONDARY").count();
    let fault = || format!("it has {pods} pods, and {up} of its {} members are up", members.len());
    Vec::from_iter((up != pods || members.len() != pods).then(fault))
}

impl Image for MongoDb {
    fn sets(&self) -> Vec<Set> {
        vec![CHART.set("mongodb", MEMBERS).parallel().spec("serviceName", "mongodb-headless".into())]
    }

    fn install(&self, cluster: &Cluster) {
        let mut client = Command::new(installed("bin/python"));
        client.arg(source("testbed/tests/servers/mongodb/client.py"));
        self.client.get_or_init(|| Process::spawn(client, &cluster.bed.file("client.log")));
    }

    fn command(&self, pod: &Pod) -> Command {
        if std::fs::create_dir(pod.data.join("db")).is_ok() {
            std::fs::write(pod.data.join("new"), "").expect("a mark");
        }
        std::fs::write(pod.data.join("password"), PASSWORD).expect("a password");
        std::fs::write(pod.data.join("key"), "sharedkey").expect("a key");
        std::fs::set_permissions(pod.data.join("key"), PermissionsExt::from_mode(0o600)).expect("a key");
        let mut mongod = self.exec(pod, "mongod");
        mongod.args(["--replSet=rs0", "--dbpath=db", "--keyFile=key", "--nounixsocket", "--quiet"]);
        mongod.args(["--wiredTigerCacheSizeGB=0.25", "--bind_ip", &pod.ip.to_string()]);
        // By default it waits 15 s after SIGTERM, which would only make the test longer.
        mongod.arg("--setParameter=shutdownTimeoutMillisForSignaledShutdown=2000");
        mongod
    }

    /// As in the image, a server joins the set only if it started with an empty volume.
    fn is_ready(&self, pod: &Pod) -> bool {
        let Some(hello) = as_guest(pod, json!([["hello", 1]])) else { return false };
        let (is_member, mark) =
            (hello["isWritablePrimary"] == true || hello["secondary"] == true, pod.data.join("new"));
        if mark.exists() && pod.name == "mongodb-0" {
            let first = json!({"_id": "rs0", "members": [{"_id": 0, "host": address(pod)}]});
            as_guest(pod, json!([["replSetInitiate", first]]));
            let root = json!([["createUser", "root"], ["pwd", PASSWORD], ["roles", ["root"]]]);
            as_guest(pod, root).and_then(|_| std::fs::remove_file(&mark).ok());
        } else if mark.exists() {
            join(pod).and_then(|()| std::fs::remove_file(&mark).ok());
        }
        is_member
    }

    fn exec(&self, pod: &Pod, program: &str) -> Command {
        let path = [installed("bin"), "/usr/bin".into(), "/bin".into()];
        let mut command = pod.command(program);
        command.env("PATH", std::env::join_paths(path).expect("a search path"));
        command.env("MONGODB_ROOT_USER", "root").env("MONGODB_ROOT_PASSWORD_FILE", pod.data.join("password"));
        command.env("MONGODB_ADVERTISED_HOSTNAME", format!("{}.{}", pod.name, pod.domain));
        command
    }
}

impl Server for MongoDb {
    fn set_up(&self, cluster: &Cluster) {
        let pod = cluster.pod(FAVOURITE);
        eventually("the favourite has the highest priority", || {
            let mut config = on_primary(&pod, "admin", json!([["replSetGetConfig", 1]]))?["config"].take();
            config["version"] = (config["version"].as_u64()? + 1).into();
            config["members"].as_array_mut()?.iter_mut().find(|it| it["host"] == address(&pod))?["priority"] = 5.into();
            on_primary(&pod, "admin", json!([["replSetReconfig", config]]))
        });
        let leads = |member: &Value| member["name"] == address(&pod) && member["stateStr"] == "PRIMARY";
        eventually("the favourite leads", || members(&pod).iter().any(leads));
    }

    fn policy(&self, cluster: &Cluster) -> String {
        recipe::lent(cluster, "mongodb")
    }

    fn write(&self, pod: &Pod, key: u32) -> bool {
        let insert = json!([["insert", "keys"], ["documents", [{"_id": key}]], ["writeConcern", {"w": "majority"}]]);
        on_primary(pod, "test", insert).is_some_and(|answer| answer["n"] == 1 && answer["writeConcernError"].is_null())
    }

    fn stored(&self, cluster: &Cluster) -> Option<BTreeSet<u32>> {
        let mut found = on_primary(&cluster.pod("mongodb-0"), "test", json!([["distinct", "keys"], ["key", "_id"]]))?;
        serde_json::from_value(found["values"].take()).ok()
    }

    fn faults(&self, cluster: &Cluster) -> Vec<String> {
        faults(cluster)
    }
}

#[test]
fn with_offramp() {
    let cluster = proof::with_offramp(MongoDb::default());
    recipe::assert_rolled_last(&cluster, FAVOURITE, MEMBERS);

    // The removed member comes back with its volume, so the chart does not add it.
    cluster.bed.scale("mongodb", MEMBERS);
    cluster.bed.offramp("wait statefulset/mongodb --timeout 3m").ok();
    assert_eq!(faults(&cluster), [""; 0]);
}

#[test]
fn without_offramp() {
    proof::without_offramp(MongoDb::default());
}
