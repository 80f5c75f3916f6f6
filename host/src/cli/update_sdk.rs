//! `offramp update-sdk` gives a project this program's SDK or contract. It deletes nothing, and edits no source.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::output::print;
use super::project::Language;
use super::sdk::{self, Files};

#[derive(clap::Args)]
pub struct Args {
    /// A folder that `offramp new` made
    #[arg(default_value = ".")]
    project: PathBuf,
}

pub fn run(Args { project }: &Args) -> Result<()> {
    print(match Language::of(project) {
        Some(Language::Rust) => replace_sdk(project)?,
        Some(Language::Js | Language::Python) => add_contract(project)?,
        Some(Language::Steps) => "There is nothing to update: policy.yaml names a bundled module.\n".to_owned(),
        None => bail!("{} is not a policy's project; name a folder that `offramp new` made", project.display()),
    })
}

fn replace_sdk(project: &Path) -> Result<String> {
    let (folder, files, ours) = (project.join(sdk::FOLDER), sdk::rust(), env!("CARGO_PKG_VERSION"));
    let name = folder.strip_prefix(".").unwrap_or(&folder).display();
    let manifest = std::fs::read_to_string(folder.join("Cargo.toml"))
        .with_context(|| format!("there is no copy of the SDK in {name}; update it where Cargo.toml takes it from"))?;
    if holds(&folder, &files) {
        return Ok(format!("{name} is up to date.\n"));
    }
    let theirs = manifest.lines().find_map(|line| line.strip_prefix("version = ")).unwrap_or("").trim_matches('"');
    ensure!(sdk::numbers(theirs) <= sdk::numbers(ours), "{name} is at {theirs}, and this is {ours}; upgrade offramp");

    // The copy may hold someone's changes, so it is moved aside.
    let mut names = (1..).map(|count: u32| folder.with_extension(format!("old-{count}")));
    let old = names.find(|old| old.symlink_metadata().is_err()).context("there is no name for the old copy")?;
    let replace = || {
        let draft = tempfile::tempdir_in(project)?;
        sdk::write(&draft.path().join(sdk::FOLDER), &files)?;
        std::fs::rename(&folder, &old)?;
        std::fs::rename(draft.path().join(sdk::FOLDER), &folder).inspect_err(|_| drop(std::fs::rename(&old, &folder)))
    };
    replace().with_context(|| format!("cannot replace {name}"))?;
    let old = old.strip_prefix(".").unwrap_or(&old).display();
    Ok(format!("Updated {name}. The old copy is in {old}; delete it unless you changed it. Next: offramp build\n"))
}

/// A released contract never changes, and the project's world names its version. So a newer one goes beside it.
fn add_contract(project: &Path) -> Result<String> {
    let (version, files) = sdk::contract();
    let folder = project.join(format!("{}-{version}", sdk::CONTRACT_FOLDER));
    let package = format!("package offramp:policy@{version};");
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut present = entries(&project.join("wit/deps")).flat_map(|dependency| entries(&dependency));
    if present.any(|file| std::fs::read_to_string(file).is_ok_and(|wit| wit.contains(&package))) {
        return Ok(format!("The project already has contract {version}.\n"));
    }
    ensure!(!folder.exists(), "{} is in the way; move it", folder.display());
    sdk::write(&folder, &files).with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(format!(
        "Added contract {version}. To use it, name that version in wit/world.wit and in the source's imports.\n"
    ))
}

fn holds(folder: &Path, files: &Files) -> bool {
    files.iter().all(|(path, contents)| std::fs::read(folder.join(path)).is_ok_and(|found| found == *contents))
}
