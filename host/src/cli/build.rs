//! `offramp build` runs cargo and writes a component, but only one whose exports the host would take.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::output::print;
use crate::config::policy::{MODULE_KEY, Module};

const TARGET: &str = "wasm32-unknown-unknown";
/// Small beats fast, since a policy travels in a ConfigMap.
const PROFILE: [&str; 5] = ["opt-level=\"s\"", "lto=true", "codegen-units=1", "panic=\"abort\"", "strip=true"];

#[derive(clap::Args)]
pub struct Args {
    /// The crate's folder, or a core .wasm file that is already built
    #[arg(default_value = ".")]
    source: PathBuf,
    /// Where to write the component [default: policy.wasm in the crate's folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let (core, beside) = match args.source.is_file() {
        true => (args.source.clone(), args.source.with_file_name(MODULE_KEY)),
        false => (cargo_build(&args.source)?, args.source.join(MODULE_KEY)),
    };
    let bytes = std::fs::read(&core).with_context(|| format!("cannot read {}", core.display()))?;
    let component = (wit_component::ComponentEncoder::default().validate(true).module(&bytes))
        .and_then(|encoder| encoder.encode())
        .with_context(|| format!("cannot make a component of {}", core.display()))?;
    let module = Module::read(&component, usize::MAX)?;
    let output = args.output.clone().unwrap_or(beside);
    std::fs::write(&output, &component).with_context(|| format!("cannot write {}", output.display()))?;
    let name = output.strip_prefix(".").unwrap_or(&output).display();
    print(format!("{name}: {} KiB, {}\n", component.len().div_ceil(1024), module.abilities.names().join(", ")))
}

fn cargo_build(dir: &Path) -> Result<PathBuf> {
    ensure!(
        dir.join("Cargo.toml").is_file(),
        "there is no Cargo.toml in {}; `offramp new NAME` makes a policy crate",
        dir.display()
    );
    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let asked = Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).current_dir(dir).output();
    let libraries = asked.context("cannot run rustc; install Rust from rustup.rs")?.stdout;
    ensure!(
        Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir(),
        "Rust's {TARGET} target is missing; run `rustup target add {TARGET}`, or point RUSTC at a compiler that has it"
    );
    let built = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--lib", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"])
        .args(PROFILE.iter().flat_map(|setting| ["--config".into(), format!("profile.release.{setting}")]))
        .current_dir(dir)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo; install Rust from rustup.rs")?;
    ensure!(built.status.success(), "the crate does not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map_while(Result::ok);
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    match files
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .filter(|file| file.extension().is_some_and(|it| it == "wasm"))
        .last()
    {
        Some(file) => Ok(file),
        None => bail!("the crate made no .wasm file; give it `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml"),
    }
}
