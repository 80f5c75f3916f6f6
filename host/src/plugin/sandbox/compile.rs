//! Compiles in a child process, because a hostile module can hang a compiler or exhaust its memory. A failure that the
//! machine may have caused is an [`Unavailable`], and only one that the module surely caused is a refusal.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::backoff::Backoff;
use super::cache::Cache;
use super::child::{COMPILE_COMMAND, INVALID, IO_FAILED, OUT_OF_MEMORY};
use super::engine::RESERVATION_VARIABLE;
use super::slots::Slots;
use crate::config::policy::Module;
use crate::plugin::Unavailable;
use crate::plugin::guest::Limits;

pub struct Compiler {
    program: PathBuf,
    cache: Arc<Cache>,
    timeout: Duration,
    memory_mib: u32,
    call_memory: usize,
    slots: Slots,
    backoff: Backoff,
}

impl Compiler {
    pub fn new(program: PathBuf, cache: Cache, limits: &Limits) -> Self {
        Self {
            program,
            cache: Arc::new(cache),
            timeout: limits.compile_timeout,
            memory_mib: limits.compile_memory_mib.into(),
            call_memory: limits.call_memory(),
            slots: Slots::new(),
            backoff: Backoff::default(),
        }
    }

    pub async fn component(&self, engine: &Engine, module: &Arc<Module>) -> Result<Component> {
        if let Some(component) = self.load(engine, module).await? {
            return Ok(component);
        }
        let is_retry = self.backoff.check(&module.digest)?;
        let slot = self.slots.acquire(module.bytes.len(), is_retry).await?;
        // An equal module may have been compiled, or have failed, while this one waited.
        if let Some(component) = self.load(engine, module).await? {
            return Ok(component);
        }
        self.backoff.check(&module.digest)?;
        let began = Instant::now();
        let compiled = async {
            self.compile(engine, module, self.memory_mib * slot.quarters / 4).await?;
            self.load(engine, module)
                .await?
                .ok_or_else(|| anyhow!(Unavailable("the compile cache lost its new entry".into())))
        };
        let compiled = compiled.await;
        match compiled.as_ref().err().and_then(anyhow::Error::downcast_ref) {
            Some(fault) => self.backoff.failed(&module.digest, began.elapsed(), fault),
            None => self.backoff.forget(&module.digest),
        }
        compiled
    }

    async fn load(&self, engine: &Engine, module: &Arc<Module>) -> Result<Option<Component>> {
        let (cache, engine, module, call_memory) =
            (self.cache.clone(), engine.clone(), module.clone(), self.call_memory);
        spawn_blocking(move || {
            cache.load(&engine, &module.digest).transpose().map_err(|error| match &error {
                _ if error.chain().any(|cause| cause.is::<std::io::Error>() || cause.is::<rustix::io::Errno>()) => {
                    Unavailable(format!("cannot load from the compile cache: {error:#}")).into()
                }
                _ if module.largest_memory() > call_memory as u64 => error.context(
                    "the module starts with more memory than a call may have; raise the host's --call-memory-mib",
                ),
                _ => error.context("the module is past a limit of the sandbox"),
            })
        })
        .await?
    }

    async fn compile(&self, engine: &Engine, module: &Module, memory_mib: u32) -> Result<()> {
        let unwritable = |error| Unavailable(format!("cannot write to the compile cache: {error}"));
        let (cache, digest) = (self.cache.clone(), module.digest.clone());
        let draft = spawn_blocking(move || cache.draft()).await?.map_err(unwritable)?;
        let stdout = draft.try_clone().map_err(unwritable)?.into_std();
        let Ok(output) = tokio::time::timeout(self.timeout, self.run_child(engine, module, memory_mib, stdout)).await
        else {
            let limit = humantime::format_duration(self.timeout);
            bail!(Unavailable(format!(
                "the module takes more than {limit} to compile; the host's --compile-timeout raises that"
            )));
        };
        let program = self.program.display();
        judge(&output.map_err(|error| Unavailable(format!("cannot run {program} to compile: {error}")))?, memory_mib)?;
        let cache = self.cache.clone();
        Ok(spawn_blocking(move || cache.commit(&digest, draft)).await?.map_err(unwritable)?)
    }

    async fn run_child(
        &self,
        engine: &Engine,
        module: &Module,
        memory_mib: u32,
        stdout: std::fs::File,
    ) -> Result<Output> {
        let mut child = tokio::process::Command::new(&self.program)
            .args([COMPILE_COMMAND, &memory_mib.to_string(), &self.timeout.as_secs().saturating_add(1).to_string()])
            .env_clear()
            .env(RESERVATION_VARIABLE, engine.get_memory_reservation().to_string())
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut stdin = child.stdin.take().context("it has no input")?;
        // If the child stops reading, its exit says why.
        stdin.write_all(&module.bytes).await.ok();
        drop(stdin);
        Ok(child.wait_with_output().await?)
    }
}

fn judge(Output { status, stderr, .. }: &Output, memory_mib: u32) -> Result<()> {
    let complaint = crate::domain::text::line(&String::from_utf8_lossy(stderr), 400);
    // Rust aborts when an allocation fails.
    let aborted = status.signal() == Some(Signal::ABORT.as_raw());
    match status.code().and_then(|code| u8::try_from(code).ok()).or(aborted.then_some(OUT_OF_MEMORY)) {
        Some(0) => Ok(()),
        Some(OUT_OF_MEMORY) => bail!(
            "the module needs more than {memory_mib} MiB to compile; raise the host's --compile-memory-mib and its memory limit"
        ),
        Some(INVALID) => bail!("the module is not a valid component: {complaint}"),
        Some(IO_FAILED) => bail!(Unavailable(complaint)),
        Some(_) => bail!("the compiler stopped on the module ({status}): {complaint}"),
        None => bail!(Unavailable(format!("the compiler was killed ({status})"))),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::engine;
    use super::*;

    /// A compiler whose child is this shell script, which may keep files in `$0.*`.
    fn scripted(dir: &Path, script: &str, timeout: Duration) -> impl AsyncFn() -> Result<()> {
        // A file that this process had open for writing could still be busy in another test's child.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        let program = dir.join("compiler");
        assert!(
            std::process::Command::new("sh").args(["-c", write]).arg(&program).arg(script).status().unwrap().success()
        );
        let (engine, limits) =
            (engine::for_compiling().unwrap(), Limits { compile_timeout: timeout, ..Limits::default() });
        let bytes = b"\0asm\x0d\0\x01\0".to_vec();
        std::fs::write(dir.join("compiler.code"), engine.precompile_component(&bytes).unwrap()).unwrap();
        let compiler = Compiler::new(program, Cache::open(Some(dir.into()), &engine).unwrap(), &limits);
        let module =
            Arc::new(Module { bytes, digest: "empty".into(), abilities: Default::default(), imports: Vec::new() });
        async move || compiler.component(&engine, &module).await.map(drop)
    }

    #[tokio::test]
    async fn only_what_the_module_surely_caused_is_a_refusal() {
        let (long, short) = (Duration::from_secs(600), Duration::from_millis(1));
        for (script, timeout, transient) in [
            ("kill -KILL $$", long, true),
            ("exec /bin/sleep 600", short, true),
            ("exit 4", long, true),
            ("/bin/rm -r ${0%/*}/compiled", long, true),
            ("exit 1", long, false),
            ("exit 3", long, false),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let error = scripted(dir.path(), script, timeout)().await.unwrap_err();
            assert_eq!(error.is::<Unavailable>(), transient, "{script}: {error}");
        }
    }

    #[tokio::test]
    async fn a_compile_that_was_killed_is_run_again_after_a_wait() {
        let dir = tempfile::tempdir().unwrap();
        let script = "[ -e $0.ran ] && exec /bin/cat $0.code; : > $0.ran; kill -KILL $$";
        let compile = scripted(dir.path(), script, Duration::from_secs(600));
        assert!(compile().await.unwrap_err().is::<Unavailable>());
        // Work on a blocking thread does not advance a paused clock.
        tokio::time::pause();
        assert!(compile().await.unwrap_err().to_string().contains("was killed"));
        tokio::time::advance(Duration::from_secs(3000)).await;
        tokio::time::resume();
        compile().await.unwrap();
    }
}
