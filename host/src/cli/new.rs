//! `offramp new` writes a policy's project. It never writes into a folder that holds anything.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::output::print;
use super::project::Language;
use super::sdk;

/// Each file's path in a project, and its template.
macro_rules! templates {
    ($folder:literal: $($file:literal),+) => {
        [(".gitignore", include_str!(concat!("../../templates/", $folder, "/gitignore"))),
            $(($file, include_str!(concat!("../../templates/", $folder, "/", $file)))),+]
    };
}

const STEPS: [(&str, &str); 2] = [
    ("policy.yaml", include_str!("../../templates/steps/policy.yaml")),
    ("scenarios/scale-down.yaml", include_str!("../../templates/steps/scenarios/scale-down.yaml")),
];
const RUST: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("../../templates/crate.toml")),
    ("src/lib.rs", include_str!("../../templates/lib.rs.in")),
    ("policy.yaml", include_str!("../../templates/policy.yaml")),
    ("scenarios/scale-down.yaml", include_str!("../../templates/scale-down.yaml")),
    (".gitignore", "/target\n/policy.wasm\n/policy.wasm.sources\n"),
];
/// These are links to the examples, so the tests that build and run those cover them.
const JS: [(&str, &str); 11] = templates!("js": ".npmrc", "build", "eslint.config.js", "package.json",
    "package-lock.json", "policy.js", "policy.yaml", "scenarios/drain.yaml", "tsconfig.json", "wit/world.wit");
const PYTHON: [(&str, &str); 8] = templates!("python": "build", "policy.py", "policy.yaml",
    "pyproject.toml", "requirements.txt", "scenarios/cleanup.yaml", "wit/world.wit");

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make, whose last part names the project
    #[arg(value_name = "NAME")]
    path: PathBuf,
    /// The language to write the policy in; `steps` is YAML, and needs no build
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    lang: Language,
}

pub fn run(Args { path, lang }: &Args) -> Result<()> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let valid = name.starts_with(|c: char| c.is_ascii_lowercase())
        && crate::config::policy::is_label_value(name)
        && !name.contains('.');
    ensure!(
        valid && name != sdk::FOLDER,
        "`{name}` cannot name a project; use lower-case letters, digits and `-`, starting with a letter"
    );
    let occupied = path.read_dir().map_or(path.exists(), |mut entries| entries.next().is_some());
    ensure!(!occupied, "{} already exists; choose another name", path.display());
    create(path, name, *lang).with_context(|| format!("cannot write to {}", path.display()))?;
    let build = if *lang == Language::Steps { "" } else { "offramp build && " };
    print(format!("Made {0}. Next: cd {0} && {build}offramp test\n", path.display()))
}

fn create(path: &Path, name: &str, language: Language) -> std::io::Result<()> {
    let templates: &[_] = match language {
        Language::Steps => &STEPS,
        Language::Rust => &RUST,
        Language::Js => &JS,
        Language::Python => &PYTHON,
    };
    let fill = |template: &str| template.replace("$NAME", name).replace("offramp-example-javascript", name).into();
    sdk::write(path, &templates.iter().map(|(file, template)| (file.into(), fill(template))).collect())?;
    match language {
        Language::Steps => Ok(()),
        Language::Rust => sdk::write(&path.join(sdk::FOLDER), &sdk::rust()),
        Language::Js | Language::Python => {
            std::fs::set_permissions(path.join("build"), PermissionsExt::from_mode(0o755))?;
            sdk::write(&path.join(sdk::CONTRACT_FOLDER), &sdk::contract().1)
        }
    }
}
