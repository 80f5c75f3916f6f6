//! Finds the real servers that have tests, and installs what each says that it needs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::shell::{run, search_path, step};
use crate::tools;

pub struct Server {
    pub name: String,
    /// Whether it runs on the real node, in a test binary of its own name.
    pub on_real_node: bool,
    needs: Needs,
}

/// Read from lines such as `//! From conda-forge: vault=2.0.1`, in the comment that opens a test's file.
#[derive(Default, PartialEq)]
struct Needs {
    conda: Vec<String>,
    /// These have programs of the same names as the others, so they go in the folder `apart`.
    conda_apart: Vec<String>,
    /// These take a `python` from conda-forge.
    pypi: Vec<String>,
    /// `group:artifact:version` brings its dependencies. With `:type` at the end it comes alone.
    maven: Vec<String>,
    /// These are unpacked, with whatever they need that the machine lacks.
    debian: Vec<String>,
    /// These take a `nodejs` from conda-forge.
    npm: Vec<String>,
    /// Programs, as `go install` names them.
    go: Vec<String>,
}

impl Needs {
    fn of(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let from = |source: &str| {
            let prefix = format!("//! From {source}: ");
            let lists = text.lines().filter_map(|line| line.strip_prefix(&prefix));
            lists.flat_map(str::split_whitespace).map(String::from).collect()
        };
        let (conda, pypi, maven) = (from("conda-forge"), from("PyPI"), from("Maven Central"));
        let conda_apart = from("conda-forge, apart");
        Ok(Self { conda, conda_apart, pypi, maven, debian: from("Debian"), npm: from("npm"), go: from("Go") })
    }
}

/// Each file of `testbed/tests/servers`, and each other test binary that needs something installed.
pub fn all() -> Result<Vec<Server>> {
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut servers = Vec::new();
    for entry in std::fs::read_dir("testbed/tests/servers")? {
        let file = entry?.path();
        if file.extension().is_some_and(|it| it == "rs") && name(&file) != "main" {
            servers.push(Server { name: name(&file), on_real_node: false, needs: Needs::of(&file)? });
        }
    }
    for entry in std::fs::read_dir("testbed/tests")? {
        let folder = entry?.path();
        let needs = Needs::of(&folder.join("main.rs"))?;
        if needs != Needs::default() {
            servers.push(Server { name: name(&folder), on_real_node: true, needs });
        }
    }
    servers.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(servers)
}

impl Server {
    /// Returns its folder, whose name changes with what it needs.
    pub fn install(&self) -> Result<PathBuf> {
        let (needs, mut hasher) = (&self.needs, DefaultHasher::new());
        (&needs.conda, &needs.pypi, &needs.maven).hash(&mut hasher);
        let rarer = [&needs.conda_apart, &needs.debian, &needs.npm, &needs.go];
        rarer.into_iter().flatten().for_each(|package| package.hash(&mut hasher));
        let home = tools::cache()?.join(format!("{}-{:08x}", self.name, hasher.finish() >> 32));
        if *needs == Needs::default() || home.join(".complete").exists() {
            return Ok(home);
        }
        step(&format!("Installing {} into {}", self.name, home.display()));
        if !needs.conda.is_empty() {
            tools::from_conda(&home, &needs.conda)?;
        }
        if !needs.conda_apart.is_empty() {
            tools::from_conda(&home.join("apart"), &needs.conda_apart)?;
        }
        if !needs.pypi.is_empty() {
            run(Command::new(home.join("bin/python")).args(["-m", "pip", "install", "--quiet"]).args(&needs.pypi))?;
        }
        if !needs.maven.is_empty() {
            from_maven(&home, &needs.maven)?;
        }
        if !needs.debian.is_empty() {
            tools::unpack_with_needs(&home, &needs.debian)?;
        }
        if !needs.npm.is_empty() {
            from_npm(&home, &needs.npm)?;
        }
        for program in &needs.go {
            let path = tools::path_with(&[tools::GO])?;
            run(Command::new("go").args(["install", program]).env("GOBIN", home.join("bin")).env("PATH", path))?;
        }
        std::fs::write(home.join(".complete"), "")?;
        Ok(home)
    }

    pub fn kits(&self) -> &'static [tools::Kit] {
        if self.needs.maven.is_empty() { &[] } else { &[tools::JAVA] }
    }
}

fn from_npm(home: &Path, packages: &[String]) -> Result<()> {
    let path = std::env::join_paths(std::iter::once(home.join("bin")).chain(search_path()))?;
    // Their install scripts only compile optional add-ons, which takes minutes.
    let install = ["install", "--global", "--ignore-scripts", "--loglevel=error", "--prefix"];
    run(Command::new(home.join("bin/npm")).args(install).arg(home).args(packages).env("PATH", path))
}

fn from_maven(home: &Path, artifacts: &[String]) -> Result<()> {
    let dependencies: String = artifacts.iter().map(|artifact| dependency(artifact)).collect::<Result<_>>()?;
    let project = "<groupId>dev.offramp</groupId><artifactId>server</artifactId><version>0</version>";
    let body = format!("<modelVersion>4.0.0</modelVersion>{project}<dependencies>{dependencies}</dependencies>");
    std::fs::create_dir_all(home)?;
    std::fs::write(home.join("pom.xml"), format!("<project>{body}</project>"))?;
    run(Command::new("mvn")
        .args(["--batch-mode", "--quiet", "-DoutputDirectory=maven"])
        .arg("org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
        .current_dir(home)
        .env("PATH", tools::path_with(&[tools::JAVA])?))
}

fn dependency(coordinates: &str) -> Result<String> {
    let alone = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>";
    let (group, artifact, version, more) = match coordinates.split(':').collect::<Vec<_>>()[..] {
        [group, artifact, version] => (group, artifact, version, String::new()),
        [group, artifact, version, kind] => (group, artifact, version, format!("<type>{kind}</type>{alone}")),
        _ => bail!("write `{coordinates}` as group:artifact:version, or with :type after that"),
    };
    let name = format!("<groupId>{group}</groupId><artifactId>{artifact}</artifactId>");
    Ok(format!("<dependency>{name}<version>{version}</version>{more}</dependency>"))
}
