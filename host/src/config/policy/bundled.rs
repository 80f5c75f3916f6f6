//! Reads the bundled plugins and recipes: those that the program carries, and those in a folder that is put before them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use cap_std::fs::Dir;

use super::recipe::{self, Recipe};
use super::spec::{ModuleRef, Spec};
use crate::domain::text;
use crate::support::yaml;

const PLUGIN: &str = ".wasm";
const RECIPE: &str = ".yaml";

static CARRIED: include_dir::Dir = include_dir::include_dir!("$OUT_DIR/bundled");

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

    /// The plugin of this name, or the one that runs the recipe of this name.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let name = if self.file(name, RECIPE)?.is_some() { recipe::PLUGIN } else { name };
        self.file(name, PLUGIN)?.ok_or_else(|| self.unknown("bundled plugin", name, &[PLUGIN, RECIPE]))
    }

    /// Reads a `policy.yaml`, with all that its recipe adds if it names one. Errors call the file `name`.
    pub fn spec(&self, text: &str, name: &str) -> Result<Spec> {
        let spec = Spec::parse_named(text, name)?;
        let Some(ModuleRef::Bundled(bundled)) = &spec.module else { return Ok(spec) };
        match self.find_recipe(bundled)? {
            Some(recipe) => recipe.apply(spec, text).with_context(|| name.to_string()),
            None => Ok(spec),
        }
    }

    pub fn recipe(&self, name: &str) -> Result<Recipe> {
        self.find_recipe(name)?.ok_or_else(|| self.unknown("recipe", name, &[RECIPE]))
    }

    /// By name.
    pub fn recipes(&self) -> Result<Vec<Recipe>> {
        self.names(&[RECIPE]).iter().map(|name| self.recipe(name)).collect()
    }

    fn find_recipe(&self, name: &str) -> Result<Option<Recipe>> {
        self.file(name, RECIPE)?.map(|bytes| Recipe::parse(name, &yaml::decode(&bytes)?)).transpose()
    }

    fn file(&self, name: &str, ending: &str) -> Result<Option<Vec<u8>>> {
        let carried = || CARRIED.get_file(format!("{name}{ending}")).map(|file| file.contents().to_vec());
        let Some((path, dir)) = &self.0 else { return Ok(carried()) };
        match dir.read(format!("{name}{ending}")) {
            Err(error) if [ErrorKind::NotFound, ErrorKind::InvalidFilename].contains(&error.kind()) => Ok(carried()),
            read => read.map(Some).with_context(|| format!("cannot read {name}{ending} in {}", path.display())),
        }
    }

    fn names(&self, endings: &[&str]) -> Vec<String> {
        let entries = self.0.iter().flat_map(|(_, dir)| dir.entries()).flatten().flatten();
        let files = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let files = files.chain(CARRIED.files().map(|file| file.path().to_string_lossy().into_owned()));
        let mut names: Vec<String> =
            files.filter_map(|file| endings.iter().find_map(|it| file.strip_suffix(it)).map(Into::into)).collect();
        names.sort();
        names.dedup();
        names
    }

    fn unknown(&self, what: &str, name: &str, endings: &[&str]) -> anyhow::Error {
        let names = self.names(endings);
        match text::closest(name, names.iter().map(String::as_str)) {
            Some(meant) => anyhow!("no {what} is called {name}; did you mean `{meant}`?"),
            None => anyhow!("no {what} is called {name}; there are: {}", names.join(", ")),
        }
    }
}
