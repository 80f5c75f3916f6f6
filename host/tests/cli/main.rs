//! The commands that need no cluster.

mod bench;
mod check;
mod compatibility;
mod contract;
mod flags;
mod layers;
mod lend;
mod manual;
mod messages;
mod parsers;
mod projects;
mod recipes;
mod replay;
mod scenario_calls;
mod scenarios;
mod secrets;
mod steps;
mod tutorial;

use std::path::{Path, PathBuf};
use std::process::Command;

const OFFRAMP: &str = env!("CARGO_BIN_EXE_offramp");

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn plugin(name: &str) -> PathBuf {
    let path = Path::new(OFFRAMP).with_file_name(format!("plugins/{name}.wasm"));
    assert!(path.exists(), "{} is missing; `cargo xtask test` builds it", path.display());
    path
}

/// An empty folder to run `offramp` in.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    /// All that it printed, as `Ok` if it succeeded. The words are split at spaces.
    fn run(&self, words: &str) -> Result<String, String> {
        let mut offramp = Command::new(OFFRAMP);
        offramp
            .args(words.split(' '))
            .current_dir(self.0.path())
            .env("OFFRAMP_CACHE_DIR", Path::new(OFFRAMP).with_file_name("cache"));
        let output = offramp.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!text.contains("panicked at"), "{text}");
        if output.status.success() { Ok(text) } else { Err(text) }
    }
}
