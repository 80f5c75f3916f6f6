//! Runs plugins, each call in a fresh instance. It knows nothing of Kubernetes.

mod answers;
mod bindings;
mod cache;
mod call;
mod compile;
mod effect;
mod engine;
mod guest;
mod imports;
mod limits;
mod lower;
mod permits;
mod redact;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result, bail};
use wasmtime::component::{InstancePre, Linker};

pub use cache::{evict, private_dir};
pub use call::Call;
pub use compile::{COMPILE_COMMAND, compile_stdin};
pub use effect::*;
pub use limits::Limits;
pub use redact::Redactor;

use crate::config::policy::{Module, Spec};
use crate::domain::model::{Interfaces, Question, Verdict};
use crate::support::sync::lock;

pub struct Sandbox {
    limits: Limits,
    linker: Linker<guest::Guest>,
    ticker: engine::Ticker,
    compiler: compile::Compiler,
    permits: permits::Permits,
    /// By digest, so that policies with equal modules share them.
    plugins: Mutex<HashMap<String, Weak<Plugin>>>,
}

/// A compiled module.
pub struct Plugin {
    pub digest: String,
    pub abilities: Interfaces,
    instance: InstancePre<guest::Guest>,
    exports: bindings::Exports,
    /// Calls of [`Sandbox::page_out_idle`] since it was last asked anything.
    idle_sweeps: AtomicU32,
}

impl Plugin {
    /// The kernel reads the code back from the cache's file when it is next run, even if that has been deleted.
    fn page_out(&self) {
        #[cfg(target_os = "linux")]
        {
            let image = self.instance.component().image_range();
            let length = image.end.addr() - image.start.addr();
            // SAFETY: the range stays mapped while `self` lives, and this advice never changes what memory holds.
            unsafe { rustix::mm::madvise(image.start.cast_mut().cast(), length, rustix::mm::Advice::LinuxPageOut) }
                .ok();
        }
    }
}

/// A plugin with settings that it has accepted.
pub struct Policy {
    pub namespace: String,
    pub name: String,
    /// `policy.yaml`, as written and as read.
    pub text: String,
    pub spec: Spec,
    /// Of the module and `policy.yaml` together.
    pub digest: String,
    pub plugin: Arc<Plugin>,
    settings: String,
}

impl Sandbox {
    /// `program` is the `offramp` binary, which compiles in a child process.
    pub fn new(limits: Limits, program: PathBuf, cache_dir: Option<PathBuf>) -> Result<Self> {
        let engine = engine::for_running(&limits)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::add_to_linker(&mut linker)?;
        Ok(Self {
            ticker: engine::Ticker::start(&engine)?,
            compiler: compile::Compiler::new(program, cache::Cache::open(cache_dir, &engine)?, &limits),
            permits: permits::Permits::new(&limits),
            plugins: Mutex::default(),
            limits,
            linker,
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The plugin of this digest, if some policy is using it.
    pub fn loaded(&self, digest: &str) -> Option<Arc<Plugin>> {
        lock(&self.plugins).get(digest).and_then(Weak::upgrade)
    }

    pub async fn compile(&self, module: Module) -> Result<Arc<Plugin>> {
        if let Some(plugin) = self.loaded(&module.digest) {
            return Ok(plugin);
        }
        let (digest, abilities) = (module.digest.clone(), module.abilities);
        let component = self.compiler.component(self.linker.engine(), module).await?;
        let instance = (self.linker.instantiate_pre(&component).map_err(anyhow::Error::from))
            .context("the module needs an import that the host does not offer")?;
        let exports = bindings::Exports::find(&instance, abilities).context("the module does not fit the contract")?;
        let plugin = Arc::new(Plugin { digest: digest.clone(), abilities, instance, exports, idle_sweeps: 0.into() });
        let mut plugins = lock(&self.plugins);
        plugins.retain(|_, plugin| plugin.strong_count() > 0);
        Ok(plugins.entry(digest).or_insert_with(|| Arc::downgrade(&plugin)).upgrade().unwrap_or(plugin))
    }

    /// Frees the code of each plugin that has not been asked anything for this many sweeps.
    pub(crate) fn page_out_idle(&self, sweeps: u32) {
        let plugins: Vec<_> = lock(&self.plugins).values().filter_map(Weak::upgrade).collect();
        let is_due = |plugin: &&Arc<Plugin>| plugin.idle_sweeps.fetch_add(1, Ordering::Relaxed) == sweeps;
        plugins.iter().filter(is_due).for_each(|plugin| plugin.page_out());
    }

    /// Starts the plugin once, and has it check its settings.
    pub async fn accept(&self, namespace: &str, name: &str, text: &str, plugin: Arc<Plugin>) -> Result<Arc<Policy>> {
        let spec = Spec::parse(text)?;
        let digest = crate::config::policy::digest(format!("{}\n{text}", plugin.digest).as_bytes());
        let settings = spec.settings_json();
        let policy = Arc::new(Policy {
            namespace: namespace.into(),
            name: name.into(),
            text: text.into(),
            spec,
            digest,
            plugin,
            settings,
        });
        let call = Call { policy: &policy, question: &Question::Validate, read_only: true };
        let answer = self.ask(call, Box::new(NoIo)).await;
        match answer.verdict {
            Verdict::Done => Ok(policy),
            Verdict::Blocked => {
                bail!("the plugin refuses its settings: {}", crate::support::yaml::explain(&answer.reason))
            }
            _ => bail!("the plugin cannot start: {}", answer.reason),
        }
    }
}
