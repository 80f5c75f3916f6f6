//! One node's settings and process, as Bitnami's chart would make them.

use std::process::Command;

use crate::harness::{Pod, installed};

pub const CONTROLLERS: &str = "kafka-controller";
pub const BROKERS: &str = "kafka-broker";
pub const CLIENT_PORT: u16 = 9092;
pub const CONTROLLER_PORT: u16 = 9093;
/// Brokers and the test's own client use this one, with no login.
pub const INTERNAL_PORT: u16 = 9094;
pub const PASSWORD: &str = "hunter2";

#[derive(Clone, Copy)]
pub struct Chart {
    pub controllers: u32,
    pub brokers: u32,
    /// Mutual TLS, SCRAM and ACLs, in place of PLAIN in the clear.
    pub is_hardened: bool,
    pub has_static_quorum: bool,
}

pub fn id(pod: &Pod) -> u32 {
    pod.ordinal + if pod.set == BROKERS { 100 } else { 0 }
}

pub fn java(mut java: Command) -> Command {
    java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xverify:none"]);
    java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"]).arg(installed("maven/*"));
    java
}

impl Chart {
    pub fn start(&self, pod: &Pod) -> Command {
        std::fs::write(pod.data.join("server.properties"), self.settings(pod).join("\n")).expect("a data folder");
        if !pod.data.join("log/meta.properties").exists() {
            let output = self.format(pod).output().expect("java");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        let mut kafka = java(pod.command("java"));
        kafka.args(["kafka.Kafka", "server.properties"]);
        kafka
    }

    /// A list with an entry for each controller, made from its id and its address.
    fn each_controller(&self, pod: &Pod, entry: impl Fn(u32, String) -> String) -> String {
        let domain = pod.domain.replacen(&pod.set, CONTROLLERS, 1);
        let entries = (0..self.controllers).map(|n| entry(n, format!("{CONTROLLERS}-{n}.{domain}:{CONTROLLER_PORT}")));
        entries.collect::<Vec<_>>().join(",")
    }

    fn format(&self, pod: &Pod) -> Command {
        let mut tool = java(pod.command("java"));
        tool.args(["kafka.tools.StorageTool", "format", "--config=server.properties"]);
        tool.arg("--cluster-id=b2ZmcmFtcC10ZXN0LWlkAA");
        if !self.has_static_quorum && pod.set == CONTROLLERS {
            let voters = self.each_controller(pod, |id, address| format!("{id}@{address}:directory{id:012}A"));
            tool.arg(format!("--initial-controllers={voters}"));
        }
        for (user, bits) in [("user1", 512), ("narrow", 256)].into_iter().filter(|_| self.is_hardened) {
            tool.arg(format!("--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]"));
        }
        tool
    }

    fn settings(&self, pod: &Pod) -> Vec<String> {
        let is_controller = pod.set == CONTROLLERS;
        let listeners = |host: String| {
            let controller = if is_controller { format!(",CONTROLLER://{host}:{CONTROLLER_PORT}") } else { "".into() };
            format!("CLIENT://{host}:{CLIENT_PORT},INTERNAL://{host}:{INTERNAL_PORT}{controller}")
        };
        let protocol = if self.is_hardened { "SASL_SSL" } else { "SASL_PLAINTEXT" };
        let mut settings = vec![
            format!("node.id={}", id(pod)),
            // Kafka reports a cordon only on a directory whose path is absolute.
            format!("log.dir={}", pod.data.join("log").display()),
            format!("process.roles={}", if is_controller { "controller,broker" } else { "broker" }),
            format!("listeners={}", listeners(pod.ip.to_string())),
            format!("advertised.listeners={}", listeners(format!("{}.{}", pod.name, pod.domain))),
            format!("listener.security.protocol.map=CLIENT:{protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"),
            match self.has_static_quorum {
                true => {
                    format!("controller.quorum.voters={}", self.each_controller(pod, |id, at| format!("{id}@{at}")))
                }
                false => format!("controller.quorum.bootstrap.servers={}", self.each_controller(pod, |_, at| at)),
            },
            include_str!("server.properties").into(),
        ];
        if self.is_hardened {
            let read = |name| std::fs::read_to_string(pod.data.with_file_name(name)).expect("the bed's certificates");
            std::fs::write(pod.data.join("keys.pem"), read("tls.key") + &read("tls.crt")).expect("a data folder");
            settings.push(include_str!("hardened.properties").into());
        }
        settings
    }
}
