//! Compiles plugins and runs them, each call in a fresh instance and within its limits. It touches the compile cache,
//! the recipes and a child process, and knows nothing of Kubernetes.

mod backoff;
mod cache;
mod call;
mod child;
mod compile;
mod compiled;
mod engine;
mod policy;
mod slots;
mod vet;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Result, bail};
use tokio::task::spawn_blocking;
use wasmtime::component::Linker;

pub use cache::{evict, private_dir};
pub use call::Call;
pub use child::{COMPILE_COMMAND, compile_stdin, exit_code};
pub use compiled::Plugin;
pub use policy::Policy;

use super::Unavailable;
use super::contract::{self, Linked};
use super::guest::Guest;
pub use super::guest::{
    Effect, Endpoint, ImportTimer, IoError, Limits, LogLevel, MAX_REPLY, NoIo, PIECE, PluginIo, Redactor, Reply,
    SecretKey, Tls, json_size,
};
use crate::config::policy::{Module, PluginDir};
use crate::domain::model::{Answer, Question, Verdict};
use crate::support::sync::lock;

pub struct Sandbox {
    linker: Arc<Linker<Guest>>,
    compiler: compile::Compiler,
    runner: call::Runner,
    /// Has the recipes that policies may name.
    bundled: Arc<PluginDir>,
    /// By digest, so that policies with equal modules share them.
    plugins: Mutex<HashMap<String, Weak<Plugin>>>,
}

impl Sandbox {
    /// `program` is the `offramp` binary, which compiles in a child process.
    pub fn new(limits: Limits, program: PathBuf, cache_dir: Option<PathBuf>, bundled: Arc<PluginDir>) -> Result<Self> {
        let engine = engine::for_running(&limits)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        contract::add_to_linker(&mut linker)?;
        Ok(Self {
            compiler: compile::Compiler::new(program, cache::Cache::open(cache_dir, &engine)?, &limits),
            runner: call::Runner::new(engine, limits)?,
            bundled,
            plugins: Mutex::default(),
            linker: Arc::new(linker),
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.runner.limits
    }

    /// The plugin of this digest, if some policy is using it.
    pub fn loaded(&self, digest: &str) -> Option<Arc<Plugin>> {
        lock(&self.plugins).get(digest).and_then(Weak::upgrade)
    }

    pub async fn compile(&self, module: Module) -> Result<Arc<Plugin>> {
        if let Some(plugin) = self.loaded(&module.digest) {
            return Ok(plugin);
        }
        let (digest, module, linker) = (module.digest.clone(), Arc::new(module), self.linker.clone());
        let component = self.compiler.component(self.linker.engine(), &module).await?;
        let link = move || {
            Linked::new(&linker, &component, module.abilities, module.contract())
                .map(|linked| Plugin::new(&module, linked))
        };
        let plugin = Arc::new(spawn_blocking(link).await??);
        let mut plugins = lock(&self.plugins);
        plugins.retain(|_, plugin| plugin.strong_count() > 0);
        Ok(plugins.entry(digest).or_insert_with(|| Arc::downgrade(&plugin)).upgrade().unwrap_or(plugin))
    }

    /// Frees the code of each plugin that has not been asked anything for this many sweeps.
    pub(crate) fn page_out_idle(&self, sweeps: u32) {
        let plugins: Vec<_> = lock(&self.plugins).values().filter_map(Weak::upgrade).collect();
        plugins.iter().for_each(|plugin| plugin.sweep(sweeps));
    }

    /// Whatever goes wrong is a `Failed` answer.
    pub async fn ask(&self, call: Call<'_>, io: Box<dyn PluginIo>) -> Answer {
        self.runner.ask(call, io).await.answer
    }

    /// Starts the plugin once, and has it check its settings. A policy with flaws is accepted.
    pub async fn accept(&self, namespace: &str, name: &str, text: &str, plugin: Arc<Plugin>) -> Result<Arc<Policy>> {
        self.accept_with(namespace, name, text, plugin, Box::new(NoIo)).await
    }

    /// For whoever wants the plugin's log. `io` must refuse every effect, as the host does.
    pub(crate) async fn accept_with(
        &self,
        namespace: &str,
        name: &str,
        text: &str,
        plugin: Arc<Plugin>,
        io: Box<dyn PluginIo>,
    ) -> Result<Arc<Policy>> {
        let (namespace, name, text, bundled) = (namespace.into(), name.into(), text.into(), self.bundled.clone());
        let policy = Arc::new(spawn_blocking(move || Policy::parse(namespace, name, text, plugin, &bundled)).await??);
        let call = Call { policy: &policy, question: &Question::Validate, read_only: true };
        let call::Ended { answer, remarks, crowded_out } = self.runner.ask(call, io).await;
        match answer.verdict {
            Verdict::Done => Arc::unwrap_or_clone(policy).validated(remarks).map(Arc::new),
            Verdict::Blocked => {
                bail!("the plugin refuses its settings: {}", crate::support::yaml::explain(&answer.reason))
            }
            _ if crowded_out => bail!(Unavailable(format!("the plugin cannot start: {}", answer.reason))),
            _ => bail!("the plugin cannot start: {}", answer.reason),
        }
    }
}
