//! The sandbox, as every command that loads a plugin sets it up.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kube::Client;

use crate::modules::Modules;
use crate::names::Install;
use crate::policy::PluginDir;
use crate::sandbox::{Limits, Sandbox};

#[derive(clap::Args)]
pub struct SandboxArgs {
    /// The folder of bundled plugins [default: `plugins` beside this program]
    #[arg(long, env = "OFFRAMP_PLUGIN_DIR", value_name = "DIR")]
    plugin_dir: Option<PathBuf>,
    /// Where compiled plugins are kept [default: `offramp` in the user's cache folder]
    #[arg(long, env = "OFFRAMP_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
}

impl SandboxArgs {
    pub fn open(&self, _cluster: Option<(&Client, &Install)>) -> Result<(Sandbox, Modules)> {
        let users_cache = || {
            let base = std::env::var_os("XDG_CACHE_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
            Some(base.join("offramp")).filter(|dir| std::fs::create_dir_all(dir).is_ok())
        };
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        let sandbox = Sandbox::new(self.limits.clone(), program, self.cache_dir.clone().or_else(users_cache))?;
        Ok((
            sandbox,
            Modules { bundled: PluginDir::open(self.plugin_dir.as_deref())?, max_size: self.limits.max_module() },
        ))
    }
}
