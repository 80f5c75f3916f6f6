//! `offramp build` runs cargo or a project's own script, and succeeds only with a component whose exports the host
//! would take.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::freshness;
use super::output::print;
use super::project::{self, Language};
use crate::config::policy::{MODULE_KEY, Module};
use crate::domain::text;

const TARGET: &str = "wasm32-unknown-unknown";
/// Small beats fast, since a policy travels in a ConfigMap.
const PROFILE: [&str; 5] = ["opt-level=\"s\"", "lto=true", "codegen-units=1", "panic=\"abort\"", "strip=true"];

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder, or a core .wasm file that is already built
    #[arg(default_value = ".")]
    source: PathBuf,
    /// Where to write the component [default: policy.wasm in the project's folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(Args { source, output }: &Args) -> Result<()> {
    let began = SystemTime::now();
    let beside = if source.is_file() { source.with_file_name(MODULE_KEY) } else { source.join(MODULE_KEY) };
    let (component, sources) = match Language::of(source) {
        _ if source.is_file() => (make_component(source)?, Vec::new()),
        Some(Language::Js | Language::Python) => (script_build(source, &beside)?, project::sources(source)),
        Some(Language::Rust) => {
            let core = cargo_build(source)?;
            (make_component(&core)?, cargo_sources(source, &core))
        }
        Some(Language::Steps) => return print("There is nothing to build: policy.yaml names a bundled module.\n"),
        None => bail!("there is no Cargo.toml in {}; `offramp new NAME` makes a policy's project", source.display()),
    };
    let module = Module::read(&component, usize::MAX)?;
    let output = output.as_ref().unwrap_or(&beside);
    std::fs::write(output, &component).with_context(|| format!("cannot write {}", output.display()))?;
    if !sources.is_empty()
        && output.is_file()
        && let Err(error) = freshness::record(output, &sources, began)
    {
        eprintln!("warning: {}", text::reason(format!("{error:#}; a stale module may go unnoticed")));
    }
    let name = output.strip_prefix(".").unwrap_or(output).display();
    print(format!("{name}: {} KiB, {}\n", component.len().div_ceil(1024), module.abilities.names().join(", ")))
}

fn make_component(core: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(core).with_context(|| format!("cannot read {}", core.display()))?;
    (wit_component::ComponentEncoder::default().validate(true).module(&bytes))
        .and_then(|encoder| encoder.encode())
        .with_context(|| format!("cannot make a component of {}", core.display()))
}

fn script_build(dir: &Path, module: &Path) -> Result<Vec<u8>> {
    let script = std::path::absolute(dir.join("build"))?;
    let status = Command::new(&script).current_dir(dir).status();
    let status = status.with_context(|| format!("cannot run {}; it needs bash, and `chmod +x`", script.display()))?;
    ensure!(status.success(), "the project does not build");
    std::fs::read(module).with_context(|| format!("the build script wrote no {}", module.display()))
}

/// Cargo lists the files that the compiler read beside its output, as a rule for make.
fn cargo_sources(dir: &Path, core: &Path) -> Vec<PathBuf> {
    let rule = std::fs::read_to_string(core.with_extension("d")).unwrap_or_default().replace("\\ ", "\0");
    let listed = rule.split_whitespace().skip(1).map(|path| dir.join(path.replace('\0', " ")));
    // What a build script generates is new in every first build.
    let own = listed.filter(|path| !core.parent().is_some_and(|outputs| path.starts_with(outputs)));
    let own: Vec<_> = own.collect();
    let own = if own.is_empty() { project::sources(dir) } else { own };
    own.into_iter().chain(["Cargo.toml", "Cargo.lock"].map(|name| dir.join(name))).collect()
}

fn cargo_build(dir: &Path) -> Result<PathBuf> {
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
