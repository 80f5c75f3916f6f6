//! Compiles in a child process, because a hostile module can hang a compiler or exhaust its memory.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
use super::child::{COMPILE_COMMAND, INVALID, OUT_OF_MEMORY};
use crate::config::policy::Module;
use crate::plugin::guest::Limits;

/// A module up to this size gets a quarter of the memory, so that a few compile side by side.
const SMALL: usize = 1 << 20;

pub struct Compiler {
    program: PathBuf,
    cache: Arc<Cache>,
    timeout: Duration,
    memory_mib: u32,
    call_memory: usize,
    quarters: Semaphore,
}

impl Compiler {
    pub fn new(program: PathBuf, cache: Cache, limits: &Limits) -> Self {
        let (timeout, memory_mib) = (limits.compile_timeout, limits.compile_memory_mib.into());
        Self {
            program,
            cache: Arc::new(cache),
            timeout,
            memory_mib,
            call_memory: limits.call_memory(),
            quarters: Semaphore::new(4),
        }
    }

    pub async fn component(&self, engine: &Engine, module: Module) -> Result<Component> {
        let module = Arc::new(module);
        if let Some(loaded) = self.load(engine, &module).await? {
            return loaded;
        }
        // Leaving a quarter free keeps one large module from delaying every small one.
        let quarters = if module.bytes.len() <= SMALL { 1 } else { 3 };
        let _permit = self.quarters.acquire_many(quarters).await?;
        // An equal module may have been compiled while this one waited.
        if let Some(loaded) = self.load(engine, &module).await? {
            return loaded;
        }
        self.compile(&module, self.memory_mib * quarters / 4).await?;
        self.load(engine, &module).await?.context("the compile cache lost its new entry")?
    }

    async fn load(&self, engine: &Engine, module: &Arc<Module>) -> Result<Option<Result<Component>>> {
        let (cache, engine, module, call_memory) =
            (self.cache.clone(), engine.clone(), module.clone(), self.call_memory);
        let load = move || {
            let why = || match module.largest_memory() > call_memory as u64 {
                true => "the module starts with more memory than a call may have; raise the host's --call-memory-mib",
                false => "the module is past a limit of the sandbox",
            };
            cache.load(&engine, &module.digest).map(|loaded| loaded.with_context(why))
        };
        Ok(tokio::task::spawn_blocking(load).await?)
    }

    async fn compile(&self, module: &Module, memory_mib: u32) -> Result<()> {
        let draft = self.cache.draft()?;
        let mut child = tokio::process::Command::new(&self.program)
            .args([COMPILE_COMMAND, &memory_mib.to_string(), &self.timeout.as_secs().saturating_add(1).to_string()])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(draft.as_file().try_clone()?.into_std())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {} to compile", self.program.display()))?;
        let mut stdin = child.stdin.take().context("the compiler has no input")?;
        let run = async {
            // If the child stops reading, its exit says why.
            stdin.write_all(&module.bytes).await.ok();
            drop(stdin);
            child.wait_with_output().await
        };
        let Ok(output) = tokio::time::timeout(self.timeout, run).await else {
            let limit = humantime::format_duration(self.timeout);
            bail!("the module takes more than {limit} to compile; the host's --compile-timeout raises that");
        };
        let output = output?;
        let complaint = crate::domain::text::line(&String::from_utf8_lossy(&output.stderr), 400);
        // Rust aborts when an allocation fails.
        let aborted = output.status.signal() == Some(Signal::ABORT.as_raw());
        match output.status.code().and_then(|code| u8::try_from(code).ok()).or(aborted.then_some(OUT_OF_MEMORY)) {
            Some(0) => self.cache.commit(&module.digest, draft),
            Some(OUT_OF_MEMORY) => bail!(
                "the module needs more than {memory_mib} MiB to compile; raise the host's --compile-memory-mib and its memory limit"
            ),
            Some(INVALID) => bail!("the module is not a valid component: {complaint}"),
            _ => bail!("the compiler stopped on the module ({}): {complaint}", output.status),
        }
    }
}
