//! Modules from a real registry, signed with the real cosign.

use std::process::Command;

use offramp_standins::drain::Drain;
use offramp_testbed::workloads::{Set, drain_policy};
use offramp_testbed::{Bed, Process, Setup, built, eventually, fresh_address, run};
use serde_json::json;

/// `ci` with the password `secret`.
const HTPASSWD: &str = "ci:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW";

pub struct Registry {
    pub host: String,
    process: Process,
}

impl Registry {
    pub fn start(bed: &Bed) -> Self {
        let host = format!("{}:5000", fresh_address());
        let auth = json!({"htpasswd": {"realm": "test", "path": bed.write("htpasswd", HTPASSWD)}});
        let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": host}, "auth": auth, "log": {"level": "error"}});
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(bed.write("registry.json", config.to_string()));
        let process = Process::spawn(command, &bed.file("registry.out"));
        eventually("the registry listens", || std::net::TcpStream::connect(&host).is_ok());
        bed.write("config.json", json!({"auths": {&host: {"auth": "Y2k6c2VjcmV0"}}}).to_string());
        bed.kubectl(&format!(
            "create secret docker-registry pull --docker-server={host} --docker-username=ci --docker-password=secret"
        ))
        .ok();
        Self { host, process }
    }

    /// Returns the `oci://` reference.
    pub fn push(&self, bed: &Bed, file: &std::path::Path, repository: &str) -> String {
        let mut push =
            bed.offramp_command(&format!("push {} oci://{}/{repository}:1 --plain-http", file.display(), self.host));
        run(push.env("DOCKER_CONFIG", bed.file("")), b"").ok().trim().into()
    }
}

fn cosign(bed: &Bed, words: &str) {
    let mut cosign = Command::new("cosign");
    cosign
        .args(words.split(' '))
        .current_dir(bed.file(""))
        .env("COSIGN_PASSWORD", "")
        .env("DOCKER_CONFIG", bed.file(""));
    run(cosign.env("HOME", bed.file("")).env("NO_PROXY", "*"), b"").ok();
}

fn policy(reference: &str) -> String {
    drain_policy("db", "pullSecret: pull").replace("bundled:http-drain", reference)
}

#[track_caller]
fn assert_refused(bed: &Bed, spec: &str, reason: &str) -> String {
    bed.stop_checking_policies();
    bed.put_policy("db", spec, None);
    let message = || Some(bed.get("policystatuses", "db")?["status"]["message"].as_str()?.to_string());
    eventually(&format!("it is refused with `{reason}`"), || message().filter(|message| message.contains(reason)))
}

#[test]
fn a_module_is_pulled_only_from_an_allowed_registry_and_outlives_its_outage() {
    let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    let mut registry = Registry::start(&bed);
    let reference = registry.push(&bed, &built("plugins/http-drain.wasm"), "team/drain");
    let outside = registry.push(&bed, &built("plugins/http-drain.wasm"), "teammate/drain");
    bed.host_flags.extend([
        format!("--allow-registry=http://{}/team", registry.host),
        format!("--cache-dir={}", bed.file("cache").display()),
    ]);
    bed.start_host();
    let app = bed.deploy(Set::new("db", 2), Drain::new());

    assert_refused(&bed, &policy(&outside), "--allow-registry");
    assert_refused(&bed, &policy(reference.split('@').next().unwrap()), "must end in @sha256:");
    assert_refused(&bed, &policy(&reference).replace("pullSecret: pull", ""), "cannot pull from");
    bed.follow_advice(&assert_refused(&bed, &policy(&reference), "has not lent Secret pull"));
    eventually("it loads", || bed.get("policystatuses", "db").unwrap()["status"]["state"] == "Enforcing");
    bed.wait_until_held("db");

    registry.process.kill();
    bed.restart_host();
    bed.scale("db", 1);
    bed.wait_until_gone("db-1");
    assert_eq!(app.lock().changes("db-1"), ["POST /drain scale-down"]);
    let theirs = bed.neighbour().try_policy("db", &policy(&reference).replace("pullSecret: pull", ""), None);
    assert_eq!(theirs["state"], "Failed", "one namespace's credentials fetched for another");
}

#[test]
fn a_required_signature_must_be_by_the_trusted_key_in_either_of_cosigns_layouts() {
    let mut bed = Bed::with(Setup { no_host: true, ..Setup::default() });
    let registry = Registry::start(&bed);
    ["trusted", "stranger"]
        .into_iter()
        .for_each(|key| cosign(&bed, &format!("generate-key-pair --output-key-prefix {key}")));
    bed.host_flags.extend([
        format!("--allow-registry=http://{}", registry.host),
        format!("--cosign-key={}", bed.file("trusted.pub").display()),
    ]);
    bed.lend("secrets");
    bed.start_host();
    for (repository, layout) in [("bundle", "--new-bundle-format=true"), ("legacy", "--new-bundle-format=false")] {
        let reference = registry.push(&bed, &built("plugins/http-drain.wasm"), repository);
        let sign = |key| {
            let offline =
                "--yes --use-signing-config=false --tlog-upload=false --allow-http-registry --allow-insecure-registry";
            cosign(
                &bed,
                &format!("sign --key {key}.key {offline} {layout} {}", reference.trim_start_matches("oci://")),
            );
        };
        sign("stranger");
        assert_refused(&bed, &policy(&reference), "no signature by a key that this host trusts");
        sign("trusted");
        eventually("it loads", || bed.get("policystatuses", "db").unwrap()["status"]["state"] == "Enforcing");
    }
}
