//! Recognises the folder of a policy's source code, in each language that `offramp new` writes.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::policy::SPEC_KEY;
use crate::support::yaml;

/// What the tools of Rust, JavaScript and Python write.
const GENERATED: [&str; 4] = ["target", "node_modules", "generated", "__pycache__"];
/// Bounds the walk, which follows links.
const DEEPEST: usize = 6;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Steps,
    Rust,
    #[value(alias = "javascript")]
    Js,
    Python,
}

impl Language {
    pub fn of(folder: &Path) -> Option<Self> {
        let has = |name: &str| folder.join(name).exists();
        match has("build") && has("wit") {
            _ if has("Cargo.toml") => Some(Self::Rust),
            true if has("package.json") => Some(Self::Js),
            true if has("requirements.txt") => Some(Self::Python),
            _ => names_bundled_module(folder).then_some(Self::Steps),
        }
    }
}

/// Any bundled module counts, since a project that moves from `steps` to a recipe has no more to build than before.
fn names_bundled_module(folder: &Path) -> bool {
    let policy = yaml::read_file(&folder.join(SPEC_KEY)).and_then(|text| yaml::document::<Value>(&text));
    policy.is_ok_and(|policy| policy["module"].as_str().is_some_and(|module| module.starts_with("bundled:")))
}

/// The files that a module in this folder is probably built from.
pub fn sources(folder: &Path) -> Vec<PathBuf> {
    let (roots, endings): (&[&str], &[&str]) = match Language::of(folder) {
        None | Some(Language::Steps) => return Vec::new(),
        Some(Language::Rust) => (&["Cargo.toml", "src", "offramp-sdk"], &[".rs", ".wit", "Cargo.toml"]),
        Some(Language::Js) => (&[""], &[".js", ".mjs", ".wit", "package-lock.json"]),
        Some(Language::Python) => (&[""], &[".py", ".wit", "requirements.txt"]),
    };
    let mut files: Vec<_> = roots.iter().flat_map(|root| walk(folder.join(root), DEEPEST)).collect();
    files.retain(|file| endings.iter().any(|ending| file.to_string_lossy().ends_with(ending)));
    files.sort();
    files
}

fn walk(path: PathBuf, depth: usize) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return Vec::from_iter(path.is_file().then_some(path)) };
    let is_own = |name: &str| depth > 0 && !name.starts_with('.') && !GENERATED.contains(&name);
    let own = entries.flatten().filter(|entry| is_own(&entry.file_name().to_string_lossy()));
    own.flat_map(|entry| walk(entry.path(), depth - 1)).collect()
}
