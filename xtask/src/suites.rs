//! The test suites.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{cargo, root, run, step, target_dir};
use crate::{build, image, neighbours, servers, tools};

/// Builds all that the end-to-end tests run, and returns a `cargo test` that can find it.
fn cargo_test(kits: &[tools::Kit]) -> Result<Command> {
    let path = tools::path_with(&[&[tools::CONTROL_PLANE], kits].concat())?;
    let path = std::env::join_paths(neighbours::other_kubernetes()?.into_iter().chain(std::env::split_paths(&path)))?;
    let (built, rustc) = (build::debug()?, tools::wasm_rustc()?);
    build::components(&rustc, &built.join("offramp"), "testbed/guests", &built.join("guests"))?;
    build::fill_cache(&built)?;
    let mut test = cargo();
    test.args(["test", "--workspace", "--no-fail-fast"]).env("PATH", path).env("OFFRAMP_WASM_RUSTC", rustc);
    // End-to-end tests mostly wait, so more of them than cores run at once.
    test.env("RUST_TEST_THREADS", std::env::var("RUST_TEST_THREADS").unwrap_or("6".into()));
    Ok(test)
}

pub fn test(args: &[String]) -> Result<()> {
    tools::from_debian(&[("curl", "curl")])?;
    tools::unpack("docker-registry", &["docker-registry"])?;
    tools::unpack("promtool", &["promtool", "prometheus"])?;
    let kits = [tools::CHECKERS, tools::MORE_CHECKERS];
    let (mut quick, mut slow) = (cargo_test(&kits)?, cargo_test(&kits)?);
    for (language, kit) in [("javascript", tools::JAVASCRIPT), ("python", tools::PYTHON)] {
        step(&format!("Checking and building the {language} example"));
        run(Command::new(format!("examples/{language}/build")).env("PATH", tools::path_with(&[kit])?))?;
    }
    step("Running the tests that need no cluster");
    run(quick.arg("--").args(args))?;
    step("Running the end-to-end tests");
    slow.args(["--test", "e2e", "--"]);
    if std::env::var("OFFRAMP_KUBERNETES").is_ok_and(|version| version == "1.30") {
        step("Leaving out the one test that needs a MutatingAdmissionPolicy, which 1.30 does not have");
        slow.args(["--skip", "a_pod_whose_mark_other_admission_strips"]);
    }
    run(slow.args(args))
}

pub fn sweep(args: &[String]) -> Result<()> {
    let filter = format!("procedures::crashes::{}", args.first().map_or("", String::as_str));
    run(cargo_test(&[])?.args(["--test", "e2e", "--", "--show-output", &filter]).env("OFFRAMP_FULL_SWEEP", "1"))
}

pub fn chaos(args: &[String]) -> Result<()> {
    let path = tools::path_with(&[tools::CONTROL_PLANE])?;
    let built = build::debug()?;
    build::fill_cache(&built)?;
    let mut chaos = Command::new(built.join("chaos"));
    if args.iter().any(|arg| arg == "--argo-rollouts") {
        let argo = neighbours::ALL.iter().find(|module| module.name == "argo_rollouts").expect("a neighbour");
        tools::from_debian(&[("ip", "iproute2"), ("unshare", "util-linux")])?;
        // Argo's controller listens on every address, so it gets a network of its own.
        chaos = Command::new(root().join("testbed/tests/servers/enter"));
        chaos.arg(built.join("chaos")).env("OFFRAMP_NEIGHBOUR", argo.install()?);
    }
    step("Running the histories");
    run(chaos.args(args).env("PATH", path))
}

/// The last release, whose binary the upgrade test starts from.
const RELEASE: &str = "135017c";

pub fn upgrade() -> Result<()> {
    let (mut test, source) = (cargo_test(&[])?, target_dir().join(format!("release-{RELEASE}")));
    let released = source.join("target/debug/offramp");
    let plugin = source.join("target/debug/plugins/http-drain.wasm");
    if !plugin.exists() {
        step("Building the last release from its commit");
        std::fs::create_dir_all(&source)?;
        let archive = source.with_extension("tar");
        run(Command::new("git").args(["archive", RELEASE, "--output"]).arg(&archive))?;
        run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&source))?;
        run(cargo()
            .args(["build", "--locked", "--package", "offramp", "--target-dir", "target"])
            .current_dir(&source))?;
        // The release cannot load today's plugins, so it gets one of its own.
        run(cargo()
            .args(["build", "--locked", "--package", "http-drain", "--profile", "plugin", "--target", tools::WASM])
            .args(["--target-dir", "target/guests"])
            .env("RUSTC", tools::wasm_rustc()?)
            .current_dir(&source))?;
        let core = source.join("target/guests").join(tools::WASM).join("plugin/http_drain.wasm");
        std::fs::create_dir_all(released.with_file_name("plugins"))?;
        run(Command::new(&released).arg("build").arg(core).arg("--output").arg(plugin))?;
    }
    run(test.args(["--test", "upgrade"]).env("OFFRAMP_RELEASED", released))
}

/// A `cargo test` that runs its binaries on a private machine with a real kubelet.
fn cargo_test_on_node(kits: &[tools::Kit], debug: bool) -> Result<Command> {
    ensure!(
        tools::is_root(),
        "the real-node suite runs a kubelet and containerd in private namespaces, which takes root"
    );
    let runtime =
        [("containerd", "containerd"), ("runc", "runc"), ("/usr/lib/cni/bridge", "containernetworking-plugins")];
    tools::from_debian(
        &[
            &runtime[..],
            &[("busybox", "busybox-static"), ("ip", "iproute2"), ("iptables", "iptables"), ("curl", "curl")],
        ]
        .concat(),
    )?;
    let mut test = cargo_test(&[&[tools::NODE], kits].concat())?;
    let shipped = if debug { target_dir().join("debug") } else { build::dist()? };
    test.env("OFFRAMP_IMAGE", image::host(&shipped)?)
        .env("OFFRAMP_BUSYBOX_IMAGE", image::busybox(&target_dir().join("debug"))?);
    test.args(runner("testbed/tests/node/enter"));
    Ok(test)
}

/// Has cargo start each test binary through this script.
fn runner(script: &str) -> [String; 2] {
    ["--config".into(), format!("target.'cfg(unix)'.runner = [{:?}]", root().join(script))]
}

pub fn node(args: &[String]) -> Result<()> {
    let (debug, filters): (Vec<_>, Vec<_>) = args.iter().partition(|arg| *arg == "--debug");
    let mut test = cargo_test_on_node(&[tools::VALKEY], !debug.is_empty())?;
    step("Running the real-node suite");
    run(test.args(["--test", "node", "--", "--test-threads=1", "--show-output"]).args(filters))
}

/// Goes on after a server fails, and names each that did.
pub fn servers(args: &[String]) -> Result<()> {
    let (no_run, words): (Vec<_>, Vec<_>) = args.iter().partition(|arg| *arg == "--no-run");
    let (all, filter) = (servers::all()?, words.get(1).map_or("", |filter| filter.as_str()));
    let chosen: Vec<_> = all.iter().filter(|server| words.first().is_none_or(|name| **name == server.name)).collect();
    let names: Vec<_> = all.iter().map(|server| server.name.as_str()).collect();
    ensure!(!chosen.is_empty() && words.len() <= 2, "name one server, and at most one filter: {}", names.join(", "));
    let mut failed = Vec::new();
    for server in chosen {
        if let Err(error) = one_server(server, filter, no_run.is_empty()) {
            eprintln!("error: {error:#}");
            failed.push(server.name.as_str());
        }
    }
    ensure!(failed.is_empty(), "these servers failed: {}", failed.join(", "));
    Ok(())
}

fn one_server(server: &servers::Server, filter: &str, runs: bool) -> Result<()> {
    let home = server.install()?;
    let (mut test, binary, filter) = if server.on_real_node {
        (cargo_test_on_node(server.kits(), true)?, server.name.as_str(), filter.into())
    } else {
        tools::from_debian(&[("ip", "iproute2"), ("unshare", "util-linux"), ("curl", "curl")])?;
        let mut test = cargo_test(server.kits())?;
        test.args(runner("testbed/tests/servers/enter"));
        (test, "servers", format!("{}::{filter}", server.name))
    };
    test.env("OFFRAMP_SERVER", home).args(["--test", binary]).args((!runs).then_some("--no-run"));
    step(&format!("Testing {}", server.name));
    run(test.args(["--", "--test-threads=1", "--nocapture", &filter]))
}

/// Goes on after a neighbour fails, and names each that did.
pub fn neighbours(args: &[String]) -> Result<()> {
    let (install, words): (Vec<_>, Vec<_>) = args.iter().partition(|arg| *arg == "--install-only");
    let (named, filter) = (words.first().map(|name| name.replace('-', "_")), words.get(1).map_or("", |it| it.as_str()));
    let chosen = Vec::from_iter(neighbours::ALL.iter().filter(|it| named.as_ref().is_none_or(|name| name == it.name)));
    let names = neighbours::ALL.map(|module| module.name).join(", ");
    ensure!(!chosen.is_empty() && words.len() <= 2, "name one neighbour, and at most one filter: {names}");
    let try_one = |module: &crate::go::Module| {
        let home = module.install()?;
        if !install.is_empty() {
            return Ok(());
        }
        tools::from_debian(&[("ip", "iproute2"), ("unshare", "util-linux"), ("curl", "curl")])?;
        let mut test = cargo_test(&[])?;
        // Its programs come first, since they may be another version's of the control plane.
        let usual = tools::path_with(&[tools::CONTROL_PLANE])?;
        test.env("PATH", std::env::join_paths([home.join("bin")].into_iter().chain(std::env::split_paths(&usual)))?);
        test.args(runner("testbed/tests/servers/enter")).env("OFFRAMP_NEIGHBOUR", home);
        step(&format!("Testing beside {}", module.name));
        run(test.args(["--test", "neighbours", "--", "--test-threads=3", &format!("{}::{filter}", module.name)]))
    };
    let fails =
        |module: &&crate::go::Module| try_one(module).inspect_err(|error| eprintln!("error: {error:#}")).is_err();
    let failed = Vec::from_iter(chosen.into_iter().filter(fails).map(|module| module.name));
    ensure!(failed.is_empty(), "these neighbours failed: {}", failed.join(", "));
    Ok(())
}

pub fn fuzz(args: &[String]) -> Result<()> {
    ensure!(
        crate::shell::output(cargo().args(["fuzz", "--version"])).is_some(),
        "run `cargo install cargo-fuzz` first"
    );
    let time = format!("-max_total_time={}", args.first().map_or("60", String::as_str));
    for target in ["policy", "admission", "aerospike", "resp", "digest"] {
        step(&format!("Fuzzing {target}"));
        let (corpus, seeds) = (format!("fuzz/corpus/{target}"), format!("fuzz/seeds/{target}"));
        std::fs::create_dir_all(&corpus)?;
        // The parsers are safe Rust, so no sanitizer, and hence no nightly compiler, is needed.
        let mut fuzz = cargo();
        fuzz.args(["fuzz", "run", "--dev", "--sanitizer=none", "--features=fuzz", "--target-dir"])
            .arg(target_dir().join("fuzz"));
        run(fuzz.args([
            &format!("fuzz-{target}"),
            &corpus,
            &seeds,
            "--",
            &time,
            "-timeout=10",
            "-verbosity=0",
            "-print_final_stats=1",
        ]))?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    let path = tools::path_with(&[tools::CHECKERS, tools::MORE_CHECKERS])?;
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(Command::new("actionlint").arg(".github/workflows/release.yml").env("PATH", &path))?;
    run(Command::new("helm").args(["lint", "--quiet", "--strict", "deploy/chart"]).env("PATH", &path))?;
    // Naming the tests takes in those that `cargo test` leaves out.
    run(cargo().args(["clippy", "--workspace", "--all-targets", "--test", "*", "--locked", "--", "-D", "warnings"]))?;
    let deny = |words: &[&str]| run(Command::new("cargo-deny").args(words).env("PATH", &path));
    deny(&["--log-level=error", "check", "licenses", "bans", "sources"])?;
    match run(Command::new("timeout").args(["20", "cargo-deny", "--log-level=off", "fetch", "db"]).env("PATH", &path)) {
        Ok(()) => deny(&["check", "advisories"]),
        Err(_) => {
            step("The advisory database cannot be reached, so advisories were NOT checked");
            Ok(())
        }
    }
}

/// Commits the files as they are now to a repository of their own, and returns its address.
fn snapshot(folder: &Path) -> Result<String> {
    let repository = folder.join("source.git");
    run(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository))?;
    for words in [&["add", "--all"][..], &["commit", "--quiet", "--message=Snapshot"]] {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost"]).args(words);
        run(git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", root()))?;
    }
    Ok(format!("file://{}", repository.display()))
}

/// Installs the command as users would, and has each install run a policy.
pub fn package() -> Result<()> {
    let mut test = cargo_test(&[])?;
    let (version, work) =
        (env!("CARGO_PKG_VERSION"), std::env::temp_dir().join(format!("offramp-package-{}", std::process::id())));
    std::fs::create_dir_all(&work)?;
    run(Command::new("tar").arg("-xf").arg(build::packages()?).arg("-C").arg(&work))?;
    let unpacked = work.join(format!("offramp-{version}")).display().to_string();
    let repository = snapshot(&work)?;
    test.args(["--test", "e2e", "--", "a_gzipped_module_ships", "each_bad_update", "the_program_alone"]);
    for source in [vec!["--path", &unpacked], vec!["--git", &repository, "offramp"]] {
        step(&format!("Installing with {}", source[0]));
        let mut install = cargo();
        install
            .args(["install", "--debug", "--locked", "--force", "--root"])
            .arg(&work)
            .arg("--target-dir")
            .arg(target_dir());
        // With the workspace's own profile, most dependencies are already built.
        install.args(["--config", "profile.dev.debug=false"]);
        for (package, level) in [("cranelift-codegen", 1), ("regalloc2", 1), ("sha2", 2), ("miniz_oxide", 2)] {
            install.args(["--config", &format!("profile.dev.package.{package}.opt-level={level}")]);
        }
        run(install.args(source).env_remove("RUSTC"))?;
        run(test.env("OFFRAMP_PROGRAM", work.join("bin/offramp")))?;
    }
    Ok(std::fs::remove_dir_all(Path::new(&work))?)
}
