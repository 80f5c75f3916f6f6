//! Reads the folder of bundled plugins, and nothing outside it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cap_std::fs::Dir;

use crate::domain::text;

/// No name leads out of it.
pub struct PluginDir(Option<(PathBuf, Dir)>);

impl PluginDir {
    /// With no path, takes `plugins` beside the running program, if there is one.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let open =
            |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(|dir| (path.into(), dir));
        Ok(Self(match path {
            Some(path) => Some(open(path).with_context(|| format!("cannot open --plugin-dir {}", path.display()))?),
            None => std::env::current_exe().ok().and_then(|program| open(&program.with_file_name("plugins")).ok()),
        }))
    }

    pub fn is_present(&self) -> bool {
        self.0.is_some()
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let Some((path, dir)) = &self.0 else {
            bail!("there are no bundled plugins here; point --plugin-dir at the folder that holds {name}.wasm")
        };
        match dir.read(format!("{name}.wasm")) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                let files = dir.entries()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
                let mut names: Vec<String> =
                    files.filter_map(|file| Some(file.strip_suffix(".wasm")?.into())).collect();
                names.sort();
                match text::closest(name, names.iter().map(String::as_str)) {
                    Some(meant) => bail!("no bundled plugin is called {name}; did you mean `{meant}`?"),
                    None => bail!("no bundled plugin is called {name}; there are: {}", names.join(", ")),
                }
            }
            read => read.with_context(|| format!("cannot read {name}.wasm in {}", path.display())),
        }
    }
}
