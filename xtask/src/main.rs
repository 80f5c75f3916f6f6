//! `cargo xtask`: each task does all of its own set-up.

mod build;
mod shell;
mod tools;

use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use shell::{cargo, run, step};

const USAGE: &str = "\
cargo xtask demo [--keep]    show three decisions on a private control plane
cargo xtask test [FILTER]    run the tests
cargo xtask dist             build target/dist/offramp and target/dist/plugins";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (task, rest) = args.split_first().map_or(("", &[][..]), |(task, rest)| (task.as_str(), rest));
    let result = std::env::set_current_dir(shell::root()).map_err(Into::into).and_then(|()| match task {
        "demo" => demo(rest),
        "test" => test(rest),
        "dist" => build::dist().map(drop),
        _ => bail!("name a task:\n{USAGE}"),
    });
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn demo(args: &[String]) -> Result<()> {
    let path = tools::path_with(&[tools::CONTROL_PLANE])?;
    let built = build::debug()?;
    // Taking this process's place leaves the demo alone to answer Ctrl-C.
    Err(std::os::unix::process::CommandExt::exec(Command::new(built.join("demo")).args(args).env("PATH", path)).into())
}

fn test(args: &[String]) -> Result<()> {
    let path = tools::path_with(&[tools::CONTROL_PLANE])?;
    let (built, rustc) = (build::debug()?, tools::wasm_rustc()?);
    build::components(&rustc, &built.join("offramp"), "testbed/guests", &built.join("guests"))?;
    step("Running the tests");
    // End-to-end tests mostly wait, so more of them than cores run at once.
    let threads = std::env::var("RUST_TEST_THREADS").unwrap_or("6".into());
    let mut tests = cargo();
    tests.args(["test", "--workspace", "--no-fail-fast", "--"]).args(args);
    run(tests.env("PATH", path).env("RUST_TEST_THREADS", threads).env("OFFRAMP_WASM_RUSTC", rustc))
}
