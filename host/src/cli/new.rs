//! `offramp new` writes a policy crate. It never writes into a folder that holds anything.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::output::print;

/// The SDK travels inside the binary, so a new crate needs no registry to have it.
static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk-src");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/wit");

const FILES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("../../templates/crate.toml")),
    ("offramp-sdk/Cargo.toml", include_str!("../../templates/sdk.toml")),
    ("src/lib.rs", include_str!("../../templates/lib.rs.in")),
    ("policy.yaml", include_str!("../../templates/policy.yaml")),
    ("scenarios/scale-down.yaml", include_str!("../../templates/scale-down.yaml")),
    (".gitignore", "/target\n/policy.wasm\n"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make, whose last part names the crate
    #[arg(value_name = "NAME")]
    path: PathBuf,
}

pub fn run(Args { path }: &Args) -> Result<()> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let valid = name.starts_with(|c: char| c.is_ascii_lowercase())
        && crate::config::policy::is_label_value(name)
        && !name.contains('.');
    ensure!(
        valid && name != "offramp-sdk",
        "`{name}` cannot name a crate; use lower-case letters, digits and `-`, starting with a letter"
    );
    let occupied = path.read_dir().map_or(path.exists(), |mut entries| entries.next().is_some());
    ensure!(!occupied, "{} already exists; choose another name", path.display());
    let create = || {
        for (file, template) in FILES {
            write(&path.join(file), template.replace("$NAME", name).replace("$VERSION", env!("CARGO_PKG_VERSION")))?;
        }
        for (folder, dir) in [("offramp-sdk/src", &SDK), ("offramp-sdk/wit", &WIT)] {
            std::fs::create_dir_all(path.join(folder))?;
            dir.extract(path.join(folder))?;
        }
        std::io::Result::Ok(())
    };
    create().with_context(|| format!("cannot write to {}", path.display()))?;
    print(format!("Made {0}. Next: cd {0} && offramp build && offramp test\n", path.display()))
}

fn write(path: &Path, contents: String) -> std::io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(path, contents)
}
