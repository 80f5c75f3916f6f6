//! Builds the bundled plugins and gathers the recipes, for the program to carry. The crate's package has no plugin's
//! source, so it brings them ready made in `bundled`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const WASM: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    let (own, out) = (PathBuf::from(env::var("CARGO_MANIFEST_DIR")?), PathBuf::from(env::var("OUT_DIR")?));
    let (root, into) = (own.join(".."), out.join("bundled"));
    fs::remove_dir_all(&into).ok();
    fs::create_dir_all(&into)?;
    if !own.join("Cargo.toml.orig").exists() {
        for watched in ["plugins", "recipes", "sdk", "wit", "Cargo.lock"] {
            println!("cargo::rerun-if-changed={}", root.join(watched).display());
        }
        println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
        gather_recipes(&root, &into)?;
        // A linter needs no plugins, and may have no compiler for them.
        return if env::var_os("CLIPPY_ARGS").is_some() { Ok(()) } else { build_plugins(&root, &out, &into) };
    }
    println!("cargo::rerun-if-changed=bundled");
    for file in fs::read_dir(own.join("bundled")).context("this package was not made by `cargo xtask package`")? {
        let file = file?;
        fs::copy(file.path(), into.join(file.file_name()))?;
    }
    Ok(())
}

/// The names of the folders in `parent` that have this file.
fn folders_with(parent: &Path, file: &str) -> Result<Vec<String>> {
    let folders = fs::read_dir(parent)?.flatten().filter(|entry| entry.path().join(file).exists());
    Ok(folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
}

fn gather_recipes(root: &Path, into: &Path) -> Result<()> {
    for name in folders_with(&root.join("recipes"), "recipe.yaml")? {
        fs::copy(root.join("recipes").join(&name).join("recipe.yaml"), into.join(format!("{name}.yaml")))?;
    }
    Ok(())
}

fn build_plugins(root: &Path, out: &Path, into: &Path) -> Result<()> {
    // This is beside the folders of the profiles, so that they share one build.
    let guests = out.ancestors().nth(4).context("OUT_DIR is not in a target folder")?.join("guests");
    let names = folders_with(&root.join("plugins"), "Cargo.toml")?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--profile", "plugin", "--target", WASM, "--target-dir"]).arg(&guests);
    cargo.args(names.iter().flat_map(|name| ["--package", name])).current_dir(root).stdout(Stdio::null());
    // The outer build's flags are for its own target.
    cargo.env("RUSTC", wasm_rustc(&guests)?).env_remove("CARGO_ENCODED_RUSTFLAGS").env_remove("RUSTFLAGS");
    ensure!(cargo.status()?.success(), "the bundled plugins do not build");
    for name in names {
        let core = fs::read(guests.join(WASM).join("plugin").join(format!("{}.wasm", name.replace('-', "_"))))?;
        let component = wit_component::ComponentEncoder::default().validate(true).module(&core)?.encode()?;
        fs::write(into.join(format!("{name}.wasm")), component)?;
    }
    Ok(())
}

/// `cargo xtask` notes a compiler of its own in the target folder, if it could not add the target to this one.
fn wasm_rustc(guests: &Path) -> Result<String> {
    let rustc = fs::read_to_string(guests.join("rustc")).or_else(|_| env::var("RUSTC"))?;
    let libraries = Command::new(&rustc).args(["--print", "target-libdir", "--target", WASM]).output()?.stdout;
    ensure!(
        Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir(),
        "Offramp's plugins are built for Rust's {WASM} target; run `rustup target add {WASM}`, and try again"
    );
    Ok(rustc)
}
