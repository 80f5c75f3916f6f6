//! Runs in the compiler's child process, under limits on memory and processor time. It touches only its standard
//! streams, and its exit code alone tells the parent what went wrong.

use std::io::{ErrorKind, Read, Write};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::engine;

/// The hidden subcommand that calls [`compile_stdin`].
pub const COMPILE_COMMAND: &str = "compile-stdin";

pub const INVALID: u8 = 1;
pub const OUT_OF_MEMORY: u8 = 3;
/// Such as a full disk.
pub const IO_FAILED: u8 = 4;

/// The code to exit with when [`compile_stdin`] fails.
pub fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<std::io::Error>() {
        Some(error) if error.kind() == ErrorKind::OutOfMemory => OUT_OF_MEMORY,
        Some(_) => IO_FAILED,
        None => INVALID,
    }
}

/// Reads a component on standard input, and writes native code on standard output.
pub fn compile_stdin(memory_mib: u64, cpu_seconds: u64) -> Result<()> {
    // The limit on processor time ends a child whose parent was killed.
    for (resource, limit) in [(Resource::Data, memory_mib << 20), (Resource::Cpu, cpu_seconds), (Resource::Core, 0)] {
        let limit = limit.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX));
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let code = engine::for_compiling()?.precompile_component(&bytes);
    let code = code.map_err(|error| match error.is::<wasmtime::OutOfMemory>() {
        true => std::io::Error::from(ErrorKind::OutOfMemory).into(),
        false => anyhow::Error::from(error),
    })?;
    let mut stdout = std::io::stdout();
    stdout.write_all(&code).and_then(|()| stdout.flush()).context("cannot write to the compile cache")
}
