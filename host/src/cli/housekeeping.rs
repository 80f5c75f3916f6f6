//! Gives memory back to the system, so that a burst of lists, loads or calls does not set the host's size for good.

use std::sync::Arc;
use std::time::Duration;

use crate::plugin::sandbox::Sandbox;

const PERIOD: Duration = Duration::from_secs(5);
/// A plugin's next call after so many idle periods reads its code from the cache again.
const PERIODS_UNTIL_IDLE: u32 = 6;

/// Runs for ever.
pub async fn run(sandbox: Arc<Sandbox>) {
    loop {
        tokio::time::sleep(PERIOD).await;
        let sandbox = sandbox.clone();
        let chores = move || {
            sandbox.page_out_idle(PERIODS_UNTIL_IDLE);
            trim_heap();
        };
        tokio::task::spawn_blocking(chores).await.ok();
    }
}

/// Left to itself, glibc returns only what lies at the very end of a heap.
fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, holds the allocator's own locks, and touches only free pages.
    unsafe {
        libc::malloc_trim(0);
    }
}
