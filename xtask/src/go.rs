//! Builds Go programs at pinned versions into the user's cache. `go install` refuses a module that replaces others, so
//! each is built as a tool of a module that makes the same replacements.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{output, run, step};
use crate::tools;

#[derive(Clone, Copy)]
pub struct Module {
    pub name: &'static str,
    pub path: &'static str,
    pub version: &'static str,
    /// The folders of its programs.
    pub programs: &'static [&'static str],
}

impl Module {
    /// Returns a folder with its programs in `bin`, and a link to its files as `source`.
    pub fn install(&self) -> Result<PathBuf> {
        let home = tools::cache()?.join(format!("{}-{}", self.name, self.version));
        if home.join(".complete").exists() {
            return Ok(home);
        }
        step(&format!("Building {} {} into {}", self.name, self.version, home.display()));
        std::fs::remove_dir_all(&home).ok();
        std::fs::create_dir_all(&home)?;
        let (path, pinned) = (tools::path_with(&[tools::GO])?, format!("{}@{}", self.path, self.version));
        let go = |words: &[&str]| {
            let mut go = Command::new("go");
            go.args(words).current_dir(&home).env("PATH", &path).env("CGO_ENABLED", "0").env("GOBIN", home.join("bin"));
            go
        };
        run(&mut go(&["mod", "init", "tools"]))?;
        run(&mut go(&["mod", "download", &pinned]))?;
        let source = output(&mut go(&["list", "-m", "-f", "{{.Dir}}", &pinned])).context("go did not download it")?;
        std::os::unix::fs::symlink(&source, home.join("source"))?;
        run(go(&["mod", "edit", &format!("-require={pinned}")]).args(self.replacements(Path::new(&source))?))?;
        let programs = self.programs.iter().map(|program| format!("{}/{program}", self.path));
        // Kubernetes' servers go by the version that they are told that they have.
        let flags = format!("-ldflags=-s -w -X k8s.io/component-base/version.gitVersion={}", self.version);
        run(go(&["install", "-mod=mod", "-gcflags=all=-dwarf=false", &flags]).args(programs))?;
        std::fs::write(home.join(".complete"), "")?;
        Ok(home)
    }

    /// Kubernetes replaces its libraries by folders of its own, which are published as v0 of the same minor version.
    fn replacements(&self, source: &Path) -> Result<Vec<String>> {
        let text = std::fs::read_to_string(source.join("go.mod"))?;
        let replacement = |line: &str| {
            let (old, new) = line.split("//").next()?.trim().trim_start_matches("replace ").split_once(" => ")?;
            let new = match new.starts_with('.') {
                true => format!("{old}@{}", self.version.replacen("v1.", "v0.", 1)),
                false => new.replace(' ', "@"),
            };
            Some(format!("-replace={}={new}", old.replace(' ', "@")))
        };
        Ok(text.lines().filter_map(replacement).collect())
    }
}
