//! Finds the programs that the tasks need, and installs any that are missing into the user's cache.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::shell::{output, run, search_path, step, which};

pub const WASM: &str = "wasm32-unknown-unknown";

/// Programs, and the conda-forge packages that hold them.
#[derive(Clone, Copy)]
pub struct Kit {
    pub folder: &'static str,
    pub programs: &'static [&'static str],
    pub packages: &'static [&'static str],
}

pub const CONTROL_PLANE: Kit = Kit {
    folder: "kubernetes-1.34.3",
    programs: &["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"],
    packages: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"],
};

/// The same packages as the control plane's.
pub const NODE: Kit = Kit { programs: &["kubelet"], ..CONTROL_PLANE };

pub const VALKEY: Kit =
    Kit { folder: "valkey", programs: &["valkey-server", "valkey-cli"], packages: &["valkey-server"] };

pub const CHECKERS: Kit = Kit {
    folder: "checkers-1",
    programs: &["helm", "cosign", "cargo-deny"],
    packages: &["kubernetes-helm=4", "cosign=3", "cargo-deny"],
};

/// Helm 3 cannot share a folder with Helm 4. Argo CD's health checks are in this version of Lua.
pub const MORE_CHECKERS: Kit = Kit {
    folder: "checkers-2",
    programs: &["helm3", "lua", "actionlint"],
    packages: &["kubernetes-helm=3", "lua=5.1", "actionlint"],
};

pub const JAVASCRIPT: Kit = Kit { folder: "node-20", programs: &["node", "npm", "npx"], packages: &["nodejs=20"] };

pub const JAVA: Kit =
    Kit { folder: "java-21", programs: &["java", "javac", "mvn"], packages: &["openjdk=21", "maven"] };

pub const GO: Kit = Kit { folder: "go", programs: &["go"], packages: &["go-nocgo"] };

/// Keeps its lists and downloads in the current folder, which takes no root.
const OWN_APT: &str =
    r#"apt-get -qq -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)""#;

pub const PYTHON: Kit = Kit { folder: "python-3.11", programs: &["python3"], packages: &["python=3.11"] };

/// Unpacks a program that is not on PATH into the cache, from the first of these Debian packages that
/// exists. That takes no root, and starts no service.
pub fn unpack(program: &str, packages: &[&str]) -> Result<()> {
    if which(program, &search_path()).is_some() {
        return Ok(());
    }
    anyhow::ensure!(which("apt-get", &search_path()).is_some(), "put {program} on PATH");
    step(&format!("Unpacking {program} from Debian's packages"));
    let dir = cache()?.join("debian");
    std::fs::create_dir_all(dir.join("lists/partial"))?;
    let download = packages
        .iter()
        .map(|package| format!("{OWN_APT} download {package} 2>/dev/null"))
        .collect::<Vec<_>>()
        .join(" || ");
    let script = format!("{OWN_APT} update || true; {download}; dpkg -x ./*.deb .; rm ./*.deb");
    run(Command::new("sh").args(["-ec", &script]).current_dir(dir)).with_context(|| format!("put {program} on PATH"))
}

/// Unpacks Debian's packages into a folder, with those that they need and the machine lacks.
pub fn unpack_with_needs(dir: &Path, packages: &[String]) -> Result<()> {
    anyhow::ensure!(which("apt-get", &search_path()).is_some(), "{} comes from Debian or Ubuntu", packages.join(", "));
    std::fs::create_dir_all(dir.join("lists/partial"))?;
    let options = r#"-o Debug::NoLocking=1 -o Dir::Cache::archives="$PWD" --download-only --no-install-recommends"#;
    let download = format!(r#"{OWN_APT} {options} install --reinstall --yes "$@""#);
    let script = format!(r#"{OWN_APT} update || true; {download}; for deb in ./*.deb; do dpkg -x "$deb" .; done"#);
    run(Command::new("sh").args(["-ec", &script, "sh"]).args(packages).current_dir(dir))
}

/// Installs Debian's package of each program that is missing, which takes root.
pub fn from_debian(wanted: &[(&str, &str)]) -> Result<()> {
    let missing: Vec<_> = wanted
        .iter()
        .filter(|(program, _)| which(program, &search_path()).is_none())
        .map(|(_, package)| *package)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let can = is_root() && which("apt-get", &search_path()).is_some();
    anyhow::ensure!(can, "install these first, as with `sudo apt-get install {}`", missing.join(" "));
    step(&format!("Installing {}", missing.join(", ")));
    run(Command::new("apt-get").args(["update", "-qq"]))?;
    run(Command::new("apt-get")
        .args(["install", "-qq", "--yes", "--no-install-recommends"])
        .args(missing)
        .env("DEBIAN_FRONTEND", "noninteractive"))
}

pub fn is_root() -> bool {
    output(Command::new("id").arg("-u")).as_deref() == Some("0")
}

const WASM_RUST: Kit = Kit {
    folder: "rust-1.96.0",
    programs: &["rustc"],
    packages: &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"],
};

/// A value for PATH on which every kit's programs can be found.
pub fn path_with(kits: &[Kit]) -> Result<OsString> {
    let (own, mut installed) = (search_path(), Vec::new());
    for kit in kits.iter().filter(|kit| !kit.programs.iter().all(|program| which(program, &own).is_some())) {
        installed.push(links_to(kit)?);
    }
    Ok(std::env::join_paths(installed.into_iter().chain(own))?)
}

/// A folder with only the kit's named programs, since a package may bring a Python or an OpenSSL of its own.
pub fn links_to(kit: &Kit) -> Result<PathBuf> {
    let bin = install(kit)?;
    let links = bin.with_file_name("links");
    std::fs::create_dir_all(&links)?;
    for program in kit.programs.iter().filter(|program| !links.join(program).exists()) {
        let own_name = if *program == "helm3" { "helm" } else { program };
        std::os::unix::fs::symlink(bin.join(own_name), links.join(program))?;
    }
    Ok(links)
}

/// A compiler that can build for wasm.
pub fn wasm_rustc() -> Result<PathBuf> {
    let own = PathBuf::from(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    let has_target = || {
        output(Command::new(&own).args(["--print", "target-libdir", "--target", WASM]))
            .is_some_and(|dir| Path::new(&dir).is_dir())
    };
    if has_target() {
        return Ok(own);
    }
    if !is_installed(&WASM_RUST)? {
        add_target_with_rustup();
    }
    if has_target() {
        return Ok(own);
    }
    Ok(install(&WASM_RUST).with_context(|| format!("run `rustup target add {WASM}`"))?.join("rustc"))
}

/// Behind some proxies rustup waits for ever, so it gets a minute.
fn add_target_with_rustup() {
    step("Adding Rust's wasm target");
    let Ok(mut rustup) = Command::new("rustup").args(["target", "add", WASM]).stdin(Stdio::null()).spawn() else {
        return;
    };
    let began = Instant::now();
    while rustup.try_wait().is_ok_and(|exit| exit.is_none()) && began.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(200));
    }
    rustup.kill().and_then(|()| rustup.wait()).ok();
}

pub fn cache() -> Result<PathBuf> {
    let base =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME")?.join("offramp"))
}

fn is_installed(kit: &Kit) -> Result<bool> {
    Ok(cache()?.join(kit.folder).join(".complete").exists())
}

/// Returns the folder of its programs.
fn install(kit: &Kit) -> Result<PathBuf> {
    let prefix = cache()?.join(kit.folder);
    if !is_installed(kit)? {
        let programs = kit.programs.join(", ");
        step(&format!("Installing {programs} from conda-forge into {}", prefix.display()));
        from_conda(&prefix, kit.packages).with_context(|| format!("cannot fetch {programs}, which PATH lacks"))?;
        std::fs::write(prefix.join(".complete"), "")?;
    }
    Ok(prefix.join("bin"))
}

pub fn from_conda(prefix: &Path, packages: &[impl AsRef<OsStr>]) -> Result<()> {
    let conda = ["micromamba", "mamba", "conda"].iter().find_map(|program| which(program, &search_path()));
    let conda = conda.context("install micromamba, mamba or conda")?;
    // What an interrupted install left would be refused.
    std::fs::remove_dir_all(prefix).ok();
    run(Command::new(conda)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages))
}
