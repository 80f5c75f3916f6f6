//! Sets what one plugin may use. `docs/limits.md` gives the reasons.

use std::time::Duration;

use humantime::parse_duration;

/// How long a guest computes before it yields its thread.
pub const TICK: Duration = Duration::from_millis(10);
/// Bytes of `state`.
pub const STATE: usize = 4 << 10;
/// Bytes in one answer, one request, one response or one command's output.
pub const MESSAGE: usize = 4 << 20;
/// Bytes that one call may read in all.
pub const READ_TOTAL: usize = 32 << 20;
/// Bytes that it may download besides, piece by piece.
pub const DOWNLOAD_TOTAL: usize = 512 << 20;
pub const PIECE: usize = 256 << 10;
pub const IMPORT_CALLS: u32 = 10_000;
/// Of those, the ones that may reach the API server.
pub const API_CALLS: u32 = 200;
pub const OPEN_STREAMS: usize = 32;
/// Pods that one entry of `allow.companions` may select.
pub const COMPANIONS: usize = 500;
pub const LOG_LINES: u32 = 100;
pub const LOG_LINE: usize = 1 << 10;
pub const IO_TIMEOUT: Duration = Duration::from_secs(10);
/// What one import may wait for the API server in all, apart from its own timeout.
pub const API_TIMEOUT: Duration = Duration::from_secs(30);
/// The flaws that a plugin may report of its settings.
pub const FLAWS: usize = 8;
pub const TABLE_ELEMENTS: usize = 50_000;
pub const TABLES: u32 = 8;
pub const MEMORIES: u32 = 2;
pub const CORE_INSTANCES: u32 = 100;
/// Memory up to here is not drawn from the shared allowance, so large plugins cannot starve small ones.
pub const FREE_MEMORY: usize = 2 << 20;

#[derive(Clone, Debug, clap::Parser)]
#[command(next_help_heading = "Limits on plugins", about = None, long_about = None)]
pub struct Limits {
    /// Time for one call, waiting included
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub call_timeout: Duration,
    /// Processor time for one call
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration)]
    pub call_cpu: Duration,
    /// Memory for one call
    #[arg(long, value_name = "MIB", default_value_t = 64, value_parser = clap::value_parser!(u16).range(2..=4096))]
    pub call_memory_mib: u16,
    /// Memory for all calls together; one namespace may use half
    #[arg(long, value_name = "MIB", default_value_t = 256)]
    pub total_call_memory_mib: u16,
    /// Calls at once; one namespace may make a quarter of them
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u16).range(4..=4096))]
    pub max_calls: u16,
    /// Size of a module, unpacked
    #[arg(long, value_name = "MIB", default_value_t = 32)]
    pub max_module_mib: u16,
    /// Time to compile one module
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_duration)]
    pub compile_timeout: Duration,
    /// Memory for all compiling at once
    #[arg(long, value_name = "MIB", default_value_t = 512, value_parser = clap::value_parser!(u16).range(32..))]
    pub compile_memory_mib: u16,
}

impl Default for Limits {
    fn default() -> Self {
        clap::Parser::parse_from(["offramp"])
    }
}

impl Limits {
    pub fn max_module(&self) -> usize {
        usize::from(self.max_module_mib) << 20
    }

    pub fn call_memory(&self) -> usize {
        usize::from(self.call_memory_mib) << 20
    }
}
