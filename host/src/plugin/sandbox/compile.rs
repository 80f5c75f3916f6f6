//! Compiles in a child process, because a hostile module can hang a compiler or exhaust its memory.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
use super::{Limits, engine};
use crate::config::policy::Module;

/// The hidden subcommand that calls [`compile_stdin`].
pub const COMPILE_COMMAND: &str = "compile-stdin";
/// A module up to this size gets a quarter of the memory, so that a few compile side by side.
const SMALL: usize = 1 << 20;

pub struct Compiler {
    program: PathBuf,
    cache: Arc<Cache>,
    timeout: Duration,
    memory_mib: u32,
    quarters: Semaphore,
}

impl Compiler {
    pub fn new(program: PathBuf, cache: Cache, limits: &Limits) -> Self {
        let (timeout, memory_mib) = (limits.compile_timeout, limits.compile_memory_mib.into());
        Self { program, cache: Arc::new(cache), timeout, memory_mib, quarters: Semaphore::new(4) }
    }

    pub async fn component(&self, engine: &Engine, module: Module) -> Result<Component> {
        if let Some(loaded) = self.load(engine, &module.digest).await? {
            return loaded;
        }
        // Leaving a quarter free keeps one large module from delaying every small one.
        let quarters = if module.bytes.len() <= SMALL { 1 } else { 3 };
        let _permit = self.quarters.acquire_many(quarters).await?;
        // An equal module may have been compiled while this one waited.
        if let Some(loaded) = self.load(engine, &module.digest).await? {
            return loaded;
        }
        self.compile(&module, self.memory_mib * quarters / 4).await?;
        self.load(engine, &module.digest).await?.context("the compile cache lost its new entry")?
    }

    async fn load(&self, engine: &Engine, digest: &str) -> Result<Option<Result<Component>>> {
        let (cache, engine, digest) = (self.cache.clone(), engine.clone(), digest.to_string());
        let loaded = tokio::task::spawn_blocking(move || cache.load(&engine, &digest)).await?;
        Ok(loaded.map(|loaded| {
            loaded.map_err(|error| match format!("{error:#}").contains("exceeds the limit of 0x") {
                true => error.context(
                    "the module starts with more memory than a call may have; raise the host's --call-memory-mib",
                ),
                false => error.context("the module is past a limit of the sandbox"),
            })
        }))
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
        match output.status.code() {
            Some(0) => self.cache.commit(&module.digest, draft),
            _ if complaint.contains("memory allocation") || complaint.contains("out of memory") => bail!(
                "the module needs more than {memory_mib} MiB to compile; raise the host's --compile-memory-mib and its memory limit"
            ),
            Some(1) => bail!("the module is not a valid component: {}", complaint.trim_start_matches("error: ")),
            _ => bail!("the compiler stopped on the module ({}): {complaint}", output.status),
        }
    }
}

/// The child's side: a component on standard input, native code on standard output.
pub fn compile_stdin(memory_mib: u64, cpu_seconds: u64) -> Result<()> {
    // The limit on processor time ends a child whose parent was killed.
    for (resource, limit) in [(Resource::Data, memory_mib << 20), (Resource::Cpu, cpu_seconds), (Resource::Core, 0)] {
        let limit = limit.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX));
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let code = engine::for_compiling()?.precompile_component(&bytes)?;
    let mut stdout = std::io::stdout();
    stdout.write_all(&code).and_then(|()| stdout.flush()).context("cannot write to the compile cache")
}
