//! `cargo xtask`: each task does all of its own set-up.

mod build;
mod go;
mod image;
mod neighbours;
mod servers;
mod shell;
mod suites;
mod tools;

use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

const USAGE: &str = "\
cargo xtask demo [--keep]    show three decisions on a private control plane
cargo xtask test [FILTER]    run the tests
cargo xtask test-node        run the image on a real kubelet, as root; --debug skips the release build
cargo xtask test-servers     install and test real servers: all, or NAME [FILTER]; --no-run only builds
cargo xtask test-neighbours  build and test beside real controllers: all, or NAME [FILTER]; --install-only stops there
cargo xtask test-package     package both crates, and install the command from the package and from git
cargo xtask test-upgrade     upgrade from the last release, built from its commit, in mid-procedure
cargo xtask sweep [FILTER]   try a fault at every point of every procedure
cargo xtask chaos            judge random histories beside plain Kubernetes; --help lists the flags
cargo xtask fuzz [SECONDS]   fuzz each parser, for a minute by default; needs cargo-fuzz
cargo xtask lint             run rustfmt, clippy, cargo-deny, actionlint and helm lint
cargo xtask bench [ROW]      measure the release build beside its peers; --help lists the rows
cargo xtask image            build target/dist/offramp-image.tar
cargo xtask package          package both crates, the host with its plugins
cargo xtask dist             build target/dist/offramp";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (task, rest) = args.split_first().map_or(("", &[][..]), |(task, rest)| (task.as_str(), rest));
    let result = std::env::set_current_dir(shell::root()).map_err(Into::into).and_then(|()| match task {
        "demo" => demo(rest),
        "test" => suites::test(rest),
        "test-node" => suites::node(rest),
        "test-servers" => suites::servers(rest),
        "test-neighbours" => suites::neighbours(rest),
        "test-package" => suites::package(),
        "test-upgrade" => suites::upgrade(),
        "sweep" => suites::sweep(rest),
        "chaos" => suites::chaos(rest),
        "fuzz" => suites::fuzz(rest),
        "lint" => suites::lint(),
        "image" => build::dist().and_then(|dist| image::host(&dist)).map(|archive| println!("{}", archive.display())),
        "bench" => bench(rest),
        "package" => build::packages().map(|package| println!("{}", package.display())),
        "dist" => build::dist().map(drop),
        _ => bail!("name a task:\n{USAGE}"),
    });
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn bench(args: &[String]) -> Result<()> {
    let path = tools::path_with(&[tools::CONTROL_PLANE])?;
    tools::from_debian(&[("ip", "iproute2"), ("unshare", "util-linux")])?;
    // A tiny run measures nothing, so it takes the build that the tests use.
    let (dist, bench) = match args.iter().any(|arg| arg == "--tiny") {
        true => build::debug().map(|built| (built.clone(), built.join("bench")))?,
        false => (build::dist()?, build::bench()?),
    };
    // The kernel maps more of a file that has just been written, which would count as the host's memory.
    let mut uncache = Command::new("dd");
    uncache.arg(format!("of={}", dist.join("offramp").display()));
    shell::run(uncache.args(["oflag=nocache", "conv=notrunc,fdatasync", "count=0", "status=none"]))?;
    // Peers listen on fixed ports, and some call out to the internet when they start.
    let mut private = Command::new("unshare");
    private.args((!tools::is_root()).then_some("--map-root-user"));
    private.args(["--net", "sh", "-ec", r#"ip link set lo up; exec "$@""#, "sh"]).arg(bench).args(args);
    shell::run(private.env("PATH", path).env("OFFRAMP_PROGRAM", dist.join("offramp")))
}

fn demo(args: &[String]) -> Result<()> {
    let path = tools::path_with(&[tools::CONTROL_PLANE])?;
    let built = build::debug()?;
    // Taking this process's place leaves the demo alone to answer Ctrl-C.
    Err(std::os::unix::process::CommandExt::exec(Command::new(built.join("demo")).args(args).env("PATH", path)).into())
}
