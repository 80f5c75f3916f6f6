//! Builds the host and the plugins.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::shell::{cargo, run, step, target_dir};
use crate::tools::{self, WASM};

/// Finds a compiler for plugins, and notes it for the host's build script.
fn wasm_rustc() -> Result<PathBuf> {
    let (rustc, guests) = (tools::wasm_rustc()?, target_dir().join("guests"));
    std::fs::create_dir_all(&guests)?;
    std::fs::write(guests.join("rustc"), rustc.as_os_str().as_encoded_bytes())?;
    Ok(rustc)
}

/// Packages both crates, the host's with its plugins ready made, and returns the file of that one.
pub fn packages() -> Result<PathBuf> {
    let bundled = Path::new("host/bundled");
    let plugins = debug()?.join("plugins");
    step("Packaging both crates");
    std::fs::remove_dir_all(bundled).ok();
    run(Command::new("cp").arg("-R").arg(plugins).arg(bundled))?;
    run(cargo().args(["package", "--allow-dirty", "--package", "offramp-sdk"]))?;
    // `test-package` installs it, which is its verification.
    run(cargo().args(["package", "--allow-dirty", "--no-verify", "--package", "offramp"]))?;
    Ok(target_dir().join(concat!("package/offramp-", env!("CARGO_PKG_VERSION"), ".crate")))
}

/// Returns the folder that holds `offramp`, the test bed's programs and `plugins`.
pub fn debug() -> Result<PathBuf> {
    let (rustc, built) = (wasm_rustc()?, target_dir().join("debug"));
    step("Building the host and the test bed; the first time takes some minutes");
    run(cargo().args(["build", "--workspace", "--bins"]))?;
    bundle(&rustc, &built)?;
    Ok(built)
}

/// The host's compiler runs at the lowest priority, so beside busy tests a debug build of it could run out of time.
pub fn fill_cache(built: &Path) -> Result<()> {
    step("Compiling the bundled plugins");
    for plugin in std::fs::read_dir("plugins")? {
        let mut check = Command::new(built.join("offramp"));
        check.arg("check").arg(plugin?.path().join("policy.yaml")).arg("--compile-timeout=30m");
        run(check.env("OFFRAMP_CACHE_DIR", built.join("cache")).stdout(Stdio::null()))?;
    }
    Ok(())
}

pub fn dist() -> Result<PathBuf> {
    let (rustc, dist) = (wasm_rustc()?, target_dir().join("dist"));
    step("Building the host for release");
    run(cargo().args(["build", "--release", "--package", "offramp"]))?;
    std::fs::remove_dir_all(&dist).ok();
    std::fs::create_dir_all(&dist)?;
    std::fs::copy(target_dir().join("release/offramp"), dist.join("offramp"))?;
    std::os::unix::fs::symlink("offramp", dist.join("kubectl-offramp"))?;
    bundle(&rustc, &dist)?;
    step(&format!("Done: {}", dist.display()));
    Ok(dist)
}

/// Optimised, since its own calls are the baseline. It finds the plugins and the peer's policy beside it.
pub fn bench() -> Result<PathBuf> {
    let (rustc, built) = (wasm_rustc()?, target_dir().join("release"));
    step("Building the benchmark");
    run(cargo().args(["build", "--release", "--package", "offramp", "--package", "offramp-bench", "--bin", "bench"]))?;
    bundle(&rustc, &built)?;
    let module = "kubewarden_policy.wasm";
    std::fs::copy(modules(&rustc, &["kubewarden-policy".into()])?.join(module), built.join(module))?;
    Ok(built.join("bench"))
}

/// Puts the plugins and the recipes in `plugins`, beside the host that is in `built`, for those who need them as files.
fn bundle(rustc: &Path, built: &Path) -> Result<()> {
    let into = built.join("plugins");
    components(rustc, &built.join("offramp"), "plugins", &into)?;
    for entry in std::fs::read_dir("recipes")? {
        let entry = entry?;
        let recipe = entry.path().join("recipe.yaml");
        if recipe.exists() {
            std::fs::copy(recipe, into.join(entry.file_name()).with_extension("yaml"))?;
        }
    }
    Ok(())
}

/// Builds crates into core modules, and returns their folder.
fn modules(rustc: &Path, names: &[String]) -> Result<PathBuf> {
    // Another compiler would otherwise rebuild the build scripts that the host shares.
    let guests = target_dir().join("guests");
    let packages = names.iter().flat_map(|name| ["--package", name]);
    run(cargo()
        .args(["build", "--profile", "plugin", "--target", WASM, "--target-dir"])
        .arg(&guests)
        .args(packages)
        .env("RUSTC", rustc))?;
    Ok(guests.join(WASM).join("plugin"))
}

/// Builds each crate in a folder into a component of the same name.
pub fn components(rustc: &Path, offramp: &Path, folder: &str, into: &Path) -> Result<()> {
    step(&format!("Building {folder}"));
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        names.extend(
            path.file_name()
                .filter(|_| path.join("Cargo.toml").exists())
                .map(|name| name.to_string_lossy().into_owned()),
        );
    }
    let modules = modules(rustc, &names)?;
    std::fs::create_dir_all(into)?;
    for name in names {
        let core = modules.join(format!("{}.wasm", name.replace('-', "_")));
        run(Command::new(offramp)
            .arg("build")
            .arg(core)
            .arg("--output")
            .arg(into.join(format!("{name}.wasm")))
            .stdout(Stdio::null()))?;
    }
    Ok(())
}
