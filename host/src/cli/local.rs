//! Sets up the sandbox for every command that loads a plugin, so that each loads it as the host would.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kube::Client;

use super::freshness;
use crate::config::names::Install;
use crate::config::policy::{MODULE_KEY, Module, PluginDir, Spec, lint};
use crate::plugin::fetch::{Modules, Puller, Registries};
use crate::plugin::sandbox::{Limits, Policy, Sandbox};

#[derive(clap::Args)]
pub struct BundledArgs {
    /// A folder of plugins and recipes that go before the program's own [default: any `plugins` beside it]
    #[arg(long, env = "OFFRAMP_PLUGIN_DIR", value_name = "DIR")]
    plugin_dir: Option<PathBuf>,
}

impl BundledArgs {
    pub fn open(&self) -> Result<PluginDir> {
        PluginDir::open(self.plugin_dir.as_deref())
    }
}

#[derive(clap::Args)]
pub struct SandboxArgs {
    #[command(flatten)]
    bundled: BundledArgs,
    /// Where compiled plugins are kept [default: `offramp` in the user's cache folder]
    #[arg(long, env = "OFFRAMP_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    limits: Limits,
}

pub struct Local {
    pub sandbox: Sandbox,
    pub modules: Modules,
}

impl SandboxArgs {
    pub fn local(&self) -> Result<Local> {
        self.open(None)
    }

    /// With a cluster, pull Secrets are read from it.
    pub fn open(&self, cluster: Option<(Client, Install)>) -> Result<Local> {
        let users_cache = || {
            let base = std::env::var_os("XDG_CACHE_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
            Some(base.join("offramp")).filter(|dir| std::fs::create_dir_all(dir).is_ok())
        };
        let cache_dir = self.cache_dir.clone().or_else(users_cache);
        let puller = Puller::new(self.registries.clone(), cluster, cache_dir.as_deref())?;
        let bundled = Arc::new(self.bundled.open()?);
        let modules = Modules { bundled: bundled.clone(), puller, max_size: self.limits.max_module() };
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        Ok(Local { sandbox: Sandbox::new(self.limits.clone(), program, cache_dir, bundled)?, modules })
    }
}

/// Where a policy was read from.
pub struct PolicyFile {
    /// What errors call it.
    pub name: String,
    /// Its module, unless it names another.
    pub module: PathBuf,
}

impl PolicyFile {
    pub fn at(path: &Path) -> Self {
        let name = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        Self { name, module: path.with_file_name(MODULE_KEY) }
    }

    pub fn parse(&self, text: &str) -> Result<Spec> {
        Spec::parse_named(text, &self.name)
    }
}

impl Local {
    /// Reads `wasm`, or else the module beside the policy, which must not be older than its sources.
    pub fn read(&self, policy: &PolicyFile, wasm: Option<&Path>) -> Result<Module> {
        let file = wasm.unwrap_or(&policy.module);
        let advice = || {
            let (file, policy) = (file.display(), &policy.name);
            format!("cannot read {file}; run `offramp build`, give --wasm, or set `module:` in {policy}")
        };
        let bytes = std::fs::read(file).with_context(advice)?;
        match wasm {
            Some(_) => freshness::warn(file, &bytes),
            None => freshness::require(file, &bytes)?,
        }
        Module::read(&bytes, self.modules.max_size)
    }

    /// A `wasm` file stands in for any module that the policy names.
    pub async fn module(&self, spec: &Spec, file: &PolicyFile, wasm: Option<&Path>) -> Result<Module> {
        match wasm.is_some() || spec.module.is_none() {
            true => self.read(file, wasm),
            false => self.modules.module("default", spec, None).await,
        }
    }

    /// Loads the policy that was read from `file`.
    pub async fn load(&self, text: &str, file: &PolicyFile, wasm: Option<&Path>) -> Result<(Arc<Policy>, Module)> {
        let module = self.module(&self.modules.bundled.spec(text, &file.name)?, file, wasm).await?;
        let plugin = self.sandbox.compile(module.clone()).await?;
        Ok((self.sandbox.accept("default", "policy", text, plugin).await?, module))
    }
}

/// A host would load such a policy if it were already stored, but nobody should ship a new one.
pub fn refuse_flaws(flaws: &[String]) -> Result<()> {
    ensure!(flaws.is_empty(), "the settings are flawed: {}", flaws.join("\nalso: "));
    Ok(())
}

pub fn warning_lines(spec: &Spec, imports: lint::Imports) -> String {
    let line = |warning| format!("warning: {}\n", crate::domain::text::reason(warning));
    lint::warnings(spec, imports).into_iter().map(line).collect()
}
