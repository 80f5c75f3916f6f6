//! Gives freed memory back to the system, so that a burst of lists or loads does not set the host's size for good.

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(5);

/// Runs for ever.
pub async fn keep_trimmed() {
    loop {
        tokio::time::sleep(PERIOD).await;
        // Left to itself, glibc returns only what lies at the very end of a heap.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it takes no pointer, holds the allocator's own locks, and touches only free pages.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
